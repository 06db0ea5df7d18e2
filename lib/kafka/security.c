#include "lib/kafka/security.h"

#include <string.h>
#include <sys/mman.h>

#include "lib/base/fd.h"
#include "lib/kafka/client.h"

/* Earlier versions repeat their nonce in SCRAM's last message, which Kafka 4 refuses. */
#define SOUND_SCRAM_VERSION 0x02060100

static const char *const mechanisms[] = {
    [SASL_PLAIN] = "PLAIN",
    [SASL_SCRAM_SHA_256] = "SCRAM-SHA-256",
    [SASL_SCRAM_SHA_512] = "SCRAM-SHA-512",
};

static const char *protocol_of(const struct kafka_settings *settings)
{
    if (settings->sasl == SASL_NONE) {
        return settings->tls ? "ssl" : "plaintext";
    }
    return settings->tls ? "sasl_ssl" : "sasl_plaintext";
}

/* Given as text, a certificate would lose the intermediate ones that follow it. */
static bool offer_as_file(const char *chain, int *fd, struct error *err)
{
    *fd = memfd_create("certificate", MFD_CLOEXEC);
    return *fd >= 0 ? fd_write_all(*fd, chain, strlen(chain), err)
                    : error_from_errno(err, "hold kafka.cert_file in memory");
}

bool kafka_secure(rd_kafka_conf_t *conf, const struct kafka_settings *settings, int *chain_fd,
                  struct error *err)
{
    const struct pem_files *pem = &settings->pem;
    if (pem->cert && !offer_as_file(pem->cert, chain_fd, err)) {
        return false;
    }
    g_autofree char *chain = pem->cert ? g_strdup_printf("/proc/self/fd/%d", *chain_fd) : NULL;
    const struct kafka_property properties[] = {
        {"security.protocol", protocol_of(settings)},
        {"ssl.endpoint.identification.algorithm", "https"},
        {"ssl.ca.pem", pem->ca},
        {"ssl.certificate.location", chain},
        {"ssl.key.pem", pem->key},
        {"sasl.mechanism", mechanisms[settings->sasl]},
        {"sasl.username", settings->user},
        {"sasl.password", settings->password},
        {0},
    };
    return kafka_apply(conf, properties, err);
}

/* The library has one code for most of these, so they are told apart by their words. */
static const struct symptom {
    const char *words;
    enum error_kind kind;
    const char *remedy;
} symptoms[] = {
    {"certificate verify failed", ERROR_SYSTEM,
     "the broker's certificate must be valid, be signed by kafka.ca_file, and name the host in "
     "kafka.brokers and the one that the broker advertises"},
    {"alert bad certificate", ERROR_SYSTEM, "check kafka.cert_file and kafka.key_file"},
    {"alert certificate", ERROR_SYSTEM, "check kafka.cert_file and kafka.key_file"},
    {"alert unknown ca", ERROR_SYSTEM, "check kafka.cert_file and kafka.key_file"},
    {"Unsupported SASL mechanism", ERROR_SYSTEM, "check kafka.sasl"},
    {"not valid in current SASL state", ERROR_SYSTEM, "this listener takes no kafka.sasl"},
    {"failed: Local:", ERROR_UNAVAILABLE, "the connection broke off while signing in"},
    {"SASL authentication error", ERROR_SYSTEM, "check kafka.user and kafka.password"},
    /* A broker that is starting or stopping can look like these. */
    {"SSL transport error", ERROR_UNAVAILABLE,
     "check that kafka.sasl, kafka.tls and kafka.cert_file suit the listener"},
    {"SSL", ERROR_UNAVAILABLE, "check that kafka.tls and kafka.cert_file suit the listener"},
    {"SASL", ERROR_UNAVAILABLE, "check that kafka.sasl suits the listener"},
};

static const struct symptom *find_symptom(const char *reason)
{
    for (size_t i = 0; i < G_N_ELEMENTS(symptoms); i++) {
        if (strstr(reason, symptoms[i].words)) {
            return &symptoms[i];
        }
    }
    return NULL;
}

static bool may_be_old_scram(const struct kafka_settings *settings, const char *reason)
{
    bool is_scram = settings->sasl == SASL_SCRAM_SHA_256 || settings->sasl == SASL_SCRAM_SHA_512;
    return is_scram && rd_kafka_version() < SOUND_SCRAM_VERSION &&
           strstr(reason, "invalid credentials");
}

bool kafka_explain(const struct kafka_settings *settings, const char *reason, struct error *err)
{
    const struct symptom *symptom = find_symptom(reason);
    if (!symptom) {
        return false;
    }
    /* The remedy leads, since a long reason is cut short. */
    if (may_be_old_scram(settings, reason)) {
        error_record(
            err, symptom->kind,
            "Kafka: SCRAM with Kafka 4 needs librdkafka 2.6.1 or later, and this is %s: "
            "upgrade it, or set kafka.sasl to plain, over TLS; with an older Kafka, %s (%s)",
            rd_kafka_version_str(), symptom->remedy, reason);
    } else {
        error_record(err, symptom->kind, "Kafka: %s (%s)", symptom->remedy, reason);
    }
    return true;
}
