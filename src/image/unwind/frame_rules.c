/* Finds the call-frame rules for an address by running DWARF call-frame instructions. */
#include "image/unwind/frame_rules.h"

#include "base/sort.h"
#include "image/go/go_image.h"
#include "image/search/files.h"
#include "image/unwind/frame_formats.h"

#include <dwarf.h>

enum {
	REMEMBERED_LIMIT = 16,
	CFA_NEGATE_RA_STATE_WITH_PC = 0x2c,
};

struct cfi_machine {
	const struct frame_section *section;
	const struct arch_registers *registers;
	struct cursor code;
	uint64_t location;
	uint64_t row_start; /* the highest location that was not past the address */
	struct frame_rules *rules;
	const struct frame_rules *initial; /* NULL while the CIE runs */
	struct frame_rules *remembered;
	unsigned remembered_count;
};

static void copy_rules(struct frame_rules *to, const struct frame_rules *from)
{
	memcpy(to, from, frame_rules_size(from));
}

static uint8_t slot_of(const struct cfi_machine *machine, uint64_t number)
{
	uint8_t slot = arch_register_slot(machine->registers, number);
	return slot == NO_SLOT && number == machine->section->cie.return_register ? SLOT_RETURN : slot;
}

static uint8_t read_slot(struct cfi_machine *machine)
{
	return slot_of(machine, cursor_uleb(&machine->code));
}

static int64_t read_factored(struct cfi_machine *machine, bool is_signed)
{
	uint64_t value =
	    is_signed ? (uint64_t)cursor_sleb(&machine->code) : cursor_uleb(&machine->code);
	return (int64_t)(value * (uint64_t)machine->section->cie.data_alignment);
}

static struct register_rule read_expression(struct cfi_machine *machine, enum rule_kind kind)
{
	struct bytes bytes = cursor_bytes(&machine->code, cursor_uleb(&machine->code));
	struct register_rule rule = {.kind = kind, .expression_size = bytes.size};
	rule.expression = bytes.data;
	return rule;
}

static struct register_rule offset_rule(enum rule_kind kind, int64_t offset)
{
	return (struct register_rule){.kind = kind, .offset = offset};
}

static struct register_rule initial_rule(const struct cfi_machine *machine, uint8_t slot)
{
	const struct register_rule *rule =
	    machine->initial ? frame_rules_find(machine->initial, slot) : NULL;
	return rule ? *rule : (struct register_rule){.kind = RULE_UNCHANGED};
}

/* The rest of an instruction whose first operand is the register in `slot`. */
static struct register_rule read_rule(struct cfi_machine *machine, uint8_t opcode, uint8_t slot)
{
	switch (opcode) {
	case DW_CFA_offset:
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		return offset_rule(RULE_AT_OFFSET,
		                   read_factored(machine, opcode == DW_CFA_offset_extended_sf));
	case DW_CFA_GNU_negative_offset_extended:
		return offset_rule(RULE_AT_OFFSET, (int64_t)(0 - (uint64_t)read_factored(machine, false)));
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		return offset_rule(RULE_IS_OFFSET, read_factored(machine, opcode == DW_CFA_val_offset_sf));
	case DW_CFA_restore:
	case DW_CFA_restore_extended:
		return initial_rule(machine, slot);
	case DW_CFA_undefined:
		return (struct register_rule){.kind = RULE_UNDEFINED};
	case DW_CFA_same_value:
		return (struct register_rule){.kind = RULE_UNCHANGED};
	case DW_CFA_register:
		return (struct register_rule){.kind = RULE_IS_REGISTER, .base = read_slot(machine)};
	case DW_CFA_expression:
		return read_expression(machine, RULE_AT_EXPRESSION);
	case DW_CFA_val_expression:
		return read_expression(machine, RULE_IS_EXPRESSION);
	default:
		cursor_fail(&machine->code);
		return (struct register_rule){.kind = RULE_UNDEFINED};
	}
}

static void change_register(struct cfi_machine *machine, uint8_t opcode, uint8_t slot)
{
	struct register_rule rule = read_rule(machine, opcode, slot);
	rule.slot = slot;
	if (slot != NO_SLOT)
		frame_rules_set(machine->rules, rule);
}

static void change_cfa(struct cfi_machine *machine, uint8_t opcode)
{
	struct register_rule *cfa = &machine->rules->cfa;
	if (cfa->kind != RULE_IS_REGISTER)
		*cfa = (struct register_rule){.kind = RULE_IS_REGISTER, .base = NO_SLOT};
	if (opcode != DW_CFA_def_cfa_offset && opcode != DW_CFA_def_cfa_offset_sf)
		cfa->base = read_slot(machine);
	if (opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_offset_sf)
		cfa->offset = read_factored(machine, true);
	else if (opcode != DW_CFA_def_cfa_register)
		cfa->offset = (int64_t)cursor_uleb(&machine->code);
}

static void change_state(struct cfi_machine *machine, bool remember)
{
	if (machine->remembered_count == (remember ? REMEMBERED_LIMIT : 0))
		cursor_fail(&machine->code);
	else if (remember)
		copy_rules(&machine->remembered[machine->remembered_count++], machine->rules);
	else
		copy_rules(machine->rules, &machine->remembered[--machine->remembered_count]);
}

static void advance(struct cfi_machine *machine, uint64_t steps)
{
	machine->location += steps * machine->section->cie.code_alignment;
}

static void run_extended(struct cfi_machine *machine, uint8_t opcode)
{
	struct cursor *code = &machine->code;
	switch (opcode) {
	case DW_CFA_nop:
	case DW_CFA_AARCH64_negate_ra_state: /* signatures are removed whatever the rules say */
	case CFA_NEGATE_RA_STATE_WITH_PC:
		break;
	case DW_CFA_GNU_args_size:
		cursor_uleb(code);
		break;
	case DW_CFA_set_loc:
		machine->location =
		    frame_section_pointer(machine->section, code, machine->section->cie.pointer_encoding);
		break;
	case DW_CFA_advance_loc1:
		advance(machine, cursor_u8(code));
		break;
	case DW_CFA_advance_loc2:
		advance(machine, cursor_u16(code));
		break;
	case DW_CFA_advance_loc4:
		advance(machine, cursor_u32(code));
		break;
	case DW_CFA_remember_state:
	case DW_CFA_restore_state:
		change_state(machine, opcode == DW_CFA_remember_state);
		break;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_register:
	case DW_CFA_def_cfa_offset:
	case DW_CFA_def_cfa_offset_sf:
		change_cfa(machine, opcode);
		break;
	case DW_CFA_def_cfa_expression:
		machine->rules->cfa = read_expression(machine, RULE_IS_EXPRESSION);
		break;
	default:
		change_register(machine, opcode, read_slot(machine));
	}
}

static bool run(struct cfi_machine *machine, struct bytes instructions, uint64_t address)
{
	machine->code = elf_cursor(machine->section->file, instructions);
	while (cursor_left(&machine->code) && machine->location <= address) {
		machine->row_start = MAX(machine->row_start, machine->location);
		uint8_t byte = cursor_u8(&machine->code), opcode = byte & 0xc0, operand = byte & 0x3f;
		if (opcode == DW_CFA_advance_loc)
			advance(machine, operand);
		else if (opcode)
			change_register(machine, opcode, slot_of(machine, operand));
		else
			run_extended(machine, operand);
	}
	return !machine->code.overrun;
}

bool cfi_rules_at(const struct frame_section *section, const struct frame_entry *entry,
                  const struct arch_registers *registers, uint64_t address,
                  struct frame_rules *rules)
{
	struct frame_rules initial, remembered[REMEMBERED_LIMIT];
	struct cfi_machine machine = {.section = section,
	                              .registers = registers,
	                              .location = entry->start,
	                              .rules = rules,
	                              .remembered = remembered};
	*rules = (struct frame_rules){
	    .origin = section->is_debug_frame ? RULES_DEBUG_FRAME : RULES_EH_FRAME,
	    .return_slot = slot_of(&machine, section->cie.return_register),
	    .is_signal_frame = section->cie.is_signal_frame,
	};
	if (!run(&machine, section->cie.instructions, address))
		return false;
	copy_rules(&initial, rules);
	machine.initial = &initial;
	bool is_whole = run(&machine, entry->instructions, address);
	bool is_last_row = machine.location <= address;
	rules->first = MAX(machine.row_start, is_last_row ? machine.location : entry->start);
	rules->size = (is_last_row ? entry->end : MIN(entry->end, machine.location)) - rules->first;
	return is_whole && rules->cfa.kind != RULE_UNCHANGED;
}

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

/* The linker's table spares an index, and knows where a later tool has moved the entries. */
static bool listed_rules(const struct elf_file *file, const struct arch_registers *registers,
                         uint64_t address, struct frame_rules *rules)
{
	struct frame_section section;
	struct frame_entry entry;
	return frame_header_find(file, address, &section, &entry) &&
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

static bool unlisted_rules(struct image *image, uint64_t address, struct frame_rules *rules)
{
	const struct elf_file *file = image_runtime_file(image);
	const struct arch *arch = image_arch(image);
	if (!file)
		return jit_rules_at(image, address, rules);
	struct frame_tables *tables = image_slot(image, IMAGE_SLOT_FRAMES, make_tables, free_tables);
	if (table_rules(&tables->eh_frame, arch->registers, address, rules) ||
	    sframe_rules_at(file, arch->registers, address, rules))
		return true;
	if (!table_rules(&tables->debug_frame, arch->registers, address, rules) &&
	    !go_rules_at(image, address, rules))
		return arch->registers->has_exidx && exidx_rules_at(file, address, rules);
	go_add_frame_pointer(image, rules);
	return true;
}

bool image_frame_rules(struct image *image, uint64_t address, struct frame_rules *rules)
{
	const struct elf_file *file = image_runtime_file(image);
	const struct arch *arch = image_arch(image);
	if (!arch)
		return false;
	if (file && listed_rules(file, arch->registers, address, rules))
		return true;
	bool found = unlisted_rules(image, address, rules);
	/* An earlier source may have rules for the addresses nearby. */
	rules->size = 0;
	return found;
}
