#include "cli/sandbox/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

void console_take(struct console *console)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&console->lock);
    if (console->is_given_back ||
        (!console->is_raw && tcgetattr(STDIN_FILENO, &console->usual) < 0)) {
        return;
    }
    struct termios raw = console->usual;
    cfmakeraw(&raw);
    /* Not TCSAFLUSH, which would drop what was typed ahead. */
    tcsetattr(STDIN_FILENO, TCSANOW, &raw);
    console->is_raw = true;
}

void console_give_back(struct console *console)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&console->lock);
    if (console->is_raw) {
        tcsetattr(STDIN_FILENO, TCSANOW, &console->usual);
    }
    console->is_raw = false;
    console->is_given_back = true;
}

json_t *console_size(void)
{
    struct winsize size = {0};
    if (ioctl(STDIN_FILENO, TIOCGWINSZ, &size) < 0) {
        ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
    }
    return json_pack("{si si}", "cols", size.ws_col ?: 80, "rows", size.ws_row ?: 24);
}
