/* The model of the HTML page: its scans, its cache lines, and its tables of stacks and samples. */
#include "commands/html/model.h"

#include "base/text.h"
#include "base/word_sort.h"
#include "code/function.h"
#include "perfdata/access.h"
#include "query/selection.h"

enum {
	LINE_LIMIT = 100,
	PREFETCH_DISTANCE = 8,
	SLICE_LIMIT = 500,
	FEW_SLICES = 25,
	LEAST_SLICE = 1000,    /* nanoseconds */
	SAMPLES_PER_SLICE = 8, /* with fewer, a time line shows mostly chance */
};

/* The script's ACCESS_KIND. */
enum {
	TAG_LOAD,
	TAG_CONTENDED,
	TAG_STORE,
	TAG_KINDS
};

/* Finds the lines, if the session is of one recording and that has memory samples. */
static struct error *find_cache_lines(struct html_cache *cache, struct session *session,
                                      const struct selection *selection)
{
	struct error *no_accesses = recording_check_accesses(&session->recording);
	if (no_accesses || session->parts) {
		error_free(no_accesses);
		return NULL;
	}
	struct c2c_options options = {.selection = selection,
	                              .display = c2c_default_display(session->recording.arch),
	                              .coalesce = BY_CODE};
	TRY(c2c_build(&cache->c2c, session, &options));
	cache->listed = KEY_TABLE(2, 0);
	for (size_t i = 0; i < MIN(cache->c2c.lines.count, (size_t)LINE_LIMIT); i++) {
		struct line_identity line = cache->c2c.lines.items[i].identity;
		key_table_add(&cache->listed, (uint64_t[]){line.owner, line.offset});
	}
	return NULL;
}

/*
 * Numbers an access to a listed line: 1 + 3 * its byte among all those lines + its kind. Other
 * contended loads are put on a line after the last, so that shares are of them all. The rest get 0.
 */
static uint32_t access_of(const struct html_cache *cache, struct timeline_reader *timeline,
                          const struct task_state *task, const struct sample *sample)
{
	const struct c2c *c2c = &cache->c2c;
	if (!sample->addr || !event_has_accesses(session_event(c2c->session, sample->event)))
		return 0;
	struct line_identity identity = c2c_line_of(c2c, timeline, task, sample);
	uint32_t line = key_table_find(&cache->listed, (uint64_t[]){identity.owner, identity.offset});
	uint64_t kinds = c2c_kinds_of(sample->data_source);
	uint32_t kind = kinds & BIT(C2C_STORES)                    ? TAG_STORE
	                : kinds & c2c_metric(c2c->options.display) ? TAG_CONTENDED
	                                                           : TAG_LOAD;
	if (line == NO_ID && kind == TAG_CONTENDED)
		return 1 + TAG_KINDS * cache->listed.count * c2c->line_size + kind;
	if (line == NO_ID || !(kinds & (BIT(C2C_LOADS) | BIT(C2C_STORES))))
		return 0;
	return 1 + TAG_KINDS * (line * c2c->line_size + (sample->addr & (c2c->line_size - 1))) + kind;
}

static uint32_t tag_access(void *context, struct timeline_reader *timeline,
                           const struct task_state *task, const struct sample *sample)
{
	const struct html_page *page = context;
	return access_of(&page->cache, timeline, task, sample) << PERIOD_CLASS_BITS |
	       (page->tags_periods ? period_class(sample->period) : 0);
}

void html_page_free(struct html_page *page)
{
	c2c_free(&page->cache.c2c);
	key_table_free(&page->cache.listed);
	vec_free(&page->events);
	vec_free(&page->runs);
	vec_free(&page->threads);
	interner_free(&page->binaries);
	interner_free(&page->problems);
	vec_free(&page->functions);
	key_table_free(&page->symbols);
	key_table_free(&page->images);
	key_table_free(&page->inlines);
	key_table_free(&page->frames);
	prefix_tree_free(&page->stacks);
	vec_free(&page->rows);
	arena_free(&page->arena);
}

/* 1, 2 or 5 times a power of ten. */
static uint64_t choose_slice(const struct session *session, const struct selection *selection)
{
	struct range span = session_time_span(session), wanted = {UINT64_MAX, 0};
	vec_each (range, &selection->times)
		wanted = (struct range){MIN(wanted.first, range->first), MAX(wanted.last, range->last)};
	if (selection->times.count)
		span = (struct range){MAX(span.first, wanted.first), MIN(span.last, wanted.last)};
	uint64_t least = span.first < span.last ? (span.last - span.first) / (SLICE_LIMIT - 2) : 0;
	uint64_t slice = LEAST_SLICE;
	for (unsigned step = 0; slice <= least; step++)
		slice = step % 3 == 1 ? slice / 2 * 5 : slice * 2;
	return slice;
}

/* A header's span may be wrong, so the slices are fitted to the samples again. */
static struct html_time fit_time(const struct stack_table *table)
{
	struct range span = {UINT64_MAX, 0};
	uint64_t samples = 0;
	vec_each (weight, &table->weights) {
		if (!event_samples(session_event(table->session, weight->event), SAMPLE_TIME))
			return (struct html_time){0};
		span = (struct range){MIN(span.first, weight->time), MAX(span.last, weight->time)};
		samples += weight->counts.samples;
	}
	if (span.first == span.last)
		return (struct html_time){0};
	uint64_t slice = table->shape.time_quantum;
	uint64_t limit = MIN(MAX(samples / SAMPLES_PER_SLICE, FEW_SLICES), SLICE_LIMIT);
	while ((span.last - span.first) / slice >= limit)
		slice *= 2;
	return (struct html_time){span.first, slice, (span.last - span.first) / slice + 1};
}

struct adder {
	struct html_page *page;
	const struct stack_table *table;
	bool is_compared;                   /* the table is of one of page.runs */
	uint32_t *function_ids, *event_ids; /* by those of the table */
};

uint32_t html_add_function(struct html_page *page, struct html_function function)
{
	function.name = arena_strdup(&page->arena, function.name);
	function.whole = function.match = page->functions.count;
	vec_push(&page->functions, function);
	return function.whole;
}

static uint32_t add_real_function(struct html_page *page, struct html_function function,
                                  uint32_t binary)
{
	uint64_t *known = key_table_at(&page->symbols, (uint64_t[]){binary, function.symbol->start});
	*key_table_at(&page->images, &(uint64_t){(uintptr_t)function.image}) = binary;
	if (*known)
		return *known - 1;
	struct function code;
	struct error *error = function_locate(&code, function.image, function.symbol);
	if (error) {
		function.problem = interner_add_string(&page->problems, error->message);
		function.symbol = NULL;
		error_free(error);
	}
	*known = page->functions.count + 1;
	return html_add_function(page, function);
}

uint32_t html_function_of(const struct html_page *page, struct image *image,
                          const struct symbol *symbol)
{
	uint32_t known = key_table_find(&page->images, &(uint64_t){(uintptr_t)image});
	if (known != NO_ID && symbol)
		known = key_table_find(
		    &page->symbols, (uint64_t[]){*key_table_values(&page->images, known), symbol->start});
	return known == NO_ID || !symbol ? NO_ID : *key_table_values(&page->symbols, known) - 1;
}

/* A cold part is shown inside its function, which may itself be on no stack. */
static void join_cold_part(struct html_page *page, uint32_t id, uint32_t binary)
{
	struct html_function part = page->functions.items[id];
	const struct symbol *warm = part.symbol ? symbol_warm_part(part.image, part.symbol) : NULL;
	if (!warm)
		return;
	part.symbol = warm;
	part.name = image_symbol_name(part.image, warm);
	part.source.symbol = warm;
	uint32_t whole = add_real_function(page, part, binary);
	page->functions.items[id].whole = whole;
}

static void add_functions(struct adder *adder)
{
	struct html_page *page = adder->page;
	const struct stack_table *table = adder->table;
	for (size_t id = 0; id < table->functions.count; id++) {
		const struct stack_function *given = &table->functions.items[id];
		const char *binary =
		    given->binary == NO_ID ? "[unknown]" : table->binaries.items[given->binary].name;
		struct html_function function = {
		    .name = given->name,
		    .kind = given->is_inlined ? HTML_INLINED
		            : given->symbol   ? HTML_REAL
		                              : HTML_UNKNOWN,
		    .binary = interner_add_string(&page->binaries, binary),
		    .problem = NO_ID,
		    .source = {given->image, given->symbol,
		               .inlined_name = given->is_inlined ? given->linkage_name : NULL}};
		if (function.kind != HTML_REAL || adder->is_compared) {
			if (function.kind == HTML_REAL)
				function.problem =
				    interner_add_string(&page->problems, "only the baseline has this function");
			adder->function_ids[id] = html_add_function(page, function);
			continue;
		}
		function.image = given->image;
		function.symbol = given->symbol;
		adder->function_ids[id] = add_real_function(page, function, given->binary);
		join_cold_part(page, adder->function_ids[id], given->binary);
	}
}

static uint32_t useful_offset(const struct adder *adder, const struct stack_frame *frame)
{
	const struct html_page *page = adder->page;
	const struct symbol *symbol = adder->table->functions.items[frame->function].symbol;
	bool has_code = page->functions.items[adder->function_ids[frame->function]].symbol;
	if (!symbol || adder->is_compared || !(has_code || page->cache.listed.count))
		return NO_ID;
	/* A kernel's chains hold interrupted instructions, which may be a function's first. */
	return frame->address < symbol->start ? 0 : MIN(frame->address - symbol->start, NO_ID);
}

/* The table has a frame for each inlined call; the page has a node for each real frame. */
struct open_frame {
	uint32_t parent; /* in page.stacks */
	struct html_frame frame;
	uint32_t node; /* NO_ID until a stack ends here or calls on from here */
};

/* What a frame of the table was last made into. It is nearly always the same, and spares a search.
 */
struct made_frame {
	enum html_function_kind kind;
	uint32_t function, offset;
	uint32_t outer_call, call; /* if inlined; `call` is NO_ID until it is known */
	struct html_frame closed;
	uint32_t closed_id; /* NO_ID until it is known */
};

static struct made_frame *prepare_frames(const struct adder *adder)
{
	const struct stack_table *table = adder->table;
	struct made_frame *made = NEW_ARRAY(struct made_frame, table->frames.count);
	vec_each (frame, &table->frames) {
		uint32_t function = adder->function_ids[frame->function];
		made[frame - table->frames.items] =
		    (struct made_frame){adder->page->functions.items[function].kind, function,
		                        useful_offset(adder, frame), .call = NO_ID, .closed_id = NO_ID};
	}
	return made;
}

static uint32_t close_frame(struct html_page *page, struct open_frame *open,
                            struct made_frame *made)
{
	if (open->node != NO_ID)
		return open->node;
	if (made->closed_id == NO_ID || memcmp(&made->closed, &open->frame, sizeof open->frame) != 0)
		made->closed_id = html_add_frame(page, made->closed = open->frame);
	return open->node = prefix_tree_child(&page->stacks, open->parent, made->closed_id);
}

static uint32_t inlined_call(struct html_page *page, uint32_t outer_call, struct made_frame *made)
{
	if (made->call == NO_ID || made->outer_call != outer_call)
		made->call =
		    key_table_add(&page->inlines, &(uint64_t){(uint64_t)made->function << 32 | outer_call});
	made->outer_call = outer_call;
	return made->call;
}

/* `open` holds the frames that the stack shares with the one before it. Returns its node. */
static uint32_t add_stack(struct html_page *page, const struct sorted_path *stack,
                          struct open_frame *open, struct made_frame *made)
{
	const uint32_t *ids = stack->path.ids;
	for (size_t depth = stack->shared; depth < stack->path.count; depth++)
		__builtin_prefetch(&made[ids[depth]]);
	for (size_t depth = stack->shared; depth < stack->path.count; depth++) {
		struct made_frame *frame = &made[ids[depth]];
		if (depth && frame->kind == HTML_INLINED) {
			open[depth] = open[depth - 1];
			open[depth].frame.call = inlined_call(page, open[depth].frame.call, frame);
		} else if (depth && frame->kind == HTML_UNKNOWN &&
		           open[depth - 1].frame.function == frame->function) {
			/* Frames that nothing tells apart would only make the graph tall. */
			open[depth] = open[depth - 1];
		} else {
			open[depth].parent =
			    depth ? close_frame(page, &open[depth - 1], &made[ids[depth - 1]]) : 0;
			open[depth].frame = (struct html_frame){frame->function, NO_ID, frame->offset};
		}
		open[depth].node = NO_ID;
	}
	return close_frame(page, &open[stack->path.count - 1], &made[ids[stack->path.count - 1]]);
}

static void add_stacks(struct adder *adder)
{
	struct html_page *page = adder->page;
	const struct stack_table *table = adder->table;
	AUTO_FREE struct made_frame *made = prepare_frames(adder);
	AUTO_FREE uint32_t *node_of_stack = NEW_ARRAY(uint32_t, table->stacks.count);
	AUTO_VEC VEC(struct open_frame) open = {0};
	if (page->stacks.nodes.count == 1) {
		size_t most = 1;
		vec_each (stack, &table->stacks)
			most += stack->path.count - stack->shared;
		prefix_tree_expect(&page->stacks, most, table->stacks.count);
	}
	vec_each (stack, &table->stacks) {
		if (vec_last(&table->stacks) - stack >= PREFETCH_DISTANCE)
			__builtin_prefetch(stack[PREFETCH_DISTANCE].path.ids + stack[PREFETCH_DISTANCE].shared);
		vec_reserve(&open, stack->path.count);
		node_of_stack[stack - table->stacks.items] = add_stack(page, stack, open.items, made);
	}
	bool is_timed = page->time.count && !adder->is_compared;
	if (!page->rows.count)
		vec_expect(&page->rows, table->weights.count);
	vec_each (weight, &table->weights) {
		struct html_row row = {
		    .node = node_of_stack[weight->stack],
		    .event = adder->event_ids[weight->event],
		    .thread = adder->is_compared ? 0 : weight->thread,
		    .slice = is_timed ? (weight->time - page->time.start) / page->time.slice : 0,
		    .access = (weight->tag >> PERIOD_CLASS_BITS) - 1,
		    .period_class = bit_field(weight->tag, 0, PERIOD_CLASS_BITS),
		    .counts = weight->counts};
		vec_push(&page->rows, row);
	}
}

/* Frees the table, before the rows need room to be merged. */
static void add_samples(struct html_page *page, struct stack_table *table, uint32_t run)
{
	size_t event_count = session_event_count(table->session);
	AUTO_FREE uint32_t *function_ids = NEW_ARRAY(uint32_t, table->functions.count);
	AUTO_FREE uint32_t *event_ids = NEW_ARRAY(uint32_t, event_count);
	for (uint32_t id = 0; id < event_count; id++) {
		event_ids[id] = page->events.count;
		if (table->totals[id].shown.samples)
			vec_push(
			    &page->events,
			    (struct html_event){session_event(table->session, id), run, table->totals[id],
			                        whole_run_cost(table->session, table->totals[id].all).lost});
	}
	struct adder adder = {page, table, run != NO_ID, function_ids, event_ids};
	add_functions(&adder);
	html_mark_own(page, table, function_ids);
	add_stacks(&adder);
	stack_table_free(table);
	html_merge_rows(page);
}

static struct error *count_stacks(struct stack_table *table, struct session *session,
                                  const struct report_options *options, struct stack_shape shape)
{
	/* The script folds, so that a key can undo it. */
	struct report_options unfolded = *options;
	unfolded.own_code = NULL;
	TRY(stack_table_build(table, session, &unfolded, &shape));
	return table->weights.count
	           ? NULL
	           : error_new("%s: there is nothing to make a page of", session->recording.path);
}

struct error *html_page_build(struct html_page *page, struct session *session,
                              struct report_options options, bool has_baseline)
{
	*page = (struct html_page){.session = session,
	                           .symbols = KEY_TABLE(2, 1),
	                           .images = KEY_TABLE(1, 1),
	                           .inlines = KEY_TABLE(1, 0),
	                           .frames = KEY_TABLE(2, 0),
	                           .stacks = prefix_tree_new(),
	                           .own_pattern = options.own_code,
	                           .left_out_frame = NO_ID};
	TRY(find_cache_lines(&page->cache, session, options.selection));
	options.tagger = has_baseline ? period_tagger(session) : (struct scan_tagger){0};
	page->tags_periods = options.tagger.tag;
	if (page->cache.listed.count)
		options.tagger = (struct scan_tagger){tag_access, page};
	bool is_timed = recording_samples(&session->recording, SAMPLE_TIME) &&
	                !session_trace_lacks(session, SAMPLE_TIME);
	struct stack_shape shape = {FRAMES_BY_ADDRESS, THREADS_BY_TID,
	                            is_timed ? choose_slice(session, options.selection) : 0,
	                            .merge_unnamed = true};
	AUTO(stack_table_free) struct stack_table table = {0};
	TRY(count_stacks(&table, session, &options, shape));
	page->time = fit_time(&table);
	vec_each (thread, &table.threads)
		vec_push(&page->threads, (struct stack_thread){thread->pid, thread->tid,
		                                               arena_strdup(&page->arena, thread->comm)});
	add_samples(page, &table, NO_ID);
	return NULL;
}

struct error *html_add_run(struct html_page *page, struct session *session,
                           struct report_options options, uint32_t side)
{
	AUTO(stack_table_free) struct stack_table table = {0};
	options.tagger = period_tagger(session);
	TRY(count_stacks(&table, session, &options,
	                 (struct stack_shape){FRAMES_BY_FUNCTION, .merge_unnamed = true}));
	vec_push(&page->runs, (struct html_run){session, side, page->functions.count});
	add_samples(page, &table, page->runs.count - 1);
	return NULL;
}

enum {
	SORTED_WORDS = 3
};

static uint64_t row_key(const void *rows, size_t index, unsigned word)
{
	const struct html_row *row = (const struct html_row *)rows + index;
	return word == 0   ? (uint64_t)row->node << 32 | row->event
	       : word == 1 ? (uint64_t)row->thread << 32 | row->slice
	                   : (uint64_t)row->period_class << 32 | row->access;
}

void html_merge_rows(struct html_page *page)
{
	size_t count = page->rows.count;
	AUTO_FREE struct html_row *given = page->rows.items;
	AUTO_FREE struct sort_pair *order =
	    order_by_words((struct word_keys){given, SORTED_WORDS, row_key}, count);
	memset(&page->rows, 0, sizeof page->rows);
	vec_expect(&page->rows, count);
	for (size_t i = 0; i < count; i++) {
		const struct html_row *row = &given[order[i].value];
		struct html_row *last = i ? vec_last(&page->rows) : NULL;
		if (last && !memcmp(last, row, offsetof(struct html_row, counts))) {
			counts_add(&last->counts, row->counts);
			last->squares += row->squares;
		} else {
			vec_push(&page->rows, *row);
		}
	}
}

/* A worker's name seldom says what the program is. */
static const char *process_name(const struct html_page *page, const struct stack_thread *thread)
{
	const char *name = thread->comm;
	for (size_t i = 0; thread->tid != thread->pid && i < page->threads.count; i++)
		if (page->threads.items[i].tid == thread->pid)
			name = page->threads.items[i].comm;
	return name;
}

const char *html_busiest_process(const struct html_page *page)
{
	AUTO(interner_free) struct interner names = {0};
	AUTO_FREE uint32_t *name_of = NEW_ARRAY(uint32_t, page->threads.count);
	AUTO_FREE uint64_t *samples = NEW_ARRAY(uint64_t, page->threads.count);
	for (size_t thread = 0; thread < page->threads.count; thread++)
		name_of[thread] = interner_add_string(&names, page->threads.items[thread].comm);
	vec_each (row, &page->rows)
		if (page->events.items[row->event].run == NO_ID)
			samples[name_of[row->thread]] += row->counts.samples;
	size_t busiest = 0;
	for (size_t thread = 0; thread < page->threads.count; thread++)
		busiest = samples[name_of[thread]] > samples[name_of[busiest]] ? thread : busiest;
	return process_name(page, &page->threads.items[busiest]);
}

struct error *html_prepare_listings(const struct html_page *page, struct analysis_inputs *inputs,
                                    struct annotate_style *style)
{
	/* All events count as one, since the samples only put the source files in order. */
	AUTO_FREE uint64_t *samples = NEW_ARRAY(uint64_t, page->frames.count);
	vec_each (row, &page->rows)
		samples[html_node_at(page, row->node).key] += row->counts.samples;
	sampled_functions_init(&inputs->functions, 1);
	for (uint32_t id = 0; id < page->frames.count; id++) {
		struct html_frame frame = html_frame_at(page, id);
		const struct html_function *function = &page->functions.items[frame.function];
		if (function->symbol && samples[id])
			sampled_functions_add(&inputs->functions, function->image, function->symbol,
			                      (struct hit){function->symbol->start + frame.offset,
			                                   {samples[id], samples[id]},
			                                   0});
	}
	vec_add(&inputs->events);
	/* The script works out the time under calls, for the samples that the reader selects. */
	style->parts = analysis_parts_available(inputs) & ~ANALYZE_CALLS;
	style->memory = page->cache.c2c.session;
	return analysis_prepare(inputs, style->parts | (style->memory ? ANALYZE_MEMORY : 0));
}
