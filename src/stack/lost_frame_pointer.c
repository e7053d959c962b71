/*
 * /proc gives a blocked thread's stack pointer but not its frame pointer, on which the rules of a
 * function with a frame record depend. On x86-64 the function's prologue says where that record is.
 */
#include "arch/code.h"
#include "image/search/files.h"
#include "stack/walker.h"

enum {
	WORD = 8,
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

/* Returns how far below its frame record the function's prologue leaves the stack pointer. */
static uint64_t frame_size(struct stack_walker *walker, const struct frame *frame,
                           const struct unwind_point *point)
{
	const struct elf_file *file =
	    image_runtime_file(image_set_get(walker->plan->images, frame->mapping->image));
	struct bytes code;
	if (!file || !point->symbol || !elf_bytes_at(file, point->symbol->start, &code))
		return 0;
	int64_t size = -WORD; /* the first push makes the record */
	struct decoded decoded;
	for (int i = 0; i < PROLOGUE_INSTRUCTIONS &&
	                point->arch->code->decode(&(struct decoder){0}, code, 0, &decoded) &&
	                decoded.flow == FLOW_NEXT;
	     i++) {
		size += stack_growth(code.data, decoded.size);
		code = (struct bytes){code.data + decoded.size, code.size - decoded.size};
	}
	return MAX(size, 0);
}

void recover_frame_pointer(struct stack_walker *walker, struct machine *machine,
                           const struct frame *frame, const struct unwind_point *point)
{
	const struct arch_registers *registers = machine->registers;
	if (registers != &x86_64_registers || !frame->mapping)
		return;
	uint64_t expected = machine->values[registers->stack_slot] + frame_size(walker, frame, point);
	/* After alloca or pushed arguments the record lies higher, and must then link to another. */
	for (uint64_t at = expected, next, address;
	     machine_read(machine, at, &next) && machine_read(machine, at + WORD, &address);
	     at += WORD) {
		if (at != expected && (next <= at || next - machine->stack_address > machine->stack.size))
			continue;
		struct frame caller = walker_return_frame(walker, registers, address);
		if (mapping_is_code(caller.mapping) && !walker_point(walker, &caller).follows_no_call) {
			machine_set(machine, registers->frame_slot, at);
			return;
		}
	}
}
