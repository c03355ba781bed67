#!/usr/bin/env bats
# Which stages the sketches fuse, and how, whatever the order or the names of their axes.
load helpers
load scheduling

# finds PATTERN WORKLOAD [FLAG...]: leaves those sketches in `found`, and checks samples of them.
finds() {
    written "${@:2}" >task
    sketch "$1" <task | tee found
    kiln sample --strict -n 3 --template found task >candidates
    all_correct candidates
}

@test "a chain of stencils on a planar image slides down strips, with its windows written out" {
    finds '^pipeline' "$(cat "$EXAMPLES/unsharp.kiln")" -D H=40 -D W=1100
    grep '^unroll_reduction' found
    grep ': slide ' found
    grep '^split O x O/strip' found
    grep '^compute_create' found
}

@test "a stencil on interleaved channels takes vectors across pixels and channels" {
    finds '^pipeline' 'input I: u8[20, 90, 3]
        let H: i32[y < 20, x < 90, c < 3] = sum over s < 3: i32(I[y, min(max(x + s - 1, 0), 89), c])
        output O: u8[y < 20, x < 90, c < 3] = u8((H[max(y - 1, 0), x, c] + H[y, x, c]) / 6)'
    grep '^fuse O x c' found
    grep '^narrow ' found
    finds '^root' "$(cat "$EXAMPLES/ycrcb.kiln")" -D H=5 -D W=70
    grep -x 'vectorize O x.in' found
    grep -x 'unroll O c' found
}

@test "a softmax down columns runs a block of columns at a time" {
    finds '^rows' 'input X: f32[30, 600] let m: f32[j < 600] = max over i < 30: X[i, j]
        let e: f32[i < 30, j < 600] = exp(X[i, j] - m[j])
        let z: f32[j < 600] = sum over i < 30: e[i, j]
        output Y: f32[i < 30, j < 600] = e[i, j] / z[j]'
    [ "$(grep -c '^compute_at [mez] Y rows.block' found)" -ge 3 ]
}

@test "stages are fused though the output has their axes in another order" {
    finds '^rows' 'input Q: f32[24, 3, 16]
        let s: f32[h < 3, i < 24, j < 24] = sum over d < 16: Q[i, h, d] * Q[j, h, d]
        let o: f32[h < 3, i < 24, d < 16] = sum over j < 24: s[h, i, j] * Q[j, h, d]
        output Y: f32[i < 24, h < 3, d < 16] = o[h, i, d] + 1'
    grep '^compute_at s Y rows.block' found
}

@test "a stage is computed inside the reduction that reads it" {
    finds '^rows.*added' 'input A: f64[61, 45] input x: f64[45]
        let t: f64[i < 61] = sum over j < 45: A[i, j] * x[j]
        output y: f64[j < 45] = sum over i < 61: A[i, j] * t[i]'
    grep '^compute_at t y.partial rows.block' found
}

@test "products with a matrix and with its transpose read it once" {
    finds '^rows.*added' 'input A: f32[61, 45] input p: f32[45] input r: f32[61]
        let u: f32[j < 45] = sum over i < 61: r[i] * A[i, j]
        let v: f32[i < 61] = sum over j < 45: A[i, j] * p[j]
        output s: f32[j < 45] = u[j] * 2
        output q: f32[i < 61] = v[i] + 1'
    grep '^compute_with q u.partial rows.block' found
}

@test "outputs that share a stage are stored by one loop" {
    finds '^pipeline' "$(cat "$EXAMPLES/blackscholes.kiln")" -D N=100
    [ "$(head -n 1 candidates | kiln show | grep -c '^  [a-z]')" = 1 ]
}

@test "a histogram is scattered, and its threads' bins are added up on one" {
    finds '^root-scatter' "$(cat "$EXAMPLES/histeq.kiln")" -D H=600 -D W=700
    grep '^scatter ' found
    run -1 grep '^parallel hist ' found
}

@test "a causal mask is trimmed, and threads may take its rows in turn" {
    finds '^rows' "$(cat "$EXAMPLES/causal_attention.kiln")" -D B=1 -D L=400 -D D=16
    grep -x 'trim total' found
    grep -x 'trim mixed' found
    grep 'deal == turns: parallel' found
}

@test "with an online softmax, attention's scratch does not grow with its length" {
    finds '^online' "$(cat "$EXAMPLES/attention.kiln")" -D B=1 -D L=600 -D D=16
    for length in 2048 8192; do
        kiln task "$EXAMPLES/attention.kiln" --threads 2 -D B=2 -D L=$length >long
        sketch '^online' <long >online
        kiln sample --template online --index 0 long | kiln show | grep allocate >"$length"
    done
    diff 2048 8192
}

@test "a deep product goes in blocks of its reduction, and the epilogue follows the last" {
    finds '^deep' 'input A: f32[50, 800] input B: f32[800, 40]
        let C: f32[i < 50, j < 40] = sum over k < 800: A[i, k] * B[k, j]
        output Y: f32[i < 50, j < 40] = tanh(C[i, j] / 16)'
    grep '^split C k C/block' found
    grep '^compute_at C Y' found
}

@test "a smaller output joins the loops of a larger one, whichever is written first" {
    finds '^rows' 'input X: f32[64, 96] let m: f32[i < 64] = max over j < 96: X[i, j]
        let e: f32[i < 64, j < 96] = exp(X[i, j] - m[i]) let z: f32[i < 64] = sum over j < 96: e[i, j]
        output Y: f32[i < 64, j < 96] = e[i, j] / z[i] output L: f32[i < 64] = m[i] + log(z[i])'
    grep '^compute_with L Y' found
    grep '^compute_at e Y' found
}

@test "outputs that could share loops also have sketches in which they do not" {
    finds '^apart-rows' 'input A: f32[300, 300] input p: f32[300] input r: f32[300]
        output s: f32[j < 300] = sum over i < 300: r[i] * A[i, j]
        output q: f32[i < 300] = sum over j < 300: A[i, j] * p[j]'
    grep '^compute_with q s.partial' found
}

@test "a long chain of outputs is not computed again by each one" {
    local steps='input x0: f32[100] in [1, 2]' n x
    for n in 1 2 3 4 5 6; do
        x="x$((n - 1))[i]"
        steps+=" output x$n: f32[i < 100] = $x - ($x * $x * $x - 2) / (3 * $x * $x)"
    done
    finds '^root' "$steps"
    grep '^cache_write' found
}

@test "outputs that lie in different orders keep their own loops" {
    written 'input I: u8[70, 90] output A: u8[y < 70, x < 90] = I[y, x] + 1
        output T: u8[x < 90, y < 70] = I[y, x]' | kiln sample --sketches >all
    run -1 grep compute_with all
}

@test "a histogram's bins may lie between the dimensions that threads share" {
    finds 'scatter' 'input B: u8[7, 3, 500] in [0, 99]
        output H: i32[i < 7, b < 100, k < 3] = sum over r < 500: B[i, k, r] == b'
}

@test "an output that is moved ahead takes with it the outputs that share its loops" {
    schedule 'input X: f32[20] output H: f32[i < 20] = X[i] * 3 output O: f32[i < 20] = X[i] + 1
        output C: f32[i < 20] = O[19 - i] * 2 output S: f32[i < 20] = X[i] * 5' \
        "compute_with S O i" "compute_with C H"
}
