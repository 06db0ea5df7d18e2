/*
 * A runtime, as a keeper sees it: one row of the table in host.c. The keeper itself has the slot,
 * the cgroups, the deadline and the teardown, whichever runtime fills them.
 */
#pragma once

#include "sandbox/launcher/gateway.h"
#include "sandbox/launcher/governor.h"
#include "sandbox/launcher/host.h"
#include "sandbox/launcher/volume.h"

#define NEVER INT64_MAX

struct keeper {
    const struct host *host;
    const struct driver *driver;
    void *state; /* the driver's own */
    int socket;
    int lifeline;  /* hangs up when the launcher stops, or a deputy's keeper has done with it */
    int enclosure; /* the descriptor that came with the request at hand, or -1 */
    int timer;
    struct slot slot;
    struct cgroup cgroup;
    struct root root;
    struct volume volume;
    struct keeper_limits limits;
    enum runtime runtime;
    bool is_live, has_network;
    bool is_last; /* no job's sandbox is to follow the present one */
    int64_t teardown_us;
    struct gateway gateway;
    pid_t deputy;    /* 0 when there is none */
    int deputy_line; /* our end of its lifeline */
    bool is_seeded;  /* the volume was given a tenant's files */

    /* Of the present sandbox */
    pid_t init; /* its first process; 0 when there is none */
    bool armed;
    bool may_be_frozen;
    bool oom_reported;
    int64_t deadline_ms;
    int64_t oom_look_ms;
    struct governor governor;
    int news_fd;         /* for the driver's attend(); closed with the sandbox. Or -1 */
    int64_t news_due_ms; /* or NEVER */
};

typedef bool keeper_step(struct keeper *keeper, struct error *err);
typedef bool keeper_handler(struct keeper *keeper, const struct keeper_request *request,
                            struct error *err);

/* A failure of any of these is the keeper's last words. */
struct driver {
    /* Once for the launcher, or NULL: see home_enter(). */
    bool (*furnish)(const struct launcher_settings *settings, int programs_fd, struct error *err);

    /* Once, when the slot and its cgroups are there. It prepares keeper->root. */
    bool (*prepare)(struct keeper *keeper, const struct keeper_root *wanted, struct error *err);

    /* Starts a sandbox. It sends KEEPER_READY, or sees to it that attend() will. */
    keeper_step *make;

    /* keeper->news_fd is readable, or keeper->news_due_ms has come. NULL if it sets neither. */
    keeper_step *attend;

    /* For each request but KEEPER_RENEW and KEEPER_RECYCLE. */
    keeper_handler *handlers[KEEPER_REQUEST_LIMIT];
};

/* What follows is the keeper's, for drivers. */

/* `fd` is borrowed, or -1. */
bool keeper_reply(const struct keeper *keeper, enum keeper_reply_type type, int fd,
                  struct error *err);

/* Checks a KEEPER_ARM and starts the clocks. The driver then puts other limits in force. */
bool keeper_arm(struct keeper *keeper, const struct keeper_request *request, struct error *err);

/* Returns when every process of it is gone. */
void keeper_destroy_sandbox(struct keeper *keeper);

/* Starts the sandbox's gateway, and sends KEEPER_GATEWAY. `guest_fd` is as for gateway_spawn(). */
bool keeper_open_network(struct keeper *keeper, int guest_fd, struct error *err);

/* Gives it the cgroups of this slot. */
bool keeper_take_cgroups(struct keeper *keeper, unsigned slot_number, struct error *err);

/*
 * Forks a deputy to serve at keeper->enclosure, with the keeper's ids and the request's limits. In
 * that fork, `open` gives it a driver and does what prepare() would.
 */
typedef bool deputy_opener(struct keeper *deputy, struct keeper *keeper,
                           const struct keeper_request *request, struct error *err);
bool keeper_appoint_deputy(struct keeper *keeper, const struct keeper_request *request,
                           deputy_opener *open, struct error *err);

/* Returns when it is gone, if there is one. */
void keeper_dismiss_deputy(struct keeper *keeper);

/* The same, and lets the sandbox go on if a deputy may have frozen it. */
bool keeper_thaw(struct keeper *keeper, struct error *err);
