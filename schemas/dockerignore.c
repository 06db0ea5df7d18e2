#include "schemas/dockerignore.h"

#include <fnmatch.h>
#include <glib.h>
#include <limits.h>
#include <string.h>

struct pattern {
    GStrv steps;
    bool is_exception;
};

struct dockerignore {
    GArray *patterns;
    bool has_exceptions;
};

static void clear_pattern(void *pattern)
{
    g_strfreev(((struct pattern *)pattern)->steps);
}

static void add_pattern(struct dockerignore *ignore, char *line)
{
    bool is_exception = *line == '!';
    g_autofree char *clean = g_canonicalize_filename(g_strchug(line + is_exception), "/");
    const char *relative = clean + strspn(clean, "/");
    /* As in Docker, "**.log" is "*.log" at any depth. */
    bool is_suffix = g_str_has_prefix(relative, "**") && relative[2] && relative[2] != '/';
    g_autofree char *whole = g_strconcat(is_suffix ? "**/" : "", relative, NULL);
    if (*whole) {
        g_array_append_vals(ignore->patterns,
                            &(struct pattern){g_strsplit(whole, "/", -1), is_exception}, 1);
        ignore->has_exceptions |= is_exception;
    }
}

struct dockerignore *dockerignore_parse(const char *text, size_t size, struct error *err)
{
    if (!g_utf8_validate_len(text, size, NULL)) {
        error_record(err, ERROR_INVALID, "this is not UTF-8 text; save the file as that");
        return NULL;
    }
    g_autofree char *copy = g_strndup(text, size);
    g_auto(GStrv) lines =
        g_strsplit_set(copy + (g_utf8_get_char(copy) == 0xFEFF ? 3 : 0), "\r\n", -1);
    struct dockerignore *ignore = g_new0(struct dockerignore, 1);
    ignore->patterns = g_array_new(false, false, sizeof(struct pattern));
    g_array_set_clear_func(ignore->patterns, clear_pattern);
    for (char **line = lines; *line && ignore; line++) {
        if (strlen(*line) >= PATH_MAX || ignore->patterns->len == DOCKERIGNORE_MAX_PATTERNS) {
            error_record(err, ERROR_TOO_LARGE,
                         "it may have fewer than %d patterns, of under %d bytes each",
                         DOCKERIGNORE_MAX_PATTERNS, PATH_MAX);
            dockerignore_drop(&ignore);
        } else if (**line != '#') {
            add_pattern(ignore, g_strstrip(*line));
        }
    }
    return ignore;
}

void dockerignore_drop(struct dockerignore **ignore)
{
    if (*ignore) {
        g_array_unref((*ignore)->patterns);
    }
    g_clear_pointer(ignore, g_free);
}

/* Whether the pattern matches the path, or a folder above it. Only the last ** is ever widened. */
static bool matches(char **pattern, char **path)
{
    char **after_stars = NULL;
    char **tried = NULL;
    while (*pattern && *path) {
        if (g_str_equal(*pattern, "**")) {
            after_stars = ++pattern;
            tried = path;
        } else if (fnmatch(*pattern, *path, 0) == 0) {
            pattern++;
            path++;
        } else if (after_stars) {
            pattern = after_stars;
            path = ++tried;
        } else {
            return false;
        }
    }
    return !*pattern;
}

bool dockerignore_hides(const struct dockerignore *ignore, const char *path)
{
    g_auto(GStrv) steps = g_strsplit(path, "/", -1);
    for (guint i = ignore->patterns->len; i-- > 0;) {
        const struct pattern *pattern = &g_array_index(ignore->patterns, struct pattern, i);
        if (matches(pattern->steps, steps)) {
            return !pattern->is_exception;
        }
    }
    return false;
}

bool dockerignore_has_exceptions(const struct dockerignore *ignore)
{
    return ignore->has_exceptions;
}
