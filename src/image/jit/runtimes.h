/* The runtimes that compile code while they run, and what each must be told for a good profile. */
#pragma once

enum jit_runtime {
	JIT_RUNTIME_UNKNOWN,
	JIT_RUNTIME_JVM,
	JIT_RUNTIME_NODE,
	JIT_RUNTIME_PYTHON,
	JIT_RUNTIME_DOTNET,
};

/* Tells which runtime a mapped program or library belongs to. */
enum jit_runtime jit_runtime_of_binary(const char *path);

/* Returns a sentence, without its full stop, on how to get the names of the runtime's code. */
const char *jit_runtime_advice(enum jit_runtime runtime);

/* Changes the environment so that the runtimes that start in it name their code and keep frames. */
void jit_runtimes_prepare_environment(void);
