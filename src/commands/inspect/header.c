/* --header: the lines for each feature section of a recording, and the listing of them all. */
#include "commands/inspect/header.h"

#include "base/text.h"
#include "commands/inspect/attr_text.h"
#include "commands/inspect/inspect.h"
#include "perfdata/features.h"
#include "perfdata/names.h"

#include <inttypes.h>
#include <time.h>

struct section {
	const struct recording *recording;
	struct cursor cursor; /* an overrun marks the section as malformed */
	struct strbuf *text;
};

/* Counts down a number of items that came from the section, until that runs out. */
#define EACH_ITEM(section, count) \
	for (uint64_t items_left = (count); items_left && !(section)->cursor.overrun; items_left--)

/* Appends `before`, the section's next string and `after`. */
static void section_add_string(struct section *section, const char *before, const char *after)
{
	strbuf_puts(section->text, before);
	strbuf_puts_visible(section->text, cursor_feature_string(&section->cursor));
	strbuf_puts(section->text, after);
}

void group_text(const struct event *leader, struct strbuf *text)
{
	strbuf_puts_visible(text, leader->group_name ?: "");
	for (uint32_t i = 0; i < leader->group_size; i++) {
		strbuf_putc(text, i ? ',' : '{');
		strbuf_puts_visible(text, leader[i].name);
	}
	strbuf_putc(text, '}');
}

void bit_list_text(const uint64_t *words, size_t count, struct strbuf *text)
{
	const char *comma = "";
	for (size_t bit = 0, first = 0; bit <= count * 64; bit++) {
		if (bit < count * 64 && (words[bit / 64] & BIT(bit % 64)))
			continue;
		if (first < bit) {
			strbuf_printf(text, "%s%zu", comma, first);
			comma = ",";
		}
		if (first + 1 < bit)
			strbuf_printf(text, "-%zu", bit - 1);
		first = bit + 1;
	}
}

static void list_strings(struct section *section, const char *label)
{
	EACH_ITEM (section, cursor_u32(&section->cursor))
		section_add_string(section, label, "\n");
}

/* The section grew at its end: sockets and threads, then each CPU's ids, then dies. */
static void list_cpu_topology(struct section *section)
{
	struct cursor *cursor = &section->cursor;
	struct cursor counts = recording_feature(section->recording, FEATURE_NRCPUS);
	uint32_t cpus = cursor_u32(&counts);
	struct strbuf *text = section->text;
	AUTO(strbuf_free) struct strbuf threads = {0};
	list_strings(section, "# sibling sockets : ");
	section->text = &threads;
	list_strings(section, "# sibling threads : ");
	section->text = text;

	/* In a pipe, sections are padded to 8 bytes. */
	bool has_ids = cursor_left(cursor) >= 8;
	struct cursor ids =
	    cursor_over(cursor_bytes(cursor, has_ids ? cpus * UINT64_C(8) : 0), cursor->swap);
	size_t before_dies = text->size;
	if (cursor_left(cursor) >= 8)
		list_strings(section, "# sibling dies    : ");
	bool has_dies = text->size > before_dies;
	strbuf_add(text, threads.data, threads.size);
	if (!has_ids)
		strbuf_puts(text, "# Core ID and Socket ID information is not available\n");
	for (unsigned cpu = 0; cursor_left(&ids); cpu++) {
		strbuf_printf(text, "# CPU %u: Core ID %d, ", cpu, (int)cursor_u32(&ids));
		if (has_dies)
			strbuf_printf(text, "Die ID %d, ", (int)cursor_u32(cursor));
		strbuf_printf(text, "Socket ID %d\n", (int)cursor_u32(&ids));
	}
}

static void list_numa_topology(struct section *section)
{
	struct cursor *cursor = &section->cursor;
	EACH_ITEM (section, cursor_u32(cursor)) {
		uint32_t node = cursor_u32(cursor);
		uint64_t total = cursor_u64(cursor), unused = cursor_u64(cursor);
		strbuf_printf(section->text,
		              "# node%u meminfo  : total = %" PRIu64 " kB, free = %" PRIu64
		              " kB\n# node%u cpu list : ",
		              node, total, unused, node);
		section_add_string(section, "", "\n");
	}
}

static void list_caches(struct section *section)
{
	struct cursor *cursor = &section->cursor;
	cursor_u32(cursor); /* the version */
	strbuf_puts(section->text, "# CPU cache info:\n");
	EACH_ITEM (section, cursor_u32(cursor)) {
		strbuf_printf(section->text, "#  L%u", cursor_u32(cursor));
		cursor_take(cursor, 12); /* line size, sets and ways */
		size_t start = section->text->size;
		section_add_string(section, " ", "");
		struct cursor ahead = *cursor;
		ptrdiff_t size_length = (ptrdiff_t)strlen(cursor_feature_string(&ahead));
		strbuf_repeat(section->text, ' ', 16 - (ptrdiff_t)(section->text->size - start));
		strbuf_repeat(section->text, ' ', 8 - size_length);
		section_add_string(section, " ", " [");
		section_add_string(section, "", "]\n");
	}
}

static void list_memory_topology(struct section *section)
{
	struct cursor *cursor = &section->cursor;
	cursor_u64(cursor); /* the version */
	uint64_t block_size = cursor_u64(cursor), count = cursor_u64(cursor);
	strbuf_printf(section->text, "# memory nodes (nr %" PRIu64 ", block size 0x%" PRIx64 "):\n",
	              count, block_size);
	AUTO_VEC u64_vec blocks = {0};
	EACH_ITEM (section, count) {
		strbuf_printf(section->text, "#  %3" PRIu64 " [", cursor_u64(cursor));
		cursor_u64(cursor); /* the number of bits, which comes again */
		uint64_t present = 0;
		blocks.count = 0;
		for (uint64_t bits = cursor_u64(cursor); bits && !cursor->overrun; bits -= MIN(bits, 64)) {
			vec_push(&blocks, bit_field(cursor_u64(cursor), 0, MIN(bits, 64)));
			present += __builtin_popcountll(*vec_last(&blocks));
		}
		strbuf_byte_size(section->text, present * block_size);
		strbuf_puts(section->text, "]: ");
		bit_list_text(blocks.items, blocks.count, section->text);
		strbuf_putc(section->text, '\n');
	}
}

static void list_hybrid_topology(struct section *section)
{
	strbuf_puts(section->text, "# hybrid cpu system:\n");
	EACH_ITEM (section, cursor_u32(&section->cursor)) {
		section_add_string(section, "# ", " cpu list : ");
		section_add_string(section, "", "\n");
	}
}

static void list_cpu_domains(struct section *section)
{
	enum {
		FIRST_VERSION_WITH_NAMES = 17
	};
	struct cursor *cursor = &section->cursor;
	uint32_t version = cursor_u32(cursor), most = cursor_u32(cursor);
	strbuf_printf(section->text, "# schedstat version\t: %u\n# Maximum sched domains\t: %u\n",
	              version, most);
	while (cursor_left(cursor) >= 8) {
		uint32_t cpu = cursor_u32(cursor), count = cursor_u32(cursor);
		strbuf_printf(section->text, "# cpu\t\t: %u\n# nr_domains\t: %u\n", cpu, count);
		EACH_ITEM (section, count) {
			strbuf_printf(section->text, "# Domain\t\t: %u\n", cursor_u32(cursor));
			if (version >= FIRST_VERSION_WITH_NAMES)
				section_add_string(section, "# Domain name      : ", "\n");
			section_add_string(section, "# Domain cpu map   : ", "\n");
			section_add_string(section, "# Domain cpu list  : ", "\n");
		}
	}
}

/* Offsets in the kernel's bpf_prog_info. Its pointers were recorded as offsets into the data. */
enum {
	INFO_ID = 4,
	INFO_NAME = 64,
	INFO_NAME_SIZE = 16,
	INFO_FUNCTION_COUNT = 104,
	INFO_ADDRESSES = 112,
	INFO_SIZES = 120,
	INFO_BTF_ID = 128,
	INFO_TYPE_STRIDE = 132,
	INFO_TYPES = 136,
	INFO_TYPE_COUNT = 144,
	INFO_TAGS = 184,
	TAG_SIZE = 8,
};

struct program {
	struct cursor info, data;
	struct cursor btf; /* empty if it has none */
};

static struct cursor cursor_past(struct cursor cursor, uint64_t size)
{
	cursor_take(&cursor, size);
	return cursor;
}

static uint32_t info_word(const struct program *program, unsigned place)
{
	struct cursor cursor = cursor_past(program->info, place);
	return cursor_u32(&cursor);
}

static struct cursor array_item(const struct program *program, unsigned place, uint64_t offset)
{
	struct cursor pointer = cursor_past(program->info, place);
	return cursor_past(cursor_past(program->data, cursor_u64(&pointer)), offset);
}

static struct cursor find_btf(const struct recording *recording, uint32_t id)
{
	struct cursor cursor = recording_feature(recording, FEATURE_BPF_BTF);
	for (uint32_t count = cursor_u32(&cursor); id && count && !cursor.overrun; count--) {
		uint32_t listed = cursor_u32(&cursor);
		struct bytes data = cursor_bytes(&cursor, cursor_u32(&cursor));
		if (listed == id)
			return cursor_over(data, cursor.swap);
	}
	return cursor_over((struct bytes){0}, false);
}

static const char *btf_type_name(struct cursor btf, uint32_t id)
{
	/* By kind: the bytes that follow a type, and those that follow for each of its members. */
	static const uint8_t fixed[32] = {[1] = 4, [3] = 12, [14] = 4, [17] = 4};
	static const uint8_t each[32] = {[4] = 12, [5] = 12, [6] = 8, [13] = 8, [15] = 12, [19] = 12};
	struct cursor header = cursor_past(btf, 4);
	struct cursor body = cursor_past(btf, cursor_u32(&header));
	struct cursor types = cursor_past(body, cursor_u32(&header));
	cursor_u32(&header);
	struct cursor strings = cursor_past(body, cursor_u32(&header));
	for (; id > 1 && !types.overrun; id--) {
		cursor_u32(&types);
		uint32_t info = cursor_u32(&types), kind = bit_field(info, 24, 5);
		cursor_take(&types, 4 + fixed[kind] + each[kind] * bit_field(info, 0, 16));
	}
	strings = cursor_past(strings, cursor_u32(&types));
	return types.overrun ? "" : cursor_string(&strings);
}

static void add_function_name(const struct program *program, uint32_t index, struct strbuf *text)
{
	strbuf_putc(text, '_');
	if (cursor_left(&program->btf) && index < info_word(program, INFO_TYPE_COUNT)) {
		struct cursor type = array_item(program, INFO_TYPES,
		                                (uint64_t)index * info_word(program, INFO_TYPE_STRIDE) + 4);
		strbuf_puts_visible(text, btf_type_name(program->btf, cursor_u32(&type)));
	} else if (info_word(program, INFO_FUNCTION_COUNT) > 1) {
		strbuf_putc(text, 'F');
	} else {
		struct cursor field = cursor_past(program->info, INFO_NAME);
		struct bytes name = cursor_bytes(&field, INFO_NAME_SIZE);
		size_t length = strnlen((const char *)name.data, name.size);
		strbuf_add_visible(text, (const char *)name.data, length);
		text->size -= !length;
	}
}

static bool add_function(const struct program *program, uint32_t index, struct strbuf *text)
{
	struct cursor tag = array_item(program, INFO_TAGS, (uint64_t)index * TAG_SIZE);
	struct cursor address = array_item(program, INFO_ADDRESSES, index * UINT64_C(8));
	struct cursor size = array_item(program, INFO_SIZES, index * UINT64_C(4));
	strbuf_puts(text, " bpf_prog_");
	for (unsigned i = 0; i < TAG_SIZE; i++)
		strbuf_hex(text, cursor_u8(&tag), 2, '0');
	add_function_name(program, index, text);
	strbuf_printf(text, " addr 0x%" PRIx64 " size %u\n", cursor_u64(&address), cursor_u32(&size));
	return !tag.overrun && !address.overrun && !size.overrun;
}

static void list_bpf_programs(struct section *section)
{
	struct cursor *cursor = &section->cursor;
	uint32_t count = cursor_u32(cursor);
	if (!count)
		strbuf_puts(section->text, "# bpf_prog_info empty\n");
	EACH_ITEM (section, count) {
		uint32_t info_size = cursor_u32(cursor), data_size = cursor_u32(cursor);
		cursor_u64(cursor); /* which arrays are there */
		struct program program = {.info =
		                              cursor_over(cursor_bytes(cursor, info_size), cursor->swap)};
		program.data = cursor_over(cursor_bytes(cursor, data_size), cursor->swap);
		program.btf = find_btf(section->recording, info_word(&program, INFO_BTF_ID));
		uint32_t functions = info_word(&program, INFO_FUNCTION_COUNT);
		strbuf_printf(section->text, "# bpf_prog_info %u:%s", info_word(&program, INFO_ID),
		              functions == 1 ? "" : "\n");
		for (uint32_t i = 0; i < functions && !cursor->overrun; i++) {
			if (functions > 1)
				strbuf_printf(section->text, "# \tsub_prog %u:", i);
			if (!add_function(&program, i, section->text))
				cursor_fail(cursor);
		}
	}
}

static void list_bpf_types(struct section *section)
{
	struct cursor *cursor = &section->cursor;
	uint32_t count = cursor_u32(cursor);
	if (!count)
		strbuf_puts(section->text, "# btf info empty\n");
	EACH_ITEM (section, count) {
		strbuf_printf(section->text, "# btf info of id %u\n", cursor_u32(cursor));
		cursor_take(cursor, cursor_u32(cursor));
	}
}

static void list_cpu_counts(struct section *section)
{
	uint32_t available = cursor_u32(&section->cursor), online = cursor_u32(&section->cursor);
	strbuf_printf(section->text, "# nrcpus online : %u\n# nrcpus avail : %u\n", online, available);
}

static void list_total_memory(struct section *section)
{
	strbuf_printf(section->text, "# total memory : %" PRIu64 " kB\n", cursor_u64(&section->cursor));
}

static void list_command_line(struct section *section)
{
	strbuf_puts(section->text, "# cmdline : ");
	EACH_ITEM (section, cursor_u32(&section->cursor)) {
		const char *word = cursor_feature_string(&section->cursor);
		for (const char *quote; (quote = strchr(word, '\'')); word = quote + 1) {
			strbuf_add_visible(section->text, word, quote - word);
			strbuf_puts(section->text, "\\'");
		}
		strbuf_puts_visible(section->text, word);
		strbuf_putc(section->text, ' ');
	}
	strbuf_putc(section->text, '\n');
}

static void list_events(struct section *section)
{
	struct cursor *cursor = &section->cursor;
	struct strbuf *text = section->text;
	uint32_t count = cursor_u32(cursor), attr_size = cursor_u32(cursor);
	EACH_ITEM (section, count) {
		struct event_attr attr = attr_decode(cursor_bytes(cursor, attr_size), cursor->swap);
		uint32_t id_count = cursor_u32(cursor);
		const char *name = cursor_feature_string(cursor), *before = ", id = { ";
		strbuf_puts(text, "# event : name = ");
		strbuf_puts_visible(text, name);
		strbuf_puts(text, ", ");
		for (uint32_t i = 0; i < id_count && !cursor->overrun; i++, before = ", ")
			strbuf_printf(text, "%s%" PRIu64, before, cursor_u64(cursor));
		strbuf_puts(text, id_count ? " }, " : ", ");
		attr_text(section->recording, &attr, name, " = ", text);
		strbuf_putc(text, '\n');
	}
}

static void list_pmus(struct section *section)
{
	uint32_t count = cursor_u32(&section->cursor);
	strbuf_puts(section->text, count ? "# pmu mappings: " : "# pmu mappings: not available\n");
	EACH_ITEM (section, count) {
		uint32_t type = cursor_u32(&section->cursor);
		section_add_string(section, "", " = ");
		strbuf_printf(section->text, "%u%s", type, items_left > 1 ? ", " : "\n");
	}
}

static void list_groups(struct section *section)
{
	vec_each (event, &section->recording->events) {
		if (event->group_size < 2)
			continue;
		strbuf_puts(section->text, "# group: ");
		group_text(event, section->text);
		strbuf_putc(section->text, '\n');
	}
}

static void list_sample_times(struct section *section)
{
	uint64_t first = cursor_u64(&section->cursor), last = cursor_u64(&section->cursor);
	strbuf_puts(section->text, "# time of first sample : ");
	strbuf_seconds(section->text, first, 0, false);
	strbuf_puts(section->text, "\n# time of last sample : ");
	strbuf_seconds(section->text, last, 0, false);
	strbuf_printf(section->text, "\n# sample duration : %10.3f ms\n", (double)(last - first) / 1e6);
}

static void list_clock_resolution(struct section *section)
{
	uint64_t nanoseconds = cursor_u64(&section->cursor);
	strbuf_printf(section->text, "# clockid frequency: %" PRIu64 " MHz\n",
	              nanoseconds ? 1000 / nanoseconds : 0);
}

static void list_folder_format(struct section *section)
{
	strbuf_printf(section->text, "# directory data version : %" PRIu64 "\n",
	              cursor_u64(&section->cursor));
}

static void list_compression(struct section *section)
{
	struct cursor *cursor = &section->cursor;
	cursor_u32(cursor); /* the version */
	uint32_t kind = cursor_u32(cursor), level = cursor_u32(cursor), ratio = cursor_u32(cursor);
	strbuf_printf(section->text, "# compressed : %s, level = %d, ratio = %d\n",
	              kind == 1 ? "Zstd" : "Unknown", (int)level, (int)ratio);
}

/* With a NULL name, the PMU's name follows its capabilities in the section. */
static void list_capabilities(struct section *section, const char *name)
{
	AUTO(strbuf_free) struct strbuf list = {0};
	struct strbuf *text = section->text;
	section->text = &list;
	EACH_ITEM (section, cursor_u32(&section->cursor)) {
		section_add_string(section, list.size ? ", " : "", "=");
		section_add_string(section, "", "");
	}
	section->text = text;
	strbuf_puts(text, "# ");
	strbuf_puts_visible(text, name ?: cursor_feature_string(&section->cursor));
	strbuf_printf(text, " pmu capabilities: %s\n",
	              list.size ? strbuf_string(&list) : "not available");
}

static void list_cpu_capabilities(struct section *section)
{
	list_capabilities(section, "cpu");
}

static void list_pmu_capabilities(struct section *section)
{
	EACH_ITEM (section, cursor_u32(&section->cursor))
		list_capabilities(section, NULL);
}

static void list_clock_reference(struct section *section)
{
	static const char *const clocks[] = {
	    [0] = "realtime", [1] = "monotonic", [4] = "monotonic_raw", [7] = "boottime", [11] = "tai"};
	struct strbuf *text = section->text;
	struct clock_reference reference;
	if (!recording_clock_reference(section->recording, &reference))
		cursor_fail(&section->cursor);
	const char *clock =
	    (reference.clock < ARRAY_COUNT(clocks) ? clocks[reference.clock] : NULL) ?: "(not found)";
	strbuf_printf(text, "# clockid: %s (%u)\n# reference time: ", clock, reference.clock);
	strbuf_time_of_day(text, reference.time_of_day, false);
	strbuf_puts(text, " = ");
	strbuf_seconds(text, reference.time_of_day, 0, false);
	strbuf_puts(text, " (TOD) = ");
	strbuf_seconds(text, reference.time, 0, true);
	strbuf_printf(text, " (%s)\n", clock);
}

static void list_elf_machine(struct section *section)
{
	uint32_t machine = cursor_u32(&section->cursor), flags = cursor_u32(&section->cursor);
	strbuf_printf(section->text, "# e_machine : %u\n#   e_flags : %u\n", machine, flags);
}

static void list_line_size(struct section *section)
{
	strbuf_printf(section->text, "# cacheline size: %u\n", cursor_u32(&section->cursor));
}

static const struct {
	void (*list)(struct section *section);
	bool needs_full;
	const char *label; /* of a section that is one string */
	const char *line;  /* for one that only marks the recording */
} printers[FEATURE_KNOWN_END] = {
    [FEATURE_HOSTNAME] = {.label = "# hostname : "},
    [FEATURE_OSRELEASE] = {.label = "# os release : "},
    [FEATURE_VERSION] = {.label = "# perf version : "},
    [FEATURE_ARCH] = {.label = "# arch : "},
    [FEATURE_NRCPUS] = {.list = list_cpu_counts},
    [FEATURE_CPUDESC] = {.label = "# cpudesc : "},
    [FEATURE_CPUID] = {.label = "# cpuid : "},
    [FEATURE_TOTAL_MEM] = {.list = list_total_memory},
    [FEATURE_CMDLINE] = {.list = list_command_line},
    [FEATURE_EVENT_DESC] = {.list = list_events},
    [FEATURE_CPU_TOPOLOGY] = {.list = list_cpu_topology, .needs_full = true},
    [FEATURE_NUMA_TOPOLOGY] = {.list = list_numa_topology, .needs_full = true},
    [FEATURE_BRANCH_STACK] = {.line = "# contains samples with branch stack\n"},
    [FEATURE_PMU_MAPPINGS] = {.list = list_pmus},
    [FEATURE_GROUP_DESC] = {.list = list_groups},
    [FEATURE_AUXTRACE] = {.line = "# contains AUX area data (e.g. instruction trace)\n"},
    [FEATURE_STAT] = {.line = "# contains stat data\n"},
    [FEATURE_CACHE] = {.list = list_caches, .needs_full = true},
    [FEATURE_SAMPLE_TIME] = {.list = list_sample_times},
    [FEATURE_MEM_TOPOLOGY] = {.list = list_memory_topology, .needs_full = true},
    [FEATURE_CLOCKID] = {.list = list_clock_resolution},
    [FEATURE_DIR_FORMAT] = {.list = list_folder_format},
    [FEATURE_BPF_PROG_INFO] = {.list = list_bpf_programs},
    [FEATURE_BPF_BTF] = {.list = list_bpf_types},
    [FEATURE_COMPRESSED] = {.list = list_compression},
    [FEATURE_CPU_PMU_CAPS] = {.list = list_cpu_capabilities},
    [FEATURE_CLOCK_DATA] = {.list = list_clock_reference},
    [FEATURE_HYBRID_TOPOLOGY] = {.list = list_hybrid_topology, .needs_full = true},
    [FEATURE_PMU_CAPS] = {.list = list_pmu_capabilities},
    [FEATURE_CPU_DOMAIN_INFO] = {.list = list_cpu_domains, .needs_full = true},
    [FEATURE_E_MACHINE] = {.list = list_elf_machine},
    [FEATURE_CACHE_LINE_SIZE] = {.list = list_line_size},
};

bool feature_is_listed(uint64_t feature)
{
	return feature < FEATURE_KNOWN_END &&
	       (printers[feature].list || printers[feature].label || printers[feature].line);
}

void feature_text(const struct recording *recording, enum feature feature, struct bytes bytes,
                  struct runtime *runtime, struct strbuf *text)
{
	struct section section = {recording, cursor_over(bytes, recording->swap), text};
	size_t start = text->size;
	if (printers[feature].list)
		printers[feature].list(&section);
	else if (printers[feature].label)
		section_add_string(&section, printers[feature].label, "\n");
	else
		strbuf_puts(text, printers[feature].line);
	if (!section.cursor.overrun)
		return;
	text->size = start;
	/* A recorder that had nothing to say may leave a section empty. */
	if (bytes.size)
		runtime_say_error(runtime, SEVERITY_DAMAGE,
		                  recording_section_error(recording, bytes.data, feature_name(feature)));
}

static void add_layout(const struct recording *recording, struct strbuf *text)
{
	struct tm local = {0};
	char date[64];
	localtime_r(&recording->status.st_mtime, &local);
	strbuf_puts(text, "# ========\n# captured on    : ");
	strbuf_add(text, date, strftime(date, sizeof date, "%a %b %e %T %Y", &local));
	const struct file_layout *layout = &recording->layout;
	strbuf_printf(text,
	              "\n# header version : 1\n# data offset    : %" PRIu64
	              "\n# data size      : %" PRIu64 "\n# feat offset    : %" PRIu64 "\n",
	              layout->data_offset, layout->data_size, layout->data_offset + layout->data_size);
}

static void add_features(const struct session *session, bool full, struct strbuf *text)
{
	const struct recording *recording = &session->recording;
	for (unsigned feature = 0; feature < FEATURE_KNOWN_END; feature++) {
		if (!recording->features[feature].data || !feature_is_listed(feature))
			continue;
		if (full || !printers[feature].needs_full)
			feature_text(recording, feature, recording->features[feature], session->runtime, text);
		else
			strbuf_printf(text, "# %s info available, use -I to display\n", feature_name(feature));
	}
}

static void add_missing(const struct recording *recording, struct strbuf *text)
{
	strbuf_puts(text, "# missing features: ");
	for (unsigned feature = 1; feature < FEATURE_KNOWN_END; feature++)
		if (!recording->features[feature].data)
			strbuf_printf(text, "%s ", feature_name(feature));
	strbuf_putc(text, '\n');
}

struct error *inspect_header(const struct session *session, bool full, struct output *output)
{
	const struct recording *recording = &session->recording;
	AUTO(strbuf_free) struct strbuf text = {0};
	add_layout(recording, &text);
	if (!recording->is_pipe) {
		add_features(session, full, &text);
		add_missing(recording, &text);
	}
	strbuf_puts(&text, "# ========\n#\n");
	if (recording->is_pipe)
		add_features(session, full, &text);
	return output_write(output, &text);
}
