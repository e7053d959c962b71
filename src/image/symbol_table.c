#include "image/symbol_table.h"

#include "base/sort.h"
#include "base/text.h"
#include "image/demangle.h"

#include <ctype.h>
#include <elf.h>

/* Most tied C++ aliases are a constructor's or destructor's variants, which show the same name. */
static bool are_variants(const char *a, const char *b)
{
	size_t same = 0;
	while (a[same] && a[same] == b[same])
		same++;
	if (a[same] == b[same])
		return true;
	return same > 2 && text_starts_with(a, "_Z") && strchr("CD", a[same - 1]) &&
	       isdigit((unsigned char)a[same]) && isdigit((unsigned char)b[same]) &&
	       text_equal(a + same + 1, b + same + 1);
}

static bool is_better_name(const char *challenger, const char *holder, bool demangle)
{
	if (demangle && are_variants(challenger, holder))
		return false;
	AUTO_FREE char *shown_challenger = demangle ? demangle_name(challenger, false) : NULL;
	AUTO_FREE char *shown_holder = demangle ? demangle_name(holder, false) : NULL;
	challenger = shown_challenger ? shown_challenger : challenger;
	holder = shown_holder ? shown_holder : holder;
	int order = COMPARE(strspn(holder, "_"), strspn(challenger, "_"));
	if (!order)
		order = COMPARE(strlen(challenger), strlen(holder));
	return order ? order > 0
	             : text_starts_with(holder, "SyS") || text_starts_with(holder, "compat_SyS");
}

/* Of a function's aliases the highest is shown, then by fewer leading underscores and by length. */
static unsigned rank(const struct symbol *symbol)
{
	return (symbol->end != symbol->start) << 3 | (symbol->type != STT_NOTYPE) << 2 |
	       (symbol->binding != STB_WEAK) << 1 | (symbol->binding == STB_GLOBAL);
}

void symbol_table_reserve(struct symbol_table *table, size_t count)
{
	vec_expect(&table->list, count + count / 8); /* for PLT stubs */
}

void symbol_table_add_alias(struct symbol_table *table, const struct symbol *symbol, bool demangle)
{
	struct symbol *holder = vec_last(&table->list);
	bool wins = rank(symbol) != rank(holder) ? rank(symbol) > rank(holder)
	                                         : is_better_name(symbol->name, holder->name, demangle);
	const struct symbol *loser = wins ? holder : symbol;
	vec_push(&table->aliases, (struct symbol_alias){loser->start, loser->name, loser->end,
	                                                loser->binding, loser->type});
	bool has_twin = holder->has_twin || (symbol->type == STT_FUNC && holder->type == STT_FUNC &&
	                                     symbol->end == holder->end);
	if (wins)
		*holder = *symbol;
	holder->has_twin = has_twin;
}

void symbol_table_merge(struct symbol_table *table, const symbol_vec *more)
{
	size_t old = table->list.count, total = old + more->count, to = total;
	vec_reserve(&table->list, total);
	struct symbol *list = table->list.items;
	for (size_t left = more->count; left; left--) {
		const struct symbol *next = &more->items[left - 1];
		while (old && list[old - 1].start > next->start)
			list[--to] = list[--old];
		if (!old || list[old - 1].start != next->start)
			list[--to] = *next;
	}
	if (to != old)
		memmove(list + old, list + to, (total - to) * sizeof *list);
	table->list.count = old + total - to;
}

static uint64_t start_of(const void *list, size_t index)
{
	return ((const struct symbol *)list)[index].start;
}

void symbol_table_finish(struct symbol_table *table)
{
	struct symbol *list = table->list.items;
	directory_build(&table->directory, table->list.count, start_of, list);
	for (size_t i = 1; i < table->list.count; i++) {
		const struct symbol *outer = &list[i - 1];
		while (outer->end <= list[i].start && outer->enclosing)
			outer -= outer->enclosing;
		list[i].enclosing = outer->end > list[i].start ? &list[i] - outer : 0;
	}
}

size_t symbol_table_count_at_most(const struct symbol_table *table, uint64_t address)
{
	size_t count = 0, high = table->list.count;
	directory_narrow(&table->directory, address, &count, &high);
	if (count < high)
		count +=
		    count_at_most(table->list.items + count, high - count, sizeof(struct symbol), address);
	return count;
}

const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t address)
{
	size_t count = symbol_table_count_at_most(table, address);
	if (!count)
		return NULL;
	const struct symbol *symbol = &table->list.items[count - 1];
	while (symbol->end <= address && symbol->enclosing)
		symbol -= symbol->enclosing;
	return address < symbol->end ? symbol : NULL;
}

const struct symbol_alias *symbol_table_alias(const struct symbol_table *table,
                                              const struct symbol *symbol, size_t index)
{
	const struct symbol_alias *aliases = table->aliases.items;
	size_t count = count_at_most(aliases, table->aliases.count, sizeof *aliases, symbol->start);
	return index < count && aliases[count - 1 - index].start == symbol->start
	           ? &aliases[count - 1 - index]
	           : NULL;
}

void symbol_table_free(struct symbol_table *table)
{
	vec_free(&table->list);
	vec_free(&table->aliases);
	directory_free(&table->directory);
}
