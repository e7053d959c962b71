/* Instruction text from LLVM, which is loaded at run time. Each worker has contexts of its own. */
#pragma once

#include "arch/spelling.h"
#include "base/arena.h"
#include "base/error.h"
#include "base/key_table.h"
#include "base/vec.h"

enum {
	LLVM_TEXT_SIZE = 192
};

struct disassembler;

/* The library is loaded when it is first needed. */
struct disassembler *disassembler_new(unsigned workers, enum syntax syntax);

/*
 * Starts loading it in the background. Meanwhile the C library lets no thread start, so this gains
 * time only beside work on one thread.
 */
void disassembler_load_ahead(struct disassembler *disassembler);

/* Loads the library, only to tell whether that works. */
struct error *disassembler_check(void) MUST_CHECK;

/* A NULL disassembler is ignored. */
void disassembler_free(struct disassembler *disassembler);

/* A context serves one worker, instruction set and mode. It lasts as long as its disassembler. */
struct llvm_context {
	void *handle;
	size_t (*disassemble)(void *handle, const uint8_t *code, uint64_t size, uint64_t address,
	                      char *text, size_t text_size);
	enum syntax syntax;
	const char *triple;

	/* Programs repeat their instructions, so each encoding is spelled once. */
	struct key_table encodings; /* two words: index in `texts` */
	VEC(struct instruction_text) texts;
	struct arena strings;
};

/* Waits for the library. The error says what to install. */
struct error *disassembler_context(struct disassembler *disassembler, unsigned worker,
                                   const struct arch *arch, const struct decoder *mode,
                                   struct llvm_context **context) MUST_CHECK;

/* LLVM's own text for the instruction that is all of `code`; false if it knows none such. */
bool llvm_text(const struct llvm_context *context, struct bytes code, uint64_t address,
               char text[LLVM_TEXT_SIZE]);

/* LLVM remembers a Thumb IT instruction. This ends its block, so that no other code is affected. */
void llvm_end_it_block(const struct llvm_context *context);
