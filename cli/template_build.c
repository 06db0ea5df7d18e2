/* Carries out a build's plan, through the API. */
#include <fcntl.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/input_file.h"
#include "cli/member.h"
#include "cli/relay.h"
#include "cli/submission.h"
#include "cli/template_client.h"
#include "cli/template_files.h"
#include "lib/base/cleanup.h"
#include "lib/base/id.h"
#include "schemas/build_plan.h"

#define QUICK_JOB_MS 150

struct build {
    struct api *api;
    const struct build_options *options;
    const struct dockerignore *ignore;
    json_t *template; /* so far; NULL before FROM */
};

static const char *parent_of(const struct build *build)
{
    return json_string_value(json_object_get(build->template, "id"));
}

static bool advance(struct build *build, json_t *template)
{
    json_decref(build->template);
    build->template = template;
    return template != NULL;
}

static bool start_from(struct build *build, const char *from, struct error *err)
{
    if (g_str_equal(from, "scratch")) {
        return advance(build, template_make_empty(build->api, err));
    }
    if (!digest_in(from) && strpbrk(from, ":/@")) {
        g_autofree char *image = g_strconcat("docker://", from, NULL);
        return advance(build, template_import(build->api, image, build->options->import, err));
    }
    return advance(build, template_find(build->api, from, err)) ||
           (err->kind == ERROR_NOT_FOUND && !digest_in(from) &&
            error_set(err, ERROR_NOT_FOUND,
                      "there is no template \"%s\"; for a registry's image, write %s:latest", from,
                      from));
}

static bool explain_failure(const json_t *job, const json_t *result, const struct build_step *step,
                            struct error *err)
{
    bool lacked_network = step->may_use_network && !json_object_get(job, "network") &&
                          g_str_equal(member_text(result, "reason"), "exit");
    return error_set(err, ERROR_INVALID, "%s %s: %s%s", step->instruction->name,
                     member_text(result, "state"), member_text(result, "message"),
                     lacked_network ? " (it had no network: see --network)" : "");
}

/*
 * These go into the step's key, as limits do not: `apt-get update` succeeds with no network, and
 * its layer must not stand in for one that had it.
 */
static void grant_access(const struct build *build, struct build_step *step)
{
    const json_t *fields = build->options->job_fields;
    json_object_update_new(
        step->job, json_pack("{sO* sO*}", "secrets", json_object_get(fields, "secrets"), "network",
                             step->may_use_network ? json_object_get(fields, "network") : NULL));
}

static json_t *describe_job(const struct build *build, const struct build_step *step,
                            struct error *err)
{
    const json_t *fields = build->options->job_fields;
    json_auto_t *job = json_deep_copy(step->job);
    json_object_update_new(job, json_pack("{ss+ ss so sO*}", "id", "build-", id_new().text,
                                          "template", parent_of(build), "limits",
                                          json_deep_copy(json_object_get(fields, "limits")),
                                          "queue", json_object_get(fields, "queue")));
    json_t *checked = submission_check(job, TYPING_LOOSE, err);
    if (!checked) {
        document_name_field(err);
    }
    return checked;
}

/* Returns the blob of its layer. */
static json_t *run_job(const struct build *build, const struct build_step *step, struct error *err)
{
    json_auto_t *job = describe_job(build, step, err);
    CLEANUP(subject_clear) struct subject subject = {0};
    CLEANUP(interrupt_drop)
    struct interrupt *interrupt = job ? interrupt_new(member_text(job, "id"), err) : NULL;
    if (!interrupt || !submission_send(build->api, job, QUICK_JOB_MS, &subject, err)) {
        return NULL;
    }
    interrupt_arm(interrupt, build->api);
    struct relay relay = {.attempt = 1, .follow = true, .onwards = true, .interrupt = interrupt};
    if (!relay_logs(build->api, &subject, relay, err) ||
        !subject_wait(build->api, &subject, DEADLINE_NONE, err)) {
        return NULL;
    }
    if (interrupt_settle(interrupt)) {
        error_record(err, ERROR_INVALID, "interrupted");
        return NULL;
    }
    json_t *layer = json_object_get(subject.reply.json, "layer");
    return layer || explain_failure(job, subject.reply.json, step, err) ? json_incref(layer) : NULL;
}

static bool gather_files(const struct build *build, struct build_step *step, int fd,
                         struct error *err)
{
    struct copied_files files = {.fd = fd};
    bool is_gathered = fd >= 0 && copied_files_gather(&files, build->options->folder, build->ignore,
                                                      step->sources, err);
    g_autofree char *lone_file = files.lone_file;
    g_autofree char *blob = g_strconcat(DIGEST_PREFIX, files.digest.text, NULL);
    return is_gathered &&
           build_step_give_files(step, (struct build_files){blob, files.matches, lone_file, NULL},
                                 err);
}

static bool add_layer(const struct build *build, struct build_step *step, int files,
                      struct error *err)
{
    json_auto_t *uploaded = step->sources ? template_upload(build->api, files, "files", err) : NULL;
    json_t *layer = uploaded || !step->sources ? run_job(build, step, err) : NULL;
    return layer && json_object_set_new(step->order, "layers", json_pack("[o]", layer)) == 0;
}

static bool take_step(struct build *build, struct build_step *step, struct error *err)
{
    AUTO_CLOSE int files = step->sources ? template_scratch_file(err) : -1;
    if (step->sources && !gather_files(build, step, files, err)) {
        return false;
    }
    if (step->instruction->kind == INSTRUCTION_RUN) {
        grant_access(build, step);
    }
    struct digest_hex key = build_step_key(step, parent_of(build));
    json_auto_t *cached = NULL;
    if (step->job && !build->options->import.no_cache &&
        !template_find_step(build->api, key.text, &cached, err)) {
        return false;
    }
    json_object_set_new(step->order, "from",
                        json_string(cached ? member_text(cached, "id") : parent_of(build)));
    json_object_set_new(step->order, "step", step->job ? json_string(key.text) : NULL);
    if (cached) {
        cli_note("  cached");
    } else if (step->job && !add_layer(build, step, files, err)) {
        return false;
    }
    return advance(build, template_make(build->api, step->order, err));
}

static bool has_no_effect(const struct build_step *step)
{
    enum instruction_kind kind = step->instruction->kind;
    return kind == INSTRUCTION_IGNORED || (kind == INSTRUCTION_LABEL && !step->order);
}

static bool follow(struct build *build, struct build_plan *plan, guint count, struct error *err)
{
    CLEANUP(build_step_clear) struct build_step step = {0};
    for (guint number = 1; number <= count; number++) {
        CLEANUP(manifest_drop)
        struct manifest *parent =
            build->template ? manifest_read(json_object_get(build->template, "manifest"), err)
                            : NULL;
        if ((build->template && !parent) || !build_plan_next(plan, parent, &step, err)) {
            return false;
        }
        const struct instruction *instruction = step.instruction;
        cli_note("step %u/%u: %s %.200s%s", number, count, instruction->name, instruction->text,
                 has_no_effect(&step) ? " (has no effect)" : "");
        if ((step.from && !start_from(build, step.from, err)) ||
            (step.order && !take_step(build, &step, err))) {
            return error_wrap(err, "line %zu", instruction->line);
        }
    }
    return true;
}

static struct dockerignore *read_ignore(const char *folder, const char *dockerfile,
                                        struct error *err)
{
    g_autofree char *own = g_strconcat(dockerfile, ".dockerignore", NULL);
    g_autofree char *common = g_build_filename(folder, ".dockerignore", NULL);
    const char *path = access(own, F_OK) == 0 ? own : common;
    g_autoptr(GString) text = g_string_new("");
    bool is_read = access(path, F_OK) < 0 || input_file_read(path, DOCKERFILE_MAX_BYTES, text, err);
    struct dockerignore *ignore = is_read ? dockerignore_parse(text->str, text->len, err) : NULL;
    if (!ignore) {
        error_record_context(err, "%s", path);
    }
    return ignore;
}

static bool build_file(struct build *build, const char *path, struct error *err)
{
    g_autoptr(GString) text = g_string_new("");
    CLEANUP(dockerfile_drop)
    struct dockerfile *dockerfile = input_file_read(path, DOCKERFILE_MAX_BYTES, text, err)
                                        ? dockerfile_parse(text->str, text->len, err)
                                        : NULL;
    if (!dockerfile) {
        return false;
    }
    CLEANUP(build_plan_drop)
    struct build_plan *plan = build_plan_new(dockerfile, build->options->arguments);
    if (!follow(build, plan, dockerfile->instructions->len, err)) {
        return false;
    }
    if (build_plan_unused_argument(plan)) {
        cli_note("no ARG asked for --build-arg %s", build_plan_unused_argument(plan));
    }
    return true;
}

json_t *template_build(struct api *api, const struct build_options *options, struct error *err)
{
    g_autofree char *path =
        g_strdup(options->file) ?: g_build_filename(options->folder, "Dockerfile", NULL);
    CLEANUP(dockerignore_drop)
    struct dockerignore *ignore = read_ignore(options->folder, path, err);
    if (!ignore) {
        return NULL;
    }
    struct build build = {api, options, ignore, NULL};
    /* Standard output is for the result alone, so the commands' goes to standard error. */
    AUTO_CLOSE int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    if (!build_file(&build, path, err)) {
        document_name_field(err);
        error_record_context(err, "%s", path);
        advance(&build, NULL);
    }
    dup2(output, STDOUT_FILENO);
    return build.template;
}
