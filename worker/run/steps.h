/*
 * A run's insides. It goes from its project (prepare.c) and its inputs (transfers.c) through its
 * command (command.c) to its outputs. Any step may conclude it, which releases the sandbox; it has
 * ended once the threads and the calls to Redis are back as well.
 */
#pragma once

#include "schemas/trace.h"
#include "worker/run/command.h"
#include "worker/run/inputs.h"
#include "worker/run/outputs.h"
#include "worker/run/run.h"
#include "worker/templates/roots.h"

/* A transfer has two ends, a thread here and a task in the sandbox, and both report. */
struct transfer {
    int fd;
    int reports_due;
    bool thread_failed, task_failed;
    bool thread_was_cut_off; /* so its error only echoes the task's */
    struct error thread_error, task_error;
    void (*then)(struct run *run, const struct error *err);
};

/* How far deliver.c has come. */
struct deliveries {
    size_t done;
    int rounds;        /* that the next file has failed */
    bool is_our_fault; /* it was the fleet's own store that failed */
    struct error err;
};

enum run_phase {
    PHASE_WAITING,
    PHASE_SANDBOX,
    PHASE_INPUTS,
    PHASE_COMMAND,
    PHASE_OUTPUTS,
    PHASE_COUNT,
};

struct run {
    const struct worker_services *services;
    void (*ended)(void *context);
    void *context;
    struct job *job;
    struct part part;            /* zeroed unless it is one of a pipeline's jobs */
    struct project *project;     /* until it has ended, as are the secrets */
    json_t *secrets;             /* by name: strings that may hold any bytes */
    _Atomic int64_t deadline_ms; /* of its lease; 0 once it is concluded, which stops `remote` */
    struct claim claim;   /* owns its texts; its attempt is the ending's, and it has no document */
    struct ending ending; /* owns its members */
    struct trace_parts trace;
    int64_t entered_us[PHASE_COUNT]; /* 0 for a phase that it has not had */

    struct root *root; /* until it is concluded */
    struct sandbox *sandbox;
    int knell_fd;            /* while a thread waits for an abandoned sandbox to die */
    struct gateway *gateway; /* of a job with a network, until its command has ended */
    char *network_notes;
    bool has_lost_network;
    struct inputs *inputs;
    struct remote *remote;
    struct deliveries deliveries;
    struct transfer transfer;
    struct job_log *logs[LOG_STREAMS]; /* made with their first byte */
    struct alarm *alarm;
    void (*on_alarm)(struct run *run);
    int calls_out; /* to threads and Redis, which cannot be cancelled */
    int parts_due; /* logs and outputs that are not stored yet */
    bool has_started, is_concluded;

    struct run_command *commands; /* from their start until it is concluded */
    size_t command_count, commands_left;
    struct run_progress progress;
    bool is_timed; /* the command runs, and has not been killed for time */
    int backed_up_logs;
    int64_t started_ms, timeout_ms, held_since_ms, wall_ms;
    struct observation seen;
    struct judgement judgement;
    struct harvest harvest;
    char layer[sizeof DIGEST_PREFIX + DIGEST_HEX_LENGTH]; /* the blob of `save_layer`, or empty */
};

void run_take_item(struct run *run);
void run_prepare(struct run *run);
void run_take_sandbox(struct run *run);
void run_bring_inputs(struct run *run);
void run_add_taken_inputs(struct run *run);
void run_try_cache(struct run *run);
void run_send_inputs(struct run *run);
void run_start_command(struct run *run);
void run_kill_command(struct run *run);
void run_measure(struct run *run);
void run_collect_outputs(struct run *run);
void run_deliver(struct run *run);
void run_save_layer(struct run *run);

void run_enter(struct run *run, enum run_phase phase);

/* Counts and logs a run that is concluded. */
void run_account(const struct run *run);

/* Fills in which attempt it is, and returns `fields`. */
struct log_fields *run_name(const struct run *run, struct log_fields *fields);

#define run_warn(run, ...) log_about(LOG_LEVEL_WARNING, run_name(run, LOG_FIELDS(0)), __VA_ARGS__)

/* Made at the first call. */
struct remote *run_remote(struct run *run);

#define NETWORK_LOST "lost the sandbox's gateway"

/* False if that has concluded the run. Both do nothing for a job with no network. */
bool run_open_network(struct run *run);

/* Then goes on with run_measure(). */
void run_close_network(struct run *run);

/* Counts a log or the outputs as stored, and finishes after the last. */
void run_part_stored(void *context);

/* Concludes the run with its judgement. */
void run_finish(struct run *run);

/* Concludes it as a success, with another attempt's ending. Takes `outcome`. */
void run_finish_as(struct run *run, GBytes *outcome, GBytes *const tails[LOG_STREAMS]);

/* Before it has a sandbox: fails the job, or puts it off if the fault is mayfly's. */
void run_fail_early(struct run *run, enum reason reason, struct error err);

/* Concludes it with none, for a fault that may be the job's doing. */
void run_break_off(struct run *run, const char *cause);

/* Replaces whatever step was put off before. */
void run_after(struct run *run, int64_t delay_ms, void (*step)(struct run *run));

/* Counts a call as back. False if the run was concluded meanwhile. */
bool run_call_returned(struct run *run);

/* `fd` is of a task that reports to transfer_task_done(), and `work` is the thread's end. */
void transfer_start(struct run *run, int fd, pool_fn *work,
                    void (*then)(struct run *run, const struct error *err));

/* The same, after the command: an init that stalls it must not keep the sandbox for ever. */
void transfer_start_outward(struct run *run, int fd, pool_fn *work,
                            void (*then)(struct run *run, const struct error *err));
transfer_done transfer_task_done;
void transfer_count_report(struct run *run);
void transfer_thread_done(void *context);
