#include "sandbox/init/lane.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/base/cleanup.h"
#include "sandbox/init/account.h"
#include "sandbox/init/privilege.h"

#define FIRST_ID 61001
#define FIRST_SHEPHERD_ID 61101

const struct lane *lanes_add(struct lanes *lanes, const char *name, struct reporter *reporter,
                             struct error *err)
{
    if (!privilege_is_held() || lanes->count == LANES_MAX || strlen(name) > LANE_NAME_MAX) {
        error_record(err, ERROR_INVALID, "this sandbox has no room for the lane %s", name);
        return NULL;
    }
    unsigned number = (unsigned)lanes->count++;
    struct lane *lane = &lanes->all[number];
    *lane = (struct lane){lanes->walls, .id = FIRST_ID + number,
                          .shepherd_id = FIRST_SHEPHERD_ID + number};
    snprintf(lane->name, sizeof lane->name, "%s", name);
    snprintf(lane->user, sizeof lane->user, "%u:%u", lane->id, lane->id);
    /* Each lane covers the sandbox's /job and /dev/shm with its own. */
    snprintf(lane->folder, sizeof lane->folder, "/job/out/.lane-%u", number);
    snprintf(lane->pipe, sizeof lane->pipe, "/dev/shm/progress-%u", number);
    if (mkfifo(lane->pipe, 0) < 0 || chmod(lane->pipe, 0622) < 0) {
        error_record_errno(err, "make %s", lane->pipe);
        return NULL;
    }
    return reporter_open(reporter, lane->pipe, err) ? lane : NULL;
}

static bool cover(const char *target, const char *source, struct error *err)
{
    return mount(source, target, NULL, MS_BIND, NULL) == 0 ||
           error_from_errno(err, "mount a lane's %s", target);
}

static bool adopt_orphans(const struct lane *lane, struct error *err)
{
    (void)lane;
    return prctl(PR_SET_CHILD_SUBREAPER, 1) == 0 || error_from_errno(err, "become a shepherd");
}

static bool enter_namespaces(const struct lane *lane, struct error *err)
{
    (void)lane;
    return unshare(CLONE_NEWNS | CLONE_NEWIPC) == 0 ||
           error_from_errno(err, "make a lane's namespaces");
}

/*
 * A template need not have the place, and may have a link there. This process still has init's
 * privileges, so it follows none into another mount: not into /proc, nor into what it has covered.
 */
static bool is_in_template(const char *path, mode_t type)
{
    uint64_t flags = type == S_IFDIR ? O_DIRECTORY : 0;
    struct open_how how = {.flags = O_PATH | O_CLOEXEC | flags, .resolve = RESOLVE_NO_XDEV};
    AUTO_CLOSE int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
    return fd >= 0;
}

static bool seal(struct error *err)
{
    struct mount_attr read_only = {.attr_set = MOUNT_ATTR_RDONLY};
    if (mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
              "ptmxmode=0666,mode=0620,max=16,gid=5") < 0) {
        return error_from_errno(err, "mount a lane's /dev/pts");
    }
    return mount_setattr(AT_FDCWD, "/", 0, &read_only, sizeof read_only) == 0 ||
           error_from_errno(err, "make a lane's root read-only");
}

const struct lane_walls linux_walls = {adopt_orphans, enter_namespaces, is_in_template, seal};

static bool give_scratch(const struct lane *lane, const char *target, const char *name,
                         struct error *err)
{
    if (!lane->walls->is_in_template(target, S_IFDIR)) {
        return true;
    }
    return (mkdir(name, 0) == 0 && chmod(name, 01777) == 0) ? cover(target, name, err)
                                                            : error_from_errno(err, "%s", name);
}

/* Shows a copy of /etc/passwd or /etc/group that has one more row. */
static bool add_row(const struct lane *lane, const char *path, const char *name, const char *row,
                    struct error *err)
{
    CLEANUP(account_close_table)
    FILE *table = lane->walls->is_in_template(path, S_IFREG) ? account_open_table(path) : NULL;
    if (!table) {
        return true;
    }
    CLEANUP(account_close_table) FILE *copy = fopen(name, "wxe");
    int last = '\n';
    for (int byte; copy && (byte = fgetc(table)) != EOF; last = byte) {
        fputc(byte, copy);
    }
    if (!copy || fprintf(copy, "%s%s\n", last == '\n' ? "" : "\n", row) < 0 || fflush(copy) < 0) {
        return error_from_errno(err, "copy %s", path);
    }
    return cover(path, name, err);
}

static bool name_user(const struct lane *lane, struct error *err)
{
    char user[128];
    char group[128];
    snprintf(user, sizeof user, LANE_USER_PREFIX "%s:x:%s::" LANE_HOME ":/bin/sh", lane->name,
             lane->user);
    snprintf(group, sizeof group, LANE_USER_PREFIX "%s:x:%u:", lane->name, lane->id);
    return add_row(lane, "/etc/passwd", "passwd", user, err) &&
           add_row(lane, "/etc/group", "group", group, err);
}

static bool give_devices(const struct lane *lane, struct error *err)
{
    return cover(PROGRESS_PATH, lane->pipe, err) &&
           (mount("tmpfs", "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777") == 0 ||
            error_from_errno(err, "mount a lane's /dev/shm"));
}

static bool make_folder(const struct lane *lane, struct error *err)
{
    return (mkdir(lane->folder, 0700) == 0 && chdir(lane->folder) == 0 && mkdir("job", 0755) == 0 &&
            mkdir("job/out", 0755) == 0) ||
           error_from_errno(err, "make a lane's folder");
}

static bool give_folders(const struct lane *lane, struct error *err)
{
    return cover("/job", "job", err) && give_scratch(lane, "/tmp", "tmp", err) &&
           give_scratch(lane, "/var/tmp", "var-tmp", err) && name_user(lane, err);
}

/* From the working directory, whose mount is read-only, and so is every bind of it. */
static bool show_input(const char *name, struct error *err)
{
    char place[sizeof "/job/" + NAME_MAX];
    snprintf(place, sizeof place, "/job/%s", name);
    struct stat status;
    if (lstat(name, &status) < 0) {
        return error_from_errno(err, "%s", place);
    }
    if (S_ISLNK(status.st_mode)) {
        char target[PATH_MAX] = "";
        return (readlink(name, target, sizeof target - 1) > 0 && symlink(target, place) == 0) ||
               error_from_errno(err, "%s", place);
    }
    int made = S_ISDIR(status.st_mode) ? mkdir(place, 0) : mknod(place, S_IFREG, 0);
    return made == 0 ? cover(place, name, err) : error_from_errno(err, "%s", place);
}

static bool show_inputs(DIR *inputs, struct error *err)
{
    if (fchdir(dirfd(inputs)) < 0) {
        return error_from_errno(err, "enter the inputs");
    }
    for (;;) {
        errno = 0;
        const struct dirent *member = readdir(inputs);
        if (!member) {
            return errno == 0 || error_from_errno(err, "list the inputs");
        }
        const char *name = member->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && strcmp(name, "out") != 0 &&
            strcmp(name, "result.json") != 0 && !show_input(name, err)) {
            return false;
        }
    }
}

static bool furnish(const struct lane *lane, struct error *err)
{
    DIR *inputs = opendir("/job");
    if (!inputs) {
        return error_from_errno(err, "open the inputs");
    }
    bool is_done = give_devices(lane, err) && give_folders(lane, err) &&
                   (!lane->walls->seal || lane->walls->seal(err)) && show_inputs(inputs, err);
    closedir(inputs);
    return is_done;
}

bool lane_enter(const struct lane *lane, struct error *err)
{
    bool entered = make_folder(lane, err) && lane->walls->enter(lane, err) && furnish(lane, err);
    if (!entered && err->errnum == ENOSPC) {
        err->kind = ERROR_INVALID;
    }
    /* The working directory must not stay on the way to the other lanes' folders. */
    return entered && (chdir("/") == 0 || error_from_errno(err, "enter /"));
}
