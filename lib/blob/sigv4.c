#include "lib/blob/sigv4.h"

#include <time.h>

#define ALGORITHM "AWS4-HMAC-SHA256"
#define DATE_LENGTH 8

/* A header or a query parameter in its canonical form. */
struct entry {
    char *name, *value;
};

static void entry_clear(void *data)
{
    struct entry *entry = data;
    g_free(entry->name);
    g_free(entry->value);
}

static int entry_compare(const void *a, const void *b)
{
    const struct entry *left = a, *right = b;
    int order = strcmp(left->name, right->name);
    return order != 0 ? order : strcmp(left->value, right->value);
}

static GArray *entries_new(void)
{
    GArray *entries = g_array_new(FALSE, FALSE, sizeof(struct entry));
    g_array_set_clear_func(entries, entry_clear);
    return entries;
}

static char *canonical_query(const struct sigv4_pair *query)
{
    g_autoptr(GArray) entries = entries_new();
    for (; query && query->name; query++) {
        struct entry entry = {g_uri_escape_string(query->name, NULL, FALSE),
                              g_uri_escape_string(query->value, NULL, FALSE)};
        g_array_append_val(entries, entry);
    }
    g_array_sort(entries, entry_compare);
    GString *text = g_string_new("");
    for (guint i = 0; i < entries->len; i++) {
        struct entry entry = g_array_index(entries, struct entry, i);
        g_string_append_printf(text, "%s%s=%s", i > 0 ? "&" : "", entry.name, entry.value);
    }
    return g_string_free(text, FALSE);
}

static char *canonical_path(const char *path)
{
    return g_uri_escape_string(path, "/", FALSE);
}

static void add_header(GArray *headers, const char *name, const char *value)
{
    struct entry entry = {g_ascii_strdown(name, -1), g_strstrip(g_strdup(value))};
    for (char *run = entry.value; (run = strstr(run, "  "));) {
        memmove(run, run + 1, strlen(run));
    }
    g_array_append_val(headers, entry);
}

static GArray *canonical_headers(const struct sigv4_request *request, const char *time,
                                 const char *token)
{
    GArray *headers = entries_new();
    add_header(headers, "host", request->host);
    add_header(headers, "x-amz-content-sha256", digest_to_hex(request->payload).text);
    add_header(headers, "x-amz-date", time);
    if (token) {
        add_header(headers, "x-amz-security-token", token);
    }
    for (const struct sigv4_pair *pair = request->headers; pair && pair->name; pair++) {
        add_header(headers, pair->name, pair->value);
    }
    g_array_sort(headers, entry_compare);
    return headers;
}

static char *join_names(const GArray *headers)
{
    GString *names = g_string_new("");
    for (guint i = 0; i < headers->len; i++) {
        g_string_append(names, i > 0 ? ";" : "");
        g_string_append(names, g_array_index(headers, struct entry, i).name);
    }
    return g_string_free(names, FALSE);
}

static struct digest_hex hash_request(const struct sigv4_request *request, const GArray *headers,
                                      const char *names)
{
    g_autofree char *path = canonical_path(request->path);
    g_autofree char *query = canonical_query(request->query);
    g_autoptr(GString) text = g_string_new("");
    g_string_printf(text, "%s\n%s\n%s\n", request->method, path, query);
    for (guint i = 0; i < headers->len; i++) {
        struct entry header = g_array_index(headers, struct entry, i);
        g_string_append_printf(text, "%s:%s\n", header.name, header.value);
    }
    g_string_append_printf(text, "\n%s\n%s", names, digest_to_hex(request->payload).text);
    return digest_to_hex(digest_of(text->str, text->len));
}

static struct digest chain(struct digest key, const char *text)
{
    return digest_hmac(key.bytes, sizeof key.bytes, text, strlen(text));
}

static char *authorize(const struct sigv4_request *request, const GArray *headers, const char *time,
                       const struct sigv4_credentials *credentials)
{
    g_autofree char *secret = g_strconcat("AWS4", credentials->secret_key, NULL);
    struct digest key = digest_hmac(secret, strlen(secret), time, DATE_LENGTH);
    key = chain(chain(chain(key, credentials->region), "s3"), "aws4_request");

    g_autofree char *names = join_names(headers);
    g_autofree char *scope =
        g_strdup_printf("%.*s/%s/s3/aws4_request", DATE_LENGTH, time, credentials->region);
    g_autofree char *statement =
        g_strjoin("\n", ALGORITHM, time, scope, hash_request(request, headers, names).text, NULL);
    return g_strdup_printf(
        "authorization: " ALGORITHM " Credential=%s/%s,SignedHeaders=%s,Signature=%s",
        credentials->access_key, scope, names, digest_to_hex(chain(key, statement)).text);
}

char *sigv4_target(const struct sigv4_request *request)
{
    g_autofree char *path = canonical_path(request->path);
    g_autofree char *query = canonical_query(request->query);
    return g_strconcat(path, *query ? "?" : "", query, NULL);
}

char **sigv4_sign(const struct sigv4_request *request, const struct sigv4_credentials *credentials)
{
    char time[sizeof "20130524T000000Z"];
    struct tm utc;
    strftime(time, sizeof time, "%Y%m%dT%H%M%SZ",
             gmtime_r(&(time_t){request->wall_ms / 1000}, &utc));

    g_autoptr(GArray) headers = canonical_headers(request, time, credentials->session_token);
    char **lines = g_new0(char *, headers->len + 2);
    for (guint i = 0; i < headers->len; i++) {
        struct entry header = g_array_index(headers, struct entry, i);
        lines[i] = g_strconcat(header.name, ": ", header.value, NULL);
    }
    lines[headers->len] = authorize(request, headers, time, credentials);
    return lines;
}
