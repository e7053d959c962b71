#include "base/text_file.h"

struct bytes skip_byte_order_mark(struct bytes text)
{
	static const uint8_t mark[] = {0xef, 0xbb, 0xbf};
	if (text.size < sizeof mark || memcmp(text.data, mark, sizeof mark) != 0)
		return text;
	return (struct bytes){text.data + sizeof mark, text.size - sizeof mark};
}

struct error *text_file_read(const char *path, size_t limit, struct strbuf *storage,
                             const char **text)
{
	TRY(file_read(path, limit, storage));
	const char *whole = strbuf_string(storage);
	if (strlen(whole) != storage->size)
		return error_new("%s: holds NUL bytes; save it as UTF-8", path);
	*text =
	    (const char *)skip_byte_order_mark((struct bytes){(const uint8_t *)whole, storage->size})
	        .data;
	return NULL;
}
