#include "state/topics.h"

#include <glib.h>
#include <string.h>

char *topic_of_jobs(const char *prefix, const char *project, const char *queue)
{
    return g_strjoin(".", prefix, "jobs", project, queue, NULL);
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

char *topic_pattern_of_jobs(const char *prefix, const char *project)
{
    return g_strdup_printf("^%s\\.jobs\\.%s\\.[^.]+$", prefix, project);
}

const char *topic_queue(const char *topic)
{
    return strrchr(topic, '.') + 1;
}

char *topic_consumer_group(const char *prefix)
{
    return g_strconcat(prefix, ".workers", NULL);
}
