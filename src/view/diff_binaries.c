/* Finds the binaries that were renamed between recordings, and gives their entries one name. */
#include "image/common_name.h"
#include "view/diff.h"

/* What a binary that is new may share with one that is gone, the surest first. */
enum clue {
	CLUE_BUILD,
	CLUE_NAME,
	CLUE_FUNCTION,
	CLUE_DOMINANCE, /* each has most of its recording's samples */
	CLUE_COUNT,
};

struct binary {
	uint32_t first_name; /* of all that are taken for the same; NO_ID until it has samples */
	uint32_t common_name;
	uint64_t samples; /* in the first recording where it has any */
	bool is_dominant; /* there */
};

struct matcher {
	struct diff *diff;
	struct binary *binaries;  /* by name */
	struct key_table present; /* first name, recording: one of its names is mapped there */
};

static uint32_t clue_of(const struct matcher *matcher, const struct diff_entry *entry,
                        enum clue clue)
{
	if (clue == CLUE_DOMINANCE)
		return matcher->binaries[entry->binary].is_dominant ? 0 : NO_ID;
	if (clue == CLUE_FUNCTION)
		return entry->is_named ? entry->function : NO_ID;
	return clue == CLUE_BUILD ? entry->build : matcher->binaries[entry->binary].common_name;
}

static bool is_mapped(const struct key_table *table, uint32_t binary, uint32_t recording)
{
	return key_table_find(table, (uint64_t[]){binary, recording}) != NO_ID;
}

/* Two binaries that one recording has side by side are not builds of each other. */
static bool ever_meet(const struct matcher *matcher, uint32_t newcomer, uint32_t first_name)
{
	for (uint32_t recording = 0; recording < matcher->diff->inputs->paths.count; recording++)
		if (is_mapped(&matcher->diff->mapped, newcomer, recording) &&
		    is_mapped(&matcher->present, first_name, recording))
			return true;
	return false;
}

static void settle(struct matcher *matcher, uint32_t binary, uint32_t first_name)
{
	struct diff *diff = matcher->diff;
	matcher->binaries[binary].first_name = first_name;
	for (uint32_t recording = 0; recording < diff->inputs->paths.count; recording++)
		if (is_mapped(&diff->mapped, binary, recording))
			key_table_add(&matcher->present, (uint64_t[]){first_name, recording});
	if (binary != first_name)
		runtime_say(diff->inputs->runtime, SEVERITY_NOTE, "%s is compared with %s",
		            interner_string(&diff->names, binary),
		            interner_string(&diff->names, first_name));
}

/* A newcomer goes with the absent binary that shares the clue with most of its samples. */
static void follow_clue(struct matcher *matcher, const struct diff_entry *first,
                        const struct diff_entry *end, enum clue clue)
{
	AUTO(key_table_free) struct key_table owners = KEY_TABLE(1, 1);
	AUTO(key_table_free) struct key_table votes = KEY_TABLE(2, 1);
	for (const struct diff_entry *entry = matcher->diff->entries.items; entry < end; entry++) {
		const struct binary *binary = &matcher->binaries[entry->binary];
		uint64_t value = clue_of(matcher, entry, clue);
		if (value == NO_ID || (entry >= first && binary->first_name != NO_ID))
			continue;
		uint32_t known = key_table_find(&owners, &value);
		if (entry < first) {
			if (known == NO_ID &&
			    !is_mapped(&matcher->present, binary->first_name, first->recording))
				*key_table_at(&owners, &value) = binary->first_name;
		} else if (known != NO_ID) {
			uint32_t owner = *key_table_values(&owners, known);
			uint64_t *samples = key_table_at(&votes, (uint64_t[]){entry->binary, owner});
			*samples += entry->tally.counts.samples;
			if (*samples > binary->samples / 2 && !ever_meet(matcher, entry->binary, owner))
				settle(matcher, entry->binary, owner);
		}
	}
}

static void match_recording(struct matcher *matcher, const struct diff_entry *first,
                            const struct diff_entry *end)
{
	struct interner *names = &matcher->diff->names;
	bool has_newcomers = false;
	uint64_t samples = 0;
	for (const struct diff_entry *entry = first; entry < end; entry++)
		samples += entry->tally.counts.samples;
	for (const struct diff_entry *entry = first; entry < end; entry++) {
		struct binary *binary = &matcher->binaries[entry->binary];
		if (binary->first_name != NO_ID)
			continue;
		if (binary->common_name == NO_ID) {
			AUTO_FREE char *name = common_binary_name(interner_string(names, entry->binary));
			binary->common_name = interner_add_string(names, name);
		}
		binary->samples += entry->tally.counts.samples;
		binary->is_dominant = binary->samples > samples / 2;
		has_newcomers = true;
	}
	for (enum clue clue = 0; has_newcomers && clue < CLUE_COUNT; clue++)
		follow_clue(matcher, first, end, clue);
	for (const struct diff_entry *entry = first; entry < end; entry++)
		if (matcher->binaries[entry->binary].first_name == NO_ID)
			settle(matcher, entry->binary, entry->binary);
}

void diff_match_binaries(struct diff *diff)
{
	AUTO_FREE struct binary *binaries = NEW_ARRAY(struct binary, diff->names.entries.count);
	for (size_t name = 0; name < diff->names.entries.count; name++)
		binaries[name] = (struct binary){.first_name = NO_ID, .common_name = NO_ID};
	struct matcher matcher = {diff, binaries, KEY_TABLE(2, 0)};
	const struct diff_entry *first = diff->entries.items;
	vec_each (entry, &diff->entries) {
		if (entry == vec_last(&diff->entries) || entry[1].recording != entry->recording) {
			match_recording(&matcher, first, entry + 1);
			first = entry + 1;
		}
	}
	vec_each (entry, &diff->entries)
		entry->binary = binaries[entry->binary].first_name;
	key_table_free(&matcher.present);
}
