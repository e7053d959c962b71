#include "record/recorder/guesses.h"

enum verdict {
	OPEN,
	CONFIRMED,
	REFUTED,
};

struct guess {
	int32_t tid;
	enum verdict verdict;
	uint64_t time;
	size_t caller_count;
	size_t offset; /* of the cut sample among the records */
	struct encoder completed;
};

void guesses_free(struct guesses *guesses)
{
	vec_each (guess, &guesses->list)
		strbuf_free(&guess->completed.bytes);
	vec_free(&guesses->list);
	strbuf_free(&guesses->records.bytes);
	strbuf_free(&guesses->released);
}

struct encoder *guesses_add(struct guesses *guesses, const struct sample *sample,
                            size_t caller_count)
{
	vec_push(&guesses->list, (struct guess){.tid = sample->tid,
	                                        .time = sample->time,
	                                        .caller_count = caller_count,
	                                        .offset = guesses->records.bytes.size});
	return &vec_last(&guesses->list)->completed;
}

void guesses_judge(struct guesses *guesses, int32_t tid, const struct completion *completion)
{
	vec_each (guess, &guesses->list) {
		if (guess->tid != tid || guess->verdict != OPEN)
			continue;
		if (guess->caller_count > completion->standing)
			guess->verdict = REFUTED;
		else if (completion->confirms)
			guess->verdict = CONFIRMED;
	}
}

struct bytes guesses_release(struct guesses *guesses, uint64_t time)
{
	struct strbuf *records = &guesses->records.bytes, *out = &guesses->released;
	size_t done = 0, end = records->size, kept = 0;
	if (!end)
		return (struct bytes){0};
	out->size = 0;
	vec_each (guess, &guesses->list) {
		if (kept || (guess->verdict == OPEN && guess->time >= time)) {
			end = MIN(end, guess->offset);
			guess->offset -= end;
			guesses->list.items[kept++] = *guess;
			continue;
		}
		if (guess->verdict == CONFIRMED) {
			strbuf_add(out, records->data + done, guess->offset - done);
			strbuf_add(out, guess->completed.bytes.data, guess->completed.bytes.size);
			done = guess->offset + load_u16((uint8_t *)records->data + guess->offset + 6, false);
		}
		strbuf_free(&guess->completed.bytes);
	}
	guesses->list.count = kept;
	strbuf_add(out, records->data + done, end - done);
	memmove(records->data, records->data + end, records->size -= end);
	return (struct bytes){(const uint8_t *)out->data, out->size};
}
