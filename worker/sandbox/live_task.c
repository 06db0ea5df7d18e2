#include "worker/sandbox/live_task.h"

#include <signal.h>

#include "lib/base/cleanup.h"
#include "worker/sandbox/internal.h"

static const struct quota {
    unsigned most;
    const char *noun;
} quotas[] = {
    [FRAME_SPAWN] = {SPAWNS_MAX, "running commands"},
    [FRAME_ERRAND] = {ERRANDS_MAX, "file operations and watches"},
    [FRAME_CONNECT] = {CONNECTIONS_MAX, "connections to its ports"},
};

static bool check_quota(const struct sandbox *sandbox, enum frame_type kind, struct error *err)
{
    unsigned count = 0;
    for (const GList *link = sandbox->tasks.head; link; link = link->next) {
        count += ((const struct task *)link->data)->kind == kind;
    }
    int64_t most =
        kind == FRAME_SPAWN ? MIN(SPAWNS_MAX, sandbox->limits.processes) : quotas[kind].most;
    return count < most ||
           error_set(err, ERROR_OVER_QUOTA, "the sandbox already has %u %s, which is the most",
                     count, quotas[kind].noun);
}

static void listen_with(struct task *task, const struct live_task_events *events)
{
    task->live_events = events;
    task->events = &events->command;
    task->done = events->done;
}

static struct task *start(struct sandbox *sandbox, enum frame_type kind,
                          const struct buffer *payload, const struct live_task_events *events,
                          void *context, struct error *err)
{
    struct task *task =
        check_quota(sandbox, kind, err) ? task_new(sandbox, kind, false, context, err) : NULL;
    if (task) {
        listen_with(task, events);
        task->is_input_open = true;
        task_begin(task, payload);
    }
    return task;
}

struct task *sandbox_spawn(struct sandbox *sandbox, const struct spawn_message *message,
                           const struct live_task_events *events, void *context, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer payload = {0};
    return spawn_message_encode(message, &payload, err)
               ? start(sandbox, FRAME_SPAWN, &payload, events, context, err)
               : NULL;
}

struct task *sandbox_errand(struct sandbox *sandbox, const struct exec_message *message,
                            const struct live_task_events *events, void *context, struct error *err)
{
    CLEANUP(buffer_clear) struct buffer payload = {0};
    return exec_message_encode(message, &payload, err)
               ? start(sandbox, FRAME_ERRAND, &payload, events, context, err)
               : NULL;
}

struct task *sandbox_connect(struct sandbox *sandbox, uint16_t port,
                             const struct live_task_events *events, void *context,
                             struct error *err)
{
    CLEANUP(buffer_clear) struct buffer payload = {0};
    buffer_put_u32(&payload, port);
    return start(sandbox, FRAME_CONNECT, &payload, events, context, err);
}

bool task_has_room(const struct task *task)
{
    return buffer_size(&task->unsent_input) == 0 || !task->is_input_open;
}

void task_write(struct task *task, const void *data, size_t size)
{
    if (task->is_input_open) {
        size_t sent = task_has_room(task) ? task_send_input(task, data, size) : 0;
        buffer_put(&task->unsent_input, (const uint8_t *)data + sent, size - sent);
        sandbox_flush(task->sandbox);
    }
}

void task_end_input(struct task *task)
{
    if (task->is_input_open && task_has_room(task)) {
        channel_send(&task->sandbox->channel, FRAME_END, task->input.stream, NULL, 0);
        sandbox_flush(task->sandbox);
    }
    task->is_input_open = false;
}

void task_signal(struct task *task, int signal)
{
    if (signal == SIGKILL) {
        task_kill(task);
    } else if (signal == SIGTERM) {
        task_terminate(task);
    } else {
        channel_send_number(&task->sandbox->channel, FRAME_SIGNAL, task->id, (uint32_t)signal);
        sandbox_flush(task->sandbox);
    }
}

void task_resize(struct task *task, struct terminal_size size)
{
    CLEANUP(buffer_clear) struct buffer payload = {0};
    terminal_size_encode(size, &payload);
    channel_send(&task->sandbox->channel, FRAME_RESIZE, task->id, buffer_bytes(&payload),
                 buffer_size(&payload));
    sandbox_flush(task->sandbox);
}

static void ignore_output(void *context, enum output_stream stream, const void *data, size_t size)
{
    (void)context, (void)stream, (void)data, (void)size;
}

void task_abandon(struct task *task)
{
    static const struct live_task_events deaf = {.command.output = ignore_output};
    listen_with(task, &deaf);
    task->is_input_open = false;
    buffer_clear(&task->unsent_input);
    task_kill(task);
    task_pause_output(task, false);
}
