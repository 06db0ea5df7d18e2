#include "lib/tar/layer.h"

#include <archive.h>
#include <glib.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/base/cleanup.h"
#include "lib/digest/digest.h"
#include "lib/wire/message.h"

#define WHITEOUT_PREFIX ".wh."
#define OPAQUE_NAME ".wh..wh..opq"
#define OPAQUE_ATTRIBUTE "user.overlay.opaque"
#define PLAIN_ATTRIBUTE "user.overlay.plain"
#define BLOCK_BYTES 4096
#define WHITEOUT_LINKS_MAX 30000

/* What the archive has said of one path. */
struct sighting {
    gint64 key;
    mode_t mode; /* 0 for a whiteout */
    uint16_t uid, gid;
    struct timespec modified;
};

struct rewriting {
    enum layer_change change;
    struct tar_reader *reader;
    struct tar_writer *writer;
    GHashTable *seen; /* of struct sighting */
    int64_t files, bytes, most_bytes;
    char whiteout[PATH_MAX]; /* the one that others are links to */
    int whiteout_links;      /* how many more may be */
};

/* Paths can be long, and an unkeyed hash of them could be made to collide. */
static gint64 key_of(const char *path)
{
    gint64 key;
    memcpy(&key, digest_of(path, strlen(path)).bytes, sizeof key);
    return key;
}

static const struct sighting *recall(const struct rewriting *rewriting, const char *path)
{
    return g_hash_table_lookup(rewriting->seen, &(gint64){key_of(path)});
}

static void note(struct rewriting *rewriting, const char *path, struct sighting sighting)
{
    if (g_str_equal(path, rewriting->whiteout)) {
        rewriting->whiteout_links = 0;
    }
    sighting.key = key_of(path);
    g_hash_table_add(rewriting->seen, g_memdup2(&sighting, sizeof sighting));
}

static struct archive_entry *member_new(const char *path, struct sighting sighting)
{
    struct archive_entry *member = archive_entry_new();
    archive_entry_copy_pathname(member, path);
    archive_entry_set_mode(member, sighting.mode);
    archive_entry_set_uid(member, sighting.uid);
    archive_entry_set_gid(member, sighting.gid);
    archive_entry_set_mtime(member, sighting.modified.tv_sec, sighting.modified.tv_nsec);
    archive_entry_set_size(member, 0);
    return member;
}

/* For one file with so many bytes. */
static bool charge(struct rewriting *rewriting, int64_t size, struct error *err)
{
    if (size < 0 || size > rewriting->most_bytes - rewriting->bytes - BLOCK_BYTES) {
        return error_set(err, ERROR_TOO_LARGE, "the files are larger than %s",
                         units_round_size(rewriting->most_bytes).text);
    }
    rewriting->bytes += (size / BLOCK_BYTES + 1) * BLOCK_BYTES;
    return ++rewriting->files <= LAYER_MAX_MEMBERS ||
           error_set(err, ERROR_TOO_LARGE, "there are more than %d files", LAYER_MAX_MEMBERS);
}

static bool emit(struct rewriting *rewriting, struct archive_entry *member, struct error *err)
{
    return tar_writer_copy(rewriting->writer, member, rewriting->reader, err);
}

static bool emit_empty(struct rewriting *rewriting, const char *path, mode_t mode,
                       struct error *err)
{
    CLEANUP(tar_member_drop)
    struct archive_entry *member = member_new(path, (struct sighting){.mode = mode});
    return emit(rewriting, member, err);
}

static void mark_opaque(struct archive_entry *member)
{
    archive_entry_xattr_add_entry(member, OPAQUE_ATTRIBUTE, "y", 1);
}

/* The folder comes once more, since its attribute can only travel with its owner and mode. */
static bool emit_opaque(struct rewriting *rewriting, const char *folder, struct error *err)
{
    CLEANUP(tar_member_drop)
    struct archive_entry *member = member_new(folder, *recall(rewriting, folder));
    mark_opaque(member);
    return emit(rewriting, member, err);
}

/* A whiteout hides what is below, and never what its own layer holds. */
static bool emit_whiteout(struct rewriting *rewriting, const char *path, struct error *err)
{
    const struct sighting *seen = recall(rewriting, path);
    if (seen) {
        return !S_ISDIR(seen->mode) || emit_opaque(rewriting, path, err);
    }
    note(rewriting, path, (struct sighting){0});
    /* They share an inode, as overlayfs has them, or a sandbox's own might not fit its disk again.
     */
    CLEANUP(tar_member_drop)
    struct archive_entry *member = member_new(path, (struct sighting){.mode = S_IFCHR});
    if (rewriting->whiteout_links-- > 0) {
        archive_entry_copy_hardlink(member, rewriting->whiteout);
    } else {
        g_strlcpy(rewriting->whiteout, path, sizeof rewriting->whiteout);
        rewriting->whiteout_links = WHITEOUT_LINKS_MAX;
    }
    return emit(rewriting, member, err);
}

static const char *last_step(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static bool take_marker(struct rewriting *rewriting, const char *path, struct error *err)
{
    const char *name = last_step(path);
    const char *hidden = name + strlen(WHITEOUT_PREFIX);
    if (g_str_equal(path, OPAQUE_NAME) ||
        g_strv_contains((const char *[]){"", ".", "..", NULL}, hidden)) {
        return error_set(err, ERROR_INVALID, "this whiteout names nothing that can be hidden");
    }
    if (rewriting->change == LAYER_REPACK) {
        return emit_empty(rewriting, path, S_IFREG, err);
    }
    if (g_str_equal(name, OPAQUE_NAME)) {
        g_autofree char *folder = g_path_get_dirname(path);
        return emit_opaque(rewriting, folder, err);
    }
    g_autofree char *target = g_strdup_printf("%.*s%s", (int)(name - path), path, hidden);
    return emit_whiteout(rewriting, target, err);
}

static bool take_deletion(struct rewriting *rewriting, const char *path, struct error *err)
{
    const char *name = last_step(path);
    g_autofree char *marker =
        g_strdup_printf("%.*s" WHITEOUT_PREFIX "%s", (int)(name - path), path, name);
    if (g_str_equal(last_step(marker), OPAQUE_NAME)) {
        return error_set(err, ERROR_INVALID, "a layer cannot delete a file of this name");
    }
    note(rewriting, path, (struct sighting){0});
    return emit_empty(rewriting, marker, S_IFREG, err);
}

static bool is_marked(struct archive_entry *member, const char *attribute)
{
    bool is_found = false;
    const char *name;
    const void *value;
    size_t size;
    archive_entry_xattr_reset(member);
    while (archive_entry_xattr_next(member, &name, &value, &size) == ARCHIVE_OK) {
        is_found |= g_str_equal(name, attribute) && size == 1 && *(char *)value == 'y';
    }
    return is_found;
}

/* Overlayfs doubles its prefix on a user's attribute that has it. */
static bool is_kept_attribute(const char *name)
{
    return g_str_equal(name, "security.capability") ||
           g_str_has_prefix(name, "system.posix_acl_") ||
           g_str_has_prefix(name, "user.overlay.overlay.") ||
           (g_str_has_prefix(name, "user.") && !g_str_has_prefix(name, "user.overlay."));
}

static void copy_attributes(struct archive_entry *from, struct archive_entry *to)
{
    const char *name;
    const void *value;
    size_t size;
    archive_entry_xattr_reset(from);
    while (archive_entry_xattr_next(from, &name, &value, &size) == ARCHIVE_OK) {
        if (is_kept_attribute(name)) {
            archive_entry_xattr_add_entry(to, name, value, size);
        }
    }
}

static void copy_holes(struct archive_entry *from, struct archive_entry *to)
{
    archive_entry_sparse_reset(from);
    for (la_int64_t offset, length;
         archive_entry_sparse_next(from, &offset, &length) == ARCHIVE_OK;) {
        archive_entry_sparse_add_entry(to, offset, length);
    }
}

static bool is_stored(enum layer_change change)
{
    return change == LAYER_REPACK || change == LAYER_FROM_OVERLAY;
}

static bool looks_like_marker(const char *path)
{
    return g_str_has_prefix(last_step(path), WHITEOUT_PREFIX);
}

static bool sight(const struct rewriting *rewriting, struct archive_entry *from,
                  struct sighting *sighting, struct error *err)
{
    mode_t type = archive_entry_hardlink(from) ? S_IFREG : archive_entry_filetype(from);
    mode_t permissions = archive_entry_perm(from);
    *sighting =
        (struct sighting){.mode = type | permissions,
                          .modified = {archive_entry_mtime(from), archive_entry_mtime_nsec(from)}};
    if (rewriting->change == LAYER_TO_FOLDER) {
        sighting->mode = type | (S_ISDIR(type) || (permissions & S_IXUSR) ? 0755 : 0644);
        return true;
    }
    sighting->uid = (uint16_t)archive_entry_uid(from);
    sighting->gid = (uint16_t)archive_entry_gid(from);
    return (sighting->uid == archive_entry_uid(from) && sighting->gid == archive_entry_gid(from)) ||
           error_set(err, ERROR_INVALID, "its owner or group is above %d, the highest in a sandbox",
                     SANDBOX_ID_MAX);
}

/*
 * Before its folder. After it, it would make tar give the folder its default ACL at once, which the
 * members would then inherit. On the way back it counts as a file and a folder, and so it does
 * here.
 */
static bool emit_opaque_marker(struct rewriting *rewriting, const char *folder, struct error *err)
{
    g_autofree char *marker = g_strconcat(folder, "/" OPAQUE_NAME, NULL);
    rewriting->files++;
    return charge(rewriting, BLOCK_BYTES, err) && emit_empty(rewriting, marker, S_IFREG, err);
}

static bool take_file(struct rewriting *rewriting, struct archive_entry *from, const char *path,
                      const char *twin, struct error *err)
{
    struct sighting sighting;
    if (!sight(rewriting, from, &sighting, err)) {
        return false;
    }
    CLEANUP(tar_member_drop) struct archive_entry *member = member_new(path, sighting);
    copy_attributes(from, member);
    if (is_stored(rewriting->change) && looks_like_marker(path)) {
        archive_entry_xattr_add_entry(member, PLAIN_ATTRIBUTE, "y", 1);
    }
    bool is_opaque = rewriting->change == LAYER_FROM_OVERLAY && is_marked(from, OPAQUE_ATTRIBUTE);
    const struct sighting *earlier = recall(rewriting, path);
    if (earlier && S_ISDIR(earlier->mode) && !S_ISDIR(sighting.mode)) {
        return error_set(err, ERROR_INVALID, "it comes both as a folder and as a file");
    }
    if (twin) {
        archive_entry_copy_hardlink(member, twin);
    } else if (S_ISLNK(sighting.mode)) {
        archive_entry_copy_symlink(member, archive_entry_symlink(from));
    } else if (S_ISREG(sighting.mode)) {
        archive_entry_set_size(member, archive_entry_size(from));
        copy_holes(from, member);
    } else if (S_ISDIR(sighting.mode) && earlier && earlier->mode == 0) {
        mark_opaque(member);
    }
    note(rewriting, path, sighting);
    return (!is_opaque || emit_opaque_marker(rewriting, path, err)) && emit(rewriting, member, err);
}

static bool take_member(struct rewriting *rewriting, struct archive_entry *from, const char *path,
                        struct error *err)
{
    const char *link = archive_entry_hardlink(from);
    g_autofree char *twin = link ? tar_clean_name(link, err) : NULL;
    const struct sighting *original = twin ? recall(rewriting, twin) : NULL;
    mode_t type = archive_entry_filetype(from);
    bool has_markers = rewriting->change == LAYER_REPACK || rewriting->change == LAYER_TO_OVERLAY;
    if (has_markers && looks_like_marker(path) && !is_marked(from, PLAIN_ATTRIBUTE)) {
        return take_marker(rewriting, path, err);
    }
    if (link && !original) {
        return error_set(err, ERROR_INVALID,
                         "it is a hard link to \"%s\", which is no earlier file", link);
    }
    /* Overlayfs makes its whiteouts as links to one device, and a sandbox can make no other. */
    if (rewriting->change == LAYER_FROM_OVERLAY && (link ? original->mode == 0 : S_ISCHR(type))) {
        return take_deletion(rewriting, path, err);
    }
    bool is_kept = link || S_ISREG(type) || S_ISDIR(type) || S_ISLNK(type) || S_ISFIFO(type);
    return !is_kept || take_file(rewriting, from, path, twin, err);
}

/*
 * The folders above `path` that the archive does not list take room like any other. None may be a
 * link, through which a tree could grow deeper than any path, and too deep to be removed.
 */
static bool take_parents(struct rewriting *rewriting, const char *path, struct error *err)
{
    g_autofree char *folder = g_strdup(path);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        const struct sighting *seen = recall(rewriting, folder);
        if (seen && seen->mode != 0) {
            return S_ISDIR(seen->mode) ||
                   error_set(err, ERROR_INVALID, "\"%.200s\" is no folder", folder);
        }
        bool was_hidden = seen != NULL;
        note(rewriting, folder, (struct sighting){.mode = S_IFDIR | 0755});
        if (!charge(rewriting, 0, err) || (was_hidden && !emit_opaque(rewriting, folder, err))) {
            return false;
        }
    }
    return true;
}

static int64_t room_of(const struct rewriting *rewriting, struct archive_entry *member)
{
    int64_t size = archive_entry_size(member);
    if (rewriting->change == LAYER_TO_FOLDER || archive_entry_sparse_reset(member) == 0) {
        return MIN(size, LAYER_MAX_BYTES);
    }
    int64_t room = 0;
    for (la_int64_t length;
         archive_entry_sparse_next(member, &(la_int64_t){0}, &length) == ARCHIVE_OK;) {
        room = MIN(room + MIN(length, LAYER_MAX_BYTES) + BLOCK_BYTES, LAYER_MAX_BYTES);
    }
    return room;
}

/* Also of a member that is left out, since it takes as long to read. */
static int64_t weight_of(const struct rewriting *rewriting, struct archive_entry *member)
{
    int64_t weight = room_of(rewriting, member);
    const char *name;
    size_t size;
    archive_entry_xattr_reset(member);
    while (archive_entry_xattr_next(member, &name, &(const void *){0}, &size) == ARCHIVE_OK) {
        weight += (int64_t)(strlen(name) + size);
    }
    return weight;
}

static bool take_members(struct rewriting *rewriting, struct error *err)
{
    for (struct archive_entry *member; tar_reader_next(rewriting->reader, &member, err);) {
        if (!member) {
            return tar_writer_finish(rewriting->writer, err);
        }
        const char *name = archive_entry_pathname(member) ?: "";
        if (strlen(name) >= PATH_MAX) {
            return error_set(err, ERROR_TOO_LARGE, "a path is longer than %d bytes", PATH_MAX - 1);
        }
        g_autofree char *path = tar_clean_name(name, err);
        if (!path) {
            return false;
        }
        if (!charge(rewriting, weight_of(rewriting, member), err) ||
            !take_parents(rewriting, path, err) ||
            (*path && !take_member(rewriting, member, path, err))) {
            return error_wrap(err, "%.200s", *path ? path : ".");
        }
    }
    return false;
}

bool layer_rewrite(struct byte_source source, struct byte_sink sink, enum layer_change change,
                   int64_t most_bytes, int64_t *bytes, struct error *err)
{
    CLEANUP(tar_reader_drop) struct tar_reader *reader = tar_reader_new(source);
    CLEANUP(tar_writer_drop)
    struct tar_writer *writer = tar_writer_new(sink, is_stored(change));
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    struct rewriting rewriting = {change, reader, writer, seen, .most_bytes = most_bytes};
    bool is_done = take_members(&rewriting, err);
    *bytes = rewriting.bytes;
    return is_done;
}
