# The hosts of `kiln remote`: reading GNU parallel's sshlogins, and keeping track of which are out.
# A host is known by its index in `logins`. It is out if $work/out/HOST exists, and out for one task
# if $work/out/HOST.TASK does. The file $dropped says the same by login, for later calls.
# shellcheck disable=SC2154 # variables are shared with the pipeline

# Adds the logins of "[@GROUPS/][CPUS/]LOGIN,...". Two commas stand for one within a login. Groups
# and CPUs are of no use here, since every host gets one candidate at a time.
add_logins() {
    local parts login known text=${1//,,/$'\1'}
    IFS=, read -ra parts <<<"${text//\\,/$'\1'}"
    for login in "${parts[@]}"; do
        [[ ${login//$'\1'/,} =~ ^[[:space:]]*(@[^/]*/?)?([0-9]+/)?(.*[^[:space:]])? ]]
        login=${BASH_REMATCH[3]//$'\t'/ }
        [[ $login != -* ]] || die "'$login' is not a login, which is [ssh OPTION...] [USER@]HOST"
        for known in '' "${logins[@]}"; do
            [[ $known != "$login" ]] || continue 2
        done
        logins+=("$login")
    done
}

read_hosts() {
    local file=$1 entry
    [[ $file != .. ]] || file=${PARALLEL_HOME:-$HOME/.parallel}/sshloginfile
    copy_text "$file" "$work/hosts"
    while read -r _ entry; do
        add_logins "$entry"
    done < <(list_entries "$work/hosts")
}

recall_dropped() {
    local login task host
    refuse_pipes "$dropped"
    { : >>"$dropped"; } 2>/dev/null || die "cannot write $dropped"
    while IFS=$'\t' read -r login task; do
        for host in "${!logins[@]}"; do
            [[ ${logins[host]} != "$login" ]] || : >"$work/out/$host${task:+.${task//\//}}"
        done
    done <"$dropped"
}

# HOST [TASK]
is_out() {
    [[ -e $work/out/$1 || -e $work/out/$1.${2:-} ]]
}

# HOST REASON [TASK]
drop_host() {
    ! is_out "$1" "${3:-}" || return 0
    printf '%s\t%s\n' "${logins[$1]}" "${3:-}" >>"$dropped"
    say "${logins[$1]} is left out${3:+ of task ${3:0:8}}: $2"
    : >"$work/out/$1${3:+.$3}"
}

# Prints its arguments as words for sh, and for any login shell on the way there.
quote_words() {
    local word
    for word; do
        printf "'%s' " "${word//\'/\'\\\'\'}"
    done
}

# A non-interactive ssh has a bare PATH, so the likely places are added. The last is this kiln's own
# folder, for hosts that share its file system.
runner_command() {
    if [[ -n $runner ]]; then
        printf '%s ' "$runner"
    else
        # shellcheck disable=SC2016 # the host expands these
        quote_words sh -c 'PATH=$PATH:$HOME:$HOME/bin:$HOME/.local/bin
            if command -v kiln-run >/dev/null; then exec kiln-run "$@"; fi
            if command -v kiln >/dev/null; then exec kiln run "$@"; fi
            if test -x "$0"; then exec "$0" "$@"; fi
            echo "it has no kiln-run on its PATH or in its home folder; see --runner" >&2; exit 127' \
            "$exec_path/kiln-run" | tr '\n' ';'
    fi
    quote_words "$@"
}

# HOST ARGUMENT...: becomes `kiln run` there. As in GNU parallel, a login is shell text that ends
# with the host, and ":" is this machine.
exec_runner() {
    local login=${logins[$1]} command destination port=()
    [[ $login != : ]] || exec "$exec_path/kiln-run" "${@:2}"
    destination=${login##* }
    [[ $login == *' '* ]] && login=${login% *} || login=${PARALLEL_SSH:-ssh}
    if [[ $destination =~ ^([^:]+):([0-9]+)$ ]]; then
        destination=${BASH_REMATCH[1]} port=(-p "${BASH_REMATCH[2]}")
    fi
    eval "command=($login)"
    # Nobody could answer a prompt, and a terminal would mangle the records.
    [[ ${command[0]##*/} != ssh ]] || command+=(-T -o BatchMode=yes)
    exec env "${command[@]}" "${port[@]}" "$destination" -- "$(runner_command "${@:2}")"
}
