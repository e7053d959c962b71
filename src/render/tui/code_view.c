/* The annotation browser: from a scope and a function to the rows of a view. */
#include "render/tui/code_view.h"

#include "render/instruction.h"

enum {
	SPELLED_AT_ONCE = 2048,
	SPELLING_TICK_MS = 1,
	STACKS_TICK_MS = 50,
};

static struct code_samples *samples_of(struct code_visit *visit, const struct code_scope *scope)
{
	vec_each (known, &visit->samples)
		if ((*known)->scope == scope)
			return *known;
	struct code_samples *samples = NEW(struct code_samples);
	samples->scope = scope;
	samples->evidence = (struct evidence){.session = scope->profile ? scope->session : NULL,
	                                      .selection = scope->selection,
	                                      .sources = visit->browser->sources};
	if (scope->profile)
		sampled_functions_collect(&samples->functions, scope->profile, scope->selection);
	else
		sampled_functions_init(&samples->functions, 0);
	for (size_t i = 0; i < scope->event_count; i++)
		vec_push(
		    &samples->columns,
		    (struct event_column){scope->events[i], samples->functions.totals[scope->events[i]]});
	vec_push(&visit->samples, samples);
	return samples;
}

void code_visit_free(struct code_visit *visit)
{
	vec_each (samples, &visit->samples) {
		sampled_functions_free(&(*samples)->functions);
		access_profile_free(&(*samples)->accesses);
		evidence_free(&(*samples)->evidence);
		vec_free(&(*samples)->columns);
		vec_free(&(*samples)->tour);
		free(*samples);
	}
	vec_free(&visit->samples);
}

static void page_free(struct code_page **page)
{
	if (!*page)
		return;
	explanation_free(&(*page)->explanation);
	annotation_free(&(*page)->annotation);
	vec_free(&(*page)->rows);
	free((*page)->row_of);
	free(*page);
}

static void add_headings(struct code_view *self, uint32_t index, uint32_t *next_loop)
{
	struct code_page *page = self->page;
	const struct explanation *explanation = &page->explanation;
	const struct loops *loops = &explanation->loops;
	if (index == page->annotation.function.warm_count)
		vec_push(&page->rows, (struct code_row){CODE_COLD, .instruction = index});
	if (explanation->cases && explanation->cases[index].ranges.count)
		vec_push(&page->rows, (struct code_row){CODE_CASES, .instruction = index});
	for (; shows_part(self, EXPLAIN_LOOPS) && *next_loop < loops->all.count &&
	       loops->all.items[*next_loop].first <= index;
	     ++*next_loop)
		vec_push(&page->rows, (struct code_row){CODE_LOOP, index, .number = *next_loop});
}

void list_code(struct code_view *self)
{
	struct code_page *page = self->page;
	struct tui_view *view = &self->view;
	uint32_t cursor = page->rows.count ? cursor_index(self) : 0, next = 0, next_loop = 0;
	size_t below_top = view->cursor - MIN(view->top, view->cursor);
	AUTO_VEC listing_row_vec listed = {0};
	annotation_list(&page->annotation,
	                self->browser->style.compact_source ? self->browser->sources : NULL, &listed);
	page->rows.count = 0;
	vec_each (row, &listed) {
		if (row->instruction == next)
			add_headings(self, next++, &next_loop);
		if (row->kind == ROW_INSTRUCTION)
			page->row_of[row->instruction] = page->rows.count;
		else if (!row->text[strspn(row->text, " \t\f\v")])
			continue;
		vec_push(&page->rows, (struct code_row){row->kind == ROW_INSTRUCTION ? CODE_INSTRUCTION
		                                        : row->kind == ROW_SOURCE    ? CODE_SOURCE
		                                                                     : CODE_FILE,
		                                        row->instruction, row->line, row->text});
	}
	view->row_count = page->rows.count;
	view->cursor = page->row_of[cursor];
	view->top = view->cursor - MIN(below_top, view->cursor);
}

void go_to_instruction(struct code_view *self, uint32_t index)
{
	tui_go_to(&self->view, self->page->row_of[index]);
}

static int compare_peaks(const void *left, const void *right, void *context)
{
	const struct annotation *annotation = context;
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	int order = COMPARE(
	    annotation_peak(annotation, annotation_counts(annotation, b), PERCENT_LOCAL_PERIOD),
	    annotation_peak(annotation, annotation_counts(annotation, a), PERCENT_LOCAL_PERIOD));
	return order ? order : COMPARE(a, b);
}

void rank_instructions(const struct code_view *self, u32_vec *ranked)
{
	struct annotation *annotation = &self->page->annotation;
	for (uint32_t i = 0; i < annotation->function.instructions.count; i++)
		if (annotation_peak(annotation, annotation_counts(annotation, i), PERCENT_LOCAL_HITS) > 0)
			vec_push(ranked, i);
	vec_sort_with(ranked, compare_peaks, annotation);
}

/* The parts that need no more of the recording than the scope's own profile. */
static uint32_t parts_at_hand(const struct code_scope *scope)
{
	bool has_stacks = scope->profile && scope->profile->dimensions & BIT(DIM_STACK) &&
	                  !scope->profile->branch_details;
	return ~(EXPLAIN_BRANCHES | EXPLAIN_EXACT |
	         (has_stacks || scope->late_stacks ? 0 : EXPLAIN_CALLS));
}

static bool stacks_are_late(const struct code_scope *scope)
{
	return scope->late_stacks && !report_stage_is_built(scope->late_stacks, STAGE_STACKS);
}

static struct error *borrow_stacks(struct tui *tui, struct code_samples *samples)
{
	const struct code_scope *scope = samples->scope;
	struct report_stages *late = scope->late_stacks;
	if (samples->evidence.has_lent_stacks)
		return NULL;
	if (!late) {
		evidence_lend_stacks(&samples->evidence, scope->profile);
		return NULL;
	}
	if (stacks_are_late(scope))
		tui_busy(tui, NULL, "Waiting for the call stacks");
	struct report *report;
	TRY(report_stages_get(late, STAGE_STACKS, &report));
	evidence_lend_stacks(&samples->evidence, &report->profile);
	return NULL;
}

static struct error *add_parts(struct tui *tui, struct code_page *page, uint32_t parts)
{
	struct evidence *evidence = &page->samples->evidence;
	const struct code_scope *scope = page->samples->scope;
	if (parts & parts_at_hand(scope) & EXPLAIN_CALLS)
		TRY(borrow_stacks(tui, page->samples));
	if (parts & ~parts_at_hand(scope) & ~page->samples->parts_read) {
		tui_busy(tui, NULL, "Reading the recording");
		TRY(explanation_prepare(evidence, parts));
		page->samples->parts_read |= parts;
	}
	TRY(explain(&page->explanation, &page->annotation, evidence, parts));
	for (size_t i = 0; parts & EXPLAIN_CALLS && i < page->explanation.instruction_count; i++)
		page->has_calls |= has_time_under(page, i);
	return NULL;
}

struct error *read_accesses(struct tui *tui, struct code_samples *samples)
{
	if (samples->accesses.instructions.count)
		return NULL;
	tui_busy(tui, NULL, "Reading the recording");
	access_profile_free(&samples->accesses);
	access_profile_init(&samples->accesses);
	return access_profile_scan(&samples->accesses, samples->scope->session,
	                           samples->scope->selection);
}

struct error *explain_page(struct code_view *self, uint32_t parts)
{
	return add_parts(self->browser->tui, self->page, parts);
}

/* Most of the time for a huge function would go to text that is far from the screen. */
static struct error *spell_more(struct code_browser *browser, struct code_page *page)
{
	struct function *function = &page->annotation.function;
	size_t first = page->spelled, count = function->instructions.count;
	page->spelled =
	    function->arch->code->llvm.thumb_triple ? count : MIN(first + SPELLED_AT_ONCE, count);
	return function_disassemble_part(function, browser_disassembler(browser), 0, first,
	                                 page->spelled);
}

void spell_instruction_at(const struct code_view *self, uint32_t index)
{
	/* Only opening the disassembler can fail, and that is done. */
	if (!instruction_at(self, index)->text.mnemonic)
		error_free(function_disassemble_part(&self->page->annotation.function,
		                                     self->browser->disassembler, 0, index, index + 1));
}

static struct error *fill_page(struct code_browser *browser, struct code_page *page,
                               struct code_place place)
{
	struct code_samples *samples = page->samples;
	struct function *function = &page->annotation.function;
	TRY(annotation_build_whole(&page->annotation, &samples->functions, place.image, place.symbol,
	                           &samples->columns));
	uint32_t parts = browser->parts & explanation_parts_available(&samples->evidence);

	if (stacks_are_late(samples->scope))
		parts &= ~EXPLAIN_CALLS;
	TRY(add_parts(browser->tui, page, EXPLAIN_CASES | parts));
	TRY(spell_more(browser, page));
	page->mnemonic_width = mnemonic_width(function);
	page->row_of = NEW_ARRAY(uint32_t, function->instructions.count);
	return NULL;
}

static bool lacks_calls(const struct code_view *self)
{
	return self->page->samples->scope->late_stacks &&
	       self->browser->parts & ~self->page->explanation.parts & EXPLAIN_CALLS;
}

static void plan_idle_work(struct tui_view *view)
{
	const struct code_view *self = code_view_of(view);
	bool lacks_text = self->page->spelled < self->page->annotation.function.instructions.count;
	view->tick_ms = lacks_text ? SPELLING_TICK_MS : lacks_calls(self) ? STACKS_TICK_MS : 0;
}

static struct error *do_idle_work(struct tui_view *view)
{
	struct code_view *self = code_view_of(view);
	if (lacks_calls(self) && !stacks_are_late(self->page->samples->scope))
		TRY(explain_page(self, EXPLAIN_CALLS));
	return spell_more(self->browser, self->page);
}

struct error *turn_page(struct code_view *self, const struct code_scope *scope,
                        struct code_place place)
{
	AUTO(page_free) struct code_page *page = NEW(struct code_page);
	screen_allow_interrupt();
	page->samples = samples_of(self->visit, scope);
	TRY(fill_page(self->browser, page, place));
	struct code_page *old = self->page;
	self->page = page;
	page = old; /* NOLINT(clang-analyzer-deadcode.DeadStores): its cleanup frees it */
	bool is_same = old && old->annotation.function.symbol == self->page->annotation.function.symbol;
	size_t top = self->view.top;
	list_code(self);
	self->view.top = is_same ? top : 0;
	self->jumps.count = is_same ? self->jumps.count : 0;
	AUTO_VEC u32_vec ranked = {0};
	uint32_t start =
	    place.address ? function_index_at(&self->page->annotation.function, place.address) : NO_ID;
	if (start == NO_ID)
		rank_instructions(self, &ranked);
	if (!is_same)
		self->view.top = SIZE_MAX / 2;
	go_to_instruction(self, start != NO_ID ? start : ranked.count ? ranked.items[0] : 0);
	return NULL;
}

static int compare_stops(const void *left, const void *right, void *context)
{
	const struct code_samples *samples = context;
	const struct code_place *a = left, *b = right;
	struct sampled_function first = sampled_functions_get(&samples->functions, a->image, a->symbol),
	                        second =
	                            sampled_functions_get(&samples->functions, b->image, b->symbol);
	int order = 0;
	vec_each (column, &samples->columns)
		order = order ? order
		              : COMPARE(sampled_total(&second, column->event).period,
		                        sampled_total(&first, column->event).period);
	order = order ? order : strcmp(image_long_name(a->image), image_long_name(b->image));
	return order ? order : COMPARE(a->symbol->start, b->symbol->start);
}

static void plan_tour(struct code_samples *samples)
{
	const struct code_scope *scope = samples->scope;
	for (size_t i = 0; i < scope->tour_length; i++)
		vec_push(&samples->tour, scope->tour[i]);
	if (scope->tour_length)
		return;
	vec_each (function, &samples->functions.all) {
		uint64_t count = 0;
		vec_each (column, &samples->columns)
			count += sampled_total(function, column->event).samples;
		if (count)
			vec_push(&samples->tour, (struct code_place){function->image, function->symbol, 0});
	}
	vec_sort_with(&samples->tour, compare_stops, samples);
}

static bool is_shown(const struct code_view *self, const struct symbol *symbol)
{
	const struct function *function = &self->page->annotation.function;
	return symbol == function->symbol || symbol == function->cold;
}

struct error *take_tour(struct code_view *self, bool forward)
{
	struct code_samples *samples = self->page->samples;
	if (!samples->tour.count)
		plan_tour(samples);
	/* A function and its cold part are two stops that show the same. */
	size_t count = samples->tour.count, at = self->stop;
	if (at >= count || !is_shown(self, samples->tour.items[at].symbol))
		for (at = 0; at < count && !is_shown(self, samples->tour.items[at].symbol);)
			at++;
	at = at < count ? at : SIZE_MAX;
	while ((at += forward ? 1 : -1) < count) {
		if (is_shown(self, samples->tour.items[at].symbol))
			continue;
		struct error *error = turn_page(self, samples->scope, samples->tour.items[at]);
		if (!error) {
			self->stop = at;
			tui_say(self->view.tui, "Function %zu of %zu", at + 1, count);
			return NULL;
		}
		runtime_say_error(self->view.tui->runtime, SEVERITY_WARNING, error);
	}
	return error_new("There is no %s function", forward ? "next" : "previous");
}

struct error *visit_function(struct code_visit *visit, const struct code_scope *scope,
                             const struct code_scope *narrow, struct code_place place)
{
	static const struct tui_operations operations = {
	    code_actions,          .row = put_code_row,     .head = put_code_head,
	    .foot = put_code_foot, .side = put_source_pane, .prepare = plan_idle_work,
	    .tick = do_idle_work,
	};
	struct code_view self = {.view.operations = &operations,
	                         .visit = visit,
	                         .browser = visit->browser,
	                         .narrow = narrow};
	TRY(turn_page(&self, scope, place));
	struct error *error = tui_run(visit->browser->tui, &self.view);
	page_free(&self.page);
	vec_free(&self.jumps);
	return error;
}

struct error *browse_code(struct code_visit *visit, const struct code_scope *scope,
                          struct code_place place)
{
	if (scope->opens_with_accesses) {
		struct tui *tui = visit->browser->tui;
		struct code_samples *samples = samples_of(visit, scope);
		struct error *error = read_accesses(tui, samples);
		samples->shows_accesses = !error;
		runtime_say_error(tui->runtime, SEVERITY_WARNING, error);
	}
	return visit_function(visit, scope, NULL, place);
}

struct disassembler *browser_disassembler(struct code_browser *browser)
{
	if (!browser->disassembler)
		browser->disassembler = disassembler_new(1, browser->syntax);
	return browser->disassembler;
}
