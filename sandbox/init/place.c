#include "sandbox/init/place.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"
#include "sandbox/init/account.h"

struct placing {
    struct account owner;
    long mode; /* negative to leave each as it is */
    char from[PATH_MAX], to[PATH_MAX];
};

static bool is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

static bool give_folder(const struct placing *placing, mode_t mode, struct error *err)
{
    return (lchown(placing->to, placing->owner.uid, placing->owner.gid) == 0 &&
            chmod(placing->to, mode) == 0) ||
           error_from_errno(err, "make the folder %s", placing->to);
}

/* A folder that is there, or a link to one, is used as it is. */
static bool ensure_folder(const struct placing *placing, mode_t mode, struct error *err)
{
    if (is_folder(placing->to)) {
        return true;
    }
    return mkdir(placing->to, 0700) == 0 ? give_folder(placing, mode, err)
                                         : error_from_errno(err, "make the folder %s", placing->to);
}

/* As in Docker, a copied folder's owner and mode replace those of one that is there. */
static bool copy_folder(const struct placing *placing, mode_t mode, struct error *err)
{
    struct stat status;
    return lstat(placing->to, &status) == 0 && S_ISDIR(status.st_mode)
               ? give_folder(placing, mode, err)
               : ensure_folder(placing, mode, err);
}

/* Makes each folder of `to` that has a slash after it. */
static bool ensure_parents(struct placing *placing, struct error *err)
{
    for (char *slash = placing->to; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (!ensure_folder(placing, 0755, err)) {
            return false;
        }
        *slash = '/';
    }
    return true;
}

static bool append(char *path, const char *name, struct error *err)
{
    size_t used = strlen(path);
    return (size_t)snprintf(path + used, PATH_MAX - used, "/%s", name) < PATH_MAX - used ||
           error_set(err, ERROR_INVALID, "the path of %s is too long", name);
}

static bool move_file(const struct placing *placing, mode_t type, struct error *err)
{
    const char *from = placing->from;
    return (lchown(from, placing->owner.uid, placing->owner.gid) == 0 &&
            (placing->mode < 0 || S_ISLNK(type) || chmod(from, (mode_t)placing->mode) == 0) &&
            rename(from, placing->to) == 0) ||
           error_from_errno(err, "make %s", placing->to);
}

static bool move_member(struct placing *placing, const char *name, struct error *err);

/* NOLINTNEXTLINE(misc-no-recursion): bounded by PATH_MAX */
static bool move_members(struct placing *placing, struct error *err)
{
    struct dirent **members;
    int count = scandir(placing->from, &members, NULL, NULL);
    if (count < 0) {
        return error_from_errno(err, "list %s", placing->from);
    }
    bool moved = true;
    for (int i = 0; i < count; i++) {
        const char *name = members[i]->d_name;
        moved = moved && (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
                          move_member(placing, name, err));
        free(members[i]);
    }
    free((void *)members);
    return moved && (rmdir(placing->from) == 0 || error_from_errno(err, "%s", placing->from));
}

/* NOLINTNEXTLINE(misc-no-recursion): see move_members() */
static bool move_member(struct placing *placing, const char *name, struct error *err)
{
    size_t from_length = strlen(placing->from);
    size_t to_length = strlen(placing->to);
    struct stat status;
    if (!append(placing->from, name, err) || !append(placing->to, name, err)) {
        return false;
    }
    if (lstat(placing->from, &status) < 0) {
        return error_from_errno(err, "%s", placing->from);
    }
    mode_t mode = placing->mode < 0 ? status.st_mode & ALLPERMS : (mode_t)placing->mode;
    bool moved = S_ISDIR(status.st_mode)
                     ? copy_folder(placing, mode, err) && move_members(placing, err)
                     : move_file(placing, status.st_mode, err);
    placing->from[from_length] = placing->to[to_length] = '\0';
    return moved;
}

static bool move_lone_file(struct placing *placing, mode_t type, struct error *err)
{
    return (!is_folder(placing->to) || append(placing->to, strrchr(placing->from, '/') + 1, err)) &&
           move_file(placing, type, err);
}

/* Up to the first step of its path, which is the job's own folder. */
static bool remove_parents(char *path, struct error *err)
{
    for (*strrchr(path, '/') = '\0'; strrchr(path, '/') > path; *strrchr(path, '/') = '\0') {
        if (rmdir(path) < 0) {
            return error_from_errno(err, "%s", path);
        }
    }
    return true;
}

static bool move_all(struct placing *placing, struct error *err)
{
    struct stat status;
    if (lstat(placing->from, &status) < 0) {
        return error_from_errno(err, "%s", placing->from);
    }
    return (S_ISDIR(status.st_mode)
                ? ensure_folder(placing, 0755, err) && move_members(placing, err)
                : move_lone_file(placing, status.st_mode, err)) &&
           remove_parents(placing->from, err);
}

bool place_files(const char *const *argv, struct error *err)
{
    enum {
        TO = 1,
        OWNER,
        MODE,
        FROM,
        LONE_FILE,
        WORD_COUNT
    };
    static struct placing placing;
    size_t count = 0;
    while (argv[count]) {
        count++;
    }
    if (count != WORD_COUNT || argv[TO][0] != '/' || strlen(argv[TO]) >= PATH_MAX) {
        return error_set(err, ERROR_INVALID, "%s takes TO OWNER MODE FROM LONE_FILE", argv[0]);
    }
    placing.mode = *argv[MODE] ? strtol(argv[MODE], NULL, 8) : -1;
    snprintf(placing.to, sizeof placing.to, "%s", argv[TO]);
    snprintf(placing.from, sizeof placing.from, "%s", argv[FROM]);
    if (!account_find(argv[OWNER], &placing.owner, err) || !ensure_parents(&placing, err)) {
        return false;
    }
    if (argv[FROM][0] != '/') {
        return ensure_folder(&placing, 0755, err);
    }
    return (!*argv[LONE_FILE] || append(placing.from, argv[LONE_FILE], err)) &&
           move_all(&placing, err);
}
