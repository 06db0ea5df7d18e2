/* JSON, YAML and msgpack, and the tables that are read from them. */
#include <string.h>

#include "cli/member.h"
#include "schemas/project.h"
#include "schemas/result.h"
#include "schemas/schedule.h"
#include "schemas/template.h"
#include "tests/fuzz/fuzz.h"

static size_t depth_of(json_t *value)
{
    size_t deepest = 0;
    for (size_t i = 0; i < json_array_size(value); i++) {
        size_t depth = depth_of(json_array_get(value, i));
        deepest = MAX(deepest, depth);
    }
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
        size_t depth = depth_of(json_object_iter_value(at));
        deepest = MAX(deepest, depth);
    }
    return deepest + 1;
}

/* What any reader gives can be written as JSON, and survives msgpack. */
static void check_tree(json_t *tree, const struct error *err)
{
    if (!tree) {
        fuzz_check_error(err);
        return;
    }
    AUTO_FREE char *text = json_dumps(tree, JSON_ENCODE_ANY);
    REQUIRE(text);
    g_autoptr(GBytes) packed = document_to_msgpack(tree);
    json_auto_t *again = document_from_msgpack(g_bytes_get_data(packed, NULL),
                                               g_bytes_get_size(packed), &(struct error){0});
    REQUIRE(json_equal(tree, again) || depth_of(tree) >= DOCUMENT_MAX_DEPTH);
}

void fuzz_json(struct cursor in)
{
    struct error err;
    json_auto_t *tree = document_from_json((const char *)in.next, in.left, &err);
    check_tree(tree, &err);
}

void fuzz_msgpack(struct cursor in)
{
    struct error err;
    json_auto_t *tree = document_from_msgpack(in.next, in.left, &err);
    check_tree(tree, &err);
}

void fuzz_yaml(struct cursor in)
{
    struct error err;
    json_auto_t *tree = document_from_yaml((const char *)in.next, in.left, &err);
    check_tree(tree, &err);
    REQUIRE(depth_of(tree) <= DOCUMENT_MAX_DEPTH);
    size_t line = document_find_line((const char *)in.next, in.left, "a[1].b");
    REQUIRE(line >= 1 && line <= in.left + 1);
}

/* Reads a document, and returns its canonical form as a new reference. */
typedef json_t *canonizer(json_t *document, enum typing typing, struct error *err);

/* The canonical form is read strictly, and is its own canonical form. */
static void check_canonical(struct cursor in, canonizer *canonize)
{
    struct error err;
    json_t *parsed = document_from_json((const char *)in.next, in.left, &err);
    enum typing typing = parsed ? TYPING_STRICT : TYPING_LOOSE;
    json_auto_t *document = parsed ?: document_from_yaml((const char *)in.next, in.left, &err);
    json_auto_t *once = document ? canonize(document, typing, &err) : NULL;
    if (!once) {
        fuzz_check_error(&err);
        return;
    }
    json_auto_t *copy = json_deep_copy(once);
    json_auto_t *twice = canonize(copy, TYPING_STRICT, &err);
    REQUIRE(json_equal(once, twice));
}

static json_t *canonize_job(json_t *document, enum typing typing, struct error *err)
{
    CLEANUP(job_drop) struct job *job = job_read(document, typing, err);
    g_autoptr(GBytes) packed = job ? job_pack(job, err) : NULL;
    if (!packed) {
        return NULL;
    }
    CLEANUP(job_drop)
    struct job *again = job_unpack(g_bytes_get_data(packed, NULL), g_bytes_get_size(packed), err);
    REQUIRE(again);
    g_autoptr(GBytes) repacked = job_pack(again, err);
    REQUIRE(repacked && g_bytes_equal(packed, repacked));
    REQUIRE(network_check_within(&job->network, &again->network, err));
    return job_write(job);
}

void fuzz_job(struct cursor in)
{
    check_canonical(in, canonize_job);
}

/* Each step comes after all that it needs. */
static void check_order(const struct pipeline *pipeline)
{
    for (const struct step *step = pipeline->steps; step < pipeline->steps + pipeline->step_count;
         step++) {
        json_auto_t *needs = step_needs(step);
        for (size_t i = 0; i < json_array_size(needs); i++) {
            const struct step *needed =
                pipeline_find(pipeline, json_string_value(json_array_get(needs, i)));
            REQUIRE(needed && needed < step);
        }
    }
}

/* What a client sends means what its file did. */
static json_t *canonize_pipeline(json_t *document, enum typing typing, struct error *err)
{
    CLEANUP(pipeline_drop) struct pipeline *pipeline = pipeline_read(document, typing, err);
    if (!pipeline) {
        return NULL;
    }
    check_order(pipeline);
    json_auto_t *given = pipeline_write_given(pipeline);
    json_auto_t *sent = json_deep_copy(given);
    CLEANUP(pipeline_drop) struct pipeline *received = pipeline_read(sent, TYPING_STRICT, err);
    REQUIRE(received);
    json_auto_t *meant = pipeline_write(pipeline);
    json_t *understood = pipeline_write(received);
    REQUIRE(json_equal(meant, understood));
    return understood;
}

void fuzz_pipeline(struct cursor in)
{
    check_canonical(in, canonize_pipeline);
}

/* A schedule that is accepted has runs that can be read. */
static json_t *canonize_schedule(json_t *document, enum typing typing, struct error *err)
{
    CLEANUP(schedule_clear) struct schedule schedule = {0};
    if (!schedule_read(&schedule, document, typing, err)) {
        return NULL;
    }
    json_auto_t *run = schedule_run(&schedule, 1800000000000);
    json_auto_t *read = (schedule.job ? canonize_job : canonize_pipeline)(run, TYPING_STRICT, err);
    REQUIRE(read);
    return schedule_write(&schedule);
}

void fuzz_schedule(struct cursor in)
{
    check_canonical(in, canonize_schedule);
}

static json_t *canonize_project(json_t *document, enum typing typing, struct error *err)
{
    CLEANUP(project_drop) struct project *project = project_read(document, typing, err);
    for (size_t i = 0; project && i < json_array_size(project->warm); i++) {
        REQUIRE(project_warm_pool(project, i).template);
    }
    return project ? project_write(project) : NULL;
}

void fuzz_project(struct cursor in)
{
    check_canonical(in, canonize_project);
}

static json_t *canonize_manifest(json_t *document, enum typing typing, struct error *err)
{
    (void)typing;
    CLEANUP(manifest_drop) struct manifest *manifest = manifest_read(document, err);
    for (size_t i = 0; manifest && i < json_array_size(manifest->layers); i++) {
        REQUIRE(strlen(digest_in(manifest_layer(manifest, i).blob)) == 64);
    }
    return manifest ? manifest_write(manifest) : NULL;
}

void fuzz_manifest(struct cursor in)
{
    check_canonical(in, canonize_manifest);
}

/* The input is JSON, which is easier to mutate than the msgpack that an outcome is stored as. */
void fuzz_outcome(struct cursor in)
{
    struct error err;
    json_auto_t *tree = document_from_json((const char *)in.next, in.left, &err);
    g_autoptr(GBytes) stored = tree ? document_to_msgpack(tree) : g_bytes_new(in.next, in.left);
    struct outcome outcome = {0};
    json_auto_t *document =
        outcome_unpack(g_bytes_get_data(stored, NULL), g_bytes_get_size(stored), &outcome, &err);
    if (!document) {
        fuzz_check_error(&err);
        return;
    }
    outcome_find_output(&outcome, "b", &(struct output){0}, &(int64_t){0});
    struct result result = {.summary = {.id = "j", .queue = "q"}, .outcome = outcome};
    g_autoptr(GString) shown = result_format(&result, NULL);
    REQUIRE(g_utf8_validate_len(shown->str, shown->len, NULL));
    g_autoptr(GBytes) once = outcome_pack(&outcome);
    struct outcome again = {0};
    json_auto_t *second =
        outcome_unpack(g_bytes_get_data(once, NULL), g_bytes_get_size(once), &again, &err);
    REQUIRE(second);
    g_autoptr(GBytes) twice = outcome_pack(&again);
    REQUIRE(g_bytes_equal(once, twice));
}

/* A job chooses its result.json and its logs' bytes, and they end up inside the API's JSON. */
void fuzz_result_value(struct cursor in)
{
    struct error err;
    g_autofree char *value = result_check_value((const char *)in.next, in.left, &err);
    if (!value) {
        fuzz_check_error(&err);
    }
    struct result result = {
        .summary = {.id = "j", .state = JOB_SUCCEEDED, .queue = "default", .finished_ms = 1},
        .outcome = {.value = value},
        .tails = {{(const char *)in.next, MIN(in.left, RESULT_TAIL_BYTES)}, {"", 0}},
    };
    g_autoptr(GBytes) text = g_string_free_to_bytes(result_format(&result, NULL));
    size_t size;
    const char *start = g_bytes_get_data(text, &size);
    REQUIRE(g_utf8_validate_len(start, size, NULL) && !memchr(start, '\n', size));

    /* The client finds the value again, whatever it holds, and the rest is what was meant. */
    struct span found;
    REQUIRE(member_find_text(text, "result", &found));
    g_autofree char *spelled = g_strndup(found.start, (size_t)(found.end - found.start));
    g_autofree char *meant = g_strdup(value ?: "null");
    REQUIRE(g_str_equal(g_strstrip(spelled), g_strstrip(meant)));
    g_autofree char *rest =
        g_strdup_printf("%.*s0%s", (int)(found.start - start), start, found.end);
    json_auto_t *tree = json_loads(rest, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);
    REQUIRE(g_str_equal(member_text(tree, "state"), "succeeded"));
}

/* The client's search for a member agrees with a real parser, where that takes the text. */
void fuzz_reply(struct cursor in)
{
    g_autoptr(GBytes) text = g_bytes_new_static(in.next, in.left);
    struct span found;
    bool is_found = member_find_text(text, "result", &found);
    json_auto_t *tree = document_load_json((const char *)in.next, in.left, JSON_REJECT_DUPLICATES,
                                           &(struct error){0});
    if (is_found && json_is_object(tree)) {
        json_auto_t *value = json_loadb(found.start, (size_t)(found.end - found.start),
                                        JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
        REQUIRE(json_equal(value, json_object_get(tree, "result")));
    }
}

/* So does its short cut through a line of a command's output. */
void fuzz_reply_line(struct cursor in)
{
    const char *text = (const char *)in.next;
    json_auto_t *quick = member_parse_line((struct span){text, text + in.left});
    json_auto_t *tree = json_loadb(text, in.left, JSON_ALLOW_NUL, NULL);
    REQUIRE(!tree || json_equal(quick, tree));
}
