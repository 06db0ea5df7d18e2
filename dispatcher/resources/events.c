#include "state/events.h"
#include "dispatcher/resources/resources.h"
#include "schemas/progress.h"
#include "schemas/result.h"

static const struct field parameters[] = {
    {PARAMETER("after", text), .help = "The id of the last event that was received."},
    {PARAMETER("Last-Event-ID", text), .help = "The same, and it wins."},
    {PARAMETER("subject", text), .help = "Only those about this job, pipeline or schedule."},
    {PARAMETER("state", choice), .choices = hook_state_names, .fallback = FIELD_NONE,
     .help = "Only those in this state."},
    {PARAMETER("cursor", count), .min = 1, .max = INT64_MAX, .help = "What the last page gave."},
    {0},
};

static const struct field progress_fields[] = {
    {ALWAYS("id", text), .help = "The job's id."},
    {ALWAYS("attempt", count), .help = "The attempt that runs."},
    {ALWAYS("progress", progress), .help = "What it said."},
    {0},
};

static const struct field unfired_fields[] = {
    {ALWAYS("id", text), .help = "The schedule's name."},
    {NEVER("kind")},
    {NEVER("state")},
    {NEVER("reason")},
    {0},
};

static const struct field ending_fields[] = {
    {NEVER("created_at")},
    {NEVER("started_at")},
    {NEVER("steps")},
    {0},
};

static const struct field subjects[] = {
    {FORM(summary_shape)},
    {SHAPE("JobProgress", progress_fields)},
    {SHAPE("PipelineEnding", ending_fields), .item = &pipeline_result_shape},
    {SHAPE("UnfiredTick", unfired_fields), .item = &tick_shape},
    {0},
};

static const struct field event_fields[] = {
    {ALWAYS("type", text), .help = "Such as `job.failed`. Let unknown types pass."},
    {ALWAYS("timestamp", time), .help = "When it happened."},
    {ALWAYS("project", text), .help = "Where it happened."},
    {ALWAYS("data", either), .table = TABLE_OF(subjects), .help = "What it is about."},
    {0},
};
static const struct field event = {SHAPE("Event", event_fields)};
static const struct field events = {MEDIA("text/event-stream"), .item = &event};

static const struct field try_fields[] = {
    {ALWAYS("at", time), .help = "When it was made."},
    {ALWAYS("duration_ms", count), .help = "How long it took."},
    {NULLABLE("status", count), .help = "What the receiver answered."},
    {NULLABLE("error", text), .help = "Why it failed."},
    {0},
};
static const struct field try = {SHAPE("DeliveryAttempt", try_fields)};

static const struct field delivery_fields[] = {
    {ALWAYS("id", text), .help = "As in the header `webhook-id`."},
    {ALWAYS("type", text), .help = "The event's."},
    {ALWAYS("subject", text), .help = "The job, pipeline or schedule."},
    {ALWAYS("url", text), .help = "Without its password and query."},
    {ALWAYS("state", choice), .choices = hook_state_names, .help = "How it stands."},
    {ALWAYS("created_at", time), .help = "When the event happened."},
    {NULLABLE("due_at", time), .help = "When it is next tried."},
    {ALWAYS("attempts", list), .item = &try, .help = "The requests that were made."},
    {0},
};
static const struct field delivery = {SHAPE("Delivery", delivery_fields)};

static const struct field page_fields[] = {
    {ALWAYS("deliveries", list), .item = &delivery, .help = "Newest first."},
    {NEXT_PAGE},
    {0},
};
static const struct field page = {SHAPE("DeliveryPage", page_fields)};

static const struct field choice = {SHAPE_OF("WebhookSecretOrder", webhook_secret_table)};

static const struct field secret_fields[] = {
    {ALWAYS("secret", text), .help = "`whsec_` and the key in base64."},
    {0},
};
static const struct field secret = {SHAPE("WebhookSecret", secret_fields)};

static const struct route routes[] = {
    {"GET", "/v1/events", SCOPE_READ, events_send, "listenToEvents",
     "Receive the project's events as they happen", .parameters = {"after"},
     .headers = {"Last-Event-ID"}, .gives = &events, .statuses = {429}},
    {"GET", "/v1/webhooks", SCOPE_READ, webhooks_list, "listDeliveries",
     "List webhooks' deliveries", .parameters = {"subject", "state", "limit", "cursor"},
     .gives = &page},
    {"GET", "/v1/webhooks/secret", SCOPE_ADMIN, webhooks_show_secret, "getWebhookSecret",
     "Show the secret that signs webhooks", .gives = &secret},
    {"PUT", "/v1/webhooks/secret", SCOPE_ADMIN, webhooks_set_secret, "setWebhookSecret",
     "Set or rotate the secret that signs webhooks", .takes = &choice, .gives = &secret,
     .statuses = {429}},
    {0},
};

const struct resource event_resource = {"events", "Being told: listeners and webhooks.", routes,
                                        parameters};
