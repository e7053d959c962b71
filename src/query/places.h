/*
 * A place is one frame of a profile's location, once inlined calls are spelled out. The first ids
 * are those of the locations: each such place is the real function, at the innermost line.
 */
#pragma once

#include "image/lines.h"
#include "query/profile.h"

struct place_detail {
	const struct inlined_call *inlined; /* NULL for the real function */
	struct source_position position;
};

struct id_range {
	uint32_t first, count;
};

struct places {
	const struct profile *profile;
	size_t count;
	struct place_detail *details; /* by place; NULL if neither lines nor inlines were asked for */
	u32_vec extra_locations;      /* of the places after the first ones */
	struct id_range *frames;      /* by location; NULL without inlines */
};

void places_build(struct places *places, const struct profile *profile, bool lines, bool inlines);
void places_free(struct places *places);

static inline uint32_t place_location_id(const struct places *places, uint32_t place)
{
	size_t locations = places->profile->locations.count;
	return place < locations ? place : places->extra_locations.items[place - locations];
}

static inline const struct location *place_location(const struct places *places, uint32_t place)
{
	return &places->profile->locations.items[place_location_id(places, place)];
}

static inline struct place_detail place_detail(const struct places *places, uint32_t place)
{
	return places->details ? places->details[place] : (struct place_detail){0};
}

/* The places that stand for a location in a stack, innermost first. */
static inline struct id_range location_frames(const struct places *places, uint32_t location)
{
	return places->frames ? places->frames[location] : (struct id_range){location, 1};
}

/* Of the inlined or real function; NULL if there is no symbol. */
const char *place_function_name(const struct places *places, uint32_t place);

/* Appends "file.c:12", or with `full_path` the whole path. False if the line is not known. */
bool place_add_line(const struct places *places, uint32_t place, bool full_path,
                    struct strbuf *text);

/* An order by function and binary, then if asked by line and address, that threads cannot change.
 */
int places_compare(const struct places *places, uint32_t a, uint32_t b, bool by_line,
                   bool by_address);
