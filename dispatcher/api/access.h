/* Who a request is from, and which project it is about. */
#pragma once

#include "dispatcher/api/call.h"

/* Sets the call's grant and project and goes on with `granted`, at once or later; or fails it. */
void access_check(struct call *call, enum scope needed, call_step *granted);

/* The same, for a key that came in some other way than as a bearer token. */
void access_check_key(struct call *call, const char *key, enum scope needed, call_step *granted);

/* Whether it is the operator's key, or has the form of a project's. */
bool access_is_key(const struct settings *settings, const char *text);

/* Makes a key, to be freed, and what to store of it, as a new reference. */
char *access_make_key(const char *project, const char *name, json_t **stored);
