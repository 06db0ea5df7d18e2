#include "lib/base/nearest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

#define LONGEST_WORD 48

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many letters must be added, dropped, changed or swapped to turn `a` into `b`. */
static size_t count_edits(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t edits[LONGEST_WORD + 1][LONGEST_WORD + 1];
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                edits[i][j] = i + j;
                continue;
            }
            size_t least = MIN(edits[i - 1][j], edits[i][j - 1]) + 1;
            least = MIN(least, edits[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1])) {
                least = MIN(least, edits[i - 2][j - 2] + 1);
            }
            edits[i][j] = least;
        }
    }
    return edits[a_length][b_length];
}

void nearest_offer(struct nearest *nearest, const char *name)
{
    size_t typed = strnlen(nearest->word, LONGEST_WORD);
    size_t right = strnlen(name, LONGEST_WORD);
    size_t shorter = MIN(typed, right);
    size_t longer = MAX(typed, right);
    size_t distance = count_edits(nearest->word, typed, name, right);
    /* As "cmd" is of "command", and "env" of "environment". */
    bool abbreviation = shorter >= 3 && distance == longer - shorter && same(*nearest->word, *name);
    bool close = abbreviation || distance <= MAX(longer / 3, 1);
    if (close && (!nearest->best || distance < nearest->distance)) {
        nearest->best = name;
        nearest->distance = distance;
    }
}
