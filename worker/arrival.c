#include "worker/arrival.h"

#include <inttypes.h>
#include <string.h>

#include "lib/base/cleanup.h"
#include "lib/base/id.h"
#include "lib/digest/digest.h"
#include "schemas/trace.h"
#include "state/topics.h"

/* JSON may be longer than the job that it packs to. */
#define MAX_MESSAGE_BYTES (2 * JOB_MAX_BYTES)

/* What any broker takes by default. The whole of a longer message stays in its own topic. */
#define MOST_SET_ASIDE_BYTES 1000000

/* The same each time the message is read, and another if its topic is made anew. */
static struct id derive_id(const struct partition_position *position,
                           const struct kafka_record *record)
{
    g_autofree char *place =
        g_strdup_printf("%s %d %" PRId64 " %" PRId64, position->topic, position->partition,
                        record->offset, record->timestamp_ms);
    struct id id;
    g_strlcpy(id.text, digest_to_hex(digest_of(place, strlen(place))).text, sizeof id.text);
    return id;
}

static bool is_id(const char *text, struct error *err)
{
    return text_rule_check(&job_id_rule, text, strlen(text), err);
}

static bool check_envelope(const struct partition_position *position, const char *batch,
                           struct error *err)
{
    if (batch && !is_id(batch, err)) {
        return error_wrap(err, "the header " HEADER_BATCH);
    }
    return topic_strand(position->topic, &(struct strand){0}, err);
}

static bool read_generation(const char *header, int64_t *generation, struct error *err)
{
    return !header || g_ascii_string_to_signed(header, 10, 0, INT32_MAX, generation, NULL) ||
           error_set(err, ERROR_INVALID, "the header " HEADER_GENERATION " must be a whole number");
}

static json_t *read_document(const char *format, const struct kafka_record *record,
                             struct error *err)
{
    if (format && !g_str_equal(format, MESSAGE_FORMAT)) {
        error_record(err, ERROR_INVALID, "the message has format \"%.20s\"; this worker reads %s",
                     format, MESSAGE_FORMAT);
    } else if (record->size > MAX_MESSAGE_BYTES) {
        error_record(err, ERROR_TOO_LARGE, "the message is larger than %s; upload inputs as blobs",
                     units_format_size(MAX_MESSAGE_BYTES).text);
    } else if (record->size == 0) {
        error_record(err, ERROR_INVALID, "the message is empty");
    } else {
        return document_from_message(record->value, record->size, err);
    }
    return NULL;
}

/* False if the message has none, and so has passed no dispatcher. */
static bool read_digest(struct kafka_partition *partition, struct job_digest *digest)
{
    size_t size = 0;
    g_autofree void *bytes =
        g_base64_decode(kafka_partition_header(partition, HEADER_DIGEST) ?: "", &size);
    if (size == sizeof *digest) {
        memcpy(digest, bytes, size);
    }
    return size == sizeof *digest;
}

static bool read_templates(const char *header, struct submission *job, struct error *err)
{
    submission_pin(job, header);
    return !header ||
           g_regex_match_simple("^([0-9a-f]{64})?(,([0-9a-f]{64})?)*+\\z", header, G_REGEX_RAW,
                                0) ||
           error_set(err, ERROR_INVALID, "the header " HEADER_TEMPLATE " must hold digests");
}

/* The topic carries it, and each step names its own queue. */
static bool read_pipeline(json_t *document, const struct project *project,
                          const struct job_digest *digest, struct id derived,
                          struct submission *submission, struct error *err)
{
    CLEANUP(pipeline_drop) struct pipeline *pipeline = pipeline_read(document, TYPING_STRICT, err);
    if (!pipeline) {
        return false;
    }
    pipeline->id = pipeline->id ?: derived.text;
    return digest ? submission_init_pipeline_again(submission, pipeline, digest, err)
                  : submission_init_pipeline(submission, pipeline, project, NULL, err);
}

/* A worker holds every job to its project again before it runs, so a forged digest gains nothing.
 */
static bool read_job(json_t *document, const struct project *project,
                     const struct job_digest *digest, const struct partition_position *position,
                     const struct kafka_record *record, struct submission *submission,
                     struct error *err)
{
    if (document_is_pipeline(document)) {
        return read_pipeline(document, project, digest, derive_id(position, record), submission,
                             err);
    }
    CLEANUP(job_drop) struct job *job = job_read(document, TYPING_STRICT, err);
    if (!job) {
        return false;
    }
    struct id derived = job->id ? (struct id){0} : derive_id(position, record);
    job->id = job->id ?: derived.text;
    job->queue = position->strand.queue;
    job->priority = position->strand.priority;
    return digest ? submission_init_again(submission, job, digest, err)
                  : submission_init(submission, job, project, err);
}

struct arrival arrival_read(const struct project *project,
                            const struct partition_position *position,
                            struct kafka_partition *partition, const struct kafka_record *record)
{
    struct error err;
    struct arrival arrival = {record->offset, record->timestamp_ms,
                              .batch = g_strdup(kafka_partition_header(partition, HEADER_BATCH))};
    if (!*position->strand.queue) {
        arrival.job.document = g_bytes_new(record->value, MIN(record->size, MOST_SET_ASIDE_BYTES));
        return arrival;
    }
    struct job_digest digest;
    bool was_accepted = read_digest(partition, &digest);
    json_auto_t *document =
        read_document(kafka_partition_header(partition, HEADER_FORMAT), record, &err);
    char *trace = trace_read(kafka_partition_header(partition, TRACEPARENT),
                             kafka_partition_header(partition, TRACESTATE));
    if (document && check_envelope(position, arrival.batch, &err) &&
        read_job(document, project, was_accepted ? &digest : NULL, position, record, &arrival.job,
                 &err) &&
        read_templates(kafka_partition_header(partition, HEADER_TEMPLATE), &arrival.job, &err) &&
        read_generation(kafka_partition_header(partition, HEADER_GENERATION),
                        &arrival.job.generation, &err)) {
        arrival.job.trace = trace;
        return arrival;
    }
    submission_clear(&arrival.job);
    arrival.job.trace = trace;
    document_name_field(&err);
    arrival.fault = g_strdup(err.message);
    const char *id = json_string_value(json_object_get(document, "id"));
    arrival.job.id = id && is_id(id, &err) ? g_strdup(id) : NULL;
    if (arrival.batch && !is_id(arrival.batch, &err)) {
        g_clear_pointer(&arrival.batch, g_free);
    }
    arrival.job.digest = was_accepted ? g_bytes_new(&digest, sizeof digest) : NULL;
    arrival.job.queue = g_strdup(position->strand.queue);
    arrival.job.document = g_bytes_new(record->value, MIN(record->size, MOST_SET_ASIDE_BYTES));
    return arrival;
}

void arrival_clear(struct arrival *arrival)
{
    g_free(arrival->batch);
    g_free(arrival->fault);
    submission_clear(&arrival->job);
}
