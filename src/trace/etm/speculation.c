#include "trace/etm/speculation.h"

enum {
	WAITING_LIMIT = 4096
};

static bool is_speculative(const struct element *element)
{
	return element->type == ELEMENT_ATOMS || element->type == ELEMENT_EXCEPTION ||
	       element->type == ELEMENT_SOURCE_ADDRESS;
}

void speculation_discard(struct speculation *speculation)
{
	speculation->waiting.count = speculation->depth = speculation->unseen = 0;
}

static void give_up(struct speculation *speculation)
{
	speculation_discard(speculation);
	speculation->take(speculation->context, &(struct element){.type = ELEMENT_DAMAGE});
}

/* Other elements are as certain as the last atom or exception before them. */
static void commit(struct speculation *speculation, uint32_t count)
{
	uint32_t unseen = MIN(count, speculation->unseen);
	speculation->depth -= count;
	speculation->unseen -= unseen;
	count -= unseen;
	size_t done = 0;
	for (; !speculation->unseen && done < speculation->waiting.count; done++) {
		const struct element *element = &speculation->waiting.items[done];
		if (is_speculative(element) && !count--)
			break;
		speculation->take(speculation->context, element);
	}
	speculation->waiting.count -= done;
	if (done)
		memmove(speculation->waiting.items, speculation->waiting.items + done,
		        speculation->waiting.count * sizeof *speculation->waiting.items);
}

static void cancel(struct speculation *speculation, uint32_t count)
{
	speculation->depth -= count;
	for (; count && speculation->waiting.count; speculation->waiting.count--)
		count -= is_speculative(vec_last(&speculation->waiting));
	speculation->unseen -= count;
}

/* The newest atom went the other way, so addresses after it are void. */
static void mispredict(struct speculation *speculation)
{
	for (size_t i = speculation->waiting.count; i--;) {
		struct element *element = &speculation->waiting.items[i];
		if (element->type == ELEMENT_ATOMS) {
			element->value ^= 1;
			return;
		}
		if (element->type == ELEMENT_ADDRESS)
			memmove(element, element + 1, (--speculation->waiting.count - i) * sizeof *element);
	}
	if (!speculation->unseen)
		give_up(speculation);
}

static void hold(struct speculation *speculation, const struct element *element)
{
	bool is_atoms = element->type == ELEMENT_ATOMS;
	for (uint32_t i = 0; i < (is_atoms ? element->count : 1); i++) {
		vec_push(&speculation->waiting,
		         is_atoms ? (struct element){.value = element->value >> i & 1, .count = 1}
		                  : *element);
		speculation->depth += is_speculative(element);
	}
	commit(speculation, speculation->depth - MIN(speculation->depth, speculation->limit));
	if (speculation->waiting.count > WAITING_LIMIT)
		give_up(speculation);
}

void speculation_add(struct speculation *speculation, const struct element *element)
{
	switch (element->type) {
	case ELEMENT_COMMIT:
	case ELEMENT_CANCEL:
		if (element->count > speculation->depth)
			give_up(speculation);
		else
			(element->type == ELEMENT_COMMIT ? commit : cancel)(speculation, element->count);
		break;
	case ELEMENT_MISPREDICT:
		mispredict(speculation);
		break;
	case ELEMENT_DISCARD:
	case ELEMENT_OVERFLOW:
	case ELEMENT_DAMAGE:
	case ELEMENT_CUT_SHORT:
		speculation_discard(speculation);
		speculation->take(speculation->context, element);
		break;
	case ELEMENT_INFO:
		if (!speculation->depth)
			speculation->depth = speculation->unseen = MIN(element->count, speculation->limit);
		hold(speculation, element);
		break;
	default:
		hold(speculation, element);
	}
}
