#include "schemas/bucket.h"

#include <string.h>

static const struct text_rule region_rule = {64, "A-Za-z0-9", "A-Za-z0-9_-",
                                             .shape = "a region, such as us-east-1"};

static const struct field bucket_fields[] = {
    {FIELD(text, bucket, name), .rule = &bucket_name_rule, .required = true,
     .help = "As in s3://NAME/KEY."},
    {FIELD(url, bucket, endpoint), .required = true, .help = "Its URL, without the bucket."},
    {FIELD(text, bucket, region), .rule = &region_rule, .fallback_text = "us-east-1",
     .help = "The region that requests are signed for."},
    {FIELD(choice, bucket, style), .choices = (const char *const[]){"path", "host", NULL},
     .help = "Where a URL names the bucket: path (HOST/BUCKET) or host (BUCKET.HOST)."},
    {FIELD(text, bucket, prefix), .help = "Jobs may only name keys in this folder."},
    {FIELD(text, bucket, access_key), .rule = &secret_name_rule, .required = true,
     .help = "The secret that holds the key's id."},
    {FIELD(text, bucket, secret_key), .rule = &secret_name_rule, .required = true,
     .help = "The secret that holds the key's secret."},
    {FIELD(text, bucket, session_token), .rule = &secret_name_rule,
     .help = "The secret that holds the token of a temporary key."},
    {FIELD(choice, bucket, access), .choices = (const char *const[]){"read", "write", NULL},
     .help = "read, or write, which includes reading."},
    {0},
};

static bool check_bucket(const void *object, struct error *err)
{
    const struct bucket *bucket = object;
    if (!g_regex_match_simple("^https?://[^/@?#]+/?$", bucket->endpoint, 0, 0)) {
        error_record(err, ERROR_INVALID, "must look like https://s3.example.com[:PORT]");
        return error_in_field(err, "endpoint");
    }
    g_autofree char *top = g_strconcat("s3://", bucket->name, "/", bucket->prefix, NULL);
    if (!s3_url_parse(top, &(struct s3_url){0}, err)) {
        error_record(err, ERROR_INVALID, "must be a folder, such as uploads/ or team/a/");
        return error_in_field(err, "prefix");
    }
    return true;
}

const struct table bucket_table = {bucket_fields, sizeof(struct bucket), check_bucket};

/* The prefix "team" holds "team/a", and not "team-2/a". */
static bool holds(const char *prefix, const char *key, bool is_folder)
{
    if (!prefix || !*prefix) {
        return true;
    }
    size_t length = strlen(prefix) - (size_t)g_str_has_suffix(prefix, "/");
    return strncmp(key, prefix, length) == 0 &&
           (key[length] == '/' || (is_folder && key[length] == '\0'));
}

bool buckets_find(const json_t *buckets, const struct s3_url *url, enum bucket_access access,
                  struct bucket *bucket, struct error *err)
{
    const char *lack = "have no bucket of that name";
    bool is_held = false;
    for (size_t i = 0; i < json_array_size(buckets); i++) {
        json_t *item = json_array_get(buckets, i);
        if (!g_str_equal(json_string_value(json_object_get(item, "name")), url->bucket)) {
            continue;
        }
        *bucket = (struct bucket){0};
        table_read(&bucket_table, item, TYPING_STRICT, bucket, &(struct error){0});
        bool holds_key = holds(bucket->prefix, url->key, access == BUCKET_WRITE);
        if (holds_key && bucket->access >= access) {
            return true;
        }
        is_held |= holds_key;
        lack = is_held ? "give only read access there" : "have no prefix that holds it";
    }
    return error_set(err, ERROR_FORBIDDEN, "s3://%s/%.200s: the project's `buckets` %s",
                     url->bucket, url->key, lack);
}

static bool check_url(const json_t *buckets, const char *url, enum bucket_access access,
                      json_t *secrets, struct error *err)
{
    struct s3_url parsed;
    struct bucket bucket;
    if (!url || !url_is_s3(url)) {
        return true;
    }
    if (!s3_url_parse(url, &parsed, err) || !buckets_find(buckets, &parsed, access, &bucket, err)) {
        return false;
    }
    const char *names[] = {bucket.access_key, bucket.secret_key, bucket.session_token};
    for (size_t i = 0; secrets && i < G_N_ELEMENTS(names) && names[i]; i++) {
        json_object_set_new(secrets, names[i], json_null());
    }
    return true;
}

/* With a bucket's key in hand, a job would be bound by no prefix. */
static bool check_secrets(const json_t *buckets, const struct job *job, struct error *err)
{
    static const char *const members[] = {"access_key", "secret_key", "session_token"};
    json_auto_t *wanted = json_array_size(buckets) > 0 ? job_secrets(job) : NULL;
    for (size_t i = 0; i < json_array_size(buckets) && json_object_size(wanted) > 0; i++) {
        for (size_t m = 0; m < G_N_ELEMENTS(members); m++) {
            const char *name =
                json_string_value(json_object_get(json_array_get(buckets, i), members[m]));
            if (name && json_object_get(wanted, name)) {
                error_record(
                    err, ERROR_FORBIDDEN,
                    "\"%s\" is a credential of the project's `buckets`, which no job may see",
                    name);
                return error_in_field(err, "secrets");
            }
        }
    }
    return true;
}

bool buckets_check_job(const json_t *buckets, const struct job *job, json_t *secrets,
                       struct error *err)
{
    const char *path;
    json_t *input;
    json_object_foreach (job->inputs, path, input) {
        const char *url = json_string_value(json_object_get(input, "url"));
        if (!check_url(buckets, url, BUCKET_READ, secrets, err)) {
            return error_in_field(err, "inputs.%s.url", path);
        }
    }
    return (check_url(buckets, job->deliver_to, BUCKET_WRITE, secrets, err) ||
            error_in_field(err, "deliver_to")) &&
           check_secrets(buckets, job, err);
}
