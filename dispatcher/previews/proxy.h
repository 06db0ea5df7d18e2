/* Carries one request to a port inside a sandbox, on a connection of its own, and its reply back.
 */
#pragma once

#include "dispatcher/previews/address.h"
#include "dispatcher/previews/headers.h"

/* Ends the call, which has been let in. */
void proxy_start(struct call *call, const struct preview *preview, enum approach approach);

/* Ends the call for an error of reach.h or lifecycle.h, without telling a stranger its details. */
void proxy_fail(struct call *call, const struct error *err);

/* What proxy_fail() takes for a sandbox that does not run. */
extern const struct error proxy_no_sandbox;
