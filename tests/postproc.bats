#!/usr/bin/env bats
# What each postprocessor does, and how rejections are told.
# shellcheck disable=SC2154 # run sets stderr
load helpers

DENSE='input X: f32[32, 32] const W: f32[32, 32]
output Y: f32[i < 32, j < 32] = sum over k < 32: X[i, k] * W[j, k]'
BYTES='input X: u8[4, 16] const W: i8[16, 16]
output Y: i32[i < 4, j < 16] = sum over k < 16: i32(X[i, k]) * i32(W[j, k])'
FROM_DATA='input lengths: i32[4] in [0, 9] input X: f32[9]
output Y: f32[i < 4] = sum over r < lengths[i]: X[r]'

# candidate WORKLOAD STEP...
candidate() {
    echo "$1" >w.kiln
    kiln task w.kiln --target "${TARGET:-host}" --threads 2 |
        jq -c '.schedule = {steps: $ARGS.positional}' --args "${@:2}"
}

# added FLAG...: the steps that postproc adds to `record`. Leaves its output in `finished`.
added() {
    kiln postproc "$@" record >finished
    jq -sr '.[1].schedule.steps - .[0].schedule.steps | join("; ")' record finished
}

correct() {
    kiln build finished | kiln run --check-only | jq -se 'map(.result.checked) == ["all"]'
}

# The error that one postprocessor gives the candidate on stdin.
verdict() {
    kiln postproc --only "$1" --keep-rejected |
        jq -r 'if .error then .error | "\(.stage) \(.kind) \(.message)" else "accepted" end'
}

@test "--list names the postprocessors in order, and --only takes no other" {
    [ "$(kiln postproc --list | cut -d' ' -f1 | paste -sd' ')" = "rewrite-parallel-vectorize-unroll \
rewrite-tensorize rewrite-reduction-block rewrite-layout rewrite-unbound-block \
rewrite-cooperative-fetch disallow-dynamic-loop verify-gpu-code check-limits" ]
    run -2 kiln postproc --only polish /dev/null
    run -2 kiln postproc --layout sometimes /dev/null
}

@test "rewrite-parallel-vectorize-unroll turns each pragma into marks" {
    local only=(--only rewrite-parallel-vectorize-unroll)
    candidate "$DENSE" 'pragma Y auto_parallel 64' >record
    [ "$(added "${only[@]}")" = 'fuse Y i j; parallel Y i.j' ]
    correct
    candidate "$DENSE" 'reorder Y k j' 'pragma Y auto_vectorize 8' >record
    [ "$(added "${only[@]}")" = 'split Y j 8 -> j j.lanes; vectorize Y j.lanes' ]
    correct
    candidate "$DENSE" 'split Y k 4 -> ko ki' 'pragma Y auto_unroll_max_step 16' >record
    [ "$(added "${only[@]}")" = 'unroll Y ki' ]
    candidate "$DENSE" >record
    [ "$(added "${only[@]}")" = '' ]
}

@test "rewrite-reduction-block clears beforehand only a reduction that adds to memory" {
    candidate "$DENSE" 'reorder Y k i j' >record
    [ "$(added --only rewrite-reduction-block)" = 'decompose_reduction Y' ]
    [ "$(kiln show record)" != "$(kiln show finished)" ]
    correct
    candidate "$DENSE" >record
    [ "$(added --only rewrite-reduction-block)" = '' ]
}

@test "rewrite-tensorize uses a dot product where the target has one" {
    local steps=('split Y k 4 -> ko ki' 'reorder Y i ko j ki' 'vectorize Y j')
    TARGET=x86-64-v2 candidate "$BYTES" "${steps[@]}" >record
    [ "$(added --only rewrite-tensorize)" = '' ]
    TARGET=znver4 candidate "$BYTES" "${steps[@]}" >record
    [ "$(added --only rewrite-tensorize)" = 'tensorize Y ki; rewrite_layout W create' ]
    kiln show --asm finished | grep vpdpbusd
    TARGET=x86-64-v3 candidate "$BYTES" "${steps[@]}" >record
    [[ $(added --only rewrite-tensorize) == 'tensorize Y ki'* ]]
    kiln show --asm finished | grep vpmaddwd
    candidate "$BYTES" "${steps[@]}" | kiln postproc >finished
    correct
}

@test "rewrite-layout packs a constant in create, in run, or not at all" {
    candidate "$DENSE" 'split Y j 8 -> jo ji' 'reorder Y i jo k ji' 'vectorize Y ji' >record
    [ "$(added --only rewrite-layout)" = 'rewrite_layout W create' ]
    for mode in none:'' run:run: create:create:; do
        [ "$(added --only rewrite-layout --layout "${mode%%:*}")" = "rewrite_layout W ${mode%%:*}" ]
        [ "$(kiln show finished |
            awk '/^[a-z]+:$/ { part = $1 } /^ *W.packed\[.* = / { print part }' | sort -u)" = "${mode#*:}" ]
        correct
    done
}

@test "rewrite-layout leaves a layout that the schedule chose" {
    candidate "$DENSE" 'rewrite_layout W none' >record
    [ "$(added --only rewrite-layout)" = '' ]
}

@test "disallow-dynamic-loop rejects marks on a loop that data alone bounds" {
    for mark in unroll vectorize; do
        [[ $(candidate "$FROM_DATA" "$mark Y r" | verdict disallow-dynamic-loop) == 'postproc rejected disallow-dynamic-loop: loop r of Y'*'no constant bound' ]]
    done
    [ "$(candidate "$FROM_DATA" 'split Y r 4 -> ro ri' 'unroll Y ri' |
        verdict disallow-dynamic-loop)" = accepted ]
}

@test "check-limits rejects too much code and too much scratch" {
    [[ $(candidate "$DENSE" 'unroll Y i j k' | verdict check-limits) == 'postproc rejected check-limits: code size: needs'* ]]
    [ "$(candidate "$DENSE" 'unroll Y k' | verdict check-limits)" = accepted ]
    local large=${DENSE//32/1024}
    large=${large//f1024/f32}
    [[ $(candidate "$large" 'rfactor Y k' | verdict check-limits) == 'postproc rejected check-limits: scratch: needs 4294967296 bytes'* ]]
    [ "$(candidate "$large" 'rfactor Y k' 'compute_at Y.partial Y j' | verdict check-limits)" = accepted ]
}

@test "postproc changes nothing the second time" {
    for name in conv2d dense_int8 dense_bf16 softmax attention; do
        kiln task "$EXAMPLES/$name.kiln"
    done | kiln sample -n 40 | kiln postproc >once
    jq -se 'length > 150 and any(.schedule.appended)' once
    kiln postproc once | cmp - once
}

@test "one summary counts rejections and internal errors apart, and --keep-rejected gives reasons" {
    {
        candidate "$DENSE" 'unroll Y i j k'
        candidate "$DENSE" 'unroll Y k j i'
        candidate "$DENSE" 'parallel Y k'
        # It takes the name that the postprocessor would give its own loop.
        candidate "$DENSE" 'fuse Y i -> j.lanes' 'reorder Y k j' 'pragma Y auto_vectorize 8'
        candidate "$DENSE"
    } >records
    run -0 --separate-stderr kiln postproc records
    [ "${#lines[@]}" = 1 ]
    [ "${#stderr_lines[@]}" = $(($(kiln postproc --list | wc -l) + 1)) ]
    [[ $stderr == *"1 of 5 candidates accepted, 1 invalid-schedule"* ]]
    [[ $stderr == *"check-limits: 2 rejected, 0 internal errors"* ]]
    [[ $stderr == *"vectorize-unroll: 0 rejected, 1 internal errors"* ]]
    kiln postproc --keep-rejected records |
        jq -se 'map(.error.kind) == ["rejected", "rejected", "invalid-schedule", "unknown", null]'
    run -1 kiln postproc --strict records
}

@test "postproc retries what it rejected, and passes on what sample refused" {
    candidate "$DENSE" 'unroll Y i j k' | kiln postproc --keep-rejected >record
    [ "$(verdict rewrite-layout <record)" = accepted ]
    kiln sample --template <(echo 'parallel Y k') --index 0 record >refused
    kiln postproc refused | cmp - refused
    jq -e '.error.stage == "sample"' refused
}

@test "when all are rejected, postproc and tune end and say by what" {
    printf '%s\n' 'knob a = range(1, 1000000)' 'split Y i a' 'unroll Y r' >template
    candidate "$FROM_DATA" | kiln sample --template template >records
    run -0 kiln postproc records
    [[ $output == *"disallow-dynamic-loop: 64 rejected"*"every candidate was rejected" ]]
    run -1 timeout 100 kiln tune w.kiln --template template --time 600 --db db
    [[ $output == *disallow-dynamic-loop* ]]
}
