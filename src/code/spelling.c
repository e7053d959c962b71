#include "code/spelling.h"

#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>

struct dialect {
	void (*spell)(struct spelling *spelling);
	const char *word_directive;    /* for four bytes of data */
	const char *unknown_directive; /* for an instruction that LLVM does not know */
};

static const struct dialect dialects[] = {
    [ARCH_X86_64] = {spell_x86, ".long", ".byte"},
    [ARCH_I386] = {spell_x86, ".long", ".byte"},
    [ARCH_AARCH64] = {spell_aarch64, ".word", ".inst"},
    [ARCH_ARM] = {spell_arm, ".word", ".inst"},
    [ARCH_RISCV64] = {spell_riscv, ".word", ".insn"},
    [ARCH_RISCV32] = {spell_riscv, ".word", ".insn"},
    [ARCH_PPC64] = {spell_ppc, ".long", ".long"},
    [ARCH_PPC32] = {spell_ppc, ".long", ".long"},
    [ARCH_S390X] = {spell_s390x, ".long", ".byte"},
};

char *operands_replace(struct spelling *spelling, char *at, size_t size, const char *text)
{
	size_t length = strlen(text), rest = strlen(at + size) + 1;
	if (at - spelling->operands + length + rest > OPERANDS_SIZE)
		return at + size;
	memmove(at + length, at + size, rest);
	return mempcpy(at, text, length);
}

char *operands_make_hex(struct spelling *spelling, char *at, unsigned bits)
{
	char *end, hex[sizeof "0x" + 16];
	uint64_t value = strtoull(at, &end, 0);
	if (end == at)
		return at;
	snprintf(hex, sizeof hex, "0x%" PRIx64, bit_field(value, 0, bits));
	return operands_replace(spelling, at, end - at, hex);
}

void operands_drop_target(struct spelling *spelling)
{
	char *comma = strrchr(spelling->operands, ',');
	*(comma ? comma + 1 + (comma[1] == ' ') : spelling->operands) = 0;
	spelling->text.ends_with_target = true;
}

void operands_tighten(struct spelling *spelling)
{
	char *to = spelling->operands;
	for (const char *from = to; *from; from++)
		if (*from != ' ' || to == spelling->operands || to[-1] != ',')
			*to++ = *from;
	*to = 0;
}

static bool is_blank(char character)
{
	return character == ' ' || character == '\t' || character == '\n';
}

static bool is_x86_prefix(const char *word, size_t size)
{
	static const char prefixes[][sizeof "xacquire"] = {
	    "lock", "rep", "repne", "notrack", "data16", "data32", "addr16", "addr32",   "rex64",
	    "cs",   "ds",  "es",    "fs",      "gs",     "ss",     "wait",   "xacquire", "xrelease"};
	if (*word == '{')
		return true;
	for (size_t i = 0; i < ARRAY_COUNT(prefixes) && size < sizeof *prefixes; i++)
		if (*word == *prefixes[i] && !prefixes[i][size] && memcmp(word, prefixes[i], size) == 0)
			return true;
	return false;
}

/* Into the mnemonic with its prefixes, and the operands; blanks become single spaces. */
static void split(struct spelling *spelling, const char *text)
{
	char *start = spelling->mnemonic, *to = start, *limit = start + MNEMONIC_SIZE / 2;
	for (;;) {
		while (is_blank(*text))
			text++;
		const char *word = text;
		while (*text && !is_blank(*text))
			text++;
		if (word == text || text - word + 1 >= limit - to)
			break;
		if (to != start)
			*to++ = ' ';
		to = mempcpy(to, word, text - word);
		if (start == spelling->mnemonic &&
		    !(arch_is_x86(spelling->arch) && is_x86_prefix(word, text - word))) {
			*to = 0;
			to = start = spelling->operands;
			limit = start + OPERANDS_SIZE;
		}
	}
	*to = 0;
}

static void spell_numbers(struct spelling *spelling, const char *directive, unsigned unit,
                          bool big_endian)
{
	bool swap = big_endian != HOST_IS_BIG_ENDIAN;
	snprintf(spelling->mnemonic, MNEMONIC_SIZE, "%s", directive);
	char *to = spelling->operands;
	for (size_t offset = 0; offset + unit <= spelling->code.size; offset += unit) {
		const uint8_t *at = spelling->code.data + offset;
		uint32_t value = unit == 4 ? load_u32(at, swap) : unit == 2 ? load_u16(at, swap) : *at;
		to += snprintf(to, sizeof ",0x00000000", "%s0x%0*x", offset ? "," : "", unit * 2, value);
	}
}

static void spell_data(struct spelling *spelling, const struct dialect *dialect, bool big_endian)
{
	unsigned size = spelling->code.size;
	spell_numbers(spelling,
	              size == 4   ? dialect->word_directive
	              : size == 2 ? ".short"
	                          : ".byte",
	              size, big_endian);
}

static void spell_unknown(struct spelling *spelling, const struct dialect *dialect, bool big_endian)
{
	unsigned unit = text_equal(dialect->unknown_directive, ".byte") ? 1
	                : spelling->is_thumb || spelling->code.size % 4 ? 2
	                                                                : 4;
	spell_numbers(spelling, dialect->unknown_directive, unit, big_endian);
}

static void spell_anew(const struct function *function, struct llvm_context *context,
                       struct instruction *instruction)
{
	const struct dialect *dialect = &dialects[function->arch->id];
	bool big_endian_code = function->big_endian && dialect->spell == spell_ppc;
	struct spelling spelling;
	spelling.decoded = &instruction->decoded;
	spelling.arch = function->arch;
	spelling.syntax = context->syntax;
	spelling.code = instruction_bytes(function, instruction);
	spelling.word = spelling.code.size < 4
	                    ? 0
	                    : load_u32(spelling.code.data, big_endian_code != HOST_IS_BIG_ENDIAN);
	spelling.is_thumb = instruction->is_thumb;
	spelling.mnemonic[0] = spelling.operands[0] = 0;
	spelling.text = (struct instruction_text){0};

	char text[LLVM_TEXT_SIZE];
	if (instruction->is_data) {
		spell_data(&spelling, dialect, function->big_endian);
	} else if (llvm_text(context, spelling.code, instruction->address, text)) {
		split(&spelling, text);
		dialect->spell(&spelling);
	} else {
		spell_unknown(&spelling, dialect, big_endian_code);
	}
	instruction->text = spelling.text;
	instruction->text.mnemonic = arena_strdup(&context->strings, spelling.mnemonic);
	instruction->text.operands = arena_strdup(&context->strings, spelling.operands);
}

/* The distance of the usual x86 branches, which has no part in their text. */
static size_t distance_size(const struct function *function, const struct instruction *instruction,
                            struct bytes code)
{
	if (!arch_is_x86(function->arch) || instruction->decoded.reference != REFERENCE_BRANCH)
		return 0;
	if (code.size == 2)
		return 1;
	return *code.data == 0xe8 || *code.data == 0xe9 || *code.data == 0x0f ? 4 : 0;
}

void spell_instruction(const struct function *function, struct llvm_context *context,
                       struct instruction *instruction)
{
	/* Thumb text depends on the IT instruction before it, and data on the byte order. */
	if (instruction->is_thumb || instruction->is_data) {
		spell_anew(function, context, instruction);
		return;
	}
	struct bytes code = instruction_bytes(function, instruction);
	union {
		uint64_t words[2];
		uint8_t bytes[INSTRUCTION_SIZE_LIMIT + 1];
	} key = {0};
	memcpy(key.bytes, code.data, code.size - distance_size(function, instruction, code));
	key.bytes[INSTRUCTION_SIZE_LIMIT] = code.size << 1 | instruction->decoded.is_paired;
	uint32_t id = key_table_add(&context->encodings, key.words);
	if (id == context->texts.count) {
		spell_anew(function, context, instruction);
		vec_push(&context->texts, instruction->text);
	}
	instruction->text = context->texts.items[id];
}
