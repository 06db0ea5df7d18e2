#include "state/surroundings.h"

#include <ifaddrs.h>
#include <netdb.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/units.h"
#include "lib/kafka/admin.h"
#include "lib/loop/alarm.h"
#include "lib/pool/pool.h"
#include "lib/redis/address.h"
#include "schemas/project.h"
#include "state/topics.h"

#define HOST_LOOK_MS (3 * SECOND_MS)
#define SERVICES_LOOK_MS MINUTE_MS
/* A name may give only some of its addresses at a time, and a broker that is down is not listed. */
#define MEMORY_MS HOUR_MS
#define MAX_PLACES 1024
#define KAFKA_PORT 9092

struct place {
    struct destination destination;
    bool is_service; /* or else it is one of a guard's `own` */
    int64_t seen_ms;
};

struct surroundings {
    const struct settings *settings;
    struct pool *pool;
    struct alarm *alarm;
    atomic_bool is_stopping;
    GArray *places;
    void (*changed)(void *context);
    void *context;

    /* The thread's, during a look. */
    GArray *found;
    GArray *host; /* every destination that leads to this host, private ones too */
    int64_t services_due_ms;
    bool has_gaps; /* the last look for the services missed one, so nothing is forgotten */
};

static void add_place(struct surroundings *self, struct destination where, int port,
                      bool is_service)
{
    struct place place = {where, is_service, clock_boot_ms()};
    place.destination.port = (uint16_t)port;
    /* A private address is closed as it is. */
    if (is_service ||
        guard_check(&(struct guard){0}, NULL, &where.address, 0, &(struct error){0})) {
        g_array_append_val(self->found, place);
    }
}

static bool is_of_host(const struct surroundings *self, const struct destination *where)
{
    for (guint i = 0; i < self->host->len; i++) {
        if (destination_covers(&g_array_index(self->host, struct destination, i), where)) {
            return true;
        }
    }
    return false;
}

/* A service that the settings name by one address of this host may listen on all of them. */
static void add_socket(struct surroundings *self, const struct sockaddr *socket, int port,
                       bool is_service)
{
    struct destination where;
    if (!destination_from_socket(socket, &where)) {
        return;
    }
    guint aliases = is_service && is_of_host(self, &where) ? self->host->len : 0;
    for (guint i = 0; i < aliases; i++) {
        add_place(self, g_array_index(self->host, struct destination, i), port, true);
    }
    add_place(self, where, port, is_service);
}

static void find_host(struct surroundings *self)
{
    static const char *const always[] = {"127.0.0.0/8", "0.0.0.0", "::/127"};
    struct destination where;
    g_array_set_size(self->host, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(always); i++) {
        destination_parse(always[i], &where, &(struct error){0});
        g_array_append_val(self->host, where);
    }
    struct destination link_local; /* each container's link has one */
    destination_parse("fe80::/10", &link_local, &(struct error){0});
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0) {
        return;
    }
    for (const struct ifaddrs *one = all; one; one = one->ifa_next) {
        if (one->ifa_addr && destination_from_socket(one->ifa_addr, &where) &&
            !destination_covers(&link_local, &where)) {
            g_array_append_val(self->host, where);
            add_place(self, where, 0, false);
        }
    }
    freeifaddrs(all);
}

static void find_name(struct surroundings *self, const char *name, int port, bool is_service)
{
    struct addrinfo *all;
    if (getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &all) != 0) {
        self->has_gaps = true;
        return;
    }
    for (const struct addrinfo *one = all; one; one = one->ai_next) {
        add_socket(self, one->ai_addr, port, is_service);
    }
    freeaddrinfo(all);
}

static void find_url(struct surroundings *self, const char *url, int usual_port, bool is_service)
{
    g_autofree char *host = NULL;
    int port;
    if (g_uri_split_network(url, G_URI_FLAGS_NONE, NULL, &host, &port, NULL)) {
        find_name(self, host, port < 0 ? usual_port : port, is_service);
    }
}

static void find_broker(void *context, const char *host, int port)
{
    find_name(context, host, port, true);
}

static void find_kafka(struct surroundings *self, const struct kafka_settings *kafka)
{
    g_auto(GStrv) named = g_strsplit_set(kafka->brokers, ", ", -1);
    for (char **broker = named; *broker; broker++) {
        g_autofree char *url = g_strconcat(strstr(*broker, "://") ? "" : "kafka://", *broker, NULL);
        if (**broker) {
            find_url(self, url, KAFKA_PORT, true);
        }
    }
    struct error err;
    CLEANUP(kafka_admin_drop)
    struct kafka_admin *admin = kafka_admin_new(kafka, &self->is_stopping, &err);
    g_autofree char *topic = topic_of_events(kafka->prefix, DEFAULT_PROJECT);
    self->has_gaps |= !admin || !kafka_admin_brokers(admin, topic, find_broker, self, &err);
}

static void find_services(struct surroundings *self, const struct settings *settings)
{
    CLEANUP(redis_address_clear) struct redis_address redis = {0};
    if (settings->redis.url &&
        redis_address_parse(&redis, settings->redis.url, &(struct error){0}) && redis.host) {
        find_name(self, redis.host, redis.port, true);
    }
    const char *store = settings->s3.endpoint;
    if (store && !settings->s3.shared) {
        find_url(self, store, g_str_has_prefix(store, "https:") ? 443 : 80, false);
    }
    if (settings->kafka.brokers) {
        find_kafka(self, &settings->kafka);
    }
}

static void look(void *context)
{
    struct surroundings *self = context;
    g_array_set_size(self->found, 0);
    find_host(self);
    if (clock_boot_ms() >= self->services_due_ms) {
        self->has_gaps = false;
        find_services(self, self->settings);
        self->services_due_ms = clock_boot_ms() + SERVICES_LOOK_MS / (self->has_gaps ? 6 : 1);
    }
}

/* True if it is new. */
static bool remember(GArray *places, const struct place *place)
{
    for (guint i = 0; i < places->len; i++) {
        struct place *known = &g_array_index(places, struct place, i);
        if (known->is_service == place->is_service &&
            known->destination.port == place->destination.port &&
            destination_covers(&known->destination, &place->destination)) {
            known->seen_ms = place->seen_ms;
            return false;
        }
    }
    g_array_append_vals(places, place, 1);
    return true;
}

static int newest_first(const void *a, const void *b)
{
    int64_t lead_ms = ((const struct place *)a)->seen_ms - ((const struct place *)b)->seen_ms;
    return (lead_ms < 0) - (lead_ms > 0);
}

/* True if any was. */
static bool forget_old(GArray *places, int64_t before_ms)
{
    g_array_sort(places, newest_first);
    guint all = places->len;
    guint kept = MIN(all, MAX_PLACES);
    while (kept > 0 && g_array_index(places, struct place, kept - 1).seen_ms < before_ms) {
        kept--;
    }
    g_array_set_size(places, kept);
    return kept < all;
}

static void on_looked(void *context)
{
    struct surroundings *self = context;
    bool has_changed = false;
    for (guint i = 0; i < self->found->len; i++) {
        has_changed |= remember(self->places, &g_array_index(self->found, struct place, i));
    }
    has_changed |= forget_old(self->places, self->has_gaps ? 0 : clock_boot_ms() - MEMORY_MS);
    if (self->is_stopping) {
        return;
    }
    alarm_set(self->alarm, HOST_LOOK_MS);
    if (has_changed && self->changed) {
        self->changed(self->context);
    }
}

static void on_alarm(void *context)
{
    struct surroundings *self = context;
    pool_run(self->pool, look, on_looked, self);
}

struct surroundings *surroundings_new(struct event_base *base, const struct settings *settings,
                                      struct error *err)
{
    struct pool *pool = pool_new(base, 1, err);
    if (!pool) {
        return NULL;
    }
    struct surroundings *self = g_new(struct surroundings, 1);
    *self = (struct surroundings){.settings = settings,
                                  .pool = pool,
                                  .alarm = alarm_new(base, on_alarm, self),
                                  .places = g_array_new(false, false, sizeof(struct place)),
                                  .found = g_array_new(false, false, sizeof(struct place)),
                                  .host = g_array_new(false, false, sizeof(struct destination))};
    look(self);
    on_looked(self);
    return self;
}

void surroundings_free(struct surroundings *self)
{
    if (self) {
        self->is_stopping = true;
        pool_free(self->pool);
        alarm_free(self->alarm);
        g_array_unref(self->places);
        g_array_unref(self->found);
        g_array_unref(self->host);
        g_free(self);
    }
}

static struct destinations copy_places(const GArray *places, bool services, struct destination *to)
{
    size_t count = 0;
    for (guint i = 0; i < places->len; i++) {
        const struct place *place = &g_array_index(places, struct place, i);
        if (place->is_service == services) {
            to[count++] = place->destination;
        }
    }
    return (struct destinations){to, count};
}

struct guard *surroundings_guard(const struct surroundings *self, const json_t *allow_private)
{
    size_t count = json_array_size(allow_private);
    struct guard *guard =
        g_malloc(sizeof *guard + (count + self->places->len) * sizeof(struct destination));
    struct destination *items = (struct destination *)(guard + 1);
    for (size_t i = 0; i < count; i++) {
        bool was_checked = destination_parse(json_string_value(json_array_get(allow_private, i)),
                                             &items[i], &(struct error){0});
        g_assert(was_checked);
    }
    guard->allowed = (struct destinations){items, count};
    guard->own = copy_places(self->places, false, items + count);
    guard->services = copy_places(self->places, true, items + count + guard->own.count);
    return guard;
}

void surroundings_watch(struct surroundings *self, void (*changed)(void *context), void *context)
{
    self->changed = changed;
    self->context = context;
}
