#include "schemas/url.h"

#include <string.h>

#include "lib/net/destination.h"
#include "schemas/names.h"

#define S3_SCHEME "s3://"

static const struct text_rule length_rule = {.longest = URL_LONGEST};
static const struct field url_text = {.type = &field_text, .rule = &length_rule};

static bool is_long_enough(const char *name)
{
    return strlen(name) >= 3;
}

const struct text_rule bucket_name_rule = {63,
                                           "A-Za-z0-9",
                                           "A-Za-z0-9._-",
                                           is_long_enough,
                                           "a bucket's name: 3 to 63 letters, digits and . _ -",
                                           .secret = true};

static bool has_scheme(const char *url, const char *scheme)
{
    return g_ascii_strncasecmp(url, scheme, strlen(scheme)) == 0;
}

bool url_is_s3(const char *url)
{
    return has_scheme(url, S3_SCHEME);
}

bool s3_url_parse(const char *url, struct s3_url *parsed, struct error *err)
{
    if (!url_is_s3(url)) {
        return error_set(err, ERROR_INVALID, "must look like s3://BUCKET/FOLDER/");
    }
    const char *start = url + strlen(S3_SCHEME);
    g_autofree char *bucket = g_strndup(start, strcspn(start, "/"));
    if (!text_rule_check(&bucket_name_rule, bucket, strlen(bucket), err)) {
        return error_set(err, ERROR_INVALID, "must have, after s3://, %s", bucket_name_rule.shape);
    }
    g_strlcpy(parsed->bucket, bucket, sizeof parsed->bucket);
    parsed->key = start + strlen(bucket) + (start[strlen(bucket)] == '/');
    g_autofree char *steps =
        g_strndup(parsed->key, strlen(parsed->key) - (size_t)g_str_has_suffix(parsed->key, "/"));
    /* Some stores resolve "..", which would lead out of a bucket's prefix. */
    return !*parsed->key || text_rule_check(&path_rule, steps, strlen(steps), err) ||
           error_set(err, ERROR_INVALID,
                     "must have a key of at most %zu bytes, with no empty, \".\" or \"..\" step",
                     path_rule.longest);
}

struct parts {
    const char *authority, *host, *path, *query; /* where each starts; each ends at the next */
};

static struct parts split(const char *url)
{
    struct parts parts = {.authority = strstr(url, "://") + strlen("://")};
    parts.path = parts.authority + strcspn(parts.authority, "/?#");
    parts.query = parts.path + strcspn(parts.path, "?#");
    const char *at = memrchr(parts.authority, '@', (size_t)(parts.path - parts.authority));
    parts.host = at ? at + 1 : parts.authority;
    return parts;
}

char *url_redact(const char *url)
{
    struct parts parts = split(url);
    return g_strdup_printf("%.*s%.*s", (int)(parts.authority - url), url,
                           (int)(parts.query - parts.host), parts.host);
}

static bool check_web(const char *url, const char *schemes, struct error *err)
{
    if (!has_scheme(url, "https://") && !has_scheme(url, "http://")) {
        return error_set(err, ERROR_INVALID, "must start with %s", schemes);
    }
    struct parts parts = split(url);
    g_autofree char *host = g_strndup(parts.host, (size_t)(parts.path - parts.host));
    struct destination destination;
    bool lacks_brackets = *host != '[' && strchr(host, ':') != strrchr(host, ':');
    if (lacks_brackets || !destination_parse(host, &destination, err) || destination.is_wildcard) {
        return error_set(err, ERROR_INVALID,
                         "must name a host, as example.com, 192.0.2.7:8080 or [2001:db8::1]; "
                         "escape any / ? or # in a password");
    }
    return true;
}

static bool read_text(json_t *value, enum typing typing, const char **url, struct error *err)
{
    if (!field_text.read(&url_text, value, typing, url, err)) {
        return false;
    }
    for (const char *at = *url; *at; at++) {
        if (g_ascii_iscntrl(*at)) {
            return error_set(err, ERROR_INVALID, "holds a line break or another control character");
        }
    }
    return (**url != ' ' && !g_str_has_suffix(*url, " ")) ||
           error_set(err, ERROR_INVALID, "starts or ends with a space");
}

static bool web_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                     struct error *err)
{
    (void)field;
    const char **url = slot;
    return read_text(value, typing, url, err) && check_web(*url, "https:// or http://", err);
}

static bool s3_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                    struct error *err)
{
    (void)field;
    const char **url = slot;
    return read_text(value, typing, url, err) && s3_url_parse(*url, &(struct s3_url){0}, err);
}

static bool source_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                        struct error *err)
{
    (void)field;
    const char **url = slot;
    struct s3_url parsed;
    if (!read_text(value, typing, url, err)) {
        return false;
    }
    if (!url_is_s3(*url)) {
        return check_web(*url, "https://, http:// or s3://", err);
    }
    return s3_url_parse(*url, &parsed, err) &&
           (*parsed.key || error_set(err, ERROR_INVALID, "must name a key or a folder in it"));
}

static json_t *url_write(const struct field *field, const void *slot)
{
    return field_text.write(field, slot);
}

static json_t *url_describe(const struct field *field)
{
    (void)field;
    return field_text.describe(&url_text);
}

const struct field_type field_url = {web_read, url_write, url_describe, NULL};
const struct field_type field_source_url = {source_read, url_write, url_describe, NULL};
const struct field_type field_s3_url = {s3_read, url_write, url_describe, NULL};
