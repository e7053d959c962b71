/* `buildid-list` */
#include "base/parallel.h"
#include "base/text.h"
#include "commands/inspect/inspect.h"

struct hits {
	const struct session *session;
	atomic_bool *by_image;
};

struct marker {
	const struct hits *hits;
	struct timeline_reader timeline;
};

static void mark(const struct hits *hits, const struct mapping *mapping)
{
	if (mapping && !atomic_load_explicit(&hits->by_image[mapping->image], memory_order_relaxed))
		hits->by_image[mapping->image] = true;
}

static struct error *mark_sample(void *context, const struct sample *sample)
{
	struct marker *marker = context;
	struct timeline_reader *timeline = &marker->timeline;
	const struct task_state *task =
	    timeline_task(timeline, sample->pid, sample->tid, sample_moment(sample));
	mark(marker->hits, timeline_mapping(timeline, task, sample->mode, sample->ip));
	enum cpu_mode mode;
	for (uint32_t i = 0; i < sample->chain_count; i++)
		if (sample->chain[i] < CONTEXT_LOWEST)
			mark(marker->hits, timeline_mapping_any(timeline, task, sample->chain[i], &mode));
	return NULL;
}

static struct error *mark_chunk(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct marker marker = {.hits = context};
	const struct session *session = marker.hits->session;
	const struct chunk *chunk = &session->recording.chunks.items[index];
	AUTO(sample_reader_free) struct sample_reader reader;
	sample_reader_init(&reader, &session->recording);
	timeline_reader_init(&marker.timeline, session->timeline);
	TRY(sample_reader_visit(&reader, chunk, session->runtime, mark_sample, &marker));
	recording_release(&session->recording, chunk);
	return NULL;
}

typedef VEC(struct listed_binary) binary_vec;

static struct error *find_hit(const struct session *session, bool has_trace, binary_vec *binaries)
{
	uint32_t count = image_set_count(session->images);
	AUTO_FREE atomic_bool *hit = NEW_ARRAY(atomic_bool, count);
	TRY(parallel_for(session->runtime->threads, session->recording.chunks.count, mark_chunk,
	                 &(struct hits){session, hit}));
	for (uint32_t i = 0; i < count; i++) {
		const struct image_identity *identity = image_identity(image_set_get(session->images, i));
		if (hit[i] || (has_trace && identity->build_id.size))
			vec_push(binaries, (struct listed_binary){.path = identity->name,
			                                          .build_id = identity->build_id});
	}
	return NULL;
}

static int compare_binaries(const void *a, const void *b)
{
	const struct listed_binary *first = a, *second = b;
	return strcmp(first->path, second->path)
	           ?: strcmp(build_id_format(&first->build_id).text,
	                     build_id_format(&second->build_id).text);
}

struct error *inspect_build_ids(const struct session *session, bool only_hit, struct output *output)
{
	const struct recording *recording = &session->recording;
	AUTO_VEC binary_vec binaries = {0};
	/* Which binaries a hardware trace runs through is not known without decoding it. */
	bool has_trace = recording->record_counts[RECORD_AUXTRACE];
	bool uses_table = recording->binaries.count && (!only_hit || has_trace);
	if (uses_table)
		vec_each (binary, &recording->binaries)
			vec_push(&binaries, *binary);
	/* A stream lists only some binaries, such as the kernel; the others' ids are in their mappings.
	 */
	if (!uses_table || recording->is_pipe)
		TRY(find_hit(session, has_trace, &binaries));
	vec_sort(&binaries, compare_binaries);

	AUTO(strbuf_free) struct strbuf text = {0};
	vec_each (binary, &binaries) {
		if (binary != binaries.items && !compare_binaries(binary - 1, binary))
			continue;
		strbuf_printf(&text, "%-40s ", build_id_format(&binary->build_id).text);
		strbuf_puts_visible(&text, binary->path);
		strbuf_putc(&text, '\n');
	}
	return output_write(output, &text);
}
