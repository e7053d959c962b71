/* What lies on a line, and whether its threads contend for the same bytes or only for the line. */
#include "base/text.h"
#include "commands/memory/c2c.h"

#include <inttypes.h>

enum {
	/* A thread that would have had this many samples on a field, but has none, does not use it. */
	TELLING_ABSENCE = 5,
	OBJECT_LIMIT = 16,
};

struct use {
	uint64_t samples;
	bool writes;
};

struct judge {
	struct c2c *c2c;
	struct c2c_line *line;
	struct key_table threads; /* tid: samples */
	struct key_table uses;    /* field, thread, size: samples, writes */
	double missing; /* samples that written fields would have of the threads that have none there */
};

const struct c2c_field *c2c_field_at(const struct c2c_line *line, uint32_t offset)
{
	vec_each (field, &line->fields)
		if (field->offset == offset)
			return field;
	return NULL;
}

static void add_object(struct c2c_line *line, struct field_ref ref, uint32_t offset)
{
	int64_t start = (int64_t)offset - (int64_t)ref.offset;
	if (ref.offset_unknown || !(ref.variable || ref.type->member_count))
		return;
	vec_each (object, &line->objects)
		if (object->start == start &&
		    data_type_identity(object->ref.type) == data_type_identity(ref.type))
			return;
	ref.offset = 0;
	if (line->objects.count < OBJECT_LIMIT)
		vec_push(&line->objects, (struct c2c_object){ref, start});
}

static void name_field(struct judge *judge, struct c2c_field *field, const struct field_ref *ref)
{
	AUTO(strbuf_free) struct strbuf name = {0};
	struct data_field part;
	field_ref_name(ref, &name);
	field->name = arena_copy(&judge->c2c->arena, name.data, name.size);
	bool has_part = !ref->offset_unknown && data_type_field_at(ref->type, ref->offset, &part, NULL);
	field->type = has_part && part.type ? part.type->name : NULL;
}

/* Code that knows only a pointer to the field says less than code that knows what holds it. */
static bool says_more(const struct field_ref *ref, const struct field_ref *known)
{
	if (!ref->type || !known->type)
		return ref->type;
	if (ref->offset_unknown != known->offset_unknown)
		return known->offset_unknown;
	return ref->type->size > known->type->size;
}

static void add_field(struct judge *judge, const struct c2c_access *access,
                      const struct c2c_access *end)
{
	struct c2c *c2c = judge->c2c;
	struct c2c_field *field = vec_add(&judge->line->fields);
	struct field_ref best = {0};
	struct location data = {0};
	unsigned size = 0;
	field->offset = access->key.offset;
	for (const struct c2c_key *last = NULL; access < end; last = &(access++)->key) {
		const struct c2c_key *key = &access->key;
		if (!last || last->ip != key->ip || last->code_image != key->code_image) {
			struct sampled_access sampled = {
			    c2c_locate(c2c, key->code_image, key->code_offset, key->mode),
			    c2c_locate(c2c, key->data_image, key->data_offset, key->mode), key->ip,
			    .address = key->address};
			struct field_ref ref = field_refs_find(c2c->refs, &sampled);
			best = says_more(&ref, &best) ? ref : best;
			data = data.symbol ? data : access_data_location(&sampled);
			size = field_refs_access_size(c2c->refs, &sampled.code);
			field->size = MAX(field->size, size);
		}
		field->loads += key->kinds & BIT(C2C_LOADS) ? access->samples : 0;
		field->stores += key->kinds & BIT(C2C_STORES) ? access->samples : 0;
		field->contended += key->kinds & c2c_metric(c2c->options.display) ? access->samples : 0;
		uint32_t thread = key_table_add(&judge->threads, (uint64_t[]){(uint32_t)key->tid});
		*key_table_values(&judge->threads, thread) += access->samples;
		uint64_t *use =
		    key_table_at(&judge->uses, (uint64_t[]){field->offset, thread, MAX(size, 1)});
		use[0] += access->samples;
		use[1] |= key->writes;
		judge->line->is_written |= key->writes;
	}
	if (best.type) {
		name_field(judge, field, &best);
		add_object(judge->line, best, field->offset);
	} else if (data.symbol) {
		field->name =
		    arena_printf(&c2c->arena, "%s+0x%" PRIx64, image_symbol_name(data.image, data.symbol),
		                 data.address - data.symbol->start);
	}
}

/* Fills `by_thread` with the uses of one byte; returns their samples. */
static uint64_t uses_of_byte(const struct judge *judge, uint32_t offset, struct use *by_thread)
{
	uint64_t samples = 0;
	memset(by_thread, 0, judge->threads.count * sizeof *by_thread);
	for (uint32_t id = 0; id < judge->uses.count; id++) {
		const uint64_t *key = key_table_key(&judge->uses, id),
		               *values = key_table_values(&judge->uses, id);
		if (offset - key[0] >= key[2])
			continue;
		by_thread[key[1]].samples += values[0];
		by_thread[key[1]].writes |= values[1];
		samples += values[0];
	}
	return samples;
}

/* Two accesses overlap exactly if both cover the first byte of one of them. */
static void judge_field(struct judge *judge, struct c2c_field *field, struct use *by_thread)
{
	double share = (double)uses_of_byte(judge, field->offset, by_thread) /
	               judge->line->group.counts.of[C2C_SAMPLES];
	uint64_t absent = 0, all_absent = 0;
	for (uint32_t thread = 0; thread < judge->threads.count; thread++) {
		uint64_t on_line = *key_table_values(&judge->threads, thread);
		field->threads += !!by_thread[thread].samples;
		field->writers += by_thread[thread].writes;
		absent = by_thread[thread].samples ? absent : MAX(absent, on_line);
		all_absent += by_thread[thread].samples ? 0 : on_line;
	}
	judge->missing += field->writers ? share * (double)all_absent : 0;
	if (field->writers && field->threads > 1)
		field->sharing |= SHARING_TRUE;
	if (field->writers && share * absent >= TELLING_ABSENCE)
		field->sharing |= SHARING_FALSE;
	judge->line->sharing |= field->sharing;
}

static bool is_touched(const struct c2c_line *line, int64_t start, int64_t end)
{
	vec_each (field, &line->fields)
		if (field->offset < end && field->offset + MAX(field->size, 1) > start)
			return true;
	return false;
}

/* Elements of arrays are left out: they would bury the rest. */
static void add_untouched(struct judge *judge, const struct c2c_object *object)
{
	struct field_ref ref = object->ref;
	uint64_t end = MIN(ref.type->size, (uint64_t)(judge->c2c->line_size - object->start));
	for (ref.offset = MAX(-object->start, 0); ref.offset < end; ref.offset++) {
		struct data_field part;
		if (!data_type_field_at(ref.type, ref.offset, &part, NULL))
			continue;
		struct c2c_field field = {.offset = object->start + ref.offset,
		                          .size = MIN(part.offset + part.size, end) - ref.offset};
		name_field(judge, &field, &ref);
		if (!is_touched(judge->line, field.offset, field.offset + field.size) &&
		    !text_ends_with(field.name, "]"))
			vec_push(&judge->line->fields, field);
		ref.offset += MAX(field.size, 1) - 1;
	}
}

static int compare_fields(const void *a, const void *b)
{
	return COMPARE(((const struct c2c_field *)a)->offset, ((const struct c2c_field *)b)->offset);
}

void c2c_judge(struct c2c *c2c, struct c2c_line *line)
{
	struct judge judge = {c2c, line, KEY_TABLE(1, 1), .uses = KEY_TABLE(3, 2)};
	const struct c2c_access *first = c2c->accesses.items + line->group.accesses.first,
	                        *end = first + line->group.accesses.count;
	for (const struct c2c_access *access = first; access < end; access++) {
		if (access + 1 == end || access[1].key.offset != access->key.offset) {
			add_field(&judge, first, access + 1);
			first = access + 1;
		}
	}
	line->threads = judge.threads.count;
	AUTO_FREE struct use *by_thread = NEW_ARRAY(struct use, line->threads);
	vec_each (field, &line->fields)
		judge_field(&judge, field, by_thread);
	if (judge.missing >= TELLING_ABSENCE && !(line->sharing & SHARING_TRUE)) {
		line->sharing = SHARING_FALSE;
		vec_each (field, &line->fields)
			field->sharing = SHARING_FALSE;
	}
	vec_each (object, &line->objects)
		add_untouched(&judge, object);
	vec_sort(&line->fields, compare_fields);
	key_table_free(&judge.threads);
	key_table_free(&judge.uses);
}
