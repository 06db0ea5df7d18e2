#include "sandbox/launcher/microvm/disks.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "sandbox/launcher/file.h"
#include "sandbox/launcher/home.h"

#define IMAGE_NAME "disk"
#define SECTOR_BYTES 512

/* An image has no holes, so a sparse file could make it any size. */
#define IMAGE_SLACK_BYTES (256 * MIB)
#define HOST_FULL_BELOW_BYTES (64 * MIB)

static const struct keeper_limits helper_limits = {
    .cpu_millis = 2000, .memory_bytes = GIB, .disk_bytes = MIB, .processes = 64};

struct fd_path {
    char text[32];
};

static struct fd_path path_of(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

static int64_t most_image_bytes(int layer_fd)
{
    char size[24] = "";
    ssize_t ignored = readlinkat(layer_fd, LAYER_SIZE_LINK, size, sizeof size - 1);
    (void)ignored;
    return 2 * strtoll(size, NULL, 10) + IMAGE_SLACK_BYTES;
}

/* Unless it is the host's fault the job must fail, or it would be tried again for ever. */
static bool blame(int image_fd, int log_fd, struct error *err)
{
    struct statfs host;
    if (fstatfs(image_fd, &host) < 0 ||
        (int64_t)host.f_bavail * host.f_bsize < HOST_FULL_BELOW_BYTES) {
        return error_set(err, ERROR_SYSTEM, "the disk that holds the worker's data folder is full");
    }
    error_record(err, ERROR_INVALID, "a microVM cannot have it; has it huge sparse files? %s",
                 program_complaint(log_fd).text);
    return error_in_field(err, "runtime");
}

static bool await_helper(const struct keeper *keeper, int image_fd, int log_fd, struct error *err)
{
    AUTO_CLOSE int helper = (int)syscall(SYS_pidfd_open, keeper->init, 0);
    struct pollfd watches[] = {
        {helper, POLLIN, 0}, {keeper->lifeline, POLLIN, 0}, {keeper->socket, POLLRDHUP, 0}};
    siginfo_t end;
    if (helper < 0 || TEMP_FAILURE_RETRY(poll(watches, 3, -1)) < 0 || !watches[0].revents ||
        waitid(P_PID, (id_t)keeper->init, &end, WEXITED | WNOWAIT) < 0) {
        return error_set(err, ERROR_SYSTEM, "it was given up");
    }
    return (end.si_code == CLD_EXITED && end.si_status == 0) || blame(image_fd, log_fd, err);
}

static bool run_helper(struct keeper *keeper, const struct filter *filter, int image_fd,
                       int64_t most_bytes, struct error *err)
{
    struct fd_path image = path_of(image_fd);
    const char *const argv[] = {EROFS_PROGRAM, "--quiet",         "--preserve-mtime",
                                image.text,    LAYER_MOUNT_POINT, NULL};
    AUTO_CLOSE int log_fd = -1;
    struct program program = {argv,       &image_fd,        1, CAPABILITY(CAP_DAC_OVERRIDE),
                              most_bytes, .log_fd = &log_fd};
    struct blueprint blueprint = {&keeper->slot, &keeper->root, &keeper->cgroup, filter, &program};
    bool is_done = cgroup_reset(&keeper->cgroup, err) &&
                   cgroup_limit(&keeper->cgroup, &helper_limits, err) &&
                   spawn_sandbox(&blueprint, -1, &keeper->init, err) &&
                   await_helper(keeper, image_fd, log_fd, err);
    keeper_destroy_sandbox(keeper);
    return is_done;
}

/* It gets its name only when it is whole, durable and root's. */
static bool make_image(struct keeper *keeper, const struct filter *filter, const char *digest,
                       int layer_fd, struct error *err)
{
    AUTO_CLOSE int fd = openat(layer_fd, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0 || fchown(fd, keeper->slot.first_id, keeper->slot.first_id) < 0) {
        return error_from_errno(err, "make a file");
    }
    bool is_made = root_show_layer(digest, &keeper->slot, err) &&
                   run_helper(keeper, filter, fd, most_image_bytes(layer_fd), err);
    root_hide_layer();
    return is_made &&
           ((fchown(fd, 0, 0) == 0 && fchmod(fd, 0444) == 0 && fsync(fd) == 0 &&
             linkat(AT_FDCWD, path_of(fd).text, layer_fd, IMAGE_NAME, AT_SYMLINK_FOLLOW) == 0) ||
            error_from_errno(err, "publish it"));
}

/* Of the keepers that need the same one, the first makes it and the others wait. */
static int open_image(struct keeper *keeper, const struct filter *filter, const char *digest,
                      struct error *err)
{
    char path[128];
    snprintf(path, sizeof path, "%s/%s", HOME_LAYERS, digest);
    AUTO_CLOSE int layer_fd = folder_open(AT_FDCWD, path, err);
    if (layer_fd < 0) {
        error_record(err, ERROR_NOT_FOUND, "layer %s has not been imported", digest);
        return -1;
    }
    flock(layer_fd, LOCK_EX);
    if (faccessat(layer_fd, IMAGE_NAME, F_OK, 0) < 0 &&
        !make_image(keeper, filter, digest, layer_fd, err)) {
        error_record_context(err, "make a disk of layer %s", digest);
        return -1;
    }
    int fd = openat(layer_fd, IMAGE_NAME, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        error_record_errno(err, "open the disk of layer %s", digest);
    }
    return fd;
}

static bool add_disk(struct disks *disks, struct keeper *keeper, const struct filter *filter,
                     const char *digest, struct error *err)
{
    struct guest_order *order = &disks->order;
    for (uint32_t i = 0; i < order->disk_count; i++) {
        if (strcmp(order->disks[i].digest, digest) == 0) {
            return true;
        }
    }
    int fd = open_image(keeper, filter, digest, err);
    if (fd < 0) {
        return false;
    }
    disks->images[order->disk_count] = fd;
    struct guest_disk *disk = &order->disks[order->disk_count++];
    memcpy(disk->digest, digest, LAYER_DIGEST_LENGTH);
    disk->bytes = lseek(fd, 0, SEEK_END);
    return dprintf(disks->index_fd, "RW %" PRId64 " FLAT \"%s\" 0\n", disk->bytes / SECTOR_BYTES,
                   path_of(fd).text) > 0 ||
           error_from_errno(err, "list the guest's disks");
}

/* One drive for each layer would not do: a microVM has few places for devices. */
bool disks_open(struct disks *disks, struct keeper *keeper, const struct keeper_root *wanted,
                const struct filter *filter, struct error *err)
{
    disks->index_fd = memfd_create("disks", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (dprintf(disks->index_fd, "version=1\nCID=fffffffe\nparentCID=ffffffff\n"
                                 "createType=\"twoGbMaxExtentFlat\"\n") < 0) {
        return error_from_errno(err, "list the guest's disks");
    }
    uint32_t count = wanted->layer_count;
    for (uint32_t i = 0; i < count + wanted->mount_count; i++) {
        const char *digest = i < count ? wanted->layers[i] : wanted->mounts[i - count];
        if (!add_disk(disks, keeper, filter, digest, err)) {
            return false;
        }
    }
    /* It serves one guest after another, so none may change it. */
    return fcntl(disks->index_fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK) == 0 ||
           error_from_errno(err, "seal the list of the guest's disks");
}
