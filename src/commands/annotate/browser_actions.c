/* The keys of the annotation browser. */
#include "commands/annotate/browser.h"
#include "commands/annotate/callee.h"

#include <elf.h>

enum {
	FILE_STEM_LIMIT = 200
};

static struct code_browser *browser_of(const struct tui_view *view)
{
	return code_view_of(view)->browser;
}

static const struct code_scope *scope_of(const struct tui_view *view)
{
	return code_view_of(view)->samples->scope;
}

static struct error *jump_to(struct code_view *self, uint32_t index)
{
	uint32_t from = cursor_index(self);
	vec_push(&self->jumps, from);
	go_to_instruction(self, index);
	return NULL;
}

static struct error *call(struct code_view *self, struct code_target target)
{
	if (target.symbol->type == STT_GNU_IFUNC)
		tui_say(self->view.tui, "This code only chooses the function, when the program is loaded");
	return visit_function(self->visit, scope_of(&self->view), self->narrow, target);
}

static struct error *choose_case(struct code_view *self, const struct jump_table *table)
{
	const struct function *function = &self->listing->function;
	AUTO(lines_free) line_vec choices = {0};
	AUTO(key_table_free) struct key_table targets = KEY_TABLE(1, 0);
	vec_each (target, &table->targets) {
		if (*target == NO_ID || key_table_add(&targets, &(uint64_t){*target}) < choices.count)
			continue;
		AUTO(strbuf_free) struct strbuf text = {0};
		listing_put_cases(&text, self->listing, *target);
		strbuf_puts(&text, ": ");
		render_label(&text, function, listing_instruction(self->listing, *target));
		line_puts(vec_add(&choices), LOOK_PLAIN, strbuf_string(&text));
	}
	uint32_t chosen = tui_choose(self->view.tui, "The cases of this jump", &choices, 0);
	return chosen == NO_ID ? NULL : jump_to(self, *key_table_key(&targets, chosen));
}

static struct error *choose_destination(struct code_view *self, const destination_vec *all)
{
	AUTO(lines_free) line_vec choices = {0};
	for (size_t i = 0; i < all->count; i++)
		put_destination(self, all, i, vec_add(&choices));
	const char *title = all->items->counts ? "What ran under it" : "Where it led";
	uint32_t chosen = all->count > 1 ? tui_choose(self->view.tui, title, &choices, 0) : 0;
	if (chosen == NO_ID)
		return NULL;
	const struct destination *destination = &all->items[chosen];
	if (destination->instruction != NO_ID)
		return jump_to(self, destination->instruction);
	if (!destination->symbol)
		return error_new("No function is known there");
	return call(self, (struct code_target){destination->image, destination->symbol, 0});
}

static struct error *follow(struct tui_view *view)
{
	struct code_view *self = code_view_of(view);
	uint32_t index = cursor_index(self);
	const struct instruction *instruction = listing_instruction(self->listing, index);
	const struct jump_tables *tables = &self->listing->analysis.tables;
	const destination_vec *seen = listing_destinations(self->listing, index);
	enum arrow arrow = instruction_arrow(instruction);
	view->is_done = arrow == ARROW_RETURN && view->parent;
	if (view->is_done)
		return NULL;
	if (instruction->jump_index != NO_ID)
		return jump_to(self, instruction->jump_index);
	if (tables->of_jump && tables->of_jump[index] != NO_ID)
		return choose_case(self, &tables->all.items[tables->of_jump[index]]);
	struct callee callee = {0};
	screen_allow_interrupt();
	if (arrow == ARROW_OUT)
		callee = callee_of(&self->listing->function, instruction, scope_of(view)->session->images,
		                   &self->samples->inputs.functions);
	if (seen && (!callee.symbol || callee.symbol->type == STT_GNU_IFUNC))
		return choose_destination(self, seen);
	if (callee.symbol)
		return call(self, (struct code_target){callee.image, callee.symbol,
		                                       flow_is_call(instruction->decoded.flow) ||
		                                               callee.address == callee.symbol->start
		                                           ? 0
		                                           : callee.address});
	return error_new(arrow == ARROW_OUT ? "Where this leads is not known"
	                                    : "Enter follows jumps and calls");
}

static struct error *go_back(struct tui_view *view)
{
	struct code_view *self = code_view_of(view);
	if (self->jumps.count)
		go_to_instruction(self, self->jumps.items[--self->jumps.count]);
	else
		view->is_done = true;
	return NULL;
}

static struct error *go_to_hot(struct tui_view *view)
{
	struct code_view *self = code_view_of(view);
	AUTO_VEC u32_vec ranked = {0};
	listing_rank_instructions(self->listing, &ranked);
	if (!ranked.count)
		return error_new("This function has no samples");
	size_t at = 0;
	for (size_t i = 0; i < ranked.count && !tui_pressed(view, "H"); i++)
		if (ranked.items[i] == cursor_index(self))
			at = (i + (tui_pressed(view, "Tab") ? 1 : ranked.count - 1)) % ranked.count;
	go_to_instruction(self, ranked.items[at]);
	return NULL;
}

static struct error *next_function(struct tui_view *view)
{
	return show_next_function(code_view_of(view), tui_pressed(view, ">"));
}

static struct error *search_again(struct tui_view *view)
{
	struct code_view *self = code_view_of(view);
	struct code_browser *browser = self->browser;
	size_t count = view->row_count, step = browser->searches_back ? count - 1 : 1;
	AUTO(strbuf_free) struct strbuf text = {0};
	if (!browser->search.size)
		return error_new("There is no search to repeat; / starts one");
	for (size_t tried = 0, at = view->cursor; tried < count; tried++) {
		at = (at + step) % count;
		text.size = 0;
		code_row_text(self, &self->listing->rows.items[at], &text);
		if (strstr(strbuf_string(&text), strbuf_string(&browser->search))) {
			tui_go_to(view, at);
			return NULL;
		}
	}
	return error_new("'%s' is not in this function", strbuf_string(&browser->search));
}

static struct error *search(struct tui_view *view)
{
	struct code_browser *browser = browser_of(view);
	bool back = tui_pressed(view, "?");
	AUTO(strbuf_free) struct strbuf text = {0};
	if (!tui_ask(view->tui, back ? "Search backwards for:" : "Search for:", &text))
		return NULL;
	browser->searches_back = back;
	if (text.size) {
		browser->search.size = 0;
		strbuf_add(&browser->search, text.data, text.size);
	}
	return search_again(view);
}

static struct error *toggle(struct tui_view *view)
{
	struct code_browser *browser = browser_of(view);
	struct annotate_style *style = &browser->style;
	static const char keys[] = "jJofklcsW";
	bool *const flags[] = {
	    &browser->hides_jumps,       &style->jump_counts,    &style->offsets,
	    &browser->shows_addresses,   &style->line_numbers,   &browser->shows_locations,
	    &browser->shows_cycle_range, &style->compact_source, &browser->shows_whole_names};
	*flags[strchr(keys, view->tui->key.name[0]) - keys] ^= true;
	return NULL;
}

static struct error *toggle_source(struct tui_view *view)
{
	struct code_view *self = code_view_of(view);
	size_t before = view->row_count;
	TRY(toggle(view));
	list_code(self);
	if (view->row_count == before && self->browser->style.compact_source)
		tui_say(view->tui, "There is no source for this function");
	return NULL;
}

static struct error *toggle_cold(struct tui_view *view)
{
	browser_of(view)->style.only_hot ^= true;
	list_code(code_view_of(view));
	return NULL;
}

static struct error *next_offset_level(struct tui_view *view)
{
	struct annotate_style *style = &browser_of(view)->style;
	style->offset_level = style->offset_level % OFFSETS_OF_ALL + 1;
	return NULL;
}

static struct error *next_measure(struct tui_view *view)
{
	static const enum annotate_measure next[] = {
	    [SHOW_PERCENT] = SHOW_PERIOD, [SHOW_PERIOD] = SHOW_SAMPLES, [SHOW_SAMPLES] = SHOW_PERCENT};
	browser_of(view)->style.measure = next[browser_of(view)->style.measure];
	return NULL;
}

static struct error *switch_percent(struct tui_view *view)
{
	browser_of(view)->style.percent_type ^=
	    tui_pressed(view, "p") ? PERCENT_GLOBAL_PERIOD : PERCENT_LOCAL_HITS;
	return NULL;
}

static struct error *toggle_part(struct tui_view *view)
{
	struct code_view *self = code_view_of(view);
	enum analysis_part part = tui_pressed(view, "C")   ? ANALYZE_CALLS
	                          : tui_pressed(view, "B") ? ANALYZE_BRANCHES
	                          : tui_pressed(view, "x") ? ANALYZE_EXACT
	                                                   : ANALYZE_LOOPS;
	if (listing_shows(self->listing, part)) {
		self->browser->style.parts &= ~part;
	} else {
		TRY(analyze_code(self, part));
		self->browser->style.parts |= part;
	}
	list_code(self);
	return NULL;
}

static bool can_read_accesses(const struct tui_view *view)
{
	return scope_of(view)->profile;
}

static struct error *toggle_accesses(struct tui_view *view)
{
	struct code_samples *samples = code_view_of(view)->samples;
	TRY(read_parts(view->tui, samples, ANALYZE_MEMORY));
	samples->shows_accesses ^= true;
	return NULL;
}

static struct error *switch_scope(struct code_view *self, const struct code_scope *scope)
{
	const struct function *function = &self->listing->function;
	return show_function(
	    self, scope,
	    (struct code_target){function->image, function->symbol,
	                         listing_instruction(self->listing, cursor_index(self))->address});
}

static bool can_widen(const struct tui_view *view)
{
	return code_view_of(view)->narrow || scope_of(view)->wider;
}

static struct error *widen(struct tui_view *view)
{
	struct code_view *self = code_view_of(view);
	const struct code_scope *before = scope_of(view);
	TRY(switch_scope(self, self->narrow ? self->narrow : before->wider));
	self->narrow = self->narrow ? NULL : before;
	return NULL;
}

static bool has_other_events(const struct tui_view *view)
{
	return scope_of(view)->next_events;
}

static struct error *next_events(struct tui_view *view)
{
	return switch_scope(code_view_of(view), scope_of(view)->next_events);
}

/* The name comes from a binary, so it must not choose the folder. */
static struct error *save(struct tui_view *view)
{
	const struct function *function = &code_view_of(view)->listing->function;
	AUTO_FREE char *path = xasprintf("%.*s.annotation", FILE_STEM_LIMIT,
	                                 image_symbol_name(function->image, function->symbol));
	for (char *at = path; *at; at++)
		if (*at == '/' || (uint8_t)*at < ' ')
			*at = '_';
	return tui_save(view, path, false);
}

const struct tui_action code_actions[] = {
    {"Enter Right", "follow the jump or call", .run = follow, .hint = "Enter follow"},
    {"Esc Left", "go back", .run = go_back},
    {"H", "go to the hottest instruction, counting calls if they are shown", .run = go_to_hot},
    {"Tab Shift-Tab", "go to the next or previous in order of heat", .run = go_to_hot,
     .hint = "Tab next hot"},
    {"z", "leave out the cold stretches, or show them", .run = toggle_cold, .hint = "z only hot"},
    {"L", "list the loops, hottest first", .run = choose_loop, .hint = "L loops"},
    {"I", "list the inlined calls as a tree", .run = choose_inline, .hint = "I inlines"},
    {"S", "source beside the instructions, with each line's cost", .run = toggle_source_pane,
     .hint = "S source"},
    {"v", "move the cursor to that source", .run = browse_source},
    {"s", "source among the instructions", .run = toggle_source},
    {"< >", "the previous or next function", .run = next_function, .hint = "< > function"},
    {"w", "count all samples, or only those of the heading", widen, can_widen,
     .hint = "w all or these"},
    {"e", "the next event", next_events, has_other_events, .hint = "e event"},
    {"/ ?", "search forwards or backwards", .run = search, .hint = "/ search"},
    {"n", "search again", .run = search_again},
    {"t", "percentages, periods or samples", .run = next_measure},
    {"p", "percentages of this function, or of all", .run = switch_percent},
    {"b", "percentages of periods, or of samples", .run = switch_percent},
    {"C", "the time under each call, from call stacks", .run = toggle_part},
    {"B", "taken and missed branches and IPC, from branch stacks", .run = toggle_part},
    {"c", "with those, each block's least and most cycles", .run = toggle},
    {"x", "exact counts, from an instruction trace", .run = toggle_part},
    {"M", "latency and source of each access, from memory samples", toggle_accesses,
     .applies = can_read_accesses},
    {"[", "loop brackets", .run = toggle_part},
    {"j", "the arrow of the jump under the cursor", .run = toggle},
    {"J", "how many jumps lead to each label", .run = toggle},
    {"o", "addresses and targets as objdump writes them", .run = toggle},
    {"O", "labels on jump targets, on calls too, or on all", .run = next_offset_level},
    {"f", "full addresses instead of offsets", .run = toggle},
    {"k", "numbers on source lines", .run = toggle},
    {"l", "each instruction's file and line", .run = toggle},
    {"W", "whole names, or short ones", .run = toggle},
    {"P", "write the rows to FUNCTION.annotation", .run = save},
    {0},
};
