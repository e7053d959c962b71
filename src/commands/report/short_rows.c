/* Gives a report's rows short names of functions and binaries. */
#include "base/text.h"
#include "commands/report/report.h"

enum {
	BINARY_NAME_LIMIT = 20, /* bytes */
	SEVERAL_HOSTS = 1,
};

static void shorten_functions(struct report *report)
{
	const struct logical_frames *logical_frames = &report->logical_frames;
	struct shortening *shortening = &report->shortening;
	const char *last = NULL;
	for (uint32_t frame_id = 0; frame_id < logical_frames->count; frame_id++) {
		const char *name = frame_function_name(logical_frames, frame_id);
		if (name == last)
			continue;
		short_names_add(&shortening->functions, last = name);
		short_names_add(&shortening->functions,
		                logical_frame_name(logical_frames, frame_id, logical_frames->row_scope));
	}
	short_names_settle(&shortening->functions);
}

static void find_hosts(struct report *report)
{
	const struct logical_frames *logical_frames = &report->logical_frames;
	struct shortening *shortening = &report->shortening;
	shortening->hosts = KEY_TABLE(1, 1);
	for (uint32_t frame_id = 0;
	     !logical_frames->inlined_have_samples && frame_id < logical_frames->count; frame_id++) {
		struct function_ref function = logical_frame_function(logical_frames, frame_id);
		if (!function.inlined)
			continue;
		uint64_t name = (uintptr_t)short_name(
		    &shortening->functions,
		    logical_frame_name(logical_frames, frame_id, logical_frames->row_scope));
		uint64_t *host = key_table_at(&shortening->hosts, &name);
		*host = !*host || *host == (uintptr_t)function.symbol ? (uintptr_t)function.symbol
		                                                      : SEVERAL_HOSTS;
	}
}

static size_t kept_size(const char *name)
{
	size_t size = strlen(name);
	if (size <= BINARY_NAME_LIMIT + 1)
		return size;
	for (size = BINARY_NAME_LIMIT; (name[size] & 0xc0) == 0x80 && size;)
		size--;
	return size;
}

/* A long name loses its end, unless another binary's starts alike. */
static void shorten_binaries(struct report *report)
{
	struct image_set *images = report->session->images;
	uint32_t count = image_set_count(images);
	const char **names = ARENA_ARRAY(&report->arena, const char *, count);
	vec_each (location, &report->profile.locations)
		if (location->image && !names[location->image_id])
			names[location->image_id] = image_short_name(location->image);
	AUTO(interner_free) struct interner wholes = {0}, starts = {0};
	AUTO_FREE uint32_t *uses = NEW_ARRAY(uint32_t, count);
	for (uint32_t id = 0; id < count; id++) {
		size_t known = wholes.entries.count;
		if (names[id] && interner_add_string(&wholes, names[id]) == known)
			uses[interner_add(&starts, names[id], kept_size(names[id]))]++;
	}
	for (uint32_t id = 0; id < count; id++) {
		size_t size = names[id] ? kept_size(names[id]) : 0;
		if (size && names[id][size] && uses[interner_find(&starts, names[id], size)] == 1)
			names[id] = arena_printf(&report->arena, "%.*s" ELLIPSIS, (int)size, names[id]);
	}
	report->shortening.binaries = names;
}

/* An inlined function has a row for each function that holds it, and those would read alike. */
static const char *host_to_name(const struct report *report, uint32_t frame_id, const char *shown)
{
	const struct logical_frames *frames = &report->logical_frames;
	const struct key_table *hosts = &report->shortening.hosts;
	uint32_t id = logical_frame(frames, frame_id).inlined
	                  ? key_table_find(hosts, &(uint64_t){(uintptr_t)shown})
	                  : NO_ID;
	if (id == NO_ID || *key_table_values(hosts, id) != SEVERAL_HOSTS)
		return NULL;
	return key_shown_name(
	    &report->keys,
	    logical_frame_name(frames, frame_location_id(frames, frame_id), frames->row_scope));
}

bool report_put_short_text(const struct report *report, const struct report_row *row, size_t index,
                           struct strbuf *out)
{
	const struct logical_frames *frames = &report->logical_frames;
	const struct sort_key *key = report->plan.keys.items[index];
	const char *text = row->texts[index];
	if (!text || !(key->traits & (KEY_BY_IMAGE | KEY_BY_FUNCTION | KEY_BY_ADDRESS)))
		return false;
	uint32_t frame_id = key_frame(&report->keys, key, report_row_subject(report, row));
	const struct location *location = frame_location(frames, frame_id);
	if (key->traits & KEY_BY_IMAGE) {
		if (!location->image || !text_equal(text, image_short_name(location->image)))
			return false;
		strbuf_puts(out, report->shortening.binaries[location->image_id]);
		return true;
	}
	const char *name = logical_frame_name(frames, frame_id, frames->row_scope);
	const char *shown = key_shown_name(&report->keys, name), *at = name ? strstr(text, name) : NULL;
	const char *host = key->traits & KEY_BY_FUNCTION ? host_to_name(report, frame_id, shown) : NULL;
	if (!at || (!host && text_equal(shown, name)))
		return false;
	strbuf_printf(out, "%.*s%s%s%s%s", (int)(at - text), text, shown, host ? " (inlined in " : "",
	              host ?: "", host ? ")" : at + strlen(name));
	return true;
}

/* Rows are ordered and recognized by their whole texts, so those stay. */
void report_shorten_names(struct report *report, bool shortens)
{
	if (shortens && !report->shortening.binaries) {
		shorten_functions(report);
		find_hosts(report);
		shorten_binaries(report);
	}
	report->options.short_names = shortens;
	report->keys.short_names = shortens ? &report->shortening.functions : NULL;
}
