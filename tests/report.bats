load helpers

# trials NAME FLOPS WEIGHT OUTCOME...: a record for each outcome, which is a time or STAGE:KIND.
trials() {
    jq -nc --arg name "$1" --argjson flops "$2" --argjson weight "$3" '
        $ARGS.positional | to_entries[]
        | {v: 1, task: {id: $name, $name, $flops, $weight, workload: {family: $name[:1]}},
           schedule: {id: "\(.key)", steps: []}}
        + (.value | split(":") | if length == 2 then {error: {stage: .[0], kind: .[1], message: ""}}
            else {result: {kind: "measured", seconds: (.[0] | tonumber)}} end)' --args "${@:4}"
}

# Prints $2, $1 times.
repeat() {
    seq "$1" | sed "s/.*/$2/"
}

@test "the table has each task's speed, trials and failures, and the weighted total" {
    trials a 4e6 3 0.004 0.002 run:wrong-answer build:compile build:compile postproc:rejected >db
    trials b 1e9 1 0.5 >>db
    trials c 1e9 1 run:runtime >>db
    kiln report db | tr -s ' ' >table
    diff table - <<'END'
task id FLOP weight GFLOP/s latency weighted latency trials done failures
a a 4e+06 3 2.00 2.000 ms 6.000 ms 5 no 1 wrong-answer, 2 compile, 1 rejected
b b 1e+09 1 2.00 500.000 ms 500.000 ms 1 no -
c c 1e+09 1 - - - 1 failed 1 runtime
total 506.000 ms 7 (without 1 task with no time)
END
    kiln report --json db | jq -e '.total == {weighted_seconds: 0.506, trials: 7, untimed_tasks: 1}
        and (.tasks[0] | .failures.compile == 2 and .trials_since_gain == 3 and .errors_in_a_row == 3)
        and (.tasks[2] | .failed and .seconds == null)'
}

@test "a race sets the latency and is no trial, and fake times do not mix with measured ones" {
    trials a 1e6 1 0.1 0.2 >db
    trials a 1e6 1 0.4 0.3 | jq -c '.result.race = "r"' >>db
    trials a 1e6 1 0.001 | jq -c '.result.kind = "fake" | .schedule.id = "other"' >>db
    kiln report --json db | jq -e '.tasks[0] | .seconds == 0.3 and .trials == 2'
    kiln report --kind fake db | grep -F 'a (fake)'
}

@test "a task is done after the streaks that the options name" {
    { trials a 1 1 1 2 3 && trials b 1 1 1 run:runtime && trials c 1 1 3 2 1; } >db
    [ "$(kiln report --json db | jq -c '[.tasks[].done]')" = '[false,false,false]' ]
    [ "$(kiln report --json --early-stopping 2 db | jq -c '[.tasks[].done]')" = '[true,false,false]' ]
    [ "$(kiln report --next --max-errors 1 --done c db)" = a ]
}

# shellcheck disable=SC2046 # each line is an outcome
@test "the next task is the heavy, the little tried, the improving, or the one behind its peers" {
    [ "$({ trials a 1 1 2 && trials b 1 3 1; } | kiln report --next | xargs)" = "b a" ]
    [ "$({ trials a 1 1 $(repeat 64 2) && trials b 1 1 1; } | kiln report --next | xargs)" = "b a" ]
    { trials a 1 1 $(repeat 64 1) && trials b 1 1 $(repeat 63 2) 1; } >db
    [ "$(kiln report --next db | xargs)" = "b a" ]
    { trials a 1e9 1 $(repeat 64 2) && trials b1 1e9 1 $(repeat 64 1); } >db
    [ "$(kiln report --next db | xargs)" = "a b1" ]
    trials b2 1e9 1 0.01 >>db
    [ "$(kiln report --next db | xargs)" = "b1 a b2" ]
}

@test "report skips a damaged line, selects by family, and refuses what it cannot read" {
    { trials a 1 1 1 && echo '{"v":1,"ta' && trials b 1 1 1; } >db
    run -0 --separate-stderr kiln report --next --family b db
    # shellcheck disable=SC2154 # set by run
    [[ $output == b && $stderr == *db:2* ]]
    run -1 kiln report --strict db
    run -1 kiln report missing
    run -2 kiln report --json --next db
    kiln report --json </dev/null | jq -e '.tasks == []'
}
