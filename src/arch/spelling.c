#include "arch/spelling.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

char *operands_replace(struct spelling *spelling, char *at, size_t size, const char *text)
{
	size_t length = strlen(text), rest = strlen(at + size) + 1;
	if (at - spelling->operands + length + rest > OPERANDS_SIZE)
		return at + size;
	memmove(at + length, at + size, rest);
	return mempcpy(at, text, length);
}

char *operands_make_hex(struct spelling *spelling, char *at, unsigned bits)
{
	char *end, hex[sizeof "0x" + 16];
	uint64_t value = strtoull(at, &end, 0);
	if (end == at)
		return at;
	snprintf(hex, sizeof hex, "0x%" PRIx64, bit_field(value, 0, bits));
	return operands_replace(spelling, at, end - at, hex);
}

void operands_drop_target(struct spelling *spelling)
{
	char *comma = strrchr(spelling->operands, ',');
	*(comma ? comma + 1 + (comma[1] == ' ') : spelling->operands) = 0;
	spelling->text.ends_with_target = true;
}

void operands_tighten(struct spelling *spelling)
{
	char *to = spelling->operands;
	for (const char *from = to; *from; from++)
		if (*from != ' ' || to == spelling->operands || to[-1] != ',')
			*to++ = *from;
	*to = 0;
}
