/* What opens a preview: EXPIRY.SIGNATURE, where the signature covers the sandbox and the port too.
 */
#pragma once

#include "dispatcher/previews/address.h"
#include "state/lives.h"

/* The ways in which a token comes. */
#define TOKEN_PARAMETER "mayfly_preview"
#define TOKEN_HEADER "Mayfly-Preview-Token"
#define TOKEN_E2B_HEADER "E2B-Traffic-Access-Token"

/* Whether this preview, of the sandbox with this record, needs none. */
bool preview_is_public(const struct preview *preview, const struct live_record *record);

/* The name of the cookie that holds one. */
const char *token_cookie(const struct settings *settings);

/* An expiry, in ms since the epoch, of 0 makes one that lasts and opens all ports. To be freed. */
char *token_make(const struct settings *settings, const struct preview *preview, int64_t expiry_ms);

int64_t token_expiry_ms(const char *token);

/* ERROR_FORBIDDEN unless it opens this preview now. */
bool token_check(const struct settings *settings, const struct preview *preview, const char *token,
                 struct error *err);
