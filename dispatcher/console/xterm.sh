#!/bin/sh
# Usage: xterm.sh js|css FOLDER
# Prints the distribution's xterm.js, or its styles, as one file. Version 5 is one CommonJS module
# and version 3 is many, so each is wrapped for the require() in web/terminal/library.js.
set -eu

cd "$2"
if [ "$1" = css ]; then
    exec cat ./*/xterm.css
fi

echo "/* xterm.js: (c) its authors, under the MIT licence. */"
echo "const XTERM_MODULES = {"
find lib -name '*.js' ! -name '*.test.js' | LC_ALL=C sort | while read -r module; do
    echo "\"/${module%.js}\"(module, exports, require) {"
    sed '/^\/\/# sourceMappingURL=/d' "$module"
    printf '\n},\n'
done
echo "};"
