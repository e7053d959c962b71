/*
 * LLVM's sample profile, as text. A function is a tree of inlined calls, and a place in one is a
 * line, counted from the line that declares it, with a discriminator.
 */
#include "base/text.h"
#include "commands/export/code_counts.h"
#include "commands/export/export.h"
#include "image/lines.h"
#include "image/search/files.h"

#include <inttypes.h>

enum {
	LINE_OFFSET_MASK = 0xffff,
	LEAST_DESCRIBED_PERCENT = 90,
};

/* In the order in which a function's entries are written. */
enum entry_kind {
	ENTRY_FUNCTION,
	ENTRY_LINE,
	ENTRY_INLINED,
	ENTRY_TARGET, /* under a line */
};

struct node {
	uint32_t parent; /* NO_ID for a function */
	enum entry_kind kind;
	uint64_t place; /* line offset << 32 | discriminator */
	const char *name;
	uint64_t count;
	uint64_t calls; /* of a function; by a line */
};

struct tree {
	const struct code_counts *counts;
	struct image *image;
	bool keeps_discriminators; /* they are flow-sensitive, and not in LLVM's packed form */
	VEC(struct node) nodes;
	struct key_table index; /* parent and kind, place, name */
	struct interner names;
	struct key_table scopes; /* inlined call: its node + 1, its first line */
	struct strbuf text;
	uint32_t *order, *first_child; /* nodes by parent; by node + 1, a place in `order` */
};

/* The node of a real or inlined function, with the line that its offsets count from. */
struct scope {
	uint32_t node, first_line;
};

/* A discriminator packs up to three numbers: its base, a duplication factor and a copy's id. */
static uint32_t packed_number(uint32_t bits)
{
	if (bits & 1)
		return 0;
	return (bits >> 1 & 0x1f) | (bits & 0x40 ? bits >> 2 & 0xfe0 : 0);
}

/* How many runs of the source one run of an unrolled or vectorized instruction stands for. */
static uint32_t duplication_factor(const struct tree *tree, uint32_t bits)
{
	unsigned base_bits = bits & 1 ? 1 : bits & 0x40 ? 14 : 7;
	return tree->keeps_discriminators ? 1 : MAX(packed_number(bits >> base_bits), 1);
}

static uint64_t place_in(const struct tree *tree, struct scope scope, struct source_position at)
{
	return (uint64_t)((at.line - scope.first_line) & LINE_OFFSET_MASK) << 32 |
	       (tree->keeps_discriminators ? at.discriminator : packed_number(at.discriminator));
}

/* A name must stay on its line, and must not read as a comment, a count or a calling context. */
static uint32_t name_id(struct tree *tree, const char *name)
{
	tree->text.size = 0;
	if (!*name || strchr("#![0123456789", *name))
		strbuf_putc(&tree->text, '_');
	strbuf_puts_visible(&tree->text, name);
	for (size_t i = 0; i < tree->text.size; i++)
		if (strchr(" \t:", tree->text.data[i]))
			tree->text.data[i] = '_';
	return interner_add_string(&tree->names, strbuf_string(&tree->text));
}

static uint32_t add_node(struct tree *tree, uint32_t parent, enum entry_kind kind, uint64_t place,
                         const char *name)
{
	uint32_t text = name ? name_id(tree, name) : NO_ID;
	uint32_t id =
	    key_table_add(&tree->index, (uint64_t[]){(uint64_t)parent << 32 | kind, place, text});
	if (id == tree->nodes.count)
		vec_push(&tree->nodes,
		         (struct node){parent, kind, place,
		                       .name = name ? interner_string(&tree->names, text) : ""});
	return id;
}

/* The compiler knows a function by its name before any suffix such as .cold or .llvm.123. */
static const char *source_name(const struct source_function *source, const struct symbol *symbol)
{
	return source->linkage_name ?: source->name ?: symbol->name;
}

/* Its node is NO_ID if the debug information does not give the function's first line. */
static struct scope real_scope(struct tree *tree, const struct symbol *symbol)
{
	struct source_function source;
	if (!image_function_at(tree->image, symbol->start, &source) || !source.declared.line)
		return (struct scope){NO_ID, 0};
	return (struct scope){add_node(tree, NO_ID, ENTRY_FUNCTION, 0, source_name(&source, symbol)),
	                      source.declared.line};
}

static struct scope scope_of(struct tree *tree, struct scope real, const struct inlined_call *call)
{
	if (!call)
		return real;
	uint64_t key[] = {(uintptr_t)call, real.node};
	const uint64_t *known = key_table_at(&tree->scopes, key);
	if (*known)
		return (struct scope){known[0] - 1, known[1]};
	struct scope caller = scope_of(tree, real, call->caller);
	struct scope scope = {add_node(tree, caller.node, ENTRY_INLINED,
	                               place_in(tree, caller, call->call_site),
	                               call->linkage_name ?: call->name),
	                      inlined_declaration(call).line};
	uint64_t *values = key_table_at(&tree->scopes, key);
	values[0] = scope.node + 1;
	values[1] = scope.first_line;
	return scope;
}

/* A line ran as often as its busiest instruction. Totals weigh by bytes, as LLVM's own do. */
static void add_instructions(struct tree *tree, const struct counted_function *function,
                             struct scope real)
{
	vec_each (instruction, &function->code.instructions) {
		uint64_t runs = function->counts[instruction - function->code.instructions.items].runs;
		struct source_position position = image_line_at(tree->image, instruction->address);
		if (instruction->is_data || !position.file)
			continue;
		struct scope scope =
		    scope_of(tree, real, image_inlined_at(tree->image, instruction->address));
		for (uint32_t id = scope.node; id != NO_ID; id = tree->nodes.items[id].parent)
			tree->nodes.items[id].count += runs * instruction->decoded.size;
		/* Code without a line comes from all over a function, so no count fits it. */
		if (!position.line)
			continue;
		uint32_t id = add_node(tree, scope.node, ENTRY_LINE, place_in(tree, scope, position), NULL);
		struct node *line = &tree->nodes.items[id];
		line->count = MAX(line->count, runs * duplication_factor(tree, position.discriminator));
	}
}

static void add_call(struct tree *tree, const struct counted_branch *call)
{
	if (!call->count || !call->from_symbol || !branch_enters_function(call))
		return;
	struct source_function callee;
	image_function_at(tree->image, call->to, &callee);
	if (tree->counts->source != COUNTS_FROM_SAMPLES) {
		uint32_t entered = real_scope(tree, call->to_symbol).node;
		if (entered != NO_ID)
			tree->nodes.items[entered].calls += call->count;
	}
	struct scope real = real_scope(tree, call->from_symbol);
	struct source_position position = image_line_at(tree->image, call->from);
	if (real.node == NO_ID || !position.line)
		return;
	struct scope scope = scope_of(tree, real, image_inlined_at(tree->image, call->from));
	uint32_t line = add_node(tree, scope.node, ENTRY_LINE, place_in(tree, scope, position), NULL);
	uint32_t id = add_node(tree, line, ENTRY_TARGET, 0, source_name(&callee, call->to_symbol));
	tree->nodes.items[id].count += call->count;
	/* A stack's oldest entry has no range. LLVM's converter makes up for it outside inlined code.
	 */
	struct node *caller = &tree->nodes.items[line];
	caller->calls += call->count;
	if (scope.node == real.node)
		caller->count = MAX(caller->count, caller->calls);
}

static struct error *add_functions(struct tree *tree)
{
	uint64_t weight = 0, described = 0;
	vec_each (function, &tree->counts->functions) {
		const struct symbol *symbol = function->code.symbol;
		struct scope real = function->weight ? real_scope(tree, symbol) : (struct scope){NO_ID, 0};
		weight += function->weight;
		if (real.node == NO_ID)
			continue;
		described += function->weight;
		add_instructions(tree, function, real);
		if (tree->counts->source == COUNTS_FROM_SAMPLES && !symbol_is_named_cold(symbol))
			tree->nodes.items[real.node].calls += function->counts->runs;
	}
	vec_each (branch, &tree->counts->branches)
		add_call(tree, branch);
	const char *advice = "compile it with -g -fdebug-info-for-profiling";
	if (!described)
		return error_new("%s does not say on which lines its functions start; %s",
		                 image_long_name(tree->image), advice);
	double percent = 100.0 * (double)described / (double)weight;
	if (percent < LEAST_DESCRIBED_PERCENT)
		runtime_say(image_runtime(tree->image), SEVERITY_WARNING,
		            "%.0f%% of the profile of %s is left out, as that code has no lines; %s",
		            100 - percent, image_long_name(tree->image), advice);
	return NULL;
}

static int compare_nodes(const void *left, const void *right, void *nodes)
{
	const struct node *a = (struct node *)nodes + *(const uint32_t *)left;
	const struct node *b = (struct node *)nodes + *(const uint32_t *)right;
	return COMPARE(a->parent, b->parent)
	           ?: COMPARE(a->kind, b->kind)
	           ?: COMPARE(a->place, b->place)
	           ?: COMPARE(b->count, a->count) ?: strcmp(a->name, b->name);
}

static void print_children(struct tree *tree, uint32_t parent, int depth);

static void print_node(struct tree *tree, uint32_t id, int depth)
{
	const struct node *node = &tree->nodes.items[id];
	struct strbuf *text = &tree->text;
	if (node->kind == ENTRY_TARGET) {
		strbuf_printf(text, " %s:%" PRIu64, node->name, node->count);
		return;
	}
	if (node->kind == ENTRY_FUNCTION) {
		strbuf_printf(text, "%s:%" PRIu64 ":%" PRIu64 "\n", node->name, node->count, node->calls);
	} else {
		strbuf_printf(text, "%*s%" PRIu64, depth, "", node->place >> 32);
		if ((uint32_t)node->place)
			strbuf_printf(text, ".%u", (uint32_t)node->place);
		if (node->kind == ENTRY_INLINED)
			strbuf_printf(text, ": %s:%" PRIu64 "\n", node->name, node->count);
		else
			strbuf_printf(text, ": %" PRIu64, node->count);
	}
	print_children(tree, id, depth + 1);
	if (node->kind == ENTRY_LINE)
		strbuf_putc(text, '\n');
}

static void print_children(struct tree *tree, uint32_t parent, int depth)
{
	/* NO_ID wraps round to the first slot. */
	for (size_t at = tree->first_child[(uint32_t)(parent + 1)];
	     at < tree->nodes.count && tree->nodes.items[tree->order[at]].parent == parent; at++)
		print_node(tree, tree->order[at], depth);
}

static void print_tree(struct tree *tree)
{
	size_t count = tree->nodes.count;
	tree->order = NEW_ARRAY(uint32_t, count);
	tree->first_child = NEW_ARRAY(uint32_t, count + 1);
	for (uint32_t id = 0; id < count; id++)
		tree->order[id] = id;
	qsort_r(tree->order, count, sizeof *tree->order, compare_nodes, tree->nodes.items);
	for (size_t at = count; at--;)
		tree->first_child[(uint32_t)(tree->nodes.items[tree->order[at]].parent + 1)] = at;
	tree->text.size = 0;
	print_children(tree, NO_ID, 0);
}

static bool has_symbol(struct image *image, const char *name)
{
	const struct symbol *symbols;
	for (size_t left = image_symbols(image, &symbols); left; left--)
		if (text_equal(symbols[left - 1].name, name))
			return true;
	return false;
}

static void tree_free(struct tree *tree)
{
	vec_free(&tree->nodes);
	key_table_free(&tree->index);
	key_table_free(&tree->scopes);
	interner_free(&tree->names);
	strbuf_free(&tree->text);
	free(tree->order);
	free(tree->first_child);
}

static struct error *write_llvm(const struct export *export, struct output *output)
{
	struct image *image = export->code->binary.image;
	const struct elf_file *file = image_runtime_file(image);
	if (file && elf_section_named(file, ".pseudo_probe"))
		return error_new("%s has pseudo probes, which hotlens does not read; compile it without "
		                 "-fpseudo-probe-for-profiling",
		                 image_long_name(image));
	AUTO(tree_free) struct tree tree = {export->code, image,
	                                    has_symbol(image, "__llvm_fs_discriminator__"),
	                                    .index = KEY_TABLE(3, 0), .scopes = KEY_TABLE(2, 2)};
	TRY(add_functions(&tree));
	print_tree(&tree);
	return output_write(output, &tree.text);
}

const struct export_format llvm_format = {
    .name = "llvm",
    .endings = {".prof", ".afdo"},
    .write = write_llvm,
    FORMAT_OF_ONE_BINARY,
};
