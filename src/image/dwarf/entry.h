/* Debugging information entries: reading one, following its references, and walking a tree. */
#pragma once

#include "image/dwarf/unit.h"

struct entry {
	struct dwarf_unit *unit;
	uint64_t offset; /* in the unit */
	uint32_t tag;
	unsigned count;
	struct attribute attributes[MAX_ATTRIBUTES];
};

/* Returns false if no entry can be read there, which is reported. */
bool entry_read(struct dwarf_unit *unit, uint64_t offset, struct entry *entry);

/* Reads an entry of a unit that has its abbreviations already. */
bool entry_read_opened(struct dwarf_unit *unit, uint64_t offset, struct entry *entry);

/* Returns NULL if the entry has no attribute of that name. */
static inline const struct attribute *entry_attribute(const struct entry *entry, unsigned name)
{
	for (unsigned i = 0; i < entry->count; i++)
		if (entry->attributes[i].name == name)
			return &entry->attributes[i];
	return NULL;
}

static inline uint64_t entry_number(const struct entry *entry, unsigned name, uint64_t absent)
{
	const struct attribute *attribute = entry_attribute(entry, name);
	return attribute ? attribute->number : absent;
}

static inline const char *entry_string(const struct entry *entry, unsigned name)
{
	const struct attribute *attribute = entry_attribute(entry, name);
	return attribute ? unit_string(entry->unit, attribute) : NULL;
}

/* Returns false if the attribute is absent or is no address. */
bool entry_address(const struct entry *entry, unsigned name, uint64_t *address);

/* A reference says where an entry is. */
struct entry_ref {
	struct dwarf_unit *unit; /* NULL for nowhere */
	uint64_t offset;
};

static inline struct entry_ref entry_ref(const struct entry *entry)
{
	return (struct entry_ref){entry->unit, entry->offset};
}

/* Follows a reference into this unit, another one, a type unit or the alt file. */
struct entry_ref entry_reference(const struct entry *entry, unsigned name);

/* Returns false for an empty reference. */
static inline bool entry_read_at(struct entry_ref ref, struct entry *entry)
{
	return ref.unit && entry_read(ref.unit, ref.offset, entry);
}

/* This is what an entry says of itself or takes from its abstract origin or declaration. */
struct declaration {
	const char *name, *linkage_name; /* may be NULL */
	struct entry_ref type;
	struct entry_ref first;       /* the end of the chain, which stands in its namespace or class */
	struct dwarf_unit *file_unit; /* whose file table `file` is an index of; NULL if not known */
	uint64_t file;
	uint32_t line;
};

struct declaration entry_declaration(struct entry_ref ref);

/* Visits an entry and all below it in order, reading only the attributes that are asked for. */
struct walk {
	struct dwarf_unit *unit;
	struct cursor cursor;
	const struct abbreviation *abbreviation;
	uint64_t offset;
	uint32_t tag;
	int depth; /* 0 for the first entry */
	bool values_read;
};

struct walk walk_from(struct entry_ref ref);
struct walk walk_unit(struct dwarf_unit *unit);

/* Returns false at the end of the tree, and at damage, which is reported. */
bool walk_next(struct walk *walk);

/* Reads the entry that the walk is at, at most once. False at damage. */
bool walk_read(struct walk *walk, struct entry *entry);

/* Moves to the next child of the first entry, and reads it. */
bool walk_next_child(struct walk *walk, struct entry *child);
