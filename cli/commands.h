/* The commands of `mayfly`, and what they share. */
#pragma once

#include <glib.h>

#include "cli/api.h"
#include "lib/base/error.h"

#define MAYFLY_VERSION "0.1.0"

/* The exit status for a command line that is wrong. Other failures are EXIT_FAILURE. */
#define EXIT_USAGE 2

/* Each gets its own name as argv[0], and returns the exit status. SIGPIPE is ignored. */
int command_serve(int argc, char **argv);
int command_dispatcher(int argc, char **argv);
int command_worker(int argc, char **argv);
int command_recover(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_make_guest(int argc, char **argv);
int command_schema(int argc, char **argv);
int command_manual(int argc, char **argv);
int command_complete(int argc, char **argv);

int command_run(int argc, char **argv);
int command_submit(int argc, char **argv);
int command_jobs(int argc, char **argv);
int command_pipelines(int argc, char **argv);
int command_status(int argc, char **argv);
int command_logs(int argc, char **argv);
int command_wait(int argc, char **argv);
int command_get(int argc, char **argv);
int command_schedule(int argc, char **argv);
int command_link(int argc, char **argv);
int command_events(int argc, char **argv);
int command_webhook(int argc, char **argv);
int command_cancel(int argc, char **argv);
int command_retry(int argc, char **argv);
int command_queue(int argc, char **argv);
int command_fleet(int argc, char **argv);

int command_sandbox(int argc, char **argv);
int command_mcp(int argc, char **argv);

int command_project(int argc, char **argv);
int command_key(int argc, char **argv);
int command_template(int argc, char **argv);
int command_secret(int argc, char **argv);

#define OPERANDS_ANY (-1)

struct syntax {
    const char *operands; /* as the help shows them: "ID"; or NULL */
    const char *summary;
    const GOptionEntry *options; /* ends with {0}; or NULL */
    int min_operands, max_operands;
    bool is_local;      /* it calls no API, and so has no --project */
    bool options_first; /* the first operand ends the options, as it does for a command to run */
};

/*
 * Parses the options, and leaves the operands in argv[1] onwards, counted by *argc and ending with
 * NULL. Prints the help and exits for --help. On a mistake prints it, with the nearest right
 * option, and returns false. Use G_OPTION_ARG_FILENAME for all text: it takes the bytes as they
 * are, whatever the locale.
 */
bool cli_parse(const struct syntax *syntax, int *argc, char **argv);

/* Prints "mayfly: MESSAGE" on standard error, without control characters. */
PRINTF_LIKE(1) void cli_note(const char *format, ...);

/* Prints the error as a note, and returns EXIT_FAILURE. */
int cli_fail(const struct error *err);
