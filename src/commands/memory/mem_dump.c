#include "commands/memory/mem_dump.h"

#include "base/text.h"
#include "perfdata/access.h"
#include "perfdata/names.h"
#include "query/order.h"

#include <inttypes.h>

struct dumper {
	struct session *session;
	const struct mem_dump_options *options;
	struct sample_judge *judge;
	unsigned worker;
	struct sample_reader samples;
	struct timeline_reader timeline;
};

static void put_sample(struct dumper *dumper, const struct sample *sample, struct strbuf *text)
{
	const struct mem_dump_options *options = dumper->options;
	const struct session *session = dumper->session;
	if (!event_has_accesses(session_event(session, sample->event)) ||
	    !selection_admits(options->selection, sample))
		return;
	const struct task_state *task =
	    timeline_task(&dumper->timeline, sample->pid, sample->tid, sample_moment(sample));
	if (dumper->judge &&
	    !sample_judge_shows(dumper->judge, dumper->worker, &dumper->timeline, task, sample))
		return;
	const struct mapping *mapping =
	    timeline_mapping(&dumper->timeline, task, sample->mode, sample->ip);
	struct image *image = mapping ? image_set_get(session->images, mapping->image) : NULL;
	uint64_t offset = sample->ip - (mapping ? mapping->bias : 0);
	const struct symbol *symbol = image ? image_symbol_at_offset(image, offset) : NULL;
	const char *gap = options->separator ?: " ";
	strbuf_printf(text, "%d%s%d%s0x%" PRIx64 "%s0x%" PRIx64 "%s", sample->pid, gap, sample->tid,
	              gap, sample->ip, gap, sample->addr, gap);
	if (options->physical_addresses)
		strbuf_printf(text, "0x%016" PRIx64 "%s", sample->physical_address, gap);
	if (options->page_sizes) {
		strbuf_page_size(text, sample->data_page_size);
		strbuf_puts(text, gap);
	}
	strbuf_printf(text, "%" PRIu64 "%s0x%" PRIx64 "%s", sample->weight, gap, sample->data_source,
	              gap);
	size_t names = text->size;
	strbuf_puts_visible(text, image ? image_long_name(image) : "???");
	strbuf_putc(text, ':');
	strbuf_puts_visible(text, symbol ? image_symbol_name(image, symbol) : "???");
	strbuf_hide_separator(text, names, options->separator);
	strbuf_putc(text, '\n');
}

static struct error *put_item(void *context, unsigned worker, const struct ordered_item *item,
                              struct strbuf *text)
{
	struct dumper *dumper = (struct dumper *)context + worker;
	if (item->event == TRACED_ITEM) {
		if (!item->traced->is_gap)
			put_sample(dumper, &item->traced->sample, text);
	} else if (item->event != NO_ID) {
		TRY(order_read_sample(&dumper->samples, item));
		put_sample(dumper, &dumper->samples.sample, text);
	}
	return NULL;
}

struct error *mem_dump(struct session *session, const struct mem_dump_options *options,
                       struct output *output)
{
	TRY(recording_check_accesses(&session->recording));
	AUTO(sample_judge_free) struct sample_judge *judge = NULL;
	TRY(sample_judge_new(&judge, options->selection, session));
	AUTO(strbuf_free) struct strbuf heading = {0};
	strbuf_printf(&heading, "# PID, TID, IP, ADDR, %s%sLOCAL WEIGHT, DSRC, SYMBOL\n",
	              options->physical_addresses ? "PHYS ADDR, " : "",
	              options->page_sizes ? "DATA PAGE SIZE, " : "");
	TRY(output_write(output, &heading));
	unsigned threads = session->runtime->threads;
	AUTO_FREE struct dumper *dumpers = NEW_ARRAY(struct dumper, threads);
	for (struct dumper *dumper = dumpers; dumper < dumpers + threads; dumper++) {
		dumper->session = session;
		dumper->options = options;
		dumper->judge = judge;
		dumper->worker = dumper - dumpers;
		sample_reader_init(&dumper->samples, &session->recording);
		timeline_reader_init(&dumper->timeline, session->timeline);
	}
	struct order_options order = {.trace = session->trace, .trace_needs = TRACE_NEEDS_ALL};
	struct error *error = order_print(&session->recording, session->runtime, &order, threads,
	                                  put_item, dumpers, output);
	for (unsigned i = 0; i < threads; i++)
		sample_reader_free(&dumpers[i].samples);
	return error;
}
