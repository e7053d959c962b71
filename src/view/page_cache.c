/* The cache lines of a page, and which of them each sample touches. */
#include "perfdata/access.h"
#include "view/page.h"

enum {
	LINE_LIMIT = 100
};

/* The script's ACCESS_KIND. */
enum {
	TAG_LOAD,
	TAG_CONTENDED,
	TAG_STORE,
	TAG_KINDS
};

struct error *page_cache_build(struct page_cache *cache, struct session *session,
                               const struct selection *selection)
{
	struct error *no_accesses = recording_check_accesses(&session->recording);
	if (no_accesses || session->parts) {
		error_free(no_accesses);
		return NULL;
	}
	struct c2c_options options = {.selection = selection,
	                              .display = c2c_default_display(session->recording.arch),
	                              .coalesce = BY_CODE};
	TRY(c2c_build(&cache->c2c, session, &options));
	cache->listed = KEY_TABLE(2, 0);
	for (size_t i = 0; i < MIN(cache->c2c.lines.count, (size_t)LINE_LIMIT); i++) {
		struct line_identity line = cache->c2c.lines.items[i].identity;
		key_table_add(&cache->listed, (uint64_t[]){line.owner, line.offset});
	}
	return NULL;
}

static uint32_t access_of(const struct page_cache *cache, struct timeline_reader *timeline,
                          const struct task_state *task, const struct sample *sample)
{
	const struct c2c *c2c = &cache->c2c;
	if (!sample->addr || !event_has_accesses(session_event(c2c->session, sample->event)))
		return 0;
	struct line_identity identity = c2c_line_of(c2c, timeline, task, sample);
	uint32_t line = key_table_find(&cache->listed, (uint64_t[]){identity.owner, identity.offset});
	uint64_t kinds = c2c_kinds_of(sample->data_source);
	uint32_t kind = kinds & BIT(C2C_STORES)                    ? TAG_STORE
	                : kinds & c2c_metric(c2c->options.display) ? TAG_CONTENDED
	                                                           : TAG_LOAD;
	if (line == NO_ID && kind == TAG_CONTENDED)
		return 1 + TAG_KINDS * cache->listed.count * c2c->line_size + kind;
	if (line == NO_ID || !(kinds & (BIT(C2C_LOADS) | BIT(C2C_STORES))))
		return 0;
	return 1 + TAG_KINDS * (line * c2c->line_size + (sample->addr & (c2c->line_size - 1))) + kind;
}

static uint32_t tag_access(void *context, struct timeline_reader *timeline,
                           const struct task_state *task, const struct sample *sample)
{
	const struct page_cache *cache = context;
	return access_of(cache, timeline, task, sample) << PERIOD_CLASS_BITS |
	       (cache->tags_periods ? period_class(sample->period) : 0);
}

struct scan_tagger page_cache_tagger(struct page_cache *cache, struct scan_tagger periods)
{
	cache->tags_periods = periods.tag;
	return cache->listed.count ? (struct scan_tagger){tag_access, cache} : periods;
}
