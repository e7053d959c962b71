/*
 * Gives each entry the name of its row. What cannot be told apart in every build is added up, so a
 * row always stands for the same code on each side.
 */
#include "view/diff.h"

struct binary_facts {
	uint32_t build;
	bool is_seen, has_many_builds, is_listed, is_whole;
};

static size_t side_of(const struct diff *diff, const struct diff_entry *entry)
{
	return diff_side_of(diff->inputs, entry->recording);
}

/* With names in only some recordings, each function would seem to be new or gone. */
static void find_nameless(const struct diff *diff, struct binary_facts *facts)
{
	AUTO(key_table_free) struct key_table counts = KEY_TABLE(2, 2);
	vec_each (entry, &diff->entries)
		key_table_at(&counts, (uint64_t[]){entry->binary, entry->recording})[entry->is_named] +=
		    entry->tally.counts.samples;
	AUTO_FREE bool *has_names = NEW_ARRAY(bool, diff->names.entries.count);
	for (uint32_t id = 0; id < counts.count; id++) {
		const uint64_t *samples = key_table_values(&counts, id);
		has_names[*key_table_key(&counts, id)] |= samples_have_names(samples);
	}
	for (uint32_t id = 0; id < counts.count; id++) {
		const uint64_t *key = key_table_key(&counts, id), *samples = key_table_values(&counts, id);
		if (!has_names[key[0]] || !samples_lack_names(samples))
			continue;
		facts[key[0]].is_whole = true;
		runtime_say(diff->inputs->runtime, SEVERITY_WARNING,
		            "%s: the functions of %s have no names here, so it is compared as a whole",
		            diff->inputs->paths.items[key[1]], interner_string(&diff->names, key[0]));
	}
}

/* An address means the same only in one build. */
static void fold_unnamed(struct diff *diff)
{
	uint32_t unnamed = interner_add_string(&diff->names, "[unnamed code]");
	uint32_t whole = interner_add_string(&diff->names, "[all code]");
	AUTO_FREE struct binary_facts *facts =
	    NEW_ARRAY(struct binary_facts, diff->names.entries.count);
	vec_each (entry, &diff->entries) {
		struct binary_facts *binary = &facts[entry->binary];
		binary->has_many_builds |=
		    entry->build == NO_ID || (binary->is_seen && binary->build != entry->build);
		binary->build = entry->build;
		binary->is_seen = true;
		binary->is_listed |= entry->binary_is_listed;
	}
	find_nameless(diff, facts);
	vec_each (entry, &diff->entries) {
		const struct binary_facts *binary = &facts[entry->binary];
		entry->binary_is_listed = binary->is_listed;
		if (binary->is_whole || (!entry->is_named && binary->has_many_builds)) {
			entry->function = binary->is_whole ? whole : unnamed;
			entry->distinction = NO_ID;
			entry->is_cold = false;
		}
	}
}

/* Overloads and static functions get rows of their own if what tells them apart has lasted. */
static void part_namesakes(struct diff *diff)
{
	enum {
		LAST_RECORDING, /* plus one */
		LAST_DISTINCTION,
		HAS_SEVERAL, /* in one recording */
		HAS_PLAIN,   /* one with no distinction */
		HAS_LASTING, /* one that is on two sides */
		WORDS,
	};
	AUTO(key_table_free) struct key_table names = KEY_TABLE(2, WORDS);
	AUTO(key_table_free) struct key_table first_sides = KEY_TABLE(2, 1);
	vec_each (entry, &diff->entries) {
		uint64_t *name = key_table_at(&names, (uint64_t[]){entry->binary, entry->function});
		name[HAS_SEVERAL] |= name[LAST_RECORDING] == entry->recording + 1 &&
		                     name[LAST_DISTINCTION] != entry->distinction;
		name[LAST_RECORDING] = entry->recording + 1;
		name[LAST_DISTINCTION] = entry->distinction;
		name[HAS_PLAIN] |= entry->distinction == NO_ID;
		uint64_t *side =
		    key_table_at(&first_sides, (uint64_t[]){entry->binary, entry->distinction});
		*side = *side ?: side_of(diff, entry) + 1;
		name[HAS_LASTING] |= *side != side_of(diff, entry) + 1;
	}
	vec_each (entry, &diff->entries) {
		const uint64_t *name = key_table_at(&names, (uint64_t[]){entry->binary, entry->function});
		if (name[HAS_SEVERAL] && name[HAS_LASTING] && !name[HAS_PLAIN])
			entry->function = entry->distinction;
	}
}

/* A cold part is a row of its own unless some version has the function in one piece. */
static void part_cold_code(struct diff *diff)
{
	AUTO(key_table_free) struct key_table split = KEY_TABLE(3, 1);
	AUTO(key_table_free) struct key_table unsplit = KEY_TABLE(2, 0);
	vec_each (entry, &diff->entries)
		*key_table_at(&split, (uint64_t[]){entry->binary, entry->function, side_of(diff, entry)}) |=
		    entry->has_cold_part;
	for (uint32_t id = 0; id < split.count; id++)
		if (!*key_table_values(&split, id))
			key_table_add(&unsplit, key_table_key(&split, id));
	vec_each (entry, &diff->entries) {
		if (!entry->is_cold ||
		    key_table_find(&unsplit, (uint64_t[]){entry->binary, entry->function}) != NO_ID)
			continue;
		AUTO_FREE char *name = xasprintf("%s.cold", interner_string(&diff->names, entry->function));
		entry->function = interner_add_string(&diff->names, name);
	}
}

static void spread_listing(struct diff *diff)
{
	AUTO(key_table_free) struct key_table listed = KEY_TABLE(2, 1);
	vec_each (entry, &diff->entries)
		*key_table_at(&listed, (uint64_t[]){entry->binary, entry->function}) |=
		    entry->function_is_listed;
	vec_each (entry, &diff->entries)
		entry->function_is_listed =
		    *key_table_at(&listed, (uint64_t[]){entry->binary, entry->function});
}

void diff_match_functions(struct diff *diff)
{
	fold_unnamed(diff);
	part_namesakes(diff);
	part_cold_code(diff);
	spread_listing(diff);
}
