# Bash completion for wiregraph. It reads the program's own help, so it cannot fall behind.
# shellcheck shell=bash

_wiregraph() {
    local current=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} words=
    if [ "$COMP_CWORD" = 1 ]; then
        words=$("$1" --help | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p')
    elif [[ $current == -* ]]; then
        words=$("$1" "$command" --help 2>/dev/null | sed -n 's/^  \(--[a-z-]*\).*/\1/p')
    elif [ "$command" = store ] && [ "$COMP_CWORD" = 2 ]; then
        words="verify backup restore"
    elif [ "$COMP_CWORD" = 2 ] && "$1" "$command" --help 2>/dev/null | grep -q '^Usage:.*ROUTE'; then
        # compgen expands its words, so only what a route can be is let through.
        words=$(timeout 2 "$1" catalog --json 2>/dev/null |
            sed -n 's/.*"route":"\([A-Za-z0-9_.-]*\)".*/\1/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _wiregraph wiregraph
