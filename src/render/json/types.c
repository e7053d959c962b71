/* `annotate --data-type --json` */
#include "render/json/annotate.h"

enum {
	DEPTH_LIMIT = 32,
	FIELD_LIMIT = 20000, /* nested unions can have exponentially many fields */
};

struct type_writer {
	struct json *json;
	const struct type_profile *types;
	const struct sampled_type *sampled;
	uint32_t written, promised;
};

static struct counts counts_of_whole(const struct sampled_type *sampled, size_t column)
{
	struct counts total = sampled_type_counts(sampled, column, 0, UINT64_MAX);
	counts_add(&total, sampled_type_counts(sampled, column, UINT64_MAX, 1));
	return total;
}

/* Of the bytes from `offset`; with a size of UINT64_MAX, of the whole type. */
static void put_cost(const struct type_writer *writer, const char *name, uint64_t offset,
                     uint64_t size)
{
	json_array(writer->json, name);
	for (size_t column = 0; column < writer->types->events.count; column++) {
		struct counts whole = counts_of_whole(writer->sampled, column);
		struct counts part =
		    size == UINT64_MAX ? whole : sampled_type_counts(writer->sampled, column, offset, size);
		json_object(writer->json, NULL);
		json_counts(writer->json, part, percent_of(part.period, whole.period));
		json_end_object(writer->json);
	}
	json_end_array(writer->json);
}

static void put_fields(struct type_writer *writer, const struct data_type *type, uint64_t offset,
                       uint32_t parent, int depth)
{
	struct json *json = writer->json;
	if (depth >= DEPTH_LIMIT || writer->promised >= FIELD_LIMIT)
		return;
	writer->promised += type->member_count;
	for (size_t i = 0; i < type->member_count; i++) {
		const struct data_member *member = &type->members[i];
		json_new_line(json);
		json_object(json, NULL);
		json_index(json, "parent", parent);
		json_string(json, "name", member->name);
		json_string(json, "type", member->type->name);
		json_unsigned(json, "offset", offset + member->offset);
		json_unsigned(json, "size", member->size);
		json_if_known(json, "bits", member->bit_size);
		put_cost(writer, "cost", offset + member->offset, member->size);
		json_end_object(json);
		put_fields(writer, member->type, offset + member->offset, writer->written++, depth + 1);
	}
}

static void put_type(struct type_writer writer)
{
	struct json *json = writer.json;
	json_new_line(json);
	json_object(json, NULL);
	json_string(json, "name", writer.sampled->type->name);
	json_unsigned(json, "size", writer.sampled->type->size);
	json_binary(json, "binary", writer.sampled->image);
	put_cost(&writer, "cost", 0, UINT64_MAX);
	put_cost(&writer, "at_unknown_offset", UINT64_MAX, 1);
	json_array(json, "fields");
	put_fields(&writer, writer.sampled->type, 0, NO_ID, 0);
	json_end_array(json);
	json_end_object(json);
}

struct error *print_types_json(const struct type_profile *types, const char *narrowing,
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
		put_type((struct type_writer){.json = &json, .types = types, .sampled = sampled});
		TRY(output_drain(output, &text));
	}
	json_end_array(&json);
	return json_finish(&json, types->session, types->session->runtime, output);
}
