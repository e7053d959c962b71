/*
 * Writes compact JSON onto a strbuf, which the caller may drain at any point. Every function takes
 * the member's name first: plain ASCII inside an object, NULL inside an array or at the top.
 *
 * Strings are valid UTF-8 whatever they are given, and hold no '<', '>', '&' or control character,
 * so the text is safe in a terminal and in an HTML script element. A byte that is not UTF-8 becomes
 * the four characters \xNN, and so does a backslash that would read as the start of such a group.
 * Replacing each \xNN by its byte therefore gives the original back.
 */
#pragma once

#include "base/strbuf.h"

/* Start with {.out = &text}. A piece that will follow other values starts with `.follows` set. */
struct json {
	struct strbuf *out;
	bool follows; /* the next value needs a comma */
};

void json_object(struct json *json, const char *name);
void json_end_object(struct json *json);
void json_array(struct json *json, const char *name);
void json_end_array(struct json *json);

/* Names the next value, which then takes NULL, for a name that comes from input. */
void json_name(struct json *json, const char *untrusted);

/* A NULL text is written as null. */
void json_string(struct json *json, const char *name, const char *text);
void json_bytes(struct json *json, const char *name, const char *data, size_t size);

void json_unsigned(struct json *json, const char *name, uint64_t value);
void json_signed(struct json *json, const char *name, int64_t value);
void json_bool(struct json *json, const char *name, bool value);
void json_null(struct json *json, const char *name);

/* Writes a string such as "0x1f", since many readers round numbers above 2^53. */
void json_address(struct json *json, const char *name, uint64_t value);

/* Reads back as the same double. Infinity and NaN are written as null. */
void json_double(struct json *json, const char *name, double value);

/* Rounds to at most `decimals` (0 to 9) digits, which is shorter and much quicker. */
void json_rounded(struct json *json, const char *name, double value, unsigned decimals);

/* Puts the next value, which must follow, on a line of its own. */
void json_new_line(struct json *json);
