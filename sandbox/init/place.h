/* PLACE_COMMAND, which init has built in since a template need not hold any program. */
#pragma once

#include "lib/base/error.h"

/* `argv` is as message.h describes it. */
bool place_files(const char *const *argv, struct error *err);
