/* Finds the function in each recording, and reads the code and lines of each version. */
#include "commands/diff/code.h"

#include "base/text.h"
#include "image/common_name.h"
#include "match/function_search.h"

struct reading {
	struct diff_code *code;
	struct session *session;
	uint32_t recording, event;
	struct profile profile;
	struct sampled_functions sampled;
};

static void reading_free(struct reading *reading)
{
	sampled_functions_free(&reading->sampled);
	profile_free(&reading->profile);
}

static struct error *search(const struct reading *reading, const char *name,
                            struct runtime *runtime, sampled_function_vec *found)
{
	return find_functions(&(struct function_search){.name = name,
	                                                .sampled = &reading->sampled,
	                                                .images = reading->session->images,
	                                                .runtime = runtime},
	                      found);
}

static int compare_heat(const void *left, const void *right, void *context)
{
	const struct sampled_function *a = left, *b = right;
	uint32_t event = ((const struct reading *)context)->event;
	int order = COMPARE(sampled_total(b, event).period, sampled_total(a, event).period);
	order = order ? order : strcmp(image_long_name(a->image), image_long_name(b->image));
	return order ? order : COMPARE(a->symbol->start, b->symbol->start);
}

static void resolve_name(struct reading *reading)
{
	struct diff_code *code = reading->code;
	AUTO_VEC sampled_function_vec found = {0};
	struct error *error = search(reading, code->typed_name, code->inputs->runtime, &found);
	if (error && code->search_error)
		error_free(error);
	else if (error)
		code->search_error = error;
	/* The typed suffix may be the other build's. */
	AUTO_FREE char *common = common_function_name(code->typed_name, NULL);
	if (!found.count && !text_equal(common, code->typed_name))
		error_free(search(reading, common, code->inputs->runtime, &found));
	if (!found.count)
		return;
	vec_sort_with(&found, compare_heat, reading);
	code->wanted = function_identity_of(found.items[0].symbol);
	const char *file = code->wanted.file;
	vec_each (other, &found)
		if (function_closeness(&code->wanted, other->symbol) < CLOSENESS_FULL)
			runtime_say(code->inputs->runtime, SEVERITY_NOTE,
			            "'%s' means several functions; this is the hottest, %s%s%s",
			            code->typed_name, code->wanted.signature, file ? " in " : "", file ?: "");
}

/* Appends the closest of the candidates, hottest first. Returns how close they are. */
static enum closeness keep_closest(struct reading *reading, const struct function_identity *wanted,
                                   const sampled_function_vec *candidates,
                                   sampled_function_vec *parts)
{
	enum closeness best = CLOSENESS_NAME;
	vec_each (candidate, candidates) {
		enum closeness value = function_closeness(wanted, candidate->symbol);
		if (value > best)
			parts->count = 0;
		if (value >= best)
			vec_push(parts, *candidate);
		best = MAX(best, value);
	}
	vec_sort_with(parts, compare_heat, reading);
	return best;
}

/* An overload with samples must not stand in for the function, when that merely has none. */
static void find_parts(struct reading *reading, const struct function_identity *wanted,
                       sampled_function_vec *parts)
{
	if (keep_closest(reading, wanted, &reading->sampled.all, parts) == CLOSENESS_FULL)
		return;
	struct runtime silent;
	runtime_init(&silent, 1);
	AUTO_VEC sampled_function_vec candidates = {0};
	error_free(search(reading, wanted->signature, &silent, &candidates));
	runtime_free(&silent);
	vec_each (part, parts)
		if (part->hits.count)
			vec_push(&candidates, *part);
	parts->count = 0;
	keep_closest(reading, wanted, &candidates, parts);
}

static bool has_symbol(struct image *image, const char *name)
{
	const struct symbol *symbols;
	for (size_t i = image ? image_symbols(image, &symbols) : 0; i--;)
		if (text_equal(symbols[i].name, name))
			return true;
	return false;
}

/* The hottest instance of the wanted function's template that the other version lacks; or NULL. */
static const struct symbol *find_instance(struct reading *reading, struct image *other)
{
	AUTO_FREE char *wanted = common_template_name(reading->code->wanted.name);
	const struct sampled_function *best = NULL;
	vec_each (candidate, &reading->sampled.all) {
		if (!wanted || (best && compare_heat(best, candidate, reading) < 0))
			continue;
		AUTO_FREE char *name = common_function_name(candidate->symbol->name, NULL);
		AUTO_FREE char *template = common_template_name(name);
		if (template && text_equal(template, wanted) && !has_symbol(other, candidate->symbol->name))
			best = candidate;
	}
	return best ? best->symbol : NULL;
}

static void find_version(struct reading *reading, sampled_function_vec *parts)
{
	struct diff_code *code = reading->code;
	size_t side = diff_side_of(code->inputs, reading->recording);
	struct code_version *version = &code->versions[side];
	find_parts(reading, version->instance.name ? &version->instance : &code->wanted, parts);
	const struct symbol *instance = parts->count || version->session
	                                    ? NULL
	                                    : find_instance(reading, code->versions[!side].image);
	if (!instance)
		return;
	version->instance = function_identity_of(instance);
	runtime_say(code->inputs->runtime, SEVERITY_NOTE, "the %s version's function is %s",
	            side ? "new" : "old", version->instance.name);
	find_parts(reading, &version->instance, parts);
}

static bool is_same_build(struct image *a, struct image *b)
{
	const struct image_identity *x = image_identity(a), *y = image_identity(b);
	return x->build_id.size ? build_id_equal(&x->build_id, &y->build_id)
	                        : text_equal(x->name, y->name);
}

static void add_symbol(struct code_version *version, const struct symbol *symbol)
{
	symbol = symbol_warm_part(version->image, symbol) ?: symbol;
	vec_each (known, &version->symbols)
		if (*known == symbol)
			return;
	vec_push(&version->symbols, symbol);
}

static struct error *add_parts(struct reading *reading, const sampled_function_vec *parts)
{
	struct diff_code *code = reading->code;
	struct code_version *version = &code->versions[diff_side_of(code->inputs, reading->recording)];
	if (parts->count && !version->session) {
		version->session = reading->session;
		version->image = parts->items[0].image;
	}
	AUTO(key_table_free) struct key_table seen = KEY_TABLE(1, 0);
	vec_each (part, parts) {
		size_t seen_before = seen.count;
		if (!is_same_build(part->image, parts->items[0].image) ||
		    key_table_add(&seen, &(uint64_t){(uintptr_t)part->symbol}) < seen_before)
			continue;
		const struct symbol *symbol = image_symbol_at(version->image, part->symbol->start);
		if (!is_same_build(part->image, version->image) || !symbol ||
		    symbol->end != part->symbol->end)
			return error_new("--annotate: the runs of one side must be of one build, but %s and %s "
			                 "have different builds of %s",
			                 version->session->recording.path, reading->session->recording.path,
			                 code->wanted.name);
		add_symbol(version, symbol);
		vec_each (hit, &part->hits)
			if (hit->event == reading->event)
				vec_push(&version->hits, (struct version_hit){hit->address, reading->recording,
				                                              run_cost_of(hit->counts)});
	}
	return NULL;
}

/* The first event that has samples, in the recording that is read first. */
static struct error *choose_event(struct reading *reading, const u32_vec *matches)
{
	struct diff_code *code = reading->code;
	const char *path = reading->session->recording.path;
	for (uint32_t id = 0; id < matches->count; id++) {
		struct counts all = reading->profile.totals[id].all;
		if (matches->items[id] == NO_ID || !all.samples)
			continue;
		struct diff_event *event = &code->inputs->events.items[matches->items[id]];
		if (code->event && code->event != event)
			continue;
		code->event = event;
		reading->event = id;
		event->wholes[reading->recording] = whole_run_cost(reading->session, all);
		return NULL;
	}
	if (!code->event)
		return error_new("%s has no samples to compare", path);
	return error_new("%s has no samples of %s; --event chooses another", path, code->event->name);
}

static struct error *add_recording(struct diff_code *code, size_t recording,
                                   struct session *session)
{
	AUTO(selection_free) struct selection selection = {0};
	TRY(diff_inputs_open(code->inputs, recording, &selection));
	AUTO(reading_free) struct reading reading = {code, session, .recording = recording};
	AUTO_VEC u32_vec matches = {0};
	TRY(diff_match_events(code->inputs, session, &matches));
	struct query query = {.selection = &selection, .tagger = period_tagger(session)};
	query.dimensions = BIT(DIM_LOCATION) | (query.tagger.tag ? BIT(DIM_TAG) : 0);
	TRY(profile_build(&reading.profile, session, &query));
	TRY(choose_event(&reading, &matches));
	sampled_functions_collect(&reading.sampled, &reading.profile, NULL);
	if (!code->wanted.name)
		resolve_name(&reading);
	AUTO_VEC sampled_function_vec parts = {0};
	if (code->wanted.name)
		find_version(&reading, &parts);
	return add_parts(&reading, &parts);
}

static struct error *build_listings(struct diff_code *code, struct code_version *version)
{
	static const struct annotate_style style;
	vec_each (symbol, &version->symbols) {
		struct listing *listing = vec_add(&version->listings);
		*listing = (struct listing){&style, .inputs = &version->inputs};
		TRY(listing_build_whole(listing, version->image, *symbol, &version->inputs.events));
		TRY(function_disassemble(&listing->function, code->disassembler, 0));
		listing_find_positions(listing);
	}
	return NULL;
}

static int compare_files(const struct code_version *version, const struct source_file *a,
                         const struct source_file *b)
{
	if (a == b)
		return 0;
	if (!a || !b)
		return a ? -1 : 1;
	int order = COMPARE(b == version->declared.file, a == version->declared.file);
	order = order ? order : strcmp(path_base_name(a->path), path_base_name(b->path));
	order = order ? order : strcmp(a->path, b->path);
	return order ? order : memcmp(a->md5, b->md5, sizeof a->md5);
}

static int compare_instructions(const void *left, const void *right, void *context)
{
	const struct version_instruction *a = left, *b = right;
	int order = compare_files(context, a->position.file, b->position.file);
	order = order ? order : COMPARE(a->position.line, b->position.line);
	order = order ? order : COMPARE(a->listing, b->listing);
	return order ? order : COMPARE(a->instruction, b->instruction);
}

static void list_instructions(struct code_version *version)
{
	vec_each (listing, &version->listings) {
		for (uint32_t i = 0; i < listing->function.instructions.count; i++) {
			struct source_position position = listing->positions[i];
			if (!position.file || !position.line)
				position = (struct source_position){0};
			vec_push(&version->instructions,
			         (struct version_instruction){listing, listing_instruction(listing, i),
			                                      .position = position});
		}
	}
	struct source_function source;
	if (image_function_at(version->image, version->symbols.items[0]->start, &source))
		version->declared = source.declared;
	if (!version->declared.file && version->instructions.count)
		version->declared = version->instructions.items[0].position;
	vec_sort_with(&version->instructions, compare_instructions, version);
}

static void add_line(struct diff_code *code, struct code_version *version, uint32_t first)
{
	struct version_line *line = vec_add(&version->lines);
	line->position = version->instructions.items[first].position;
	line->instructions.first = first;
	line->costs = ARENA_ARRAY(&code->arena, struct run_cost, code->inputs->paths.count);
	if (!line->position.file)
		return;
	const struct source_text *text =
	    source_cache_get(version->inputs.sources, version->image, line->position.file);
	/* A file that was edited after the old build is most likely the new version. */
	if (text && !(text->is_stale && version == &code->versions[0])) {
		line->text = source_text_line(text, line->position.line);
		line->path = text->path;
		line->is_stale = text->is_stale;
	}
}

static void list_lines(struct diff_code *code, struct code_version *version)
{
	for (uint32_t i = 0; i < version->instructions.count; i++) {
		struct version_instruction *item = &version->instructions.items[i];
		if (!i || item->position.file != item[-1].position.file ||
		    item->position.line != item[-1].position.line)
			add_line(code, version, i);
		item->line = version->lines.count - 1;
		const char *mnemonic = item->instruction->text.mnemonic;
		struct version_line *line = vec_last(&version->lines);
		line->instructions.count++;
		line->mnemonics[hash_bytes(mnemonic, strlen(mnemonic)) % MNEMONIC_BINS]++;
	}
}

/* In an order that threads cannot change, since the squares are rounded as they are added. */
static int compare_hits(const void *left, const void *right)
{
	const struct version_hit *a = left, *b = right;
	return COMPARE(a->cost.squares, b->cost.squares);
}

static void count_hits(struct code_version *version, struct run_cost *totals)
{
	AUTO(key_table_free) struct key_table indices = KEY_TABLE(1, 1);
	vec_each (item, &version->instructions)
		*key_table_at(&indices, &item->instruction->address) = item - version->instructions.items;
	vec_sort(&version->hits, compare_hits);
	vec_each (hit, &version->hits) {
		run_cost_add(&totals[hit->recording], hit->cost);
		vec_each (listing, &version->listings) {
			uint32_t index = function_index_at(&listing->function, hit->address);
			if (index == NO_ID)
				continue;
			uint64_t at = *key_table_at(&indices, &listing_instruction(listing, index)->address);
			struct version_instruction *item = &version->instructions.items[at];
			counts_add(&item->counts, hit->cost.counts);
			run_cost_add(&version->lines.items[item->line].costs[hit->recording], hit->cost);
			break;
		}
	}
}

static struct error *read_side(struct diff_code *code, size_t side)
{
	struct id_range runs = code->inputs->sides.items[side];
	for (size_t recording = runs.first + runs.count; recording-- > runs.first;) {
		struct session *session = &code->inputs->sessions[recording];
		TRY(add_recording(code, recording, session));
		if (session != code->versions[side].session)
			session_close(session);
	}
	return NULL;
}

/* The name is first looked for in the new version, which the user has in mind. */
static struct error *read_sides(struct diff_code *code)
{
	TRY(read_side(code, 1));
	bool is_in_new = code->wanted.name;
	TRY(read_side(code, 0));
	if (is_in_new || !code->wanted.name)
		return NULL;
	/* The old version's template arguments were typed. A pipe cannot be read again. */
	AUTO_FREE char *template = common_template_name(code->wanted.name);
	bool is_piped = false;
	vec_each (path, &code->inputs->paths)
		is_piped |= text_equal(*path, "-");
	return template && !is_piped ? read_side(code, 1) : NULL;
}

struct error *diff_code_build(struct diff_code *code)
{
	TRY(read_sides(code));
	if (!code->wanted.name) {
		struct error *error = code->search_error;
		code->search_error = NULL;
		return error;
	}
	AUTO_FREE struct run_cost *totals = NEW_ARRAY(struct run_cost, code->inputs->paths.count);
	for (size_t side = 0; side < 2; side++) {
		struct code_version *version = &code->versions[side];
		if (!version->session) {
			runtime_say(code->inputs->runtime, SEVERITY_WARNING,
			            "the %s version has no function %s; it may be inlined or renamed there",
			            side ? "new" : "old", code->wanted.name);
			continue;
		}
		TRY(build_listings(code, version));
		list_instructions(version);
		list_lines(code, version);
		count_hits(version, totals);
		if (!version->declared.file)
			runtime_say(code->inputs->runtime, SEVERITY_NOTE,
			            "%s has no source lines for %s to align it by; build with -g",
			            image_long_name(version->image), code->wanted.name);
	}
	code->change = diff_change(code->inputs, code->event, totals, 1);
	diff_code_align(code);
	return NULL;
}

void diff_code_free(struct diff_code *code)
{
	for (struct code_version *version = code->versions; version < code->versions + 2; version++) {
		vec_each (listing, &version->listings)
			listing_free(listing);
		vec_free(&version->listings);
		vec_free(&version->symbols);
		vec_free(&version->hits);
		function_identity_free(&version->instance);
		vec_free(&version->instructions);
		vec_free(&version->lines);
		source_cache_free(version->inputs.sources);
	}
	disassembler_free(code->disassembler);
	function_identity_free(&code->wanted);
	error_free(code->search_error);
	vec_free(&code->rows);
	vec_free(&code->pairs);
	arena_free(&code->arena);
}
