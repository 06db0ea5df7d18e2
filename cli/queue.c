/* mayfly queue */
#include "cli/overview.h"
#include "cli/verbs.h"
#include "schemas/names.h"

int command_queue(int argc, char **argv)
{
    static const struct verb verbs[] = {
        {"list", verb_list, "List the queues"},
        {"show", verb_show, "Show one"},
        {"pause", verb_post,
         "Start no more of its jobs. It still takes jobs, and those that run go on"},
        {"resume", verb_post, "Start its jobs again"},
        {0},
    };
    static const struct noun noun = {"queue", "Shows, pauses and resumes a project's queues.",
                                     verbs, &queue_name_rule, queue_columns};
    return noun_run(&noun, argc, argv);
}
