#include "image/dwarf/functions.h"

#include "base/key_table.h"
#include "image/dwarf/entry.h"
#include "image/dwarf/unit.h"

struct unit_functions {
	struct key_table definitions; /* from the hash of a name to an enum definition */
	VEC(struct call_site) calls;  /* by address */
};

static uint64_t hash_stem(const char *symbol)
{
	return hash_bytes(symbol, strcspn(symbol, "."));
}

bool is_symbol_of(const char *symbol, const char *function)
{
	size_t size = strlen(function);
	return strncmp(symbol, function, size) == 0 && (!symbol[size] || symbol[size] == '.');
}

static const char *symbol_name_at(struct entry_ref ref)
{
	struct declaration declaration = entry_declaration(ref);
	return declaration.linkage_name ?: declaration.name;
}

static void add_definition(struct key_table *definitions, const struct entry *entry)
{
	const char *name =
	    entry_attribute(entry, DW_AT_declaration) ? NULL : symbol_name_at(entry_ref(entry));
	if (!name)
		return;
	bool has_code = entry_attribute(entry, DW_AT_low_pc) || entry_attribute(entry, DW_AT_ranges);
	uint64_t *known = key_table_at(definitions, &(uint64_t){hash_stem(name)});
	*known = has_code || *known == DEFINED ? DEFINED : DEFINED_WITHOUT_CODE;
}

/* Before DWARF 5, the same was said with other tags. A tail call leaves no frame. */
static void add_call(struct unit_functions *functions, const struct entry *entry)
{
	bool is_standard = entry->tag == DW_TAG_call_site;
	uint64_t address;
	if (entry_attribute(entry, is_standard ? DW_AT_call_tail_call : DW_AT_GNU_tail_call) ||
	    !entry_address(entry, is_standard ? DW_AT_call_return_pc : DW_AT_low_pc, &address))
		return;
	const char *callee = symbol_name_at(
	    entry_reference(entry, is_standard ? DW_AT_call_origin : DW_AT_abstract_origin));
	if (callee)
		vec_push(&functions->calls, (struct call_site){address - 1, callee});
}

static int compare_calls(const void *left, const void *right)
{
	const struct call_site *a = left, *b = right;
	return COMPARE(a->last_byte, b->last_byte);
}

static void read_functions(void *argument)
{
	struct dwarf_unit *unit = argument;
	struct unit_functions *functions = unit->functions = NEW(struct unit_functions);
	functions->definitions = KEY_TABLE(1, 1);
	struct entry entry;
	for (struct walk walk = walk_unit(unit_with_entries(unit)); walk_next(&walk);) {
		bool is_call = walk.tag == DW_TAG_call_site || walk.tag == DW_TAG_GNU_call_site;
		if ((!is_call && walk.tag != DW_TAG_subprogram) || !walk_read(&walk, &entry))
			continue;
		if (is_call)
			add_call(functions, &entry);
		else
			add_definition(&functions->definitions, &entry);
	}
	vec_sort(&functions->calls, compare_calls);
}

static const struct unit_functions *functions_of(struct dwarf_unit *unit)
{
	once_run(&unit->functions_read, read_functions, unit);
	return unit->functions;
}

static enum definition definition_in(struct dwarf_unit *unit, const char *name)
{
	const struct key_table *definitions = &functions_of(unit)->definitions;
	uint32_t id = key_table_find(definitions, &(uint64_t){hash_stem(name)});
	return id == NO_ID ? NOT_DEFINED : (enum definition)key_table_values(definitions, id)[0];
}

enum definition debug_definition_near(struct image *image, uint64_t address, const char *name)
{
	struct dwarf_unit *unit = debug_unit_at(image_debug_info(image), address);
	return unit ? definition_in(unit, name) : NOT_DEFINED;
}

static void read_unit(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct dwarf_file *file = context;
	if (!unit_is_type_unit(&file->units.items[index]))
		functions_of(&file->units.items[index]);
}

static void read_all_units(void *argument)
{
	struct debug_info *info = argument;
	parallel_each(info->runtime->threads, info->main->info_unit_count, read_unit, info->main);
}

bool debug_defines_anywhere(struct image *image, const char *name)
{
	struct debug_info *info = image_debug_info(image);
	if (!info->main)
		return false;
	image_prepare_lines(image);
	once_run(&info->functions_read, read_all_units, info);
	for (size_t i = 0; i < info->main->info_unit_count; i++) {
		struct dwarf_unit *unit = &info->main->units.items[i];
		if (!unit_is_type_unit(unit) && definition_in(unit, name) != NOT_DEFINED)
			return true;
	}
	return false;
}

size_t debug_call_sites(struct image *image, uint64_t start, uint64_t end,
                        const struct call_site **sites)
{
	struct dwarf_unit *unit = debug_unit_at(image_debug_info(image), start);
	const struct unit_functions *functions = unit && start ? functions_of(unit) : NULL;
	if (!functions || !functions->calls.count || end <= start)
		return 0;
	const struct call_site *calls = functions->calls.items;
	size_t first = count_at_most(calls, functions->calls.count, sizeof *calls, start - 1);
	*sites = calls + first;
	return count_at_most(calls, functions->calls.count, sizeof *calls, end - 1) - first;
}

void unit_free_functions(struct dwarf_unit *unit)
{
	if (!unit->functions)
		return;
	key_table_free(&unit->functions->definitions);
	vec_free(&unit->functions->calls);
	free(unit->functions);
}
