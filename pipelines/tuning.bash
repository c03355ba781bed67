# What a tuning pipeline needs besides its search: options, tasks, signals and the closing report.
# It sources budget.bash (the size of rounds), turns.bash (which task is next), picking.bash (a
# round's candidates) and transfer.bash (the database, and related tasks).
#
# $work is a temporary folder. In it each task has a folder, $here while it has the turn, with:
#   task      its record
#   history   what the database holds of it, and what this call has added
#   best      its best record so far, if there is one
#   tried     every candidate that this call has proposed
#   rejected  why candidates were rejected, while there is no best
#   related   records of the same operator at other shapes or targets; `examples` has the best
#   done      exists once it is to have no more rounds
# shellcheck shell=bash
# shellcheck disable=SC2034 # the pipeline reads what is set here

# shellcheck source=pipelines/budget.bash
source "${BASH_SOURCE[0]%/*}/budget.bash"
# shellcheck source=pipelines/turns.bash
source "${BASH_SOURCE[0]%/*}/turns.bash"
# shellcheck source=pipelines/picking.bash
source "${BASH_SOURCE[0]%/*}/picking.bash"
# shellcheck source=pipelines/transfer.bash
source "${BASH_SOURCE[0]%/*}/transfer.bash"

name=${0##*/}
name=${name#kiln-}

usage() {
    cat <<END
usage: kiln $name [OPTION...] WORKLOAD.kiln...
       kiln task ... | kiln $name [OPTION...]

Searches for each task's fastest kernel. Every trial is appended to the database, from which a
later call goes on. Ctrl-C ends the search, and the best so far is still exported.

  --time S            seconds for the whole call (60, unless --trials is given)
  --trials N          candidates to try, in all
  --seed S            seed of the search (0)
  --db F              the database (db.jsonl, unless -o is given: then none is kept)
  -o DIR              export each task's best kernel into DIR
  --search NAME       learned (the default), random, or grid: every point in order
  --template F        search this template, and not kiln's own sketches
  --layout MODE       when constants are laid out: none, run or create (the default)
  --early-stopping N  end a task after N trials without a gain
  --max-errors N      give a task up after N errors in a row (150)
  --log F             append each generation's summary, and how the time was spent, to F
  --jobs N            compile N candidates at a time (one for each core)
  --dry               use fake times, to test a pipeline
  -h, --help          print this help
  --version           print the version

These go to 'kiln task': -D, --target, --threads, --key, --input, --at, --name, --weight, --exact.

example:
  kiln $name matmul.kiln -D M=1024 --time 60 --db db.jsonl -o out/
END
}

# A message that cannot be shown, since Ctrl-C also ended a `tee`, must not stop the export.
say() {
    clear_status || true
    printf 'kiln %s: %s\n' "$name" "$*" >&2 || true
}

die() {
    say "$@"
    exit 1
}

usage_error() {
    printf "kiln %s: %s\nTry 'kiln %s --help'.\n" "$name" "$*" "$name" >&2
    exit 2
}

# One line that a terminal rewrites in place.
show_status() {
    if [[ -t 2 ]]; then
        printf '\r\033[K\033[?7l%s\033[?7h' "$*" >&2
    else
        say "$*"
    fi
}

clear_status() {
    [[ ! -t 2 ]] || printf '\r\033[K' >&2
}

note() {
    printf '%s\n' "$*" >>"$log"
}

lines() {
    wc -l <"$work/$1"
}

check_count() {
    [[ $2 =~ ^[0-9]{1,15}$ ]] || usage_error "$1 needs a whole number, 0 or more, not '$2'"
}

parse_arguments() {
    local parsed time='' long=time:,trials:,seed:,db:,template:,jobs:,dry,help,version
    long+=,search:,layout:,early-stopping:,max-errors:,log:
    long+=,target:,threads:,key:,input:,at:,name:,weight:,exact
    parsed=$(getopt -n "kiln $name" -o hD:o: -l "$long" -- "$@") || {
        echo "Try 'kiln $name --help'." >&2
        exit 2
    }
    eval "set -- $parsed"
    trials='' seed=0 db='' out='' kind=measured template=() dry=() task_flags=()
    search=learned layout=() early_stopping=0 max_errors=150 log=/dev/null
    jobs=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
    while [[ $1 != -- ]]; do
        case $1 in
        -h | --help) usage && exit ;;
        --version) exec kiln --version ;;
        --dry) dry=(--dry) kind=fake ;;
        --exact) task_flags+=("$1") ;;
        *)
            [[ -n $2 ]] || usage_error "$1 needs a value"
            case $1 in
            --time) time=$2 ;;
            --trials) check_count "$1" "$2" && trials=$((10#$2)) ;;
            --jobs) check_count "$1" "$2" && jobs=$((10#$2 > 0 ? 10#$2 : jobs)) ;;
            --seed) check_count "$1" "${2:0:15}" && seed=$2 ;;
            --early-stopping) check_count "$1" "$2" && early_stopping=$((10#$2)) ;;
            --max-errors) check_count "$1" "$2" && max_errors=$((10#$2)) ;;
            --search) search=$2 ;;
            --layout) layout=(--layout "$2") ;;
            --log) log=$2 ;;
            --db) db=$2 ;;
            -o) out=$2 ;;
            --template) template=(--template "$2") ;;
            *) task_flags+=("$1" "$2") ;;
            esac
            shift
            ;;
        esac
        shift
    done
    workloads=("${@:2}")
    declare -F "propose_$search" >/dev/null ||
        usage_error "--search is one of $(compgen -A function propose_ | cut -d _ -f 2- | xargs), not '$search'"
    [[ ${layout[1]:-run} =~ ^(none|run|create)$ ]] || usage_error "--layout is none, run or create"
    [[ -n $time$trials ]] || time=60
    [[ -n $db$out ]] || db=db.jsonl
    set_time_limit "$time" || usage_error "--time needs a number of seconds above 0, not '$time'"
    if ((${#workloads[@]} == 0)); then
        [[ ! -t 0 ]] || usage_error "name a workload, or give tasks on stdin"
        ((${#task_flags[@]} == 0)) || usage_error "${task_flags[0]} needs a workload to apply to"
    fi
}

# What would stop the export is better found before the search.
check_export() {
    local folder=$out clash
    while [[ ! -e $folder ]]; do
        folder=$(dirname -- "$folder")
    done
    [[ -d $folder && -w $folder ]] || die "cannot export into $out: $folder is not a writable folder"
    clash=$(jq -rs 'map(.task) | group_by(.name)[] | select(unique_by(.workload.id) | length > 1)
        | .[0].name' "$work/tasks")
    [[ -z $clash ]] || die "different workloads are named ${clash%%$'\n'*}: tell them apart with --name"
}

gather_tasks() {
    if ((${#workloads[@]} > 0)); then
        kiln task "${task_flags[@]}" -- "${workloads[@]}"
    else
        kiln rank --all
    fi >"$work/given"
    jq -acn 'foreach (inputs | del(.schedule, .score, .artifact, .result, .error)) as $record
        ({}; .[$record.task.id] += 1; select(.[$record.task.id] == 1) | $record)' \
        "$work/given" >"$work/tasks"
    [[ -s $work/tasks ]] || usage_error "name a workload, or give tasks on stdin"
}

open_log() {
    { : >>"$log"; } 2>/dev/null || die "cannot write the log $log"
    [[ ! -f $log || ! $log -ef $db ]] || die "--log and --db name the same file"
}

# It is read again and again, which a pipe would not allow.
keep_template() {
    ((${#template[@]} > 0)) || return 0
    [[ -r ${template[1]} && ! -d ${template[1]} ]] || die "cannot read the template ${template[1]}"
    [[ ! -f ${template[1]} ]] || return 0
    cat -- "${template[1]}" >"$work/template"
    template[1]=$work/template
}

prepare_tasks() {
    command -v jq >/dev/null || die "jq is missing (Debian's package jq)"
    [[ $(parallel --version 2>&1) == *"GNU parallel"* ]] ||
        die "GNU parallel is missing (Debian's package parallel)"
    work=$(mktemp -d -t kiln-tune.XXXXXXXX)
    trap 'rm -rf "$work"' EXIT
    export TMPDIR=$work
    gather_tasks
    [[ -z $out ]] || check_export
    db=${db:-$work/db.jsonl}
    open_log
    keep_template
    local id family title record
    while read -r id family title; do
        ids+=("$id") families+=("$family") titles+=("$title")
    done < <(jq -r '.task | "\(.id) \(.workload.family) \(.name | tostring | gsub("\n"; " "))"' "$work/tasks")
    read_database
    task_count=0
    while read -r record; do
        turn=$((task_count++))
        here=$work/$turn
        mkdir "$here"
        printf '%s\n' "$record" >"$here/task"
        kiln rank --all --task "${ids[turn]}" "$work/known" >"$here/history"
        touch "$here"/{tried,rejected} "$work/times"
        adopt_relatives
        update_best
        # Times are judged against the best kernel's, so the store must have it.
        [[ ! -s $here/best ]] || kiln build "$here/best" >/dev/null
    done <"$work/tasks"
    draws=0 known=$(lines known)
}

# Builds the file $1 into `built`, with any further arguments as flags. Starting a job is slow, so
# there is one for each core; and each has its own output, so that a dying one tears no other's.
build() {
    rm -f "$work"/part.*
    : >"$work/built"
    [[ -s $1 ]] || return 0
    split --elide-empty-files -n "r/$jobs" "$1" "$work/part."
    local parts=("$work"/part.*)
    # shellcheck disable=SC2016 # the job's shell expands these
    PARALLEL_SHELL=/bin/sh WORK=$work FLAGS=${*:2} attend \
        parallel --plain --will-cite --halt now,fail=1 --jobs "$jobs" \
        'exec kiln build $FLAGS "$WORK"/part.{} >"$WORK"/part.{}.built' ::: "${parts[@]##*.}"
    # Back in the order proposed, so that a deadline drops the least promising.
    paste -d '\n' "$work"/part.*.built | sed '/^$/d' >"$work/built"
}

# Runs a long command in such a way that a signal can end it at once.
attend() {
    "$@" &
    wait $!
}

# Runs a command, and appends its records to the database as they come. The appending outlives a
# signal, so that nothing measured is lost.
record() {
    local pipe appender
    exec {pipe}> >(
        trap '' INT TERM HUP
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

# Counts the failures by cause, with one message of each.
explain_failure() {
    cat "$here/rejected" "$here/history" | jq -rn '[inputs | .error // empty]
        | group_by([.kind, (select(.kind == "rejected") | .message | split(":")[0])])
        | sort_by(-length)[] | "  \(length) \(.[0].kind) at \(.[0].stage), such as: \(.[0].message)"' >&2
}

print_table() {
    local task files=() flags=(--max-errors 0)
    for task in "${!ids[@]}"; do
        files+=("$work/$task"/{rejected,history,task})
        [[ ! -e $work/$task/done ]] || flags+=(--done "${ids[task]}")
    done
    kiln report "${flags[@]}" "${files[@]}" >&2 || true
}

# Reports each task's best and exports it. Fails if a task has no kernel.
conclude() {
    local task title
    : >"$work/winners"
    for ((task = 0; task < task_count; task++)); do
        turn=$task here=$work/$task title=${titles[task]}
        update_best
        cat "$here/best" >>"$work/winners"
        if [[ -s $here/best ]]; then
            ((task_count > 1)) || say "$title: the best kernel takes ${speeds[task]}"
            continue
        elif [[ -s $here/rejected || -s $here/history ]]; then
            say "$title: no kernel, since every candidate failed:"
            explain_failure
        else
            say "$title: no kernel, since no candidate was tried"
        fi
        status=$((status > 0 ? status : 1))
    done
    ((task_count == 1)) || print_table
    if [[ -n $out && -s $work/winners ]]; then
        kiln export -o "$out" "$work/winners"
    fi
    log_times
    return "$status"
}
