/* A request's body, as a blob. */
#pragma once

#include "dispatcher/api/call.h"
#include "lib/digest/digest.h"

typedef void blob_received(struct call *call, struct digest_hex digest, int64_t size);

/* Stores it for the call's project, or fails the call. It uses call->work until `received`. */
void blobs_receive(struct call *call, blob_received *received);
