/* The names of Kafka's topics, and of what their messages carry. Returned text is to be freed. */
#pragma once

#include "lib/kafka/producer.h"
#include "schemas/job.h"

/* A message's format. One without the header is taken as the first. */
#define HEADER_FORMAT "mayfly-format"
#define MESSAGE_FORMAT "1"

/* Of a job: its batch's id, its document's digest in base64, and its retries by hand so far. */
#define HEADER_BATCH "mayfly-batch"
#define HEADER_DIGEST "mayfly-digest"
#define HEADER_GENERATION "mayfly-generation"
#define HEADER_TEMPLATE "mayfly-template" /* the digest that its template had at submit */

#define HEADER_RECORD "mayfly-record" /* of an event: what restores its job, in base64 */
#define HEADER_CAUSE "mayfly-cause"   /* why a message was set aside */

char *topic_of_jobs(const char *prefix, const char *project, const char *queue,
                    enum priority priority);
char *topic_of_cancels(const char *prefix, const char *project);
char *topic_of_events(const char *prefix, const char *project);
char *topic_of_rejects(const char *prefix, const char *project);

/* A regular expression for every topic that workers read: jobs and cancels. */
char *topic_pattern_of_intake(const char *prefix);

/* Of a topic that matches it. */
char *topic_project(const char *topic);

/* A strand is one queue at one priority: what a topic that matches that pattern feeds. */
struct strand {
    char queue[64]; /* "" for the topic of cancels */
    enum priority priority;
};

/* Fills in `strand` as far as it can even if the name has a fault. */
bool topic_strand(const char *topic, struct strand *strand, struct error *err);

#define FIRST_TOPICS 5

/* Messages that only make the topics that a project starts with. They own their topics. */
struct first_topics {
    struct kafka_message messages[FIRST_TOPICS];
};

struct first_topics first_topics_of(const char *prefix, const char *project);
void first_topics_clear(struct first_topics *topics);

char *topic_consumer_group(const char *prefix);

enum topic_kind {
    TOPIC_UNKNOWN,
    TOPIC_OF_JOBS,
    TOPIC_OF_CANCELS,
    TOPIC_OF_EVENTS,
    TOPIC_OF_REJECTS,
};

/* Of any project. A topic that is not named as above is unknown. */
enum topic_kind topic_kind(const char *prefix, const char *topic);
