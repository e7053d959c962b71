#include "image/go/go_image.h"

#include "image/dwarf/debug_info.h"
#include "image/dwarf/scopes.h"
#include "image/go/pclntab.h"
#include "image/internal.h"

enum {
	DEEPEST_INLINING = 1024
};

static void add_symbols(struct image *image)
{
	AUTO_VEC symbol_vec symbols = {0};
	struct error *error = NULL;
	for (uint32_t index = 0; !error && index < go_function_count(image->go_table); index++) {
		struct go_function function;
		error = go_function_get(image->go_table, index, &function);
		if (!error && function.start < function.end)
			vec_push(&symbols, (struct symbol){.start = function.start,
			                                   .end = function.end,
			                                   .name = function.name,
			                                   .binding = STB_GLOBAL,
			                                   .type = STT_FUNC});
	}
	image_say_damage(image, error);
	symbol_table_merge(&image->symbols, &symbols);
}

void go_load(struct image *image)
{
	if (image->symbol_file && elf_section_named(image->symbol_file, ".debug_info"))
		return;
	image_say_damage(image, go_table_open(image->runtime_file, &image->go_table));
	if (image->go_table && !image->symbol_file)
		add_symbols(image);
}

bool go_has_lines(struct image *image)
{
	image_load(image);
	return image->go_table;
}

/* This is one function's tables, decoded when an address in it is first asked about. */
struct decoded_function {
	struct go_function function;
	go_steps steps[GO_PROPERTY_COUNT];
	VEC(struct scope) calls;
};

struct go_lines {
	struct image *image;
	_Atomic(struct decoded_function *) *functions;
	pthread_mutex_t lock;     /* of the rest */
	struct key_table inlined; /* from a name's pointer to its struct inlined_function's */
	struct arena storage;
};

static void *make_lines(struct image *image)
{
	struct go_lines *lines = NEW(struct go_lines);
	lines->image = image;
	lines->functions = xcalloc(go_function_count(image->go_table), sizeof *lines->functions);
	lines->inlined = KEY_TABLE(1, 1);
	return lines;
}

static void free_lines(void *state)
{
	struct go_lines *lines = state;
	for (uint32_t index = 0; index < go_function_count(lines->image->go_table); index++) {
		struct decoded_function *decoded = lines->functions[index];
		if (!decoded)
			continue;
		for (size_t i = 0; i < GO_PROPERTY_COUNT; i++)
			vec_free(&decoded->steps[i]);
		vec_free(&decoded->calls);
	}
	free((void *)lines->functions);
	key_table_free(&lines->inlined);
	arena_free(&lines->storage);
	free(lines);
}

static struct source_position position_at(struct image *image,
                                          const struct decoded_function *decoded, uint64_t address)
{
	uint32_t line = go_value_at(&decoded->steps[GO_LINE], address);
	const char *path = go_file_name(image->go_table, &decoded->function,
	                                go_value_at(&decoded->steps[GO_FILE], address));
	if (!path || line == NO_ID)
		return (struct source_position){0};
	return (struct source_position){.file = debug_source_file(image_debug_info(image), path, NULL),
	                                .line = line};
}

static struct inlined_function *function_named(struct go_lines *lines, const char *name)
{
	uint64_t *slot = key_table_at(&lines->inlined, &(uint64_t){(uintptr_t)name});
	if (!*slot)
		*slot = (uintptr_t)arena_copy(&lines->storage, &(struct inlined_function){.name = name},
		                              sizeof(struct inlined_function));
	return (struct inlined_function *)(uintptr_t)*slot; /* NOLINT(*-int-to-ptr) */
}

/* A call comes after the one that it lies in, so the calls cannot form a loop. */
static void decode_calls(struct go_lines *lines, struct decoded_function *decoded)
{
	const go_steps *steps = &decoded->steps[GO_INLINED_CALL];
	uint32_t wanted = 0;
	vec_each (step, steps)
		wanted = MAX(wanted, (uint32_t)(step->value + 1));
	AUTO_VEC VEC(struct go_inlined_call) listed = {0};
	for (struct go_inlined_call call;
	     listed.count < wanted &&
	     go_inlined_call_get(lines->image->go_table, &decoded->function, listed.count, &call);)
		vec_push(&listed, call);
	vec_resize(&decoded->calls, listed.count);
	AUTO_FREE uint16_t *depths = NEW_ARRAY(uint16_t, listed.count);
	for (size_t i = 0; i < listed.count; i++) {
		const struct go_inlined_call *call = &listed.items[i];
		struct scope *scope = &decoded->calls.items[i];
		scope->function = function_named(lines, call->name);
		scope->call.name = call->name;
		scope->call.call_site = position_at(lines->image, decoded, call->site);
		uint32_t caller = go_value_at(steps, call->site);
		if (caller < i && depths[caller] + 1 < DEEPEST_INLINING) {
			scope->call.caller = &decoded->calls.items[caller].call;
			depths[i] = depths[caller] + 1;
		}
	}
}

static const struct decoded_function *decode(struct image *image, uint32_t index)
{
	struct go_lines *lines = image_slot(image, IMAGE_SLOT_GO_LINES, make_lines, free_lines);
	if (lines->functions[index])
		return lines->functions[index];
	LOCK_SCOPE(&lines->lock);
	if (lines->functions[index])
		return lines->functions[index];
	struct decoded_function *decoded = ARENA_NEW(&lines->storage, struct decoded_function);
	struct error *error = go_function_get(image->go_table, index, &decoded->function);
	for (enum go_property property = 0; !error && property < GO_PROPERTY_COUNT; property++)
		decoded->steps[property] = go_property_steps(image->go_table, &decoded->function, property);
	image_say_damage(image, error);
	decode_calls(lines, decoded);
	lines->functions[index] = decoded;
	return decoded;
}

static const struct decoded_function *function_at(struct image *image, uint64_t address)
{
	uint32_t index = go_has_lines(image) ? go_function_at(image->go_table, address) : NO_ID;
	return index == NO_ID ? NULL : decode(image, index);
}

struct source_position go_line_at(struct image *image, uint64_t address)
{
	const struct decoded_function *decoded = function_at(image, address);
	return decoded ? position_at(image, decoded, address) : (struct source_position){0};
}

const struct inlined_call *go_inlined_at(struct image *image, uint64_t address)
{
	const struct decoded_function *decoded = function_at(image, address);
	if (!decoded)
		return NULL;
	uint32_t number = go_value_at(&decoded->steps[GO_INLINED_CALL], address);
	return number < decoded->calls.count ? &decoded->calls.items[number].call : NULL;
}

void go_find_inliners(struct image *image, const char *name, inliner_vec *holders)
{
	uint32_t count = go_has_lines(image) ? go_function_count(image->go_table) : 0;
	for (uint32_t index = 0; index < count; index++) {
		const struct decoded_function *decoded = decode(image, index);
		bool holds = false;
		vec_each (scope, &decoded->calls)
			holds |= text_equal(scope->call.name, name);
		const struct symbol *symbol =
		    holds ? image_symbol_at(image, decoded->function.start) : NULL;
		if (symbol)
			vec_push(holders, symbol);
	}
}

/* Where calls do not push the return address, Go keeps it at the bottom of the frame. */
bool go_rules_at(struct image *image, uint64_t address, struct frame_rules *rules)
{
	const struct decoded_function *decoded = function_at(image, address);
	int64_t size = decoded ? (int32_t)go_value_at(&decoded->steps[GO_FRAME_SIZE], address) : -1;
	if (size < 0)
		return false;
	const struct arch_registers *registers = image->arch->registers;
	int64_t pushed = registers->link_slot == NO_SLOT ? image->arch->word_size : 0;
	*rules = (struct frame_rules){
	    .cfa = {.kind = RULE_IS_REGISTER,
	            .base = registers->stack_slot,
	            .offset = size + pushed + registers->cfa_bias},
	    .origin = RULES_DEBUG_FRAME,
	    .return_slot = pushed ? SLOT_RETURN : registers->link_slot,
	};
	if (pushed || size)
		frame_rules_set(rules,
		                (struct register_rule){.kind = RULE_AT_OFFSET,
		                                       .slot = rules->return_slot,
		                                       .offset = -(pushed ?: size) - registers->cfa_bias});
	return true;
}

void go_add_frame_pointer(struct image *image, struct frame_rules *rules)
{
	const struct arch_registers *registers = image->arch->registers;
	uint16_t machine = image->runtime_file->machine;
	/* It lies just below the return address, which a frame of no size has not saved. */
	const struct register_rule *link = frame_rules_find(rules, rules->return_slot);
	if ((machine != EM_X86_64 && machine != EM_AARCH64) || !link || link->kind != RULE_AT_OFFSET ||
	    link->offset < INT32_MIN || rules->cfa.kind != RULE_IS_REGISTER || rules->cfa.offset <= 8 ||
	    frame_rules_find(rules, registers->frame_slot) ||
	    !elf_section_named(image->runtime_file, ".go.buildinfo"))
		return;
	frame_rules_set(rules, (struct register_rule){.kind = RULE_AT_OFFSET,
	                                              .slot = registers->frame_slot,
	                                              .offset = link->offset - 8});
}
