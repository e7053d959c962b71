/* --tasks and --mmaps: each thread under the one that started it. */
#include "base/text.h"
#include "commands/inspect/inspect.h"
#include "commands/inspect/record_text.h"
#include "timeline/task_name.h"

#include <inttypes.h>

enum {
	INDENT_LIMIT = 256 /* keeps the output linear for a long chain of forks */
};

struct node {
	const struct task_summary *task;
	uint32_t parent, first_child, next_sibling; /* NO_ID for none */
	uint32_t level;
	bool listed;
};

typedef VEC(struct node) node_vec;

static int compare_tids(const void *a, const void *b)
{
	const struct node *first = a, *second = b;
	return COMPARE(first->task->state.tid, second->task->state.tid)
	           ?: COMPARE(first->task, second->task);
}

/* The last life of each thread id, in the order of the ids. */
static void build_tree(const task_summary_vec *tasks, node_vec *nodes)
{
	vec_each (task, tasks)
		if (task->state.tid != -1)
			vec_push(nodes, (struct node){task, NO_ID, NO_ID, NO_ID, 0, false});
	vec_sort(nodes, compare_tids);
	AUTO(key_table_free) struct key_table by_tid = KEY_TABLE(1, 0);
	vec_each (node, nodes)
		nodes->items[key_table_add(&by_tid, &(uint64_t){node->task->state.tid})] = *node;
	nodes->count = by_tid.count;
	for (uint32_t i = nodes->count; i--;) {
		struct node *node = &nodes->items[i];
		if (node->task->parent_tid > 0)
			node->parent = key_table_find(&by_tid, &(uint64_t){node->task->parent_tid});
		if (node->parent != NO_ID) {
			node->next_sibling = nodes->items[node->parent].first_child;
			nodes->items[node->parent].first_child = i;
		}
	}
}

/* Otherwise its mappings have build ids, or neither. */
static bool records_inodes(const struct recording *recording)
{
	vec_each (event, &recording->events)
		if (attr_has(&event->attr, ATTR_BUILD_ID))
			return false;
	return recording->record_counts[RECORD_MMAP2];
}

static void add_mappings(const struct session *session, uint32_t space, size_t indent,
                         struct strbuf *text)
{
	struct mapped_range span = {.last = UINT64_MAX};
	do {
		span = timeline_range_at(session->timeline, space, span.last + 1);
		const struct mapping *mapping = span.mapping;
		if (!mapping)
			continue;
		struct image *image = image_set_get(session->images, mapping->image);
		const struct image_identity *identity = image_identity(image);
		strbuf_printf(text, "%*s  %" PRIx64 "-%" PRIx64 " ", (int)indent, "", span.start,
		              span.last + 1);
		strbuf_permissions(text, mapping->prot, mapping->flags);
		strbuf_printf(text, " %08" PRIx64 " ",
		              mapping->page_offset + (span.start - mapping->start));
		if (mapping->inode || (!identity->build_id.size && records_inodes(&session->recording)))
			strbuf_printf(text, "%" PRIu64 " ", mapping->inode);
		else
			strbuf_printf(text, "%s ", build_id_format(&identity->build_id).text);
		strbuf_puts_visible(text, image_long_name(image));
		strbuf_putc(text, '\n');
	} while (span.last != UINT64_MAX);
}

static void add_task(const struct session *session, const struct node *node, bool mappings,
                     struct strbuf *text)
{
	const struct task_state *state = &node->task->state;
	size_t start = text->size;
	strbuf_printf(text, "  %8d %8d %8d |%*s", state->pid, state->tid, node->task->parent_tid,
	              (int)MIN(node->level, INDENT_LIMIT), "");
	size_t indent = text->size - start;
	strbuf_puts_visible(text, task_name(session->timeline, state->comm, state->tid));
	strbuf_putc(text, '\n');
	if (mappings)
		add_mappings(session, state->space, indent, text);
}

static struct error *list_tree(const struct session *session, struct node *nodes, uint32_t root,
                               bool mappings, struct strbuf *text, struct output *output)
{
	AUTO_VEC u32_vec pending = {0};
	for (vec_push(&pending, root); pending.count;) {
		uint32_t index = pending.items[--pending.count];
		struct node *node = &nodes[index];
		if (index != root && node->next_sibling != NO_ID)
			vec_push(&pending, node->next_sibling);
		if (node->listed)
			continue;
		node->listed = true;
		node->level = index == root ? node->task->state.tid > 0 : nodes[node->parent].level + 1;
		add_task(session, node, mappings, text);
		TRY(output_drain(output, text));
		if (node->first_child != NO_ID)
			vec_push(&pending, node->first_child);
	}
	return NULL;
}

struct error *inspect_tasks(const struct session *session, bool mappings, struct output *output)
{
	AUTO_VEC task_summary_vec tasks = {0};
	AUTO_VEC node_vec nodes = {0};
	timeline_list_tasks(session->timeline, &tasks);
	build_tree(&tasks, &nodes);
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_puts(&text, "#      pid      tid     ppid  comm\n");
	/* Reused ids can make a ring of parents, which the second pass breaks. */
	for (int pass = 0; pass < 2; pass++)
		for (uint32_t i = 0; i < nodes.count; i++)
			if (!nodes.items[i].listed && (pass || nodes.items[i].parent == NO_ID))
				TRY(list_tree(session, nodes.items, i, mappings, &text, output));
	return output_write(output, &text);
}
