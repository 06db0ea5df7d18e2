#pragma once

/* Defines `name` as the text of a file, given by its path from the repository's root. */
#define EMBED_TEXT(name, path)                                                  \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n" \
            ".popsection");                                                     \
    extern const char name[] /* NOLINT(bugprone-macro-parentheses): a declarator */

/* The same for any bytes, which end at `name`_end. */
#define EMBED_BYTES(name, path)                                                        \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n" #name "_end:\n" \
            ".popsection");                                                            \
    extern const char name[], name##_end[] /* NOLINT(bugprone-macro-parentheses): declarators */
