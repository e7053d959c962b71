#include "image/frame_rules.h"

#include "base/sort.h"
#include "image/files.h"
#include "image/frame_formats.h"

/* One section's FDEs, indexed on first use. */
struct frame_table {
	struct once indexed;
	struct image *image;
	bool is_debug_frame;
	struct frame_section section;
	VEC(struct sort_pair) entries; /* start address, offset in the section */
};

struct frame_tables {
	struct frame_table eh_frame, debug_frame;
};

const struct register_rule *frame_rules_find(const struct frame_rules *rules, uint8_t slot)
{
	for (uint32_t i = 0; i < rules->count; i++)
		if (rules->changed[i].slot == slot)
			return &rules->changed[i];
	return NULL;
}

void frame_rules_set(struct frame_rules *rules, struct register_rule rule)
{
	const struct register_rule *old = frame_rules_find(rules, rule.slot);
	size_t index = old ? (size_t)(old - rules->changed) : rules->count++;
	rules->changed[index] = rule;
	if (rule.kind == RULE_UNCHANGED)
		rules->changed[index] = rules->changed[--rules->count];
}

static void index_table(void *argument)
{
	struct frame_table *table = argument;
	const struct elf_file *file =
	    table->is_debug_frame ? image_debug_file(table->image) : image_runtime_file(table->image);
	if (!file)
		return;
	struct error *error = frame_section_open(file, table->is_debug_frame, &table->section);
	struct frame_entry entry;
	for (uint64_t at = 0; !error && frame_section_next(&table->section, &at, &entry, &error);)
		if (entry.start && entry.start < entry.end) /* linkers leave discarded functions at 0 */
			vec_push(&table->entries, (struct sort_pair){entry.start, entry.offset});
	runtime_say_error(image_runtime(table->image), SEVERITY_WARNING, error);
	sort_pairs(table->entries.items, table->entries.count);
}

static bool table_rules(struct frame_table *table, const struct arch_registers *registers,
                        uint64_t address, struct frame_rules *rules)
{
	once_run(&table->indexed, index_table, table);
	size_t before = count_at_most(table->entries.items, table->entries.count,
	                              sizeof(struct sort_pair), address);
	if (!before)
		return false;
	struct frame_section section = table->section;
	uint64_t offset = table->entries.items[before - 1].value;
	struct frame_entry entry;
	struct error *error;
	bool found = frame_section_next(&section, &offset, &entry, &error);
	runtime_say_error(image_runtime(table->image), SEVERITY_WARNING, error);
	return found && address < entry.end &&
	       cfi_rules_at(&section, &entry, registers, address, rules);
}

static void *make_tables(struct image *image)
{
	struct frame_tables *tables = NEW(struct frame_tables);
	tables->eh_frame.image = tables->debug_frame.image = image;
	tables->debug_frame.is_debug_frame = true;
	return tables;
}

static void free_tables(void *state)
{
	struct frame_tables *tables = state;
	vec_free(&tables->eh_frame.entries);
	vec_free(&tables->debug_frame.entries);
	free(tables);
}

bool image_frame_rules(struct image *image, uint64_t address, struct frame_rules *rules)
{
	const struct elf_file *file = image_runtime_file(image);
	const struct arch *arch = image_arch(image);
	if (!file || !arch)
		return false;
	struct frame_tables *tables = image_slot(image, IMAGE_SLOT_FRAMES, make_tables, free_tables);
	return table_rules(&tables->eh_frame, arch->registers, address, rules) ||
	       table_rules(&tables->debug_frame, arch->registers, address, rules) ||
	       (arch->registers->has_exidx && exidx_rules_at(file, address, rules));
}
