# Running the search so that a signal ends it at once, and loses no record.
# shellcheck disable=SC2034,SC2154 # variables are shared with search.bash and the pipeline

# A candidate that could not be measured is left out, so that a later call may propose it again.
save_measured() {
    kiln pool --having result --having error | tee -a "$here/history" | append_records
}

# Runs a command, and appends its records to the database as they come. The appending outlives a
# signal, so that nothing measured is lost.
record() {
    local pipe saver
    start_saver save_measured
    saver=$!
    # Only the command may hold the pipe open, or the saver would wait for us as we do for it.
    KILN_SKIPPED=$work/skipped "$@" 1>&"$pipe" {pipe}>&- &
    exec {pipe}>&-
    pipe=''
    wait $!
    wait "$saver"
}

# Times are judged against the best kernel's, so the store must have it.
restore_best_kernels() {
    local best
    for best in "$work"/[0-9]*/best; do
        [[ ! -s $best ]] || KILN_SKIPPED=$work/skipped attend kiln build "$best" >/dev/null
    done
}

# Runs the search in a subshell, which alone is ended by Ctrl-C or SIGTERM. Sets `status`.
supervise() {
    catch_signals
    (
        # A candidate that died of the terminal's signal would be recorded as a crash.
        trap '' HUP INT
        trap 'exit 1' TERM
        trap end_search EXIT
        ((signalled > 0)) || restore_best_kernels
        ((signalled > 0)) || "$@"
    ) &
    status=0
    await_job || status=1
    trap '' PIPE
    if ((signalled > 0)); then
        say "interrupted"
        status=$signalled
    elif gave_up && [[ -e $work/racing && ! -e $work/unsaved ]]; then
        # A race is left out whenever there is no time for it.
        status=0
    fi
}

end_search() {
    trap '' TERM
    [[ -z ${pipe:-} ]] || exec {pipe}>&-
    end_jobs TERM
}
