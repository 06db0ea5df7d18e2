#include "state/topics.h"

#include <glib.h>
#include <string.h>

char *topic_of_jobs(const char *prefix, const char *project, const char *queue,
                    enum priority priority)
{
    return g_strjoin(".", prefix, "jobs", project, queue,
                     priority == PRIORITY_NORMAL ? NULL : priority_names[priority], NULL);
}

char *topic_of_cancels(const char *prefix, const char *project)
{
    return g_strjoin(".", prefix, "cancels", project, NULL);
}

char *topic_of_events(const char *prefix, const char *project)
{
    return g_strjoin(".", prefix, "events", project, NULL);
}

char *topic_of_rejects(const char *prefix, const char *project)
{
    return g_strjoin(".", prefix, "rejected", project, NULL);
}

char *topic_pattern_of_intake(const char *prefix)
{
    return g_strdup_printf("^%s\\.(jobs\\.[a-z0-9-]+\\..+|cancels\\.[a-z0-9-]+)$", prefix);
}

char *topic_project(const char *topic)
{
    g_auto(GStrv) words = g_strsplit(topic, ".", 4);
    return g_strdup(words[2]);
}

struct first_topics first_topics_of(const char *prefix, const char *project)
{
    /* Every priority, or the first urgent job would wait for the workers to find its topic. */
    return (struct first_topics){{
        {topic_of_jobs(prefix, project, "default", PRIORITY_NORMAL), .keep_forever = true},
        {topic_of_jobs(prefix, project, "default", PRIORITY_HIGH), .keep_forever = true},
        {topic_of_jobs(prefix, project, "default", PRIORITY_LOW), .keep_forever = true},
        {topic_of_events(prefix, project), .keep_forever = true},
        {topic_of_cancels(prefix, project), .keep_forever = true},
    }};
}

void first_topics_clear(struct first_topics *topics)
{
    for (size_t i = 0; i < FIRST_TOPICS; i++) {
        g_free((char *)topics->messages[i].topic);
    }
}

bool topic_strand(const char *topic, struct strand *strand, struct error *err)
{
    /* PREFIX.jobs.PROJECT.QUEUE[.PRIORITY], or PREFIX.cancels.PROJECT */
    g_auto(GStrv) words = g_strsplit(topic, ".", 5);
    const char *queue = words[3];
    *strand = (struct strand){0};
    if (!queue) {
        return true;
    }
    g_strlcpy(strand->queue, *queue ? queue : "?", sizeof strand->queue);
    if (!text_rule_check(&queue_name_rule, queue, strlen(queue), err)) {
        return error_wrap(err, "the topic's name");
    }
    for (enum priority priority = PRIORITY_HIGH; words[4] && priority_names[priority]; priority++) {
        strand->priority =
            g_str_equal(words[4], priority_names[priority]) ? priority : strand->priority;
    }
    return !words[4] || strand->priority != PRIORITY_NORMAL ||
           error_set(err, ERROR_INVALID,
                     "the topic's name must end with its queue, or with .high or .low after that");
}

char *topic_consumer_group(const char *prefix)
{
    return g_strconcat(prefix, ".workers", NULL);
}

enum topic_kind topic_kind(const char *prefix, const char *topic)
{
    static const char *const names[] = {NULL, "jobs", "cancels", "events", "rejected"};
    /* PREFIX.KIND.PROJECT, and for jobs whatever names their strand */
    g_auto(GStrv) words = g_strsplit(topic, ".", 4);
    for (enum topic_kind kind = TOPIC_OF_JOBS; kind <= TOPIC_OF_REJECTS; kind++) {
        if (g_strv_length(words) == (kind == TOPIC_OF_JOBS ? 4 : 3) &&
            g_str_equal(words[0], prefix) && g_str_equal(words[1], names[kind])) {
            return kind;
        }
    }
    return TOPIC_UNKNOWN;
}
