/* The console: the files of web/, which are part of the program. */
#pragma once

struct console_file {
    const char *path; /* below web/ */
    const char *tag;  /* its ETag */
    const char *text;
};

/* Ends with a row that has no path. embed.sh writes it. */
extern const struct console_file console_files[];
