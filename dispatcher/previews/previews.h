/* Previews: the ports of live sandboxes, at PORT-ID.DOMAIN on the dispatcher's own listener. */
#pragma once

#include "dispatcher/api/call.h"

/* If the call's Host is a preview's, takes the call, whatever its path, and says so. */
bool previews_take(struct call *call);

/*
 * Hands a call that came to the API's host, and has been authorised, to a port of the sandbox, and
 * ends it. None of its body may have been read. Of the reply's headers only the encoding is kept,
 * and a browser will neither show nor run its body. Failures are answered as E2B's clients expect.
 */
void previews_forward(struct call *call, const char *id, uint16_t port);

/* What follows "PORT-ID." for the call's client, as "localhost:7700". To be freed. */
char *previews_domain(const struct call *call);

/* Opens every port of the sandbox for as long as it lives, as E2B-Traffic-Access-Token. To be
 * freed. */
char *previews_lasting_token(const struct settings *settings, const char *id);
