#include "sandbox/launcher/view.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "sandbox/launcher/file.h"
#include "sandbox/launcher/home.h"
#include "sandbox/launcher/mount.h"

/* All of it belongs to the host's root, so no id of a sandbox can change it. */
#define VIEW HOME_SLOT "/view"
#define CPU_FOLDER VIEW "/sys/devices/system/cpu"
#define EMPTY_FILE VIEW "/nothing"
#define EMPTY_FOLDER VIEW "/nowhere"

static const char *const folders[] = {
    VIEW, EMPTY_FOLDER, VIEW "/sys", VIEW "/sys/devices", VIEW "/sys/devices/system", CPU_FOLDER,
};

/* The parts of /proc that tell of the host, or change it. Without a cover, it is made read-only. */
static const struct mask {
    const char *path;
    const char *cover;
} masks[] = {
    {"proc/acpi", EMPTY_FOLDER},
    {"proc/asound", EMPTY_FOLDER},
    {"proc/bus", EMPTY_FOLDER},
    {"proc/fs", EMPTY_FOLDER},
    {"proc/irq", EMPTY_FOLDER},
    {"proc/scsi", EMPTY_FOLDER},
    {"proc/cmdline", EMPTY_FILE},
    {"proc/bootconfig", EMPTY_FILE},
    {"proc/config.gz", EMPTY_FILE},
    {"proc/diskstats", EMPTY_FILE},
    {"proc/interrupts", EMPTY_FILE},
    {"proc/kallsyms", EMPTY_FILE},
    {"proc/kcore", EMPTY_FILE},
    {"proc/keys", EMPTY_FILE},
    {"proc/latency_stats", EMPTY_FILE},
    {"proc/locks", EMPTY_FILE}, /* it lists the open-file locks of every pid namespace */
    {"proc/mdstat", EMPTY_FILE},
    {"proc/modules", EMPTY_FILE},
    {"proc/partitions", EMPTY_FILE},
    {"proc/swaps", EMPTY_FILE},
    {"proc/sysrq-trigger", EMPTY_FILE},
    {"proc/timer_list", EMPTY_FILE},
    {"proc/cpuinfo", VIEW "/cpuinfo"},
    {"proc/loadavg", VIEW "/loadavg"},
    {"proc/meminfo", VIEW "/meminfo"},
    {"proc/stat", VIEW "/stat"},
    {"proc/sys", NULL},
};

/* Not by a rename: a sandbox may have the file mounted. */
PRINTF_LIKE(3)
static bool publish(const char *path, struct error *err, const char *format, ...)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0444);
    va_list args;
    va_start(args, format);
    bool written = fd >= 0 && vdprintf(fd, format, args) >= 0;
    va_end(args);
    return written || error_from_errno(err, "write %s", path);
}

bool view_prepare(struct view *view, struct error *err)
{
    *view = (struct view){0};
    for (size_t i = 0; i < ARRAY_LENGTH(masks); i++) {
        char path[64];
        snprintf(path, sizeof path, "/%s", masks[i].path);
        view->present_masks |= access(path, F_OK) == 0 ? UINT64_C(1) << i : 0;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(folders); i++) {
        if (!folder_make(AT_FDCWD, folders[i], 0555, 0, err)) {
            return false;
        }
    }
    /* A job runs on any core, and allocators index their tables by its real number. */
    long last = sysconf(_SC_NPROCESSORS_CONF) - 1;
    return publish(CPU_FOLDER "/possible", err, "0-%ld\n", last) &&
           publish(CPU_FOLDER "/present", err, "0-%ld\n", last) &&
           publish(EMPTY_FILE, err, "%s", "") &&
           publish(VIEW "/loadavg", err, "0.00 0.00 0.00 1/1 1\n");
}

/* The host's first processor, up to a blank line, under another number. */
static void print_processor(FILE *out, const char *lines, int64_t number, int64_t cores)
{
    const struct {
        const char *key;
        int64_t value;
    } own[] = {
        {"processor\t", number},      {"core id\t\t", number}, {"apicid\t\t", number},
        {"initial apicid\t", number}, {"siblings\t", cores},   {"cpu cores\t", cores},
    };
    for (const char *end; (end = strchr(lines, '\n')) && end != lines; lines = end + 1) {
        size_t i = 0;
        while (i < ARRAY_LENGTH(own) && strncmp(lines, own[i].key, strlen(own[i].key)) != 0) {
            i++;
        }
        if (i < ARRAY_LENGTH(own)) {
            fprintf(out, "%s: %" PRId64 "\n", own[i].key, own[i].value);
        } else {
            fprintf(out, "%.*s\n", (int)(end - lines), lines);
        }
    }
    fputc('\n', out);
}

static bool publish_cpuinfo(int64_t cores, struct error *err)
{
    char hosts[8 * KIB];
    if (!file_read(AT_FDCWD, "/proc/cpuinfo", hosts, sizeof hosts, err)) {
        return false;
    }
    AUTO_FREE char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out) {
        abort();
    }
    for (int64_t number = 0; number < cores; number++) {
        print_processor(out, hosts, number, cores);
    }
    fclose(out);
    return publish(VIEW "/cpuinfo", err, "%s", text);
}

/* Node counts its lines, and ps needs the time of boot. */
static bool publish_stat(int64_t cores, struct error *err)
{
    struct timespec now;
    struct timespec up;
    clock_gettime(CLOCK_REALTIME, &now);
    clock_gettime(CLOCK_BOOTTIME, &up);
    AUTO_FREE char *lines = NULL;
    size_t size;
    FILE *out = open_memstream(&lines, &size);
    if (!out) {
        abort();
    }
    for (int64_t number = 0; number < cores; number++) {
        fprintf(out, "cpu%" PRId64 " 0 0 0 1 0 0 0 0 0 0\n", number);
    }
    fclose(out);
    return publish(VIEW "/stat", err,
                   "cpu  0 0 0 %" PRId64 " 0 0 0 0 0 0\n%sintr 0\nctxt 0\nbtime %ld\nprocesses 1\n"
                   "procs_running 1\nprocs_blocked 0\nsoftirq 0\n",
                   cores, lines, now.tv_sec - up.tv_sec);
}

static bool publish_cores(int64_t cores, struct error *err)
{
    return publish(CPU_FOLDER "/online", err, "0-%" PRId64 "\n", cores - 1) &&
           publish_cpuinfo(cores, err) && publish_stat(cores, err);
}

static bool publish_memory(int64_t bytes, struct error *err)
{
    int64_t kib = bytes / KIB;
    return publish(VIEW "/meminfo", err,
                   "MemTotal: %" PRId64 " kB\nMemFree: %" PRId64 " kB\nMemAvailable: %" PRId64
                   " kB\nBuffers: 0 kB\nCached: 0 kB\nActive: 0 kB\nInactive: 0 kB\n"
                   "SwapTotal: 0 kB\nSwapFree: 0 kB\nShmem: 0 kB\nSlab: 0 kB\nSReclaimable: 0 kB\n",
                   kib, kib, kib);
}

bool view_limit(struct view *view, int64_t cpu_millis, int64_t memory_bytes, struct error *err)
{
    struct view was = *view;
    view->cores = (cpu_millis + 999) / 1000;
    view->memory_bytes = memory_bytes;
    return (view->cores == was.cores || publish_cores(view->cores, err)) &&
           (memory_bytes == was.memory_bytes || publish_memory(memory_bytes, err));
}

static bool apply_mask(const struct mask *mask, struct error *err)
{
    if (mask->cover) {
        return mount_bind(mask->cover, mask->path, err);
    }
    return mount_bind(mask->path, mask->path, err) &&
           mount_restrict(mask->path, MOUNT_ATTR_RDONLY, err);
}

bool view_mount(const struct view *view, bool hides_other_users, struct error *err)
{
    if (!mount_bind(VIEW "/sys", "sys", err) ||
        !mount_new("proc", "proc", MS_NOSUID | MS_NOEXEC | MS_NODEV,
                   hides_other_users ? "hidepid=invisible" : NULL, err)) {
        return false;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(masks); i++) {
        if ((view->present_masks & UINT64_C(1) << i) && !apply_mask(&masks[i], err)) {
            return false;
        }
    }
    return true;
}

bool view_boot(struct error *err)
{
    char id[64];
    return file_read(AT_FDCWD, "/proc/sys/kernel/random/uuid", id, sizeof id, err) &&
           publish(VIEW "/boot_id", err, "%s", id);
}

bool view_mount_boot(struct error *err)
{
    return mount_bind(VIEW "/boot_id", "proc/sys/kernel/random/boot_id", err);
}
