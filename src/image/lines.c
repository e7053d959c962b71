#include "image/lines.h"

#include "image/dwarf/debug_info.h"
#include "image/dwarf/line_table.h"
#include "image/dwarf/names.h"
#include "image/dwarf/scopes.h"

bool image_has_debug_info(struct image *image)
{
	return image_debug_info(image)->main || image_has_jit_lines(image);
}

bool image_has_debug_info_in(struct image *image, uint64_t start, uint64_t end)
{
	return debug_units_cover_any(image_debug_info(image), start, end);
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
	struct source_position position = {0};
	const char *path;
	if (image_jit_line(image, address, &path, &position.line))
		position.file = debug_source_file(info, path, NULL);
	return position;
}

const struct inlined_call *image_inlined_at(struct image *image, uint64_t address)
{
	struct dwarf_unit *unit = debug_unit_at(image_debug_info(image), address);
	const struct scope *scope = unit ? scopes_at(unit_scopes(unit), address) : NULL;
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
	return declared_at(entry_declaration(inlined_function(call)->origin));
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
	    entry_declaration((struct entry_place){scopes->unit, scope->real->offset});
	function->name = declaration.name;
	function->declared = declared_at(declaration);
	return true;
}
