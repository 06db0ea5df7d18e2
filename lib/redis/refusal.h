/* What an error reply means. Private to this folder. */
#pragma once

enum refusal_kind {
    REFUSAL_PASSING, /* a state that passes, such as LOADING or OOM */
    REFUSAL_LASTING, /* a fault in the command */
    REFUSAL_DENIED,  /* the password, or the user's rights */
    REFUSAL_DEMOTED, /* the server is not the master */
};

struct refusal {
    enum refusal_kind kind;
    char text[500]; /* with the remedy, and without the command's words */
};

struct refusal refusal_read(const char *reply);
