/* mayfly make-guest: runs the script of that name, which is installed beside this program. */
#include <unistd.h>

#include "cli/commands.h"

int command_make_guest(int argc, char **argv)
{
    struct syntax syntax = {"[DIR]",
                            "Fetch a kernel for the runtime microvm into DIR, by default "
                            "/var/lib/mayfly/guest. Needs root.",
                            .max_operands = 1, .is_local = true};
    if (!cli_parse(&syntax, &argc, argv)) {
        return EXIT_USAGE;
    }
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autofree char *folder = g_path_get_dirname(self);
    g_autofree char *script = g_build_filename(folder, argv[0], NULL);
    execv(script, argv);
    struct error err;
    error_record_errno(&err, "run %s", script);
    return cli_fail(&err);
}
