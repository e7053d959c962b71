/* The words for stacks, branches and registers, in options and in an event's terms. */
#include "arch/registers.h"
#include "record/sampling.h"

#include <strings.h>
#include <sys/auxv.h>
#include <sys/utsname.h>

enum {
	LARGEST_STACK_COPY = 65528,
};

struct error *stack_request_parse(const char *text, struct stack_request *request)
{
	static const char *const methods[] = {
	    [STACKS_NONE] = "no", [STACKS_FP] = "fp", [STACKS_DWARF] = "dwarf", [STACKS_LBR] = "lbr"};
	const char *comma = strchr(text, ',');
	AUTO_FREE char *word = xstrndup(text, strcspn(text, ","));
	size_t method = 0;
	while (method < ARRAY_COUNT(methods) && !text_equal(word, methods[method]))
		method++;
	if (method == ARRAY_COUNT(methods))
		return error_new("'%s' is not fp, dwarf or lbr", word);
	*request = (struct stack_request){.method = method};
	if (!comma)
		return NULL;
	if (method != STACKS_FP && method != STACKS_DWARF)
		return error_new("%s takes no size", word);
	uint64_t number;
	if (!text_to_u64(comma + 1, 0, &number) || !number || number > LARGEST_STACK_COPY)
		return error_new("'%s' is not a number from 1 to %d", comma + 1, LARGEST_STACK_COPY);
	if (method == STACKS_DWARF)
		request->size = align_up(number, 8);
	else
		request->depth = number;
	return NULL;
}

struct error *branch_filter_parse(const char *text, uint64_t *kinds)
{
	/* By bit of enum branch_sampling. */
	static const char *const names[] = {"u",         "k",         "hv",       "any",   "any_call",
	                                    "any_ret",   "ind_call",  "abort_tx", "in_tx", "no_tx",
	                                    "cond",      "stack",     "ind_jmp",  "call",  "no_flags",
	                                    "no_cycles", "save_type", "hw_index", "priv",  "counter"};
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec words = {0};
	text_split(text, ",", &arena, &words);
	vec_each (word, &words) {
		size_t bit = 0;
		while (bit < ARRAY_COUNT(names) && strcasecmp(*word, names[bit]) != 0)
			bit++;
		if (bit == ARRAY_COUNT(names)) {
			AUTO(strbuf_free) struct strbuf known = {0};
			for (size_t i = 0; i < ARRAY_COUNT(names); i++)
				strbuf_printf(&known, " %s", names[i]);
			return error_new("'%s' is not one of:%s", *word, strbuf_string(&known));
		}
		*kinds |= BIT(bit);
	}
	if (*kinds < BRANCH_SAMPLE_ANY)
		*kinds |= BRANCH_SAMPLE_ANY;
	return NULL;
}

const struct arch *host_arch(void)
{
	struct utsname system;
	return uname(&system) == 0 ? arch_from_uname(system.machine) : NULL;
}

/* Those that every kernel of the architecture can sample. */
static uint64_t all_registers(const struct arch *arch)
{
	const struct arch_registers *registers = arch->registers;
	bool has_extra = getauxval(AT_HWCAP) & registers->extra_hwcap;
	return registers->sampled_mask | (has_extra ? BIT(registers->perf_extra) : 0);
}

struct error *register_list_parse(const char *text, uint64_t *mask)
{
	const struct arch *arch = host_arch();
	if (!arch)
		return error_new("hotlens does not know this machine's registers");
	AUTO(arena_free) struct arena arena = {0};
	AUTO(strbuf_free) struct strbuf known = {0};
	AUTO_VEC string_vec words = {0};
	uint64_t all = all_registers(arch);
	text_split(text, ",", &arena, &words);
	*mask = words.count ? 0 : all;
	vec_each (word, &words) {
		uint64_t found = 0;
		known.size = 0;
		for (unsigned number = 0; number < 64; number++) {
			const char *name = all & BIT(number) ? arch_register_name(arch, number) : NULL;
			if (name)
				strbuf_printf(&known, " %s", name);
			if (name && strcasecmp(name, *word) == 0)
				found = BIT(number);
		}
		if (!found)
			return error_new("'%s' is not one of:%s", *word, strbuf_string(&known));
		*mask |= found;
	}
	return NULL;
}
