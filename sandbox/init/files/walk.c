#include "sandbox/init/files/walk.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/wire/buffer.h"

/* A folder that the walk is in. */
struct level {
    struct level *above;
    struct stat status;
    struct dirent **members;
    int count, next;
    size_t path_length;
};

struct position {
    const struct walk *walk;
    struct level *level;
    int64_t depth;
    int fd;
    struct buffer path;
    size_t top_length;
};

static int is_member(const struct dirent *member)
{
    return strcmp(member->d_name, ".") != 0 && strcmp(member->d_name, "..") != 0;
}

static void drop_level(struct position *position)
{
    struct level *level = position->level;
    for (int i = 0; i < level->count; i++) {
        free(level->members[i]);
    }
    free((void *)level->members);
    position->level = level->above;
    position->depth--;
    free(level);
}

static void position_clear(struct position *position)
{
    while (position->level) {
        drop_level(position);
    }
    fd_close(&position->fd);
    buffer_clear(&position->path);
}

/* Sets errno. */
static bool descend(struct position *position, const char *name, int flags)
{
    AUTO_CLOSE int fd = openat(position->fd, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);
    struct level level = {position->level, .path_length = buffer_size(&position->path) - 1};
    if (fd < 0 || fstat(fd, &level.status) < 0 ||
        (level.count = scandirat(fd, ".", &level.members, is_member, alphasort)) < 0) {
        return false;
    }
    position->level = malloc(sizeof level);
    if (!position->level) {
        abort();
    }
    *position->level = level;
    position->depth++;
    fd_close(&position->fd);
    position->fd = fd_steal(&fd);
    return true;
}

/* Of the member that was last taken from the present level. */
static struct walk_step current_step(struct position *position)
{
    const struct level *level = position->level;
    const char *name = level->members[level->next - 1]->d_name;
    position->path.end = position->path.start + level->path_length;
    buffer_put_u8(&position->path, '/');
    buffer_put_string(&position->path, name);
    const char *path = (const char *)buffer_bytes(&position->path);
    return (struct walk_step){position->fd, name, path,
                              .relative = path + position->top_length + 1};
}

static bool visit_next(struct position *position, struct error *err)
{
    const struct walk *walk = position->walk;
    position->level->next++;
    struct walk_step step = current_step(position);
    if (fstatat(position->fd, step.name, &step.status, AT_SYMLINK_NOFOLLOW) == 0) {
        if (!walk->enter(walk->context, &step, err)) {
            return false;
        }
        if (!S_ISDIR(step.status.st_mode) || position->depth >= walk->depth ||
            descend(position, step.name, O_NOFOLLOW)) {
            return true;
        }
    }
    return errno == ENOENT || walk->is_lenient || error_from_errno(err, "read %.400s", step.path);
}

/* By "..", which must still be the folder that the walk came from. */
static bool ascend(struct position *position, struct error *err)
{
    const struct walk *walk = position->walk;
    struct stat left = position->level->status, found;
    drop_level(position);
    AUTO_CLOSE int below = position->fd;
    position->fd = openat(below, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct walk_step step = current_step(position);
    step.status = left;
    if (position->fd < 0 || fstat(position->fd, &found) < 0) {
        return error_from_errno(err, "leave %.400s", step.path);
    }
    if (found.st_dev != position->level->status.st_dev ||
        found.st_ino != position->level->status.st_ino) {
        return error_set(err, ERROR_CONFLICT, "%.400s was moved meanwhile", step.path);
    }
    return !walk->leave || walk->leave(walk->context, &step, err);
}

bool walk_run(const struct walk *walk, const char *top, struct error *err)
{
    CLEANUP(position_clear) struct position position = {walk, .fd = -1};
    buffer_put_string(&position.path, strcmp(top, "/") == 0 ? "" : top);
    position.top_length = buffer_size(&position.path) - 1;
    /* `top` is absolute, so no descriptor is needed yet. */
    bool is_well = descend(&position, top, 0) || error_from_errno(err, "read %.400s", top);
    while (is_well && (position.level->next < position.level->count || position.level->above)) {
        is_well = position.level->next < position.level->count ? visit_next(&position, err)
                                                               : ascend(&position, err);
    }
    return is_well;
}
