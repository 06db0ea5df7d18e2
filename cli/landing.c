#include "cli/landing.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/member.h"
#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/base/id.h"
#include "schemas/job.h"

#define OWN_FDS "/proc/self/fd"

int landing_open_parent(int root_fd, const char *path, struct error *err)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_auto(GStrv) steps = g_strsplit(parent, "/", -1);
    AUTO_CLOSE int fd = -1;
    for (char **step = steps; *step; step++) {
        AUTO_CLOSE int above = fd_steal(&fd);
        int at = step == steps ? root_fd : above;
        if (mkdirat(at, *step, 0777) == 0 || errno == EEXIST) {
            fd = openat(at, *step, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        }
        if (fd < 0) {
            error_record_errno(err, "enter %s%s", *step,
                               errno == ENOTDIR ? " (links are not followed)" : "");
            break;
        }
    }
    return fd_steal(&fd);
}

struct partial_name landing_partial_name(void)
{
    struct partial_name name;
    snprintf(name.text, sizeof name.text, ".mayfly-%s.part", id_new().text);
    return name;
}

/* Where it can, the file has no name yet, so that nothing is left however this process ends. */
static int create_file(int folder_fd, mode_t mode, struct partial_name *name)
{
    int fd = access(OWN_FDS, X_OK) == 0
                 ? openat(folder_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, mode)
                 : -1;
    if (fd >= 0) {
        return fd;
    }
    *name = landing_partial_name();
    return openat(folder_fd, name->text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

/* A link cannot replace a file, so a rename has to follow. Sets errno. */
static bool give_partial_name(struct landing *landing)
{
    g_autofree char *own = g_strdup_printf(OWN_FDS "/%d", landing->fd);
    landing->partial_name = landing_partial_name();
    return linkat(AT_FDCWD, own, landing->folder_fd, landing->partial_name.text,
                  AT_SYMLINK_FOLLOW) == 0;
}

struct landing *landing_start(int root_fd, const char *path, mode_t mode, struct error *err)
{
    AUTO_CLOSE int folder_fd = landing_open_parent(root_fd, path, err);
    if (folder_fd < 0) {
        return NULL;
    }
    struct landing landing = {.path = path};
    landing.fd = create_file(folder_fd, mode & ACCESSPERMS, &landing.partial_name);
    if (landing.fd < 0) {
        error_record_errno(err, "create the file");
        return NULL;
    }
    landing.folder_fd = fd_steal(&folder_fd);
    return g_memdup2(&landing, sizeof landing);
}

struct landing *landing_new(int root_fd, const json_t *output, struct error *err)
{
    const char *path = member_text(output, "path");
    size_t length = json_string_length(json_object_get(output, "path"));
    mode_t mode = json_is_true(json_object_get(output, "executable")) ? 0777 : 0666;
    struct landing *landing = text_rule_check(&path_rule, path, length, err)
                                  ? landing_start(root_fd, path, mode, err)
                                  : NULL;
    if (landing) {
        landing->output = output;
        landing->hasher = hasher_new();
        landing->progress = progress_start("fetching", path, member_number(output, "size"));
    }
    return landing;
}

bool landing_add(struct landing *landing, const void *data, size_t size, struct error *err)
{
    landing->received_bytes += (int64_t)size;
    if (landing->received_bytes > member_number(landing->output, "size")) {
        return error_set(err, ERROR_SYSTEM, "the server sent more than the file's size");
    }
    hasher_add(landing->hasher, data, size);
    progress_add(&landing->progress, size);
    return fd_write_all(landing->fd, data, size, err);
}

bool landing_finish(struct landing *landing, struct error *err)
{
    if (landing->output && !g_str_equal(digest_to_hex(hasher_finish(landing->hasher)).text,
                                        member_text(landing->output, "sha256"))) {
        return error_set(err, ERROR_SYSTEM, "what arrived does not match the file's sha256");
    }
    g_autofree char *name = g_path_get_basename(landing->path);
    /* A network filesystem may report a full disk only at close. */
    if ((!*landing->partial_name.text && !give_partial_name(landing)) ||
        close(fd_steal(&landing->fd)) < 0 ||
        renameat(landing->folder_fd, landing->partial_name.text, landing->folder_fd, name) < 0) {
        return error_from_errno(err, "save the file");
    }
    landing->partial_name.text[0] = '\0';
    return true;
}

void landing_drop(struct landing **slot)
{
    struct landing *landing = g_steal_pointer(slot);
    if (!landing) {
        return;
    }
    if (landing->partial_name.text[0] != '\0') {
        unlinkat(landing->folder_fd, landing->partial_name.text, 0);
    }
    progress_clear(&landing->progress);
    hasher_free(landing->hasher);
    fd_close(&landing->fd);
    fd_close(&landing->folder_fd);
    g_free(landing);
}
