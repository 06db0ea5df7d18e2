/* Every setting, and the example file that is printed from them. */
#include "config/settings.h"

#include <string.h>

#include "lib/base/units.h"
#include "schemas/job.h"
#include "schemas/url.h"

static bool is_long_enough(const char *key)
{
    return strlen(key) >= 16;
}

static const struct text_rule key_rule = {256,
                                          "!-~",
                                          "!-~",
                                          is_long_enough,
                                          "a key: 16 or more ASCII characters, without spaces",
                                          .secret = true};
static const struct text_rule prefix_rule = {64, "A-Za-z0-9", "A-Za-z0-9_-",
                                             .shape = "a prefix: letters, digits, _ and -"};

static const struct text_rule queues_rule = {16384, "a-z0-9", "a-z0-9_, -",
                                             .shape = "queues' names, with commas between them"};

static bool is_domain(const char *name)
{
    return g_regex_match_simple("^([a-z0-9-]+\\.)*[a-z][a-z0-9-]*$", name, 0, 0);
}

/* A preview's own label, and its dot, must still fit in a host name. */
static const struct text_rule domain_rule = {
    189, "a-z0-9", "a-z0-9.-", is_domain, .shape = "a domain's name in lower case, without a port"};

static const struct field kafka_fields[] = {
    {FIELD(text, kafka_settings, brokers), .help = "HOST:PORT, with commas between several."},
    {FIELD(text, kafka_settings, prefix), .rule = &prefix_rule, .fallback_text = "mayfly",
     .help = "The first word of every topic's name, and of the consumer group's."},
    {FIELD(count, kafka_settings, partitions), .fallback = 4, .min = 1, .max = 1024,
     .help = "Partitions of a topic that mayfly makes. Workers may outnumber them."},
    {FIELD(count, kafka_settings, replicas), .max = 16,
     .help = "Copies of a topic that mayfly makes. By default, as the brokers are set."},
    {FIELD_AS("retention", duration, kafka_settings, retention_ms), .fallback = 7 * DAY_MS,
     .min = SECOND_MS, .max = 3650 * DAY_MS,
     .help = "How long messages and events stay, at least. Those of unfinished jobs always do."},
    {FIELD(flag, kafka_settings, tls), .help = "Use TLS, and verify each broker's name."},
    {FIELD_AS("ca_file", text, kafka_settings, pem.ca_file),
     .help = "The authorities that may vouch for a broker, as PEM. By default, the system's."},
    {FIELD_AS("cert_file", text, kafka_settings, pem.cert_file),
     .help = "A client certificate, as PEM, if the brokers ask for one."},
    {FIELD_AS("key_file", text, kafka_settings, pem.key_file), .help = "Its key, as PEM."},
    {FIELD(choice, kafka_settings, sasl),
     .choices = (const char *const[]){"none", "plain", "scram-sha-256", "scram-sha-512", NULL},
     .help = "none, plain, scram-sha-256 or scram-sha-512."},
    {FIELD(text, kafka_settings, user), .help = "For SASL."},
    {FIELD(text, kafka_settings, password), .help = "For SASL."},
    {0},
};
static const struct table kafka_table = {kafka_fields, sizeof(struct kafka_settings), NULL};

static const struct field redis_fields[] = {
    {FIELD(text, redis_settings, url),
     .help =
         "redis://[USER:PASSWORD@]HOST[:PORT][/DATABASE], rediss://... for TLS, or unix:///PATH."},
    {FIELD_AS("ca_file", text, redis_settings, pem.ca_file),
     .help = "The authorities that may vouch for Redis, as PEM. By default, the system's."},
    {FIELD_AS("cert_file", text, redis_settings, pem.cert_file),
     .help = "A client certificate, as PEM, if Redis asks for one."},
    {FIELD_AS("key_file", text, redis_settings, pem.key_file), .help = "Its key, as PEM."},
    {FIELD(flag, redis_settings, trust_persistence),
     .help =
         "Accept a Redis with no append-only file, for a service that is durable by other means."},
    {0},
};
static const struct table redis_table = {redis_fields, sizeof(struct redis_settings), NULL};

static const struct field s3_fields[] = {
    {FIELD(text, s3_settings, endpoint), .help = "The object store's URL, without the bucket."},
    {FIELD(text, s3_settings, bucket), .fallback_text = "mayfly", .help = "Made if it is missing."},
    {FIELD(text, s3_settings, region), .fallback_text = "us-east-1",
     .help = "The region that requests are signed for."},
    {FIELD(text, s3_settings, access_key), .help = "The key's id."},
    {FIELD(text, s3_settings, secret_key), .help = "The key's secret."},
    {FIELD(text, s3_settings, session_token), .help = "The token of a temporary key."},
    {FIELD(text, s3_settings, credentials_file),
     .help = "In place of those three, a file in AWS's format. It is read again when it changes."},
    {FIELD(text, s3_settings, profile), .fallback_text = "default",
     .help = "The section of that file to use."},
    {FIELD(choice, s3_settings, style), .choices = (const char *const[]){"path", "host", NULL},
     .help = "Where a URL names the bucket: path (HOST/BUCKET) or host (BUCKET.HOST)."},
    {FIELD(flag, s3_settings, shared),
     .help = "The endpoint is a public service, such as AWS's, which projects may reach too."},
    {FIELD_AS("ca_file", text, s3_settings, pem.ca_file),
     .help = "The authorities that may vouch for the store, as PEM. By default, the system's."},
    {0},
};
static const struct table s3_table = {s3_fields, sizeof(struct s3_settings), NULL};

static const struct field tls_fields[] = {
    {FIELD(text, pem_files, cert_file),
     .help = "The API's certificate, then any intermediate ones, as PEM. Turns plain HTTP off."},
    {FIELD(text, pem_files, key_file), .help = "Its key, as PEM."},
    {0},
};
static const struct table tls_table = {tls_fields, sizeof(struct pem_files), NULL};

static const struct field egress_fields[] = {
    {FIELD_AS("ca_file", text, egress_settings, pem.ca_file),
     .help = "Authorities to trust besides the system's, as PEM."},
    {FIELD_AS("timeout", duration, egress_settings, timeout_ms), .fallback = 30 * SECOND_MS,
     .min = SECOND_MS, .max = 10 * MINUTE_MS,
     .help = "How long a server may stall. It gets a second more for each 64 KiB that moves."},
    {FIELD_AS("transfer", duration, egress_settings, transfer_ms), .fallback = 15 * MINUTE_MS,
     .min = SECOND_MS, .max = DAY_MS,
     .help = "Time for a job's inputs by URL, and again for deliver_to, if its timeout is less."},
    {FIELD_AS("webhook_retry", duration, egress_settings, webhook_retry_ms), .fallback = DAY_MS,
     .max = 7 * DAY_MS, .help = "For how long after its event a webhook is tried again."},
    {0},
};
static const struct table egress_table = {egress_fields, sizeof(struct egress_settings), NULL};

static bool is_own_address(const char *text)
{
    return g_hostname_is_ip_address(text) && !g_str_equal(text, "0.0.0.0") &&
           !g_str_equal(text, "::");
}

static const struct text_rule own_address_rule = {64, .accepts = is_own_address,
                                                  .shape = "one IP address of this host"};

static const struct field live_fields[] = {
    {FIELD_AS("max", count, live_settings, most), .fallback = 1000, .max = 3000,
     .help = "Most live sandboxes at once. With 0 it takes none, and listens on no port."},
    {FIELD(count, live_settings, overcommit), .fallback = 1, .min = 1, .max = 1024,
     .help =
         "Each takes only its memory and disk limits, divided by this, from the room for jobs."},
    {FIELD_AS("memory_floor", size, live_settings, memory_floor_bytes), .fallback = 128 * MIB,
     .max = 64 * TIB, .help = "It takes no more while its host has less memory available."},
    {FIELD_AS("disk_floor", size, live_settings, disk_floor_bytes), .fallback = 512 * MIB,
     .max = 1024 * TIB, .help = "It takes no more while worker.data has less disk free."},
    {FIELD(text, live_settings, host), .rule = &own_address_rule,
     .help = "Where dispatchers reach it. By default, the address from which it reaches Redis."},
    {FIELD(count, live_settings, port), .max = UINT16_MAX,
     .help = "The port there. By default, any that is free."},
    {0},
};
static const struct table live_table = {live_fields, sizeof(struct live_settings), NULL};

static const char *const accelerator_names[] = {
    [ACCELERATOR_KVM] = "kvm", [ACCELERATOR_EMULATION] = "emulation", NULL};

static const struct field microvm_fields[] = {
    {FIELD(text, microvm_settings, guest), .fallback_text = "/var/lib/mayfly/guest",
     .help = "The kernel and initramfs that `mayfly make-guest` has made."},
    {FIELD(choice, microvm_settings, accelerator), .choices = accelerator_names,
     .help = "Emulation needs no KVM, but is many times slower and a weaker wall."},
    {0},
};
static const struct table microvm_table = {microvm_fields, sizeof(struct microvm_settings), NULL};

static const struct field e2b_fields[] = {
    {FIELD(url, e2b_settings, url), .help = "The service's API, as E2B_API_URL is to an SDK."},
    {FIELD(url, e2b_settings, sandbox_url),
     .help = "Where its sandboxes are reached, as E2B_SANDBOX_URL is."},
    {FIELD(text, e2b_settings, key), .rule = &key_rule, .help = "The account's API key."},
    {FIELD(text, e2b_settings, template), .fallback_text = "base",
     .help = "The account's template, which stands for `base` in every job."},
    {0},
};
static const struct table e2b_table = {e2b_fields, sizeof(struct e2b_settings), NULL};

static bool runtimes_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                          struct error *err)
{
    if (!json_is_string(value)) {
        return field_mismatch(value, "names with commas between them", err);
    }
    g_auto(GStrv) names = g_regex_split_simple("[, ]+", json_string_value(value), 0, 0);
    for (char **name = names; *name; name++) {
        json_auto_t *one = json_string(*name);
        enum runtime runtime = RUNTIME_NAMESPACE;
        if (!field_choice.read(field, one, typing, &runtime, err)) {
            return false;
        }
        *(int64_t *)slot |= RUNTIME_BIT(runtime);
    }
    return *names || error_set(err, ERROR_INVALID, "names no runtime");
}

static void runtimes_reset(const struct field *field, void *slot)
{
    *(int64_t *)slot = RUNTIME_BIT(field->fallback);
}

static json_t *runtimes_write(const struct field *field, const void *slot)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (int i = 0; field->choices[i]; i++) {
        if (*(const int64_t *)slot & RUNTIME_BIT(i)) {
            g_string_append_printf(names, "%s%s", names->len > 0 ? "," : "", field->choices[i]);
        }
    }
    return json_string(names->str);
}

static json_t *runtimes_describe(const struct field *field)
{
    return field_text.describe(field);
}

static const struct field_type field_runtimes = {runtimes_read, runtimes_write, runtimes_describe,
                                                 runtimes_reset};

static const struct field worker_fields[] = {
    {FIELD(text, worker_settings, data), .fallback_text = "/var/lib/mayfly/worker",
     .help = "Unpacked templates and scratch volumes. Each worker needs a folder of its own."},
    {FIELD(text, worker_settings, user),
     .help = "Whom the worker becomes after its start. By default mayfly, or else nobody."},
    {FIELD(text, worker_settings, listen),
     .help =
         "HOST:PORT for /healthz, /readyz and /metrics, such as 0.0.0.0:7701. By default, none."},
    {FIELD_AS("cpu", cores, worker_settings, cpu_millis), .max = 4096 * 1000LL,
     .help = "Cores for jobs. By default, all that the worker may use."},
    {FIELD(count, worker_settings, cpu_overcommit), .fallback = 4, .min = 1, .max = 64,
     .help = "Running jobs' CPU limits add up to at most this many times worker.cpu."},
    {FIELD_AS("memory", size, worker_settings, memory_bytes), .max = 64 * TIB,
     .help = "Memory for jobs, never overcommitted. By default, 80% of what the worker may use."},
    {FIELD_AS("disk", size, worker_settings, disk_bytes), .max = 1024 * TIB,
     .help = "Disk for jobs, never overcommitted. By default, 80% of what is free at start."},
    {FIELD(count, worker_settings, warm), .fallback = 4, .max = 1024,
     .help = "Sandboxes that are kept ready."},
    {FIELD_AS("cache", size, worker_settings, cache_bytes), .max = 1024 * TIB,
     .help =
         "Disk for templates and mounted inputs. By default, a tenth of what is free at start."},
    {FIELD_AS("lease", duration, worker_settings, lease_ms), .fallback = 30 * SECOND_MS,
     .min = SECOND_MS, .max = HOUR_MS,
     .help = "How long a silent worker keeps its jobs before they start elsewhere."},
    {FIELD_AS("drain", duration, worker_settings, drain_ms), .fallback = 20 * SECOND_MS,
     .max = 3650 * DAY_MS, .may_be_unlimited = true,
     .help = "How long running jobs get after SIGTERM before they start elsewhere, or unlimited."},
    {FIELD_AS("cancel_grace", duration, worker_settings, cancel_grace_ms),
     .fallback = 10 * SECOND_MS, .max = HOUR_MS,
     .help = "How long a cancelled job has between SIGTERM and its end."},
    {FIELD(runtimes, worker_settings, runtimes), .choices = runtime_names,
     .help = "The kinds of sandbox that it makes, with commas between them. Each must work here."},
    {FIELD(text, worker_settings, queues), .rule = &queues_rule,
     .help = "The queues to serve, with commas between them. By default, all."},
    {FIELD(count, worker_settings, ready_jobs), .fallback = 2000, .min = 1, .max = 10000000,
     .help = "Waiting jobs of one queue that Redis holds whole. The rest stay in Kafka."},
    {FIELD(text, worker_settings, base_tar),
     .help = "A .tar.zst to use if the fleet has no base template. Made there if it is missing."},
    {FIELD(object, worker_settings, live), .table = &live_table, .help = "Live sandboxes."},
    {FIELD(object, worker_settings, microvm), .table = &microvm_table,
     .help = "The runtime microvm."},
    {FIELD(object, worker_settings, e2b), .table = &e2b_table, .help = "The runtime e2b."},
    {0},
};
static const struct table worker_table = {worker_fields, sizeof(struct worker_settings), NULL};

static bool is_within(const char *name, const char *domain)
{
    g_autofree char *suffix = g_strconcat(".", domain, NULL);
    return g_str_equal(name, domain) || g_str_has_suffix(name, suffix);
}

/* A preview could take the API's origin, or its scripts set cookies for it. None can for localhost.
 */
static bool check_settings(const void *object, struct error *err)
{
    const struct settings *settings = object;
    g_autofree char *given = NULL;
    g_uri_split(settings->public_url ?: "", G_URI_FLAGS_ENCODED, NULL, NULL, &given, NULL, NULL,
                NULL, NULL, NULL);
    g_autofree char *host = g_ascii_strdown(given ?: "localhost", -1);
    if (g_str_has_suffix(host, ".")) {
        host[strlen(host) - 1] = '\0';
    }
    if (!g_str_equal(host, "localhost") &&
        (is_within(host, settings->preview_domain) || is_within(settings->preview_domain, host))) {
        error_record(err, ERROR_INVALID,
                     "previews need a domain apart from public_url's host, %s: neither may lie "
                     "within the other",
                     host);
        return error_in_field(err, "preview_domain");
    }
    return true;
}

static const struct field settings_fields[] = {
    {FIELD(text, settings, api_key), .rule = &key_rule,
     .help = "The operator's key, which may do anything in any project."},
    {FIELD(text, settings, metrics_key), .rule = &key_rule,
     .help = "Prometheus's key, which opens /metrics of either role and nothing else."},
    {FIELD(count, settings, metrics_schedules), .fallback = 10000, .max = 100000,
     .help = "How many of each project's schedules have series in /metrics."},
    {FIELD(text, settings, secrets_key), .rule = &key_rule,
     .help = "Random text that encrypts secrets. The same for every dispatcher and worker."},
    {FIELD(text, settings, old_secrets_key), .rule = &key_rule,
     .help = "The one before it, until each secret has been set again."},
    {FIELD(text, settings, listen), .fallback_text = "127.0.0.1:7700",
     .help = "The dispatcher's address."},
    {FIELD(url, settings, public_url),
     .help = "The URL by which users reach the API, for signed links. By default, as they asked."},
    {FIELD(text, settings, preview_domain), .rule = &domain_rule, .fallback_text = "localhost",
     .help =
         "Live sandboxes' ports are at PORT-ID.DOMAIN. Best a domain that serves nothing else."},
    {FIELD(choice, settings, log_level), .fallback = LOG_LEVEL_INFO, .choices = log_level_names,
     .help = "debug, info, warning or error."},
    {FIELD(choice, settings, log_format), .choices = log_format_names,
     .help = "text, which is key=value, or json."},
    {FIELD_AS("retention", duration, settings, retention_ms), .fallback = 7 * DAY_MS,
     .min = SECOND_MS, .max = 3650 * DAY_MS,
     .help = "How long a finished job keeps its result, logs and outputs, and its id."},
    {FIELD_AS("blob_retention", duration, settings, blob_retention_ms), .fallback = 30 * DAY_MS,
     .min = SECOND_MS, .max = 3650 * DAY_MS,
     .help = "How long after its last upload a blob can be given to a new job."},
    {FIELD_AS("paused_retention", duration, settings, paused_retention_ms), .fallback = 30 * DAY_MS,
     .min = SECOND_MS, .max = 3650 * DAY_MS,
     .help = "How long a paused sandbox keeps its files, unless it is resumed."},
    {FIELD_AS("sweep", duration, settings, sweep_ms), .fallback = 10 * MINUTE_MS, .min = SECOND_MS,
     .max = DAY_MS, .help = "The time between sweeps of Kafka and the object store."},
    {FIELD_AS("parked", size, settings, parked_bytes), .fallback = 256 * MIB, .min = KIB,
     .max = TIB,
     .help =
         "Room in Redis for a project's delayed jobs and those that wait for a concurrency key."},
    {FIELD(object, settings, tls), .table = &tls_table,
     .help = "HTTPS, for a dispatcher or serve."},
    {FIELD(object, settings, kafka), .table = &kafka_table, .help = "Where accepted jobs wait."},
    {FIELD(object, settings, redis), .table = &redis_table, .help = "Claims and results."},
    {FIELD(object, settings, s3), .table = &s3_table, .help = "Files, logs and templates."},
    {FIELD(object, settings, egress), .table = &egress_table,
     .help = "Requests that mayfly makes for projects: inputs, buckets and webhooks."},
    {FIELD(object, settings, worker), .table = &worker_table, .help = "Read by workers only."},
    {0},
};
const struct table settings_table = {settings_fields, sizeof(struct settings), check_settings};

static void append_example(GString *text, const struct table *table, int indent)
{
    for (const struct field *field = table->fields; field->name; field++) {
        g_string_append_printf(text, "\n%*s# %s\n", indent, "", field->help);
        if (field->table) {
            g_string_append_printf(text, "%*s%s:", indent, "", field->name);
            append_example(text, field->table, indent + 2);
            continue;
        }
        json_auto_t *schema = field->type->describe(field);
        g_autofree char *fallback = json_dumps(json_object_get(schema, "default"), JSON_ENCODE_ANY);
        g_string_append_printf(text, "%*s#%s:%s%s\n", indent, "", field->name, fallback ? " " : "",
                               fallback ?: "");
    }
}

char *settings_example(void)
{
    GString *text =
        g_string_new("# Every setting, with its default. Pass the file with --config.\n"
                     "# A variable overrides each: MAYFLY_KAFKA_BROKERS sets kafka.brokers.\n");
    append_example(text, &settings_table, 0);
    return g_string_free(text, false);
}
