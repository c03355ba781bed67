#!/usr/bin/env bats
# Integers in narrow types: the step `narrow`, dot products of unpacked factors, and weights that
# are quantised in blocks.
load helpers

BLUR='input X: u8[10, 66]
let wide: i32[y < 10, x < 66] = i32(X[y, x])
let row: i32[y < 10, x < 64] = wide[y, x] + wide[y, x + 1] + wide[y, x + 2]
output Y: u8[y < 8, x < 64] = u8((row[y, x] + row[y + 1, x] + row[y + 2, x]) / 9)'

setup() {
    cd "$BATS_TEST_TMPDIR" || return
}

# candidate WORKLOAD STEP...
candidate() {
    echo "$1" >w.kiln
    kiln task w.kiln --target "${TARGET:-host}" --threads 2 |
        jq -c '.schedule = {steps: $ARGS.positional}' --args "${@:2}" >record
}

all_right() {
    kiln build "$1" | kiln run --check-only --hard-data | jq -c '.error // .result.checked' |
        sort -u | tee verdict
    [ "$(cat verdict)" = '"all"' ]
}

# refused REASON WORKLOAD STEP...
refused() {
    candidate "${@:2}"
    kiln build record | jq -r .error.message | tee message
    grep -qF -- "$1" message
}

@test "narrow doubles the lanes of a blur, through inlined stages" {
    local steps=("compute_inline wide" "compute_inline row" "vectorize Y x")
    TARGET=x86-64-v3 candidate "$BLUR" "${steps[@]}"
    kiln show record | grep 'vector x in 0..8:'
    TARGET=x86-64-v3 candidate "$BLUR" "${steps[@]}" "narrow Y"
    kiln show record | grep 'vector x in 0..16:'
    candidate "$BLUR" "${steps[@]}" "narrow Y"
    all_right record
}

@test "narrow stores a stage in the narrowest type that holds it" {
    candidate "$BLUR" "narrow Y" "narrow row" "narrow wide"
    kiln show record | tee shown
    grep 'allocate wide: u8' shown
    grep 'allocate row: u16' shown
    all_right record
}

@test "narrow counts the terms of a sum, and follows a clamp that is spelled with conditions" {
    local sum='input X: i8[4, 257]
        let S: i32[i < 4] = sum over k < TERMS: i32(X[i, k])
        let C: i32[i < 4] = S[i] < 0 ? 0 : S[i] > 255 ? 255 : S[i]
        output Y: f32[i < 4] = f32(C[i]) / 3'
    candidate "${sum/TERMS/256}" "narrow S" "narrow C" "vectorize S k"
    kiln show record | tee shown
    grep 'allocate S: i16' shown
    grep 'allocate C: u8' shown
    all_right record
    refused "S may be anything from -32896 to 32639" "${sum/TERMS/257}" "narrow S"
}

@test "narrow trusts no declared range, and no maximum that may be empty" {
    refused "sure to fit" 'input X: i32[8] in [0, 9] output Y: i32[i < 8] = X[i] / 3' "narrow Y"
    refused "M may be anything from -2147483648" 'input X: u8[8]
        let M: i32[i < 8] = max over k < i: i32(X[k]) output Y: i32[i < 8] = M[i]' "narrow M"
    refused "no integer arithmetic" 'input X: f32[8] output Y: f32[i < 8] = X[i] + 1' "narrow Y"
}

# product FACTOR [TYPE]: a sum of FACTOR times an element of X.
product() {
    echo "input X: ${2:-i8}[3, 22] const W: u8[20, 22]
        output Y: i32[i < 3, j < 20] = sum over k < 22: ($1) * i32(X[i, k])"
}
GROUPS_OF_FOUR=("split Y k 4 -> k g" "reorder Y k i j g" "unroll Y i" "vectorize Y j" "tensorize Y g")

@test "tensorize unpacks factors in registers, and shifts them into the instruction's range" {
    grep -qw avx2 /proc/cpuinfo || skip "this CPU lacks AVX2"
    for factor in 'i32(W[j, k] >> 4)' '(i32(W[j, k]) & 15) - 8' 'i32(W[j, k]) - 128' \
        'i32(k < 10 ? W[j, k] & 3 : W[j, k] / 3)'; do
        for TARGET in host x86-64-v3; do
            for type in i8 u8; do
                candidate "$(product "$factor" $type)" "${GROUPS_OF_FOUR[@]}" "rewrite_layout W create"
                cat record >>records
            done
        done
    done
    all_right records
}

@test "AVX2 multiplies bytes directly only where that cannot saturate" {
    TARGET=x86-64-v3 candidate "$(product 'i32(W[j, k] & 127)')" "${GROUPS_OF_FOUR[@]}"
    kiln show --asm record | grep -c vpmaddubsw
    TARGET=x86-64-v3 candidate "$(product 'i32(min(W[j, k], 129))')" "${GROUPS_OF_FOUR[@]}"
    kiln show --asm record >assembly
    grep -c vpmaddwd assembly
    run -1 grep vpmaddubsw assembly
}

@test "a refusal from tensorize names the factor and the cause" {
    TARGET=x86-64-v3
    refused "reads W has the range 0 to 510" "$(product 'i32(W[j, k]) * 2')" "${GROUPS_OF_FOUR[@]}"
    refused "reads X loads i16" "$(product 'i32(W[j, k])' i16)" "${GROUPS_OF_FOUR[@]}"
    refused "reads W needs arithmetic in u16" "$(product 'i32(W[j, k]) * 3 / 7')" "${GROUPS_OF_FOUR[@]}"
    refused "W is not contiguous along g" "$(product 'i32(W[j, k / 2] & 15)')" "${GROUPS_OF_FOUR[@]}"
    refused "the counter of g" "$(product 'i32(W[j, k] >> k % 2)')" "${GROUPS_OF_FOUR[@]}"
    refused "groups of 4, and g has 8 steps" "$(product 'i32(W[j, k] & 15)')" \
        "split Y k 8 -> k g" "${GROUPS_OF_FOUR[@]:1}"
}

# blocks TERM [ROWS]: 4-bit weights in blocks of 32, whose inner sum is `sum over TERM`.
blocks() {
    echo "param M = ${2:-1}, N = 72, B = 3
        input X: f32[M, B, 32] const W: u8[N, B, 16] const S: f16[N, B]
        let q: i8[m < M, b < B, k < 32] = i8(round(X[m, b, k] * 100))
        let dot: i32[m < M, n < N, b < B] = sum over $1
        let Z: f32[m < M, n < N] = sum over b < B: f32(dot[m, n, b]) * f32(S[n, b])
        output Y: f32[m < M, n < N] = max(Z[m, n], 0)"
}

@test "weights in blocks get dot products inside the outer sum, however they are spelled" {
    local term rows=1
    for term in 'h < 2, k < 16: i32(W[n, b, k] >> h * 4 & 15) * i32(q[m, b, 16 * h + k])' \
        'k < 32: (i32(W[n, b, k / 2]) >> k % 2 * 4 & 15) * i32(q[m, b, k])' \
        'k < 32: (i32(W[n, b, k % 16] >> k / 16 * 4 & 15) - 8) * i32(q[m, b, k])' \
        'k < 32: (i32(k < 16 ? W[n, b, k] & 15 : W[n, b, k - 16] >> 4) - 8) * i32(q[m, b, k])' \
        'k < 16: i32(W[n, b, k] & 15) * i32(q[m, b, k]) + i32(W[n, b, k] >> 4) * i32(q[m, b, k + 16])'; do
        blocks "$term" $((rows = 8 - rows)) >w.kiln
        for target in aarch64:neoverse-n1 x86-64-v3 host; do
            kiln task w.kiln --target $target --threads 2 | kiln sample -n 12 --strict |
                kiln postproc --strict | kiln rank --model analytic --top 1 >best
            [ $target = host ] || jq -r '.schedule.steps[]' best | grep '^tensorize dot'
        done
        jq -r '.schedule.steps[]' best | grep '^compute_at dot Z b'
        cat best >>records
    done
    all_right records
}

@test "the sums of the low and the high nibbles stream one copy of the weights" {
    echo 'input X: i8[4, 32] const W: u8[64, 4, 16]
        let low: i32[n < 64, b < 4] = sum over k < 16: i32(W[n, b, k] & 15) * i32(X[b, k])
        let high: i32[n < 64, b < 4] = sum over k < 16: i32(W[n, b, k] >> 4) * i32(X[b, k + 16])
        output Y: f32[n < 64] = sum over b < 4: f32(low[n, b] + high[n, b]) / f32(b + 1)' >w.kiln
    kiln task w.kiln | kiln sample --index 0 >record
    jq -r '.schedule.steps[]' record | grep '^pack W low high'
    all_right record
}

@test "a lone sum of nibbles gets a dot product too" {
    echo 'input X: i8[5, 200] const W: u8[40, 100]
        let code: i32[n < 40, k < 200] = (i32(W[n, k / 2]) >> k % 2 * 4 & 15) - 8
        output Y: i32[m < 5, n < 40] = sum over k < 200: code[n, k] * i32(X[m, k])' >w.kiln
    kiln task w.kiln --target x86-64-v3 | kiln sample --index 0 | kiln show --asm | grep -c vpmaddubsw
    kiln task w.kiln | kiln sample -n 4 --strict >records
    all_right records
}
