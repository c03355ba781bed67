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
