#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "lib/base/array.h"
#include "lib/base/nearest.h"
#include "lib/digest/digest.h"

struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
    const char *heading; /* on the first command of each group */
};

static const struct command commands[] = {
    {"run", command_run, "Run a command in a fresh sandbox, as if it ran here", "Jobs"},
    {"submit", command_submit, "Queue a job, a pipeline or a batch from a file", NULL},
    {"jobs", command_jobs, "List jobs", NULL},
    {"pipelines", command_pipelines, "List pipelines", NULL},
    {"status", command_status, "Show a job, a pipeline or a batch", NULL},
    {"logs", command_logs, "Print what a job or a pipeline wrote to stdout and stderr", NULL},
    {"wait", command_wait, "Follow a job, a pipeline or a batch to its end", NULL},
    {"get", command_get, "Fetch the output files of a job, a pipeline or a batch", NULL},
    {"link", command_link, "Make a link to an output that needs no key", NULL},
    {"cancel", command_cancel, "Cancel any of those, or the jobs that a filter finds", NULL},
    {"retry", command_retry, "Run failed or cancelled jobs again, or resume a pipeline", NULL},
    {"schedule", command_schedule, "Run jobs and pipelines at set times", NULL},
    {"events", command_events, "Print the project's events as they happen", NULL},
    {"webhook", command_webhook, "List webhooks' deliveries, and show their secret", NULL},
    {"schema", command_schema, "Print a JSON Schema", NULL},
    {"sandbox", command_sandbox, "Create sandboxes that stay, and work in them", "Live sandboxes"},
    {"mcp", command_mcp, "Serve jobs and sandboxes to an agent", NULL},
    {"project", command_project, "Make, change and delete projects", "Projects"},
    {"key", command_key, "Make and revoke API keys", NULL},
    {"template", command_template, "Build and import the root filesystems that jobs run in", NULL},
    {"secret", command_secret, "Store secrets for jobs", NULL},
    {"fleet", command_fleet, "List the workers and the queues", "The fleet"},
    {"queue", command_queue, "Show, pause and resume queues", NULL},
    {"serve", command_serve, "Run everything on this machine", "Servers"},
    {"dispatcher", command_dispatcher, "Serve a fleet's HTTP API", NULL},
    {"worker", command_worker, "Run a fleet's jobs", NULL},
    {"recover", command_recover, "Refill a fleet's Redis after it was wiped or replaced", NULL},
    {"doctor", command_doctor, "Check this host and the services, and name each remedy", NULL},
    {"make-guest", command_make_guest, "Fetch the kernel that the runtime microvm boots", NULL},
    {"manual", command_manual, "Print the manual page", "Help"},
    {"complete", command_complete, "Complete a command line, for a shell", NULL},
};

static void print_help(FILE *to)
{
    fputs("Usage: mayfly COMMAND [OPTION]...\n\nRuns each job in a fresh Linux sandbox.\n", to);
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
        if (commands[i].heading) {
            fprintf(to, "\n%s:\n", commands[i].heading);
        }
        fprintf(to, "  %-12s%s\n", commands[i].name, commands[i].summary);
    }
    fputs("\nMAYFLY_URL and MAYFLY_API_KEY name the server, and MAYFLY_CA_FILE its authority.\n"
          "See `mayfly COMMAND --help`, and `mayfly --version`.\n",
          to);
}

static int run_command(int argc, char **argv)
{
    struct nearest nearest = {.word = argv[0]};
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
        if (g_str_equal(commands[i].name, argv[0])) {
            return commands[i].run(argc, argv);
        }
        nearest_offer(&nearest, commands[i].name);
    }
    if (nearest.best) {
        cli_note("unknown command \"%s\"; did you mean \"%s\"?", argv[0], nearest.best);
    } else {
        cli_note("unknown command \"%s\"; see `mayfly --help`", argv[0]);
    }
    return EXIT_USAGE;
}

static int dispatch(int argc, char **argv)
{
    static const char *const help_words[] = {"help", "--help", "-h", NULL};
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (g_str_equal(argv[1], "--version")) {
        puts("mayfly " MAYFLY_VERSION);
        return EXIT_SUCCESS;
    }
    if (!g_strv_contains(help_words, argv[1])) {
        return run_command(argc - 1, argv + 1);
    }
    if (argc > 2) {
        return run_command(2, (char *[]){argv[2], "--help", NULL});
    }
    print_help(stdout);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    digest_init();
    signal(SIGPIPE, SIG_IGN);
    int status = dispatch(argc, argv);
    struct error err;
    return terminal_flush(&err) ? status : cli_fail(&err);
}
