/*
 * usage: replay TARGET COPIES FILE...
 *
 * The targets without libFuzzer, for any compiler. Reads each file in every way, and then that many
 * copies of it that are cut or have bytes changed; always the same ones. The copy that ends the
 * program is the file "input" in the scratch folder, under $TMPDIR.
 */
#include "base/alloc.h"
#include "base/file.h"
#include "base/hash.h"
#include "fuzz/fuzz.h"

#include <stdio.h>

enum {
	SECONDS_ALLOWED = 60, /* for one run; then SIGALRM ends the program */
	LARGEST_INPUT = 1 << 24,
};

static uint64_t choose(uint64_t *state, uint64_t limit)
{
	return hash_word(hash_word(++*state)) % limit;
}

/* Sizes and counts do harm when they are zero, huge or a little off. */
static void change_bytes(uint64_t *state, uint8_t *data, size_t size)
{
	for (uint64_t left = 1 + choose(state, 8); left; left--) {
		size_t span = choose(state, 2) ? size : MIN(size, 2000), at = choose(state, span);
		at = choose(state, 2) ? at : size - 1 - at;
		uint64_t kind = choose(state, 5), width = 1 << choose(state, 4);
		if (kind < 2)
			memset(data + (at & -width), kind ? 0xff : 0, MIN(width, size - (at & -width)));
		else
			data[at] += kind == 2 ? choose(state, 256) : choose(state, 17) - 8;
	}
}

static void run_once(const struct fuzz_target *target, size_t way, struct bytes input)
{
	fuzz_write("input", input);
	alarm(SECONDS_ALLOWED);
	fuzz_run(target, way, input);
}

static void replay(const struct fuzz_target *target, struct bytes whole, size_t copies)
{
	size_t ways = fuzz_way_count(target);
	FUZZ_CHECK(ways > 0);
	for (size_t way = 0; way < ways; way++)
		run_once(target, way, whole);
	uint64_t state = whole.size << 32;
	for (size_t i = 0; whole.size && i < copies; i++) {
		bool is_cut = i % 3 == 0;
		size_t size = is_cut ? (i * whole.size + choose(&state, whole.size)) / copies : whole.size;
		AUTO_FREE uint8_t *copy = memcpy(xmalloc(size), whole.data, size);
		if (!is_cut)
			change_bytes(&state, copy, size);
		run_once(target, choose(&state, ways), (struct bytes){copy, size});
	}
}

int main(int count, char **words)
{
	const struct fuzz_target *target = fuzz_begin(count > 3 ? words[1] : NULL);
	for (int i = 3; i < count; i++) {
		AUTO(strbuf_free) struct strbuf content = {0};
		struct error *error = file_read(words[i], LARGEST_INPUT, &content);
		if (error)
			fuzz_fail(error->message);
		fprintf(stderr, "%s\n", words[i]);
		replay(target, (struct bytes){(uint8_t *)content.data, content.size},
		       strtoul(words[2], NULL, 10));
	}
	return 0;
}
