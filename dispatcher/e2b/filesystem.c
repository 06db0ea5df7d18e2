/* The service filesystem.Filesystem. As in envd, permissions hold none of its calls back. */
#include "dispatcher/e2b/filesystem.h"

#include <sys/stat.h>

#include "dispatcher/e2b/envd.h"
#include "dispatcher/e2b/routes.h"
#include "dispatcher/e2b/rpc.h"

#define DEPTH_MAX 2048

json_t *filesystem_metadata(const struct file_facts *facts)
{
    json_t *metadata = facts->metadata.left > 0 ? json_object() : NULL;
    for (struct cursor pairs = facts->metadata; pairs.left > 0;) {
        g_autofree char *name = g_utf8_make_valid(cursor_string(&pairs), -1);
        json_object_set_new(metadata, name, files_text(cursor_string(&pairs)));
    }
    return metadata;
}

static json_t *describe_permissions(const struct file_facts *facts)
{
    char text[] = "-rwxrwxrwx";
    text[0] = "--dL--"[facts->type];
    for (unsigned i = 1; text[i]; i++) {
        text[i] = facts->mode & (S_ISVTX >> i) ? text[i] : '-';
    }
    return json_string(text);
}

/* A link has the type of what it leads to, if that is a file or a folder. */
static const char *type_name(const struct file_facts *facts)
{
    bool is_link = facts->type == FILE_LINK;
    enum file_type type = is_link ? facts->resolved_type : facts->type;
    return type == FILE_REGULAR  ? "FILE_TYPE_FILE"
           : type == FILE_FOLDER ? "FILE_TYPE_DIRECTORY"
           : is_link             ? "FILE_TYPE_SYMLINK"
                                 : NULL;
}

static json_t *describe(const struct file_facts *facts)
{
    bool is_link = facts->type == FILE_LINK;
    g_autofree char *size = g_strdup_printf("%" G_GINT64_FORMAT, facts->size);
    const char *target = *facts->resolved ? facts->resolved : facts->target;
    return json_pack("{so ss* so ss si so so so so so* so* so*}", "name", files_name(facts), "type",
                     type_name(facts), "path", files_text(facts->path), "size", size, "mode",
                     (int)(facts->mode & ACCESSPERMS), "permissions", describe_permissions(facts),
                     "owner", files_text(facts->owner), "group", files_text(facts->group),
                     "modifiedTime", files_modified_at(facts), "symlinkTarget",
                     is_link ? files_text(target) : NULL, "isSymlink", is_link ? json_true() : NULL,
                     "metadata", filesystem_metadata(facts));
}

/* E2B has no event for lost changes, so that is an error. */
static json_t *describe_change(const struct file_frame *frame, bool with_entry, struct error *err)
{
    static const char *const types[] = {
        [FILE_CREATED] = "EVENT_TYPE_CREATE",           [FILE_WRITTEN] = "EVENT_TYPE_WRITE",
        [FILE_REMOVED] = "EVENT_TYPE_REMOVE",           [FILE_RENAMED] = "EVENT_TYPE_RENAME",
        [FILE_ATTRIBUTES_CHANGED] = "EVENT_TYPE_CHMOD",
    };
    if (!errand_expect(frame->kind == FILE_FRAME_CHANGE, err)) {
        return NULL;
    }
    if (frame->change == FILE_CHANGES_LOST) {
        error_record(err, ERROR_CONFLICT, "changes came faster than they were read; some are lost");
        return NULL;
    }
    return json_pack(
        "{so ss so*}", "name", files_text(frame->name), "type", types[frame->change], "entry",
        with_entry && frame->facts.type != FILE_ABSENT ? describe(&frame->facts) : NULL);
}

/* Forms. */

static bool take_entry(struct errand *errand, const struct file_frame *frame, struct error *err)
{
    if (!errand_expect(frame->kind == FILE_FRAME_FACTS && errand->frames == 0, err)) {
        return false;
    }
    errand_add_json(errand, "{\"entry\":", describe(&frame->facts));
    return true;
}

static bool take_member(struct errand *errand, const struct file_frame *frame, struct error *err)
{
    if (!errand_expect(frame->kind == FILE_FRAME_FACTS, err)) {
        return false;
    }
    if (errand->frames > 0) {
        errand_add_json(errand, errand->frames > 1 ? "," : "", describe(&frame->facts));
    }
    return true;
}

static bool take_nothing(struct errand *errand, const struct file_frame *frame, struct error *err)
{
    (void)frame;
    return errand_expect(errand->frames == 0, err);
}

/* A polled watcher always gathers entries, and its id says whether they are wanted. */
#define WITH_ENTRIES 'e'
#define WITHOUT_ENTRIES 'n'

struct polling {
    bool with_entries;
};

static bool take_id(struct errand *errand, const struct file_frame *frame, struct error *err)
{
    const struct polling *polling = errand->state;
    if (!errand_expect(frame->kind == FILE_FRAME_FACTS && errand->frames == 0, err)) {
        return false;
    }
    g_autofree char *id = g_strdup_printf(
        "%c%s", polling->with_entries ? WITH_ENTRIES : WITHOUT_ENTRIES, frame->facts.path);
    errand_add_json(errand, "{\"watcherId\":", files_text(id));
    return true;
}

static bool take_event(struct errand *errand, const struct file_frame *frame, struct error *err)
{
    const struct polling *polling = errand->state;
    json_t *event = describe_change(frame, polling->with_entries, err);
    if (event) {
        errand_add_json(errand, errand->frames > 0 ? "," : "", event);
    }
    return event != NULL;
}

#define JSON "application/json"

static const struct errand_form entry_form = {JSON, .take = take_entry, .needs_frame = true,
                                              .ending = "}"};
static const struct errand_form listing_form = {JSON, .take = take_member,
                                                .opening = "{\"entries\":[", .ending = "]}"};
static const struct errand_form removal_form = {JSON, .take = take_nothing, .ending = "{}",
                                                .if_missing = "{}"};
static const struct errand_form id_form = {JSON, sizeof(struct polling), .take = take_id,
                                           .needs_frame = true, .ending = "}"};
static const struct errand_form events_form = {JSON, sizeof(struct polling), .take = take_event,
                                               .opening = "{\"events\":[", .ending = "]}"};

/* Methods. */

/* Proto JSON has each field under either of two names. */
static json_t *field_of(json_t *message, const char *name, const char *proto_name)
{
    return json_object_get(message, name) ?: json_object_get(message, proto_name);
}

static const char *text_of(json_t *message, const char *name)
{
    return json_string_value(json_object_get(message, name)) ?: "";
}

static struct errand *start(struct call *call, const char *verb, struct file_order order,
                            const struct errand_form *form)
{
    g_autofree char *user = envd_user(call);
    return errand_start(call, &(struct errand_request){verb, user, .is_mighty = true, order}, form);
}

/* Elsewhere an empty path is the working folder. Here it is more likely a mistake. */
static bool require(struct call *call, json_t *message, const char *name)
{
    struct error err;
    if (*text_of(message, name)) {
        return true;
    }
    error_record(&err, ERROR_INVALID, "%s is required", name);
    call_fail(call, &err);
    return false;
}

static void stat_path(struct call *call, json_t *message)
{
    start(call, "mayfly:stat", (struct file_order){.path = text_of(message, "path")}, &entry_form);
}

static void make_folder(struct call *call, json_t *message)
{
    start(call, "mayfly:make-folder", (struct file_order){.path = text_of(message, "path")},
          &entry_form);
}

static void move(struct call *call, json_t *message)
{
    struct file_order order = {text_of(message, "source"),
                               .other = text_of(message, "destination")};
    if (require(call, message, "source") && require(call, message, "destination")) {
        start(call, "mayfly:move", order, &entry_form);
    }
}

static void list(struct call *call, json_t *message)
{
    int64_t depth = json_integer_value(json_object_get(message, "depth"));
    struct file_order order = {text_of(message, "path"), .depth = CLAMP(depth, 1, DEPTH_MAX)};
    start(call, "mayfly:list", order, &listing_form);
}

static void remove_path(struct call *call, json_t *message)
{
    if (require(call, message, "path")) {
        start(call, "mayfly:remove", (struct file_order){.path = text_of(message, "path")},
              &removal_form);
    }
}

static struct file_order watch_order(json_t *message)
{
    bool is_recursive = json_is_true(json_object_get(message, "recursive"));
    return (struct file_order){text_of(message, "path"), .depth = is_recursive ? INT64_MAX : 1};
}

static bool wants_entries(json_t *message)
{
    return json_is_true(field_of(message, "includeEntry", "include_entry"));
}

static void start_watcher(struct call *call, json_t *message)
{
    struct errand *errand = start(call, "mayfly:start-watcher", watch_order(message), &id_form);
    if (errand) {
        ((struct polling *)errand->state)->with_entries = wants_entries(message);
    }
}

static const char *watcher_id(json_t *message)
{
    const char *id = json_string_value(field_of(message, "watcherId", "watcher_id")) ?: "";
    return *id ? id : " ";
}

static void poll_watcher(struct call *call, json_t *message)
{
    const char *id = watcher_id(message);
    struct errand *errand =
        start(call, "mayfly:poll-watcher", (struct file_order){.other = id + 1}, &events_form);
    if (errand) {
        ((struct polling *)errand->state)->with_entries = *id == WITH_ENTRIES;
    }
}

static void stop_watcher(struct call *call, json_t *message)
{
    start(call, "mayfly:stop-watcher", (struct file_order){.other = watcher_id(message) + 1},
          &removal_form);
}

struct watching {
    struct file_decoder decoder;
    bool with_entries, has_started;
};

static void clear_watching(void *work)
{
    file_decoder_clear(&((struct watching *)work)->decoder);
}

static bool add_message(struct watching *watching, const struct file_frame *frame, json_t *messages,
                        struct error *err)
{
    json_t *message =
        watching->has_started
            ? json_pack("{so}", "filesystem", describe_change(frame, watching->with_entries, err))
            : json_pack("{s{}}", "start");
    watching->has_started = true;
    return json_array_append_new(messages, message) == 0;
}

static bool translate_changes(struct call *call, const struct piece *piece, json_t *messages,
                              struct error *err)
{
    struct watching *watching = call->work;
    struct cursor in = {0};
    if (piece->kind == PIECE_BYTES) {
        in.next = g_bytes_get_data(piece->bytes, &in.left);
    }
    for (struct file_frame frame; in.left > 0;) {
        if (!file_decoder_next(&watching->decoder, &in, &frame, err) ||
            (frame.kind != 0 && !add_message(watching, &frame, messages, err))) {
            return false;
        }
    }
    return true;
}

static void watch(struct call *call, json_t *message)
{
    g_autofree char *user = envd_user(call);
    struct errand_request request = {"mayfly:watch", user, .is_mighty = true, watch_order(message)};
    struct error err;
    struct stream *stream = errand_open(call, &request, &err);
    if (!stream) {
        call_fail(call, &err);
        return;
    }
    struct watching *watching = call_start_work(call, sizeof *watching, clear_watching);
    watching->with_entries = wants_entries(message);
    rpc_relay(call, stream, translate_changes, json_pack("{s{}}", "keepalive"));
}

void envd_filesystem(struct call *call)
{
    static const struct {
        const char *name;
        call_body_step *run;
    } methods[] = {
        {"Stat", stat_path},
        {"MakeDir", make_folder},
        {"Move", move},
        {"ListDir", list},
        {"Remove", remove_path},
        {"WatchDir", watch},
        {"CreateWatcher", start_watcher},
        {"GetWatcherEvents", poll_watcher},
        {"RemoveWatcher", stop_watcher},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(methods); i++) {
        if (g_str_equal(call->part, methods[i].name)) {
            rpc_read(call, methods[i].run);
            return;
        }
    }
    /* Not ERROR_NOT_FOUND, which clients take for a missing file. */
    call_fail(call, &(struct error){ERROR_INVALID, .message = "the service has no such method"});
}
