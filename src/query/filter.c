#include "query/filter.h"

#include "base/text.h"
#include "base/text_file.h"
#include "image/folded_code.h"
#include "perfdata/access.h"
#include "perfdata/topology.h"
#include "query/cache_line.h"
#include "query/time_filter.h"

#include <ctype.h>

enum {
	LIST_FILE_LIMIT = 64 << 20
};

struct list_reader {
	struct arena *arena;
	string_vec *entries;
};

static void take_entry(void *context, struct text_line line)
{
	struct list_reader *reader = context;
	vec_push(reader->entries, arena_copy(reader->arena, line.text, line.size));
}

/* A comma inside brackets belongs to a C++ name. */
static struct error *split_list(const char *list, struct arena *arena, string_vec *entries)
{
	while (list && *list) {
		size_t length = 0;
		for (int depth = 0; list[length] && (depth > 0 || list[length] != ','); length++)
			depth += !!strchr("<(", list[length]) - !!strchr(">)", list[length]);
		const char *entry = arena_copy(arena, list, length);
		list += length + (list[length] == ',');
		if (text_starts_with(entry, "file://"))
			TRY(text_file_read(entry + strlen("file://"), LIST_FILE_LIMIT, take_entry,
			                   &(struct list_reader){arena, entries}));
		else if (length)
			vec_push(entries, entry);
	}
	return NULL;
}

static struct error *parse_names(const char *list, struct interner *names)
{
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec entries = {0};
	TRY(split_list(list, &arena, &entries));
	vec_each (entry, &entries)
		interner_add_string(names, *entry);
	return NULL;
}

struct error *ranges_parse(const char *list, range_vec *ranges)
{
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec entries = {0};
	TRY(split_list(list, &arena, &entries));
	vec_each (entry, &entries) {
		const char *dash = strchr(*entry, '-');
		const char *first = dash ? arena_copy(&arena, *entry, dash - *entry) : *entry;
		struct range range;
		if (!text_to_u64(first, 10, &range.first) ||
		    !text_to_u64(dash ? dash + 1 : first, 10, &range.last) || range.last < range.first)
			return error_new("'%s' is neither a number nor a range such as 2-5", *entry);
		vec_push(ranges, range);
	}
	return NULL;
}

static struct error *parse_cache_line(const char *text, const struct recording *recording,
                                      range_vec *data)
{
	uint64_t address, last_byte = recording_line_size(recording) - 1;
	if (!text_to_u64(text, 16, &address))
		return error_new(
		    "'%s' is not an address in hexadecimal, as 'hotlens c2c report' lists them", text);
	vec_push(data, (struct range){address & ~last_byte, address | last_byte});
	return recording_check_accesses(recording);
}

static struct error *check_has_cpus(const struct session *session)
{
	const struct recording *recording = &session->recording;
	if (session_trace_lacks(session, SAMPLE_CPU))
		return error_new("--cpu: the trace of %s does not say which CPU it is from; record without "
		                 "--per-thread, and with --sample-cpu",
		                 recording->path);
	if (!recording_samples(recording, SAMPLE_CPU))
		return error_new("--cpu: the samples of %s do not say which CPU they are from; record with "
		                 "--sample-cpu",
		                 recording->path);
	return NULL;
}

struct error *filter_parse(struct filter *filter, const struct filter_options *options,
                           struct session *session)
{
	*filter = (struct filter){.line_users = KEY_TABLE(2, 0)};
	TRY(error_wrap(parse_names(options->comms, &filter->comms), "--comms"));
	TRY(error_wrap(parse_names(options->dsos, &filter->dsos), "--dsos"));
	TRY(error_wrap(parse_names(options->symbols, &filter->symbols), "--symbols"));
	TRY(error_wrap(ranges_parse(options->pids, &filter->pids), "--pid"));
	TRY(error_wrap(ranges_parse(options->tids, &filter->tids), "--tid"));
	TRY(error_wrap(ranges_parse(options->cpus, &filter->cpus), "--cpu"));
	vec_each (entry, &filter->symbols.entries) {
		/* "add" and "face" are names, and "c0100000" is not. */
		bool may_be_address = isdigit(entry->data[0]) || entry->size >= 8;
		uint64_t address;
		if (may_be_address && text_to_u64((const char *)entry->data, 16, &address))
			vec_push(&filter->symbol_addresses, address);
	}
	for (size_t i = 0; filter->cpus.count && i < session_part_count(session); i++)
		TRY(check_has_cpus(session_part(session, i)));
	if (options->cache_line)
		TRY(error_wrap(parse_cache_line(options->cache_line, &session->recording, &filter->data),
		               "--cacheline"));
	if (options->time)
		TRY(error_wrap(time_filter_parse(options->time, session, &filter->times), "--time"));
	return options->cache_line ? filter_choose_line(filter, session) : NULL;
}

void filter_free(struct filter *filter)
{
	interner_free(&filter->comms);
	interner_free(&filter->dsos);
	interner_free(&filter->symbols);
	vec_free(&filter->pids);
	vec_free(&filter->tids);
	vec_free(&filter->cpus);
	vec_free(&filter->times);
	vec_free(&filter->data);
	key_table_free(&filter->line_users);
	vec_free(&filter->symbol_addresses);
}

static bool lists(const struct interner *names, const char *name)
{
	return interner_find(names, name, strlen(name)) != NO_ID;
}

bool filter_shows_task(const struct filter *filter, int32_t pid, int32_t tid, const char *comm)
{
	return (!filter->comms.entries.count || lists(&filter->comms, comm)) &&
	       ranges_allow(&filter->pids, (uint32_t)pid) && ranges_allow(&filter->tids, (uint32_t)tid);
}

bool filter_shows_image(const struct filter *filter, struct image *image)
{
	if (!filter->dsos.entries.count)
		return true;
	if (!image)
		return lists(&filter->dsos, "[unknown]");
	return lists(&filter->dsos, image_short_name(image)) ||
	       lists(&filter->dsos, image_long_name(image));
}

static bool lists_symbol(const struct interner *names, struct image *image,
                         const struct symbol *symbol)
{
	const char *folded;
	for (size_t i = 0; (folded = image_folded_name(image, symbol, i)); i++)
		if (lists(names, folded) || lists(names, image_demangle(image, folded)))
			return true;
	return lists(names, image_symbol_name(image, symbol)) || lists(names, symbol->name);
}

bool filter_shows_function(const struct filter *filter, const struct namesakes *namesakes,
                           struct function_ref function, uint64_t offset)
{
	if (!function.symbol || !filter->symbols.entries.count)
		return filter_shows_code(filter, function.image, NULL, offset);
	for (enum name_scope scope = NAME_PLAIN; scope <= NAME_ANYWHERE; scope++)
		if (lists(&filter->symbols, namesakes_name(namesakes, function, scope)))
			return filter_shows_image(filter, function.image);
	if (function.inlined)
		return false;
	if (function.folded_as && lists(&filter->symbols, function_linkage_name(function)))
		return filter_shows_image(filter, function.image);
	return filter_shows_code(filter, function.image, function.folded_as ? NULL : function.symbol,
	                         offset);
}

bool filter_shows_code(const struct filter *filter, struct image *image,
                       const struct symbol *symbol, uint64_t offset)
{
	if (!filter_shows_image(filter, image))
		return false;
	if (!filter->symbols.entries.count)
		return true;
	if (symbol && lists_symbol(&filter->symbols, image, symbol))
		return true;
	vec_each (address, &filter->symbol_addresses)
		if (*address == offset)
			return true;
	return false;
}
