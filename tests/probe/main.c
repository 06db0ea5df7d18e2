/* A static program for the tests and benchmarks to run as a job. It reports, and they judge. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/base/array.h"
#include "tests/probe/probe.h"

static const struct {
    const char *name;
    verb *run;
    int word_count;
    const char *help;
} verbs[] = {
    {"seek", look_for_word, 1, "DROW: lists the names, links and files that hold it, backwards"},
    {"descriptors", look_at_descriptors, 0, "lists the open ones"},
    {"machine", look_at_machine, 0, "prints the cores and memory that the kernel tells of"},
    {"calls", try_system_calls, 0, "prints the errno of each of a list of system calls"},
    {"init", try_init, 0, "signals PID 1, and prints the errno of each way into it"},
    {"connect", try_port, 1, "PORT: prints the errno of a connection to it on loopback"},
    {"lock", try_lock, 2, "PATH SECONDS: prints the errno of a lock on it, and holds that"},
    {"spin", use_cpu, 1, "THREADS: prints wall and CPU microseconds, until it is killed"},
    {"work", use_cpu_for_work, 1, "ROUNDS: prints the wall and CPU microseconds they took"},
    {"allocate", use_memory, 1, "BYTES"},
    {"churn", use_memory_forever, 1, "BYTES: allocates and frees them, until it is killed"},
    {"fork", use_processes, 1, "COUNT: makes children that stay, and prints how many it got"},
    {"swarm", use_processes_forever, 0, "forks, as do its children, until it is killed"},
    {"write", use_disk, 3, "PATH BYTES HELD: writes a file while it holds so much memory"},
    {"map", use_mapped_disk, 2, "PATH BYTES: writes a file through a mapping"},
    {"files", use_files, 2, "COUNT BYTES: makes files of that size, and prints how many it got"},
    {"nest", use_depth, 2, "NAME DEPTH: makes folders within folders, and a file in the last"},
};

void require(bool condition, const char *what)
{
    if (!condition) {
        err(EXIT_FAILURE, "%s", what);
    }
}

size_t number(const char *word)
{
    return strtoull(word, NULL, 10);
}

int main(int argc, char **argv)
{
    setlinebuf(stdout);
    for (size_t i = 0; i < ARRAY_LENGTH(verbs); i++) {
        if (argc == 2 + verbs[i].word_count && strcmp(argv[1], verbs[i].name) == 0) {
            verbs[i].run(argv + 2);
            return EXIT_SUCCESS;
        }
    }
    for (size_t i = 0; i < ARRAY_LENGTH(verbs); i++) {
        fprintf(stderr, "probe %-12s %s\n", verbs[i].name, verbs[i].help);
    }
    return 2;
}
