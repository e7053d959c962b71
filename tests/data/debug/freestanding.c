/* Needs no library, so that it builds for any architecture and as a kernel module would. */
static inline __attribute__((always_inline)) unsigned rotate(unsigned value, unsigned by)
{
	return value << (by & 31) | value >> (-by & 31);
}

static inline __attribute__((always_inline)) unsigned stir(const volatile unsigned *words, int count)
{
	unsigned hash = 17;
	for (int i = 0; i < count; i++)
		hash = rotate(hash ^ words[i], words[0]) + 5;
	return hash;
}

struct packet {
	char kind;
	unsigned urgent : 1, hops : 11;
	unsigned words[4];
} packet;

unsigned digest(int count)
{
	return stir(packet.words, count) ^ rotate(packet.hops, count);
}

__attribute__((section(".text.rare"))) unsigned _start(int count)
{
	return count > 3 ? stir(packet.words + 1, count) : rotate(packet.words[2], packet.kind);
}
