/*
 * Functions with the same instructions may have been folded into one copy, by the linker (--icf) or
 * the compiler (-fipa-icf). Their symbols then share an address, as the aliases of one function do.
 */
#pragma once

#include "image/image.h"

/* The name, not demangled, of one of the functions; NULL past the last, or if nothing is folded. */
const char *image_folded_name(struct image *image, const struct symbol *symbol, size_t index);

/* Some addresses in a calling function; `start` is inside it. */
struct calling_code {
	struct image *image;
	uint64_t start, end;
};

/*
 * Returns which of the folded functions is called by an instruction that ends in the code, as the
 * debug information says: its index plus one, or 0 if that is not known.
 */
uint32_t image_folded_callee(struct image *image, const struct symbol *symbol,
                             struct calling_code caller);

/* The code in which the call of a stack's frame ends. A frame that is not `after_call` is in it. */
static inline struct calling_code calling_code_at(struct image *image, uint64_t address,
                                                  bool after_call)
{
	return (struct calling_code){image, address - after_call, address - after_call + 1};
}
