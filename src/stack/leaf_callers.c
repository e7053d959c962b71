/*
 * Where a call pushes its return address, the kernel's walk from a function without a frame record
 * begins in its caller's record, and so skips the caller. The next entry is where that caller will
 * return to, and the call before it may name it.
 */
#include "arch/code.h"
#include "image/search/files.h"
#include "stack/walker.h"

/* The function that is called before a return address. Many leaves may lie under one. */
enum {
	CALLED_SYMBOL, /* 0 if it is unknown */
	CALLED_OFFSET, /* in the image */
	CALLED_CALLS,  /* see calls_of */
	CALLED_WORDS,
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

static void describe_called(struct stack_walker *walker, const struct frame *next, uint64_t *called)
{
	struct image *image = image_set_get(walker->plan->images, next->mapping->image);
	uint64_t address;
	if (!image_offset_to_address(image, next->address - next->mapping->bias, &address))
		return;
	const struct symbol *symbol = called_before(image, address);
	if (!symbol || !image_address_to_offset(image, symbol->start, &called[CALLED_OFFSET]))
		return;
	struct frame start = {.address = called[CALLED_OFFSET] + next->mapping->bias,
	                      .mapping = next->mapping,
	                      .mode = MODE_USER};
	called[CALLED_SYMBOL] = (uintptr_t)symbol;
	called[CALLED_CALLS] = calls_of(walker, &start);
}

static const uint64_t *recall_called(struct stack_walker *walker, const struct frame *next)
{
	struct key_table *table = &walker->called_before;
	if (!table->count)
		*table = KEY_TABLE(2, CALLED_WORDS);
	size_t known = table->count;
	uint32_t id =
	    key_table_add_pair(table, next->mapping->image, next->address - next->mapping->bias);
	if (id == known)
		describe_called(walker, next, key_table_values(table, id));
	return key_table_values(table, id);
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
	const struct symbol *callee = point->symbol;
	bool has_next = index + 1 < walker->count;
	if (!callee || (!has_next && !walker->caller_count))
		return false;
	struct frame next =
	    has_next
	        ? leaf[1]
	        : stack_caller_frame(walker, sample->chain[sample->chain_count - walker->caller_count]);
	if (!mapping_is_code(next.mapping))
		return false;
	const uint64_t *called = recall_called(walker, &next);
	if (!called[CALLED_SYMBOL])
		return false;
	/* The named function may have jumped to another, or called the leaf through further ones. */
	struct likely_call call = find_call(walker, called[CALLED_CALLS], callee,
	                                    next.mapping->image == leaf->mapping->image);
	if (call.likelihood == CALLS_NOTHING ||
	    (called[CALLED_SYMBOL] == (uintptr_t)callee && call.likelihood != CALLS_IT))
		return false;
	/* Without a single call to stand at, the caller stands at its start. */
	memmove(leaf + 2, leaf + 1, (walker->count++ - index - 1) * sizeof *leaf);
	frame_set(leaf + 1, called[CALLED_OFFSET] + call.end + next.mapping->bias, next.mapping,
	          MODE_USER, call.end ? FRAME_RETURN_ADDRESS : 0);
	return call.likelihood != CALLS_OTHERS;
}
