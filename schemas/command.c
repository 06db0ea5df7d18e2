#include "schemas/command.h"

#include <signal.h>
#include <string.h>

#include "schemas/job.h"
#include "schemas/template.h"

static const struct field terminal_fields[] = {
    {FIELD(count, terminal, cols), .fallback = 80, .min = 1, .max = UINT16_MAX, .help = "Width."},
    {FIELD(count, terminal, rows), .fallback = 24, .min = 1, .max = UINT16_MAX, .help = "Height."},
    {0},
};
const struct table terminal_table = {terminal_fields, sizeof(struct terminal), NULL};

static bool input_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                       struct error *err)
{
    if (json_is_boolean(value)) {
        *(json_t **)slot = json_is_true(value) ? value : NULL;
        return true;
    }
    return json_is_string(value) ? field_content.read(field, value, typing, slot, err)
                                 : field_mismatch(value, "true, false or text", err);
}

static json_t *input_write(const struct field *field, const void *slot)
{
    return field_content.write(field, slot);
}

static json_t *input_describe(const struct field *field)
{
    (void)field;
    return json_pack("{s[ss]}", "type", "boolean", "string");
}

static const struct field_type field_input = {input_read, input_write, input_describe, NULL};
static const struct text_rule folder_rule = {.longest = 1024};
static const struct text_rule tag_rule = {.longest = 256};

static const struct field order_fields[] = {
    {FIELD(command, command_order, command), .required = true,
     .help = "A list is executed as it is; text goes to /bin/sh -c."},
    {FIELD(map, command_order, env), .rule = &variable_rule, .item = &argument_field, .max = 4096,
     .help = "Environment variables, over those of the sandbox."},
    {FIELD(text, command_order, workdir), .rule = &folder_rule,
     .help = "Where it starts. A relative path starts at the sandbox's workdir, or else at home."},
    {FIELD(text, command_order, user), .rule = &account_rule,
     .help = "Any account of the sandbox. By default, the sandbox's user."},
    {FIELD_AS("timeout", duration, command_order, timeout_ms), .max = 366 * DAY_MS, .sparse = true,
     .help = "Wall time until it is killed, with all that it started. By default there is none."},
    {FIELD_AS("stdin", input, command_order, input),
     .help = "All that it reads, or true to keep its input open."},
    {FIELD(optional, command_order, terminal), .table = &terminal_table,
     .help = "Run it on a terminal of this size, in place of pipes."},
    {FIELD(text, command_order, tag), .rule = &tag_rule, .help = "Text to know it by."},
    {0},
};
const struct table command_order_table = {order_fields, sizeof(struct command_order), NULL};

/* 0 if there is none. */
static int find_signal(const char *name)
{
    const char *bare = g_ascii_strncasecmp(name, "SIG", 3) == 0 ? name + 3 : name;
    for (int signal = 1; signal < NSIG; signal++) {
        if (sigabbrev_np(signal) && g_ascii_strcasecmp(bare, sigabbrev_np(signal)) == 0) {
            return signal;
        }
    }
    return 0;
}

static bool signal_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                        struct error *err)
{
    (void)field, (void)typing;
    json_int_t signal =
        json_is_string(value) ? find_signal(json_string_value(value)) : json_integer_value(value);
    *(int *)slot = (int)signal;
    return (signal >= 1 && signal < NSIG) ||
           error_set(err, ERROR_INVALID, "must be a signal's name, as \"TERM\", or its number");
}

static json_t *signal_write(const struct field *field, const void *slot)
{
    (void)field;
    return json_integer(*(const int *)slot);
}

static json_t *signal_describe(const struct field *field)
{
    (void)field;
    return json_pack("{s[ss]}", "type", "string", "integer");
}

static const struct field_type field_signal = {signal_read, signal_write, signal_describe, NULL};

static const struct field signal_fields[] = {
    {FIELD(signal, signal_order, signal), .required = true, .help = "A name or a number."},
    {0},
};
const struct table signal_order_table = {signal_fields, sizeof(struct signal_order), NULL};
