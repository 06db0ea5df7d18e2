#include "sandbox/init/errand.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/array.h"
#include "sandbox/init/files/path.h"
#include "sandbox/init/files/verbs.h"

static const struct verb {
    const char *name;
    errand_verb *run;
} verbs[] = {
    {"mayfly:stat", errand_stat},
    {"mayfly:list", errand_list},
    {"mayfly:read", errand_read},
    {"mayfly:pack", errand_pack},
    {"mayfly:write", errand_write},
    {"mayfly:unpack", errand_unpack},
    {"mayfly:make-folder", errand_make_folder},
    {"mayfly:move", errand_move},
    {"mayfly:remove", errand_remove},
    {"mayfly:watch", errand_watch},
    {"mayfly:start-watcher", errand_start_watcher},
    {"mayfly:poll-watcher", errand_poll_watcher},
    {"mayfly:stop-watcher", errand_stop_watcher},
};

static enum error_kind kind_of(int errnum)
{
    switch (errnum) {
    case ENOENT:
        return ERROR_NOT_FOUND;
    case EACCES:
    case EPERM:
    case EROFS:
        return ERROR_FORBIDDEN;
    case EEXIST:
    case ENOTEMPTY:
    case EBUSY:
    case ETXTBSY:
        return ERROR_CONFLICT;
    case ENOSPC:
    case EFBIG:
        return ERROR_TOO_LARGE;
    default:
        return ERROR_INVALID;
    }
}

static bool run_verb(const struct verb *verb, struct error *err)
{
    /* It lasts as long as the process, and the order's texts are kept in it. */
    static struct talk talk, first;
    struct file_frame frame;
    char path[PATH_MAX];
    if (!talk_expect(&first, FILE_FRAME_ORDER, &frame, err) ||
        !path_resolve(frame.order.path, path, err)) {
        return false;
    }
    frame.order.path = path;
    return verb->run(&talk, &frame.order, err) && talk_flush(&talk, err);
}

bool errand_run(const char *const *argv, struct error *err)
{
    const struct verb *verb = verbs;
    while (strcmp(verb->name, argv[0]) != 0) {
        if (++verb == verbs + ARRAY_LENGTH(verbs)) {
            return error_set(err, ERROR_INVALID, "there is no errand \"%s\"", argv[0]);
        }
    }
    umask(022);
    signal(SIGPIPE, SIG_IGN);
    if (run_verb(verb, err)) {
        return true;
    }
    /* Whatever a system call refuses here is about the sandbox's files, and no fault of mayfly. */
    if (err->kind == ERROR_SYSTEM) {
        err->kind = kind_of(err->errnum);
    }
    return false;
}
