/* See docs/schema/why.schema.json. */
#include "commands/why/why.h"
#include "table/json_values.h"

static void put_strings(struct json *json, const char *name, const char *const *texts, size_t count)
{
	json_array(json, name);
	for (size_t i = 0; i < count; i++)
		json_string(json, NULL, texts[i]);
	json_end_array(json);
}

static void put_finding(struct json *json, const struct ranked_finding *ranked)
{
	const struct finding *finding = &ranked->finding;
	AUTO(strbuf_free) struct strbuf headline = {0};
	why_put_headline(&headline, ranked);
	json_new_line(json);
	json_object(json, NULL);
	json_string(json, "cause", cause_name(finding->rule->cause));
	json_string(json, "rule", finding->rule->name);
	json_bool(json, "likely", finding->is_likely);
	json_counts(json, finding->counts, ranked->percent);
	json_string(json, "summary", strbuf_string(&headline));
	json_string(json, "function",
	            finding->symbol ? image_symbol_name(finding->image, finding->symbol) : NULL);
	json_binary(json, "binary", finding->image);
	json_position(json, "position", finding->position);
	json_string(json, "callee", ranked->callee);
	put_strings(json, "path", ranked->path, ranked->path_count);
	put_strings(json, "evidence", finding->evidence, finding->evidence_count);
	json_string(json, "advice", finding->rule->advice);
	json_if_known(json, "iteration_ns", finding->nanoseconds);
	json_if_known(json, "estimate_ns", finding->estimate);
	json_if_known(json, "trips", finding->trips);
	json_if_known(json, "stride", (double)finding->stride);
	json_if_known(json, "footprint", (double)finding->footprint);
	json_array(json, "marked");
	for (uint32_t i = 0; i < finding->marked_count; i++)
		json_address(json, NULL, listing_instruction(ranked->listing, finding->marked[i])->address);
	json_end_array(json);
	json_end_object(json);
}

struct error *why_print_json(const struct why *why, struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	struct json json = {.out = &text};
	json_document_begin(&json, "why");
	json_recordings(&json, why->session);
	json_string(&json, "event", session_event(why->session, why->event)->name);
	json_unsigned(&json, "samples", why->total.samples);
	json_object(&json, "time");
	json_if_known(&json, "elapsed_ns", why->has_times ? (double)why->times.elapsed : 0);
	json_percent(&json, "user", 100 * why->division.user);
	json_percent(&json, "kernel", 100 * why->division.kernel);
	json_percent(&json, "waiting", why->has_times ? 100 * why->division.waiting : 0);
	json_end_object(&json);
	json_array(&json, "findings");
	vec_each (ranked, &why->findings)
		put_finding(&json, ranked);
	json_end_array(&json);
	put_strings(&json, "hints", why->hints.items, why->hints.count);
	return json_finish(&json, why->session, why->session->runtime, output);
}
