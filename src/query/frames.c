#include "query/frames.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "base/text.h"

enum {
	BATCH = 64
};

struct lookup {
	struct places *places;
	struct sort_pair *order;
	size_t count;
	bool lines, inlines;
};

static void look_up(void *context, unsigned worker, size_t batch)
{
	(void)worker;
	struct lookup *lookup = context;
	const struct profile *profile = lookup->places->profile;
	for (size_t i = batch * BATCH; i < MIN((batch + 1) * BATCH, lookup->count); i++) {
		uint32_t id = lookup->order[i].value;
		const struct location *location = &profile->locations.items[id];
		struct place_detail *detail = &lookup->places->details[id];
		uint64_t address = location->address - !!(location->flags & FRAME_RETURN_ADDRESS);
		if (lookup->lines)
			detail->position = image_line_at(location->image, address);
		if (lookup->inlines && location->symbol)
			detail->inlined = image_inlined_at(location->image, address);
	}
	progress_advance(profile->session->runtime, BATCH);
}

/* In order of address, so that workers mostly read different units. */
static void look_up_all(struct places *places, bool lines, bool inlines)
{
	const struct profile *profile = places->profile;
	struct runtime *runtime = profile->session->runtime;
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, profile->locations.count);
	struct lookup lookup = {places, order, 0, lines, inlines};
	vec_each (location, &profile->locations)
		if (location->image && !(location->flags & LOCATION_IS_FUNCTION) &&
		    image_has_debug_info(location->image))
			order[lookup.count++] =
			    (struct sort_pair){(uint64_t)location->image_id << 32 | (uint32_t)location->address,
			                       location - profile->locations.items};
	sort_pairs(order, lookup.count);
	progress_begin(runtime, "Reading debug information", lookup.count);
	parallel_each(runtime->threads, (lookup.count + BATCH - 1) / BATCH, look_up, &lookup);
}

static void spell_out_inlines(struct places *places)
{
	size_t locations = places->count, total = locations;
	for (size_t id = 0; id < locations; id++)
		for (const struct inlined_call *call = places->details[id].inlined; call;
		     call = call->caller)
			total += call->caller ? 1 : 2;
	if (total == locations)
		return;
	places->details = xreallocarray(places->details, total, sizeof *places->details);
	places->frames = NEW_ARRAY(struct id_range, locations);
	for (uint32_t id = 0; id < locations; id++) {
		struct place_detail frame = places->details[id];
		places->frames[id] = (struct id_range){id, 1};
		if (!frame.inlined)
			continue;
		places->details[id].inlined = NULL;
		uint32_t first = places->count;
		for (;; frame = (struct place_detail){frame.inlined->caller, frame.inlined->call_site}) {
			places->details[places->count++] = frame;
			vec_push(&places->extra_locations, id);
			if (!frame.inlined)
				break;
		}
		places->frames[id] = (struct id_range){first, places->count - first};
	}
}

void places_build(struct places *places, const struct profile *profile, bool lines, bool inlines)
{
	*places = (struct places){.profile = profile, .count = profile->locations.count};
	if (lines || inlines) {
		places->details = NEW_ARRAY(struct place_detail, places->count);
		look_up_all(places, lines, inlines);
		spell_out_inlines(places);
	}
	for (uint32_t place = 0; place < places->count; place++)
		namesakes_add(&places->namesakes, place_function(places, place));
	namesakes_settle(&places->namesakes, profile->session->runtime->threads);
}

void places_free(struct places *places)
{
	free(places->details);
	free(places->frames);
	namesakes_free(&places->namesakes);
	vec_free(&places->extra_locations);
	*places = (struct places){0};
}

bool place_add_line(const struct places *places, uint32_t place, bool full_path,
                    struct strbuf *text)
{
	struct source_position position = place_detail(places, place).position;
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

int places_compare(const struct places *places, uint32_t a, uint32_t b, bool by_line,
                   bool by_address)
{
	const struct location *left = place_location(places, a), *right = place_location(places, b);
	int order =
	    compare_names(place_name(places, a, NAME_IN_BINARY), place_name(places, b, NAME_IN_BINARY));
	if (!order)
		order = compare_binaries(left->image, right->image);
	if (!order && left->symbol && right->symbol)
		order = COMPARE(left->symbol->start, right->symbol->start);
	if (!order && by_line)
		order = compare_lines(place_detail(places, a).position, place_detail(places, b).position);
	if (!order && (by_address || !left->symbol))
		order = COMPARE(left->offset, right->offset);
	if (!order)
		order = COMPARE(!place_detail(places, a).inlined, !place_detail(places, b).inlined);
	return order ? order : COMPARE(left->mode, right->mode);
}
