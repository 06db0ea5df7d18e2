#include "config/connections.h"

/* A setting that would be ignored is refused: whoever gave it believes that they are protected. */
static bool check(const struct settings *settings, struct error *err)
{
    const struct kafka_settings *kafka = &settings->kafka;
    const struct redis_settings *redis = &settings->redis;
    const struct s3_settings *s3 = &settings->s3;
    const struct {
        bool is_broken;
        const char *complaint;
    } rules[] = {
        {!kafka->tls && pem_files_are_named(&kafka->pem),
         "kafka.ca_file, kafka.cert_file and kafka.key_file need kafka.tls to be true"},
        {kafka->sasl == SASL_NONE && (kafka->user || kafka->password),
         "kafka.user and kafka.password need a mechanism in kafka.sasl"},
        {kafka->sasl != SASL_NONE && !(kafka->user && kafka->password),
         "kafka.sasl needs kafka.user and kafka.password"},
        {redis->url && !g_str_has_prefix(redis->url, "rediss:") && pem_files_are_named(&redis->pem),
         "redis.ca_file, redis.cert_file and redis.key_file need a rediss:// address in redis.url"},
        {s3->endpoint && !g_str_has_prefix(s3->endpoint, "https:") && s3->pem.ca_file,
         "s3.ca_file needs an https:// address in s3.endpoint"},
        {s3->credentials_file && (s3->access_key || s3->secret_key || s3->session_token),
         "s3.credentials_file takes the place of s3.access_key, s3.secret_key and "
         "s3.session_token: set one or the other"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(rules); i++) {
        if (rules[i].is_broken) {
            return error_set(err, ERROR_INVALID, "%s", rules[i].complaint);
        }
    }
    return true;
}

bool connections_load(struct settings *settings, struct error *err)
{
    if (settings->s3.credentials_file) {
        settings->s3.credentials = kept_file_new(settings->s3.credentials_file);
    }
    return check(settings, err) && pem_files_read(&settings->kafka.pem, "kafka", err) &&
           pem_files_read(&settings->redis.pem, "redis", err) &&
           pem_files_read(&settings->s3.pem, "s3", err) &&
           pem_files_read(&settings->egress.pem, "egress", err);
}

void connections_clear(struct settings *settings)
{
    pem_files_clear(&settings->kafka.pem);
    pem_files_clear(&settings->redis.pem);
    pem_files_clear(&settings->s3.pem);
    pem_files_clear(&settings->egress.pem);
    pem_files_clear(&settings->tls);
    g_clear_pointer(&settings->s3.credentials, kept_file_free);
}
