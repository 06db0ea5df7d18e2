#include "sandbox/launcher/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/lanes.h"
#include "lib/base/units.h"
#include "sandbox/launcher/file.h"
#include "sandbox/launcher/freezer.h"
#include "sandbox/launcher/slot.h"

#define INIT_MEMORY_BYTES (64 * MIB)
#define INIT_PROCESSES (8 + 2 * LANES_MAX) /* a lane has a shepherd, and is born here */
#define LIVE_INIT_MEMORY_BYTES (320 * MIB) /* for every task's process, pipes and window */
#define LIVE_INIT_PROCESSES 512            /* 128 errands, and 128 commands as if they were lanes */
#define CPU_PERIOD_US 100000
#define NEARLY_EMPTY_BYTES MIB /* the kernel alone holds up to 256 KiB for each processor */
#define DYING_PATIENCE_MS (5 * SECOND_MS)

struct counter {
    enum controller controller;
    const char *file;
    const char *key;
    int64_t scale;
};

/* What differs between v1 and v2, where that is only a name. */
static const struct dialect {
    const char *door;
    const char *oom_file;
    short oom_events;
    const char *weight_file;
    int64_t core_weight, most_weight;
    struct counter cpu_ns, throttled_ns, peak_memory_bytes, oom_kills, refused_forks;
    struct counter memory_bytes, cache_bytes;
} dialects[] = {
    [1] =
        {
            /* Moving one thread takes no global lock; `cgroup.procs` waits milliseconds for one. */
            .door = "tasks",
            .oom_file = "memory.oom_control",
            .oom_events = POLLIN,
            .weight_file = "cpu.shares",
            .core_weight = 1024,
            .most_weight = 262144,
            .cpu_ns = {CONTROLLER_CPUACCT, "cpuacct.usage", NULL, 1},
            .throttled_ns = {CONTROLLER_CPU, "cpu.stat", "throttled_time", 1},
            .peak_memory_bytes = {CONTROLLER_MEMORY, "memory.max_usage_in_bytes", NULL, 1},
            .oom_kills = {CONTROLLER_MEMORY, "memory.oom_control", "oom_kill", 1},
            .memory_bytes = {CONTROLLER_MEMORY, "memory.usage_in_bytes", NULL, 1},
            .cache_bytes = {CONTROLLER_MEMORY, "memory.stat", "cache", 1},
            .refused_forks = {CONTROLLER_PIDS, "pids.events", "max", 1},
        },
    [2] =
        {
            .door = "cgroup.procs",
            .oom_file = "memory.events",
            .oom_events = POLLPRI,
            .weight_file = "cpu.weight",
            .core_weight = 100,
            .most_weight = 10000,
            .cpu_ns = {CONTROLLER_CPU, "cpu.stat", "usage_usec", 1000},
            .throttled_ns = {CONTROLLER_CPU, "cpu.stat", "throttled_usec", 1000},
            .peak_memory_bytes = {CONTROLLER_MEMORY, "memory.peak", NULL, 1},
            .oom_kills = {CONTROLLER_MEMORY, "memory.events", "oom_kill", 1},
            .memory_bytes = {CONTROLLER_MEMORY, "memory.current", NULL, 1},
            .cache_bytes = {CONTROLLER_MEMORY, "memory.stat", "file", 1},
            .refused_forks = {CONTROLLER_PIDS, "pids.events", "max", 1},
        },
};

struct slot_name {
    char text[32];
};

static struct slot_name slot_name(unsigned number)
{
    struct slot_name name;
    snprintf(name.text, sizeof name.text, "mayfly-slot-%u", number);
    return name;
}

static const struct dialect *dialect_of(const struct cgroup *cgroup)
{
    return &dialects[cgroup->hierarchy->version];
}

static int work_dir(const struct cgroup *cgroup, enum controller controller)
{
    return cgroup->work_dirs[cgroup->hierarchy->tree_of[controller]];
}

/* Processes that were killed hold on to their cgroup until they are quite dead. */
static bool remove_group(int dir_fd, const char *name, struct error *err)
{
    int64_t deadline_ms = clock_boot_ms() + DYING_PATIENCE_MS;
    while (unlinkat(dir_fd, name, AT_REMOVEDIR) < 0 && errno != ENOENT) {
        if (errno != EBUSY || clock_boot_ms() > deadline_ms) {
            return error_from_errno(err, "remove the cgroup %s", name);
        }
        poll(NULL, 0, 1);
    }
    return true;
}

/* A keeper that was killed may have left processes frozen, and on v1 they are yet to die. */
static bool remove_freezer(const struct hierarchy *hierarchy, const char *name, struct error *err)
{
    AUTO_CLOSE int fd = folder_open(hierarchy->freezer_tree, name, err);
    return fd < 0 || (freezer_thaw(1, fd, err) && remove_group(hierarchy->freezer_tree, name, err));
}

static bool remove_slot(const struct hierarchy *hierarchy, unsigned number, struct error *err)
{
    struct slot_name name = slot_name(number);
    if (!remove_freezer(hierarchy, name.text, err)) {
        return false;
    }
    for (size_t tree = 0; tree < hierarchy->tree_count; tree++) {
        AUTO_CLOSE int fd = folder_open(hierarchy->slot_homes[tree], name.text, err);
        if (fd >= 0 && !(remove_group(fd, "work", err) && remove_group(fd, "init", err) &&
                         remove_group(hierarchy->slot_homes[tree], name.text, err))) {
            return false;
        }
    }
    return true;
}

static bool make_group(int dir_fd, const char *name, int *fd, struct error *err)
{
    if (!folder_make(dir_fd, name, 0755, 0, err)) {
        return error_wrap(err, "make a cgroup");
    }
    *fd = folder_open(dir_fd, name, err);
    return *fd >= 0;
}

static bool make_leaf(const struct cgroup *cgroup, size_t tree, const char *name, int *dir,
                      int *door, struct error *err)
{
    if (!make_group(cgroup->slot_dirs[tree], name, dir, err)) {
        return false;
    }
    *door = openat(*dir, dialect_of(cgroup)->door, O_WRONLY | O_CLOEXEC);
    return *door >= 0 || error_from_errno(err, "open %s", dialect_of(cgroup)->door);
}

/* For the files that a kernel has only if it accounts for such a thing at all. */
static bool write_if_present(int dir_fd, const char *file, int64_t value, struct error *err)
{
    return file_write(dir_fd, file, err, "%" PRId64, value) || err->errnum == ENOENT;
}

static bool limit_memory(unsigned version, int dir_fd, bool was_limited, int64_t bytes,
                         struct error *err)
{
    if (version == 2) {
        return file_write(dir_fd, "memory.max", err, "%" PRId64, bytes);
    }
    /* Memory plus swap may at no moment be less than memory. Sockets have an account of their own.
     */
    const char *with_swap = "memory.memsw.limit_in_bytes";
    return (!was_limited || write_if_present(dir_fd, with_swap, -1, err)) &&
           file_write(dir_fd, "memory.limit_in_bytes", err, "%" PRId64, bytes) &&
           write_if_present(dir_fd, with_swap, bytes, err) &&
           write_if_present(dir_fd, "memory.kmem.tcp.limit_in_bytes", bytes, err);
}

static bool limit_cpu(const struct cgroup *cgroup, int64_t millis, struct error *err)
{
    int dir_fd = work_dir(cgroup, CONTROLLER_CPU);
    /* v1 refuses a quota that is above an ancestor's. */
    int64_t quota_us = MIN(millis, cgroup->hierarchy->cpu_millis) * CPU_PERIOD_US / 1000;
    if (cgroup->hierarchy->version == 2) {
        return file_write(dir_fd, "cpu.max", err, "%" PRId64 " %d", quota_us, CPU_PERIOD_US);
    }
    return file_write(dir_fd, "cpu.cfs_quota_us", err, "%" PRId64, quota_us);
}

/* No one job may take so many that its neighbours cannot fork. */
static bool limit_processes(const struct cgroup *cgroup, int64_t count, struct error *err)
{
    int64_t most = MAX(cgroup->hierarchy->processes / 4, PROCESSES_ALWAYS_GRANTED);
    return file_write(work_dir(cgroup, CONTROLLER_PIDS), "pids.max", err, "%" PRId64,
                      MIN(count, most));
}

static bool limit_init(const struct cgroup *cgroup, int64_t bytes, int64_t processes,
                       struct error *err)
{
    const struct hierarchy *hierarchy = cgroup->hierarchy;
    return limit_memory(hierarchy->version,
                        cgroup->init_dirs[hierarchy->tree_of[CONTROLLER_MEMORY]], cgroup->is_live,
                        bytes, err) &&
           file_write(cgroup->init_dirs[hierarchy->tree_of[CONTROLLER_PIDS]], "pids.max", err,
                      "%" PRId64, processes);
}

/* Its errands may be the ones to fill /dev/shm. */
static bool limit_live_init(const struct cgroup *cgroup, struct error *err)
{
    return limit_init(cgroup,
                      LIVE_INIT_MEMORY_BYTES + cgroup->limits.memory_bytes / LIVE_SHM_DIVISOR,
                      LIVE_INIT_PROCESSES, err);
}

/* Busy cores are shared in proportion to the limits. A core's worth weighs as one process does. */
bool cgroup_weigh(struct cgroup *cgroup, int64_t millis, struct error *err)
{
    if (millis == cgroup->weighed_millis) {
        return true;
    }
    const struct dialect *dialect = dialect_of(cgroup);
    int64_t weight = MIN(millis * dialect->core_weight / 1000, dialect->most_weight);
    cgroup->weighed_millis = millis;
    return file_write(cgroup->slot_dirs[cgroup->hierarchy->tree_of[CONTROLLER_CPU]],
                      dialect->weight_file, err, "%" PRId64, MAX(weight, 1));
}

static bool make_tree(struct cgroup *cgroup, size_t tree, struct error *err)
{
    const struct hierarchy *hierarchy = cgroup->hierarchy;
    int *slot = &cgroup->slot_dirs[tree];
    if (!make_group(hierarchy->slot_homes[tree], slot_name(cgroup->slot_number).text, slot, err)) {
        return false;
    }
    if (hierarchy->version == 2) {
        if (!file_write(*slot, "cgroup.subtree_control", err, V2_CONTROLLERS) ||
            !write_if_present(*slot, "memory.swap.max", 0, err)) {
            return false;
        }
    } else if (!write_if_present(*slot, "memory.swappiness", 0, err)) {
        return false;
    }
    return make_leaf(cgroup, tree, "init", &cgroup->init_dirs[tree], &cgroup->init_doors[tree],
                     err);
}

static bool make_freezer(struct cgroup *cgroup, struct error *err)
{
    const struct hierarchy *hierarchy = cgroup->hierarchy;
    if (hierarchy->version == 2) {
        cgroup->freezer_dir = folder_open(cgroup->slot_dirs[0], ".", err);
        return cgroup->freezer_dir >= 0;
    }
    return hierarchy->freezer_tree < 0 ||
           make_group(hierarchy->freezer_tree, slot_name(cgroup->slot_number).text,
                      &cgroup->freezer_dir, err);
}

bool cgroup_create(struct cgroup *cgroup, const struct hierarchy *hierarchy, unsigned slot_number,
                   bool is_live, struct error *err)
{
    *cgroup = (struct cgroup){.hierarchy = hierarchy,
                              .slot_number = slot_number,
                              .is_live = is_live,
                              .oom_fd = -1,
                              .freezer_dir = -1};
    for (size_t tree = 0; tree < CONTROLLER_COUNT; tree++) {
        cgroup->slot_dirs[tree] = cgroup->init_dirs[tree] = cgroup->init_doors[tree] = -1;
        cgroup->work_dirs[tree] = cgroup->work_doors[tree] = -1;
    }
    /* The slot's last keeper may have been killed. */
    if (!remove_slot(hierarchy, slot_number, err)) {
        return false;
    }
    for (size_t tree = 0; tree < hierarchy->tree_count; tree++) {
        if (!make_tree(cgroup, tree, err)) {
            return false;
        }
    }
    return is_live ? make_freezer(cgroup, err)
                   : limit_init(cgroup, INIT_MEMORY_BYTES, INIT_PROCESSES, err);
}

void cgroup_destroy(struct cgroup *cgroup)
{
    int *const arrays[] = {cgroup->slot_dirs, cgroup->init_dirs, cgroup->init_doors,
                           cgroup->work_dirs, cgroup->work_doors};
    for (size_t i = 0; i < ARRAY_LENGTH(arrays); i++) {
        for (size_t tree = 0; tree < CONTROLLER_COUNT; tree++) {
            fd_close(&arrays[i][tree]);
        }
    }
    fd_close(&cgroup->oom_fd);
    fd_close(&cgroup->freezer_dir);
    struct error left_for_the_sweep;
    remove_slot(cgroup->hierarchy, cgroup->slot_number, &left_for_the_sweep);
}

static bool read_counter(const struct cgroup *cgroup, const struct counter *counter,
                         int64_t inherited, int64_t *value, struct error *err)
{
    int64_t raw;
    if (!file_read_number(work_dir(cgroup, counter->controller), counter->file, counter->key, &raw,
                          err)) {
        return false;
    }
    *value = raw * counter->scale - inherited;
    return true;
}

/* v2 cannot do this before Linux 6.12. */
static bool restart_peak_if_nearly_empty(const struct cgroup *cgroup)
{
    int dir_fd = work_dir(cgroup, CONTROLLER_MEMORY);
    int64_t bytes = 0;
    struct error ignored;
    return cgroup->hierarchy->version == 1 && dir_fd >= 0 && cgroup->oom_fd < 0 &&
           file_read_number(dir_fd, "memory.usage_in_bytes", NULL, &bytes, &ignored) &&
           bytes < NEARLY_EMPTY_BYTES &&
           file_write(dir_fd, dialect_of(cgroup)->peak_memory_bytes.file, &ignored, "0");
}

static bool remove_memory_leaf(struct cgroup *cgroup, struct error *err)
{
    const struct hierarchy *hierarchy = cgroup->hierarchy;
    size_t tree = hierarchy->tree_of[CONTROLLER_MEMORY];
    fd_close(&cgroup->oom_fd);
    fd_close(&cgroup->work_doors[tree]);
    fd_close(&cgroup->work_dirs[tree]);
    cgroup->limits.memory_bytes = 0;
    if (hierarchy->tree_of[CONTROLLER_CPU] == tree) {
        cgroup->limits.cpu_millis = 0;
    }
    if (hierarchy->tree_of[CONTROLLER_PIDS] == tree) {
        cgroup->limits.processes = 0;
    }
    return remove_group(cgroup->slot_dirs[tree], "work", err);
}

/*
 * Memory that the last job left charged (its page cache, say) must not count against the next, so
 * the tree that has that controller gets a new leaf if there is any to speak of. The others only
 * have counters to note.
 */
bool cgroup_reset(struct cgroup *cgroup, struct error *err)
{
    const struct hierarchy *hierarchy = cgroup->hierarchy;
    if (!restart_peak_if_nearly_empty(cgroup) && !remove_memory_leaf(cgroup, err)) {
        return false;
    }
    for (size_t tree = 0; tree < hierarchy->tree_count; tree++) {
        if (cgroup->work_dirs[tree] < 0 &&
            !make_leaf(cgroup, tree, "work", &cgroup->work_dirs[tree], &cgroup->work_doors[tree],
                       err)) {
            return false;
        }
    }
    const struct dialect *dialect = dialect_of(cgroup);
    return read_counter(cgroup, &dialect->cpu_ns, 0, &cgroup->inherited.cpu_ns, err) &&
           read_counter(cgroup, &dialect->oom_kills, 0, &cgroup->inherited.oom_kills, err) &&
           read_counter(cgroup, &dialect->refused_forks, 0, &cgroup->inherited.refused_forks, err);
}

bool cgroup_limit(struct cgroup *cgroup, const struct keeper_limits *limits, struct error *err)
{
    struct keeper_limits was = cgroup->limits;
    cgroup->limits = *limits;
    return (limits->memory_bytes == was.memory_bytes ||
            limit_memory(cgroup->hierarchy->version, work_dir(cgroup, CONTROLLER_MEMORY),
                         was.memory_bytes > 0, limits->memory_bytes, err)) &&
           (limits->cpu_millis == was.cpu_millis || limit_cpu(cgroup, limits->cpu_millis, err)) &&
           cgroup_weigh(cgroup, limits->cpu_millis, err) &&
           (limits->processes == was.processes ||
            limit_processes(cgroup, limits->processes, err)) &&
           (!cgroup->is_live || limits->memory_bytes == was.memory_bytes ||
            limit_live_init(cgroup, err));
}

bool cgroup_read_cpu(const struct cgroup *cgroup, struct cpu_times *times, struct error *err)
{
    const struct dialect *dialect = dialect_of(cgroup);
    return read_counter(cgroup, &dialect->cpu_ns, 0, &times->used_ns, err) &&
           read_counter(cgroup, &dialect->throttled_ns, 0, &times->throttled_ns, err);
}

bool cgroup_measure(const struct cgroup *cgroup, struct keeper_usage *usage, struct error *err)
{
    const struct dialect *dialect = dialect_of(cgroup);
    const struct keeper_usage *inherited = &cgroup->inherited;
    return read_counter(cgroup, &dialect->cpu_ns, inherited->cpu_ns, &usage->cpu_ns, err) &&
           read_counter(cgroup, &dialect->peak_memory_bytes, 0, &usage->peak_memory_bytes, err) &&
           read_counter(cgroup, &dialect->oom_kills, inherited->oom_kills, &usage->oom_kills,
                        err) &&
           read_counter(cgroup, &dialect->refused_forks, inherited->refused_forks,
                        &usage->refused_forks, err) &&
           (!cgroup->is_live ||
            (read_counter(cgroup, &dialect->memory_bytes, 0, &usage->memory_bytes, err) &&
             read_counter(cgroup, &dialect->cache_bytes, 0, &usage->cache_bytes, err)));
}

bool cgroup_freeze(const struct cgroup *cgroup, int lifeline, struct error *err)
{
    if (cgroup->freezer_dir < 0) {
        return error_set(err, ERROR_SYSTEM,
                         "the worker's host cannot freeze a sandbox: mount the "
                         "freezer controller by itself at /sys/fs/cgroup/freezer");
    }
    return freezer_halt(cgroup->hierarchy->version, cgroup->freezer_dir, lifeline, err);
}

bool cgroup_thaw(const struct cgroup *cgroup, struct error *err)
{
    return cgroup->freezer_dir < 0 ||
           freezer_thaw(cgroup->hierarchy->version, cgroup->freezer_dir, err);
}

bool cgroup_join(const struct cgroup *cgroup, enum leaf leaf, struct error *err)
{
    const int *doors = leaf == LEAF_INIT ? cgroup->init_doors : cgroup->work_doors;
    const struct hierarchy *hierarchy = cgroup->hierarchy;
    for (size_t tree = 0; hierarchy->version == 1 && tree < hierarchy->tree_count; tree++) {
        if (write(doors[tree], "0", 1) < 0) {
            return error_from_errno(err, "join a sandbox's cgroup");
        }
    }
    return hierarchy->version == 2 || cgroup->freezer_dir < 0 ||
           file_write(cgroup->freezer_dir, "tasks", err, "0");
}

pid_t cgroup_fork(const struct cgroup *cgroup, enum leaf leaf, uint64_t flags)
{
    struct clone_args args = {.flags = flags, .exit_signal = SIGCHLD};
    if (cgroup->hierarchy->version == 2) {
        args.flags |= CLONE_INTO_CGROUP;
        args.cgroup = (unsigned)(leaf == LEAF_INIT ? cgroup->init_dirs[0] : cgroup->work_dirs[0]);
    }
    return (pid_t)syscall(SYS_clone3, &args, sizeof args);
}

static bool open_oom_watch(struct cgroup *cgroup, struct error *err)
{
    int dir_fd = work_dir(cgroup, CONTROLLER_MEMORY);
    AUTO_CLOSE int file = openat(dir_fd, dialect_of(cgroup)->oom_file, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return error_from_errno(err, "open %s", dialect_of(cgroup)->oom_file);
    }
    if (cgroup->hierarchy->version == 2) {
        cgroup->oom_fd = fd_steal(&file);
        return true;
    }
    cgroup->oom_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (cgroup->oom_fd < 0) {
        return error_from_errno(err, "make an eventfd");
    }
    return file_write(dir_fd, "cgroup.event_control", err, "%d %d", cgroup->oom_fd, file);
}

bool cgroup_watch_oom(struct cgroup *cgroup, struct error *err)
{
    if (cgroup->oom_fd < 0 && !open_oom_watch(cgroup, err)) {
        return false;
    }
    char news[256];
    lseek(cgroup->oom_fd, 0, SEEK_SET);
    return read(cgroup->oom_fd, news, sizeof news) >= 0 || errno == EAGAIN ||
           error_from_errno(err, "watch the job's memory");
}

struct pollfd cgroup_oom_poll(const struct cgroup *cgroup)
{
    return (struct pollfd){.fd = cgroup->oom_fd, .events = dialect_of(cgroup)->oom_events};
}

static bool slot_has_groups(const struct hierarchy *hierarchy, unsigned number)
{
    struct slot_name name = slot_name(number);
    for (size_t tree = 0; tree < hierarchy->tree_count; tree++) {
        if (faccessat(hierarchy->slot_homes[tree], name.text, F_OK, 0) == 0) {
            return true;
        }
    }
    return false;
}

void cgroup_sweep(const struct hierarchy *hierarchy, int locks_fd)
{
    for (unsigned number = 0; number < SLOT_COUNT; number++) {
        struct slot slot;
        struct error ignored;
        if (slot_has_groups(hierarchy, number) &&
            slot_claim_number(&slot, locks_fd, number, &ignored)) {
            remove_slot(hierarchy, number, &ignored);
            close(slot.lock_fd);
        }
    }
}
