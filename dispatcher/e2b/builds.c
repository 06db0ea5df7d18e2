/* A build is announced, is started with its recipe, and is then asked about until it has ended. */
#include "state/builds.h"

#include "dispatcher/e2b/builder.h"
#include "dispatcher/e2b/journal.h"
#include "dispatcher/e2b/routes.h"
#include "dispatcher/e2b/template_names.h"

#define WISH_MAX_BYTES (16 * KIB)
#define LONGEST_WAIT_MS (6 * HOUR_MS) /* for the client's uploads */
#define LINES_PER_PAGE 100

struct wish {
    const char *name;
    json_t *tags;
    int64_t cores, memory_mib, disk_mib;
};

static const struct field wish_fields[] = {
    {FIELD(text, wish, name), .rule = &tagged_name_rule, .required = true},
    {FIELD(list, wish, tags), .item = &tag_field, .max = TAGS_PER_REQUEST},
    {FIELD_AS("cpuCount", count, wish, cores), .min = 1, .max = 1024},
    {FIELD_AS("memoryMB", count, wish, memory_mib), .min = 8, .max = 16 * TIB / MIB},
    {FIELD_AS("minFreeDiskMb", count, wish, disk_mib), .max = 8 * TIB / MIB},
    {0},
};
static const struct table wish_table = {wish_fields, sizeof(struct wish), NULL};

/* As builder_start() takes it. */
static json_t *read_wish(const struct call *call, json_t *document, struct error *err)
{
    struct wish wish = {0};
    if (!table_read_known(&wish_table, document, &wish, err)) {
        return NULL;
    }
    struct limits limits = {wish.cores * 1000, wish.memory_mib * MIB,
                            .disk_bytes = wish.disk_mib * MIB > GIB ? wish.disk_mib * MIB : 0};
    g_auto(GStrv) parts = tagged_name_split(wish.name);
    if (!tagged_name_check_own(parts[0], err) ||
        !limits_check_within(&limits, &call->policy->limits.most, err)) {
        return NULL;
    }
    json_t *tags = json_pack("[s*]", parts[1] ?: json_array_size(wish.tags) ? NULL : DEFAULT_TAG);
    json_array_extend(tags, wish.tags);
    return json_pack("{ss so so}", "name", parts[0], "tags", tags, "limits",
                     field_some_limits.write(NULL, &limits) ?: json_object());
}

static void on_announced(void *context, json_t *note, const struct error *err)
{
    (void)note;
    struct call *call = context;
    json_auto_t *wish = g_steal_pointer(&call->answer);
    json_t *name = json_object_get(wish, "name");
    if (err) {
        call_fail(call, err);
        return;
    }
    call->status = 202;
    call_reply(call, json_pack("{sO ss sb s[O] s[O] sO}", "templateID", name, "buildID", call->part,
                               "public", false, "names", name, "aliases", name, "tags",
                               json_object_get(wish, "tags")));
}

static void on_wish(struct call *call, json_t *document)
{
    struct error err;
    call->answer = read_wish(call, document, &err);
    if (!call->answer) {
        call_fail_at_field(call, err);
        return;
    }
    call->part = g_uuid_string_random();
    struct build_change change = {call->project, call->part,      BUILD_UNKNOWN,
                                  BUILD_WAITING, LONGEST_WAIT_MS, .note = call->answer};
    state_build_change(call->services->state, &change, on_announced, call);
}

void e2b_builds_announce(struct call *call)
{
    call_read_json(call, WISH_MAX_BYTES, on_wish);
}

static void clear_recipe(void *work)
{
    recipe_drop(work);
}

static void on_started(void *context, json_t *wish, const struct error *err)
{
    struct call *call = context;
    if (err) {
        call_fail(call, err);
        return;
    }
    builder_start(call->services, call->policy, call->part,
                  g_steal_pointer((struct recipe **)call->work), wish);
    call->status = 202;
    call_reply(call, json_object());
}

static bool read_recipe(struct call *call, json_t *document, struct error *err)
{
    return (*(struct recipe **)call->work = recipe_read(document, err)) != NULL;
}

static void start(struct call *call)
{
    struct build_change change = {call->project, call->part, BUILD_WAITING, BUILD_BUILDING,
                                  .lease_ms = journal_lease_ms(call->services)};
    state_build_change(call->services->state, &change, on_started, call);
}

void e2b_builds_start(struct call *call)
{
    call_start_work(call, sizeof(struct recipe *), clear_recipe);
    call_parse_json(call, RECIPE_MAX_BYTES, read_recipe, start);
}

static json_t *reason_of(const struct build_record *record)
{
    if (record->has_lapsed) {
        return json_pack("{ss}", "message",
                         "its dispatcher was lost, or it was never started; build it again, which "
                         "skips the steps that were done");
    }
    return record->status == BUILD_ERROR ? json_incref(record->note) : NULL;
}

static void on_record(void *context, const struct build_record *record, const struct error *err)
{
    struct call *call = context;
    if (err) {
        call_fail(call, err);
        return;
    }
    json_t *texts = json_array();
    for (size_t i = 0; i < json_array_size(record->lines); i++) {
        json_array_append(texts, json_object_get(json_array_get(record->lines, i), "message"));
    }
    call_reply(call, json_pack("{ss ss ss so sO so*}", "templateID", call->id, "buildID",
                               call->part, "status", build_status_names[record->status], "logs",
                               texts, "logEntries", record->lines, "reason", reason_of(record)));
}

void e2b_builds_status(struct call *call)
{
    struct build_query query = {call->project, call->part, .most_lines = LINES_PER_PAGE};
    struct error err;
    if (call_number(call, "logsOffset", 0, INT32_MAX, &query.first_line, &err) &&
        call_number(call, "limit", 1, LINES_PER_PAGE, &query.most_lines, &err)) {
        state_build_find(call->services->state, query, on_record, call);
    } else {
        call_fail(call, &err);
    }
}
