/* Runs DWARF call-frame instructions. */
#include "image/frame_formats.h"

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
	return run(&machine, entry->instructions, address) && rules->cfa.kind != RULE_UNCHANGED;
}
