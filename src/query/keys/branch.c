/* Keys for the entries of branch stacks. */
#include "query/keys/keys.h"

static void format_prediction(KEY_FORMAT_PARAMETERS)
{
	uint64_t flags = key_word(context, key, subject);
	strbuf_puts(text, flags & BRANCH_FLAG_PREDICTED      ? "N"
	                  : flags & BRANCH_FLAG_MISPREDICTED ? "Y"
	                                                     : "N/A");
}

static void format_abort(KEY_FORMAT_PARAMETERS)
{
	strbuf_putc(text, key_word(context, key, subject) & BRANCH_FLAG_ABORT ? 'A' : '.');
}

static void format_in_transaction(KEY_FORMAT_PARAMETERS)
{
	strbuf_putc(text, key_word(context, key, subject) & BRANCH_FLAG_IN_TRANSACTION ? 'T' : '.');
}

static uint64_t block_cycles(KEY_NUMBER_PARAMETERS)
{
	return key_word(context, key, subject) ?: UNKNOWN_NUMBER;
}

static void format_ipc(KEY_FORMAT_PARAMETERS)
{
	const struct symbol *symbol =
	    frame_location(context->logical_frames, key_frame(context, key, subject))->symbol;
	const struct function_runs *function = block_profile_find(context->blocks, symbol);
	struct ipc_summary summary = function ? function->ipc : (struct ipc_summary){0};
	if (symbol)
		strbuf_printf(text, "%-5.2f [%5.1f%%]", summary.ipc, summary.coverage);
	else
		strbuf_putc(text, '-');
}

const struct sort_key branch_keys[] = {
    {"dso_from", "Source Shared Object", DIM_BRANCH_FROM, IMAGE_KEY(KEY_BRANCH_MODE)},
    {"dso_to", "Target Shared Object", DIM_BRANCH_TO, IMAGE_KEY(KEY_BRANCH_MODE)},
    {"symbol_from", "Source Symbol", DIM_BRANCH_FROM, FUNCTION_KEY(KEY_BRANCH_MODE)},
    {"symbol_to", "Target Symbol", DIM_BRANCH_TO, FUNCTION_KEY(KEY_BRANCH_MODE)},
    {"mispredict", "Branch Mispredicted", DIM_BRANCH_FLAGS, .traits = KEY_BRANCH_MODE,
     .format = format_prediction},
    {"abort", "Transaction abort", DIM_BRANCH_FLAGS, .traits = KEY_BRANCH_MODE,
     .format = format_abort},
    {"in_tx", "Branch in transaction", DIM_BRANCH_FLAGS, .traits = KEY_BRANCH_MODE,
     .format = format_in_transaction},
    {"cycles", "Basic Block Cycles", DIM_BRANCH_CYCLES, .traits = KEY_BRANCH_MODE | KEY_DESCENDING,
     .value = word_value, NUMBER_KEY(block_cycles, format_number), .unknown = "-"},
    {"srcline_from", "From Source:Line", DIM_BRANCH_FROM, LINE_KEY(KEY_BRANCH_MODE)},
    {"srcline_to", "To Source:Line", DIM_BRANCH_TO, LINE_KEY(KEY_BRANCH_MODE)},
    {"addr_from", "Source Address", DIM_BRANCH_FROM, ADDRESS_KEY(KEY_BRANCH_MODE)},
    {"addr_to", "Target Address", DIM_BRANCH_TO, ADDRESS_KEY(KEY_BRANCH_MODE)},
    {"ipc_lbr", "IPC   [IPC Coverage]", DIM_BRANCH_TO, BLOCK_DIMENSIONS,
     KEY_BRANCH_MODE | KEY_BY_FUNCTION, .value = function_value, .format = format_ipc,
     .type = KEY_TYPE_IPC},
    {0},
};
