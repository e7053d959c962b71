/* The rows, figures and columns of a listing, on seeded samples in a function with nested loops. */
#include "base/text.h"
#include "listing/columns.h"
#include "support/support.h"

#include <math.h>

enum {
	EVENTS = 2,
	HITS = 200,
	OTHER_PERIOD = 50000, /* of the rest of the program */
};

struct trial {
	struct runtime runtime;
	struct image_set *images;
	struct annotate_style style;
	struct analysis_inputs inputs;
	struct listing listing;
	struct hit hits[HITS];
};

static int open_trial(void **state)
{
	struct trial *trial = *state = NEW(struct trial);
	runtime_init(&trial->runtime, 1);
	trial->images = image_set_new(&(struct image_options){0}, &trial->runtime);
	uint32_t id;
	assert_ok(image_set_open(trial->images, "tests/data/x86_64/symfs/opt/shapes/shapes", &id));
	struct image *image = image_set_get(trial->images, id);
	const struct symbol *symbol;
	size_t count = image_symbols(image, &symbol);
	for (; --count && !text_equal(symbol->name, "nested_loop");)
		symbol++;
	assert_string_equal(symbol->name, "nested_loop");

	struct generator random = {11};
	sampled_functions_init(&trial->inputs.functions, EVENTS);
	for (uint32_t event = 0; event < EVENTS; event++)
		vec_push(&trial->inputs.events, (struct event_column){event, {1, OTHER_PERIOD}});
	for (struct hit *hit = trial->hits; hit < trial->hits + HITS; hit++) {
		hit->address = symbol->start + random_below(&random, symbol->end - symbol->start);
		hit->counts = (struct counts){1, 1 + random_below(&random, 1000)};
		hit->event = random_below(&random, EVENTS);
		sampled_functions_add(&trial->inputs.functions, image, symbol, *hit);
		counts_add(&trial->inputs.events.items[hit->event].total, hit->counts);
	}
	trial->style.parts = analysis_parts_available(&trial->inputs);
	trial->listing = (struct listing){&trial->style, .inputs = &trial->inputs};
	assert_ok(listing_build_whole(&trial->listing, image, symbol, &trial->inputs.events));
	assert_ok(listing_analyze(&trial->listing, trial->style.parts));
	return 0;
}

static int close_trial(void **state)
{
	struct trial *trial = *state;
	listing_free(&trial->listing);
	analysis_inputs_free(&trial->inputs);
	image_set_free(trial->images);
	runtime_free(&trial->runtime);
	free(trial);
	return 0;
}

/* The counts of one event from the address `first` up to `end`. */
static struct counts hits_within(const struct trial *trial, uint32_t event, uint64_t first,
                                 uint64_t end)
{
	struct counts sum = {0};
	for (const struct hit *hit = trial->hits; hit < trial->hits + HITS; hit++)
		if (hit->event == event && hit->address >= first && hit->address < end)
			counts_add(&sum, hit->counts);
	return sum;
}

static void figures_are_those_of_the_samples(void **state)
{
	struct trial *trial = *state;
	const struct listing *listing = &trial->listing;
	for (uint32_t i = 0; i < listing->function.instructions.count * EVENTS; i++) {
		uint32_t event = i % EVENTS;
		const struct instruction *instruction = listing_instruction(listing, i / EVENTS);
		struct counts all = hits_within(trial, event, 0, UINT64_MAX);
		struct counts own = hits_within(trial, event, instruction->address,
		                                instruction->address + instruction->decoded.size);
		const double shares[] = {
		    [PERCENT_LOCAL_PERIOD] = 100.0 * own.period / all.period,
		    [PERCENT_GLOBAL_PERIOD] = 100.0 * own.period / (all.period + OTHER_PERIOD),
		    [PERCENT_LOCAL_HITS] = 100.0 * own.samples / all.samples,
		    [PERCENT_GLOBAL_HITS] = 100.0 * own.samples / (all.samples + 1),
		};
		const struct counts *counts = column_providers[0].counts(listing, i / EVENTS);
		trial->style.measure = SHOW_PERCENT;
		for (size_t type = 0; type < ARRAY_COUNT(shares); type++) {
			trial->style.percent_type = type;
			assert_true(fabs(listing_figure(listing, counts, event, false).real - shares[type]) <
			            1e-9);
		}
		trial->style.measure = SHOW_PERIOD;
		assert_int_equal(listing_figure(listing, counts, event, false).count, own.period);
		trial->style.measure = SHOW_SAMPLES;
		assert_int_equal(listing_figure(listing, counts, event, false).count, own.samples);
	}
}

static size_t count_rows(const struct listing *listing, enum listing_row_kind kind)
{
	size_t count = 0;
	vec_each (row, &listing->rows)
		count += row->kind == kind;
	return count;
}

static void rows_hold_each_instruction_after_its_loops(void **state)
{
	struct trial *trial = *state;
	struct listing *listing = &trial->listing;
	listing_lay_out(listing, NULL, 0);
	assert_true(listing->analysis.loops.all.count >= 2);
	assert_int_equal(count_rows(listing, ROW_LOOP), listing->analysis.loops.all.count);
	uint32_t next = 0;
	vec_each (row, &listing->rows) {
		assert_int_equal(row->instruction, next);
		if (row->kind == ROW_LOOP)
			assert_int_equal(listing->analysis.loops.all.items[row->number].first, next);
		else
			assert_int_equal(listing->row_of[next++], row - listing->rows.items);
	}
	assert_int_equal(next, listing->function.instructions.count);
	listing_lay_out(listing, NULL, BIT(ROW_LOOP));
	assert_int_equal(listing->rows.count, next);
	trial->style.parts &= ~ANALYZE_LOOPS;
	listing_lay_out(listing, NULL, 0);
	assert_int_equal(listing->rows.count, next);
}

static void remarks_name_a_loop_where_it_starts(void **state)
{
	struct trial *trial = *state;
	const struct listing *listing = &trial->listing;
	const struct loop *inner = &listing->analysis.loops.all.items[1];
	trial->style.measure = SHOW_SAMPLES;
	AUTO(strbuf_free) struct strbuf text = {0}, figures = {0};
	assert_false(listing_put_remarks(&text, listing, inner->first + 1, ANALYZE_LOOPS, "// "));
	assert_false(listing_put_remarks(&text, listing, inner->first, ANALYZE_CALLS, "// "));
	assert_true(listing_put_remarks(&text, listing, inner->first, ANALYZE_LOOPS, "// "));
	assert_true(text_starts_with(strbuf_string(&text), "// loop "));
	strbuf_putc(&figures, ':');
	for (uint32_t event = 0; event < EVENTS; event++)
		strbuf_printf(&figures, " %" PRIu64,
		              hits_within(trial, event, listing_instruction(listing, inner->first)->address,
		                          listing_instruction(listing, inner->last + 1)->address)
		                  .samples);
	assert_string_equal(strrchr(strbuf_string(&text), ':'), strbuf_string(&figures));
}

/* Checks each column of a front end, as "title=cell". */
static void assert_cells(const struct listing *listing, enum front_end front_end, uint32_t index,
                         const char *expected)
{
	AUTO_VEC listing_column_vec columns = {0};
	AUTO(strbuf_free) struct strbuf text = {0}, scratch = {0};
	listing_columns(listing, front_end, 0, &columns);
	vec_each (column, &columns) {
		strbuf_printf(&text, "%s%s=", text.size ? " " : "", column->title);
		if (column->provider->cell)
			cell_put(listing_cell(listing, column, index, &scratch), 0, false, &text);
	}
	assert_string_equal(strbuf_string(&text), expected);
}

static void all_front_ends_get_the_same_exact_cells(void **state)
{
	struct trial *trial = *state;
	struct listing *listing = &trial->listing;
	uint32_t test = listing->analysis.loops.all.items[1].last;
	assert_cells(listing, IN_TEXT, test, "Percent=");
	listing->analysis.exact =
	    NEW_ARRAY(struct execution_count, listing->function.instructions.count);
	listing->analysis.exact[test] = (struct execution_count){10, .taken = 7};
	listing->analysis.exact[0].executions = 1;
	trial->style.parts = listing->analysis.parts |= ANALYZE_EXACT;
	for (unsigned front_end = IN_TEXT; front_end <= IN_HTML; front_end <<= 1) {
		assert_cells(listing, front_end, test, "Percent= Runs=10 Taken=7 Not taken=3");
		assert_cells(listing, front_end, 0, "Percent= Runs=1 Taken= Not taken=");
		assert_cells(listing, front_end, 1, "Percent= Runs=- Taken= Not taken=");
	}
}

static void parts_of_a_recording_need_one(void **state)
{
	struct trial *trial = *state;
	assert_error(listing_analyze(&trial->listing, ANALYZE_CALLS), "no call stacks");
	assert_error(listing_analyze(&trial->listing, ANALYZE_BRANCHES), "no branch stacks");
	assert_error(listing_analyze(&trial->listing, ANALYZE_EXACT), "no instruction trace");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
	    cmocka_unit_test_setup_teardown(figures_are_those_of_the_samples, open_trial, close_trial),
	    cmocka_unit_test_setup_teardown(rows_hold_each_instruction_after_its_loops, open_trial,
	                                    close_trial),
	    cmocka_unit_test_setup_teardown(remarks_name_a_loop_where_it_starts, open_trial,
	                                    close_trial),
	    cmocka_unit_test_setup_teardown(all_front_ends_get_the_same_exact_cells, open_trial,
	                                    close_trial),
	    cmocka_unit_test_setup_teardown(parts_of_a_recording_need_one, open_trial, close_trial),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
