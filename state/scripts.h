/* The Lua scripts, and how to call one. For this folder only. */
#pragma once

#include "state/admission.h"
#include "state/attempts.h"

enum script {
#define SCRIPT(constant, file) SCRIPT_##constant,
#include "state/script_list.h"
#undef SCRIPT
    SCRIPT_COUNT,
};

struct lua_file {
    const char *name, *source;
};

extern const struct lua_file script_files[SCRIPT_COUNT];

/* Makes one library of these scripts and all the modules, so that no call pays for their set-up. */
void scripts_link(struct redis_library *library, const struct lua_file *scripts, size_t count);

/* The words that every script starts with. Add the script's own, then pass them to state_run(). */
struct redis_words *state_words(const struct state *state);

/* The same, and then a project and a name. */
struct redis_words *state_words_about(const struct state *state, const char *project,
                                      const char *name);

void state_add_size(struct redis_words *words, struct size size);
void state_add_submission(struct redis_words *words, const struct submission *job);
/* For args.series(), which takes each stretch of jobs that differ only in id and digest. */
void state_add_series(struct redis_words *words, const struct submission *jobs, size_t count);

void state_add_attempt(struct redis_words *words, struct attempt attempt);

void state_run(struct state *state, enum script script, struct redis_words *words, redis_done *done,
               void *context);

/* For a reply that starts with "ok", or else with an error's code and its message. */
bool state_reply_is_ok(const struct redis_reply *reply, struct error *err);
