#include "cli/bookmark.h"

#include <string.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"
#include "lib/digest/digest.h"

#define SAMPLE_JOBS 64

void bookmark_init(struct bookmark *bookmark, const char *path)
{
    /* A pipe has no lasting name, so the folder in which the command runs stands for it. */
    struct stat status;
    bool is_file = !g_str_equal(path, "-") && stat(path, &status) == 0 && S_ISREG(status.st_mode);
    g_autofree char *name = g_canonicalize_filename(is_file ? path : "-", NULL);
    bookmark->source = g_strdup(digest_to_hex(digest_of(name, strlen(name))).text);
    bookmark->sample = g_string_new("");
}

void bookmark_clear(struct bookmark *bookmark)
{
    if (bookmark->source) {
        g_free(bookmark->source);
        g_string_free(bookmark->sample, true);
    }
    *bookmark = (struct bookmark){0};
}

static const char *find_in_sample(const struct bookmark *bookmark, const struct file_job *job)
{
    return memmem(bookmark->sample->str, bookmark->sample->len, &job->sighting.fingerprint,
                  sizeof(struct fingerprint));
}

void bookmark_offer(struct bookmark *bookmark, const struct file_job *jobs, size_t count)
{
    const size_t size = sizeof(struct fingerprint);
    GString *sample = bookmark->sample;
    for (size_t i = 0; sample && sample->len < SAMPLE_JOBS * size && i < count; i++) {
        if (!find_in_sample(bookmark, &jobs[i])) {
            g_string_append_len(sample, (const char *)&jobs[i].sighting.fingerprint, (gssize)size);
            bookmark->has_changed = true;
        }
    }
}

void bookmark_withdraw(struct bookmark *bookmark, const struct file_job *job)
{
    const char *found = bookmark->sample ? find_in_sample(bookmark, job) : NULL;
    if (found) {
        g_string_erase(bookmark->sample, found - bookmark->sample->str, sizeof(struct fingerprint));
        bookmark->has_changed = true;
    }
}

/* How much of the sample has been read, from 0 to 1; or of what was read, if that is less. */
static bool measure_likeness(const char *encoded, const struct census *read, double *likeness,
                             struct error *err)
{
    size_t size;
    g_autofree struct fingerprint *sample = (struct fingerprint *)g_base64_decode(encoded, &size);
    size_t count = size / sizeof *sample;
    size_t shared = 0;
    for (size_t i = 0; i < count; i++) {
        struct sighting sighting = {.fingerprint = sample[i]};
        if (!census_find(read, &sighting, err)) {
            return false;
        }
        shared += sighting.count > 0;
    }
    *likeness = shared > 0 ? (double)shared / (double)MIN(count, read->distinct) : 0;
    return true;
}

bool bookmark_find(struct api *api, const struct bookmark *bookmark, const struct census *read,
                   char **id, struct error *err)
{
    g_autofree char *path = g_strconcat("/v1/batches?source=", bookmark->source, NULL);
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    if (!api_call_patiently(api, "GET", path, NULL, &reply, err)) {
        return false;
    }
    double best = 0;
    size_t index;
    const json_t *batch;
    json_array_foreach (json_object_get(reply.json, "batches"), index, batch) {
        double likeness;
        if (!measure_likeness(member_text(batch, "sample"), read, &likeness, err)) {
            return false;
        }
        if (likeness >= 0.5 && likeness > best) {
            best = likeness;
            g_free(*id);
            *id = g_strdup(member_text(batch, "id"));
        }
    }
    return true;
}
