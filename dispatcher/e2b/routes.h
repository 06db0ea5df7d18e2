/* E2B's routes, and their handlers. docs/e2b.md says what each becomes here. */
#pragma once

#include "dispatcher/api/routes.h"

/* E2B's control plane. It takes mayfly's keys, so its calls have a project and a grant. */
extern const struct dialect e2b_dialect;

/*
 * What E2B's clients expect of envd, the daemon in each of its sandboxes. Its calls have no project
 * and no key. Unless the route is open, an access token has proved that call->id may be entered.
 */
extern const struct dialect envd_dialect;

/* If the call's headers name a port of a sandbox other than envd's, takes it, and says so. */
bool envd_take_other_port(struct call *call);

call_step e2b_create, e2b_connect, e2b_show, e2b_list, e2b_kill, e2b_set_timeout, e2b_pause;
call_step e2b_set_network, e2b_metrics;
call_step e2b_snapshot, e2b_list_snapshots, e2b_delete_template, e2b_fork;
call_step envd_health, envd_preflight;
call_step envd_start, envd_connect, envd_list, envd_send_signal, envd_update;
call_step envd_send_input, envd_stream_input, envd_close_stdin;
call_step envd_filesystem, envd_files_read, envd_files_write;
call_step e2b_builds_announce, e2b_builds_start, e2b_builds_status;
call_step e2b_templates_list, e2b_templates_show, e2b_templates_list_builds;
call_step e2b_files_link, e2b_files_store;
call_step e2b_aliases_show, e2b_tags_list, e2b_tags_change;
