/* A small virtual machine, for docs/feedback.md. It takes a number of rounds. */
#include <stdio.h>
#include <stdlib.h>

enum operation { ADD, XOR, MULTIPLY, DIVIDE, SHIFT, ROTATE, COUNT_BITS, SKIP };

enum { LENGTH = 1000, TURNS = 100 };

struct instruction {
	enum operation operation;
	unsigned target, source;
};

static unsigned state = 1;

static unsigned draw(unsigned limit)
{
	state = state * 1103515245 + 12345;
	return (state >> 16) % limit;
}

/* Nothing in the source says that nearly all instructions add. */
unsigned apply(enum operation operation, unsigned a, unsigned b)
{
	switch (operation) {
	case ADD:
		return a + b;
	case XOR:
		return a ^ b;
	case MULTIPLY:
		return a * (b | 1);
	case DIVIDE:
		if (!b)
			fprintf(stderr, "%u is divided by zero\n", a);
		return b ? a / b + a % b : a;
	case SHIFT:
		return a << b % 32 | 1;
	case ROTATE:
		return a << b % 32 | a >> -b % 32;
	case COUNT_BITS:
		for (; b; b &= b - 1)
			a++;
		return a;
	default:
		return a;
	}
}

int main(int count, char **words)
{
	static struct instruction program[LENGTH];
	unsigned registers[8] = {1, 2, 3, 4, 5, 6, 7, 8};
	for (int i = 0; i < LENGTH; i++) {
		program[i].operation = draw(50) ? ADD : draw(SKIP + 1);
		program[i].target = draw(8);
		program[i].source = draw(8);
	}
	for (long turn = (count > 1 ? atol(words[1]) : 1) * TURNS; turn > 0; turn--)
		for (const struct instruction *at = program; at < program + LENGTH; at++)
			registers[at->target] =
			    apply(at->operation, registers[at->target], registers[at->source] | 1);
	printf("%u\n", registers[0]);
	return 0;
}
