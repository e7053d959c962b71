/*
 * Where a call pushes its return address, the kernel's walk from a function without a frame record
 * begins in its caller's record, and so skips the caller. The next entry is where that caller will
 * return to, and the call before it may name it.
 */
#include "arch/code.h"
#include "image/search/files.h"
#include "stack/walker.h"

enum {
	MISSING_OFFSET, /* in the image, plus one; 0 if the caller is unknown */
	MISSING_IS_RETURN_ADDRESS,
	MISSING_IS_DOUBTFUL,
	MISSING_WORDS,
};

static const struct symbol *called_before(struct image *image, uint64_t end)
{
	const struct arch *arch = image_arch(image);
	const struct elf_file *file = image_runtime_file(image);
	for (size_t size = 1; arch && file && size <= LONGEST_CALL; size++) {
		struct decoder decoder = {.big_endian = file->is_big_endian};
		struct decoded decoded;
		struct bytes code;
		if (!elf_bytes_at(file, end - size, &code) ||
		    !arch->code->decode(&decoder, code, end - size, &decoded) || decoded.size != size ||
		    decoded.flow != FLOW_CALL)
			continue;
		const struct symbol *symbol = image_symbol_at(image, decoded.target);
		if (symbol && symbol->start == decoded.target && symbol->origin != SYMBOL_PLT)
			return symbol;
	}
	return NULL;
}

/* Many leaves may lie under one return address. */
static const struct symbol *recall_called_before(struct stack_walker *walker, struct image *image,
                                                 uint64_t end)
{
	if (!walker->called_before.count)
		walker->called_before = KEY_TABLE(2, 1);
	size_t known = walker->called_before.count;
	uint64_t *symbol = key_table_at(&walker->called_before, (uint64_t[]){(uintptr_t)image, end});
	if (walker->called_before.count > known)
		*symbol = (uintptr_t)called_before(image, end);
	return (const struct symbol *)(uintptr_t)*symbol;
}

/* The named function may have jumped to another, or called the leaf through further ones. */
static void find_missing(struct stack_walker *walker, const struct frame *leaf,
                         const struct frame *next, uint64_t *missing)
{
	struct image *image = image_set_get(walker->plan->images, next->mapping->image);
	const struct symbol *callee = walker_point(walker, leaf).symbol, *caller = NULL;
	uint64_t address, offset;
	missing[MISSING_IS_DOUBTFUL] = true;
	if (callee && image_offset_to_address(image, next->address - next->mapping->bias, &address))
		caller = recall_called_before(walker, image, address);
	if (!caller || !image_address_to_offset(image, caller->start, &offset))
		return;
	struct frame start = {
	    .address = offset + next->mapping->bias, .mapping = next->mapping, .mode = MODE_USER};
	const uint64_t *call = call_between(walker, &start, leaf);
	if (call[CALL_LIKELIHOOD] == CALLS_NOTHING ||
	    (caller == callee && call[CALL_LIKELIHOOD] != CALLS_IT))
		return;
	/* Without a single call to stand at, the caller stands at its start. */
	missing[MISSING_OFFSET] = offset + call[CALL_END] + 1;
	missing[MISSING_IS_RETURN_ADDRESS] = call[CALL_END] != 0;
	missing[MISSING_IS_DOUBTFUL] = call[CALL_LIKELIHOOD] == CALLS_OTHERS;
}

bool restore_leaf_caller(struct stack_walker *walker, size_t index)
{
	struct frame *leaf = &walker->frames[index];
	const struct sample *sample = walker->sample;
	const struct unwind_point *point =
	    unwind_point_at(&walker->points, leaf->mapping, leaf->address, false);
	if (!lacks_frame_record(point) || point->arch->registers->link_slot != NO_SLOT ||
	    point->is_outermost)
		return true;
	/* Who asks for this source by name gets it as it was recorded. */
	if (walker->plan->options.source == STACK_FP)
		return false;
	uint64_t symbol = (uintptr_t)point->symbol;
	bool has_next = index + 1 < walker->count;
	if (!has_next && !walker->caller_count)
		return false;
	struct frame next =
	    has_next
	        ? leaf[1]
	        : stack_caller_frame(walker, sample->chain[sample->chain_count - walker->caller_count]);
	if (!mapping_is_code(next.mapping))
		return false;
	if (!walker->missing_callers.count)
		walker->missing_callers = KEY_TABLE(3, MISSING_WORDS);
	size_t known = walker->missing_callers.count;
	uint64_t *missing =
	    key_table_at(&walker->missing_callers,
	                 (uint64_t[]){symbol, next.mapping->image, next.address - next.mapping->bias});
	if (walker->missing_callers.count > known)
		find_missing(walker, leaf, &next, missing);
	if (missing[MISSING_OFFSET]) {
		memmove(leaf + 2, leaf + 1, (walker->count++ - index - 1) * sizeof *leaf);
		frame_set(leaf + 1, missing[MISSING_OFFSET] - 1 + next.mapping->bias, next.mapping,
		          MODE_USER, missing[MISSING_IS_RETURN_ADDRESS] ? FRAME_RETURN_ADDRESS : 0);
	}
	return !missing[MISSING_IS_DOUBTFUL];
}
