/* `annotate --data-type --json` */
#include "commands/annotate/json.h"

static void put_cost(struct json *json, const char *name, const struct type_counts *types,
                     const struct sampled_type *sampled, const struct type_field *field)
{
	json_array(json, name);
	for (size_t column = 0; column < types->events.count; column++) {
		double percent;
		struct counts counts = type_field_counts(sampled, field, column, &percent);
		json_object(json, NULL);
		json_counts(json, counts, percent);
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_type(struct json *json, const struct type_counts *types,
                     const struct sampled_type *sampled)
{
	AUTO_VEC type_field_vec fields = sampled_type_fields(sampled);
	json_new_line(json);
	json_object(json, NULL);
	json_string(json, "name", sampled->type->name);
	json_unsigned(json, "size", sampled->type->size);
	json_binary(json, "binary", sampled->image);
	put_cost(json, "cost", types, sampled, fields.items);
	put_cost(json, "at_unknown_offset", types, sampled, &FIELD_AT_UNKNOWN_OFFSET);
	json_array(json, "fields");
	for (const struct type_field *field = fields.items + 1; field <= vec_last(&fields); field++) {
		json_new_line(json);
		json_object(json, NULL);
		json_index(json, "parent", field->parent ? field->parent - 1 : NO_ID);
		json_string(json, "name", field->name);
		json_string(json, "type", field->type->name);
		json_unsigned(json, "offset", field->offset);
		json_unsigned(json, "size", field->size);
		json_if_known(json, "bits", field->bit_size);
		put_cost(json, "cost", types, sampled, field);
		json_end_object(json);
	}
	json_end_array(json);
	json_end_object(json);
}

struct error *print_types_json(const struct type_counts *types, const char *narrowing,
                               struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	struct json json = {.out = &text};
	json_document_begin(&json, "types");
	json_recordings(&json, types->session);
	json_string(&json, "narrowed_to", narrowing);
	json_array(&json, "events");
	vec_each (event, &types->events)
		json_string(&json, NULL, session_event(types->session, *event)->name);
	json_end_array(&json);
	json_unsigned(&json, "untyped_samples", types->untyped);
	json_unsigned(&json, "stack_operation_samples", types->stack_operations);
	json_array(&json, "types");
	vec_each (sampled, &types->types) {
		put_type(&json, types, sampled);
		TRY(output_drain(output, &text));
	}
	json_end_array(&json);
	return json_finish(&json, types->session, types->session->runtime, output);
}
