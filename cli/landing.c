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

/* Opens the folder that holds `path`, making each step that is missing. */
static int open_parent(int root_fd, const char *path, struct error *err)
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

struct landing *landing_new(int root_fd, const json_t *output, struct error *err)
{
    const char *path = member_text(output, "path");
    size_t length = json_string_length(json_object_get(output, "path"));
    AUTO_CLOSE int folder_fd =
        text_rule_check(&path_rule, path, length, err) ? open_parent(root_fd, path, err) : -1;
    if (folder_fd < 0) {
        return NULL;
    }
    struct landing landing = {.output = output};
    snprintf(landing.partial_name, sizeof landing.partial_name, ".mayfly-%s.part", id_new().text);
    mode_t mode = json_is_true(json_object_get(output, "executable")) ? 0777 : 0666;
    landing.fd =
        openat(folder_fd, landing.partial_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (landing.fd < 0) {
        error_record_errno(err, "create the file");
        return NULL;
    }
    landing.folder_fd = fd_steal(&folder_fd);
    landing.hasher = hasher_new();
    landing.progress = progress_start("fetching", path, member_number(output, "size"));
    return g_memdup2(&landing, sizeof landing);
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
    struct digest_hex sha256 = digest_to_hex(hasher_finish(landing->hasher));
    if (!g_str_equal(sha256.text, member_text(landing->output, "sha256"))) {
        return error_set(err, ERROR_SYSTEM, "what arrived does not match the file's sha256");
    }
    g_autofree char *name = g_path_get_basename(member_text(landing->output, "path"));
    /* A network filesystem may report a full disk only at close. */
    if (close(fd_steal(&landing->fd)) < 0 ||
        renameat(landing->folder_fd, landing->partial_name, landing->folder_fd, name) < 0) {
        return error_from_errno(err, "save the file");
    }
    landing->partial_name[0] = '\0';
    return true;
}

void landing_drop(struct landing **slot)
{
    struct landing *landing = g_steal_pointer(slot);
    if (!landing) {
        return;
    }
    if (landing->partial_name[0] != '\0') {
        unlinkat(landing->folder_fd, landing->partial_name, 0);
    }
    progress_clear(&landing->progress);
    hasher_free(landing->hasher);
    fd_close(&landing->fd);
    fd_close(&landing->folder_fd);
    g_free(landing);
}
