/* Branch kinds and targets of encodings that compiled C seldom holds, and decoding of noise. */
#include "arch/code.h"
#include "base/alloc.h"
#include "support/support.h"

enum {
	AT = 0x1000000
};

struct example {
	const char *text, *bytes;
	unsigned size;
	enum flow flow;
	bool conditional;
	uint64_t target;
};

/* The bytes are llvm-mc's. */
static void check(const struct arch_code *code, struct decoder decoder,
                  const struct example *examples, size_t count)
{
	for (const struct example *example = examples; example < examples + count; example++) {
		struct bytes bytes = {(const uint8_t *)example->bytes, example->size};
		struct decoded decoded;
		struct decoder fresh = decoder;
		if (!code->decode(&fresh, bytes, AT, &decoded) || decoded.size != example->size ||
		    decoded.flow != example->flow || decoded.conditional != example->conditional ||
		    decoded.target != example->target)
			fail_msg("%s is decoded wrongly", example->text);
		bytes.size--;
		assert_false(code->decode(&fresh, bytes, AT, &decoded));
	}
}

static void x86_64_encodings(void **state)
{
	(void)state;
	static const struct example examples[] = {
	    {"loop .-16", "\xe2\xee", 2, FLOW_JUMP, true, AT - 16},
	    {"jrcxz .+16", "\xe3\x0e", 2, FLOW_JUMP, true, AT + 16},
	    {"xbegin .+300", "\xc7\xf8\x26\x01\x00\x00", 6, FLOW_JUMP, true, AT + 300},
	    {"notrack jmp *%rax", "\x3e\xff\xe0", 3, FLOW_INDIRECT_JUMP, false, 0},
	    {"call *8(%rip)", "\xff\x15\x08\x00\x00\x00", 6, FLOW_INDIRECT_CALL, false, AT + 14},
	    {"ret $8", "\xc2\x08\x00", 3, FLOW_RETURN, false, 0},
	    {"iretq", "\x48\xcf", 2, FLOW_RETURN, false, 0},
	    {"ud2", "\x0f\x0b", 2, FLOW_TRAP, false, 0},
	    {"int $0x80", "\xcd\x80", 2, FLOW_SYSCALL, false, 0},
	    {"movl $1,8(%rip)", "\xc7\x05\x08\x00\x00\x00\x01\x00\x00\x00", 10, FLOW_NEXT, false,
	     AT + 18},
	    {"enter $8,$0", "\xc8\x08\x00\x00", 4, FLOW_NEXT, false, 0},
	    {"movabs 0x1122334455667788,%eax", "\xa1\x88\x77\x66\x55\x44\x33\x22\x11", 9, FLOW_NEXT,
	     false, 0},
	    {"testw $1,(%rax)", "\x66\xf7\x00\x01\x00", 5, FLOW_NEXT, false, 0},
	    {"extrq $1,$2,%xmm0", "\x66\x0f\x78\xc0\x02\x01", 6, FLOW_NEXT, false, 0},
	    {"vpternlogd $1,64(%rip),%zmm1,%zmm2", "\x62\xf3\x75\x48\x25\x15\x40\x00\x00\x00\x01", 11,
	     FLOW_NEXT, false, AT + 75},
	    {"vprotb $1,%xmm1,%xmm2", "\x8f\xe8\x78\xc0\xd1\x01", 6, FLOW_NEXT, false, 0},
	    {"vzeroupper", "\xc5\xf8\x77", 3, FLOW_NEXT, false, 0},
	    {"addq $1,%r16", "\xd5\x18\x83\xc0\x01", 5, FLOW_NEXT, false, 0},
	    {"addq $1000,%r16,%r17", "\x62\xfc\xf4\x10\x81\xc0\xe8\x03\x00\x00", 10, FLOW_NEXT, false,
	     0},
	};
	check(&x86_64_code, (struct decoder){0}, examples, ARRAY_COUNT(examples));
}

static void i386_encodings(void **state)
{
	(void)state;
	static const struct example examples[] = {
	    {"les (%eax),%ecx", "\xc4\x08", 2, FLOW_NEXT, false, 0},
	    {"vaddps %ymm0,%ymm1,%ymm2", "\xc5\xf4\x58\xd0", 4, FLOW_NEXT, false, 0},
	    {"movl 0x1234(%bx),%eax", "\x67\x8b\x87\x34\x12", 5, FLOW_NEXT, false, 0},
	    {"movl 0x1234,%ecx", "\x8b\x0d\x34\x12\x00\x00", 6, FLOW_NEXT, false, 0},
	    {"incl %eax", "\x40", 1, FLOW_NEXT, false, 0},
	    {"lcall $1,$2", "\x9a\x02\x00\x00\x00\x01\x00", 7, FLOW_INDIRECT_CALL, false, 0},
	    {"sysenter", "\x0f\x34", 2, FLOW_SYSCALL, false, 0},
	};
	check(&i386_code, (struct decoder){0}, examples, ARRAY_COUNT(examples));
}

static void aarch64_encodings(void **state)
{
	(void)state;
	static const struct example examples[] = {
	    {"bc.eq .-8", "\xd0\xff\xff\x54", 4, FLOW_JUMP, true, AT - 8},
	    {"b.al .+8", "\x4e\x00\x00\x54", 4, FLOW_JUMP, false, AT + 8},
	    {"tbnz x1,#40,.-32768", "\x01\x00\x44\xb7", 4, FLOW_JUMP, true, AT - 32768},
	    {"cbz w0,.+8", "\x40\x00\x00\x34", 4, FLOW_JUMP, true, AT + 8},
	    {"br x1", "\x20\x00\x1f\xd6", 4, FLOW_INDIRECT_JUMP, false, 0},
	    {"braa x1,x2", "\x22\x08\x1f\xd7", 4, FLOW_INDIRECT_JUMP, false, 0},
	    {"blr x1", "\x20\x00\x3f\xd6", 4, FLOW_INDIRECT_CALL, false, 0},
	    {"blraaz x1", "\x3f\x08\x3f\xd6", 4, FLOW_INDIRECT_CALL, false, 0},
	    {"retaa", "\xff\x0b\x5f\xd6", 4, FLOW_RETURN, false, 0},
	    {"retab", "\xff\x0f\x5f\xd6", 4, FLOW_RETURN, false, 0},
	    {"eret", "\xe0\x03\x9f\xd6", 4, FLOW_RETURN, false, 0},
	    {"brk #1", "\x20\x00\x20\xd4", 4, FLOW_TRAP, false, 0},
	    {"adr x0,.-3", "\xe0\xff\xff\x30", 4, FLOW_NEXT, false, AT - 3},
	    {"ldr q0,.+16", "\x80\x00\x00\x9c", 4, FLOW_NEXT, false, AT + 16},
	};
	check(&aarch64_code, (struct decoder){0}, examples, ARRAY_COUNT(examples));
}

static void arm_encodings(void **state)
{
	(void)state;
	static const struct example examples[] = {
	    {"bne #-16", "\xfc\xff\xff\x1a", 4, FLOW_JUMP, true, AT - 8},
	    {"blgt #8", "\x02\x00\x00\xcb", 4, FLOW_CALL, true, AT + 16},
	    {"bxeq lr", "\x1e\xff\x2f\x01", 4, FLOW_RETURN, true, 0},
	    {"bx r3", "\x13\xff\x2f\xe1", 4, FLOW_INDIRECT_JUMP, false, 0},
	    {"blx r3", "\x33\xff\x2f\xe1", 4, FLOW_INDIRECT_CALL, false, 0},
	    {"mov pc,lr", "\x0e\xf0\xa0\xe1", 4, FLOW_RETURN, false, 0},
	    {"pop {r4,pc}", "\x10\x80\xbd\xe8", 4, FLOW_RETURN, false, 0},
	    {"pop {pc}", "\x04\xf0\x9d\xe4", 4, FLOW_RETURN, false, 0},
	    {"ldr pc,[r1]", "\x00\xf0\x91\xe5", 4, FLOW_INDIRECT_JUMP, false, 0},
	    {"addls pc,pc,r0,lsl #2", "\x00\xf1\x8f\x90", 4, FLOW_INDIRECT_JUMP, true, 0},
	    {"ldr r0,[pc,#-4]", "\x04\x00\x1f\xe5", 4, FLOW_NEXT, false, AT + 4},
	    {"vldr d0,[pc,#8]", "\x02\x0b\x9f\xed", 4, FLOW_NEXT, false, AT + 16},
	    {"svc #0", "\x00\x00\x00\xef", 4, FLOW_SYSCALL, false, 0},
	    {"udf #1", "\xf1\x00\xf0\xe7", 4, FLOW_TRAP, false, 0},
	    {"mul r0,r1,r2", "\x91\x02\x00\xe0", 4, FLOW_NEXT, false, 0},
	    {"cmp r0,#1", "\x01\x00\x50\xe3", 4, FLOW_NEXT, false, 0},
	};
	check(&arm_code, (struct decoder){0}, examples, ARRAY_COUNT(examples));
}

static void thumb_encodings(void **state)
{
	(void)state;
	static const struct example examples[] = {
	    {"bne.w #-300004", "\x76\xf4\x0e\x8e", 4, FLOW_JUMP, true, AT - 300000},
	    {"b.w #4999996", "\xc4\xf0\x9e\xb5", 4, FLOW_JUMP, false, AT + 5000000},
	    {"cbnz r0,#96", "\x80\xbb", 2, FLOW_JUMP, true, AT + 100},
	    {"tbh [pc,r0,lsl #1]", "\xdf\xe8\x10\xf0", 4, FLOW_INDIRECT_JUMP, false, 0},
	    {"pop.w {r8,pc}", "\xbd\xe8\x00\x81", 4, FLOW_RETURN, false, 0},
	    {"mov pc,r2", "\x97\x46", 2, FLOW_INDIRECT_JUMP, false, 0},
	    {"ldrd r0,r1,[pc,#8]", "\xdf\xe9\x02\x01", 4, FLOW_NEXT, false, AT + 12},
	    {"udf.w #1", "\xf0\xf7\x01\xa0", 4, FLOW_TRAP, false, 0},
	    {"dmb ish", "\xbf\xf3\x5b\x8f", 4, FLOW_NEXT, false, 0},
	};
	check(&arm_code, (struct decoder){.thumb = true}, examples, ARRAY_COUNT(examples));
}

static void riscv32_encodings(void **state)
{
	(void)state;
	static const struct example examples[] = {
	    {"c.jal .-100", "\x71\x3f", 2, FLOW_CALL, false, AT - 100},
	    {"c.bnez a0,.-200", "\x05\xfd", 2, FLOW_JUMP, true, AT - 200},
	    {"bgeu a0,a1,.+4000", "\xe3\x70\xb5\x7a", 4, FLOW_JUMP, true, AT + 4000},
	    {"jal t0,.+70000", "\xef\x12\x01\x17", 4, FLOW_CALL, false, AT + 70000},
	    {"jr a0", "\x02\x85", 2, FLOW_INDIRECT_JUMP, false, 0},
	    {"jalr a0", "\x02\x95", 2, FLOW_INDIRECT_CALL, false, 0},
	    {"ret", "\x82\x80", 2, FLOW_RETURN, false, 0},
	    {"mret", "\x73\x00\x20\x30", 4, FLOW_RETURN, false, 0},
	    {"ebreak", "\x02\x90", 2, FLOW_TRAP, false, 0},
	};
	check(&riscv32_code, (struct decoder){0}, examples, ARRAY_COUNT(examples));
}

static void ppc64_encodings(void **state)
{
	(void)state;
	static const struct example examples[] = {
	    {"bdnz .-8", "\x42\x00\xff\xf8", 4, FLOW_JUMP, true, AT - 8},
	    {"ba 0x100", "\x48\x00\x01\x02", 4, FLOW_JUMP, false, 0x100},
	    {"beqlr", "\x4d\x82\x00\x20", 4, FLOW_RETURN, true, 0},
	    {"bctr", "\x4e\x80\x04\x20", 4, FLOW_INDIRECT_JUMP, false, 0},
	    {"bctrl", "\x4e\x80\x04\x21", 4, FLOW_INDIRECT_CALL, false, 0},
	    {"bnectrl", "\x4c\x82\x04\x21", 4, FLOW_INDIRECT_CALL, true, 0},
	    {"trap", "\x7f\xe0\x00\x08", 4, FLOW_TRAP, false, 0},
	    {"tdeqi 3,0", "\x08\x83\x00\x00", 4, FLOW_TRAP, true, 0},
	    {"scv 0", "\x44\x00\x00\x01", 4, FLOW_SYSCALL, false, 0},
	    {"pld 3,-8(0),1", "\x04\x13\xff\xff\xe4\x60\xff\xf8", 8, FLOW_NEXT, false, AT - 8},
	};
	check(&ppc64_code, (struct decoder){.big_endian = true}, examples, ARRAY_COUNT(examples));
}

static void s390x_encodings(void **state)
{
	(void)state;
	static const struct example examples[] = {
	    {"cgije %r1,0,.-8", "\xec\x18\xff\xfc\x00\x7c", 6, FLOW_JUMP, true, AT - 8},
	    {"brxle %r1,%r2,.+8", "\x85\x12\x00\x04", 4, FLOW_JUMP, true, AT + 8},
	    {"brcth %r1,.+8", "\xcc\x16\x00\x00\x00\x04", 6, FLOW_JUMP, true, AT + 8},
	    {"jg .+8", "\xc0\xf4\x00\x00\x00\x04", 6, FLOW_JUMP, false, AT + 8},
	    {"ber %r14", "\x07\x8e", 2, FLOW_RETURN, true, 0},
	    {"br %r1", "\x07\xf1", 2, FLOW_INDIRECT_JUMP, false, 0},
	    {"basr %r14,%r1", "\x0d\xe1", 2, FLOW_INDIRECT_CALL, false, 0},
	    {"basr %r1,0", "\x0d\x10", 2, FLOW_NEXT, false, 0},
	    {"bcr 14,0", "\x07\xe0", 2, FLOW_NEXT, false, 0},
	    {"bic 15,0(%r1)", "\xe3\xf0\x10\x00\x00\x47", 6, FLOW_INDIRECT_JUMP, false, 0},
	    {"lgrl %r1,.-8", "\xc4\x18\xff\xff\xff\xfc", 6, FLOW_NEXT, false, AT - 8},
	};
	check(&s390x_code, (struct decoder){0}, examples, ARRAY_COUNT(examples));
}

static void branches_in_an_it_block_are_conditional(void **state)
{
	(void)state;
	static const uint8_t code[] = {0x04, 0xbf, 0x00, 0x20,
	                               0x70, 0x47, 0x70, 0x47}; /* itt eq; mov; bx; bx */
	struct decoder decoder = {.thumb = true};
	for (size_t at = 0; at < sizeof code; at += 2) {
		struct decoded decoded;
		assert_true(arm_code.decode(&decoder, (struct bytes){code + at, 2}, AT + at, &decoded));
		assert_int_equal(decoded.flow, at < 4 ? FLOW_NEXT : FLOW_RETURN);
		assert_int_equal(decoded.conditional, at == 4);
	}
}

/* Decodes and follows all of the bytes, and returns the last instruction. */
static struct decoded sweep(const struct arch_code *code, struct decoder decoder,
                            struct bytes bytes)
{
	struct address_parts parts = {.function = bytes, .start = AT};
	struct decoded decoded = {0};
	for (size_t at = 0; at < bytes.size; at += decoded.size) {
		if (!code->decode(&decoder, (struct bytes){bytes.data + at, bytes.size - at}, AT + at,
		                  &decoded)) {
			decoded.size = code->alignment;
			continue;
		}
		assert_in_range(decoded.size, 1, MIN(bytes.size - at, (size_t)INSTRUCTION_SIZE_LIMIT));
		if (code->follow)
			code->follow(&parts, &decoder, AT + at, &decoded);
	}
	return decoded;
}

#define SWEEP(code, text) \
	sweep(&(code), (struct decoder){0}, (struct bytes){(const uint8_t *)(text), sizeof(text) - 1})

static void pairs_give_one_address(void **state)
{
	(void)state;
	/* auipc ra,0x1; jalr -16(ra) */
	struct decoded call = SWEEP(riscv64_code, "\x97\x10\x00\x00\xe7\x80\x00\xff");
	assert_int_equal(call.flow, FLOW_CALL);
	assert_int_equal(call.target, AT + 0x1000 - 16);
	/* adrp x1,+0x1000; ldr x0,[x1,#24] */
	assert_int_equal(SWEEP(aarch64_code, "\x01\x00\x00\xb0\x20\x0c\x40\xf9").target, AT + 0x1018);
	/* The same, after x1 is lost to a mov, and to a call. */
	assert_false(SWEEP(aarch64_code, "\x01\x00\x00\xb0\xe1\x03\x02\xaa\x20\x0c\x40\xf9").reference);
	assert_false(SWEEP(aarch64_code, "\x01\x00\x00\xb0\x10\x00\x00\x94\x20\x0c\x40\xf9").reference);
}

static void noise_is_never_read_past_its_end(void **state)
{
	(void)state;
	static const struct arch_code *const codes[] = {&x86_64_code, &i386_code,    &aarch64_code,
	                                                &arm_code,    &riscv64_code, &riscv32_code,
	                                                &ppc64_code,  &ppc32_code,   &s390x_code};
	struct generator generator = {1};
	for (int round = 0; round < 100000; round++) {
		size_t size = 1 + random_below(&generator, 24);
		AUTO_FREE uint8_t *noise = xmalloc(size);
		for (size_t i = 0; i < size; i++)
			noise[i] = random_word(&generator);
		struct decoder decoder = {.big_endian = round & 1, .thumb = round & 2};
		sweep(codes[round % ARRAY_COUNT(codes)], decoder, (struct bytes){noise, size});
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
	    cmocka_unit_test(x86_64_encodings),
	    cmocka_unit_test(i386_encodings),
	    cmocka_unit_test(aarch64_encodings),
	    cmocka_unit_test(arm_encodings),
	    cmocka_unit_test(thumb_encodings),
	    cmocka_unit_test(riscv32_encodings),
	    cmocka_unit_test(ppc64_encodings),
	    cmocka_unit_test(s390x_encodings),
	    cmocka_unit_test(branches_in_an_it_block_are_conditional),
	    cmocka_unit_test(pairs_give_one_address),
	    cmocka_unit_test(noise_is_never_read_past_its_end),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
