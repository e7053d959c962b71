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

/* Whether the name is the symbol's, less its template arguments and any of its outer scopes. */
bool function_name_abbreviates(const struct function_name *name, struct image *image,
                               const struct symbol *symbol);

/* The stripped function that a name such as 0x11a0 means, or NULL. image_symbols leaves them out.
 */
const struct symbol *function_name_unnamed(const struct function_name *name, struct image *image);
