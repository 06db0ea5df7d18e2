#include "schemas/outline.h"

#include <glib.h>
#include <inttypes.h>
#include <string.h>

/* They are parted by spaces, which only the last can hold. */
enum {
    OUTLINE_CPU,
    OUTLINE_MEMORY,
    OUTLINE_TIMEOUT,
    OUTLINE_TEMPLATE,
    OUTLINE_COMMAND,
    OUTLINE_PARTS
};

static bool is_plain_word(const char *word)
{
    return *word && !strpbrk(word, " \t\n\"'\\$`&|;<>(){}[]*?!#~");
}

/* As it would be typed into a shell. It may stop once it is past the most that is kept. */
static GString *command_line(const json_t *command)
{
    GString *line = g_string_new(json_string_value(command));
    for (size_t i = 0; i < json_array_size(command) && line->len <= OUTLINE_COMMAND_BYTES; i++) {
        const char *word = json_string_value(json_array_get(command, i));
        g_autofree char *quoted = is_plain_word(word) ? NULL : g_shell_quote(word);
        g_string_append(g_string_append(line, i > 0 ? " " : ""), quoted ?: word);
    }
    return line;
}

char *outline_pack(const struct job *job)
{
    g_autoptr(GString) line = command_line(job->command);
    if (line->len > OUTLINE_COMMAND_BYTES) {
        const char *end = g_utf8_prev_char(line->str + OUTLINE_COMMAND_BYTES + 1);
        g_string_append(g_string_truncate(line, (size_t)(end - line->str)), "…");
    }
    return g_strdup_printf("%" PRId64 " %" PRId64 " %" PRId64 " %s %s", job->limits.cpu_millis,
                           job->limits.memory_bytes, job->limits.timeout_ms, job->template,
                           line->str);
}

static json_int_t number(const char *digits)
{
    return g_ascii_strtoll(digits, NULL, 10);
}

json_t *outline_write(const char *packed)
{
    g_auto(GStrv) parts = g_strsplit(packed ?: "", " ", OUTLINE_PARTS);
    if (g_strv_length(parts) < OUTLINE_PARTS) {
        return json_pack("{sn sn sn}", "command", "template", "limits");
    }
    const char *command = *parts[OUTLINE_COMMAND] ? parts[OUTLINE_COMMAND] : NULL;
    return json_pack("{ss? ss s{sf sI sI}}", "command", command, "template",
                     parts[OUTLINE_TEMPLATE], "limits", "cpu",
                     (double)number(parts[OUTLINE_CPU]) / 1000, "memory_bytes",
                     number(parts[OUTLINE_MEMORY]), "timeout_ms", number(parts[OUTLINE_TIMEOUT]));
}
