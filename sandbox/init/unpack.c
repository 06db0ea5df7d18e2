#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "lib/wire/entry.h"
#include "sandbox/init/transfer.h"

#define WRITE_BEHIND_BYTES (4 * MIB)

/* Never through a symbolic link: an earlier entry may have planted one that leads out of /job. */
static int enter(int dir_fd, const char *name)
{
    int flags = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int fd = openat(dir_fd, name, flags);
    if (fd < 0 && errno == ENOENT && mkdirat(dir_fd, name, 0755) == 0) {
        fd = openat(dir_fd, name, flags);
    }
    return fd;
}

/* Makes and opens the folder that holds `path`, whose last step goes to *name. Sets errno. */
static int open_parent(const char *path, const char **name)
{
    int fd = enter(AT_FDCWD, "/job");
    const char *slash;
    while (fd >= 0 && (slash = strchr(path, '/'))) {
        AUTO_CLOSE int above = fd;
        AUTO_FREE char *step = strndup(path, (size_t)(slash - path));
        fd = step ? enter(above, step) : -1;
        path = slash + 1;
    }
    *name = path;
    return fd;
}

static bool fill_file(int fd, const struct entry *entry, int64_t *total, struct error *err)
{
    for (int64_t left = entry->size; left > 0; left -= WRITE_BEHIND_BYTES) {
        int64_t count = MIN(left, WRITE_BEHIND_BYTES);
        if (!entry_copy_bytes(STDIN_FILENO, fd, count, err)) {
            errno = err->errnum;
            return errno != 0 && transfer_fail(err, "write", entry->path);
        }
        /*
         * This starts the writing to disk, and drops what is written. Cgroup v1 does not slow a
         * writer down, and kills one whose dirty pages fill its memory.
         */
        *total += count;
        if (*total >= WRITE_BEHIND_BYTES) {
            posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
        }
    }
    return true;
}

static bool make_directory(int dir_fd, const char *name, const struct entry *entry,
                           struct error *err)
{
    AUTO_CLOSE int fd = enter(dir_fd, name);
    /* Its owner keeps every right, or the entries that follow could not go in. */
    return (fd >= 0 && fchmodat(dir_fd, name, entry->mode | S_IRWXU, 0) == 0) ||
           transfer_fail(err, "make", entry->path);
}

static bool make_hard_link(int dir_fd, const char *name, const struct entry *entry,
                           struct error *err)
{
    const char *first;
    AUTO_CLOSE int first_dir_fd = open_parent(entry->detail, &first);
    return (first_dir_fd >= 0 && linkat(first_dir_fd, first, dir_fd, name, 0) == 0) ||
           transfer_fail(err, "make the hard link", entry->path);
}

static bool make_entry(const struct entry *entry, int64_t *total, struct error *err)
{
    const char *name;
    AUTO_CLOSE int dir_fd = open_parent(entry->path, &name);
    if (dir_fd < 0) {
        return transfer_fail(err, "make the folders of", entry->path);
    }
    if (entry->kind == ENTRY_DIRECTORY) {
        return make_directory(dir_fd, name, entry, err);
    }
    if (entry->kind == ENTRY_MORE) {
        AUTO_CLOSE int fd = openat(dir_fd, name, O_WRONLY | O_APPEND | O_NOFOLLOW | O_CLOEXEC);
        return fd >= 0 ? fill_file(fd, entry, total, err) : transfer_fail(err, "open", entry->path);
    }
    if (unlinkat(dir_fd, name, 0) < 0 && errno != ENOENT) {
        return transfer_fail(err, "replace", entry->path);
    }
    if (entry->kind == ENTRY_HARD_LINK) {
        return make_hard_link(dir_fd, name, entry, err);
    }
    if (entry->kind == ENTRY_SYMLINK) {
        return symlinkat(entry->detail, dir_fd, name) == 0 ||
               transfer_fail(err, "make", entry->path);
    }
    AUTO_CLOSE int fd = openat(dir_fd, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, entry->mode);
    return fd >= 0 ? fill_file(fd, entry, total, err) : transfer_fail(err, "make", entry->path);
}

bool transfer_unpack(bool is_for_lanes, struct error *err)
{
    struct entry entry;
    struct entry_text text;
    int64_t total = 0;
    umask(0);
    while (entry_read(STDIN_FILENO, &entry, &text, err)) {
        if (entry.kind == ENTRY_END) {
            return true;
        }
        if (is_for_lanes) {
            bool is_entered = entry.kind == ENTRY_DIRECTORY || (entry.mode & S_IXUSR);
            entry.mode |= S_IROTH | (is_entered ? S_IXOTH : 0);
        }
        if (entry.kind != ENTRY_SKIPPED && !make_entry(&entry, &total, err)) {
            return false;
        }
    }
    return false;
}
