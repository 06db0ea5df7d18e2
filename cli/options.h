/* Rows for a command's table of options. */
#pragma once

#include <glib.h>

/* Their slots are a gboolean, a char * and a GStrv. The caller frees the last two. */
#define OPTION_FLAG(name, letter, slot, help)                \
    {                                                        \
        name, letter, 0, G_OPTION_ARG_NONE, slot, help, NULL \
    }
#define OPTION_TEXT(name, letter, slot, value, help)              \
    {                                                             \
        name, letter, 0, G_OPTION_ARG_FILENAME, slot, help, value \
    }
#define OPTION_LIST(name, letter, slot, value, help)                    \
    {                                                                   \
        name, letter, 0, G_OPTION_ARG_FILENAME_ARRAY, slot, help, value \
    }

#define OPTION_JSON(slot) OPTION_FLAG("json", 0, slot, "Print JSON")
