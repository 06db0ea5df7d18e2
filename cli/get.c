#include <stdio.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/download.h"
#include "cli/listing.h"
#include "cli/member.h"
#include "cli/options.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"
#include "schemas/names.h"

struct request {
    struct api *api;
    const char *folder;
    char **paths; /* the files and folders to fetch; all of them if this is empty */
    bool *is_met; /* for each of them: has an output matched it? */
    bool as_json;
    bool has_saved;
};

static bool is_within(const char *path, const char *wanted)
{
    size_t length = strlen(wanted);
    return strncmp(path, wanted, length) == 0 &&
           (path[length] == '\0' || path[length] == '/' || g_str_has_suffix(wanted, "/"));
}

/* `prefix` is what the paths have in front of those of this job's outputs. */
static json_t *select_outputs(struct request *request, const struct subject *job,
                              const char *prefix)
{
    json_t *selected = json_array();
    size_t index;
    json_t *output;
    json_array_foreach (json_object_get(job->reply.json, "outputs"), index, output) {
        g_autofree char *path = g_build_filename(prefix, member_text(output, "path"), NULL);
        bool is_wanted = *request->paths == NULL;
        for (size_t i = 0; request->paths[i]; i++) {
            if (is_within(path, request->paths[i])) {
                is_wanted = request->is_met[i] = true;
            }
        }
        if (is_wanted) {
            json_array_append(selected, output);
        }
    }
    return selected;
}

static bool check_paths_are_met(const struct request *request, const struct subject *subject,
                                struct error *err)
{
    for (size_t i = 0; request->paths[i]; i++) {
        if (!request->is_met[i]) {
            g_autofree char *advice =
                g_strdup_printf("; `mayfly status %s` lists them", subject->id);
            return error_set(err, ERROR_NOT_FOUND, "the %s has no output \"%s\"%s",
                             subject_noun(subject), request->paths[i],
                             subject->kind == SUBJECT_JOB ? advice : "");
        }
    }
    return true;
}

/* Each file is printed as it is saved, so that the list is never held. */
static void print_saved(struct request *request, const struct subject *job, json_t *output,
                        const char *file)
{
    if (request->as_json) {
        json_object_set_new(output, "job", json_string(job->id));
        json_object_set_new(output, "file", json_string(file));
        fputs(request->has_saved ? "," : "{\"files\":[", stdout);
        json_dumpf(output, stdout, JSON_COMPACT);
    } else {
        terminal_line("%s", file);
    }
    request->has_saved = true;
}

static bool save(struct request *request, const struct subject *job, const json_t *outputs,
                 const char *subfolder, struct error *err)
{
    g_autofree char *folder = g_build_filename(request->folder, subfolder, NULL);
    if (!download_outputs(request->api, job, outputs, folder, err)) {
        return false;
    }
    size_t index;
    json_t *output;
    json_array_foreach (outputs, index, output) {
        g_autofree char *file = g_build_filename(folder, member_text(output, "path"), NULL);
        print_saved(request, job, output, file);
    }
    return true;
}

static bool get_job(struct request *request, const struct subject *job, struct error *err)
{
    json_auto_t *outputs = select_outputs(request, job, "");
    return check_paths_are_met(request, job, err) && save(request, job, outputs, "", err);
}

/* Of a batch's or a pipeline's job. The refresh refuses an id that would lead out of the folder. */
static bool get_member(struct request *request, const char *id, const char *subfolder, bool is_part,
                       struct error *err)
{
    CLEANUP(subject_clear) struct subject job = {.id = id};
    if (!subject_refresh(request->api, &job, 0, err)) {
        /* A step's item that was never released has no job. */
        return is_part && err->kind == ERROR_NOT_FOUND;
    }
    json_auto_t *outputs = select_outputs(request, &job, is_part ? subfolder : "");
    return save(request, &job, outputs, subfolder, err);
}

static bool get_batch(struct request *request, const struct subject *batch, struct error *err)
{
    g_autoptr(GString) filter = g_string_new("");
    listing_filter(filter, "batch", batch->id);
    CLEANUP(listing_clear) struct listing listing = {.route = "/v1/jobs", .filter = filter};
    CLEANUP(progress_clear)
    struct progress progress =
        progress_start("fetching", batch->id, member_number(batch->reply.json, "total"));
    progress.counts_jobs = true;
    bool shares_terminal = isatty(STDOUT_FILENO);
    while (!listing.has_ended) {
        if (!listing_next(request->api, &listing, SIZE_MAX, err)) {
            return false;
        }
        size_t index;
        const json_t *summary;
        json_array_foreach (json_object_get(listing.page.json, "jobs"), index, summary) {
            const char *id = member_text(summary, "id");
            bool has_run = member_number(summary, "attempt") > 0;
            if (has_run && shares_terminal) {
                progress_clear(&progress);
            }
            if (has_run && !get_member(request, id, id, false, err)) {
                return false;
            }
            progress_add(&progress, 1);
        }
    }
    return true;
}

static bool may_be_wanted(const struct request *request, const char *subfolder)
{
    bool is_wanted = *request->paths == NULL;
    for (char **path = request->paths; *path && !is_wanted; path++) {
        is_wanted = is_within(subfolder, *path) || is_within(*path, subfolder);
    }
    return is_wanted;
}

/* PIPELINE~STEP goes to STEP/, and PIPELINE~STEP~INDEX to STEP/INDEX/. */
static bool get_part(struct request *request, const char *id, struct error *err)
{
    const char *mark = strstr(id, PART_MARK);
    g_autofree char *subfolder = g_strdelimit(g_strdup(mark ? mark + 1 : id), PART_MARK, '/');
    if (!text_rule_check(&path_rule, subfolder, strlen(subfolder), err)) {
        return error_wrap(err, "the folder of job %s", id);
    }
    return !may_be_wanted(request, subfolder) || get_member(request, id, subfolder, true, err);
}

static bool get_pipeline(struct request *request, const struct subject *pipeline, struct error *err)
{
    const char *name;
    const json_t *step;
    json_object_foreach (json_object_get(pipeline->reply.json, "steps"), name, step) {
        size_t index;
        const json_t *id;
        json_array_foreach (json_object_get(step, "jobs"), index, id) {
            if (!get_part(request, json_string_value(id) ?: "", err)) {
                return false;
            }
        }
    }
    return true;
}

static bool get(struct request *request, const char *id, struct error *err)
{
    static typeof(get_job) *const getters[] = {
        [SUBJECT_JOB] = get_job, [SUBJECT_PIPELINE] = get_pipeline, [SUBJECT_BATCH] = get_batch};
    CLEANUP(subject_clear) struct subject subject = {.id = id, .lists_jobs = true};
    if (!subject_find(request->api, &subject, err)) {
        return false;
    }
    if (!state_is_final(subject.reply.json)) {
        return error_set(err, ERROR_CONFLICT, "%s is still %s; `mayfly wait %s` waits for it", id,
                         member_text(subject.reply.json, "state"), id);
    }
    if (!getters[subject.kind](request, &subject, err) ||
        !check_paths_are_met(request, &subject, err)) {
        return false;
    }
    if (!request->has_saved) {
        cli_note("the %s left no files under /job/out", subject_noun(&subject));
    }
    return true;
}

int command_get(int argc, char **argv)
{
    gboolean as_json = false;
    g_autofree char *folder = NULL;
    const GOptionEntry options[] = {
        OPTION_TEXT("output", 'o', &folder, "DIR", "Where the files go (default: out)"),
        OPTION_JSON(&as_json),
        {0},
    };
    const struct syntax syntax = {
        .operands = "ID [PATH]...",
        .summary =
            "Fetches output files: all, or those at the PATHs. A pipeline's go to STEP/ and\n"
            "STEP/INDEX/, and each job of a batch gets a folder named for its id.",
        .options = options,
        .min_operands = 1,
        .max_operands = OPERANDS_ANY,
    };
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    g_autofree bool *is_met = g_new0(bool, (size_t)argc);
    struct request request = {api,  folder ?: DOWNLOAD_DEFAULT_FOLDER, argv + 2, is_met, as_json,
                              false};
    bool has_all = api && get(&request, argv[1], &err);
    if (as_json && (has_all || request.has_saved)) {
        puts(request.has_saved ? "]}" : "{\"files\":[]}");
    }
    return has_all ? EXIT_SUCCESS : cli_fail(&err);
}
