#include "cli/sandbox/viewer.h"

#include <unistd.h>

#include "cli/commands.h"
#include "cli/member.h"
#include "cli/terminal.h"
#include "lib/base/cleanup.h"
#include "lib/base/fd.h"

static bool write_output(const json_t *line, const char *stream, int fd, struct error *err)
{
    g_autoptr(GBytes) bytes = box_line_output(line, stream);
    return !bytes ||
           fd_write_all(fd, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), err) ||
           error_wrap(err, "%s", stream);
}

/* Not through stdio, whose flush would end the process on the spot if the reader had gone. */
static bool write_line(const json_t *line, struct error *err)
{
    AUTO_FREE char *json = json_dumps(line, JSON_COMPACT);
    g_autofree char *text = g_strconcat(json, "\n", NULL);
    return fd_write_all(STDOUT_FILENO, text, strlen(text), err);
}

bool viewer_take(void *context, json_t *line, struct error *err)
{
    struct viewer *viewer = context;
    json_t *command = json_object_get(line, "command");
    if (command) {
        json_decref(viewer->command);
        viewer->command = json_incref(command);
    }
    int64_t skipped = member_number(line, "skipped");
    viewer->skipped_bytes += skipped;
    if (skipped > 0 && !viewer->as_json) {
        cli_note("%s of output is left out here; it is no longer kept",
                 units_round_size(skipped).text);
    }
    viewer->cannot_write = viewer->as_json ? !write_line(line, err)
                                           : !write_output(line, "stdout", STDOUT_FILENO, err) ||
                                                 !write_output(line, "stderr", STDERR_FILENO, err);
    return !viewer->cannot_write;
}

void viewer_clear(struct viewer *viewer)
{
    json_decref(viewer->command);
}
