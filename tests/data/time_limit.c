/* Linked into a program, this ends it after MILLISECONDS of its main thread's CPU time. */
#include "cpu_time.h"

static __attribute__((constructor)) void limit_time(void)
{
	exit_after_cpu_milliseconds(MILLISECONDS);
}
