/* The colours of printed annotations. */
#pragma once

#include "table/cell.h"

#define COLOR_ADDRESS look_escape(LOOK_ADDRESS)
#define COLOR_INSTRUCTION look_escape(LOOK_STRUCTURE)
#define COLOR_FAINT look_escape(LOOK_FAINT)

/* NULL for a share too small to be coloured. */
static inline const char *percent_color(double percent)
{
	return look_escape(look_of_share(percent));
}
