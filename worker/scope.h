#pragma once

/*
 * Under cgroup v2 a worker needs a cgroup to itself. If this process is root and shares one, as it
 * does with a terminal's shell, and systemd runs, the program starts again in a scope of its own,
 * with the same pid. Otherwise this returns. Call it before anything that must happen only once.
 */
void scope_enter(void);
