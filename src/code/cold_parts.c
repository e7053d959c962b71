/* Pairs functions with the parts that the compiler moved away, by their names. */
#include "base/interner.h"
#include "base/text.h"
#include "code/function.h"
#include "image/files.h"

/* The size of the name before ".cold" or ".cold.N"; 0 if it has neither ending. */
static size_t warm_name_size(const char *name)
{
	const char *mark = strstr(name, ".cold");
	if (!mark)
		return 0;
	const char *rest = mark + strlen(".cold");
	return rest[strspn(rest, ".0123456789")] ? 0 : (size_t)(mark - name);
}

bool symbol_is_named_cold(const struct symbol *symbol)
{
	return symbol && warm_name_size(symbol->name);
}

/* Static functions of several files may share a name. */
static bool is_cold_part_of(const struct symbol *cold, const struct symbol *warm, size_t warm_size)
{
	return strncmp(cold->name, warm->name, warm_size) == 0 && !warm->name[warm_size] &&
	       warm_name_size(cold->name) == warm_size &&
	       (!cold->file || !warm->file || text_equal(cold->file, warm->file));
}

static bool jumps_into(struct image *image, const struct symbol *from, const struct symbol *to)
{
	AUTO(function_free) struct function function;
	struct error *error = function_locate(&function, image, from);
	if (error) {
		error_free(error);
		return false;
	}
	function_decode(&function);
	vec_each (instruction, &function.instructions)
		if (instruction->decoded.flow == FLOW_JUMP && instruction->target.symbol == to)
			return true;
	return false;
}

/* Where the names leave a choice, a jump between the two decides. */
static const struct symbol *find_other_part(struct image *image, const struct symbol *own,
                                            size_t warm_size, bool own_is_cold)
{
	const struct symbol *symbols;
	size_t count = image_symbols(image, &symbols), rivals = 0;
	AUTO_VEC VEC(const struct symbol *) candidates = {0};
	for (size_t i = 0; i < count; i++) {
		const struct symbol *other = &symbols[i];
		if (strncmp(other->name, own->name, warm_size) != 0 || other == own)
			continue;
		if (own_is_cold ? is_cold_part_of(own, other, warm_size)
		                : is_cold_part_of(other, own, warm_size))
			vec_push(&candidates, other);
		rivals += text_equal(other->name, own->name);
	}
	if (candidates.count == 1 && !rivals)
		return candidates.items[0];
	vec_each (other, &candidates)
		if (jumps_into(image, own, *other) || jumps_into(image, *other, own))
			return *other;
	return NULL;
}

static void *list_split_names(struct image *image)
{
	struct interner *names = NEW(struct interner);
	const struct symbol *symbols;
	size_t count = image_symbols(image, &symbols);
	for (size_t i = 0; i < count; i++) {
		size_t size = warm_name_size(symbols[i].name);
		if (size)
			interner_add(names, symbols[i].name, size);
	}
	return names;
}

static void free_split_names(void *names)
{
	interner_free(names);
	free(names);
}

const struct symbol *symbol_cold_part(struct image *image, const struct symbol *symbol)
{
	const struct interner *split =
	    image_slot(image, IMAGE_SLOT_CODE, list_split_names, free_split_names);
	size_t size = strlen(symbol->name);
	if (interner_find(split, symbol->name, size) == NO_ID)
		return NULL;
	return find_other_part(image, symbol, size, false);
}

const struct symbol *symbol_warm_part(struct image *image, const struct symbol *cold)
{
	size_t size = warm_name_size(cold->name);
	const struct symbol *warm = size ? find_other_part(image, cold, size, true) : NULL;
	return warm && symbol_cold_part(image, warm) == cold ? warm : NULL;
}

void function_join_cold(struct function *function, const struct symbol *cold)
{
	struct function part;
	struct error *error = function_locate(&part, function->image, cold);
	if (!error) {
		function->cold = cold;
		function->cold_bytes = part.bytes;
	}
	error_free(error);
}
