/* Steensgaard's loop forest, one depth at a time, with Tarjan's strongly connected components. */
#include "code/loops.h"

#include "code/flow_graph.h"

struct node_state {
	uint32_t loop; /* the innermost so far */
	uint32_t order, low, next_edge;
	bool is_entry; /* of its loop: edges to it close no further loops */
	bool is_stacked;
};

struct finder {
	struct loops *loops;
	struct flow_graph graph;
	struct node_state *states;
	uint32_t depth, visits;
	u32_vec path, stack;
};

/* Nodes that were put in a loop in this round are done, and so is their component. */
static bool stays_inside(const struct finder *finder, uint32_t from, uint32_t to)
{
	return finder->states[from].loop == finder->states[to].loop && !finder->states[to].is_entry;
}

static bool leads_to_itself(const struct finder *finder, uint32_t id)
{
	const struct flow_node *node = &finder->graph.nodes.items[id];
	for (uint32_t edge = node->first_edge; edge < node->end_edge; edge++)
		if (finder->graph.edges.items[edge] == id)
			return stays_inside(finder, id, id);
	return false;
}

static void take_component(struct finder *finder, uint32_t root)
{
	bool is_loop = *vec_last(&finder->stack) != root || leads_to_itself(finder, root);
	struct loop loop = {
	    .head = NO_ID, .first = NO_ID, .parent = finder->states[root].loop, .depth = finder->depth};
	for (uint32_t id = NO_ID; id != root;) {
		id = finder->stack.items[--finder->stack.count];
		const struct flow_node *node = &finder->graph.nodes.items[id];
		finder->states[id].is_stacked = false;
		if (is_loop)
			finder->states[id].loop = finder->loops->all.count;
		loop.is_guessed |= node->is_guess;
		loop.size += node->count;
		if (node->count) {
			loop.first = MIN(loop.first, node->first);
			loop.last = MAX(loop.last, node->first + node->count - 1);
		}
	}
	if (is_loop)
		vec_push(&finder->loops->all, loop);
}

static void enter(struct finder *finder, uint32_t id)
{
	struct node_state *state = &finder->states[id];
	state->order = state->low = ++finder->visits;
	state->next_edge = finder->graph.nodes.items[id].first_edge;
	state->is_stacked = true;
	vec_push(&finder->path, id);
	vec_push(&finder->stack, id);
}

static void search_from(struct finder *finder, uint32_t root)
{
	for (enter(finder, root); finder->path.count;) {
		uint32_t id = *vec_last(&finder->path);
		struct node_state *state = &finder->states[id];
		if (state->next_edge < finder->graph.nodes.items[id].end_edge) {
			uint32_t next = finder->graph.edges.items[state->next_edge++];
			if (!stays_inside(finder, id, next))
				continue;
			if (!finder->states[next].order)
				enter(finder, next);
			else if (finder->states[next].is_stacked)
				state->low = MIN(state->low, finder->states[next].order);
			continue;
		}
		if (state->low == state->order)
			take_component(finder, id);
		if (--finder->path.count) {
			struct node_state *caller = &finder->states[*vec_last(&finder->path)];
			caller->low = MIN(caller->low, state->low);
		}
	}
}

static bool is_in_new_loop(const struct finder *finder, uint32_t id, uint32_t first_new)
{
	return finder->states[id].loop != NO_ID && finder->states[id].loop >= first_new;
}

static void mark_entry(struct finder *finder, uint32_t id)
{
	const struct flow_node *node = &finder->graph.nodes.items[id];
	struct loop *loop = &finder->loops->all.items[finder->states[id].loop];
	if (finder->states[id].is_entry)
		return;
	finder->states[id].is_entry = true;
	loop->kind = loop->head != NO_ID ? LOOP_IRREDUCIBLE
	             : node->count       ? LOOP_NATURAL
	                                 : LOOP_DISPATCH;
	loop->head = loop->kind == LOOP_NATURAL ? node->first : loop->first;
}

/* A landing pad that goes back into its loop is no second entry. */
static void mark_entries(struct finder *finder, uint32_t first_new)
{
	const struct flow_graph *graph = &finder->graph;
	if (is_in_new_loop(finder, 0, first_new))
		mark_entry(finder, 0);
	for (uint32_t from = 0; from < graph->nodes.count; from++) {
		const struct flow_node *node = &graph->nodes.items[from];
		for (uint32_t edge = node->first_edge; edge < node->end_edge; edge++) {
			uint32_t to = graph->edges.items[edge];
			if (is_in_new_loop(finder, to, first_new) &&
			    finder->states[from].loop != finder->states[to].loop &&
			    node->is_reached == graph->nodes.items[to].is_reached)
				mark_entry(finder, to);
		}
	}
	for (uint32_t id = 0; id < graph->nodes.count; id++)
		if (is_in_new_loop(finder, id, first_new) &&
		    finder->loops->all.items[finder->states[id].loop].head == NO_ID)
			mark_entry(finder, id);
}

static void find_all(struct finder *finder)
{
	uint32_t count = finder->graph.nodes.count, first_new = 0;
	for (uint32_t id = 0; id < count; id++)
		finder->states[id].loop = NO_ID;
	do {
		uint32_t first_outer = first_new;
		first_new = finder->loops->all.count;
		finder->visits = 0;
		for (uint32_t id = 0; id < count; id++)
			finder->states[id].order = 0;
		for (uint32_t id = 0; id < count; id++)
			if (!finder->states[id].order &&
			    (!finder->depth || is_in_new_loop(finder, id, first_outer)))
				search_from(finder, id);
		mark_entries(finder, first_new);
	} while (finder->loops->all.count > first_new && ++finder->depth < LOOP_DEPTH_LIMIT);
}

/* Outer loops were found first, and the sort is stable. */
static void put_in_order(struct finder *finder)
{
	struct loops *loops = finder->loops;
	size_t count = loops->all.count;
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, count);
	AUTO_FREE uint32_t *new_ids = NEW_ARRAY(uint32_t, count);
	AUTO_FREE struct loop *found = NEW_ARRAY(struct loop, count);
	for (uint32_t id = 0; id < count; id++) {
		found[id] = loops->all.items[id];
		order[id] = (struct sort_pair){found[id].first, id};
	}
	sort_pairs(order, count);
	for (uint32_t id = 0; id < count; id++) {
		struct loop loop = found[order[id].value];
		new_ids[order[id].value] = id;
		loop.parent = loop.parent == NO_ID ? NO_ID : new_ids[loop.parent];
		loops->all.items[id] = loop;
		loops->levels = MAX(loops->levels, MIN(loop.depth + 1, (uint32_t)BRACKET_LEVEL_LIMIT));
	}
	for (uint32_t id = 0; id < finder->graph.nodes.count; id++) {
		const struct flow_node *node = &finder->graph.nodes.items[id];
		uint32_t loop = finder->states[id].loop;
		for (uint32_t i = node->first; i < node->first + node->count; i++)
			loops->innermost[i] = loop == NO_ID ? NO_ID : new_ids[loop];
	}
}

static void draw_brackets(struct loops *loops, uint32_t instruction_count)
{
	loops->brackets = NEW_ARRAY(uint8_t, (size_t)instruction_count * loops->levels);
	uint32_t open_until[BRACKET_LEVEL_LIMIT] = {0};
	for (uint32_t i = 0; i < instruction_count; i++) {
		uint8_t *row = loops->brackets + (size_t)i * loops->levels;
		for (uint32_t level = 0; level < loops->levels; level++)
			row[level] = i < open_until[level] ? BRACKET_GAP : BRACKET_NONE;
		for (uint32_t id = loops->innermost[i]; id != NO_ID; id = loops->all.items[id].parent) {
			const struct loop *loop = &loops->all.items[id];
			if (loop->depth >= loops->levels)
				continue;
			open_until[loop->depth] = MAX(open_until[loop->depth], loop->last);
			row[loop->depth] = loop->first == loop->last ? BRACKET_SINGLE
			                   : i == loop->first        ? BRACKET_OPEN
			                   : i == loop->last         ? BRACKET_CLOSE
			                                             : BRACKET_INSIDE;
		}
	}
}

void loops_find(struct loops *loops, const struct function *function,
                const struct jump_tables *tables)
{
	*loops = (struct loops){.innermost = NEW_ARRAY(uint32_t, function->instructions.count)};
	struct finder finder = {.loops = loops};
	flow_graph_build(&finder.graph, function, tables);
	finder.states = NEW_ARRAY(struct node_state, finder.graph.nodes.count);
	find_all(&finder);
	put_in_order(&finder);
	draw_brackets(loops, function->instructions.count);
	free(finder.states);
	vec_free(&finder.path);
	vec_free(&finder.stack);
	flow_graph_free(&finder.graph);
}

void loops_free(struct loops *loops)
{
	vec_free(&loops->all);
	free(loops->innermost);
	free(loops->brackets);
}
