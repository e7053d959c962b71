#include "table/json_values.h"

#include "base/parallel.h"

static void put_recording(struct json *json, const struct recording *recording)
{
	json_object(json, NULL);
	json_string(json, "path", recording->path);
	json_string(json, "host", recording_feature_string(recording, FEATURE_HOSTNAME));
	json_string(json, "arch", recording_feature_string(recording, FEATURE_ARCH));
	json_string(json, "kernel_release", recording_feature_string(recording, FEATURE_OSRELEASE));
	json_unsigned(json, "lost_samples", recording->lost_samples);
	json_end_object(json);
}

void json_recordings(struct json *json, const struct session *session)
{
	json_array(json, "recordings");
	for (size_t i = 0; session && i < session_part_count(session); i++)
		put_recording(json, &session_part(session, i)->recording);
	json_end_array(json);
}

void json_binary(struct json *json, const char *name, struct image *image)
{
	if (!image) {
		json_null(json, name);
		return;
	}
	const struct build_id *id = &image_identity(image)->build_id;
	struct build_id_text hex = build_id_format(id);
	json_object(json, name);
	json_string(json, "name", image_short_name(image));
	json_string(json, "path", image_long_name(image));
	json_string(json, "build_id", id->size ? hex.text : NULL);
	json_end_object(json);
}

void json_position(struct json *json, const char *name, struct source_position position)
{
	if (!position.file) {
		json_null(json, name);
		return;
	}
	json_object(json, name);
	json_string(json, "file", position.file->path);
	json_unsigned(json, "line", position.line);
	json_end_object(json);
}

void json_counts(struct json *json, struct counts counts, double percent)
{
	json_unsigned(json, "samples", counts.samples);
	json_unsigned(json, "period", counts.period);
	json_percent(json, "percent", percent);
}

void json_mode(struct json *json, enum cpu_mode mode)
{
	static const char *const modes[MISC_MODE_MASK + 1] = {[MODE_KERNEL] = "kernel",
	                                                      [MODE_USER] = "user",
	                                                      [MODE_HYPERVISOR] = "hypervisor",
	                                                      [MODE_GUEST_KERNEL] = "guest_kernel",
	                                                      [MODE_GUEST_USER] = "guest_user"};
	json_string(json, "mode", modes[mode & MISC_MODE_MASK]);
}

void json_function(struct json *json, const struct location *location, const char *name,
                   bool is_inlined)
{
	struct image *image = location->image;
	const struct symbol *symbol = location->symbol;
	struct function_ref real = {image, symbol, NULL, location->folded_as};
	json_string(json, "name", name);
	json_bool(json, "inlined", is_inlined);
	json_string(json, "symbol", function_linkage_name(real));
	json_address(json, "address", symbol ? symbol->start : location->offset);
	json_string(json, "binary", image ? image_short_name(image) : NULL);
	json_mode(json, location->mode);
}

void json_index(struct json *json, const char *name, uint32_t index)
{
	if (index == NO_ID)
		json_null(json, name);
	else
		json_unsigned(json, name, index);
}

void json_if_known(struct json *json, const char *name, double value)
{
	if (value != 0)
		json_rounded(json, name, value, 6);
	else
		json_null(json, name);
}

static struct error *put_batch(void *context, unsigned worker, size_t batch, struct strbuf *text)
{
	const struct json_items *items = context;
	struct json json = {.out = text, .follows = batch};
	size_t first = batch * items->batch_size;
	for (size_t index = first; index < MIN(first + items->batch_size, items->count); index++) {
		json_new_line(&json);
		TRY(items->put(items->context, worker, index, &json));
	}
	return NULL;
}

struct error *json_print_items(struct json *json, struct json_items items, unsigned threads,
                               struct output *output)
{
	TRY(output_write(output, json->out));
	return parallel_print(threads, (items.count + items.batch_size - 1) / items.batch_size,
	                      put_batch, &items, output);
}

struct error *json_finish(struct json *json, const struct session *session, struct runtime *runtime,
                          struct output *output)
{
	if (session)
		image_set_say_problems(session->images);
	return json_document_end(json, runtime, output);
}
