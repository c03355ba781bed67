#!/usr/bin/env bats
# The forms in which `show` prints a kernel.
load helpers
load exporting

# tile ROWS: a product for AVX2, whose register tile is ROWS by two vectors.
tile() {
    kiln task "$EXAMPLES/matmul.kiln" -D M=60 -D N=64 -D K=64 --target x86-64-v3 --threads 1 |
        jq -c --arg rows "$1" '.schedule.steps = ["split C i \($rows) -> io ii",
            "split C j 16 -> jo ji", "reorder C io jo k ii ji", "unroll C ii", "vectorize C ji"]'
}

@test "--explain gives the register tile and the footprint in each cache" {
    run -0 kiln show --explain <(tile 6)
    [[ $output == *"register tile  6 x 2 vectors of 8 lanes"* ]]
    [[ $output == *"L1 footprint"*"L2 footprint"* ]]
}

@test "--explain counts the spills of a tile that outgrows the registers" {
    tile 6 | kiln show --explain | grep -E '^matmul.phase1.C: 0 vector spills and 0 reloads among the [1-9]'
    tile 12 | kiln show --explain | grep -E '^matmul.phase1.C: [1-9][0-9]* vector spills'
}

@test "--explain gives a share of the peak only for a measured time" {
    kiln run --describe | jq -e '.features | index("avx2")' || skip "this CPU lacks AVX2"
    tile 6 | jq -c '.result = {kind: "measured", seconds: 1}' >measured.jsonl
    kiln show --explain measured.jsonl | grep -E '^share of peak: 0% of [0-9.]+ GFLOP/s'
    run -0 kiln show --explain <(jq -c '.result.kind = "fake"' measured.jsonl)
    [[ $output != *"share of peak"* ]]
}

# explained WORKLOAD [STEP...]
explained() {
    echo "$1" >explained.kiln
    kiln task explained.kiln --threads 1 | with_steps "${@:2}" |
        jq -c '.result = {kind: "measured", seconds: 1}' | kiln show --explain
}

@test "--explain says why a stage is unfused" {
    local a='input X: f32[66, 32] input K: u8[64] in [0, 63] let a: f32[i < 66, j < 32] = exp(X[i, j])'
    local blur="$a output Y: f32[i < 64, j < 32] = a[i, j] + a[i + 2, j]"
    # shellcheck disable=SC2016 # the message has backquotes
    explained "$blur" | grep -F 'could: `compute_at a Y i` would hold 64 of its 2112 elements at a time, and do 1.9 times'
    run -0 explained "$blur" 'compute_at a Y i'
    [[ $output != *unfused* ]]
    explained "$blur output Z: f32[i < 64] = a[i, 0]" | grep -F 'its readers Y and Z run under different loops'
    explained "$a output Y: f32[c < 3, i < 66, j < 32] = a[i, j] * X[c, 0]" |
        grep -F 'every step of loop c of Y needs all of it, though a part of Y along i'
    explained "$a output Y: f32[c < 3] = sum over i < 66, j < 32: a[i, j] * X[c, j]" |
        grep -F 'every element of Y needs all of it'
    explained "input X: f32[256] input K: u8[64] let a: f32[i < 256] = exp(X[i]) output Y: f32[i < 64] = a[K[i]]" |
        grep -F 'Y reads it at places that come from data'
    explained "${blur/let/output}" | grep -F 'unfused        it is an output'
}

@test "--explain says why a stage is scalar" {
    local start='input X: f32[64, 64] input N: u8[64] in [0, 63] output Y: f32[i < 64] ='
    explained "$start X[0, i]" | grep -F 'no loop is vectorised, though every read suits lanes along i'
    explained "$start X[i, 0]" | grep -F 'lanes along i would not be neighbours in X'
    explained "$start sum over k < N[i] % 64: X[i, k]" | grep -F 'the extent of k comes from data'
    run -0 explained "$start X[0, i]" 'vectorize Y i'
    [[ $output != *"scalar  "* ]]
}

@test "--explain gives a small stage its own footprint" {
    explained 'input X: f32[1000000, 7] let k: f32[t < 7] = exp(f32(t))
        output Y: f32[i < 1000000] = sum over t < 7: k[t] * X[i, t]' 'vectorize k t' |
        sed -n '/^k:/,/^Y:/p' | grep -F 'L1 footprint   64 B of'
}

@test "--explain rates a kernel against the peak of its own type" {
    kiln run --describe | jq -e '.features | index("avx2")' || skip "this CPU lacks AVX2"
    explained 'input X: f64[64] output Y: f64[i < 64] = X[i] * X[i] + 1' | grep -F '(f64 multiply-adds'
    run -0 explained 'input X: i32[64] output Y: i32[i < 64] = X[i] * X[i] + 1'
    [[ $output == *"GOP/s"*"no share of peak"* && $output != *GFLOP* ]]
}

@test "--explain says why a scatter is scalar, and rates it against no peak" {
    run -0 explained 'input I: u8[9000] input W: f32[9000]
        output H: f32[b < 256] = sum over i < 9000: I[i] == b ? W[i] : 0' 'scatter H b'
    [[ $output == *measured*"one at a time to the bins"* && $output != *GFLOP* ]]
}

@test "a prefetch step reaches the assembly" {
    run -0 kiln show --asm <(tile 6)
    [[ $output != *prefetch* ]]
    tile 6 | jq -c '.schedule.steps += ["prefetch B 512"]' | kiln show --asm | grep prefetcht0
}

@test "dot products of small bytes share a widening, as far as 16 bits hold their sum" {
    local mask expected
    for mask in 15:1 31:2 127:8; do
        expected=${mask#*:}
        echo "input W: u8[8, 8, 4] in [255, 255]
            input X: i8[8, 4] in [-128, -128]
            output Y: i32[j < 8] = sum over k < 8, g < 4: i32(W[k, j, g] & ${mask%:*}) * i32(X[k, g])" >small.kiln
        kiln task small.kiln --target x86-64-v3 | jq -c '.schedule.steps =
            ["reorder Y k j g", "unroll Y k", "vectorize Y j", "tensorize Y g madd_u8i8"]' >record
        [ "$(kiln show --asm record | grep -c vpmaddwd)" = "$expected" ]
        kiln build record | kiln run --check-only --emulate | jq -e '.result.checked == "all"'
    done
}

@test "the passes over a panel share the prefetching of the next one" {
    echo 'input X: f32[12, 64]
        const W: f32[4, 64, 64]
        output Y: f32[p < 4, i < 12, j < 64] = sum over k < 64: X[i, k] * W[p, k, j]' >panels.kiln
    count_prefetches() {
        kiln task panels.kiln --target x86-64-v3 | jq -c '.schedule.steps = [$ARGS.positional[],
            "unroll Y jo", "vectorize Y ji", "prefetch W 2048"]' --args 'split Y j 8 -> jo ji' "$1" |
            kiln show --asm | grep -c prefetcht0
    }
    # A step of k reads four lines. In one pass it prefetches them all; of twelve passes, each takes a third of one.
    local once shared
    once=$(count_prefetches 'reorder Y i p k jo ji')
    shared=$(count_prefetches 'reorder Y p i k jo ji')
    ((once % 4 == 0 && shared > 0 && shared < once))
}

@test "a stencil of a stencil has a sketch that keeps a block of rows and its halo" {
    cat >blur.kiln <<'END'
input X: f32[66, 34]
let a: f32[i < 66, j < 32] = X[i, j] + X[i, j + 1] + X[i, j + 2]
output Y: f32[i < 64, j < 32] = a[i, j] + a[i + 1, j] + a[i + 2, j]
END
    kiln task blur.kiln --threads 2 | kiln sample -n 500 |
        jq -c 'select(.schedule.knobs["Y/row_block"] == 8)' | sed -n 1p >fused.jsonl
    kiln show fused.jsonl | grep -F 'allocate a: f32[10, 32]'
    kiln build fused.jsonl | kiln run --check-only --strict
}
