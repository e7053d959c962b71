/*
 * Some symbols name only a part of a function: the local labels of assembly that gives no sizes,
 * and the blocks that clang's -fbasic-block-sections calls NAME.__part.N.
 */
#include "arch/code.h"
#include "image/internal.h"

#define PART_MARK ".__part."

/* Whether the code before a label goes on into it or jumps there, and does not call it. */
static bool runs_into(const struct image *image, const struct symbol *function, uint64_t label)
{
	uint64_t from = function->start;
	struct bytes code;
	if (!image->arch || !image->runtime_file || !elf_bytes_at(image->runtime_file, from, &code))
		return false;
	struct decoder decoder = {.big_endian = image->is_big_endian, .thumb = function->is_thumb};
	bool goes_on = true, jumps = false;
	struct decoded decoded;
	for (uint64_t at = from; at < label; at += decoded.size) {
		struct bytes rest;
		if (!bytes_slice(code, at - from, code.size - (at - from), &rest) ||
		    !image->arch->code->decode(&decoder, rest, at, &decoded))
			return false;
		if (decoded.size > 1 && starts_with_zeros((struct bytes){rest.data, decoded.size}))
			return false;
		bool leads_there = decoded.reference == REFERENCE_BRANCH && decoded.target == label;
		if (leads_there && flow_is_call(decoded.flow))
			return false;
		jumps |= leads_there;
		if (!decoded.is_padding)
			goes_on =
			    decoded.conditional || decoded.flow == FLOW_NEXT || flow_is_call(decoded.flow);
	}
	return goes_on || jumps;
}

/* nasm puts the function's name before a local label's. Start-up code has names with '_'. */
static bool is_label_in(const struct image *image, const struct symbol *function,
                        const struct symbol *label)
{
	enum {
		LOOK_BACK = 4096 /* as far as the decoding goes, so that many labels take no square time */
	};
	size_t size = strlen(function->name);
	if (*label->name == '.' ||
	    (strncmp(label->name, function->name, size) == 0 && label->name[size] == '.'))
		return true;
	return *label->name != '_' && label->start - function->start < LOOK_BACK &&
	       runs_into(image, function, label->start);
}

/* Returns the length of the function's name, or 0 if this is not the name of a part. */
static size_t owner_name_size(const char *name)
{
	const char *mark = strstr(name, PART_MARK);
	return mark ? mark - name : 0;
}

static bool is_named(const struct symbol *symbol, const char *name, size_t size)
{
	return strncmp(symbol->name, name, size) == 0 && !symbol->name[size];
}

bool join_to_last_symbol(struct image *image, struct symbol *symbol, bool last_has_size)
{
	symbol_vec *list = &image->symbols.list;
	size_t owner_size = owner_name_size(symbol->name);
	symbol->is_part = owner_size;
	struct symbol *last = list->count ? vec_last(list) : NULL;
	if (!last || last->start == symbol->start || last->type == STT_OBJECT)
		return false;
	if (owner_size
	        ? !is_named(last, symbol->name, owner_size)
	        : last_has_size || last->end != symbol->start || !is_label_in(image, last, symbol))
		return false;
	last->end = MAX(last->end, symbol->end);
	return true;
}

/* A static function is looked for in the part's own file. */
static uint32_t owner_id(struct interner *owners, const char *name, size_t size, const char *file,
                         bool adds)
{
	AUTO_FREE char *key = xasprintf("%.*s/%s", (int)MIN(size, INT32_MAX), name, file ?: "");
	return adds ? interner_add_string(owners, key) : interner_find(owners, key, strlen(key));
}

void join_distant_parts(struct image *image)
{
	symbol_vec *list = &image->symbols.list;
	AUTO(interner_free) struct interner owners = {0};
	AUTO_VEC VEC(const struct symbol *) functions = {0};
	vec_each (symbol, list)
		if (symbol->type == STT_FUNC &&
		    owner_id(&owners, symbol->name, SIZE_MAX, symbol->file, true) == functions.count)
			vec_push(&functions, symbol);
	vec_each (symbol, list) {
		if (!symbol->is_part)
			continue;
		size_t size = owner_name_size(symbol->name);
		uint32_t id = owner_id(&owners, symbol->name, size, symbol->file, false);
		id = id != NO_ID ? id : owner_id(&owners, symbol->name, size, NULL, false);
		symbol->is_part = id < functions.count;
		if (!symbol->is_part)
			continue;
		symbol->name = functions.items[id]->name;
		vec_push(&image->parts, (struct sort_pair){symbol->start, functions.items[id]->start});
	}
}
