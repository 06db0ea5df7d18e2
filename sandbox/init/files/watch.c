#include "sandbox/init/files/watch.h"

#include <poll.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>

#include "lib/base/array.h"
#include "lib/base/cleanup.h"
#include "lib/base/units.h"
#include "sandbox/init/files/draft.h"
#include "sandbox/init/files/path.h"
#include "sandbox/init/files/verbs.h"
#include "sandbox/init/files/walk.h"

#define FOLDERS_MAX 50000
#define EVENTS \
    (IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_ONLYDIR | IN_EXCL_UNLINK)

struct folder {
    int id;
    char relative[];
};

static const struct {
    uint32_t events;
    enum file_change change;
} meanings[] = {
    {IN_CREATE | IN_MOVED_TO, FILE_CREATED},
    {IN_MODIFY, FILE_WRITTEN},
    {IN_DELETE, FILE_REMOVED},
    {IN_MOVED_FROM, FILE_RENAMED},
    {IN_ATTRIB, FILE_ATTRIBUTES_CHANGED},
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void report_loss(struct watch *watch)
{
    buffer_clear(watch->frames);
    file_frame_put(watch->frames,
                   &(struct file_frame){FILE_FRAME_CHANGE, .change = FILE_CHANGES_LOST});
}

static void report(struct watch *watch, enum file_change change, const char *relative)
{
    struct file_frame frame = {FILE_FRAME_CHANGE, .change = change, .name = relative};
    char path[PATH_MAX];
    struct stat status;
    if (buffer_size(watch->frames) > WATCH_FRAMES_MAX_BYTES ||
        !path_join(watch->top, relative, path, &(struct error){0})) {
        report_loss(watch);
        return;
    }
    if (change != FILE_REMOVED && change != FILE_RENAMED && lstat(path, &status) == 0) {
        frame.facts = facts_gather(path, &status, &watch->text);
    }
    file_frame_put(watch->frames, &frame);
}

static int compare_ids(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static struct folder *find_folder(const struct watch *watch, int id)
{
    struct folder **found = tfind(&id, &watch->folders, compare_ids);
    return found ? *found : NULL;
}

static void forget_folder(struct watch *watch, int id)
{
    AUTO_FREE struct folder *folder = find_folder(watch, id);
    if (folder) {
        tdelete(folder, &watch->folders, compare_ids);
        watch->folder_count--;
    }
}

/* A folder that is watched already keeps its id, and takes the new name. */
static int add_folder(struct watch *watch, const char *path, const char *relative, uint32_t flags)
{
    errno = ENOSPC;
    int id =
        watch->folder_count < FOLDERS_MAX ? inotify_add_watch(watch->fd, path, EVENTS | flags) : -1;
    if (id < 0) {
        return id;
    }
    forget_folder(watch, id);
    struct folder *folder = malloc(sizeof *folder + strlen(relative) + 1);
    if (!folder) {
        abort();
    }
    folder->id = id;
    memcpy(folder->relative, relative, strlen(relative) + 1);
    tsearch(folder, &watch->folders, compare_ids);
    watch->folder_count++;
    return id;
}

static const char *below_top(const struct watch *watch, const char *path)
{
    return path + strlen(watch->top) + (watch->top[1] != '\0');
}

static bool add_member(void *context, const struct walk_step *step, struct error *err)
{
    struct watch *watch = context;
    return !S_ISDIR(step->status.st_mode) ||
           add_folder(watch, step->path, below_top(watch, step->path), IN_DONT_FOLLOW) >= 0 ||
           errno != ENOSPC ||
           error_set(err, ERROR_TOO_LARGE, "%.400s has more folders than can be watched: %zu",
                     watch->top, watch->folder_count);
}

/* What was put in a new folder before it was watched has had no event. */
static bool add_newcomer(void *context, const struct walk_step *step, struct error *err)
{
    struct watch *watch = context;
    if (starts_with(step->name, DRAFT_PREFIX)) {
        return true;
    }
    report(watch, FILE_CREATED, below_top(watch, step->path));
    if (S_ISREG(step->status.st_mode) && step->status.st_size > 0) {
        report(watch, FILE_WRITTEN, below_top(watch, step->path));
    }
    return add_member(watch, step, err);
}

static bool add_tree(struct watch *watch, const char *path, walk_visit *add, struct error *err)
{
    struct walk walk = {PATH_MAX / 2, .is_lenient = true, add, .context = watch};
    return !watch->is_recursive || walk_run(&walk, path, err);
}

static void follow_folder(struct watch *watch, const char *relative)
{
    char path[PATH_MAX];
    struct error err;
    struct walk_step step = {.path = path, .status.st_mode = S_IFDIR};
    if (!(path_join(watch->top, relative, path, &err) && add_member(watch, &step, &err) &&
          add_tree(watch, path, add_newcomer, &err)) &&
        err.kind == ERROR_TOO_LARGE) {
        report_loss(watch);
    }
}

struct departure {
    const struct watch *watch;
    const char *relative;
};

static void release_if_below(const void *node, VISIT visit, void *context)
{
    const struct folder *folder = *(struct folder *const *)node;
    const struct departure *departure = context;
    if ((visit == postorder || visit == leaf) &&
        starts_with(folder->relative, departure->relative) &&
        strchr("/", folder->relative[strlen(departure->relative)])) {
        inotify_rm_watch(departure->watch->fd, folder->id);
    }
}

/* An upload is told as what it amounts to, and not as the renaming of a draft. */
static bool handle_draft(struct watch *watch, const struct inotify_event *event,
                         const char *relative)
{
    struct landing *landing = &watch->landings[event->cookie % WATCH_LANDINGS];
    if (starts_with(event->name, DRAFT_PREFIX)) {
        if (event->mask & IN_MOVED_FROM) {
            *landing = (struct landing){event->cookie, starts_with(event->name, DRAFT_OF_NEW)};
        }
        return true;
    }
    if (!(event->mask & IN_MOVED_TO) || landing->cookie != event->cookie) {
        return false;
    }
    if (landing->is_new) {
        report(watch, FILE_CREATED, relative);
        report(watch, FILE_ATTRIBUTES_CHANGED, relative);
    }
    report(watch, FILE_WRITTEN, relative);
    return true;
}

/* The kernel calls a file that has no name yet "#INODE", and tells of its attributes. */
static bool is_nameless(const struct watch *watch, const struct inotify_event *event,
                        const char *relative)
{
    char path[PATH_MAX];
    return (event->mask & (IN_ATTRIB | IN_MODIFY)) && event->name[0] == '#' &&
           strspn(event->name + 1, "0123456789") == strlen(event->name + 1) &&
           path_join(watch->top, relative, path, &(struct error){0}) &&
           lstat(path, &(struct stat){0}) < 0;
}

static void handle_member(struct watch *watch, const struct folder *folder,
                          const struct inotify_event *event)
{
    char relative[PATH_MAX + NAME_MAX + 1];
    snprintf(relative, sizeof relative, "%s%s%s", folder->relative, *folder->relative ? "/" : "",
             event->name);
    if (is_nameless(watch, event, relative) || handle_draft(watch, event, relative)) {
        return;
    }
    for (size_t i = 0; i < ARRAY_LENGTH(meanings); i++) {
        if (event->mask & meanings[i].events) {
            report(watch, meanings[i].change, relative);
        }
    }
    if (!watch->is_recursive || !(event->mask & IN_ISDIR)) {
        return;
    }
    if (event->mask & (IN_CREATE | IN_MOVED_TO)) {
        follow_folder(watch, relative);
    } else if (event->mask & IN_MOVED_FROM) {
        twalk_r(watch->folders, release_if_below, &(struct departure){watch, relative});
    }
}

static void handle(struct watch *watch, const struct inotify_event *event)
{
    const struct folder *folder = find_folder(watch, event->wd);
    if (event->mask & IN_Q_OVERFLOW) {
        report_loss(watch);
        add_tree(watch, watch->top, add_member, &(struct error){0});
    } else if (event->wd == watch->top_id && (event->mask & (IN_IGNORED | IN_MOVE_SELF))) {
        report(watch, event->mask & IN_MOVE_SELF ? FILE_RENAMED : FILE_REMOVED, ".");
        watch->is_over = true;
    } else if (event->mask & IN_IGNORED) {
        forget_folder(watch, event->wd);
    } else if (folder && event->len > 0) {
        handle_member(watch, folder, event);
    }
}

/* Only what is waiting now, so that a busy folder cannot keep it from returning. */
void watch_collect(struct watch *watch)
{
    _Alignas(struct inotify_event) char events[16 * KIB];
    int waiting = 0;
    ioctl(watch->fd, FIONREAD, &waiting);
    for (ssize_t size; waiting > 0 && (size = read(watch->fd, events, sizeof events)) > 0;) {
        waiting -= (int)size;
        for (const char *next = events; next < events + size && !watch->is_over;) {
            const struct inotify_event *event = (const struct inotify_event *)next;
            handle(watch, event);
            next += sizeof *event + event->len;
        }
    }
}

bool watch_start(struct watch *watch, const struct file_order *order, struct buffer *frames,
                 struct error *err)
{
    *watch = (struct watch){.fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
                            .frames = frames,
                            .top = order->path,
                            .is_recursive = order->depth > 1};
    watch->top_id = watch->fd < 0 ? -1 : add_folder(watch, order->path, "", IN_MOVE_SELF);
    if (watch->top_id < 0) {
        return errno == EMFILE || errno == ENOSPC
                   ? error_set(err, ERROR_OVER_QUOTA, "the kernel allows no more inotify watches")
                   : error_from_errno(err, "watch %.400s", order->path);
    }
    return add_tree(watch, order->path, add_member, err);
}

bool errand_watch(struct talk *talk, const struct file_order *order, struct error *err)
{
    struct watch watch;
    bool is_well =
        watch_start(&watch, order, &talk->unsent, err) && facts_tell_folder(talk, order->path, err);
    while (is_well && !watch.is_over && (is_well = talk_flush(talk, err))) {
        poll(&(struct pollfd){watch.fd, .events = POLLIN}, 1, -1);
        watch_collect(&watch);
    }
    return is_well;
}
