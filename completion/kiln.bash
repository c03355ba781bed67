# Bash completion for kiln. Commands and options are read from --help, so a user's own are found too.
# shellcheck shell=bash

_kiln_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$1" -- "$current")
}

# -f for files, or -d for folders.
_kiln_offer_paths() {
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen "$1" -- "${current//\\ / }")
}

_kiln_commands() {
    "$kiln" --help 2>/dev/null | sed -n '/^commands:/,/^$/s/^  \([^ ]*\).*/\1/p'
}

_kiln_topics() {
    "$kiln" --help 2>/dev/null | sed -n '/^topics:/,/^$/s/^  //p' | tr -d ,
}

# The params and sizes of the workloads on the line, as NAME=.
_kiln_parameters() {
    local word
    for word in "${COMP_WORDS[@]:2}"; do
        word=${word//\\ / }
        [[ $word != *.kiln || ! -f $word ]] ||
            sed -nE 's/#.*//; /^ *(param|size) /p' -- "$word" |
            grep -oE '[A-Za-z_][A-Za-z_0-9]* *<?=( |[^=])' | sed -E 's/ *<?=.*/=/'
    done
}

# By what the help calls the value.
_kiln_offer_value() {
    case $1 in
    NAME=VALUE)
        compopt -o nospace 2>/dev/null
        _kiln_offer "$(_kiln_parameters)"
        ;;
    DIR) _kiln_offer_paths -d ;;
    N | S | K | I | ID | PASS) ;;
    *) _kiln_offer_paths -f ;;
    esac
}

_kiln() {
    local kiln=${1/#\~\//$HOME/} current=$2 previous=$3 labels value
    COMPREPLY=()
    if ((COMP_CWORD == 1)); then
        _kiln_offer "$(_kiln_commands) help --help --version --exec-path"
        return
    fi
    if [[ ${COMP_WORDS[1]} == help ]]; then
        ((COMP_CWORD > 2)) || _kiln_offer "$(_kiln_commands) $(_kiln_topics)"
        return
    fi
    # Bash splits --db=F at the sign.
    [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $current != = ]] || current=''
    labels=$("$kiln" help "${COMP_WORDS[1]}" 2>/dev/null </dev/null |
        sed -nE 's/^  (-h, )?(-[^ ]+( [^ ]+)?).*/\2/p')
    value=$(awk -v option="$previous" '$1 == option { print $2 }' <<<"$labels")
    if [[ -n $value ]]; then
        _kiln_offer_value "$value"
    elif [[ $current == -* ]]; then
        _kiln_offer "$(cut -d ' ' -f 1 <<<"$labels")"
    else
        _kiln_offer_paths -f
    fi
}

complete -F _kiln kiln
