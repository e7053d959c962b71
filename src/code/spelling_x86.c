/* x86 as objdump writes it, in AT&T and Intel syntax. */
#include "arch/arch.h"
#include "arch/spelling.h"
#include "base/text.h"

#include <ctype.h>

/* The mnemonic without its prefixes. */
static char *bare_mnemonic(struct spelling *spelling)
{
	char *space = strrchr(spelling->mnemonic, ' ');
	return space ? space + 1 : spelling->mnemonic;
}

/* The size suffix that a general register implies: b, w, l or q. 0 for any other register. */
static char register_suffix(const char *name, size_t size)
{
	if (size < 2 || size > 4 || name[size - 1] == 's')
		return 0;
	char last = name[size - 1];
	if (*name == 'r')
		return last == 'd' ? 'l' : last == 'w' || last == 'b' ? last : 'q';
	if (isdigit((unsigned char)last) || last == 't')
		return 0;
	return *name == 'e' ? 'l' : last == 'l' || last == 'h' ? 'b' : 'w';
}

/* Tells whether a register operand gives the size, with no vector one to claim the letter. */
static bool register_tells_size(const char *operands, char suffix)
{
	bool tells = false;
	int depth = 0;
	for (const char *at = operands; *at; at++) {
		depth += (*at == '(') - (*at == ')');
		if (*at != '%' || depth)
			continue;
		if (at[1] == 'k' || at[1] == 'm' || (at[1] && at[2] == 'm'))
			return false;
		size_t size = 0;
		while (isalnum((unsigned char)at[size + 1]))
			size++;
		tells |= register_suffix(at + 1, size) == suffix;
	}
	return tells;
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
	for (; *prefixes; prefixes++)
		if (*text == **prefixes && text_starts_with(text, *prefixes))
			return true;
	return false;
}

static bool suffix_is_redundant(const struct spelling *spelling, const char *mnemonic, char suffix)
{
	static const char *const on_stack[] = {"push", "pop", "leave", "call", "jmp", "ret", NULL};
	static const char *const fixed[] = {"set", "movs", "movz", "f", NULL};
	static const char *const shifts[] = {"sh", "sa", "ro", "rc", NULL};
	if (suffix == (spelling->arch->word_size == 8 ? 'q' : 'l') &&
	    starts_with_any(mnemonic, on_stack) && mnemonic[3] != 'c')
		return true;
	if (starts_with_any(mnemonic, fixed))
		return false;
	bool has_count =
	    text_starts_with(spelling->operands, "%cl,") && starts_with_any(mnemonic, shifts);
	return register_tells_size(spelling->operands + (has_count ? strlen("%cl,") : 0), suffix);
}

static void spell_att_memory(struct spelling *spelling)
{
	char *operands = spelling->operands, *open = strchr(operands, '(');
	if (!open || (open > operands && open[-1] == 't')) /* %st(1) */
		return;
	if ((open == operands || !isxdigit((unsigned char)open[-1])) &&
	    spelling->decoded->has_displacement)
		open = operands_replace(spelling, open, 0, "0x0");
	char *close = strchr(open, ')'), *comma = strchr(open, ',');
	if (!close)
		return;
	if (comma && comma < close && !memchr(comma + 1, ',', close - comma - 1))
		operands_replace(spelling, close, 0, ",1");
	if (text_starts_with(open, "(%rip)")) {
		while (open > operands && open[-1] != ',' && open[-1] != '*')
			open--;
		spelling->text.reference_start = open - operands;
		spelling->text.reference_end = close + 1 - operands;
	}
}

static unsigned suffix_bits(char suffix)
{
	return suffix == 'b' ? 8 : suffix == 'w' ? 16 : suffix == 'l' ? 32 : suffix == 'q' ? 64 : 0;
}

static void spell_att(struct spelling *spelling)
{
	char *mnemonic = bare_mnemonic(spelling), *operands = spelling->operands;
	size_t length = strlen(mnemonic);
	char suffix = length ? mnemonic[length - 1] : 0;
	unsigned bits = suffix_bits(suffix);
	operands_tighten(spelling);
	if (bits && operands[0] == '$' && operands[1] == '-')
		operands_make_hex(spelling, operands + 1, bits);
	if (bits && suffix_is_redundant(spelling, mnemonic, suffix))
		mnemonic[length - 1] = 0;
	spell_att_memory(spelling);
}

/* Rewrites "[rax + 4*rcx - 0x8]" as "[rax+rcx*4-0x8]". */
static void spell_intel_address(struct spelling *spelling, char *open)
{
	for (char *space; (space = strpbrk(open, " ]")) && *space == ' ';)
		operands_replace(spelling, space, 1, "");
	char *star = strchr(open, '*');
	if (star) {
		char scale[] = {'*', star[-1], 0};
		char *index = operands_replace(spelling, star - 1, 2, "");
		operands_replace(spelling, index + strcspn(index, "+-]"), 0, scale);
	}
	char *close = strchr(open, ']');
	if (close && spelling->decoded->has_displacement && !memmem(open, close - open, "0x", 2))
		close = operands_replace(spelling, close, 0, "+0x0");
	if (close && text_starts_with(open, "[rip")) {
		spelling->text.reference_start = open + 1 - spelling->operands;
		spelling->text.reference_end = close - spelling->operands;
	}
}

/* Returns the first operand's width; 0 unless it is a general register or an integer in memory. */
static unsigned intel_operand_bits(const char *operands)
{
	static const char *const sizes[] = {"BYTE ", "WORD ", "DWORD ", "QWORD "};
	for (size_t i = 0; i < ARRAY_COUNT(sizes); i++)
		if (text_starts_with(operands, sizes[i]))
			return 8 << i;
	return suffix_bits(register_suffix(operands, strcspn(operands, ",")));
}

static void spell_intel(struct spelling *spelling)
{
	char *operands = spelling->operands;
	operands_tighten(spelling);
	for (char *at = operands; (at = strstr(at, " ptr "));)
		for (char *letter = at + 3; letter >= operands && *letter != ','; letter--)
			*letter = (char)toupper((unsigned char)*letter);
	char *open = strchr(operands, '[');
	if (open)
		spell_intel_address(spelling, open);
	char *negative = strstr(operands, ",-");
	unsigned bits = negative ? intel_operand_bits(operands) : 0;
	if (bits)
		operands_make_hex(spelling, negative + 1, bits);
}

/* In a long no-op the prefix only takes up space. */
static void move_code_segment(struct spelling *spelling)
{
	if (!text_starts_with(spelling->operands, "%cs:"))
		return;
	operands_replace(spelling, spelling->operands, strlen("%cs:"), "");
	memmove(spelling->mnemonic + strlen("cs "), spelling->mnemonic, strlen(spelling->mnemonic) + 1);
	memcpy(spelling->mnemonic, "cs ", strlen("cs "));
}

static void spell_x86(struct spelling *spelling)
{
	if (spelling->decoded->is_padding && spelling->code.size == 2 && *spelling->code.data == 0x66) {
		memcpy(spelling->mnemonic, "xchg", sizeof "xchg");
		operands_replace(spelling, spelling->operands, strlen(spelling->operands),
		                 spelling->syntax == SYNTAX_INTEL ? "ax,ax" : "%ax,%ax");
		return;
	}
	if (spelling->decoded->is_padding)
		move_code_segment(spelling);
	if (spelling->decoded->reference == REFERENCE_BRANCH)
		operands_drop_target(spelling);
	if (spelling->syntax == SYNTAX_INTEL)
		spell_intel(spelling);
	else if (spelling->decoded->flow != FLOW_JUMP)
		spell_att(spelling);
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

static size_t distance_size(struct bytes code)
{
	if (code.size == 2)
		return 1;
	return *code.data == 0xe8 || *code.data == 0xe9 || *code.data == 0x0f ? 4 : 0;
}

const struct arch_dialect x86_dialect = {spell_x86,
                                         ".long",
                                         ".byte",
                                         "        # ",
                                         6,
                                         1,
                                         24,
                                         .is_prefix = is_x86_prefix,
                                         .distance_size = distance_size};
