/*
 * Answers the system calls by which programs size their thread pools and heaps, sched_getaffinity()
 * and sysinfo(), with the job's limits. So a job sees few cores without being tied to any. The
 * seccomp filter sends them here, init's own too: init must never make one.
 */
#pragma once

#include "lib/base/error.h"

/* Call it when INHERITED_QUESTIONS_FD is readable. */
void oracle_answer(void);

/* Writing an answer takes CAP_SYS_PTRACE. Every child of init calls this first, to give it up. */
bool oracle_renounce(struct error *err);
