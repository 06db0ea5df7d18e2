#include "sandbox/launcher/volume.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/loop.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "sandbox/launcher/file.h"
#include "sandbox/launcher/home.h"
#include "sandbox/launcher/mount.h"

#define BLOCK_BYTES 4096
#define BYTES_PER_INODE 8192
#define INODES_MIN 4096
#define INODES_MAX (16 * 1024 * 1024)

/* What the overlay's own folders take, and what the trim file's extents may. */
#define OVERHEAD_BYTES (32 * KIB)

/* Past these, a new volume is quicker than a wipe, or gives room back to the host. */
#define WIPE_ENTRIES_MAX 512
#define WIPE_GROWTH_MAX (32 * MIB)

#define TRIM_PATH VOLUME_DIR "/trim"

#define HOST_FULL_BELOW_BYTES MIB
#define LOOP_ATTEMPTS 100

/* No journal and no backups: a volume does not outlive a crash. */
#define FEATURES                                                                         \
    "none,extent,flex_bg,sparse_super2,uninit_bg,dir_index,dir_nlink,filetype,ext_attr," \
    "large_file,huge_file,extra_isize"
#define FORMAT_OPTIONS "lazy_itable_init=1,nodiscard,num_backup_sb=0"

/* Without barriers, a job's fsync() cannot make the host's disk flush. */
#define MOUNT_OPTIONS "nobarrier,noinit_itable,no_prefetch_block_bitmaps,errors=remount-ro"

struct text {
    char value[32];
};

static bool format_image(const struct volume *volume, struct error *err)
{
    struct text inodes;
    struct text image;
    snprintf(inodes.value, sizeof inodes.value, "%" PRId64,
             MIN(MAX(volume->size_class / BYTES_PER_INODE, INODES_MIN), INODES_MAX));
    snprintf(image.value, sizeof image.value, "/proc/%d/fd/%d", getpid(), volume->image_fd);
    const char *features = FEATURES;
    const char *const argv[] = {
        "/usr/sbin/mke2fs", "-qF", "-b4096",       "-I256",     "-m0", "-N", inodes.value, "-O",
        features,           "-E",  FORMAT_OPTIONS, image.value, NULL};
    char *const no_env[] = {NULL};
    pid_t pid;
    errno = posix_spawn(&pid, argv[0], NULL, NULL, (char *const *)argv, no_env);
    if (errno != 0) {
        return error_from_errno(err, "run %s (install e2fsprogs)", argv[0]);
    }
    int status;
    if (waitpid(pid, &status, 0) < 0 || status != 0) {
        return error_set(err, ERROR_SYSTEM, "mke2fs failed (is the host's disk full?)");
    }
    return true;
}

bool volume_make_image(struct volume *volume, struct error *err)
{
    volume_clear(volume);
    /* Room for the inode tables, and for the share that ext4 holds back. */
    int64_t size = volume->size_class + volume->size_class / 16 + 4 * MIB;
    volume->image_fd = open(HOME_STATE, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (volume->image_fd < 0 || ftruncate(volume->image_fd, size) < 0) {
        return error_from_errno(err, "make a sparse file of %s", units_round_size(size).text);
    }
    if (!format_image(volume, err)) {
        return false;
    }
    struct stat status;
    if (fstat(volume->image_fd, &status) < 0) {
        return error_from_errno(err, "measure the volume");
    }
    volume->image_bytes = status.st_blocks * S_BLKSIZE;
    return true;
}

/* Returns the device, whose path goes to *path, or -1. */
static int attach_loop(int image_fd, struct text *path, struct error *err)
{
    AUTO_CLOSE int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    struct loop_config config = {.fd = (uint32_t)image_fd,
                                 .block_size = BLOCK_BYTES,
                                 .info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO};
    for (int attempt = 0; control >= 0 && attempt < LOOP_ATTEMPTS; attempt++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number < 0) {
            break;
        }
        snprintf(path->value, sizeof path->value, "/dev/loop%d", number);
        AUTO_CLOSE int device = open(path->value, O_RDWR | O_CLOEXEC);
        if (device >= 0 && ioctl(device, LOOP_CONFIGURE, &config) == 0) {
            return fd_steal(&device);
        }
        /* These mean that another process got to the device first. */
        if (errno != EBUSY && errno != ENXIO) {
            break;
        }
    }
    error_record_errno(err, "set up a loop device (modprobe loop; a container must be privileged)");
    return -1;
}

static bool mount_device(const char *path, struct error *err)
{
    unsigned long flags = MS_NOSUID | MS_NODEV | MS_NOATIME;
    return mount(path, VOLUME_DIR, "ext4", flags, MOUNT_OPTIONS) == 0 ||
           error_from_errno(err, "mount %s as ext4", path);
}

static bool mount_drive(struct volume *volume, struct error *err)
{
    if (volume->image_fd >= 0) {
        return error_set(err, ERROR_SYSTEM, "a guest's drive cannot be made anew");
    }
    volume->image_fd = open(volume->device, O_RDONLY | O_CLOEXEC);
    return mount_device(volume->device, err);
}

static bool mount_image(const struct volume *volume, struct error *err)
{
    struct text path;
    AUTO_CLOSE int device = attach_loop(volume->image_fd, &path, err);
    if (device < 0) {
        return false;
    }
    /* The kernel drops the flag in silence, and then caches a job's writes outside its limit. */
    struct loop_info64 info;
    if (ioctl(device, LOOP_GET_STATUS64, &info) < 0 || !(info.lo_flags & LO_FLAGS_DIRECT_IO)) {
        return error_set(err, ERROR_SYSTEM, "the data folder has no direct I/O: " DATA_REMEDY);
    }
    return mount_device(path.value, err);
}

static bool make_layer(const struct volume *volume, struct error *err)
{
    return folder_make(AT_FDCWD, VOLUME_UPPER, 0755, volume->owner, err);
}

/* A job can hide a file from the wipe, by leaving it open in a socket's queue. The counts tell. */
static bool wipe(const struct volume *volume)
{
    struct stat image;
    if (fstat(volume->image_fd, &image) < 0 ||
        image.st_blocks * S_BLKSIZE > volume->image_bytes + WIPE_GROWTH_MAX) {
        return false;
    }
    struct error ignored;
    struct statfs disk;
    size_t budget = WIPE_ENTRIES_MAX;
    return folder_remove(AT_FDCWD, VOLUME_WORK "/work", &budget, &ignored) &&
           folder_remove(AT_FDCWD, VOLUME_UPPER, &budget, &ignored) &&
           make_layer(volume, &ignored) && statfs(VOLUME_DIR, &disk) == 0 &&
           disk.f_bfree == volume->free_blocks && disk.f_ffree == volume->free_inodes;
}

bool volume_reset(struct volume *volume, struct error *err)
{
    if (volume->image_fd >= 0 && wipe(volume)) {
        return true;
    }
    bool is_mounted = volume->device ? mount_drive(volume, err)
                                     : volume_make_image(volume, err) && mount_image(volume, err);
    if (!is_mounted || !make_layer(volume, err) ||
        !folder_make(AT_FDCWD, VOLUME_WORK, 0700, 0, err)) {
        return error_wrap(err, "make a scratch volume");
    }
    return true;
}

/* Takes up the room beyond the limit with a file whose blocks are reserved but never written. */
bool volume_limit(struct volume *volume, int64_t bytes, struct error *err)
{
    if (bytes == volume->limit_bytes) {
        return true;
    }
    struct statfs before;
    struct statfs untrimmed;
    struct statfs after;
    if (statfs(VOLUME_DIR, &before) < 0) {
        return error_from_errno(err, "measure the volume");
    }
    AUTO_CLOSE int fd = open(TRIM_PATH, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0 || fstatfs(fd, &untrimmed) < 0) {
        return error_from_errno(err, "open the volume's trim file");
    }
    int64_t excess = (int64_t)untrimmed.f_bavail * BLOCK_BYTES - OVERHEAD_BYTES - bytes;
    if (fallocate(fd, 0, 0, excess) < 0 || fstatfs(fd, &after) < 0) {
        return error_from_errno(err, "trim the volume to %s", units_format_size(bytes).text);
    }
    if (volume->limit_bytes == 0) {
        volume->free_blocks = after.f_bfree;
        volume->free_inodes = after.f_ffree;
    } else {
        /* The overlay is mounted by now, and has files of its own that the wipe will remove. */
        volume->free_blocks += after.f_bfree - before.f_bfree;
    }
    volume->limit_bytes = bytes;
    volume->trim_bytes = excess;
    return true;
}

/* Its inode too is needed: mounting an overlay takes one more than the mounted overlay does. */
bool volume_lift_limit(struct error *err)
{
    return unlink(TRIM_PATH) == 0 || error_from_errno(err, "remove the volume's trim file");
}

/* An fallocate() that runs out of room keeps what it got. */
bool volume_lower_limit(const struct volume *volume, struct error *err)
{
    AUTO_CLOSE int fd = open(TRIM_PATH, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return (fd >= 0 && (fallocate(fd, 0, 0, volume->trim_bytes) == 0 || errno == ENOSPC)) ||
           error_from_errno(err, "trim the volume again");
}

bool volume_measure(const struct volume *volume, int64_t *bytes, struct error *err)
{
    struct statfs disk;
    if (statfs(VOLUME_DIR, &disk) < 0) {
        return error_from_errno(err, "measure the volume");
    }
    *bytes = MAX(volume->limit_bytes - (int64_t)disk.f_bavail * BLOCK_BYTES, 0);
    return true;
}

/*
 * Whatever a job changes is first copied up together with the folders above it, and nothing takes
 * those away again. So every change shows in the top folder's ctime, which no call can set.
 */
static struct volume_mark read_mark(const struct volume *volume)
{
    struct timespec now;
    struct stat top;
    struct statfs disk;
    if (clock_gettime(CLOCK_REALTIME_COARSE, &now) < 0 || stat(VOLUME_UPPER, &top) < 0 ||
        statfs(VOLUME_DIR, &disk) < 0) {
        return (struct volume_mark){0};
    }
    /* Until the clock has moved on, another change could leave the same time. */
    bool is_past = now.tv_sec > top.st_ctim.tv_sec ||
                   (now.tv_sec == top.st_ctim.tv_sec && now.tv_nsec > top.st_ctim.tv_nsec);
    return (struct volume_mark){is_past, top.st_ctim, volume->free_blocks - disk.f_bfree,
                                volume->free_inodes - disk.f_ffree};
}

void volume_mark(struct volume *volume)
{
    volume->mark = read_mark(volume);
}

bool volume_is_untouched(const struct volume *volume)
{
    const struct volume_mark *then = &volume->mark;
    struct volume_mark now = read_mark(volume);
    return then->is_reliable && now.changed.tv_sec == then->changed.tv_sec &&
           now.changed.tv_nsec == then->changed.tv_nsec && now.used_blocks == then->used_blocks &&
           now.used_inodes == then->used_inodes;
}

bool volume_check_host(const struct volume *volume, struct error *err)
{
    struct statfs host;
    if (fstatfs(volume->image_fd, &host) < 0) {
        return error_from_errno(err, "measure the host's disk");
    }
    if ((int64_t)host.f_bavail * host.f_bsize < HOST_FULL_BELOW_BYTES) {
        return error_set(err, ERROR_SYSTEM, "the disk that holds the worker's data folder is full");
    }
    /* After a lost write ext4 takes no more, though the host may have room again by now. */
    return utimensat(AT_FDCWD, VOLUME_DIR, NULL, 0) == 0 ||
           error_from_errno(err, "the sandbox's volume was damaged by the host's disk");
}

void volume_clear(struct volume *volume)
{
    if (volume->image_fd >= 0) {
        umount2(VOLUME_DIR, MNT_DETACH);
    }
    fd_close(&volume->image_fd);
    volume->limit_bytes = 0;
}
