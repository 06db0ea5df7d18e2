#include "cli/mcp/content.h"
#include "cli/mcp/tool.h"
#include "cli/member.h"
#include "cli/submission.h"
#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/id.h"
#include "lib/http/media_type.h"

#define JOB_FACTS "id state reason message exit_code signal attempt progress usage"
#define MAX_IMAGES 4
#define PIECE_BYTES (64 * KIB)
#define SILENCE_MS (2 * MINUTE_MS)

static char *output_path(const char *id, const char *path)
{
    g_autofree char *escaped = g_uri_escape_string(path, "/", false);
    return g_strdup_printf("/v1/jobs/%s/outputs/%s", id, escaped);
}

static bool add_log(struct tool_call *call, const char *id, const char *stream, struct error *err)
{
    g_autofree char *path = g_strdup_printf("/v1/jobs/%s/logs?stream=%s", id, stream);
    struct http_client *client =
        api_start(call->api, &(struct http_call){"GET", path, .silence_ms = SILENCE_MS}, err);
    CLEANUP(excerpt_clear) struct excerpt excerpt = {0};
    char piece[PIECE_BYTES];
    for (size_t got = 1; got > 0 && !*call->is_cancelled;) {
        if (!client || !http_client_read(client, piece, sizeof piece, &got, err)) {
            return false;
        }
        excerpt_add(&excerpt, piece, got);
    }
    content_add_excerpt(call->content, stream, &excerpt);
    return true;
}

/* As the job wrote it, since it may have numbers that jansson would round. */
static void add_result(json_t *content, GBytes *job)
{
    struct span span;
    if (member_find_text(job, "result", &span) && !g_str_has_prefix(span.start, "null")) {
        CLEANUP(excerpt_clear) struct excerpt excerpt = {0};
        excerpt_add(&excerpt, span.start, (size_t)(span.end - span.start));
        content_add_excerpt(content, "result", &excerpt);
    }
}

static bool add_images(struct tool_call *call, const struct subject *job, struct error *err)
{
    int64_t room = CONTENT_IMAGES_MAX_BYTES;
    size_t count = 0, index;
    const json_t *output;
    json_array_foreach (json_object_get(job->reply.json, "outputs"), index, output) {
        const char *name = member_text(output, "path");
        int64_t size = member_number(output, "size");
        if (count < MAX_IMAGES && size <= room && g_str_has_prefix(media_type_of(name), "image/")) {
            g_autofree char *path = output_path(job->id, name);
            if (!content_add_image(call->content, call->api, path, name, err)) {
                return false;
            }
            room -= size;
            count++;
        }
    }
    return true;
}

static bool await_and_show(struct tool_call *call, struct subject *job, struct error *err)
{
    if (!subject_wait(call->api, job, clock_boot_ms() + call->arguments.wait_ms, err)) {
        return false;
    }
    json_t *facts = content_pick(job->reply.json, JOB_FACTS);
    content_list(facts, "outputs", json_object_get(job->reply.json, "outputs"), "path size");
    content_add_facts(call->content, facts);
    add_result(call->content, job->reply.text);
    return member_number(job->reply.json, "attempt") == 0 ||
           (add_log(call, job->id, "stdout", err) && add_log(call, job->id, "stderr", err) &&
            add_images(call, job, err));
}

static bool cancel(struct api *api, struct subject *job, struct error *err)
{
    g_autofree char *path = subject_path(job, "/cancel", 0);
    return api_call_patiently(api, "POST", path, NULL, &job->reply, err);
}

static bool run_job(struct tool_call *call, struct error *err)
{
    json_object_set_new(call->document, "id", json_string(id_new().text));
    json_auto_t *checked = submission_check(call->document, TYPING_LOOSE, err);
    if (!checked) {
        return document_name_field(err);
    }
    CLEANUP(subject_clear) struct subject job = {0};
    /* A cancel waits for the submit, so that it finds the job. */
    api_heed(call->api, NULL);
    if (!submission_send(call->api, checked, 0, &job, err)) {
        return false;
    }
    api_heed(call->api, call->is_cancelled);
    bool is_shown = await_and_show(call, &job, err) || error_wrap(err, "job %s", job.id);
    if (*call->is_cancelled) {
        api_heed(call->api, NULL);
        cancel(call->api, &job, &(struct error){0});
    }
    return is_shown;
}

static bool get_job(struct tool_call *call, struct error *err)
{
    CLEANUP(subject_clear) struct subject job = {.id = call->arguments.job};
    return subject_refresh(call->api, &job, 0, err) && await_and_show(call, &job, err);
}

static bool read_job_output(struct tool_call *call, struct error *err)
{
    g_autofree char *path = output_path(call->arguments.job, call->arguments.path);
    return content_add_file(call->content, call->api, path, call->arguments.offset, err);
}

static bool cancel_job(struct tool_call *call, struct error *err)
{
    CLEANUP(subject_clear) struct subject job = {.id = call->arguments.job};
    if (!cancel(call->api, &job, err)) {
        return false;
    }
    content_add_facts(call->content, content_pick(job.reply.json, JOB_FACTS));
    return true;
}

#define FIELD_JOB                                                                               \
    {                                                                                           \
        FIELD(text, arguments, job), .rule = &job_ref_rule, .required = true, .help = "Its id." \
    }

const struct tool job_tools[] = {
    {"run_job", run_job, TOOL_ADDS,
     "Runs one command in a fresh Linux sandbox that is thrown away afterwards. `command` is "
     "required, and starts in /job, where `inputs` are. Files that it leaves in /job/out are its "
     "outputs, and JSON in /job/result.json is its result. There is no network unless `network` "
     "asks for one. Gives its state, stdout, stderr, result, the outputs' names and the first "
     "images among them. If it is still queued or running after `wait`, go on with get_job. For "
     "several commands on the same files, use create_sandbox.",
     TOOL_FIELDS(FIELD_WAIT),
     TOOL_PASSES(&job_table, "command", "template", "user", "env", "secrets", "stdin", "inputs",
                 "limits", "network", "labels")},
    {"get_job", get_job, TOOL_READS, "Waits for a job, and gives what run_job does.",
     TOOL_FIELDS(FIELD_JOB, FIELD_WAIT)},
    {"read_job_output", read_job_output, TOOL_READS,
     "Reads an output file of a finished job: an image whole, and anything else a page at a time.",
     TOOL_FIELDS(FIELD_JOB,
                 {FIELD(text, arguments, path), .rule = &path_rule, .required = true,
                  .help = "As the job's `outputs` list it."},
                 FIELD_OFFSET)},
    {"cancel_job", cancel_job, TOOL_MAY_DESTROY,
     "Cancels a job. One that runs gets SIGTERM, and a few seconds to end.",
     TOOL_FIELDS(FIELD_JOB)},
    {0},
};
