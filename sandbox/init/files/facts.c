#include "sandbox/init/files/facts.h"

#include <string.h>
#include <sys/xattr.h>

#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "sandbox/init/account.h"

static enum file_type type_of(mode_t mode)
{
    return S_ISREG(mode)   ? FILE_REGULAR
           : S_ISDIR(mode) ? FILE_FOLDER
           : S_ISLNK(mode) ? FILE_LINK
                           : FILE_OTHER;
}

/* Both tables have rows that start with NAME:PASSWORD:ID. An id that is not listed is its number.
 */
static const char *name_of(unsigned id, const char *table_path, struct id_name *known)
{
    if (known->is_known && known->id == id) {
        return known->name;
    }
    *known = (struct id_name){.is_known = true, .id = id};
    snprintf(known->name, sizeof known->name, "%u", id);
    CLEANUP(account_close_table) FILE *table = account_open_table(table_path);
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; table && getline(&line, &size, table) > 0;) {
        char *rest = line;
        const char *name = strsep(&rest, ":");
        if (strsep(&rest, ":") && rest && strcmp(strsep(&rest, ":"), known->name) == 0) {
            snprintf(known->name, sizeof known->name, "%s", name);
            break;
        }
    }
    return known->name;
}

static size_t read_metadata(const char *path, char *metadata)
{
    char names[2 * FILE_METADATA_MAX], value[FILE_METADATA_MAX];
    ssize_t size = llistxattr(path, names, sizeof names);
    size_t used = 0;
    for (const char *name = names; name - names < size; name += strlen(name) + 1) {
        if (strncmp(name, METADATA_PREFIX, strlen(METADATA_PREFIX)) != 0) {
            continue;
        }
        const char *key = name + strlen(METADATA_PREFIX);
        ssize_t length = lgetxattr(path, name, value, sizeof value);
        if (length >= 0 && used + strlen(key) + (size_t)length + 2 <= FILE_METADATA_MAX) {
            used += 1 + (size_t)snprintf(metadata + used, FILE_METADATA_MAX - used, "%s%c%.*s", key,
                                         '\0', (int)length, value);
        }
    }
    return used;
}

static void follow_link(struct file_facts *facts, struct facts_text *text)
{
    ssize_t length = readlink(facts->path, text->target, sizeof text->target - 1);
    text->target[length < 0 ? 0 : length] = '\0';
    facts->target = text->target;
    struct stat status;
    if (realpath(facts->path, text->resolved) && stat(text->resolved, &status) == 0) {
        facts->resolved = text->resolved;
        facts->resolved_type = type_of(status.st_mode);
    }
}

struct file_facts facts_gather(const char *path, const struct stat *status, struct facts_text *text)
{
    struct file_facts facts = {
        .type = type_of(status->st_mode),
        .mode = status->st_mode & ALLPERMS,
        .size = status->st_size,
        .path = path,
        .owner = name_of(status->st_uid, "/etc/passwd", &text->owner),
        .group = name_of(status->st_gid, "/etc/group", &text->group),
        .metadata = {(const uint8_t *)text->metadata, .left = read_metadata(path, text->metadata)},
    };
    /* A file can be given any time, and one that is out of range becomes the epoch. */
    if (status->st_mtime > INT64_MIN / SECOND_MS && status->st_mtime < INT64_MAX / SECOND_MS) {
        facts.modified_ms = status->st_mtime * SECOND_MS + status->st_mtim.tv_nsec / 1000000;
    }
    if (facts.type == FILE_LINK) {
        follow_link(&facts, text);
    }
    return facts;
}

bool facts_check_regular(const char *path, const struct stat *status, struct error *err)
{
    return S_ISREG(status->st_mode) ||
           error_set(err, ERROR_INVALID, "%.400s is %s", path,
                     S_ISDIR(status->st_mode) ? "a folder" : "not a regular file");
}

static bool put(struct talk *talk, const char *path, const struct stat *status, struct error *err)
{
    struct facts_text text = {0};
    struct file_frame frame = {FILE_FRAME_FACTS, .facts = facts_gather(path, status, &text)};
    return talk_put(talk, &frame, err);
}

bool facts_tell(struct talk *talk, const char *path, struct error *err)
{
    struct stat status;
    if (lstat(path, &status) < 0) {
        errno = errno == ENOTDIR ? ENOENT : errno;
        return error_from_errno(err, "%.400s", path);
    }
    return put(talk, path, &status, err);
}

bool facts_tell_folder(struct talk *talk, const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) < 0) {
        return error_from_errno(err, "%.400s", path);
    }
    return S_ISDIR(status.st_mode) ? put(talk, path, &status, err)
                                   : error_set(err, ERROR_INVALID, "%.400s is not a folder", path);
}
