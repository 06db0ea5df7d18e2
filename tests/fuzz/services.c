/* What comes from Kafka, S3 and libmicrohttpd. The calls that fetch it are wrapped. */
#include <string.h>

#include "lib/blob/s3_call.h"
#include "lib/blob/s3_listing.h"
#include "lib/http/head.h"
#include "tests/fuzz/fuzz.h"
#include "worker/arrival.h"

WRAPPER(kafka_partition_header);
WRAPPER(s3_call);
WRAPPER(MHD_get_connection_values);

/* Takes lines of NAME=VALUE up to an empty one. */
static GStrv take_pairs(struct cursor *in)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (;;) {
        g_autofree char *line = fuzz_take_text(in, '\n');
        if (!*line) {
            return g_strv_builder_end(builder);
        }
        g_strv_builder_add(builder, line);
    }
}

const char *wrapped_kafka_partition_header(struct kafka_partition *partition, const char *name)
{
    return g_environ_getenv((GStrv)partition, name);
}

/* Headers, an empty line, and the message. It is a job that can be read again, or has a fault. */
void fuzz_arrival(struct cursor in)
{
    struct error err;
    json_auto_t *settings = json_pack("{ss}", "name", "default");
    CLEANUP(project_drop) struct project *project = project_read(settings, TYPING_STRICT, &err);
    struct partition_position position = {"default", "mayfly.jobs.default.q.low",
                                          .strand = {"q", PRIORITY_LOW}};
    g_auto(GStrv) headers = take_pairs(&in);
    CLEANUP(arrival_clear)
    struct arrival arrival = arrival_read(project, &position, (struct kafka_partition *)headers,
                                          &(struct kafka_record){1, 1, in.next, in.left});
    const char *ids[] = {arrival.batch, arrival.job.id};
    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++) {
        REQUIRE(!ids[i] || text_rule_check(&job_id_rule, ids[i], strlen(ids[i]), &err));
    }
    REQUIRE(g_str_equal(arrival.job.queue, "q") && arrival.job.document);
    if (arrival.fault) {
        REQUIRE(*arrival.fault && g_utf8_validate(arrival.fault, -1, NULL));
        return;
    }
    size_t size;
    const void *document = g_bytes_get_data(arrival.job.document, &size);
    CLEANUP(job_drop) struct job *job = job_unpack(document, size, &err);
    REQUIRE(job && g_str_equal(job->id, arrival.job.id) && job->priority == PRIORITY_LOW);
}

/* Each GET is answered with the input up to its next NUL. */
bool wrapped_s3_call(const struct s3_call *call, struct s3_reply *reply, struct error *err)
{
    struct cursor *in = (struct cursor *)call->s3;
    if (g_str_equal(call->method, "DELETE")) {
        REQUIRE(g_str_has_prefix(call->key, "v1/"));
        return true;
    }
    if (in->left == 0) {
        return error_set(err, ERROR_UNAVAILABLE, "there are no more pages");
    }
    char *page = fuzz_take_text(in, '\0');
    reply->document = g_bytes_new_take(page, strlen(page));
    return true;
}

static bool visit_object(void *context, const struct blob_entry *entry, struct error *err)
{
    (void)context, (void)err;
    REQUIRE(g_utf8_validate(entry->key, -1, NULL));
    return true;
}

static bool judge_draft(void *context, const char *key, bool *is_abandoned, struct error *err)
{
    (void)context, (void)key, (void)err;
    *is_abandoned = true;
    return true;
}

/* Whatever is listed, no upload outside the folder is aborted. */
void fuzz_s3_listing(struct cursor in)
{
    struct error err;
    struct cursor pages = in;
    if (!s3_list((struct blob_store *)&pages, "v1", visit_object, NULL, &err)) {
        fuzz_check_error(&err);
    }
    struct blob_drafts drafts = {"v1", .before_ms = 2000000000000, .judge = judge_draft};
    if (!s3_discard_drafts((struct blob_store *)&in, &drafts, &err)) {
        fuzz_check_error(&err);
    }
}

struct request {
    GStrv headers, parameters;
};

int wrapped_MHD_get_connection_values(struct MHD_Connection *connection, enum MHD_ValueKind kind,
                                      MHD_KeyValueIterator visit, void *context)
{
    const struct request *request = (const struct request *)connection;
    for (GStrv pair = kind == MHD_HEADER_KIND ? request->headers : request->parameters; *pair;
         pair++) {
        g_auto(GStrv) halves = g_strsplit(*pair, "=", 2);
        visit(context, kind, halves[0], halves[1]);
    }
    return 0;
}

/* Headers, an empty line, and parameters. A request without a flaw frames its body in one way. */
void fuzz_http_head(struct cursor in)
{
    g_auto(GStrv) headers = take_pairs(&in);
    g_auto(GStrv) parameters = take_pairs(&in);
    CLEANUP(head_clear) struct head head;
    head_init(&head, (struct MHD_Connection *)&(struct request){headers, parameters}, "PUT", "/");
    const char *length = head_header(&head, "content-length");
    const char *encoding = head_header(&head, "transfer-encoding");
    if (!head.flaw) {
        REQUIRE(!length || !encoding);
        REQUIRE(encoding ? head.length == HTTP_LENGTH_UNKNOWN
                         : head.length == g_ascii_strtoll(length ?: "0", NULL, 10));
    }
}
