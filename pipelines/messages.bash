# What a shell command tells its user, and the checks that end it early.
# shellcheck disable=SC2154 # options.bash sets the name

# A message that cannot be shown, since Ctrl-C also ended a `tee`, must not stop the export.
say() {
    clear_status || true
    printf 'kiln %s: %s\n' "$name" "$*" >&2 || true
}

die() {
    say "$@"
    exit 1
}

# For a file that is read back, or opened again and again.
refuse_pipes() {
    local file
    for file; do
        [[ ! -p $file ]] || die "$file is read as well as written, so it cannot be a pipe"
    done
}

require_jq_and_parallel() {
    command -v jq >/dev/null || die "jq is missing (Debian's package jq)"
    [[ $(parallel --version 2>&1) == *"GNU parallel"* ]] ||
        die "GNU parallel is missing (Debian's package parallel)"
}

# Whether the file descriptor $1 is a terminal whose user wants escape sequences.
is_fancy_terminal() {
    [[ -t $1 && -z ${NO_COLOR:-} && ${TERM:-dumb} != dumb ]]
}

# One line that a terminal rewrites in place.
show_status() {
    if is_fancy_terminal 2; then
        printf '\r\033[K\033[?7l%s\033[?7h' "$*" >&2
    else
        say "$*"
    fi
}

clear_status() {
    ! is_fancy_terminal 2 || printf '\r\033[K' >&2
}

# Makes the first line of another command's complaint $1 our own usage error.
adopt_usage_error() {
    local line=${1%%$'\n'*}
    usage_error "${line#*: }"
}

# The --kind of the times that `kiln run` gives with these options.
kind_of_times() {
    case " $* " in
    *' --emulate '*) echo emulated ;;
    *' --flush-cache '*) echo cold ;;
    *' --cold-constants '*) echo cold-constants ;;
    *) echo warm ;;
    esac
}

# Has `kiln run` check the options that will later be given to it.
check_run_options() {
    local complaint
    (($# == 0)) || complaint=$(kiln run "$@" --deadline 1 2>&1 </dev/null) || adopt_usage_error "$complaint"
}
