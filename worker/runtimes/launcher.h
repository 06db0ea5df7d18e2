/* The worker's end of mayfly-launcher, the one process that stays root. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "lib/wire/keeper.h"

struct launcher;

/* What the cgroup that the worker was started in allows, or the machine if that is less. */
struct host_capacity {
    int64_t cpu_millis;
    int64_t memory_bytes;
};

/*
 * Starts the launcher, and blocks until it is ready. Call it as root, before any thread or other
 * child starts; the caller may then drop its privileges. From here on SIGPIPE is ignored.
 *
 * `data_dir` must exist. The launcher keeps layers and scratch volumes in its subfolder "sandbox",
 * which must stay root's. What a killed launcher left behind is removed first.
 */
struct launcher *launcher_start(const char *data_dir, const struct launcher_settings *settings,
                                struct error *err);

/* The same, for `namespace` alone, with the other mayfly- programs in `program_dir` and not beside
 * this program. */
struct launcher *launcher_start_from(const char *program_dir, const char *data_dir,
                                     struct error *err);

/* Returns the socket to a new keeper, or -1. */
typedef int keeper_opener(void *context, struct error *err);

/* For keepers that are made elsewhere. It has no process and no layers, and never dies. */
struct launcher *launcher_stand_in(keeper_opener *open_keeper, void *context);

/* Blocks until every sandbox, cgroup, mount and loop device is gone. Free the pool first. */
void launcher_stop(struct launcher *launcher);

struct host_capacity launcher_capacity(const struct launcher *launcher);

/* "cgroup v1" or "cgroup v2"; or for a stand-in, what takes their place. */
const char *launcher_cgroup_version(const struct launcher *launcher);

/* Whether the layer with this SHA-256, as 64 hex digits, has been imported. One stat; any thread.
 */
bool launcher_has_layer(const struct launcher *launcher, const char *digest);

struct found_layer {
    char digest[LAYER_DIGEST_LENGTH + 1];
    int64_t bytes, made_ns;
};

/* The struct found_layer of each layer that was there at the start, the oldest first. Borrowed. */
const GArray *launcher_found_layers(const struct launcher *launcher);

/* For the pool: becomes readable when the launcher dies. Borrowed. */
int launcher_fd(const struct launcher *launcher);

/* For the pool: asks for a new keeper, and returns the socket to it, or -1. */
int launcher_open_keeper(struct launcher *launcher, struct error *err);
