/*
 * The launcher's own root: a read-only tmpfs with little in it. Every sandbox starts as a copy of
 * this mount namespace, so its cost does not grow with the host's mounts, and holds none of them.
 */
#pragma once

#include "lib/wire/keeper.h"

#define HOME_INIT "/mayfly-init"
#define HOME_GATEWAY "/mayfly-gateway"
#define HOME_SLOT "/slot" /* where each keeper mounts a tmpfs of its own */
#define HOME_STATE "/state"
#define HOME_LAYERS HOME_STATE "/" LAUNCHER_LAYERS_DIR
#define HOME_IMPORTS HOME_STATE "/imports"

/*
 * Locks the state folder in `data_dir` for as long as this process and its children live, clears
 * what an earlier launcher left there, and moves into the new root.
 */
bool home_enter(const char *data_dir, const char *program_dir, struct error *err);

/* Makes the links /bin, /lib and so on, which programs from the host's /usr need beside it. */
bool home_link_usr(int dir_fd, struct error *err);
