#include "stack/unwind_points.h"

#include "arch/code.h"
#include "base/text.h"
#include "image/jit/jit.h"
#include "image/search/files.h"
#include "stack/entries.h"

enum {
	ENTRY_CODE_SIZE = 64, /* start-up code calls its first function within this many bytes */
	GRANULE = 256,        /* no run reaches out of its granule of offsets */
};

enum list_kind {
	OF_GRANULE,
	OF_INSTRUCTION, /* for one that is like no other, so that the granule's list stays short */
	OF_RETURN_ADDRESS,
};

void unwind_cache_init(struct unwind_cache *cache, struct image_set *images)
{
	memset(cache, 0, sizeof *cache);
	cache->images = images;
	cache->lists = KEY_TABLE(2, 1);
}

void unwind_cache_free(struct unwind_cache *cache)
{
	key_table_free(&cache->lists);
	vec_free(&cache->runs);
	interner_free(&cache->rules);
}

static bool code_is(struct bytes code, const char *expected, size_t size)
{
	return code.data && code.size >= size && memcmp(code.data, expected, size) == 0;
}

static struct frame_rules stack_relative_rules(const struct arch *arch, int64_t offset)
{
	return (struct frame_rules){
	    .cfa = {.kind = RULE_IS_REGISTER, .base = arch->registers->stack_slot, .offset = offset},
	    .origin = RULES_CONVENTION,
	    .return_slot = SLOT_RETURN,
	};
}

static bool trampoline_rules(const struct arch *arch, struct bytes code, struct frame_rules *rules)
{
	const struct signal_trampoline *known = arch->registers->trampolines;
	while (known && known->code && !code_is(code, known->code, known->code_size))
		known++;
	if (!known || !known->code)
		return false;
	*rules = stack_relative_rules(arch, 0);
	rules->is_signal_frame = true;
	frame_rules_save_at(rules, SLOT_RETURN, known->pc_at);
	for (uint8_t i = 0; i < known->register_count; i++)
		frame_rules_save_at(rules, known->slots ? known->slots[i] : i,
		                    known->registers_at + i * arch->word_size);
	return true;
}

/* Returns the rules of a function that has pushed `words` since its call, and done no more. */
static struct frame_rules entry_rules(const struct arch *arch, int64_t words)
{
	bool is_pushed = arch->registers->link_slot == NO_SLOT;
	struct frame_rules rules = stack_relative_rules(
	    arch, arch->registers->cfa_bias + (words + is_pushed) * arch->word_size);
	if (is_pushed)
		frame_rules_save_at(&rules, SLOT_RETURN, -(int64_t)arch->word_size);
	else
		rules.return_slot = arch->registers->link_slot;
	return rules;
}

/* How many words lie above the return address, where the code shows that; else -1. */
static int words_pushed(const struct arch *arch, const struct symbol *symbol, uint64_t address,
                        struct bytes code)
{
	bool is_x86 = arch->registers->link_slot == NO_SLOT;
	if (symbol && symbol->origin == SYMBOL_PLT) /* a lazy stub pushes an index, then jumps */
		return is_x86 && (code_is(code, "\xe9", 1) || code_is(code, "\xf2\xe9", 2));
	if (symbol && symbol->origin == SYMBOL_NAMED && symbol->start == address)
		return 0;
	if (!is_x86)
		return -1;
	/* ret; push %rbp before mov %rsp,%rbp; and that move */
	if (code_is(code, "\xc3", 1) || code_is(code, "\x55\x48\x89\xe5", 4) ||
	    code_is(code, "\x55\x89\xe5", 3))
		return 0;
	return code_is(code, "\x48\x89\xe5", 3) || code_is(code, "\x89\xe5", 2) ? 1 : -1;
}

static bool find_rules(struct image *image, const struct unwind_point *point, uint64_t address,
                       bool is_return_address, struct frame_rules *rules)
{
	const struct elf_file *file = image_runtime_file(image);
	struct bytes code = {0};
	if (file && !elf_bytes_at(file, address, &code))
		code.size = 0;
	/* Before the binary's rules, because those of several kernels' trampolines restore nothing. */
	if (trampoline_rules(point->arch, code, rules))
		return true;
	bool found = image_frame_rules(image, address - is_return_address, rules);
	if (is_return_address || (found && rules->origin != RULES_EXIDX))
		return found;
	int words = words_pushed(point->arch, point->symbol, address, code);
	if (words >= 0)
		*rules = entry_rules(point->arch, words);
	return found || words >= 0;
}

static bool is_outermost(struct image *image, const struct unwind_point *point, uint64_t address)
{
	const struct register_rule *rule =
	    point->rules ? frame_rules_find(point->rules, point->rules->return_slot) : NULL;
	if ((rule && rule->kind == RULE_UNDEFINED) || stack_entry_of(point->symbol))
		return true;
	const struct elf_file *file = image_runtime_file(image);
	uint64_t entry = file ? file->entry & ~UINT64_C(1) : 0;
	return entry && address - entry < ENTRY_CODE_SIZE &&
	       (!point->symbol || point->symbol->start <= entry);
}

static bool is_call_of_size(const struct arch *arch, const struct elf_file *file, uint64_t end,
                            size_t size, bool thumb)
{
	struct decoder decoder = {.big_endian = file->is_big_endian, .thumb = thumb};
	struct decoded decoded;
	struct bytes code;
	return elf_bytes_at(file, end - size, &code) &&
	       arch->code->decode(&decoder, code, end - size, &decoded) && decoded.size == size &&
	       flow_is_call(decoded.flow);
}

/* Most calls have one size, so that of the last is tried first. */
static bool follows_call(struct unwind_cache *cache, const struct arch *arch,
                         const struct elf_file *file, uint64_t address)
{
	size_t step = arch->code->alignment, likely = cache->last_call_size;
	if (likely && likely % step == 0 && is_call_of_size(arch, file, address, likely, false))
		return true;
	for (size_t size = step; size <= LONGEST_CALL; size += step) {
		if (is_call_of_size(arch, file, address, size, false) ||
		    (arch->registers->has_mode_bit && is_call_of_size(arch, file, address, size, true))) {
			cache->last_call_size = size;
			return true;
		}
	}
	return false;
}

static bool is_c_library(const char *path)
{
	static const char *const prefixes[] = {"libc.", "libc-", "libpthread", "ld-", "ld64."};
	for (size_t i = 0; i < ARRAY_COUNT(prefixes); i++)
		if (text_starts_with(path_base_name(path), prefixes[i]))
			return true;
	return false;
}

static void find_saved_area(struct unwind_point *point)
{
	const struct frame_rules *rules = point->rules;
	int64_t low = INT16_MAX, high = INT16_MIN;
	if (rules->is_signal_frame || !frame_rules_find(rules, rules->return_slot))
		return;
	for (const struct register_rule *rule = rules->changed; rule < rules->changed + rules->count;
	     rule++) {
		if (rule->kind != RULE_AT_OFFSET || rule->offset < INT16_MIN / 2 ||
		    rule->offset > INT16_MAX / 2)
			return;
		low = MIN(low, rule->offset);
		high = MAX(high, rule->offset);
	}
	point->saved_at = (int16_t)low;
	point->saved_size = high - low + point->arch->word_size;
}

/* makecontext and its like plant the first byte of a function as a fiber's return address. */
static bool begins_stack(struct image *image, const struct unwind_point *point,
                         uint64_t return_address)
{
	const struct symbol *next =
	    point->follows_no_call ? image_symbol_at(image, return_address) : NULL;
	return (next && next->start == return_address) ||
	       stack_entry_of(point->symbol) >= ENTRY_OF_NEW_STACK;
}

static bool may_have_rules(const struct image_identity *identity)
{
	return identity->kind == IMAGE_FILE || identity->kind == IMAGE_VDSO || identity->is_jit_dump;
}

static struct unwind_point point_of_image(struct unwind_cache *cache, uint32_t id)
{
	struct image *image = image_set_get(cache->images, id);
	struct image_point *known = &cache->image_points[id % ARRAY_COUNT(cache->image_points)];
	if (known->image == image)
		return known->point;
	const struct image_identity *identity = image_identity(image);
	struct unwind_point point = {.arch = image_arch(image),
	                             .is_in_c_library = is_c_library(identity->name)};
	point.is_in_python = jit_runtime_of_binary(identity->name) == JIT_RUNTIME_PYTHON;
	point.is_in_jit = identity->kind == IMAGE_JIT;
	point.is_in_jvm = image_jit_runtime(image) == JIT_RUNTIME_JVM;
	point.binary_is_missing =
	    may_have_rules(identity) && !point.is_in_jit && !image_runtime_file(image);
	*known = (struct image_point){image, point};
	return point;
}

/* Both runs must hold some one offset. */
static struct offset_run overlap(struct offset_run a, struct offset_run b)
{
	uint64_t first = MAX(a.first, b.first);
	return (struct offset_run){first, MIN(a.first + a.size - first, b.first + b.size - first)};
}

/* Tells whether the run has code that is known by its bytes or its place, not by its rules. */
static bool has_special_code(const struct elf_file *file, const struct arch *arch, uint64_t address,
                             uint64_t size)
{
	uint64_t entry = file->entry & ~UINT64_C(1);
	struct bytes code;
	if ((entry && (entry - address < size || address - entry < ENTRY_CODE_SIZE)) ||
	    !elf_bytes_at(file, address, &code))
		return true;
	for (const struct signal_trampoline *known = arch->registers->trampolines; known && known->code;
	     known++)
		if (memmem(code.data, MIN(code.size, size + known->code_size - 1), known->code,
		           known->code_size))
			return true;
	return false;
}

/* `run` holds the offset. It is narrowed to the instructions that have the same point. */
static struct unwind_point describe(struct unwind_cache *cache, uint32_t image_id, uint64_t offset,
                                    bool is_return_address, struct offset_run *run)
{
	struct image *image = image_set_get(cache->images, image_id);
	struct unwind_point point = point_of_image(cache, image_id);
	struct offset_run alike = {offset, 1};
	point.symbol = is_return_address ? image_symbol_at_offset(image, offset - 1)
	                                 : image_symbol_around(image, offset, &alike);
	alike = overlap(alike, *run);
	*run = may_have_rules(image_identity(image)) ? (struct offset_run){offset, 1} : alike;
	if (!may_have_rules(image_identity(image)))
		return point;
	uint64_t address;
	if (!point.arch)
		return point;
	/* A call may end a segment, and a trampoline may begin one. */
	if (!image_offset_to_address(image, offset - is_return_address, &address)) {
		if (!image_offset_to_address(image, offset, &address))
			return point;
		address -= is_return_address;
	}
	struct frame_rules rules;
	if (find_rules(image, &point, address + is_return_address, is_return_address, &rules)) {
		uint32_t id = interner_add(&cache->rules, &rules, frame_rules_size(&rules));
		point.rules = (const struct frame_rules *)cache->rules.entries.items[id].data;
		find_saved_area(&point);
		if (alike.size > 1 && rules.size) {
			uint64_t shift = address - offset;
			struct offset_run row = overlap((struct offset_run){rules.first, rules.size},
			                                (struct offset_run){alike.first + shift, alike.size});
			if (!has_special_code(image_runtime_file(image), point.arch, row.first, row.size))
				*run = (struct offset_run){row.first - shift, row.size};
		}
	}
	if (point.is_in_jit)
		return point;
	point.is_outermost = is_outermost(image, &point, address);
	/* Runtimes plant the addresses of trampolines and thread starts. */
	bool is_planted = point.is_outermost || (point.rules && point.rules->is_signal_frame);
	point.follows_no_call =
	    is_return_address && !is_planted && !point.binary_is_missing &&
	    !follows_call(cache, point.arch, image_runtime_file(image), address + 1);
	if (is_return_address && begins_stack(image, &point, address + 1)) {
		point.is_outermost = true;
		/* Before Go 1.21 these have no frame, so frame pointers would skip their caller. */
		point.calls_on_side_stack = stack_entry_of(point.symbol) == ENTRY_OF_SIDE_STACK &&
		                            point.rules && point.rules->cfa.offset > point.arch->word_size;
		point.rules = NULL;
		point.saved_size = 0;
	}
	return point;
}

static const struct point_run *find_in_list(const struct unwind_cache *cache, uint64_t list,
                                            uint64_t place, uint64_t offset)
{
	uint32_t row = key_table_find_pair(&cache->lists, list, place);
	uint32_t id = row == NO_ID ? NO_ID : *key_table_values(&cache->lists, row) - 1;
	while (id != NO_ID && offset - cache->runs.items[id].first >= cache->runs.items[id].size)
		id = cache->runs.items[id].next;
	return id == NO_ID ? NULL : &cache->runs.items[id];
}

static const struct point_run *run_at(struct unwind_cache *cache, uint32_t image, uint64_t offset,
                                      bool is_return_address)
{
	struct offset_run run = {offset - offset % GRANULE, GRANULE};
	uint64_t shared[] = {(uint64_t)image << 2 | OF_GRANULE, run.first};
	uint64_t own[] = {
	    (uint64_t)image << 2 | (is_return_address ? OF_RETURN_ADDRESS : OF_INSTRUCTION), offset};
	const struct point_run *known =
	    is_return_address ? NULL : find_in_list(cache, shared[0], shared[1], offset);
	known = known ?: find_in_list(cache, own[0], own[1], offset);
	if (known)
		return known;
	struct unwind_point point = describe(cache, image, offset, is_return_address, &run);
	uint64_t *head = key_table_at(&cache->lists, run.size > 1 ? shared : own);
	vec_push(&cache->runs, (struct point_run){run.first, run.size, *head - 1, point});
	*head = cache->runs.count;
	return vec_last(&cache->runs);
}

/* A run is remembered by its granule, unless a neighbour in the granule has that place. */
const struct unwind_point *unwind_point_find(struct unwind_cache *cache,
                                             const struct mapping *mapping, uint64_t address,
                                             bool is_return_address)
{
	static const struct unwind_point unmapped;
	if (!mapping)
		return &unmapped;
	struct recent_point *recent = recent_point_of(cache, address, false);
	if (recent_point_holds(recent, mapping, address, is_return_address))
		return &recent->point;
	struct recent_point *coarse = recent_point_of(cache, address, true);
	uint64_t granule = address >> RECENT_GRANULE_BITS;
	if (!is_return_address &&
	    (coarse->is_return_address || granule < coarse->first >> RECENT_GRANULE_BITS ||
	     granule > (coarse->first + coarse->size) >> RECENT_GRANULE_BITS ||
	     coarse->mapping != mapping))
		recent = coarse;
	const struct point_run *run =
	    run_at(cache, mapping->image, address - mapping->bias, is_return_address);
	*recent = (struct recent_point){mapping, run->first + mapping->bias, run->size,
	                                is_return_address, run->point};
	return &recent->point;
}
