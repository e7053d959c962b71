#include "query/merge.h"

#include "base/parallel.h"
#include "base/text.h"
#include "image/image.h"
#include "perfdata/access.h"
#include "stack/stack.h"

enum {
	PARTS_PER_THREAD = 4
};

static struct error *check_repeats(const struct session_options *options, struct runtime *runtime)
{
	AUTO(key_table_free) struct key_table files = KEY_TABLE(2, 1);
	unsigned pipes = 0;
	for (size_t i = 0; i < options->path_count; i++) {
		const char *path = options->paths[i];
		struct stat status;
		if (text_equal(path, "-") && pipes++)
			return error_new("-i: standard input can be read only once");
		if (text_equal(path, "-") || stat(path, &status) != 0 ||
		    !(*key_table_at(&files, (uint64_t[]){status.st_dev, status.st_ino}))++)
			continue;
		if (S_ISFIFO(status.st_mode))
			return error_new("-i: %s can be read only once", path);
		runtime_say(runtime, SEVERITY_WARNING, "%s is given again, so its samples count again",
		            path);
	}
	return NULL;
}

static void unite_images(struct session *whole)
{
	AUTO_FREE struct image_set **sets = NEW_ARRAY(struct image_set *, whole->part_count);
	AUTO_FREE u32_vec *ids = NEW_ARRAY(u32_vec, whole->part_count);
	for (size_t i = 0; i < whole->part_count; i++)
		sets[i] = whole->parts[i].session.images;
	whole->images = image_set_unite(sets, whole->part_count, ids);
	for (size_t i = 0; i < whole->part_count; i++) {
		struct session_part *part = &whole->parts[i];
		AUTO_VEC u64_vec shifts = {0};
		for (uint32_t id = 0; id < ids[i].count; id++)
			vec_push(&shifts, image_offset_shift(image_set_get(sets[i], id),
			                                     image_set_get(whole->images, ids[i].items[id])));
		timeline_renumber_images(part->session.timeline, ids[i].items, shifts.items);
		vec_each (shift, &shifts)
			whole->spans_machines |= *shift != 0;
		part->own_images = sets[i];
		part->session.images = whole->images;
		part->session.borrows_images = true;
		vec_free(&ids[i]);
	}
}

/* A new event stays in its group if that is the last one, and so new too. */
static void add_event(struct recording *whole, const struct session_part *part,
                      const struct event *event, size_t old_count)
{
	struct event copy = *event;
	uint32_t id = whole->events.count;
	uint32_t leader = event->leader < part->events.count ? part->events.items[event->leader] : id;
	bool joins = leader >= old_count && leader < id && vec_last(&whole->events)->leader == leader;
	copy.ids = (u64_vec){0};
	copy.leader = joins ? leader : id;
	copy.group_size = !joins;
	vec_push(&whole->events, copy);
	whole->events.items[leader].group_size += joins;
}

/* Events are matched by name; the second of a name with the second. */
static void add_events(struct recording *whole, struct session_part *part, struct interner *labels)
{
	AUTO(interner_free) struct interner names = {0};
	AUTO_VEC u32_vec uses = {0};
	size_t old_count = whole->events.count;
	vec_each (event, &part->session.recording.events) {
		uint32_t name = interner_add_string(&names, event->name);
		vec_resize(&uses, names.entries.count);
		AUTO_FREE char *label = xasprintf("%u %s", uses.items[name]++, event->name);
		uint32_t id = interner_add_string(labels, label);
		if (id == whole->events.count)
			add_event(whole, part, event, old_count);
		struct event_attr *attr = &whole->events.items[id].attr;
		attr->sample_type |= event->attr.sample_type;
		attr->branch_sample_type |= event->attr.branch_sample_type;
		vec_push(&part->events, id);
	}
}

static bool differs_in(const struct recording *a, const struct recording *b, enum feature feature)
{
	return !text_equal(recording_feature_string(a, feature) ?: "",
	                   recording_feature_string(b, feature) ?: "");
}

static void add_recording(struct session *whole, const struct session *part)
{
	struct recording *sum = &whole->recording;
	const struct recording *recording = &part->recording;
	whole->spans_machines |=
	    differs_in(&whole->parts->session.recording, recording, FEATURE_HOSTNAME) ||
	    differs_in(&whole->parts->session.recording, recording, FEATURE_OSRELEASE);
	for (size_t feature = 0; feature < FEATURE_LIMIT; feature++)
		if (!sum->features[feature].data && recording->swap == sum->swap)
			sum->features[feature] = recording->features[feature];
	struct bytes *sockets = &sum->features[FEATURE_CPU_TOPOLOGY],
	             own = recording->features[FEATURE_CPU_TOPOLOGY];
	if (sockets->size != own.size || (own.size && memcmp(sockets->data, own.data, own.size) != 0))
		sockets->size = 0;
	for (size_t type = 0; type < ARRAY_COUNT(sum->record_counts); type++)
		sum->record_counts[type] += recording->record_counts[type];
	sum->lost_records += recording->lost_records;
	sum->lost_samples += recording->lost_samples;
	sum->is_pipe |= recording->is_pipe;
	sum->is_simpleperf |= recording->is_simpleperf;
	whole->trace = whole->trace ?: part->trace;
	whole->wall = whole->wall ?: part->wall;
}

/* A bit for each of the phrases in warn_of_gaps. */
static unsigned contents_of(const struct recording *recording)
{
	uint32_t sources = stack_sources_present(recording);
	bool has_switches = false, has_accesses = false;
	vec_each (event, &recording->events) {
		has_switches |= attr_has(&event->attr, ATTR_CONTEXT_SWITCH);
		/* DWARF recordings have empty sources, but no weights. */
		has_accesses |=
		    event_has_accesses(event) && event_samples(event, SAMPLE_WEIGHT | SAMPLE_WEIGHT_STRUCT);
	}
	return (sources & STACK_CALL_SOURCES ? 1 : 0) | (sources & BIT(STACK_BRANCH) ? 2 : 0) |
	       (has_accesses ? 4 : 0) | (has_switches ? 8 : 0);
}

static void warn_of_gaps(const struct session *whole)
{
	static const char *const lacks[] = {"call stacks, so its samples count for no caller",
	                                    "branch stacks, so it adds nothing to figures of branches",
	                                    "memory accesses, so its samples have no data or level",
	                                    "switch events, so its threads count as running alone"};
	unsigned present = 0;
	for (size_t i = 0; i < whole->part_count; i++)
		present |= contents_of(&whole->parts[i].session.recording);
	for (size_t i = 0; i < whole->part_count; i++) {
		const struct recording *recording = &whole->parts[i].session.recording;
		for (unsigned left = present & ~contents_of(recording); left; left &= left - 1)
			runtime_say(whole->runtime, SEVERITY_WARNING, "%s has no %s", recording->path,
			            lacks[__builtin_ctz(left)]);
	}
}

static struct error *sum_up(struct session *whole)
{
	const struct recording *first = &whole->parts->session.recording;
	struct recording *sum = &whole->recording;
	*sum = (struct recording){.arch = first->arch, .swap = first->swap, .status = first->status};
	sum->path = whole->part_count == 2 ? arena_printf(&sum->arena, "%s + %s", first->path,
	                                                  whole->parts[1].session.recording.path)
	                                   : arena_printf(&sum->arena, "%s + %zu more", first->path,
	                                                  whole->part_count - 1);
	whole->timeline = whole->parts->session.timeline;
	AUTO(interner_free) struct interner labels = {0};
	for (size_t i = 0; i < whole->part_count; i++) {
		add_recording(whole, &whole->parts[i].session);
		add_events(sum, &whole->parts[i], &labels);
	}
	if (sum->events.count > EVENT_LIMIT)
		return error_new("%s: together they have more than %d events", sum->path, EVENT_LIMIT);
	warn_of_gaps(whole);
	return NULL;
}

struct opening {
	struct session *whole;
	const struct session_options *options;
	struct session_options **own; /* by worker */
};

static struct error *open_part(void *context, unsigned worker, size_t index)
{
	const struct opening *opening = context;
	struct session_options **own = &opening->own[worker];
	if (!*own)
		*own = memcpy(NEW(struct session_options), opening->options, sizeof **own);
	(*own)->path = opening->options->paths[index];
	return session_open_timeline(&opening->whole->parts[index].session, *own,
	                             opening->whole->runtime);
}

/* Many recordings are opened side by side, each on one thread. */
static struct error *open_parts(struct session *whole, const struct session_options *options)
{
	struct runtime *runtime = whole->runtime;
	unsigned threads = runtime->threads;
	bool are_many = whole->part_count >= PARTS_PER_THREAD * threads && !options->lent_images;
	AUTO_FREE struct session_options **own = NEW_ARRAY(struct session_options *, threads);
	runtime->threads = are_many ? 1 : threads;
	struct error *error = parallel_for(are_many ? threads : 1, whole->part_count, open_part,
	                                   &(struct opening){whole, options, own});
	runtime->threads = threads;
	for (unsigned worker = 0; worker < threads; worker++)
		free(own[worker]);
	return error;
}

struct error *merge_open(struct session *whole, const struct session_options *options,
                         struct runtime *runtime)
{
	*whole = (struct session){.runtime = runtime,
	                          .parts = NEW_ARRAY(struct session_part, options->path_count),
	                          .part_count = options->path_count};
	TRY(check_repeats(options, runtime));
	TRY(open_parts(whole, options));
	unite_images(whole);
	for (size_t i = 0; i < whole->part_count; i++)
		TRY(session_open_trace(&whole->parts[i].session, options));
	return sum_up(whole);
}

void merge_close(struct session *whole)
{
	for (size_t i = 0; i < whole->part_count; i++) {
		struct session *part = &whole->parts[i].session;
		trace_free(part->trace);
		part->trace = NULL;
	}
	image_set_free(whole->images);
	for (size_t i = 0; i < whole->part_count; i++) {
		struct session_part *part = &whole->parts[i];
		image_set_free(part->own_images);
		session_close(&part->session);
		vec_free(&part->events);
	}
	free(whole->parts);
	vec_free(&whole->recording.events);
	arena_free(&whole->recording.arena);
	*whole = (struct session){0};
}
