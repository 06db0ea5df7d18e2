/* What a run has of each of its commands: the job's own, or one for each lane. */
#pragma once

#include "worker/run/log.h"
#include "worker/run/verdict.h"

struct run;

struct run_command {
    struct run *run;
    struct task *task; /* while it runs */
    double fraction;   /* of its progress, or PROGRESS_UNKNOWN */

    /* The rest is a lane's. */
    const char *lane;
    struct job_log *logs[LOG_STREAMS]; /* made with their first byte */
    GString *open_lines[LOG_STREAMS];  /* what the job's own logs have not been given yet */
    size_t rank;                       /* how many lanes had ended before it */
    bool was_cancelled;
    int64_t wall_ms;
    struct observation seen;
    struct judgement judgement;
};

/* Starts zeroed, and stays so for a job that reports none. */
struct run_progress {
    struct alarm *pause; /* between two reports to Redis */
    char *message;
    bool has_news, is_sending;
};

/* command.c */

/* Adds to the log of a lane, or with NULL to the job's own. */
void run_log(struct run *run, struct run_command *lane, enum log_stream stream, const void *data,
             size_t size);

/* Frees what the commands and their progress hold. The sandbox is gone by then. */
void run_clear_commands(struct run *run);

/* lanes.c */

/* The job as if the lane were its one command. It has new references to `env` and `secrets`. */
struct job lane_as_job(const struct job *job, const char *name);

/* Logs the bytes as the lane's, and each line of them as the job's, behind the lane's name. */
void lane_log(struct run_command *lane, enum log_stream stream, const char *data, size_t size);

/* Before it is counted off. */
void lane_note_exit(struct run_command *lane, const struct command_exit *exit);

/* Once the sandbox is measured: judges each lane, and by them the job. */
struct judgement lanes_judge(struct run *run);

/* An outcome's `lanes`, as a new reference; NULL if none has run. */
json_t *lanes_describe(const struct run *run);

/* progress.c */

/* As `progress` of command_events, for a struct run_command. */
void progress_note_line(void *context, const char *line, size_t size);

/* Once it is counted off. */
void progress_note_exit(struct run_command *command);
