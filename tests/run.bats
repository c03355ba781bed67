load helpers

setup_file() {
    kiln task "$FIXTURES/run/product.kiln" --threads 1 >"$BATS_FILE_TMPDIR/product.json"
    product >"$BATS_FILE_TMPDIR/good.jsonl"
    export GOOD=$BATS_FILE_TMPDIR/good.jsonl
}

# candidate TASK SOURCE [CC-FLAG...]: compiles a kernel into the store, and prints its record.
candidate() {
    local task=$1 source=$2 id
    shift 2
    id=$(echo "$source $*" | md5sum | cut -c 1-32)
    mkdir -p "$KILN_STORE"
    cc -O1 -w -shared -fPIC "$@" "$FIXTURES/run/$source" -o "$KILN_STORE/$id.so" -lm
    jq -c --arg id "$id" '. + {schedule: {id: $id, steps: []}, artifact: {id: $id}}' "$task"
}

product() {
    candidate "$BATS_FILE_TMPDIR/product.json" product.c "$@"
}

# workload ARGUMENTS [TASK-FLAG...] <TEXT: names the workload for `verdict` and `plain`.
workload() {
    arguments=$1
    shift
    cat >plain.kiln
    kiln task plain.kiln --threads 1 "$@" >task.json
}

plain() {
    candidate task.json plain.c "-DARGUMENTS=$arguments" "-DBODY=$1"
}

verdict() {
    plain "$1" | kiln run --check-only | jq -r '.error.kind // .result.checked'
}

# caught KIND MESSAGE CC-FLAG...: the faulty kernel is marked, and the next one is still timed.
caught() {
    local kind=$1 message=$2
    shift 2
    product "$@" | cat - "$GOOD" | kiln run --timeout 0.3 >out.jsonl
    run jq -r '.error.kind // .result.kind, .error.message // .result.checked' out.jsonl
    echo "$output"
    [ "${lines[0]}" = "$kind" ]
    [[ ${lines[1]} == *"$message"* ]]
    [ "${lines[*]:2}" = "measured all" ]
    jq -se '.[0] | (has("result") | not) and .error.stage == "run"' out.jsonl
}

wait_for() {
    for _ in $(seq 500); do
        "$@" && return
        sleep 0.02
    done
    return 1
}

has_ended() {
    [ ! -e "/proc/$1" ] || grep -qs '^State:.Z' "/proc/$1/status"
}

HANG='-DAFTER=FILE *f = fopen("pid", "w"); fprintf(f, "%d", getpid()); fclose(f); for (;;) pause()'

@test "a right kernel gets a time, and its record keeps unknown fields" {
    jq -c '.mine = [1]' "$GOOD" | kiln run >out.jsonl
    jq -e '.mine == [1] and (.result | .kind == "measured" and .checked == "all" and .seconds > 0
        and (.samples | length > 0) and (.at | test("^[0-9-]{10}T[0-9:]{8}\\.[0-9]{3}Z$")))' out.jsonl
}

@test "one wrong element is a wrong answer, and is named" {
    caught wrong-answer "Y[8, 23] with M=9 is" '-DAFTER=if (M) Y[M * N - 1] += 0.002f'
    caught wrong-answer "is nan" '-DAFTER=if (M) Y[5] = NAN'
}

@test "one unwritten element is a wrong answer" {
    caught wrong-answer "Y[3, 7] with M=9 was not written" '-DSKIP=i == 3 && j == 7'
}

@test "a write on either side of an output is caught" {
    caught runtime "past the end of 'Y'" '-DAFTER=Y[M * N] = 0'
    caught runtime "before the start of 'Y'" '-DAFTER=Y[-1] = 0'
}

@test "a read on either side of an input is caught, and so is a write to it" {
    caught runtime "past the end of 'X'" '-DAFTER=sink = X[M * K]'
    caught runtime "before the start of 'X'" '-DAFTER=if (M) sink = X[-1]'
    caught runtime "wrote to 'X'" '-DAFTER=if (M) X[0] = 1'
}

@test "a plan must hold its own copy of the constants, and read nothing beside them" {
    caught runtime "caller's copy of the constant 'W'" '-DCREATE=plan->weights = W'
    caught runtime "before the start of 'W'" '-DCREATE=sink = W[-1]'
}

@test "a crash, an exit, a failed call and a hang each cost one record" {
    caught runtime "crashed" '-DAFTER=*(volatile int *)0 = 1'
    caught runtime "crashed" '-DAFTER=abort()'
    caught runtime "ended the process" '-DAFTER=puts("stray"); fflush(stdout); _exit(0)'
    caught runtime "returned 2" '-DAFTER=return 2'
    caught runtime "create returned NULL" '-DCREATE=return NULL'
    caught run-timeout "more than 0.3 s" '-DAFTER=for (;;) pause()'
}

@test "a kernel must be right on later calls, at any alignment, and at small and odd sizes" {
    caught wrong-answer "not on the first call" '-DAFTER=if (M && plan->calls > 4) Y[0] += 1'
    caught runtime "returned 1" '-DBEFORE=if ((uintptr_t)X % 8) return 1'
    caught runtime "M=0" '-DAFTER=if (M == 0) Y[0] = 0'
    caught wrong-answer "M=1" '-DSKIP=M == 1'
    caught wrong-answer "M=7" '-DSKIP=M == 7 && i == 6'
}

@test "a kernel that failed is never ranked or exported" {
    {
        product '-DSKIP=j > 0'
        product '-DAFTER=Y[-1] = 0'
        product '-DAFTER=abort()'
        product '-DAFTER=for (;;) pause()'
    } | kiln run --timeout 0.1 >failed.jsonl
    kiln run "$GOOD" | cat failed.jsonl - | kiln rank >ranked.jsonl
    [ "$(jq -r .artifact.id ranked.jsonl)" = "$(jq -r .artifact.id "$GOOD")" ]
    run -1 kiln export failed.jsonl -o out
    [ ! -e out/libproduct.so ]
    run -1 kiln run --strict --timeout 0.1 failed.jsonl
}

@test "an unwritten integer is seen whatever its right value" {
    workload 'uint8_t *X, uint8_t *Y' <<<'input X: u8[300] output Y: u8[i < 300] = X[i] | 255'
    [ "$(verdict 'EACH(i, 300) Y[i] = 255')" = all ]
    [ "$(verdict 'EACH(i, 299) Y[i] = 255')" = wrong-answer ]
    [ "$(verdict 'EACH(i, 300) Y[i] = 255 - (i == 9)')" = wrong-answer ]
}

@test "one long serial sum passes, and a sum that is slightly short does not" {
    workload 'float *X, float *Y' <<<'input X: f32[2000000] output Y: f32[] = sum over i < 2000000: X[i] * X[i]'
    [ "$(verdict 'float s = 0; EACH(i, 2000000) s += X[i] * X[i]; *Y = s')" = all ]
    [ "$(verdict 'double s = 0; EACH(i, 2000000) s += X[i] * X[i]; *Y = s')" = all ]
    [ "$(verdict 'double s = 0; EACH(i, 1990000) s += X[i] * X[i]; *Y = s')" = wrong-answer ]
}

@test "one term dropped from one long dot product is caught" {
    workload 'float *A, float *B, float *C' <<<'input A: f32[8, 4608] input B: f32[4608, 20]
        output C: f32[i < 8, j < 20] = sum over k < 4608: A[i, k] * B[k, j]'
    local start='EACH(i, 8) EACH(j, 20) { float s = 0;'
    local end='s += A[i * 4608 + k] * B[k * 20 + j]; C[i * 20 + j] = s; }'
    [ "$(verdict "$start EACH(k, 4608) $end")" = all ]
    [ "$(verdict "$start EACH(k, 4608 - (i == 7 && j == 19)) $end")" = wrong-answer ]
}

@test "a small difference of large terms may be fused or rounded, but not wrong" {
    workload 'float *X, float *Y' <<<'input X: f32[500] in [1, 1.001] output Y: f32[i < 500] = X[i] * 10001 - 10000'
    [ "$(verdict 'EACH(i, 500) { volatile float t = X[i] * 10001; Y[i] = t - 10000; }')" = all ]
    [ "$(verdict 'EACH(i, 500) Y[i] = fmaf(X[i], 10001, -10000)')" = all ]
    [ "$(verdict 'EACH(i, 500) Y[i] = fmaf(X[i], 10001, -10000) + 0.02f')" = wrong-answer ]
}

@test "an exact quotient has no tie" {
    workload 'int32_t *A, int32_t *Y' <<<'input A: i32[999] in [0, 9999]
        let whole: i32[i < 999] = i32(floor(f32(A[i]) / 41))
        output Y: i32[i < 999] = whole[i] * 1000'
    [ "$(verdict 'EACH(i, 999) Y[i] = A[i] / 41 * 1000')" = all ]
    [ "$(verdict 'EACH(i, 999) Y[i] = (int)floorf(A[i] * (1.0f / 41)) * 1000')" = wrong-answer ]
    [ "$(verdict 'EACH(i, 999) Y[i] = (A[i] + 1) / 41 * 1000')" = wrong-answer ]
}

@test "a comparison of exact values has no tie" {
    workload 'float *X, int32_t *Y' <<<'input X: f32[64] let top: f32[] = max over i < 64: X[i]
        output Y: i32[i < 64] = X[i] >= top[]'
    local top='float t = -1; EACH(i, 64) t = fmaxf(t, X[i]);'
    [ "$(verdict "$top EACH(i, 64) Y[i] = X[i] >= t")" = all ]
    [ "$(verdict "$top EACH(i, 64) Y[i] = X[i] > t")" = wrong-answer ]
}

@test "infinities and NaN must be where they belong" {
    workload 'float *X, float *Y' <<<'input X: f32[64] output Y: f32[i < 64] = i == 0 ? -inf : sqrt(X[i])'
    [ "$(verdict 'EACH(i, 64) Y[i] = i ? sqrtf(X[i]) : -INFINITY')" = all ]
    [ "$(verdict 'EACH(i, 64) Y[i] = i ? sqrtf(X[i]) : -3e38f')" = wrong-answer ]
    [ "$(verdict 'EACH(i, 64) Y[i] = i ? sqrtf(fmaxf(X[i], 0)) : -INFINITY')" = wrong-answer ]
}

@test "an overflow that fusing avoids may give either result, in later stages too" {
    workload 'float *X, float *Y' <<<'input X: f32[64] in [4, 6] let t: f32[i < 64] = X[i] * 1e38 - 3e38
        output Y: f32[i < 64] = i == 9 ? t[i] * 1e-30 : X[i]'
    [ "$(verdict 'EACH(i, 64) Y[i] = i == 9 ? INFINITY : X[i]')" = all ]
    [ "$(verdict 'EACH(i, 64) Y[i] = i == 9 ? fmaf(X[i], 1e38f, -3e38f) * 1e-30f : X[i]')" = all ]
    [ "$(verdict 'EACH(i, 64) Y[i] = X[i]')" = wrong-answer ]
}

@test "a task too large to compare whole is sampled, and must still write every element" {
    workload 'uint8_t *X, uint8_t *Y' <<<'input X: u8[6000] output Y: u8[i < 6000, j < 6000] = X[i] ^ X[j]'
    local loops='EACH(i, 6000) EACH(j, 6000)'
    [ "$(verdict "$loops Y[i * 6000 + j] = X[i] ^ X[j]")" = sample ]
    [ "$(verdict "$loops Y[i * 6000 + j] = X[i] ^ X[j] ^ (j == 5999)")" = wrong-answer ]
    [ "$(verdict "$loops if (i != 3001 || j != 2777) Y[i * 6000 + j] = X[i] ^ X[j]")" = wrong-answer ]
}

@test "a search compares a sample that meets every row, column and corner, and --check-only all" {
    workload 'uint8_t *X, uint8_t *Y' <<<'input X: u8[2600] output Y: u8[i < 2000, j < 2600] = (X[i] ^ X[j]) + X[(i + j) / 2] + X[j / 2] + X[i / 3] + X[j / 3]'
    local right='Y[i * 2600 + j] = (X[i] ^ X[j]) + X[(i + j) / 2] + X[j / 2] + X[i / 3] + X[j / 3]' fault
    local loops='EACH(i, 2000) EACH(j, 2600)'
    [ "$(verdict "$loops $right")" = all ]
    {
        plain "$loops $right"
        for fault in 'i == 1337' 'j == 511' 'j == 2048' 'i == 0 && j == 2599' 'i == 1999 && j == 0' \
            'i == 1000 && j == 1300'; do
            plain "$loops $right + ($fault)"
        done
        plain "$loops if (i != 701 || j != 1777) $right"
    } | kiln run >out.jsonl
    jq -se '.[0].result.checked == "sample" and (.[1:] | length == 7 and all(.error.kind == "wrong-answer"))' out.jsonl
}

# blameless MESSAGE: run fails on in.jsonl without marking its first record, and goes on.
blameless() {
    local code=0
    kiln run in.jsonl "$GOOD" >out.jsonl 2>messages || code=$?
    [ "$code" = 1 ]
    grep -F "$1" messages
    [ "$(jq -sc 'map([has("result"), has("error")])' out.jsonl)" = '[[false,false],[true,false]]' ]
}

@test "a missing artifact marks no candidate and is exit 1" {
    jq -c '.artifact.id = "0123456789abcdef0123456789abcdef"' "$GOOD" >in.jsonl
    blameless "missing from the store"
    jq -c 'del(.artifact)' "$GOOD" >in.jsonl
    blameless "kiln build"
}

@test "test data that leads out of range is not the candidate's fault" {
    workload 'int32_t *ids, float *X, float *Y' <<<'input ids: i32[50] in [0, 10] input X: f32[10]
        output Y: f32[i < 50] = X[ids[i]]'
    plain 'return 2' >in.jsonl
    blameless "reads 'X' at index 10"
}

@test "a task that does not fit in memory is refused at once" {
    workload 'float *X, float *Y' <<<'param N = 1 input X: f32[N] output Y: f32[i < N, j < N] = X[i]'
    jq -c '.task.params.N = 4000000' task.json >larger.json
    mv larger.json task.json
    plain '' >in.jsonl
    blameless "do not fit in memory"
}

@test "a record with its code runs from an empty store, and a damaged cache is recomputed" {
    workload 'float *X, float *Y' <<<'input X: f32[300000] output Y: f32[i < 300000] = X[i] * X[i] + 1'
    plain 'EACH(i, 300000) Y[i] = X[i] * X[i] + 1' >in.jsonl
    base64 -w 0 "$KILN_STORE/$(jq -r .artifact.id in.jsonl).so" >code
    jq -c --rawfile code code '.artifact.code = $code' in.jsonl >embedded.jsonl
    KILN_STORE=$PWD/other kiln run --strict --check-only embedded.jsonl
    local cached=(other/*.ref)
    [ -s "${cached[0]}" ]
    printf XXXX | dd of="${cached[0]}" bs=1 seek=4001 conv=notrunc
    KILN_STORE=$PWD/other kiln run --strict --check-only embedded.jsonl
}

@test "one artifact is timed once, and earlier failures are passed on" {
    jq -c '., (.schedule.id = "aa"), .error = {stage: "build", kind: "compile", message: "m"}' "$GOOD" |
        kiln run >out.jsonl
    jq -se '.[0].result == .[1].result and .[2].error.kind == "compile" and .[2].result == null' out.jsonl
}

@test "the baseline sets the scale, as far as drift can explain it" {
    kiln run "$GOOD" | jq -c '.result.seconds = 1000' >baseline.jsonl
    # A call sleeps 4 ms or more, and the machine seems to run faster than it ever can.
    product '-DAFTER=usleep(4000)' | kiln run --baseline baseline.jsonl |
        jq -e '.result.seconds >= 0.005 and .result.seconds < 100'
}

@test "the luckiest time does not set the scale, so luck does not compound from call to call" {
    # earlier NAME SECONDS [FIELDS]: a record whose kernel leaves the file NAME behind.
    earlier() {
        product "-DCREATE=fclose(fopen(\"$PWD/$1.ran\", \"w\"))" |
            jq -c ".result = {kind: \"measured\", seconds: $2, ${3:-}}"
    }
    { earlier slow 2000 && earlier old 1100 && earlier lucky 1000 && earlier late 1050; } >baseline.jsonl
    kiln run --strict --baseline baseline.jsonl "$GOOD" >/dev/null
    [ "$(echo ./*.ran)" = ./old.ran ]
    rm old.ran
    { earlier winner 1200 'race: "ab"' && earlier later 1010; } >>baseline.jsonl
    kiln run --strict --baseline baseline.jsonl "$GOOD" >/dev/null
    [ "$(echo ./*.ran)" = ./winner.ran ]
}

@test "a stall in one turn of three does not change how two kernels compare" {
    [ "$("$PROGRAMS/paired_ratio" 3 "11 12 13 17 18 16.5 11 11 12" "10 11 10 15 15 16 18 19 20")" = 1.100 ]
    [ "$("$PROGRAMS/paired_ratio" 2 "10 40" "10 10")" = 2.000 ]
}

@test "a race gives fresh times under one id, and leaves out what fails during it" {
    {
        kiln run "$GOOD" | jq -c '.result.seconds = 1000'
        product '-DAFTER=if (plan->calls > 50) abort()'
        product -DCOPY
    } | kiln run --race --race-time 0.2 >out.jsonl
    jq -se '.[0].result.seconds < 1 and (.[0].result.race | type == "string")
        and .[0].result.race == .[2].result.race and .[1].error.kind == "runtime"' out.jsonl
}

@test "a race that cannot be held refuses each of its entrants, and no others" {
    kiln task "$FIXTURES/run/product.kiln" --target cuda:sm_90 >gpu.json
    { candidate gpu.json product.c && cat "$GOOD" && candidate gpu.json product.c -DCOPY; } >in.jsonl
    export CUDA_VISIBLE_DEVICES=
    kiln run --serve --race --race-time 0.1 in.jsonl >out.jsonl
    jq -se 'map(.result.kind // .refusal[:18]) == ["cannot run product", "measured", "cannot run product"]' out.jsonl
    run -1 --separate-stderr kiln run --race --race-time 0.1 in.jsonl
    [ "${#lines[@]}" = 3 ]
    # shellcheck disable=SC2154 # run sets it
    [ "$(grep -c "cannot run product" <<<"$stderr")" = 1 ]
}

@test "--check-only gives no time" {
    kiln run --check-only "$GOOD" | jq -e '.result | .kind == "checked" and .checked == "all" and .seconds == null'
}

@test "--dry gives seeded fake times without an artifact" {
    jq -c 'del(.artifact) | ., .schedule.steps = ["unroll Y k"]' "$GOOD" >in.jsonl
    fake() { kiln run --dry --seed "$1" in.jsonl | jq -r 'select(.result.kind == "fake").result.seconds'; }
    [ "$(fake 1 | sort -u | wc -l)" = 2 ]
    [ "$(fake 1)" = "$(fake 1)" ]
    [ "$(fake 1)" != "$(fake 2)" ]
}

@test "--describe prints the host's target, and run links neither LLVM nor OpenMP" {
    [ "$(kiln run --describe | jq -S .)" = "$(kiln task "$FIXTURES/run/product.kiln" | jq -S .task.target)" ]
    run -0 ldd "$(kiln --exec-path)/kiln-run"
    [[ $output != *LLVM* && $output != *libgomp* ]]
}

@test "--deadline cuts a candidate short without recording it" {
    product "$HANG" | cat "$GOOD" - "$GOOD" >in.jsonl
    kiln run --timeout 100 --deadline $(($(date +%s) + 3)) in.jsonl >out.jsonl
    [ "$(jq -r .result.kind out.jsonl)" = measured ]
    wait_for has_ended "$(cat pid)"
    run -0 kiln run --deadline 1 "$GOOD"
    [ -z "$output" ]
}

@test "a signal ends run and its child, and marks no candidate" {
    product "$HANG" | cat "$GOOD" - >in.jsonl
    for signal in INT TERM KILL; do
        rm -f pid
        kiln run --timeout 100 in.jsonl >out.jsonl 3>&- &
        wait_for test -s pid
        kill -s "$signal" $!
        wait $! && false
        wait_for has_ended "$(cat pid)"
        [ "$(jq -r .result.kind out.jsonl)" = measured ]
    done
}

@test "timing holds the lock alone, and waiting for it is no timeout" {
    product "$HANG" >hang.jsonl
    kiln run --timeout 1 hang.jsonl >first.jsonl 3>&- &
    wait_for test -s pid
    product "-DCREATE=if (kill($(cat pid), 0) == 0) abort()" | kiln run --timeout 0.3 --strict
    wait $!
    [ "$(stat -c %a "$KILN_LOCK")" = 666 ]
}

@test "--repeats gives every candidate that many samples, and --min-time makes each last" {
    product '-DBEFORE=usleep(5000)' >slow.jsonl
    cat "$GOOD" slow.jsonl | kiln run --repeats 7 | jq -se 'map(.result.samples | length) == [7, 7]'
    cat "$GOOD" slow.jsonl | kiln run --race --repeats 2 | jq -se 'map(.result.samples | length) == [2, 2]'
    local began=${EPOCHREALTIME//[!0-9]/}
    kiln run --repeats 2 --min-time 0.3 --cool-down 0.4 "$GOOD" | jq -e '.result.seconds < 0.1'
    ((${EPOCHREALTIME//[!0-9]/} - began >= 1000000))
    run -2 kiln run --repeats 65 "$GOOD"
}

@test "cold times are marked, and a warm baseline does not scale them" {
    [[ $KILN_BUILD != */sanitized ]] || skip "flushing would walk the terabytes of ASan's shadow memory"
    product "-DCREATE=fclose(fopen(\"$PWD/control.ran\", \"w\"))" | jq -c '.result = {kind: "measured", seconds: 1}' >warm.jsonl
    kiln run --flush-cache --baseline warm.jsonl "$GOOD" | jq -e '.result.cold and .result.checked == "all"'
    [ ! -e control.ran ]
    jq -c '.result.cold = true' warm.jsonl | kiln run --flush-cache --baseline - "$GOOD"
    [ -e control.ran ]
}

@test "--cold-constants evicts what the kernel says are its constants, and needs it to say" {
    run -1 kiln run --cold-constants "$GOOD"
    [[ $output == *'kiln build'*again* ]]
    kiln build "$GOOD" | kiln run --cold-constants | jq -e '.result | .cold_constants and (.cold | not)'
}

@test "a race whose checks have used up its time still takes its fewest turns" {
    kiln run --race --race-time 1e-9 "$GOOD" | jq -e '.result.samples | length == 3'
}

@test "--cut-off stops a candidate that is far behind the best, and says why" {
    product "$HANG" | cat "$GOOD" - "$GOOD" | kiln run --timeout 1000 --cut-off 2 >out.jsonl
    jq -se 'map(.error.kind) == [null, "run-timeout", null] and (.[1].error.message | test("cut off"))' out.jsonl
}

@test "a time that the control scaled says by how much" {
    product '-DBEFORE=usleep(3000)' | jq -c '.result = {kind: "measured", seconds: 1e-3}' >stalled.jsonl
    kiln run --repeats 1 --baseline stalled.jsonl "$GOOD" >scaled.jsonl
    jq -e '.result.slowdown == 1.8' scaled.jsonl
    mkdir 0 && cp "$BATS_FILE_TMPDIR/product.json" 0/task
    jq -c '.result.seconds = 1e-4' scaled.jsonl >0/history
    kiln round --state . start
    kiln round --state . review | grep "^speed='180 us"
}

@test "a kernel that someone else kills once is not blamed" {
    product "-DBEFORE=if (remove(\"$PWD/once\") == 0) raise(SIGKILL)" >unlucky.jsonl
    touch once
    kiln run --strict unlucky.jsonl
    [ ! -e once ]
    product '-DBEFORE=raise(SIGKILL)' | kiln run | jq -e '.error.kind == "runtime"'
}
