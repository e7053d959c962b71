#include "image/lines.h"

#include "base/text.h"
#include "image/dwarf/debug_info.h"
#include "image/dwarf/line_table.h"
#include "image/dwarf/names.h"
#include "image/dwarf/scopes.h"
#include "image/go/go_image.h"

bool image_has_debug_info(struct image *image)
{
	return image_debug_info(image)->main || image_has_jit_lines(image) || go_has_lines(image);
}

bool image_has_debug_info_in(struct image *image, uint64_t start, uint64_t end)
{
	return debug_units_cover_any(image_debug_info(image), start, end) || go_has_lines(image);
}

void image_prepare_lines(struct image *image)
{
	debug_unit_at(image_debug_info(image), 0);
}

struct source_position image_line_at(struct image *image, uint64_t address)
{
	struct debug_info *info = image_debug_info(image);
	struct dwarf_unit *unit = debug_unit_at(info, address);
	if (unit)
		return unit_line_at(unit, address);
	struct source_position position = go_line_at(image, address);
	const char *path;
	if (image_jit_line(image, address, &path, &position.line))
		position.file = debug_source_file(info, path, NULL);
	return position;
}

const struct inlined_call *image_inlined_at(struct image *image, uint64_t address)
{
	struct dwarf_unit *unit = debug_unit_at(image_debug_info(image), address);
	if (!unit)
		return go_inlined_at(image, address);
	const struct scope *scope = scopes_at(unit_scopes(unit), address);
	return scope && scope->function ? &scope->call : NULL;
}

const char *image_inlined_name(struct image *image, const struct inlined_call *call)
{
	struct inlined_function *function = ((const struct scope *)call)->function;
	if (!function->linkage_name)
		return function->name;
	const char *name = atomic_load_explicit(&function->shown_name, memory_order_acquire);
	if (!name) {
		name = image_demangle(image, function->linkage_name);
		atomic_store_explicit(&function->shown_name, name, memory_order_release);
	}
	return name;
}

const struct inlined_function *inlined_function(const struct inlined_call *call)
{
	return ((const struct scope *)call)->function;
}

/* gcc gives a lambda's position only to its class. */
static struct source_position declared_at(struct declaration declaration)
{
	if (!declaration.line && declaration.first.unit)
		declaration = entry_declaration(entry_container(declaration.first));
	return (struct source_position){
	    .file = declaration.file_unit ? unit_source_file(declaration.file_unit, declaration.file)
	                                  : NULL,
	    .line = declaration.line};
}

struct source_position inlined_declaration(const struct inlined_call *call)
{
	struct entry_ref origin = inlined_function(call)->origin;
	return origin.unit ? declared_at(entry_declaration(origin)) : (struct source_position){0};
}

bool image_function_at(struct image *image, uint64_t address, struct source_function *function)
{
	struct dwarf_unit *unit = debug_unit_at(image_debug_info(image), address);
	const struct scopes *scopes = unit ? unit_scopes(unit) : NULL;
	const struct scope *scope = unit ? scopes_at(scopes, address) : NULL;
	*function = (struct source_function){0};
	if (!scope)
		return false;
	struct declaration declaration =
	    entry_declaration((struct entry_ref){scopes->unit, scope->real->offset});
	function->name = declaration.name;
	function->linkage_name = declaration.linkage_name;
	function->declared = declared_at(declaration);
	return true;
}

struct search {
	struct debug_info *info;
	const char *wanted;
	u64_vec *addresses; /* for each worker */
};

/* Tells whether `wanted` is the name, less some outer scopes and the last template arguments. */
static bool abbreviates(const char *wanted, const char *name)
{
	size_t size = strlen(wanted);
	for (const char *at = name; at; at = strstr(at, "::")) {
		at += text_starts_with(at, "::") ? 2 : 0;
		if (strncmp(at, wanted, size) == 0 &&
		    (!at[size] || (at[size] == '<' && text_ends_with(at, ">"))))
			return true;
		if (!*at++)
			break;
	}
	return false;
}

static bool has_name(const struct search *search, const struct inlined_call *call)
{
	const char *wanted = search->wanted;
	if (abbreviates(wanted, call->name))
		return true;
	if (!call->linkage_name)
		return false;
	if (text_equal(wanted, call->linkage_name))
		return true;
	/* Demangle only what has a chance. */
	if (!memmem(wanted, strlen(wanted), call->name, strcspn(call->name, "<")))
		return false;
	if (abbreviates(wanted, image_inlined_name(search->info->image, call)))
		return true;
	AUTO_FREE char *full_name = symbol_full_name(&(struct symbol){.name = call->linkage_name});
	return abbreviates(wanted, full_name);
}

enum verdict {
	NOT_YET_COMPARED,
	OTHER_NAME,
	SAME_NAME,
};

static bool is_inside_wanted(const struct search *search, const struct scope *scope,
                             struct key_table *verdicts)
{
	for (; scope && scope->function; scope = (const struct scope *)scope->call.caller) {
		uint64_t *verdict = key_table_at(verdicts, (uint64_t[]){(uintptr_t)scope->function});
		if (*verdict == NOT_YET_COMPARED)
			*verdict = has_name(search, &scope->call) ? SAME_NAME : OTHER_NAME;
		if (*verdict == SAME_NAME)
			return true;
	}
	return false;
}

static void search_unit(void *context, unsigned worker, size_t index)
{
	struct search *search = context;
	struct dwarf_unit *unit = &search->info->main->units.items[index];
	if (unit_is_type_unit(unit) || unit->type == DW_UT_partial)
		return;
	const struct scopes *scopes = unit_scopes(unit);
	AUTO(key_table_free) struct key_table verdicts = KEY_TABLE(1, 1);
	vec_each (range, &scopes->innermost)
		if (is_inside_wanted(search, scopes->list.items[range->owner], &verdicts) &&
		    debug_unit_at(search->info, range->start) == unit)
			vec_push(&search->addresses[worker], range->start);
}

void image_find_inliners(struct image *image, const char *name, inliner_vec *holders)
{
	struct debug_info *info = image_debug_info(image);
	if (!info->main) {
		go_find_inliners(image, name, holders);
		return;
	}
	image_prepare_lines(image);
	unsigned threads = info->runtime->threads;
	struct search search = {info, name, NEW_ARRAY(u64_vec, threads)};
	parallel_each(threads, info->main->info_unit_count, search_unit, &search);

	AUTO_VEC u64_vec addresses = {0};
	for (unsigned worker = 0; worker < threads; worker++) {
		vec_each (address, &search.addresses[worker])
			vec_push(&addresses, *address);
		vec_free(&search.addresses[worker]);
	}
	free(search.addresses);
	vec_sort(&addresses, compare_u64);
	const struct symbol *last = NULL;
	vec_each (address, &addresses) {
		const struct symbol *symbol = image_symbol_at(image, *address);
		if (symbol && symbol != last)
			vec_push(holders, last = symbol);
	}
}
