#include "match/function_search.h"

#include "base/text.h"
#include "image/lines.h"
#include "query/function_name.h"
#include "query/namesakes.h"

#include <elf.h>

enum {
	SUGGESTION_LIMIT = 5
};

typedef VEC(struct image *) image_vec;

struct searcher {
	const struct function_search *search;
	struct function_name name;
	image_vec hot, unsampled; /* the images with samples in a function, and the others */
	image_vec jitted;
	sampled_function_vec *found;
};

static void searcher_free(struct searcher *searcher)
{
	vec_free(&searcher->hot);
	vec_free(&searcher->unsampled);
	vec_free(&searcher->jitted);
}

static void add_found(struct searcher *searcher, struct image *image, const struct symbol *symbol)
{
	vec_each (known, searcher->found)
		if (known->symbol == symbol)
			return;
	struct sampled_function function =
	    sampled_functions_get(searcher->search->sampled, image, symbol);
	vec_push(searcher->found, function);
}

static void sort_out_images(struct searcher *searcher)
{
	const struct function_search *search = searcher->search;
	AUTO(key_table_free) struct key_table hot = KEY_TABLE(1, 0);
	vec_each (function, &search->sampled->all)
		key_table_add(&hot, &(uint64_t){(uintptr_t)function->image});
	for (uint32_t id = 0; id < image_set_count(search->images); id++) {
		struct image *image = image_set_get(search->images, id);
		enum image_kind kind = image_identity(image)->kind;
		bool is_shown = !search->selection || selection_shows_image(search->selection, image);
		if (kind == IMAGE_JIT && is_shown)
			vec_push(&searcher->jitted, image);
		if (key_table_find(&hot, &(uint64_t){(uintptr_t)image}) != NO_ID)
			vec_push(&searcher->hot, image);
		else if ((kind == IMAGE_FILE || kind == IMAGE_KERNEL) && is_shown)
			vec_push(&searcher->unsampled, image);
	}
}

static void find_symbols(struct searcher *searcher, const image_vec *images, bool abbreviates)
{
	vec_each (image, images) {
		const struct symbol *symbols;
		size_t count = image_symbols(*image, &symbols);
		for (const struct symbol *symbol = symbols; symbol && symbol < symbols + count; symbol++)
			if (symbol->type != STT_OBJECT &&
			    (abbreviates ? function_name_fit(&searcher->name, *image, symbol) != FIT_NONE
			                 : function_name_matches(&searcher->name, *image, symbol, true)))
				add_found(searcher, *image, symbol);
		const struct symbol *unnamed = function_name_unnamed(&searcher->name, *image);
		if (unnamed)
			add_found(searcher, *image, unnamed);
	}
}

/*
 * Holders with samples are preferred, as they are what the profile is about. A JIT's function comes
 * before those with none, since only code that ran is compiled.
 */
static void find_inliners(struct searcher *searcher, const image_vec *images)
{
	AUTO_VEC sampled_function_vec holders = {0};
	bool any_has_samples = false;
	vec_each (image, images) {
		AUTO_VEC inliner_vec symbols = {0};
		image_find_inliners(*image, searcher->name.text, &symbols);
		vec_each (symbol, &symbols) {
			vec_push(&holders, sampled_functions_get(searcher->search->sampled, *image, *symbol));
			any_has_samples |= vec_last(&holders)->hits.count > 0;
		}
	}
	if (!any_has_samples && !searcher->found->count) {
		find_symbols(searcher, &searcher->jitted, true);
		searcher->jitted.count = 0;
	}
	if (!any_has_samples && searcher->found->count)
		return;
	vec_each (holder, &holders) {
		if (any_has_samples && !holder->hits.count)
			continue;
		add_found(searcher, holder->image, holder->symbol);
		runtime_say(searcher->search->runtime, SEVERITY_NOTE, "%s is inlined into %s",
		            searcher->name.text, image_symbol_name(holder->image, holder->symbol));
	}
}

struct suggestion {
	size_t distance;
	const char *name;
};

typedef VEC(struct suggestion) suggestion_vec;

static int compare_suggestions(const void *left, const void *right)
{
	const struct suggestion *a = left, *b = right;
	return a->distance != b->distance ? COMPARE(a->distance, b->distance)
	                                  : strcmp(a->name, b->name);
}

static void consider(const char *typed, const char *name, bool has_samples, suggestion_vec *near)
{
	size_t size = strlen(typed), allowed = size / 4 + 1, other_size = strlen(name);
	size_t distance = SIZE_MAX;
	if (other_size + allowed >= size && other_size <= size + allowed)
		distance = edit_distance(typed, name);
	if (distance > allowed && has_samples && strcasestr(name, typed))
		distance = allowed;
	if (distance <= allowed)
		vec_push(near, (struct suggestion){distance * 2 + !has_samples, name});
}

static const struct sampled_function *find_hottest(const struct sampled_functions *sampled)
{
	const struct sampled_function *hottest = NULL;
	uint64_t most = 0;
	vec_each (function, &sampled->all)
		for (uint32_t event = 0; event < sampled->event_count; event++)
			if (sampled_total(function, event).samples > most) {
				most = sampled_total(function, event).samples;
				hottest = function;
			}
	return hottest;
}

/* The hottest function's binary if that is stripped, else one that gave no names; or NULL. */
static struct image *find_nameless_image(const struct searcher *searcher)
{
	const struct sampled_functions *sampled = searcher->search->sampled;
	const struct sampled_function *hottest = find_hottest(sampled);
	if (hottest && hottest->symbol->origin == SYMBOL_UNNAMED)
		return hottest->image;
	if (!sampled->unresolved)
		return NULL;
	const struct symbol *symbols;
	vec_each (image, &searcher->unsampled)
		if (image_identity(*image)->kind == IMAGE_FILE && !image_symbols(*image, &symbols))
			return *image;
	return NULL;
}

static struct error *suggest_names(const struct searcher *searcher)
{
	AUTO_VEC suggestion_vec near = {0};
	vec_each (image, searcher->hot.count ? &searcher->hot : &searcher->unsampled) {
		const struct symbol *symbols;
		size_t count = image_symbols(*image, &symbols);
		for (const struct symbol *symbol = symbols; symbol && symbol < symbols + count; symbol++)
			if (symbol->type != STT_OBJECT)
				consider(
				    searcher->name.text, image_symbol_name(*image, symbol),
				    sampled_functions_get(searcher->search->sampled, *image, symbol).hits.count,
				    &near);
	}
	vec_sort(&near, compare_suggestions);
	AUTO(strbuf_free) struct strbuf list = {0};
	for (size_t i = 0; i < MIN(near.count, (size_t)SUGGESTION_LIMIT); i++)
		if (!i || !text_equal(near.items[i].name, near.items[i - 1].name))
			strbuf_printf(&list, "%s'%s'", i ? " or " : "; did you mean ", near.items[i].name);
	strbuf_puts(&list, near.count ? "?" : "");
	struct image *nameless = find_nameless_image(searcher);
	if (nameless)
		strbuf_printf(&list, "\nIt may be in a binary whose names are missing, such as %s",
		              image_long_name(nameless));
	return error_new("there is no function called '%s'%s", searcher->name.text,
	                 strbuf_string(&list));
}

static bool any_found_has_samples(const struct searcher *searcher)
{
	vec_each (function, searcher->found)
		if (function->hits.count)
			return true;
	return false;
}

/* By a name as report shows it, such as "helper (a.c)". */
static void find_among_namesakes(const struct function_search *search, sampled_function_vec *found)
{
	AUTO(namesakes_free) struct namesakes namesakes = {0};
	vec_each (function, &search->sampled->all)
		namesakes_add(&namesakes,
		              (struct function_ref){.image = function->image, .symbol = function->symbol});
	namesakes_settle(&namesakes, search->runtime->threads);
	vec_each (function, &search->sampled->all) {
		struct function_ref ref = {.image = function->image, .symbol = function->symbol};
		if (text_equal(search->name, namesakes_name(&namesakes, ref, NAME_IN_BINARY)) ||
		    text_equal(search->name, namesakes_name(&namesakes, ref, NAME_ANYWHERE)))
			vec_push(found, *function);
	}
}

struct error *find_functions(const struct function_search *search, sampled_function_vec *found)
{
	AUTO(searcher_free) struct searcher searcher = {search, function_name_from(search->name),
	                                                .found = found};
	vec_each (function, &search->sampled->all)
		if (function_name_matches(&searcher.name, function->image, function->symbol, false))
			vec_push(found, *function);
	for (enum name_fit fit = FIT_ABBREVIATION; fit && !found->count; fit--)
		vec_each (function, &search->sampled->all)
			if (function_name_fit(&searcher.name, function->image, function->symbol) == fit)
				vec_push(found, *function);
	if (!found->count && strstr(search->name, " ("))
		find_among_namesakes(search, found);
	if (found->count)
		return NULL;
	sort_out_images(&searcher);
	AUTO_VEC image_vec user = {0}, kernel = {0};
	vec_each (image, &searcher.hot) {
		enum image_kind kind = image_identity(*image)->kind;
		image_vec *images = kind == IMAGE_KERNEL || kind == IMAGE_MODULE ? &kernel : &user;
		vec_push(images, *image);
	}
	const image_vec *in_turn[] = {&user, &kernel, &searcher.unsampled};
	for (size_t i = 0; i < ARRAY_COUNT(in_turn) && !found->count; i++) {
		find_symbols(&searcher, in_turn[i], false);
		if (in_turn[i] == &searcher.unsampled ? !found->count : !any_found_has_samples(&searcher))
			find_inliners(&searcher, in_turn[i]);
		if (!found->count)
			find_symbols(&searcher, in_turn[i], true);
	}
	return found->count ? NULL : suggest_names(&searcher);
}
