# Waiting for children and for locks, in such a way that a signal or the time limit ends the wait.
#
# A child is awaited by its id, and never is a process substitution: bash 5.2 can lose the exit of
# one, and `wait` then blocks for as long as any other child lives.
# shellcheck disable=SC2034,SC2154 # variables are shared with the pipeline

signalled=0 child=''

now() {
    echo $((${EPOCHREALTIME//[!0-9]/} / 1000))
}

# The stages give up on a lock after the time $1, as `now` gives it, or never if that is empty.
# lib/base/lock.h says how.
limit_waits() {
    [[ -z ${KILN_WAITS:-} ]] || echo "$1" >"$KILN_WAITS/until" || true
}

gave_up() {
    [[ -e $KILN_WAITS/gave-up ]]
}

# From now on a signal sets `signalled` to its exit status, ends waits for locks, and goes to `child`.
catch_signals() {
    local signal
    for signal in HUP INT TERM; do
        # shellcheck disable=SC2064 # the signal's number is wanted now
        trap "signalled=$((128 + $(kill -l "$signal"))); limit_waits 0; kill \$child 2>/dev/null || true" "$signal"
    done
}

# Returns the status of the child $1. After a signal it has five seconds, and then all is ended.
await() {
    local result=0 last_chance
    wait "$1" || result=$?
    ((result > 128)) && kill -0 "$1" 2>/dev/null || return "$result"
    last_chance=$((SECONDS + 5))
    while kill -0 "$1" 2>/dev/null && ((SECONDS <= last_chance)); do
        sleep 0.02 || true
    done
    ((SECONDS <= last_chance)) || [[ -z ${work:-} ]] || { (end_descendants); } 2>/dev/null
    wait "$1" 2>/dev/null
}

# Awaits the job that has just been started, and passes signals on to it.
await_job() {
    local child=$!
    ((signalled == 0)) || kill "$child" 2>/dev/null || true
    await "$child"
}

run_child() {
    "$@" <&0 &
    await_job
}

# Runs a long command in such a way that a signal which is not caught ends the pipeline at once.
attend() {
    "$@" &
    wait $!
}

# Starts a command that ignores signals, so that it can save what was done. Its id is $!.
start_shielded() {
    (
        trap '' HUP INT TERM
        [[ -z ${pipe:-} ]] || exec {pipe}>&-
        "$@"
    ) <&0 &
}

# Sets `pipe` to a descriptor that writes to the FIFO $1, without waiting for a reader.
open_pipe() {
    local both
    # shellcheck disable=SC2094 # with both ends open, opening one does not block
    exec {both}<>"$1" {pipe}>"$1" {both}>&-
}

# Starts a shielded command that reads what is written to `pipe` until that is closed.
start_saver() {
    [[ -p $work/saving ]] || mkfifo "$work/saving"
    open_pipe "$work/saving"
    start_shielded "$@" <"$work/saving"
}

# Sends the signal $1 to this shell's jobs, and waits for them.
end_jobs() {
    local processes
    mapfile -t processes <<<"$(jobs -p)"
    [[ -n ${processes[0]} ]] || return 0
    kill -s "$1" "${processes[@]}" 2>/dev/null || true
    wait "${processes[@]}" 2>/dev/null || true
}
