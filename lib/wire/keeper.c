#include "lib/wire/keeper.h"

#include <string.h>

#include "lib/base/units.h"

#define DISK_CLASS_MIN (16 * MIB)
#define DISK_MAX (8 * TIB)

int64_t disk_size_class(int64_t disk_bytes)
{
    int64_t class = DISK_CLASS_MIN;
    while (class < disk_bytes && class < DISK_MAX) {
        class *= 2;
    }
    return class;
}

/* A guest's memory and processors are fixed when it boots, and gVisor's processes too. */
bool keeper_limits_suit(enum runtime runtime, const struct keeper_limits *one,
                        const struct keeper_limits *other)
{
    return disk_size_class(one->disk_bytes) == disk_size_class(other->disk_bytes) &&
           (runtime != RUNTIME_GVISOR || one->processes == other->processes) &&
           (runtime == RUNTIME_NAMESPACE ||
            (one->memory_bytes == other->memory_bytes &&
             (one->cpu_millis + 999) / 1000 == (other->cpu_millis + 999) / 1000));
}

bool keeper_limits_equal(const struct keeper_limits *one, const struct keeper_limits *other)
{
    return memcmp(one, other, sizeof *one) == 0;
}

bool layer_digest_is_valid(const char *digest)
{
    return strnlen(digest, LAYER_DIGEST_LENGTH + 1) == LAYER_DIGEST_LENGTH &&
           strspn(digest, "0123456789abcdef") == LAYER_DIGEST_LENGTH;
}

bool keeper_limits_check(const struct keeper_limits *limits, struct error *err)
{
    if (limits->cpu_millis < 10 || limits->memory_bytes < MIB || limits->disk_bytes < MIB ||
        limits->disk_bytes > DISK_MAX || limits->processes < 1) {
        return error_set(err, ERROR_INVALID, "a sandbox's limits are out of range");
    }
    return true;
}

bool keeper_root_check(const struct keeper_root *root, struct error *err)
{
    uint32_t count = root->layer_count;
    bool fits = (root->kind == ROOT_LAYERS && count >= 1 && count <= LAYERS_MAX) ||
                (root->kind == ROOT_HOST_TOOLS && count == 0) ||
                ((root->kind == ROOT_IMPORT || root->kind == ROOT_EVICT) && count == 1);
    if (!fits || root->snapshot_depth > count || root->mount_count > MOUNTS_MAX) {
        return error_set(err, ERROR_INVALID, "a root needs 1 to %d layers, and %d mounts at most",
                         LAYERS_MAX, MOUNTS_MAX);
    }
    if (root->runtime != RUNTIME_NAMESPACE && root->kind != ROOT_LAYERS) {
        return error_set(err, ERROR_INVALID, "a helper's runtime is always `namespace`");
    }
    if ((root->is_live || root->allows_set_id) && (root->has_lanes || root->kind != ROOT_LAYERS)) {
        return error_set(err, ERROR_INVALID, "a sandbox with sudo has layers, and no lanes");
    }
    for (uint32_t i = 0; i < count + root->mount_count; i++) {
        if (!layer_digest_is_valid(i < count ? root->layers[i] : root->mounts[i - count])) {
            return error_set(err, ERROR_INVALID, "a layer's digest is not %d hex digits",
                             LAYER_DIGEST_LENGTH);
        }
    }
    return true;
}
