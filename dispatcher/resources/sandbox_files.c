#include "dispatcher/resources/resources.h"
#include "schemas/live.h"

static const struct field parameters[] = {
    {SANDBOX_ID},
    {PARAMETER("path", text), .help = "A relative one starts at the workdir, or else at home."},
    {PARAMETER("to", text), .help = "Its new path."},
    {PARAMETER("user", text), .help = "The account to act as. By default, the sandbox's user."},
    {PARAMETER("mode", text), .help = "The file's permissions, as `0644`."},
    {PARAMETER("depth", count), .fallback = 1, .max = 2048,
     .help = "How many levels to list. With 0, the path need not be a folder."},
    {PARAMETER("recursive", flag), .help = "Watch the folders beneath it too."},
    {PARAMETER("wake", flag), .fallback = true,
     .help = "If false, a paused sandbox stays so, whatever its own `wake`."},
    {0},
};

static const char *const types[] = {"file", "folder", "link", "other", NULL};

static const struct field entry_fields[] = {
    {ALWAYS("name", text), .help = "The last step of its path."},
    {ALWAYS("path", text), .help = "From the root."},
    {SOMETIMES("escaped_path", text), .help = "If the path is not UTF-8: as a query takes it."},
    {ALWAYS("type", choice), .choices = types, .help = "What it is."},
    {ALWAYS("size", count), .help = "In bytes."},
    {ALWAYS("mode", text), .help = "Its permissions, in octal."},
    {ALWAYS("owner", text), .help = "Its user."},
    {ALWAYS("group", text), .help = "Its group."},
    {ALWAYS("modified_at", time), .help = "When it was last written."},
    {NULLABLE("target", text), .help = "Where a link points."},
    {SOMETIMES("target_type", choice), .choices = types,
     .help = "What a link leads to, if anything."},
    {0},
};
static const struct field entry = {SHAPE("FileEntry", entry_fields)};

static const struct field listing_fields[] = {
    {ALWAYS("entry", shape), .item = &entry, .help = "The path itself."},
    {ALWAYS("entries", list), .item = &entry, .help = "By name, each folder before its members."},
    {0},
};
static const struct field listing = {SHAPE("FileListing", listing_fields)};

static const char *const changes[] = {"created",    "written", "removed", "renamed",
                                      "attributes", "lost",    NULL};

static const struct field line_fields[] = {
    {SOMETIMES("watching", shape), .item = &entry, .help = "In the first line: the folder."},
    {SOMETIMES("change", choice), .choices = changes, .help = "What happened."},
    {SOMETIMES("name", text), .help = "To what, below the folder."},
    {SOMETIMES("entry", shape), .item = &entry, .nullable = true, .help = "What is there now."},
    {SOMETIMES("error", shape), .item = &fault_shape, .help = "The sandbox has stopped."},
    {0},
};
static const struct field line = {SHAPE("WatchLine", line_fields)};
static const struct field lines = {MEDIA("application/jsonl"), .item = &line};

#define SANDBOX "/v1/sandboxes/{id}"

static const struct route routes[] = {
    {"GET", SANDBOX "/files", SCOPE_SUBMIT, sandbox_files_read, "readFile", "Read a file",
     .parameters = {"path", "user", "wake"}, .needs = 1, .headers = {"Range", "If-Range"},
     .gives = &any_bytes, .statuses = {200, 206, 409, 416, 429}, .enters_sandbox = true},
    {"PUT", SANDBOX "/files", SCOPE_SUBMIT, sandbox_files_write, "writeFile", "Write a file",
     .parameters = {"path", "user", "mode"}, .needs = 1, .takes = &any_bytes, .gives = &entry,
     .statuses = {409, 429, 507}, .enters_sandbox = true},
    {"DELETE", SANDBOX "/files", SCOPE_SUBMIT, sandbox_files_remove, "removeFile",
     "Remove a file, or a folder with all that it holds", .parameters = {"path", "user"},
     .needs = 1, .gives = &entry, .statuses = {409, 429, 507}, .enters_sandbox = true},
    {"GET", SANDBOX "/entries", SCOPE_SUBMIT, sandbox_files_list, "listFiles", "List a folder",
     .parameters = {"path", "user", "depth", "wake"}, .gives = &listing, .statuses = {409, 429},
     .enters_sandbox = true},
    {"POST", SANDBOX "/folders", SCOPE_SUBMIT, sandbox_files_make_folder, "makeFolder",
     "Make a folder and its parents", .parameters = {"path", "user"}, .needs = 1, .gives = &entry,
     .statuses = {201, 409, 429, 507}, .enters_sandbox = true},
    {"POST", SANDBOX "/move", SCOPE_SUBMIT, sandbox_files_move, "moveFile",
     "Rename a file or a folder", .parameters = {"path", "to", "user"}, .needs = 2, .gives = &entry,
     .statuses = {409, 429, 507}, .enters_sandbox = true},
    {"GET", SANDBOX "/archive", SCOPE_SUBMIT, sandbox_files_pack, "packFolder",
     "Download a folder's contents", .parameters = {"path", "user"}, .gives = &any_tar,
     .statuses = {409, 429}, .enters_sandbox = true},
    {"PUT", SANDBOX "/archive", SCOPE_SUBMIT, sandbox_files_unpack, "unpackArchive",
     "Unpack a tar archive, plain, gzip or zstd, into a folder", .parameters = {"path", "user"},
     .takes = &any_tar, .gives = &entry, .statuses = {409, 429, 507}, .enters_sandbox = true},
    {"GET", SANDBOX "/watch", SCOPE_SUBMIT, sandbox_files_watch, "watchFolder",
     "Receive a folder's changes as they happen", .parameters = {"path", "user", "recursive"},
     .gives = &lines, .statuses = {409, 429}, .enters_sandbox = true},
    {0},
};

const struct resource sandbox_file_resource = {"sandbox files", "A live sandbox's filesystem.",
                                               routes, parameters};
