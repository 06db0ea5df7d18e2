/*
 * The launcher's own root: a read-only tmpfs with little in it. Every sandbox starts as a copy of
 * this mount namespace, so its cost does not grow with the host's mounts, and holds none of them.
 */
#pragma once

#include "sandbox/launcher/host.h"

#define HOME_INIT "/mayfly-init"
#define HOME_GATEWAY "/mayfly-gateway"
#define HOME_SLOT "/slot" /* where each keeper mounts a tmpfs of its own */
#define HOME_STATE "/state"
#define HOME_LAYERS HOME_STATE "/" LAUNCHER_LAYERS_DIR
#define HOME_IMPORTS HOME_STATE "/imports"

/*
 * Locks the state folder in `data_dir` for as long as this process and its children live, clears
 * what an earlier launcher left there, and moves into the new root. While the host's runtimes
 * furnish it, it is the working directory, and the host's files are still in sight.
 */
bool home_enter(const struct host *host, const char *data_dir, const char *program_dir,
                struct error *err);

/* While it is furnished: copies the file of this name from that folder, for all to read and run. */
bool home_copy(int folder_fd, const char *home_path, struct error *err);

/* Makes the links /bin, /lib and so on, which programs from the host's /usr need beside it. */
bool home_link_usr(int dir_fd, struct error *err);
