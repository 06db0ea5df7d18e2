/*
 * The service's timeout is all that ends a sandbox whose worker is frozen or dead. So it is set to
 * the lease before init hears a word, and moved with each renewal.
 */
#include "worker/runtimes/e2b/keeper.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/socket.h>

#include "lib/base/cleanup.h"
#include "lib/base/clock.h"
#include "lib/base/log.h"
#include "lib/wire/keeper.h"
#include "lib/wire/packet.h"
#include "worker/runtimes/e2b/conduit.h"
#include "worker/runtimes/e2b/refusals.h"

#define INIT_PATH "/mayfly-init"

/* The timeout of a sandbox that has no job yet, and how often a warm one is given it anew. */
#define IDLE_MS MINUTE_MS
#define IDLE_RENEWAL_MS (IDLE_MS / 3)

#define RETRY_MS SECOND_MS
#define NEVER INT64_MAX

struct keeping {
    struct hosted *hosted;
    int socket;
    struct keeper_open order;
    struct rental rental;
    struct caller caller;
    struct conduit *conduit;
    int channel_fd;      /* our end */
    int64_t deadline_ms; /* NEVER until it is armed */
    int64_t renewal_ms;  /* when the service is next to be told */
    int64_t timeout_ms;  /* the latest at which the service may kill it by itself */
    bool has_expired;
};

static bool is_trial(const struct keeping *keeping)
{
    return keeping->order.limits.cpu_millis == 0;
}

static bool reply(struct keeping *keeping, struct keeper_reply message, int fd, struct error *err)
{
    return packet_send(keeping->socket, &message, sizeof message, fd, err);
}

/* Making a sandbox, and deleting it. */

static bool create(struct keeping *keeping, const struct rental_terms *wanted, struct error *err)
{
    /* A service that cannot choose sizes is still of use for the template's. */
    const struct rental_terms *usual = &keeping->hosted->usual;
    struct rental_terms order = {wanted->cores == usual->cores ? 0 : wanted->cores,
                                 wanted->memory_mib == usual->memory_mib ? 0 : wanted->memory_mib,
                                 .has_internet = wanted->has_internet};
    bool is_made = service_create(&keeping->caller, &order, IDLE_MS / SECOND_MS, err);
    keeping->timeout_ms = clock_boot_ms() + IDLE_MS;
    keeping->renewal_ms = clock_boot_ms() + IDLE_RENEWAL_MS;
    bool is_refused = keeping->caller.status == 400 || keeping->caller.status == 403;
    return is_made || (is_refused && (order.cores || order.memory_mib) &&
                       refusals_blame_size(&order, usual, err));
}

static bool move_in(struct keeping *keeping, struct error *err)
{
    const struct keeper_limits *limits = &keeping->order.limits;
    struct rental_terms wanted = {limits->cpu_millis / 1000, limits->memory_bytes / MIB,
                                  limits->disk_bytes / MIB, keeping->order.root.has_network};
    struct rental_terms given;
    if (!hosted_may_ask(keeping->hosted, &wanted, err) || !create(keeping, &wanted, err) ||
        !service_describe(&keeping->caller, &given, err)) {
        return false;
    }
    if (is_trial(keeping)) {
        keeping->hosted->usual = given;
    } else if (!refusals_check_terms(&wanted, &given, err)) {
        hosted_note_refusal(keeping->hosted, &wanted, err);
        return false;
    }
    g_autofree char *script = g_strdup_printf("chmod 700 " INIT_PATH " && exec " INIT_PATH
                                              " " INIT_HOSTED_OPTION " %" PRId64,
                                              limits->processes);
    return service_upload(&keeping->caller, INIT_PATH, keeping->hosted->init, err) &&
           (keeping->conduit = conduit_open(&keeping->rental, script, keeping->channel_fd, err));
}

static void move_out(struct keeping *keeping)
{
    struct error err;
    while (*keeping->rental.id && !service_delete(&keeping->caller, &err)) {
        int64_t left_ms = keeping->timeout_ms - clock_boot_ms();
        if (left_ms <= 0 || keeping->hosted->is_closing) {
            log_warning("hosted sandbox %s is left to its timeout: %s", keeping->rental.id,
                        err.message);
            break;
        }
        g_usleep((gulong)MIN(MAX(keeping->caller.pause_ms, RETRY_MS), left_ms) * 1000);
    }
    g_clear_pointer(&keeping->conduit, conduit_free);
    keeping->rental = (struct rental){.settings = keeping->hosted->settings};
}

/* A job comes straight back from the queue, so it is here that a service in trouble gets a rest. */
static bool move_in_or_pause(struct keeping *keeping, struct error *err)
{
    if (move_in(keeping, err)) {
        return true;
    }
    int64_t pause_ms = MAX(keeping->caller.pause_ms, 2 * RETRY_MS);
    move_out(keeping);
    if (!*err->field && !is_trial(keeping)) {
        struct pollfd hang_up = {keeping->socket, POLLRDHUP, 0};
        poll(&hang_up, 1, (int)pause_ms);
    }
    return false;
}

static bool prepare(struct keeping *keeping, struct error *err)
{
    move_out(keeping);
    fd_close(&keeping->channel_fd);
    keeping->deadline_ms = NEVER;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0) {
        return error_from_errno(err, "make a channel");
    }
    keeping->channel_fd = ends[0];
    AUTO_CLOSE int theirs = ends[1];
    return move_in_or_pause(keeping, err) &&
           reply(keeping, (struct keeper_reply){.type = KEEPER_READY}, theirs, err);
}

/* The worker's requests. */

/* No limit of a hosted sandbox can be changed, so another takes its place behind the channel. */
static bool change_limits(struct keeping *keeping, const struct keeper_limits *limits,
                          struct error *err)
{
    keeping->order.limits = *limits;
    move_out(keeping);
    return move_in_or_pause(keeping, err) &&
           reply(keeping, (struct keeper_reply){.type = KEEPER_ARMED}, -1, err);
}

static bool measure(struct keeping *keeping, struct error *err)
{
    struct usage_message used = conduit_usage(keeping->conduit);
    struct keeper_usage usage = {used.cpu_ns, used.peak_memory_bytes,
                                 .oom_kills = used.ran_out_of_memory};
    return reply(keeping, (struct keeper_reply){KEEPER_MEASURED, .usage = usage}, -1, err);
}

static bool obey(struct keeping *keeping, struct error *err)
{
    struct keeper_request request;
    if (!packet_receive(keeping->socket, &request, sizeof request, NULL, err)) {
        return false;
    }
    switch (request.type) {
    case KEEPER_ARM:
    case KEEPER_RENEW:
        if (!keeper_limits_equal(&request.limits, &keeping->order.limits) &&
            !change_limits(keeping, &request.limits, err)) {
            return false;
        }
        keeping->deadline_ms = request.deadline_ms;
        keeping->renewal_ms = 0;
        return true;
    case KEEPER_MEASURE:
        return measure(keeping, err);
    case KEEPER_RECYCLE:
        return prepare(keeping, err);
    default:
        return error_set(err, ERROR_SYSTEM, "a hosted sandbox takes no request of type %" PRIu64,
                         request.type);
    }
}

/* Rounded down, so that the sandbox is dead before its job can start elsewhere. */
static bool renew(struct keeping *keeping, struct error *err)
{
    bool is_armed = keeping->deadline_ms != NEVER;
    int64_t seconds = (is_armed ? keeping->deadline_ms - clock_boot_ms() : IDLE_MS) / SECOND_MS;
    bool is_told = seconds > 0 && service_set_timeout(&keeping->caller, seconds, err);
    int64_t now_ms = clock_boot_ms();
    /* A request that failed may still have been heard. */
    keeping->timeout_ms = MAX(is_told ? 0 : keeping->timeout_ms, now_ms + seconds * SECOND_MS);
    if (!is_told) {
        keeping->renewal_ms = now_ms + MAX(keeping->caller.pause_ms, RETRY_MS);
        return seconds <= 0 || keeping->caller.status != 404;
    }
    keeping->renewal_ms = is_armed ? NEVER : now_ms + IDLE_RENEWAL_MS;
    if (is_armed) {
        conduit_let_in(keeping->conduit);
    }
    return true;
}

/* Requests come first, since one that waits may move the deadline. */
static bool take_turn(struct keeping *keeping, struct error *err)
{
    struct pollfd watches[] = {{keeping->socket, POLLIN, 0},
                               {conduit_broken_fd(keeping->conduit), POLLIN, 0}};
    int64_t wait_ms = MIN(keeping->deadline_ms, keeping->renewal_ms) - clock_boot_ms();
    poll(watches, G_N_ELEMENTS(watches), (int)CLAMP(wait_ms, 0, HOUR_MS));
    if (watches[0].revents) {
        return obey(keeping, err);
    }
    keeping->has_expired = clock_boot_ms() >= keeping->deadline_ms;
    if (keeping->has_expired || watches[1].revents) {
        *err = conduit_failure(keeping->conduit);
        return false;
    }
    return clock_boot_ms() < keeping->renewal_ms || renew(keeping, err);
}

void hosted_keep(struct hosted *hosted, int socket)
{
    struct keeping keeping = {hosted, socket, .channel_fd = -1,
                              .caller = {&keeping.rental, .client = http_client_new()}};
    struct error err;
    bool is_well = packet_receive(socket, &keeping.order, sizeof keeping.order, NULL, &err) &&
                   prepare(&keeping, &err);
    while (is_well) {
        is_well = take_turn(&keeping, &err);
    }
    /* Before the channel closes, so that the worker has the cause and not only the symptom. */
    struct keeper_reply last_words = {keeping.has_expired ? KEEPER_EXPIRED : KEEPER_FAILED,
                                      .failure = err};
    reply(&keeping, last_words, -1, &err);
    move_out(&keeping);
    fd_close(&keeping.channel_fd);
    http_client_free(keeping.caller.client);
}
