/* The operations that join a stream to a task of init, byte for byte. */
#pragma once

#include "worker/live/live.h"

/*
 * {"argv": ["mayfly:VERB", ...], "user"?}: runs one of init's built-ins. The stream's bytes are its
 * input and output, and it closes with the errand's error. Closing it kills the errand.
 */
live_operation relay_errand;

/*
 * {"port"}: a note once that port of the sandbox's loopback has accepted, then bytes and their end
 * each way. It closes when both have ended, or with ECONNREFUSED if nothing listens.
 */
live_operation relay_connect;
