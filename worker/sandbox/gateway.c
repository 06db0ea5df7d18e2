#include "worker/sandbox/gateway.h"

#include <glib.h>
#include <netdb.h>
#include <stdio.h>
#include <sys/mman.h>

#include "lib/base/cleanup.h"
#include "lib/base/fd.h"
#include "lib/loop/alarm.h"
#include "lib/net/dns.h"
#include "lib/net/gateway.h"
#include "lib/wire/packet.h"

/* It shares the job's processor time, of which there may be little. */
#define ANSWER_MS (4 * (int64_t)GATEWAY_SETTLE_MS)

struct gateways {
    struct event_base *base;
    struct surroundings *surroundings;
    GQueue all;
};

struct gateway {
    struct gateways *gateways;
    GList link;
    int fd; /* -1 once it has died */
    struct event *readable;
    struct alarm *patience;
    struct network network;
    json_t *allow_private;
    void (*died)(void *context);
    void (*settled)(void *context, const char *notes);
    void *context;
};

static void add_resolver(struct gateway_policy *policy, const char *address)
{
    struct addrinfo hints = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
                             .ai_socktype = SOCK_DGRAM};
    struct addrinfo *found;
    if (policy->resolver_count < RESOLVERS_MAX &&
        getaddrinfo(address, G_STRINGIFY(DNS_PORT), &hints, &found) == 0) {
        memcpy(&policy->resolvers[policy->resolver_count++], found->ai_addr, found->ai_addrlen);
        freeaddrinfo(found);
    }
}

/* With none named, the host's own programs ask loopback too. */
static void find_resolvers(struct gateway_policy *policy)
{
    g_autofree char *text = NULL;
    g_file_get_contents("/etc/resolv.conf", &text, NULL, NULL);
    for (char *rest = text; rest;) {
        char address[64];
        if (sscanf(strsep(&rest, "\n"), " nameserver %63[^ \t\r#;]", address) == 1) {
            add_resolver(policy, address);
        }
    }
    if (policy->resolver_count == 0) {
        add_resolver(policy, "127.0.0.1");
    }
}

static struct destination *append(struct destination *end, struct destinations list)
{
    return list.count > 0 ? mempcpy(end, list.items, list.count * sizeof *end) : end;
}

static bool write_policy(int file, const struct network *network, const struct guard *guard,
                         struct error *err)
{
    size_t listed = json_array_size(network->allow);
    size_t count = listed + guard->allowed.count + guard->own.count + guard->services.count;
    size_t size = sizeof(struct gateway_policy) + count * sizeof(struct destination);
    g_autofree struct gateway_policy *policy = g_malloc0(size);
    policy->is_open = network->mode == NETWORK_INTERNET;
    policy->listed_count = listed;
    policy->allowed_count = guard->allowed.count;
    policy->own_count = guard->own.count;
    policy->service_count = guard->services.count;
    find_resolvers(policy);
    for (size_t i = 0; i < listed; i++) {
        if (!destination_parse(json_string_value(json_array_get(network->allow, i)),
                               &policy->items[i], err)) {
            return false;
        }
    }
    append(append(append(policy->items + listed, guard->allowed), guard->own), guard->services);
    return fd_write_all(file, policy, size, err);
}

/* In a file, since the longest lists are more than a packet holds. */
bool gateway_send_policy(int fd, const struct network *network, const struct guard *guard,
                         struct error *err)
{
    AUTO_CLOSE int file = memfd_create("policy", MFD_CLOEXEC);
    if (file < 0) {
        return error_from_errno(err, "make a file for a network policy");
    }
    enum gateway_request request = GATEWAY_POLICY;
    return (write_policy(file, network, guard, err) &&
            packet_send(fd, &request, sizeof request, file, err)) ||
           error_wrap(err, "give the sandbox's gateway its policy");
}

static bool send_policy(const struct gateway *gateway, struct error *err)
{
    g_autofree struct guard *guard =
        surroundings_guard(gateway->gateways->surroundings, gateway->allow_private);
    return gateway_send_policy(gateway->fd, &gateway->network, guard, err);
}

/* A gateway that cannot be told of a change must not go on. */
static void on_surroundings(void *context)
{
    const struct gateways *gateways = context;
    for (const GList *link = gateways->all.head; link; link = link->next) {
        struct gateway *gateway = link->data;
        if (gateway->fd >= 0 && !send_policy(gateway, &(struct error){0})) {
            alarm_set(gateway->patience, 0);
        }
    }
}

struct gateways *gateways_new(struct event_base *base, struct surroundings *surroundings)
{
    struct gateways *gateways = g_new(struct gateways, 1);
    *gateways = (struct gateways){base, surroundings, G_QUEUE_INIT};
    surroundings_watch(surroundings, on_surroundings, gateways);
    return gateways;
}

void gateways_free(struct gateways *gateways)
{
    if (gateways) {
        surroundings_watch(gateways->surroundings, NULL, NULL);
        g_free(gateways);
    }
}

static void give_up(void *context)
{
    struct gateway *gateway = context;
    event_del(gateway->readable);
    alarm_cancel(gateway->patience);
    fd_close(&gateway->fd);
    if (gateway->settled) {
        gateway->settled(gateway->context, NULL);
    } else {
        gateway->died(gateway->context);
    }
}

/* It has read a tenant's packets, so its words are not trusted to be text. */
static char *join_notes(const struct gateway_report *report)
{
    GString *text = g_string_new("");
    for (size_t i = 0; i < REPORT_NOTES_MAX && *report->notes[i]; i++) {
        g_string_append(text, i > 0 ? "; " : "");
        for (size_t at = 0; at < sizeof report->notes[i] && g_ascii_isprint(report->notes[i][at]);
             at++) {
            g_string_append_c(text, report->notes[i][at]);
        }
    }
    g_string_append(text, report->has_more ? "; and more" : "");
    return g_string_free(text, false);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct gateway *gateway = context;
    struct gateway_report report;
    if (!packet_receive(fd, &report, sizeof report, NULL, &(struct error){0}) ||
        !gateway->settled) {
        give_up(gateway);
        return;
    }
    alarm_cancel(gateway->patience);
    g_autofree char *notes = join_notes(&report);
    void (*settled)(void *context, const char *notes) = gateway->settled;
    gateway->settled = NULL;
    settled(gateway->context, notes);
}

struct gateway *gateway_new(struct gateways *gateways, int fd, void (*died)(void *context),
                            void *context)
{
    struct gateway *gateway = g_new(struct gateway, 1);
    *gateway = (struct gateway){
        .gateways = gateways,
        .link.data = gateway,
        .fd = fd,
        .readable = event_new(gateways->base, fd, EV_READ | EV_PERSIST, on_readable, gateway),
        .patience = alarm_new(gateways->base, give_up, gateway),
        .died = died,
        .context = context,
    };
    evutil_make_socket_nonblocking(fd);
    event_add(gateway->readable, NULL);
    g_queue_push_tail_link(&gateways->all, &gateway->link);
    return gateway;
}

void gateway_free(struct gateway *gateway)
{
    if (!gateway) {
        return;
    }
    g_queue_unlink(&gateway->gateways->all, &gateway->link);
    event_free(gateway->readable);
    alarm_free(gateway->patience);
    fd_close(&gateway->fd);
    json_decref(gateway->network.allow);
    json_decref(gateway->allow_private);
    g_free(gateway);
}

bool gateway_allow(struct gateway *gateway, const struct network *network, json_t *allow_private,
                   struct error *err)
{
    json_auto_t *old_allow = gateway->network.allow;
    json_auto_t *old_private = gateway->allow_private;
    gateway->network = (struct network){network->mode, json_incref(network->allow)};
    gateway->allow_private = json_incref(allow_private);
    return send_policy(gateway, err);
}

void gateway_settle(struct gateway *gateway, void (*done)(void *context, const char *notes))
{
    enum gateway_request request = GATEWAY_SETTLE;
    bool is_asked = packet_send(gateway->fd, &request, sizeof request, -1, &(struct error){0});
    gateway->settled = done;
    alarm_set(gateway->patience, is_asked ? ANSWER_MS : 0);
}
