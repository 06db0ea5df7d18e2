/* What /metrics says of this process, and to whom. All of it belongs to the loop's thread. */
#pragma once

#include "config/settings.h"
#include "lib/metrics/metrics.h"

typedef void scrape_source(void *context, struct metrics_page *page);

/* Has `source` write its gauges for each scrape, until its context is detached. */
void scrape_attach(scrape_source *source, void *context);

/* Accepts a context that was never attached. */
void scrape_detach(const void *context);

GString *scrape_text(void);

/* Whether the header Authorization, which may be NULL, bears metrics_key or the operator's key. */
bool scrape_is_allowed(const struct settings *settings, const char *authorization);
