# Which task has the next round, and when a task is done.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # variables are shared with tuning.bash and the pipeline

opening_rounds=2     # that every task gets
most_barren_rounds=6 # in a row that find only known code
# For each task. Streaks count this call's trials only, so that a later call tries again.
errors_in_a_row=() trials_since_gain=()

# Sets `best` and what follows from it for the task in $here.
update_best() {
    local table own=${task_trials[turn]:-0}
    kiln rank --top 1 "$here/history" >"$here/best"
    # The first match is the table's own field, since the task's params come after them all.
    table=$(kiln report --json "$here/history" "$here/task")
    [[ $table =~ \"trials_since_gain\":([0-9]+),\"errors_in_a_row\":([0-9]+) ]]
    trials_since_gain[turn]=$(clamp "${BASH_REMATCH[1]}" 0 "$own")
    errors_in_a_row[turn]=$(clamp "${BASH_REMATCH[2]}" 0 "$own")
    [[ $table =~ \"gflops\":([^,]+),\"seconds\":([^,]+) && ${BASH_REMATCH[2]} != null ]] || return 0
    read -r "call_cost[turn]" "speeds[turn]" < <(describe_speed "${BASH_REMATCH[2]}" "${BASH_REMATCH[1]}")
}

# For $1 seconds and $2 GFLOP/s: the whole milliseconds, and then "912 us (294 GFLOP/s)".
describe_speed() {
    LC_ALL=C awk -v time="$1" -v speed="$2" -v kind="$kind" '
        function digits(number) { return sprintf(number >= 100 ? "%.0f" : "%.3g", number) }
        BEGIN {
            text = time >= 1 ? digits(time) " s" : time >= 1e-3 ? digits(time * 1e3) " ms" : digits(time * 1e6) " us"
            if (speed + 0 > 0 && kind != "emulated") text = text " (" digits(speed + 0) " GFLOP/s)"
            print int(time < 1e6 ? time * 1e3 : 1e9), text (kind == "measured" ? "" : ", " kind)
        }'
}

# How many more trials the task may have before a streak ends it.
trials_in_hand() {
    local room=$largest_batch
    ((max_errors == 0)) || room=$(clamp $((max_errors - errors_in_a_row[turn])) 0 "$room")
    if ((early_stopping > 0)) && [[ -s $here/best ]]; then
        room=$(clamp $((early_stopping - trials_since_gain[turn])) 0 "$room")
    fi
    echo "$room"
}

retire_if_done() {
    local reason
    if ((max_errors > 0 && errors_in_a_row[turn] >= max_errors)); then
        reason="given up after $max_errors errors in a row"
    elif (($(trials_in_hand) == 0)); then
        reason="stopped early, after $early_stopping trials without a gain"
    elif (($(lines proposed) == 0 || barren[turn] >= most_barren_rounds)) && ! out_of_time; then
        reason="the space is exhausted: no new candidate is left"
    else
        return 0
    fi
    touch "$here/done"
    [[ ! -s $here/best && $reason == *exhausted* ]] || say "${titles[turn]}: $reason"
}

# Sets `turn` to the task of $@ where a round promises to take most off the weighted total.
follow_gradient() {
    local task id files=()
    turn=$1
    (($# > 1)) || return 0
    # A task's own record comes last, as it has this call's weight.
    for task in "${!ids[@]}"; do
        files+=("$work/$task"/{history,task})
    done
    for id in $(kiln report --next --max-errors 0 "${files[@]}"); do
        for task; do
            [[ ${ids[task]} != "$id" ]] || { turn=$task && return 0; }
        done
    done
}

# Sets `turn`, `here` and `live`, the number of tasks still searching, or fails if there is none.
# A task's opening rounds come first. One with no kernel gets an even share, and no more.
# Once time is up ($1), only a task with no kernel goes on, and only for its opening rounds.
choose_task() {
    local task searching=() used=() total=0 least=''
    for task in "${!ids[@]}"; do
        [[ ! -e $work/$task/done ]] || continue
        if (($1)) && [[ -s $work/$task/best || ${rounds[task]:-0} -ge $opening_rounds ]]; then
            continue
        fi
        searching+=("$task")
        used[task]=${task_time[task]:-0}
        [[ -z $trials ]] || used[task]=${task_trials[task]:-0}
        total=$((total + used[task]))
    done
    live=${#searching[@]}
    ((live > 0)) || return 1
    for task in "${searching[@]}"; do
        if ((${rounds[task]:-0} >= opening_rounds)); then
            [[ ! -s $work/$task/best ]] || continue
            ((used[task] * live <= total)) || continue
        fi
        if [[ -z $least ]] || ((used[task] < least)); then
            turn=$task least=${used[task]}
        fi
    done
    [[ -n $least ]] || follow_gradient "${searching[@]}"
    here=$work/$turn
}
