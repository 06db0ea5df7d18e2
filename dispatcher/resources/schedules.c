#include "dispatcher/resources/resources.h"
#include "schemas/result.h"
#include "schemas/schedule.h"

static const struct field parameters[] = {
    {PARAMETER("id", text), .rule = &schedule_name_rule, .help = "The schedule's name."},
    {PARAMETER("at", time), .help = "The tick to run, which runs once only. By default, now."},
    {0},
};

static const struct field order = {SHAPE_OF("Schedule", schedule_table)};
static const struct field change = {SHAPE("ScheduleChange", named_by_path), .item = &order};

static const char *const outcomes[] = {"fired", "manual", "skipped", "missed", "refused", NULL};

static const struct field tick_fields[] = {
    {ALWAYS("outcome", choice), .choices = outcomes, .help = "What became of it."},
    {ALWAYS("scheduled_at", time), .help = "The first of the ticks that share this entry."},
    {NULLABLE("last_scheduled_at", time), .help = "The last of them."},
    {NULLABLE("count", count), .help = "How many they are, unless over 1,000 passed at once."},
    {NULLABLE("message", text), .help = "Why it did not fire."},
    {NULLABLE("id", text), .help = "The job or pipeline that it made."},
    {NULLABLE("state", choice), JOB_STATE, .help = "That run's, until it expires."},
    {NULLABLE("reason", choice), FAILURE_REASON, .help = "Why that run failed."},
    {NULLABLE("kind", text), .help = "What that run is, until it expires: job or pipeline."},
    {0},
};
const struct field tick_shape = {SHAPE("Tick", tick_fields)};

static const struct field summary_fields[] = {
    {ALWAYS("paused", flag), .help = "It fires nothing."},
    {NULLABLE("next_at", time), .help = "Its next tick."},
    {NULLABLE("waiting_since", time), .help = "The tick that waits for an earlier run."},
    {NULLABLE("problem", text), .help = "What keeps it from firing."},
    {NULLABLE("last", shape), .item = &tick_shape, .help = "The newest entry of its history."},
    {NEVER("job")},
    {NEVER("pipeline")},
    {0},
};
static const struct field stored = {WRITTEN(NULL, schedule_table)};
static const struct field summary = {SHAPE("ScheduleSummary", summary_fields), .item = &stored};

static const char *const changes[] = {"created", "updated", "unchanged", NULL};

static const struct field status_fields[] = {
    {ALWAYS("next", list), .item = &any_time, .help = "Its next five ticks."},
    {ALWAYS("history", list), .item = &tick_shape, .help = "The last 100 entries, newest first."},
    {SOMETIMES("job", shape), .item = &job_shape, .help = "Not shown to a `read` key."},
    {SOMETIMES("pipeline", shape), .item = &pipeline_shape, .help = "Nor is this."},
    {SOMETIMES("change", choice), .choices = changes, .help = "What this request did to it."},
    {0},
};
static const struct field status = {SHAPE("ScheduleStatus", status_fields), .item = &summary};

static const struct field page_fields[] = {
    {ALWAYS("schedules", list), .item = &summary, .help = "By name."},
    {NEXT_PAGE},
    {0},
};
static const struct field page = {SHAPE("SchedulePage", page_fields)};

static const struct field runs[] = {{FORM(result_shape)}, {FORM(pipeline_result_shape)}, {0}};
static const struct field run = {EITHER("Run", runs)};

static const struct route routes[] = {
    {"GET", "/v1/schedules", SCOPE_READ, schedules_show, "listSchedules", "List schedules",
     .parameters = {"cursor"}, .gives = &page},
    {"POST", "/v1/schedules", SCOPE_SUBMIT, schedules_store, "createSchedule", "Make a schedule",
     .takes = &order, .gives = &status, .statuses = {201, 409, 429}, .kind = CATALOG_SCHEDULE},
    {"GET", "/v1/schedules/{id}", SCOPE_READ, schedules_show, "getSchedule",
     "Show a schedule with its history", .gives = &status},
    {"PUT", "/v1/schedules/{id}", SCOPE_SUBMIT, schedules_store, "applySchedule",
     "Make or replace a schedule", .takes = &change, .gives = &status, .statuses = {201, 200, 429},
     .kind = CATALOG_SCHEDULE},
    {"DELETE", "/v1/schedules/{id}", SCOPE_SUBMIT, entries_delete, "deleteSchedule",
     "Delete a schedule", .gives = &deletion_shape, .kind = CATALOG_SCHEDULE},
    {"POST", "/v1/schedules/{id}/pause", SCOPE_SUBMIT, schedules_pause, "pauseSchedule",
     "Stop a schedule from firing", .gives = &status, .kind = CATALOG_SCHEDULE},
    {"POST", "/v1/schedules/{id}/resume", SCOPE_SUBMIT, schedules_pause, "resumeSchedule",
     "Let a schedule fire again", .gives = &status, .kind = CATALOG_SCHEDULE},
    {"POST", "/v1/schedules/{id}/run", SCOPE_SUBMIT, schedules_run, "runSchedule",
     "Run a tick by hand", .parameters = {"at", "wait"}, TRACED, .gives = &run,
     .statuses = {201, 200, 409, 429}, .kind = CATALOG_SCHEDULE},
    {0},
};

const struct resource schedule_resource = {"schedules", "Jobs and pipelines that run by the clock.",
                                           routes, parameters};
