# Shares --time and --trials among the tasks' rounds, and keeps back what the end will need.
# Times are whole milliseconds, since the shell has no other numbers.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # variables are shared with tuning.bash and the pipeline

finalists=6
first_batch=2 # small, so that even a slow task has a kernel soon
largest_batch=256
shortest_round=500 # starting GNU parallel alone takes half of this
export_cost=500
rebuild_cost=350  # of one task's finalists
calls_in_a_race=6 # about the fewest that each finalist gets
# A task is given up after this many failures and no success, or this many rounds in a row that
# found only known code.
most_failures=24
most_barren_rounds=6

now() {
    echo $((${EPOCHREALTIME//[!0-9]/} / 1000))
}

as_seconds() {
    printf '%d.%03d' $(($1 / 1000)) $(($1 % 1000))
}

clamp() {
    echo $(($1 < $2 ? $2 : $1 > $3 ? $3 : $1))
}

started=$(now)
trials_done=0
raced=0
# For each task: what it has used and learnt.
titles=() rounds=() task_trials=() task_time=() trial_cost=() call_cost=() barren=() finished=()

# An empty limit is none.
set_time_limit() {
    time_limit=''
    [[ -n $1 ]] || return 0
    [[ $1 =~ ^([0-9]{0,9})(\.([0-9]*))?$ && $1 == *[1-9]* ]] || return 1
    local fraction=${BASH_REMATCH[3]}000
    time_limit=$((10#0${BASH_REMATCH[1]} * 1000 + 10#${fraction:0:3}))
    time_limit=$((time_limit > 0 ? time_limit : 1))
}

# Of one task's race, after a search of $1.
race_length() {
    clamp $(($1 / 20 / task_count)) 200 3000
}

# When searching must stop, to leave time for the races and the export.
search_end() {
    local task calls reserve=0 length
    length=$(race_length "$time_limit")
    for ((task = 0; task < task_count; task++)); do
        calls=$((finalists * calls_in_a_race * ${call_cost[task]:-0}))
        reserve=$((reserve + rebuild_cost + (calls > length ? calls : length)))
    done
    reserve=$(clamp "$reserve" 0 $((time_limit / 4)))
    echo $(($(races_end) - reserve))
}

races_end() {
    echo $((started + time_limit - (${#out} > 0 ? task_count * export_cost : 0)))
}

out_of_time() {
    [[ -n $time_limit && -s $here/best ]] && (($(now) >= $(search_end)))
}

percent_spent() {
    local by_time=0 by_trials=0
    [[ -z $time_limit ]] || by_time=$((100 * ($(now) - started) / time_limit))
    [[ -z $trials ]] || by_trials=$((100 * trials_done / (trials > 0 ? trials : 1)))
    echo $((by_time > by_trials ? by_time : by_trials))
}

update_best() {
    kiln rank --top 1 "$here/history" >"$here/best"
    [[ ! -s $here/best ]] || call_cost[turn]=$(jq '.result.seconds * 1000 | floor' "$here/best")
}

# Gives the turn to the task that has had the least, and counts those still searching in `live`.
# Once time is up, only a task with no kernel goes on, and only for its first two rounds.
choose_task() {
    local time_is_up=$1 task used least=''
    live=0
    for ((task = 0; task < task_count; task++)); do
        [[ -z ${finished[task]:-} ]] || continue
        if ((time_is_up)) && [[ -s $work/$task/best || ${rounds[task]:-0} -ge 2 ]]; then
            continue
        fi
        live=$((live + 1))
        used=${task_time[task]:-0}
        [[ -z $trials ]] || used=${task_trials[task]:-0}
        if [[ -z $least ]] || ((used < least)); then
            turn=$task least=$used
        fi
    done
    here=$work/${turn:-0}
    ((live > 0))
}

# Sets `batch`, how many candidates to propose, and `allowed`, how many of them may be timed.
size_round() {
    local time_left=$1 length
    # Growing step by step, a round is never far longer than the last one suggested.
    batch=$(clamp $((4 * ${task_trials[turn]:-0})) "$first_batch" "$largest_batch")
    if [[ -n $time_limit && -n ${trial_cost[turn]:-} ]]; then
        length=$(clamp $((time_limit / 15 / task_count)) 2500 8000)
        length=$(clamp "$length" 0 $((time_left / live)))
        batch=$(clamp $((length / trial_cost[turn] + 1)) "$first_batch" "$batch")
    fi
    allowed=$largest_batch
    if [[ -n $trials ]]; then
        allowed=$(((trials - trials_done + live - 1) / live))
        batch=$(clamp "$batch" 1 "$(clamp $((trials / 8 / task_count)) 8 64)")
        batch=$(clamp "$batch" 1 "$allowed")
    fi
    [[ -s $here/best ]] || batch=$(clamp "$batch" 1 $((most_failures / 2)))
    batch=$(clamp $((batch << ${barren[turn]:-0})) 1 "$largest_batch")
}

# Fails when the search is over. Otherwise sets `here`, `batch`, `allowed` and the deadlines.
begin_round() {
    # The parent may have been killed outright.
    kill -0 $$ 2>/dev/null || exit 1
    [[ -z $trials ]] || ((trials_done < trials)) || return 1
    round_started=$(now)
    local end=0
    [[ -z $time_limit ]] || end=$(search_end)
    choose_task $((end > 0 && end - round_started < shortest_round)) || return 1
    size_round $((end - round_started))
    lines_before=$(wc -l <"$here/history")
    build_deadline=() run_deadline=()
    if ((end > 0)) && [[ -s $here/best || ${rounds[turn]:-0} -ge 2 ]]; then
        build_deadline=(--deadline "$(as_seconds $((end - (end - round_started) / 4)))")
        run_deadline=(--deadline "$(as_seconds "$end")")
    fi
}

end_round() {
    local tried took=$(($(now) - round_started)) proposed
    tried=$(($(wc -l <"$here/history") - lines_before))
    proposed=$(lines proposed)
    trials_done=$((trials_done + tried))
    rounds[turn]=$((${rounds[turn]:-0} + 1))
    task_trials[turn]=$((${task_trials[turn]:-0} + tried))
    task_time[turn]=$((${task_time[turn]:-0} + took))
    barren[turn]=$((tried > 0 ? 0 : ${barren[turn]:-0} + 1))
    # The first round also pays for the reference, so it says little about the next.
    ((rounds[turn] == 1 || proposed == 0)) || trial_cost[turn]=$((took / proposed + 1))
    update_best
    ((tried == 0)) || report_round
    if [[ ! -s $here/best ]] && ((task_trials[turn] >= most_failures)); then
        finished[turn]=1
    elif ((proposed == 0 || barren[turn] >= most_barren_rounds)) && ! out_of_time; then
        finished[turn]=1
        [[ ! -s $here/best ]] || say "${titles[turn]}: the space is exhausted: no new candidate is left"
    fi
}

report_round() {
    local best='none works yet' elapsed=$((($(now) - started) / 1000))
    [[ ! -s $here/best ]] || best="best $(describe_speed "$here/best")"
    show_status "$elapsed${time_limit:+/$((time_limit / 1000))} s," \
        "$trials_done${trials:+/$trials} trials; ${titles[turn]}: $best"
}

# Fails when no race is left. Otherwise sets `here` and `race_time`, and may lower `finalists`.
# A task that gained no trial has nothing new to settle.
begin_race() {
    local length spare
    most_finalists=${most_finalists:-$finalists}
    while ((raced < task_count)); do
        turn=$((raced++)) here=$work/$turn finalists=$most_finalists
        [[ -s $here/best && ${task_trials[turn]:-0} -gt 0 ]] || continue
        length=$(race_length $(($(now) - started)))
        if [[ -n $time_limit ]]; then
            # A race is worth running a little late for.
            spare=$((($(races_end) + 1000 - $(now)) / (task_count - turn) - rebuild_cost))
            finalists=$(clamp $((spare / (calls_in_a_race * call_cost[turn] + 1))) 0 "$finalists")
            ((finalists > 1)) || continue
            length=$(clamp "$length" 1 "$spare")
        fi
        race_time=$(as_seconds "$length")
        [[ ! -t 2 ]] || show_status "${titles[turn]}: the finalists race"
        return 0
    done
    return 1
}
