#include "sandbox/launcher/home.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/wire/entry.h"
#include "sandbox/launcher/file.h"
#include "sandbox/launcher/mount.h"

#define PREDECESSOR_PATIENCE_MS (3 * SECOND_MS)

/* Others may look for a layer by name, and see nothing else: layers hold set-user-id programs. */
#define PASSAGE_MODE 0711

static bool ensure_folder(int dir_fd, const char *name, mode_t mode, struct error *err)
{
    return folder_make(dir_fd, name, mode, 0, err) || err->errnum == EEXIST;
}

/* The launcher of a worker that was just killed takes a moment to clean up. */
static bool lock_state(int fd, struct error *err)
{
    int64_t deadline_ms = clock_boot_ms() + PREDECESSOR_PATIENCE_MS;
    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK) {
            return error_from_errno(err, "lock it");
        }
        if (clock_boot_ms() > deadline_ms) {
            return error_set(err, ERROR_CONFLICT,
                             "another worker uses it; give each a data folder of its own");
        }
        poll(NULL, 0, 10);
    }
    return true;
}

/* Leaves the working directory in it, where no rename by the worker's user can redirect us. */
static bool claim_state(const char *data_dir, struct error *err)
{
    if (chdir(data_dir) < 0) {
        return error_from_errno(err, "enter the data folder");
    }
    if (!ensure_folder(AT_FDCWD, LAUNCHER_STATE_DIR, PASSAGE_MODE, err)) {
        return false;
    }
    AUTO_CLOSE int fd = folder_open(AT_FDCWD, LAUNCHER_STATE_DIR, err);
    if (fd < 0) {
        return false;
    }
    struct stat status;
    if (fstat(fd, &status) < 0 || fchdir(fd) < 0) {
        return error_from_errno(err, "enter it");
    }
    if (status.st_uid != 0 || (status.st_mode & (S_IWGRP | S_IWOTH))) {
        return error_set(err, ERROR_INVALID, "it must be root's alone; remove it");
    }
    size_t budget = SIZE_MAX;
    if (!lock_state(fd, err) || !folder_remove(fd, "imports", &budget, err) ||
        !ensure_folder(fd, "imports", 0700, err) || !ensure_folder(fd, "home", 0700, err) ||
        !ensure_folder(fd, LAUNCHER_LAYERS_DIR, PASSAGE_MODE, err)) {
        return false;
    }
    fd_steal(&fd);
    return true;
}

/* A copy, so that an upgrade on the host cannot pair a new program with this launcher. */
bool home_copy(int folder_fd, const char *home_path, struct error *err)
{
    const char *name = home_path + 1;
    struct stat status;
    AUTO_CLOSE int to = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0555);
    AUTO_CLOSE int from = openat(folder_fd, name, O_RDONLY | O_CLOEXEC);
    if (to < 0 || from < 0 || fstat(from, &status) < 0) {
        return error_from_errno(err, "copy %s from beside mayfly-launcher", name);
    }
    return entry_copy_bytes(from, to, status.st_size, err);
}

bool home_link_usr(int dir_fd, struct error *err)
{
    static const char *const names[] = {"bin", "sbin", "lib", "lib64"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        char target[16];
        snprintf(target, sizeof target, "usr/%s", names[i]);
        if (symlinkat(target, dir_fd, names[i]) < 0) {
            return error_from_errno(err, "link /%s", names[i]);
        }
    }
    return true;
}

static bool furnish(const struct host *host, int programs_fd, struct error *err)
{
    static const char *const folders[] = {"usr", "dev", "proc", "." HOME_SLOT, "." HOME_STATE};
    for (size_t i = 0; i < ARRAY_LENGTH(folders); i++) {
        if (!folder_make(AT_FDCWD, folders[i], 0755, 0, err)) {
            return false;
        }
    }
    uint64_t read_only = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
    return home_copy(programs_fd, HOME_INIT, err) && home_copy(programs_fd, HOME_GATEWAY, err) &&
           host_furnish(host, programs_fd, err) && home_link_usr(AT_FDCWD, err) &&
           mount_bind_as("/usr", "usr", read_only, -1, err) &&
           /* Not a bind of /dev: a container's is a copy, which new loop devices never reach. */
           mount_new("devtmpfs", "dev", 0, NULL, err) &&
           mount_new("proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL, err) &&
           mount_bind("..", "." HOME_STATE, err) && mount_restrict(".", read_only, err);
}

bool home_enter(const struct host *host, const char *data_dir, const char *program_dir,
                struct error *err)
{
    AUTO_CLOSE int programs_fd = open(program_dir, O_PATH | O_CLOEXEC);
    if (programs_fd < 0) {
        return error_from_errno(err, "open %s", program_dir);
    }
    if (!claim_state(data_dir, err)) {
        return error_wrap(err, "use %s/%s", data_dir, LAUNCHER_STATE_DIR);
    }
    if (!mount_unshare(err) || !mount_new("tmpfs", "home", 0, "mode=0755", err)) {
        return false;
    }
    if (chdir("home") < 0) {
        return error_from_errno(err, "enter the launcher's root");
    }
    return furnish(host, programs_fd, err) && mount_pivot_here(err);
}
