/* The errands that take files in. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"
#include "sandbox/init/files/draft.h"
#include "sandbox/init/files/facts.h"
#include "sandbox/init/files/path.h"
#include "sandbox/init/files/verbs.h"

#define LINKS_MAX 40
#define USUAL_MODE 0644

/* One file on its way in. Its texts are copied, since the frame that had them is soon gone. */
struct arrival {
    char path[PATH_MAX];
    uint32_t mode;
    int64_t modified_ms;
    char metadata[FILE_METADATA_MAX];
    size_t metadata_size;

    int folder_fd;
    const char *name; /* in that folder */
    struct stat old;  /* what has that name now; all zeroes for nothing */
};

static void arrival_clear(struct arrival *arrival)
{
    fd_close(&arrival->folder_fd);
}

static bool fail_to_write(const struct arrival *arrival, struct error *err)
{
    return error_from_errno(err, "write %.400s", arrival->path);
}

static void note_facts(struct arrival *arrival, const struct file_facts *facts)
{
    arrival->mode = facts->mode;
    arrival->modified_ms = facts->modified_ms;
    arrival->metadata_size = facts->metadata.left;
    memcpy(arrival->metadata, facts->metadata.next, facts->metadata.left);
}

/* Makes the folders that `path` needs, and looks at what is there. Borrows `path`. Sets errno. */
static bool find_place(struct arrival *arrival, int top_fd, const char *path)
{
    char parent[PATH_MAX];
    arrival->name = path_split(path, parent);
    arrival->folder_fd = path_make_folder(top_fd, parent);
    return arrival->folder_fd >= 0 &&
           (fstatat(arrival->folder_fd, arrival->name, &arrival->old, AT_SYMLINK_NOFOLLOW) == 0 ||
            errno == ENOENT);
}

/* Large aligned writes cost the file system less than splicing each piece as it comes. */
static bool fill(struct talk *talk, const struct arrival *arrival, int fd, struct error *err)
{
    static char block[512 * KIB];
    int64_t size = 0;
    for (size_t got = sizeof block; got == sizeof block;) {
        if (!talk_take_data(talk, block, sizeof block, &got, err) ||
            !fd_write_all(fd, block, got, err)) {
            return error_wrap(err, "%s", arrival->path);
        }
        size += (int64_t)got;
        draft_write_behind(&talk->backlog, fd, size, got < sizeof block);
    }
    return true;
}

static bool set_metadata(const struct arrival *arrival, int fd)
{
    char names[2 * FILE_METADATA_MAX];
    ssize_t size = arrival->old.st_mode ? flistxattr(fd, names, sizeof names) : 0;
    for (const char *name = names; name - names < size; name += strlen(name) + 1) {
        if (strncmp(name, METADATA_PREFIX, strlen(METADATA_PREFIX)) == 0) {
            fremovexattr(fd, name);
        }
    }
    struct cursor pairs = {(const uint8_t *)arrival->metadata, .left = arrival->metadata_size};
    while (pairs.left > 0) {
        snprintf(names, sizeof names, METADATA_PREFIX "%s", cursor_string(&pairs));
        const char *value = cursor_string(&pairs);
        if (fsetxattr(fd, names, value, strlen(value), 0) < 0) {
            return false;
        }
    }
    return true;
}

static bool set_time(int fd, int64_t ms)
{
    struct timespec time = {ms / SECOND_MS, ms < 0 ? 0 : ms % SECOND_MS * 1000000};
    return ms == FILE_TIME_NOW || futimens(fd, (struct timespec[]){time, time}) == 0;
}

static bool publish(const struct arrival *arrival, struct draft *draft)
{
    mode_t usual = S_ISREG(arrival->old.st_mode) ? arrival->old.st_mode & ACCESSPERMS : USUAL_MODE;
    return set_metadata(arrival, draft->fd) &&
           fchmod(draft->fd, arrival->mode == FILE_MODE_USUAL ? usual : arrival->mode) == 0 &&
           set_time(draft->fd, arrival->modified_ms) && draft_publish(draft, arrival->name);
}

/* For a file that no other can stand in for. */
static bool overwrite(const struct arrival *arrival, const struct draft *draft)
{
    AUTO_CLOSE int fd =
        openat(arrival->folder_fd, arrival->name, O_WRONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    return fd >= 0 && (arrival->mode == FILE_MODE_USUAL || fchmod(fd, arrival->mode) == 0) &&
           draft_pour(draft->fd, fd) && set_metadata(arrival, fd);
}

/* A new file with the same mode would give its group all that an ACL gave to anybody. */
static bool can_be_replaced(const struct arrival *arrival)
{
    return arrival->old.st_nlink == 1 &&
           getxattr(arrival->path, "system.posix_acl_access", NULL, 0) < 0;
}

/* As a shell's > does, but for a failure: the file keeps its owner, rights and other names. */
static bool write_over(struct talk *talk, const struct arrival *arrival, struct error *err)
{
    const struct stat *old = &arrival->old;
    AUTO_CLOSE int spare_fd = -1;
    CLEANUP(draft_clear) struct draft draft = DRAFT_NONE;
    if (faccessat(arrival->folder_fd, arrival->name, W_OK, AT_EACCESS) < 0) {
        return fail_to_write(arrival, err);
    }
    if (!draft_start(&draft, arrival->folder_fd, true) &&
        ((spare_fd = path_make_folder(AT_FDCWD, "/tmp")) < 0 ||
         !draft_start(&draft, spare_fd, true))) {
        return fail_to_write(arrival, err);
    }
    if (!fill(talk, arrival, draft.fd, err)) {
        return false;
    }
    bool is_replaced = spare_fd < 0 && can_be_replaced(arrival) &&
                       fchown(draft.fd, old->st_uid, old->st_gid) == 0 && publish(arrival, &draft);
    return is_replaced || overwrite(arrival, &draft) || fail_to_write(arrival, err);
}

static bool write_anew(struct talk *talk, const struct arrival *arrival, struct error *err)
{
    CLEANUP(draft_clear) struct draft draft = DRAFT_NONE;
    if (!draft_start(&draft, arrival->folder_fd, arrival->old.st_mode != 0)) {
        return fail_to_write(arrival, err);
    }
    return fill(talk, arrival, draft.fd, err) &&
           (publish(arrival, &draft) || fail_to_write(arrival, err));
}

/* Unlike realpath(), this also follows a link to what does not exist yet. */
static bool follow_links(const char *given, char *path, struct error *err)
{
    char target[PATH_MAX], parent[PATH_MAX];
    snprintf(path, PATH_MAX, "%s", given);
    for (int i = 0; i < LINKS_MAX; i++) {
        ssize_t length = readlink(path, target, sizeof target - 1);
        if (length < 0) {
            return true;
        }
        target[length] = '\0';
        path_split(path, parent);
        if (!path_join(*target == '/' ? "/" : parent, target + strspn(target, "/"), path, err)) {
            return false;
        }
    }
    errno = ELOOP;
    return error_from_errno(err, "write %.400s", given);
}

static bool write_file(struct talk *talk, const struct file_facts *facts, struct error *err)
{
    CLEANUP(arrival_clear) struct arrival arrival = {.folder_fd = -1};
    char real[PATH_MAX];
    note_facts(&arrival, facts);
    if (!path_resolve(facts->path, arrival.path, err) || !follow_links(arrival.path, real, err)) {
        return false;
    }
    if (!find_place(&arrival, AT_FDCWD, real)) {
        return fail_to_write(&arrival, err);
    }
    if (arrival.old.st_mode && !facts_check_regular(arrival.path, &arrival.old, err)) {
        return false;
    }
    return (arrival.old.st_mode ? write_over : write_anew)(talk, &arrival, err) &&
           facts_tell(talk, arrival.path, err);
}

bool errand_write(struct talk *talk, const struct file_order *order, struct error *err)
{
    (void)order;
    struct file_frame frame;
    bool is_well;
    do {
        is_well = talk_take(talk, &frame, err) &&
                  (frame.kind != FILE_FRAME_FACTS || write_file(talk, &frame.facts, err));
    } while (is_well && frame.kind != 0);
    return is_well;
}

/* A folder that is there keeps its mode. A new one's owner must be able to fill it. Sets errno. */
static bool make_folder(const struct arrival *arrival, int top_fd, const char *relative)
{
    if (!arrival->old.st_mode) {
        return mkdirat(arrival->folder_fd, arrival->name, S_IRWXU) == 0 &&
               fchmodat(arrival->folder_fd, arrival->name, arrival->mode | S_IRWXU, 0) == 0;
    }
    AUTO_CLOSE int fd = path_make_folder(top_fd, relative);
    return fd >= 0;
}

/* Sets errno. */
static bool make_link(const struct arrival *arrival, int top_fd, const struct file_facts *facts)
{
    int folder_fd = arrival->folder_fd;
    CLEANUP(draft_clear) struct draft name;
    draft_name(&name, folder_fd, arrival->old.st_mode != 0);
    if (facts->type == FILE_LINK) {
        name.is_named = symlinkat(facts->target, folder_fd, name.name) == 0;
    } else {
        CLEANUP(arrival_clear) struct arrival first = {.folder_fd = -1};
        name.is_named = find_place(&first, top_fd, facts->target) &&
                        linkat(first.folder_fd, first.name, folder_fd, name.name, 0) == 0;
    }
    return name.is_named && draft_publish(&name, arrival->name);
}

/* A link that has the name is replaced, and none is followed out of the top. */
static bool unpack_member(struct talk *talk, const char *top, int top_fd,
                          const struct file_facts *facts, struct error *err)
{
    CLEANUP(arrival_clear) struct arrival arrival = {.folder_fd = -1};
    note_facts(&arrival, facts);
    if (!path_join(top, facts->path, arrival.path, err)) {
        return false;
    }
    const char *relative = arrival.path + strlen(arrival.path) - strlen(facts->path);
    bool is_well = find_place(&arrival, top_fd, relative);
    if (is_well && facts->type == FILE_REGULAR) {
        return write_anew(talk, &arrival, err);
    }
    is_well = is_well && (facts->type == FILE_FOLDER ? make_folder(&arrival, top_fd, relative)
                                                     : make_link(&arrival, top_fd, facts));
    if (!is_well && errno == EXDEV) {
        return error_set(err, ERROR_INVALID, "a link leads %.200s out of %.200s", relative, top);
    }
    return is_well || fail_to_write(&arrival, err);
}

bool errand_unpack(struct talk *talk, const struct file_order *order, struct error *err)
{
    AUTO_CLOSE int top_fd = path_make_folder(AT_FDCWD, order->path);
    if (top_fd < 0) {
        return error_from_errno(err, "make the folder %.400s", order->path);
    }
    struct file_frame frame;
    bool is_well;
    do {
        is_well = talk_take(talk, &frame, err) &&
                  (frame.kind != FILE_FRAME_FACTS ||
                   unpack_member(talk, order->path, top_fd, &frame.facts, err));
    } while (is_well && frame.kind != 0);
    return is_well && facts_tell_folder(talk, order->path, err);
}
