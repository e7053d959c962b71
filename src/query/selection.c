#include "query/selection.h"

#include "base/text.h"
#include "base/text_file.h"
#include "image/folded_code.h"
#include "perfdata/access.h"
#include "perfdata/topology.h"
#include "query/cache_line.h"
#include "query/name_parts.h"
#include "query/stack_patterns.h"
#include "timeline/task_name.h"

#include <ctype.h>
#include <inttypes.h>

enum {
	LIST_FILE_LIMIT = 64 << 20,
	STACK_FILTERS = 3,
};

struct list_reader {
	struct arena *arena;
	string_vec *entries;
};

static void take_entry(void *context, struct text_line line)
{
	struct list_reader *reader = context;
	vec_push(reader->entries, arena_copy(reader->arena, line.text, line.size));
}

/*
 * A comma inside brackets belongs to a C++ name. The sign of "operator<" opens none, and nor does a
 * bracket that is never closed, as in a command's name that the kernel has cut short.
 */
static size_t entry_length(const char *list)
{
	size_t length = 0;
	int depth = 0;
	while (list[length] && (depth > 0 || list[length] != ',')) {
		if (text_starts_with(list + length, "operator") &&
		    !(length && is_name_letter(list[length - 1]))) {
			length += strlen("operator");
			length += strspn(list + length, "<>=-");
		} else {
			depth += !!strchr("<(", list[length]) - !!strchr(">)", list[length]);
			length++;
		}
	}
	return depth > 0 ? strcspn(list, ",") : length;
}

static struct error *split_list(const char *list, struct inputs *inputs, struct arena *arena,
                                string_vec *entries)
{
	while (list && *list) {
		size_t length = entry_length(list);
		const char *entry = arena_copy(arena, list, length);
		list += length + (list[length] == ',');
		if (text_starts_with(entry, "file://")) {
			const char *path = entry + strlen("file://");
			inputs_add(inputs, path, NULL, INPUT_CONTENT);
			TRY(text_file_read(path, LIST_FILE_LIMIT, take_entry,
			                   &(struct list_reader){arena, entries}));
		} else if (length) {
			vec_push(entries, entry);
		}
	}
	return NULL;
}

static struct error *parse_names(const char *list, struct inputs *inputs, struct interner *names)
{
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec entries = {0};
	TRY(split_list(list, inputs, &arena, &entries));
	vec_each (entry, &entries)
		interner_add_string(names, *entry);
	return NULL;
}

/* Appends a list such as "0,2-5", which may be NULL. */
static struct error *ranges_parse(const char *list, struct inputs *inputs, range_vec *ranges)
{
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec entries = {0};
	TRY(split_list(list, inputs, &arena, &entries));
	vec_each (entry, &entries) {
		const char *dash = strchr(*entry, '-');
		const char *first = dash ? arena_copy(&arena, *entry, dash - *entry) : *entry;
		struct range range;
		if (!text_to_u64(first, 10, &range.first) ||
		    !text_to_u64(dash ? dash + 1 : first, 10, &range.last) || range.last < range.first)
			return error_new("'%s' is neither a number nor a range such as 2-5", *entry);
		vec_push(ranges, range);
	}
	return NULL;
}

static struct error *parse_cache_line(const char *text, const struct recording *recording,
                                      range_vec *data)
{
	uint64_t address, last_byte = recording_line_size(recording) - 1;
	if (!text_to_u64(text, 16, &address))
		return error_new(
		    "'%s' is not an address in hexadecimal, as 'hotlens c2c report' lists them", text);
	vec_push(data, (struct range){address & ~last_byte, address | last_byte});
	return recording_check_accesses(recording);
}

static struct error *check_has_cpus(const struct session *session)
{
	const struct recording *recording = &session->recording;
	if (session_trace_lacks(session, SAMPLE_CPU))
		return error_new("the trace of %s does not say which CPU it is from; record without "
		                 "--per-thread, and with --sample-cpu",
		                 recording->path);
	if (!recording_samples(recording, SAMPLE_CPU))
		return error_new("the samples of %s do not say which CPU they are from; record with "
		                 "--sample-cpu",
		                 recording->path);
	return NULL;
}

static struct error *parse_cpu_filter(const char *list, const struct session *session,
                                      range_vec *ranges)
{
	TRY(ranges_parse(list, &session->runtime->inputs, ranges));
	for (size_t i = 0; ranges->count && i < session_part_count(session); i++)
		TRY(check_has_cpus(session_part(session, i)));
	return NULL;
}

static void find_socket_cpus(struct selection *selection, const struct recording *recording)
{
	AUTO_VEC u32_vec sockets = {0};
	recording_read_sockets(recording, &sockets);
	for (uint64_t cpu = 0; cpu < sockets.count; cpu++)
		if (ranges_allow(&selection->sockets, sockets.items[cpu]))
			vec_push(&selection->socket_cpus, (struct range){cpu, cpu});
}

static enum event_grouping settle_grouping(enum event_grouping asked,
                                           const struct recording *recording)
{
	if (asked != GROUPS_FORCED)
		return asked;
	vec_each (event, &recording->events)
		if (recording->events.count > 1 && recording->events.items[event->leader].group_size == 1 &&
		    !event_is_dummy(event))
			return GROUPS_ALL;
	return GROUPS_RECORDED;
}

bool selection_options_filter(const struct selection_options *options)
{
	return options->comms || options->pids || options->tids || options->cpus || options->sockets ||
	       options->parallelism || options->time || options->cache_line || options->dsos ||
	       options->symbols || options->symbol_text || options->caller || options->parent ||
	       options->exclude_other || options->hide_unresolved;
}

struct error *selection_parse(struct selection *selection, const struct selection_options *options,
                              struct session *session)
{
	*selection = (struct selection){
	    .line_users = KEY_TABLE(2, 0),
	    .hide_unresolved = options->hide_unresolved,
	    .symbol_text = options->symbol_text,
	    .caller = options->caller,
	    .parent = options->exclude_other ? options->parent ?: DEFAULT_PARENT : NULL,
	    .grouping = settle_grouping(options->grouping, &session->recording)};
	if (options->parent && !options->exclude_other)
		return error_new("--parent: there are no columns here; add -x to keep only its callees");
	struct inputs *inputs = &session->runtime->inputs;
	TRY(error_wrap(parse_names(options->comms, inputs, &selection->comms), "--comms"));
	TRY(error_wrap(parse_names(options->dsos, inputs, &selection->dsos), "--dsos"));
	TRY(error_wrap(parse_names(options->symbols, inputs, &selection->symbols), "--symbols"));
	selection->typed_names = typed_names_new(&selection->symbols, selection->caller);
	TRY(error_wrap(ranges_parse(options->pids, inputs, &selection->pids), "--pid"));
	TRY(error_wrap(ranges_parse(options->tids, inputs, &selection->tids), "--tid"));
	TRY(error_wrap(parse_cpu_filter(options->cpus, session, &selection->cpus), "--cpu"));
	TRY(error_wrap(parse_cpu_filter(options->sockets, session, &selection->sockets),
	               "--socket-filter"));
	TRY(error_wrap(ranges_parse(options->parallelism, inputs, &selection->parallelism),
	               "--parallelism"));
	vec_each (entry, &selection->symbols.entries) {
		/* "add" and "face" are names, and "c0100000" is not. */
		bool may_be_address = isdigit(entry->data[0]) || entry->size >= 8;
		uint64_t address;
		if (may_be_address && text_to_u64((const char *)entry->data, 16, &address))
			vec_push(&selection->symbol_addresses, address);
	}
	if (selection->sockets.count)
		find_socket_cpus(selection, &session->recording);
	if (selection->parallelism.count)
		TRY(session_check_switches(session));
	if (options->cache_line)
		TRY(error_wrap(parse_cache_line(options->cache_line, &session->recording, &selection->data),
		               "--cacheline"));
	if (options->time)
		TRY(error_wrap(time_filter_parse(options->time, session, &selection->times), "--time"));
	session_warn_of_losses(session);
	return options->cache_line ? selection_choose_line(selection, session) : NULL;
}

void selection_free(struct selection *selection)
{
	interner_free(&selection->comms);
	interner_free(&selection->dsos);
	interner_free(&selection->symbols);
	typed_names_free(selection->typed_names);
	vec_free(&selection->pids);
	vec_free(&selection->tids);
	vec_free(&selection->cpus);
	vec_free(&selection->sockets);
	vec_free(&selection->socket_cpus);
	vec_free(&selection->parallelism);
	vec_free(&selection->times);
	vec_free(&selection->data);
	key_table_free(&selection->line_users);
	vec_free(&selection->symbol_addresses);
}

struct selection selection_narrowed(const struct selection *selection,
                                    const struct selection *narrower)
{
	struct selection copy = *selection;
	if (narrower->comms.entries.count)
		copy.comms = narrower->comms;
	if (narrower->pids.count)
		copy.pids = narrower->pids;
	if (narrower->tids.count)
		copy.tids = narrower->tids;
	if (narrower->dsos.entries.count)
		copy.dsos = narrower->dsos;
	if (narrower->data.count) {
		copy.data = narrower->data;
		copy.line_users = narrower->line_users;
	}
	copy.side = narrower->side ?: copy.side;
	copy.symbol_text = narrower->symbol_text ?: copy.symbol_text;
	return copy;
}

struct selection selection_of_totals(const struct selection *selection)
{
	return (struct selection){.times = selection->times,
	                          .cpus = selection->cpus,
	                          .data = selection->data,
	                          .line_users = selection->line_users,
	                          .typed_names = selection->typed_names,
	                          .hide_unresolved = selection->hide_unresolved};
}

struct selection selection_of_any_code(const struct selection *selection)
{
	struct selection copy = *selection;
	copy.dsos = copy.symbols = (struct interner){0};
	copy.symbol_addresses = (u64_vec){0};
	copy.symbol_text = NULL;
	return copy;
}

struct stack_options selection_stacks(const struct selection *selection)
{
	struct stack_options stacks = selection->stacks;
	stacks.source = stacks.source == STACK_BRANCH ? STACK_BEST : stacks.source;
	stacks.max_depth = stacks.max_depth ?: DEFAULT_MAX_STACK;
	return stacks;
}

static struct strbuf *begin_phrase(struct strbuf *text, const char *what)
{
	strbuf_printf(text, "%sonly %s", text->size ? ", " : "", what);
	return text;
}

static void describe_names(struct strbuf *text, const char *what, const struct interner *names)
{
	for (uint32_t i = 0; i < names->entries.count; i++)
		strbuf_printf(i ? text : begin_phrase(text, what), "%s%s", i ? "," : " ",
		              interner_string(names, i));
}

static void describe_ranges(struct strbuf *text, const char *what, const range_vec *ranges)
{
	for (size_t i = 0; i < ranges->count; i++) {
		struct range range = ranges->items[i];
		strbuf_printf(i ? text : begin_phrase(text, what), "%s%" PRIu64, i ? "," : " ",
		              range.first);
		if (range.last != range.first)
			strbuf_printf(text, "-%" PRIu64, range.last);
	}
}

void selection_describe(const struct selection *selection, struct strbuf *text)
{
	describe_names(text, "command", &selection->comms);
	describe_ranges(text, "process", &selection->pids);
	describe_ranges(text, "thread", &selection->tids);
	describe_ranges(text, "CPU", &selection->cpus);
	describe_ranges(text, "socket", &selection->sockets);
	describe_ranges(text, "parallelism", &selection->parallelism);
	describe_names(text, "binary", &selection->dsos);
	describe_names(text, "function", &selection->symbols);
	vec_each (range, &selection->data)
		strbuf_printf(begin_phrase(text, "accesses to "), "%#" PRIx64 "-%#" PRIx64, range->first,
		              range->last);
	if (selection->times.count)
		begin_phrase(text, "the times given");
	if (selection->symbol_text)
		strbuf_printf(begin_phrase(text, "symbols with "), "'%s'", selection->symbol_text);
	if (selection->parent)
		strbuf_printf(begin_phrase(text, "stacks that match "), "'%s'", selection->parent);
	if (selection->caller)
		strbuf_puts(begin_phrase(text, "under "), selection->caller);
	if (selection->second_caller)
		strbuf_puts(begin_phrase(text, "under "), selection->second_caller);
}

uint32_t selection_leader(const struct selection *selection, const struct session *session,
                          uint32_t event)
{
	if (selection->grouping == GROUPS_RECORDED)
		return session_event(session, event)->leader;
	return selection->grouping == GROUPS_NONE ? event : 0;
}

uint64_t selection_dimensions(const struct selection *selection)
{
	return (selection->comms.entries.count ? BIT(DIM_COMM) : 0) |
	       (selection->pids.count || selection->tids.count ? BIT(DIM_THREAD) : 0) |
	       (selection->sockets.count ? BIT(DIM_CPU) : 0) | (selection->side ? BIT(DIM_WAIT) : 0) |
	       (selection->parallelism.count ? BIT(DIM_PARALLELISM) : 0) |
	       (selection_on_code(selection) || selection->hide_unresolved ? BIT(DIM_LOCATION) : 0) |
	       (selection_on_stacks(selection) ? BIT(DIM_STACK) : 0);
}

static bool lists(const struct interner *names, const char *name)
{
	return interner_find(names, name, strlen(name)) != NO_ID;
}

bool selection_shows_task(const struct selection *selection, int32_t pid, int32_t tid,
                          const char *comm)
{
	return (!selection->comms.entries.count || lists(&selection->comms, comm)) &&
	       ranges_allow(&selection->pids, (uint32_t)pid) &&
	       ranges_allow(&selection->tids, (uint32_t)tid);
}

bool selection_shows_image(const struct selection *selection, struct image *image)
{
	if (!selection->dsos.entries.count)
		return true;
	if (!image)
		return lists(&selection->dsos, "[unknown]");
	return lists(&selection->dsos, image_short_name(image)) ||
	       lists(&selection->dsos, image_long_name(image));
}

static bool lists_symbol(const struct interner *names, struct image *image,
                         const struct symbol *symbol)
{
	const char *folded;
	for (size_t i = 0; (folded = image_folded_name(image, symbol, i)); i++)
		if (lists(names, folded) || lists(names, image_demangle(image, folded)))
			return true;
	return lists(names, image_symbol_name(image, symbol)) || lists(names, symbol->name);
}

static bool holds_text(const struct selection *selection, const char *name)
{
	return name && strstr(name, selection->symbol_text);
}

/* Judges code by the list of symbols alone. */
static bool lists_code(const struct selection *selection, struct image *image,
                       const struct symbol *symbol, uint64_t offset)
{
	if (!selection->symbols.entries.count ||
	    (symbol &&
	     (lists_symbol(&selection->symbols, image, symbol) ||
	      typed_names_stand_for(selection->typed_names,
	                            (struct function_ref){.image = image, .symbol = symbol}))))
		return true;
	vec_each (address, &selection->symbol_addresses)
		if (*address == offset)
			return true;
	return false;
}

bool selection_shows_code(const struct selection *selection, struct image *image,
                          const struct symbol *symbol, uint64_t offset)
{
	return selection_shows_image(selection, image) &&
	       lists_code(selection, image, symbol, offset) &&
	       (!selection->symbol_text ||
	        holds_text(selection, symbol ? image_symbol_name(image, symbol) : NULL));
}

bool selection_shows_function(const struct selection *selection, const struct namesakes *namesakes,
                              struct function_ref function, uint64_t offset)
{
	if (!selection_shows_image(selection, function.image) ||
	    (selection->symbol_text &&
	     !holds_text(selection, namesakes_name(namesakes, function, NAME_IN_BINARY))))
		return false;
	if (!function.symbol || !selection->symbols.entries.count)
		return lists_code(selection, function.image, NULL, offset);
	for (enum name_scope scope = NAME_PLAIN; scope <= NAME_ANYWHERE; scope++)
		if (lists(&selection->symbols, namesakes_name(namesakes, function, scope)))
			return true;
	if ((function.inlined || function.folded_as) &&
	    typed_names_stand_for(selection->typed_names, function))
		return true;
	if (function.inlined)
		return false;
	if (function.folded_as && lists(&selection->symbols, function_linkage_name(function)))
		return true;
	return lists_code(selection, function.image, function.folded_as ? NULL : function.symbol,
	                  offset);
}

static bool shows_socket(const struct selection *selection, uint64_t cpu)
{
	return !selection->sockets.count ||
	       (selection->socket_cpus.count && ranges_allow(&selection->socket_cpus, cpu));
}

bool selection_shows_key(const struct selection *selection, const struct profile *profile,
                         size_t bucket)
{
	uint64_t thread = bucket_get_or(profile, bucket, DIM_THREAD, 0);
	const char *comm = profile->dimensions & BIT(DIM_COMM)
	                       ? profile_comm(profile, bucket_get(profile, bucket, DIM_COMM))
	                       : "";
	if (selection->side &&
	    (bucket_get(profile, bucket, DIM_WAIT) != 0) != (selection->side == SIDE_WAITING))
		return false;
	return selection_shows_task(selection, thread >> 32, (int32_t)thread, comm) &&
	       shows_socket(selection, bucket_get_or(profile, bucket, DIM_CPU, NO_ID)) &&
	       ranges_allow(&selection->parallelism,
	                    bucket_get_or(profile, bucket, DIM_PARALLELISM, 0));
}

/* Returns how many patterns each stack must match. The caller frees them. */
static size_t make_patterns(const struct selection *selection,
                            struct frame_pattern patterns[STACK_FILTERS])
{
	size_t count = 0;
	if (selection->caller) {
		frame_pattern_init(&patterns[count], selection->caller, PATTERN_CALLER);
		patterns[count++].least_fit =
		    MIN(typed_names_caller_fit(selection->typed_names), FIT_CLONE);
	}
	if (selection->second_caller)
		frame_pattern_init(&patterns[count++], selection->second_caller, PATTERN_CALLER);
	if (selection->parent)
		frame_pattern_init(&patterns[count++], selection->parent, PATTERN_REGEX);
	return count;
}

bool *selection_hidden_keys(const struct selection *selection, const struct profile *profile)
{
	if (!(selection_dimensions(selection) & ~BIT(DIM_LOCATION)))
		return NULL;
	bool *hidden = NEW_ARRAY(bool, profile->bucket_count);
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++)
		hidden[bucket] = !selection_shows_key(selection, profile, bucket);
	struct frame_pattern patterns[STACK_FILTERS];
	for (size_t i = make_patterns(selection, patterns); i--;) {
		profile_hide_unmatched(profile, &patterns[i], hidden);
		frame_pattern_free(&patterns[i]);
	}
	return hidden;
}

struct sample_judge {
	struct selection selection;
	struct session *session;
	struct stack_plan *stacks; /* NULL unless a filter needs them */
	struct stack_judge {
		struct stack_walker *walker;
		struct frame_pattern patterns[STACK_FILTERS];
		size_t pattern_count;
	} *workers;
};

struct error *sample_judge_new(struct sample_judge **judge, const struct selection *selection,
                               struct session *session)
{
	*judge = NULL;
	if (selection_on_stacks(selection))
		TRY(session_check_stacks(session));
	TRY(typed_names_scan(selection->typed_names, session, false));
	if (!selection_dimensions(selection))
		return NULL;
	*judge = NEW(struct sample_judge);
	**judge = (struct sample_judge){
	    *selection, session, .workers = NEW_ARRAY(struct stack_judge, session->runtime->threads)};
	struct stack_options stacks = selection_stacks(selection);
	if (selection_on_stacks(selection))
		(*judge)->stacks =
		    stack_plan_new(&session->recording, session->images, &stacks, session->runtime);
	return NULL;
}

void sample_judge_free(struct sample_judge **judge)
{
	if (!*judge)
		return;
	for (unsigned i = 0; i < (*judge)->session->runtime->threads; i++) {
		struct stack_judge *worker = &(*judge)->workers[i];
		stack_walker_free(worker->walker);
		while (worker->pattern_count)
			frame_pattern_free(&worker->patterns[--worker->pattern_count]);
	}
	stack_plan_free((*judge)->stacks);
	free((*judge)->workers);
	free(*judge);
}

static bool shows_own_code(const struct sample_judge *judge, const struct mapping *mapping,
                           uint64_t ip)
{
	struct image *image = mapping ? image_set_get(judge->session->images, mapping->image) : NULL;
	if (!selection_shows_image(&judge->selection, image))
		return false;
	uint64_t offset = ip - (mapping ? mapping->bias : 0);
	const struct symbol *symbol = image ? image_symbol_at_offset(image, offset) : NULL;
	return (symbol || !judge->selection.hide_unresolved) &&
	       selection_shows_code(&judge->selection, image, symbol, offset);
}

bool sample_judge_shows(struct sample_judge *judge, unsigned worker,
                        struct timeline_reader *timeline, const struct task_state *task,
                        const struct sample *sample)
{
	const struct selection *selection = &judge->selection;
	if (!shows_socket(selection, (uint32_t)sample->cpu) ||
	    !selection_shows_task(selection, task->pid, task->tid,
	                          task_name(timeline->timeline, task->comm, task->tid)))
		return false;
	if (selection->parallelism.count &&
	    !ranges_allow(&selection->parallelism,
	                  timeline_parallelism(timeline->timeline, sample_moment(sample))))
		return false;
	if ((selection_on_code(selection) || selection->hide_unresolved) &&
	    !shows_own_code(judge, timeline_mapping(timeline, task, sample->mode, sample->ip),
	                    sample->ip))
		return false;
	if (!judge->stacks)
		return true;
	struct stack_judge *own = &judge->workers[worker];
	if (!own->walker) {
		own->walker = stack_walker_new(judge->stacks);
		own->pattern_count = make_patterns(selection, own->patterns);
	}
	struct stack stack = stack_walk(own->walker, timeline, task, sample);
	for (size_t i = 0; i < own->pattern_count; i++)
		if (!stack_matches(stack, judge->session->images, &own->patterns[i]))
			return false;
	return true;
}
