/* The warm pool: sandboxes that are made ahead of need, by layer list and disk size class. */
#pragma once

#include <event2/event.h>
#include <stddef.h>

#include "schemas/job.h"
#include "worker/runtimes/launcher.h"

struct sandbox_pool;

/* A root filesystem: imported layers by SHA-256 in hex, the lowest first. */
struct layer_list {
    const char *const *digests;
    size_t count;       /* LAYERS_MAX at most */
    size_t mount_count; /* of further digests, to show beneath MOUNTS_FOLDER; MOUNTS_MAX at most */
    size_t snapshot_depth; /* how many layers there are from the lowest snapshot up */
    enum runtime runtime;
    bool has_network;   /* see sandbox_take_gateway() */
    bool has_lanes;     /* see struct command */
    bool is_live;       /* its tasks run side by side, and set-user-id programs work */
    bool allows_set_id; /* so do those programs, though it is a job's */
};

/*
 * Beside the warm ones, keeps at most `idle_max` sandboxes that no job has taken; give it the most
 * jobs that run at once since making a sandbox anew where one was released is ten times cheaper
 * than a cold start. `on_launcher_lost` fires once if the launcher dies: the worker should exit.
 */
struct sandbox_pool *sandbox_pool_new(struct event_base *base, struct launcher *launcher,
                                      size_t idle_max, void (*on_launcher_lost)(void *context),
                                      void *context);

/* Throws away the sandboxes that no job has taken, and makes the warm ones anew. */
void sandbox_pool_refresh(struct sandbox_pool *pool);

/* Release every sandbox and free every import first. */
void sandbox_pool_free(struct sandbox_pool *pool);

/*
 * From now on keeps `change` more sandboxes ready, or fewer, for these layers and the size class of
 * limits->disk_bytes. They are fastest to take with the limits that were last added.
 */
void sandbox_pool_keep_warm(struct sandbox_pool *pool, struct layer_list layers,
                            const struct limits *limits, int64_t change);
