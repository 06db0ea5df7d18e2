#include "lib/http/media_type.h"

#include <glib.h>
#include <string.h>

const char *media_type_of(const char *path)
{
    static const struct {
        const char *ending, *type;
    } known[] = {
        {".png", "image/png"},         {".jpg", "image/jpeg"},
        {".jpeg", "image/jpeg"},       {".gif", "image/gif"},
        {".webp", "image/webp"},       {".avif", "image/avif"},
        {".mp4", "video/mp4"},         {".webm", "video/webm"},
        {".mp3", "audio/mpeg"},        {".wav", "audio/wav"},
        {".ogg", "audio/ogg"},         {".m4a", "audio/mp4"},
        {".csv", "text/csv"},          {".txt", "text/plain; charset=utf-8"},
        {".json", "application/json"},
    };
    const char *ending = strrchr(path, '.') ?: "";
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
        if (g_ascii_strcasecmp(ending, known[i].ending) == 0) {
            return known[i].type;
        }
    }
    return "application/octet-stream";
}
