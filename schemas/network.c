#include "schemas/network.h"

#include "lib/net/destination.h"

static bool destination_read(const struct field *field, json_t *value, enum typing typing,
                             void *slot, struct error *err)
{
    return field_text.read(field, value, typing, slot, err) &&
           destination_parse(json_string_value(value), &(struct destination){0}, err);
}

static json_t *destination_write(const struct field *field, const void *slot)
{
    return field_text.write(field, slot);
}

static json_t *destination_describe(const struct field *field)
{
    return field_text.describe(field);
}

static const struct field_type field_destination = {destination_read, destination_write,
                                                    destination_describe, NULL};
const struct field destination_field = {.type = &field_destination};

static const struct field mode_field = {.type = &field_choice,
                                        .choices = (const char *const[]){"none", "internet", NULL},
                                        .required = true};

static const struct field listed_fields[] = {
    {FIELD(list, network, allow), .item = &destination_field, .max = DESTINATIONS_MAX,
     .required = true, .help = "Host names and ranges, each with a port or without."},
    {0},
};
static const struct table listed_table = {listed_fields, sizeof(struct network), NULL};

static bool network_read(const struct field *field, json_t *value, enum typing typing, void *slot,
                         struct error *err)
{
    (void)field;
    struct network *network = slot;
    if (json_is_string(value)) {
        return field_choice.read(&mode_field, value, typing, &network->mode, err);
    }
    network->mode = NETWORK_LISTED;
    return json_is_object(value) ? table_read(&listed_table, value, typing, network, err)
                                 : field_mismatch(value, "none, internet or {allow: [...]}", err);
}

static json_t *network_write(const struct field *field, const void *slot)
{
    (void)field;
    const struct network *network = slot;
    return network->mode == NETWORK_LISTED ? table_write(&listed_table, network, json_object())
                                           : field_choice.write(&mode_field, &network->mode);
}

static json_t *network_describe(const struct field *field)
{
    return json_pack("{s[oo] ss}", "anyOf", field_choice.describe(&mode_field),
                     table_describe(&listed_table), "default", mode_field.choices[field->fallback]);
}

static void network_reset(const struct field *field, void *slot)
{
    ((struct network *)slot)->mode = (enum network_mode)field->fallback;
}

const struct field_type field_network = {network_read, network_write, network_describe,
                                         network_reset};

static bool list_covers(const json_t *list, const char *text)
{
    struct destination inner;
    struct destination outer;
    struct error was_checked;
    destination_parse(text, &inner, &was_checked);
    for (size_t i = 0; i < json_array_size(list); i++) {
        destination_parse(json_string_value(json_array_get(list, i)), &outer, &was_checked);
        if (destination_covers(&outer, &inner)) {
            return true;
        }
    }
    return false;
}

bool network_check_within(const struct network *wanted, const struct network *widest,
                          struct error *err)
{
    if (wanted->mode == NETWORK_NONE || widest->mode == NETWORK_INTERNET) {
        return true;
    }
    if (widest->mode == NETWORK_NONE) {
        return error_set(err, ERROR_FORBIDDEN, "the project's `network` is none");
    }
    if (wanted->mode == NETWORK_INTERNET) {
        return error_set(err, ERROR_FORBIDDEN,
                         "the project's `network` is a list; give {allow: [...]} within it");
    }
    for (size_t i = 0; i < json_array_size(wanted->allow); i++) {
        const char *text = json_string_value(json_array_get(wanted->allow, i));
        if (!list_covers(widest->allow, text)) {
            return error_set(err, ERROR_FORBIDDEN, "the project's `network` does not allow %s",
                             text);
        }
    }
    return true;
}
