/* What envd's routes share: who may call them, as which user, and how they fail. */
#pragma once

#include "dispatcher/api/routes.h"
#include "dispatcher/signing.h"

#define ENVD_PORT 49983

/* Clients choose their features by it. */
#define ENVD_VERSION "0.6.4"

/*
 * The access tokens that open a sandbox, as a list for g_strfreev(). The first is the one to hand
 * out. Each is "ID.SIGNATURE": nothing is stored, and it holds for as long as the sandbox exists.
 */
char **envd_tokens(const struct settings *settings, const char *id);

/* Sets call->id to the sandbox that the request's X-Access-Token opens. */
bool envd_check_token(struct call *call, struct error *err);

/* The account that the request asks to act as, to be freed; NULL for the sandbox's own. */
char *envd_user(const struct call *call);

/*
 * For envd_dialect, so call_fail() gives any error the shape that the request expects: a 502 for a
 * sandbox that does not run, Connect's for a remote call, and else {"code": STATUS, "message"}.
 */
call_admission envd_admit;
call_refusal envd_refuse;
