/* An instruction as one line of text, in the long form of objdump and the compact form of perf. */
#pragma once

#include "base/strbuf.h"
#include "code/function.h"

/* "jle    13f3 <inlined+0x43>" */
void render_instruction(struct strbuf *text, const struct function *function,
                        const struct instruction *instruction);

/* The encoding in hex, padded so that the next text lines up. */
void render_encoding(struct strbuf *text, const struct function *function,
                     const struct instruction *instruction);

enum arrow {
	ARROW_NONE,
	ARROW_UP,
	ARROW_DOWN,
	ARROW_OUT, /* a call, or a jump to somewhere else or unknown */
	ARROW_RETURN,
};

enum arrow instruction_arrow(const struct instruction *instruction);

/* The width that lines up the operands of a whole function. */
int mnemonic_width(const struct function *function);

/*
 * "jle    43", "call   memcpy", "incl   counter+0x8": offsets for jumps within the function, names
 * for all else. With `absolute`, targets are written as in the long form.
 */
void render_compact_instruction(struct strbuf *text, const struct function *function,
                                const struct instruction *instruction, int width, bool absolute);

/* The number of hexadecimal digits. */
static inline int hex_width(uint64_t value)
{
	return (67 - __builtin_clzll(value | 1)) / 4;
}

#define COLD_LABEL_PREFIX "cold+"

/* What a jump to it says in the compact form: "43", or "cold+1a". */
void render_label(struct strbuf *text, const struct function *function,
                  const struct instruction *instruction);
