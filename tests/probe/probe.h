/* The probe's verbs. Each takes the words after its name, and exits with 1 if it cannot go on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef void verb(char **words);

/* look.c: what a job can see and do */
verb look_for_word, look_at_descriptors, look_at_machine, try_system_calls, try_init, try_port,
    try_lock;

/* use.c: what a job can use up */
verb use_cpu, use_cpu_for_work, use_memory, use_memory_forever, use_processes,
    use_processes_forever, use_disk, use_mapped_disk, use_files, use_depth;

/* main.c */
void require(bool condition, const char *what);
size_t number(const char *word);
