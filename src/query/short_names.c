#include "query/short_names.h"

#include "base/strbuf.h"
#include "query/name_parts.h"

enum {
	SHORT_ENOUGH = 28,     /* bytes of a name that stays whole */
	SHORT_ARGUMENTS = 4,   /* bytes in brackets that stay */
	DIFFERENCE_LIMIT = 22, /* bytes shown from where two names part */
};

struct entry {
	const char *whole, *text;
	uint32_t skeleton; /* equal for names that differ only in their arguments */
	uint8_t scopes;
	u32_vec differences; /* where it parts from others of its skeleton */
};

struct shortener {
	VEC(struct entry) entries;
	name_part_vec parts;
	struct strbuf text;
	struct arena *storage;
};

/* Shows the word at which two names part, with the scopes that follow it. */
static void reveal(struct name_part *parts, const char *name, size_t size, size_t difference)
{
	size_t first = MIN(difference, size - 1), end = first;
	while (first && is_name_letter(name[first - 1]))
		first--;
	if (!is_name_letter(name[end]))
		end += 1 + strspn(name + end + 1, " ");
	while (end < size && (is_name_letter(name[end]) || name[end] == ':') &&
	       (end < difference + DIFFERENCE_LIMIT || name[end] & 0x80))
		end++;
	for (size_t at = first; at < end; at++)
		parts[at].is_argument = false;
}

static const char *spell(struct shortener *shortener, const struct entry *entry, uint8_t scopes)
{
	const char *name = entry->whole;
	size_t size = strlen(name);
	if (size <= SHORT_ENOUGH)
		return name;
	name_parts_find(&shortener->parts, name);
	struct name_part *parts = shortener->parts.items;
	vec_each (difference, &entry->differences) {
		scopes = MAX(scopes, parts[MIN(*difference, size - 1)].scope);
		reveal(parts, name, size, *difference);
	}
	shortener->text.size = 0;
	for (size_t at = 0, end; at < size; at = end) {
		for (end = at + 1; parts[at].is_argument && end < size && parts[end].is_argument;)
			end++;
		if (parts[at].scope > scopes)
			continue;
		if (end - at > SHORT_ARGUMENTS)
			strbuf_puts(&shortener->text, ELLIPSIS);
		else
			strbuf_add(&shortener->text, name + at, end - at);
	}
	return strbuf_string(&shortener->text);
}

/* Gives each name the fewest scopes that tell it from those of other skeletons. */
static void choose_scopes(struct shortener *shortener)
{
	static const uint8_t steps[] = {1, 2, 3, 4, ANY_SCOPE};
	AUTO_FREE uint32_t *ids = NEW_ARRAY(uint32_t, shortener->entries.count);
	for (size_t step = 0; step < ARRAY_COUNT(steps); step++) {
		AUTO(interner_free) struct interner texts = {0};
		/* By text: a skeleton, or NO_ID for several. */
		AUTO_FREE uint32_t *claimants = NEW_ARRAY(uint32_t, shortener->entries.count);
		vec_each (entry, &shortener->entries) {
			if (entry->text)
				continue;
			size_t known = texts.entries.count;
			uint32_t id = ids[entry - shortener->entries.items] =
			    interner_add_string(&texts, spell(shortener, entry, steps[step]));
			claimants[id] =
			    id == known || claimants[id] == entry->skeleton ? entry->skeleton : NO_ID;
		}
		vec_each (entry, &shortener->entries) {
			uint32_t id = ids[entry - shortener->entries.items];
			if (entry->text || (claimants[id] == NO_ID && steps[step] != ANY_SCOPE))
				continue;
			entry->text = arena_strdup(shortener->storage, spell(shortener, entry, steps[step]));
			entry->scopes = steps[step];
		}
	}
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = *(const struct entry *const *)left;
	const struct entry *b = *(const struct entry *const *)right;
	return COMPARE(a->skeleton, b->skeleton) ?: strcmp(a->whole, b->whole);
}

/* The names are sorted, and so the first and last of a run part where any two first do. */
static void find_differences(struct entry **entries, size_t count)
{
	struct run {
		size_t first, end, shared;
	};
	AUTO_VEC VEC(struct run) runs = {0};
	vec_push(&runs, (struct run){0, count, 0});
	while (runs.count) {
		struct run run = runs.items[--runs.count];
		size_t at = run.shared;
		while (entries[run.first]->whole[at] == entries[run.end - 1]->whole[at])
			at++;
		for (size_t i = run.first, start = i; i < run.end; i++) {
			vec_push(&entries[i]->differences, at);
			if (i + 1 < run.end && entries[i + 1]->whole[at] == entries[i]->whole[at])
				continue;
			if (i > start)
				vec_push(&runs, (struct run){start, i + 1, at + 1});
			start = i + 1;
		}
	}
}

static void tell_instances_apart(struct shortener *shortener, const uint32_t *skeleton_uses)
{
	AUTO_VEC VEC(struct entry *) order = {0};
	vec_each (entry, &shortener->entries)
		if (skeleton_uses[entry->skeleton] > 1)
			vec_push(&order, entry);
	vec_sort(&order, compare_entries);
	for (size_t i = 0; i < order.count; i += skeleton_uses[order.items[i]->skeleton])
		find_differences(order.items + i, skeleton_uses[order.items[i]->skeleton]);
	vec_each (entry, &order) {
		(*entry)->text =
		    arena_strdup(shortener->storage, spell(shortener, *entry, (*entry)->scopes));
		vec_free(&(*entry)->differences);
	}
}

/* The last resort: a text that another name has, in its short or its whole form, is not used. */
static void keep_distinct(struct short_names *names, const struct shortener *shortener)
{
	size_t count = shortener->entries.count;
	AUTO(interner_free) struct interner texts = {0};
	AUTO_FREE uint32_t *ids = NEW_ARRAY(uint32_t, count), *uses = NEW_ARRAY(uint32_t, count);
	for (size_t i = 0; i < count; i++)
		uses[ids[i] = interner_add_string(&texts, shortener->entries.items[i].text)]++;
	for (size_t i = 0; i < count; i++) {
		const struct entry *entry = &shortener->entries.items[i];
		bool is_taken = uses[ids[i]] > 1 || !*entry->text ||
		                interner_find(&names->whole, entry->text, strlen(entry->text)) != NO_ID;
		names->texts[i] = is_taken ? entry->whole : entry->text;
	}
}

void short_names_add(struct short_names *names, const char *name)
{
	if (name)
		interner_add_string(&names->whole, name);
}

void short_names_settle(struct short_names *names)
{
	size_t count = names->whole.entries.count;
	struct shortener shortener = {.storage = &names->storage};
	AUTO(interner_free) struct interner skeletons = {0};
	AUTO_FREE uint32_t *skeleton_uses = NEW_ARRAY(uint32_t, count);
	for (uint32_t id = 0; id < count; id++) {
		struct entry entry = {.whole = interner_string(&names->whole, id)};
		entry.skeleton = interner_add_string(&skeletons, spell(&shortener, &entry, ANY_SCOPE));
		skeleton_uses[entry.skeleton]++;
		vec_push(&shortener.entries, entry);
	}
	choose_scopes(&shortener);
	tell_instances_apart(&shortener, skeleton_uses);
	names->texts = ARENA_ARRAY(&names->storage, const char *, count);
	keep_distinct(names, &shortener);
	vec_free(&shortener.entries);
	vec_free(&shortener.parts);
	strbuf_free(&shortener.text);
}

const char *short_name(const struct short_names *names, const char *name)
{
	uint32_t id = name && names->texts ? interner_find(&names->whole, name, strlen(name)) : NO_ID;
	return id == NO_ID ? name : names->texts[id];
}

void short_names_free(struct short_names *names)
{
	interner_free(&names->whole);
	arena_free(&names->storage);
	*names = (struct short_names){0};
}
