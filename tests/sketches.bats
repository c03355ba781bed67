#!/usr/bin/env bats
# The sketches that rules write, the analysis behind them, and named inputs.
# shellcheck disable=SC2094 # it takes the subcommand `task` for the file
load helpers
load scheduling

declare -gA SMALL=(
    [attention]='B=2 L=19 D=16' [batch_matmul]='B=3 M=7 N=19 K=8' [capsule]='H=4 W=4 CI=3 CO=5'
    [conv2d]='H=8 W=9 CI=16 CO=32' [conv2d_transposed]='H=3 W=4 CI=5 CO=17' [decode]='H=2 D=8'
    [dense]='N=19 K=70' [dense_any_rows]='N=19 K=9' [dense_bf16]='M=7 N=35 K=18'
    [dense_gelu]='M=7 N=35 K=9' [dense_int8]='M=7 N=35 K=22' [dense_q4]='N=19 K=64'
    [depthwise]='H=7 W=9 C=19' [layer_norm]='M=5 N=37' [matmul]='M=13 N=35 K=9'
    [max_pool]='H=7 W=9 C=19' [norm]='M=9 N=37' [softmax]='M=5 N=37'
    [sparse_dense]='M=6 K=9 N=35 NNZ=12' [blackscholes]='N=37' [causal_attention]='B=2 L=19 D=16'
    [dense_q4_blocks]='N=19 K=64' [harris]='H=7 W=37' [histeq]='H=7 W=37' [maxfilter]='H=7 W=37 R=2'
    [unsharp]='H=9 W=37' [ycrcb]='H=7 W=37'
)

# npy FILE NUMBER...: a vector of int32, each below 256.
npy() {
    printf '\x93NUMPY\x01\x00\x76\x00%-117s\n%b' \
        "{'descr': '<i4', 'fortran_order': False, 'shape': ($(($# - 1)),), }" \
        "$(printf '\\x%02x\\x00\\x00\\x00' "${@:2}")" >"$1"
}

# small EXAMPLE [FLAG...]
small() {
    local flags=() setting
    for setting in ${SMALL[$1]}; do flags+=(-D "$setting"); done
    if [ "$1" = sparse_dense ]; then
        npy starts.npy 0 3 3 4 9 10 12
        npy columns.npy 0 4 8 2 0 1 3 5 8 7 2 6
        flags+=(--input starts=starts.npy --input columns=columns.npy)
    fi
    kiln task "$EXAMPLES/$1.kiln" "${flags[@]}" --threads 2 "${@:2}"
}

edge() {
    kiln task "$FIXTURES/edge-cases/$1.kiln" --threads 2 "${@:2}"
}

@test "no sketch of an example or edge case has an illegal point, on any of three targets" {
    for target in host x86-64-v3 x86-64-v2; do
        for file in "$EXAMPLES"/*.kiln; do
            file=${file##*/}
            small "${file%.kiln}" --target "$target"
        done
        for file in "$FIXTURES"/edge-cases/*.kiln; do
            kiln task "$file" --threads 2 --target "$target"
        done
    done >tasks
    kiln sample --strict -n 16 tasks >candidates
    # The same again with every sketch as likely as any other.
    while read -r task; do
        kiln sample --strict -n 16 --template <(kiln sample --sketches <<<"$task") <<<"$task"
    done <tasks >>candidates
    kiln postproc candidates 2>summary >finished
    cat summary
    [ "$(grep -c ' 0 internal errors' summary)" = "$(kiln postproc --list | wc -l)" ]
    [ "$(jq .task.id finished | sort -u)" = "$(jq .task.id tasks | sort -u)" ]
}

@test "a candidate from each sketch is correct" {
    for name in conv2d dense dense_int8 softmax; do small "$name" | one_of_each; done >candidates
    for name in diamond triangular; do edge "$name" | one_of_each; done >>candidates
    small dense_gelu --target x86-64-v2 | one_of_each >>candidates
    [ "$(wc -l <candidates)" -gt 20 ]
    all_correct candidates
}

@test "threads share a long sum with a small result, and a cold input is prefetched" {
    echo 'size T <= 300 input P: f32[6, T] input V: f32[2, T, 40]
        let mixed: f32[h < 6, d < 40] = sum over t < T: P[h, t] * V[h / 3, t, d]
        output Y: f32[h < 6, d < 40] = mixed[h, d] / 2' >cache.kiln
    kiln task cache.kiln --threads 3 | jq -c '.task.cold_inputs = ["V"]' | kiln sample -n 40 | kiln postproc |
        jq -c 'select(.schedule.template[0] | endswith("-parts"))' | sed -n 1,4p >candidates
    jq -se 'length == 4 and all(any(.schedule.steps[]; startswith("prefetch V ")))' candidates
    all_correct candidates
    run -1 kiln sample <(kiln task cache.kiln | jq -c '.task.cold_inputs = ["Y"]')
    [[ $output == *"task.cold_inputs names 'Y', which is no input"* ]]
}

@test "Ansor's rules are left out for a size that is tuned far below its bound" {
    echo 'size M <= 64 input A: f32[M, 8] output Y: f32[i < M, j < 8] = sum over k < 8: A[i, k] * A[i, j]' >rows.kiln
    kiln task rows.kiln --at M=32 | sketch '^ansor' | grep '^split Y'
    kiln task rows.kiln --at M=31 | sketch . >plain
    grep '^split Y' plain
    run -1 grep ' i\.3$' plain
}

@test "Ansor's rules tile in the order SSRSRS, alone, behind a cache or fused into a consumer" {
    small matmul | sketch '^ansor-tile' | grep -x 'reorder C i.0 j.0 i.1 j.1 k.0 i.2 j.2 k.1 i.3 j.3'
    small matmul | sketch '^ansor-cache' | grep '^cache_write C'
    small conv2d | sketch '^ansor-fuse' >fused
    grep '^follow_split Y' fused
    grep '^compute_at conv Y' fused
    run -1 grep '^cache_write' fused
}

@test "Ansor's rules inline, rfactor, unroll constant conditions and choose a location" {
    written 'input X: f32[64] let T: f32[i < 64] = X[i] + 1 output Y: f32[i < 64] = T[i] * 2' |
        sketch '^ansor' | grep -x 'compute_inline T'
    small norm | sketch '^ansor-rfactor' | grep '^rfactor'
    written 'input X: f32[64] output Y: f32[p < 2, i < 64] = p == 0 ? X[i] : -X[i]' |
        sketch '^ansor-constant' | grep -x 'unroll Y p'
    small conv2d | sketch '^ansor-tile' >tiled
    grep ': compute_at padded conv' tiled
    grep ': compute_inline padded' tiled
    for pragma in auto_parallel auto_vectorize auto_unroll_max_step; do
        grep "^pragma conv $pragma" tiled
    done
}

@test "kiln's rules give register tiles, vector reductions, maps and blocks of rows" {
    kiln task "$EXAMPLES/matmul.kiln" | sketch '^root-tile' | grep 'vectorize C j'
    kiln task "$EXAMPLES/dense.kiln" | sketch '^root-reduction' | grep 'vectorize Y'
    written 'input X: f32[999] output Y: f32[i < 999] = X[i] * 2' | sketch '^root-map' | grep 'vectorize Y'
    kiln task "$EXAMPLES/softmax.kiln" | sketch '^rows-' | grep 'compute_at peak Y'
    written 'input X: f32[64, 49] const W: f32[64, 64]
        output Y: f32[o < 64, p < 49] = sum over c < 64: W[o, c] * X[c, p]' | sketch transposed-tile
}

@test "sketches use the dot products that the target has, and no others" {
    small dense_int8 --target znver4 | sketch . | grep 'tensorize .* vnni_'
    small dense_int8 --target x86-64-v3 | sketch . | grep 'tensorize .* madd_'
    small dense_bf16 --target znver4 | sketch . | grep 'tensorize .* dot_bf16'
    small dense_int8 --target x86-64-v2 | sketch . >plain
    small dense_bf16 --target x86-64-v3 | sketch . >>plain
    run -1 grep tensorize plain
}

@test "Winograd is not offered where an empty maximum would feed it an infinity" {
    echo 'param LEAST = 1 size N <= 3 input X: f32[30, 30, 32, 4] const W: f32[3, 3, 32, 32]
        let P: f32[y < 30, x < 30, c < 32] = max over t < N + LEAST: X[y, x, c, t]
        output Y: f32[y < 28, x < 28, o < 32] = sum over r < 3, s < 3, c < 32: P[y + r, x + s, c] * W[r, s, c, o]' >pooled.kiln
    kiln task pooled.kiln | kiln sample --sketches | grep '^winograd Y'
    kiln task pooled.kiln -D LEAST=0 | kiln sample --sketches >sketches
    run -1 grep winograd sketches
}

@test "a convolution has Winograd sketches, unless the task is exact" {
    kiln task "$EXAMPLES/conv2d.kiln" | sketch winograd >fast
    grep '^winograd conv' fast
    kiln task "$EXAMPLES/conv2d.kiln" --exact >task
    sketch . <task >exact
    run -1 grep winograd exact
    run -1 kiln sample --template <(echo 'winograd conv 2') task
    [[ $output == *"the task is exact"* ]]
}

@test "sample --layout sets when the sketches lay constants out" {
    small dense_gelu >task
    for mode in none run create; do
        kiln sample -n 20 --layout "$mode" task | kiln postproc --layout "$mode" |
            jq -se --arg mode "$mode" '[.[].schedule.steps[] | split(" ") |
                select(.[:2] == ["rewrite_layout", "W"])[2]] | unique - ["none"] == [$mode] - ["none"]'
    done
}

@test "show prints a task's access analysis" {
    written 'input A: f32[8, 8] input B: f32[8, 8]
        let T: f32[i < 8, k < 8] = A[k, i]
        let C: f32[i < 8, j < 8] = sum over k < 8: T[i, k] * B[k, j]
        output D: f32[i < 8, j < 8] = C[i, j] + 1' | kiln show --analysis >shown
    diff - shown <<'END'
T: i < 8 k < 8
  simple access: yes
  strictly inlinable: no
  needs multi-level tiling: no
  read by C: elementwise match: no, common outer loops: 1
C: i < 8 j < 8 over k < 8
  simple access: no
  strictly inlinable: no
  needs multi-level tiling: yes
  read by D: elementwise match: yes, common outer loops: 2
D: i < 8 j < 8
  simple access: yes
  strictly inlinable: yes
  needs multi-level tiling: no
END
}

@test "named inputs give a sparse product a vectorised, threaded kernel, even once they have moved" {
    small sparse_dense >sparse
    one_of_each <sparse >candidates
    all_correct candidates
    jq -se 'any(.schedule.steps | any(startswith("vectorize Y")) and any(startswith("parallel Y")))' checked
    mkdir elsewhere
    mv ./*.npy elsewhere
    kiln sample -n 3 --seed 1 sparse >candidates
    [ "$(wc -l <candidates)" = 3 ]
    all_correct candidates
}

@test "the builder writes a template, and tries each step on a live schedule" {
    kiln task "$EXAMPLES/matmul.kiln" >task
    run -0 "$PROGRAMS/sketch_builder" 0 <task
    [ "$output" = '# sketch trial
knob C/columns = choice(8, 16)
split C j C/columns -> j j.in
if C/columns == 8: vectorize C j.in
unroll C i' ]

    run -0 "$PROGRAMS/sketch_builder" -1 <task
    [[ ${lines[-1]} == 'refused: step 3 '?'unroll C j.in'*'step 2 '?'vectorize C j.in'* ]]
}

@test "a tensor or a loop may have the name of a knob's role" {
    printf '%s\n' 'input tile: f32[64, 512]' 'input share: f32[512, 64]' \
        'output C: f32[unroll < 64, j < 64] = sum over k < 512: tile[unroll, k] * share[k, j]' \
        >"$BATS_TEST_TMPDIR/names.kiln"
    kiln task "$BATS_TEST_TMPDIR/names.kiln" | kiln sample --strict -n 6 | kiln postproc | kiln build |
        kiln run --check-only | jq -se 'length == 6 and all(.result.checked)'
}
