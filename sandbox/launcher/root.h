/*
 * A sandbox's filesystem. The keeper lays out the parts once, in a tmpfs that only it can see, and
 * each sandbox puts them together anew.
 */
#pragma once

#include "lib/wire/keeper.h"
#include "sandbox/launcher/slot.h"
#include "sandbox/launcher/view.h"

/* A layer's files are one level down, in a folder that only root can enter. */
#define LAYER_FILES "/root"

struct root {
    enum root_kind kind;
    char overlay_options[256 + 4 * LAYERS_MAX];
    uint32_t mount_count;
    bool has_lanes, is_live, allows_set_id;
    uid_t owner; /* the host's id for the sandbox's root */
    struct view view;
    char import_path[64]; /* ROOT_IMPORT: the folder that is being filled */
    char layer_path[128]; /* and the name that it is to have */
};

/* In the keeper, which it leaves in its own mount namespace and folder. */
bool root_prepare(struct root *root, const struct keeper_root *wanted, const struct slot *slot,
                  struct error *err);

/* The same, for ROOT_BARE. */
bool root_prepare_bare(struct root *root, const struct slot *slot, struct error *err);

/* In the keeper of a ROOT_BARE: its next sandboxes have this layer at LAYER_MOUNT_POINT, or none.
 */
bool root_show_layer(const char *digest, const struct slot *slot, struct error *err);
void root_hide_layer(void);

/* In the keeper: gives its next sandboxes' root a character device, at a path in /dev. */
bool root_add_device(const struct root *root, const char *path, dev_t device, struct error *err);

/* After root_prepare(): makes this folder of the keeper's the lowest layer. */
void root_stack_below(struct root *root, const char *name);

/* In the keeper: puts the overlay on the volume, and takes it off. */
bool root_mount(const struct root *root, struct error *err);
void root_unmount(void);

/* In the keeper: what each sandbox must have anew, though the overlay is kept. */
bool root_refresh(const struct root *root, struct error *err);

/* In the keeper. A sandbox that exists already sees the change. */
bool root_limit(struct root *root, int64_t cpu_millis, int64_t memory_bytes, struct error *err);

/* In the first process of new mount and pid namespaces, while it is still the host's root. */
bool root_enter(const struct root *root, struct error *err);

/* The step of that which shows the mounted inputs, beneath the working directory. */
bool root_show_mounts(const struct root *root, struct error *err);

/* Makes the imported layer durable, and then visible. Its sandbox must be dead. */
bool root_publish_import(const struct root *root, int64_t bytes, struct error *err);

/* In the keeper: from now on a sandbox sees the host's tools and the upper layer, read-only. */
bool root_prepare_export(struct root *root, struct error *err);

/*
 * As root_prepare(), in a fork of a keeper, for ROOT_EXPORT or ROOT_SEED on that keeper's volume.
 * Nothing that the keeper or its sandbox sees is changed.
 */
bool root_prepare_beside(struct root *root, enum root_kind kind, const struct slot *slot,
                         struct error *err);

/* Whether it stands on an overlay and a volume of its own. */
bool root_has_overlay(const struct root *root);

/* Removes a layer, which first disappears whole. */
bool root_evict(const char *digest, const struct slot *slot, struct error *err);

/* Removes what is left of an import, if anything. */
void root_discard_import(const struct root *root);
