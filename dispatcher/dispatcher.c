#include "dispatcher/dispatcher.h"

#include "dispatcher/api/outcomes.h"
#include "dispatcher/api/routes.h"
#include "dispatcher/convoys.h"
#include "dispatcher/courier.h"
#include "dispatcher/live/links.h"
#include "dispatcher/relay.h"
#include "dispatcher/scheduler.h"
#include "dispatcher/sweeper.h"
#include "lib/base/units.h"
#include "lib/loop/alarm.h"

#define THREADS 32
#define GRACE_MS (3 * SECOND_MS)

struct dispatcher {
    struct services services;
    struct http_server *server;
    struct relay *relay; /* NULL with no Kafka */
    struct sweeper *sweeper;
    struct courier *courier;
    struct scheduler *scheduler;
    struct alarm *grace;
};

static void on_notice(void *context, const char *subject)
{
    struct dispatcher *dispatcher = context;
    catalog_hear(dispatcher->services.catalog, subject);
    if (dispatcher->relay && (!subject || g_str_equal(subject, "outbox"))) {
        relay_wake(dispatcher->relay);
    }
    watches_notify(dispatcher->services.watches, subject);
}

static void on_grace_over(void *context)
{
    struct dispatcher *dispatcher = context;
    g_clear_pointer(&dispatcher->server, http_server_free);
    links_close(dispatcher->services.links);
}

static bool connect_kafka(struct dispatcher *dispatcher, struct error *err)
{
    struct services *services = &dispatcher->services;
    const struct kafka_settings *kafka = &services->settings->kafka;
    services->producer = kafka_producer_new(services->base, kafka, err);
    if (services->producer) {
        dispatcher->relay =
            relay_new(services->base, services->state, services->producer, kafka->prefix);
    }
    return services->producer != NULL;
}

static bool start(struct dispatcher *dispatcher, struct error *err)
{
    struct services *services = &dispatcher->services;
    const struct settings *settings = services->settings;
    services->state = state_new(services->base, settings, err);
    services->pool = services->state ? pool_new(services->base, THREADS, err) : NULL;
    if (!services->pool || (settings->kafka.brokers && !connect_kafka(dispatcher, err))) {
        return false;
    }
    services->surroundings = surroundings_new(services->base, settings, err);
    if (!services->surroundings) {
        return false;
    }
    services->catalog =
        catalog_new(services->base, settings, services->state, services->store, services->pool);
    services->readiness =
        readiness_new(services->base, settings, services->state, services->catalog, err);
    dispatcher->sweeper =
        services->readiness ? sweeper_new(services->base, settings, services->store, err) : NULL;
    dispatcher->courier = dispatcher->sweeper ? courier_new(services, err) : NULL;
    if (!dispatcher->courier) {
        return false;
    }
    dispatcher->scheduler = scheduler_new(services);
    state_listen(services->state, AUDIENCE_DISPATCHERS, on_notice, dispatcher);
    struct http_server_options options = {.listen = settings->listen,
                                          .handler = routes_handle,
                                          .context = services,
                                          .cert = settings->tls.cert,
                                          .key = settings->tls.key};
    dispatcher->server = http_server_new(services->base, &options, err);
    return dispatcher->server != NULL;
}

struct dispatcher *dispatcher_new(struct event_base *base, const struct settings *settings,
                                  struct blob_store *store, struct error *err)
{
    struct dispatcher *dispatcher = g_new0(struct dispatcher, 1);
    dispatcher->services = (struct services){.base = base,
                                             .settings = settings,
                                             .store = store,
                                             .watches = watches_new(),
                                             .outcomes = outcomes_new(base),
                                             .links = links_new(base)};
    dispatcher->services.convoys = convoys_new(&dispatcher->services);
    dispatcher->grace = alarm_new(base, on_grace_over, dispatcher);
    if (!start(dispatcher, err)) {
        g_clear_pointer(&dispatcher, dispatcher_free);
    }
    return dispatcher;
}

uint16_t dispatcher_port(const struct dispatcher *dispatcher)
{
    return http_server_port(dispatcher->server);
}

void dispatcher_drain(struct dispatcher *dispatcher)
{
    readiness_set_obstacle(dispatcher->services.readiness, "it is draining");
}

void dispatcher_stop(struct dispatcher *dispatcher)
{
    struct services *services = &dispatcher->services;
    services->is_stopping = true;
    sweeper_stop(dispatcher->sweeper);
    courier_stop(dispatcher->courier);
    watches_notify(services->watches, NULL);
    alarm_set(dispatcher->grace, services->open_calls > 0 ? GRACE_MS : 0);
}

bool dispatcher_is_stopped(const struct dispatcher *dispatcher)
{
    return !dispatcher->server && dispatcher->services.open_calls == 0 &&
           courier_is_stopped(dispatcher->courier);
}

void dispatcher_free(struct dispatcher *dispatcher)
{
    if (!dispatcher) {
        return;
    }
    struct services *services = &dispatcher->services;
    http_server_free(dispatcher->server);
    convoys_stop(services->convoys);
    readiness_stop(services->readiness);
    catalog_stop(services->catalog);
    pool_free(services->pool);
    sweeper_free(dispatcher->sweeper);
    g_clear_pointer(&services->producer, kafka_producer_free);
    state_free(services->state);
    convoys_free(services->convoys);
    catalog_free(services->catalog);
    readiness_free(services->readiness);
    courier_free(dispatcher->courier);
    scheduler_free(dispatcher->scheduler);
    relay_free(dispatcher->relay);
    surroundings_free(services->surroundings);
    links_free(services->links);
    watches_free(services->watches);
    outcomes_free(services->outcomes);
    alarm_free(dispatcher->grace);
    g_free(dispatcher);
}
