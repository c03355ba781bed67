# What a tuning pipeline needs besides its search. This file prepares the tasks, builds, and sources:
#   tune_options.bash  the options             drawing.bash      the stages that draw candidates
#   transfer.bash      the database            supervising.bash  signals
#   concluding.bash    the report and export   logging.bash      progress and --log
#   opening.bash       the first trials
#
# $work is a temporary folder, which is the state of `kiln round`. In it each task has a folder, $here
# while it has the turn. Besides the files that docs/own-search.md lists, that has:
#   rejected  why candidates were rejected, while there is no best
#   related   records of the same operator at other shapes or targets; `examples` has the best
# $work/skipped exists once a candidate has lacked memory; lib/base/problems.h says how.
# shellcheck disable=SC2034 # the pipeline reads what is set here

source "${BASH_SOURCE[0]%/*}/options.bash"
source "${BASH_SOURCE[0]%/*}/tasks.bash"
source "${BASH_SOURCE[0]%/*}/tune_options.bash"
source "${BASH_SOURCE[0]%/*}/supervising.bash"
source "${BASH_SOURCE[0]%/*}/concluding.bash"
source "${BASH_SOURCE[0]%/*}/drawing.bash"
source "${BASH_SOURCE[0]%/*}/opening.bash"
source "${BASH_SOURCE[0]%/*}/transfer.bash"
source "${BASH_SOURCE[0]%/*}/logging.bash"

cut_off=3 # times the best kernel's time, at which a search with --time stops a candidate
started=$(now) ids=() families=() titles=()

# Runs `kiln round`, and sets the variables that it prints. Fails if no round or race is due.
plan() {
    local assignments
    # The parent may have been killed outright.
    [[ $1 != begin ]] || kill -0 $$ 2>/dev/null || exit 1
    assignments=$(kiln round "$@") || exit 1
    eval "$assignments"
    here=$work/$turn
    [[ $1 != @(begin|race) || -z $assignments ]] || subject=${titles[turn]}
    [[ $1 != begin || $task_count == 1 ]] || speed=''
    [[ $1 != race ]] || : >"$work/racing"
    warn_of_overrun
    [[ -n $assignments ]]
}

lines() {
    wc -l <"$work/$1"
}

gather_tasks() {
    if ((${#workloads[@]} > 0)); then
        ask_hosts_for_target
        aim_at_machine ''
        if [[ -n $network ]]; then extract_tasks; else kiln task "${task_flags[@]}" -- "${workloads[@]}"; fi
    else
        kiln rank --all
    fi >"$work/given"
    refresh_tasks "$work/given" >"$work/refreshed"
    distinct_tasks "$work/refreshed" >"$work/tasks"
    [[ -s $work/tasks ]] || usage_error "name a workload, or give tasks on stdin"
}

keep_template() {
    ((${#template[@]} > 0)) || return 0
    [[ -r ${template[1]} && ! -d ${template[1]} ]] || die "cannot read the template ${template[1]}"
    keep_piped_file template --template
}

# In milliseconds. `compile` builds each task, and the reference goes through the whole network.
time_before_compiling() {
    jq -s --argjson limit "$time_limit" --argjson jobs "$jobs" '
        (map(100 + .task.flops * .task.weight * 4e-7 / $jobs) | add + 800) as $compiling
        | [$limit - $compiling, $limit / 2] | max | ceil' "$work/tasks"
}

prepare_tasks() {
    require_jq_and_parallel
    open_workspace
    trap close_and_explain EXIT
    rm -f "$KILN_WAITS/gave-up"
    limit_waits "${time_limit:+$((started + time_limit))}"
    choose_measurer
    gather_tasks
    heed_cold_tasks "$work/tasks"
    [[ -z $out ]] || check_export "$out" "$work/tasks"
    db=${db:-$work/db.jsonl}
    open_log
    keep_template
    local id family title record
    while read -r id family title; do
        ids+=("$id") families+=("$family") titles+=("$title")
    done < <(jq -r '.task | "\(.id) \(.workload.family) \(.name | tostring | gsub("\n"; " "))"' "$work/tasks")
    subject=${titles[0]}
    ((${#ids[@]} == 1)) || subject="${#ids[@]} tasks"
    show_phase preparing
    read_database
    task_count=0
    while read -r record; do
        turn=$((task_count++))
        here=$work/$turn
        mkdir "$here"
        printf '%s\n' "$record" >"$here/task"
        : >"$here/rejected"
        adopt_relatives
    done <"$work/tasks"
    : >"$work/times"
    local exports=$out
    search_limit=$time_limit
    [[ -z $network || -z $out ]] || exports='' search_limit=${time_limit:+$(time_before_compiling)}
    plan start --since "$started" ${search_limit:+--time "${search_limit}e-3"} ${trials:+--trials "$trials"} \
        --early-stopping "$early_stopping" --max-errors "$max_errors" --jobs "$jobs" ${exports:+--export} \
        --kind "$kind" -- "$db"
    # Hosts may have an earlier kiln, which lacks these options.
    ((${#host_flags[@]} > 0)) || measurer+=(${check_time:+--check-time "$check_time" --cut-off "$cut_off"})
    draws=0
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
    PARALLEL_SHELL=/bin/sh WORK=$work FLAGS=${*:2} KILN_SKIPPED=$work/skipped attend \
        parallel --plain --will-cite --jobs "$jobs" \
        'exec kiln build $FLAGS "$WORK"/part.{} >"$WORK"/part.{}.built' ::: "${parts[@]##*.}"
    # Back in the order proposed, so that a deadline drops the least promising.
    paste -d '\n' "$work"/part.*.built | kiln pool --having artifact --having error >"$work/built"
}
