#include "cli/submission.h"

#include "cli/member.h"
#include "lib/base/cleanup.h"

static void keep_given(json_t *canonical, const json_t *given)
{
    json_auto_t *all = json_copy(canonical);
    const char *name;
    json_t *value;
    json_object_foreach (all, name, value) {
        const json_t *original = json_object_get(given, name);
        if (!original || json_is_null(original)) {
            json_object_del(canonical, name);
        }
    }
}

void submission_keep_given(json_t *canonical, const json_t *given)
{
    keep_given(canonical, given);
    keep_given(json_object_get(canonical, "limits"), json_object_get(given, "limits"));
}

json_t *submission_check(json_t *document, enum typing typing, struct error *err)
{
    CLEANUP(job_drop) struct job *job = job_read(document, typing, err);
    if (!job) {
        return NULL;
    }
    json_auto_t *typed = job_write(job);
    submission_keep_given(typed, document);
    g_autoptr(GBytes) packed = job_pack(job, err);
    if (packed && json_dumpb(typed, NULL, 0, JSON_COMPACT) > JOB_MAX_BYTES) {
        error_record(err, ERROR_TOO_LARGE, "the job's JSON is larger than %s; use blobs for inputs",
                     units_format_size(JOB_MAX_BYTES).text);
        return NULL;
    }
    return packed ? json_incref(typed) : NULL;
}

bool submission_send(struct api *api, const json_t *document, int64_t wait_ms,
                     struct subject *subject, struct error *err)
{
    subject->id = NULL;
    g_autofree char *path = subject_path(subject, "", wait_ms);
    subject->id = member_text(document, "id");
    if (api_call_patiently(api, "POST", path, document, &subject->reply, err)) {
        return true;
    }
    /* After a failure of this kind it may exist all the same, so its id is worth having. */
    if (err->kind == ERROR_UNAVAILABLE || err->kind == ERROR_SYSTEM) {
        return error_wrap(err, "submit %s %s", subject_noun(subject), subject->id);
    }
    return false;
}
