/*
 * Costs with callees. A sample counts once for a row however many of its frames belong there, and
 * which do is known only after matching. So the stacks are kept until then.
 */
#include "commands/diff/diff.h"

#include "commands/export/stack_table.h"

struct error *diff_check_children_key(const struct sort_key *key)
{
	if (key_is_binary(key) || key_is_function(key) || key->dimension == DIM_COMM)
		return NULL;
	return error_new("--children: rows can be by dso, symbol and comm, but not by %s", key->name);
}

static uint32_t add_entry(struct diff *diff, const struct diff_reading *reading,
                          const struct stack_table *table, const struct stack_weight *weight,
                          uint32_t frame)
{
	const struct stack_function *function = frame_function(table, frame);
	const char *comm = table->threads.items[weight->thread].comm;
	struct diff_entry entry = {.recording = reading->recording,
	                           .event = reading->matches.items[weight->event],
	                           .others = interner_add(&diff->tuples, comm, strlen(comm) + 1),
	                           .mode = function->mode};
	diff_add_entry(diff, reading, entry,
	               (struct function_source){function->image, function->symbol, function->offset,
	                                        function->is_inlined ? function->linkage_name : NULL});
	return diff->entries.count - 1;
}

/* The frame whose own code was sampled: the last that is no inlined call. */
static size_t own_depth(const struct stack_table *table, struct path path)
{
	size_t depth = path.count - 1;
	while (depth && frame_function(table, path.ids[depth])->is_inlined)
		depth--;
	return depth;
}

static void add_stacks(struct diff *diff, const struct diff_reading *reading,
                       const struct stack_table *table)
{
	AUTO(key_table_free) struct key_table entries = KEY_TABLE(2, 1);
	vec_each (weight, &table->weights) {
		if (reading->matches.items[weight->event] == NO_ID)
			continue;
		struct path path = table->stacks.items[weight->stack].path;
		struct diff_stack stack = {{diff->frames.count, path.count}, run_cost_of(weight->counts)};
		for (size_t depth = 0; depth < path.count; depth++) {
			uint64_t key[] = {(uint64_t)weight->event << 32 | weight->thread, path.ids[depth]};
			uint64_t *plus_one = key_table_at(&entries, key);
			if (!*plus_one)
				*plus_one = 1 + add_entry(diff, reading, table, weight, path.ids[depth]);
			vec_push(&diff->frames, *plus_one - 1);
		}
		uint32_t own = diff->frames.items[stack.frames.first + own_depth(table, path)];
		run_cost_add(&diff->entries.items[own].cost, stack.cost);
		diff->matcher.functions.items[own].samples += weight->counts.samples;
		vec_push(&diff->stacks, stack);
	}
}

struct error *diff_read_stacks(struct diff *diff, const struct diff_reading *reading,
                               struct session *session, const struct report_options *options)
{
	if (!(stack_sources_present(&session->recording) & STACK_CALL_SOURCES))
		return error_new("--children: %s has no call stacks; record with -g",
		                 session->recording.path);
	struct stack_shape shape = {.frames = FRAMES_BY_FUNCTION};
	vec_each (column, &diff->keys)
		if (column->key->dimension == DIM_COMM)
			shape.threads = THREADS_BY_COMM;
	AUTO(stack_table_free) struct stack_table table = {0};
	TRY(stack_table_build(&table, session, options, &shape));
	matcher_add_recording(&diff->matcher, session, diff_side_of(diff->inputs, reading->recording));
	for (uint32_t event = 0; event < reading->matches.count; event++)
		if (reading->matches.items[event] != NO_ID)
			diff->inputs->events.items[reading->matches.items[event]].wholes[reading->recording] =
			    whole_run_cost(session, table.totals[event].all);
	add_stacks(diff, reading, &table);
	return NULL;
}

void diff_count_stacks(const struct diff *diff, struct diff_table *table,
                       const uint32_t *row_of_entry)
{
	AUTO_FREE const struct diff_stack **last_counted =
	    NEW_ARRAY(const struct diff_stack *, table->rows.count);
	vec_each (stack, &diff->stacks) {
		const uint32_t *frames = diff->frames.items + stack->frames.first;
		const struct diff_entry *outermost = &diff->entries.items[frames[0]];
		if (&diff->inputs->events.items[outermost->event] != table->event)
			continue;
		bool is_listed = false;
		for (uint32_t depth = 0; depth < stack->frames.count; depth++) {
			uint32_t row = row_of_entry[frames[depth]];
			if (row == NO_ID || last_counted[row] == stack)
				continue;
			last_counted[row] = stack;
			run_cost_add(&table->rows.items[row].costs[outermost->recording], stack->cost);
			is_listed = true;
		}
		if (is_listed)
			run_cost_add(&table->total.costs[outermost->recording], stack->cost);
	}
}
