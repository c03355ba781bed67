#!/usr/bin/env bats
# The forms in which `show` prints a kernel.
load helpers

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

@test "a prefetch step reaches the assembly" {
    run -0 kiln show --asm <(tile 6)
    [[ $output != *prefetch* ]]
    tile 6 | jq -c '.schedule.steps += ["prefetch B 512"]' | kiln show --asm | grep prefetcht0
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
