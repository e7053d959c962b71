/* Branch kinds and targets of encodings that compiled C seldom holds, and decoding of noise. */
#include "arch/code.h"
#include "base/alloc.h"
#include "support/support.h"

#include <elf.h>

enum {
	AT = 0x10000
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

@TESTS @ static void branches_in_an_it_block_are_conditional(void **state)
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
		@LIST @cmocka_unit_test(branches_in_an_it_block_are_conditional),
		cmocka_unit_test(pairs_give_one_address),
		cmocka_unit_test(noise_is_never_read_past_its_end),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
