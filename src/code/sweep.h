/* Cuts a function's bytes into instructions and data. */
#pragma once

#include "code/function.h"

/* Sets each instruction's address, decoded, is_data and is_thumb. */
void function_sweep(struct function *function);
