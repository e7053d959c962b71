#include "base/json.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>

static void begin_value(struct json *json, const char *name)
{
	if (json->follows)
		strbuf_putc(json->out, ',');
	json->follows = true;
	if (name) {
		strbuf_putc(json->out, '"');
		strbuf_puts(json->out, name);
		strbuf_add(json->out, "\":", 2);
	}
}

static void open_container(struct json *json, const char *name, char bracket)
{
	begin_value(json, name);
	strbuf_putc(json->out, bracket);
	json->follows = false;
}

static void close_container(struct json *json, char bracket)
{
	strbuf_putc(json->out, bracket);
	json->follows = true;
}

void json_object(struct json *json, const char *name)
{
	open_container(json, name, '{');
}

void json_end_object(struct json *json)
{
	close_container(json, '}');
}

void json_array(struct json *json, const char *name)
{
	open_container(json, name, '[');
}

void json_end_array(struct json *json)
{
	close_container(json, ']');
}

void json_new_line(struct json *json)
{
	strbuf_puts(json->out, json->follows ? ",\n" : "\n");
	json->follows = false;
}

void json_name(struct json *json, const char *untrusted)
{
	json_string(json, NULL, untrusted);
	strbuf_putc(json->out, ':');
	json->follows = false;
}

static bool is_plain(uint8_t byte)
{
	return byte >= ' ' && byte < 0x7f && byte != '"' && byte != '\\' && byte != '<' &&
	       byte != '>' && byte != '&';
}

static bool is_lower_hex(char digit)
{
	return (digit >= '0' && digit <= '9') || (digit >= 'a' && digit <= 'f');
}

static bool reads_as_byte_group(const char *data, size_t size)
{
	return size >= 4 && data[0] == '\\' && data[1] == 'x' && is_lower_hex(data[2]) &&
	       is_lower_hex(data[3]);
}

static void add_code_point(struct strbuf *out, unsigned code)
{
	strbuf_puts(out, "\\u");
	strbuf_hex(out, code, 4, '0');
}

/* Writes the character or stray byte at `data`, and returns its size. */
static unsigned add_special(struct strbuf *out, const char *data, size_t size)
{
	const uint8_t *bytes = (const uint8_t *)data;
	unsigned length = utf8_character_size(data, size);
	if (!length || reads_as_byte_group(data, size)) {
		strbuf_puts(out, "\\\\x");
		strbuf_hex(out, bytes[0], 2, '0');
		return 1;
	}
	if (bytes[0] == '"' || bytes[0] == '\\')
		strbuf_add(out, (char[]){'\\', data[0]}, 2);
	else if (bytes[0] == '\t' || bytes[0] == '\n')
		strbuf_puts(out, bytes[0] == '\t' ? "\\t" : "\\n");
	else if (length == 1)
		add_code_point(out, bytes[0]);
	else if (bytes[0] == 0xc2 && bytes[1] < 0xa0) /* controls, which a terminal obeys */
		add_code_point(out, bytes[1]);
	else if (bytes[0] == 0xe2 && bytes[1] == 0x80 && (bytes[2] | 1) == 0xa9) /* line ends */
		add_code_point(out, 0x2028 + (bytes[2] & 1));
	else
		strbuf_add(out, data, length);
	return length;
}

void json_bytes(struct json *json, const char *name, const char *data, size_t size)
{
	begin_value(json, name);
	strbuf_putc(json->out, '"');
	for (size_t at = 0; at < size;) {
		size_t first = at;
		while (at < size && is_plain(data[at]))
			at++;
		strbuf_add(json->out, data + first, at - first);
		if (at < size)
			at += add_special(json->out, data + at, size - at);
	}
	strbuf_putc(json->out, '"');
}

void json_string(struct json *json, const char *name, const char *text)
{
	if (text)
		json_bytes(json, name, text, strlen(text));
	else
		json_null(json, name);
}

void json_unsigned(struct json *json, const char *name, uint64_t value)
{
	begin_value(json, name);
	strbuf_decimal(json->out, value, 0, ' ');
}

void json_signed(struct json *json, const char *name, int64_t value)
{
	begin_value(json, name);
	strbuf_repeat(json->out, '-', value < 0);
	strbuf_decimal(json->out, value < 0 ? -(uint64_t)value : (uint64_t)value, 0, ' ');
}

void json_bool(struct json *json, const char *name, bool value)
{
	begin_value(json, name);
	strbuf_puts(json->out, value ? "true" : "false");
}

void json_null(struct json *json, const char *name)
{
	begin_value(json, name);
	strbuf_puts(json->out, "null");
}

void json_address(struct json *json, const char *name, uint64_t value)
{
	begin_value(json, name);
	strbuf_puts(json->out, "\"0x");
	strbuf_hex(json->out, value, 0, '0');
	strbuf_putc(json->out, '"');
}

void json_double(struct json *json, const char *name, double value)
{
	char digits[32] = "null";
	if (isfinite(value)) {
		snprintf(digits, sizeof digits, "%.15g", value);
		if (strtod(digits, NULL) != value)
			snprintf(digits, sizeof digits, "%.17g", value);
	}
	begin_value(json, name);
	strbuf_puts(json->out, digits);
}

void json_rounded(struct json *json, const char *name, double value, unsigned decimals)
{
	uint64_t scale = 1;
	for (unsigned i = 0; i < decimals; i++)
		scale *= 10;
	double scaled = fabs(value) * (double)scale + 0.5;
	if (!(scaled < 0x1p53)) {
		json_double(json, name, value);
		return;
	}
	uint64_t units = (uint64_t)scaled, fraction = units % scale;
	begin_value(json, name);
	strbuf_repeat(json->out, '-', value < 0 && units);
	strbuf_decimal(json->out, units / scale, 0, ' ');
	if (!fraction)
		return;
	for (; fraction % 10 == 0; fraction /= 10)
		decimals--;
	strbuf_putc(json->out, '.');
	strbuf_decimal(json->out, fraction, (int)decimals, '0');
}
