# No pipeline waits in silence or for ever, loses a record, or mistakes a user's text for its own.
# shellcheck disable=SC2016,SC2094,SC2154 # scripts are quoted; `start` sets `started`, and `run` `stderr`
load helpers
load pipelines

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir tmp
    export TMPDIR=$PWD/tmp KILN_LOCK=$PWD/lock
    write_product
    tiles 8
    QUICK=(--template template --search grid)
    # The limit only keeps a broken test from hanging.
    TUNE=(timeout --kill-after 5 100 kiln tune product.kiln "${QUICK[@]}")
}

teardown() {
    marked | xargs -r kill -KILL || true
}

# Starts a `kiln run` that keeps the lock, and sets `holder`.
hold_lock() {
    kiln task product.kiln --threads 1 | kiln sample --template template -n 1 | kiln build >built
    start kiln run --repeats 64 --min-time 100 --timeout 1000 built >/dev/null
    holder=$started
    eventually grep -qE "WRITE +$holder [^ ]+ 1 1" /proc/locks
}

stop_holder() {
    hold_lock
    kill -STOP -- "-$holder"
}

@test "whoever waits for the lock names its holder once, and goes on when it is free" {
    hold_lock
    kiln build built >again 2>said 3>&- &
    eventually test -s said
    sleep 0.6
    kill "$holder"
    wait $!
    [ "$(<said)" = "kiln build: waiting for the lock $KILN_LOCK, held by process $holder (kiln-run --repeats 64 --min-time 100 --timeout 1000 built)" ]
    cmp built again
}

@test "tune and batch give up on a stopped holder when the time is over, and charge nothing for it" {
    stop_holder
    run -1 "${TUNE[@]}" --time 0.5
    [ "$(grep -c 'waiting for' <<<"$output")" -eq 1 ]
    [[ ${lines[-1]} == "kiln tune: gave up on the lock $KILN_LOCK, held by process $holder ("*"), which is stopped" ]]
    run -1 timeout 100 kiln batch "${QUICK[@]}" --time 0.3 <<<product.kiln
    [[ ${lines[-1]} == "kiln batch: gave up on the lock "* ]]
    [ "$(cut -d ' ' -f 4 db.jsonl.spent)" = 0 ]
    [ -z "$(ls -A tmp)" ]
}

@test "a resumed tune that gives up on the lock exports the best so far" {
    "${TUNE[@]}" --dry --trials 1
    stop_holder
    run -1 "${TUNE[@]}" --dry --time 0.5 --db db.jsonl -o out
    [ -s out/libproduct.so ]
}

@test "tune skips a candidate that lacks memory to run, here or on a host" {
    echo 'input A: f32[8192] let P: f32[i < 8192, j < 8192] = A[i] * A[j]
        output Y: f32[i < 8192] = max over j < 8192: P[i, j]' >big.kiln
    printf '%s\n' 'knob inline = choice(no, yes)' 'if inline == yes: compute_inline P' >template
    wrap run 'ulimit -v 250000; exec "$REAL" "$@"'
    local hosts
    for hosts in '' :; do
        run -0 kiln tune big.kiln "${QUICK[@]}" --trials 2 --repeats 1 --db "db$hosts" ${hosts:+--hosts <(echo :)}
        [ "$(grep -c 'out of memory.*(ulimit -v); such candidates are skipped' <<<"$output")" -eq 1 ]
        jq -se 'map([.schedule.knobs.inline, .error]) == [["yes", null]]' "db$hosts"
    done
    # Nor does the shortage fail a run that then meets its deadline.
    kiln task big.kiln | kiln sample --template template --all | kiln build >built
    KILN_SKIPPED=mark kiln run --min-time 100 --deadline $((EPOCHSECONDS + 3)) built
}

@test "tune fails if no candidate has the memory to be built" {
    wrap build 'ulimit -s 128; exec "$REAL" "$@"'
    run -1 "${TUNE[@]}" --trials 2
    [ "$(grep -c 'ulimit -s.*skipped' <<<"$output")" -eq 1 ]
    [[ ${lines[-1]} == *'no kernel'*memory* ]]
    [ ! -s db.jsonl ]
}

@test "a host's wait for its lock is shown here, and ends with the time" {
    stop_holder
    printf '%s\n' '#!/bin/bash' 'KILN_LOCK=$PWD/lock exec env -u KILN_WAITS sh -c "${*: -1}"' >connect
    chmod +x connect
    KILN_LOCK=$PWD/free PARALLEL_SSH=./connect run -1 "${TUNE[@]}" --time 0.5 --hosts <(echo board)
    [[ $output == *"kiln run: waiting for the lock "*"(on board)"* ]]
    [[ ${lines[-1]} == "kiln tune: gave up on the lock "*"process $holder "*"stopped, on board" ]]
}

@test "after a signal, an export that waits for the lock goes on without it" {
    stop_holder
    wrap export 'KILN_LOCK=$PWD/lock exec "$REAL" "$@"'
    KILN_LOCK=$PWD/free start kiln tune product.kiln "${QUICK[@]}" --dry --trials 1 -o out
    eventually grep -q 'kiln export: waiting for' log
    kill "$started"
    finish
    [ "$status" -eq 0 ]
    grep "going on without the lock .*process $holder " log
    [ -s out/libproduct.so ]
}

@test "the records outlive a failed export with no --db" {
    wrap export '[[ $* != *winners ]] || exit 1; exec "$REAL" "$@"'
    run -1 "${TUNE[@]}" --dry --trials 1 -o out
    [[ $output =~ records\ are\ kept\ in\ ([^$'\n']*) ]]
    [ "$(trials "${BASH_REMATCH[1]}" | wc -l)" -eq 1 ]
}

@test "a wait for a database's lock is announced and ends at a signal, and no record is lost to it" {
    wrap run '[[ $* != *unseen ]] || { touch measuring && until [[ -e held ]]; do sleep 0.02; done; }
        exec "$REAL" "$@"'
    start kiln tune product.kiln "${QUICK[@]}" --dry --trials 3
    eventually test -e measuring
    MARK=$BATS_TEST_TMPDIR flock --no-fork db.jsonl sh -c 'touch held; kill -STOP $$' 3>&- &
    holder=$!
    PATIENCE=30 eventually grep -q 'waiting for' log
    kill "$started"
    finish
    grep "waiting for the lock on db.jsonl, held by process $holder (sh .*), which is stopped" log
    [ "$(trials tmp/kiln-unsaved-* | wc -l)" -eq 3 ]
}

@test "every record that the database does not take is saved, in the first folder with room" {
    wrap run '[[ $* == *unseen ]] || exec "$REAL" "$@"
        ln -s tmp folder && mv -T folder db.jsonl
        "$REAL" "$@" | while read -r record; do printf "%s\n" "$record" && sleep 0.1; done'
    run -1 kiln batch "${QUICK[@]}" --dry --trials 4 <<<product.kiln
    [[ $output =~ the\ 4\ records\ that\ it\ did\ not\ take\ are\ in\ ([^$'\n']*) ]]
    local saved=${BASH_REMATCH[1]}
    [ "$(trials "$saved" | sort -u | wc -l)" -eq 4 ]
    run -1 kiln append --rescue missing --rescue . db.jsonl "$saved"
    cmp "$saved" kiln-unsaved-*
}

@test "the log may be a FIFO, whose reader stays, leaves or never comes" {
    mkfifo fifo
    timeout 100 cat fifo >whole 3>&- &
    "${TUNE[@]}" --dry --trials 1 --log fifo
    wait $!
    [[ $(<whole) == *'round 1: sample'*'1 trials'*'wall time'* ]]
    [ -p fifo ]
    run -0 "${TUNE[@]}" --dry --trials 1 --log >(head -c 1 >/dev/null)
    run -0 "${TUNE[@]}" --dry --trials 0 --log fifo
    [[ ${lines[-1]} == *'the log is incomplete'* ]]
}

@test "a file that is read back cannot be a FIFO" {
    mkfifo fifo db.jsonl.spent
    run -1 "${TUNE[@]}" --db fifo
    [[ $output == *'cannot be a pipe' ]]
    run -1 timeout 100 kiln batch <<<product.kiln
    run -1 timeout 100 kiln remote -S : --dropped fifo --describe
}

@test "no pipeline has a bare wait, or writes to a process substitution that it would have to wait for" {
    run -1 grep -rnE '^[^#]*(\bwait *($|[;&|}]|[0-9]?>)|>\()' "$ROOT/pipelines"
}

@test "a database's text is not run, and a damaged ledger is not believed" {
    local id
    kiln task product.kiln >task
    id=$(jq -r .task.id task)
    kiln sample --template template -n 1 task | kiln run --dry |
        jq -c '.task.id += " PATH[$(touch${IFS}ran)]+"' >db.jsonl
    echo "$id fake 0 09 stopped - 1" >db.jsonl.spent
    run -0 kiln batch "${QUICK[@]}" --dry --trials 1 task
    [ ! -e ran ]
    [[ $output == *'(1 of 1): --trials 1'* ]]
}

@test "a param, input, knob or comment is not mistaken for the record's own field" {
    source "$ROOT/pipelines/tuning.bash"
    work=$PWD
    local task='"task":{"params":{"score":2},"inputs":{"error":{},"result":{}},"source":"# sketch a \"score\":7 }"}'
    printf '{%s,"schedule":{"template":["# sketch %s"],"knobs":{"score":9}},"score":%s,"later":{"score":%s,"a\\"score":"{"}}\n' \
        "$task" b 0.1 8 "$task" c 0.3 7 "$task" c 0.2 6 >scored
    : >pool
    : >familiar
    merge_by_score pool scored
    [ "$(jq -sc 'map(.score)' pool)" = '[0.3,0.2,0.1]' ]
    [ "$(leaders 1 pool | jq -sc 'map(.score)')" = '[0.3,0.1]' ]
    jq -c '., .error = {}, {result: {}} + .' scored | kiln pool --having result --having error >ended
    jq -se 'length == 6 and all(.error or .result)' ended
}

@test "tune says when the winner uses Winograd's method" {
    cat >slide.kiln <<'END'
input X: f32[10, 4]
const W: f32[3, 4, 4]
output Y: f32[i < 8, o < 4] = sum over r < 3, c < 4: X[i + r, c] * W[r, c, o]
END
    echo 'winograd Y 2' >winograd
    run -0 kiln tune slide.kiln --template winograd --search grid --dry --trials 1
    [ "$(grep -c 'Winograd.*finite data.*largest value in a tile.*--exact' <<<"$output")" -eq 1 ]
    run -0 "${TUNE[@]}" --dry --trials 1 --name winograd
    [[ $output != *--exact* ]]
}

@test "the warnings of a host's run reach the user, once" {
    printf '%s\n' '#!/bin/sh' 'echo "kiln run: warning: few outputs" >&2' 'exec kiln run "$@"' >runner
    printf '%s\n' '#!/bin/bash' 'exec sh -c "${*: -1}"' >connect
    chmod +x runner connect
    kiln task product.kiln | kiln sample --template template -n 4 >candidates
    PARALLEL_SSH=./connect run -0 --separate-stderr kiln remote -S one,two --runner ./runner --dry candidates
    [[ $stderr == 'kiln run: warning: few outputs (on '???')' ]]
}

@test "a Slurm job tunes for the CPUs asked for, and writes its shard through a link" {
    (($(kiln run --describe | jq .threads) > 1)) || skip "there is only one CPU"
    mkdir -p kiln-slurm/shards && touch db.jsonl
    echo product.kiln >kiln-slurm/tasks
    export SLURM_ARRAY_TASK_ID=0 SLURM_ARRAY_TASK_COUNT=1 SLURM_CPUS_ON_NODE=64
    local key
    key=$(sha256sum <<<'  product.kiln' | head -c 16)
    ln -s ../../elsewhere "kiln-slurm/shards/$key.jsonl"
    kiln slurm --job tune --cpus 1 "${QUICK[@]}" --dry --trials 1
    jq -se 'map(.task.target.threads) == [1]' elsewhere
}
