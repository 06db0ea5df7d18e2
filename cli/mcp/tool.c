#include "cli/mcp/tool.h"

#include "cli/mcp/content.h"
#include "lib/base/array.h"
#include "lib/base/cleanup.h"

static const struct tool *const toolboxes[] = {job_tools, sandbox_tools};

static bool passed_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                        struct error *err)
{
    (void)field, (void)value, (void)typing, (void)slot, (void)err;
    return true;
}

static json_t *passed_describe(const struct field *field)
{
    return field->item->type->describe(field->item);
}

const struct field_type field_passed = {passed_read, NULL, passed_describe, NULL};

/* The tool's own fields and those that it passes on, as one table's. */
static GArray *gather_fields(const struct tool *tool)
{
    GArray *fields = g_array_new(true, true, sizeof(struct field));
    for (const struct field *field = tool->fields; field && field->name; field++) {
        g_array_append_vals(fields, field, 1);
    }
    for (const struct field *field = tool->table ? tool->table->fields : NULL; field && field->name;
         field++) {
        if (g_strv_contains(tool->passed, field->name)) {
            struct field passed = {field->name, &field_passed, .item = field, .help = field->help,
                                   .required = field->required};
            g_array_append_val(fields, passed);
        }
    }
    return fields;
}

static struct table table_of(const GArray *fields)
{
    return (struct table){&g_array_index(fields, struct field, 0), sizeof(struct arguments), NULL};
}

static json_t *describe(const struct tool *tool)
{
    g_autoptr(GArray) fields = gather_fields(tool);
    struct table table = table_of(fields);
    return json_pack("{ss ss so s{sb sb}}", "name", tool->name, "description", tool->description,
                     "inputSchema", table_describe(&table), "annotations", "readOnlyHint",
                     tool->effect == TOOL_READS, "destructiveHint",
                     tool->effect == TOOL_MAY_DESTROY);
}

json_t *tools_describe(void)
{
    json_t *all = json_array();
    for (size_t i = 0; i < ARRAY_LENGTH(toolboxes); i++) {
        for (const struct tool *tool = toolboxes[i]; tool->name; tool++) {
            json_array_append_new(all, describe(tool));
        }
    }
    return all;
}

const struct tool *tools_find(const char *name)
{
    for (size_t i = 0; i < ARRAY_LENGTH(toolboxes); i++) {
        for (const struct tool *tool = toolboxes[i]; tool->name; tool++) {
            if (g_str_equal(tool->name, name)) {
                return tool;
            }
        }
    }
    return NULL;
}

/* Loosely, since models often write a number or a flag as text. */
static bool read_arguments(struct tool_call *call, json_t *arguments, struct error *err)
{
    g_autoptr(GArray) fields = gather_fields(call->tool);
    struct table table = table_of(fields);
    for (const struct field *field = table.fields; field->name; field++) {
        json_t *value = json_object_get(arguments, field->name);
        if (field->type == &field_passed && value && !json_is_null(value)) {
            json_object_set(call->document, field->name, value);
        }
    }
    return table_read(&table, arguments, TYPING_LOOSE, &call->arguments, err) ||
           document_name_field(err);
}

json_t *tool_failure(const char *message)
{
    return json_pack("{s[{ss ss}] sb}", "content", "type", "text", "text", message, "isError",
                     true);
}

json_t *tool_run(const struct tool *tool, json_t *arguments, const atomic_bool *is_cancelled)
{
    json_auto_t *given =
        json_is_null(arguments ?: json_null()) ? json_object() : json_incref(arguments);
    json_auto_t *document = json_object();
    json_auto_t *content = json_array();
    struct tool_call call = {tool, .is_cancelled = is_cancelled, .document = document,
                             .content = content};
    struct error err;
    CLEANUP(api_drop)
    struct api *api = call.api = read_arguments(&call, given, &err) ? api_new(&err) : NULL;
    if (api) {
        api_heed(api, is_cancelled);
    }
    return api && tool->run(&call, &err)
               ? json_pack("{sO sb}", "content", content, "isError", false)
               : tool_failure(err.message);
}
