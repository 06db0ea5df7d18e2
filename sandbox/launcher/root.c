#include "sandbox/launcher/root.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "lib/wire/message.h"
#include "sandbox/launcher/file.h"
#include "sandbox/launcher/home.h"
#include "sandbox/launcher/mount.h"
#include "sandbox/launcher/volume.h"

#define INERT (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define NO_PROGRAMS (MS_NOSUID | MS_NOEXEC)

/*
 * With metacopy or redirect_dir on, an upper layer would mean nothing apart from its lower ones.
 * `volatile` skips every sync, which a disk that dies with its sandbox has no use for. With xino
 * on, every mount would add a line to the kernel's log. With `userxattr` a helper sandbox can read
 * and write the mark of an opaque folder, so root on the host never has to look into a layer.
 */
#define OVERLAY_OPTIONS                                                                  \
    "upperdir=" VOLUME_UPPER ",workdir=" VOLUME_WORK ",volatile,index=off,metacopy=off," \
    "redirect_dir=nofollow,xino=off,userxattr,lowerdir=skeleton"

struct node {
    const char *path;
    mode_t mode;
    uid_t owner; /* in the sandbox */
    unsigned major, minor;
    const char *target;
    const char *text;
};

/*
 * `skeleton` is the topmost lower layer, so every mount point exists and is no link, whatever a
 * template has there. `dev` is all of the sandbox's /dev.
 */
static const struct node nodes[] = {
    {"root", .mode = S_IFDIR | 0700},
    {VOLUME_DIR, .mode = S_IFDIR | 0700},
    {"import", .mode = S_IFDIR | 0700},
    {"shm", .mode = S_IFDIR | 0700},
    {"skeleton", .mode = S_IFDIR | 0755},
    {"skeleton/dev", .mode = S_IFDIR | 0755},
    {"skeleton/etc", .mode = S_IFDIR | 0755},
    {"skeleton/etc/hostname", .mode = S_IFREG | 0644, .text = "mayfly\n"},
    {"skeleton/etc/hosts", .mode = S_IFREG | 0644,
     .text = "127.0.0.1 localhost mayfly\n::1 localhost\n"},
    {"skeleton/proc", .mode = S_IFDIR | 0555},
    {"skeleton/sys", .mode = S_IFDIR | 0555},
    {"skeleton/tmp", .mode = S_IFDIR | 01777},
    {"skeleton/job", .mode = S_IFDIR | 0755, .owner = SANDBOX_USER_ID},
    {"skeleton/job/out", .mode = S_IFDIR | 0755, .owner = SANDBOX_USER_ID},
    {"dev", .mode = S_IFDIR | 0755},
    {"dev/pts", .mode = S_IFDIR | 0755},
    {"dev/shm", .mode = S_IFDIR | 0755},
    {"dev/null", .mode = S_IFCHR | 0666, .major = 1, .minor = 3},
    {"dev/zero", .mode = S_IFCHR | 0666, .major = 1, .minor = 5},
    {"dev/full", .mode = S_IFCHR | 0666, .major = 1, .minor = 7},
    {"dev/random", .mode = S_IFCHR | 0666, .major = 1, .minor = 8},
    {"dev/urandom", .mode = S_IFCHR | 0666, .major = 1, .minor = 9},
    {"dev/tty", .mode = S_IFCHR | 0666, .major = 5, .minor = 0},
    {"." PROGRESS_PATH, .mode = S_IFIFO | 0622},
    {"dev/ptmx", .target = "pts/ptmx"},
    {"dev/fd", .target = "/proc/self/fd"},
    {"dev/stdin", .target = "/proc/self/fd/0"},
    {"dev/stdout", .target = "/proc/self/fd/1"},
    {"dev/stderr", .target = "/proc/self/fd/2"},
};

static bool make_node(const struct node *node, const struct slot *slot, struct error *err)
{
    int result = node->target ? symlink(node->target, node->path)
                 : S_ISDIR(node->mode)
                     ? mkdir(node->path, node->mode)
                     : mknod(node->path, node->mode, makedev(node->major, node->minor));
    uid_t owner = slot->first_id + node->owner;
    if (result < 0 || lchown(node->path, owner, owner) < 0) {
        return error_from_errno(err, "make %s", node->path);
    }
    return !node->text || file_write(AT_FDCWD, node->path, err, "%s", node->text);
}

/* It serves one sandbox after another, so none may leave a mark on it. */
static bool seal_dev(struct error *err)
{
    return mount_bind_as("dev", "dev", MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOEXEC, -1, err);
}

static bool lay_out(const struct slot *slot, struct error *err)
{
    if (!mount_new("tmpfs", HOME_SLOT, MS_NOSUID | MS_NOATIME, "mode=0700", err)) {
        return false;
    }
    if (chdir(HOME_SLOT) < 0) {
        return error_from_errno(err, "enter %s", HOME_SLOT);
    }
    for (size_t i = 0; i < ARRAY_LENGTH(nodes); i++) {
        if (!make_node(&nodes[i], slot, err)) {
            return false;
        }
    }
    return seal_dev(err);
}

bool root_add_device(const struct root *root, const char *path, dev_t device, struct error *err)
{
    struct node node = {path + 1, S_IFCHR | 0600, .major = major(device), .minor = minor(device)};
    umount2("dev", MNT_DETACH);
    return make_node(&node, &(struct slot){.first_id = root->owner}, err) && seal_dev(err);
}

/* An overlay refuses the same layer twice, and the higher of the two hides the lower anyway. */
static bool is_repeated_above(const struct keeper_root *wanted, uint32_t index)
{
    for (uint32_t above = index + 1; above < wanted->layer_count; above++) {
        if (strcmp(wanted->layers[above], wanted->layers[index]) == 0) {
            return true;
        }
    }
    return false;
}

static bool bind_layer(const char *digest, const char *name, int id_map, struct error *err)
{
    char source[160];
    snprintf(source, sizeof source, "%s/%s%s", HOME_LAYERS, digest, LAYER_FILES);
    if (access(source, F_OK) < 0) {
        return error_set(err, ERROR_NOT_FOUND, "layer %s has not been imported", digest);
    }
    return (folder_make(AT_FDCWD, name, 0700, 0, err) || err->errnum == EEXIST) &&
           mount_bind_as(source, name, MOUNT_ATTR_RDONLY | INERT, id_map, err);
}

void root_stack_below(struct root *root, const char *name)
{
    size_t used = strlen(root->overlay_options);
    snprintf(root->overlay_options + used, sizeof root->overlay_options - used, ":%s", name);
}

/* An image's own /etc/hosts is of no use, but what a sandbox made of ours is kept in a snapshot. */
static bool add_names(struct root *root, struct error *err)
{
    root_stack_below(root, "names");
    return folder_make(AT_FDCWD, "names", 0755, root->owner, err) &&
           folder_make(AT_FDCWD, "names/etc", 0755, root->owner, err) &&
           ((rename("skeleton/etc/hosts", "names/etc/hosts") == 0 &&
             rename("skeleton/etc/hostname", "names/etc/hostname") == 0) ||
            error_from_errno(err, "move /etc/hosts below a snapshot"));
}

static bool add_layer(struct root *root, const char *digest, uint32_t index, int id_map,
                      struct error *err)
{
    char name[16];
    snprintf(name, sizeof name, "%u", index);
    root_stack_below(root, name);
    return bind_layer(digest, name, id_map, err);
}

struct mount_paths {
    char source[32], target[32]; /* in the keeper's folder, and from the sandbox's root */
};

static struct mount_paths paths_of_mount(uint32_t index)
{
    struct mount_paths paths;
    snprintf(paths.source, sizeof paths.source, HOME_SLOT "/mount-%u", index);
    snprintf(paths.target, sizeof paths.target, "." MOUNTS_FOLDER "/%u", index);
    return paths;
}

/*
 * A bind alone would show its path on the host in mountinfo, and share locks and leases with the
 * other jobs that read it. An overlay needs two layers, so it is given an empty one.
 */
static bool veil(const char *folder, struct error *err)
{
    char options[128];
    snprintf(options, sizeof options, "xino=off,lowerdir=%s:" HOME_SLOT "/dev/pts", folder);
    return mount_new("overlay", folder, MS_RDONLY | MS_NOSUID | MS_NODEV, options, err);
}

static bool add_mounts(const struct keeper_root *wanted, int id_map, struct error *err)
{
    AUTO_CLOSE int skeleton = folder_open(AT_FDCWD, "skeleton", err);
    bool added = skeleton >= 0 && (wanted->mount_count == 0 ||
                                   folder_make(skeleton, "." MOUNTS_FOLDER, 0755, 0, err));
    for (uint32_t i = 0; added && i < wanted->mount_count; i++) {
        struct mount_paths paths = paths_of_mount(i);
        added = folder_make(skeleton, paths.target, 0755, 0, err) &&
                bind_layer(wanted->mounts[i], paths.source, id_map, err) && veil(paths.source, err);
    }
    return added;
}

static bool add_layers(struct root *root, const struct keeper_root *wanted, int id_map,
                       struct error *err)
{
    for (uint32_t i = wanted->layer_count; i-- > 0;) {
        if (!is_repeated_above(wanted, i) && !add_layer(root, wanted->layers[i], i, id_map, err)) {
            return false;
        }
        if (wanted->layer_count - i == wanted->snapshot_depth && !add_names(root, err)) {
            return false;
        }
    }
    root->mount_count = wanted->mount_count;
    return add_mounts(wanted, id_map, err);
}

static void name_folders(struct root *root, const char *digest, const struct slot *slot)
{
    snprintf(root->import_path, sizeof root->import_path, "%s/%u", HOME_IMPORTS, slot->number);
    snprintf(root->layer_path, sizeof root->layer_path, "%s/%s", HOME_LAYERS, digest);
    root_discard_import(root);
}

/* Through the id map, files reach the disk with the ids that the tar stream gave them. */
static bool add_import(struct root *root, const char *digest, const struct slot *slot, int id_map,
                       struct error *err)
{
    char files[sizeof root->import_path + sizeof LAYER_FILES];
    name_folders(root, digest, slot);
    snprintf(files, sizeof files, "%s%s", root->import_path, LAYER_FILES);
    return folder_make(AT_FDCWD, root->import_path, 0700, 0, err) &&
           folder_make(AT_FDCWD, files, 0755, 0, err) &&
           mount_bind_as(files, "import", INERT | MOUNT_ATTR_NOEXEC, id_map, err);
}

static bool make_room_for_tools(struct error *err)
{
    AUTO_CLOSE int skeleton = folder_open(AT_FDCWD, "skeleton", err);
    return skeleton >= 0 && home_link_usr(skeleton, err) &&
           folder_make(skeleton, "usr", 0755, 0, err) &&
           folder_make(skeleton, "." LAYER_MOUNT_POINT, 0755, 0, err);
}

/* A helper's /layer is id-mapped also when it has nothing to import, so that a check proves it. */
static bool add_host_tools(struct root *root, const struct keeper_root *wanted,
                           const struct slot *slot, int id_map, struct error *err)
{
    return make_room_for_tools(err) &&
           add_import(root, wanted->kind == ROOT_IMPORT ? wanted->layers[0] : "", slot, id_map,
                      err);
}

bool root_prepare(struct root *root, const struct keeper_root *wanted, const struct slot *slot,
                  struct error *err)
{
    *root = (struct root){.kind = wanted->kind,
                          .has_lanes = wanted->has_lanes,
                          .is_live = wanted->is_live,
                          .allows_set_id = wanted->allows_set_id,
                          .owner = slot->first_id,
                          .overlay_options = OVERLAY_OPTIONS};
    AUTO_CLOSE int id_map = slot_open_id_map(slot, err);
    if (id_map < 0 || !mount_unshare(err) || !lay_out(slot, err) ||
        !view_prepare(&root->view, err)) {
        return false;
    }
    return root->kind == ROOT_LAYERS ? add_layers(root, wanted, id_map, err)
                                     : add_host_tools(root, wanted, slot, id_map, err);
}

static bool mount_shm(const struct root *root, const char *target, struct error *err)
{
    char options[96];
    snprintf(options, sizeof options, "mode=1777,uid=%u,gid=%u", root->owner, root->owner);
    return mount_new("tmpfs", target, MS_NOSUID | MS_NODEV, options, err);
}

bool root_refresh(const struct root *root, struct error *err)
{
    if (!root->is_live) {
        return true;
    }
    umount2("shm", MNT_DETACH);
    return mount_shm(root, "shm", err) && view_boot(err);
}

/*
 * What a job puts in /dev/shm counts as its memory, so that needs no size. In a live sandbox init's
 * errands write there too, so the keeper holds the mount, to give it one that init has room for.
 */
bool root_limit(struct root *root, int64_t cpu_millis, int64_t memory_bytes, struct error *err)
{
    if (root->is_live) {
        char options[64];
        snprintf(options, sizeof options, "size=%" PRId64 ",nr_inodes=%d",
                 memory_bytes / LIVE_SHM_DIVISOR, LIVE_SHM_FILES);
        if (!mount_new("tmpfs", "shm", MS_REMOUNT | MS_NOSUID | MS_NODEV, options, err)) {
            return false;
        }
    }
    return view_limit(&root->view, cpu_millis, memory_bytes, err);
}

static bool mount_dev(const struct root *root, struct error *err)
{
    char pts[96];
    const unsigned tty_group = 5;
    snprintf(pts, sizeof pts, "ptmxmode=0666,mode=0620,max=64,gid=%u", root->owner + tty_group);
    return mount_bind(HOME_SLOT "/dev", "dev", err) &&
           mount_new("devpts", "dev/pts", NO_PROGRAMS, pts, err) &&
           (root->is_live ? mount_bind(HOME_SLOT "/shm", "dev/shm", err)
                          : mount_shm(root, "dev/shm", err));
}

bool root_mount(const struct root *root, struct error *err)
{
    return mount_new("overlay", "root", MS_NOSUID | MS_NODEV | MS_NOATIME, root->overlay_options,
                     err);
}

void root_unmount(void)
{
    umount2("root", MNT_DETACH);
}

bool root_show_mounts(const struct root *root, struct error *err)
{
    for (uint32_t i = 0; i < root->mount_count; i++) {
        struct mount_paths paths = paths_of_mount(i);
        if (!mount_bind(paths.source, paths.target, err)) {
            return false;
        }
    }
    return true;
}

bool root_enter(const struct root *root, struct error *err)
{
    if (chdir("root") < 0) {
        return error_from_errno(err, "enter the sandbox's root");
    }
    if (root->kind != ROOT_LAYERS &&
        !(mount_bind("/usr", "usr", err) &&
          mount_bind(HOME_SLOT "/import", "." LAYER_MOUNT_POINT, err))) {
        return false;
    }
    /* Only in this copy of the mount, so that in the keeper's namespace its files stay inert. */
    if (root->allows_set_id && !mount_permit(".", MOUNT_ATTR_NOSUID, err)) {
        return false;
    }
    return root_show_mounts(root, err) && mount_dev(root, err) &&
           view_mount(&root->view, root->has_lanes, err) &&
           (!root->is_live || view_mount_boot(err)) && mount_pivot_here(err);
}

static bool show_tools(struct error *err)
{
    return make_room_for_tools(err) &&
           mount_bind_as("skeleton", "root", MOUNT_ATTR_RDONLY | INERT, -1, err);
}

bool root_prepare_bare(struct root *root, const struct slot *slot, struct error *err)
{
    *root = (struct root){.kind = ROOT_BARE, .owner = slot->first_id};
    return mount_unshare(err) && lay_out(slot, err) && view_prepare(&root->view, err) &&
           view_limit(&root->view, 1000, GIB, err) && show_tools(err);
}

bool root_show_layer(const char *digest, const struct slot *slot, struct error *err)
{
    AUTO_CLOSE int id_map = slot_open_id_map(slot, err);
    return id_map >= 0 && bind_layer(digest, "import", id_map, err);
}

void root_hide_layer(void)
{
    umount2("import", MNT_DETACH);
}

static bool show_upper(const struct root *root, const char *upper, struct error *err)
{
    uint64_t read_only = root->kind == ROOT_EXPORT ? MOUNT_ATTR_RDONLY : 0;
    return show_tools(err) &&
           mount_bind_as(upper, "import", read_only | INERT | MOUNT_ATTR_NOEXEC, -1, err);
}

bool root_prepare_export(struct root *root, struct error *err)
{
    if (root->kind != ROOT_LAYERS) {
        return error_set(err, ERROR_INVALID, "this sandbox has no changes to give out");
    }
    root_unmount();
    root->kind = ROOT_EXPORT;
    root->mount_count = 0;
    root->allows_set_id = false;
    return show_upper(root, VOLUME_UPPER, err);
}

bool root_prepare_beside(struct root *root, enum root_kind kind, const struct slot *slot,
                         struct error *err)
{
    *root = (struct root){.kind = kind, .owner = slot->first_id};
    /* The keeper's folder is about to be covered by ours. */
    AUTO_CLOSE int upper = mount_unshare(err) ? folder_open(AT_FDCWD, VOLUME_UPPER, err) : -1;
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", upper);
    return upper >= 0 && lay_out(slot, err) && view_prepare(&root->view, err) &&
           show_upper(root, path, err);
}

bool root_has_overlay(const struct root *root)
{
    return root->kind != ROOT_EXPORT && root->kind != ROOT_SEED && root->kind != ROOT_BARE;
}

bool root_evict(const char *digest, const struct slot *slot, struct error *err)
{
    struct root root;
    name_folders(&root, digest, slot);
    if (rename(root.layer_path, root.import_path) < 0 && errno != ENOENT) {
        return error_from_errno(err, "remove layer %s", digest);
    }
    /* Or a crash could bring back the name of a layer that has lost its files. */
    AUTO_CLOSE int layers = folder_open(AT_FDCWD, HOME_LAYERS, err);
    if (layers < 0 || fsync(layers) < 0) {
        return error_from_errno(err, "remove layer %s", digest);
    }
    root_discard_import(&root);
    return true;
}

bool root_publish_import(const struct root *root, int64_t bytes, struct error *err)
{
    if (root->kind != ROOT_IMPORT) {
        return error_set(err, ERROR_INVALID, "this sandbox imports no layer");
    }
    AUTO_CLOSE int layers = folder_open(AT_FDCWD, HOME_LAYERS, err);
    if (layers < 0) {
        return false;
    }
    char size[24];
    char link[sizeof root->import_path + sizeof "/" LAYER_SIZE_LINK];
    snprintf(size, sizeof size, "%" PRId64, bytes);
    snprintf(link, sizeof link, "%s/" LAYER_SIZE_LINK, root->import_path);
    if (symlink(size, link) < 0 || syncfs(layers) < 0) {
        return error_from_errno(err, "write the layer to disk");
    }
    /* If another import of it came first, that one is as good. */
    if (rename(root->import_path, root->layer_path) < 0 && errno != ENOTEMPTY && errno != EEXIST) {
        return error_from_errno(err, "publish the layer");
    }
    return true;
}

void root_discard_import(const struct root *root)
{
    struct error left_for_the_next_start;
    size_t budget = SIZE_MAX;
    if (root->import_path[0] != '\0') {
        folder_remove(AT_FDCWD, root->import_path, &budget, &left_for_the_next_start);
    }
}
