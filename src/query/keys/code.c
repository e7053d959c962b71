/* Keys for a place in the code. */
#include "base/text.h"
#include "query/keys/keys.h"

#include <inttypes.h>

char mode_letter(enum cpu_mode mode)
{
	static const char letters[MISC_MODE_MASK + 1] = {'H', 'k', '.', 'H', 'g', 'u', 'H', 'H'};
	return letters[mode & MISC_MODE_MASK];
}

static const char *image_name(const struct key_context *context, struct image *image)
{
	if (!image)
		return "[unknown]";
	return context->options.verbose ? image_long_name(image) : image_short_name(image);
}

/* One binary is several images if it was mapped from several paths or mounts. */
static struct image_ids ids_of(struct key_context *context, const struct location *location)
{
	if (!location->image)
		return (struct image_ids){0};
	struct image_ids *ids = &context->images[location->image_id];
	if (LIKELY(ids->name))
		return *ids;
	const struct image_identity *identity = image_identity(location->image);
	const char *name = image_name(context, location->image);
	AUTO_FREE char *binary = xasprintf(
	    "%s %s %" PRIx64, name,
	    identity->build_id.size ? build_id_format(&identity->build_id).text : identity->name,
	    identity->load_address);
	ids->name = interner_add_string(&context->texts, name) + 1;
	ids->binary = interner_add_string(&context->texts, binary) + 1;
	return *ids;
}

struct key_value image_value(KEY_VALUE_PARAMETERS)
{
	const struct location *location =
	    frame_location(context->logical_frames, key_frame(context, key, subject));
	return (struct key_value){.high = ids_of(context, location).name};
}

void format_image(KEY_FORMAT_PARAMETERS)
{
	const struct location *location =
	    frame_location(context->logical_frames, key_frame(context, key, subject));
	strbuf_puts(text, image_name(context, location->image));
}

/* Which binary, inlined function and mode; the low word is left for a place in them. */
static uint64_t code_identity(struct key_context *context, uint32_t frame_id)
{
	const struct location *location = frame_location(context->logical_frames, frame_id);
	const char *name = frame_inner_name(context->logical_frames, frame_id);
	uint64_t inner = name ? interner_add_string(&context->texts, name) + 1 : 0;
	bool is_inlined = logical_frame(context->logical_frames, frame_id).inlined;
	return (uint64_t)ids_of(context, location).binary << 34 | inner << 5 | is_inlined << 4 |
	       location->mode << 1 | !location->symbol;
}

struct key_value function_value(KEY_VALUE_PARAMETERS)
{
	uint32_t frame_id = key_frame(context, key, subject);
	const struct location *location = frame_location(context->logical_frames, frame_id);
	/* An inlined function that has samples of its own is one row, wherever its copies are. */
	if (context->logical_frames->inlined_have_samples &&
	    logical_frame(context->logical_frames, frame_id).inlined)
		return (struct key_value){.high = code_identity(context, frame_id)};
	return (struct key_value){code_identity(context, frame_id),
	                          location->symbol
	                              ? image_function_key(location->image, location->symbol)
	                              : location->offset};
}

struct key_value address_value(KEY_VALUE_PARAMETERS)
{
	uint32_t frame_id = key_frame(context, key, subject);
	return (struct key_value){code_identity(context, frame_id),
	                          frame_location(context->logical_frames, frame_id)->offset};
}

/* Appends the mode and the function's name, or else the offset; says whether there was a name. */
static bool add_function(const struct key_context *context, uint32_t frame_id, struct strbuf *text)
{
	const struct location *location = frame_location(context->logical_frames, frame_id);
	const char *name =
	    logical_frame_name(context->logical_frames, frame_id, context->logical_frames->row_scope);
	strbuf_add(text, (char[]){'[', mode_letter(location->mode), ']', ' '}, 4);
	strbuf_puts(text, name ? name : location->offset ? "0x" : "");
	if (!name)
		strbuf_hex(text, location->offset, 16, '0');
	return name;
}

static char origin_letter(const struct location *location)
{
	static const char letters[] = {
	    [IMAGE_FILE] = 'd',    [IMAGE_VDSO] = 'd', [IMAGE_KERNEL] = 'k', [IMAGE_MODULE] = 'K',
	    [IMAGE_KSYMBOL] = 'k', [IMAGE_JIT] = 'j',  [IMAGE_MEMORY] = '!'};
	return location->symbol ? letters[image_identity(location->image)->kind] : '!';
}

size_t key_name_offset(const struct key_context *context)
{
	return strlen("[k] ") + (context->options.verbose ? strlen("0xffffffff81000000 k ") : 0);
}

void format_function(KEY_FORMAT_PARAMETERS)
{
	uint32_t frame_id = key_frame(context, key, subject);
	const struct location *location = frame_location(context->logical_frames, frame_id);
	if (context->options.verbose)
		strbuf_printf(text, "%-#18" PRIx64 " %c ",
		              location->symbol ? location->symbol->start : location->offset,
		              origin_letter(location));
	add_function(context, frame_id, text);
	if (logical_frame(context->logical_frames, frame_id).inlined)
		strbuf_puts(text, " (inlined)");
}

void format_address(KEY_FORMAT_PARAMETERS)
{
	uint32_t frame_id = key_frame(context, key, subject);
	const struct location *location = frame_location(context->logical_frames, frame_id);
	if (!add_function(context, frame_id, text))
		return;
	uint64_t distance = location->address - location->symbol->start;
	if (distance || key->traits & KEY_OF_FRAMES)
		strbuf_printf(text, "+0x%" PRIx64, distance);
}

static const char *file_name(const struct key_context *context, const struct source_file *file)
{
	return !file ? "" : context->options.full_source_path ? file->path : path_base_name(file->path);
}

/* By the whole path, since two files may share a base name. */
struct key_value line_value(KEY_VALUE_PARAMETERS)
{
	uint32_t frame_id = key_frame(context, key, subject);
	struct source_position position = logical_frame(context->logical_frames, frame_id).position;
	if (position.file)
		return (struct key_value){
		    interner_add_string(&context->texts, position.file->path) | BIT(63), position.line};
	return frame_location(context->logical_frames, frame_id)->image
	           ? address_value(context, key, subject)
	           : (struct key_value){0};
}

void format_line(KEY_FORMAT_PARAMETERS)
{
	uint32_t frame_id = key_frame(context, key, subject);
	const struct location *location = frame_location(context->logical_frames, frame_id);
	if (frame_add_line(context->logical_frames, frame_id, context->options.full_source_path, text))
		return;
	if (location->symbol)
		strbuf_printf(text, "%s+%" PRIu64,
		              logical_frame_name(context->logical_frames,
		                                 frame_location_id(context->logical_frames, frame_id),
		                                 context->logical_frames->row_scope),
		              location->address - location->symbol->start);
	else if (location->image)
		strbuf_printf(text, "%s[%" PRIx64 "]", image_short_name(location->image),
		              location->address);
	else
		strbuf_puts(text, "??:0");
}

static struct key_value file_value(KEY_VALUE_PARAMETERS)
{
	(void)key;
	const struct source_file *file =
	    logical_frame(context->logical_frames, subject.frame_id).position.file;
	return (struct key_value){.high = interner_add_string(&context->texts, file ? file->path : "")};
}

static void format_file(KEY_FORMAT_PARAMETERS)
{
	(void)key;
	strbuf_puts(
	    text,
	    file_name(context, logical_frame(context->logical_frames, subject.frame_id).position.file));
}

static uint64_t symbol_size(KEY_NUMBER_PARAMETERS)
{
	(void)key;
	const struct symbol *symbol = frame_location(context->logical_frames, subject.frame_id)->symbol;
	return symbol ? symbol->end - symbol->start : UNKNOWN_NUMBER;
}

static struct key_value size_value(KEY_VALUE_PARAMETERS)
{
	return (struct key_value){.low = symbol_size(context, key, subject) + 1};
}

/* By image, the distinct ranges of offsets that were mapped, the latest first. */
static void list_ranges(const struct timeline *timeline, struct key_table *listed,
                        range_vec *by_image)
{
	const struct mapping *mappings;
	for (size_t i = timeline_mappings(timeline, &mappings); i--;) {
		const struct mapping *mapping = &mappings[i];
		struct range range = {mapping->start - mapping->bias, mapping->end - 1 - mapping->bias};
		uint32_t known = listed->count;
		if (mapping->image != NO_ID &&
		    key_table_add(listed, (uint64_t[]){mapping->image, range.first, range.last}) == known)
			vec_push(&by_image[mapping->image], range);
	}
}

static uint64_t size_around(const range_vec *ranges, uint64_t offset)
{
	vec_each (range, ranges)
		if (offset - range->first <= range->last - range->first)
			return range->last - range->first + 1;
	return 0;
}

/* A scan keeps only offsets. This gives each location the size of its last mapping, or 0. */
static uint64_t *profile_mapping_sizes(const struct profile *profile)
{
	const struct session *session = profile->session;
	uint32_t images = image_set_count(session->images);
	AUTO_FREE range_vec *by_image = NEW_ARRAY(range_vec, images);
	AUTO(key_table_free) struct key_table listed = KEY_TABLE(3, 0);
	for (size_t i = 0; i < session_part_count(session); i++)
		list_ranges(session_part(session, i)->timeline, &listed, by_image);
	uint64_t *sizes = NEW_ARRAY(uint64_t, profile->locations.count);
	vec_each (location, &profile->locations)
		if (location->image)
			sizes[location - profile->locations.items] =
			    size_around(&by_image[location->image_id], location->offset);
	for (uint32_t image = 0; image < images; image++)
		vec_free(&by_image[image]);
	return sizes;
}

static struct key_value mapping_size_value(KEY_VALUE_PARAMETERS)
{
	(void)key;
	if (!context->mapping_sizes)
		context->mapping_sizes = profile_mapping_sizes(context->profile);
	return (struct key_value){
	    .low =
	        context->mapping_sizes[frame_location_id(context->logical_frames, subject.frame_id)]};
}

static uint64_t mapping_size(KEY_NUMBER_PARAMETERS)
{
	(void)key;
	return context->mapping_sizes[frame_location_id(context->logical_frames, subject.frame_id)]
	           ?: UNKNOWN_NUMBER;
}

static void format_parent(KEY_FORMAT_PARAMETERS)
{
	uint32_t parent = context->parents[key_word(context, key, subject)];
	strbuf_puts(text,
	            parent == NO_ID ? "[other]" : frame_function_name(context->logical_frames, parent));
}

static void format_ip(KEY_FORMAT_PARAMETERS)
{
	strbuf_printf(text, "%#" PRIx64, key_word(context, key, subject));
}

const struct sort_key code_keys[] = {
    {"dso", "Shared Object", DIM_LOCATION, IMAGE_KEY(KEY_OF_FRAMES)},
    {"symbol", "Symbol", DIM_LOCATION, FUNCTION_KEY(KEY_OF_FRAMES)},
    {"parent", "Parent symbol", DIM_STACK, .format = format_parent},
    {"srcline", "Source:Line", DIM_LOCATION, LINE_KEY(KEY_OF_FRAMES | KEY_RAGGED)},
    {"srcfile", "Source File", DIM_LOCATION, .traits = KEY_OF_FRAMES | KEY_NEEDS_LINES | KEY_RAGGED,
     .value = file_value, .format = format_file, .type = KEY_TYPE_FILE},
    {"symbol_size", "Symbol size", DIM_LOCATION,
     .traits = KEY_OF_FRAMES | KEY_DESCENDING | KEY_RIGHT_ALIGNED, .value = size_value,
     NUMBER_KEY(symbol_size, format_number), .unknown = "unknown"},
    {"dso_size", "DSO size", DIM_LOCATION,
     .traits = KEY_OF_FRAMES | KEY_DESCENDING | KEY_RIGHT_ALIGNED, .value = mapping_size_value,
     NUMBER_KEY(mapping_size, format_number), .unknown = "unknown"},
    {"addr", "Address", DIM_IP, .traits = KEY_ASCENDING, .least_width = 18, .value = word_value,
     .format = format_ip, .type = KEY_TYPE_ADDRESS},
    {"symoff", "Symbol Offset", DIM_LOCATION, ADDRESS_KEY(KEY_OF_FRAMES)},
    {0},
};
