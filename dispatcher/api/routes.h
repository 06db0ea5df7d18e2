/* The API's routes, and their handlers. Each handler ends its call, at once or later. */
#pragma once

#include "dispatcher/api/call.h"

struct route {
    const char *method;
    const char *pattern; /* {id} and {part} are one step each; {path} is all the rest */
    enum scope scope;    /* a row that forgot to choose one serves nobody */
    call_step *handler;
    const char *id, *summary;          /* of its operation in the OpenAPI document */
    const char *parameters[12];        /* of its query: see parameters.h */
    size_t needs;                      /* how many of them, from the first, must be given */
    const char *headers[3];            /* that it reads, from the same tables */
    const struct field *takes, *gives; /* the shapes of its body and its answer */
    bool body_is_optional;
    const struct field *streams; /* what it gives in place of that, with 200, if it follows */
    unsigned statuses[6];        /* its 2xx if not just 200, and its less usual errors */
    bool enters_sandbox;         /* so the key must be one that may use all its secrets */
    bool takes_metrics_key;      /* beside the keys of its scope */
    enum catalog_kind kind;      /* for the handlers in entries.h */
};

/* A row of a table of parameters. A list may be repeated. */
#define PARAMETER(key, kind) .name = (key), .type = &field_##kind

struct resource {
    const char *tag, *about;        /* NULL if it is not in the OpenAPI document */
    const struct route *routes;     /* ends with {0} */
    const struct field *parameters; /* those of its paths too; likewise, or NULL */
};

/* Each route's method, path, scope and credential's header, E2B's too, as a new list. */
json_t *routes_describe(void);

/* The HTTP server's handler. `services` is a struct services. */
void routes_handle(struct http_request *request, void *services);

/* The bodies that only their handlers read. */
extern const struct table link_order_table, preview_order_table, webhook_secret_table;
extern const struct table extension_table, resumption_table, network_change_table;
extern const struct table snapshot_order_table, secret_order_table;

call_step health_live, health_ready, health_metrics;
call_step jobs_submit, jobs_show, jobs_list;
call_step batches_change, batches_find;
call_step jobs_attempts, jobs_cancel, jobs_retry;
call_step queues_show, queues_pause, queues_resume, workers_list;
call_step batches_submit, batches_show;
call_step pipelines_submit, pipelines_list, pipelines_show, pipelines_cancel, pipelines_retry;
call_step logs_send;
call_step outputs_send, links_create, links_send;
call_step events_send;
call_step webhooks_list, webhooks_show_secret, webhooks_set_secret;
call_step blobs_store;
call_step projects_list, projects_show, projects_store, projects_delete;
call_step keys_create;
call_step secrets_store;
call_step schedules_show, schedules_store, schedules_pause, schedules_run;
call_step templates_list, templates_show, templates_make, templates_delete;
call_step sandboxes_create, sandboxes_list, sandboxes_show, sandboxes_kill, sandboxes_extend;
call_step sandboxes_pause, sandboxes_resume, sandboxes_snapshot, sandboxes_set_network;
call_step sandboxes_usage, previews_link;
call_step sandbox_files_read, sandbox_files_write, sandbox_files_remove, sandbox_files_list;
call_step sandbox_files_make_folder, sandbox_files_move, sandbox_files_watch;
call_step sandbox_files_pack, sandbox_files_unpack;
call_step entries_list, entries_show, entries_delete;

/* Answers with the job as it stands, or as it ends if the call watches it and may wait. */
call_step jobs_answer, pipelines_answer;
