/* The failures that cannot be returned as errors. */
#pragma once

/* Restores the terminal, prints the message and exits with status 1. Safe in a signal handler. */
_Noreturn void die(const char *message);

/* From here on, a signal that an input caused names that input and gives exit status 1. */
void faults_catch(void);
