#include "lib/kafka/client.h"

#include <glib.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <syslog.h>
#include <unistd.h>

#include "lib/base/cleanup.h"
#include "lib/base/log.h"
#include "lib/kafka/security.h"

#define DESTROY_SECONDS 3

static const struct kafka_property shared_properties[] = {
    {"client.id", "mayfly"},
    {"socket.nagle.disable", "true"},
    {"socket.keepalive.enable", "true"},
    {"reconnect.backoff.max.ms", "1000"},
    {"log.connection.close", "false"},
    {"message.max.bytes", "2097152"},
    {0},
};

/* The library's own threads have no caller to report to. */
static void on_log(const rd_kafka_t *client, int level, const char *facility, const char *text)
{
    (void)client, (void)facility;
    log_write(level <= LOG_ERR ? LOG_LEVEL_WARNING : LOG_LEVEL_DEBUG, "Kafka: %s", text);
}

bool kafka_apply(rd_kafka_conf_t *conf, const struct kafka_property *properties, struct error *err)
{
    char cause[256];
    for (const struct kafka_property *at = properties; at->name; at++) {
        if (at->value &&
            rd_kafka_conf_set(conf, at->name, at->value, cause, sizeof cause) != RD_KAFKA_CONF_OK) {
            return error_set(err, ERROR_INVALID, "Kafka: %s", cause);
        }
    }
    return true;
}

rd_kafka_t *kafka_client_new(rd_kafka_type_t type, rd_kafka_conf_t *conf,
                             const struct kafka_settings *settings,
                             const struct kafka_property *properties, struct error *err)
{
    const struct kafka_property address[] = {{"bootstrap.servers", settings->brokers}, {0}};
    rd_kafka_conf_set_log_cb(conf, on_log);
    rd_kafka_t *client = NULL;
    AUTO_CLOSE int chain_fd = -1;
    if (kafka_apply(conf, shared_properties, err) && kafka_apply(conf, address, err) &&
        kafka_secure(conf, settings, &chain_fd, err) && kafka_apply(conf, properties, err)) {
        char cause[256] = "";
        client = rd_kafka_new(type, conf, cause, sizeof cause);
        error_record(err, ERROR_SYSTEM, "Kafka: %s", cause);
    }
    if (!client) {
        rd_kafka_conf_destroy(conf);
    }
    return client;
}

static void *destroy(void *client)
{
    rd_kafka_destroy_flags(client, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
    return NULL;
}

static bool destroy_in_time(rd_kafka_t *client)
{
    pthread_t thread;
    struct timespec deadline = {time(NULL) + DESTROY_SECONDS, 0};
    return pthread_create(&thread, NULL, destroy, client) == 0 &&
           pthread_timedjoin_np(thread, NULL, &deadline) == 0;
}

struct kafka_bell {
    struct event *event;
    void (*rung)(void *context);
    void *context;
};

static void on_ring(int fd, short what, void *context)
{
    (void)what;
    struct kafka_bell *bell = context;
    eventfd_read(fd, &(eventfd_t){0});
    bell->rung(bell->context);
}

struct kafka_bell *kafka_bell_new(struct event_base *base, void (*rung)(void *context),
                                  void *context, struct error *err)
{
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0) {
        error_record_errno(err, "eventfd");
        return NULL;
    }
    struct kafka_bell *bell = g_new(struct kafka_bell, 1);
    *bell = (struct kafka_bell){event_new(base, fd, EV_READ | EV_PERSIST, on_ring, bell), rung,
                                context};
    event_add(bell->event, NULL);
    return bell;
}

void kafka_bell_attach(struct kafka_bell *bell, rd_kafka_queue_t *queue)
{
    rd_kafka_queue_io_event_enable(queue, event_get_fd(bell->event), &(eventfd_t){1},
                                   sizeof(eventfd_t));
    /* A queue rings as it stops being empty, which it may have done already. */
    eventfd_write(event_get_fd(bell->event), 1);
}

void kafka_client_free(rd_kafka_t *client, struct kafka_bell *bell)
{
    bool is_gone = !client || destroy_in_time(client);
    if (bell) {
        int fd = event_get_fd(bell->event);
        event_free(bell->event);
        g_free(bell);
        /* Threads that live on still ring it. */
        if (is_gone) {
            close(fd);
        }
    }
}
