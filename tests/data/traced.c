/* A small run with every kind of branch, for instruction traces. Needs no C library. */
#define KEEP __attribute__((noinline))

#ifndef ROUNDS
#define ROUNDS 2
#endif

enum {
	ITEMS = 40
};

static unsigned state = 12345;
static unsigned items[ITEMS] = {1};

static inline __attribute__((always_inline)) void enter_kernel(long for_a64, long for_32_bits,
                                                               long for_x86_64)
{
#if defined __x86_64__
	__asm__ volatile("syscall" : "+a"(for_x86_64) : "D"(0) : "rcx", "r11", "memory");
#elif defined __i386__
	__asm__ volatile("int $0x80" : "+a"(for_32_bits) : "b"(0) : "memory");
#else
#ifdef __aarch64__
	register long number __asm__("x8") = for_a64, argument __asm__("x0") = 0;
#else
	register long number __asm__("r7") = for_32_bits, argument __asm__("r0") = 0;
#endif
	__asm__ volatile("svc #0" : "+r"(argument) : "r"(number) : "memory");
#endif
}

KEEP static unsigned draw(void)
{
	state = state * 1103515245 + 12345;
	return state >> 16;
}

KEEP static int by_value(unsigned a, unsigned b)
{
	return a < b;
}

KEEP static int by_bits(unsigned a, unsigned b)
{
	for (; a && b; b &= b - 1)
		a &= a - 1;
	return b != 0;
}

#ifdef __thumb__
__attribute__((target("arm")))
#endif
KEEP static void
sort(int (*is_before)(unsigned, unsigned))
{
	for (int i = 1; i < ITEMS; i++) {
		unsigned item = items[i];
		int at = i;
		for (; at && is_before(item, items[at - 1]); at--)
			items[at] = items[at - 1];
		items[at] = item;
	}
}

KEEP static unsigned hailstone(unsigned n, unsigned limit)
{
	if (n == 1 || !limit)
		return draw();
	unsigned rest = hailstone(n & 1 ? 3 * n + 1 : n / 2, limit - 1);
	return rest ^ rest >> 3;
}

KEEP static unsigned interpret(unsigned value)
{
	for (int step = 0; step < 100; step++) {
		switch (draw() & 7) {
		case 0:
			value += draw();
			break;
		case 1:
			value ^= hailstone(value & 63, 25);
			break;
		case 2:
#if defined __arm__ || defined __aarch64__
			__asm__ volatile("isb");
#endif
			break;
		case 3:
			value *= 5;
			break;
		case 4:
			enter_kernel(172, 20, 39); /* getpid */
			break;
		case 5:
			items[0] = value;
			break;
		}
	}
	return value;
}

#ifdef __aarch64__
/* Never runs; a trace can pretend that exceptions go here. */
__asm__(".text\n.type handler, %function\nhandler: nop\nnop\neret\n.size handler, . - handler");
#elif defined __x86_64__ || defined __i386__
__asm__(".text\n.type handler, @function\nhandler: iret\n.size handler, . - handler");
#endif

void _start(void)
{
	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < ITEMS; i++)
			items[i] = draw();
		sort(round & 1 ? by_value : by_bits);
		state += interpret(items[3]);
	}
	enter_kernel(93, 1, 60); /* exit */
}
