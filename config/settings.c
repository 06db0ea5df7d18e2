#include "config/settings.h"

#include <sys/stat.h>

#include "config/connections.h"
#include "lib/base/runtime.h"
#include "lib/base/units.h"

#define FILE_MAX_BYTES MIB

char *settings_variable(const char *path)
{
    g_autofree char *upper = g_strdelimit(g_ascii_strup(path, -1), ".", '_');
    return g_strconcat("MAYFLY_", upper, NULL);
}

/* An empty variable counts as unset. */
static const char *variable_value(const char *path)
{
    g_autofree char *name = settings_variable(path);
    const char *value = g_getenv(name);
    return value && *value ? value : NULL;
}

static void apply_variables(const struct table *table, const char *parent, json_t *document)
{
    for (const struct field *field = table->fields; field->name; field++) {
        g_autofree char *path = g_strconcat(parent, *parent ? "." : "", field->name, NULL);
        json_t *value = json_object_get(document, field->name);
        if (field->table) {
            if (!value || json_is_null(value)) {
                json_object_set_new(document, field->name, json_object());
            }
            apply_variables(field->table, path, json_object_get(document, field->name));
        } else if (variable_value(path)) {
            json_object_set_new(document, field->name, json_string_nocheck(variable_value(path)));
        }
    }
}

static json_t *read_file(const char *path, char **text, size_t *size, struct error *err)
{
    struct stat status;
    g_autoptr(GError) cause = NULL;
    if (stat(path, &status) == 0 && status.st_size > FILE_MAX_BYTES) {
        error_record(err, ERROR_TOO_LARGE, "%s: a settings file may hold 1MiB at most", path);
        return NULL;
    }
    if (!g_file_get_contents(path, text, size, &cause)) {
        error_record(err, ERROR_INVALID, "%s", cause->message);
        return NULL;
    }
    json_t *document = document_from_yaml(*text, *size, err);
    if (!document) {
        error_record_context(err, "%s", path);
    }
    return json_is_null(document) ? json_object() : document;
}

bool settings_are_hosted(const struct worker_settings *worker)
{
    return worker->runtimes & RUNTIME_BIT(RUNTIME_E2B);
}

bool settings_load(struct settings *settings, const char *path, struct error *err)
{
    g_autofree char *text = NULL;
    size_t size = 0;
    *settings = (struct settings){0};
    settings->document = path ? read_file(path, &text, &size, err) : json_object();
    if (!settings->document) {
        return false;
    }
    apply_variables(&settings_table, "", settings->document);
    if (table_read(&settings_table, settings->document, TYPING_LOOSE, settings, err)) {
        /* A hosted sandbox is never live, and one that waits for nobody's job costs money. */
        if (settings_are_hosted(&settings->worker)) {
            settings->worker.warm = settings->worker.live.most = 0;
        }
        return connections_load(settings, err);
    }
    if (!path || variable_value(err->field)) {
        g_autofree char *name = settings_variable(err->field);
        return error_wrap(err, "%s", name);
    }
    document_name_field(err);
    return error_wrap(err, "%s:%zu", path, document_find_line(text, size, err->field));
}

void settings_clear(struct settings *settings)
{
    connections_clear(settings);
    json_decref(settings->document);
    *settings = (struct settings){0};
}

bool settings_require(const char *value, const char *path, struct error *err)
{
    g_autofree char *name = settings_variable(path);
    return value || error_set(err, ERROR_INVALID, "%s is not set: give it in --config, or as %s",
                              path, name);
}
