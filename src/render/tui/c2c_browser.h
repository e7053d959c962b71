/* The c2c browser: from the table of lines, to one line's accesses, to the code behind them. */
#pragma once

#include "render/c2c_text.h"
#include "render/tui/browser.h"

/* Keys change the sheet. */
struct error *browse_c2c(struct code_browser *browser, struct c2c_sheet *sheet) MUST_CHECK;
