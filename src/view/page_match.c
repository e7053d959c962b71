/* Which functions of a page's recording and of its baseline are the same code, by diff's rules. */
#include "base/text.h"
#include "image/common_name.h"
#include "view/change.h"
#include "view/page.h"

/* Of the binaries that have one name across builds. */
struct binary_facts {
	struct build_id build;
	bool has_many_builds;
	uint64_t samples[2][2]; /* the recording's and the baseline's; without names and with */
	uint32_t stand_in;      /* the function for what cannot be matched, plus one */
};

struct matcher {
	struct html_page *page;
	size_t count, first_of_baseline;
	uint32_t *binary_of; /* by function, in `binaries` */
	struct binary_facts *binaries;
};

static void learn_binaries(struct matcher *matcher)
{
	const struct html_page *page = matcher->page;
	AUTO(interner_free) struct interner names = {0};
	for (size_t id = 0; id < matcher->count; id++) {
		const struct page_function *function = &page->functions.items[id];
		AUTO_FREE char *name =
		    common_binary_name(interner_string(&page->binaries, function->binary));
		matcher->binary_of[id] = interner_add_string(&names, name);
		struct binary_facts *binary = &matcher->binaries[matcher->binary_of[id]];
		binary->build = binary->build.size ? binary->build : function->build;
		binary->has_many_builds |=
		    !function->build.size || !build_id_equal(&binary->build, &function->build);
		if (function->kind == PAGE_UNKNOWN && !binary->stand_in)
			binary->stand_in = id + 1;
	}
	vec_each (row, &page->rows) {
		uint32_t id = page_frame_at(page, page_node_at(&page->nodes, row->node).frame).function;
		matcher->binaries[matcher->binary_of[id]]
		    .samples[id >= matcher->first_of_baseline][page->functions.items[id].has_name] +=
		    row->counts.samples;
	}
}

/* With names on only one side, each function would seem to be new or gone. */
static bool is_named_on_one_side(const struct binary_facts *binary)
{
	const uint64_t *own = binary->samples[0], *other = binary->samples[1];
	return (samples_have_names(own) && samples_lack_names(other)) ||
	       (samples_have_names(other) && samples_lack_names(own));
}

/* An address means the same only in one build. */
static bool can_be_matched(const struct matcher *matcher, size_t id)
{
	const struct page_function *function = &matcher->page->functions.items[id];
	const struct binary_facts *binary = &matcher->binaries[matcher->binary_of[id]];
	return function->kind != PAGE_UNKNOWN && !is_named_on_one_side(binary) &&
	       (function->has_name || !binary->has_many_builds);
}

static uint32_t stand_in_for(struct matcher *matcher, size_t id)
{
	struct html_page *page = matcher->page;
	uint32_t *stand_in = &matcher->binaries[matcher->binary_of[id]].stand_in;
	if (!*stand_in) {
		uint32_t binary = page->functions.items[id].binary, added = page->functions.count;
		const char *name = interner_string(&page->binaries, binary);
		uint32_t problem = interner_add_string(
		    &page->problems, "this stands for the functions that have no names to match them by");
		vec_push(&page->functions,
		         (struct page_function){
		             .name = arena_printf(&page->arena, *name == '[' ? "%s" : "[%s]", name),
		             .linkage_name = "",
		             .kind = PAGE_UNKNOWN,
		             .binary = binary,
		             .whole = added,
		             .match = added,
		             .problem = problem});
		*stand_in = added + 1;
	}
	return *stand_in - 1;
}

/* In the order in which they stand for all that match them. */
enum guise {
	GUISE_FUNCTION,
	GUISE_COLD,
	GUISE_INLINED,
	GUISE_COUNT,
};

struct name_group {
	uint32_t first, first_cold; /* plus one */
	bool is_cold_in[2];         /* the recording, and the baseline */
};

static char *name_across_builds(const struct matcher *matcher, size_t id, enum guise *guise)
{
	const struct page_function *function = &matcher->page->functions.items[id];
	bool is_cold = false;
	AUTO_FREE char *name = common_function_name(function->linkage_name, &is_cold);
	*guise = function->kind == PAGE_INLINED ? GUISE_INLINED : is_cold ? GUISE_COLD : GUISE_FUNCTION;
	return xasprintf("%u %s", function->has_name ? NO_ID : matcher->binary_of[id], name);
}

/* A cold part stays apart if both builds have one. An inlined call matches a real function. */
static void match_by_name(const struct matcher *matcher)
{
	size_t count = matcher->count;
	AUTO(interner_free) struct interner names = {0};
	AUTO_FREE struct name_group *groups = NEW_ARRAY(struct name_group, count);
	AUTO_FREE uint32_t *group_of = NEW_ARRAY(uint32_t, count);
	AUTO_FREE enum guise *guises = NEW_ARRAY(enum guise, count);
	for (size_t id = 0; id < count; id++) {
		guises[id] = GUISE_COUNT;
		if (!can_be_matched(matcher, id))
			continue;
		AUTO_FREE char *name = name_across_builds(matcher, id, &guises[id]);
		group_of[id] = interner_add_string(&names, name);
		groups[group_of[id]].is_cold_in[id >= matcher->first_of_baseline] |=
		    guises[id] == GUISE_COLD;
	}
	for (enum guise guise = 0; guise < GUISE_COUNT; guise++) {
		for (size_t id = 0; id < count; id++) {
			if (guises[id] != guise)
				continue;
			struct name_group *group = &groups[group_of[id]];
			bool is_apart = guise == GUISE_COLD && group->is_cold_in[0] && group->is_cold_in[1];
			uint32_t *first = is_apart ? &group->first_cold : &group->first;
			*first = *first ?: id + 1;
			matcher->page->functions.items[id].match = *first - 1;
		}
	}
}

void page_match_functions(struct html_page *page, size_t first_of_baseline)
{
	size_t count = page->functions.count;
	AUTO_FREE uint32_t *binary_of = NEW_ARRAY(uint32_t, count);
	AUTO_FREE struct binary_facts *binaries =
	    NEW_ARRAY(struct binary_facts, page->binaries.entries.count);
	struct matcher matcher = {page, count, first_of_baseline, binary_of, binaries};
	learn_binaries(&matcher);
	match_by_name(&matcher);
	for (size_t id = 0; id < count; id++) {
		if (can_be_matched(&matcher, id))
			continue;
		uint32_t stand_in = stand_in_for(&matcher, id);
		page->functions.items[id].match = stand_in;
	}
}
