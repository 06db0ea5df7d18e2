#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "lib/wire/entry.h"
#include "sandbox/init/transfer.h"

struct walk {
    const struct pack_message *bounds;
    uint32_t entries;
    int64_t bytes;
    char path[ENTRY_PATH_MAX + 1]; /* of the entry in hand, from /job */
};

static bool skip(const struct walk *walk, mode_t mode, struct error *err)
{
    const char *what = S_ISLNK(mode)    ? "a symbolic link"
                       : S_ISDIR(mode)  ? "a directory"
                       : S_ISREG(mode)  ? "a file"
                       : S_ISFIFO(mode) ? "a named pipe"
                       : S_ISSOCK(mode) ? "a socket"
                                        : "a device";
    struct entry entry = {.kind = ENTRY_SKIPPED, .path = walk->path, .detail = what};
    return entry_write(STDOUT_FILENO, &entry, err);
}

/* Anything but a regular file is skipped unopened: a named pipe would hang the walk. */
static bool pack_file(struct walk *walk, int dir_fd, const char *name, const struct stat *status,
                      struct error *err)
{
    if (!S_ISREG(status->st_mode)) {
        return skip(walk, status->st_mode, err);
    }
    if (status->st_size > walk->bounds->bytes - walk->bytes) {
        return error_set(err, ERROR_TOO_LARGE, "the outputs are larger than %s",
                         units_round_size(walk->bounds->bytes).text);
    }
    walk->bytes += status->st_size;
    AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) {
        return transfer_fail(err, "read", walk->path);
    }
    struct entry entry = {.kind = ENTRY_FILE,
                          .mode = status->st_mode & 0777,
                          .size = status->st_size,
                          .path = walk->path};
    return entry_write(STDOUT_FILENO, &entry, err) &&
           entry_copy_bytes(fd, STDOUT_FILENO, entry.size, err);
}

static bool pack_directory(struct walk *walk, int above_fd, const char *name, uint32_t depth,
                           struct error *err);

/* NOLINTNEXTLINE(misc-no-recursion): at most PACK_DEPTH_MAX deep */
static bool pack_member(struct walk *walk, int dir_fd, const char *name, uint32_t depth,
                        struct error *err)
{
    if (walk->entries++ == walk->bounds->entries) {
        return error_set(err, ERROR_TOO_LARGE, "the outputs are more than %u files and folders",
                         walk->bounds->entries);
    }
    if (depth > walk->bounds->depth) {
        return error_set(err, ERROR_TOO_LARGE, "the outputs are more than %u folders deep",
                         walk->bounds->depth);
    }
    size_t length = strlen(walk->path);
    size_t room = sizeof walk->path - length;
    if ((size_t)snprintf(walk->path + length, room, "/%s", name) >= room) {
        return error_set(err, ERROR_TOO_LARGE, "an output's path is longer than %d bytes",
                         ENTRY_PATH_MAX);
    }
    struct stat status;
    if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        return transfer_fail(err, "read", walk->path);
    }
    bool packed = S_ISDIR(status.st_mode) ? pack_directory(walk, dir_fd, name, depth, err)
                                          : pack_file(walk, dir_fd, name, &status, err);
    walk->path[length] = '\0';
    return packed;
}

/* NOLINTNEXTLINE(misc-no-recursion): at most PACK_DEPTH_MAX deep */
static bool pack_directory(struct walk *walk, int above_fd, const char *name, uint32_t depth,
                           struct error *err)
{
    AUTO_CLOSE int fd = openat(above_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        return transfer_fail(err, "read", walk->path);
    }
    int dir_fd = fd_steal(&fd);
    bool packed = true;
    while (packed) {
        errno = 0;
        const struct dirent *member = readdir(dir);
        if (!member) {
            packed = errno == 0 || transfer_fail(err, "read", walk->path);
            break;
        }
        if (strcmp(member->d_name, ".") != 0 && strcmp(member->d_name, "..") != 0) {
            packed = pack_member(walk, dir_fd, member->d_name, depth + 1, err);
        }
    }
    closedir(dir);
    return packed;
}

static bool pack_top(struct walk *walk, const char *name, const char *lane, mode_t wanted_type,
                     struct error *err)
{
    snprintf(walk->path, sizeof walk->path, "%s%s%s", name, *lane ? "/" : "", lane);
    struct stat status;
    if (lstat(name, &status) < 0) {
        return errno == ENOENT || transfer_fail(err, "read", name);
    }
    if ((status.st_mode & S_IFMT) != wanted_type) {
        return skip(walk, status.st_mode, err);
    }
    return S_ISDIR(status.st_mode) ? pack_directory(walk, AT_FDCWD, name, 0, err)
                                   : pack_file(walk, AT_FDCWD, name, &status, err);
}

static bool pack_job_folder(struct walk *walk, const char *above, const char *lane,
                            struct error *err)
{
    if (chdir(above) < 0 || chdir("job") < 0) {
        /* A lane may have found the disk too full for its folder. */
        return (*lane && errno == ENOENT) || transfer_fail(err, "enter", "/job");
    }
    return pack_top(walk, "result.json", lane, S_IFREG, err) &&
           pack_top(walk, "out", lane, S_IFDIR, err);
}

bool transfer_pack(const struct pack_message *bounds, const struct lanes *lanes, struct error *err)
{
    struct walk walk = {.bounds = bounds};
    bool packed = lanes->count > 0 || pack_job_folder(&walk, "/", "", err);
    for (size_t i = 0; packed && i < lanes->count; i++) {
        packed = pack_job_folder(&walk, lanes->all[i].folder, lanes->all[i].name, err);
    }
    return packed && entry_write_end(STDOUT_FILENO, err);
}
