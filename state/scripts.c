#include "state/scripts.h"

#include <string.h>

#include "lib/base/array.h"
#include "lib/base/embed.h"

#define MODULE(file) EMBED_TEXT(module_##file, "state/lua/" #file ".lua");
#include "state/module_list.h"
#undef MODULE

static const struct lua_file modules[] = {
#define MODULE(file) {#file, module_##file},
#include "state/module_list.h"
#undef MODULE
};

#define SCRIPT(constant, file) EMBED_TEXT(script_##file, "state/lua/" #file ".lua");
#include "state/script_list.h"
#undef SCRIPT

const struct lua_file script_files[SCRIPT_COUNT] = {
#define SCRIPT(constant, file) {#file, script_##file},
#include "state/script_list.h"
#undef SCRIPT
};

EMBED_TEXT(lua_register, "state/lua/register.lua");

static void add_module(GString *code, const char *name, const char *source)
{
    g_string_append_printf(code, "local %s = (function()\n%s\nend)()\n", name, source);
}

/* A script's first line is "#!lua", or "#!lua flags=FLAG". */
static void add_registration(GString *code, struct lua_file script)
{
    const char *flag = script.source + strcspn(script.source, "=\n");
    g_string_append_printf(code, "register('%s'", script.name);
    if (*flag++ == '=') {
        g_string_append_printf(code, ", '%.*s'", (int)strcspn(flag, "\n"), flag);
    }
    g_string_append(code, ")\n");
}

void scripts_link(struct redis_library *library, const struct lua_file *scripts, size_t count)
{
    g_autoptr(GString) code = g_string_new("local function build()\n");
    for (size_t i = 0; i < ARRAY_LENGTH(modules); i++) {
        add_module(code, modules[i].name, modules[i].source);
    }
    g_string_append(code, "return frame, {\n");
    for (size_t i = 0; i < count; i++) {
        g_string_append_printf(code, "%s = function()%s\nend,\n", scripts[i].name,
                               strchr(scripts[i].source, '\n'));
    }
    g_string_append(code, "}\nend\n");
    add_module(code, "register", lua_register);
    for (size_t i = 0; i < count; i++) {
        add_registration(code, scripts[i]);
    }
    redis_library_init(library, "mayfly", code->str);
}
