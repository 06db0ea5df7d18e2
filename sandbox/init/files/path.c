#include "sandbox/init/files/path.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "lib/base/cleanup.h"
#include "sandbox/init/account.h"

bool path_join(const char *folder, const char *name, char *path, struct error *err)
{
    const char *slash = strcmp(folder, "/") == 0 || !*name ? "" : "/";
    return snprintf(path, PATH_MAX, "%s%s%s", folder, slash, name) < PATH_MAX ||
           error_set(err, ERROR_INVALID, "a path is longer than %d bytes", PATH_MAX - 1);
}

static void tidy(const char *steps, char *path)
{
    char *end = path;
    for (size_t length; *steps; steps += length + (steps[length] == '/')) {
        length = strcspn(steps, "/");
        if (length > 2 || strspn(steps, ".") < length) {
            *end++ = '/';
            end = mempcpy(end, steps, length);
        } else if (length == 2) {
            end = memrchr(path, '/', (size_t)(end - path)) ?: path;
        }
    }
    if (end == path) {
        *end++ = '/';
    }
    *end = '\0';
}

static bool find_home(char *home, struct error *err)
{
    char uid[16];
    struct account account;
    snprintf(uid, sizeof uid, "%u", getuid());
    return account_find(uid, &account, err) &&
           path_join("/", account.home + strspn(account.home, "/"), home, err);
}

bool path_resolve(const char *given, char *path, struct error *err)
{
    char start[PATH_MAX] = "/", whole[PATH_MAX];
    if (given[0] == '~' && (given[1] == '/' || given[1] == '\0')) {
        given++;
        if (!find_home(start, err)) {
            return false;
        }
    } else if (*given != '/' && getenv("PWD")) {
        snprintf(start, sizeof start, "%s", getenv("PWD"));
    } else if (*given != '/' && !getcwd(start, sizeof start)) {
        return error_from_errno(err, "find the working folder");
    }
    if (!path_join(start, given + strspn(given, "/"), whole, err)) {
        return false;
    }
    tidy(whole, path);
    return true;
}

const char *path_split(const char *path, char *parent)
{
    const char *slash = strrchr(path, '/');
    if (!slash) {
        snprintf(parent, PATH_MAX, ".");
        return path;
    }
    snprintf(parent, PATH_MAX, "%.*s", slash == path ? 1 : (int)(slash - path), path);
    return slash[1] ? slash + 1 : ".";
}

/* gVisor has no openat2(). This is stricter: it follows no link at all. */
static int open_beneath(int top_fd, const char *path)
{
    const int flags = O_PATH | O_CLOEXEC | O_NOFOLLOW;
    char steps[PATH_MAX];
    snprintf(steps, sizeof steps, "%s", path);
    int fd = openat(top_fd, ".", flags);
    for (char *rest = steps; fd >= 0 && rest;) {
        AUTO_CLOSE int above = fd;
        const char *step = strsep(&rest, "/");
        struct stat status;
        if (*path == '/' || strcmp(step, "..") == 0 ||
            (fstatat(above, step, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode))) {
            errno = EXDEV;
            return -1;
        }
        fd = openat(above, *step ? step : ".", flags | O_DIRECTORY);
    }
    return fd;
}

static int open_folder(int top_fd, const char *path)
{
    struct open_how how = {.flags = O_PATH | O_DIRECTORY | O_CLOEXEC, .resolve = RESOLVE_BENEATH};
    if (top_fd == AT_FDCWD) {
        return open(path, (int)how.flags);
    }
    int fd = (int)syscall(SYS_openat2, top_fd, path, &how, sizeof how);
    return fd < 0 && errno == ENOSYS ? open_beneath(top_fd, path) : fd;
}

int path_make_folder(int top_fd, const char *path)
{
    int fd = open_folder(top_fd, path);
    if (fd >= 0 || errno != ENOENT) {
        return fd;
    }
    char prefix[PATH_MAX];
    fd = open_folder(top_fd, *path == '/' ? "/" : ".");
    for (const char *step = path + (*path == '/'); fd >= 0 && *step;) {
        AUTO_CLOSE int above = fd;
        const char *end = strchrnul(step, '/');
        snprintf(prefix, sizeof prefix, "%.*s", (int)(end - path), path);
        bool is_there = mkdirat(above, prefix + (step - path), 0777) == 0 || errno == EEXIST;
        fd = is_there ? open_folder(top_fd, prefix) : -1;
        step = end + (*end == '/');
    }
    return fd;
}
