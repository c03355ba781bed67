# Shares --time and --trials among the tasks' rounds, and keeps back what the end will need.
# Times are whole milliseconds, since the shell has no other numbers.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # variables are shared with tuning.bash and the pipeline

most_finalists=6
first_batch=4 # small, so that even a slow task has a kernel soon
largest_batch=256
shortest_round=500 # starting GNU parallel alone takes half of this
export_cost=500
race_setup_cost=300
calls_in_a_race=6 # about the fewest that each finalist gets
smallest_population=40
search_percent=15 # of a round's time, for scoring candidates
heat_finalists=24
descent_percent=70 # of the budget, after which the search keeps near its best
longest_heat=10000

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
ids=() families=() titles=() rounds=() task_trials=() task_time=() trial_cost=() call_cost=()
scoring_cost=() speeds=() barren=() heat_start=() settled=()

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
        calls=$((most_finalists * calls_in_a_race * ${call_cost[task]:-0}))
        reserve=$((reserve + race_setup_cost + (calls > length ? calls : length)))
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

# Runs a command, and counts its time as $1: searching, building or measuring.
timed() {
    local start=${EPOCHREALTIME//[!0-9]/} took
    "${@:2}"
    took=$(((${EPOCHREALTIME//[!0-9]/} - start) / 1000))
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

# Sets `batch`, how many candidates to propose, and `allowed`, how many of them may be timed.
size_round() {
    local time_left=$1 length sharers=1
    ((${rounds[turn]:-0} >= opening_rounds)) || sharers=$live
    # Growing step by step, a round is never far longer than the last one suggested.
    batch=$(clamp $((4 * ${task_trials[turn]:-0})) "$first_batch" "$largest_batch")
    if [[ -n $time_limit && -n ${trial_cost[turn]:-} ]]; then
        length=$(clamp $((time_limit / 15 / task_count)) 2500 8000)
        # Even the smallest search takes a while, which the round must be worth.
        length=$(clamp $((5 * smallest_population * scoring_cost[turn] / 1000)) "$length" 8000)
        # What would be too short for a round of its own goes to this one.
        ((2 * time_left > 3 * length * sharers)) || length=$((time_left / sharers))
        batch=$(clamp $((length * (100 - search_percent) / 100 / trial_cost[turn] + 1)) 2 "$batch")
    elif [[ -n $time_limit ]] && ((time_left / sharers < 2000)); then
        batch=2
    fi
    allowed=$(trials_in_hand)
    if [[ -n $trials ]]; then
        allowed=$(clamp $(((trials - trials_done + sharers - 1) / sharers)) 1 "$allowed")
        batch=$(clamp "$batch" 1 "$(clamp $((trials / 10 / task_count)) 8 64)")
    fi
    [[ -s $here/best ]] || batch=$(clamp "$batch" 1 32)
    batch=$(clamp "$batch" 1 "$allowed")
    batch=$(clamp $((batch << ${barren[turn]:-0})) 1 "$largest_batch")
}

# Sets `population`, the size of a generation. With no time limit it does not depend on the clock.
size_generations() {
    population=$(clamp $((8 * batch)) 80 384)
    [[ -n $time_limit && -n ${trial_cost[turn]:-} ]] || return 0
    population=$(clamp $((batch * trial_cost[turn] * search_percent * 10 / scoring_cost[turn])) \
        "$smallest_population" 512)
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
    size_generations
    : >"$work/proposed"
    unseen=(--unseen "$here/history" --unseen "$here/tried")
    lines_before=$(wc -l <"$here/history")
    build_deadline=() run_deadline=()
    if ((end > 0)) && [[ -s $here/best || ${rounds[turn]:-0} -ge $opening_rounds ]]; then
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
    # The first round also pays for the reference, so it makes the second a cautious one.
    ((proposed == 0)) || trial_cost[turn]=$(((took - ${search_time:-0}) / proposed + 1))
    scoring_cost[turn]=$((1000 * ${search_time:-0} / population + 1)) # in microseconds
    update_best
    ((tried == 0)) || report_round
    retire_if_done
}

report_round() {
    local best='none works yet' elapsed=$((($(now) - started) / 1000))
    [[ ! -s $here/best ]] || best="best ${speeds[turn]}"
    note "${titles[turn]}, round ${rounds[turn]}: $(lines proposed) proposed, $(lines built) built," \
        "$(lines unseen) new; $elapsed s, ${task_trials[turn]} trials, $best"
    show_status "$elapsed${time_limit:+/$((time_limit / 1000))} s," \
        "$trials_done${trials:+/$trials} trials; ${titles[turn]}: $best"
}

# Single times cannot tell the best of many apart, so they race once before the descent sets out
# from one of them. Fails unless that is due for the task in $here; else sets what begin_race does.
begin_interim_race() {
    local length
    [[ -s $here/best && ! -e $here/done && -z ${settled[turn]:-} ]] || return 1
    ((task_trials[turn] >= 4 * heat_finalists && $(percent_spent) >= descent_percent)) || return 1
    settled[turn]=1 entrants=$here/history finalists=$heat_finalists
    (($(percent_spent) < 90)) || return 1
    length=$((2 * $(race_length $(($(now) - started)))))
    if [[ -n $time_limit ]]; then
        length=$(($(race_length "$time_limit") / 2))
        finalists=$(clamp $((length / (calls_in_a_race * call_cost[turn] + 1))) 0 "$finalists")
    fi
    race_time=$(as_seconds "$length")
    ((finalists > 1))
}

# Fails when no race is left. Otherwise sets `here`, `race_time`, `finalists`, and `entrants`, the
# file to take them from. A task that gained no trial has nothing new to settle. A wider heat comes
# before the final if the search has left time over, or had no limit but its many trials.
begin_race() {
    local length spare is_heat
    : >"$work/racing"
    while ((raced < 2 * task_count)); do
        turn=$((raced / 2)) is_heat=$((raced++ % 2 == 0))
        here=$work/$turn finalists=$((is_heat ? heat_finalists : most_finalists))
        [[ -s $here/best && ${task_trials[turn]:-0} -gt 0 ]] || continue
        length=$(race_length $(($(now) - started)))
        if [[ -n $time_limit ]]; then
            spare=$((($(races_end) - $(now)) / (task_count - turn) - race_setup_cost))
            ((!is_heat || spare > 2 * length + 3000)) || continue
            length=$(clamp $((spare / 2)) "$length" "$longest_heat")
            # A final is worth running a little late for.
            spare=$((is_heat ? length : spare + 1000 / (task_count - turn)))
            finalists=$(clamp $((spare / (calls_in_a_race * call_cost[turn] + 1))) 0 "$finalists")
            ((finalists > (is_heat ? most_finalists : 1))) || continue
            length=$(clamp "$length" 1 "$spare")
        elif ((is_heat)); then
            ((task_trials[turn] >= 4 * heat_finalists)) || continue
            length=$((2 * length))
        fi
        choose_entrants "$is_heat"
        race_time=$(as_seconds "$length")
        [[ ! -t 2 ]] || show_status "${titles[turn]}: the finalists race"
        return 0
    done
    return 1
}

# After a heat, only its runners go on: in the history, those that it spared would come before them.
choose_entrants() {
    entrants=$here/history
    if (($1)); then
        heat_start[turn]=$(($(wc -l <"$here/history") + 1))
    elif [[ -n ${heat_start[turn]:-} ]]; then
        entrants=$here/heat
        tail -n "+${heat_start[turn]}" "$here/history" >"$entrants"
    fi
}
