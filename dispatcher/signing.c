#include "dispatcher/signing.h"

#include <string.h>

#include "state/secrets.h"

#define SIGNATURE_DIGITS 40

size_t signing_keys(const struct settings *settings, const char *purpose, const char *project,
                    struct digest keys[SIGNING_KEYS_MAX])
{
    const char *roots[SIGNING_KEYS_MAX] = {settings->secrets_key ?: settings->api_key,
                                           settings->old_secrets_key};
    g_autofree char *label = g_strjoin(" ", "mayfly signing", purpose, project, NULL);
    size_t count = 0;
    for (; count < SIGNING_KEYS_MAX && roots[count]; count++) {
        keys[count] = digest_hmac(roots[count], strlen(roots[count]), label, strlen(label));
    }
    return count;
}

/* The token under each of the keys, the present one first. */
static GStrv seal_all(const struct settings *settings, const char *purpose, const char *claims,
                      const char *subject)
{
    g_autofree char *project = g_strndup(claims, strcspn(claims, "."));
    g_autofree char *text = g_strjoin("\n", claims, subject, NULL);
    struct digest keys[SIGNING_KEYS_MAX];
    size_t count = signing_keys(settings, purpose, project, keys);
    GStrv tokens = g_new0(char *, count + 1);
    for (size_t i = 0; i < count; i++) {
        struct digest mac = digest_hmac(keys[i].bytes, sizeof keys[i].bytes, text, strlen(text));
        tokens[i] = g_strdup_printf("%s.%.*s", claims, SIGNATURE_DIGITS, digest_to_hex(mac).text);
    }
    return tokens;
}

char *signing_seal(const struct settings *settings, const char *purpose, const char *claims,
                   const char *subject)
{
    g_auto(GStrv) tokens = seal_all(settings, purpose, claims, subject);
    return g_strdup(tokens[0]);
}

bool signing_is_sealed(const struct settings *settings, const char *purpose, const char *token,
                       const char *subject)
{
    const char *dot = strrchr(token, '.');
    if (!dot || strchr(token, '\n')) {
        return false;
    }
    g_autofree char *claims = g_strndup(token, (size_t)(dot - token));
    g_auto(GStrv) tokens = seal_all(settings, purpose, claims, subject);
    bool is_good = false;
    for (char **right = tokens; *right; right++) {
        is_good |= digest_equal(digest_of(*right, strlen(*right)), digest_of(token, strlen(token)));
    }
    return is_good;
}

char *signing_origin(const struct settings *settings, const struct http_request *request)
{
    GString *url = g_string_new(settings->public_url);
    if (!settings->public_url) {
        g_string_append(url, settings->tls.cert ? "https://" : "http://");
        g_string_append_uri_escaped(url, http_request_header(request, "Host") ?: "", ":[]", false);
    } else if (g_str_has_suffix(url->str, "/")) {
        g_string_truncate(url, url->len - 1);
    }
    return g_string_free(url, false);
}

struct catalog_name webhook_key_name(const char *project)
{
    return (struct catalog_name){CATALOG_SECRET, project, "webhook-signing"};
}

struct search {
    const struct settings *settings;
    char *project;
    webhook_keys_found *found;
    void *context;
};

static bool gather(const struct search *search, const struct catalog_entry *chosen, GPtrArray *keys,
                   struct error *err)
{
    if (chosen) {
        json_auto_t *key =
            secret_open(search->settings, webhook_key_name(search->project), chosen->document, err);
        g_ptr_array_add(keys, g_bytes_new(json_string_value(key), json_string_length(key)));
        return key != NULL;
    }
    struct digest derived[SIGNING_KEYS_MAX];
    size_t count = signing_keys(search->settings, "webhooks", search->project, derived);
    for (size_t i = 0; i < count; i++) {
        g_ptr_array_add(keys, g_bytes_new(derived[i].bytes, sizeof derived[i].bytes));
    }
    return true;
}

static void on_entry(void *context, const struct catalog_entry *entry, const struct error *failure)
{
    g_autofree struct search *search = context;
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    struct error err = failure ? *failure : (struct error){0};
    bool is_known = (entry || err.kind == ERROR_NOT_FOUND) && gather(search, entry, keys, &err);
    search->found(search->context, is_known ? keys : NULL, is_known ? NULL : &err);
    g_free(search->project);
}

void webhook_keys_find(struct services *services, const char *project, webhook_keys_found *found,
                       void *context)
{
    struct search *search = g_new(struct search, 1);
    *search = (struct search){services->settings, g_strdup(project), found, context};
    catalog_read(services->catalog, webhook_key_name(project), on_entry, search);
}
