/* Call-frame rules and expressions: against libdw, against worked examples, and on random bytes. */
#include "image/unwind/frame_formats.h"
#include "stack/machine.h"
#include "support/support.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <unistd.h>

#define BYTES(...) \
	((struct bytes){(const uint8_t[]){__VA_ARGS__}, sizeof((uint8_t[]){__VA_ARGS__})})

static void check_register(Dwarf_Frame *frame, int number, const struct register_rule *rule)
{
	Dwarf_Op room[3], *ops;
	size_t count;
	assert_int_equal(dwarf_frame_register(frame, number, room, &ops, &count), 0);
	bool at_offset = count && count <= 2 && ops[0].atom == DW_OP_call_frame_cfa &&
	                 (count == 1 || ops[1].atom == DW_OP_plus_uconst);
	assert_int_equal(rule && rule->kind == RULE_AT_OFFSET, at_offset);
	if (at_offset)
		assert_int_equal(rule->offset, count == 1 ? 0 : ops[1].number);
}

static void check_rules(Dwarf_Frame *frame, const struct arch_registers *registers,
                        const struct frame_rules *rules)
{
	Dwarf_Op *ops;
	size_t count;
	assert_int_equal(dwarf_frame_cfa(frame, &ops, &count), 0);
	assert_int_equal(rules->cfa.kind == RULE_IS_REGISTER, count == 1 && ops->atom == DW_OP_bregx);
	if (rules->cfa.kind == RULE_IS_REGISTER) {
		assert_int_equal(rules->cfa.base, ops->number);
		assert_int_equal(rules->cfa.offset, ops->number2);
	}
	check_register(frame, dwarf_frame_info(frame, NULL, NULL, NULL),
	               frame_rules_find(rules, rules->return_slot));
	for (int slot = 0; slot < registers->slot_count; slot++)
		check_register(frame, slot, frame_rules_find(rules, slot));
}

/* Returns how many addresses were compared. */
static size_t compare_section(const struct elf_file *file, bool is_debug_frame, Dwarf_CFI *oracle)
{
	const struct arch_registers *registers =
	    arch_from_elf(file->machine, file->is_64_bit)->registers;
	struct frame_section section;
	struct frame_entry entry;
	struct error *error;
	size_t compared = 0;
	assert_ok(frame_section_open(file, is_debug_frame, &section));
	for (uint64_t at = 0; frame_section_next(&section, &at, &entry, &error);) {
		for (uint64_t address = entry.start; address < entry.end; address++, compared++) {
			struct frame_rules rules;
			Dwarf_Frame *frame;
			assert_true(cfi_rules_at(&section, &entry, registers, address, &rules));
			assert_int_equal(dwarf_cfi_addrframe(oracle, address, &frame), 0);
			check_rules(frame, registers, &rules);
			assert_true(address - rules.first < rules.size);
			uint64_t ends[] = {rules.first, rules.first + rules.size - 1};
			for (size_t i = 0; i < ARRAY_COUNT(ends); i++) {
				assert_true(cfi_rules_at(&section, &entry, registers, ends[i], &rules));
				check_rules(frame, registers, &rules);
			}
			free(frame);
		}
	}
	assert_ok(error);
	return compared;
}

static void rules_are_those_of_libdw(void **state)
{
	static const char *const arches[] = {"x86_64", "arm64", "armhf", "riscv64", "ppc64el", "s390x"};
	(void)state;
	elf_version(EV_CURRENT);
	for (size_t i = 0; i < ARRAY_COUNT(arches); i++) {
		AUTO_FREE char *path = xasprintf("tests/data/%s/symfs/opt/shapes/shapes", arches[i]);
		struct elf_file *file;
		assert_ok(elf_open(path, &file));
		int descriptor = open(path, O_RDONLY);
		Dwarf *dwarf = dwarf_begin(descriptor, DWARF_C_READ);
		Dwarf_CFI *eh_frame = dwarf_getcfi_elf(dwarf_getelf(dwarf));
		size_t compared = compare_section(file, false, eh_frame) +
		                  compare_section(file, true, dwarf_getcfi(dwarf));
		assert_true(compared > 500);
		dwarf_cfi_end(eh_frame);
		dwarf_end(dwarf);
		close(descriptor);
		elf_close(file);
	}
}

static void assert_saved(const struct frame_rules *rules, uint8_t slot, int64_t offset)
{
	assert_non_null(frame_rules_find(rules, slot));
	assert_int_equal(frame_rules_find(rules, slot)->offset, offset);
}

static void exidx_opcodes_become_rules(void **state)
{
	struct frame_rules rules;
	(void)state;
	/* push {r4-r6, lr}; vpush {d8-d9}; sub sp, #0x408 */
	assert_true(exidx_run(BYTES(0xb2, 0x81, 0x01, 0xc9, 0x81, 0xaa, 0xb0), &rules));
	assert_int_equal(rules.cfa.base, 13);
	assert_int_equal(rules.cfa.offset, 0x408 + 16 + 16);
	assert_int_equal(rules.return_slot, 14);
	assert_saved(&rules, 4, -16);
	assert_saved(&rules, 14, -4);
	/* push {fp, lr}; add fp, sp, #4 */
	assert_true(exidx_run(BYTES(0x9b, 0x40, 0x84, 0x80), &rules));
	assert_int_equal(rules.cfa.base, 11);
	assert_int_equal(rules.cfa.offset, 4);
	assert_saved(&rules, 11, -8);
	assert_false(rules.is_signal_frame);
	/* A signal context: all registers. */
	assert_true(exidx_run(BYTES(0x07, 0xb1, 0x0f, 0x8f, 0xff), &rules));
	assert_true(rules.is_signal_frame);
	assert_int_equal(rules.return_slot, 15);
	assert_false(exidx_run(BYTES(0x80, 0x00), &rules));
	assert_false(exidx_run(BYTES(0x84), &rules));
}

static struct machine small_machine(void)
{
	static const uint8_t stack[16] = {1, 2, 3, 4, 5, 6, 7, 8, 0xff};
	struct machine machine = {.registers = &x86_64_registers,
	                          .word_size = 8,
	                          .swap = HOST_IS_BIG_ENDIAN,
	                          .stack = {stack, sizeof stack},
	                          .stack_address = 0x1000};
	machine_set(&machine, 7, 0x1000);
	machine_set(&machine, 16, 0x40100b);
	return machine;
}

static void assert_result(struct bytes expression, uint64_t expected)
{
	struct machine machine = small_machine();
	uint64_t result;
	assert_true(machine_evaluate(&machine, expression, NULL, &result));
	assert_int_equal(result, expected);
}

static void expressions_give_their_values(void **state)
{
	(void)state;
	/* What GNU ld writes for the PLT, at a place after the stub's push. */
	assert_result(BYTES(DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and, DW_OP_lit11,
	                    DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus),
	              0x1010);
	assert_result(BYTES(DW_OP_breg7, 0, DW_OP_deref), 0x0807060504030201);
	assert_result(BYTES(DW_OP_bregx, 7, 8, DW_OP_deref_size, 1), 0xff);
	assert_result(BYTES(DW_OP_const1s, 0xf8, DW_OP_lit2, DW_OP_div, DW_OP_abs), 4);
	assert_result(BYTES(DW_OP_lit1, DW_OP_lit2, DW_OP_lit7, DW_OP_rot, DW_OP_drop, DW_OP_minus), 6);
	assert_result(BYTES(DW_OP_lit5, DW_OP_lit1, DW_OP_bra, 1, 0, DW_OP_lit6), 5);
}

static void faulty_expressions_fail(void **state)
{
	const struct bytes faulty[] = {
	    BYTES(DW_OP_skip, 0xfd, 0xff),
	    BYTES(DW_OP_breg7, 9, DW_OP_deref),
	    BYTES(DW_OP_breg7, 0x7f, DW_OP_deref),
	    BYTES(DW_OP_breg3, 0),
	    BYTES(DW_OP_lit1, DW_OP_lit0, DW_OP_div),
	    BYTES(DW_OP_lit1, DW_OP_plus),
	    BYTES(DW_OP_nop),
	};
	(void)state;
	for (size_t i = 0; i < ARRAY_COUNT(faulty); i++) {
		struct machine machine = small_machine();
		uint64_t result;
		assert_false(machine_evaluate(&machine, faulty[i], NULL, &result));
	}
}

static void assert_sound(const struct frame_rules *rules)
{
	uint64_t seen = 0;
	assert_in_range(rules->count, 0, SLOT_COUNT);
	for (uint32_t i = 0; i < rules->count; i++) {
		assert_in_range(rules->changed[i].slot, 0, SLOT_COUNT - 1);
		assert_false(seen & BIT(rules->changed[i].slot));
		seen |= BIT(rules->changed[i].slot);
	}
}

static void random_programs_end_with_sound_rules(void **state)
{
	struct generator generator = {3};
	struct elf_file file = {.is_64_bit = true};
	unsigned accepted[3] = {0};
	(void)state;
	for (int round = 0; round < 100000; round++) {
		size_t size = 1 + random_below(&generator, 24);
		AUTO_FREE uint8_t *data = xmalloc(size);
		for (size_t i = 0; i < size; i++)
			data[i] = random_below(&generator, random_below(&generator, 2) ? 256 : 0x30);
		struct bytes program = {data, size};
		struct frame_section section = {.file = &file,
		                                .bytes = program,
		                                .cie = {.code_alignment = 1,
		                                        .data_alignment = (int64_t)random_word(&generator),
		                                        .return_register = random_below(&generator, 70),
		                                        .instructions = BYTES(DW_CFA_def_cfa, 7, 8)}};
		struct frame_entry entry = {.instructions = program};
		struct frame_rules rules;
		if (cfi_rules_at(&section, &entry, &ppc64_registers, 1000, &rules) && ++accepted[0])
			assert_sound(&rules);
		if (exidx_run(program, &rules) && ++accepted[1])
			assert_sound(&rules);
		struct machine machine = small_machine();
		uint64_t result, initial = random_word(&generator);
		accepted[2] += machine_evaluate(&machine, program, &initial, &result);
	}
	for (size_t i = 0; i < ARRAY_COUNT(accepted); i++)
		assert_in_range(accepted[i], 100, 99000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
	    cmocka_unit_test(rules_are_those_of_libdw),
	    cmocka_unit_test(exidx_opcodes_become_rules),
	    cmocka_unit_test(expressions_give_their_values),
	    cmocka_unit_test(faulty_expressions_fail),
	    cmocka_unit_test(random_programs_end_with_sound_rules),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
