# A search's progress, and the file of --log. If that is a pipe, no reader can hold up the search, by
# staying away or leaving.
# shellcheck disable=SC2034,SC2154 # variables are shared with search.bash and the pipeline

# It is held open to the end, or a pipe's reader would stop after the first note. And it is named by
# its descriptor, since /dev/stdout is another file in each stage.
open_log() {
    local pipe
    if [[ -p $log ]]; then
        [[ -r $log && -w $log ]] && open_pipe "$log"
    else
        { true >>"$log"; } 2>/dev/null && exec {pipe}>>"$log"
    fi || die "cannot write the log $log"
    [[ ! -f $log || ! $log -ef $db ]] || die "--log and --db name the same file"
    log=/dev/fd/$pipe
}

# Copies stdin to the pipe, unless that takes a second.
offer_to_reader() {
    timeout --foreground 1 tee -a -- "$log" &>/dev/null
}

# Once a pipe has not taken a note, the rest are kept until the end.
note() {
    if [[ ! -p $log ]]; then
        printf '%s\n' "$*" >>"$log"
    elif [[ -e $work/unread ]] || ! offer_to_reader <<<"$*"; then
        printf '%s\n' "$*" >>"$work/unread"
    fi
}

note_file() {
    [[ ! -s $1 ]] || note "$(<"$1")"
}

# Runs a command, and counts its milliseconds as $1: searching, building or measuring.
timed() {
    local start=${EPOCHREALTIME//[!0-9]/} took
    "${@:2}"
    took=$(((${EPOCHREALTIME//[!0-9]/} - start) / 1000))
    ((took >= 0)) || took=0 # the clock was set back
    echo "$1 $took" >>"$work/times"
    [[ $1 != searching ]] || search_time=$took
}

log_times() {
    note "$(LC_ALL=C awk -v all=$(($(now) - started)) '
        function part(name) { return sprintf("%s %.1f s (%.0f%%)", name, spent[name] / 1e3, 100 * spent[name] / all) }
        { spent[$1] += $2; counted += $2 }
        END { spent["other"] = all - counted
              printf "wall time %.1f s: %s, %s, %s, %s\n", all / 1e3,
                  part("building"), part("measuring"), part("searching"), part("other") }' "$work/times")"
}

# Tells what `plan end` has found.
report_round() {
    local title=${titles[turn]} best=${speed:+best $speed}
    if ((tried > 0)); then
        note "$title, round $round: $proposed proposed, $(lines built) built, $(lines unseen) new;" \
            "$elapsed s, $task_trials trials, ${best:=none works yet}"
        show_status "$elapsed${time_limit:+/$((time_limit / 1000))} s," \
            "$trials_done${trials:+/$trials} trials; $title: $best"
    fi
    case $fate in
    given-up) say "$title: given up after $max_errors errors in a row" ;;
    stopped-early) say "$title: stopped early, after $early_stopping trials without a gain" ;;
    exhausted) [[ -z $speed ]] || say "$title: the space is exhausted: no new candidate is left" ;;
    esac
}

announce_race() {
    [[ ! -t 2 ]] || show_status "${titles[turn]}: the finalists race"
}

close_log() {
    [[ ! -e $work/unread ]] || offer_to_reader <"$work/unread" ||
        say "the log is incomplete, since nobody reads it"
}
