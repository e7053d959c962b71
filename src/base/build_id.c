#include "base/build_id.h"

#include <string.h>

struct build_id build_id_from(struct bytes bytes)
{
	struct build_id id = {.size = MIN(bytes.size, BUILD_ID_MAX)};
	if (id.size)
		memcpy(id.bytes, bytes.data, id.size);
	return id;
}

struct build_id_text build_id_format(const struct build_id *id)
{
	struct build_id_text result = {0};
	for (size_t i = 0; i < 2 * (size_t)id->size; i++)
		result.text[i] = "0123456789abcdef"[bit_field(id->bytes[i / 2], i % 2 ? 0 : 4, 4)];
	return result;
}

bool build_id_equal(const struct build_id *a, const struct build_id *b)
{
	return memcmp(a->bytes, b->bytes, BUILD_ID_MAX) == 0;
}
