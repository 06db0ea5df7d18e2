/* The names of Kafka's topics, and of what their messages carry. Returned text is to be freed. */
#pragma once

#include <stdbool.h>

/* A message's format. One without the header is taken as the first. */
#define HEADER_FORMAT "mayfly-format"
#define MESSAGE_FORMAT "1"

#define HEADER_BATCH "mayfly-batch"           /* the id of the job's batch */
#define HEADER_GENERATION "mayfly-generation" /* how often the job has been retried by hand */
#define HEADER_RECORD "mayfly-record"         /* of an event: what restores its job, in base64 */
#define HEADER_CAUSE "mayfly-cause"           /* why a message was set aside */

char *topic_of_jobs(const char *prefix, const char *project, const char *queue);
char *topic_of_cancels(const char *prefix, const char *project);
char *topic_of_events(const char *prefix, const char *project);
char *topic_of_rejects(const char *prefix, const char *project);

/* A regular expression for every topic of a project's jobs. */
char *topic_pattern_of_jobs(const char *prefix, const char *project);

/* The queue that a topic of jobs feeds: a part of `topic`. */
const char *topic_queue(const char *topic);

char *topic_consumer_group(const char *prefix);
