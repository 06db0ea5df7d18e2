#include "dispatcher/api/commands.h"
#include "dispatcher/resources/resources.h"
#include "schemas/command.h"
#include "schemas/live.h"

static const struct field parameters[] = {
    {SANDBOX_ID},
    {PARAMETER("part", count), .min = 1, .max = INT64_MAX, .help = "The command's id."},
    {PARAMETER("follow", flag), .help = "Send its output as it comes, until it ends."},
    {PARAMETER("from", choice), .choices = (const char *const[]){"start", "tail", "now", NULL},
     .help = "Where in its output to begin. `tail` is the last 1 MiB."},
    {PARAMETER("close", flag), .help = "End its input after this."},
    {0},
};

static const struct field order = {SHAPE_OF("CommandOrder", command_order_table)};
static const struct field signal_order = {SHAPE_OF("SignalOrder", signal_order_table)};
static const struct field size = {SHAPE_OF("TerminalSize", terminal_table)};

static const char *const states[] = {"running", "ended", "lost", NULL};
static const char *const reasons[] = {"exit", "signal", "timeout", "out_of_memory", NULL};

static const struct field command_fields[] = {
    {ALWAYS("id", count), .help = "From 1. None repeats in a sandbox."},
    {ALWAYS("pid", count), .help = "Inside the sandbox."},
    {ALWAYS("command", command), .help = "As it was ordered."},
    {SOMETIMES("env", map), .item = &any_text, .help = "Its own variables, if the key may see."},
    {ALWAYS("abridged", flag), .help = "Only the start of `command` or `env` is on record."},
    {NULLABLE("workdir", text), .help = "Where it started, if not at home."},
    {NULLABLE("user", text), .help = "Whom it runs as."},
    {NULLABLE("tag", text), .help = "Text to know it by."},
    {ALWAYS("terminal", flag), .help = "It runs on a terminal."},
    {ALWAYS("state", choice), .choices = states, .help = "`lost` if the sandbox stopped under it."},
    {NULLABLE("reason", choice), .choices = reasons, .help = "How it ended."},
    {NULLABLE("exit_code", count), .help = "If it exited."},
    {NULLABLE("signal", count), .help = "If a signal ended it."},
    {ALWAYS("started_at", time), .help = "When it started."},
    {NULLABLE("finished_at", time), .help = "When it ended."},
    {SOMETIMES("stdout", text), .help = "With `wait`: the last 1 MiB, as UTF-8."},
    {SOMETIMES("stderr", text), .help = "Likewise."},
    {SOMETIMES("truncated", flag), .help = "With `wait`: it wrote more than those hold."},
    {0},
};
static const struct field command = {SHAPE("Command", command_fields)};

static const struct field commands_fields[] = {
    {ALWAYS("commands", list), .item = &command, .help = "The last 1,000, oldest first."},
    {0},
};
static const struct field commands = {SHAPE("CommandList", commands_fields)};

static const struct field line_fields[] = {
    {SOMETIMES("command", shape), .item = &command, .help = "In the first line, and the last."},
    {SOMETIMES("stdout", text), .help = "Exact bytes, in base64."},
    {SOMETIMES("stderr", text), .help = "Likewise."},
    {SOMETIMES("skipped", count), .help = "That many bytes are no longer kept."},
    {SOMETIMES("error", shape), .item = &fault_shape, .help = "The sandbox has stopped."},
    {0},
};
static const struct field line = {SHAPE("CommandLine", line_fields)};
static const struct field lines = {MEDIA("application/jsonl"), .item = &line};

static const struct field no_fields[] = {{0}};
static const struct field done = {SHAPE("Done", no_fields)};

#define COMMANDS "/v1/sandboxes/{id}/commands"

static const struct route routes[] = {
    {"POST", COMMANDS, SCOPE_SUBMIT, commands_start, "startCommand", "Start a command",
     .parameters = {"wait", "follow"}, .takes = &order, .gives = &command, .streams = &lines,
     .statuses = {201, 409, 429}, .enters_sandbox = true},
    {"GET", COMMANDS, SCOPE_READ, commands_index, "listCommands", "List a sandbox's commands",
     .gives = &commands},
    {"GET", COMMANDS "/{part}", SCOPE_READ, commands_show, "getCommand", "Show a command",
     .parameters = {"wait"}, .gives = &command, .statuses = {409, 429}},
    {"GET", COMMANDS "/{part}/output", SCOPE_READ, commands_output, "getCommandOutput",
     "Read a command's output", .parameters = {"follow", "from"}, .gives = &lines,
     .statuses = {409, 429}},
    {"POST", COMMANDS "/{part}/input", SCOPE_SUBMIT, commands_feed, "sendCommandInput",
     "Write to a command's input", .parameters = {"close"}, .takes = &any_bytes, .gives = &done,
     .statuses = {409, 429}, .enters_sandbox = true},
    {"POST", COMMANDS "/{part}/signal", SCOPE_SUBMIT, commands_send_signal, "signalCommand",
     "Send a command a signal", .takes = &signal_order, .gives = &done, .statuses = {409, 429},
     .enters_sandbox = true},
    {"POST", COMMANDS "/{part}/resize", SCOPE_SUBMIT, commands_set_size, "resizeCommand",
     "Resize a command's terminal", .takes = &size, .gives = &done, .statuses = {409, 429},
     .enters_sandbox = true},
    {0},
};

const struct resource sandbox_command_resource = {
    "sandbox commands", "What runs in a live sandbox.", routes, parameters};
