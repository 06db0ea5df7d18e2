#include "dispatcher/resources/resources.h"
#include "schemas/live.h"

static const struct field parameters[] = {
    {SANDBOX_ID},
    {PARAMETER("state", choice), .choices = live_state_names, .fallback = FIELD_NONE,
     .help = "Only those in this state."},
    {PARAMETER("past", flag), .help = "List those that cannot run again, in place of the others."},
    {0},
};

static const struct field order = {SHAPE_OF("SandboxOrder", live_order_table)};
static const struct field extension = {SHAPE_OF("Extension", extension_table)};
static const struct field resumption = {SHAPE_OF("Resumption", resumption_table)};
static const struct field network = {SHAPE_OF("NetworkChange", network_change_table)};
static const struct field snapshot = {SHAPE_OF("SnapshotOrder", snapshot_order_table)};
static const struct field preview_order = {SHAPE_OF("PreviewOrder", preview_order_table)};

static const struct field sandbox_fields[] = {
    {ALWAYS("id", text), .help = "Its id."},
    {ALWAYS("state", choice), .choices = live_state_names, .help = "How it stands."},
    {NULLABLE("reason", text), .help = "Why, such as `expired` or `worker_lost`."},
    {NULLABLE("message", text), .help = "What went wrong, in words."},
    {ALWAYS("template_id", text), .help = "What its template was when it was made."},
    {ALWAYS("labels", map), .item = &any_text, .help = "Text to find it by."},
    {ALWAYS("metadata", map), .item = &any_text, .help = "Any other text that is kept with it."},
    {ALWAYS("created_at", time), .help = "When it was ordered."},
    {NULLABLE("started_at", time), .help = "When it last started."},
    {NULLABLE("expires_at", time), .help = "When its lifetime, or its pause, runs out."},
    {NULLABLE("stopped_at", time), .help = "When it stopped running."},
    {NEVER("env")},
    {0},
};
static const struct field ordered = {WRITTEN(NULL, live_order_table)};
static const struct field sandbox = {SHAPE("Sandbox", sandbox_fields), .item = &ordered};

static const struct field page_fields[] = {
    {ALWAYS("sandboxes", list), .item = &sandbox, .help = "Newest first."},
    {NEXT_PAGE},
    {0},
};
static const struct field page = {SHAPE("SandboxPage", page_fields)};

static const struct field sample_fields[] = {
    {ALWAYS("at_ms", count), .help = "When it was taken, since the epoch."},
    {ALWAYS("cpu_ms", count), .help = "Processor time so far."},
    {ALWAYS("cpu_percent", real), .help = "Of its limit, since the sample before."},
    {ALWAYS("memory_bytes", count), .help = "Memory in use."},
    {ALWAYS("cache_bytes", count), .help = "File cache."},
    {ALWAYS("disk_bytes", count), .help = "Disk in use."},
    {0},
};
static const struct field sample = {SHAPE("UsageSample", sample_fields)};

static const struct field limit_fields[] = {
    {ALWAYS("cpu_millis", count), .help = "Thousandths of a core."},
    {ALWAYS("memory_bytes", count), .help = "Memory."},
    {ALWAYS("disk_bytes", count), .help = "Disk."},
    {0},
};

static const struct field usage_fields[] = {
    {ALWAYS("samples", list), .item = &sample, .help = "Oldest first."},
    {ALWAYS("limits", members), .table = TABLE_OF(limit_fields), .help = "What it may use."},
    {0},
};
static const struct field usage = {SHAPE("SandboxUsage", usage_fields)};

static const struct field preview_fields[] = {
    {ALWAYS("url", text), .help = "Where a browser reaches the port."},
    {NULLABLE("token", text), .help = "As in the URL. A public sandbox needs none."},
    {NULLABLE("expires_at", time), .help = "When the token stops working."},
    {0},
};
static const struct field preview = {SHAPE("Preview", preview_fields)};

static const struct route routes[] = {
    {"POST", "/v1/sandboxes", SCOPE_SUBMIT, sandboxes_create, "createSandbox", "Start a sandbox",
     .takes = &order, .body_is_optional = true, .gives = &sandbox, .statuses = {201, 409, 429}},
    {"GET", "/v1/sandboxes", SCOPE_READ, sandboxes_list, "listSandboxes", "List sandboxes",
     .parameters = {"state", "past", "label", "limit", "cursor"}, .gives = &page},
    {"GET", "/v1/sandboxes/{id}", SCOPE_READ, sandboxes_show, "getSandbox", "Show a sandbox",
     .gives = &sandbox},
    {"DELETE", "/v1/sandboxes/{id}", SCOPE_SUBMIT, sandboxes_kill, "killSandbox",
     "End a sandbox, and discard its files", .gives = &sandbox, .statuses = {409}},
    {"POST", "/v1/sandboxes/{id}/extend", SCOPE_SUBMIT, sandboxes_extend, "extendSandbox",
     "Set how long a sandbox runs from now", .takes = &extension, .gives = &sandbox,
     .statuses = {409}},
    {"POST", "/v1/sandboxes/{id}/pause", SCOPE_SUBMIT, sandboxes_pause, "pauseSandbox",
     "Save a sandbox's files, and stop it", .gives = &sandbox, .statuses = {409, 429}},
    {"POST", "/v1/sandboxes/{id}/resume", SCOPE_SUBMIT, sandboxes_resume, "resumeSandbox",
     "Start a paused sandbox again", .takes = &resumption, .body_is_optional = true,
     .gives = &sandbox, .statuses = {409, 429}},
    {"POST", "/v1/sandboxes/{id}/snapshots", SCOPE_SUBMIT, sandboxes_snapshot, "snapshotSandbox",
     "Make a template of a sandbox's files", .takes = &snapshot, .body_is_optional = true,
     .gives = &template_summary_shape, .statuses = {201, 409, 429}, .enters_sandbox = true},
    {"PUT", "/v1/sandboxes/{id}/network", SCOPE_SUBMIT, sandboxes_set_network, "setSandboxNetwork",
     "Change what a sandbox can reach", .takes = &network, .gives = &sandbox, .statuses = {409},
     .enters_sandbox = true},
    {"GET", "/v1/sandboxes/{id}/usage", SCOPE_READ, sandboxes_usage, "getSandboxUsage",
     "Show a sandbox's CPU, memory and disk", .gives = &usage, .statuses = {409}},
    {"POST", "/v1/sandboxes/{id}/previews", SCOPE_SUBMIT, previews_link, "createPreview",
     "Make a link to a sandbox's port", .takes = &preview_order, .gives = &preview,
     .statuses = {201, 409}, .enters_sandbox = true},
    {0},
};

const struct resource sandbox_resource = {"sandboxes", "Live sandboxes, which outlast a command.",
                                          routes, parameters};
