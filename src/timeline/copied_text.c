#include "timeline/copied_text.h"

#include <sys/mman.h>

enum {
	HUGE_PAGE = 2 << 20
};

static const struct mapping *mapping_at(const struct timeline *timeline, uint32_t space,
                                        uint64_t address)
{
	uint32_t id = spaces_find(&timeline->spaces, space, address).mapping;
	return id == NO_ID ? NULL : &timeline->mappings.items[id];
}

/* Only the mappings of files have a bias, unless the file is mapped at its own offsets. */
static bool is_text(const struct mapping *mapping)
{
	return mapping && mapping->prot & PROT_EXEC && !mapping->is_jit && mapping->bias;
}

bool is_copy_of_text(const struct timeline *timeline, uint32_t space, uint32_t program,
                     const struct mapping *anonymous)
{
	const struct mapping *text = mapping_at(timeline, space, anonymous->start);
	if (!is_text(text) || anonymous->end > text->end)
		return false;
	/* A program is never unloaded. */
	return text->image == program || !((anonymous->start | anonymous->end) % HUGE_PAGE);
}

uint32_t fill_copied_text(struct timeline *timeline, uint32_t space, uint32_t id)
{
	const struct mapping *after = &timeline->mappings.items[id];
	const struct mapping *hole =
	    is_text(after) ? mapping_at(timeline, space, after->start - 1) : NULL;
	if (!hole || !hole->is_jit || hole->end != after->start)
		return space;
	const struct mapping *before = mapping_at(timeline, space, hole->start - 1);
	if (!is_text(before) || before->end != hole->start || before->image != after->image ||
	    before->bias != after->bias)
		return space;
	struct mapping filling = *before;
	filling.start = hole->start;
	filling.end = hole->end;
	filling.page_offset = filling.start - filling.bias;
	vec_push(&timeline->mappings, filling);
	return spaces_map(&timeline->spaces, space, filling.start, filling.end - 1,
	                  timeline->mappings.count - 1);
}
