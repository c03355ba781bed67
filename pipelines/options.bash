# A shell command's options, described once for parsing and for --help. The help is laid out as
# lib/base/options.c lays it out, since man pages and completion are made from it.
#
#   describe_command '[FILE...]' 'What it does, in a sentence. Then more.' 'kiln NAME an example'
#   option count jobs '--jobs N' 'compile N candidates at a time'
#   option flag dry --dry 'use fake times'
#   borrow_options task task_flags -D --target
#   parse_options "$@"        # sets the variables, and the array `operands`
#
# A variable keeps the value that it had as its default. By kind of option, it gets:
#   flag    1
#   text    the value, which may not be empty
#   count   a whole number, 0 or more
#   number  a decimal number above 0
#   list    one more value: it is an array
#   pass    the option and its value, if it has one, to give to another command: it is an array

name=${0##*/}
name=${name#kiln-}
option_names=()
declare -gA option_kind=() option_variable=() option_label=() option_help=()

usage_error() {
    printf "kiln %s: %s\nTry 'kiln %s --help'.\n" "$name" "$*" "$name" >&2
    exit 2
}

# OPERANDS SUMMARY EXAMPLE
describe_command() {
    command_operands=$1 command_summary=$2 command_example=$3
}

# KIND VARIABLE LABEL HELP. Describing an option again replaces it.
option() {
    local key=${3%% *}
    [[ -n ${option_kind[$key]:-} ]] || option_names+=("$key")
    option_kind[$key]=$1 option_variable[$key]=$2 option_label[$key]=$3 option_help[$key]=$4
    if [[ $1 == list || $1 == pass ]]; then
        declare -p "$2" &>/dev/null || declare -ga "$2=()"
    else
        printf -v "$2" %s "${!2:-}"
    fi
}

# COMMAND ARRAY OPTION...: takes these options of `kiln COMMAND`, and collects them in ARRAY.
borrow_options() {
    local line row='^  ((-[^ ]+)( [^ ]+)*)  +(.*)$'
    while IFS= read -r line; do
        if [[ $line =~ $row && " ${*:3} " == *" ${BASH_REMATCH[2]} "* ]]; then
            option pass "$2" "${BASH_REMATCH[1]}" "${BASH_REMATCH[4]}"
        fi
    done < <(kiln "$1" --help)
}

print_help() {
    local key width=10
    printf 'usage: kiln %s [OPTION...] %s\n\n%s\n\n' "$name" "$command_operands" "$command_summary"
    for key in "${option_names[@]}"; do
        ((${#option_label[$key]} <= width)) || width=${#option_label[$key]}
    done
    for key in "${option_names[@]}"; do
        printf '  %-*s  %s\n' "$width" "${option_label[$key]}" "${option_help[$key]}"
    done
    printf '  %-*s  %s\n' "$width" '-h, --help' 'print this help' "$width" --version 'print the version'
    printf '\nexample:\n  %s\n' "$command_example"
}

# Sets `found_option` to the option that $1 names, or is the only one to abbreviate.
find_option() {
    local key meant matches=() known=("${option_names[@]}" -h --help --version)
    for key in "${known[@]}"; do
        found_option=$key
        [[ $key != "$1" ]] || return 0
        [[ $1 != --?* || $key != "$1"* ]] || matches+=("$key")
    done
    found_option=${matches[0]:-}
    ((${#matches[@]} != 1)) || return 0
    ((${#matches[@]} == 0)) || usage_error "'$1' may be any of ${matches[*]}"
    meant=$(kiln --nearest "${2%%=*}" "${known[@]}") || usage_error "unknown option '${2%%=*}'"
    usage_error "unknown option '${2%%=*}'; did you mean '$meant'?"
}

takes_value() {
    [[ ${option_label[$1]:-} == *' '* ]]
}

# OPTION [VALUE]
set_option() {
    case $1 in
    -h | --help) print_help && exit ;;
    --version) exec kiln --version ;;
    esac
    local -n option_target=${option_variable[$1]}
    # shellcheck disable=SC2178,SC2179 # it is a string or an array, by the kind
    case ${option_kind[$1]} in
    flag) option_target=1 ;;
    text) option_target=$2 ;;
    count)
        [[ $2 =~ ^[0-9]{1,18}$ ]] || usage_error "$1 needs a whole number, 0 or more, not '$2'"
        option_target=$((10#$2))
        ;;
    number)
        [[ $2 =~ ^[0-9]*\.?[0-9]*$ && $2 == *[1-9]* ]] ||
            usage_error "$1 needs a number above 0, not '$2'"
        option_target=$2
        ;;
    list) option_target+=("$2") ;;
    pass) option_target+=("$@") ;;
    esac
}

# Options and operands may be mixed, and all that follows `--` is an operand.
parse_options() {
    local option_word found_option option_value
    operands=()
    while (($# > 0)); do
        option_word=$1 option_value=()
        shift
        case $option_word in
        --) operands+=("$@") && break ;;
        --*)
            find_option "${option_word%%=*}" "$option_word"
            [[ $option_word != *=* ]] || option_value=("${option_word#*=}")
            ;;
        -?*)
            find_option "${option_word:0:2}" "$option_word"
            [[ -z ${option_word:2} ]] || option_value=("${option_word:2}")
            ;;
        *) operands+=("$option_word") && continue ;;
        esac
        if ! takes_value "$found_option"; then
            ((${#option_value[@]} == 0)) || usage_error "$found_option takes no value"
        else
            ((${#option_value[@]} > 0 || $# == 0)) || { option_value=("$1") && shift; }
            [[ -n ${option_value[0]:-} ]] || usage_error "$found_option needs a value"
        fi
        set_option "$found_option" "${option_value[@]}"
    done
}
