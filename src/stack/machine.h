/* The registers of one frame and the recorded part of the stack: all that a rule may read. */
#pragma once

#include "base/cursor.h"
#include "image/unwind/frame_rules.h"

struct machine {
	const struct arch_registers *registers;
	uint8_t word_size;
	bool swap;
	struct bytes stack;
	uint64_t stack_address;
	uint64_t known; /* a bit for each slot */
	uint64_t values[SLOT_COUNT];
	bool missed;             /* a read failed, */
	uint64_t missed_address; /* and this was the last */
};

static inline uint64_t machine_word(const struct machine *machine, uint64_t value)
{
	return machine->word_size == 8 ? value : (uint32_t)value;
}

static inline bool machine_get(const struct machine *machine, uint8_t slot, uint64_t *value)
{
	if (slot >= SLOT_COUNT || !(machine->known >> slot & 1))
		return false;
	*value = machine->values[slot];
	return true;
}

static inline void machine_set(struct machine *machine, uint8_t slot, uint64_t value)
{
	machine->known |= BIT(slot);
	machine->values[slot] = machine_word(machine, value);
}

/* Returns NULL unless all `size` bytes were recorded. */
static inline const uint8_t *machine_bytes(struct machine *machine, uint64_t address, size_t size)
{
	struct bytes part;
	address = machine_word(machine, address);
	if (LIKELY(bytes_slice(machine->stack, address - machine->stack_address, size, &part)))
		return part.data;
	machine->missed = true;
	machine->missed_address = address;
	return NULL;
}

static inline bool machine_read(struct machine *machine, uint64_t address, uint64_t *value)
{
	const uint8_t *at = machine_bytes(machine, address, machine->word_size);
	if (at)
		*value =
		    machine->word_size == 8 ? load_u64(at, machine->swap) : load_u32(at, machine->swap);
	return at;
}

/* Runs a DWARF expression, with `*initial` on its stack unless that is NULL. */
bool machine_evaluate(struct machine *machine, struct bytes expression, const uint64_t *initial,
                      uint64_t *result);
