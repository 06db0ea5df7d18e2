#include "sandbox/launcher/file.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"

bool file_write(int dir_fd, const char *name, struct error *err, const char *format, ...)
{
    char text[128];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    AUTO_CLOSE int fd = openat(dir_fd, name, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || write(fd, text, strlen(text)) < 0) {
        return error_from_errno(err, "write %s to %s", text, name);
    }
    return true;
}

bool file_read(int dir_fd, const char *name, char *text, size_t size, struct error *err)
{
    AUTO_CLOSE int fd = openat(dir_fd, name, O_RDONLY | O_CLOEXEC);
    ssize_t count = fd < 0 ? -1 : read(fd, text, size - 1);
    if (count < 0) {
        return error_from_errno(err, "read %s", name);
    }
    text[count] = '\0';
    return true;
}

static const char *find_value(const char *text, const char *key)
{
    size_t length = strlen(key);
    while (strncmp(text, key, length) != 0 || text[length] != ' ') {
        text = strchr(text, '\n');
        if (!text) {
            return "";
        }
        text++;
    }
    return text + length;
}

bool file_read_number(int dir_fd, const char *name, const char *key, int64_t *number,
                      struct error *err)
{
    char text[1024];
    if (!file_read(dir_fd, name, text, sizeof text, err)) {
        return false;
    }
    const char *value = key ? find_value(text, key) : text;
    char *end;
    *number = strtoll(value, &end, 10);
    return end != value || error_set(err, ERROR_SYSTEM, "%s has no %s", name, key ? key : "number");
}

int folder_open(int dir_fd, const char *name, struct error *err)
{
    int fd = openat(dir_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0) {
        error_record_errno(err, "open %s", name);
    }
    return fd;
}

bool folder_make(int dir_fd, const char *name, mode_t mode, uid_t owner, struct error *err)
{
    /* The launcher's umask is 0. */
    if (mkdirat(dir_fd, name, mode) < 0 ||
        (owner != 0 && fchownat(dir_fd, name, owner, owner, AT_SYMLINK_NOFOLLOW) < 0)) {
        return error_from_errno(err, "make %s", name);
    }
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by the budget, and by the limit on open files */
static bool remove_members(int dir_fd, const char *name, size_t *budget, struct error *err)
{
    AUTO_CLOSE int fd = folder_open(dir_fd, name, err);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (!dir) {
        return error_from_errno(err, "list a folder");
    }
    int listed_fd = fd_steal(&fd);
    bool removed = true;
    const struct dirent *member;
    while (removed && (member = readdir(dir))) {
        if (strcmp(member->d_name, ".") != 0 && strcmp(member->d_name, "..") != 0) {
            removed = folder_remove(listed_fd, member->d_name, budget, err);
        }
    }
    closedir(dir);
    return removed;
}

/* NOLINTNEXTLINE(misc-no-recursion): see remove_members() */
bool folder_remove(int dir_fd, const char *name, size_t *budget, struct error *err)
{
    if (*budget == 0) {
        return error_set(err, ERROR_TOO_LARGE, "too many files to remove");
    }
    --*budget;
    if (unlinkat(dir_fd, name, AT_REMOVEDIR) == 0 || errno == ENOENT) {
        return true;
    }
    int flags = errno == ENOTDIR ? 0 : AT_REMOVEDIR;
    if (flags == AT_REMOVEDIR && !remove_members(dir_fd, name, budget, err)) {
        return false;
    }
    return unlinkat(dir_fd, name, flags) == 0 || error_from_errno(err, "remove a file");
}
