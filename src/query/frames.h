/*
 * A place is one frame of a profile's location, once inlined calls are spelled out. The first ids
 * are those of the locations: each such place is the real function, at the innermost line.
 */
#pragma once

#include "image/lines.h"
#include "query/namesakes.h"
#include "query/scan/profile.h"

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
	struct namesakes namesakes;
	enum name_scope row_scope; /* for a report's rows, which may show the binary too */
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

static inline struct function_ref place_function(const struct places *places, uint32_t place)
{
	const struct location *location = place_location(places, place);
	return (struct function_ref){location->image, location->symbol,
	                             place_detail(places, place).inlined, location->folded_as};
}

/* Of the inlined or real function; NULL if there is no symbol. */
static inline const char *place_name(const struct places *places, uint32_t place,
                                     enum name_scope scope)
{
	return namesakes_name(&places->namesakes, place_function(places, place), scope);
}

/* The name that no other function has. */
static inline const char *place_function_name(const struct places *places, uint32_t place)
{
	return place_name(places, place, NAME_ANYWHERE);
}

/* What tells the place's function from others that have the code of its symbol; else NULL. */
static inline const char *place_inner_name(const struct places *places, uint32_t place)
{
	struct function_ref function = place_function(places, place);
	return function.inlined || function.folded_as
	           ? namesakes_name(&places->namesakes, function, NAME_IN_BINARY)
	           : NULL;
}

/* Appends "file.c:12", or with `full_path` the whole path. False if the line is not known. */
bool place_add_line(const struct places *places, uint32_t place, bool full_path,
                    struct strbuf *text);

/* An order by function and binary, then if asked by line and address, that threads cannot change.
 */
int places_compare(const struct places *places, uint32_t a, uint32_t b, bool by_line,
                   bool by_address);
