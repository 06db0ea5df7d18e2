#!/bin/sh
# Usage: ready.sh COMMAND
# Runs in a live sandbox, and tries the command until it succeeds: at first often, and then seldom.

tries=0
until /bin/sh -c "$1"; do
    tries=$((tries + 1))
    if [ "$tries" -lt 50 ]; then sleep 0.02; else sleep 0.25; fi
done
