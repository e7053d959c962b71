#include "image/dwarf/companions.h"

#include "image/dwarf/debug_info.h"

bool dwarf_names_alt_file(const struct dwarf_file *file)
{
	return elf_section_named(file->elf, ".gnu_debugaltlink") ||
	       elf_section_named(file->elf, ".debug_sup");
}

/* GNU's link ends in a build id; DWARF 5's has a checksum of no stated kind. */
static const char *read_alt_link(struct dwarf_file *file, struct build_id *id)
{
	struct elf_section *gnu = elf_section_named(file->elf, ".gnu_debugaltlink");
	struct bytes bytes = {0};
	runtime_say_error(
	    file->owner->runtime, SEVERITY_DAMAGE,
	    elf_section_bytes(file->elf, gnu ?: elf_section_named(file->elf, ".debug_sup"), &bytes));
	struct cursor cursor = cursor_over(bytes, file->swap);
	if (!gnu)
		cursor_take(&cursor, 3); /* the version, and whether this is the supplement */
	const char *path = cursor_string(&cursor);
	if (gnu)
		*id = build_id_from(cursor_bytes(&cursor, cursor_left(&cursor)));
	return cursor.overrun ? NULL : path;
}

static void open_alt(void *argument)
{
	struct dwarf_file *file = argument;
	struct debug_info *info = file->owner;
	struct build_id id = {0};
	const char *path = file == info->main ? read_alt_link(file, &id) : NULL;
	if (!path) {
		dwarf_damaged(file, DEBUG_INFO, 0, "entries refer to a shared file, but none is named");
		return;
	}
	const struct elf_file *elf = image_find_related_file(info->image, path, id.size ? &id : NULL);
	if (elf)
		file->alt = dwarf_file_new(info, elf, false);
	else
		runtime_say(info->runtime, SEVERITY_WARNING,
		            "%s: its shared debug file %s is missing or of another build, so some inlined "
		            "functions and types have no names; install the whole debug package",
		            file->elf->path, path);
}

struct dwarf_file *dwarf_alt_file(struct dwarf_file *file)
{
	once_run(&file->alt_opened, open_alt, file);
	return file->alt;
}

static struct dwarf_file *open_split_file(struct debug_info *info, const char *path)
{
	const struct elf_file *elf = image_find_related_file(info->image, path, NULL);
	return elf ? dwarf_file_new(info, elf, true) : NULL;
}

static void open_package(void *argument)
{
	struct debug_info *info = argument;
	const char *binaries[] = {image_identity(info->image)->name, info->main->elf->path};
	for (size_t i = 0; i < ARRAY_COUNT(binaries) && !info->package; i++) {
		AUTO_FREE char *path = xasprintf("%s.dwp", binaries[i]);
		info->package = open_split_file(info, path);
	}
}

static struct dwarf_unit *find_in_dwo(const struct dwarf_unit *skeleton)
{
	struct debug_info *info = skeleton->file->owner;
	bool is_relative = skeleton->folder && skeleton->dwo_name[0] != '/';
	AUTO_FREE char *path = is_relative ? xasprintf("%s/%s", skeleton->folder, skeleton->dwo_name)
	                                   : xstrdup(skeleton->dwo_name);
	struct dwarf_file *file = open_split_file(info, path);
	if (!file && is_relative)
		file = open_split_file(info, skeleton->dwo_name);
	struct dwarf_unit *split = file ? dwarf_unit_by_id(file, false, skeleton->id) : NULL;
	if (split)
		return split;
	runtime_say(info->runtime, SEVERITY_DETAIL, "%s: %s", path,
	            file ? "is of another build" : "not found");
	runtime_say(
	    info->runtime, SEVERITY_WARNING,
	    "%s: some of its .dwo files are missing or of another build, so their inlined calls "
	    "and types are unknown; put them or a .dwp beside it (-v lists them)",
	    skeleton->file->elf->path);
	return NULL;
}

static void find_split(void *argument)
{
	struct dwarf_unit *skeleton = argument, *split = NULL, *unclaimed = NULL;
	struct debug_info *info = skeleton->file->owner;
	once_run(&info->package_opened, open_package, info);
	if (info->package)
		split = dwarf_unit_by_id(info->package, false, skeleton->id);
	split = split ?: find_in_dwo(skeleton);
	if (split && atomic_compare_exchange_strong(&split->skeleton, &unclaimed, skeleton))
		skeleton->split = split;
}

struct dwarf_unit *unit_with_entries(struct dwarf_unit *unit)
{
	unit_open(unit);
	if (!unit->dwo_name)
		return unit;
	once_run(&unit->split_found, find_split, unit);
	return unit->split ?: unit;
}
