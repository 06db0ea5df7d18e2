#include "sandbox/launcher/hierarchy.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "lib/base/cleanup.h"
#include "sandbox/launcher/file.h"

#define MOUNT_POINT "/sys/fs/cgroup"
#define WORKER_LEAF "mayfly-worker"
#define JOBS_GROUP "mayfly-jobs"
#define MEMBERS_BYTES 4096
#define DELEGATION_REMEDY                                                                   \
    "mayfly needs a cgroup of its own with the memory, cpu and pids controllers: start it " \
    "with `systemd-run --scope -p Delegate=yes`, or as a service with Delegate=yes"

static const char *const controller_names[CONTROLLER_COUNT] = {
    [CONTROLLER_MEMORY] = "memory",
    [CONTROLLER_CPU] = "cpu",
    [CONTROLLER_CPUACCT] = "cpuacct",
    [CONTROLLER_PIDS] = "pids",
};

static void stream_close(FILE **stream)
{
    if (*stream) {
        fclose(*stream);
    }
}

/* Whether "a,b,c" has `name`. The empty list has "", which is how v2 is named. */
static bool list_has(char *list, const char *name)
{
    while (list) {
        if (strcmp(strsep(&list, ","), name) == 0) {
            return true;
        }
    }
    return false;
}

/* From a line "4:cpu,cpuacct:/path". */
static bool find_own_path(const char *controller, char *path, size_t size)
{
    CLEANUP(stream_close) FILE *lines = fopen("/proc/self/cgroup", "re");
    char line[PATH_MAX];
    while (lines && fgets(line, sizeof line, lines)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        if (rest && list_has(controllers, controller)) {
            snprintf(path, size, "%s", strsep(&rest, "\n"));
            return true;
        }
    }
    return false;
}

/* In a container, the mount may show only a part of the tree. Returns what is left of `path`. */
static const char *skip_mounted_part(const char *mount_point, const char *path)
{
    CLEANUP(stream_close) FILE *lines = fopen("/proc/self/mountinfo", "re");
    AUTO_FREE char *real_point = realpath(mount_point, NULL);
    const char *rest = path;
    char line[2 * PATH_MAX];
    char root[1024];
    char point[1024];
    while (lines && real_point && fgets(line, sizeof line, lines)) {
        if (sscanf(line, "%*s %*s %*s %1023s %1023s", root, point) == 2 &&
            strcmp(point, real_point) == 0) {
            rest = strncmp(path, root, strlen(root)) == 0 ? path + strlen(root) : path;
        }
    }
    return rest;
}

static int open_own(const char *controller, struct error *err)
{
    char own[PATH_MAX];
    if (!find_own_path(controller, own, sizeof own)) {
        error_record(err, ERROR_SYSTEM,
                     "the kernel has no %s cgroup controller: enable it on its command line",
                     controller);
        return -1;
    }
    char mount_point[64];
    char path[PATH_MAX + sizeof mount_point + 4];
    snprintf(mount_point, sizeof mount_point, "%s/%s", MOUNT_POINT, controller);
    snprintf(path, sizeof path, "%s/%s/", mount_point, skip_mounted_part(mount_point, own));
    AUTO_CLOSE int fd = folder_open(AT_FDCWD, path, err);
    if (fd >= 0 && faccessat(fd, ".", W_OK, 0) < 0) {
        error_record_errno(err, "make cgroups in %s (a container must be privileged)", path);
        return -1;
    }
    return fd_steal(&fd);
}

static bool same_filesystem(int one, int other)
{
    struct stat first;
    struct stat second;
    return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_dev == second.st_dev;
}

static bool add_controller(struct hierarchy *hierarchy, enum controller controller,
                           struct error *err)
{
    AUTO_CLOSE int fd = open_own(hierarchy->version == 2 ? "" : controller_names[controller], err);
    if (fd < 0) {
        return false;
    }
    size_t tree = 0;
    while (tree < hierarchy->tree_count && !same_filesystem(hierarchy->trees[tree], fd)) {
        tree++;
    }
    if (tree == hierarchy->tree_count) {
        hierarchy->slot_homes[tree] = hierarchy->trees[tree] = fd_steal(&fd);
        hierarchy->tree_count++;
    }
    hierarchy->tree_of[controller] = tree;
    return true;
}

/* Jobs do without, so it is only missed when a live sandbox is to be saved. */
static int open_freezer(const struct hierarchy *hierarchy)
{
    AUTO_CLOSE int fd = hierarchy->version == 1 ? open_own("freezer", &(struct error){0}) : -1;
    for (size_t tree = 0; tree < hierarchy->tree_count; tree++) {
        if (same_filesystem(hierarchy->trees[tree], fd)) {
            return -1;
        }
    }
    return fd_steal(&fd);
}

/* The limit that one cgroup sets, or INT64_MAX. */
typedef int64_t limit_reader(int dir_fd, unsigned version);

static int64_t read_bound(int dir_fd, const char *file)
{
    struct error none;
    int64_t bound;
    return file_read_number(dir_fd, file, NULL, &bound, &none) ? bound : INT64_MAX;
}

static int64_t read_memory_limit(int dir_fd, unsigned version)
{
    return read_bound(dir_fd, version == 2 ? "memory.max" : "memory.limit_in_bytes");
}

static int64_t read_process_limit(int dir_fd, unsigned version)
{
    (void)version;
    return read_bound(dir_fd, "pids.max");
}

static int64_t read_cpu_limit(int dir_fd, unsigned version)
{
    struct error none;
    int64_t quota = 0;
    int64_t period = 0;
    char text[64];
    if (version == 1) {
        file_read_number(dir_fd, "cpu.cfs_quota_us", NULL, &quota, &none);
        file_read_number(dir_fd, "cpu.cfs_period_us", NULL, &period, &none);
    } else if (file_read(dir_fd, "cpu.max", text, sizeof text, &none)) {
        char *rest;
        quota = strtoll(text, &rest, 10);
        period = strtoll(rest, NULL, 10);
    }
    return quota > 0 && period > 0 ? quota * 1000 / period : INT64_MAX;
}

static int64_t tightest(const struct hierarchy *hierarchy, enum controller controller,
                        limit_reader *read_limit, int64_t limit)
{
    struct error none;
    int own = hierarchy->trees[hierarchy->tree_of[controller]];
    AUTO_CLOSE int level = folder_open(own, ".", &none);
    while (level >= 0 && same_filesystem(level, own)) {
        int64_t here = read_limit(level, hierarchy->version);
        limit = MIN(limit, here);
        AUTO_CLOSE int below = level;
        level = folder_open(below, "..", &none);
    }
    return limit;
}

static void measure_capacity(struct hierarchy *hierarchy)
{
    cpu_set_t cpus;
    int64_t cores = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus)
                                                                  : sysconf(_SC_NPROCESSORS_ONLN);
    hierarchy->cpu_millis = tightest(hierarchy, CONTROLLER_CPU, read_cpu_limit, cores * 1000);
    hierarchy->memory_bytes = tightest(hierarchy, CONTROLLER_MEMORY, read_memory_limit,
                                       sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
    int64_t tasks = MIN(read_bound(AT_FDCWD, "/proc/sys/kernel/pid_max"),
                        read_bound(AT_FDCWD, "/proc/sys/kernel/threads-max"));
    hierarchy->processes = tightest(hierarchy, CONTROLLER_PIDS, read_process_limit, tasks) / 4 * 3;
}

/* A cgroup's pids, each with a line break before and after it. */
static bool read_members(int own, const char *file, char pids[MEMBERS_BYTES], struct error *err)
{
    *pids = '\n';
    return file_read(own, file, pids + 1, MEMBERS_BYTES - 1, err);
}

/* One that cannot be moved has exited, or makes the next step fail. */
static void move_members(int own, char *pids, const char *to)
{
    for (char *rest = pids + 1; strchr(rest, '\n');) {
        file_write(own, to, &(struct error){0}, "%s", strsep(&rest, "\n"));
    }
}

/* A cgroup with PID 1 in it is a container's, and so that init and its health checks are ours. */
static bool vacate(int own, pid_t worker, struct error *err)
{
    static const char leaf[] = WORKER_LEAF "/cgroup.procs";
    char pids[MEMBERS_BYTES];
    if (read_members(own, "cgroup.procs", pids, err) && strstr(pids, "\n1\n")) {
        move_members(own, pids, leaf);
    }
    return file_write(own, leaf, err, "%d", worker) && file_write(own, leaf, err, "0");
}

/* Only the root of a v2 tree may both hold processes and limit its children. */
static bool delegate(struct hierarchy *hierarchy, pid_t worker, struct error *err)
{
    int own = hierarchy->trees[0];
    bool is_root = faccessat(own, "cgroup.type", F_OK, 0) < 0;
    if (!is_root) {
        if (mkdirat(own, WORKER_LEAF, 0755) < 0 && errno != EEXIST) {
            return error_from_errno(err, "make the cgroup %s", WORKER_LEAF);
        }
        hierarchy->vacated = true;
        if (!vacate(own, worker, err)) {
            return false;
        }
    }
    return file_write(own, "cgroup.subtree_control", err, V2_CONTROLLERS);
}

/* The worker renews every lease, so it weighs ten times what a process or mayfly-jobs does. */
static bool favour_worker(const struct hierarchy *hierarchy, pid_t worker, struct error *err)
{
    if (hierarchy->vacated) {
        return file_write(hierarchy->trees[0], WORKER_LEAF "/cpu.weight", err, "1000");
    }
    return setpriority(PRIO_PROCESS, (id_t)worker, -10) == 0 ||
           error_from_errno(err, "raise the worker's priority (a container must be privileged)");
}

/*
 * Jobs' limits may add up to more processes than the host can have, so they share a bound too.
 * Workers in one cgroup share this group, and each holds a lock that keeps it from being removed.
 */
static bool gather_jobs(struct hierarchy *hierarchy, struct error *err)
{
    size_t tree = hierarchy->tree_of[CONTROLLER_PIDS];
    int own = hierarchy->trees[tree];
    if (flock(own, LOCK_SH) < 0 || (mkdirat(own, JOBS_GROUP, 0755) < 0 && errno != EEXIST)) {
        return error_from_errno(err, "make the cgroup %s", JOBS_GROUP);
    }
    int jobs = folder_open(own, JOBS_GROUP, err);
    if (jobs < 0) {
        return false;
    }
    hierarchy->slot_homes[tree] = jobs;
    return file_write(jobs, "pids.max", err, "%" PRId64, hierarchy->processes) &&
           (hierarchy->version == 1 ||
            file_write(jobs, "cgroup.subtree_control", err, V2_CONTROLLERS));
}

bool hierarchy_open(struct hierarchy *hierarchy, pid_t worker, struct error *err)
{
    struct statfs mounted;
    if (statfs(MOUNT_POINT, &mounted) < 0) {
        return error_from_errno(err, "find the cgroups at %s", MOUNT_POINT);
    }
    *hierarchy = (struct hierarchy){.version = mounted.f_type == CGROUP2_SUPER_MAGIC ? 2 : 1};
    for (enum controller controller = 0; controller < CONTROLLER_COUNT; controller++) {
        if (!add_controller(hierarchy, controller, err)) {
            return false;
        }
    }
    hierarchy->freezer_tree = open_freezer(hierarchy);
    measure_capacity(hierarchy);
    if (hierarchy->version == 2 && !delegate(hierarchy, worker, err)) {
        return error_wrap(err, DELEGATION_REMEDY);
    }
    return gather_jobs(hierarchy, err) && favour_worker(hierarchy, worker, err);
}

/* A cgroup that still limits children takes no process, so the next start in it would fail. */
static void move_back(int own)
{
    struct error ignored;
    char pids[MEMBERS_BYTES];
    if (file_write(own, "cgroup.subtree_control", &ignored, "-memory -cpu -pids") &&
        read_members(own, WORKER_LEAF "/cgroup.procs", pids, &ignored)) {
        move_members(own, pids, "cgroup.procs");
    }
    unlinkat(own, WORKER_LEAF, AT_REMOVEDIR);
}

void hierarchy_close(struct hierarchy *hierarchy)
{
    size_t pids = hierarchy->tree_of[CONTROLLER_PIDS];
    if (hierarchy->slot_homes[pids] != hierarchy->trees[pids]) {
        close(hierarchy->slot_homes[pids]);
        if (flock(hierarchy->trees[pids], LOCK_EX | LOCK_NB) == 0) {
            unlinkat(hierarchy->trees[pids], JOBS_GROUP, AT_REMOVEDIR);
        }
    }
    if (hierarchy->vacated) {
        move_back(hierarchy->trees[0]);
    }
    for (size_t tree = 0; tree < hierarchy->tree_count; tree++) {
        close(hierarchy->trees[tree]);
    }
    if (hierarchy->freezer_tree > 0) {
        close(hierarchy->freezer_tree);
    }
    *hierarchy = (struct hierarchy){0};
}
