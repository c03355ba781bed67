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

# Such as "3/60 s, 20 trials; matmul: best 912 us".
show_progress() {
    local seconds=$((($(now) - started) / 1000))
    local count=${trials_done:+, $trials_done${trials:+/$trials} trials}
    show_status "$((seconds > 0 ? seconds : 0))${time_limit:+/$((time_limit / 1000))} s$count; $subject: $*"
}

# A terminal always shows the phase. Elsewhere each would be a line, so only those before any trial are.
show_phase() {
    if is_fancy_terminal 2 || [[ -z ${trials_done:-} ]]; then
        show_progress "${speed:+best $speed; }$1"
    fi
}

warn_of_overrun() {
    [[ -n ${forced_time:-} && -z ${warned_of_overrun:-} ]] || return 0
    warned_of_overrun=1
    say "--time is too short: checking${out:+ and exporting} even one kernel for each task takes about $forced_time s"
}

# Runs a command, and counts its milliseconds as $1: searching, building or measuring.
timed() {
    local start=${EPOCHREALTIME//[!0-9]/} took
    [[ -e $work/racing ]] || show_phase "$1"
    "${@:2}"
    took=$(((${EPOCHREALTIME//[!0-9]/} - start) / 1000))
    ((took >= 0)) || took=0 # the clock was set back
    echo "$1 $took" >>"$work/times"
    [[ $1 != searching ]] || search_time=$took
    [[ $1 != building ]] || build_time=$took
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
        show_progress "$best"
    fi
    case $fate in
    given-up) say "$title: given up after $max_errors errors in a row" ;;
    stopped-early) say "$title: stopped early, after $early_stopping trials without a gain" ;;
    exhausted) [[ -z $speed ]] || say "$title: the space is exhausted: no new candidate is left" ;;
    esac
}

announce_race() {
    if ((task_count == 1)) || is_fancy_terminal 2; then
        show_status "${titles[turn]}: the finalists race"
    fi
}

close_log() {
    [[ ! -e $work/unread ]] || offer_to_reader <"$work/unread" ||
        say "the log is incomplete, since nobody reads it"
}
