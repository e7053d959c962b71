#include "trace/pt/clock.h"

enum {
	TSC_BITS = 56,
	CRYSTAL_BITS = 16,
	/* An estimate may run this far ahead of the next TSC packet, and time then stands still. */
	SLIP_LIMIT = 1 << 16,
};

static uint64_t crystal_to_tsc(const struct ipt *ipt, uint64_t ticks)
{
	uint64_t numerator = ipt->info[INFO_CRYSTAL_NUMERATOR];
	uint64_t denominator = ipt->info[INFO_CRYSTAL_DENOMINATOR];
	return ticks / denominator * numerator + ticks % denominator * numerator / denominator;
}

static void reach(struct ipt_clock *clock, uint64_t ticks)
{
	clock->ticks = MAX(clock->ticks, ticks);
	clock->cycles_start = ticks;
	clock->cycles = 0;
}

static void take_tsc(struct ipt_clock *clock, uint64_t low_bits, uint64_t reference)
{
	clock->last_tsc =
	    reference ? reference + sign_extend(low_bits - reference, TSC_BITS) : low_bits;
	clock->has_crystal = false;
	if (clock->ticks - clock->last_tsc > SLIP_LIMIT)
		clock->ticks = 0;
	reach(clock, clock->last_tsc);
}

static void take_tma(struct ipt_clock *clock, const struct ipt *ipt, uint64_t payload)
{
	clock->has_crystal = ipt->info[INFO_CRYSTAL_NUMERATOR] && ipt->info[INFO_CRYSTAL_DENOMINATOR];
	if (!clock->has_crystal)
		return;
	uint32_t crystal = bit_field(payload, 0, CRYSTAL_BITS);
	clock->last_mtc = crystal >> ipt->mtc_shift;
	clock->known_mtc_bits = MIN(CRYSTAL_BITS - ipt->mtc_shift, 8);
	clock->crystal_start = clock->last_tsc - bit_field(payload, 24, 9) -
	                       crystal_to_tsc(ipt, crystal & (BIT(ipt->mtc_shift) - 1));
	clock->crystal_ticks = 0;
}

static void take_mtc(struct ipt_clock *clock, const struct ipt *ipt, uint32_t mtc)
{
	uint64_t periods = bit_field(mtc - clock->last_mtc - 1, 0, clock->known_mtc_bits) + 1;
	clock->last_mtc = mtc;
	clock->known_mtc_bits = 8;
	clock->crystal_ticks += periods << ipt->mtc_shift;
	reach(clock, clock->crystal_start + crystal_to_tsc(ipt, clock->crystal_ticks));
}

void ipt_clock_update(struct ipt_clock *clock, const struct ipt *ipt, struct packet packet,
                      uint64_t reference)
{
	if (packet.type == PACKET_TSC) {
		take_tsc(clock, packet.payload, reference);
	} else if (packet.type == PACKET_TMA) {
		take_tma(clock, ipt, packet.payload);
	} else if (packet.type == PACKET_MTC && clock->has_crystal) {
		take_mtc(clock, ipt, packet.payload);
	} else if (packet.type == PACKET_CBR && clock->ratio != (uint8_t)packet.payload) {
		clock->ratio = packet.payload;
		reach(clock, clock->ticks);
	} else if (packet.type == PACKET_CYC && clock->ratio && clock->ticks) {
		clock->cycles += packet.payload;
		uint64_t estimate = clock->cycles_start + clock->cycles * ipt->nominal_ratio / clock->ratio;
		clock->ticks = MAX(clock->ticks, estimate);
	}
}
