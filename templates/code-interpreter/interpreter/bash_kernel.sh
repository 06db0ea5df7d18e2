#!/bin/bash
# Usage: bash_kernel.sh CELLS EVENTS
# A context in bash. The arguments are descriptors: see kernel.py.

readonly _cells=$1 _events=$2
set --

# A cell is sourced, so this leaves it.
trap 'return 130 2>/dev/null' INT

while IFS= read -r -d '' -u "$_cells" _cell; do
    eval "$_cell"
    _status=$?
    if ((_status != 0)); then
        printf '{"type": "error", "name": "ExitStatus", "value": "%d", "traceback": ""}\n' \
            "$_status" >&"$_events"
    fi
    echo >&"$_events"
done
