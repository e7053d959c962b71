#include "image/elf/deflate.h"

#include "base/alloc.h"
#include "base/cursor.h"

enum {
	LITERALS = 256,
	END_OF_BLOCK = 256,
	FIRST_LENGTH = 257,
	LENGTH_CODES = 29,
	DISTANCE_CODES = 30,
	MOST_CODES = 288,
	MOST_DISTANCE_CODES = 32,
	HEADER_CODES = 19,
	LONGEST_CODE = 15,
	LONGEST_MATCH = 258,

	TABLE_BITS = 10,
	STEP_BITS = 11,
	STEP_LENGTH = 16,                           /* each step copies this many symbols */
	SLACK = LONGEST_MATCH + 4 * STEP_LENGTH,    /* what one round of the loop may write */
	BEFORE_CONTENT = LITERALS + DEFLATE_WINDOW, /* symbols that stand for themselves */
};

enum block_type {
	BLOCK_STORED,
	BLOCK_FIXED,
	BLOCK_DYNAMIC,
};

/* A canonical Huffman code. */
struct code {
	uint16_t first[LONGEST_CODE + 2]; /* by length: where its symbols start in `sorted` */
	uint16_t sorted[MOST_CODES];
	uint16_t words[MOST_CODES];      /* by symbol, with the first bit lowest */
	uint16_t table[1 << TABLE_BITS]; /* symbol << 4 | length; 0 for a longer word */
};

/*
 * A step is a literal, or a short match with its distance's code. Both are a copy, so the loop has
 * no branch on which comes next; the processor would guess that wrong for every third symbol.
 */
struct step {
	uint8_t code_bits, length;
	int16_t is_match; /* all ones or 0 */
	uint16_t extra_mask, distance;
};

struct deflate_decoder {
	struct bytes stream;
	struct code lengths, distances;
	/* How many bits each takes, or 0 for no step. It stands apart, as the next step waits for it.
	 */
	uint8_t step_bits[1 << STEP_BITS];
	struct step steps[1 << STEP_BITS];
	uint8_t bytes[BEFORE_CONTENT]; /* by symbol */
	uint16_t *symbols;
	size_t capacity;
};

/* Past the end of the stream it reads zeros. */
struct reader {
	struct bytes stream;
	size_t next;
	uint64_t bits;
	unsigned count;
};

static uint64_t last_word(struct bytes stream, size_t offset)
{
	uint64_t word = 0;
	for (size_t i = stream.size; i > offset; i--)
		word = word << 8 | stream.data[i - 1];
	return word;
}

static inline uint64_t word_at(struct bytes stream, size_t offset)
{
	return LIKELY(offset + 8 <= stream.size) ? load_u64(stream.data + offset, HOST_IS_BIG_ENDIAN)
	                                         : last_word(stream, offset);
}

/* Returns at least 57 bits. */
static inline uint64_t bits_at(struct bytes stream, uint64_t bit)
{
	return word_at(stream, bit / 8) >> bit % 8;
}

/* Leaves at least 56 bits. */
static inline void refill(struct reader *reader)
{
	reader->bits |= word_at(reader->stream, reader->next) << reader->count;
	reader->next += (63 - reader->count) / 8;
	reader->count |= 56;
}

static inline unsigned take(struct reader *reader, unsigned count)
{
	unsigned value = reader->bits & (BIT(count) - 1);
	reader->bits >>= count;
	reader->count -= count;
	return value;
}

static inline struct reader reader_at(struct bytes stream, uint64_t bit)
{
	struct reader reader = {stream, .next = bit / 8};
	refill(&reader);
	take(&reader, bit % 8);
	return reader;
}

static inline uint64_t position(const struct reader *reader)
{
	return (uint64_t)reader->next * 8 - reader->count;
}

static unsigned reversed(unsigned word, unsigned length)
{
	word = (word & 0x5555) << 1 | (word >> 1 & 0x5555);
	word = (word & 0x3333) << 2 | (word >> 2 & 0x3333);
	word = (word & 0x0f0f) << 4 | (word >> 4 & 0x0f0f);
	return __builtin_bswap16(word) >> (16 - length);
}

/* Returns false unless the words use up all bits, or there is at most one. */
static bool code_build(struct code *code, const uint8_t *lengths, unsigned count)
{
	uint16_t next[LONGEST_CODE + 1] = {0};
	for (unsigned symbol = 0; symbol < count; symbol++)
		next[lengths[symbol]]++;
	unsigned used = 0, placed = 0;
	for (unsigned length = 1; length <= LONGEST_CODE; length++) {
		used = used * 2 + next[length];
		code->first[length] = placed;
		placed += next[length];
		next[length] = code->first[length];
	}
	code->first[LONGEST_CODE + 1] = placed;
	if (used != BIT(LONGEST_CODE) && placed > 1)
		return false;
	for (unsigned symbol = 0; symbol < count; symbol++)
		if (lengths[symbol])
			code->sorted[next[lengths[symbol]]++] = symbol;
	code->table[0] = 0;
	for (unsigned length = 1, word = 0; length <= LONGEST_CODE; length++, word *= 2) {
		if (length <= TABLE_BITS)
			memcpy(code->table + BIT(length - 1), code->table, sizeof *code->table << (length - 1));
		for (unsigned i = code->first[length]; i < code->first[length + 1]; i++) {
			unsigned symbol = code->sorted[i];
			code->words[symbol] = reversed(word++, length);
			if (length <= TABLE_BITS)
				code->table[code->words[symbol]] = symbol << 4 | length;
		}
	}
	return true;
}

/* Returns an entry like those of the table. Its symbol is MOST_CODES if the bits are no word. */
static unsigned find_long_word(const struct code *code, uint64_t bits)
{
	unsigned word = reversed(bits & 0xffff, 16);
	for (unsigned length = 1, lowest = 0; length <= LONGEST_CODE; length++) {
		unsigned count = code->first[length + 1] - code->first[length];
		unsigned index = (word >> (16 - length)) - lowest;
		if (index < count)
			return code->sorted[code->first[length] + index] << 4 | length;
		lowest = (lowest + count) * 2;
	}
	return MOST_CODES << 4;
}

static inline unsigned read_symbol(struct reader *reader, const struct code *code)
{
	unsigned entry = code->table[reader->bits % BIT(TABLE_BITS)];
	if (UNLIKELY(!entry))
		entry = find_long_word(code, reader->bits);
	take(reader, entry % 16);
	return entry / 16;
}

/* The values that a length or distance code stands for. */
struct values {
	uint16_t first, extra_bits;
};

static const struct values length_values[LENGTH_CODES] = {
    {3, 0},  {4, 0},  {5, 0},  {6, 0},   {7, 0},   {8, 0},   {9, 0},   {10, 0},  {11, 1}, {13, 1},
    {15, 1}, {17, 1}, {19, 2}, {23, 2},  {27, 2},  {31, 2},  {35, 3},  {43, 3},  {51, 3}, {59, 3},
    {67, 4}, {83, 4}, {99, 4}, {115, 4}, {131, 5}, {163, 5}, {195, 5}, {227, 5}, {258, 0}};

static const struct values distance_values[DISTANCE_CODES] = {
    {1, 0},     {2, 0},     {3, 0},     {4, 0},      {5, 1},      {7, 1},
    {9, 2},     {13, 2},    {17, 3},    {25, 3},     {33, 4},     {49, 4},
    {65, 5},    {97, 5},    {129, 6},   {193, 6},    {257, 7},    {385, 7},
    {513, 8},   {769, 8},   {1025, 9},  {1537, 9},   {2049, 10},  {3073, 10},
    {4097, 11}, {6145, 11}, {8193, 12}, {12289, 12}, {16385, 13}, {24577, 13}};

/* Both codes come from one list of lengths. */
static bool build_codes(struct deflate_decoder *decoder, const uint8_t *lengths,
                        unsigned length_count, unsigned distance_count)
{
	return lengths[END_OF_BLOCK] && code_build(&decoder->lengths, lengths, length_count) &&
	       code_build(&decoder->distances, lengths + length_count, distance_count);
}

static bool use_fixed_codes(struct deflate_decoder *decoder)
{
	uint8_t lengths[MOST_CODES + MOST_DISTANCE_CODES];
	for (unsigned i = 0; i < sizeof lengths; i++)
		lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < MOST_CODES ? 8 : 5;
	return build_codes(decoder, lengths, MOST_CODES, MOST_DISTANCE_CODES);
}

static bool read_codes(struct deflate_decoder *decoder, struct reader *reader)
{
	static const uint8_t order[HEADER_CODES] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
	                                            11, 4,  12, 3, 13, 2, 14, 1, 15};
	/* The symbols from 16 on repeat the last length, a few zeros or many. */
	static const struct values repeats[] = {{3, 2}, {3, 3}, {11, 7}};
	unsigned length_count = FIRST_LENGTH + take(reader, 5), distance_count = 1 + take(reader, 5);
	unsigned header_count = 4 + take(reader, 4), total = length_count + distance_count;
	uint8_t lengths[MOST_CODES + MOST_DISTANCE_CODES] = {0};
	for (unsigned i = 0; i < header_count; i++) {
		refill(reader);
		lengths[order[i]] = take(reader, 3);
	}
	if (!code_build(&decoder->lengths, lengths, HEADER_CODES))
		return false;
	for (unsigned done = 0; done < total;) {
		refill(reader);
		unsigned symbol = read_symbol(reader, &decoder->lengths);
		if (symbol <= LONGEST_CODE) {
			lengths[done++] = symbol;
			continue;
		}
		if (symbol >= HEADER_CODES || (symbol == 16 && !done))
			return false;
		unsigned count = repeats[symbol - 16].first + take(reader, repeats[symbol - 16].extra_bits);
		if (count > total - done)
			return false;
		memset(lengths + done, symbol == 16 ? lengths[done - 1] : 0, count);
		done += count;
	}
	return build_codes(decoder, lengths, length_count, distance_count);
}

/* Adds the steps of `total` bits that start with a length's `word` of `bits`. */
static void add_matches(struct deflate_decoder *decoder, unsigned length, unsigned word,
                        unsigned bits, unsigned total)
{
	const struct code *code = &decoder->distances;
	for (unsigned i = code->first[total - bits]; i < code->first[total - bits + 1]; i++) {
		unsigned symbol = code->sorted[i];
		if (symbol >= DISTANCE_CODES || distance_values[symbol].first < length)
			continue;
		struct values distance = distance_values[symbol];
		unsigned index = code->words[symbol] << bits | word;
		decoder->step_bits[index] = total + distance.extra_bits;
		decoder->steps[index] =
		    (struct step){total, length, -1, BIT(distance.extra_bits) - 1, distance.first};
	}
}

/* The table doubles for each bit, so a step is written once however short it is. */
static void build_steps(struct deflate_decoder *decoder)
{
	const struct code *code = &decoder->lengths;
	struct step *steps = decoder->steps;
	struct short_length {
		unsigned length, word, bits;
	} lengths[STEP_LENGTH];
	unsigned count = 0;
	decoder->step_bits[0] = 0;
	for (unsigned total = 1; total <= STEP_BITS; total++) {
		memcpy(steps + BIT(total - 1), steps, sizeof *steps << (total - 1));
		memcpy(decoder->step_bits + BIT(total - 1), decoder->step_bits, BIT(total - 1));
		for (const struct short_length *known = lengths; known < lengths + count; known++)
			if (known->bits < total)
				add_matches(decoder, known->length, known->word, known->bits, total);
		for (unsigned i = code->first[total]; i < code->first[total + 1]; i++) {
			unsigned symbol = code->sorted[i], word = code->words[symbol];
			if (symbol < LITERALS) {
				decoder->step_bits[word] = total;
				steps[word] = (struct step){.length = 1, .distance = BEFORE_CONTENT - symbol};
			}
			if (symbol - FIRST_LENGTH >= LENGTH_CODES)
				continue;
			struct values values = length_values[symbol - FIRST_LENGTH];
			for (unsigned extra = 0;
			     !(extra >> values.extra_bits) && values.first + extra <= STEP_LENGTH; extra++)
				lengths[count++] = (struct short_length){
				    values.first + extra, extra << total | word, total + values.extra_bits};
		}
	}
}

static inline void copy_step(uint16_t *to, const uint16_t *from)
{
	typedef uint16_t half __attribute__((vector_size(STEP_LENGTH), aligned(2), may_alias));
	half low = ((const half *)from)[0], high = ((const half *)from)[1];
	((half *)to)[0] = low;
	((half *)to)[1] = high;
}

static inline bool take_step(const struct deflate_decoder *decoder, struct reader *reader,
                             size_t index, uint16_t *content, size_t *size)
{
	unsigned bits = decoder->step_bits[index];
	if (UNLIKELY(!bits))
		return false;
	const struct step *step = &decoder->steps[index];
	size_t distance = step->distance + (reader->bits >> step->code_bits & step->extra_mask);
	size_t length = step->length;
	const uint16_t *from = content + (*size & (size_t)(ptrdiff_t)step->is_match) - distance;
	take(reader, bits);
	copy_step(content + *size, from);
	*size += length;
	return true;
}

static inline void copy_match(uint16_t *to, unsigned length, unsigned distance)
{
	const uint16_t *from = to - distance, *end = to + length;
	if (distance >= STEP_LENGTH)
		for (; to < end; to += STEP_LENGTH, from += STEP_LENGTH)
			copy_step(to, from);
	else
		while (to < end)
			*to++ = *from++;
}

/* Returns where the content starts. */
static uint16_t *make_room(struct deflate_decoder *decoder, size_t size)
{
	if (size > decoder->capacity || !decoder->symbols) {
		bool is_new = !decoder->symbols;
		decoder->capacity = size * 2;
		decoder->symbols = xreallocarray(
		    decoder->symbols, BEFORE_CONTENT + decoder->capacity + SLACK, sizeof *decoder->symbols);
		for (unsigned i = 0; is_new && i < BEFORE_CONTENT; i++)
			decoder->symbols[i] = i;
	}
	return decoder->symbols + BEFORE_CONTENT;
}

enum progress {
	BLOCK_CORRUPT,
	BLOCK_ENDED,
	BLOCK_GOES_ON,
};

/* Stops once the run is larger than `room`. */
static enum progress decode_symbols(struct deflate_decoder *decoder, struct deflate_run *run,
                                    size_t room)
{
	struct reader reader = reader_at(decoder->stream, run->end_bit);
	uint16_t *content = make_room(decoder, room);
	size_t size = run->size;
	enum progress progress = BLOCK_GOES_ON;
	while (size <= room) {
		/* A refill leaves 64 true bits and a round takes 48, so this need not wait for the next. */
		size_t index = reader.bits % BIT(STEP_BITS);
		refill(&reader);
		if (take_step(decoder, &reader, index, content, &size) &&
		    take_step(decoder, &reader, reader.bits % BIT(STEP_BITS), content, &size))
			continue;
		refill(&reader);
		unsigned symbol = read_symbol(&reader, &decoder->lengths);
		if (symbol < LITERALS) {
			content[size++] = symbol;
			continue;
		}
		if (symbol - FIRST_LENGTH >= LENGTH_CODES) {
			progress = symbol == END_OF_BLOCK ? BLOCK_ENDED : BLOCK_CORRUPT;
			break;
		}
		struct values values = length_values[symbol - FIRST_LENGTH];
		unsigned length = values.first + take(&reader, values.extra_bits);
		symbol = read_symbol(&reader, &decoder->distances);
		if (symbol >= DISTANCE_CODES) {
			progress = BLOCK_CORRUPT;
			break;
		}
		values = distance_values[symbol];
		copy_match(content + size, length, values.first + take(&reader, values.extra_bits));
		size += length;
	}
	run->size = size;
	run->end_bit = position(&reader);
	return progress;
}

static bool add_stored_block(struct deflate_decoder *decoder, struct deflate_run *run)
{
	struct cursor cursor = cursor_over(decoder->stream, HOST_IS_BIG_ENDIAN);
	cursor_take(&cursor, (run->end_bit + 7) / 8);
	uint16_t size = cursor_u16(&cursor), inverse = cursor_u16(&cursor);
	const uint8_t *bytes = cursor_take(&cursor, size);
	if (cursor.overrun || (size ^ inverse) != UINT16_MAX)
		return false;
	uint16_t *content = make_room(decoder, run->size + size);
	for (unsigned i = 0; i < size; i++)
		content[run->size++] = bytes[i];
	run->end_bit = (uint64_t)(cursor.at - decoder->stream.data) * 8;
	return true;
}

bool deflate_add_block(struct deflate_decoder *decoder, struct deflate_run *run, size_t most)
{
	struct reader reader = reader_at(decoder->stream, run->end_bit);
	run->is_last = take(&reader, 1);
	unsigned type = take(&reader, 2);
	if (type == BLOCK_FIXED     ? !use_fixed_codes(decoder)
	    : type == BLOCK_DYNAMIC ? !read_codes(decoder, &reader)
	                            : type != BLOCK_STORED)
		return false;
	run->end_bit = position(&reader);
	if (type == BLOCK_STORED)
		return add_stored_block(decoder, run) && run->size <= most;
	build_steps(decoder);
	enum progress progress = BLOCK_GOES_ON;
	while (progress == BLOCK_GOES_ON) {
		progress = decode_symbols(decoder, run, run->size + DEFLATE_WINDOW);
		if (run->size > most || run->end_bit > (uint64_t)decoder->stream.size * 8)
			return false;
	}
	return progress == BLOCK_ENDED;
}

struct deflate_run deflate_start(uint64_t bit)
{
	return (struct deflate_run){bit, bit, 0, false};
}

bool deflate_block_is_findable(struct bytes stream, uint64_t bit)
{
	return bits_at(stream, bit) % 8 == BLOCK_DYNAMIC << 1;
}

/* This quick test turns down all but one in a hundred of the places that start well. */
static bool has_complete_header_code(struct bytes stream, uint64_t bit)
{
	unsigned count = 4 + bit_field(bits_at(stream, bit), 13, 4), used = 0;
	uint64_t lengths = bit_field(bits_at(stream, bit + 17), 0, 3 * count);
	static const uint8_t shares[] = {0, 64, 32, 16, 8, 4, 2, 1};
#pragma GCC unroll 19
	for (unsigned i = 0; i < HEADER_CODES; i++)
		used += shares[lengths >> 3 * i & 7];
	return used == 128;
}

uint64_t deflate_find_block(struct deflate_decoder *decoder, uint64_t first, uint64_t end)
{
	enum {
		AT_ONCE = 48
	};
	for (; first < end; first += AT_ONCE) {
		uint64_t bits = bits_at(decoder->stream, first);
		uint64_t starts = bit_field(~bits & ~bits >> 1 & bits >> 2, 0, MIN(AT_ONCE, end - first));
		for (; starts; starts &= starts - 1) {
			uint64_t bit = first + __builtin_ctzll(starts);
			if (!has_complete_header_code(decoder->stream, bit))
				continue;
			struct reader reader = reader_at(decoder->stream, bit + 3);
			if (read_codes(decoder, &reader))
				return bit;
		}
	}
	return end;
}

void deflate_set_window(struct deflate_decoder *decoder, const uint8_t *window)
{
	memcpy(decoder->bytes + LITERALS, window, DEFLATE_WINDOW);
}

void deflate_copy(const struct deflate_decoder *decoder, size_t offset, size_t size, uint8_t *to)
{
	enum {
		GROUP = 32
	};
	const uint16_t *restrict from = decoder->symbols + BEFORE_CONTENT + offset;
	/* Some way into a run, most groups have only bytes, and the compiler vectorizes their loops. */
	for (; size >= GROUP; size -= GROUP, from += GROUP, to += GROUP) {
		uint8_t group[GROUP];
		uint16_t all = 0;
		for (unsigned i = 0; i < GROUP; i++) {
			all |= from[i];
			group[i] = from[i];
		}
		memcpy(to, group, GROUP);
		if (all >= LITERALS)
#pragma GCC unroll 8
			for (unsigned i = 0; i < GROUP; i++)
				to[i] = decoder->bytes[from[i]];
	}
	while (size--)
		*to++ = decoder->bytes[*from++];
}

struct deflate_decoder *deflate_decoder_new(struct bytes stream)
{
	struct deflate_decoder *decoder = NEW(struct deflate_decoder);
	decoder->stream = stream;
	for (unsigned i = 0; i < LITERALS; i++)
		decoder->bytes[i] = i;
	make_room(decoder, DEFLATE_WINDOW);
	return decoder;
}

void deflate_decoder_free(struct deflate_decoder *decoder)
{
	if (decoder)
		free(decoder->symbols);
	free(decoder);
}
