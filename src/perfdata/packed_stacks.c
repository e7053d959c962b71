#include "perfdata/packed_stacks.h"

#include "arch/registers.h"
#include "base/hash.h"
#include "perfdata/opening.h"

enum {
	/* Blocks begin at multiples of this in the thread's memory, wherever its stack pointer is. */
	BLOCK_SIZE = 256,
	LARGEST_OVERHEAD = 2048,
};

/* After this come the place of each block, counted from its end, and then the new blocks. */
struct packed_header {
	uint16_t size;       /* of what follows */
	uint16_t stack_size; /* the part that the kernel filled */
	uint32_t skew;       /* what the first block lacks */
};

static uint32_t skew_of(const struct arch *arch, const struct sample_registers *recorded)
{
	uint64_t pointer = 0;
	if (arch) {
		const struct arch_registers *registers =
		    arch_of_process(arch, recorded->abi == REGISTERS_64)->registers;
		uint8_t slot = registers->stack_slot;
		sample_register(recorded, registers->perf_numbers ? registers->perf_numbers[slot] : slot,
		                &pointer);
	}
	return pointer % BLOCK_SIZE;
}

static size_t block_count(struct packed_header header)
{
	return ((size_t)header.skew + header.stack_size + BLOCK_SIZE - 1) / BLOCK_SIZE;
}

static size_t block_end(struct packed_header header, size_t block)
{
	return MIN((block + 1) * BLOCK_SIZE - header.skew, header.stack_size);
}

/* A weak hash will do, since a collision only costs room. */
static inline uint32_t hash_block(const uint8_t *block, size_t size)
{
	uint64_t sum = size;
#pragma GCC unroll 32
	for (size_t at = 0; at + 8 <= size; at += 8)
		sum += load_u64(block + at, false);
	return hash_step(0, sum) >> (64 - SEEN_BLOCK_BITS);
}

/* `begin` is where the record starts in `out`. */
static void pack_stack(struct stack_packer *packer, size_t begin, struct strbuf *out)
{
	const struct sample *sample = &packer->reader.sample;
	struct packed_header header = {
	    .stack_size = sample->user_stack.size,
	    .skew = skew_of(packer->reader.recording->arch, &sample->user_registers)};
	size_t count = block_count(header), places = out->size + sizeof header;
	strbuf_extend(out, sizeof header + 4 * count);
	size_t fresh = out->size;
	for (size_t i = 0, at = 0; i < count; at = block_end(header, i++)) {
		const uint8_t *block = sample->user_stack.data + at;
		size_t size = block_end(header, i) - at;
		uint32_t *seen = &packer->seen[size == BLOCK_SIZE ? hash_block(block, BLOCK_SIZE)
		                                                  : hash_block(block, size)];
		bool is_written = *seen + size <= (*seen < fresh ? begin : out->size);
		if (!is_written || memcmp(out->data + *seen, block, size) != 0) {
			*seen = out->size;
			strbuf_add(out, block, size);
		}
		memcpy(out->data + places + 4 * i, &(int32_t){(int32_t)(*seen - places)}, 4);
	}
	strbuf_repeat(out, 0, (ptrdiff_t)((places - out->size) % 8));
	header.size = out->size - places;
	memcpy(out->data + places - sizeof header, &header, sizeof header);
}

bool pack_record(struct stack_packer *packer, const struct record *record, struct strbuf *out)
{
	const struct recording *recording = packer->reader.recording;
	const struct sample *sample = &packer->reader.sample;
	const uint8_t *start = record->body.data - RECORD_HEADER_SIZE;
	const uint8_t *end = record->payload.data + record->payload.size;
	if (record->body.size < BLOCK_SIZE || !sample_parse_quietly(&packer->reader, record) ||
	    !event_samples(&recording->events.items[sample->event], SAMPLE_STACK_USER) ||
	    sample->user_stack_space < BLOCK_SIZE ||
	    end - start - sample->user_stack_space + sample->user_stack.size >
	        RECORD_MAX_SIZE - LARGEST_OVERHEAD) {
		strbuf_add(out, start, end - start);
		return false;
	}
	size_t begin = out->size;
	uint64_t mark = PACKED_STACK_MARK + sample->user_stack_space;
	mark = load_u64(&mark, recording->swap);
	strbuf_add(out, start, sample->user_stack.data - 8 - start);
	strbuf_add(out, &mark, sizeof mark);
	pack_stack(packer, begin, out);
	const uint8_t *rest = sample->user_stack.data + sample->user_stack_space + 8;
	strbuf_add(out, rest, end - rest);
	uint16_t size = out->size - begin;
	size = load_u16(&size, recording->swap);
	memcpy(out->data + begin + 6, &size, sizeof size);
	return true;
}

/* A damaged sample may bear the mark too, so nothing is taken on trust. */
static bool gather(struct bytes segment, struct packed_header header, struct bytes places,
                   uint8_t *stack)
{
	size_t count = block_count(header);
	if (header.skew >= BLOCK_SIZE || places.size < 4 * count)
		return false;
	for (size_t i = 0, at = 0; i < count; at = block_end(header, i++)) {
		int32_t place = (int32_t)load_u32(places.data + 4 * i, false);
		struct bytes block;
		if (!bytes_slice(segment, places.data - segment.data + place, block_end(header, i) - at,
		                 &block))
			return false;
		memcpy(stack + at, block.data, block.size);
	}
	return true;
}

void unpack_stack(struct sample_reader *reader, struct cursor *cursor)
{
	struct sample *sample = &reader->sample;
	const struct segment *segment = segment_at(reader->recording, sample->position);
	struct packed_header header = {0};
	const uint8_t *start = cursor_take(cursor, sizeof header);
	if (start)
		memcpy(&header, start, sizeof header);
	struct bytes places = cursor_bytes(cursor, header.size);
	sample->user_stack_space -= PACKED_STACK_MARK;
	sample->user_stack = (struct bytes){0};
	if (!segment->shifts.count || header.stack_size > sample->user_stack_space)
		cursor_fail(cursor);
	if (cursor->overrun || reader->needs_only_first_fields)
		return;
	reader->stack.size = 0;
	uint8_t *stack = (uint8_t *)strbuf_extend(&reader->stack, header.stack_size);
	if (gather(segment->bytes, header, places, stack))
		sample->user_stack = (struct bytes){stack, header.stack_size};
	else
		cursor_fail(cursor);
}
