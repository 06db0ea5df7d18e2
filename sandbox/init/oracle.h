/*
 * Answers the system calls by which programs size their thread pools and heaps, sched_getaffinity()
 * and sysinfo(), with the job's limits. So a job sees few cores without being tied to any. The
 * seccomp filter sends them here, init's own too: init must never make one.
 */
#pragma once

/* Call it when INHERITED_QUESTIONS_FD is readable. Writing an answer takes CAP_SYS_PTRACE. */
void oracle_answer(void);
