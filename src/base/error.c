#include "base/error.h"

#include "base/alloc.h"
#include "base/strbuf.h"

#include <inttypes.h>
#include <string.h>

static struct error *error_from(struct strbuf *message, int errnum)
{
	struct error *error = NEW(struct error);
	*error = (struct error){.message = strbuf_take(message), .errnum = errnum};
	return error;
}

struct error *error_new(const char *format, ...)
{
	struct strbuf message = {0};
	STRBUF_PRINT_ARGUMENTS(&message, format);
	return error_from(&message, 0);
}

struct error *error_errno(int errnum, const char *format, ...)
{
	struct strbuf message = {0};
	char reason[128];
	STRBUF_PRINT_ARGUMENTS(&message, format);
	strbuf_printf(&message, ": %s", strerror_r(errnum, reason, sizeof reason));
	return error_from(&message, errnum);
}

struct error *error_at(const char *path, uint64_t offset, const char *format, ...)
{
	struct strbuf message = {0};
	strbuf_printf(&message, "%s: at offset 0x%" PRIx64 ": ", path, offset);
	STRBUF_PRINT_ARGUMENTS(&message, format);
	return error_from(&message, 0);
}

struct error *error_wrap(struct error *cause, const char *format, ...)
{
	if (!cause)
		return NULL;
	struct strbuf message = {0};
	STRBUF_PRINT_ARGUMENTS(&message, format);
	strbuf_printf(&message, ": %s", cause->message);
	free(cause->message);
	cause->message = strbuf_take(&message);
	return cause;
}

void error_free(struct error *error)
{
	if (error)
		free(error->message);
	free(error);
}
