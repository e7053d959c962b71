/* The block "samples": the tables of a page, by column. */
#include "base/statistics.h"
#include "commands/html/blocks.h"
#include "commands/memory/c2c_text.h"
#include "query/wall.h"

#include <math.h>

enum {
	QUANTILE_STEPS = 64
};

static void put_compared(const struct html_page *page, uint32_t event, struct json *json)
{
	json_array(json, "runs");
	for (uint32_t side = 0; side < 2; side++) {
		AUTO_VEC u32_vec events = {0};
		if (html_compared_events(page, event, side, &events))
			events.count = 0;
		JSON_COLUMN(json, NULL, events.count, json_id(json, NULL, events.items[i]));
	}
	json_end_array(json);
}

/* Student's quantile is nearly linear in the inverse of the degrees of freedom. */
static void put_quantiles(const struct html_page *page, struct json *json)
{
	JSON_COLUMN(
	    json, "quantiles", page->has_baseline ? QUANTILE_STEPS + 1U : 0,
	    json_rounded(json, NULL,
	                 student_quantile(CHANGE_RISK / 2, i ? QUANTILE_STEPS / (double)i : INFINITY),
	                 6));
}

static void put_events(const struct html_page *page, struct json *json)
{
	json_array(json, "events");
	vec_each (entry, &page->events) {
		const struct event *event = entry->event;
		json_object(json, NULL);
		json_string(json, "name", event->name);
		json_bool(json, "isTime", event_is_clock(event));
		json_bool(json, "isImprecise", event->has_skid);
		json_bool(json, "isPresampled", event->is_presampled);
		json_bool(json, "isHidden", entry->run != NO_ID);
		if (page->has_baseline && entry->run == NO_ID)
			put_compared(page, entry - page->events.items, json);
		if (page->has_baseline) {
			json_object(json, "whole");
			json_unsigned(json, "samples", entry->totals.all.samples);
			json_unsigned(json, "period", entry->totals.all.period);
			json_double(json, "lost", entry->lost);
			json_end_object(json);
		}
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_threads_and_time(const struct html_page *page, struct json *json)
{
	json_array(json, "threads");
	vec_each (thread, &page->threads) {
		json_object(json, NULL);
		json_signed(json, "tid", thread->tid);
		json_string(json, "name", thread->comm);
		json_end_object(json);
	}
	json_end_array(json);
	json_object(json, "time");
	json_double(json, "start", (double)page->time.start / 1e9);
	json_double(json, "slice", (double)page->time.slice / 1e9);
	json_unsigned(json, "count", page->time.count);
	json_end_object(json);
}

static bool is_in_kernel(const struct html_function *function)
{
	if (!function->source.image)
		return false;
	enum image_kind kind = image_identity(function->source.image)->kind;
	return kind == IMAGE_KERNEL || kind == IMAGE_MODULE || kind == IMAGE_KSYMBOL;
}

static void put_short_name(const struct short_names *names, const char *name, struct json *json)
{
	const char *shown = short_name(names, name);
	json_string(json, NULL, strcmp(shown, name) ? shown : "");
}

/* Returns the script's THREAD_STATE of a stack that ends in the function. */
static uint32_t state_of(const struct html_function *function)
{
	struct image *image = function->source.image;
	enum wait_kind kind = image ? wall_kind_of_image(image) : WAIT_NONE;
	return kind == WAIT_NONE ? 0 : kind == WAIT_CPU ? 1 : 2;
}

static void put_functions(const struct html_page *page, struct json *json)
{
	const struct html_function *functions = page->functions.items;
	size_t count = page->functions.count;
	JSON_COLUMN(json, "binaries", page->binaries.entries.count,
	            json_string(json, NULL, interner_string(&page->binaries, i)));
	json_object(json, "functions");
	JSON_COLUMN(json, "name", count, json_string(json, NULL, functions[i].name));
	AUTO(short_names_free) struct short_names names = {0};
	for (size_t i = 0; i < count; i++)
		short_names_add(&names, functions[i].name);
	short_names_settle(&names);
	JSON_COLUMN(json, "shortName", count, put_short_name(&names, functions[i].name, json));
	JSON_COLUMN(json, "isOwn", count, json_id(json, NULL, functions[i].is_own));
	JSON_COLUMN(json, "binary", count, json_id(json, NULL, functions[i].binary));
	JSON_COLUMN(json, "kind", count, json_id(json, NULL, functions[i].kind));
	JSON_COLUMN(json, "whole", count, json_id(json, NULL, functions[i].whole));
	JSON_COLUMN(json, "match", count, json_id(json, NULL, functions[i].match));
	JSON_COLUMN(json, "state", page->session->wall ? count : 0,
	            json_id(json, NULL, state_of(&functions[i])));
	JSON_COLUMN(json, "inKernel", count, json_id(json, NULL, is_in_kernel(&functions[i])));
	json_end_object(json);
}

static void put_stacks(const struct html_page *page, struct json *json)
{
	size_t count = page->inlines.count;
	json_object(json, "inlines");
	JSON_COLUMN(json, "function", count, json_id(json, NULL, html_inline_at(page, i).function));
	JSON_COLUMN(json, "parent", count, json_id(json, NULL, html_inline_at(page, i).parent));
	json_end_object(json);
	count = page->frames.count;
	json_object(json, "frames");
	JSON_COLUMN(json, "function", count, json_id(json, NULL, html_frame_at(page, i).function));
	JSON_COLUMN(json, "offset", count, json_id(json, NULL, html_frame_at(page, i).offset));
	JSON_COLUMN(json, "inline", count, json_id(json, NULL, html_frame_at(page, i).call));
	json_end_object(json);
	const struct prefix_node *nodes = page->stacks.nodes.items;
	count = page->stacks.nodes.count;
	json_object(json, "nodes");
	JSON_COLUMN(json, "back", count, json_id(json, NULL, i - nodes[i].parent));
	JSON_COLUMN(json, "frame", count, json_id(json, NULL, nodes[i].key));
	json_end_object(json);
}

static void put_rows(const struct html_page *page, struct json *json)
{
	const struct html_row *rows = page->rows.items;
	size_t count = page->rows.count;
	json_object(json, "rows");
	JSON_COLUMN(json, "step", count,
	            json_id(json, NULL, rows[i].node - (i ? rows[i - 1].node : 0)));
	JSON_COLUMN(json, "event", count, json_id(json, NULL, rows[i].event));
	JSON_COLUMN(json, "thread", count, json_id(json, NULL, rows[i].thread));
	JSON_COLUMN(json, "slice", count, json_id(json, NULL, rows[i].slice));
	JSON_COLUMN(json, "access", page->cache.listed.count ? count : 0,
	            json_id(json, NULL, rows[i].access));
	JSON_COLUMN(json, "samples", count, json_unsigned(json, NULL, rows[i].counts.samples));
	JSON_COLUMN(json, "period", count, json_unsigned(json, NULL, rows[i].counts.period));
	if (page->has_baseline)
		JSON_COLUMN(json, "squares", count, json_rounded(json, NULL, rows[i].squares, 2));
	json_end_object(json);
}

static void put_field(const struct c2c_field *field, struct json *json)
{
	json_object(json, NULL);
	json_unsigned(json, "offset", field->offset);
	json_unsigned(json, "size", field->size);
	json_string(json, "name", field->name);
	json_string(json, "type", field->type);
	json_unsigned(json, "sharing", field->sharing);
	json_end_object(json);
}

static void put_latency(const struct html_page *page, const struct c2c_row *row, struct json *json)
{
	double cycles = c2c_mean_load_latency(row);
	if (!cycles || !row->code.symbol)
		return;
	json_object(json, NULL);
	json_unsigned(json, "offset", row->key.offset);
	json_id(json, "function", html_function_of(page, row->code.image, row->code.symbol));
	json_unsigned(json, "at", row->code.address - row->code.symbol->start);
	json_rounded(json, "cycles", cycles, 0);
	json_end_object(json);
}

static void put_line(const struct html_page *page, const struct c2c_line *line, struct json *json)
{
	const struct c2c *c2c = &page->cache.c2c;
	AUTO(strbuf_free) struct strbuf text = {0};
	json_object(json, NULL);
	json_address(json, "address", line->address);
	c2c_put_verdict(line, &text);
	json_take(json, "verdict", &text);
	vec_each (object, &line->objects)
		c2c_put_object(c2c, object, &text);
	json_take(json, "objects", &text);
	JSON_COLUMN(json, "fields", line->fields.count, put_field(&line->fields.items[i], json));
	JSON_COLUMN(json, "latencies", line->rows.count,
	            put_latency(page, &c2c->rows.items[line->rows.first + i], json));
	json_end_object(json);
}

void html_put_samples(const struct html_page *page, struct json *json)
{
	const struct c2c *c2c = &page->cache.c2c;
	json_object(json, NULL);
	json_bool(json, "opensFolded", page->own_pattern);
	put_events(page, json);
	put_quantiles(page, json);
	put_threads_and_time(page, json);
	put_functions(page, json);
	put_stacks(page, json);
	put_rows(page, json);
	json_object(json, "cache");
	json_unsigned(json, "lineSize", c2c->line_size);
	json_string(json, "contention", c2c->options.display == DISPLAY_PEER ? "Peer" : "HITM");
	JSON_COLUMN(json, "lines", page->cache.listed.count,
	            put_line(page, &c2c->lines.items[i], json));
	json_end_object(json);
	json_end_object(json);
}
