/* Puts the page together within its size: first the samples, then code for as long as there is
 * room. */
#include "base/parallel.h"
#include "commands/html/blocks.h"

#include <libdeflate.h>

enum {
	COMPRESSION_LEVEL = 4,
	ITEM_LIMIT = 2000000,  /* rows and nodes: more would take a browser seconds */
	ABOUT_ROOM = 16 << 10, /* beside the ids of the functions that it lists */
	WAVE = 128,            /* functions that are annotated at once */
};

static void put_base64(struct strbuf *out, const uint8_t *data, size_t size)
{
	static const char letters[] =
	    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
	for (size_t at = 0; at < size; at += 3) {
		size_t count = MIN(size - at, (size_t)3);
		uint32_t bits = 0;
		for (size_t i = 0; i < count; i++)
			bits |= (uint32_t)data[at + i] << (16 - 8 * i);
		for (size_t i = 0; i < 4; i++)
			strbuf_putc(out, i <= count ? letters[bits >> (18 - 6 * i) & 63] : '=');
	}
}

/* One for each worker, made on first use: that costs more than to compress a small function. */
typedef VEC(struct libdeflate_compressor *) compressor_vec;

static void compressors_free(compressor_vec *compressors)
{
	vec_each (compressor, compressors)
		libdeflate_free_compressor(*compressor);
	vec_free(compressors);
}

static void put_block(struct strbuf *out, const char *id, const struct strbuf *json,
                      struct libdeflate_compressor **kept)
{
	struct libdeflate_compressor *compressor = *kept =
	    *kept ?: libdeflate_alloc_compressor(COMPRESSION_LEVEL);
	if (!compressor)
		out_of_memory();
	size_t room = libdeflate_zlib_compress_bound(compressor, json->size);
	AUTO_FREE uint8_t *deflated = xmalloc(room);
	size_t size = libdeflate_zlib_compress(compressor, json->data, json->size, deflated, room);
	strbuf_printf(out, "<script type=\"application/octet-stream\" id=\"%s\">", id);
	put_base64(out, deflated, size);
	strbuf_puts(out, "</script>\n");
}

static void put_fitting_samples(struct html_page *page, uint64_t room, compressor_vec *compressors,
                                struct strbuf *out)
{
	while (page->rows.count + page->stacks.nodes.count > ITEM_LIMIT && html_shrink(page))
		continue;
	size_t start = out->size;
	do {
		AUTO(strbuf_free) struct strbuf text = {0};
		html_put_samples(page, &(struct json){.out = &text});
		out->size = start;
		put_block(out, "samples", &text, compressors->items);
	} while (out->size - start > room && html_shrink(page));
}

struct wave {
	struct html_coder *coder;
	compressor_vec *compressors;
	const uint32_t *functions;
	struct coded {
		struct strbuf block;
		string_vec quoted;
		struct error *error;
	} results[WAVE];
};

static void wave_free(struct wave *wave)
{
	for (struct coded *coded = wave->results; coded < wave->results + WAVE; coded++) {
		strbuf_free(&coded->block);
		vec_free(&coded->quoted);
		error_free(coded->error);
	}
}

static void code_function(void *context, unsigned worker, size_t index)
{
	struct wave *wave = context;
	struct coded *coded = &wave->results[index];
	AUTO(strbuf_free) struct strbuf text = {0};
	coded->error = html_put_code(wave->coder, worker, wave->functions[index],
	                             &(struct json){.out = &text}, &coded->quoted);
	AUTO_FREE char *id = xasprintf("code-%u", wave->functions[index]);
	if (!coded->error)
		put_block(&coded->block, id, &text, &wave->compressors->items[worker]);
	progress_advance(wave->coder->page->session->runtime, 1);
}

/* A function that is too large is passed over; the work ends with the wave that has the first such.
 */
static struct error *put_fitting_code(struct html_page *page, const struct html_options *options,
                                      uint64_t end, compressor_vec *compressors, struct strbuf *out,
                                      struct html_summary *summary)
{
	struct runtime *runtime = page->session->runtime;
	AUTO_VEC u32_vec ranked = {0};
	summary->below_limit = html_rank_functions(page, options->percent_limit, &ranked);
	summary->without_room = ranked.count;
	AUTO(analysis_inputs_free) struct analysis_inputs inputs = {page->session, options->selection,
	                                                            .sources = options->sources};
	AUTO(html_coder_free) struct html_coder coder = {page, options, .inputs = &inputs};
	html_list_exports(&coder, &ranked);
	AUTO(interner_free) struct interner files = {0};
	TRY(html_prepare_listings(page, &inputs, &coder.style));
	progress_begin(runtime, "annotating", ranked.count);
	for (size_t first = 0; first < ranked.count && first + summary->without_room == ranked.count;
	     first += WAVE) {
		size_t count = MIN(ranked.count - first, (size_t)WAVE);
		AUTO(wave_free) struct wave wave = {&coder, compressors, .functions = ranked.items + first};
		parallel_each(runtime->threads, count, code_function, &wave);
		for (size_t i = 0; i < count; i++) {
			const struct coded *coded = &wave.results[i];
			if (coded->error) {
				page->functions.items[wave.functions[i]].problem =
				    interner_add_string(&page->problems, coded->error->message);
				runtime_say(runtime, SEVERITY_WARNING, "%s", coded->error->message);
			} else if (out->size + coded->block.size > end) {
				continue;
			}
			strbuf_add(out, coded->block.data, coded->block.size);
			vec_each (path, &coded->quoted)
				interner_add_string(&files, *path);
			summary->with_code += !coded->error;
			summary->without_room--;
		}
	}
	summary->source_files = files.entries.count;
	return NULL;
}

struct error *html_write(struct html_page *page, const struct html_options *options,
                         struct output *output, struct html_summary *summary)
{
	*summary = (struct html_summary){0};
	AUTO(strbuf_free) struct strbuf out = {0};
	AUTO(strbuf_free) struct strbuf about = {0};
	AUTO(compressors_free) compressor_vec compressors = {0};
	vec_resize(&compressors, page->session->runtime->threads);
	strbuf_puts(&out, html_head);
	uint64_t reserved = ABOUT_ROOM + 4 * page->functions.count;
	uint64_t end = options->size_limit - MIN(reserved, options->size_limit);
	progress_begin(page->session->runtime, "packing", 0);
	put_fitting_samples(page, (end - MIN(end, out.size)) / 3 * 2, &compressors, &out);
	TRY(put_fitting_code(page, options, end, &compressors, &out, summary));
	html_put_about(page, options, summary, &(struct json){.out = &about});
	put_block(&out, "about", &about, compressors.items);
	strbuf_puts(&out, "</body>\n</html>\n");
	summary->size = out.size;
	return output_write(output, &out);
}
