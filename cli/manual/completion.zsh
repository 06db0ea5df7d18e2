#compdef mayfly

local -a offers
offers=(${(f)"$(${~words[1]} complete -- "${(@)words[2,CURRENT-1]}" "$PREFIX" 2>/dev/null)"})
offers=("${(@)offers/$'\t'/:}")
_describe mayfly offers || _files
