#include "view/focused_scan.h"

#include "base/parallel.h"
#include "code/function.h"
#include "image/lines.h"
#include "query/function_name.h"
#include "timeline/task_name.h"

enum {
	KEY_IMAGE,
	KEY_OFFSET,
	KEY_EVENT,
	KEY_WORDS
};

struct focused_image {
	const struct focused_scan *scan;
	struct image *image;
	struct once searched;
	range_vec offsets; /* of the functions */
	atomic_bool has_hits;
};

struct focused_scan {
	const struct query *query;
	const struct focus *focus;
	struct function_name name;
	struct focused_image *images; /* by id */
	struct key_table *hits;       /* by worker; the values are struct counts */
};

static void add_function(struct focused_image *focused, const struct symbol *symbol)
{
	uint64_t first;
	if (!symbol)
		return;
	if (!image_address_to_offset(focused->image, symbol->start, &first))
		first = symbol->start;
	vec_push(&focused->offsets, (struct range){first, first + (symbol->end - symbol->start) - 1});
}

static void search_image(void *argument)
{
	struct focused_image *focused = argument;
	const struct focused_scan *scan = focused->scan;
	const struct query *query = scan->query;
	enum image_kind kind = image_identity(focused->image)->kind;
	if ((!scan->focus->includes_kernel && (kind == IMAGE_KERNEL || kind == IMAGE_MODULE)) ||
	    (query->wants_image && !query->wants_image(query->wants_image_context, focused->image)))
		return;
	const struct symbol *symbols;
	size_t count = image_symbols(focused->image, &symbols);
	for (size_t i = 0; i < count; i++) {
		if (!function_name_matches(&scan->name, focused->image, &symbols[i], false))
			continue;
		add_function(focused, &symbols[i]);
		if (scan->focus->joins_cold) {
			add_function(focused, symbol_cold_part(focused->image, &symbols[i]));
			add_function(focused, symbol_warm_part(focused->image, &symbols[i]));
		}
	}
}

static bool shows_task(const struct filter *filter, const struct timeline *timeline,
                       const struct task_state *task)
{
	if (!filter || !filter_on_tasks(filter))
		return true;
	return filter_shows_task(filter, task->pid, task->tid,
	                         task_name(timeline, task->comm, task->tid));
}

static void observe(void *context, unsigned worker, struct timeline_reader *timeline,
                    const struct task_state *task, const struct sample *sample)
{
	struct focused_scan *scan = context;
	const struct mapping *mapping = timeline_mapping(timeline, task, sample->mode, sample->ip);
	if (!mapping)
		return;
	struct focused_image *focused = &scan->images[mapping->image];
	once_run(&focused->searched, search_image, focused);
	uint64_t key[KEY_WORDS] = {mapping->image, sample->ip - mapping->bias, sample->event};
	if (!focused->offsets.count || !ranges_allow(&focused->offsets, key[KEY_OFFSET]) ||
	    !shows_task(scan->query->filter, timeline->timeline, task))
		return;
	uint64_t *counts = key_table_at(&scan->hits[worker], key);
	counts[0] += sample->repeats + 1;
	counts[1] += (sample->repeats + 1) * sample->period;
	if (scan->focus->needs_lines && !focused->has_hits &&
	    !atomic_exchange(&focused->has_hits, true))
		image_prepare_lines(focused->image);
}

static void collect(const struct focused_scan *scan, const struct key_table *hits,
                    struct sampled_functions *functions)
{
	for (uint32_t id = 0; id < hits->count; id++) {
		const uint64_t *key = key_table_key(hits, id), *counts = key_table_values(hits, id);
		struct image *image = scan->images[key[KEY_IMAGE]].image;
		const struct symbol *symbol = image_symbol_at_offset(image, key[KEY_OFFSET]);
		struct hit hit = {.counts = {counts[0], counts[1]}, .event = key[KEY_EVENT]};
		if (!image_offset_to_address(image, key[KEY_OFFSET], &hit.address))
			hit.address = key[KEY_OFFSET];
		if (symbol)
			sampled_functions_add(functions, image, symbol, hit);
	}
}

struct error *scan_focused(struct profile *profile, struct sampled_functions *functions,
                           struct session *session, const struct query *query,
                           const struct focus *focus)
{
	uint32_t image_count = image_set_count(session->images), workers = session->runtime->threads;
	AUTO_FREE struct focused_image *images = NEW_ARRAY(struct focused_image, image_count);
	AUTO_FREE struct key_table *hits = NEW_ARRAY(struct key_table, workers);
	struct focused_scan scan = {query, focus, function_name_from(focus->name), images, hits};
	for (uint32_t id = 0; id < image_count; id++) {
		images[id].scan = &scan;
		images[id].image = image_set_get(session->images, id);
	}
	for (unsigned worker = 0; worker < workers; worker++)
		hits[worker] = KEY_TABLE(KEY_WORDS, 2);

	struct query totals = {
	    .filter = query->filter,
	    .wants_image = query->wants_image,
	    .wants_image_context = query->wants_image_context,
	    /* Of a trace it needs nothing more, but 0 would ask for everything. */
	    .observer = {.observe = observe, .context = &scan, .trace_needs = TRACE_NEEDS_CPU},
	};
	struct error *error = profile_build(profile, session, &totals);
	sampled_functions_init(functions, session_event_count(session));
	for (unsigned worker = 0; worker < workers; worker++) {
		collect(&scan, &hits[worker], functions);
		key_table_free(&hits[worker]);
	}
	for (uint32_t id = 0; id < image_count; id++)
		vec_free(&images[id].offsets);
	return error;
}
