#include "worker/live/roster.h"

#include "lib/base/log.h"
#include "lib/loop/alarm.h"
#include "state/commands.h"

/* Of the records of ended commands. Redis keeps more. */
#define ENDED_MAX_BYTES ((size_t)1024 * 1024)

/* A short command is over by then, and Redis hears of it once. */
#define SAVING_DELAY_MS 100

static void on_saved(void *context, const struct redis_reply *reply, const struct error *err)
{
    (void)reply;
    g_autofree char *id = context;
    if (err) {
        log_about(LOG_LEVEL_WARNING, LOG_FIELDS(.sandbox = id),
                  "some commands are not on record: %s", err->message);
    }
}

static void save(void *context)
{
    struct commands *commands = context;
    const struct live *live = commands->live;
    if (json_object_size(commands->unsaved) > 0) {
        state_commands_note(live->services->state, live->id, commands->unsaved, on_saved,
                            g_strdup(live->id));
        json_object_clear(commands->unsaved);
    }
}

static void plan_saving(struct commands *commands, const struct live_command *command)
{
    char id[24];
    g_snprintf(id, sizeof id, "%" G_GINT64_FORMAT, command->id);
    json_object_set(commands->unsaved, id, command->record);
    if (!alarm_is_set(commands->saving)) {
        alarm_set(commands->saving, SAVING_DELAY_MS);
    }
}

/* Listeners have newer ties, so they have left. */
static void on_cut(void *context, const struct error *why)
{
    (void)why;
    struct commands *commands = context;
    while (commands->running.head) {
        command_abandon(commands->running.head->data);
    }
    save(commands);
    g_queue_clear_full(&commands->ended, command_release);
    spool_free(commands->spool);
    alarm_free(commands->saving);
    json_decref(commands->unsaved);
    commands->live->commands = NULL;
    g_free(commands);
}

struct commands *roster_of(struct live *live)
{
    if (!live->commands) {
        live->commands = g_new(struct commands, 1);
        *live->commands = (struct commands){
            .live = live,
            .spool = spool_new(live->services->spools, (size_t)live->order->job.limits.log_bytes),
            .last_id = (live->generation - 1) * COMMAND_IDS_PER_RUN,
            .unsaved = json_object(),
            .saving = alarm_new(live->services->base, save, live->commands),
        };
        live_tie(live, on_cut, live->commands);
    }
    return live->commands;
}

static void keep_ended(struct commands *commands, struct live_command *command)
{
    g_queue_push_head(&commands->ended, command);
    commands->ended_bytes += command->record_bytes;
    while (commands->ended_bytes > ENDED_MAX_BYTES) {
        struct live_command *oldest = g_queue_pop_tail(&commands->ended);
        commands->ended_bytes -= oldest->record_bytes;
        command_release(oldest);
    }
}

void roster_note(struct live_command *command)
{
    struct commands *commands = command->live->commands;
    switch (command->phase) {
    case COMMAND_STARTING:
        g_queue_push_head(&commands->running, command);
        break;
    case COMMAND_RUNNING:
        plan_saving(commands, command);
        break;
    case COMMAND_ENDED:
        g_queue_remove(&commands->running, command);
        plan_saving(commands, command);
        keep_ended(commands, command);
        break;
    case COMMAND_REFUSED:
        g_queue_remove(&commands->running, command);
        command_release(command);
        break;
    }
}

static struct live_command *find_in(const GQueue *list, const char *key, const json_t *value)
{
    for (const GList *link = list->head; link; link = link->next) {
        struct live_command *command = link->data;
        if (command->phase != COMMAND_STARTING &&
            json_equal(json_object_get(command->record, key), value)) {
            return command;
        }
    }
    return NULL;
}

struct live_command *roster_find(struct live *live, json_t *selector, struct error *err)
{
    const struct commands *commands = roster_of(live);
    const char *key = json_object_iter_key(json_object_iter(selector)) ?: "id";
    const json_t *value = json_object_get(selector, key);
    struct live_command *command =
        find_in(&commands->running, key, value) ?: find_in(&commands->ended, key, value);
    if (!command) {
        g_autofree char *text = json_dumps(value, JSON_ENCODE_ANY);
        error_record(err, ERROR_NOT_FOUND, "the sandbox has no recent command with the %s %.300s",
                     key, text ?: "null");
    }
    return command;
}
