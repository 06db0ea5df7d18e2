/*
 * The pipes of a child's standard streams. Opening /dev/stdout opens the pipe anew, which only its
 * owner may do, and an older gVisor cannot give a nameless pipe away.
 */
#pragma once

#include "lib/base/error.h"

/* Where it cannot be given away, it belongs to the usual user. Both ends close on exec. */
bool pipe_for_input(int *reader, int *writer, struct error *err);

/* It can always be given away. */
bool pipe_for_output(int *reader, int *writer, struct error *err);
