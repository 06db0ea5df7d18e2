#include "worker/host.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/base/units.h"
#include "worker/runtimes/e2b/refusals.h"
#include "worker/sandbox/check.h"

#define FULL_BELOW_BYTES (64 * MIB)

/* Sandboxes of its template's size that a hosted worker has room for, unless it is given a size. */
#define HOSTED_AT_ONCE 8

/* The rest of memory and disk is left to the worker itself, its layers and the machine. */
static int64_t jobs_share(int64_t bytes)
{
    return bytes / 5 * 4 / MIB * MIB;
}

static bool find_account(const char *name, struct account *account, struct error *err)
{
    /* An installation makes the first; a checkout runs without it. */
    name = name ?: getpwnam("mayfly") ? "mayfly" : "nobody";
    const struct passwd *entry = getpwnam(name);
    if (!entry || entry->pw_uid == 0) {
        return error_set(err, ERROR_INVALID, "worker.user: \"%s\" is %s", name,
                         entry ? "root; name a user with no privileges" : "no user of this host");
    }
    *account = (struct account){entry->pw_uid, entry->pw_gid};
    return true;
}

static bool measure(struct host *host, const struct worker_settings *settings, struct error *err)
{
    struct statvfs disk;
    host->data = opendir(settings->data);
    if (!host->data || fstatvfs(dirfd(host->data), &disk) != 0) {
        return error_from_errno(err, "measure %s", settings->data);
    }
    struct host_capacity capacity = launcher_capacity(host->launcher);
    host->size = (struct size){
        settings->cpu_millis ?: MAX(capacity.cpu_millis, 1000),
        settings->memory_bytes ?: jobs_share(capacity.memory_bytes),
        settings->disk_bytes ?: jobs_share((int64_t)(disk.f_bavail * disk.f_frsize)),
        settings->runtimes,
    };
    return true;
}

static struct launcher *start_launcher(const struct worker_settings *settings, struct error *err)
{
    struct launcher_settings its = {.runtimes = (uint32_t)settings->runtimes,
                                    .emulates =
                                        settings->microvm.accelerator == ACCELERATOR_EMULATION};
    g_autofree char *guest = g_canonicalize_filename(settings->microvm.guest, NULL);
    g_strlcpy(its.guest_folder, guest, sizeof its.guest_folder);
    return launcher_start(settings->data, &its, err);
}

/* The first is what every helper sandbox is, whether or not jobs may have it. */
static bool check_runtimes(struct launcher *launcher, int64_t runtimes, struct error *err)
{
    bool works = sandbox_check_host(launcher, err);
    for (enum runtime runtime = RUNTIME_GVISOR; works && runtime <= RUNTIME_MICROVM; runtime++) {
        works = !(runtimes & RUNTIME_BIT(runtime)) || sandbox_check_runtime(launcher, runtime, err);
    }
    return works;
}

bool host_require_root(struct error *err)
{
    return geteuid() == 0 ||
           error_set(err, ERROR_INVALID,
                     "making sandboxes takes root, which is given up after the start; use sudo");
}

static bool open_hosted(struct host *host, const struct worker_settings *settings,
                        struct error *err)
{
    if (geteuid() == 0 && !find_account(settings->user, &host->account, err)) {
        return false;
    }
    host->hosted = hosted_new(settings, err);
    if (!host->hosted) {
        return false;
    }
    host->launcher = launcher_stand_in(hosted_open_keeper, host->hosted);
    bool works = sandbox_check_hosted(host->launcher, err);
    hosted_await_keepers(host->hosted);
    const struct rental_terms *usual = &host->hosted->usual;
    host->size = (struct size){
        settings->cpu_millis ?: HOSTED_AT_ONCE * usual->cores * 1000,
        settings->memory_bytes ?: HOSTED_AT_ONCE * usual->memory_mib * MIB,
        settings->disk_bytes ?: HOSTED_AT_ONCE * usual->disk_mib * MIB,
        settings->runtimes,
    };
    return works;
}

bool host_open(struct host *host, const struct worker_settings *settings, struct error *err)
{
    if (settings_are_hosted(settings)) {
        return open_hosted(host, settings, err);
    }
    if (!host_require_root(err) || !find_account(settings->user, &host->account, err)) {
        return false;
    }
    if (g_mkdir_with_parents(settings->data, 0755) != 0) {
        return error_from_errno(err, "make %s", settings->data);
    }
    host->launcher = start_launcher(settings, err);
    if (!host->launcher || !check_runtimes(host->launcher, settings->runtimes, err)) {
        return false;
    }
    host->supplier = base_supplier_start(settings, err);
    return host->supplier && measure(host, settings, err);
}

void host_close(struct host *host)
{
    g_clear_pointer(&host->supplier, base_supplier_free);
    g_clear_pointer(&host->launcher, launcher_stop);
    g_clear_pointer(&host->hosted, hosted_free);
    g_clear_pointer(&host->data, closedir);
}

bool host_check_job(const struct host *host, const struct job *job, struct error *err)
{
    return !host->hosted || refusals_check_job(job, &host->hosted->usual, err);
}

int64_t host_free_disk(const struct host *host)
{
    struct statvfs disk;
    return host->data && fstatvfs(dirfd(host->data), &disk) == 0
               ? (int64_t)(disk.f_bavail * disk.f_frsize)
               : INT64_MAX;
}

bool host_disk_is_full(const struct host *host)
{
    return host_free_disk(host) < FULL_BELOW_BYTES;
}

int64_t host_free_memory(void)
{
    static const char label[] = "MemAvailable:";
    g_autofree char *text = NULL;
    const char *line =
        g_file_get_contents("/proc/meminfo", &text, NULL, NULL) ? strstr(text, label) : NULL;
    return line ? g_ascii_strtoll(line + strlen(label), NULL, 10) * KIB : INT64_MAX;
}

bool account_become(struct account account, struct error *err)
{
    if (geteuid() != 0) {
        return true;
    }
    if (setgroups(0, NULL) != 0 || setresgid(account.gid, account.gid, account.gid) != 0 ||
        setresuid(account.uid, account.uid, account.uid) != 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) {
        return error_from_errno(err, "give up root");
    }
    return true;
}
