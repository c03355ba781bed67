load helpers

# mm is a task, and four is four candidates of it, whose first steps are `split C i 2` to `5`.
setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    matmul --threads 1 >mm
    printf 'knob t = choice(2, 3, 4, 5)\nsplit C i t -> io ii\n' >template
    kiln sample --template template --all mm >four
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    cp "$BATS_FILE_TMPDIR"/{mm,four,template} .
}

matmul() {
    kiln task "$EXAMPLES/matmul.kiln" -D M=24 -D N=16 -D K=8 "$@"
}

# timed TILE SECONDS [JQ]: the candidate with that tile, as if it had been measured.
timed() {
    jq -c "select(.schedule.knobs.t == $1) | .result = {kind: \"measured\", seconds: $2} | ${3:-.}" four
}

# The answer's tile, and where it came from.
answer() {
    kiln lookup "$@" mm | jq -r '"\(.schedule.steps[0] / " " | .[3]) \(.lookup | "\(.tier) \(.source):\(.line)")"'
}

program() {
    printf '#!/bin/sh\n%s\n' "$2" >"$1"
    chmod +x "$1"
}

@test "the first preferred hit wins, else the fastest in any database, else the first fallback" {
    timed 2 9 >slow
    { timed 3 5 && timed 4 2; } >fast
    timed 5 3 >middling
    : >empty
    [ "$(answer --db fast --prefer empty --prefer slow --prefer middling)" = "2 prefer slow:1" ]
    [ "$(answer --prefer fast --prefer slow)" = "4 prefer fast:2" ]
    [ "$(answer --prefer empty --db slow --db fast --db middling)" = "4 db fast:2" ]
    [ "$(answer --fallback fast --db slow)" = "2 db slow:1" ]
    [ "$(answer --db empty --fallback empty --fallback slow --fallback fast)" = "2 fallback slow:1" ]
    timed 2 2 >tied
    [ "$(answer --db tied --db fast)" = "2 db tied:1" ]
}

@test "a record for another target, thread count or shape is a miss, even with a stale id" {
    for flags in '--threads 2' '--threads 1 --target x86-64' '--threads 1 -D M=25'; do
        # shellcheck disable=SC2086
        matmul $flags | kiln sample --template template --index 0 |
            jq -c '.result = {kind: "measured", seconds: 1}'
    done >others
    for edit in '.task.target.threads = 2' '.task.target.cpu = "other"' \
        '.task.target.features += ["other"]' '.task.params.M = 25'; do
        timed 2 1 "$edit"
    done >>others
    run -1 --separate-stderr kiln lookup --prefer others --db others --fallback others mm
    [ -z "$output" ]
    [[ ${stderr:?} == *"miss: no record for matmul"*"1 thread); the files have this workload for "*"2 threads"* ]]
    timed 2 7 >>others
    [ "$(answer --db others)" = "2 db others:8" ]
    # The question may be what was edited.
    jq -c '.task.params.M = 25 | .task.target.threads = 1' mm >edited
    head -n 3 others >honest
    [ "$(kiln lookup --db honest edited | jq .lookup.line)" = 3 ]
}

@test "the other tasks are still answered after a miss, and --misses writes those to tune" {
    timed 2 1 >db
    { matmul --threads 3 && cat mm; } >tasks
    run -1 --separate-stderr kiln lookup --db db tasks
    [ "$(jq .task.target.threads <<<"$output")" = 1 ]
    [[ $stderr == *"no answer for 1 of 2 tasks"* ]]
    run -0 kiln lookup --db db --misses tasks
    [ "$output" = "$(head -n 1 tasks)" ]
}

@test "across databases, kinds never compete, races supersede and failures withdraw" {
    timed 2 9 >measured
    for kind in imported emulated fake; do
        timed 3 1 ".result.kind = \"$kind\"" >$kind
        [ "$(answer --db $kind --db measured)" = "2 db measured:1" ]
        [ "$(answer --db $kind)" = "3 db $kind:1" ]
        [ "$(answer --kind measured --prefer $kind --db measured)" = "2 db measured:1" ]
    done
    timed 4 1 '.result.at = "2025-01-01T00:00:00Z"' >lucky
    local race='.result += {race: "r", at: "2025-01-02T00:00:00Z"}'
    { timed 4 3 "$race" && timed 5 2 "$race"; } >raced
    [ "$(answer --db lucky --db raced)" = "5 db raced:2" ]
    [ "$(answer --db raced --db lucky)" = "5 db raced:2" ]
    timed 4 0 'del(.result) | .error = {stage: "run", kind: "wrong-answer"}' >wrong
    [ "$(answer --db lucky --db measured --db wrong)" = "2 db measured:1" ]
    run -1 kiln lookup --prefer wrong mm
    [[ $output == *"every record of it failed"* ]]
}

@test "a schedule that was never timed can be preferred or fallen back on, but is not the fastest" {
    timed 5 1 >db
    [ "$(answer --prefer four --db db)" = "2 prefer four:1" ]
    [ "$(answer --db four --fallback db)" = "5 fallback db:1" ]
    run -1 kiln lookup --prefer mm mm
}

@test "the answer has the asker's name, weight and fields, and loses its origin when mutated" {
    timed 2 1 >db
    matmul --threads 1 --name mine --weight 3 | jq -c '.layer = 7' | kiln lookup --db db >answer
    [ "$(jq -c '[.task.name, .task.weight, .layer, .result.seconds]' answer)" = '["mine",3,7,1]' ]
    [ "$(kiln mutate -n 1 answer | jq 'has("lookup")')" = false ]
    [ "$(kiln lookup --db db answer)" = "$(cat answer)" ]
}

@test "--list, or a database as the question, gives each task once" {
    { timed 2 2 && timed 3 1; } >one
    matmul --threads 2 | kiln sample --template template --all |
        jq -c '.result = {kind: "fake", seconds: 1}' >two
    timed 4 9 >pinned
    run -0 kiln lookup --list --prefer pinned --db one --db two
    [ "$(jq -r .lookup.source <<<"$output" | paste -sd' ')" = "pinned two" ]
    [ "$(kiln lookup --db one --db two one two | wc -l)" = 2 ]
}

@test "a program is given the task, and prints a schedule in any of its forms, or nothing" {
    program "it's text" 'jq -r "\"split C i \(.task.params.M / 4) -> io ii\""'
    program record 'kiln sample --template template --index 1'
    program schedule 'echo "{\"steps\": [\"split C i 7 -> io ii\"]}"'
    program steps 'echo "[\"split C i 8 -> io ii\"]"'
    program silent 'echo; echo "# not mine"'
    timed 5 1 >db
    chmod +x db
    [ "$(answer --prefer "it's text" --db db)" = "6 prefer it's text:null" ]
    [ "$(answer --prefer silent --prefer ./record)" = "3 prefer ./record:null" ]
    [ "$(answer --fallback schedule)" = "7 fallback schedule:null" ]
    [ "$(answer --fallback steps)" = "8 fallback steps:null" ]
    [ "$(answer --prefer silent --db db --fallback /bin/false)" = "5 db db:1" ]
    program boastful 'cat db'
    [ "$(kiln lookup --prefer boastful mm | jq 'has("result")')" = false ]
}

@test "a program that fails or prints nonsense is reported, and never passed over" {
    timed 5 1 >db
    matmul --threads 2 | kiln sample --template template --index 0 >foreign
    while IFS='|' read -r body complaint; do
        program source "$body"
        run -1 --separate-stderr kiln lookup --prefer source --db db mm
        echo "$stderr"
        [ -z "$output" ]
        [[ $stderr == *"source "*"$complaint"* ]]
    done <<'END'
exit 3|exited with status 3
kill -9 $$|was killed
echo parallel C k|parallel C k
echo hello|hello
echo {|not valid JSON
cat template|is a template
cat foreign|another task
cat|schedule.steps is not a list
END
    chmod -x source
    run -1 kiln lookup --prefer source mm
    [[ $output == *"not executable"* ]]
}

@test "asking a program for its times or for a list is an error" {
    program source 'touch ran'
    for name in source analytic; do
        run -2 kiln lookup --db $name mm
        [[ $output == *"$name is a program, so it has no times"* ]]
        run -2 kiln lookup --list --fallback $name
        [[ $output == *"$name is a program, so it cannot be listed"* ]]
    done
    run -1 kiln rank source
    [[ $output == *"source is a program, not records: it cannot be listed and has no times"* ]]
    [ ! -e ran ]
}

@test "a missing source is an error, and so is a damaged line under --strict" {
    timed 2 1 >db
    run -1 kiln lookup --db db --fallback typo mm
    [[ $output == *"typo: No such file"* ]]
    run -2 kiln lookup mm
    run -2 kiln lookup --db - <mm
    echo '{"torn' >>db
    run -0 kiln lookup --db db mm
    run -1 kiln lookup --strict --db db mm
}

@test "--fallback analytic gives a vectorised kernel that export checks and delivers" {
    kiln lookup --db /dev/null --fallback analytic mm >answer
    jq -e '.lookup == {tier: "fallback", source: "analytic"} and (has("result") | not) and
        any(.schedule.steps[]; startswith("vectorize"))' answer
    kiln export -o out <answer
    [ -s out/libmatmul.so ]
    # Only the check reads a named input, so without that export must give up.
    cp "$FIXTURES/npy/f32_v1.npy" a.npy
    kiln task "$EXAMPLES/matmul.kiln" -D M=2 -D K=3 -D N=4 --input A=a.npy |
        kiln lookup --fallback analytic >answer
    rm a.npy
    KILN_STORE=empty run -1 kiln export -o unchecked answer
    [[ $output == *a.npy* ]]
    [ ! -e unchecked/libmatmul.so ]
}
