load helpers

# Checks one group of operations on a target, at each of the given vector lengths, all of which
# must give the same digests.
check() {
    local group=$1 target=$2 lanes first
    for lanes in "${@:3}"; do
        run "$PROGRAMS/arithmetic" "$group" "$target" "$lanes"
        if [ "$status" -eq 77 ]; then
            skip "this CPU cannot run $target"
        fi
        echo "$group, $target, $lanes lanes: $output"
        [ "$status" -eq 0 ]
        [ "$output" = "${first=$output}" ]
    done
}

@test "casts round once and saturate, and operations wrap and round down, on the host" {
    check casts host 1 16
    check operations host 1 16
}

@test "casts and operations are exact on x86-64-v2, with no help from a compiler's library" {
    check casts x86-64-v2 1 4
    check operations x86-64-v2 4
}

@test "casts and operations are exact on x86-64-v3" {
    check casts x86-64-v3 8
    check operations x86-64-v3 8
}

@test "functions are within 4 ulp on the host, with the same bits at any vector length" {
    check functions host 1 4 32
}

@test "functions are within 4 ulp on x86-64-v2, which has no fused multiply-add" {
    check functions x86-64-v2 4
}

@test "functions are within 4 ulp on x86-64-v3, with the same bits at any vector length" {
    check functions x86-64-v3 1 8
}

@test "a GPU's own functions are within 4 ulp, in f64 too" {
    check functions cuda 1
}

# vector_code TARGET VALUE STEP...: the assembly of Y[i, j] = VALUE, in vectors along j.
vector_code() {
    echo "input X: f32[512, 8] input Z: f64[512, 8] output Y: f32[i < 512, j < 8] = $2" >k.kiln
    kiln task k.kiln --target "$1" --threads 1 |
        jq -c '.schedule.steps = ["vectorize Y j"] + $ARGS.positional' --args "${@:3}" | kiln show --asm
}

@test "a target that can fuse calls libm for no function" {
    local value='sin(X[i, j]) + cos(X[i, j]) + pow(X[i, j], 2.2) + f32(pow(Z[i, j], Z[i, 0]))' name target
    for name in exp log sin cos tanh erf sigmoid; do
        value+=" + f32($name(Z[i, j]))"
    done
    local calls='^\s(call|bl)q?\s+(exp|log|sin|cos|tanh|erf|pow)'
    for target in x86-64-v3 x86-64-v4 neoverse-n1; do
        vector_code $target "$value" >code
        run -1 grep -E "$calls" code
    done
    vector_code x86-64-v2 "$value" | grep -E "$calls"
}

@test "a repeated sine is computed once, and one unrolled hundreds of times is not copied" {
    [ "$(vector_code x86-64-v3 'sin(X[i, j]) * (1 + sin(X[i, j]))' | grep -c 'call.*sin.far.f32')" = 1 ]
    [ "$(vector_code x86-64-v3 'sin(X[i, j])' 'split Y i 4' 'unroll Y i.1' | grep -c 'call.*sin.far.f32')" = 4 ]
    [ "$(vector_code x86-64-v3 'sin(X[i, j])' 'split Y i 128' 'unroll Y i.1' | grep -c 'call.*sin.far.f32')" = 1 ]
}
