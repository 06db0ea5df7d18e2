/* The daemons' settings, from a YAML file and from MAYFLY_* variables, which win. */
#pragma once

#include "config/kept_file.h"
#include "config/pem.h"
#include "lib/base/log.h"
#include "schemas/field.h"

enum sasl {
    SASL_NONE,
    SASL_PLAIN,
    SASL_SCRAM_SHA_256,
    SASL_SCRAM_SHA_512
};
enum s3_style {
    S3_STYLE_PATH,
    S3_STYLE_HOST
};

struct kafka_settings {
    const char *brokers; /* NULL: no Kafka */
    const char *prefix;
    int64_t partitions;
    int64_t replicas; /* 0: the broker's default */
    int64_t retention_ms;
    bool tls;
    struct pem_files pem;
    enum sasl sasl;
    const char *user, *password;
};

struct redis_settings {
    const char *url;
    bool trust_persistence;
    struct pem_files pem;
};

struct s3_settings {
    const char *endpoint, *bucket, *region, *access_key, *secret_key, *session_token;
    const char *credentials_file, *profile;
    struct kept_file *credentials; /* owned; NULL with no credentials_file */
    enum s3_style style;
    bool shared;
    struct pem_files pem;
};

struct egress_settings {
    struct pem_files pem;
    int64_t timeout_ms, transfer_ms, webhook_retry_ms;
};

struct live_settings {
    int64_t most, overcommit, memory_floor_bytes, disk_floor_bytes;
    const char *host; /* NULL: the address from which it reaches Redis */
    int64_t port;
};

enum accelerator {
    ACCELERATOR_KVM,
    ACCELERATOR_EMULATION,
};

struct microvm_settings {
    const char *guest;
    enum accelerator accelerator;
};

struct e2b_settings {
    const char *url, *sandbox_url, *key, *template;
};

struct worker_settings {
    const char *data;
    const char *user;
    const char *listen;                           /* NULL: none */
    int64_t cpu_millis, memory_bytes, disk_bytes; /* 0: found from the machine */
    int64_t cpu_overcommit;
    int64_t runtimes; /* a set of RUNTIME_BIT() */
    int64_t warm;
    int64_t cache_bytes; /* 0: found from the disk */
    int64_t lease_ms;
    int64_t drain_ms, cancel_grace_ms;
    const char *queues; /* with commas between them; NULL for all */
    int64_t ready_jobs;
    const char *base_tar;
    struct live_settings live;
    struct microvm_settings microvm;
    struct e2b_settings e2b;
};

struct settings {
    json_t *document; /* owned; the other members borrow from it */
    const char *api_key, *metrics_key;
    int64_t metrics_schedules;
    const char *secrets_key, *old_secrets_key;
    const char *listen, *public_url, *preview_domain;
    struct pem_files tls; /* read only by those who listen, since a worker has no use for the key */
    enum log_level log_level;
    enum log_format log_format;
    int64_t retention_ms, blob_retention_ms, paused_retention_ms, sweep_ms;
    int64_t parked_bytes;
    struct kafka_settings kafka;
    struct redis_settings redis;
    struct s3_settings s3;
    struct egress_settings egress;
    struct worker_settings worker;
};

extern const struct table settings_table;

/*
 * `path` may be NULL. Also reads the certificates and keys for Kafka, Redis and S3. An error names
 * the file and line, the variable, or the setting.
 */
bool settings_load(struct settings *settings, const char *path, struct error *err);
void settings_clear(struct settings *settings);

/* Whether the worker rents its sandboxes, and makes none itself. */
bool settings_are_hosted(const struct worker_settings *worker);

/* Fails, naming the setting at `path` and its variable, if `value` is NULL. */
bool settings_require(const char *value, const char *path, struct error *err);

/* The variable for a setting's path, to be freed: "kafka.brokers" gives "MAYFLY_KAFKA_BROKERS". */
char *settings_variable(const char *path);

/* A YAML file with every setting, its help and its default, commented out. To be freed. */
char *settings_example(void);
