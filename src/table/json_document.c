#include "table/json_document.h"

void json_document_begin(struct json *json, const char *kind)
{
	AUTO_FREE char *schema = xasprintf("hotlens.%s", kind);
	json_object(json, NULL);
	json_string(json, "schema", schema);
	json_unsigned(json, "version", JSON_SCHEMA_VERSION);
	json_string(json, "generator", "hotlens " HOTLENS_VERSION);
}

struct error *json_document_end(struct json *json, struct runtime *runtime, struct output *output)
{
	static const char *const severities[] = {
	    [SEVERITY_NOTE] = "note", [SEVERITY_WARNING] = "warning", [SEVERITY_DAMAGE] = "damage"};
	AUTO(messages_free) message_vec messages = runtime_take_messages(runtime);
	json_new_line(json);
	json_array(json, "warnings");
	vec_each (message, &messages) {
		runtime_say(runtime, message->severity, "%s", message->text);
		if (message->severity == SEVERITY_DETAIL)
			continue;
		json_object(json, NULL);
		json_string(json, "severity", severities[message->severity]);
		json_string(json, "message", message->text);
		json_end_object(json);
	}
	json_end_array(json);
	json_end_object(json);
	strbuf_putc(json->out, '\n');
	return output_write(output, json->out);
}
