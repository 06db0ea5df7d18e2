#include "sandbox/init/supervisor.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/wait.h>

#include "lib/base/cleanup.h"
#include "lib/wire/keeper.h"
#include "sandbox/init/account.h"
#include "sandbox/init/connection.h"
#include "sandbox/init/interpreter.h"
#include "sandbox/init/privilege.h"
#include "sandbox/init/spawn.h"
#include "sandbox/init/transfer.h"

/* Spawns that have ended, and whose output is still open. Beyond this many it is closed. */
#define LINGERING_MAX 1024

#define PACKING_TAR                                                                  \
    "/usr/bin/tar", "tar", "--create", "--file=-", "--directory=" LAYER_MOUNT_POINT, \
        "--format=posix", "--pax-option=delete=atime,delete=ctime", "--sort=name",   \
        "--numeric-owner", "--xattrs", "--xattrs-include=*"

struct pack_order {
    const char *user;
    const struct lanes *lanes;
    struct pack_message bounds;
};

static bool prepare_blank(struct supervisor *supervisor, struct error *err)
{
    struct task *blank = supervisor->blank = task_new(&command_kind);
    return command_prepare(&blank->child, &supervisor->cgroup, err) &&
           reporter_open(&blank->reporter, PROGRESS_PATH, err);
}

bool supervisor_init(struct supervisor *supervisor, int channel_fd, struct work_cgroup cgroup,
                     struct setting setting, struct error *err)
{
    *supervisor = (struct supervisor){
        .channel = {.fd = channel_fd, .payload_max = FRAME_PAYLOAD_MAX},
        .cgroup = cgroup,
        .lanes.walls = setting.walls,
    };
    return setting.is_live || privilege_is_held() || prepare_blank(supervisor, err);
}

static void drop_blank(struct supervisor *supervisor)
{
    task_free(supervisor->blank);
    supervisor->blank = NULL;
    supervisor->is_preloaded = false;
}

static bool start_preload(struct supervisor *supervisor, const struct frame *frame,
                          struct error *err)
{
    if (!supervisor->blank || supervisor->is_preloaded || supervisor->lodger) {
        return error_set(err, ERROR_INVALID, "this sandbox cannot preload");
    }
    supervisor->is_preloaded = true;
    supervisor->blank->id = frame->stream;
    supervisor->blank->awaited = POLLIN;
    command_start(&supervisor->blank->child, frame);
    return true;
}

void supervisor_greet_interpreter(struct supervisor *supervisor)
{
    struct task *blank = supervisor->blank;
    struct error failure;
    blank->awaited = 0;
    task_report_done(&(struct task){.id = blank->id},
                     interpreter_is_ready(&blank->child, &failure) ? NULL : &failure,
                     &supervisor->channel);
}

static bool run_unpack(const void *user, struct error *err)
{
    bool is_for_lanes = privilege_is_held();
    return account_assume(user, &(struct account){0}, err) && transfer_unpack(is_for_lanes, err);
}

/* Only a ROOT_EXPORT sandbox has that folder, and there the program is the host's. */
static bool pack_layer(bool is_whole, struct error *err)
{
    char *const no_env[] = {NULL};
    if (is_whole) {
        execle(PACKING_TAR, "--sparse", ".", NULL, no_env);
    } else {
        execle(PACKING_TAR, "--anchored", "--exclude=./job/out", "--exclude=./job/result.json", ".",
               NULL, no_env);
    }
    return error_from_errno(err, "run tar");
}

static bool run_pack(const void *context, struct error *err)
{
    const struct pack_order *order = context;
    bool is_layer = order->bounds.is_layer;
    return account_assume(is_layer ? "0:0" : order->user, &(struct account){0}, err) &&
           (is_layer ? pack_layer(order->bounds.is_whole, err)
                     : transfer_pack(&order->bounds, order->lanes, err));
}

static bool add_task(struct supervisor *supervisor, struct task *task, struct error *err)
{
    task->next = supervisor->tasks;
    supervisor->tasks = task;
    return !task->next || (!task->kind->runs_alone && !task->next->kind->runs_alone) ||
           error_set(err, ERROR_INVALID, "a task cannot start beside another");
}

static bool start_lane(struct supervisor *supervisor, const struct exec_message *message,
                       struct error *err)
{
    /* Its shepherd would signal every process of a user. */
    if (supervisor->lodger) {
        return error_set(err, ERROR_INVALID, "a hosted sandbox has no lanes");
    }
    struct task *task = task_new(&lane_kind);
    if (!add_task(supervisor, task, err)) {
        return false;
    }
    const struct lane *lane = lanes_add(&supervisor->lanes, message->lane, &task->reporter, err);
    return lane && command_start_lane(&task->child, &supervisor->cgroup, lane, message, err);
}

static bool start_command(struct supervisor *supervisor, const struct frame *frame,
                          struct error *err)
{
    CLEANUP(exec_message_clear) struct exec_message message = {0};
    if (!exec_message_decode(frame_cursor(frame), &message, err)) {
        return false;
    }
    supervisor->reads_as_root = *message.user || *message.lane;
    if (*message.lane) {
        return start_lane(supervisor, &message, err);
    }
    if (supervisor->is_preloaded && !interpreter_takes(&supervisor->blank->child, &message)) {
        interpreter_dismiss(&supervisor->blank->child);
        drop_blank(supervisor);
    }
    if ((!supervisor->blank && !prepare_blank(supervisor, err)) ||
        !add_task(supervisor, supervisor->blank, err)) {
        return false;
    }
    if (supervisor->lodger) {
        *supervisor->lodger = lodger_take_reading();
    }
    if (!supervisor->is_preloaded) {
        command_start(&supervisor->blank->child, frame);
    }
    supervisor->blank = NULL;
    supervisor->is_preloaded = false;
    return true;
}

/* It stays in init's cgroup: it is not the job's use, and the job's limits do not starve it. */
static bool start_transfer(struct supervisor *supervisor, const struct frame *frame,
                           struct error *err)
{
    struct task *task = task_new(&transfer_kind);
    if (!add_task(supervisor, task, err)) {
        return false;
    }
    struct cursor in = frame_cursor(frame);
    if (frame->type == FRAME_UNPACK) {
        return child_start(&task->child, run_unpack, cursor_string(&in), err);
    }
    struct pack_order order = {supervisor->reads_as_root ? "0:0" : "", .lanes = &supervisor->lanes};
    return pack_message_decode(in, &order.bounds, err) &&
           child_start(&task->child, run_pack, &order, err);
}

static bool start_job_task(struct supervisor *supervisor, const struct frame *frame,
                           struct error *err)
{
    if (!(frame->type == FRAME_EXEC ? start_command : start_transfer)(supervisor, frame, err)) {
        return false;
    }
    task_open(supervisor->tasks, frame->stream);
    return true;
}

static bool start_errand(struct task *task, const struct frame *frame, struct error *err)
{
    CLEANUP(exec_message_clear) struct exec_message message = {0};
    if (!exec_message_decode(frame_cursor(frame), &message, err) ||
        !command_start_errand(&task->child, &message, err)) {
        return false;
    }
    /* Files then move a window at a time. If the kernel refuses, they are only slower. */
    fcntl(task->child.input, F_SETPIPE_SZ, FLOW_WINDOW);
    fcntl(task->child.output, F_SETPIPE_SZ, FLOW_WINDOW);
    task_open(task, frame->stream);
    return true;
}

/* One that cannot start fails alone. */
static bool start_live_task(struct supervisor *supervisor, const struct frame *frame,
                            struct error *err)
{
    struct task *task;
    struct error failure;
    bool has_started;
    if (frame->type == FRAME_SPAWN) {
        task = task_new(&spawn_kind);
        has_started = spawn_start(task, &supervisor->cgroup, frame, &failure);
    } else if (frame->type == FRAME_CONNECT) {
        task = task_new(&connection_kind);
        has_started = connection_start(task, frame, &failure);
    } else {
        task = task_new(&errand_kind);
        has_started = start_errand(task, frame, &failure);
    }
    if (!has_started) {
        task->id = frame->stream;
        task_report_done(task, &failure, &supervisor->channel);
    }
    return add_task(supervisor, task, err);
}

bool supervisor_obey(struct supervisor *supervisor, const struct frame *frame, struct error *err)
{
    static bool (*const starters[FRAME_TYPE_LIMIT])(struct supervisor *, const struct frame *,
                                                    struct error *) = {
        [FRAME_EXEC] = start_job_task,    [FRAME_UNPACK] = start_job_task,
        [FRAME_PACK] = start_job_task,    [FRAME_SPAWN] = start_live_task,
        [FRAME_ERRAND] = start_live_task, [FRAME_CONNECT] = start_live_task,
        [FRAME_PRELOAD] = start_preload,
    };
    if (starters[frame->type]) {
        return frame->stream % TASK_STREAMS == 0
                   ? starters[frame->type](supervisor, frame, err)
                   : error_set(err, ERROR_INVALID, "%u is not a task's id", frame->stream);
    }
    for (struct task *task = supervisor->tasks; task; task = task->next) {
        if (frame->stream - task->id < TASK_STREAMS && !task->is_reported) {
            return task_obey(task, frame, err);
        }
    }
    /* It was on its way when its task ended. */
    return true;
}

static void note_death(struct supervisor *supervisor, pid_t pid, int status)
{
    if (supervisor->blank && pid == supervisor->blank->child.pid) {
        if (supervisor->blank->awaited) {
            supervisor_greet_interpreter(supervisor);
        }
        drop_blank(supervisor);
    }
    for (struct task *task = supervisor->tasks; task; task = task->next) {
        if (pid == task->child.pid && !task->exited && !WIFSTOPPED(status)) {
            task->exited = true;
            task->status = status;
        }
    }
}

void supervisor_reap(struct supervisor *supervisor)
{
    int status;
    pid_t pid;
    while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
        note_death(supervisor, pid, status);
    }
    for (struct task *task = supervisor->tasks; task; task = task->next) {
        task_take_stock(task, pid < 0);
        if (supervisor->lodger && task->over && task->kind == &command_kind) {
            lodger_report(supervisor->lodger, task, &supervisor->channel);
        }
    }
}

bool supervisor_advance(struct supervisor *supervisor, struct error *err)
{
    size_t lingering = 0;
    for (struct task **link = &supervisor->tasks, *task; (task = *link);) {
        if (!task->is_reported) {
            inflow_pump(&task->input, &supervisor->channel);
        }
        if (!task->is_spent && !task->kind->advance(task, &supervisor->channel, err)) {
            return false;
        }
        if (task->is_spent || (task->is_reported && ++lingering > LINGERING_MAX)) {
            *link = task->next;
            task_free(task);
        } else {
            link = &task->next;
        }
    }
    return true;
}

void supervisor_trim(struct supervisor *supervisor)
{
    channel_trim(&supervisor->channel);
    for (struct task *task = supervisor->tasks; task; task = task->next) {
        buffer_trim(&task->input.queue);
    }
    malloc_trim(0);
}
