# Running the search so that a signal ends it at once, and loses no record.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # variables are shared with tuning.bash and the pipeline

# Runs a command, and appends its records to the database as they come. The appending outlives a
# signal, so that nothing measured is lost. A candidate that could not be measured is left out, so
# that a later call may propose it again.
record() {
    local pipe appender
    exec {pipe}> >(
        trap '' INT TERM HUP
        { grep --line-buffered -E '"(result|error)" *:' || (($? == 1)); } |
            tee -a "$here/history" | kiln append -- "$db"
    )
    appender=$!
    # Only the command may hold the pipe open, or the appender would wait for us as we do for it.
    "$@" >&"$pipe" &
    exec {pipe}>&-
    pipe=''
    wait $!
    wait "$appender"
}

# Runs the search in a subshell, which alone is ended by Ctrl-C or SIGTERM. Sets `status`.
supervise() {
    local searcher='' signalled=0 signal
    for signal in HUP INT TERM; do
        # shellcheck disable=SC2064 # the signal's number is wanted now
        trap "signalled=$((128 + $(kill -l "$signal"))); kill \$searcher 2>/dev/null || true" "$signal"
    done
    (
        # A candidate that died of the terminal's signal would be recorded as a crash.
        trap '' HUP INT
        trap 'exit 1' TERM
        trap end_children EXIT
        ((signalled > 0)) || "$@"
    ) &
    searcher=$!
    status=0
    wait "$searcher" || status=1
    trap '' HUP INT PIPE TERM
    wait
    if ((signalled > 0)); then
        say "interrupted"
        status=$signalled
    fi
}

end_children() {
    trap '' TERM
    kill %% 2>/dev/null || true
    [[ -z ${pipe:-} ]] || exec {pipe}>&-
    wait
    [[ -z ${appender:-} ]] || wait "$appender" 2>/dev/null || true
}
