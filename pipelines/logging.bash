# The file of --log. If it is a pipe, no reader can hold up the search, by staying away or leaving.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # variables are shared with tuning.bash and the pipeline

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

close_log() {
    [[ ! -e $work/unread ]] || offer_to_reader <"$work/unread" ||
        say "the log is incomplete, since nobody reads it"
}
