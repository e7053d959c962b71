/*
 * A linker's symbol-ordering file, by call-chain clustering (Ottoni and Maher, CGO 2017): from the
 * hottest function down, each follows its most frequent caller. The densest clusters come first.
 */
#include "base/text.h"
#include "commands/export/code_counts.h"
#include "commands/export/export.h"

enum {
	CLUSTER_SIZE_LIMIT = 1 << 20,
	DILUTION_LIMIT = 8, /* how many times less dense a caller's cluster may become */
};

/* There is one for each counted function. */
struct member {
	uint32_t caller;
	uint64_t calls; /* by that caller */
	uint32_t leader, next;
	/* These describe the cluster that it leads. */
	uint32_t last;
	uint64_t weight, size;
};

static double density(uint64_t weight, uint64_t size)
{
	return (double)weight / (double)size;
}

static int compare_densities(const void *left, const void *right, void *members)
{
	uint32_t i = *(const uint32_t *)left, j = *(const uint32_t *)right;
	const struct member *a = (struct member *)members + i, *b = (struct member *)members + j;
	return COMPARE(density(b->weight, b->size), density(a->weight, a->size)) ?: COMPARE(i, j);
}

static bool is_hot(const struct counted_function *function)
{
	return function && function->weight && !symbol_is_named_cold(function->code.symbol);
}

static void find_callers(const struct code_counts *counts, struct member *members)
{
	AUTO(key_table_free) struct key_table sums = KEY_TABLE(2, 1);
	vec_each (branch, &counts->branches) {
		const struct counted_function *from = code_counts_find(counts, branch->from_symbol);
		const struct counted_function *to = code_counts_find(counts, branch->to_symbol);
		if (!is_hot(from) || !is_hot(to) || from == to || !branch_enters_function(branch))
			continue;
		uint64_t pair[] = {from - counts->functions.items, to - counts->functions.items};
		uint64_t calls = *key_table_at(&sums, pair) += branch->count;
		if (calls > members[pair[1]].calls) {
			members[pair[1]].caller = pair[0];
			members[pair[1]].calls = calls;
		}
	}
}

static struct member *cluster_of(struct member *members, uint32_t id)
{
	while (members[id].leader != id)
		id = members[id].leader = members[members[id].leader].leader;
	return &members[id];
}

static void follow_caller(struct member *members, uint32_t id)
{
	struct member *own = &members[id];
	struct member *callers = own->calls ? cluster_of(members, own->caller) : own;
	uint64_t weight = callers->weight + own->weight, size = callers->size + own->size;
	if (callers == own || size > CLUSTER_SIZE_LIMIT ||
	    density(weight, size) * DILUTION_LIMIT < density(callers->weight, callers->size))
		return;
	own->leader = callers->leader;
	members[callers->last].next = id;
	callers->last = own->last;
	callers->weight = weight;
	callers->size = size;
}

/* Local functions may share a name, and linkers warn of one that stands twice. */
static void add_name(const struct symbol *symbol, struct interner *written, struct strbuf *text)
{
	size_t known = written->entries.count, size = strcspn(symbol->name, "@");
	if (interner_add(written, symbol->name, size) < known)
		return;
	strbuf_add_visible(text, symbol->name, size);
	strbuf_putc(text, '\n');
}

static struct error *write_order(const struct export *export, struct output *output)
{
	const struct code_counts *counts = export->code;
	AUTO_FREE struct member *members = NEW_ARRAY(struct member, counts->functions.count);
	AUTO_VEC u32_vec hot = {0};
	for (uint32_t id = 0; id < counts->functions.count; id++) {
		const struct counted_function *function = &counts->functions.items[id];
		members[id] = (struct member){.leader = id,
		                              .next = NO_ID,
		                              .last = id,
		                              .weight = function->weight,
		                              .size = MAX(function->code.bytes.size, 1)};
		if (is_hot(function))
			vec_push(&hot, id);
	}
	find_callers(counts, members);
	vec_sort_with(&hot, compare_densities, members);
	vec_each (id, &hot)
		follow_caller(members, *id);
	vec_sort_with(&hot, compare_densities, members);
	AUTO(strbuf_free) struct strbuf text = {0};
	AUTO(interner_free) struct interner written = {0};
	vec_each (first, &hot)
		if (members[*first].leader == *first)
			for (uint32_t id = *first; id != NO_ID; id = members[id].next)
				add_name(counts->functions.items[id].code.symbol, &written, &text);
	return output_write(output, &text);
}

const struct export_format order_format = {
    .name = "order",
    .endings = {".order"},
    .write = write_order,
    FORMAT_OF_ONE_BINARY,
};
