/* A function's name as the user typed it: as shown, mangled, with parameters, or an alias. */
#pragma once

#include "image/image.h"

struct function_name {
	const char *text;
	size_t stem_size; /* of its beginning, which any mangled form holds */
};

struct function_name function_name_from(const char *text);

/* With `clones`, the compiler's copies of the function (name.isra.0) match too. */
bool function_name_matches(const struct function_name *name, struct image *image,
                           const struct symbol *symbol, bool clones);

/* How well a name fits a function. It means the functions that fit best among those at hand. */
enum name_fit {
	FIT_NONE,
	FIT_KERNEL_ABBREVIATION,
	FIT_ABBREVIATION, /* without outer scopes, a package, template arguments or a source file */
	FIT_CLONE,
	FIT_WHOLE,
};

enum name_fit function_name_fit(const struct function_name *name, struct image *image,
                                const struct symbol *symbol);

/* The same by the shown name alone, as for an inlined function. */
enum name_fit shown_name_fit(const struct function_name *name, struct image *image,
                             const char *shown);

/* The stripped function that a name such as 0x11a0 means, or NULL. image_symbols leaves them out.
 */
const struct symbol *function_name_unnamed(const struct function_name *name, struct image *image);
