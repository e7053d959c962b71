/*
 * Frame rules say how to find the caller's registers at one instruction. They come from .eh_frame,
 * .sframe, .debug_frame or .ARM.exidx, and know registers by their slots. Finding rules is slow
 * next to using them, so callers keep what they found. All of it is thread-safe.
 */
#pragma once

#include "arch/registers.h"
#include "image/image.h"

/* The "CFA" is the call-frame address: the caller's stack pointer, on most architectures. */
enum rule_kind {
	RULE_UNCHANGED,
	RULE_UNDEFINED,
	RULE_AT_OFFSET,     /* saved at CFA + offset */
	RULE_IS_OFFSET,     /* is CFA + offset */
	RULE_IS_REGISTER,   /* is `base` + offset */
	RULE_AT_EXPRESSION, /* saved at the expression's result */
	RULE_IS_EXPRESSION,
};

/* Has no padding, so that equal rules are equal bytes. */
struct register_rule {
	union {
		int64_t offset;
		const uint8_t *expression; /* lives as long as the image set */
	};
	uint32_t expression_size;
	uint16_t kind; /* enum rule_kind */
	uint8_t slot, base;
};

enum rules_origin {
	RULES_EH_FRAME,
	RULES_DEBUG_FRAME,
	RULES_SFRAME,
	RULES_EXIDX, /* true only in a function's body, not in its prologue or epilogue */
	RULES_CONVENTION,
};

struct frame_rules {
	struct register_rule cfa; /* RULE_IS_REGISTER or RULE_IS_EXPRESSION */
	uint32_t count;
	uint16_t origin; /* enum rules_origin */
	uint8_t return_slot;
	bool is_signal_frame; /* the "return address" is that of an interrupted instruction */
	struct register_rule changed[SLOT_COUNT]; /* the first `count` */
	uint64_t first, size; /* addresses that have the same rules; none if that is not known */
};

/* The bytes of the structure that are in use. */
static inline size_t frame_rules_size(const struct frame_rules *rules)
{
	return offsetof(struct frame_rules, changed) + rules->count * sizeof rules->changed[0];
}

/* Returns NULL if the register is unchanged. */
const struct register_rule *frame_rules_find(const struct frame_rules *rules, uint8_t slot);

/* Replaces the rule for rule.slot, or adds it. */
void frame_rules_set(struct frame_rules *rules, struct register_rule rule);

/* Returns false if no usable rules cover the address. Damage is told to the runtime. */
bool image_frame_rules(struct image *image, uint64_t address, struct frame_rules *rules);

/* Says that the register was saved at this offset from the CFA. */
static inline void frame_rules_save_at(struct frame_rules *rules, uint8_t slot, int64_t offset)
{
	frame_rules_set(rules,
	                (struct register_rule){.kind = RULE_AT_OFFSET, .slot = slot, .offset = offset});
}
