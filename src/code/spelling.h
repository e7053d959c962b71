/* Rewrites LLVM's text of an instruction the way objdump, and so perf, writes it. */
#pragma once

#include "code/function.h"

/* Sets instruction->text. */
void spell_instruction(const struct function *function, struct llvm_context *context,
                       struct instruction *instruction);
