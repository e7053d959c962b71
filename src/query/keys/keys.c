/* Finding keys, and what they share. */
#include "query/keys/keys.h"

#include "perfdata/topology.h"
#include "query/field_refs.h"
#include "query/keys/name_search.h"

static const struct sort_key *const key_tables[] = {task_keys, code_keys, sample_keys, branch_keys,
                                                    memory_keys};

const struct sort_key *sort_key_find(const char *name)
{
	struct name_search search = {.typed = name};
	for (size_t i = 0; i < ARRAY_COUNT(key_tables); i++)
		for (const struct sort_key *key = key_tables[i]; key->name; key++)
			name_search_offer(&search, key->name, key, true);
	return search.found;
}

void sort_key_list(struct strbuf *names)
{
	for (size_t i = 0; i < ARRAY_COUNT(key_tables); i++)
		for (const struct sort_key *key = key_tables[i]; key->name; key++)
			strbuf_printf(names, " %s", key->name);
}

struct key_value sort_key_value(struct key_context *context, const struct sort_key *key,
                                struct subject subject)
{
	if (LIKELY(key->value))
		return key->value(context, key, subject);
	AUTO(strbuf_free) struct strbuf text = {0};
	key->format(context, key, subject, &text);
	return (struct key_value){.high = interner_add(&context->texts, text.data, text.size)};
}

struct key_value word_value(KEY_VALUE_PARAMETERS)
{
	return (struct key_value){.low = key_word(context, key, subject)};
}

void format_number(KEY_FORMAT_PARAMETERS)
{
	uint64_t number = key->number(context, key, subject);
	if (number == UNKNOWN_NUMBER && key->unknown)
		strbuf_puts(text, key->unknown);
	else
		strbuf_decimal(text, number, 0, ' ');
}

void key_context_init(struct key_context *context, const struct logical_frames *logical_frames,
                      const struct key_options *options)
{
	const struct profile *profile = logical_frames->profile;
	*context = (struct key_context){.profile = profile,
	                                .logical_frames = logical_frames,
	                                .options = *options,
	                                .thread_names = KEY_TABLE(1, 1)};
	context->source_texts = KEY_TABLE(2, 1);
	context->type_sizes = KEY_TABLE(1, 2);
	context->field_refs = field_refs_new();
	context->line_size = recording_line_size(&profile->session->recording);
	context->images = NEW_ARRAY(struct image_ids, image_set_count(profile->session->images));
	if (profile->dimensions & BIT(DIM_CPU))
		recording_read_sockets(&profile->session->recording, &context->sockets);
	for (uint64_t part = 0;
	     profile->dimensions & BIT(DIM_THREAD) && part < session_part_count(profile->session);
	     part++) {
		AUTO_VEC task_summary_vec tasks = {0};
		timeline_list_tasks(session_part(profile->session, part)->timeline, &tasks);
		vec_each (task, &tasks)
			if (task->state.comm != NO_ID)
				*key_table_at(&context->thread_names, &(uint64_t){(uint32_t)task->state.tid}) =
				    part << 32 | task->state.comm;
	}
}

void key_context_free(struct key_context *context)
{
	interner_free(&context->texts);
	key_table_free(&context->thread_names);
	key_table_free(&context->source_texts);
	key_table_free(&context->type_sizes);
	field_refs_free(context->field_refs);
	vec_free(&context->sockets);
	free(context->mapping_sizes);
	free(context->images);
	*context = (struct key_context){0};
}
