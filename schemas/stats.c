#include "schemas/stats.h"

const char *const stats_range_names[] = {"15m", "1h", "24h", "7d", NULL};

static const struct field percentile_fields[] = {
    {FIELD(count, percentiles, p50), .nullable = true, .help = "The median."},
    {FIELD(count, percentiles, p95), .nullable = true, .help = "One in 20 took longer."},
    {FIELD(count, percentiles, p99), .nullable = true, .help = "One in 100 took longer."},
    {0},
};
static const struct table percentile_table = {percentile_fields, sizeof(struct percentiles), NULL};

static const struct text_rule reason_rule = {.longest = 32};
static const struct field count = {.type = &field_count};

static const struct field bucket_fields[] = {
    {FIELD_AS("at", time, stats_bucket, start_ms), .help = "When it starts."},
    {FIELD(count, stats_bucket, succeeded), .help = "Jobs that ended so."},
    {FIELD(count, stats_bucket, failed), .help = "The same."},
    {FIELD(count, stats_bucket, cancelled), .help = "The same."},
    {FIELD(count, stats_bucket, retried), .help = "Attempts after which the job was tried again."},
    {FIELD(map, stats_bucket, reasons), .rule = &reason_rule, .item = &count, .max = 32,
     .required = true, .help = "The jobs that failed, by reason."},
    {FIELD(count, stats_bucket, waiting), .help = "The most jobs that were due at one time."},
    {FIELD(count, stats_bucket, running), .help = "The most jobs that ran at one time."},
    {FIELD(object, stats_bucket, wait_ms), .table = &percentile_table,
     .help = "From due to claimed, of the attempts that started."},
    {FIELD(object, stats_bucket, run_ms), .table = &percentile_table,
     .help = "From claimed to ended, of the attempts that ended."},
    {0},
};
const struct table stats_bucket_table = {bucket_fields, sizeof(struct stats_bucket), NULL};
