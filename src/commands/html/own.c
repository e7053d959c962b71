/* Says which of a page's functions are the user's, so that its script can fold the others. */
#include "commands/html/model.h"
#include "query/own_frames.h"

void html_mark_own(struct html_page *page, const struct stack_table *table,
                   const uint32_t *function_ids)
{
	AUTO(own_judge_free) struct own_judge judge;
	own_judge_init(&judge, page->own_pattern ?: "");
	vec_each (function, &table->functions)
		page->functions.items[function_ids[function - table->functions.items]].is_own =
		    own_judge_says(&judge, (struct function_ref){function->image, function->symbol,
		                                                 function->call, 0});
}
