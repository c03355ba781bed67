# How much of its budget a task has used. The database counts the trials. The time, and whether the
# search came to its end, are in a ledger beside it, DB.spent, where a task's last line counts:
#   TASK KIND TRIALS MILLISECONDS STATE TIME_BUDGET TRIALS_BUDGET
# STATE is `finished`, `stopped`, or the Unix time in milliseconds at which a search began that
# never said how it ended. A budget that was not set is "-".
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # variables are shared with the pipeline

shortest_search=1000

open_ledger() {
    ledger=$db.spent time_budget=- trials_budget=${trials:--}
    [[ -z $time ]] || time_budget=$(LC_ALL=C awk -v time="$time" 'BEGIN { printf "%.0f", time * 1000 + 0.5 }')
    refuse_pipes "$ledger"
    [[ -f $ledger ]] || return 0
    # A killed writer may have left its last line open.
    [[ -z $(tail -c 1 -- "$ledger") ]] || echo >>"$ledger"
}

count_trials() {
    kiln report --json --kind "$kind" --task "$1" -- "$2" 2>/dev/null | jq '.total.trials' || echo 0
}

# The Unix time in milliseconds of the task's last result, or 0.
last_sign_of_life() {
    { kiln rank --all --kind "$kind" --task "$1" -- "$db" 2>/dev/null || true; } |
        jq -n '[0, (inputs | (.result.at[:19] + "Z" | fromdate)? * 1000)] | max'
}

# TASK TRIALS_IN_THE_DATABASE. Sets `spent`, `state`, and the budgets that the last search had.
read_ledger() {
    local noted_trials=0 last number='(0|[1-9][0-9]{0,17})'
    local pattern="^$1 $kind $number $number ($number|finished|stopped)( ($number|-)){2}\$"
    spent=0 state=new
    last=$(grep -aE "$pattern" -- "$ledger" 2>/dev/null | tail -n 1) || return 0
    read -r _ _ noted_trials spent state had_time had_trials <<<"$last"
    if ((noted_trials > $2)); then
        # The database has been replaced.
        spent=0 state=new
    elif [[ $state == [0-9]* ]]; then
        last=$(last_sign_of_life "$1")
        spent=$((spent + (last > state ? last - state : 0))) state=stopped
    fi
}

# TASK TRIALS STATE
write_ledger() {
    echo "$1 $kind $2 $spent $3 $time_budget $trials_budget" >>"$ledger"
}

# Whether the budget $1 is at least $2.
covers() {
    [[ $1 == - ]] || { [[ $2 != - ]] && (($1 >= $2)); }
}

# TASK TRIALS_IN_THE_DATABASE. Sets `budget` to the options of `tune` for what is left, or fails if
# nothing is. A search that finished within its budget, having run out of candidates, has none left.
find_budget_left() {
    local left
    read_ledger "$@"
    budget=()
    if [[ $state == finished ]] && covers "$had_time" "$time_budget" && covers "$had_trials" "$trials_budget"; then
        return 1
    fi
    if [[ -n $trials ]]; then
        ((trials > $2)) || return 1
        budget+=(--trials $((trials - $2)))
    fi
    if [[ -n $time ]]; then
        left=$((time_budget - spent))
        # A task with no trial at all gets a kernel, however late.
        ((left >= shortest_search || $2 == 0)) || return 1
        ((left > 0)) || left=1
        budget+=(--time "$((left / 1000)).$(printf %03d $((left % 1000)))")
    fi
}
