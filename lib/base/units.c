#include "lib/base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Doubles hold every whole number up to here exactly. */
#define LARGEST_AMOUNT 9e15

struct unit {
    int64_t factor;
    const char *names[6]; /* the first is the one that is printed */
};

/* Largest first. The unit that has an empty name applies to a bare number. */
static const struct unit size_units[] = {
    {TIB, {"TiB", "t", "tb", "ti"}}, {GIB, {"GiB", "g", "gb", "gi"}},
    {MIB, {"MiB", "m", "mb", "mi"}}, {KIB, {"KiB", "k", "kb", "ki"}},
    {1, {"B", "bytes", ""}},         {0},
};

static const struct unit duration_units[] = {
    {DAY_MS, {"d", "day", "days"}},
    {HOUR_MS, {"h", "hr", "hour", "hours"}},
    {MINUTE_MS, {"m", "min", "mins", "minute", "minutes"}},
    {SECOND_MS, {"s", "sec", "secs", "second", "seconds", ""}},
    {1, {"ms"}},
    {0},
};

static int64_t find_factor(const struct unit *units, const char *name, size_t length)
{
    for (const struct unit *unit = units; unit->factor != 0; unit++) {
        for (size_t i = 0; i < sizeof unit->names / sizeof *unit->names && unit->names[i]; i++) {
            if (strlen(unit->names[i]) == length &&
                strncasecmp(unit->names[i], name, length) == 0) {
                return unit->factor;
            }
        }
    }
    return 0;
}

/* Reads a number and its unit, adds it to *total, and moves *text past it. */
static bool add_term(const char **text, const struct unit *units, bool first, double *total)
{
    char *end;
    double number = strtod(*text, &end);
    if (end == *text || end != *text + strspn(*text, "0123456789.")) {
        return false;
    }
    const char *name = end + strspn(end, " ");
    size_t length = 0;
    while (isalpha((unsigned char)name[length])) {
        length++;
    }
    int64_t factor = find_factor(units, name, length);
    *text = name + length + strspn(name + length, " ");
    *total += number * (double)factor;
    /* A bare number must stand alone: "1h30" and "1 000" could each mean two things. */
    bool alone = first && **text == '\0';
    return factor != 0 && (length > 0 || alone) && *total <= LARGEST_AMOUNT;
}

static bool parse(const char *text, const struct unit *units, int64_t *amount)
{
    double total = 0;
    text += strspn(text, " ");
    for (bool first = true; first || *text != '\0'; first = false) {
        if (!add_term(&text, units, first, &total)) {
            return false;
        }
    }
    *amount = (int64_t)(total + 0.4999);
    return true;
}

bool units_parse_size(const char *text, int64_t *bytes, struct error *err)
{
    return parse(text, size_units, bytes) ||
           error_set(err, ERROR_INVALID, "\"%.40s\" is not a size such as 512MiB or 2GiB", text);
}

bool units_parse_duration(const char *text, int64_t *ms, struct error *err)
{
    return parse(text, duration_units, ms) ||
           error_set(err, ERROR_INVALID, "\"%.40s\" is not a duration such as 30s or 10m", text);
}

static struct quantity format(int64_t amount, const struct unit *unit)
{
    while (unit->factor > 1 && (amount == 0 || amount % unit->factor != 0)) {
        unit++;
    }
    struct quantity out;
    snprintf(out.text, sizeof out.text, "%" PRId64 "%s", amount / unit->factor, unit->names[0]);
    return out;
}

struct quantity units_format_size(int64_t bytes)
{
    return format(bytes, size_units);
}

struct quantity units_format_duration(int64_t ms)
{
    return format(ms, duration_units);
}

struct quantity units_round_size(int64_t bytes)
{
    const struct unit *unit = size_units;
    while (unit->factor > 1 && bytes < unit->factor) {
        unit++;
    }
    struct quantity out;
    snprintf(out.text, sizeof out.text, "%.*f%s", bytes % unit->factor == 0 ? 0 : 1,
             (double)bytes / (double)unit->factor, unit->names[0]);
    return out;
}
