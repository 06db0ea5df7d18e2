/* Queues and workers, as tables.  Their rows are the API's objects. */
#pragma once

#include "cli/columns.h"

extern const struct column queue_columns[];

void overview_print_workers(const json_t *workers);
