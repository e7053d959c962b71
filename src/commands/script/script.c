/* From options to printers, and from ordered items to the lines that pass the filters. */
#include "base/output_file.h"
#include "base/text.h"
#include "commands/inspect/dump.h"
#include "commands/inspect/record_text.h"
#include "commands/script/printer.h"
#include "perfdata/records.h"
#include "query/order.h"
#include "query/selection.h"

#include <inttypes.h>

/* The file that --per-event-dump writes for one event. */
struct event_file {
	struct output_file file;
	char *path;
	struct strbuf text;
	uint64_t samples, size;
};

struct worker {
	struct printer printer;
	struct sample_reader reader;
};

struct run {
	struct script script;
	struct name_stream names;
	unsigned threads;
	struct worker *workers;
	struct script_history history;
	size_t event_count;
	uint64_t all_fields;
	struct order_options shown;
	struct dump *dump;        /* NULL without -D */
	struct event_file *files; /* by event; NULL without --per-event-dump */
};

/* A task is selected by the name that its line shows. */
static bool shows_sample(struct printer *printer)
{
	struct task_state task = printer->task;
	task.comm = task.comm_known;
	return sample_judge_shows(printer->script->judge, printer->worker, &printer->timeline, &task,
	                          printer->sample);
}

static bool shows_code(struct printer *printer)
{
	const struct selection *selection = &printer->script->selection;
	struct mapped_address mapped = sample_address(printer);
	struct located at = locate(printer, mapped);
	struct function_ref own = {.image = at.image, .symbol = at.symbol};
	if (selects_function(selection, own, at.offset))
		return true;
	/* A number among the symbols is a run-time address, of the sample or of its function. */
	uint64_t range = MAX(printer->script->options->address_range, 1);
	uint64_t function = mapped.address - (at.symbol ? at.address - at.symbol->start : 0);
	vec_each (address, &selection->symbol_addresses)
		if (at.image && (mapped.address - *address < range || function == *address))
			return selection_shows_code(
			    &(struct selection){.dsos = selection->dsos, .symbol_text = selection->symbol_text},
			    at.image, at.symbol, at.offset);
	return false;
}

static bool passes_switch(struct printer *printer)
{
	const struct script *script = printer->script;
	bool *off = &printer->history->switched_off;
	if (printer->sample->event != (*off ? script->switch_on : script->switch_off))
		return !*off;
	*off = !*off;
	return script->options->show_switching;
}

/* Makes the sample the one in hand, unless it is not to be printed. */
static bool take_sample(struct printer *printer, const struct sample *sample)
{
	const struct selection *selection = &printer->script->selection;
	if (!selection_admits(selection, sample))
		return false;
	printer->sample = sample;
	printer->task =
	    *timeline_task(&printer->timeline, sample->pid, sample->tid, sample_moment(sample));
	printer->fields = printer->script->events[sample->event].fields;
	return (!printer->script->judge || shows_sample(printer)) &&
	       (!selection_on_code(selection) || shows_code(printer)) && passes_switch(printer) &&
	       printer->fields;
}

/* The task whose name begins a record's line, and the header as if the record were a sample. */
static void take_record(struct printer *printer, const struct record *record,
                        const struct decoded_record *decoded, struct sample *header)
{
	const struct record_trailer *trailer = &decoded->trailer;
	*header = (struct sample){.event = trailer->event == NO_ID ? 0 : trailer->event,
	                          .misc = record->misc,
	                          .time = trailer->time,
	                          .pid = trailer->pid,
	                          .tid = trailer->tid,
	                          .cpu = trailer->cpu};
	int32_t pid = trailer->pid, tid = trailer->tid;
	struct cursor body = cursor_over(record->body, printer->script->session->recording.swap);
	bool is_task = record->type == RECORD_FORK || record->type == RECORD_EXIT;
	if (record->type == RECORD_MMAP || record->type == RECORD_MMAP2)
		pid = decoded->mmap.pid, tid = decoded->mmap.tid;
	else if (record->type == RECORD_COMM)
		pid = decoded->comm.pid, tid = decoded->comm.tid;
	else if (record->type == RECORD_NAMESPACES)
		pid = (int32_t)cursor_u32(&body), tid = (int32_t)cursor_u32(&body);
	else if (is_task)
		pid = decoded->task.pid, tid = decoded->task.tid;
	const struct script *script = printer->script;
	if (!attr_has(&session_event(script->session, header->event)->attr, ATTR_SAMPLE_ID_ALL)) {
		header->pid = pid, header->tid = tid, header->cpu = 0;
		header->time = is_task ? decoded->task.time : 0;
	}
	struct moment moment = {trailer->time, record->position + (record->type != RECORD_EXIT)};
	printer->task = *timeline_task(&printer->timeline, pid, tid, moment);
	/* The timeline cannot tell apart the records that describe tasks which were already running. */
	if (record->type == RECORD_FORK)
		printer->task.comm_known = timeline_task(&printer->timeline, decoded->task.parent_pid,
		                                         decoded->task.parent_tid, moment)
		                               ->comm_known;
	printer->sample = header;
	printer->fields = script->events[header->event].fields;
}

static struct error *print_record(struct printer *printer, const struct record *record)
{
	const struct script *script = printer->script;
	if (record->type < RECORD_TOOL_START) {
		struct decoded_record decoded;
		struct sample header;
		TRY(record_decode(&script->session->recording, record, &decoded));
		take_record(printer, record, &decoded, &header);
		if (header.cpu >= 0 && !ranges_allow(&script->selection.cpus, header.cpu))
			return NULL;
		print_line_start(printer, record->type);
	}
	strbuf_printf(printer->text, "PERF_RECORD_%s", record_type_name(record->type));
	return record_text(script->session, &printer->timeline, record, printer->text);
}

static struct error *drain(struct event_file *file, bool all)
{
	size_t before = file->text.size;
	TRY((all ? output_write : output_drain)(file->file.output, &file->text));
	file->size += before - file->text.size;
	return NULL;
}

static struct error *print_if_wanted(struct run *run, struct printer *printer,
                                     const struct sample *sample)
{
	if (!take_sample(printer, sample))
		return NULL;
	if (!run->files) {
		print_sample(printer);
		return NULL;
	}
	struct event_file *file = &run->files[sample->event];
	printer->text = &file->text;
	print_sample(printer);
	file->samples++;
	return drain(file, false);
}

static struct error *print_lines(struct run *run, unsigned worker, const struct ordered_item *item,
                                 struct strbuf *text)
{
	struct printer *printer = &run->workers[worker].printer;
	struct sample_reader *reader = &run->workers[worker].reader;
	printer->text = text;
	if (item->event == TRACED_ITEM) {
		if (!item->traced->is_gap)
			return print_if_wanted(run, printer, &item->traced->sample);
		print_gap(printer, &item->traced->gap);
		return NULL;
	}
	if (run->dump)
		TRY(dump_item(run->dump, worker, item, text));
	if (item->event == NO_ID) {
		struct record record = recording_record_at(reader->recording, item->position);
		if (record.type >= RECORD_TOOL_END || !run->shown.records[record.type])
			return NULL;
		size_t start = text->size;
		struct error *error = print_record(printer, &record);
		if (error)
			text->size = start;
		runtime_say_error(run->script.session->runtime, SEVERITY_DAMAGE, error);
		return NULL;
	}
	TRY(order_read_sample(reader, item));
	return print_if_wanted(run, printer, &reader->sample);
}

static struct error *print_item(void *context, unsigned worker, const struct ordered_item *item,
                                struct strbuf *text)
{
	struct run *run = context;
	struct printer *printer = &run->workers[worker].printer;
	printer->has_ticket = take_ticket_flag(text);
	struct error *error = print_lines(run, worker, item, text);
	if (printer->has_ticket)
		add_ticket_flag(text);
	return error;
}

static struct error *open_files(struct run *run)
{
	const struct recording *recording = &run->script.session->recording;
	run->files = NEW_ARRAY(struct event_file, recording->events.count);
	AUTO(interner_free) struct interner taken = {0};
	for (uint32_t i = 0; i < recording->events.count; i++) {
		AUTO_FREE char *name = xstrdup(recording->events.items[i].name);
		for (char *slash = name; (slash = strchr(slash, '/'));)
			*slash = '_';
		bool repeated = interner_find(&taken, name, strlen(name)) != NO_ID;
		interner_add_string(&taken, name);
		struct event_file *file = &run->files[i];
		file->path = repeated ? xasprintf("%s.%s.%u.dump", recording->path, name, i)
		                      : xasprintf("%s.%s.dump", recording->path, name);
		TRY(output_file_open(&file->file, &run->script.session->runtime->inputs, file->path, NULL));
	}
	return NULL;
}

static struct error *commit_files(struct run *run, struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	for (size_t i = 0; i < session_event_count(run->script.session); i++) {
		struct event_file *file = &run->files[i];
		TRY(drain(file, true));
		strbuf_printf(&text, "[ perf script: Wrote %.3f MB ", (double)file->size / (1 << 20));
		strbuf_puts_visible(&text, file->path);
		strbuf_printf(&text, " (%" PRIu64 " samples) ]\n", file->samples);
		TRY(output_file_commit(&file->file));
	}
	return output_write(output, &text);
}

static struct error *find_event(const struct session *session, const char *option, const char *name,
                                uint32_t *event)
{
	*event = NO_ID;
	for (uint32_t i = session_event_count(session); name && i--;)
		if (text_equal(session_event(session, i)->name, name))
			*event = i;
	if (name && *event == NO_ID)
		return error_new("%s: the recording has no event '%s'; 'hotlens evlist' lists them", option,
		                 name);
	return NULL;
}

static struct error *start_judge(struct script *script)
{
	struct selection any_code = selection_of_any_code(&script->selection);
	sample_judge_free(&script->judge);
	return sample_judge_new(&script->judge, &any_code, script->session);
}

static struct error *prepare_filters(struct script *script)
{
	const struct script_options *options = script->options;
	TRY(selection_parse(&script->selection, &options->selection, script->session));
	script->selection.stacks = options->stack;
	TRY(start_judge(script));
	if (options->relative_time && options->selection.time &&
	    !strchr(options->selection.time, '%')) {
		uint64_t first = session_time_span(script->session).first;
		vec_each (range, &script->selection.times) {
			range->first += MIN(first, UINT64_MAX - range->first);
			range->last += MIN(first, UINT64_MAX - range->last);
		}
	}
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec names = {0};
	text_split(options->stop_symbols ?: "", ",", &arena, &names);
	vec_each (name, &names)
		interner_add_string(&script->stop_symbols, *name);
	script->stop_names = typed_names_new(&script->stop_symbols, NULL);
	TRY(typed_names_scan(script->stop_names, script->session, true));
	TRY(find_event(script->session, "--switch-on", options->switch_on, &script->switch_on));
	return find_event(script->session, "--switch-off", options->switch_off, &script->switch_off);
}

static bool counts_page_faults(const struct event *event)
{
	enum {
		ALL_FAULTS = 2,
		MINOR_FAULTS = 5,
		MAJOR_FAULTS = 6
	};
	uint64_t config = event->attr.config;
	return event->attr.type == EVENT_SOFTWARE &&
	       (config == ALL_FAULTS || config == MINOR_FAULTS || config == MAJOR_FAULTS);
}

static void prepare_event(struct script *script, uint32_t index, uint64_t fields, size_t name_width)
{
	const struct event *event = session_event(script->session, index);
	struct script_event *shown = &script->events[index];
	bool is_bpf_output = event->attr.type == EVENT_SOFTWARE &&
	                     event->attr.config == SOFTWARE_BPF_OUTPUT &&
	                     !text_equal(event->name, "offcpu-time");
	shown->fields = is_bpf_output ? fields : fields & ~FIELD(BPF_OUTPUT);
	shown->has_stack = script->stacks && (fields & FIELD(IP)) &&
	                   (event_samples(event, SAMPLE_CALLCHAIN) ||
	                    stack_plan_source(script->stacks, index) != STACK_BEST);
	shown->is_branch_trace = event_is_branch_trace(event);
	shown->names_addr = shown->is_branch_trace || counts_page_faults(event);
	strbuf_repeat(&shown->label, ' ', (ptrdiff_t)(name_width - strlen(event->name)));
	strbuf_puts_visible(&shown->label, event->name);
	strbuf_puts(&shown->label, ": ");
}

static struct error *prepare_events(struct run *run)
{
	struct script *script = &run->script;
	struct session *session = script->session;
	const struct script_options *options = script->options;
	size_t count = session_event_count(session), name_width = 0;
	run->event_count = count;
	script->events = NEW_ARRAY(struct script_event, count);
	AUTO_FREE uint64_t *fields = NEW_ARRAY(uint64_t, count);
	TRY(fields_of_events(&options->fields, &session->recording, !options->hide_stacks, fields));
	for (size_t i = 0; i < count; i++) {
		run->all_fields |= fields[i];
		name_width = MAX(name_width, strlen(session_event(session, i)->name));
	}
	if ((run->all_fields & FIELD(IP)) && !options->hide_stacks)
		script->stacks =
		    stack_plan_new(&session->recording, session->images, &options->stack, session->runtime);
	if (run->all_fields & FIELD(TRACE))
		script->tracepoints = tracepoints_open(session);
	if (run->all_fields & FIELD(SRCCODE))
		script->sources = source_cache_new(NULL, 0);
	if (run->all_fields & FIELD(DISASM))
		script->disassembler = disassembler_new(session->runtime->threads, SYNTAX_ATT);
	recording_clock_reference(&session->recording, &script->clock);
	for (size_t i = 0; i < count; i++)
		prepare_event(script, i, fields[i], name_width);
	return NULL;
}

static void free_events(struct run *run)
{
	struct script *script = &run->script;
	for (size_t i = 0; i < run->event_count; i++)
		strbuf_free(&script->events[i].label);
	free(script->events);
	if (script->stacks) {
		stack_plan_summarize(script->stacks, script->session->runtime);
		stack_plan_free(script->stacks);
	}
	source_cache_free(script->sources);
	disassembler_free(script->disassembler);
	tracepoints_close(script->tracepoints);
	script->stacks = NULL;
	script->sources = NULL;
	script->disassembler = NULL;
	script->tracepoints = NULL;
}

static void start_workers(struct run *run)
{
	struct script *script = &run->script;
	const struct script_options *options = script->options;
	bool uses_history = options->relative_time || options->delta_time || options->switch_on ||
	                    options->switch_off ||
	                    (run->all_fields & (FIELD(DATA_SRC) | FIELD(SRCCODE) | FIELD(CALLINDENT)));
	script->is_serial = uses_history || run->files;
	run->threads = script->is_serial ? 1 : script->session->runtime->threads;
	run->workers = NEW_ARRAY(struct worker, run->threads);
	for (unsigned i = 0; i < run->threads; i++) {
		struct printer *printer = &run->workers[i].printer;
		printer->script = script;
		printer->worker = i;
		printer->walker = script->stacks ? stack_walker_new(script->stacks) : NULL;
		printer->cache = KEY_TABLE(2, 2);
		printer->instructions = KEY_TABLE(2, INSTRUCTION_WORDS);
		printer->spelled = KEY_TABLE(1, 0);
		printer->history = &run->history;
		timeline_reader_init(&printer->timeline, script->session->timeline);
		sample_reader_init(&run->workers[i].reader, &script->session->recording);
	}
}

static void free_workers(struct run *run)
{
	for (struct worker *worker = run->workers; run->threads; run->threads--, worker++) {
		if (worker->printer.walker)
			stack_walker_free(worker->printer.walker);
		key_table_free(&worker->printer.cache);
		strbuf_free(&worker->printer.cached_texts);
		free(worker->printer.recent_runs);
		strbuf_free(&worker->printer.frame_lines);
		strbuf_free(&worker->printer.stack_text);
		vec_free(&worker->printer.printed);
		key_table_free(&worker->printer.instructions);
		key_table_free(&worker->printer.spelled);
		vec_free(&worker->printer.spellings);
		sample_reader_free(&worker->reader);
	}
	free(run->workers);
	run->workers = NULL;
}

static struct error *read_more(void *context)
{
	struct run *run = context;
	bool renewed;
	TRY(session_follow(run->script.session, &renewed));
	if (!renewed)
		return NULL;
	free_workers(run);
	if (run->event_count != session_event_count(run->script.session)) {
		free_events(run);
		TRY(prepare_events(run));
	}
	start_workers(run);
	return start_judge(&run->script);
}

static void finish(struct run *run)
{
	struct script *script = &run->script;
	free_workers(run);
	for (size_t i = 0; run->files && i < run->event_count; i++) {
		output_file_close(&run->files[i].file);
		free(run->files[i].path);
		strbuf_free(&run->files[i].text);
	}
	free(run->files);
	free_events(run);
	key_table_free(&run->history.source_lines);
	dump_free(run->dump);
	interner_free(&script->stop_symbols);
	typed_names_free(script->stop_names);
	name_stream_free(&run->names);
	sample_judge_free(&script->judge);
	selection_free(&script->selection);
}

static struct order_options order_for(const struct shown_records *shown)
{
	return (struct order_options){
	    .by_arrival = shown->rounds,
	    .read_more = read_more,
	    .records =
	        {
	            [RECORD_COMM] = shown->tasks,
	            [RECORD_FORK] = shown->tasks,
	            [RECORD_EXIT] = shown->tasks,
	            [RECORD_MMAP] = shown->mappings,
	            [RECORD_MMAP2] = shown->mappings,
	            [RECORD_SWITCH] = shown->switches,
	            [RECORD_SWITCH_CPU_WIDE] = shown->switches,
	            [RECORD_NAMESPACES] = shown->namespaces,
	            [RECORD_CGROUP] = shown->cgroups,
	            [RECORD_LOST] = shown->losses,
	            [RECORD_FINISHED_ROUND] = shown->rounds,
	            [RECORD_KSYMBOL] = shown->bpf || shown->text_pokes,
	            [RECORD_BPF_EVENT] = shown->bpf,
	            [RECORD_BPF_METADATA] = shown->bpf,
	            [RECORD_TEXT_POKE] = shown->text_pokes,
	        },
	};
}

bool script_can_follow(const struct script_options *options)
{
	const struct selection_options *filters = &options->selection;
	/* What a typed name means depends on all the functions that have samples. */
	bool has_names = filters->symbols || filters->caller || options->stop_symbols;
	bool needs_time_span = filters->time && (options->relative_time || strchr(filters->time, '%'));
	return !has_names && !needs_time_span && !options->dump && !options->shown.rounds &&
	       !options->file_per_event && !options->stack.stitch_lbr;
}

struct error *script_print(struct session *session, const struct script_options *options,
                           struct output *output)
{
	AUTO(finish) struct run run = {
	    .script = {.session = session, .options = options},
	    .history = {.switched_off = options->switch_on, .source_lines = KEY_TABLE(1, 2)}};
	TRY(prepare_filters(&run.script));
	TRY(prepare_events(&run));
	if (options->file_per_event)
		TRY(open_files(&run));
	name_stream_init(run.script.names = &run.names);
	start_workers(&run);
	struct order_options order = run.shown = order_for(&options->shown);
	if (options->dump) {
		run.dump = dump_new(session, &options->stack, true);
		order = dump_order(options->unsorted || order.by_arrival);
	} else {
		order.trace = session->trace;
		order.trace_needs = TRACE_NEEDS_ALL |
		                    (run.all_fields & FIELD(CALLINDENT) ? TRACE_NEEDS_DEPTH : 0) |
		                    (run.all_fields & FIELD(IPC) ? TRACE_NEEDS_CYCLES : 0);
	}
	output->rewrite = replace_tickets;
	output->rewrite_context = &run.names;
	struct error *error = order_print(&session->recording, session->runtime, &order, run.threads,
	                                  print_item, &run, output);
	output->rewrite = NULL;
	TRY(error);
	return run.files ? commit_files(&run, output) : NULL;
}
