/*
 * A watch that is polled. It is a process in the sandbox, so that any dispatcher can ask it, and it
 * listens on one of a few abstract sockets, which is what bounds their number.
 */
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/base/id.h"
#include "lib/base/units.h"
#include "sandbox/init/child.h"
#include "sandbox/init/files/verbs.h"
#include "sandbox/init/files/watch.h"

#define SLOTS 32
#define PATIENCE_SECONDS 10

struct question {
    char id[1 + ID_LENGTH + 1]; /* the name of its slot, and then a secret */
    bool is_stop;
};

static struct sockaddr_un address_of(char slot)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "mayfly-watcher-%c", slot);
    return address;
}

static char slot_name(int index)
{
    return (char)(index < 10 ? '0' + index : 'a' + index - 10);
}

static bool take_slot(int fd, char *slot, struct error *err)
{
    for (int i = 0; i < SLOTS; i++) {
        struct sockaddr_un address = address_of(*slot = slot_name(i));
        if (bind(fd, (struct sockaddr *)&address, sizeof address) == 0) {
            return listen(fd, SOMAXCONN) == 0 || error_from_errno(err, "listen for polls");
        }
    }
    return error_set(err, ERROR_OVER_QUOTA, "the sandbox has %d watchers; stop one first", SLOTS);
}

/* The answer is the question again, and then the frames. Returns whether to go on. */
static bool answer(int listener, const char *id, struct watch *watch)
{
    AUTO_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    struct question question;
    if (recv(fd, &question, sizeof question, MSG_WAITALL) != sizeof question ||
        strncmp(question.id, id, sizeof question.id) != 0) {
        return true;
    }
    struct error err;
    watch_collect(watch);
    if (fd_write_all(fd, &question, sizeof question, &err) && !question.is_stop &&
        fd_write_all(fd, buffer_bytes(watch->frames), buffer_size(watch->frames), &err)) {
        buffer_clear(watch->frames);
    }
    if (question.is_stop) {
        close(listener); /* first, so that the slot is free once the asker hears the end */
    }
    return !question.is_stop;
}

static _Noreturn void serve(int listener, const char *id, struct watch *watch)
{
    /* The errand is over only once its streams are closed. */
    for (int fd = 0; fd <= CHILD_CONTROL_FD; fd++) {
        close(fd);
    }
    struct pollfd sources[] = {{listener, .events = POLLIN}, {watch->fd, .events = POLLIN}};
    do {
        poll(sources, 2, -1);
        watch_collect(watch);
    } while (!sources[0].revents || answer(listener, id, watch));
    _exit(EXIT_SUCCESS);
}

bool errand_start_watcher(struct talk *talk, const struct file_order *order, struct error *err)
{
    struct buffer frames = {0};
    struct watch watch;
    struct question own;
    snprintf(own.id, sizeof own.id, "?%s", id_new_secret().text);
    AUTO_CLOSE int listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!take_slot(listener, own.id, err) || !watch_start(&watch, order, &frames, err)) {
        return false;
    }
    pid_t pid = fork();
    if (pid == 0) {
        serve(listener, own.id, &watch);
    }
    /* Out of the errand's process group, before that can end. */
    if (pid < 0 || setpgid(pid, pid) < 0) {
        return error_from_errno(err, "start a watcher");
    }
    return talk_put(talk, &(struct file_frame){FILE_FRAME_FACTS, .facts.path = own.id}, err);
}

static bool ask(struct talk *talk, const char *id, bool is_stop, struct error *err)
{
    struct question question = {.is_stop = is_stop};
    snprintf(question.id, sizeof question.id, "%s", id);
    struct sockaddr_un address = address_of(*id);
    AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        !fd_write_all(fd, &question, sizeof question, err) ||
        recv(fd, &question, sizeof question, MSG_WAITALL) != sizeof question) {
        return error_set(err, ERROR_NOT_FOUND, "there is no watcher \"%.100s\"", id);
    }
    /* All of it at once, so that a slow client does not keep the watcher waiting. */
    size_t step = 64 * KIB, got = step;
    while (got == step && buffer_size(&talk->unsent) < 2 * WATCH_FRAMES_MAX_BYTES) {
        if (!fd_read_full(fd, buffer_reserve(&talk->unsent, step), step, &got, err)) {
            return false;
        }
        buffer_commit(&talk->unsent, got);
    }
    return true;
}

bool errand_poll_watcher(struct talk *talk, const struct file_order *order, struct error *err)
{
    return ask(talk, order->other, false, err);
}

bool errand_stop_watcher(struct talk *talk, const struct file_order *order, struct error *err)
{
    return ask(talk, order->other, true, err);
}
