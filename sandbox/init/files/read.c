/* The errands that change nothing. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/base/units.h"
#include "sandbox/init/files/facts.h"
#include "sandbox/init/files/verbs.h"
#include "sandbox/init/files/walk.h"

#define SIZELESS_MAX_BYTES (4 * MIB)

/* Without O_NONBLOCK, opening a named pipe waits for a writer. */
#define READ_FLAGS (O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)

struct listing {
    struct talk *talk;
    struct facts_text text;
};

bool errand_stat(struct talk *talk, const struct file_order *order, struct error *err)
{
    return facts_tell(talk, order->path, err);
}

static bool gather(struct listing *listing, const struct walk_step *step, struct file_frame *frame,
                   struct error *err)
{
    *frame = (struct file_frame){FILE_FRAME_FACTS,
                                 .facts = facts_gather(step->path, &step->status, &listing->text)};
    return strlen(step->path) <= FILE_PATH_MAX ||
           error_set(err, ERROR_TOO_LARGE, "a path is longer than %d bytes: %.200s", FILE_PATH_MAX,
                     step->path);
}

static bool list_member(void *context, const struct walk_step *step, struct error *err)
{
    struct listing *listing = context;
    struct file_frame frame;
    return gather(listing, step, &frame, err) && talk_put(listing->talk, &frame, err);
}

bool errand_list(struct talk *talk, const struct file_order *order, struct error *err)
{
    struct listing listing = {.talk = talk};
    struct walk walk = {order->depth, .is_lenient = true, list_member, .context = &listing};
    return facts_tell_folder(talk, order->path, err) && walk_run(&walk, order->path, err);
}

/* Its facts are those of what was opened, which may have taken the name since the walk saw it. */
static bool pack_member(void *context, const struct walk_step *step, struct error *err)
{
    struct listing *listing = context;
    struct walk_step found = *step;
    AUTO_CLOSE int fd = -1;
    if (S_ISREG(step->status.st_mode) &&
        ((fd = openat(step->folder_fd, step->name, READ_FLAGS | O_NOFOLLOW)) < 0 ||
         fstat(fd, &found.status) < 0)) {
        return errno == ENOENT || error_from_errno(err, "read %.400s", step->path);
    }
    struct file_frame frame;
    if (!gather(listing, &found, &frame, err)) {
        return false;
    }
    frame.facts.path = step->relative;
    if (frame.facts.type != FILE_REGULAR) {
        return frame.facts.type == FILE_OTHER || talk_put(listing->talk, &frame, err);
    }
    return talk_put(listing->talk, &frame, err) &&
           (talk_put_data(listing->talk, fd, 0, frame.facts.size, err) ||
            error_wrap(err, "%s", step->path));
}

bool errand_pack(struct talk *talk, const struct file_order *order, struct error *err)
{
    struct listing listing = {.talk = talk};
    struct walk walk = {INT64_MAX, .enter = pack_member, .context = &listing};
    return facts_tell_folder(talk, order->path, err) && walk_run(&walk, order->path, err);
}

/* The files of /proc claim to be empty. Puts a copy in the place of *fd, and gives its size. */
static bool measure(int *fd, off_t *size, struct error *err)
{
    AUTO_CLOSE int original = fd_steal(fd);
    *fd = memfd_create("copy", MFD_CLOEXEC);
    char bytes[16 * KIB];
    for (size_t got = sizeof bytes; got == sizeof bytes; *size += (off_t)got) {
        if (*size >= SIZELESS_MAX_BYTES) {
            return error_set(err, ERROR_TOO_LARGE, "it states no size, and has more than %s",
                             units_format_size(SIZELESS_MAX_BYTES).text);
        }
        if (!fd_read_full(original, bytes, sizeof bytes, &got, err) ||
            !fd_write_all(*fd, bytes, got, err)) {
            return false;
        }
    }
    return true;
}

static bool open_regular(const char *path, int *fd, struct stat *status, struct error *err)
{
    if (stat(path, status) < 0 ||
        (S_ISREG(status->st_mode) && ((*fd = open(path, READ_FLAGS)) < 0 || fstat(*fd, status)))) {
        return error_from_errno(err, "read %.400s", path);
    }
    return facts_check_regular(path, status, err) &&
           (status->st_size > 0 || measure(fd, &status->st_size, err) ||
            error_wrap(err, "%s", path));
}

bool errand_read(struct talk *talk, const struct file_order *order, struct error *err)
{
    AUTO_CLOSE int fd = -1;
    struct stat status;
    if (!open_regular(order->path, &fd, &status, err)) {
        return false;
    }
    struct facts_text text = {0};
    struct file_frame frame = {FILE_FRAME_FACTS,
                               .facts = facts_gather(order->path, &status, &text)};
    if (!talk_put(talk, &frame, err) || !talk_flush(talk, err) ||
        !talk_expect(talk, FILE_FRAME_ORDER, &frame, err)) {
        return false;
    }
    int64_t offset = MIN(frame.order.offset, status.st_size);
    return talk_put_data(talk, fd, offset, MIN(frame.order.length, status.st_size - offset), err) ||
           error_wrap(err, "%s", order->path);
}
