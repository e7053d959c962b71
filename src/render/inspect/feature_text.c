#include "render/inspect/feature_text.h"

#include "base/text.h"
#include "perfdata/features.h"
#include "perfdata/names.h"
#include "render/inspect/attr_text.h"

#include <inttypes.h>

void section_add_string(struct section *section, const char *before, const char *after)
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

/* With a NULL name, that follows the capabilities. */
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

bool feature_needs_full(uint64_t feature)
{
	return feature < FEATURE_KNOWN_END && printers[feature].needs_full;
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
