/* Who may use /files: one who has the sandbox's access token, or a URL that was signed with it. */
#pragma once

#include "dispatcher/api/call.h"

/* Sets call->id and goes on with `admitted`, or fails the call. `action` is "read" or "write". */
void signature_admit(struct call *call, const char *action, call_step *admitted);
