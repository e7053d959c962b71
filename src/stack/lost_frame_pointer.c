/*
 * /proc gives a blocked thread's stack pointer but not its frame pointer, on which the rules of a
 * function with a frame record depend. On x86-64 the function's prologue says where that record is.
 */
#include "arch/code.h"
#include "image/search/files.h"
#include "stack/walker.h"

enum {
	WORD = 8,
	CALL_SIZE = 5,
	PUSH_RBP = 0x55,
	PROLOGUE_INSTRUCTIONS = 32,
};

/* Returns by how many bytes the instruction lowers the stack pointer, if it is a usual one. */
static int64_t stack_growth(const uint8_t *code, size_t size)
{
	if ((size == 1 || (size == 2 && code[0] == 0x41)) && (code[size - 1] & 0xf8) == 0x50)
		return WORD; /* push */
	if (size < 4 || code[0] != 0x48 || (code[2] != 0xec && code[2] != 0xc4))
		return 0;
	int64_t amount = code[1] == 0x83   ? (int8_t)code[3]
	                 : code[1] == 0x81 ? (int32_t)load_u32(code + 3, HOST_IS_BIG_ENDIAN)
	                                   : 0;
	return code[2] == 0xec ? amount : -amount; /* sub, add */
}

/* A shrink-wrapped function has its early exits before the prologue. */
static struct bytes from_prologue(struct bytes code)
{
	struct decoded decoded;
	for (struct bytes rest = code;
	     rest.size && x86_64_code.decode(&(struct decoder){0}, rest, 0, &decoded);
	     rest = (struct bytes){rest.data + decoded.size, rest.size - decoded.size})
		if (rest.data[0] == PUSH_RBP)
			return rest;
	return code;
}

/* Returns how far below its frame record a function's prologue leaves the stack pointer. */
static uint64_t frame_size(struct bytes code)
{
	int64_t size = -WORD; /* the first push makes the record */
	struct decoded decoded;
	for (int i = 0;
	     i < PROLOGUE_INSTRUCTIONS && x86_64_code.decode(&(struct decoder){0}, code, 0, &decoded) &&
	     decoded.flow == FLOW_NEXT;
	     i++) {
		size += stack_growth(code.data, decoded.size);
		code = (struct bytes){code.data + decoded.size, code.size - decoded.size};
	}
	return MAX(size, 0);
}

/* Looks for the bytes of `sub %reg,%rsp`, `mov %reg,%rsp` and `and $n,%rsp`. */
static bool may_vary_in_size(struct bytes code)
{
	for (const uint8_t *at = code.data; at + 2 < code.data + code.size; at++)
		if ((at[0] & 0xfb) == 0x48 &&
		    (at[1] == 0x29 || at[1] == 0x89 ? (at[2] & 0xc7) == 0xc4
		                                    : at[1] == 0x83 && at[2] == 0xe4))
			return true;
	return false;
}

static bool follows_call_of(const struct elf_file *file, struct image *image,
                            const struct frame *caller, const struct symbol *function)
{
	uint64_t call;
	struct bytes code;
	struct decoded decoded;
	return image_offset_to_address(image, caller->address - CALL_SIZE - caller->mapping->bias,
	                               &call) &&
	       elf_bytes_at(file, call, &code) &&
	       x86_64_code.decode(&(struct decoder){0}, code, call, &decoded) &&
	       decoded.flow == FLOW_CALL && decoded.target == function->start;
}

void recover_frame_pointer(struct stack_walker *walker, struct machine *machine,
                           const struct frame *frame, const struct unwind_point *point)
{
	const struct arch_registers *registers = machine->registers;
	if (registers != &x86_64_registers || !frame->mapping || !point->symbol)
		return;
	struct image *image = image_set_get(walker->plan->images, frame->mapping->image);
	const struct elf_file *file = image_runtime_file(image);
	struct bytes code;
	if (!file || !elf_bytes_at(file, point->symbol->start, &code))
		return;
	code.size = MIN(code.size, point->symbol->end - point->symbol->start);
	uint64_t expected = machine->values[registers->stack_slot] + frame_size(from_prologue(code));
	/* After alloca or pushed arguments the record lies higher, among the remains of old calls. */
	for (uint64_t at = expected, next, address;
	     machine_read(machine, at, &next) && machine_read(machine, at + WORD, &address);
	     at += WORD) {
		struct frame caller = walker_return_frame(walker, registers, address);
		if (!mapping_is_code(caller.mapping) || walker_point(walker, &caller).follows_no_call)
			continue;
		bool is_linked = next > at && next - machine->stack_address < machine->stack.size;
		if ((caller.mapping->image == frame->mapping->image &&
		     follows_call_of(file, image, &caller, point->symbol)) ||
		    (at == expected ? !may_vary_in_size(code) : is_linked)) {
			machine_set(machine, registers->frame_slot, at);
			return;
		}
	}
}
