#include "lib/base/id.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/base/clock.h"
#include <string.h>

static const char digits[] = "0123456789abcdefghjkmnpqrstvwxyz";

struct id id_new_secret(void)
{
    unsigned char random[ID_LENGTH];
    if (getentropy(random, sizeof random) < 0) {
        abort();
    }
    struct id id = {""};
    for (int i = 0; i < ID_LENGTH; i++) {
        id.text[i] = digits[random[i] % 32];
    }
    return id;
}

struct id id_new(void)
{
    struct id id = id_new_secret();
    int64_t time_ms = clock_wall_ms();
    for (int i = ID_TIME_DIGITS - 1; i >= 0; i--, time_ms /= 32) {
        id.text[i] = digits[time_ms % 32];
    }
    return id;
}

bool id_has_form(const char *text, size_t size)
{
    bool has = size == ID_LENGTH && text[0] == '0';
    for (size_t i = 1; has && i < size; i++) {
        has = memchr(digits, text[i], sizeof digits - 1);
    }
    return has;
}
