#include "state/papers.h"

#include "state/scripts.h"

void state_papers(struct state *state, const char *project, const char *id, redis_done *done,
                  void *context)
{
    state_run(state, SCRIPT_PAPERS_READ, state_words_about(state, project, id), done, context);
}

struct papers state_papers_read(const struct redis_reply *reply)
{
    return (struct papers){redis_at(reply, 0), redis_at(reply, 1), redis_at(reply, 2)};
}
