#include "query/frames.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "base/text.h"

enum {
	LARGEST_BATCH = 64,
	BATCHES_PER_THREAD = 32, /* since a few addresses may each need a large unit */
};

struct lookup {
	struct logical_frames *logical_frames;
	struct sort_pair *order;
	size_t count, batch_size;
	bool lines, inlines;
};

static void look_up(void *context, unsigned worker, size_t batch)
{
	(void)worker;
	struct lookup *lookup = context;
	const struct profile *profile = lookup->logical_frames->profile;
	size_t size = lookup->batch_size;
	for (size_t i = batch * size; i < MIN((batch + 1) * size, lookup->count); i++) {
		uint32_t id = lookup->order[i].value;
		const struct location *location = &profile->locations.items[id];
		struct logical_frame *detail = &lookup->logical_frames->details[id];
		uint64_t address = location->address - !!(location->flags & FRAME_RETURN_ADDRESS);
		if (lookup->lines)
			detail->position = image_line_at(location->image, address);
		if (lookup->inlines && location->symbol)
			detail->inlined = image_inlined_at(location->image, address);
	}
	progress_advance(profile->session->runtime, size);
}

/* In order of address, so that workers mostly read different units. */
static void look_up_all(struct logical_frames *logical_frames, bool lines, bool inlines)
{
	const struct profile *profile = logical_frames->profile;
	struct runtime *runtime = profile->session->runtime;
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, profile->locations.count);
	struct lookup lookup = {logical_frames, order, .lines = lines, .inlines = inlines};
	vec_each (location, &profile->locations)
		if (location->image && !(location->flags & LOCATION_IS_FUNCTION) &&
		    image_has_debug_info(location->image))
			order[lookup.count++] =
			    (struct sort_pair){(uint64_t)location->image_id << 32 | (uint32_t)location->address,
			                       location - profile->locations.items};
	sort_pairs(order, lookup.count);
	progress_begin(runtime, "Reading debug information", lookup.count);
	size_t size = MIN(1 + lookup.count / BATCHES_PER_THREAD / runtime->threads, LARGEST_BATCH);
	lookup.batch_size = size;
	parallel_each(runtime->threads, (lookup.count + size - 1) / size, look_up, &lookup);
}

static void spell_out_inlines(struct logical_frames *logical_frames)
{
	size_t locations = logical_frames->count, total = locations;
	for (size_t id = 0; id < locations; id++)
		for (const struct inlined_call *call = logical_frames->details[id].inlined; call;
		     call = call->caller)
			total += call->caller ? 1 : 2;
	if (total == locations)
		return;
	logical_frames->details =
	    xreallocarray(logical_frames->details, total, sizeof *logical_frames->details);
	logical_frames->frames = NEW_ARRAY(struct id_range, locations);
	for (uint32_t id = 0; id < locations; id++) {
		struct logical_frame frame = logical_frames->details[id];
		logical_frames->frames[id] = (struct id_range){id, 1};
		if (!frame.inlined)
			continue;
		logical_frames->details[id].inlined = NULL;
		uint32_t first = logical_frames->count;
		for (;; frame = (struct logical_frame){frame.inlined->caller, frame.inlined->call_site}) {
			logical_frames->details[logical_frames->count++] = frame;
			vec_push(&logical_frames->extra_locations, id);
			if (!frame.inlined)
				break;
		}
		logical_frames->frames[id] = (struct id_range){first, logical_frames->count - first};
	}
}

void logical_frames_look_up(struct logical_frames *logical_frames, const struct profile *profile,
                            bool lines, bool inlines)
{
	*logical_frames =
	    (struct logical_frames){.profile = profile, .count = profile->locations.count};
	if (lines || inlines) {
		logical_frames->details = NEW_ARRAY(struct logical_frame, logical_frames->count);
		look_up_all(logical_frames, lines, inlines);
		spell_out_inlines(logical_frames);
	}
}

void logical_frames_name(struct logical_frames *logical_frames)
{
	for (uint32_t frame_id = 0; frame_id < logical_frames->count; frame_id++)
		namesakes_add(&logical_frames->namesakes, logical_frame_function(logical_frames, frame_id));
	namesakes_settle(&logical_frames->namesakes,
	                 logical_frames->profile->session->runtime->threads);
}

void logical_frames_build(struct logical_frames *logical_frames, const struct profile *profile,
                          bool lines, bool inlines)
{
	logical_frames_look_up(logical_frames, profile, lines, inlines);
	logical_frames_name(logical_frames);
}

void logical_frames_free(struct logical_frames *logical_frames)
{
	free(logical_frames->details);
	free(logical_frames->frames);
	namesakes_free(&logical_frames->namesakes);
	vec_free(&logical_frames->extra_locations);
	*logical_frames = (struct logical_frames){0};
}

bool frame_add_line(const struct logical_frames *logical_frames, uint32_t frame_id, bool full_path,
                    struct strbuf *text)
{
	struct source_position position = logical_frame(logical_frames, frame_id).position;
	if (!position.file)
		return false;
	strbuf_puts(text, full_path ? position.file->path : path_base_name(position.file->path));
	strbuf_putc(text, ':');
	strbuf_decimal(text, position.line, 0, ' ');
	return true;
}

/* What is missing comes last. */
static int compare_names(const char *a, const char *b)
{
	return a && b ? strcmp(a, b) : COMPARE(!a, !b);
}

static int compare_lines(struct source_position a, struct source_position b)
{
	int order = compare_names(a.file ? a.file->path : NULL, b.file ? b.file->path : NULL);
	return order ? order : COMPARE(a.line, b.line);
}

static int compare_binaries(struct image *a, struct image *b)
{
	if (!a || !b)
		return COMPARE(!a, !b);
	int order = strcmp(image_short_name(a), image_short_name(b));
	return order ? order
	             : memcmp(image_identity(a)->build_id.bytes, image_identity(b)->build_id.bytes,
	                      BUILD_ID_MAX);
}

int logical_frames_compare(const struct logical_frames *logical_frames, uint32_t a, uint32_t b,
                           bool by_line, bool by_address)
{
	const struct location *left = frame_location(logical_frames, a),
	                      *right = frame_location(logical_frames, b);
	int order = compare_names(logical_frame_name(logical_frames, a, NAME_IN_BINARY),
	                          logical_frame_name(logical_frames, b, NAME_IN_BINARY));
	if (!order)
		order = compare_binaries(left->image, right->image);
	if (!order && left->symbol && right->symbol)
		order = COMPARE(left->symbol->start, right->symbol->start);
	if (!order && by_line)
		order = compare_lines(logical_frame(logical_frames, a).position,
		                      logical_frame(logical_frames, b).position);
	if (!order && (by_address || !left->symbol))
		order = COMPARE(left->offset, right->offset);
	if (!order)
		order = COMPARE(!logical_frame(logical_frames, a).inlined,
		                !logical_frame(logical_frames, b).inlined);
	return order ? order : COMPARE(left->mode, right->mode);
}
