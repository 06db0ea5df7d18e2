/* What the routes of E2B's control plane share. */
#pragma once

#include "dispatcher/api/routes.h"

#define E2B_KEY_HEADER "X-API-KEY"

/* For e2b_dialect. An error is {"code": STATUS, "message"}. */
call_admission control_admit;
call_refusal control_refuse;

/* Ends the call with a 204. */
void control_reply_empty(struct call *call);
