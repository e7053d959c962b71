/*
 * usage: make_recording OUTPUT [pipe] [swap] [zstd] [old-zstd] <SCRIPT
 *
 * Writes a perf.data from lines of "KIND name=value ...". Numbers are in C's notation, lists take
 * commas, and %XX in a text is that byte. Events and features come before records.
 *
 *   arch|host|release value=TEXT         feature id=N words=32-bit words
 *   binary path= build_id=HEX mode=
 *   event name= type= config= period= fields=SAMPLE_* flags=ATTR_* read_format= branch_type=
 *         regs_user= regs_intr= clockid= size= members=(of its group, itself included)
 *         unwound=(1 for the layout of "record -g")
 *   comm pid= tid= name=                 fork|exit pid= tid= ppid= ptid=
 *   mmap pid= start= size= offset= path= prot= inode= generation= build_id= mode=
 *   ksymbol start= size= name= flags=    cgroup id= path=
 *   sample ip= period= addr= weight= weight2= weight3= data_src= phys_addr= cgroup= count=(copies)
 *          chain= branches=from,to,flags,... hw_index= regs= stack=words raw=HEX values=by event
 *   record type= words= (any kernel record)        round
 *
 * A mapping of an existing file in user mode gets that file's build id, as it would from the
 * kernel, unless build_id= or inode= is given.
 *
 * Any record takes event= (an index), time=, pid=, tid=, cpu=, mode= and misc=. The time goes up by
 * a microsecond unless given, the pid is 1, the tid is the pid and the mode is user.
 */
#include "base/text.h"
#include "mapped_build_id.h"
#include "perfdata/writer.h"
#include "support/support.h"

#include <stdio.h>
#include <sys/mman.h>

enum {
	FIRST_ID = 100,
	USUAL_FIELDS =
	    SAMPLE_IDENTIFIER | SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_CPU | SAMPLE_PERIOD,
};

struct script {
	struct writer writer;
	VEC(struct event) events;
	string_vec words; /* of the current line */
	struct arena arena;
	uint64_t time;
	bool begun;
};

static _Noreturn void give_up(const char *what, const char *detail)
{
	fprintf(stderr, "make_recording: %s %s\n", what, detail);
	exit(1);
}

static void check(struct error *error)
{
	if (error)
		give_up("failed:", error->message);
}

static const char *find(const struct script *script, const char *name)
{
	vec_each (word, &script->words)
		if (text_starts_with(*word, name) && (*word)[strlen(name)] == '=')
			return *word + strlen(name) + 1;
	return NULL;
}

static uint64_t number(const struct script *script, const char *name, uint64_t fallback)
{
	const char *value = find(script, name);
	return value ? strtoull(value, NULL, 0) : fallback;
}

static uint8_t hex_byte(const char *digits)
{
	return strtoul((char[]){digits[0], digits[1], 0}, NULL, 16);
}

static const char *text(struct script *script, const char *name, const char *fallback)
{
	const char *value = find(script, name);
	if (!value)
		return fallback;
	char *copy = arena_alloc(&script->arena, strlen(value) + 1);
	for (char *out = copy; *value; value += *value == '%' ? 3 : 1)
		*out++ = *value == '%' ? (char)hex_byte(value + 1) : *value;
	return copy;
}

static struct bytes hex(struct script *script, const char *name)
{
	const char *digits = text(script, name, "");
	size_t size = strlen(digits) / 2;
	uint8_t *data = arena_alloc(&script->arena, size);
	for (size_t i = 0; i < size; i++)
		data[i] = hex_byte(digits + 2 * i);
	return (struct bytes){data, size};
}

static uint32_t list(struct script *script, const char *name, uint64_t **values)
{
	AUTO_VEC string_vec pieces = {0};
	text_split(text(script, name, ""), ",", &script->arena, &pieces);
	*values = ARENA_ARRAY(&script->arena, uint64_t, pieces.count + 64);
	for (size_t i = 0; i < pieces.count; i++)
		(*values)[i] = strtoull(pieces.items[i], NULL, 0);
	return pieces.count;
}

static void add_event(struct script *script)
{
	struct event event = {.name = text(script, "name", "cpu-clock"),
	                      .group_size = number(script, "members", 1),
	                      .attr = {.type = number(script, "type", EVENT_SOFTWARE),
	                               .size = number(script, "size", 128),
	                               .config = number(script, "config", 0),
	                               .sample_period = number(script, "period", 1000),
	                               .sample_type = number(script, "fields", USUAL_FIELDS),
	                               .flags = number(script, "flags", BIT(ATTR_SAMPLE_ID_ALL)),
	                               .read_format = number(script, "read_format", 0),
	                               .branch_sample_type = number(script, "branch_type", 0),
	                               .sample_regs_user = number(script, "regs_user", 0),
	                               .clockid = (int32_t)number(script, "clockid", 0),
	                               .sample_regs_intr = number(script, "regs_intr", 0)}};
	if (number(script, "unwound", 0)) {
		event.attr.sample_stack_user = 8;
		attr_mark_unwound(&event.attr);
		attr_wrap(&event.attr);
	}
	vec_push(&event.ids, FIRST_ID + script->events.count);
	vec_push(&script->events, event);
}

static void add_sample(struct script *script, const struct event_attr *attr, uint16_t misc,
                       const struct record_trailer *who)
{
	uint64_t *chain, *branches, *registers, *stack, *values;
	struct sample sample = {.misc = misc,
	                        .id = who->id,
	                        .pid = who->pid,
	                        .tid = who->tid,
	                        .cpu = who->cpu,
	                        .time = who->time,
	                        .ip = number(script, "ip", 0),
	                        .period = number(script, "period", attr->sample_period),
	                        .addr = number(script, "addr", 0),
	                        .weight = number(script, "weight", 0),
	                        .weight2 = number(script, "weight2", 0),
	                        .weight3 = number(script, "weight3", 0),
	                        .data_source = number(script, "data_src", 0),
	                        .physical_address = number(script, "phys_addr", 0),
	                        .cgroup = number(script, "cgroup", 0),
	                        .branch_hw_index = number(script, "hw_index", 0),
	                        .raw = hex(script, "raw")};
	sample.chain_count = list(script, "chain", &chain);
	sample.chain = chain;
	sample.branch_count = list(script, "branches", &branches) / 3;
	sample.branches = (const struct branch_entry *)branches;
	uint64_t abi = list(script, "regs", &registers) ? number(script, "abi", REGISTERS_64) : 0;
	sample.user_registers = sample.interrupt_registers =
	    (struct sample_registers){abi, 0, registers};
	sample.user_stack.size = 8 * list(script, "stack", &stack);
	sample.user_stack.data = (const uint8_t *)stack;
	sample.counter_count = list(script, "values", &values);
	struct counter_value *counters =
	    ARENA_ARRAY(&script->arena, struct counter_value, sample.counter_count + 1);
	for (size_t i = 0; i < sample.counter_count; i++)
		counters[i] = (struct counter_value){.value = values[i], .id = who->id + i};
	sample.counters = counters;
	for (uint64_t left = number(script, "count", 1); left; left--)
		encode_sample(&script->writer.records, attr, &sample);
}

static struct build_id mapped_build_id(struct script *script)
{
	if (find(script, "build_id") || find(script, "inode") ||
	    number(script, "mode", MODE_USER) != MODE_USER)
		return build_id_from(hex(script, "build_id"));
	return build_id_of_file(text(script, "path", ""));
}

/* Returns the record's type. */
static uint32_t describe_record(struct script *script, const char *kind,
                                struct decoded_record *record)
{
	int32_t pid = record->trailer.pid, tid = record->trailer.tid,
	        parent = number(script, "ppid", 1);
	uint64_t start = number(script, "start", 0), size = number(script, "size", 0x1000);
	if (text_equal(kind, "comm")) {
		record->comm = (struct comm_record){pid, tid, text(script, "name", "")};
		return RECORD_COMM;
	}
	if (text_equal(kind, "fork") || text_equal(kind, "exit")) {
		record->task = (struct task_record){pid, parent, tid, number(script, "ptid", parent),
		                                    record->trailer.time};
		return text_equal(kind, "fork") ? RECORD_FORK : RECORD_EXIT;
	}
	if (text_equal(kind, "ksymbol")) {
		record->ksymbol = (struct ksymbol_record){start, size, 1, number(script, "flags", 0),
		                                          text(script, "name", "")};
		return RECORD_KSYMBOL;
	}
	if (text_equal(kind, "cgroup")) {
		record->cgroup = (struct cgroup_record){number(script, "id", 0), text(script, "path", "")};
		return RECORD_CGROUP;
	}
	if (!text_equal(kind, "mmap"))
		give_up("unknown kind of line:", kind);
	record->mmap = (struct mmap_record){.pid = pid,
	                                    .tid = tid,
	                                    .start = start,
	                                    .size = size,
	                                    .page_offset = number(script, "offset", 0),
	                                    .inode = number(script, "inode", 0),
	                                    .inode_generation = number(script, "generation", 0),
	                                    .build_id = mapped_build_id(script),
	                                    .prot = number(script, "prot", PROT_READ | PROT_EXEC),
	                                    .flags = MAP_PRIVATE,
	                                    .path = text(script, "path", "")};
	return RECORD_MMAP2;
}

static void begin(struct script *script)
{
	size_t word_count = script->words.count;
	script->words.count = 0; /* the line's words are not meant for the default event */
	if (!script->events.count)
		add_event(script);
	script->words.count = word_count;
	if (!script->begun)
		check(writer_begin(&script->writer, script->events.items, script->events.count));
	script->begun = true;
}

static void add_record(struct script *script, const char *kind)
{
	struct encoder *records = &script->writer.records;
	uint32_t event = number(script, "event", 0);
	const struct event_attr *attr =
	    &script->events.items[MIN(event, script->events.count - 1)].attr;
	struct decoded_record record = {.trailer = {.id = FIRST_ID + event,
	                                            .pid = number(script, "pid", 1),
	                                            .cpu = number(script, "cpu", 0)}};
	record.trailer.tid = number(script, "tid", record.trailer.pid);
	record.trailer.time = script->time = number(script, "time", script->time + 1000);
	uint16_t misc = number(script, "misc", 0) | number(script, "mode", MODE_USER);
	if (text_equal(kind, "sample")) {
		add_sample(script, attr, misc, &record.trailer);
	} else if (text_equal(kind, "round")) {
		encode_record_end(records, encode_record_begin(records, RECORD_FINISHED_ROUND, 0));
		check(writer_flush(&script->writer));
	} else if (text_equal(kind, "record")) {
		uint64_t *words;
		size_t start = encode_record_begin(records, number(script, "type", 0), misc);
		for (size_t i = 0, count = list(script, "words", &words); i < count; i++)
			encode_u64(records, words[i]);
		encode_trailer(records, start, attr, &record.trailer);
		encode_record_end(records, start);
	} else {
		uint32_t type = describe_record(script, kind, &record);
		bool has_id =
		    type == RECORD_MMAP2 && (find(script, "build_id") || record.mmap.build_id.size);
		encode_record(records, attr, type, misc | (has_id ? MISC_MMAP_BUILD_ID : 0), &record);
	}
}

static void run_line(struct script *script)
{
	const char *kind = script->words.items[0];
	struct writer *writer = &script->writer;
	enum feature string_feature = text_equal(kind, "arch")      ? FEATURE_ARCH
	                              : text_equal(kind, "host")    ? FEATURE_HOSTNAME
	                              : text_equal(kind, "release") ? FEATURE_OSRELEASE
	                                                            : FEATURE_LIMIT;
	if (string_feature != FEATURE_LIMIT) {
		encode_feature_string(writer_feature(writer, string_feature), text(script, "value", ""));
	} else if (text_equal(kind, "feature")) {
		uint64_t *words;
		struct encoder *feature = writer_feature(writer, number(script, "id", 0) % FEATURE_LIMIT);
		for (size_t i = 0, count = list(script, "words", &words); i < count; i++)
			encode_u32(feature, words[i]);
	} else if (text_equal(kind, "binary")) {
		writer_list_binary(writer, &(struct listed_binary){text(script, "path", ""),
		                                                   build_id_from(hex(script, "build_id")),
		                                                   -1, number(script, "mode", MODE_USER)});
	} else if (text_equal(kind, "event")) {
		add_event(script);
	} else {
		begin(script);
		add_record(script, kind);
	}
}

int main(int argc, char **argv)
{
	if (argc < 2)
		give_up("usage:", "make_recording OUTPUT [pipe] [swap] [zstd] [old-zstd] <SCRIPT");
	struct writer_options options = {0};
	for (int i = 2; i < argc; i++) {
		options.pipe |= text_equal(argv[i], "pipe");
		options.swap |= text_equal(argv[i], "swap");
		options.old_compression |= text_equal(argv[i], "old-zstd");
		options.compression_level |= text_ends_with(argv[i], "zstd");
	}
	AUTO(pending_file_close) struct pending_file file = {0};
	check(pending_file_open(&file, argv[1], 0600));
	struct script script = {0};
	writer_init(&script.writer, file.fd, argv[1], &options);
	AUTO_FREE char *line = NULL;
	for (size_t size = 0; getline(&line, &size, stdin) > 0; script.words.count = 0) {
		text_split(line, " \t\n", &script.arena, &script.words);
		if (script.words.count)
			run_line(&script);
	}
	begin(&script);
	check(writer_finish(&script.writer));
	check(pending_file_commit(&file));
	writer_free(&script.writer);
	vec_each (event, &script.events)
		vec_free(&event->ids);
	vec_free(&script.events);
	vec_free(&script.words);
	arena_free(&script.arena);
	return 0;
}
