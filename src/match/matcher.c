#include "match/matcher.h"

#include "base/text.h"
#include "code/function.h"
#include "image/common_name.h"

#include <inttypes.h>

enum {
	ENOUGH_TO_TELL_NAMES = 10, /* samples */
	MOST_FOLDERS = 3,          /* that tell the scripts of a moved program apart */
	TEMPLATES = -1,            /* in place of a count of folders */
};

struct function_identity function_identity_of(const struct symbol *symbol)
{
	struct function_identity identity = {0};
	identity.name = common_function_name(symbol->name, &identity.is_cold);
	bool is_mangled = !text_starts_with(symbol->name, identity.name);
	identity.signature =
	    is_mangled ? common_function_signature(symbol->name) : xstrdup(identity.name);
	/* Only C's files count, since those of Rust's symbols are named anew in each build. */
	if (!is_mangled && symbol->file && *symbol->file)
		identity.file = xstrdup(path_base_name(symbol->file));
	return identity;
}

void function_identity_free(struct function_identity *identity)
{
	free(identity->name);
	free(identity->signature);
	free(identity->file);
}

enum closeness function_closeness(const struct function_identity *wanted,
                                  const struct symbol *symbol)
{
	AUTO(function_identity_free) struct function_identity other = function_identity_of(symbol);
	if (!text_equal(other.name, wanted->name))
		return CLOSENESS_NONE;
	return CLOSENESS_NAME + text_equal(other.signature, wanted->signature) +
	       (!other.file || !wanted->file || text_equal(other.file, wanted->file));
}

void matcher_free(struct matcher *matcher)
{
	vec_free(&matcher->recordings);
	vec_free(&matcher->functions);
	interner_free(&matcher->names);
	key_table_free(&matcher->mapped);
	key_table_free(&matcher->images);
}

/* Frees the name. */
static uint32_t take_name(struct matcher *matcher, char *name)
{
	AUTO_FREE char *owned = name;
	return interner_add_string(&matcher->names, owned);
}

static uint64_t *image_names(struct matcher *matcher, const struct image *image)
{
	return key_table_at(&matcher->images, &(uint64_t){(uintptr_t)image});
}

void matcher_add_recording(struct matcher *matcher, const struct session *session, uint32_t side)
{
	uint32_t recording = matcher->recordings.count;
	if (!recording) {
		matcher->mapped = KEY_TABLE(2, 0);
		matcher->images = KEY_TABLE(1, 2);
	}
	uint32_t path = interner_add_string(&matcher->names, session->recording.path);
	vec_push(&matcher->recordings, (struct matched_recording){path, side});
	uint64_t *names = image_names(matcher, NULL);
	names[0] = interner_add_string(&matcher->names, "[unknown]");
	names[1] = NO_ID;
	for (uint32_t id = 0; id < image_set_count(session->images); id++) {
		struct image *image = image_set_get(session->images, id);
		const struct image_identity *identity = image_identity(image);
		const char *name = image_short_name(image);
		names = image_names(matcher, image);
		names[0] = take_name(matcher, identity->kind == IMAGE_JIT ? common_binary_name(name)
		                                                          : xstrdup(name));
		names[1] = !identity->build_id.size
		               ? NO_ID
		               : take_name(matcher, xasprintf("%s %" PRIx64,
		                                              build_id_format(&identity->build_id).text,
		                                              identity->load_address));
		key_table_add(&matcher->mapped, (uint64_t[]){names[0], recording});
	}
}

static void name_function(struct matcher *matcher, struct function_source source,
                          struct matched_function *function)
{
	AUTO(function_identity_free) struct function_identity identity = function_identity_of(
	    source.inlined_name ? &(struct symbol){.name = source.inlined_name} : source.symbol);
	function->name = interner_add_string(&matcher->names, identity.name);
	function->is_cold = identity.is_cold;
	function->has_cold_part = identity.is_cold || symbol_cold_part(source.image, source.symbol);
	if (identity.file)
		function->distinction =
		    take_name(matcher, xasprintf("%s (%s)", identity.name, identity.file));
	else if (!text_starts_with(source.inlined_name ?: source.symbol->name, identity.name))
		function->distinction = interner_add_string(&matcher->names, identity.signature);
}

const struct matched_function *matcher_add_function(struct matcher *matcher,
                                                    struct function_source source, uint64_t samples)
{
	const uint64_t *names = image_names(matcher, source.image);
	struct matched_function function = {
	    .recording = matcher->recordings.count - 1,
	    .binary = names[0],
	    .build = names[1],
	    .distinction = NO_ID,
	    .samples = samples,
	    .is_named = source.symbol && source.symbol->origin != SYMBOL_UNNAMED,
	    .is_inlined = source.inlined_name,
	};
	if (function.is_named)
		name_function(matcher, source, &function);
	else if (source.symbol)
		function.name = interner_add_string(&matcher->names, source.symbol->name);
	else
		function.name = take_name(matcher, xasprintf("%#018" PRIx64, source.offset));
	vec_push(&matcher->functions, function);
	return vec_last(&matcher->functions);
}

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

/* Finds the binaries that were renamed between recordings. */
struct pairing {
	struct matcher *matcher;
	struct runtime *runtime;
	struct binary *binaries;  /* by name */
	struct key_table present; /* first name, recording: one of its names is mapped there */
};

static uint32_t clue_of(const struct pairing *pairing, const struct matched_function *function,
                        enum clue clue)
{
	if (clue == CLUE_DOMINANCE)
		return pairing->binaries[function->binary].is_dominant ? 0 : NO_ID;
	if (clue == CLUE_FUNCTION)
		return function->is_named ? function->name : NO_ID;
	return clue == CLUE_BUILD ? function->build : pairing->binaries[function->binary].common_name;
}

static bool is_mapped(const struct key_table *table, uint32_t binary, uint32_t recording)
{
	return key_table_find(table, (uint64_t[]){binary, recording}) != NO_ID;
}

/* Two binaries that one recording has side by side are not builds of each other. */
static bool ever_meet(const struct pairing *pairing, uint32_t newcomer, uint32_t first_name)
{
	for (uint32_t recording = 0; recording < pairing->matcher->recordings.count; recording++)
		if (is_mapped(&pairing->matcher->mapped, newcomer, recording) &&
		    is_mapped(&pairing->present, first_name, recording))
			return true;
	return false;
}

static void pair(struct pairing *pairing, uint32_t binary, uint32_t first_name)
{
	struct matcher *matcher = pairing->matcher;
	pairing->binaries[binary].first_name = first_name;
	for (uint32_t recording = 0; recording < matcher->recordings.count; recording++)
		if (is_mapped(&matcher->mapped, binary, recording))
			key_table_add(&pairing->present, (uint64_t[]){first_name, recording});
	if (binary != first_name)
		runtime_say(pairing->runtime, SEVERITY_NOTE, "%s is compared with %s",
		            matcher_name(matcher, binary), matcher_name(matcher, first_name));
}

/* A newcomer goes with the absent binary that shares the clue with most of its samples. */
static void follow_clue(struct pairing *pairing, const struct matched_function *first,
                        const struct matched_function *end, enum clue clue)
{
	AUTO(key_table_free) struct key_table owners = KEY_TABLE(1, 1);
	AUTO(key_table_free) struct key_table votes = KEY_TABLE(2, 1);
	for (const struct matched_function *function = pairing->matcher->functions.items;
	     function < end; function++) {
		const struct binary *binary = &pairing->binaries[function->binary];
		uint64_t value = clue_of(pairing, function, clue);
		if (value == NO_ID || (function >= first && binary->first_name != NO_ID))
			continue;
		uint32_t known = key_table_find(&owners, &value);
		if (function < first) {
			if (known == NO_ID &&
			    !is_mapped(&pairing->present, binary->first_name, first->recording))
				*key_table_at(&owners, &value) = binary->first_name;
		} else if (known != NO_ID) {
			uint32_t owner = *key_table_values(&owners, known);
			uint64_t *samples = key_table_at(&votes, (uint64_t[]){function->binary, owner});
			*samples += function->samples;
			if ((*samples > binary->samples / 2 || !binary->samples) &&
			    !ever_meet(pairing, function->binary, owner))
				pair(pairing, function->binary, owner);
		}
	}
}

static void pair_recording(struct pairing *pairing, const struct matched_function *first,
                           const struct matched_function *end)
{
	struct interner *names = &pairing->matcher->names;
	bool has_newcomers = false;
	uint64_t samples = 0;
	for (const struct matched_function *function = first; function < end; function++)
		samples += function->samples;
	for (const struct matched_function *function = first; function < end; function++) {
		struct binary *binary = &pairing->binaries[function->binary];
		if (binary->first_name != NO_ID)
			continue;
		if (binary->common_name == NO_ID) {
			AUTO_FREE char *name = common_binary_name(interner_string(names, function->binary));
			binary->common_name = interner_add_string(names, name);
		}
		binary->samples += function->samples;
		binary->is_dominant = binary->samples > samples / 2;
		has_newcomers = true;
	}
	for (enum clue clue = 0; has_newcomers && clue < CLUE_COUNT; clue++)
		follow_clue(pairing, first, end, clue);
	for (const struct matched_function *function = first; function < end; function++)
		if (pairing->binaries[function->binary].first_name == NO_ID)
			pair(pairing, function->binary, function->binary);
}

static void pair_binaries(struct matcher *matcher, struct runtime *runtime)
{
	AUTO_FREE struct binary *binaries = NEW_ARRAY(struct binary, matcher->names.entries.count);
	for (size_t name = 0; name < matcher->names.entries.count; name++)
		binaries[name] = (struct binary){.first_name = NO_ID, .common_name = NO_ID};
	struct pairing pairing = {matcher, runtime, binaries, KEY_TABLE(2, 0)};
	const struct matched_function *first = matcher->functions.items;
	vec_each (function, &matcher->functions) {
		if (function == vec_last(&matcher->functions) ||
		    function[1].recording != function->recording) {
			pair_recording(&pairing, first, function + 1);
			first = function + 1;
		}
	}
	vec_each (function, &matcher->functions)
		function->binary = binaries[function->binary].first_name;
	key_table_free(&pairing.present);
}

struct binary_facts {
	uint32_t build;
	bool is_seen, has_many_builds, is_whole;
};

static uint32_t side_of(const struct matcher *matcher, const struct matched_function *function)
{
	return matcher->recordings.items[function->recording].side;
}

/* With names in only some recordings, each function would seem to be new or gone. */
static void find_nameless(const struct matcher *matcher, struct runtime *runtime,
                          struct binary_facts *facts)
{
	AUTO(key_table_free) struct key_table counts = KEY_TABLE(2, 2);
	vec_each (function, &matcher->functions)
		key_table_at(&counts,
		             (uint64_t[]){function->binary, function->recording})[function->is_named] +=
		    function->samples;
	AUTO_FREE bool *has_names = NEW_ARRAY(bool, matcher->names.entries.count);
	for (uint32_t id = 0; id < counts.count; id++) {
		const uint64_t *samples = key_table_values(&counts, id);
		has_names[*key_table_key(&counts, id)] |=
		    samples[true] >= ENOUGH_TO_TELL_NAMES && samples[true] > samples[false];
	}
	for (uint32_t id = 0; id < counts.count; id++) {
		const uint64_t *key = key_table_key(&counts, id), *samples = key_table_values(&counts, id);
		if (!has_names[key[0]] || samples[false] / ENOUGH_TO_TELL_NAMES <= samples[true] * 2)
			continue;
		facts[key[0]].is_whole = true;
		runtime_say(runtime, SEVERITY_WARNING,
		            "%s: the functions of %s have no names here, so it is compared as a whole",
		            matcher_name(matcher, matcher->recordings.items[key[1]].path),
		            matcher_name(matcher, key[0]));
	}
}

/* An address means the same only in one build. */
static void pool_unnamed(struct matcher *matcher, struct runtime *runtime)
{
	uint32_t unnamed = interner_add_string(&matcher->names, "[unnamed code]");
	uint32_t whole = interner_add_string(&matcher->names, "[all code]");
	AUTO_FREE struct binary_facts *facts =
	    NEW_ARRAY(struct binary_facts, matcher->names.entries.count);
	vec_each (function, &matcher->functions) {
		struct binary_facts *binary = &facts[function->binary];
		binary->has_many_builds |=
		    function->build == NO_ID || (binary->is_seen && binary->build != function->build);
		binary->build = function->build;
		binary->is_seen = true;
	}
	find_nameless(matcher, runtime, facts);
	vec_each (function, &matcher->functions) {
		const struct binary_facts *binary = &facts[function->binary];
		function->is_pooled = binary->is_whole || (!function->is_named && binary->has_many_builds);
		if (function->is_pooled) {
			function->name = binary->is_whole ? whole : unnamed;
			function->distinction = NO_ID;
			function->is_cold = false;
		}
	}
}

/* Returns where the path starts in "py::f:/app/a.py" or "JS:*f /app/a.js:1:2"; else NULL. */
static const char *script_path(const char *name)
{
	const char *slash = strchr(name, '/');
	if (text_starts_with(name, "py::") && slash)
		return slash[-1] == ':' ? slash : NULL;
	return text_starts_with(name, "JS:") && slash && strchr(" :", slash[-1]) ? slash : NULL;
}

/* Returns the name with only so many folders of its script, or NULL if it names no script. */
static char *name_in_any_checkout(const char *name, int folders)
{
	const char *path = script_path(name), *tail = strrchr(name, '/');
	if (!path)
		return NULL;
	for (; folders && tail > path; folders--)
		tail = memrchr(path, '/', tail - path);
	return xasprintf("%.*s…%s", (int)(path - name), name, tail);
}

/*
 * The instances of a template that some version lacks are one function, since their arguments are
 * what changed. Those that every version has stay apart. With a count of `folders`, the same goes
 * for the functions of scripts whose paths end alike.
 */
static void join_instances(struct matcher *matcher, int folders)
{
	enum {
		SIDES,     /* of an instance: how many have it; of a template: the first, plus one */
		TEMPLATE,  /* of an instance: its id in `templates`, plus one */
		IS_JOINED, /* of a template */
		WORDS,
	};
	AUTO(key_table_free) struct key_table seen = KEY_TABLE(3, 0);
	AUTO(key_table_free) struct key_table instances = KEY_TABLE(2, WORDS);
	AUTO(key_table_free) struct key_table templates = KEY_TABLE(2, WORDS);
	uint32_t sides = 0;
	vec_each (recording, &matcher->recordings)
		sides = MAX(sides, recording->side + 1);
	vec_each (function, &matcher->functions) {
		uint64_t key[] = {function->binary, function->name, side_of(matcher, function)};
		size_t known = seen.count;
		if (function->is_named && key_table_add(&seen, key) == known)
			key_table_at(&instances, key)[SIDES]++;
	}
	for (uint32_t id = 0; id < seen.count; id++) {
		const uint64_t *key = key_table_key(&seen, id);
		uint64_t *instance = key_table_at(&instances, key);
		if (instance[SIDES] == sides || instance[TEMPLATE])
			continue;
		const char *whole = matcher_name(matcher, key[1]);
		char *name = folders == TEMPLATES ? common_template_name(whole)
		                                  : name_in_any_checkout(whole, folders);
		if (!name)
			continue;
		uint32_t template = key_table_add_pair(&templates, key[0], take_name(matcher, name));
		uint64_t *facts = key_table_values(&templates, template);
		instance[TEMPLATE] = template + 1;
		facts[SIDES] = facts[SIDES] ?: key[2] + 1;
		facts[IS_JOINED] |= facts[SIDES] != key[2] + 1;
	}
	vec_each (function, &matcher->functions) {
		uint64_t template =
		    key_table_at(&instances, (uint64_t[]){function->binary, function->name})[TEMPLATE];
		if (template && key_table_values(&templates, template - 1)[IS_JOINED]) {
			function->name = key_table_key(&templates, template - 1)[1];
			function->distinction = NO_ID;
		}
	}
}

/* Overloads and static functions stay apart if what tells them apart has lasted. */
static void part_namesakes(struct matcher *matcher)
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
	vec_each (function, &matcher->functions) {
		if (function->is_inlined)
			continue;
		uint64_t *name = key_table_at(&names, (uint64_t[]){function->binary, function->name});
		name[HAS_SEVERAL] |= name[LAST_RECORDING] == function->recording + 1 &&
		                     name[LAST_DISTINCTION] != function->distinction;
		name[LAST_RECORDING] = function->recording + 1;
		name[LAST_DISTINCTION] = function->distinction;
		name[HAS_PLAIN] |= function->distinction == NO_ID;
		uint64_t *side =
		    key_table_at(&first_sides, (uint64_t[]){function->binary, function->distinction});
		*side = *side ?: side_of(matcher, function) + 1;
		name[HAS_LASTING] |= *side != side_of(matcher, function) + 1;
	}
	vec_each (function, &matcher->functions) {
		const uint64_t *name = key_table_at(&names, (uint64_t[]){function->binary, function->name});
		if (name[HAS_SEVERAL] && name[HAS_LASTING] && !name[HAS_PLAIN] &&
		    function->distinction != NO_ID)
			function->name = function->distinction;
	}
}

/* A cold part stays apart unless some version has the function in one piece. */
static void part_cold_code(struct matcher *matcher)
{
	AUTO(key_table_free) struct key_table split = KEY_TABLE(3, 1);
	AUTO(key_table_free) struct key_table unsplit = KEY_TABLE(2, 0);
	vec_each (function, &matcher->functions)
		if (!function->is_inlined)
			*key_table_at(&split, (uint64_t[]){function->binary, function->name,
			                                   side_of(matcher, function)}) |=
			    function->has_cold_part;
	for (uint32_t id = 0; id < split.count; id++)
		if (!*key_table_values(&split, id))
			key_table_add(&unsplit, key_table_key(&split, id));
	vec_each (function, &matcher->functions) {
		if (function->is_cold &&
		    key_table_find(&unsplit, (uint64_t[]){function->binary, function->name}) == NO_ID)
			function->name =
			    take_name(matcher, xasprintf("%s.cold", matcher_name(matcher, function->name)));
	}
}

void matcher_settle(struct matcher *matcher, struct runtime *runtime)
{
	pair_binaries(matcher, runtime);
	pool_unnamed(matcher, runtime);
	bool has_scripts = false;
	vec_each (function, &matcher->functions)
		has_scripts = has_scripts || script_path(matcher_name(matcher, function->name));
	for (int folders = MOST_FOLDERS; has_scripts && folders >= 0; folders--)
		join_instances(matcher, folders);
	join_instances(matcher, TEMPLATES);
	part_namesakes(matcher);
	part_cold_code(matcher);
}
