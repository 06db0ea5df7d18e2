#include "schemas/live.h"

#include <string.h>

#include "lib/base/id.h"
#include "schemas/template.h"

const char *const live_state_names[] = {"starting", "running", "pausing", "paused",
                                        "lost",     "ended",   NULL};

const struct text_rule live_id_rule = {ID_LENGTH, "a-z0-9", "a-z0-9", .shape = "a sandbox's id"};

static bool is_repository(const char *text)
{
    g_autoptr(GUri) url = g_uri_parse(text, G_URI_FLAGS_ENCODED, NULL);
    return url && !g_uri_get_userinfo(url) && g_uri_get_host(url) && *g_uri_get_host(url) &&
           g_strv_contains((const char *[]){"https", "http", "git", NULL}, g_uri_get_scheme(url));
}

static const struct text_rule repository_rule = {
    2048,
    "a-zA-Z",
    "!-~",
    is_repository,
    .shape = "an https://, http:// or git:// URL without a password, which goes in `token`",
    .secret = true};
static const struct text_rule ref_rule = {255, "^- ",
                                          "^ :", .shape = "a branch, a tag or a commit"};
static const struct text_rule folder_rule = {.longest = 4095};

static const struct field repository_fields[] = {
    {FIELD(text, repository, url), .rule = &repository_rule, .required = true,
     .help = "Where it is cloned from."},
    {FIELD(text, repository, ref), .rule = &ref_rule,
     .help = "The branch, tag or commit. By default, its main branch."},
    {FIELD(text, repository, path), .rule = &folder_rule,
     .help = "The folder to clone it into. By default, one of its name."},
    {FIELD(text, repository, token), .rule = &secret_name_rule,
     .help = "The secret that holds a password or token for it."},
    {FIELD(count, repository, depth), .max = INT32_MAX, .sparse = true,
     .help = "How many commits to fetch. By default, all."},
    {0},
};
static const struct table repository_table = {repository_fields, sizeof(struct repository), NULL};

static const struct text_rule metadata_key_rule = {.longest = 1024};

#define SHARED(kind, member) FIELD_AS(#member, kind, live_order, job.member)

static const struct field order_fields[] = {
    {SHARED(text, template), .rule = &template_rule, .fallback_text = BASE_TEMPLATE,
     .help = "The template or snapshot that it starts from."},
    {SHARED(text, user), .rule = &job_user_rule,
     .help = "`user`, or `root` of the sandbox only. By default, the template's."},
    {SHARED(text, workdir), .rule = &workdir_rule,
     .help = "Where commands and relative paths start. By default, the template's, or else home."},
    {SHARED(map, env), .rule = &variable_rule, .item = &argument_field, .max = 4096,
     .help = "Variables for every command."},
    {SHARED(list, secrets), .item = &secret_name_field, .max = SECRETS_PER_LIST, .sparse = true,
     .help = "The project's secrets to set as variables."},
    {SHARED(object, limits), .table = &limit_table, .title = "Limits",
     .help = "What it may use. Its timeout, 24h by default, is the longest that it can be kept "
             "running without a pause."},
    {SHARED(network, network), .title = "Network",
     .help = "What it can reach besides its own loopback."},
    {SHARED(choice, runtime), .choices = runtime_names,
     .help = "The kind of sandbox. By default, the weakest that its project allows."},
    {SHARED(map, labels), .rule = &label_key_rule, .item = &label_field, .max = 64,
     .help = "Text to find it by."},
    {FIELD(map, live_order, metadata), .rule = &metadata_key_rule, .item = &argument_field,
     .max = 1024, .help = "Any other text to keep with it."},
    {FIELD_AS("lifetime", duration, live_order, lifetime_ms), .fallback = MINUTE_MS, .min = 1,
     .max = LIVE_LONGEST_MS, .help = "How long it runs, unless it is extended."},
    {FIELD(choice, live_order, on_expiry), .choices = (const char *const[]){"kill", "pause", NULL},
     .help = "What happens at the end of its lifetime."},
    {FIELD_AS("wake", flag, live_order, wakes), .help = "While it is paused, any use resumes it."},
    {FIELD_AS("public", flag, live_order, is_public),
     .help = "Its previews open without a signed link."},
    {FIELD(optional, live_order, git), .table = &repository_table,
     .help = "A repository to clone before it is used."},
    {0},
};

static bool check_order(const void *object, struct error *err)
{
    const struct live_order *order = object;
    if (order->git.is_given && order->job.network.mode == NETWORK_NONE) {
        error_record(err, ERROR_INVALID, "needs a `network` that reaches the repository");
        return error_in_field(err, "git");
    }
    return secrets_check_apart(order->job.secrets, order->job.env, err);
}

const struct table live_order_table = {order_fields, sizeof(struct live_order), check_order};

bool live_check_lifetime(const struct live_order *order, int64_t lifetime_ms, struct error *err)
{
    if (lifetime_ms > order->job.limits.timeout_ms) {
        error_record(err, ERROR_INVALID, "is longer than the sandbox's limits.timeout, %s",
                     units_format_duration(order->job.limits.timeout_ms).text);
        return error_in_field(err, "lifetime");
    }
    return true;
}

/* The default timeout is for jobs, and would only keep a sandbox from being extended. */
static bool heed_project(struct live_order *order, const struct project *project, struct error *err)
{
    struct job *job = &order->job;
    struct project lasting = *project;
    lasting.limits.defaults.timeout_ms = LIVE_LONGEST_MS;
    project_fill_job(&lasting, job);
    if (!json_object_get(job->document, "lifetime")) {
        order->lifetime_ms = MIN(order->lifetime_ms, job->limits.timeout_ms);
    }
    return project_check_job(project, job, err) &&
           live_check_lifetime(order, order->lifetime_ms, err);
}

struct live_order *live_order_read(json_t *document, enum typing typing,
                                   const struct project *project, struct error *err)
{
    struct live_order *order = g_new0(struct live_order, 1);
    order->job.document = json_incref(document);
    if (!table_read(&live_order_table, document, typing, order, err) ||
        (project && !heed_project(order, project, err))) {
        live_order_drop(&order);
    }
    return order;
}

struct live_order *live_order_parse(const char *text, struct error *err)
{
    json_auto_t *document = document_from_json(text, strlen(text), err);
    return document ? live_order_read(document, TYPING_STRICT, NULL, err) : NULL;
}

void live_order_drop(struct live_order **order)
{
    if (*order) {
        json_decref((*order)->job.document);
        g_clear_pointer(order, g_free);
    }
}

json_t *live_order_write(const struct live_order *order)
{
    return table_write(&live_order_table, order, json_object());
}

char *live_order_format(const struct live_order *order)
{
    json_auto_t *document = live_order_write(order);
    return json_dumps(document, JSON_COMPACT);
}

json_t *live_order_secrets(const struct live_order *order)
{
    json_t *names = job_secrets(&order->job);
    if (order->git.token) {
        json_object_set_new(names, order->git.token, json_true());
    }
    return names;
}
