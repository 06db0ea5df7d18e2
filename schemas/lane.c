#include "schemas/lane.h"

#include <string.h>

const struct text_rule lane_name_rule = {
    LANE_NAME_MAX, "A-Za-z0-9", "A-Za-z0-9_-",
    .shape = "a lane's name: letters, digits, _ and -, starting with a letter or a digit"};

static const struct field lane_fields[] = {
    {FIELD(command, job_lane, command), .required = true,
     .help = "A list is executed as it is; text goes to /bin/sh -c."},
    {FIELD(map, job_lane, env), .rule = &variable_rule, .item = &argument_field, .max = 4096,
     .help = "Variables of this lane alone, over the job's."},
    {FIELD(list, job_lane, secrets), .item = &secret_name_field, .max = SECRETS_PER_LIST,
     .sparse = true, .help = "Secrets to set as variables of this lane alone."},
    {FIELD_AS("stdin", content, job_lane, standard_input), .help = "What its command reads."},
    {0},
};
static const struct table lane_table = {lane_fields, sizeof(struct job_lane), NULL};
const struct field lane_field = {.type = &field_object, .table = &lane_table, .title = "Lane"};

struct job_lane job_lane(json_t *value)
{
    return (struct job_lane){json_object_get(value, "command"), json_object_get(value, "env"),
                             json_object_get(value, "secrets"), json_object_get(value, "stdin")};
}

static bool refuse(const char *field, const char *why, struct error *err)
{
    error_record(err, ERROR_INVALID, "%s", why);
    return error_in_field(err, "%s", field);
}

static bool is_lanes_own(const char *path)
{
    g_autofree char *top = g_strndup(path, strcspn(path, "/"));
    return g_str_equal(top, "out") || g_str_equal(top, "result.json");
}

static bool check_members(const struct job *job, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach (job->inputs, name, value) {
        if (is_lanes_own(name)) {
            refuse(name, "cannot be an input, since each lane has its own", err);
            return error_in_field(err, "inputs");
        }
    }
    json_object_foreach (job->lanes, name, value) {
        struct job_lane lane = job_lane(value);
        if (!secrets_check_apart(lane.secrets, lane.env, err) ||
            !secrets_check_apart(lane.secrets, job->env, err)) {
            return error_in_field(err, "lanes.%s", name);
        }
        if (!secrets_check_apart(job->secrets, lane.env, err)) {
            g_autofree char *why = g_strdup_printf("has a name that is also in lanes.%s.env", name);
            return refuse("secrets", why, err);
        }
    }
    return true;
}

bool lanes_check(const struct job *job, struct error *err)
{
    if (!job->lanes) {
        return job->command || refuse("command", "is required", err);
    }
    if (json_object_size(job->lanes) == 0) {
        return refuse("lanes", "is empty", err);
    }
    if (job->command) {
        return refuse("lanes", "cannot be given together with command", err);
    }
    if (g_strcmp0(job->user, "root") == 0) {
        return refuse("user", "cannot be root with lanes, since root could reach into each", err);
    }
    if (job->save_layer) {
        return refuse("save_layer", "cannot be given together with lanes", err);
    }
    if (job->standard_input.blob || json_string_length(job->standard_input.text) > 0) {
        return refuse("stdin", "cannot be shared by lanes; give it to one, or use an input", err);
    }
    return check_members(job, err);
}
