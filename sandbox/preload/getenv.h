/* What a waiting interpreter inherits after its control socket. standby.py has these numbers too.
 */
#pragma once

#define INTERPRETER_SCRIPT_FD 4
#define INTERPRETER_LIBRARY_FD 5
#define INTERPRETER_NOTES_FD 6

#define INTERPRETER_NOTES_BYTES ((size_t)1024 * 1024)
