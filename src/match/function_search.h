/* From a name that the user typed to the functions that it means. */
#pragma once

#include "query/sampled.h"

struct function_search {
	const char *name; /* as shown, mangled, with parameters, or an alias */
	const struct sampled_functions *sampled;
	const struct image_set *images;
	const struct selection *selection; /* if set, only its binaries are searched */
	struct runtime *runtime;
};

/*
 * Appends the functions of that name that have samples, or else those that it abbreviates. Failing
 * those: the ones with none, the compiler's clones (name.isra.0) and the functions that it is
 * inlined into. Failing those too, the error offers the nearest names.
 */
struct error *find_functions(const struct function_search *search, sampled_function_vec *found)
    MUST_CHECK;
