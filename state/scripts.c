#include "state/scripts.h"

#include <string.h>

#include "lib/base/array.h"
#include "lib/base/embed.h"

EMBED_TEXT(lua_args, "state/lua/args.lua");
EMBED_TEXT(lua_keys, "state/lua/keys.lua");
EMBED_TEXT(lua_notices, "state/lua/notices.lua");
EMBED_TEXT(lua_batches, "state/lua/batches.lua");
EMBED_TEXT(lua_outbox, "state/lua/outbox.lua");
EMBED_TEXT(lua_records, "state/lua/records.lua");
EMBED_TEXT(lua_sizes, "state/lua/sizes.lua");
EMBED_TEXT(lua_queue, "state/lua/queue.lua");

/* Every script sees these as locals, and each of them sees those before it. */
static const struct module {
    const char *name, *source;
} modules[] = {
    {"args", lua_args},       {"keys", lua_keys},     {"notices", lua_notices},
    {"batches", lua_batches}, {"outbox", lua_outbox}, {"records", lua_records},
    {"sizes", lua_sizes},     {"queue", lua_queue},
};

EMBED_TEXT(lua_admit, "state/lua/admit.lua");
EMBED_TEXT(lua_batch_read, "state/lua/batch_read.lua");
EMBED_TEXT(lua_claim, "state/lua/claim.lua");
EMBED_TEXT(lua_confirm, "state/lua/confirm.lua");
EMBED_TEXT(lua_finish, "state/lua/finish.lua");
EMBED_TEXT(lua_job_read, "state/lua/job_read.lua");
EMBED_TEXT(lua_list, "state/lua/list.lua");
EMBED_TEXT(lua_log_append, "state/lua/log_append.lua");
EMBED_TEXT(lua_log_read, "state/lua/log_read.lua");
EMBED_TEXT(lua_outbox_take, "state/lua/outbox_take.lua");
EMBED_TEXT(lua_ready, "state/lua/ready.lua");
EMBED_TEXT(lua_renew, "state/lua/renew.lua");
EMBED_TEXT(lua_reserve, "state/lua/reserve.lua");
EMBED_TEXT(lua_upkeep, "state/lua/upkeep.lua");
EMBED_TEXT(lua_withdraw, "state/lua/withdraw.lua");

static const char *const scripts[SCRIPT_COUNT] = {
    [SCRIPT_ADMIT] = lua_admit,       [SCRIPT_BATCH_READ] = lua_batch_read,
    [SCRIPT_CLAIM] = lua_claim,       [SCRIPT_CONFIRM] = lua_confirm,
    [SCRIPT_FINISH] = lua_finish,     [SCRIPT_JOB_READ] = lua_job_read,
    [SCRIPT_LIST] = lua_list,         [SCRIPT_LOG_APPEND] = lua_log_append,
    [SCRIPT_LOG_READ] = lua_log_read, [SCRIPT_OUTBOX_TAKE] = lua_outbox_take,
    [SCRIPT_READY] = lua_ready,       [SCRIPT_RENEW] = lua_renew,
    [SCRIPT_RESERVE] = lua_reserve,   [SCRIPT_UPKEEP] = lua_upkeep,
    [SCRIPT_WITHDRAW] = lua_withdraw,
};

EMBED_TEXT(lua_epilogue, "state/lua/epilogue.lua");

static void append_function(GString *text, const char *name, const char *body)
{
    g_string_append_printf(text, "local %s = (function()\n%s\nend)()\n", name, body);
}

char *script_source(enum script script)
{
    /* The line of flags has to stay the first. */
    const char *body = strchr(scripts[script], '\n') + 1;
    GString *text = g_string_new_len(scripts[script], body - scripts[script]);
    for (size_t i = 0; i < ARRAY_LENGTH(modules); i++) {
        append_function(text, modules[i].name, modules[i].source);
    }
    append_function(text, "script_reply", body);
    g_string_append(text, lua_epilogue);
    return g_string_free(text, false);
}
