#include "code/spelling.h"

#include "base/text.h"

#include <stdio.h>

static bool is_blank(char character)
{
	return character == ' ' || character == '\t' || character == '\n';
}

/* Into the mnemonic with its prefixes, and the operands; blanks become single spaces. */
static void split(struct spelling *spelling, const char *text)
{
	const struct arch_dialect *dialect = spelling->arch->dialect;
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
		    !(dialect->is_prefix && dialect->is_prefix(word, text - word))) {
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

static void spell_data(struct spelling *spelling, const struct arch_dialect *dialect,
                       bool big_endian)
{
	unsigned size = spelling->code.size;
	spell_numbers(spelling,
	              size == 4   ? dialect->word_directive
	              : size == 2 ? ".short"
	                          : ".byte",
	              size, big_endian);
}

static void spell_unknown(struct spelling *spelling, const struct arch_dialect *dialect,
                          bool big_endian)
{
	unsigned unit = text_equal(dialect->unknown_directive, ".byte") ? 1
	                : spelling->is_thumb || spelling->code.size % 4 ? 2
	                                                                : 4;
	spell_numbers(spelling, dialect->unknown_directive, unit, big_endian);
}

static void spell_anew(const struct function *function, struct llvm_context *context,
                       struct instruction *instruction)
{
	const struct arch_dialect *dialect = function->arch->dialect;
	bool big_endian_code = function->big_endian && dialect->has_file_byte_order;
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
	const struct arch_dialect *dialect = function->arch->dialect;
	bool has_distance =
	    dialect->distance_size && instruction->decoded.reference == REFERENCE_BRANCH;
	memcpy(key.bytes, code.data, code.size - (has_distance ? dialect->distance_size(code) : 0));
	key.bytes[INSTRUCTION_SIZE_LIMIT] = code.size << 1 | instruction->decoded.is_paired;
	uint32_t id = key_table_add(&context->encodings, key.words);
	if (id == context->texts.count) {
		spell_anew(function, context, instruction);
		vec_push(&context->texts, instruction->text);
	}
	instruction->text = context->texts.items[id];
}
