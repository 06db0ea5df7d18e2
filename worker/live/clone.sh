#!/bin/sh
# Usage: clone.sh URL REF FOLDER DEPTH
# Runs in a live sandbox. All but URL may be empty. MAYFLY_GIT_TOKEN has the token, if any.
set -eu

url=$1 ref=$2 folder=$3 depth=${4:+--depth=$4}
if [ -z "$folder" ]; then
    folder=${url%/}
    folder=${folder##*/}
    folder=${folder%.git}
fi
export GIT_TERMINAL_PROMPT=0

# The token stays in the variables of these processes, and is offered to the URL's host alone. The
# empty helper shuts out those of the template, which could store it.
if [ -n "${MAYFLY_GIT_TOKEN:-}" ]; then
    host=${url#*://}
    host=${host%%/*}
    MAYFLY_GIT_USER=x-access-token
    case $MAYFLY_GIT_TOKEN in
    *:*) MAYFLY_GIT_USER=${MAYFLY_GIT_TOKEN%%:*} MAYFLY_GIT_TOKEN=${MAYFLY_GIT_TOKEN#*:} ;;
    esac
    # shellcheck disable=SC2016
    export MAYFLY_GIT_USER MAYFLY_GIT_TOKEN GIT_CONFIG_COUNT=2 \
        GIT_CONFIG_KEY_0=credential.helper GIT_CONFIG_VALUE_0='' \
        GIT_CONFIG_KEY_1="credential.${url%%://*}://$host.helper" \
        GIT_CONFIG_VALUE_1='!printf "username=%s\npassword=%s\n" "$MAYFLY_GIT_USER" "$MAYFLY_GIT_TOKEN"; :'
fi

# `git clone` takes a branch or a tag. A server hands any other out only by its whole name.
case $ref in
refs/*) kind=whole ;;
*[!0-9a-f]*) kind=name ;;
????????????????????????????????????????*) kind=whole ;;
???????*) kind=abbreviated ;;
*) kind=name ;;
esac

case $kind in
name)
    git clone --quiet ${depth:+"$depth"} ${ref:+"--branch=$ref"} -- "$url" "$folder"
    ;;
whole)
    git clone --quiet --no-checkout ${depth:+"$depth"} -- "$url" "$folder"
    git -C "$folder" fetch --quiet ${depth:+"$depth"} -- origin "$ref"
    git -C "$folder" checkout --quiet --detach FETCH_HEAD
    ;;
abbreviated)
    git clone --quiet --no-checkout -- "$url" "$folder"
    git -C "$folder" checkout --quiet "$ref" --
    ;;
esac
