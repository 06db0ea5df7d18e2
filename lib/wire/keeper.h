/*
 * What a worker says to mayfly-launcher and to its keepers, as packets. A keeper is a child of the
 * launcher that makes one sandbox after another on the same root.
 *
 * Both ends come from one build, so the messages are plain structs. The version that opens each
 * conversation catches a mixed installation.
 */
#pragma once

#include <limits.h>
#include <stdint.h>

#include "lib/base/error.h"
#include "lib/base/runtime.h"

#define LAUNCHER_VERSION 1

/* Where the launcher finds its socket, and where init finds its channel. */
#define INHERITED_SOCKET_FD 3

/* Where init finds the system calls that the seccomp filter leaves to it. */
#define INHERITED_QUESTIONS_FD 0

#define LAUNCHER_STATE_DIR "sandbox"
#define LAUNCHER_LAYERS_DIR "layers"
#define LAYER_DIGEST_LENGTH 64
#define LAYERS_MAX 128
#define MOUNTS_MAX 16

/* In a layer's folder: a symbolic link whose target is the size that its importer gave. */
#define LAYER_SIZE_LINK "size"

/* Where a helper sandbox sees the layer that it fills, or gives out. */
#define LAYER_MOUNT_POINT "/layer"

/* A job sees its root's first mount at MOUNTS_FOLDER/0, and so on. */
#define MOUNTS_FOLDER "/.inputs"

/* The worker's first message. */
struct launcher_settings {
    uint32_t runtimes; /* a set of RUNTIME_BIT() */
    uint32_t emulates; /* microVMs run without KVM */
    char guest_folder[PATH_MAX];
};

/* The launcher's only message. */
struct launcher_greeting {
    uint32_t version;
    uint32_t cgroup_version; /* 0 if it could not start */
    int64_t cpu_millis;
    int64_t memory_bytes;
    struct error failure;
};

/* The launcher's only request. It carries the socket that the new keeper is to serve. */
struct launcher_request {
    uint32_t version;
};

enum root_kind {
    ROOT_LAYERS = 1, /* a job's: these layers, the lowest first */
    ROOT_HOST_TOOLS, /* a helper's: the host's /usr, read-only */
    ROOT_IMPORT,     /* the same, and an empty folder that is to become the one layer named */
    ROOT_EVICT,      /* no sandbox: the keeper removes the one layer named, and hangs up */
    ROOT_EXPORT,     /* what KEEPER_EXPORT turns a job's into: the host's /usr, and its changes */
    ROOT_SEED,       /* the same, and those can be written */
    ROOT_BARE,       /* around a runtime's program: the host's /usr, and nothing to write to */
};

/* Unused bytes are zero, so that two can be compared with memcmp(). */
struct keeper_root {
    uint32_t kind;
    uint32_t runtime; /* only ROOT_LAYERS may have another than RUNTIME_NAMESPACE */
    uint32_t has_network;
    uint32_t has_lanes;     /* so init may mount: see sandbox/init/privilege.h */
    uint32_t is_live;       /* so init has room for many tasks, and the keeper may have deputies */
    uint32_t allows_set_id; /* so set-user-id programs work */
    uint32_t layer_count, mount_count;
    uint32_t snapshot_depth; /* so many of the top layers lie above our /etc/hosts and hostname */
    char layers[LAYERS_MAX][LAYER_DIGEST_LENGTH + 1];
    char mounts[MOUNTS_MAX][LAYER_DIGEST_LENGTH + 1]; /* layers that are shown apart, read-only */
};

/* A job that asks for more may get fewer, on a host that can have few. */
#define PROCESSES_ALWAYS_GRANTED 1024

/* A live sandbox's /dev/shm holds half its memory at most, as a whole machine's does. */
#define LIVE_SHM_DIVISOR 2
#define LIVE_SHM_FILES 16384

struct keeper_limits {
    int64_t cpu_millis;
    int64_t memory_bytes;
    int64_t disk_bytes;
    int64_t processes;
};

/* A keeper's first message. It answers with KEEPER_READY. */
struct keeper_open {
    struct keeper_root root;
    struct keeper_limits limits;
};

enum keeper_request_type {
    KEEPER_ARM = 1, /* set the deadline, and these limits, which must suit it */
    KEEPER_RENEW,   /* move the deadline */
    KEEPER_MEASURE,
    KEEPER_RECYCLE, /* destroy the sandbox; from the deadline on, make another like it */
    KEEPER_COMMIT,  /* destroy the sandbox, and publish the layer that it filled */
    KEEPER_EXPORT,  /* destroy the sandbox, and make a helper that sees what it wrote */

    /*
     * Of a live sandbox. The first two carry a socket, at which a deputy then serves: a fork of the
     * keeper, with one helper sandbox that has these limits. Any of the four dismisses the last.
     */
    KEEPER_SHOW,    /* freeze the sandbox; the helper sees what it wrote */
    KEEPER_SEED,    /* destroy the sandbox; the helper fills an empty upper layer */
    KEEPER_THAW,    /* after the first */
    KEEPER_RESTART, /* after the second: make a sandbox on those files, which is the last */
    KEEPER_REQUEST_LIMIT,
};

struct keeper_request {
    uint64_t type;
    int64_t deadline_ms;
    struct keeper_limits limits;
    int64_t layer_bytes; /* for KEEPER_COMMIT */
};

enum keeper_reply_type {
    KEEPER_READY = 1, /* carries the channel to a new sandbox's init */
    KEEPER_GATEWAY,   /* just before that, with a network: carries the socket to its gateway */
    KEEPER_ARMED,     /* only if the limits were changed: otherwise there is nothing to wait for */
    KEEPER_MEASURED,
    KEEPER_COMMITTED,
    KEEPER_OUT_OF_MEMORY,
    KEEPER_COLLAPSED, /* a limit has killed init along with the job; it can still be measured */
    KEEPER_EXPIRED,   /* the deadline has passed, and the sandbox is killed */
    KEEPER_FAILED,    /* the keeper's last words */
    KEEPER_BOOTED,    /* only from a guest: see guest.h */
};

struct keeper_usage {
    int64_t cpu_ns;
    int64_t peak_memory_bytes;
    int64_t oom_kills;
    int64_t refused_forks;
    int64_t memory_bytes, cache_bytes, disk_bytes; /* at present; only of a live sandbox */
};

struct keeper_reply {
    uint64_t type;
    struct keeper_usage usage;
    int64_t teardown_us; /* of the sandbox that was last recycled */
    struct error failure;
};

/* The power of two that a volume is made for. It can be trimmed to any limit in its class. */
int64_t disk_size_class(int64_t disk_bytes);

/* Whether a sandbox that was made for the one can be given the other. */
bool keeper_limits_suit(enum runtime runtime, const struct keeper_limits *one,
                        const struct keeper_limits *other);

bool keeper_limits_equal(const struct keeper_limits *one, const struct keeper_limits *other);
bool layer_digest_is_valid(const char *digest);
bool keeper_limits_check(const struct keeper_limits *limits, struct error *err);
bool keeper_root_check(const struct keeper_root *root, struct error *err);
