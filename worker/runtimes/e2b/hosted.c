#include "worker/runtimes/e2b/hosted.h"

#include <inttypes.h>

#include "lib/base/clock.h"
#include "lib/base/runtime.h"
#include "lib/base/units.h"
#include "lib/wire/packet.h"
#include "worker/runtimes/e2b/keeper.h"

/* The service counts in whole seconds, and each renewal has to reach it in time. */
#define LEASE_MIN_MS (5 * SECOND_MS)

#define REFUSALS_MS MINUTE_MS
#define REFUSALS_MAX 256

static bool check_settings(const struct worker_settings *settings, struct error *err)
{
    if (settings->runtimes != RUNTIME_BIT(RUNTIME_E2B)) {
        return error_set(
            err, ERROR_INVALID,
            "worker.runtimes: e2b stands alone; give the others a worker of their own");
    }
    if (settings->lease_ms < LEASE_MIN_MS) {
        return error_set(err, ERROR_INVALID, "worker.lease: the runtime e2b needs %s or more",
                         units_format_duration(LEASE_MIN_MS).text);
    }
    return settings_require(settings->e2b.url, "worker.e2b.url", err) &&
           settings_require(settings->e2b.sandbox_url, "worker.e2b.sandbox_url", err) &&
           settings_require(settings->e2b.key, "worker.e2b.key", err);
}

static GBytes *read_init(struct error *err)
{
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self ?: "");
    g_autofree char *path = g_build_filename(folder, "mayfly-init", NULL);
    g_autoptr(GError) cause = NULL;
    char *program;
    size_t size;
    if (!g_file_get_contents(path, &program, &size, &cause)) {
        error_record(err, ERROR_SYSTEM, "%s", cause->message);
        return NULL;
    }
    return g_bytes_new_take(program, size);
}

struct hosted *hosted_new(const struct worker_settings *settings, struct error *err)
{
    GBytes *init = check_settings(settings, err) ? read_init(err) : NULL;
    if (!init) {
        return NULL;
    }
    struct hosted *hosted = g_new(struct hosted, 1);
    *hosted =
        (struct hosted){&settings->e2b, .init = init,
                        .refusals = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    g_mutex_init(&hosted->lock);
    g_cond_init(&hosted->keeper_ended);
    return hosted;
}

void hosted_free(struct hosted *hosted)
{
    if (!hosted) {
        return;
    }
    hosted->is_closing = true;
    hosted_await_keepers(hosted);
    g_mutex_clear(&hosted->lock);
    g_cond_clear(&hosted->keeper_ended);
    g_hash_table_unref(hosted->refusals);
    g_bytes_unref(hosted->init);
    g_free(hosted);
}

static char *key_of(const struct rental_terms *terms)
{
    return g_strdup_printf("%" PRId64 " %" PRId64 " %d", terms->cores, terms->memory_mib,
                           terms->has_internet);
}

void hosted_note_refusal(struct hosted *hosted, const struct rental_terms *terms,
                         const struct error *refusal)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&hosted->lock);
    if (g_hash_table_size(hosted->refusals) < REFUSALS_MAX) {
        g_hash_table_replace(hosted->refusals, key_of(terms), g_memdup2(refusal, sizeof *refusal));
    }
}

bool hosted_may_ask(struct hosted *hosted, const struct rental_terms *terms, struct error *err)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&hosted->lock);
    if (clock_boot_ms() >= hosted->refusals_until_ms) {
        g_hash_table_remove_all(hosted->refusals);
        hosted->refusals_until_ms = clock_boot_ms() + REFUSALS_MS;
    }
    g_autofree char *key = key_of(terms);
    const struct error *refusal = g_hash_table_lookup(hosted->refusals, key);
    if (refusal) {
        *err = *refusal;
    }
    return !refusal;
}

void hosted_await_keepers(struct hosted *hosted)
{
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&hosted->lock);
    while (hosted->keepers > 0) {
        g_cond_wait(&hosted->keeper_ended, &hosted->lock);
    }
}

struct appointment {
    struct hosted *hosted;
    int socket;
};

static void *keep(void *context)
{
    struct appointment appointment = *(struct appointment *)context;
    struct hosted *hosted = appointment.hosted;
    g_free(context);
    hosted_keep(hosted, appointment.socket);
    close(appointment.socket);
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&hosted->lock);
    hosted->keepers--;
    g_cond_signal(&hosted->keeper_ended);
    return NULL;
}

int hosted_open_keeper(void *context, struct error *err)
{
    struct hosted *hosted = context;
    struct appointment appointment = {hosted, -1};
    int ours;
    if (!packet_pair(&ours, &appointment.socket, err)) {
        return -1;
    }
    g_autoptr(GMutexLocker) held = g_mutex_locker_new(&hosted->lock);
    hosted->keepers++;
    g_thread_unref(g_thread_new("e2b-keeper", keep, g_memdup2(&appointment, sizeof appointment)));
    return ours;
}
