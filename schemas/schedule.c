#include "schemas/schedule.h"

#include <inttypes.h>

const struct text_rule schedule_name_rule = {
    64, "A-Za-z0-9", "A-Za-z0-9._-",
    .shape = "a schedule's name: letters, digits and . _ -, starting with a letter or a digit"};
static const struct text_rule cron_rule = {.longest = CRON_MAX_BYTES};
static const struct text_rule zone_rule = {.longest = CRON_ZONE_MAX_BYTES};

static bool refuse_own(const char *field, struct error *err)
{
    error_record(err, ERROR_INVALID, "cannot be given, since each tick has its own");
    return error_in_field(err, "%s", field);
}

static bool read_job(const struct field *field, json_t *value, enum typing typing, void *slot,
                     struct error *err)
{
    (void)field;
    const struct job *job = *(struct job **)slot = job_read(value, typing, err);
    return job && (!job->id || refuse_own("id", err)) &&
           (!job->run_at_ms || refuse_own("run_at", err));
}

static bool read_pipeline(const struct field *field, json_t *value, enum typing typing, void *slot,
                          struct error *err)
{
    (void)field;
    const struct pipeline *pipeline = *(struct pipeline **)slot = pipeline_read(value, typing, err);
    return pipeline && (!pipeline->id || refuse_own("id", err));
}

/* The slot points to a job or a pipeline, and the first member of each is its document. */
static json_t *write_work(const struct field *field, const void *slot)
{
    (void)field;
    json_t *const *document = *(void *const *)slot;
    return document ? json_incref(*document) : NULL;
}

static json_t *describe_work(const struct field *field)
{
    return field_describe(field->item);
}

static const struct field_type field_job = {read_job, write_work, describe_work, NULL};
static const struct field_type field_pipeline = {read_pipeline, write_work, describe_work, NULL};

static const char *const overlaps[] = {"skip", "allow", "queue", "replace", NULL};
static const char *const catch_ups[] = {"latest", "all", "none", NULL};

static const struct field schedule_fields[] = {
    {FIELD(text, schedule, name), .rule = &schedule_name_rule, .required = true,
     .help = "Starts the id of each of its runs."},
    {FIELD(text, schedule, cron), .rule = &cron_rule, .required = true,
     .help = "Five fields as in a crontab, a word such as @daily, or \"@every 30s\"."},
    {FIELD(text, schedule, timezone), .rule = &zone_rule, .fallback_text = "UTC",
     .help = "The IANA time zone whose clocks it follows."},
    {FIELD(choice, schedule, overlap), .choices = overlaps,
     .help = "What a tick does while an earlier run is unfinished."},
    {FIELD(choice, schedule, catch_up), .choices = catch_ups,
     .help = "Which of the ticks that could not fire in time still do."},
    {FIELD(flag, schedule, paused), .help = "Fire nothing. If left out, it stays as it is."},
    {FIELD(job, schedule, job), .item = &job_shape, .help = "What each tick submits."},
    {FIELD(pipeline, schedule, pipeline), .item = &pipeline_shape,
     .help = "The same, in place of `job`."},
    {0},
};

static bool check_schedule(const void *object, struct error *err)
{
    const struct schedule *schedule = object;
    if (!schedule->job == !schedule->pipeline) {
        error_record(err, ERROR_INVALID, "%s",
                     schedule->job ? "cannot be given together with pipeline"
                                   : "is required, or else pipeline");
        return error_in_field(err, "job");
    }
    if (!cron_parse(schedule->cron, &(struct cron){0}, err)) {
        return error_in_field(err, "cron");
    }
    g_autoptr(GTimeZone) zone = cron_zone_open(schedule->timezone, err);
    return zone || error_in_field(err, "timezone");
}

const struct table schedule_table = {schedule_fields, sizeof(struct schedule), check_schedule};

bool schedule_read(struct schedule *schedule, json_t *document, enum typing typing,
                   struct error *err)
{
    schedule->document = json_incref(document);
    return table_read(&schedule_table, document, typing, schedule, err);
}

void schedule_clear(struct schedule *schedule)
{
    job_drop(&schedule->job);
    pipeline_drop(&schedule->pipeline);
    json_decref(schedule->document);
    *schedule = (struct schedule){0};
}

json_t *schedule_write(const struct schedule *schedule)
{
    return table_write(&schedule_table, schedule, json_object());
}

static void add_to_map(json_t *document, const char *map, const char *key, const char *value)
{
    if (!json_is_object(json_object_get(document, map))) {
        json_object_set_new(document, map, json_object());
    }
    json_object_set_new(json_object_get(document, map), key, json_string(value));
}

json_t *schedule_run(const struct schedule *schedule, int64_t tick_ms)
{
    json_t *run =
        json_deep_copy(schedule->job ? schedule->job->document : schedule->pipeline->document);
    const char *variables = schedule->job ? "env" : "params";
    /* lua/schedules.lua finds a tick's run by this id. Only a run by hand has milliseconds. */
    json_object_set_new(run, "id",
                        tick_ms % SECOND_MS == 0
                            ? json_sprintf("%s-%" PRId64, schedule->name, tick_ms / SECOND_MS)
                            : json_sprintf("%s-%" PRId64 ".%03" PRId64, schedule->name,
                                           tick_ms / SECOND_MS, tick_ms % SECOND_MS));
    add_to_map(run, variables, "MAYFLY_SCHEDULE", schedule->name);
    add_to_map(run, variables, "MAYFLY_SCHEDULED_AT", cron_format(tick_ms).text);
    add_to_map(run, "labels", "schedule", schedule->name);
    return run;
}
