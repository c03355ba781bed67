# For the tests of steps and of sketches.
# shellcheck shell=bash
# shellcheck disable=SC2094 # it takes the subcommand `task` for the file

# candidate WORKLOAD STEP...
candidate() {
    echo "$1" >w.kiln
    kiln task w.kiln --target "${TARGET:-host}" --threads 2 |
        jq -c '.schedule = {steps: $ARGS.positional}' --args "${@:2}"
}

# schedule WORKLOAD STEP...: the result must be right. Leaves the loops in `shown`.
schedule() {
    candidate "$@" >record
    kiln show record >shown
    cat shown
    kiln build record | kiln run --check-only | jq -c '.error // .result.checked' | tee verdict
    [ "$(cat verdict)" = '"all"' ]
}

# The loops and buffers that were shown, in order, must be these.
outline() {
    diff <(printf '%s\n' "$@") <(sed -nE 's/^ *((for|parallel|unrolled|vector|tensorized) .*):$/\1/p
        /\.tile:/d; s/^ *(allocate .*)/\1/p' shown)
}

shows() {
    grep -qF -- "$1" shown
}

# refused REASON WORKLOAD STEP...: the last step is named, with the reason.
refused() {
    candidate "${@:2}" | kiln build | jq -r '.error | "\(.kind): \(.message)"' | tee message
    [[ $(cat message) == "invalid-schedule: "*"step $(($# - 2)) \`${*: -1}\`: "*"$1"* ]]
}

written() {
    echo "$1" >w.kiln
    kiln task w.kiln --threads 2 "${@:2}"
}

# sketch PATTERN: the sketches of the task on stdin whose names match. There must be one.
sketch() {
    kiln sample --sketches | awk -v name="$1" '/^# sketch / { on = $3 ~ name } on' | grep .
}

# One candidate from each sketch of the task on stdin.
one_of_each() {
    cat >task
    rm -f sketch.*
    kiln sample --sketches task | awk '/^# sketch / { file = "sketch." ++count } { print >file }'
    for file in sketch.*; do kiln sample --template "$file" -n 1 --strict task || return; done
}

all_correct() {
    kiln postproc --strict "$1" | kiln build | kiln run --check-only >checked
    jq -c 'select(.error) | [.task.name, .error, .schedule.steps]' checked
    [ "$(jq -c 'select(.result.checked == "all") | 1' checked | wc -l)" = "$(wc -l <"$1")" ]
}
