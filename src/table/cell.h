/* One typed value of a table or a listing, and how it reads as text. */
#pragma once

#include "base/strbuf.h"

/* A share above this is coloured, and has its source line named. */
#define NOTABLE_PERCENT 0.5
#define HOT_PERCENT 5.0

/* How a piece of text stands out. Each front end has its own colours for these. */
enum look {
	LOOK_PLAIN,
	LOOK_STRONG,
	LOOK_FAINT,
	LOOK_HOT,
	LOOK_WARM,
	LOOK_ADDRESS,
	LOOK_STRUCTURE,
	LOOK_COUNT,
};

static inline enum look look_of_share(double percent)
{
	return percent >= HOT_PERCENT ? LOOK_HOT : percent > NOTABLE_PERCENT ? LOOK_WARM : LOOK_PLAIN;
}

/* The escape that starts a look in printed text, or NULL for a plain one. LOOK_END ends it. */
const char *look_escape(enum look look);
#define LOOK_END "\033[m"

enum cell_type {
	CELL_BLANK,   /* JSON leaves the member out */
	CELL_UNKNOWN, /* null in JSON */
	CELL_TEXT,
	CELL_BOOL, /* only JSON shows it */
	CELL_COUNT,
	CELL_INTEGER,
	CELL_ADDRESS,
	CELL_REAL,
	CELL_PERCENT, /* from 0 to 100 */
};

enum {
	ALL_DECIMALS = UINT8_MAX
};

/* A zeroed cell is blank. */
struct cell {
	uint8_t type, look;
	uint8_t decimals;      /* that text shows of a real number or a percentage */
	uint8_t json_decimals; /* that JSON shows at most: 0 for the usual six, or ALL_DECIMALS */
	uint16_t least_width;  /* of a column that is fitted to this cell */
	union {
		uint64_t count, address;
		int64_t integer;
		double real;
	};
	/* The untrusted value of CELL_TEXT. Text shows it in place of any other value, as "1.2K". */
	const char *text;
};

static inline struct cell cell_unknown(const char *placeholder)
{
	return (struct cell){CELL_UNKNOWN, .text = placeholder};
}

/* The cell is unknown if `text` is NULL. */
static inline struct cell cell_text(const char *text)
{
	return (struct cell){text ? CELL_TEXT : CELL_UNKNOWN, .text = text};
}

static inline struct cell cell_bool(bool value)
{
	return (struct cell){CELL_BOOL, .count = value};
}

static inline struct cell cell_count(uint64_t count)
{
	return (struct cell){CELL_COUNT, .count = count};
}

static inline struct cell cell_integer(int64_t integer)
{
	return (struct cell){CELL_INTEGER, .integer = integer};
}

static inline struct cell cell_address(uint64_t address)
{
	return (struct cell){CELL_ADDRESS, .address = address};
}

static inline struct cell cell_real(double real, uint8_t decimals)
{
	return (struct cell){CELL_REAL, .decimals = decimals, .real = real};
}

static inline struct cell cell_percent(double percent, uint8_t decimals)
{
	return (struct cell){CELL_PERCENT, .decimals = decimals, .real = percent};
}

/* A percentage that is coloured by its size. */
static inline struct cell cell_share(double percent)
{
	return (struct cell){CELL_PERCENT, look_of_share(percent), 2, .real = percent};
}

static inline struct cell cell_with_look(struct cell cell, enum look look)
{
	cell.look = look;
	return cell;
}

/* The cell keeps its value for JSON, and reads as what `text` holds. */
static inline struct cell cell_reading_as(struct cell cell, struct strbuf *text)
{
	cell.text = strbuf_string(text);
	return cell;
}

/* Appends the cell so that a terminal can show it, with no padding. */
void cell_format(const struct cell *cell, struct strbuf *text);

/* Appends the cell right-aligned in `width` columns, which its colour covers too. */
void cell_put(struct cell cell, int width, bool color, struct strbuf *text);
