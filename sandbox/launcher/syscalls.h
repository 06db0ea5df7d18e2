/* The system calls that a sandbox may make with any arguments. */
#pragma once

/* Each string is a group of names, parted by spaces. Ends with NULL. */
extern const char *const allowed_syscalls[];
