#include "render/access_words.h"

#include "base/text.h"

#include <inttypes.h>

enum {
	NAME_LIMIT = 3
};

static void put_loads(const struct instruction_accesses *instruction, struct strbuf *text)
{
	strbuf_printf(text, "%" PRIu64 " load%s", instruction->loads,
	              instruction->loads == 1 ? "" : "s");
	if (instruction->load_latency)
		strbuf_printf(text, ", %.0f cycles",
		              (double)instruction->load_latency / instruction->loads);
	struct sort_pair order[ORIGIN_COUNT];
	for (size_t origin = 0; origin < ORIGIN_COUNT; origin++)
		order[origin] = (struct sort_pair){~instruction->origins[origin], origin};
	sort_pairs(order, ORIGIN_COUNT);
	for (size_t i = 0; i < ORIGIN_COUNT && ~order[i].key; i++) {
		double percent = 100.0 * ~order[i].key / instruction->loads;
		strbuf_printf(text, "%s%s%.0f%% %s", i ? ", " : ": ", percent < 1 ? "<" : "",
		              MAX(percent, 1), origin_name(order[i].value));
	}
}

static void put_samples(const struct instruction_accesses *instruction, struct strbuf *text)
{
	if (instruction->loads)
		put_loads(instruction, text);
	if (instruction->stores)
		strbuf_printf(text, "%s%" PRIu64 " store%s", instruction->loads ? "; " : "",
		              instruction->stores, instruction->stores == 1 ? "" : "s");
	for (size_t i = 0; i < MIN(instruction->data.count, NAME_LIMIT); i++) {
		strbuf_puts(text, i ? ", " : "; ");
		strbuf_puts_visible(text, instruction->data.items[i]);
	}
	if (instruction->data.count > NAME_LIMIT)
		strbuf_printf(text, " and %zu more", instruction->data.count - NAME_LIMIT);
}

static void put_type(const struct access_profile *accesses, const struct function *function,
                     uint64_t address, const char *lead, struct strbuf *text)
{
	struct field_ref place = access_profile_operand(accesses, function->image, address);
	if (!place.type)
		return;
	AUTO(strbuf_free) struct strbuf raw = {0};
	data_place_describe(&place, &raw);
	strbuf_printf(text, "%sdata-type: ", lead);
	strbuf_add_visible(text, raw.data, raw.size);
}

void render_accesses(const struct access_profile *accesses, bool types,
                     const struct function *function, uint64_t address, const char *lead,
                     struct strbuf *text)
{
	if (!accesses)
		return;
	const struct instruction_accesses *instruction =
	    access_profile_at(accesses, function->image, address);
	if (instruction) {
		strbuf_puts(text, lead);
		put_samples(instruction, text);
	}
	if (types)
		put_type(accesses, function, address, instruction ? "; " : lead, text);
}
