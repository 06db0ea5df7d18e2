#include <string.h>

#include "cli/commands.h"
#include "cli/download.h"
#include "cli/listing.h"
#include "cli/member.h"
#include "cli/options.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"

struct request {
    struct api *api;
    char **paths;  /* the files and folders to fetch; all of them if this is empty */
    json_t *saved; /* for --json, what has been saved; or NULL to print each file's name */
};

static bool is_within(const char *path, const char *wanted)
{
    size_t length = strlen(wanted);
    return strncmp(path, wanted, length) == 0 &&
           (path[length] == '\0' || path[length] == '/' || g_str_has_suffix(wanted, "/"));
}

static json_t *select_outputs(const struct subject *job, char **paths)
{
    json_t *selected = json_array();
    size_t index;
    json_t *output;
    json_array_foreach (json_object_get(job->reply.json, "outputs"), index, output) {
        bool wanted = *paths == NULL;
        for (char **path = paths; *path && !wanted; path++) {
            wanted = is_within(member_text(output, "path"), *path);
        }
        if (wanted) {
            json_array_append(selected, output);
        }
    }
    return selected;
}

static bool save(const struct request *request, const struct subject *job, const char *folder,
                 struct error *err)
{
    json_auto_t *outputs = select_outputs(job, request->paths);
    if (!download_outputs(request->api, job, outputs, folder, err)) {
        return false;
    }
    size_t index;
    json_t *output;
    json_array_foreach (outputs, index, output) {
        g_autofree char *file = g_build_filename(folder, member_text(output, "path"), NULL);
        if (request->saved) {
            json_object_set_new(output, "job", json_string(job->id));
            json_object_set_new(output, "file", json_string(file));
            json_array_append(request->saved, output);
        } else {
            terminal_line("%s", file);
        }
    }
    return true;
}

static bool get_job(const struct request *request, const struct subject *job, const char *folder,
                    struct error *err)
{
    for (char **path = request->paths; *path; path++) {
        json_auto_t *matches = select_outputs(job, (char *[]){*path, NULL});
        if (json_array_size(matches) == 0) {
            return error_set(err, ERROR_NOT_FOUND,
                             "the job has no output \"%s\"; `mayfly status %s` lists them", *path,
                             job->id);
        }
    }
    if (json_array_size(json_object_get(job->reply.json, "outputs")) == 0) {
        cli_note("the job left no files under /job/out");
    }
    return save(request, job, folder, err);
}

static bool get_batch(const struct request *request, const char *id, const char *folder,
                      struct error *err)
{
    g_autoptr(GString) filter = g_string_new("");
    listing_filter(filter, "batch", id);
    json_auto_t *jobs = listing_fetch(request->api, filter, SIZE_MAX, err);
    for (size_t left = json_array_size(jobs); left > 0; left--) {
        const json_t *summary = json_array_get(jobs, left - 1);
        CLEANUP(subject_clear) struct subject job = {.id = member_text(summary, "id")};
        g_autofree char *own_folder = g_build_filename(folder, job.id, NULL);
        /* The refresh refuses an id that would lead out of the folder. */
        if (!subject_refresh(request->api, &job, 0, err) || !save(request, &job, own_folder, err)) {
            return false;
        }
    }
    return jobs != NULL;
}

static bool get(const struct request *request, const char *id, const char *folder,
                struct error *err)
{
    CLEANUP(subject_clear) struct subject subject = {.id = id};
    if (!subject_find(request->api, &subject, err)) {
        return false;
    }
    if (!state_is_final(subject.reply.json)) {
        return error_set(err, ERROR_CONFLICT, "%s is still %s; `mayfly wait %s` waits for it", id,
                         member_text(subject.reply.json, "state"), id);
    }
    return subject.is_batch ? get_batch(request, id, folder, err)
                            : get_job(request, &subject, folder, err);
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
        .summary = "Fetches a job's output files, or those at the PATHs. Each job of a batch gets\n"
                   "a folder named for its id.",
        .options = options,
        .min_operands = 1,
        .max_operands = OPERANDS_ANY,
    };
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    struct error err;
    CLEANUP(api_drop) struct api *api = api_new(&err);
    json_auto_t *report = as_json ? json_pack("{s[]}", "files") : NULL;
    struct request request = {api, argv + 2, json_object_get(report, "files")};
    if (!api || !get(&request, argv[1], folder ?: DOWNLOAD_DEFAULT_FOLDER, &err)) {
        return cli_fail(&err);
    }
    if (report) {
        terminal_json(report);
    }
    return EXIT_SUCCESS;
}
