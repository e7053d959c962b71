/* A kernel's list of its symbols, in the format of /proc/kallsyms. */
#pragma once

#include "base/strbuf.h"
#include "image/symbol_table.h"

struct kallsym {
	uint64_t address;
	uint32_t name; /* an offset in the text */
	char letter;
};

/* The symbols are sorted by address, and include aliases. */
typedef VEC(struct kallsym) kallsym_vec;

struct kallsyms_module {
	char *name; /* in brackets */
	kallsym_vec symbols;
};

/* A zeroed one is empty. */
struct kallsyms {
	char *path;
	struct strbuf text; /* the names, each with its NUL */
	kallsym_vec kernel;
	VEC(struct kallsyms_module) modules;
};

/* Takes over `text`. Symbols at address 0, as an unprivileged reader sees all, are left out. */
struct error *kallsyms_parse(struct kallsyms *kallsyms, const char *path, struct strbuf text)
    MUST_CHECK;
struct error *kallsyms_read(struct kallsyms *kallsyms, const char *path) MUST_CHECK;
void kallsyms_free(struct kallsyms *kallsyms);

/* Returns the address of a symbol of the kernel itself, or 0. */
uint64_t kallsyms_address_of(const struct kallsyms *kallsyms, const char *name);

/* Returns the symbols of the module with that name in brackets, or NULL. */
const kallsym_vec *kallsyms_of_module(const struct kallsyms *kallsyms, const char *name);

/* Tells whether a symbol of that name, in the kernel or any module, starts at the address. */
bool kallsyms_has(const struct kallsyms *kallsyms, const char *name, uint64_t address);

/* Fills an empty table with the symbols, moved by `shift`, each reaching to the next. */
void kallsyms_fill_table(const struct kallsyms *kallsyms, const kallsym_vec *symbols,
                         uint64_t shift, struct symbol_table *table);

static inline bool kallsym_is_code(const struct kallsym *symbol)
{
	return (symbol->letter | 32) == 't' || (symbol->letter | 32) == 'w';
}

/* An assembler's local label, which some kernels keep. */
static inline bool is_kernel_label(const char *name)
{
	return name[0] == '$' || (name[0] == '.' && name[1] == 'L') ||
	       (name[0] == 'L' && name[1] == '0');
}
