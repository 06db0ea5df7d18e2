# Completes mayfly's command line in fish. Where mayfly offers nothing, fish offers files.

function __mayfly_offers
    set -l words (commandline --current-process --cut-at-cursor --tokenize)
    set -l start (commandline --current-token --cut-at-cursor)
    mayfly complete -- $words[2..] "$start" 2>/dev/null | string match --entire --regex .
end

complete --command mayfly --condition '__mayfly_offers >/dev/null' --no-files --arguments '(__mayfly_offers)'
