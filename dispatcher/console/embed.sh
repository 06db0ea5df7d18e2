#!/bin/sh
# Usage: embed.sh FILE...
# Prints the C that defines console_files[], from text files. Each is named by what follows "web/".
set -eu

echo '#include "dispatcher/console/console.h"'
echo '#include "lib/base/embed.h"'
sha256sum "$@" | awk '
    { printf "EMBED_TEXT(console_text_%d, \"%s\");\n", NR, $2 }
    { sub(".*/web/", "", $2) }
    { rows = rows sprintf("{\"%s\", \"\\\"%.32s\\\"\", console_text_%d},\n", $2, $1, NR) }
    END { print "const struct console_file console_files[] = {\n" rows "{0}};" }'
