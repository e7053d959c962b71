/* --header */
#include "perfdata/features.h"
#include "render/inspect/feature_text.h"
#include "render/inspect/inspect.h"

#include <inttypes.h>
#include <time.h>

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
		if (full || !feature_needs_full(feature))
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
