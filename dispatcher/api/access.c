#include "dispatcher/api/access.h"

#include <string.h>

#include "dispatcher/api/routes.h"
#include "lib/base/id.h"
#include "lib/digest/digest.h"
#include "lib/metrics/scrape.h"

/* A key is mf_PROJECT.NAME.RANDOM, and so says where its hash is. */
#define KEY_PREFIX "mf_"

struct check {
    struct call *call;
    enum scope needed;
    call_step *granted;
    struct digest presented;
    char *project, *key_name;
};

static struct digest digest_of_text(const char *text)
{
    return digest_of(text, strlen(text));
}

char *access_make_key(const char *project, const char *name, json_t **stored)
{
    char *key = g_strdup_printf(KEY_PREFIX "%s.%s.%s", project, name, id_new_secret().text);
    *stored = json_pack("{ss}", "sha256", digest_to_hex(digest_of_text(key)).text);
    return key;
}

static void conclude(struct check *check, const struct error *err)
{
    struct check ended = *check;
    g_free(check->project);
    g_free(check->key_name);
    g_free(check);
    if (err) {
        call_fail(ended.call, err);
    } else {
        ended.granted(ended.call);
    }
}

/* Whoever has no key learns nothing of which projects and keys exist. */
static const struct error wrong_key = {ERROR_UNAUTHORIZED, .message = "the key is wrong"};

static void fetch(struct check *check, struct catalog_name name, catalog_found *found)
{
    catalog_find(check->call->services->catalog, name, found, check);
}

static void on_project(void *context, const struct catalog_entry *entry, const struct error *err)
{
    struct check *check = context;
    if (entry) {
        check->call->policy = project_hold(entry->project);
        check->call->project = entry->project->name;
    }
    conclude(check, err);
}

static bool check_grant(const struct check *check, struct error *err)
{
    enum scope scope = check->call->grant.scope;
    const char *named = http_request_header(check->call->request, PROJECT_HEADER);
    if (named && !g_str_equal(named, check->project)) {
        return error_set(err, ERROR_FORBIDDEN, "this key is for the project \"%s\" alone",
                         check->project);
    }
    if (check->needed == SCOPE_OPERATOR && scope < SCOPE_OPERATOR) {
        return error_set(err, ERROR_FORBIDDEN,
                         "this takes the operator's key, the fleet's api_key");
    }
    return (check->needed != 0 && scope >= check->needed) ||
           error_set(err, ERROR_FORBIDDEN,
                     "this takes a key with the scope %s, and this one has %s",
                     scope_name(check->needed ?: SCOPE_OPERATOR), scope_name(scope));
}

static void enter_project(struct check *check)
{
    struct error err;
    if (check_grant(check, &err)) {
        fetch(check, catalog_project_name(check->project), on_project);
    } else {
        conclude(check, &err);
    }
}

static void on_key(void *context, const struct catalog_entry *entry, const struct error *failure)
{
    struct check *check = context;
    if (failure && failure->kind != ERROR_NOT_FOUND) {
        /* The details name Redis's address. */
        conclude(check, &(struct error){ERROR_UNAVAILABLE,
                                        .message = "keys cannot be checked now; try again"});
        return;
    }
    const json_t *document = entry ? entry->document : NULL;
    const char *hash =
        json_string_value(json_object_get(json_object_get(document, "private"), "sha256"));
    if (g_strcmp0(hash, digest_to_hex(check->presented).text) != 0) {
        conclude(check, &wrong_key);
        return;
    }
    struct grant *grant = &check->call->grant;
    const char *scope = json_string_value(json_object_get(document, "scope"));
    for (enum scope each = SCOPE_READ; each <= SCOPE_ADMIN; each++) {
        grant->scope = g_strcmp0(scope, scope_name(each)) == 0 ? each : grant->scope;
    }
    json_t *secrets = json_object_get(document, "secrets");
    grant->secrets = json_is_array(secrets) ? json_incref(secrets) : NULL;
    enter_project(check);
}

static bool is_name(const struct text_rule *rule, const char *text)
{
    return text_rule_check(rule, text, strlen(text), &(struct error){0});
}

static bool split_key(const char *key, struct check *check)
{
    const char *first = strchr(key, '.');
    const char *last = strrchr(key, '.');
    if (!g_str_has_prefix(key, KEY_PREFIX) || first == last) {
        return false;
    }
    key += strlen(KEY_PREFIX);
    check->project = g_strndup(key, (size_t)(first - key));
    check->key_name = g_strndup(first + 1, (size_t)(last - first - 1));
    return is_name(&project_name_rule, check->project) &&
           is_name(&entry_name_rule, check->key_name);
}

bool access_is_key(const struct settings *settings, const char *text)
{
    return digest_equal(digest_of_text(text), digest_of_text(settings->api_key)) ||
           (g_str_has_prefix(text, KEY_PREFIX) && strchr(text, '.') != strrchr(text, '.'));
}

static void enter_as_operator(struct check *check)
{
    const char *named =
        http_request_header(check->call->request, PROJECT_HEADER) ?: DEFAULT_PROJECT;
    struct error err;
    check->call->grant.scope = SCOPE_OPERATOR;
    check->project = g_strdup(named);
    if (text_rule_check(&project_name_rule, named, strlen(named), &err)) {
        enter_project(check);
    } else {
        error_record_context(&err, "the header " PROJECT_HEADER);
        conclude(check, &err);
    }
}

void access_check(struct call *call, enum scope needed, call_step *granted)
{
    static const char scheme[] = "Bearer ";
    const char *header = http_request_header(call->request, "Authorization");
    /* A scrape is in no project, so it needs nothing of Redis. */
    if (needed == SCOPE_OPEN ||
        (call->route->takes_metrics_key && scrape_is_allowed(call->services->settings, header))) {
        granted(call);
        return;
    }
    if (!header || g_ascii_strncasecmp(header, scheme, strlen(scheme)) != 0) {
        call_fail(call,
                  &(struct error){ERROR_UNAUTHORIZED,
                                  .message = "send the header \"Authorization: Bearer KEY\""});
        return;
    }
    access_check_key(call, header + strlen(scheme), needed, granted);
}

void access_check_key(struct call *call, const char *key, enum scope needed, call_step *granted)
{
    struct check *check = g_new(struct check, 1);
    *check = (struct check){call, needed, granted, .presented = digest_of_text(key)};
    if (digest_equal(check->presented, digest_of_text(call->services->settings->api_key))) {
        enter_as_operator(check);
    } else if (split_key(key, check)) {
        fetch(check, (struct catalog_name){CATALOG_KEY, check->project, check->key_name}, on_key);
    } else {
        conclude(check, &wrong_key);
    }
}
