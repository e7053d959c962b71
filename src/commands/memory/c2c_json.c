#include "commands/memory/c2c_json.h"

#include "commands/report/json.h"

enum {
	LINE_BATCH = 16
};

struct c2c_writer {
	const struct c2c *c2c;
	bool with_positions;
};

static void put_counts(struct json *json, const char *name, const struct c2c_counts *counts)
{
	static const char *const names[C2C_COUNT] = {
	    [C2C_SAMPLES] = "samples",
	    [C2C_LOCKED] = "locked",
	    [C2C_BLOCKED_BY_DATA] = "blocked_by_data",
	    [C2C_BLOCKED_BY_ADDRESS] = "blocked_by_address",
	    [C2C_UNMAPPED] = "unmapped",
	    [C2C_UNPARSED] = "unparsed",
	    [C2C_LOADS] = "loads",
	    [C2C_LOAD_NO_ADDRESS] = "load_no_address",
	    [C2C_LOAD_MISS] = "load_miss",
	    [C2C_LOAD_UNCACHED] = "load_uncached",
	    [C2C_LOAD_IO] = "load_io",
	    [C2C_FILL_BUFFER] = "fill_buffer",
	    [C2C_L1] = "l1",
	    [C2C_L2] = "l2",
	    [C2C_LLC] = "llc",
	    [C2C_LOCAL_HITM] = "local_hitm",
	    [C2C_REMOTE_HITM] = "remote_hitm",
	    [C2C_REMOTE_HIT] = "remote_hit",
	    [C2C_LOCAL_RAM] = "local_ram",
	    [C2C_REMOTE_RAM] = "remote_ram",
	    [C2C_LOCAL_PEER] = "local_peer",
	    [C2C_REMOTE_PEER] = "remote_peer",
	    [C2C_EXCLUSIVE] = "exclusive",
	    [C2C_SHARED] = "shared",
	    [C2C_STORES] = "stores",
	    [C2C_STORE_NO_ADDRESS] = "store_no_address",
	    [C2C_STORE_UNCACHED] = "store_uncached",
	    [C2C_STORE_L1_HIT] = "store_l1_hit",
	    [C2C_STORE_L1_MISS] = "store_l1_miss",
	    [C2C_STORE_NO_LEVEL] = "store_no_level",
	};
	json_object(json, name);
	for (size_t i = 0; i < C2C_COUNT; i++)
		json_unsigned(json, names[i], counts->of[i]);
	json_unsigned(json, "records", c2c_sum(counts, C2C_RECORDS));
	json_end_object(json);
}

static void put_numbers(struct json *json, const char *name, const u32_vec *numbers)
{
	json_array(json, name);
	vec_each (number, numbers)
		json_signed(json, NULL, (int32_t)*number);
	json_end_array(json);
}

static void put_group(struct json *json, const struct c2c_group *group)
{
	put_counts(json, "counts", &group->counts);
	json_unsigned(json, "physical_addresses", group->physical_addresses);
	put_numbers(json, "memory_nodes", &group->memory_nodes);
}

static void put_sharing(struct json *json, unsigned sharing)
{
	static const char *const names[] = {NULL, "true_sharing", "false_sharing", "both"};
	json_string(json, "sharing", names[sharing]);
}

/* Only what the rows are told apart by is the same for all accesses of one. */
static void put_row_key(const struct c2c_writer *writer, struct json *json,
                        const struct c2c_row *row)
{
	const struct c2c *c2c = writer->c2c;
	const struct location *code = &row->code;
	unsigned by = c2c->options.coalesce;
	json_unsigned(json, "offset", row->key.offset);
	if (by & BY_PID)
		json_signed(json, "pid", row->key.pid);
	if (by & BY_TID) {
		json_signed(json, "tid", row->key.tid);
		json_string(json, "comm",
		            row->key.comm == NO_ID ? NULL
		                                   : timeline_name(c2c->session->timeline, row->key.comm));
	}
	if (by & (BY_CODE | BY_BINARY))
		json_string(json, "binary", code->image ? image_short_name(code->image) : NULL);
	if (!(by & BY_CODE))
		return;
	json_address(json, "code_address", row->key.ip);
	json_object(json, "function");
	json_function(json, code, code->symbol ? image_symbol_name(code->image, code->symbol) : NULL,
	              false);
	json_end_object(json);
	if (writer->with_positions)
		json_position(json, "position",
		              code->image ? image_line_at(code->image, code->address)
		                          : (struct source_position){0});
}

static void put_row(const struct c2c_writer *writer, struct json *json, uint32_t index)
{
	static const char *const latencies[LATENCY_COUNT] = {
	    [LATENCY_REMOTE] = "remote", [LATENCY_LOCAL] = "local", [LATENCY_OTHER] = "other"};
	const struct c2c *c2c = writer->c2c;
	const struct c2c_row *row = &c2c->rows.items[index];
	json_new_line(json);
	json_object(json, NULL);
	put_row_key(writer, json, row);
	put_group(json, &row->group);
	put_numbers(json, "cpus", &row->cpus);
	json_object(json, "mean_load_cycles");
	for (size_t i = 0; i < LATENCY_COUNT; i++)
		json_if_known(json, latencies[i], c2c_mean_latency(row, i));
	json_end_object(json);
	if (c2c->first_chain.count) {
		json_array(json, "call_graphs");
		for (uint32_t id = c2c->first_chain.items[index]; id != NO_ID;
		     id = c2c->next_chain.items[id])
			json_call_graph(json, NULL, &c2c->chains, &c2c->chains.rows.items[id]);
		json_end_array(json);
	}
	json_end_object(json);
}

static void put_data(struct json *json, const struct c2c_line *line)
{
	json_array(json, "objects");
	vec_each (object, &line->objects) {
		json_object(json, NULL);
		json_string(json, "variable", object->ref.variable);
		json_string(json, "type", object->ref.type->name);
		json_unsigned(json, "size", object->ref.type->size);
		json_signed(json, "start", object->start);
		json_end_object(json);
	}
	json_end_array(json);
	json_array(json, "fields");
	vec_each (field, &line->fields) {
		json_new_line(json);
		json_object(json, NULL);
		json_unsigned(json, "offset", field->offset);
		json_if_known(json, "size", field->size);
		json_string(json, "name", field->name);
		json_string(json, "type", field->type);
		json_unsigned(json, "loads", field->loads);
		json_unsigned(json, "stores", field->stores);
		json_unsigned(json, "contended", field->contended);
		json_unsigned(json, "threads", field->threads);
		json_unsigned(json, "writers", field->writers);
		put_sharing(json, field->sharing);
		json_end_object(json);
	}
	json_end_array(json);
}

static struct error *put_line(const void *context, unsigned worker, size_t index, struct json *json)
{
	(void)worker;
	const struct c2c_writer *writer = context;
	const struct c2c *c2c = writer->c2c;
	const struct c2c_line *line = &c2c->lines.items[index];
	uint64_t metric = c2c_metric(c2c->options.display);
	json_object(json, NULL);
	json_address(json, "address", line->address);
	json_percent(json, "percent",
	             percent_of(c2c_sum(&line->group.counts, metric), c2c_sum(&c2c->all, metric)));
	put_sharing(json, line->sharing);
	json_unsigned(json, "threads", line->threads);
	put_group(json, &line->group);
	put_data(json, line);
	json_array(json, "rows");
	for (uint32_t i = 0; i < line->rows.count; i++)
		put_row(writer, json, line->rows.first + i);
	json_end_array(json);
	json_end_object(json);
	return NULL;
}

struct error *print_c2c_json(const struct c2c *c2c, bool with_positions, struct output *output)
{
	static const char *const displays[] = {[DISPLAY_TOTAL] = "tot",
	                                       [DISPLAY_LOCAL] = "lcl",
	                                       [DISPLAY_REMOTE] = "rmt",
	                                       [DISPLAY_PEER] = "peer"};
	const struct session *session = c2c->session;
	AUTO(strbuf_free) struct strbuf text = {0};
	struct json json = {.out = &text};
	json_document_begin(&json, "c2c");
	json_recordings(&json, session);
	json_array(&json, "events");
	for (uint32_t event = 0; event < session_event_count(session); event++)
		json_string(&json, NULL, session_event(session, event)->name);
	json_end_array(&json);
	json_string(&json, "display", displays[c2c->options.display]);
	json_unsigned(&json, "line_size", c2c->line_size);
	put_counts(&json, "totals", &c2c->all);
	json_unsigned(&json, "shared_lines", c2c->shared_lines);
	put_counts(&json, "shared_totals", &c2c->shared);
	if (c2c->first_chain.count)
		json_string(&json, "call_order",
		            c2c->chains.options.graph.caller_first ? "caller" : "callee");
	if (!c2c->options.totals_only) {
		struct c2c_writer writer = {c2c, with_positions};
		json_array(&json, "lines");
		TRY(json_print_items(&json,
		                     (struct json_items){c2c->lines.count, LINE_BATCH, put_line, &writer},
		                     session->runtime->threads, output));
		json_end_array(&json);
	}
	return json_finish(&json, session, session->runtime, output);
}
