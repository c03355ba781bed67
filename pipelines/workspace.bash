# A pipeline's temporary folder, $work, and the promise that neither it nor any process that the
# pipeline started outlives the pipeline, however that ends.
#
# Process groups cannot keep that promise: GNU parallel gives each job its own, and the pipeline's
# may be its caller's. So a descendant is known by what it inherits: a program by KILN_WORKSPACE in
# its environment, and a subshell by an open file.
# shellcheck disable=SC2154 # options.bash sets the name

source "${BASH_SOURCE[0]%/*}/waiting.bash"

# The pipelines that this one starts share its KILN_WAITS, and its KILN_RESCUE: a folder for what
# must outlive them all.
open_workspace() {
    work=$(mktemp -d -t "kiln-$name.XXXXXXXX") || die "set TMPDIR to a folder that you can write"
    trap close_workspace EXIT
    # In a session of its own, it survives SIGKILL to the whole group.
    # shellcheck disable=SC2016 # the watchdog's shell expands these
    setsid "$BASH" -c 'source "$1" && watch_over "$2" "$3"' kiln-watchdog \
        "${BASH_SOURCE[0]}" $$ "$work" </dev/null &>/dev/null &
    watchdog=$!
    disown
    exec {marker}>"$work/marker"
    export KILN_WAITS=${KILN_WAITS:-$work} KILN_RESCUE=${KILN_RESCUE:-${TMPDIR:-/tmp}}
    export TMPDIR=$work KILN_WORKSPACE=$work
}

close_workspace() {
    trap '' HUP INT TERM
    end_descendants
    rm -rf "$work"
    [[ -z ${watchdog:-} ]] || kill -KILL "$watchdog" 2>/dev/null || true
}

descendants() {
    {
        grep -lzxF "KILN_WORKSPACE=$work" /proc/[0-9]*/environ || true
        find /proc/[0-9]*/fd -maxdepth 1 -lname "*/${work##*/}/marker" || true
    } 2>/dev/null | cut -d / -f 3 | grep -vx $$
}

# Those that save records ignore SIGTERM, and have five seconds to finish.
end_descendants() {
    local processes last_chance=$((SECONDS + 5)) signal=TERM
    [[ -z ${marker:-} ]] || exec {marker}>&-
    unset KILN_WORKSPACE
    while mapfile -t processes < <(descendants) && ((${#processes[@]} > 0)); do
        ((SECONDS <= last_chance)) || signal=KILL
        kill -s "$signal" "${processes[@]}" 2>/dev/null || true
        # Not even SIGKILL ends a process that waits for a lost file server.
        ((SECONDS <= last_chance + 1)) || break
        sleep 0.02
    done
}

# PARENT FOLDER. It starts no process while it waits, since kernels are being timed.
watch_over() {
    local status never
    trap '' HUP INT TERM
    work=$2
    exec {never}<> <(:)
    while read -r status </proc/$$/stat && [[ ${status##*) } == ?" $1 "* ]]; do
        read -r -t 0.2 -u "$never"
    done
    end_descendants
    rm -rf "$work"
}
