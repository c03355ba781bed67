load helpers
load pipelines

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir tmp
    export TMPDIR=$PWD/tmp
    write_product
}

# Tunes without end in a session of its own, and sends it signal $1 once it has measured something.
# With $2 as "-", the whole process group gets it, as from a terminal.
interrupt() {
    setsid env --default-signal=INT kiln tune product.kiln --time 600 -o out --db db.jsonl \
        2>log 3>&- &
    local tuner=$!
    until grep -q trials log; do
        kill -0 "$tuner"
        sleep 0.05
    done
    kill -s "$1" -- "$2$tuner"
    status=0
    wait "$tuner" || status=$?
    [ "$status" -eq $((128 + $(kill -l "$1"))) ]
    [ -s out/libproduct.so ]
    [ "$(jq -s 'map(select(.result)) | length' db.jsonl)" -ge 1 ]
    [ -z "$(jq 'select(.error.stage == "run")' db.jsonl)" ]
    [ -z "$(ls -A tmp)" ]
    run -1 pgrep --session "$tuner" --runstates R,S,D
}

@test "tune makes exactly the trials asked for, races the finalists and exports, in any folder" {
    mkdir "it's {a} \"dir\"" && cd "it's {a} \"dir\"" && mkdir tmp
    mv ../product.kiln .
    TMPDIR=$PWD/tmp run -0 --separate-stderr kiln tune "$PWD/product.kiln" --trials 7 \
        --db "$PWD/my db" -o "$PWD/my out"
    [ -z "$output" ]
    # shellcheck disable=SC2154 # set by run
    [[ $stderr == *"7/7 trials"* && $stderr != *$'\r'* ]]
    [ "$(trials "my db" | sort -u | wc -l)" -eq 7 ]
    [ "$(trials "my db" | wc -l)" -eq 7 ]
    kiln rank --top 1 "my db" | jq -e '.result.race and .result.checked == "all"'
    [ -s "my out/product.h" ]
    [ -z "$(ls -A tmp)" ]
}

@test "a second call with the same seed tries only new schedules and code, after a torn line" {
    kiln tune product.kiln --dry --trials 4 --seed 5
    printf '{"v":1,"task":{"i' >>db.jsonl
    kiln tune product.kiln --dry --trials 6 --seed 5
    kiln rank --all db.jsonl >whole
    [ "$(trials whole | sort -u | wc -l)" -eq 10 ]
    [ "$(jq -r 'select(.result.race | not) | .artifact.id' whole | sort | uniq -d)" = "" ]
}

@test "tasks on stdin share the trials" {
    { kiln task product.kiln && kiln task product.kiln -D N=16 && kiln task product.kiln; } |
        kiln tune --dry --trials 5
    [ "$(jq -sc 'map(select(.result.race | not).task.params.N) | sort' db.jsonl)" = "[16,16,32,32,32]" ]
}

@test "tune ends when a template is exhausted, and fake times do not count as trials of a real search" {
    printf '%s\n' 'knob t = choice(2, 4)' 'split C i t -> io ii' 'reorder C io j k ii' >template
    run -0 kiln tune product.kiln --template template --dry --time 600
    [[ $output == *exhausted* ]]
    kiln tune product.kiln --template template --trials 2
    [ "$(kiln rank db.jsonl | jq -sc 'map([.result.kind, .schedule.knobs.t]) | sort')" = \
        '[["measured",2],["measured",4]]' ]
}

@test "a budget too short for a round still gives a kernel" {
    kiln tune product.kiln --time 0.01 -o out
    [ -s out/libproduct.a ]
    [ ! -e db.jsonl ]
}

@test "Ctrl-C keeps what was measured, exports the best and leaves nothing behind" {
    interrupt INT -
}

@test "so does SIGTERM" {
    interrupt TERM ''
}

@test "when every candidate fails, tune says why and exits 1 with nothing exported" {
    # shellcheck disable=SC2016
    wrap run '"$REAL" "$@" | jq -c "del(.result) | .error = {stage: \"run\", kind: \"runtime\", message: \"it crashed\"}"'
    run -1 kiln tune product.kiln --dry --search random --time 600 --max-errors 6 -o out
    [[ $output == *"6 runtime at run, such as: it crashed"* ]]
    [ ! -e out ]
}

@test "when every candidate is rejected, tune says by what" {
    printf '%s\n' 'unroll C i' 'unroll C j' 'unroll C k' >template
    run -1 kiln tune product.kiln -D N=512 --template template --time 600 -o out
    [[ $output == *"rejected at postproc, such as: "* ]]
    [ ! -e out ]
}

@test "tune refuses at once what could not end well" {
    run -2 kiln tune product.kiln --time soon
    run -2 kiln tune product.kiln --trials -1
    run -2 kiln tune product.kiln --frobnicate
    run -2 kiln tune product.kiln --search clever
    [[ $output == *"grid learned random"* ]]
    run -2 kiln tune product.kiln --layout sometimes
    run -1 kiln tune product.kiln --db same --log ./same
    run -2 kiln tune </dev/null
    run -1 kiln tune missing.kiln
    run -1 kiln tune product.kiln --template missing
    [[ $output == *"missing"* ]]
    run -1 kiln tune product.kiln -o product.kiln/out
    [[ $output == *"cannot export"* ]]
    cp product.kiln precious
    run -1 kiln tune product.kiln --db precious
    cmp product.kiln precious
    run -1 kiln tune -o out < <(kiln task product.kiln && kiln task product.kiln -D N=8)
    [[ $output == *--name* ]]
}

@test "the learned search trains, evolves and descends, and only the log hears of it" {
    run -0 kiln tune product.kiln -D N=64 --target x86-64-v3 --threads 2 --seed 1 --dry --trials 22 --log log
    [[ $output != *postproc* && $output != *"kiln train"* ]]
    grep -q 'kiln train: trained on' log
    grep -q 'mutate --neighbours' log
    [ "$(grep -c 'candidates accepted' log)" -eq "$(grep -cE 'round [0-9]+: (sample|kiln mutate)' log)" ]
    tail -n 1 log | grep -E 'building .* measuring .* searching'
    [ "$(jq -s 'map(.schedule.template[0]) | unique | length' db.jsonl)" -gt 1 ]
}

@test "a budget of trials and a seed decide the search" {
    kiln tune product.kiln --dry --trials 6 --seed 1 --db first
    kiln tune product.kiln --dry --trials 6 --seed 1 --db second
    [ "$(trials first)" = "$(trials second)" ]
}

@test "grid search goes through a template in order, and a second call goes on from there" {
    tiles 6
    kiln tune product.kiln --dry --search grid --template template --trials 2
    run -0 kiln tune product.kiln --dry --search grid --template template --trials 100
    [[ $output == *exhausted* ]]
    [ "$(jq -sc 'map(select(.result.race | not).schedule.knobs.t)' db.jsonl)" = '[2,3,4,5,6,7]' ]
}

@test "random search uses no model, and --layout reaches the candidates" {
    sed -i 's/input B/const B/' product.kiln
    kiln tune product.kiln --dry --search random --layout none --trials 4
    jq -se 'all(has("score") | not) and (any(.[].schedule.steps[]; test("create")) | not)' db.jsonl
    kiln tune product.kiln --dry --search random --trials 4
    jq -se 'any(.[].schedule.steps[]; test("create"))' db.jsonl
}

@test "the best schedule of the nearest shape is tried second, and its records train the model" {
    tiles 24
    kiln task product.kiln -D N=40 | kiln sample --template template --all | kiln run --dry >near
    kiln task product.kiln -D N=900 | kiln sample --template template --all | kiln run --dry >far
    cat far near >db.jsonl
    kiln tune product.kiln --dry --template template --trials 2 --log log
    [ "$(sed -n 50p db.jsonl | jq -c '[.task.params.N, .schedule.knobs]')" = \
        "$(kiln rank --top 1 near | jq -c '[32, .schedule.knobs]')" ]
    grep -q 'trained on 49 records' log
}

@test "the choice made with no measuring is each task's first trial, and runs in its final" {
    { kiln task product.kiln --name a && kiln task product.kiln -D N=20 --name b; } >tasks
    kiln lookup --fallback analytic tasks >untuned
    for call in first second; do
        kiln tune --dry --trials 30 --db db.jsonl <tasks
        jq -se --slurpfile untuned untuned '[$untuned[].schedule.id] as $chosen | group_by(.task.name) |
            (map(.[0].schedule.id) == $chosen) and ([.[] | last.result.race as $final |
                .[] | select(.result.race == $final).schedule.id] | contains($chosen))' db.jsonl ||
            { echo "in the $call call" && false; }
    done
    # Its place alone would not have got it there.
    [ "$(kiln rank --top 6 db.jsonl | grep -cFf <(jq -r .schedule.id untuned))" -lt 2 ]
}

@test "progress names the phase before any trial, and a time that is too short is said to be" {
    run -0 kiln tune product.kiln --dry --time 0.01
    [[ $output == *preparing*searching*building*measuring*"needs about --time "[1-9]* ]]
    run -0 kiln tune product.kiln -D N=16384 --threads 1 --dry --time 1
    [[ $output == *"--time is too short: checking even one kernel"*searching* ]]
    run -0 kiln tune product.kiln --dry --trials 2 --time 600
    [[ $output != *"too short"* ]]
}

@test "of a long history a search reads the best and the newest, and tries none of it again" {
    printf '%s\n' 'knob s = range(1, 64)' 'knob t = range(1, 40)' 'split C i s -> io ii' 'split C k t' >template
    kiln task product.kiln -D N=64 | kiln sample --template template --all | kiln postproc | kiln run --dry >all
    # A race's winner, which a later race found to be slow.
    head -n 1 all | jq -c '.result |= (.seconds = 1e-9 | .race = "a" | .at = "2020-01-01T00:00:00Z"),
        .result |= (.seconds = 9 | .race = "b" | .at = "2020-01-02T00:00:00Z")' >raced
    sed -n 2p all | jq -c '.result |= (.race = "b" | .at = "2020-01-02T00:00:00Z")' >>raced
    tail -n +3 all | cat raced - >rest && mv rest all
    mkdir 0 && kiln task product.kiln -D N=64 >0/task
    kiln round --state . start --trials 9 --kind fake all | grep -x "known=$(wc -l <all)"
    [ "$(wc -l <0/history)" -le 2001 ]
    cmp <(kiln rank --top 500 all) <(kiln rank --top 500 0/history)
    cmp <(tail -n 1500 all) <(tail -n 1500 0/history)
    kiln round --state . begin
    kiln round --state . pick all | grep -x proposed=0
}

@test "a search with cold constants neither reads nor ranks with a warm one's times" {
    sed -i 's/input B/const B/' product.kiln
    tiles 2
    kiln tune product.kiln --template template --trials 2
    run -0 kiln tune product.kiln --template template --trials 2 --cold-constants
    [[ $output == *"best kernel takes "*", cold-constants" ]]
    [ "$(trials | wc -l)" -eq 4 ]
    kiln rank db.jsonl | jq -se 'map(.result.cold_constants) == [null, null]'
    kiln rank --kind cold-constants db.jsonl | jq -se 'map(.result.cold_constants) == [true, true]'
    kiln rank --kind cold-constants db.jsonl >cold
    kiln tune product.kiln --trials 0 --db cold -o out
}

@test "the heavier task gets the trials, and the table is printed" {
    { kiln task product.kiln --name light && kiln task product.kiln -D N=16 --name heavy --weight 1e6; } >tasks
    run -0 kiln tune --dry --search random --trials 36 <tasks
    [[ $output == *"weighted latency"*light*heavy*total* ]]
    kiln report --json db.jsonl | jq -e '.tasks | .[0].trials <= 12 and .[1].trials >= 24'
}

@test "--early-stopping ends a task after that many trials without a gain" {
    tiles 24
    run -0 kiln tune product.kiln --dry --search grid --template template --early-stopping 3 --time 600
    [[ $output == *"stopped early"* ]]
    kiln report --json db.jsonl | jq -e '.tasks[0] | .trials_since_gain == 3 and .trials < 24'
}

@test "a task whose candidates all fail is given up, shows as failed, and does not stop the others" {
    # shellcheck disable=SC2016
    wrap run '"$REAL" "$@" | jq -c "if .task.name == \"bad\" then del(.result) |
        .error = {stage: \"run\", kind: \"runtime\", message: \"it crashed\"} else . end"'
    { kiln task product.kiln --name bad && kiln task product.kiln -D N=16 --name good; } >tasks
    run -1 kiln tune --dry --search random --trials 16 --max-errors 5 --db db.jsonl -o out <tasks
    grep -E '^bad .* 5 +failed +5 runtime$' <<<"$output"
    grep -E '^good .* 11 +no ' <<<"$output"
    [ -s out/libgood.so ]
}

@test "a template that suits only one task fails only the other" {
    tiles 2
    sed 's/C:/D:/' product.kiln >other.kiln
    run -1 kiln tune other.kiln product.kiln --dry --template template --trials 100
    grep -E '^other .* failed .*invalid-schedule' <<<"$output"
    grep -E '^product .* 2 +yes ' <<<"$output"
}

@test "a copy of the released tune still works, and its random search makes the same decisions" {
    local released=$FIXTURES/released name
    [ "$(cksum <"$released/kiln-released")" = '294526664 4035' ]
    { kiln task product.kiln --name a && kiln task product.kiln -D N=16 --name b; } >tasks
    for name in tune released; do
        PATH=$released:$PATH kiln "$name" --dry --search random --trials 24 --db "$name" -o "$name.out" <tasks
        jq -c '[.task.id, .schedule.id, .score, .result.race != null]' "$name" >"$name.trials"
    done
    cmp tune.trials released.trials
    grep -q true released.trials
    [ -s released.out/libb.so ]
    PATH=$released:$PATH kiln released --dry --trials 12 --db learned --log log <tasks
    [ "$(trials learned | wc -l)" -eq 12 ]
    grep -q 'kiln train: trained on' log
    tiles 2
    PATH=$released:$PATH run -0 kiln released product.kiln --dry --search grid --template template --time 600
    [[ $output == *exhausted* ]]
}

@test "round keeps time back for the race and the export, and refuses a state that is not its own" {
    local since=$((EPOCHSECONDS * 1000))
    run -1 kiln round --state . begin
    run -1 kiln round --state . start
    mkdir 0 && kiln task product.kiln >0/task
    tiles 2
    kiln sample --template template -n 1 0/task | kiln run --dry >0/history
    kiln round --state . start --time 600 --since "$since" --export
    run -1 kiln round --state . end
    run -1 kiln round --state . review --task 1
    kiln round --state . begin | grep -x "run_until=$((since / 1000 + 596)).550"
    kiln sample --template template --all 0/task | kiln round --state . pick | grep -x proposed=1
    kiln round --state . start --time 600 --since $((since - 597000)) --export
    [ -z "$(kiln round --state . begin)" ]
    printf '\x7f' | dd of=state conv=notrunc status=none
    run -1 kiln round --state . begin
    [[ $output == *'another version'* ]]
    run -2 kiln round --state . dance
}

@test "round keeps more time back for the export of a large task" {
    local since=$((EPOCHSECONDS * 1000)) run_until
    echo 'input X: f32[4000, 4000] output Y: f32[i < 4000, j < 4000] = exp(X[j, i])' >large.kiln
    mkdir 0 && kiln task large.kiln >0/task
    jq -c '.schedule = {id: "aa", steps: []} | .result = {kind: "measured", seconds: 1e-4}' 0/task >0/history
    kiln round --state . start --time 600 --since "$since" --export
    run_until=$(kiln round --state . begin | sed -n 's/^run_until=//p')
    ((${run_until%.*} - since / 1000 < 595))
}

@test "pick drains a pipe when the batch is full, and skips what has no task" {
    mkdir 0 && kiln task product.kiln >0/task
    kiln round --state . start --trials 1
    kiln round --state . begin
    echo '{"schedule": {"id": "a"}}' >candidates
    kiln sample -n 200 0/task >>candidates
    kiln round --state . pick candidates | grep -x proposed=1
    sed -n 2p candidates | cmp - proposed
    run -0 bash -o pipefail -c 'kiln sample -n 200 0/task | kiln round --state . pick'
    [ "$output" = $'proposed=1\nlate=0' ]
}

@test "a search goes on if the clock is set back while it proposes" {
    # Once it is unset, EPOCHREALTIME is an ordinary variable.
    sed 's/^propose_random() {/&\n    unset EPOCHREALTIME \&\& EPOCHREALTIME=1.000000/' \
        "$(kiln --exec-path)/kiln-tune" >kiln-early
    chmod +x kiln-early
    PATH=$PWD:$PATH kiln early product.kiln --dry --search random --trials 1
    [ "$(kiln report --json db.jsonl | jq .total.trials)" = 1 ]
}

@test "pool marks repeats of a score down, and spreads trials over sketches" {
    printf '{"n":%s,"schedule":{"template":["# sketch %s"]},"score":%s}\n' \
        1 a 1 2 a 1 3 a 0.9 4 b 0.6 >scored
    order() { kiln pool "$@" scored | jq -j .n; }
    [ "$(order)" = 1324 ]
    head -n 1 scored >first
    [ "$(order --familiar first)" = 3124 ]
    [ "$(order --spread first)" = 1423 ]
    [ "$(order --leaders 2)" = 124 ]
}
