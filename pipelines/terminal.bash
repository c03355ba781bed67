# Colour, and lines that are rewritten in place, are only for a terminal whose user wants them.
# shellcheck shell=bash

# Whether the file descriptor $1 may be sent escape sequences.
is_fancy_terminal() {
    [[ -t $1 && -z ${NO_COLOR:-} && ${TERM:-dumb} != dumb ]]
}

# COLOUR TEXT: writes the text to stdout, in red, yellow, green or bold.
paint() {
    local -A codes=([bold]=1 [red]=31 [green]=32 [yellow]=33)
    if is_fancy_terminal 1; then
        printf '\033[%sm%s\033[0m' "${codes[$1]}" "$2"
    else
        printf %s "$2"
    fi
}
