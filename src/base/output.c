#include "base/output.h"

#include "base/file.h"

struct error *output_write(struct output *output, struct strbuf *text)
{
	if (output->rewrite)
		output->rewrite(output->rewrite_context, text);
	size_t size = text->size;
	text->size = 0;
	if (!size)
		return NULL;
	if (output->capture) {
		strbuf_add(output->capture, text->data, size);
		return NULL;
	}
	if (output->before_first_write) {
		output->before_first_write(output);
		output->before_first_write = NULL;
	}
	return write_all(output->fd, output->name, text->data, size);
}
