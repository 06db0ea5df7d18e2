#include "worker/runtimes/e2b/refusals.h"

#include <inttypes.h>

#include "schemas/template.h"

#define refuse(err, field, ...) \
    (error_record(err, ERROR_INVALID, "the runtime e2b " __VA_ARGS__), error_in_field(err, field))

static struct quantity size_of(int64_t mib)
{
    return units_format_size(mib * MIB);
}

static bool check_features(const struct job *job, struct error *err)
{
    if (!g_str_equal(job->template, BASE_TEMPLATE)) {
        return refuse(err, "template", "has only its account's own; leave this out");
    }
    if (g_strcmp0(job->user, "root") == 0) {
        return refuse(err, "user", "cannot hold root to limits.processes; leave this out");
    }
    if (job->lanes) {
        return refuse(err, "lanes", "cannot keep them apart; use a job for each");
    }
    if (job->save_layer) {
        return refuse(err, "save_layer", "cannot tell what a job has changed");
    }
    if (job->network.mode == NETWORK_LISTED) {
        return refuse(err, "network", "cannot hold a job to a list; ask for none or internet");
    }
    const char *path;
    json_t *input;
    json_object_foreach (job->inputs, path, input) {
        if (job_source(input).mount) {
            return refuse(err, "inputs", "cannot mount %.200s; leave out mount, to copy it", path);
        }
    }
    return true;
}

static bool check_disk(int64_t bytes, const struct rental_terms *given, struct error *err)
{
    return bytes == given->disk_mib * MIB ||
           refuse(err, "limits.disk", "has disks of one size; ask for %s",
                  size_of(given->disk_mib).text);
}

bool refusals_check_job(const struct job *job, const struct rental_terms *usual, struct error *err)
{
    const struct limits *limits = &job->limits;
    if (!check_features(job, err)) {
        return false;
    }
    if (limits->cpu_millis % 1000 != 0) {
        return refuse(err, "limits.cpu", "has only whole cores; ask for %" PRId64,
                      limits->cpu_millis / 1000 + 1);
    }
    if (limits->memory_bytes % MIB != 0) {
        return refuse(err, "limits.memory", "counts in whole MiB; ask for %s",
                      size_of(limits->memory_bytes / MIB + 1).text);
    }
    return check_disk(limits->disk_bytes, usual, err);
}

bool refusals_check_terms(const struct rental_terms *wanted, const struct rental_terms *given,
                          struct error *err)
{
    if (given->has_internet != wanted->has_internet) {
        return refuse(err, "network", "was given a sandbox %s the internet; ask for %s",
                      given->has_internet ? "that may reach" : "without",
                      given->has_internet ? "internet" : "none");
    }
    if (given->cores != wanted->cores) {
        return refuse(err, "limits.cpu", "was given a sandbox of another size; ask for %" PRId64,
                      given->cores);
    }
    if (given->memory_mib != wanted->memory_mib) {
        return refuse(err, "limits.memory", "was given a sandbox of another size; ask for %s",
                      size_of(given->memory_mib).text);
    }
    return check_disk(wanted->disk_mib * MIB, given, err);
}

bool refusals_blame_size(const struct rental_terms *order, const struct rental_terms *usual,
                         struct error *err)
{
    struct error cause = *err;
    error_record(err, ERROR_INVALID,
                 "the runtime e2b cannot have that size (%.300s); its template's is cpu %" PRId64
                 " and memory %s",
                 cause.message, usual->cores, size_of(usual->memory_mib).text);
    return error_in_field(err, "limits%s",
                          !order->cores        ? ".memory"
                          : !order->memory_mib ? ".cpu"
                                               : "");
}
