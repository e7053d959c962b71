#include "image/folded_code.h"

#include "image/common_name.h"
#include "image/demangle.h"
#include "image/dwarf/functions.h"
#include "image/internal.h"

struct folded_code {
	const char **names; /* sorted */
	size_t count;
};

struct folding {
	bool linker_may_fold;
	pthread_mutex_t lock;
	struct key_table known; /* from a symbol to its struct folded_code */
	struct arena storage;
};

static bool section_holds(const struct elf_file *file, const char *name, const char *text)
{
	struct elf_section *section = file ? elf_section_named(file, name) : NULL;
	struct bytes bytes = {0};
	if (section)
		error_free(elf_section_bytes(file, section, &bytes));
	return bytes.size && memmem(bytes.data, bytes.size, text, strlen(text));
}

/* GNU ld cannot fold, and is the only linker that does not sign its work. */
static bool is_by_folding_linker(const struct elf_file *file)
{
	return section_holds(file, ".note.gnu.gold-version", "gold") ||
	       section_holds(file, ".comment", "LLD ") || section_holds(file, ".comment", "mold ");
}

static void *make_folding(struct image *image)
{
	struct folding *folding = NEW(struct folding);
	folding->linker_may_fold =
	    is_by_folding_linker(image_runtime_file(image)) || is_by_folding_linker(image->symbol_file);
	folding->known = KEY_TABLE(1, 1);
	return folding;
}

static void free_folding(void *state)
{
	struct folding *folding = state;
	key_table_free(&folding->known);
	arena_free(&folding->storage);
	free(folding);
}

/* A C++ or Rust name says whose it is. Allocators make the operators aliases of malloc and free. */
static bool speaks_for_itself(const char *name)
{
	static const char *const aliased[] = {"_Znw", "_Zna", "_Zdl", "_Zda"};
	for (size_t i = 0; i < ARRAY_COUNT(aliased); i++)
		if (text_starts_with(name, aliased[i]))
			return false;
	return name[0] == '_' && may_be_mangled(name);
}

/* Versions, thunks, transaction clones and the compiler's local aliases. */
static bool is_made_as_alias(const char *name)
{
	return strchr(name, '@') || text_starts_with(name, "_ZT") || text_starts_with(name, "_ZGT") ||
	       strstr(name, ".localalias") || text_ends_with(name, "$local");
}

/* The way of libraries: "__libc_malloc" for "malloc", or a weak name for a strong one. */
static bool looks_like_alias(const struct symbol_alias *candidate)
{
	return !speaks_for_itself(candidate->name) &&
	       (candidate->name[0] == '_' || candidate->binding == STB_WEAK);
}

typedef VEC(struct symbol_alias) candidate_vec;

static int compare_candidates(const void *a, const void *b)
{
	return strcmp(((const struct symbol_alias *)a)->name, ((const struct symbol_alias *)b)->name);
}

/* One for each signature, since the variants of a constructor are one function. */
static void list_candidates(struct image *image, const struct symbol *symbol, bool takes_any,
                            candidate_vec *candidates)
{
	vec_push(candidates, (struct symbol_alias){symbol->start, symbol->name, symbol->end,
	                                           symbol->binding, symbol->type});
	const struct symbol_alias *alias;
	for (size_t i = 0; (alias = symbol_table_alias(&image->symbols, symbol, i)); i++)
		if (alias->type == STT_FUNC && alias->end == symbol->end)
			vec_push(candidates, *alias);
	vec_sort(candidates, compare_candidates);
	AUTO(interner_free) struct interner signatures = {0};
	size_t kept = 0;
	vec_each (candidate, candidates) {
		if (is_made_as_alias(candidate->name) || (!takes_any && looks_like_alias(candidate)))
			continue;
		AUTO_FREE char *signature = common_function_signature(candidate->name);
		if (interner_add_string(&signatures, signature) == kept)
			candidates->items[kept++] = *candidate;
	}
	candidates->count = kept;
}

/* "fopen64" beside "fopen", "je_malloc" beside "malloc". */
static bool extends_another(const char *name, const candidate_vec *candidates)
{
	enum {
		MOST_ALIASES = 32
	};
	for (size_t i = 0; candidates->count <= MOST_ALIASES && i < candidates->count; i++) {
		const char *other = candidates->items[i].name;
		if (other != name &&
		    (text_ends_with(name, other) ||
		     (text_starts_with(name, other) && text_equal(name + strlen(other), "64"))))
			return true;
	}
	return false;
}

/* Without debug information. The compiler leaves each global function an address of its own. */
static bool seems_a_function(const struct symbol_alias *candidate, const candidate_vec *candidates,
                             bool linker_may_fold)
{
	if (looks_like_alias(candidate) || extends_another(candidate->name, candidates))
		return false;
	size_t globals = 0;
	for (size_t i = 0; !linker_may_fold && i < candidates->count && globals < 2; i++)
		globals += candidates->items[i].binding != STB_LOCAL;
	return globals < 2;
}

/* A function has a definition in the debug information, and an alias has none. */
static void find_functions(struct image *image, const struct symbol *symbol, bool linker_may_fold,
                           string_vec *names)
{
	AUTO_VEC candidate_vec candidates = {0};
	list_candidates(image, symbol, linker_may_fold, &candidates);
	if (candidates.count < 2)
		return;
	vec_each (candidate, &candidates) {
		const char *name = candidate->name;
		bool is_function = speaks_for_itself(name);
		if (!is_function && !image_has_debug_info_in(image, symbol->start, symbol->end))
			is_function = seems_a_function(candidate, &candidates, linker_may_fold);
		else if (!is_function)
			is_function = debug_definition_near(image, symbol->start, name) != NOT_DEFINED ||
			              (linker_may_fold && debug_defines_anywhere(image, name));
		if (is_function)
			vec_push(names, name);
	}
}

static const struct folded_code *recall(struct folding *folding, const struct symbol *symbol)
{
	uint32_t id = key_table_find(&folding->known, &(uint64_t){(uintptr_t)symbol});
	return id == NO_ID ? NULL : (const void *)(uintptr_t)*key_table_values(&folding->known, id);
}

static struct folding *folding_of(struct image *image)
{
	return image_slot(image, IMAGE_SLOT_FOLDING, make_folding, free_folding);
}

/* Returns NULL unless it is several functions. */
static const struct folded_code *folded_code_of(struct image *image, const struct symbol *symbol)
{
	if (!symbol->has_twin || image->identity.kind != IMAGE_FILE)
		return NULL;
	struct folding *folding = folding_of(image);
	pthread_mutex_lock(&folding->lock);
	const struct folded_code *code = recall(folding, symbol);
	pthread_mutex_unlock(&folding->lock);
	if (!code) {
		AUTO_VEC string_vec names = {0};
		find_functions(image, symbol, folding->linker_may_fold, &names);
		LOCK_SCOPE(&folding->lock);
		struct folded_code *made = ARENA_NEW(&folding->storage, struct folded_code);
		made->count = names.count > 1 ? names.count : 0;
		if (made->count)
			made->names = arena_copy(&folding->storage, names.items, names.count * sizeof(char *));
		*key_table_at(&folding->known, &(uint64_t){(uintptr_t)symbol}) = (uintptr_t)made;
		code = made;
	}
	return code->count ? code : NULL;
}

const char *image_folded_name(struct image *image, const struct symbol *symbol, size_t index)
{
	const struct folded_code *code = folded_code_of(image, symbol);
	return code && index < code->count ? code->names[index] : NULL;
}

/* When the compiler folds, it describes each call as one of the function that it kept. */
static bool is_folded_by_compiler(struct image *image, const struct symbol *symbol,
                                  const struct folded_code *code)
{
	for (size_t i = 0; i < code->count; i++)
		if (debug_definition_near(image, symbol->start, code->names[i]) == DEFINED_WITHOUT_CODE)
			return true;
	return !folding_of(image)->linker_may_fold;
}

uint32_t image_folded_callee(struct image *image, const struct symbol *symbol,
                             struct calling_code caller)
{
	const struct folded_code *code = folded_code_of(image, symbol);
	/* A caller that is itself folded has the calls of only one of its functions. */
	const struct symbol *calling = code ? image_symbol_at(caller.image, caller.start) : NULL;
	if (!calling || folded_code_of(caller.image, calling))
		return 0;
	const struct call_site *sites;
	size_t count = debug_call_sites(caller.image, caller.start, caller.end, &sites);
	for (size_t site = 0; site < count; site++)
		for (size_t i = 0; i < code->count; i++)
			if (is_symbol_of(code->names[i], sites[site].callee))
				return is_folded_by_compiler(image, symbol, code) ? 0 : i + 1;
	return 0;
}
