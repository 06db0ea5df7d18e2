/* The errands that make folders, and move and remove things. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "sandbox/init/files/draft.h"
#include "sandbox/init/files/facts.h"
#include "sandbox/init/files/path.h"
#include "sandbox/init/files/verbs.h"
#include "sandbox/init/files/walk.h"

bool errand_make_folder(struct talk *talk, const struct file_order *order, struct error *err)
{
    struct stat status;
    if (stat(order->path, &status) == 0) {
        errno = EEXIST;
        return S_ISDIR(status.st_mode)
                   ? error_from_errno(err, "make the folder %.400s", order->path)
                   : error_set(err, ERROR_INVALID, "%.400s is there, and is not a folder",
                               order->path);
    }
    AUTO_CLOSE int fd = path_make_folder(AT_FDCWD, order->path);
    return fd >= 0 ? facts_tell(talk, order->path, err)
                   : error_from_errno(err, "make the folder %.400s", order->path);
}

static bool remove_folder(void *context, const struct walk_step *step, struct error *err)
{
    (void)context;
    return unlinkat(step->folder_fd, step->name, AT_REMOVEDIR) == 0 || errno == ENOENT ||
           error_from_errno(err, "remove %.400s", step->path);
}

static bool remove_member(void *context, const struct walk_step *step, struct error *err)
{
    (void)context;
    return S_ISDIR(step->status.st_mode) || unlinkat(step->folder_fd, step->name, 0) == 0 ||
           errno == ENOENT || error_from_errno(err, "remove %.400s", step->path);
}

bool errand_remove(struct talk *talk, const struct file_order *order, struct error *err)
{
    if (strcmp(order->path, "/") == 0) {
        return error_set(err, ERROR_INVALID, "the root folder cannot be removed");
    }
    if (!facts_tell(talk, order->path, err)) {
        return false;
    }
    if (remove(order->path) == 0) {
        return true;
    }
    struct walk walk = {INT64_MAX, .enter = remove_member, .leave = remove_folder};
    if (errno == ENOTEMPTY && !walk_run(&walk, order->path, err)) {
        return false;
    }
    return remove(order->path) == 0 || error_from_errno(err, "remove %.400s", order->path);
}

/* Each of the next four sets errno. */

static bool copy_attributes(int fd, const struct stat *status)
{
    /* As with mv, what the user may not give away becomes its own, and is then not set-user-id. */
    mode_t kept = fchown(fd, status->st_uid, status->st_gid) == 0 ? ALLPERMS : ACCESSPERMS;
    return fchmod(fd, status->st_mode & kept) == 0 &&
           futimens(fd, (struct timespec[]){status->st_atim, status->st_mtim}) == 0;
}

/* To another file system. */
static bool copy_file(const char *from, const struct stat *status, const char *to)
{
    char parent[PATH_MAX], target[PATH_MAX] = "";
    const char *name = path_split(to, parent);
    AUTO_CLOSE int folder_fd = path_make_folder(AT_FDCWD, parent);
    CLEANUP(draft_clear) struct draft draft;
    draft_name(&draft, folder_fd, false);
    if (S_ISLNK(status->st_mode)) {
        draft.is_named = readlink(from, target, sizeof target - 1) > 0 &&
                         symlinkat(target, folder_fd, draft.name) == 0;
        return draft.is_named && draft_publish(&draft, name);
    }
    errno = EXDEV;
    AUTO_CLOSE int fd =
        S_ISREG(status->st_mode) ? open(from, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC) : -1;
    return fd >= 0 && draft_start(&draft, folder_fd, false) && draft_pour(fd, draft.fd) &&
           copy_attributes(draft.fd, status) && draft_publish(&draft, name);
}

/* After rename() has failed. Of a folder it only makes the new one, to be filled. */
static bool start_move(const char *from, const struct stat *status, const char *to)
{
    if (errno != EXDEV) {
        return false;
    }
    return S_ISDIR(status->st_mode) ? (rmdir(to) == 0 || errno == ENOENT) && mkdir(to, 0700) == 0
                                    : copy_file(from, status, to) && unlink(from) == 0;
}

static bool finish_move(const char *from, const struct stat *status, const char *to)
{
    AUTO_CLOSE int fd = open(to, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && copy_attributes(fd, status) && rmdir(from) == 0;
}

static bool fail_to_move(const char *from, const char *to, struct error *err)
{
    return error_from_errno(err, "move %.250s to %.250s", from, to);
}

static bool enter_moving(void *top, const struct walk_step *step, struct error *err)
{
    char to[PATH_MAX];
    return path_join(top, step->relative, to, err) &&
           (rename(step->path, to) == 0 || start_move(step->path, &step->status, to) ||
            fail_to_move(step->path, to, err));
}

static bool leave_moving(void *top, const struct walk_step *step, struct error *err)
{
    char to[PATH_MAX];
    return path_join(top, step->relative, to, err) &&
           (finish_move(step->path, &step->status, to) || fail_to_move(step->path, to, err));
}

/*
 * The overlay does not rename a folder of the template, so that moves member by member. A failure
 * then leaves each file in one place or the other.
 */
static bool move(const char *from, const struct stat *status, char *to, struct error *err)
{
    if (rename(from, to) == 0) {
        return true;
    }
    if (!start_move(from, status, to)) {
        return fail_to_move(from, to, err);
    }
    if (!S_ISDIR(status->st_mode)) {
        return true;
    }
    struct walk walk = {INT64_MAX, .enter = enter_moving, .leave = leave_moving, .context = to};
    return walk_run(&walk, from, err) &&
           (finish_move(from, status, to) || fail_to_move(from, to, err));
}

bool errand_move(struct talk *talk, const struct file_order *order, struct error *err)
{
    char to[PATH_MAX], parent[PATH_MAX];
    struct stat status;
    if (!path_resolve(order->other, to, err)) {
        return false;
    }
    size_t length = strlen(order->path);
    if (length == 1 || (strncmp(to, order->path, length) == 0 && to[length] == '/')) {
        return error_set(err, ERROR_INVALID, "%.400s cannot be moved into itself", order->path);
    }
    path_split(to, parent);
    AUTO_CLOSE int fd = lstat(order->path, &status) < 0 ? -1 : path_make_folder(AT_FDCWD, parent);
    return fd < 0 ? fail_to_move(order->path, to, err)
                  : move(order->path, &status, to, err) && facts_tell(talk, to, err);
}
