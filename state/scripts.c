#include "state/scripts.h"

#include <string.h>

#include "lib/base/array.h"
#include "lib/base/embed.h"

EMBED_TEXT(lua_args, "state/lua/args.lua");
EMBED_TEXT(lua_keys, "state/lua/keys.lua");
EMBED_TEXT(lua_notices, "state/lua/notices.lua");
EMBED_TEXT(lua_server, "state/lua/server.lua");
EMBED_TEXT(lua_tallies, "state/lua/tallies.lua");
EMBED_TEXT(lua_outbox, "state/lua/outbox.lua");
EMBED_TEXT(lua_records, "state/lua/records.lua");
EMBED_TEXT(lua_attempts, "state/lua/attempts.lua");
EMBED_TEXT(lua_sizes, "state/lua/sizes.lua");
EMBED_TEXT(lua_places, "state/lua/places.lua");
EMBED_TEXT(lua_gates, "state/lua/gates.lua");
EMBED_TEXT(lua_jobs, "state/lua/jobs.lua");

/* A script sees these as locals, and each of them sees those before it. */
static const struct module {
    const char *name, *source;
} modules[] = {
    {"args", lua_args},       {"keys", lua_keys},         {"notices", lua_notices},
    {"server", lua_server},   {"tallies", lua_tallies},   {"outbox", lua_outbox},
    {"records", lua_records}, {"attempts", lua_attempts}, {"sizes", lua_sizes},
    {"places", lua_places},   {"gates", lua_gates},       {"jobs", lua_jobs},
};

EMBED_TEXT(lua_admit, "state/lua/admit.lua");
EMBED_TEXT(lua_attempts_read, "state/lua/attempts_read.lua");
EMBED_TEXT(lua_batch_read, "state/lua/batch_read.lua");
EMBED_TEXT(lua_cancel, "state/lua/cancel.lua");
EMBED_TEXT(lua_claim, "state/lua/claim.lua");
EMBED_TEXT(lua_confirm, "state/lua/confirm.lua");
EMBED_TEXT(lua_finish, "state/lua/finish.lua");
EMBED_TEXT(lua_fleet_read, "state/lua/fleet_read.lua");
EMBED_TEXT(lua_found, "state/lua/found.lua");
EMBED_TEXT(lua_in_use, "state/lua/in_use.lua");
EMBED_TEXT(lua_job_read, "state/lua/job_read.lua");
EMBED_TEXT(lua_list, "state/lua/list.lua");
EMBED_TEXT(lua_log_append, "state/lua/log_append.lua");
EMBED_TEXT(lua_log_read, "state/lua/log_read.lua");
EMBED_TEXT(lua_marks, "state/lua/marks.lua");
EMBED_TEXT(lua_outbox_take, "state/lua/outbox_take.lua");
EMBED_TEXT(lua_owner, "state/lua/owner.lua");
EMBED_TEXT(lua_pause, "state/lua/pause.lua");
EMBED_TEXT(lua_prepare, "state/lua/prepare.lua");
EMBED_TEXT(lua_probe, "state/lua/probe.lua");
EMBED_TEXT(lua_rejoin, "state/lua/rejoin.lua");
EMBED_TEXT(lua_renew, "state/lua/renew.lua");
EMBED_TEXT(lua_reserve, "state/lua/reserve.lua");
EMBED_TEXT(lua_restore, "state/lua/restore.lua");
EMBED_TEXT(lua_sweep_turn, "state/lua/sweep_turn.lua");
EMBED_TEXT(lua_upkeep, "state/lua/upkeep.lua");
EMBED_TEXT(lua_withdraw, "state/lua/withdraw.lua");

static const struct {
    const char *source;
    bool needs_no_fleet;
} scripts[SCRIPT_COUNT] = {
    [SCRIPT_ADMIT] = {lua_admit, false},
    [SCRIPT_ATTEMPTS_READ] = {lua_attempts_read, false},
    [SCRIPT_BATCH_READ] = {lua_batch_read, false},
    [SCRIPT_CANCEL] = {lua_cancel, false},
    [SCRIPT_CLAIM] = {lua_claim, false},
    [SCRIPT_CONFIRM] = {lua_confirm, false},
    [SCRIPT_FINISH] = {lua_finish, false},
    [SCRIPT_FLEET_READ] = {lua_fleet_read, false},
    [SCRIPT_FOUND] = {lua_found, true},
    [SCRIPT_IN_USE] = {lua_in_use, false},
    [SCRIPT_JOB_READ] = {lua_job_read, false},
    [SCRIPT_LIST] = {lua_list, false},
    [SCRIPT_LOG_APPEND] = {lua_log_append, false},
    [SCRIPT_LOG_READ] = {lua_log_read, false},
    [SCRIPT_MARKS] = {lua_marks, false},
    [SCRIPT_OUTBOX_TAKE] = {lua_outbox_take, false},
    [SCRIPT_OWNER] = {lua_owner, true},
    [SCRIPT_PAUSE] = {lua_pause, false},
    [SCRIPT_PREPARE] = {lua_prepare, false},
    [SCRIPT_PROBE] = {lua_probe, true},
    [SCRIPT_REJOIN] = {lua_rejoin, false},
    [SCRIPT_RENEW] = {lua_renew, false},
    [SCRIPT_RESERVE] = {lua_reserve, false},
    [SCRIPT_RESTORE] = {lua_restore, true},
    [SCRIPT_SWEEP_TURN] = {lua_sweep_turn, false},
    [SCRIPT_UPKEEP] = {lua_upkeep, false},
    [SCRIPT_WITHDRAW] = {lua_withdraw, false},
};

EMBED_TEXT(lua_prologue, "state/lua/prologue.lua");
EMBED_TEXT(lua_epilogue, "state/lua/epilogue.lua");

static void prepend_function(GString *text, const char *name, const char *body)
{
    g_autofree char *function = g_strdup_printf("local %s = (function()\n%s\nend)()\n", name, body);
    g_string_prepend(text, function);
}

static bool uses(const GString *text, const char *module)
{
    g_autofree char *pattern = g_strdup_printf("\\b%s(\\.(?!lua)\\w|\\[)", module);
    return g_regex_match_simple(pattern, text->str, 0, 0);
}

char *script_source(enum script script)
{
    const char *source = scripts[script].source;
    const char *body = strchr(source, '\n') + 1;
    GString *text = g_string_new(lua_epilogue);
    prepend_function(text, "script_reply", body);
    g_string_prepend(text, scripts[script].needs_no_fleet ? "" : lua_prologue);
    /* Redis sets each module up anew for each call. */
    for (size_t i = ARRAY_LENGTH(modules); i-- > 0;) {
        if (uses(text, modules[i].name)) {
            prepend_function(text, modules[i].name, modules[i].source);
        }
    }
    /* The line of flags has to stay the first. */
    g_string_prepend_len(text, source, body - source);
    return g_string_free(text, false);
}
