/*
 * Function names in lines that are formatted in parallel. Whether a name grows depends on the lines
 * before it, so a worker leaves a ticket for a new function, which is replaced as it is written.
 */
#include "base/text.h"
#include "commands/script/printer.h"

#define TICKET_MARK '\1' /* stands before and after a ticket's number */

bool add_function_name(const struct script *script, struct function_ref function,
                       enum name_scope scope, struct strbuf *text)
{
	uint32_t ticket;
	const char *name = name_stream_find(script->names, function,
	                                    script->options->plain_names ? NAME_PLAIN : scope, &ticket);
	if (ticket != NO_ID && !script->is_serial) {
		strbuf_putc(text, TICKET_MARK);
		strbuf_decimal(text, ticket, 0, ' ');
		strbuf_putc(text, TICKET_MARK);
		return false;
	}
	strbuf_puts_visible(text, ticket != NO_ID ? name_stream_settle(script->names, ticket) : name ?: "[unknown]");
	return true;
}

bool take_ticket_flag(struct strbuf *text)
{
	bool is_flagged = text->size && text->data[text->size - 1] == TICKET_MARK;
	text->size -= is_flagged;
	return is_flagged;
}

void add_ticket_flag(struct strbuf *text)
{
	strbuf_putc(text, TICKET_MARK);
}

void replace_tickets(void *names, struct strbuf *text)
{
	if (!take_ticket_flag(text))
		return;
	const char *done = strbuf_string(text), *end = done + text->size;
	AUTO(strbuf_free) struct strbuf whole = {0};
	for (const char *mark = done; (mark = memchr(mark, TICKET_MARK, end - mark)); mark++) {
		char *after;
		uint64_t ticket = strtoull(mark + 1, &after, 10);
		const char *name =
		    after > mark + 1 && *after == TICKET_MARK ? name_stream_settle(names, ticket) : NULL;
		if (!name)
			continue;
		strbuf_add(&whole, done, mark - done);
		strbuf_puts_visible(&whole, name);
		mark = after;
		done = after + 1;
	}
	if (done == text->data)
		return;
	strbuf_add(&whole, done, end - done);
	text->size = 0;
	strbuf_add(text, whole.data, whole.size);
}

bool selects_function(const struct selection *selection, struct function_ref function,
                      uint64_t offset)
{
	if (selection_shows_function(selection, &(struct namesakes){0}, function, offset))
		return true;
	for (uint32_t i = 0; i < selection->symbols.entries.count; i++) {
		const char *name = interner_string(&selection->symbols, i);
		if (strchr(name, '(') && function_may_be_called(function, name))
			return selection_shows_image(selection, function.image);
	}
	return false;
}
