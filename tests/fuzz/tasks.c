/*
 * The worker's side of a sandbox, against an init that says anything at any time. The input is a
 * script of moves, by init and by the worker's caller. Only the keeper is a stand-in.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>

#include "lib/wire/message.h"
#include "tests/fuzz/fuzz.h"
#include "worker/sandbox/internal.h"
#include "worker/sandbox/live_task.h"

#define MAX_TASKS 8

/* More than a window, so that some of it has to wait for credit. */
static const uint8_t zeroes[FLOW_WINDOW + FRAME_DATA_MAX];

struct watched_task {
    struct stage *stage;
    struct task *command; /* NULL for a transfer */
    bool is_running;
    enum frame_type live_kind; /* or 0 */
    bool awaits_start;
    int pipe_fd;
};

struct stage {
    struct event_base *base;
    struct keeper keeper;
    struct sandbox *sandbox; /* NULL once it is released */
    struct channel init;
    bool is_ready, is_lost;
    bool releases_in_callback;
    struct watched_task tasks[MAX_TASKS];
    size_t task_count;
};

WRAPPER(pool_base);
WRAPPER(pool_take);
WRAPPER(pool_give_back);
WRAPPER(keeper_request);
WRAPPER(keeper_dismiss);
WRAPPER(keeper_last_words);

struct event_base *wrapped_pool_base(const struct sandbox_pool *pool)
{
    return ((const struct stage *)pool)->base;
}

struct keeper *wrapped_pool_take(struct sandbox_pool *pool, const struct keeper_open *order,
                                 struct error *err)
{
    (void)order, (void)err;
    return &((struct stage *)pool)->keeper;
}

void wrapped_pool_give_back(struct sandbox_pool *pool, struct keeper *keeper)
{
    (void)keeper;
    /* One whose init has broken the protocol must not serve another job. */
    REQUIRE(!((struct stage *)pool)->is_lost);
}

void wrapped_keeper_request(struct keeper *keeper, enum keeper_request_type type,
                            int64_t deadline_ms)
{
    (void)keeper, (void)type, (void)deadline_ms;
}

int wrapped_keeper_dismiss(struct keeper *keeper)
{
    (void)keeper;
    return -1;
}

bool wrapped_keeper_last_words(struct keeper *keeper, struct keeper_reply *reply)
{
    (void)keeper, (void)reply;
    return false;
}

/* No callback comes after the sandbox is lost or released, and any may release it. */
static void note_callback(struct stage *stage, bool is_loss)
{
    REQUIRE(stage->sandbox && !stage->is_lost);
    stage->is_lost = is_loss;
    if (stage->releases_in_callback) {
        sandbox_release(g_steal_pointer(&stage->sandbox));
    }
}

static void on_ready(void *stage)
{
    ((struct stage *)stage)->is_ready = true;
}

static void on_lost(void *stage, bool lease_expired, const struct error *err)
{
    /* Init's words must not pass for the job's fault, or for a lease's end. */
    REQUIRE(!lease_expired && err->kind == ERROR_SYSTEM);
    fuzz_check_error(err);
    note_callback(stage, true);
}

/* A task ends once, and says nothing after that. */
static void note_task_callback(struct watched_task *task, bool is_end)
{
    REQUIRE(task->is_running);
    task->is_running = !is_end;
    note_callback(task->stage, false);
}

static void on_output(void *task, enum output_stream stream, const void *data, size_t size)
{
    REQUIRE(stream <= OUTPUT_STDERR && size > 0 && size <= FRAME_DATA_MAX);
    REQUIRE(!((struct watched_task *)task)->awaits_start);
    g_free(g_memdup2(data, size));
    note_task_callback(task, false);
}

static void on_progress(void *task, const char *line, size_t size)
{
    REQUIRE(size <= PROGRESS_LINE_MAX);
    g_free(g_memdup2(line, size));
    note_task_callback(task, false);
}

static void on_exited(void *task, const struct command_exit *exit)
{
    REQUIRE((exit->signal != 0) == (exit->code == -1));
    REQUIRE(!((struct watched_task *)task)->awaits_start);
    note_task_callback(task, true);
}

static void on_done(void *task, const struct error *err)
{
    REQUIRE(!err || g_str_is_ascii(err->message));
    note_task_callback(task, true);
}

static void start_task(struct stage *stage, uint8_t kind)
{
    static const struct command_events events = {on_output, on_exited, on_progress};
    if (stage->task_count == MAX_TASKS) {
        return;
    }
    struct watched_task *task = &stage->tasks[stage->task_count];
    *task = (struct watched_task){stage, .pipe_fd = -1};
    struct error err;
    if (kind % 8 < 2) {
        task->pipe_fd = kind % 8 == 0 ? sandbox_unpack(stage->sandbox, on_done, task, &err)
                                      : sandbox_pack(stage->sandbox, &(struct pack_bounds){9, 9, 9},
                                                     on_done, task, &err);
        task->is_running = task->pipe_fd >= 0;
    } else {
        struct command command = {
            .argv = (const char *[]){"true", NULL},
            .env = (const char *[]){NULL},
            .input = kind % 8 == 2 ? zeroes : NULL,
            .input_size = sizeof zeroes,
            .input_fd = kind % 8 == 3 ? &task->pipe_fd : NULL,
            .lane = kind & 8 ? "lane" : NULL,
        };
        task->command = sandbox_exec(stage->sandbox, &command, &events, task, &err);
        task->is_running = task->command != NULL;
    }
    if (task->pipe_fd >= 0) {
        fcntl(task->pipe_fd, F_SETFL, O_NONBLOCK);
    }
    stage->task_count += task->is_running;
}

static void on_started(void *context, int pid)
{
    struct watched_task *task = context;
    REQUIRE(task->awaits_start && pid >= 0);
    task->awaits_start = false;
    note_task_callback(task, false);
}

static void on_room(void *task)
{
    REQUIRE(task_has_room(((struct watched_task *)task)->command));
    note_task_callback(task, false);
}

static void on_output_ended(void *task)
{
    note_task_callback(task, false);
}

/* A spawn either exits, or fails to start for a reason. */
static void on_live_done(void *context, const struct error *err)
{
    const struct watched_task *task = context;
    REQUIRE(task->live_kind != FRAME_SPAWN || (task->awaits_start && err));
    on_done(context, err);
}

static void start_live_task(struct stage *stage, uint8_t choice)
{
    static const struct live_task_events events = {
        {on_output, on_exited, NULL}, on_started, on_room, on_output_ended, on_live_done};
    if (stage->task_count == MAX_TASKS) {
        return;
    }
    enum frame_type kind = FRAME_SPAWN + choice % 3;
    struct watched_task *task = &stage->tasks[stage->task_count];
    *task = (struct watched_task){stage, .live_kind = kind, .awaits_start = kind != FRAME_ERRAND,
                                  .pipe_fd = -1};
    struct spawn_message message = {.exec = {"", "", .argv = (const char *[]){"true", NULL}}};
    struct sandbox *sandbox = stage->sandbox;
    struct error err;
    task->command = kind == FRAME_SPAWN ? sandbox_spawn(sandbox, &message, &events, task, &err)
                    : kind == FRAME_ERRAND
                        ? sandbox_errand(sandbox, &message.exec, &events, task, &err)
                        : sandbox_connect(sandbox, 80, &events, task, &err);
    task->is_running = task->command != NULL;
    stage->task_count += task->is_running;
}

static void steer_live_task(struct stage *stage, uint8_t order)
{
    struct watched_task *task = &stage->tasks[order % MAX_TASKS];
    int verb = order / MAX_TASKS % 4;
    if (!task->is_running || !task->live_kind) {
        return;
    }
    if (verb == 0 && task_has_room(task->command)) {
        task_write(task->command, zeroes, sizeof zeroes);
    } else if (verb == 1) {
        task_end_input(task->command);
    } else if (verb == 2) {
        task_signal(task->command, SIGINT);
    } else if (verb == 3) {
        task_abandon(task->command);
        task->is_running = false;
    }
}

/* Reads or writes the newest task's pipe, whichever it is for, or closes it. */
static void use_pipe(struct stage *stage, bool closes)
{
    int *fd = stage->task_count > 0 ? &stage->tasks[stage->task_count - 1].pipe_fd : &(int){-1};
    uint8_t piece[FRAME_DATA_MAX];
    if (closes || (read(*fd, piece, sizeof piece) < 0 && errno == EBADF &&
                   write(*fd, zeroes, FRAME_DATA_MAX) < 0 && errno == EPIPE)) {
        fd_close(fd);
    }
}

static void steer_command(struct stage *stage, uint8_t order)
{
    const struct watched_task *task = &stage->tasks[order % MAX_TASKS];
    int verb = order / MAX_TASKS % 4;
    if (!task->is_running || !task->command) {
        return;
    }
    if (verb < 2) {
        task_pause_output(task->command, verb == 0);
    } else {
        (verb == 2 ? task_ask_progress : task_kill)(task->command);
    }
}

/* Whatever init has said, what the worker sends is frames. */
static void read_as_init(struct stage *stage)
{
    struct error err;
    struct frame frame = {.type = FRAME_DATA};
    channel_fill(&stage->init, &err);
    while (frame.type != 0) {
        REQUIRE(channel_next(&stage->init, &frame, &err));
    }
}

static void make_move(struct stage *stage, struct cursor *in)
{
    uint8_t move = cursor_u8(in);
    uint8_t detail = cursor_u8(in);
    switch (move) {
    case 'S':
        start_task(stage, detail);
        break;
    case 'L':
        start_live_task(stage, detail);
        break;
    case 'W':
        steer_live_task(stage, detail);
        break;
    case 'F': { /* a frame: its stream, type, length and payload */
        enum frame_type type = cursor_u8(in);
        struct cursor payload = fuzz_take(in, cursor_u8(in));
        channel_send(&stage->init, type, detail, payload.next, payload.left);
        break;
    }
    case 'D': /* as much data as a frame holds */
        channel_send(&stage->init, FRAME_DATA, detail, zeroes, FRAME_DATA_MAX);
        break;
    case 'B': { /* any bytes */
        struct cursor bytes = fuzz_take(in, detail);
        buffer_put(&stage->init.unsent, bytes.next, bytes.left);
        break;
    }
    case 'P':
        use_pipe(stage, detail & 1);
        break;
    case 'K':
        (detail & 1 ? sandbox_kill : sandbox_terminate)(stage->sandbox);
        break;
    case 'C':
        steer_command(stage, detail);
        break;
    case 'X':
        stage->releases_in_callback = true;
        break;
    default:
        read_as_init(stage);
    }
}

static int count_open_fds(void)
{
    int count = 0;
    for (int fd = 0; fd < 4 * MAX_TASKS; fd++) {
        count += fcntl(fd, F_GETFD) >= 0;
    }
    return count;
}

static void play(struct stage *stage, struct cursor in)
{
    static const struct sandbox_events events = {.ready = on_ready, .lost = on_lost};
    stage->sandbox = sandbox_take_ordered((struct sandbox_pool *)stage,
                                          &(struct keeper_open){.limits = stage->keeper.limits},
                                          INT64_MAX, &events, stage);
    event_base_loop(stage->base, EVLOOP_NONBLOCK);
    REQUIRE(stage->is_ready);
    while (in.left > 0 && stage->sandbox && !stage->is_lost) {
        make_move(stage, &in);
        channel_flush(&stage->init, &(struct error){0});
        event_base_loop(stage->base, EVLOOP_NONBLOCK);
    }
    /* When init goes, the caller hears of it. */
    channel_clear(&stage->init);
    event_base_loop(stage->base, EVLOOP_NONBLOCK);
    REQUIRE(stage->is_lost || !stage->sandbox);
    sandbox_release(stage->sandbox);
}

void fuzz_tasks(struct cursor in)
{
    signal(SIGPIPE, SIG_IGN);
    int open_fds = count_open_fds();
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    struct stage stage = {
        .base = event_base_new(),
        .keeper = {.channel_fd = ends[0], .limits.processes = 4},
        .init = {.fd = ends[1], .payload_max = FRAME_PAYLOAD_MAX},
    };
    play(&stage, in);
    for (size_t i = 0; i < stage.task_count; i++) {
        fd_close(&stage.tasks[i].pipe_fd);
    }
    event_base_free(stage.base);
    REQUIRE(count_open_fds() == open_fds);
}
