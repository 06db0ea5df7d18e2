#include "worker/live/record.h"

#include <string.h>

#include "lib/base/clock.h"

/* A sandbox keeps hundreds of records, so each holds only this much of an order. */
#define COMMAND_MAX_BYTES 4096
#define ENV_MAX_BYTES 2048

/* What each word or variable counts for, beside its text; and a record, beside those. */
#define ITEM_BYTES 16
#define RECORD_BYTES 1024

/* As much of the string as there is room for, which it then uses up. */
static json_t *abridge_text(const json_t *string, size_t *room)
{
    const char *text = json_string_value(string);
    const char *end = NULL;
    g_utf8_validate(text, (gssize)MIN(json_string_length(string), *room), &end);
    *room -= MIN(*room, json_string_length(string) + ITEM_BYTES);
    return json_stringn(text, (size_t)(end - text));
}

static json_t *abridge_command(const json_t *command)
{
    size_t room = COMMAND_MAX_BYTES;
    if (json_is_string(command)) {
        return abridge_text(command, &room);
    }
    json_t *words = json_array();
    for (size_t i = 0; i < json_array_size(command) && room > 0; i++) {
        json_array_append_new(words, abridge_text(json_array_get(command, i), &room));
    }
    return words;
}

static json_t *abridge_env(json_t *env)
{
    size_t room = ENV_MAX_BYTES;
    json_t *kept = json_object();
    const char *name;
    json_t *value;
    json_object_foreach (env, name, value) {
        if (strlen(name) < room) {
            room -= strlen(name);
            json_object_set_new(kept, name, abridge_text(value, &room));
        }
    }
    return kept;
}

json_t *record_new(const struct command_order *order, const char *user, const char *workdir)
{
    json_t *command = abridge_command(order->command);
    json_t *env = abridge_env(order->env);
    bool is_whole =
        json_equal(command, order->command) && (!order->env || json_equal(env, order->env));
    return json_pack("{sn sn ss? so so sb ss? ss? sb ss sn sn sn sn sn}", "id", "pid", "tag",
                     order->tag, "command", command, "env", env, "abridged", !is_whole, "workdir",
                     workdir, "user", user, "terminal", order->terminal.is_given, "state",
                     "running", "exit_code", "signal", "reason", "started_at", "finished_at");
}

static void stamp(json_t *record, const char *key)
{
    json_object_set_new(record, key, json_string(clock_format(clock_wall_ms()).text));
}

void record_start(json_t *record, int64_t id, int pid)
{
    json_object_set_new(record, "id", json_integer(id));
    json_object_set_new(record, "pid", json_integer(pid));
    stamp(record, "started_at");
}

void record_end(json_t *record, const char *reason, int code, int signal)
{
    json_object_set_new(record, "state", json_string("ended"));
    json_object_set_new(record, "reason", json_string(reason));
    json_object_set_new(record, signal ? "signal" : "exit_code", json_integer(signal ?: code));
    stamp(record, "finished_at");
}

void record_lose(json_t *record)
{
    json_object_set_new(record, "state", json_string("lost"));
    stamp(record, "finished_at");
}

size_t record_weigh(const json_t *record)
{
    return RECORD_BYTES + 4 * json_dumpb(record, NULL, 0, JSON_COMPACT);
}
