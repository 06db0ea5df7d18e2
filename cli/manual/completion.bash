# shellcheck shell=bash
# Completes mayfly's command line in bash. Where mayfly offers nothing, bash offers files.

_mayfly() {
    mapfile -t COMPREPLY < <("${1/#\~/$HOME}" complete -- "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$2" \
        2>/dev/null | cut -f 1)
}

complete -o default -F _mayfly mayfly
