# One host's part in `kiln remote`, over one connection to `kiln run --serve` there.
# usage: bash relay.bash describe|measure|race HOST, with the pipeline's KILN_WORKSPACE
#
# The far end answers each record with one line: the record measured, or {"refusal": REASON}. It
# does not answer {"preamble": RECORD}, and writes empty lines to show that it lives.
# The files in $work are described in `remote`. The name of each finished item goes to stdout.
# shellcheck disable=SC2154 # the settings come from the pipeline
set -euo pipefail
shopt -s nullglob
work=$KILN_WORKSPACE mode=$1 host=$2
# shellcheck disable=SC1091
source "$work/settings"
source "$exec_path/messages.bash"
source "$exec_path/hosts.bash"
source "$exec_path/waiting.bash"

# What the host has been sent, and when each item was first seen in another host's hands.
declare -A sent=() taken_at=()
link='' claim='' unfinished='' awaited='' awaited_since=0
overdue=$((6 * (10#0${patience%.*} > 0 ? 10#0${patience%.*} : 1)))

connect() {
    sent=()
    rm -f "$work/links/$mode.$host".{to,from}
    mkfifo "$work/links/$mode.$host".{to,from}
    : >"$work/links/$host.log"
    exec {remarks}<"$work/links/$host.log"
    exec_runner "$host" "$@" <"$work/links/$mode.$host.to" >"$work/links/$mode.$host.from" \
        2>"$work/links/$host.log" &
    link=$!
    exec {to_host}>"$work/links/$mode.$host.to" {from_host}<"$work/links/$mode.$host.from"
}

# The far end stops when its connection does, even in the middle of a candidate.
hang_up() {
    end_jobs KILL
    link=''
}

# After `read` has failed with status $1. The host's candidate goes back to the others.
give_up() {
    local reason="it has been silent for $patience s"
    if (($1 <= 128)); then
        # ssh may close its output before it says why.
        timeout 1 tail --pid="$link" -s 0.02 -f /dev/null || true
        reason=$(tr -d '\r' <"$work/links/$host.log" | grep -v "^Try '\|^$" | tail -n 1) || true
    fi
    [[ -e $work/ending ]] || drop_host "$host" "${reason:-the connection was lost}"
    [[ -z $claim ]] || rm "$claim"
    exit 0
}

# Shows the warnings of the host's `kiln run`, and that it waits for its lock: each once, however
# many rounds there are. A baseline shows that the task has been run, and warned of, before.
pass_on_remarks() {
    local line
    while IFS= read -r -u "$remarks" line; do
        line=$unfinished$line unfinished=''
        case $line in
        'kiln run: waiting for '*) awaited=${line#*waiting for } awaited_since=$SECONDS ;;
        'kiln run: warning: '*) [[ -z $baseline ]] || continue ;;
        *) continue ;;
        esac
        ! mkdir "$KILN_WAITS/said.$(cksum <<<"$line")" 2>/dev/null || printf '%s (on %s)\n' "$line" "${logins[host]}" >&2
    done
    unfinished+=$line
}

# The host does not know the pipeline's time limit, so that is kept here.
check_wait() {
    local until
    [[ $awaited == *'is stopped' || (-n $awaited && $SECONDS -ge $((awaited_since + 2))) ]] || return 0
    read -r until 2>/dev/null <"$KILN_WAITS/until" && [[ -n $until ]] && (($(now) >= until)) || return 0
    echo "$awaited, on ${logins[host]}" >"$KILN_WAITS/gave-up"
    drop_host "$host" "no time is left to get its lock"
    [[ -z $claim ]] || rm "$claim"
    exit 0
}

# Sets `answer` to the next line that is JSON, since a login script may print others. It is empty if
# another host finishes the item $1 first.
receive() {
    answer=''
    while [[ $answer != '{'* && -e ${1:-$work} ]]; do
        check_wait
        IFS= read -r -t "$patience" -u "$from_host" answer || give_up $?
        pass_on_remarks
    done
    awaited=''
    [[ $answer == '{'* ]] || answer=''
}

await_heartbeat() {
    answer=none
    while [[ -n $answer ]]; do
        IFS= read -r -t "$patience" -u "$from_host" answer || give_up $?
    done
}

# Waits a moment, and notices a lost connection meanwhile.
idle() {
    if [[ -z $link ]]; then
        sleep 0.05
    else
        read -r -t 0.05 -u "$from_host" _ || (($? > 128)) || give_up 1
    fi
}

# Adds the item $1 to `outgoing`, after whatever the host has yet to hear of its task.
add_item() {
    local file
    for file in "$work"/{inputs,baselines}/"${1##*.}"; do
        [[ -e $file && -z ${sent[$file]:-} ]] || continue
        sent[$file]=1 outgoing+=("$file")
    done
    outgoing+=("$1")
}

# In the background, since a frozen host would block the writing.
send() {
    cat "${outgoing[@]}" 1>&"$to_host" 2>/dev/null &
}

# Sets `refusal` to the reason, if the answer $1 is one. Few answers start so, and need a jq.
read_refusal() {
    [[ $1 == '{"refusal":'* ]] && refusal=$(jq -er 'select(has("task") | not).refusal' <<<"$1")
}

# Whether the answer $1 says that a candidate lacks memory, which for `tune` is no fault of the host.
is_skipped() {
    [[ -n ${KILN_SKIPPED:-} ]] && read_refusal "$1" || return
    [[ $refusal == *'out of memory, of which this process may use'* ]] || return
    ! mkdir "$KILN_SKIPPED" 2>/dev/null || say "${logins[host]}: $refusal; such candidates are skipped"
}

# ITEM ANSWER. Succeeds if the answer is a refusal that rules the host out for the item's task.
is_refused() {
    ! is_skipped "$2" && read_refusal "$2" && drop_host "$host" "$refusal" "${1##*.}"
}

# ITEM ANSWER. Of two hosts that have the item, only one can remove it.
finish() {
    rm "$1" 2>/dev/null || return 0
    is_skipped "$2" && return
    printf '[%d,%s]\n' "$host" "$2" >"$work/finished/${1##*/}"
    echo "${1##*/}"
}

# Hosts differ in speed, so each gives its times on the scale of a baseline. Until a task has one,
# only the first host takes its candidates, and the first time that it finds becomes the baseline.
may_measure() {
    local other
    [[ -n $scaled && ! -e $work/baselines/$1 ]] || return 0
    for ((other = 0; other < host; other++)); do
        is_out "$other" "$1" || return 1
    done
}

# ITEM ANSWER
offer_baseline() {
    local baseline=$work/baselines/${1##*.}
    [[ -n $scaled && ! -e $baseline ]] || return 0
    jq -acs '.[0] + {result: .[1].result} | select(.result.seconds) | del(.error) | {preamble: .}' \
        "$1" - <<<"$2" >"$baseline.$host" 2>/dev/null || return 0
    [[ ! -s $baseline.$host ]] || mv "$baseline.$host" "$baseline"
}

# Creating the claim $1 fails if another host has it. A finished item keeps its claim.
make_claim() {
    local - file=$work/claims/$1
    set -o noclobber
    { true >"$file"; } 2>/dev/null && claim=$file
}

# A host may send heartbeats and still be stuck, as behind a lock that is never freed. So an item
# that is long overdue is tried on a second host.
take_item() {
    local item=${1##*/}
    if [[ ! -e $work/claims/$item ]]; then
        unset "taken_at[$item]"
        may_measure "${item##*.}" && make_claim "$item"
    else
        : "${taken_at[$item]:=$SECONDS}"
        ((SECONDS - ${taken_at[$item]} > overdue)) && [[ -e $1 ]] && make_claim "$item.second"
    fi
}

measure_item() {
    local outgoing=()
    add_item "$1"
    send
    receive "$1"
    if [[ -z $answer && $claim != *.second ]]; then
        drop_host "$host" "it is stuck on a candidate that another host has since measured"
        exit 0
    elif [[ -z $answer ]]; then
        hang_up
    elif is_refused "$1" "$answer"; then
        rm "$claim"
    else
        offer_baseline "$1" "$answer"
        finish "$1" "$answer"
    fi
    claim=''
}

# Stays until the others have finished too, in case one of them fails.
measure() {
    local item complete waiting
    while :; do
        [[ -e $work/complete ]] && complete=1 || complete=0
        waiting=0
        for item in "$work"/pending/*; do
            ! is_out "$host" "${item##*.}" || continue
            waiting=1
            [[ -n $link ]] || { connect --serve "${run_flags[@]}" && await_heartbeat; }
            if take_item "$item"; then measure_item "$item"; fi
        done
        ((waiting || !complete)) || break
        idle
    done
}

# The earlier times are on the first host's scale. Raced on a far slower one, the finalists would
# rank behind the candidates that they beat, so they are brought to that scale.
# shellcheck disable=SC2016 # this is jq
rescale='[inputs] as $raced
    | [$raced, $earlier] | transpose | map(select(all(.result.seconds)))
    | (group_by(.[0].task.id) | map({key: .[0][0].task.id,
        value: (map(.[0].result.seconds / .[1].result.seconds) | sort | .[(length - 1) / 2 | floor])})
        | from_entries) as $slowdowns
    | $raced[] | ($slowdowns[.task.id // ""] // 1) as $slowdown
    | if $host > 0 and $slowdown > 1.5 and .result.seconds
      then (.result.seconds, .result.samples[]) /= $slowdown else . end'

# A task's race counts only if it is complete.
race() {
    local item index items=() outgoing=() answers=()
    for item in "$work"/pending/*; do
        is_out "$host" "${item##*.}" || { items+=("$item") && add_item "$item"; }
    done
    ((${#items[@]} > 0)) || return 0
    connect --serve "${run_flags[@]}"
    send
    exec {to_host}>&-
    for item in "${items[@]}"; do
        receive
        is_refused "$item" "$answer" || true
        echo "$answer"
    done >"$work/raced"
    cat "${items[@]}" >"$work/earlier"
    jq -acn --argjson host "$host" --slurpfile earlier "$work/earlier" "$rescale" "$work/raced" >"$work/scaled"
    mapfile -t answers <"$work/scaled"
    for index in "${!items[@]}"; do
        is_out "$host" "${items[index]##*.}" || finish "${items[index]}" "${answers[index]}"
    done
}

describe() {
    connect --describe
    receive
    echo "$answer" >"$work/targets/$(printf %06d "$host")"
}

trap hang_up EXIT
is_out "$host" || "$mode"
