/* The c2c browser: from the table of lines, to one line's accesses, to the code behind them. */
#pragma once

#include "commands/annotate/code_browser.h"
#include "commands/memory/c2c_text.h"

/* Keys change the sheet. */
struct error *browse_c2c(struct code_browser *browser, struct c2c_sheet *sheet) MUST_CHECK;
