#include "state/scripts.h"

#include <string.h>

#include "lib/base/array.h"
#include "lib/base/embed.h"

#define MODULE(file) EMBED_TEXT(module_##file, "state/lua/" #file ".lua");
#include "state/module_list.h"
#undef MODULE

static const struct module {
    const char *name, *source;
} modules[] = {
#define MODULE(file) {#file, module_##file},
#include "state/module_list.h"
#undef MODULE
};

#define SCRIPT(constant, file) EMBED_TEXT(script_##file, "state/lua/" #file ".lua");
#include "state/script_list.h"
#undef SCRIPT

static const char *const scripts[SCRIPT_COUNT] = {
#define SCRIPT(constant, file) script_##file,
#include "state/script_list.h"
#undef SCRIPT
};

EMBED_TEXT(lua_prologue, "state/lua/prologue.lua");
EMBED_TEXT(lua_epilogue, "state/lua/epilogue.lua");

EMBED_TEXT(lua_parts, "state/lua/parts.lua");
EMBED_TEXT(lua_flow, "state/lua/flow.lua");

static void prepend_function(GString *text, const char *name, const char *body)
{
    g_autofree char *function = g_strdup_printf("local %s = (function()\n%s\nend)()\n", name, body);
    g_string_prepend(text, function);
}

static bool uses(const char *text, const char *module)
{
    g_autofree char *pattern = g_strdup_printf("\\b%s(\\.(?!lua)\\w|\\[)", module);
    return g_regex_match_simple(pattern, text, 0, 0);
}

/* Most calls have no news for it, and should not pay for setting it up. */
static void prepend_flow(GString *text)
{
    g_string_prepend(text, "end\n");
    prepend_function(text, "_", lua_flow);
    prepend_function(text, "parts", lua_parts);
    g_string_prepend(text, "if jobs.news[1] then\n");
}

char *script_source(enum script script)
{
    const char *source = scripts[script];
    const char *body = strchr(source, '\n') + 1;
    GString *text = g_string_new(lua_epilogue);
    if (uses(body, "jobs") || uses(body, "ticks")) {
        prepend_flow(text);
    }
    prepend_function(text, "script_reply", body);
    bool takes_any_redis =
        script == SCRIPT_FOUND || script == SCRIPT_OWNER || script == SCRIPT_PROBE;
    g_string_prepend(text, takes_any_redis ? "" : lua_prologue);
    /* Redis sets each module up anew for each call. */
    for (size_t i = ARRAY_LENGTH(modules); i-- > 0;) {
        if (uses(text->str, modules[i].name)) {
            prepend_function(text, modules[i].name, modules[i].source);
        }
    }
    /* The line of flags has to stay the first. */
    g_string_prepend_len(text, source, body - source);
    return g_string_free(text, false);
}
