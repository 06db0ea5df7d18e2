/*
 * Submissions as a script's words. All that Redis needs of a job but its id and digest is its
 * profile: one list in msgpack, which Lua takes in at once, and only once for jobs that share it.
 */
#include <msgpack.h>
#include <string.h>

#include "state/scripts.h"

static int append(void *bytes, const char *data, size_t size)
{
    g_string_append_len(bytes, data, (gssize)size);
    return 0;
}

/* Redis reads no `bin`, so bytes go as `str` too. */
static void pack_data(msgpack_packer *packer, const void *data, size_t size)
{
    msgpack_pack_str(packer, size);
    msgpack_pack_str_body(packer, data, size);
}

static void pack_text(msgpack_packer *packer, const char *text)
{
    pack_data(packer, text, text ? strlen(text) : 0);
}

static void pack_bytes(msgpack_packer *packer, GBytes *bytes)
{
    pack_data(packer, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
}

static void pack_step(msgpack_packer *packer, const struct step_submission *step);

/* In the order of args.lua's profile(). */
/* NOLINTNEXTLINE(misc-no-recursion): a step has no steps */
static void pack_profile(msgpack_packer *packer, const struct submission *job)
{
    const char *texts[] = {job->queue,          priority_names[job->priority],
                           job->labels,         job->sources,
                           job->webhook,        job->trace,
                           job->template,       job->secrets,
                           job->concurrency.key};
    const int64_t numbers[] = {job->concurrency.limit,
                               job->concurrency.rate.starts,
                               job->concurrency.rate.period_ms,
                               job->size.cpu_millis,
                               job->size.memory_bytes,
                               job->size.disk_bytes,
                               job->size.runtimes,
                               job->generation,
                               job->delay_ms,
                               job->run_at_ms,
                               job->expires_ms,
                               job->accepted_ms,
                               job->at_most_once,
                               job->has_new_id};
    msgpack_pack_array(packer, G_N_ELEMENTS(texts) + G_N_ELEMENTS(numbers) + job->step_count);
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        pack_text(packer, texts[i]);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        msgpack_pack_int64(packer, numbers[i]);
    }
    for (size_t i = 0; i < job->step_count; i++) {
        pack_step(packer, &job->steps[i]);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion): a step has no steps */
static void pack_step(msgpack_packer *packer, const struct step_submission *step)
{
    msgpack_pack_array(packer, 5);
    pack_text(packer, step->job.id);
    pack_profile(packer, &step->job);
    pack_bytes(packer, step->plan);
    pack_bytes(packer, step->job.document);
    msgpack_pack_array(packer, step->pages->len);
    for (guint i = 0; i < step->pages->len; i++) {
        pack_bytes(packer, step->pages->pdata[i]);
    }
}

static GString *write_profile(GString *into, const struct submission *job)
{
    pack_profile(&(msgpack_packer){g_string_truncate(into, 0), append}, job);
    return into;
}

void state_add_submission(struct redis_words *words, const struct submission *job)
{
    g_autoptr(GString) profile = write_profile(g_string_sized_new(127), job);
    redis_add_data(words, profile->str, profile->len);
    redis_add_text(words, job->id);
    redis_add_bytes(words, job->digest);
}

static void add_roster(struct redis_words *words, const struct submission *jobs, size_t count)
{
    g_autoptr(GString) roster = g_string_sized_new(count * 64);
    msgpack_packer packer = {roster, append};
    msgpack_pack_array(&packer, count);
    for (size_t i = 0; i < count; i++) {
        pack_text(&packer, jobs[i].id);
    }
    msgpack_pack_array(&packer, count);
    for (size_t i = 0; i < count; i++) {
        pack_bytes(&packer, jobs[i].digest);
    }
    redis_add_data(words, roster->str, roster->len);
}

void state_add_series(struct redis_words *words, const struct submission *jobs, size_t count)
{
    g_autoptr(GString) profile = g_string_sized_new(127);
    g_autoptr(GString) next = g_string_sized_new(127);
    for (size_t first = 0, end = 0; first < count; first = end) {
        write_profile(profile, &jobs[first]);
        do {
            end++;
        } while (end < count && g_string_equal(profile, write_profile(next, &jobs[end])));
        redis_add_data(words, profile->str, profile->len);
        add_roster(words, jobs + first, end - first);
    }
}
