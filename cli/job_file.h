/* What `mayfly submit` reads: a job, a pipeline, or a batch as JSON Lines or as a list. */
#pragma once

#include "cli/census.h"
#include "cli/line_reader.h"
#include "cli/subject.h"
#include "schemas/document.h"

struct job_file {
    const char *name; /* for messages */
    enum subject_kind kind;
    json_t *document; /* not checked yet; NULL for JSON Lines, which is never held whole */
    enum typing typing;
    bool can_rewind;
    int64_t size_bytes; /* of JSON Lines that can be rewound; otherwise -1 */
    struct line_reader reader;
    struct census census; /* of the jobs that have been read */

    /* Private. */
    off_t origin;
    size_t items_read, lines_sought;
};

/*
 * Reads as much as it takes to tell what `fd` holds. Borrows it and the name. With `as_batch`, a
 * single job is a batch too.
 */
struct job_file *job_file_new(int fd, const char *name, bool as_batch, struct error *err);

/* For CLEANUP(): frees *slot. */
void job_file_drop(struct job_file **slot);

/* One job of a batch. */
struct file_job {
    char *json;   /* checked and compact; NULL if the job is bad */
    char *own_id; /* NULL if the file gives it none */
    size_t place; /* its line in JSON Lines, or its index in a list */
    /* Of its own id, or else of what it says, however that is spelled and wherever it stands. */
    struct sighting sighting;
};

/* Takes a struct file_job. */
void file_job_clear(void *job);

/* Fills `job` on READING_GOT. For a bad job, `err` then says where and why. */
enum reading job_file_next(struct job_file *file, int64_t deadline_ms, struct file_job *job,
                           struct error *err);

/* Starts again at the first job. */
bool job_file_rewind(struct job_file *file, struct error *err);

/* Puts the file's name and the line of err->field, in the job at `place`, in front. Is false. */
bool job_file_blame(struct job_file *file, size_t place, struct error *err);
