/*
 * The data types of an image's debug information, and the field at an offset in one. Thread-safe;
 * results live as long as the image set. Qualifiers such as const are dropped.
 */
#pragma once

#include "base/strbuf.h"
#include "image/image.h"

enum type_kind {
	TYPE_UNKNOWN, /* void, a function, a type that is only declared, or one that cannot be read */
	TYPE_SCALAR,  /* a number, an enumeration, or anything else with no parts */
	TYPE_POINTER, /* or a reference */
	TYPE_ARRAY,
	TYPE_STRUCT, /* or a class */
	TYPE_UNION,
};

struct data_member {
	const char *name; /* NULL for a base class, and for an anonymous struct or union */
	const struct data_type *type;
	uint64_t offset, size; /* in bytes; of a bit field, those that hold its bits */
	uint32_t bit_size;     /* 0 unless it is a bit field */
	uint8_t first_bit;     /* in the first byte; from the top on big-endian machines */
	bool is_base_class;    /* virtual bases have no fixed place, and are not listed */
};

/*
 * Each unit has its own copy of a type, so compare identities, not pointers. A typedef is a
 * copy of what it stands for, under its own name.
 */
struct data_type {
	enum type_kind kind;
	const char *name; /* "struct board", "size_t", "char *", "int[4]", "class ns::queue<int>" */
	uint64_t size;    /* 0 if unknown */
	uint64_t members_hash; /* of their names and places, or of its elements' */

	const struct data_type *element; /* of an array */
	uint64_t element_count;          /* 0 if open-ended */

	const struct data_member *members; /* of a struct or union, by offset */
	size_t member_count;
};

/* The result is equal for types of one name, size and layout. */
uint64_t data_type_identity(const struct data_type *type);

/* The struct, class or union with that tag; NULL if there is none, or several that differ. */
const struct data_type *image_type_named(struct image *image, const char *name);

/* The innermost part of an object that can be told to hold a byte. */
struct data_field {
	const struct data_type *type; /* NULL if several fields share the byte */
	uint64_t offset, size;        /* in the whole object; the next field is at or after the end */
	bool is_bit_field;
};

/*
 * Appends the way from an object to the byte at `offset`, such as "[3].lock"; nothing for a scalar.
 * The way ends at a named union whose members overlap there. Bit fields in one byte and the members
 * of an anonymous union are all given: "{.ready|.busy}". False, with nothing appended, for padding
 * and outside the type. `path` may be NULL.
 */
bool data_type_field_at(const struct data_type *type, uint64_t offset, struct data_field *field,
                        struct strbuf *path);

/* Tells whether the byte at `offset` is in an array: the object, or a member at any depth. */
bool data_type_has_array_at(const struct data_type *type, uint64_t offset);

/* Returns the target type of the pointer at `offset` in the type, or NULL if none starts there. */
const struct data_type *data_type_pointee_at(const struct data_type *type, uint64_t offset);
