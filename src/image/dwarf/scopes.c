#include "image/dwarf/scopes.h"

#include "image/dwarf/line_table.h"
#include "image/dwarf/lists.h"
#include "image/dwarf/unit.h"

enum {
	AT_GNU_DISCRIMINATOR = 0x2136, /* not in every dwarf.h */
	DEEPEST_SCOPE = 1024,          /* an indented tree of calls grows with the square of this */
};

struct open_scope {
	int depth;
	struct scope *scope; /* NULL for a function with no code: abstract, or discarded */
};

struct builder {
	struct scopes *scopes;
	VEC(struct open_scope) open;
	struct key_table functions; /* unit, offset -> struct inlined_function * */
};

static struct inlined_function *function_of(struct builder *builder, const struct entry *entry)
{
	struct entry_ref origin = entry_reference(entry, DW_AT_abstract_origin);
	if (!origin.unit)
		origin = entry_ref(entry);
	uint64_t *slot =
	    key_table_at(&builder->functions, (uint64_t[]){(uintptr_t)origin.unit, origin.offset});
	if (!*slot) {
		struct declaration declaration = entry_declaration(origin);
		struct inlined_function *function =
		    ARENA_NEW(&builder->scopes->storage, struct inlined_function);
		function->name = declaration.name ?: declaration.linkage_name ?: "??";
		function->linkage_name = declaration.linkage_name;
		function->origin = origin;
		*slot = (uintptr_t)function;
	}
	return (struct inlined_function *)(uintptr_t)*slot;
}

static void describe_call(struct builder *builder, const struct entry *entry,
                          const struct scope *caller, struct scope *scope)
{
	const struct attribute *file = entry_attribute(entry, DW_AT_call_file);
	scope->function = function_of(builder, entry);
	scope->real = caller->real;
	scope->call = (struct inlined_call){
	    .name = scope->function->name,
	    .linkage_name = scope->function->linkage_name,
	    .call_site.file = file ? unit_source_file(unit_in_image(entry->unit), file->number) : NULL,
	    .call_site.line = entry_number(entry, DW_AT_call_line, 0),
	    .call_site.column = entry_number(entry, DW_AT_call_column, 0),
	    .call_site.discriminator = entry_number(entry, AT_GNU_DISCRIMINATOR, 0),
	    .caller = caller->function ? &caller->call : NULL,
	};
}

/* `caller` is NULL for a real function. */
static struct scope *add_scope(struct builder *builder, const struct entry *entry,
                               const struct scope *caller)
{
	struct scopes *scopes = builder->scopes;
	size_t first_range = scopes->innermost.count;
	entry_add_ranges(entry, scopes->list.count, &scopes->innermost);
	bool has_code = scopes->innermost.count > first_range;
	if (!has_code && !caller)
		return NULL;
	struct scope *scope = ARENA_NEW(&scopes->storage, struct scope);
	scope->real = scope;
	scope->offset = entry->offset;
	if (caller)
		describe_call(builder, entry, caller, scope);
	if (has_code)
		vec_push(&scopes->list, scope);
	return scope;
}

static void read_scopes(void *argument)
{
	struct dwarf_unit *unit = argument;
	struct scopes *scopes = unit->scopes = NEW(struct scopes);
	scopes->unit = unit_with_entries(unit);
	struct builder builder = {.scopes = scopes, .functions = KEY_TABLE(2, 1)};
	struct entry entry;
	for (struct walk walk = walk_unit(scopes->unit); walk_next(&walk);) {
		while (builder.open.count && vec_last(&builder.open)->depth >= walk.depth)
			builder.open.count--;
		if (builder.open.count > DEEPEST_SCOPE) {
			if (walk.tag == DW_TAG_inlined_subroutine)
				unit_damaged(scopes->unit,
				             "inlined calls that are nested deeper than the limit of 1024");
			continue;
		}
		struct scope *caller = NULL;
		if (walk.tag == DW_TAG_inlined_subroutine && builder.open.count)
			caller = vec_last(&builder.open)->scope;
		if ((!caller && walk.tag != DW_TAG_subprogram) || !walk_read(&walk, &entry))
			continue;
		struct open_scope opened = {walk.depth, add_scope(&builder, &entry, caller)};
		vec_push(&builder.open, opened);
	}
	ranges_flatten(&scopes->innermost, LAST_RANGE_WINS);
	vec_free(&builder.open);
	key_table_free(&builder.functions);
}

const struct scopes *unit_scopes(struct dwarf_unit *unit)
{
	once_run(&unit->scopes_read, read_scopes, unit);
	return unit->scopes;
}

void unit_free_scopes(struct dwarf_unit *unit)
{
	if (!unit->scopes)
		return;
	vec_free(&unit->scopes->list);
	vec_free(&unit->scopes->innermost);
	arena_free(&unit->scopes->storage);
	free(unit->scopes);
}
