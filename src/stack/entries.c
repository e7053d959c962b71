#include "stack/entries.h"

#include "base/text.h"

static const struct entry {
	const char *name;
	enum stack_entry kind;
} entries[] = {
    {"_start", ENTRY_OF_THREAD},
    {"_dl_start_user", ENTRY_OF_THREAD},
    {"clone", ENTRY_OF_THREAD},
    {"__clone", ENTRY_OF_THREAD},
    {"clone3", ENTRY_OF_THREAD},
    {"__clone3", ENTRY_OF_THREAD},
    {"thread_start", ENTRY_OF_THREAD},
    {"__thread_start", ENTRY_OF_THREAD},
    {"start_thread", ENTRY_OF_THREAD},
    {"__libc_start_main", ENTRY_OF_THREAD},
    {"__libc_start_call_main", ENTRY_OF_THREAD},
    {"__start_context", ENTRY_OF_NEW_STACK},
    {"__startcontext", ENTRY_OF_NEW_STACK},
    {"runtime.goexit", ENTRY_OF_NEW_STACK},
    {"runtime.rt0_go", ENTRY_OF_NEW_STACK},
    {"runtime.mstart", ENTRY_OF_NEW_STACK},
    {"runtime.clone", ENTRY_OF_NEW_STACK},
    {"runtime.mcall", ENTRY_OF_NEW_STACK},
    {"runtime.morestack", ENTRY_OF_NEW_STACK},
    {"runtime.systemstack", ENTRY_OF_SIDE_STACK},
    {"runtime.asmcgocall", ENTRY_OF_SIDE_STACK},
    {"runtime.cgocallback", ENTRY_OF_NEW_STACK},
};

enum stack_entry stack_entry_of(const struct symbol *symbol)
{
	if (!symbol)
		return ENTRY_NONE;
	for (const struct entry *entry = entries; entry < entries + ARRAY_COUNT(entries); entry++) {
		if (*symbol->name != *entry->name || !text_starts_with(symbol->name, entry->name))
			continue;
		/* Go's linker marks the functions that are written in assembly. */
		const char *rest = symbol->name + strlen(entry->name);
		if (!*rest || text_equal(rest, ".abi0"))
			return entry->kind;
	}
	/* Many libraries carry a copy of Boost's, under a prefix of their own. */
	return text_ends_with(symbol->name, "make_fcontext") ? ENTRY_OF_NEW_STACK : ENTRY_NONE;
}
