/*
 * Prometheus metrics. Counters and histograms belong to the process, as the log does, and may be
 * changed on any thread. All else is written onto a page as it is scraped.
 *
 * After its value, each call takes one text for each of the metric's labels in list.h.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define METRIC_MAX_LABELS 3
#define METRICS_MEDIA_TYPE "text/plain; version=0.0.4; charset=utf-8"

enum metric {
#define METRIC(constant, ...) METRIC_##constant,
#include "lib/metrics/list.h"
#undef METRIC
    METRIC_COUNT,
};

struct metric_sample {
    double value;
    const char *labels[METRIC_MAX_LABELS];
};

#define METRIC_SAMPLE(value, ...) (&(struct metric_sample){(double)(value), {__VA_ARGS__}})

/*
 * Adds to a counter, or observes seconds in a histogram. A series is kept for good, so labels must
 * come from the program and never from a user. Adding 0 to a counter lets its first rise be seen.
 */
#define metrics_add(metric, value, ...) metrics_record(metric, METRIC_SAMPLE(value, __VA_ARGS__))
void metrics_record(enum metric metric, const struct metric_sample *sample);

/* Counts a call to "kafka", "redis" or "s3" that began at `since_us`, on clock_boot_us(). */
void metrics_add_call(const char *service, int64_t since_us, bool has_failed);

/* The text of one scrape. It belongs to one thread. */
struct metrics_page;

struct metrics_page *metrics_page_new(void);
void metrics_page_free(struct metrics_page *page);

/* Writes one series, which must not be on the page yet. Its labels may be any UTF-8. */
#define metrics_put(page, metric, value, ...) \
    metrics_page_add(page, metric, METRIC_SAMPLE(value, __VA_ARGS__))
void metrics_page_add(struct metrics_page *page, enum metric metric,
                      const struct metric_sample *sample);

/* Writes all that metrics_add() has gathered. */
void metrics_page_add_gathered(struct metrics_page *page);

/* Frees the page, and appends its text. No metric may be on two pages of one text. */
void metrics_page_end(struct metrics_page *page, GString *text);

/* Every metric, as a table in Markdown. To be freed. */
char *metrics_describe(void);
