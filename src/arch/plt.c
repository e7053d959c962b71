#include "arch/plt.h"

/* Serves instruction sets whose code is little-endian whatever the data is. */
static struct cursor little_endian(struct cursor code)
{
	code.swap = HOST_IS_BIG_ENDIAN;
	return code;
}

static bool skip_bytes(struct cursor *code, const char *bytes)
{
	size_t size = strlen(bytes);
	return cursor_left(code) >= size && !memcmp(code->at, bytes, size) && cursor_take(code, size);
}

static bool skip_word(struct cursor *code, uint32_t word)
{
	return cursor_left(code) >= 4 && load_u32(code->at, code->swap) == word && cursor_take(code, 4);
}

static bool decode_x86(struct cursor code, struct plt_stub *stub, bool is_64_bit)
{
	const uint8_t *start = code.at;
	skip_bytes(&code, is_64_bit ? "\xf3\x0f\x1e\xfa" : "\xf3\x0f\x1e\xfb"); /* endbr */
	if (skip_bytes(&code, is_64_bit ? "\x41\xbb" : "\xb9")) /* mold passes an index in a register */
		cursor_u32(&code);
	skip_bytes(&code, "\xf2"); /* bnd */
	bool from_ebx = !is_64_bit && skip_bytes(&code, "\xff\xa3");
	if (!from_ebx && !skip_bytes(&code, "\xff\x25"))
		return false;
	int32_t displacement = (int32_t)cursor_u32(&code);
	uint64_t size = code.at - start;
	if (is_64_bit)
		stub->slot = stub->address + size + displacement;
	else
		stub->slot = (uint32_t)((from_ebx ? stub->got : 0) + displacement);
	bool is_lazy = skip_bytes(&code, "\x68"); /* push */
	stub->size = is_lazy || size > 8 ? 16 : 8;
	return !code.overrun;
}

/* lld's -z retpolineplt loads the slot, and leaves the jump to code that all stubs share. */
static bool decode_retpoline(struct cursor code, struct plt_stub *stub, bool is_64_bit)
{
	bool from_ebx = !is_64_bit && skip_bytes(&code, "\x50\x8b\x83");
	if (!from_ebx && !skip_bytes(&code, is_64_bit ? "\x4c\x8b\x1d" : "\x50\xa1"))
		return false;
	int32_t displacement = (int32_t)cursor_u32(&code);
	stub->slot = is_64_bit ? stub->address + 7 + displacement
	                       : (uint32_t)((from_ebx ? stub->got : 0) + displacement);
	bool is_lazy = skip_bytes(&code, "\xe8"); /* call */
	stub->size = is_lazy ? 32 : 16;
	return is_lazy || skip_bytes(&code, "\xe9");
}

static bool decode_x86_64(struct cursor code, struct plt_stub *stub)
{
	return decode_x86(code, stub, true) || decode_retpoline(code, stub, true);
}

static bool decode_i386(struct cursor code, struct plt_stub *stub)
{
	return decode_x86(code, stub, false) || decode_retpoline(code, stub, false);
}

static bool decode_aarch64(struct cursor code, struct plt_stub *stub)
{
	const uint8_t *start = code.at;
	code = little_endian(code);
	skip_word(&code, 0xd503245f); /* bti c */
	uint64_t page = (stub->address + (code.at - start)) & ~UINT64_C(0xfff);
	uint32_t adrp = cursor_u32(&code), load = cursor_u32(&code);
	if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
		return false;
	int64_t pages = sign_extend(bit_field(adrp, 5, 19) << 2 | bit_field(adrp, 29, 2), 21);
	stub->slot = page + pages * 4096 + bit_field(load, 10, 12) * 8;
	cursor_u32(&code);                 /* add */
	skip_word(&code, 0xd503219f);      /* autia1716 */
	if (!skip_word(&code, 0xd61f0220)) /* br x17 */
		return false;
	while (code.at - start < 24 && skip_word(&code, 0xd503201f)) /* nop */
		continue;
	stub->size = code.at - start;
	return true;
}

static uint32_t arm_immediate(uint32_t instruction)
{
	uint32_t value = instruction & 0xff, rotation = bit_field(instruction, 8, 4) * 2;
	return value >> rotation | value << (-rotation & 31);
}

static bool decode_arm(struct cursor code, struct plt_stub *stub)
{
	const uint8_t *start = code.at;
	code = little_endian(code);
	stub->is_thumb = skip_bytes(&code, "\x78\x47") && cursor_take(&code, 2); /* bx pc */
	uint32_t slot = stub->address + (code.at - start) + 8, instruction = cursor_u32(&code);
	if (instruction >> 12 != 0xe28fc) /* add ip, pc, #n */
		return false;
	do {
		slot += arm_immediate(instruction);
		instruction = cursor_u32(&code);
	} while (instruction >> 12 == 0xe28cc); /* add ip, ip, #n */
	if (instruction >> 12 != 0xe5bcf) /* ldr pc, [ip, #n]! */
		return false;
	skip_word(&code, 0xd4d4d4d4); /* lld's padding */
	stub->slot = slot + (instruction & 0xfff);
	stub->size = code.at - start;
	return true;
}

static bool decode_riscv(struct cursor code, struct plt_stub *stub)
{
	code = little_endian(code);
	uint32_t auipc = cursor_u32(&code), load = cursor_u32(&code);
	stub->slot = stub->address + (int32_t)(auipc & 0xfffff000) + sign_extend(load >> 20, 12);
	stub->size = 16;
	return (auipc & 0xfff) == 0xe17 && (load & 0xfefff) == 0xe2e03; /* both to t3; lw or ld */
}

/* Only the stubs of a program at a fixed address: the others go by a register of their caller's. */
static bool decode_ppc32(struct cursor code, struct plt_stub *stub)
{
	uint32_t lis = cursor_u32(&code), load = cursor_u32(&code);
	stub->slot = (uint32_t)((lis << 16) + (int16_t)load);
	stub->size = 16;
	return lis >> 16 == 0x3d60 && load >> 16 == 0x816b && skip_word(&code, 0x7d6903a6); /* mtctr */
}

static bool decode_s390x(struct cursor code, struct plt_stub *stub)
{
	if (!skip_bytes(&code, "\xc0\x10")) /* larl %r1 */
		return false;
	stub->slot = stub->address + sign_extend(cursor_u32(&code), 32) * 2;
	stub->size = 32;
	return !code.overrun;
}

const struct arch_plt x86_64_plt = {8, decode_x86_64};
const struct arch_plt i386_plt = {8, decode_i386};
const struct arch_plt aarch64_plt = {4, decode_aarch64};
const struct arch_plt arm_plt = {4, decode_arm};
const struct arch_plt riscv_plt = {16, decode_riscv};
const struct arch_plt ppc32_plt = {16, decode_ppc32};
const struct arch_plt s390x_plt = {32, decode_s390x};
