/* AArch64, Arm, RISC-V, PowerPC and s390x as objdump writes them. */
#include "arch/spelling.h"
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>

static bool names_target_directly(const struct spelling *spelling)
{
	return spelling->decoded->reference != REFERENCE_NONE && !spelling->decoded->is_paired;
}

static bool is_direct_branch(const struct spelling *spelling)
{
	return spelling->decoded->reference == REFERENCE_BRANCH && !spelling->decoded->is_paired;
}

/* objdump calls the conditions "hs" and "lo" by their other names. */
static void rename_carry_condition(char *condition)
{
	if (text_starts_with(condition, "hs") || text_starts_with(condition, "lo")) {
		condition[1] = *condition == 'h' ? 's' : 'c';
		condition[0] = 'c';
	}
}

/* Arithmetic, moves, conditional comparisons and exceptions; offsets and shifts stay decimal. */
static bool has_hex_immediates(uint32_t word)
{
	return (word & 0x1f000000) == 0x11000000 || (word & 0x1f000000) == 0x12000000 ||
	       (word & 0x1fe00000) == 0x1a400000 || word >> 24 == 0xd4;
}

static void spell_aarch64(struct spelling *spelling)
{
	char *operands = spelling->operands;
	if (names_target_directly(spelling))
		operands_drop_target(spelling);
	if (text_starts_with(spelling->mnemonic, "b."))
		rename_carry_condition(spelling->mnemonic + 2);
	for (char *at = operands; *at; at++)
		*at = (char)tolower((unsigned char)*at);
	char *last = strrchr(operands, ' ');
	if (last && strlen(last) == strlen(" hs"))
		rename_carry_condition(last + 1);
	if (!has_hex_immediates(spelling->word))
		return;
	for (char *at = operands; (at = strchr(at, '#')); at++)
		if (at - operands < 2 || at[-2] == ',')
			operands_make_hex(spelling, at + 1, *operands == 'w' ? 32 : 64);
}

static void spell_arm(struct spelling *spelling)
{
	static const char *const names[] = {"sl", "fp", "ip"};
	char *mnemonic = spelling->mnemonic;
	if (is_direct_branch(spelling)) {
		operands_drop_target(spelling);
		if (spelling->decoded->flow == FLOW_JUMP && *mnemonic == 'b') {
			rename_carry_condition(mnemonic + 1);
			if (spelling->code.size == 2)
				memcpy(mnemonic + strlen(mnemonic), ".n", sizeof ".n");
		}
	}
	for (char *at = spelling->operands; (at = strstr(at, "r1")); at++)
		if (at[2] >= '0' && at[2] <= '2' && (at == spelling->operands || !isalpha(at[-1])))
			operands_replace(spelling, at, 3, names[at[2] - '0']);
}

static void spell_riscv(struct spelling *spelling)
{
	const char *mnemonic = spelling->mnemonic;
	operands_tighten(spelling);
	char *comma = strrchr(spelling->operands, ',');
	if (is_direct_branch(spelling))
		operands_drop_target(spelling);
	else if (comma && (text_equal(mnemonic, "lui") || text_equal(mnemonic, "auipc") ||
	                   text_starts_with(mnemonic, "slli") || text_starts_with(mnemonic, "srli") ||
	                   text_starts_with(mnemonic, "srai")))
		operands_make_hex(spelling, comma + 1, 20);
}

/* LLVM writes "bt 4*cr7+eq" where everyone else writes "beq cr7". */
static void spell_ppc_condition(struct spelling *spelling)
{
	static const char *const conditions[2][4] = {{"ge", "le", "ne", "ns"},
	                                             {"lt", "gt", "eq", "so"}};
	static const char *const hints[] = {"", "", "-", "+"};
	uint32_t word = spelling->word;
	unsigned options = bit_field(word, 21, 5), field = bit_field(word, 18, 3);
	unsigned extended = bit_field(word, 1, 10);
	bool is_direct = word >> 26 == 16;
	if ((options & 0x14) != 0x04 || (!is_direct && extended == 560))
		return;
	const char *through = is_direct ? "" : extended == 16 ? "lr" : "ctr";
	snprintf(spelling->mnemonic, MNEMONIC_SIZE, "b%s%s%s%s%s",
	         conditions[bit_field(options, 3, 1)][bit_field(word, 16, 2)], through,
	         word & 1 ? "l" : "", is_direct && word & 2 ? "a" : "", hints[options & 3]);
	*spelling->operands = 0;
	if (field)
		snprintf(spelling->operands, OPERANDS_SIZE, "cr%u%s", field, is_direct ? "," : "");
}

static void spell_ppc(struct spelling *spelling)
{
	const struct decoded *decoded = spelling->decoded;
	operands_tighten(spelling);
	if (is_direct_branch(spelling))
		operands_drop_target(spelling);
	if (decoded->conditional && decoded->flow != FLOW_TRAP)
		spell_ppc_condition(spelling);
}

static void spell_s390x(struct spelling *spelling)
{
	operands_tighten(spelling);
	if (names_target_directly(spelling))
		operands_drop_target(spelling);
}

const struct arch_dialect aarch64_dialect = {
    spell_aarch64, ".word", ".inst", "  // ", .encoding_unit = 4, .encoding_width = 16};
const struct arch_dialect arm_dialect = {
    spell_arm, ".word", ".inst", "  @ ", .encoding_unit = 4, .encoding_width = 16};
const struct arch_dialect riscv_dialect = {
    spell_riscv, ".word", ".insn", " # ", .encoding_unit = 4, .encoding_width = 24};
const struct arch_dialect ppc_dialect = {spell_ppc, ".long", ".long", "  # ",
                                         7,         1,       16,      .has_file_byte_order = true};
const struct arch_dialect s390x_dialect = {
    spell_s390x, ".long", ".byte", "  # ", .encoding_unit = 1, .encoding_width = 24};
