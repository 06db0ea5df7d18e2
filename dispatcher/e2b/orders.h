/* E2B's requests about sandboxes, as mayfly's documents. What cannot be enforced is refused. */
#pragma once

#include "schemas/live.h"

#define E2B_USUAL_SECONDS 300

/* A request to create a sandbox, as a document for live_order_read(): a new reference. */
json_t *e2b_order_translate(json_t *request, const struct project *project, struct error *err);

/* A request to change a sandbox's network, as the value of `network`: a new reference. */
json_t *e2b_network_translate(json_t *request, const struct project *project, struct error *err);

/* The reverse, as a new reference. */
json_t *e2b_network_describe(const struct live_order *order);
