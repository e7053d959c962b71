/* The annotation browser: from a scope and a function to the rows of a view. */
#include "commands/annotate/browser.h"

#include "base/text.h"

enum {
	SPELLED_AT_ONCE = 2048,
	SPELLING_TICK_MS = 1,
	STACKS_TICK_MS = 50,
	MANY_BUCKETS = 100000,
};

/* The sampled pieces of code that a JIT compiled for one function, which are one row of a report.
 */
struct versions {
	size_t count;
	const struct sampled_function *hottest;
};

static bool stacks_are_late(const struct code_scope *scope)
{
	return scope->late_stacks && !report_stage_is_built(scope->late_stacks, STAGE_STACKS);
}

struct error *read_parts(struct tui *tui, struct code_samples *samples, uint32_t parts)
{
	struct analysis_inputs *inputs = &samples->inputs;
	if (parts & ~inputs->loaded & ANALYZE_CALLS && samples->scope->late_stacks) {
		if (stacks_are_late(samples->scope))
			tui_busy(tui, NULL, "Waiting for the call stacks");
		struct report *report;
		TRY(report_stages_get(samples->scope->late_stacks, STAGE_STACKS, &report));
		inputs->lent_stacks = &report->profile;
	}
	if (analysis_needs_scan(inputs, parts))
		tui_busy(tui, NULL, "Reading the recording");
	return analysis_prepare(inputs, parts);
}

static struct code_samples *samples_of(struct code_visit *visit, const struct code_scope *scope)
{
	vec_each (known, &visit->samples)
		if ((*known)->scope == scope)
			return *known;
	struct code_samples *samples = NEW(struct code_samples);
	samples->scope = scope;
	samples->inputs =
	    (struct analysis_inputs){scope->profile ? scope->session : NULL, scope->selection,
	                             .sources = visit->browser->sources};
	if (scope->profile)
		analysis_inputs_collect(&samples->inputs, scope->profile, scope->events,
		                        scope->event_count);
	for (size_t i = 0; i < scope->target_count; i++)
		vec_push(&samples->order, scope->targets[i]);
	if (scope->opens_with_accesses) {
		struct error *error = read_parts(visit->browser->tui, samples, ANALYZE_MEMORY);
		samples->shows_accesses = !error;
		runtime_say_error(visit->browser->tui->runtime, SEVERITY_WARNING, error);
	}
	vec_push(&visit->samples, samples);
	return samples;
}

void code_visit_free(struct code_visit *visit)
{
	vec_each (samples, &visit->samples) {
		analysis_inputs_free(&(*samples)->inputs);
		vec_free(&(*samples)->order);
		free(*samples);
	}
	vec_free(&visit->samples);
}

static void delete_listing(struct listing **listing)
{
	if (*listing)
		listing_free(*listing);
	free(*listing);
}

void list_code(struct code_view *self)
{
	struct listing *listing = self->listing;
	struct tui_view *view = &self->view;
	uint32_t cursor = listing->rows.count ? cursor_index(self) : 0;
	size_t below_top = view->cursor - MIN(view->top, view->cursor);
	listing_lay_out(listing, listing->style->compact_source ? self->browser->sources : NULL,
	                BIT(ROW_BLANK));
	view->row_count = listing->rows.count;
	view->cursor = listing->row_of[cursor];
	view->top = view->cursor - MIN(below_top, view->cursor);
}

void go_to_instruction(struct code_view *self, uint32_t index)
{
	tui_go_to(&self->view, self->listing->row_of[index]);
}

struct error *analyze_code(struct code_view *self, uint32_t parts)
{
	TRY(read_parts(self->browser->tui, self->samples, parts));
	return listing_analyze(self->listing, parts);
}

/* Most of the time for a huge function would go to text that is far from the screen. */
static struct error *spell_more(struct code_view *self)
{
	struct function *function = &self->listing->function;
	size_t first = self->spelled, count = function->instructions.count;
	self->spelled =
	    function->arch->code->llvm.thumb_triple ? count : MIN(first + SPELLED_AT_ONCE, count);
	return function_disassemble_part(function, browser_disassembler(self->browser), 0, first,
	                                 self->spelled);
}

void spell_instruction_at(const struct code_view *self, uint32_t index)
{
	/* Only opening the disassembler can fail, and that is done. */
	if (!listing_instruction(self->listing, index)->text.mnemonic)
		error_free(function_disassemble_part(&self->listing->function, self->browser->disassembler,
		                                     0, index, index + 1));
}

static struct error *build_listing(struct code_view *self, struct code_target target)
{
	struct code_samples *samples = self->samples;
	*self->listing = (struct listing){&self->browser->style, .inputs = &samples->inputs};
	TRY(listing_build_whole(self->listing, target.image, target.symbol, &samples->inputs.events));
	uint32_t parts = self->browser->style.parts & analysis_parts_available(&samples->inputs);
	if (stacks_are_late(samples->scope))
		parts &= ~ANALYZE_CALLS;
	/* In a large recording, the registers that causes need are read once the code is shown. */
	const struct profile *profile = samples->scope->profile;
	self->lacks_causes = parts & ANALYZE_CAUSES && profile &&
	                     profile->bucket_count > MANY_BUCKETS &&
	                     !(samples->inputs.loaded & ANALYZE_CAUSES);
	if (self->lacks_causes)
		parts &= ~ANALYZE_CAUSES;
	TRY(analyze_code(self, ANALYZE_CASES | parts));
	self->spelled = 0;
	TRY(spell_more(self));
	self->mnemonic_width = mnemonic_width(&self->listing->function);
	return NULL;
}

static bool lacks_calls(const struct code_view *self)
{
	return self->samples->scope->late_stacks &&
	       self->browser->style.parts & ~self->listing->analysis.parts & ANALYZE_CALLS;
}

/* The M key may have been pressed in another view of the same samples. */
static void prepare(struct tui_view *view)
{
	const struct code_view *self = code_view_of(view);
	self->listing->shows_accesses = self->samples->shows_accesses;
	bool lacks_text = self->spelled < self->listing->function.instructions.count;
	view->tick_ms = lacks_text || self->lacks_causes ? SPELLING_TICK_MS
	                : lacks_calls(self)              ? STACKS_TICK_MS
	                                                 : 0;
}

static struct error *do_idle_work(struct tui_view *view)
{
	struct code_view *self = code_view_of(view);
	if (lacks_calls(self) && !stacks_are_late(self->samples->scope))
		TRY(analyze_code(self, ANALYZE_CALLS));
	if (self->lacks_causes)
		TRY(analyze_code(self, ANALYZE_CAUSES));
	self->lacks_causes = false;
	return spell_more(self);
}

static struct versions versions_of(const struct analysis_inputs *inputs, struct image *image,
                                   const struct symbol *symbol)
{
	struct versions versions = {0};
	if (image_identity(image)->kind != IMAGE_JIT)
		return versions;
	const char *name = image_symbol_name(image, symbol);
	vec_each (other, &inputs->functions.all) {
		if (other->image != image || !text_equal(image_symbol_name(image, other->symbol), name))
			continue;
		versions.count++;
		if (!versions.hottest ||
		    compare_sampled_functions(other, versions.hottest, &inputs->events) < 0)
			versions.hottest = other;
	}
	return versions;
}

/* The heading must say which instance of a template this is. */
static void add_instances(struct code_view *self, const char *name)
{
	size_t stem = strcspn(name, "<[");
	if (!name[stem])
		return;
	vec_each (other, &self->samples->inputs.functions.all) {
		const char *other_name = image_symbol_name(other->image, other->symbol);
		if (strncmp(other_name, name, stem + 1) == 0)
			short_names_add(&self->names, other_name);
	}
}

static void shorten_names(struct code_view *self)
{
	const struct function *function = &self->listing->function;
	const char *name = image_symbol_name(function->image, function->symbol);
	short_names_free(&self->names);
	short_names_add(&self->names, name);
	add_instances(self, name);
	vec_each (instruction, &function->instructions)
		if (instruction->jump_index == NO_ID)
			short_names_add(&self->names, instruction->target.name);
	short_names_settle(&self->names);
}

struct error *show_function(struct code_view *self, const struct code_scope *scope,
                            struct code_target target)
{
	AUTO(delete_listing) struct listing *listing = NEW(struct listing);
	screen_allow_interrupt();
	struct code_view next = *self;
	next.samples = samples_of(self->visit, scope);
	next.listing = listing;
	TRY(build_listing(&next, target));
	listing = self->listing; /* the cleanup now frees the old one */
	*self = next;
	shorten_names(self);
	self->version_count = versions_of(&self->samples->inputs, target.image, target.symbol).count;
	bool is_same = listing && listing->function.symbol == self->listing->function.symbol;
	size_t top = self->view.top;
	list_code(self);
	self->view.top = is_same ? top : 0;
	self->jumps.count = is_same ? self->jumps.count : 0;
	AUTO_VEC u32_vec ranked = {0};
	uint32_t start =
	    target.address ? function_index_at(&self->listing->function, target.address) : NO_ID;
	if (start == NO_ID)
		listing_rank_instructions(self->listing, &ranked);
	if (!is_same)
		self->view.top = SIZE_MAX / 2;
	go_to_instruction(self, start != NO_ID ? start : ranked.count ? ranked.items[0] : 0);
	return NULL;
}

static bool is_shown(const struct code_view *self, const struct symbol *symbol)
{
	const struct function *function = &self->listing->function;
	return symbol == function->symbol || symbol == function->cold;
}

struct error *show_next_function(struct code_view *self, bool forward)
{
	struct code_samples *samples = self->samples;
	if (!samples->order.count)
		analysis_inputs_rank(&samples->inputs, &samples->order);
	/* A function and its cold part are two targets that show the same. */
	size_t count = samples->order.count, at = self->rank;
	if (at >= count || !is_shown(self, samples->order.items[at].symbol))
		for (at = 0; at < count && !is_shown(self, samples->order.items[at].symbol);)
			at++;
	at = at < count ? at : SIZE_MAX;
	while ((at += forward ? 1 : -1) < count) {
		if (is_shown(self, samples->order.items[at].symbol))
			continue;
		struct error *error = show_function(self, samples->scope, samples->order.items[at]);
		if (!error) {
			self->rank = at;
			tui_say(self->view.tui, "Function %zu of %zu", at + 1, count);
			return NULL;
		}
		runtime_say_error(self->view.tui->runtime, SEVERITY_WARNING, error);
	}
	return error_new("There is no %s function", forward ? "next" : "previous");
}

struct error *visit_function(struct code_visit *visit, const struct code_scope *scope,
                             const struct code_scope *narrow, struct code_target target)
{
	static const struct tui_operations operations = {
	    code_actions,          .row = put_code_row,     .head = put_code_head,
	    .foot = put_code_foot, .side = put_source_pane, .prepare = prepare,
	    .tick = do_idle_work,
	};
	struct code_view self = {.view.operations = &operations,
	                         .visit = visit,
	                         .browser = visit->browser,
	                         .narrow = narrow};
	TRY(show_function(&self, scope, target));
	struct error *error = tui_run(visit->browser->tui, &self.view);
	delete_listing(&self.listing);
	vec_free(&self.jumps);
	short_names_free(&self.names);
	return error;
}

struct error *browse_code(struct code_visit *visit, const struct code_scope *scope,
                          struct code_target target)
{
	return visit_function(visit, scope, NULL, target);
}

struct disassembler *browser_disassembler(struct code_browser *browser)
{
	if (!browser->disassembler)
		browser->disassembler = disassembler_new(1, browser->syntax);
	disassembler_load_ahead(browser->disassembler);
	return browser->disassembler;
}

struct error *browse_hottest_version(struct code_visit *visit, const struct code_scope *scope,
                                     struct code_target target)
{
	const struct sampled_function *hottest =
	    versions_of(&samples_of(visit, scope)->inputs, target.image, target.symbol).hottest;
	if (hottest && !target.address)
		target.symbol = hottest->symbol;
	return browse_code(visit, scope, target);
}
