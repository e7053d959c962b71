/* The names of symbols as they are shown. */
#include "image/demangle.h"
#include "image/folded_code.h"
#include "image/internal.h"

enum {
	MOST_FOLDED_NAMES = 16 /* a linker folds thousands of trivial functions into one */
};

const char *image_demangle(struct image *image, const char *name)
{
	image_load(image);
	if (!image->demangles || !may_be_mangled(name))
		return name;
	uint64_t key = (uintptr_t)name;
	const char *shown = NULL;
	pthread_mutex_lock(&image->lock);
	uint32_t id = key_table_find(&image->demangled, &key);
	if (id != NO_ID)
		memcpy(&shown, key_table_values(&image->demangled, id), sizeof shown);
	pthread_mutex_unlock(&image->lock);
	if (shown)
		return shown;

	AUTO_FREE char *demangled = demangle_name(name, false);
	LOCK_SCOPE(&image->lock);
	uint64_t *cached = key_table_at(&image->demangled, &key);
	memcpy(&shown, cached, sizeof shown);
	if (!shown)
		shown = demangled ? arena_strdup(&image->demangled_text, demangled) : name;
	memcpy(cached, &shown, sizeof shown);
	return shown;
}

/* For the caller to free; NULL if the code is not folded. */
static char *join_folded_names(struct image *image, const struct symbol *symbol)
{
	AUTO(interner_free) struct interner names = {0};
	AUTO(strbuf_free) struct strbuf text = {0};
	const char *name;
	size_t left_out = 0;
	for (size_t i = 0; (name = image_folded_name(image, symbol, i)); i++) {
		size_t listed = names.entries.count;
		if (listed == MOST_FOLDED_NAMES)
			left_out++;
		else if (interner_add_string(&names, image_demangle(image, name)) == listed)
			strbuf_printf(&text, "%s%s", listed ? " or " : "", interner_string(&names, listed));
	}
	if (left_out)
		strbuf_printf(&text, " or %zu more", left_out);
	return text.size ? strbuf_take(&text) : NULL;
}

const char *image_symbol_name(struct image *image, const struct symbol *symbol)
{
	if ((!image->demangles && !symbol->has_twin) || symbol->origin == SYMBOL_UNNAMED)
		return symbol->name;
	_Atomic(const char *) *cached = &image->shown_names[symbol - image->symbols.list.items];
	const char *shown = atomic_load_explicit(cached, memory_order_acquire);
	if (shown)
		return shown;
	AUTO_FREE char *text = symbol->has_twin ? join_folded_names(image, symbol) : NULL;
	if (!text && image->demangles)
		text = demangle_name(symbol->name, false);
	const char *made = symbol->name;
	if (text) {
		LOCK_SCOPE(&image->lock);
		made = arena_strdup(&image->demangled_text, text);
	}
	return atomic_compare_exchange_strong(cached, &shown, made) ? made : shown;
}

char *symbol_full_name(const struct symbol *symbol)
{
	char *name = demangle_name(symbol->name, true);
	return name ? name : xstrdup(symbol->name);
}

const char *image_symbol_alias(struct image *image, const struct symbol *symbol, size_t index)
{
	const struct symbol_alias *alias = symbol_table_alias(&image->symbols, symbol, index);
	return alias ? alias->name : NULL;
}
