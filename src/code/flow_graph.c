#include "code/flow_graph.h"

#include "base/text.h"

enum {
	PADDING_LIMIT = 64 /* more instructions than this are no mere alignment */
};

struct builder {
	struct flow_graph *graph;
	const struct function *function;
	const struct jump_tables *tables;
	bool *is_target;   /* by instruction */
	uint32_t *node_of; /* the same */
	u32_vec orphans;   /* blocks that nothing known leads to */
};

/* Unrelated code follows a call that never returns, and an edge to it could close a false loop. */
static bool never_returns(const char *name)
{
	static const char *const names[] = {
	    "abort",          "exit",        "_exit",          "_Exit",
	    "quick_exit",     "longjmp",     "siglongjmp",     "__longjmp_chk",
	    "pthread_exit",   "err",         "errx",           "panic",
	    "__assert_fail",  "__chk_fail",  "__fortify_fail", "__stack_chk_fail",
	    "_Unwind_Resume", "__cxa_throw", "__cxa_rethrow",  "std::terminate",
	};
	static const char *const beginnings[] = {
	    "std::__throw_",   "core::panicking::",  "_ZSt9terminate",     "_ZN4core9panicking",
	    "runtime.gopanic", "runtime.panicIndex", "runtime.panicSlice", "runtime.panicBounds"};
	size_t size = strcspn(name, "@");
	for (size_t i = 0; i < ARRAY_COUNT(names); i++)
		if (strncmp(name, names[i], size) == 0 && !names[i][size])
			return true;
	for (size_t i = 0; i < ARRAY_COUNT(beginnings); i++)
		if (text_starts_with(name, beginnings[i]))
			return true;
	return false;
}

static bool runs_on(const struct function *function, uint32_t index)
{
	const struct instruction *instruction = &function->instructions.items[index];
	const struct decoded *decoded = &instruction->decoded;
	if (index + 1 == function->warm_count || index + 1 == function->instructions.count)
		return false;
	if (flow_is_call(decoded->flow) && !decoded->conditional && instruction->target.name)
		return !never_returns(instruction->target.name);
	return !instruction->is_data && decoded_falls_through(decoded);
}

bool is_fallen_into(const struct function *function, uint32_t index)
{
	return index && runs_on(function, index - 1);
}

bool is_reached_from_above(const struct function *function, uint32_t index)
{
	for (unsigned padding = 0; is_fallen_into(function, index); padding++) {
		const struct instruction *above = &function->instructions.items[--index];
		if (!above->decoded.is_padding || above->jump_sources || !index || padding == PADDING_LIMIT)
			return true;
	}
	return false;
}

static void mark_targets(struct builder *builder)
{
	builder->is_target[0] = true;
	vec_each (instruction, &builder->function->instructions)
		if (instruction->jump_index != NO_ID)
			builder->is_target[instruction->jump_index] = true;
	vec_each (table, &builder->tables->all)
		vec_each (target, &table->targets)
			if (*target != NO_ID)
				builder->is_target[*target] = true;
}

static void cut_blocks(struct builder *builder)
{
	const struct function *function = builder->function;
	struct flow_graph *graph = builder->graph;
	bool is_run_into = false, follows_jump = false;
	for (uint32_t i = 0; i < function->instructions.count; i++) {
		const struct instruction *instruction = &function->instructions.items[i];
		bool is_apart = !is_run_into && !builder->is_target[i];
		bool is_filler = is_apart && (instruction->is_data || instruction->decoded.is_padding);
		if (is_apart && !is_filler)
			vec_push(&builder->orphans, graph->nodes.count);
		if (!is_run_into || follows_jump || builder->is_target[i])
			vec_push(&graph->nodes, (struct flow_node){.first = i, .is_filler = is_filler});
		vec_last(&graph->nodes)->count++;
		builder->node_of[i] = graph->nodes.count - 1;
		is_run_into = !is_filler && runs_on(function, i);
		follows_jump = flow_is_jump(instruction->decoded.flow);
	}
}

/* After Go has grown the stack it starts the function again, which repeats none of its work. */
static bool grows_stack(const struct function *function, const struct flow_node *block)
{
	for (uint32_t i = block->first; i < block->first + block->count; i++) {
		const struct instruction *instruction = &function->instructions.items[i];
		if (flow_is_call(instruction->decoded.flow) && instruction->target.name &&
		    text_starts_with(instruction->target.name, "runtime.morestack"))
			return true;
	}
	return false;
}

static void link_block(struct builder *builder, const struct flow_node *block, uint32_t first_hub)
{
	struct flow_graph *graph = builder->graph;
	uint32_t last = block->first + block->count - 1, table = builder->tables->of_jump[last];
	const struct instruction *instruction = &builder->function->instructions.items[last];
	if (!block->is_filler && runs_on(builder->function, last))
		vec_push(&graph->edges, builder->node_of[last + 1]);
	if (instruction->jump_index == 0 && grows_stack(builder->function, block))
		return;
	if (instruction->jump_index != NO_ID)
		vec_push(&graph->edges, builder->node_of[instruction->jump_index]);
	else if (table != NO_ID)
		vec_push(&graph->edges, first_hub + table);
	else if (instruction->decoded.flow == FLOW_INDIRECT_JUMP &&
	         instruction->decoded.reference == REFERENCE_NONE)
		vec_push(&graph->edges, graph->nodes.count - 1);
}

static void link_hub(struct builder *builder, uint32_t table)
{
	u32_vec *edges = &builder->graph->edges;
	if (table == builder->tables->all.count) {
		vec_each (orphan, &builder->orphans)
			vec_push(edges, *orphan);
		return;
	}
	vec_each (target, &builder->tables->all.items[table].targets)
		if (*target != NO_ID)
			vec_push(edges, builder->node_of[*target]);
}

static void mark_reached(struct flow_graph *graph)
{
	AUTO_VEC u32_vec pending = {0};
	vec_push(&pending, 0);
	while (pending.count) {
		struct flow_node *node = &graph->nodes.items[pending.items[--pending.count]];
		for (uint32_t edge = node->first_edge; !node->is_reached && edge < node->end_edge; edge++)
			vec_push(&pending, graph->edges.items[edge]);
		node->is_reached = true;
	}
}

void flow_graph_build(struct flow_graph *graph, const struct function *function,
                      const struct jump_tables *tables)
{
	*graph = (struct flow_graph){0};
	AUTO_FREE bool *is_target = NEW_ARRAY(bool, function->instructions.count);
	AUTO_FREE uint32_t *node_of = NEW_ARRAY(uint32_t, function->instructions.count);
	struct builder builder = {graph, function, tables, is_target, node_of, {0}};
	mark_targets(&builder);
	cut_blocks(&builder);
	uint32_t first_hub = graph->nodes.count;
	vec_resize(&graph->nodes, first_hub + tables->all.count + 1);
	for (uint32_t id = 0; id < graph->nodes.count; id++) {
		struct flow_node *node = &graph->nodes.items[id];
		node->first_edge = graph->edges.count;
		if (id < first_hub)
			link_block(&builder, node, first_hub);
		else
			link_hub(&builder, id - first_hub);
		node->end_edge = graph->edges.count;
		node->is_guess = id >= first_hub && (id - first_hub == tables->all.count ||
		                                     tables->all.items[id - first_hub].is_guessed);
	}
	vec_free(&builder.orphans);
	mark_reached(graph);
}

void flow_graph_free(struct flow_graph *graph)
{
	vec_free(&graph->nodes);
	vec_free(&graph->edges);
}
