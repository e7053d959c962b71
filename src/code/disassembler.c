#include "code/disassembler.h"

#include "base/library.h"
#include "base/parallel.h"
#include "base/text.h"

#include <dlfcn.h>

enum {
	OLDEST_LLVM = 15,
	NEWEST_LLVM = 40,
	OPTION_HEX_IMMEDIATES = 2,
	OPTION_OTHER_SYNTAX = 4,
};

struct llvm {
	void *(*LLVMCreateDisasmCPUFeatures)(const char *triple, const char *cpu, const char *features,
	                                     void *information, int tag_type, void *get_operand,
	                                     void *look_up_symbol);
	int (*LLVMSetDisasmOptions)(void *handle, uint64_t options);
	size_t (*LLVMDisasmInstruction)(void *handle, const uint8_t *code, uint64_t size,
	                                uint64_t address, char *text, size_t text_size);
	void (*LLVMDisasmDispose)(void *handle);
	void (*LLVMParseCommandLineOptions)(int count, const char *const *words, const char *overview);
};

static const struct library_function llvm_functions[] = {
    LIBRARY_FUNCTION(struct llvm, LLVMCreateDisasmCPUFeatures),
    LIBRARY_FUNCTION(struct llvm, LLVMSetDisasmOptions),
    LIBRARY_FUNCTION(struct llvm, LLVMDisasmInstruction),
    LIBRARY_FUNCTION(struct llvm, LLVMDisasmDispose),
    LIBRARY_FUNCTION(struct llvm, LLVMParseCommandLineOptions),
};

typedef VEC(struct llvm_context *) context_vec;

struct disassembler {
	enum syntax syntax;
	unsigned workers;
	context_vec *contexts; /* by worker */

	pthread_mutex_t lock; /* for the rest, and for LLVM's registry of targets */
	bool is_begun;
	struct job loading;
	struct error *load_error;
	void *library;
	struct llvm llvm;
	bool names_ppc_registers;
};

static void load_newest(void *argument)
{
	struct disassembler *disassembler = argument;
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec names = {0};
	for (int version = NEWEST_LLVM; version >= OLDEST_LLVM; version--)
		vec_push(&names, arena_printf(&arena, "libLLVM.so.%d.1", version));
	for (int version = NEWEST_LLVM; version >= OLDEST_LLVM; version--)
		vec_push(&names, arena_printf(&arena, "libLLVM-%d.so", version));
	vec_push(&names, "libLLVM.so");
	vec_push(&names, NULL);
	disassembler->load_error = library_load(
	    names.items, "LLVM's library, version 15 or later (such as libllvm19)", llvm_functions,
	    ARRAY_COUNT(llvm_functions), &disassembler->llvm, &disassembler->library);
}

struct error *disassembler_check(void)
{
	struct disassembler disassembler = {0};
	load_newest(&disassembler);
	return disassembler.load_error;
}

struct disassembler *disassembler_new(unsigned workers, enum syntax syntax)
{
	struct disassembler *disassembler = NEW(struct disassembler);
	disassembler->syntax = syntax;
	disassembler->workers = workers;
	disassembler->contexts = NEW_ARRAY(context_vec, workers);
	pthread_mutex_init(&disassembler->lock, NULL);
	return disassembler;
}

void disassembler_load_ahead(struct disassembler *disassembler)
{
	LOCK_SCOPE(&disassembler->lock);
	if (!disassembler->is_begun)
		job_start(&disassembler->loading, load_newest, disassembler);
	disassembler->is_begun = true;
}

static void close_context(const struct disassembler *disassembler, struct llvm_context *context)
{
	disassembler->llvm.LLVMDisasmDispose(context->handle);
	key_table_free(&context->encodings);
	vec_free(&context->texts);
	arena_free(&context->strings);
	free(context);
}

void disassembler_free(struct disassembler *disassembler)
{
	if (!disassembler)
		return;
	job_wait(&disassembler->loading);
	for (unsigned worker = 0; worker < disassembler->workers; worker++) {
		vec_each (open, &disassembler->contexts[worker])
			close_context(disassembler, *open);
		vec_free(&disassembler->contexts[worker]);
	}
	error_free(disassembler->load_error);
	pthread_mutex_destroy(&disassembler->lock);
	free(disassembler->contexts);
	free(disassembler);
}

static void register_backend(struct disassembler *disassembler, const char *backend)
{
	static const char *const parts[] = {"TargetInfo", "TargetMC", "Disassembler"};
	for (size_t i = 0; i < ARRAY_COUNT(parts); i++) {
		AUTO_FREE char *name = xasprintf("LLVMInitialize%s%s", backend, parts[i]);
		void (*initialize)(void) = (void (*)(void))dlsym(disassembler->library, name);
		if (initialize)
			initialize();
	}
	/* Only a command-line option makes LLVM write r3 rather than 3. */
	if (text_equal(backend, "PowerPC") && !disassembler->names_ppc_registers) {
		static const char *const words[] = {"hotlens", "-ppc-asm-full-reg-names"};
		disassembler->llvm.LLVMParseCommandLineOptions(ARRAY_COUNT(words), words, "");
		disassembler->names_ppc_registers = true;
	}
}

static struct error *open_handle(struct disassembler *disassembler, const struct arch *arch,
                                 const char *triple, void **handle)
{
	LOCK_SCOPE(&disassembler->lock);
	if (!disassembler->is_begun)
		load_newest(disassembler);
	disassembler->is_begun = true;
	job_wait(&disassembler->loading);
	if (disassembler->load_error)
		return error_new("%s", disassembler->load_error->message);
	const struct llvm *llvm = &disassembler->llvm;
	const struct llvm_target *target = &arch->code->llvm;
	register_backend(disassembler, target->backend);
	*handle = llvm->LLVMCreateDisasmCPUFeatures(triple, target->cpu, target->features, NULL, 0,
	                                            NULL, NULL);
	if (!*handle)
		return error_new("the installed LLVM library cannot disassemble %s", arch->name);
	if (text_equal(target->backend, "X86")) {
		if (disassembler->syntax == SYNTAX_INTEL)
			llvm->LLVMSetDisasmOptions(*handle, OPTION_OTHER_SYNTAX);
		llvm->LLVMSetDisasmOptions(*handle, OPTION_HEX_IMMEDIATES);
	}
	return NULL;
}

struct error *disassembler_context(struct disassembler *disassembler, unsigned worker,
                                   const struct arch *arch, const struct decoder *mode,
                                   struct llvm_context **context)
{
	const struct llvm_target *target = &arch->code->llvm;
	const char *triple = mode->thumb ? target->thumb_triple : target->triples[mode->big_endian];
	vec_each (open, &disassembler->contexts[worker]) {
		*context = *open;
		if ((*context)->triple == triple)
			return NULL;
	}
	void *handle = NULL;
	TRY(open_handle(disassembler, arch, triple, &handle));
	*context = NEW(struct llvm_context);
	**context = (struct llvm_context){.handle = handle,
	                                  .disassemble = disassembler->llvm.LLVMDisasmInstruction,
	                                  .syntax = disassembler->syntax,
	                                  .triple = triple,
	                                  .encodings = KEY_TABLE(2, 0)};
	vec_push(&disassembler->contexts[worker], *context);
	return NULL;
}

bool llvm_text(const struct llvm_context *context, struct bytes code, uint64_t address,
               char text[LLVM_TEXT_SIZE])
{
	/* LLVM gives some x86 prefixes as instructions of their own; their texts are joined. */
	size_t length = 0;
	for (size_t done = 0; done < code.size;) {
		if (done)
			length += strlen(text + length);
		size_t size = context->disassemble(context->handle, code.data + done, code.size - done,
		                                   address + done, text + length, LLVM_TEXT_SIZE - length);
		if (!size)
			return false;
		done += size;
	}
	return true;
}

void llvm_end_it_block(const struct llvm_context *context)
{
	static const uint8_t nop[] = {0x00, 0xbf};
	char text[LLVM_TEXT_SIZE];
	for (int i = 0; i < 4; i++)
		llvm_text(context, (struct bytes){nop, sizeof nop}, 0, text);
}
