/* The scan of a session's recordings, one after another. */
#include "query/merge.h"
#include "query/scan.h"

enum {
	TALLY_LIMIT = UINT16_MAX
};

/* Shows a view the samples of one recording with the events of the whole. */
struct go_between {
	const struct query *query;
	const uint32_t *events;
};

static struct sample in_whole(const struct go_between *between, const struct sample *sample)
{
	struct sample copy = *sample;
	copy.event = between->events[sample->event];
	return copy;
}

static void observe(void *context, unsigned worker, struct timeline_reader *timeline,
                    const struct task_state *task, const struct sample *sample)
{
	const struct go_between *between = context;
	const struct scan_observer *observer = &between->query->observer;
	struct sample copy = in_whole(between, sample);
	observer->observe(observer->context, worker, timeline, task, &copy);
}

static uint32_t tag(void *context, struct timeline_reader *timeline, const struct task_state *task,
                    const struct sample *sample)
{
	const struct go_between *between = context;
	const struct scan_tagger *tagger = &between->query->tagger;
	struct sample copy = in_whole(between, sample);
	return tagger->tag(tagger->context, timeline, task, &copy);
}

static struct error *scan_one(const struct profile *whole, const struct query *query, size_t index,
                              tally_vec *tallies)
{
	struct profile profile = *whole;
	struct query own = *query;
	struct go_between between = {query, NULL};
	if (whole->session->parts) {
		profile.session = &whole->session->parts[index].session;
		between.events = whole->session->parts[index].events.items;
		own.observer.observe = query->observer.observe ? observe : NULL;
		own.tagger.tag = query->tagger.tag ? tag : NULL;
		own.observer.context = own.tagger.context = &between;
	}
	size_t first = tallies->count;
	TRY(scan_samples(&profile, &own, tallies));
	uint64_t unknown_ids = 0;
	for (size_t i = first; i < tallies->count; i++) {
		tallies->items[i].part = index;
		unknown_ids += tallies->items[i].unknown_ids;
	}
	samples_say_strays(&profile.session->recording, unknown_ids, profile.session->runtime);
	return NULL;
}

struct error *scan_parts(const struct profile *profile, const struct query *query,
                         tally_vec *tallies)
{
	const struct session *session = profile->session;
	if (session->spans_machines && profile->dimensions & (BIT(DIM_CGROUP) | BIT(DIM_RAW)))
		return error_new(
		    "%s: %s differ between machines and boots, so they cannot be merged; sort by "
		    "other keys, as in -s comm,dso,symbol",
		    session->recording.path,
		    profile->dimensions & BIT(DIM_RAW) ? "the fields of tracepoints"
		                                       : "the ids of cgroups");
	for (size_t index = 0; index < session_part_count(session); index++)
		TRY(scan_one(profile, query, index, tallies));
	if (tallies->count > TALLY_LIMIT)
		return error_new("%s: too many recordings for so many threads; lower --jobs",
		                 session->recording.path);
	return NULL;
}
