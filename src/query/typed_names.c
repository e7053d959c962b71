#include "query/typed_names.h"

#include "query/scan/profile.h"

struct typed_name {
	struct function_name name;
	enum name_fit best;
};

struct typed_names {
	struct interner symbols; /* borrowed */
	struct typed_name caller;
	VEC(struct typed_name) open; /* the symbols that are no function's shown or mangled name */
	bool is_settled;
};

struct typed_names *typed_names_new(const struct interner *symbols, const char *caller)
{
	if (!symbols->entries.count && !caller)
		return NULL;
	struct typed_names *names = NEW(struct typed_names);
	names->symbols = *symbols;
	if (caller)
		names->caller.name = function_name_from(caller);
	return names;
}

void typed_names_free(struct typed_names *names)
{
	if (names)
		vec_free(&names->open);
	free(names);
}

typedef VEC(const struct location *) location_vec;

static void list_functions(const struct profile *profile, location_vec *functions)
{
	vec_each (location, &profile->locations)
		if (location->symbol &&
		    (!functions->count || (*vec_last(functions))->symbol != location->symbol))
			vec_push(functions, location);
}

static void find_best(struct typed_name *typed, const location_vec *functions)
{
	vec_each (function, functions) {
		enum name_fit fit =
		    function_name_fit(&typed->name, (*function)->image, (*function)->symbol);
		typed->best = MAX(typed->best, fit);
	}
}

void typed_names_settle(struct typed_names *names, const struct profile *profile)
{
	if (!names || names->is_settled ||
	    !(profile->dimensions & BIT(names->caller.name.text ? DIM_STACK : DIM_LOCATION)))
		return;
	AUTO_VEC location_vec functions = {0};
	list_functions(profile, &functions);
	if (names->caller.name.text)
		find_best(&names->caller, &functions);
	AUTO_FREE bool *is_exact = NEW_ARRAY(bool, names->symbols.entries.count);
	for (size_t i = 0; names->symbols.entries.count && i < functions.count; i++) {
		const struct location *function = functions.items[i];
		const char *spellings[] = {image_symbol_name(function->image, function->symbol),
		                           function->symbol->name};
		for (size_t k = 0; k < ARRAY_COUNT(spellings); k++) {
			uint32_t id = interner_find(&names->symbols, spellings[k], strlen(spellings[k]));
			if (id != NO_ID)
				is_exact[id] = true;
		}
	}
	for (uint32_t id = 0; id < names->symbols.entries.count; id++) {
		if (is_exact[id])
			continue;
		vec_add(&names->open)->name = function_name_from(interner_string(&names->symbols, id));
		find_best(vec_last(&names->open), &functions);
	}
	names->is_settled = true;
}

struct error *typed_names_scan(struct typed_names *names, struct session *session, bool in_stacks)
{
	if (!names || names->is_settled)
		return NULL;
	struct selection all = {0};
	in_stacks |= names->caller.name.text != NULL;
	struct query query = {.dimensions = BIT(DIM_LOCATION) | (in_stacks ? BIT(DIM_STACK) : 0),
	                      .grain = GRAIN_FUNCTION,
	                      .stacks = selection_stacks(&all),
	                      .merges_unnamed = true};
	AUTO(profile_free) struct profile profile = {0};
	TRY(profile_build(&profile, session, &query));
	typed_names_settle(names, &profile);
	return NULL;
}

bool typed_names_stand_for(const struct typed_names *names, struct function_ref function)
{
	for (size_t i = 0; names && i < names->open.count; i++) {
		const struct typed_name *typed = &names->open.items[i];
		enum name_fit fit;
		if (function.inlined || function.folded_as)
			fit = shown_name_fit(&typed->name, function.image,
			                     namesakes_name(&(struct namesakes){0}, function, NAME_PLAIN));
		else
			fit = function_name_fit(&typed->name, function.image, function.symbol);
		if (fit && fit >= typed->best)
			return true;
	}
	return false;
}

bool typed_names_are_abbreviated(const struct typed_names *names)
{
	for (size_t i = 0; names && i < names->open.count; i++)
		if (names->open.items[i].best && names->open.items[i].best < FIT_WHOLE)
			return true;
	return false;
}

enum name_fit typed_names_caller_fit(const struct typed_names *names)
{
	return names && names->caller.best ? names->caller.best : FIT_CLONE;
}
