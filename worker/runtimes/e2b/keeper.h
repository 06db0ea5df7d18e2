/* The keeper of one hosted sandbox after another. It speaks as lib/wire/keeper.h has it. */
#pragma once

#include "worker/runtimes/e2b/hosted.h"

/* Serves `socket`, which it borrows. Returns once its last sandbox is deleted, or has timed out. */
void hosted_keep(struct hosted *hosted, int socket);
