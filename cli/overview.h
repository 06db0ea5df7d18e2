/* Queues and workers, as tables. Each function takes an array of the API's objects. */
#pragma once

#include <jansson.h>

void overview_print_queues(const json_t *queues);
void overview_print_workers(const json_t *workers);
