/* The names of symbols as they are shown. */
#include "base/sort.h"
#include "image/demangle.h"
#include "image/internal.h"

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

const char *image_symbol_name(struct image *image, const struct symbol *symbol)
{
	if (!image->demangles || symbol->origin == SYMBOL_UNNAMED)
		return symbol->name;
	_Atomic(const char *) *cached = &image->shown_names[symbol - image->symbols.list.items];
	const char *shown = atomic_load_explicit(cached, memory_order_acquire);
	if (shown)
		return shown;
	AUTO_FREE char *demangled =
	    may_be_mangled(symbol->name) ? demangle_name(symbol->name, false) : NULL;
	const char *made = symbol->name;
	if (demangled) {
		LOCK_SCOPE(&image->lock);
		made = arena_strdup(&image->demangled_text, demangled);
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
	const struct symbol_alias *aliases = image->symbols.aliases.items;
	size_t count =
	    count_at_most(aliases, image->symbols.aliases.count, sizeof *aliases, symbol->start);
	return index < count && aliases[count - 1 - index].start == symbol->start
	           ? aliases[count - 1 - index].name
	           : NULL;
}
