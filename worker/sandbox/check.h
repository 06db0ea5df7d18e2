/* Finds out whether this host can run sandboxes, by running one. */
#pragma once

#include "worker/runtimes/launcher.h"

/*
 * Runs the host's `true` in a sandbox with every namespace, filter and cap. Needs no template and
 * no privilege. Blocks, for some tens of milliseconds. The error names the cause and the remedy.
 */
bool sandbox_check_host(struct launcher *launcher, struct error *err);

/* The same with a network. It connects to the sandbox's own name server, so nothing leaves. */
bool sandbox_check_network(struct launcher *launcher, struct error *err);

/* The same with a stand-in for the launcher, in a hosted sandbox of the template's own size. */
bool sandbox_check_hosted(struct launcher *launcher, struct error *err);

/* The same with this runtime, on an empty layer of its own. The error names the remedy. */
bool sandbox_check_runtime(struct launcher *launcher, enum runtime runtime, struct error *err);
