/* Inputs are mapped, so one that shrinks while it is read raises SIGBUS. */
#pragma once

#include <stddef.h>

/* Writes the message for a fault at the address, naming the file there. For a signal handler. */
void describe_bus_error(const void *address, char *message, size_t size);
