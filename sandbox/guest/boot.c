#include "sandbox/guest/boot.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/blkpg.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "sandbox/launcher/file.h"
#include "sandbox/launcher/home.h"
#include "sandbox/launcher/mount.h"
#include "sandbox/launcher/root.h"

#define MODULES "/modules/*"
#define LIFTED_LIMIT 1048576
#define LINE "/dev/vport*p1"

static const char *const folders[] = {"/new",    "/proc",    "/sys",       "/run",
                                      HOME_SLOT, HOME_STATE, (HOME_LAYERS)};

static const struct {
    const char *type, *target;
} mounts[] = {
    {"devtmpfs", "/dev"},
    {"proc", "/proc"},
    {"sysfs", "/sys"},
    {"cgroup2", "/sys/fs/cgroup"},
};

/*
 * A kernel sizes these by its memory, of which a guest has little. The job is to meet its own caps
 * first, since only those are told as its reason.
 */
static const struct {
    const char *path, *value;
} tunings[] = {
    {"/proc/sys/vm/overcommit_memory", "1"},
    {"/proc/sys/kernel/threads-max", "1048576"},
    {"/proc/sys/kernel/pid_max", "1048576"},
    {"/proc/sys/fs/file-max", "16777216"},
    {"/proc/sys/fs/inotify/max_user_watches", "1048576"},
};

static const unsigned lifted_limits[] = {RLIMIT_NOFILE, RLIMIT_NPROC, RLIMIT_SIGPENDING};

static bool tune(struct error *err)
{
    for (size_t i = 0; i < ARRAY_LENGTH(tunings); i++) {
        if (!file_write(AT_FDCWD, tunings[i].path, err, "%s", tunings[i].value)) {
            return false;
        }
    }
    for (size_t i = 0; i < ARRAY_LENGTH(lifted_limits); i++) {
        if (prlimit(0, lifted_limits[i], &(struct rlimit){LIFTED_LIMIT, LIFTED_LIMIT}, NULL) < 0) {
            return error_from_errno(err, "set a resource limit");
        }
    }
    return true;
}

/* No sandbox could pivot away from the kernel's own first mount, so we stand on a bind of it. */
static bool lay_out(struct error *err)
{
    for (size_t i = 0; i < ARRAY_LENGTH(folders); i++) {
        if (!folder_make(AT_FDCWD, folders[i], 0755, 0, err)) {
            return false;
        }
    }
    if (mount("/", "/new", NULL, MS_BIND, NULL) < 0 || chdir("/new") < 0 ||
        mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0) {
        return error_from_errno(err, "change the root");
    }
    for (size_t i = 0; i < ARRAY_LENGTH(mounts); i++) {
        if (!mount_new(mounts[i].type, mounts[i].target, 0, NULL, err)) {
            return false;
        }
    }
    return true;
}

/* Their names put them in order: see scripts/make-initramfs. Each file's memory is given back. */
static bool load_modules(struct error *err)
{
    CLEANUP(globfree) glob_t found = {0};
    glob(MODULES, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
        if (fd < 0 || syscall(SYS_finit_module, fd, "", 0) < 0 || unlink(path) < 0) {
            return error_from_errno(err, "load %s", path);
        }
    }
    return true;
}

/* The driver adds its ports a moment after it is loaded. The host bounds the wait. */
static int open_line(struct error *err)
{
    CLEANUP(globfree) glob_t found = {0};
    while (glob(LINE, 0, NULL, &found) != 0) {
        poll(NULL, 0, 1);
    }
    int fd;
    while ((fd = open(found.gl_pathv[0], O_RDWR | O_CLOEXEC)) < 0 && errno == ENXIO) {
        poll(NULL, 0, 1);
    }
    if (fd < 0) {
        error_record_errno(err, "open %s", found.gl_pathv[0]);
    }
    return fd;
}

int boot_start(struct error *err)
{
    return lay_out(err) && tune(err) && load_modules(err) ? open_line(err) : -1;
}

const char *boot_drive(bool is_writable)
{
    int64_t is_first_read_only = 0;
    file_read_number(AT_FDCWD, "/sys/block/vda/ro", NULL, &is_first_read_only, &(struct error){0});
    return is_writable == (is_first_read_only == 0) ? "/dev/vda" : "/dev/vdb";
}

static bool mount_layer(const char *drive, struct blkpg_partition *partition, const char *digest,
                        struct error *err)
{
    char device[32];
    char folder[128];
    char files[sizeof folder + sizeof LAYER_FILES];
    snprintf(device, sizeof device, "%s%d", drive, partition->pno);
    snprintf(folder, sizeof folder, "%s/%s", HOME_LAYERS, digest);
    snprintf(files, sizeof files, "%s%s", folder, LAYER_FILES);
    struct blkpg_ioctl_arg request = {BLKPG_ADD_PARTITION, 0, sizeof *partition, partition};
    AUTO_CLOSE int fd = open(drive, O_RDONLY | O_CLOEXEC);
    return folder_make(AT_FDCWD, folder, 0700, 0, err) &&
           folder_make(AT_FDCWD, files, 0700, 0, err) &&
           ((fd >= 0 && ioctl(fd, BLKPG, &request) == 0 &&
             mount(device, files, "erofs", MS_RDONLY, NULL) == 0) ||
            error_from_errno(err, "mount layer %s in the guest", digest));
}

bool boot_finish(const struct guest_order *order, struct error *err)
{
    if (clock_settime(CLOCK_REALTIME, &order->now) < 0) {
        return error_from_errno(err, "set the guest's clock");
    }
    const char *drive = boot_drive(false);
    struct blkpg_partition partition = {0};
    for (uint32_t i = 0; i < order->disk_count; i++) {
        partition.pno++;
        partition.start += partition.length;
        partition.length = order->disks[i].bytes;
        if (!mount_layer(drive, &partition, order->disks[i].digest, err)) {
            return false;
        }
    }
    return true;
}
