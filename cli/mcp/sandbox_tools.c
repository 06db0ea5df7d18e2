#include "cli/listing.h"
#include "cli/mcp/content.h"
#include "cli/mcp/tool.h"
#include "cli/member.h"
#include "cli/sandbox/box.h"
#include "lib/base/cleanup.h"
#include "schemas/command.h"
#include "schemas/live.h"
#include "schemas/template.h"

/* The API's minute would be over while a model thinks. */
#define DEFAULT_LIFETIME "15m"
#define LIST_LIMIT 200

#define SANDBOX_FACTS "id state reason message template labels created_at expires_at"
#define COMMAND_FACTS "state reason exit_code signal"
#define ENTRY_FACTS "name type size mode owner target"

static struct box box_of(const struct tool_call *call)
{
    return (struct box){call->api, call->arguments.sandbox, call->arguments.user};
}

static bool create_sandbox(struct tool_call *call, struct error *err)
{
    json_object_update_missing_new(call->document, json_pack("{ss}", "lifetime", DEFAULT_LIFETIME));
    json_auto_t *order = box_check_order(call->document, TYPING_LOOSE, err);
    if (!order) {
        return document_name_field(err);
    }
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    /* A cancel waits for the id, so that it can kill what nobody will hear of. */
    api_heed(call->api, NULL);
    if (!box_create(call->api, order, &reply, err)) {
        return false;
    }
    content_add_facts(call->content, content_pick(reply.json, SANDBOX_FACTS));
    struct box box = {call->api, .id = member_text(reply.json, "id")};
    return !*call->is_cancelled || box_call(&box, "DELETE", "", NULL, &reply, err);
}

static bool list_sandboxes(struct tool_call *call, struct error *err)
{
    g_autoptr(GString) filter = g_string_new("");
    json_auto_t *all =
        listing_fetch_from(call->api, "/v1/sandboxes", "sandboxes", filter, LIST_LIMIT, err);
    if (!all) {
        return false;
    }
    json_t *facts = json_pack("{sb}", "cut", json_array_size(all) >= LIST_LIMIT);
    content_list(facts, "sandboxes", all, SANDBOX_FACTS);
    content_add_facts(call->content, facts);
    return true;
}

/* POSTs the document to the tool's route, or without one DELETEs the sandbox. */
static bool forward(struct tool_call *call, struct error *err)
{
    const char *route = call->tool->route;
    struct box box = box_of(call);
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    if (!box_call(&box, route ? "POST" : "DELETE", route ?: "",
                  json_object_size(call->document) > 0 ? call->document : NULL, &reply, err)) {
        return false;
    }
    content_add_facts(call->content, content_pick(reply.json, "name url " SANDBOX_FACTS));
    return true;
}

/* A command's two streams. Offsets count the bytes of both, in the order in which they came. */
struct reading {
    int64_t from, at, lost_bytes;
    struct excerpt excerpts[2];
};

static const char *const streams[] = {"stdout", "stderr"};

/* Goes past that many bytes, and says how many of them are wanted. */
static int64_t pass(struct reading *reading, int64_t size)
{
    reading->at += size;
    return CLAMP(reading->at - reading->from, 0, size);
}

static bool take_output(void *context, json_t *line, struct error *err)
{
    (void)err;
    struct reading *reading = context;
    reading->lost_bytes += pass(reading, member_number(line, "skipped"));
    for (size_t i = 0; i < G_N_ELEMENTS(streams); i++) {
        g_autoptr(GBytes) bytes = box_line_output(line, streams[i]);
        size_t size = 0;
        const char *data = bytes ? g_bytes_get_data(bytes, &size) : NULL;
        size_t wanted = (size_t)pass(reading, (int64_t)size);
        if (wanted > 0) {
            excerpt_add(&reading->excerpts[i], data + size - wanted, wanted);
        }
    }
    return true;
}

static void reading_clear(struct reading *reading)
{
    excerpt_clear(&reading->excerpts[0]);
    excerpt_clear(&reading->excerpts[1]);
}

/* The record is read first, so that the output of a command that has ended is all there. */
static bool read_command(struct tool_call *call, struct error *err)
{
    struct box box = box_of(call);
    int64_t number = call->arguments.command_id;
    g_autofree char *query =
        g_strconcat("?wait=", units_format_duration(call->arguments.wait_ms).text, NULL);
    g_autofree char *own = box_command_route(number, query);
    g_autofree char *output = box_command_route(number, "/output?follow=false");
    CLEANUP(api_reply_clear) struct api_reply record = {0};
    CLEANUP(reading_clear) struct reading reading = {.from = call->arguments.offset};
    if (!box_call(&box, "GET", own, NULL, &record, err) ||
        !box_read_lines(&box, output, NULL, take_output, &reading, err)) {
        return false;
    }
    json_t *facts = json_pack("{sI sI so*}", "command_id", (json_int_t)number, "next_offset",
                              (json_int_t)reading.at, "bytes_no_longer_kept",
                              reading.lost_bytes > 0 ? json_integer(reading.lost_bytes) : NULL);
    json_object_update_new(facts, content_pick(record.json, COMMAND_FACTS));
    content_add_facts(call->content, facts);
    for (size_t i = 0; i < G_N_ELEMENTS(streams); i++) {
        content_add_excerpt(call->content, streams[i], &reading.excerpts[i]);
    }
    return true;
}

static bool run_command(struct tool_call *call, struct error *err)
{
    struct box box = box_of(call);
    CLEANUP(api_reply_clear) struct api_reply record = {0};
    /* A cancel waits for the number, so that it can kill the command. */
    api_heed(call->api, NULL);
    if (!box_call(&box, "POST", "/commands", call->document, &record, err)) {
        return false;
    }
    api_heed(call->api, call->is_cancelled);
    call->arguments.command_id = member_number(record.json, "id");
    call->arguments.wait_ms *= !call->arguments.background;
    bool is_shown = read_command(call, err);
    if (*call->is_cancelled) {
        api_heed(call->api, NULL);
        box_signal(&box, call->arguments.command_id, "KILL", &(struct error){0});
    }
    return is_shown;
}

static bool signal_command(struct tool_call *call, struct error *err)
{
    struct box box = box_of(call);
    if (!box_signal(&box, call->arguments.command_id, call->arguments.signal, err)) {
        return false;
    }
    content_add_facts(call->content, json_pack("{ss}", "sent", call->arguments.signal));
    return true;
}

static bool read_file(struct tool_call *call, struct error *err)
{
    struct box box = box_of(call);
    g_autoptr(GString) route = box_file_route(&box, "files", call->arguments.path);
    g_autofree char *path = box_path(&box, route->str);
    return content_add_file(call->content, call->api, path, call->arguments.offset, err);
}

static GBytes *decode_content(const struct arguments *arguments, struct error *err)
{
    const char *text = json_string_value(arguments->content);
    size_t size = json_string_length(arguments->content);
    if (!arguments->is_base64) {
        return g_bytes_new_static(text, size);
    }
    size_t given = 0;
    for (size_t i = 0; i < size; i++) {
        given += !g_ascii_isspace(text[i]);
    }
    /* GLib passes over whatever is not base64, which the sizes then show. */
    void *data = g_base64_decode(text, &size);
    g_autoptr(GBytes) bytes = g_bytes_new_take(data, size);
    if (given != (size + 2) / 3 * 4) {
        error_record(err, ERROR_INVALID, "content: is not base64, with its padding");
        return NULL;
    }
    return g_steal_pointer(&bytes);
}

static bool write_file(struct tool_call *call, struct error *err)
{
    struct box box = box_of(call);
    g_autoptr(GString) route = box_file_route(&box, "files", call->arguments.path);
    g_autoptr(GBytes) bytes = decode_content(&call->arguments, err);
    if (!bytes) {
        return false;
    }
    struct http_call put = {"PUT", route->str, .body = g_bytes_get_data(bytes, NULL),
                            .body_size = (int64_t)g_bytes_get_size(bytes),
                            .silence_ms = SANDBOX_SILENCE_MS};
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    if (!box_start(&box, put, err) || !api_read_reply(call->api, &reply, err)) {
        return false;
    }
    content_add_facts(call->content, content_pick(reply.json, "path size"));
    return true;
}

static bool list_files(struct tool_call *call, struct error *err)
{
    struct box box = box_of(call);
    CLEANUP(api_reply_clear) struct api_reply reply = {0};
    if (!box_list(&box, call->arguments.path ?: ".", &reply, err)) {
        return false;
    }
    json_t *facts = content_pick(json_object_get(reply.json, "entry"), "path " ENTRY_FACTS);
    content_list(facts, "entries", json_object_get(reply.json, "entries"), ENTRY_FACTS);
    content_add_facts(call->content, facts);
    return true;
}

#define FIELD_SANDBOX                                                             \
    {                                                                             \
        FIELD(text, arguments, sandbox), .rule = &live_id_rule, .required = true, \
                                         .help = "Its id."                        \
    }
#define FIELD_COMMAND_ID                                                                \
    {                                                                                   \
        FIELD(count, arguments, command_id), .max = INT64_C(1) << 53, .required = true, \
                                             .help = "As run_command gave it."          \
    }
#define FIELD_PATH(is_required)                                             \
    {                                                                       \
        FIELD(text, arguments, path),                                       \
            .required = (is_required),                                      \
            .help = "Absolute, or from the folder in which commands start." \
    }
#define FIELD_USER                                                                   \
    {                                                                                \
        FIELD(text, arguments, user), .help = "The account to act as, such as root." \
    }

static const struct field any_text = {.type = &field_content};
static const struct field duration = {.type = &field_duration};
static const struct field port = {.type = &field_count, .min = 1, .max = UINT16_MAX};
static const struct field snapshot_name = {.type = &field_text, .rule = &entry_name_rule};

const struct tool sandbox_tools[] = {
    {"create_sandbox", create_sandbox, TOOL_ADDS,
     "Starts a Linux sandbox that keeps its files and processes between calls, and gives its id. "
     "Its `lifetime` is " DEFAULT_LIFETIME
     " unless given; extend_sandbox moves its end. `template` "
     "may name a snapshot. There is no network unless `network` asks for one.",
     TOOL_PASSES(&live_order_table, "template", "user", "workdir", "env", "secrets", "labels",
                 "limits", "network", "lifetime", "on_expiry", "git")},
    {"list_sandboxes", list_sandboxes, TOOL_READS,
     .description = "Lists the sandboxes that have not ended, newest first."},
    {"extend_sandbox", forward, TOOL_ADDS, "Sets how long a running sandbox lives from now.",
     TOOL_FIELDS(FIELD_SANDBOX, {FIELD_PASSED("lifetime", duration), .required = true,
                                 .help = "Such as \"30m\"; 24h at most."}),
     .route = "/extend"},
    {"snapshot_sandbox", forward, TOOL_MAY_DESTROY,
     "Stores a sandbox's files under a `name`, which create_sandbox and run_job take as "
     "`template`.",
     TOOL_FIELDS(FIELD_SANDBOX,
                 {FIELD_PASSED("name", snapshot_name),
                  .help = "New, or that of this sandbox's earlier snapshot. Made up if left out."}),
     .route = "/snapshots"},
    {"pause_sandbox", forward, TOOL_MAY_DESTROY,
     "Stores a sandbox's files and stops it, until resume_sandbox. Its processes end.",
     TOOL_FIELDS(FIELD_SANDBOX), .route = "/pause"},
    {"resume_sandbox", forward, TOOL_ADDS, "Starts a paused sandbox again, with its files.",
     TOOL_FIELDS(FIELD_SANDBOX, {FIELD_PASSED("lifetime", duration),
                                 .help = "By default, the one that it was created with."}),
     .route = "/resume"},
    {"kill_sandbox", forward, TOOL_MAY_DESTROY, "Ends a sandbox for good, with its files.",
     TOOL_FIELDS(FIELD_SANDBOX)},
    {"run_command", run_command, TOOL_MAY_DESTROY,
     "Runs a command in a sandbox, and gives its exit code, stdout and stderr. Each command is a "
     "new process: `cd` and `export` do not carry over. One that is still running after `wait` "
     "goes on, and read_command follows it. Long output loses its middle, so send what you need "
     "whole to a file.",
     TOOL_FIELDS(
         FIELD_SANDBOX, FIELD_WAIT,
         {FIELD(flag, arguments, background), .help = "Do not wait at all, as for a server."},
         {FIELD_PASSED("stdin", any_text), .help = "All that it reads."}),
     TOOL_PASSES(&command_order_table, "command", "env", "workdir", "user", "timeout")},
    {"read_command", read_command, TOOL_READS,
     "Waits for a command to end, and gives its state and output. For one that goes on, such as a "
     "server, set `wait` to 0, and `offset` to get only what is new.",
     TOOL_FIELDS(FIELD_SANDBOX, FIELD_COMMAND_ID, FIELD_WAIT, FIELD_OFFSET)},
    {"signal_command", signal_command, TOOL_MAY_DESTROY,
     "Stops a command, or sends it another signal. KILL ends all that it started.",
     TOOL_FIELDS(FIELD_SANDBOX, FIELD_COMMAND_ID,
                 {FIELD(text, arguments, signal), .fallback_text = "TERM",
                  .help = "Such as TERM, INT or KILL."})},
    {"read_file", read_file, TOOL_READS,
     "Reads a file in a sandbox: an image whole, and anything else a page at a time.",
     TOOL_FIELDS(FIELD_SANDBOX, FIELD_PATH(true), FIELD_OFFSET, FIELD_USER)},
    {"write_file", write_file, TOOL_MAY_DESTROY,
     "Writes a file in a sandbox, in place of any that is there, and makes the folders above it.",
     TOOL_FIELDS(FIELD_SANDBOX, FIELD_PATH(true),
                 {FIELD(content, arguments, content), .required = true, .help = "All of it."},
                 {FIELD_AS("base64", flag, arguments, is_base64),
                  .help = "`content` is base64, for a file that is not text."},
                 FIELD_USER)},
    {"list_files", list_files, TOOL_READS, "Lists a folder in a sandbox, or describes one file.",
     TOOL_FIELDS(FIELD_SANDBOX, FIELD_PATH(false), FIELD_USER)},
    {"preview_port", forward, TOOL_ADDS,
     "Makes a link that a browser can open to a web server in a sandbox, even one with no network. "
     "Whoever has the link can use it until it expires.",
     TOOL_FIELDS(
         FIELD_SANDBOX,
         {FIELD_PASSED("port", port), .required = true, .help = "On which the server listens."},
         {FIELD_PASSED("expires", duration), .help = "How long the link works."}),
     .route = "/previews"},
    {0},
};
