/* Says which of a page's functions are the user's, so that its script can fold the others. */
#include "commands/html/model.h"
#include "query/own_frames.h"

static struct function_ref function_at(const struct stack_table *table,
                                       const struct stack_frame *frame)
{
	const struct stack_function *function = &table->functions.items[frame->function];
	struct function_ref ref = {.image = function->image, .symbol = function->symbol};
	if (!function->is_inlined)
		return ref;
	ref.inlined = image_inlined_at(function->image, frame->address);
	uint32_t depth = 0;
	for (const struct inlined_call *call = ref.inlined; call; call = call->caller)
		depth++;
	for (; ref.inlined && depth > frame->inline_depth; depth--)
		ref.inlined = ref.inlined->caller;
	return ref;
}

void html_mark_own(struct html_page *page, const struct stack_table *table,
                   const uint32_t *function_ids)
{
	AUTO(own_judge_free) struct own_judge judge;
	own_judge_init(&judge, page->own_pattern ?: "");
	vec_each (frame, &table->frames)
		if (frame == table->frames.items || frame->function != frame[-1].function)
			page->functions.items[function_ids[frame->function]].is_own =
			    own_judge_says(&judge, function_at(table, frame));
}
