#include "commands/report/wall_text.h"

#include "base/clock.h"
#include "base/text.h"

enum {
	MOST_SITES = 5,
	MOST_THREADS = 8,
	LEAST_SHARE = 200, /* a wait must take one part in so many */
};

static double seconds(uint64_t nanoseconds)
{
	return (double)nanoseconds / SECOND;
}

size_t wall_site_lines(const struct wall_summary *summary)
{
	size_t count = 0;
	while (count < MIN(summary->sites.count, (size_t)MOST_SITES) &&
	       summary->sites.items[count].length > summary->total / LEAST_SHARE)
		count++;
	return count;
}

void wall_put_site(const struct wall_summary *summary, size_t index, struct strbuf *text)
{
	const struct wait_site *site = &summary->sites.items[index];
	strbuf_printf(text, "%5.1f%% %7.2f s  %-*s", percent_of(site->length, summary->total),
	              seconds(site->length), site->functions[0] ? 15 : 0, wait_kind_name(site->kind));
	for (size_t i = 0; i < SITE_FRAMES && site->functions[i]; i++) {
		strbuf_puts(text, i ? " < " : " ");
		strbuf_puts_visible(text, site->functions[i]);
	}
}

static void put_times(const struct thread_total *thread, struct strbuf *text)
{
	strbuf_printf(text, "# %8.3f s %8.3f s %8.3f s  ", seconds(thread->running),
	              seconds(thread->runnable), seconds(thread->blocked));
}

/* Puts the threads from `first` up to `end` on one line. */
static void put_rest(const struct wall_summary *summary, size_t first, size_t end, const char *what,
                     struct strbuf *text)
{
	struct thread_total sum = {0};
	for (size_t i = first; i < end; i++) {
		sum.running += summary->threads.items[i].running;
		sum.runnable += summary->threads.items[i].runnable;
		sum.blocked += summary->threads.items[i].blocked;
	}
	if (first == end)
		return;
	put_times(&sum, text);
	strbuf_printf(text, "%zu %s\n", end - first, what);
}

void wall_put_summary(const struct wall_summary *summary, struct strbuf *text)
{
	for (size_t i = 0; i < wall_site_lines(summary); i++) {
		strbuf_puts(text, i ? "# " : "# The longest waits, with their innermost callers:\n# ");
		wall_put_site(summary, i, text);
		strbuf_putc(text, '\n');
	}
	size_t shown = summary->threads.count - summary->hidden_threads;
	size_t listed = MIN(shown, (size_t)MOST_THREADS);
	strbuf_puts(text, "#\n#    Running   Runnable    Blocked  Thread, in the whole recording\n");
	for (size_t i = 0; i < listed; i++) {
		put_times(&summary->threads.items[i], text);
		strbuf_printf(text, "%d ", summary->threads.items[i].tid);
		strbuf_puts_visible(text, summary->threads.items[i].name);
		strbuf_putc(text, '\n');
	}
	put_rest(summary, listed, shown, "more; -s tid,wait lists them", text);
	put_rest(summary, shown, summary->threads.count, "idle, and left out; see --idle-threads",
	         text);
	strbuf_puts(text, "#\n");
}
