#include "worker/scope.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

static char *read_text(const char *path, size_t *size)
{
    char *text = NULL;
    return g_file_get_contents(path, &text, size, NULL) ? text : g_strdup("");
}

/* On v1, and on a hybrid host, there is no such list. */
static bool shares_v2_cgroup(void)
{
    g_autofree char *membership = read_text("/proc/self/cgroup", NULL);
    char *line = g_strrstr(membership, "0::/");
    g_autofree char *path = g_strconcat(
        "/sys/fs/cgroup", line ? g_strchomp(line + strlen("0::")) : "", "/cgroup.procs", NULL);
    g_autofree char *pids = read_text(path, NULL);
    return strchr(g_strchomp(pids), '\n') != NULL;
}

void scope_enter(void)
{
    if (geteuid() != 0 || access("/run/systemd/system", F_OK) != 0 || !shares_v2_cgroup()) {
        return;
    }
    size_t size = 0;
    g_autofree char *words = read_text("/proc/self/cmdline", &size);
    g_autofree char *program = g_file_read_link("/proc/self/exe", NULL);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, "systemd-run", "--quiet", "--scope", "--collect",
                            "--property=Delegate=yes", "--", program, NULL);
    for (size_t at = strlen(words) + 1; at < size; at += strlen(words + at) + 1) {
        g_strv_builder_add(builder, words + at);
    }
    g_auto(GStrv) argv = g_strv_builder_end(builder);
    /* If this fails, the launcher names the remedy. */
    execvp(argv[0], argv);
}
