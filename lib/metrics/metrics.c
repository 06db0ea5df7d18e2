#include "lib/metrics/metrics.h"

#include <string.h>

#include "lib/base/array.h"
#include "lib/base/clock.h"

enum type {
    COUNTER,
    GAUGE,
    HISTOGRAM,
};

static const char *const type_names[] = {"counter", "gauge", "histogram"};

static const struct family {
    enum type type;
    const char *name, *help;
    const char *labels[METRIC_MAX_LABELS + 1];
} families[METRIC_COUNT] = {
#define METRIC(constant, type, name, help, ...) {type, name, help, {__VA_ARGS__}},
#include "lib/metrics/list.h"
#undef METRIC
};

/* One set for every histogram: a warm sandbox takes microseconds, and a command may take a day. */
static const double bounds[] = {0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025,
                                0.05,   0.1,     0.25,   0.5,   1,      2.5,   5,    10,
                                30,     60,      300,    900,   3600,   14400, 86400};

struct series {
    struct metric_sample sum; /* first, so that a series is its own key; owns its labels */
    uint64_t counts[ARRAY_LENGTH(bounds) + 1];
};

static GMutex lock;
static GTree *gathered[METRIC_COUNT]; /* of struct series, by their labels */

static int compare_labels(const void *one, const void *other)
{
    const char *const *ones = ((const struct metric_sample *)one)->labels;
    const char *const *others = ((const struct metric_sample *)other)->labels;
    int order = 0;
    for (size_t i = 0; i < METRIC_MAX_LABELS && order == 0; i++) {
        order = g_strcmp0(ones[i], others[i]);
    }
    return order;
}

static struct series *find_series(enum metric metric, const struct metric_sample *sample)
{
    gathered[metric] = gathered[metric] ?: g_tree_new(compare_labels);
    struct series *series = g_tree_lookup(gathered[metric], sample);
    if (!series) {
        series = g_new0(struct series, 1);
        for (size_t i = 0; i < METRIC_MAX_LABELS; i++) {
            series->sum.labels[i] = g_strdup(sample->labels[i]);
        }
        g_tree_insert(gathered[metric], series, series);
    }
    return series;
}

void metrics_record(enum metric metric, const struct metric_sample *sample)
{
    size_t bucket = 0;
    while (bucket < ARRAY_LENGTH(bounds) && sample->value > bounds[bucket]) {
        bucket++;
    }
    g_mutex_lock(&lock);
    struct series *series = find_series(metric, sample);
    series->sum.value += sample->value;
    series->counts[bucket]++;
    g_mutex_unlock(&lock);
}

void metrics_add_call(const char *service, int64_t since_us, bool has_failed)
{
    metrics_add(METRIC_CALL_SECONDS, (double)(clock_boot_us() - since_us) / 1e6, service);
    metrics_add(METRIC_CALL_ERRORS, has_failed, service);
}

/* The format wants each metric's lines together, and they come in any order. */
struct metrics_page {
    GString *lines[METRIC_COUNT];
};

struct metrics_page *metrics_page_new(void)
{
    struct metrics_page *page = g_new(struct metrics_page, 1);
    for (size_t i = 0; i < METRIC_COUNT; i++) {
        page->lines[i] = g_string_new(NULL);
    }
    return page;
}

void metrics_page_free(struct metrics_page *page)
{
    for (size_t i = 0; page && i < METRIC_COUNT; i++) {
        g_string_free(page->lines[i], true);
    }
    g_free(page);
}

static void put_label(GString *line, bool is_first, const char *name, const char *value)
{
    g_string_append_c(line, is_first ? '{' : ',');
    g_string_append(g_string_append(line, name), "=\"");
    for (const char *at = value; *at; at++) {
        if (*at == '\\' || *at == '"' || *at == '\n') {
            g_string_append_c(line, '\\');
        }
        g_string_append_c(line, *at == '\n' ? 'n' : *at);
    }
    g_string_append_c(line, '"');
}

struct number {
    char text[G_ASCII_DTOSTR_BUF_SIZE];
};

static struct number format_number(double value)
{
    struct number number;
    g_ascii_formatd(number.text, sizeof number.text, "%.15g", value);
    return number;
}

/* `bound` is a bucket's, or NULL. */
static void put_line(struct metrics_page *page, enum metric metric, const char *suffix,
                     const char *const *labels, const char *bound, double value)
{
    const struct family *family = &families[metric];
    GString *line = g_string_append(g_string_append(page->lines[metric], family->name), suffix);
    size_t count = 0;
    for (; family->labels[count]; count++) {
        put_label(line, count == 0, family->labels[count], labels[count]);
    }
    if (bound) {
        put_label(line, count++ == 0, "le", bound);
    }
    g_string_append(line, count > 0 ? "} " : " ");
    g_string_append(g_string_append(line, format_number(value).text), "\n");
}

void metrics_page_add(struct metrics_page *page, enum metric metric,
                      const struct metric_sample *sample)
{
    put_line(page, metric, "", sample->labels, NULL, sample->value);
}

static void put_histogram(struct metrics_page *page, enum metric metric,
                          const struct series *series)
{
    const char *const *labels = series->sum.labels;
    double count = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(series->counts); i++) {
        struct number bound =
            i < ARRAY_LENGTH(bounds) ? format_number(bounds[i]) : (struct number){"+Inf"};
        count += (double)series->counts[i];
        put_line(page, metric, "_bucket", labels, bound.text, count);
    }
    put_line(page, metric, "_sum", labels, NULL, series->sum.value);
    put_line(page, metric, "_count", labels, NULL, count);
}

void metrics_page_add_gathered(struct metrics_page *page)
{
    g_mutex_lock(&lock);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        GTreeNode *node = gathered[metric] ? g_tree_node_first(gathered[metric]) : NULL;
        for (; node; node = g_tree_node_next(node)) {
            const struct series *series = g_tree_node_value(node);
            if (families[metric].type == HISTOGRAM) {
                put_histogram(page, metric, series);
            } else {
                metrics_page_add(page, metric, &series->sum);
            }
        }
    }
    g_mutex_unlock(&lock);
}

void metrics_page_end(struct metrics_page *page, GString *text)
{
    for (size_t i = 0; i < METRIC_COUNT; i++) {
        const struct family *family = &families[i];
        if (page->lines[i]->len > 0) {
            g_string_append_printf(text, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help,
                                   family->name, type_names[family->type]);
            g_string_append_len(text, page->lines[i]->str, (gssize)page->lines[i]->len);
        }
    }
    metrics_page_free(page);
}

char *metrics_describe(void)
{
    static const char *const headings[METRIC_COUNT] = {
        [METRIC_BUILD] = "Any process",
        [METRIC_PHASE_SECONDS] = "A worker",
        [METRIC_REQUESTS] = "A dispatcher",
        [METRIC_FLEET_READ] = "The fleet, from each dispatcher",
    };
    GString *text = g_string_new("# Metrics\n\n`mayfly schema metrics` prints this page. "
                                 "[Monitoring](monitoring.md) says how to scrape them.\n");
    for (size_t i = 0; i < METRIC_COUNT; i++) {
        const struct family *family = &families[i];
        g_autofree char *labels = g_strjoinv(", ", (char **)family->labels);
        if (headings[i]) {
            g_string_append_printf(
                text, "\n## %s\n\n| Metric | Type | Labels | Meaning |\n|---|---|---|---|\n",
                headings[i]);
        }
        g_string_append_printf(text, "| `%s` | %s | %s | %s |\n", family->name,
                               type_names[family->type], labels, family->help);
    }
    return g_string_free(text, false);
}
