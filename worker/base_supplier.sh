#!/bin/sh
# Usage: base_supplier.sh RECIPE ARCHIVE
# Stays root for a worker that may need the base template. Given a line on stdin, it runs the text
# RECIPE, and prints ARCHIVE's SHA-256 and then its bytes. Given none, it exits.
set -eu

read -r _ || exit 0
sh -c "$1" base_template.sh "$2" </dev/null >&2
sha256sum <"$2" | head -c 64
cat "$2"
