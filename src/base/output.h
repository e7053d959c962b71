/* An output takes a command's text, which is built in a strbuf and written in large pieces. */
#pragma once

#include "base/error.h"
#include "base/strbuf.h"

struct output {
	int fd;
	const char *name;
	bool color;
	struct strbuf *capture; /* if set, text is appended here instead */
	/* May change each text just before it is written, and so sees all texts in order. */
	void (*rewrite)(void *context, struct strbuf *text);
	void *rewrite_context;
	/* Called before the first write, to end the progress line and start a pager. May be NULL. */
	void (*before_first_write)(struct output *output);
};

/* Writes the text and empties it. A closed pipe gives an error whose errnum is EPIPE. */
struct error *output_write(struct output *output, struct strbuf *text) MUST_CHECK;

/* Writes the text only once there is enough of it to be worth a system call. */
static inline MUST_CHECK struct error *output_drain(struct output *output, struct strbuf *text)
{
	return text->size >= 1 << 16 ? output_write(output, text) : NULL;
}
