#include "sandbox/gateway/policy.h"

#include <arpa/inet.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "lib/base/cleanup.h"
#include "lib/net/netlink.h"

/*
 * A closed connection holds one of the host's 28,000 ports, and an entry of any NAT on the way, for
 * a minute. At this rate one sandbox cannot use them up.
 */
#define OPENINGS_PER_SECOND 200
#define OPENINGS_AT_ONCE 2000

bool policy_init(struct policy *policy, struct error *err)
{
    policy->openings = (struct allowance){OPENINGS_PER_SECOND, OPENINGS_AT_ONCE, 0};
    policy->routes_fd = socket(AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    return policy->routes_fd >= 0 || error_from_errno(err, "open the host's routing table");
}

bool policy_load(struct policy *policy, int fd, struct error *err)
{
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    const struct gateway_policy *rules = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (rules == MAP_FAILED) {
        return error_from_errno(err, "read a network policy");
    }
    if (policy->rules) {
        munmap((void *)policy->rules, policy->rules_size);
    }
    policy->rules = rules;
    policy->rules_size = size;
    struct guard *guard = &policy->guard;
    policy->listed = (struct destinations){rules->items, rules->listed_count};
    guard->allowed =
        (struct destinations){rules->items + rules->listed_count, rules->allowed_count};
    guard->own =
        (struct destinations){guard->allowed.items + rules->allowed_count, rules->own_count};
    guard->services =
        (struct destinations){guard->own.items + rules->own_count, rules->service_count};
    return true;
}

void policy_note(struct policy *policy, const char *format, ...)
{
    struct gateway_report *report = &policy->report;
    char note[sizeof report->notes[0]];
    va_list args;
    va_start(args, format);
    vsnprintf(note, sizeof note, format, args);
    va_end(args);
    for (size_t i = 0; i < REPORT_NOTES_MAX; i++) {
        if (!*report->notes[i] || strcmp(report->notes[i], note) == 0) {
            snprintf(report->notes[i], sizeof note, "%s", note);
            return;
        }
    }
    report->has_more = true;
}

bool policy_may_open(struct policy *policy, const struct loop *loop)
{
    if (allowance_spend(&policy->openings, loop)) {
        return true;
    }
    policy_note(policy, "was slowed to %d new connections a second", OPENINGS_PER_SECOND);
    return false;
}

static struct destination named(const char *name, uint16_t port)
{
    struct destination destination = {.port = port};
    snprintf(destination.name, sizeof destination.name, "%s", name);
    return destination;
}

/* With port 0, at any port. */
static bool is_listed(const struct policy *policy, struct destination wanted)
{
    bool at_any_port = wanted.port == 0;
    for (size_t i = 0; i < policy->listed.count; i++) {
        wanted.port = at_any_port ? policy->listed.items[i].port : wanted.port;
        if (destination_covers(&policy->listed.items[i], &wanted)) {
            return true;
        }
    }
    return policy->rules->is_open;
}

bool policy_resolves(const struct policy *policy, const char *name)
{
    return policy->rules->is_open ||
           (*name && !strchr(name, '?') && is_listed(policy, named(name, 0)));
}

static bool is_sighting_of(const struct sighting *sighting, const struct address *address)
{
    return memcmp(&sighting->address, address, sizeof *address) == 0;
}

void policy_learn(struct policy *policy, const char *name, const struct address *address)
{
    size_t place = 0;
    for (size_t i = 0; i < policy->sighting_count; i++) {
        if (is_sighting_of(&policy->sightings[i], address) && strcmp(policy->names[i], name) == 0) {
            policy->sightings[i].used = ++policy->uses;
            return;
        }
        place = policy->sightings[i].used < policy->sightings[place].used ? i : place;
    }
    place = policy->sighting_count < SIGHTINGS_MAX ? policy->sighting_count++ : place;
    policy->sightings[place] = (struct sighting){*address, ++policy->uses};
    snprintf(policy->names[place], sizeof policy->names[place], "%s", name);
}

/* The kernel knows at once of an address just added, and of whole ranges that are routed here. */
static bool leads_to_host(const struct policy *policy, const struct address *address)
{
    size_t size;
    const uint8_t *native = address_native(address, &size);
    struct rtmsg route = {.rtm_family = address_is_ipv4(address) ? AF_INET : AF_INET6,
                          .rtm_dst_len = (uint8_t)(size * 8)};
    struct netlink_message message = netlink_begin(RTM_GETROUTE, 0, &route, sizeof route);
    netlink_add(&message, RTA_DST, native, size);
    if (!netlink_ask(policy->routes_fd, &message)) {
        /* These say that there is no route, which connect() will find too. Else fail closed. */
        return errno != ENETUNREACH && errno != EHOSTUNREACH && errno != EOPNOTSUPP;
    }
    memcpy(&route, message.body, sizeof route);
    return route.rtm_type != RTN_UNICAST;
}

/* A service that the settings name by one address of this host may listen on all of them. */
static struct guard guard_of_host(const struct policy *policy, const struct destination *target)
{
    struct guard guard = {.allowed = policy->guard.allowed, .own = {target, 1}};
    for (size_t i = 0; i < policy->guard.services.count; i++) {
        const struct destination *service = &policy->guard.services.items[i];
        if (service->port == target->port && leads_to_host(policy, &service->address)) {
            guard.services = guard.own;
        }
    }
    return guard;
}

static void note_unlisted(struct policy *policy, const struct endpoint *target, const char *name)
{
    size_t size;
    bool is_ipv4 = address_is_ipv4(&target->address);
    char address[INET6_ADDRSTRLEN];
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, address_native(&target->address, &size), address,
              sizeof address);
    bool is_bare = name || is_ipv4;
    policy_note(policy, "%s%s%s:%u is not in the job's `network.allow`", is_bare ? "" : "[",
                name ?: address, is_bare ? "" : "]", target->port);
}

bool policy_reaches(struct policy *policy, const struct endpoint *target)
{
    const struct address *address = &target->address;
    struct destination range = {
        .address = *address, .prefix_bits = 8 * sizeof *address, .port = target->port};
    struct guard host =
        leads_to_host(policy, address) ? guard_of_host(policy, &range) : policy->guard;
    struct error refusal;
    const char *name = NULL;
    bool is_safe = false;
    bool is_wanted = false;
    /* The address is tried by itself, and then under each name that it was given for. */
    for (size_t next = 0;; next++) {
        is_safe = is_safe || (guard_check(&policy->guard, name, address, target->port, &refusal) &&
                              guard_check(&host, name, address, target->port, &refusal));
        is_wanted = is_wanted || is_listed(policy, name ? named(name, target->port) : range);
        while (next < policy->sighting_count &&
               !is_sighting_of(&policy->sightings[next], address)) {
            next++;
        }
        if ((is_safe && is_wanted) || next == policy->sighting_count) {
            break;
        }
        policy->sightings[next].used = ++policy->uses;
        name = policy->names[next];
    }
    if (!is_safe) {
        policy_note(policy, "%s", refusal.message);
    } else if (!is_wanted) {
        note_unlisted(policy, target, name);
    }
    return is_safe && is_wanted;
}
