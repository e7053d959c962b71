/* Which shares stand out, and the colours of text. */
#pragma once

#include <stddef.h>

#define COLOR_ADDRESS "\033[35m"
#define COLOR_INSTRUCTION "\033[34m"
#define COLOR_FAINT "\033[2m"

/* A share above this is coloured, and has its source line named. */
#define NOTABLE_PERCENT 0.5
#define HOT_PERCENT 5.0

/* NULL for a share too small to be coloured. */
static inline const char *percent_color(double percent)
{
	return percent >= HOT_PERCENT ? "\033[31m" : percent > NOTABLE_PERCENT ? "\033[32m" : NULL;
}
