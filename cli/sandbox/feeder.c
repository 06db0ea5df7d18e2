#include "cli/sandbox/feeder.h"

#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>

#include "lib/base/cleanup.h"

/* Each request takes what has come, up to this. */
#define PIECE_BYTES ((size_t)MIB)

struct feeder {
    struct box box; /* with a client of its own */
    int64_t command;
    struct console *console;
    int input_fd; /* borrowed; -1 once there is no more to pass on */
    int signal_fd, stop_fd;
    atomic_bool is_stopped;
    GThread *thread;
    struct error failure; /* of kind 0 for none */
    char piece[PIECE_BYTES];
};

struct feeder *feeder_new(bool passes_stdin, struct console *console, struct error *err)
{
    sigset_t signals;
    sigemptyset(&signals);
    if (console) {
        sigaddset(&signals, SIGWINCH);
        sigaddset(&signals, SIGCONT);
    }
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    struct feeder *feeder = g_new0(struct feeder, 1);
    feeder->console = console;
    feeder->input_fd = passes_stdin ? STDIN_FILENO : -1;
    feeder->signal_fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    feeder->stop_fd = eventfd(0, EFD_CLOEXEC);
    if (feeder->signal_fd < 0 || feeder->stop_fd < 0) {
        error_record_errno(err, "watch standard input");
        feeder_drop(&feeder);
    }
    return feeder;
}

/* Reads what is there. A terminal that has hung up says EIO for its end. */
static bool gather(struct feeder *feeder, size_t *size, bool *has_ended, struct error *err)
{
    struct pollfd input = {feeder->input_fd, POLLIN, 0};
    do {
        ssize_t got = read(input.fd, feeder->piece + *size, PIECE_BYTES - *size);
        if (got < 0 && errno != EAGAIN && errno != EINTR && !(errno == EIO && feeder->console)) {
            return error_from_errno(err, "read standard input");
        }
        *has_ended = got == 0 || (got < 0 && errno == EIO);
        *size += (size_t)MAX(got, 0);
    } while (!*has_ended && *size < PIECE_BYTES && poll(&input, 1, 0) > 0);
    return true;
}

/* As a source, which libcurl cannot send again when a connection breaks before the answer. */
static bool read_piece(void *rest, void *buffer, size_t size, size_t *got, struct error *err)
{
    (void)err;
    const char **next = rest;
    memcpy(buffer, *next, *got = size);
    *next += size;
    return true;
}

static bool pass_input(struct feeder *feeder, struct error *err)
{
    size_t size = 0;
    bool has_ended = false;
    if (!gather(feeder, &size, &has_ended, err)) {
        return false;
    }
    g_autofree char *route =
        box_command_route(feeder->command, has_ended ? "/input?close=true" : "/input");
    const char *rest = feeder->piece;
    struct http_call call = {"POST", route, .source = read_piece, .context = &rest,
                             .body_size = (int64_t)size};
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    bool is_taken =
        box_start(&feeder->box, call, err) && api_read_reply(feeder->box.api, &reply, err);
    if (has_ended || !is_taken) {
        feeder->input_fd = -1;
    }
    /* A conflict is a command that has ended or closed its input, as `head` does. */
    return is_taken || err->kind == ERROR_CONFLICT || feeder->is_stopped ||
           error_wrap(err, "pass on standard input");
}

/* While this process was stopped, a shell may have changed the terminal's mode and size. */
static void follow_console(struct feeder *feeder)
{
    struct signalfd_siginfo signal;
    while (read(feeder->signal_fd, &signal, sizeof signal) > 0) {
        if (signal.ssi_signo == SIGCONT && feeder->input_fd >= 0) {
            console_take(feeder->console);
        }
    }
    g_autofree char *route = box_command_route(feeder->command, "/resize");
    json_auto_t *size = console_size();
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    box_call(&feeder->box, "POST", route, size, &reply, &(struct error){0});
}

static void kill_command(const struct feeder *feeder)
{
    struct error err;
    struct api_outage outage = {0};
    while (!box_signal(&feeder->box, feeder->command, "KILL", &err) &&
           api_retry(feeder->box.api, &outage, &err)) {
    }
}

static void *feed(void *context)
{
    struct feeder *feeder = context;
    struct error err;
    while (!feeder->is_stopped) {
        struct pollfd fds[] = {{feeder->input_fd, POLLIN, 0},
                               {feeder->signal_fd, POLLIN, 0},
                               {feeder->stop_fd, POLLIN, 0}};
        poll(fds, G_N_ELEMENTS(fds), -1);
        if (fds[1].revents) {
            follow_console(feeder);
        }
        if (fds[0].revents && !feeder->is_stopped && !pass_input(feeder, &err)) {
            feeder->failure = err;
            kill_command(feeder);
            break;
        }
    }
    return NULL;
}

void feeder_start(struct feeder *feeder, const struct box *box, int64_t command)
{
    if (feeder->input_fd < 0 && !feeder->console) {
        return;
    }
    if (feeder->input_fd >= 0 && feeder->console) {
        console_take(feeder->console);
    }
    feeder->box = (struct box){api_copy(box->api), .id = box->id};
    feeder->command = command;
    api_heed(feeder->box.api, &feeder->is_stopped);
    feeder->thread = g_thread_new("feeder", feed, feeder);
}

bool feeder_stop(struct feeder *feeder, struct error *err)
{
    if (feeder->thread) {
        feeder->is_stopped = true;
        eventfd_write(feeder->stop_fd, 1);
        g_thread_join(g_steal_pointer(&feeder->thread));
    }
    if (feeder->failure.kind != 0) {
        *err = feeder->failure;
    }
    return feeder->failure.kind == 0;
}

void feeder_drop(struct feeder **slot)
{
    struct feeder *feeder = g_steal_pointer(slot);
    if (feeder) {
        feeder_stop(feeder, &(struct error){0});
        box_close(&feeder->box);
        fd_close(&feeder->signal_fd);
        fd_close(&feeder->stop_fd);
        g_free(feeder);
    }
}
