#!/usr/bin/env bats
# What the language promises of float arithmetic, against NumPy and not kiln's own reference.
load helpers
load exporting

export OMP_WAIT_POLICY=passive PYTHONDONTWRITEBYTECODE=1

# The host, and a target that cannot fuse.
both_targets() {
    TARGETS=host
    [[ $(uname -m) != x86_64 ]] || TARGETS+=' x86-64-v2'
}

@test "an element has the same bits inlined in vector, scalar, unrolled and edge code" {
    both_targets
    local value
    for value in 'X[i, j] / T[i] + erf(X[i, j]) * rsqrt(T[i] + abs(X[i, j])) + exp(X[i, j]) * log(T[i])' \
        '(j < 5 ? X[i, j] * T[i] : X[i, j]) + T[i] * 0.3 + (f32(j) * 0.1 + 0.7)' \
        'sin(f32(j) * 7.3) * pow(T[i], f32(j % 4)) + rsqrt(f32(j) + 3)'; do
        holds "input X: f32[50, 21] input T: f32[50] in [0.5, 2] let s: f32[i < 50, j < 21] = $value
            output A: f32[i < 50, j < 21] = s[i, j] output B: f32[i < 50, j < 21] = s[i, j]
            output D: f32[i < 50, j < 21] = s[i, j] - A[i, j]" \
            'a, b, d = f(rng.normal(size=(50, 21)).astype("f4"), rng.uniform(0.5, 2, 50).astype("f4"))
assert np.isfinite(a).all() and a.tobytes() == b.tobytes() and not d.any()' \
            'compute_inline s;vectorize A j;unroll D j' 'compute_inline s;vectorize A i;unroll B j;vectorize D j'
    done
}

@test "a masked softmax row is uniform, however the scaled scores and their peak are written" {
    local form peak gap
    for form in 'z[i, j]|z[i, j] - peak[i]' 'X[i, j] * 0.3|X[i, j] * 0.3 - max(peak[i], -3e38)' \
        'X[i, j]|X[i, j] * 0.3 - peak[i] * 0.3'; do
        peak=${form%|*} gap=${form#*|}
        holds "input X: f32[3, 200] let z: f32[i < 3, j < 200] = X[i, j] * 0.3
            let peak: f32[i < 3] = max over j < 200: $peak let e: f32[i < 3, j < 200] = exp($gap)
            let total: f32[i < 3] = sum over j < 200: e[i, j] output Y: f32[i < 3, j < 200] = e[i, j] / total[i]" \
            'x = np.repeat(np.array([[0], [-1e10], [np.finfo("f4").min]], "f4"), 200, 1)
assert np.allclose(f(x), 0.005, rtol=1e-6)' \
            'compute_inline z' 'compute_inline z;vectorize peak j;vectorize e j;vectorize Y j'
    done
}

@test "a sum takes a stage's elements as they are rounded" {
    holds 'input X: f32[64] let p: f32[i < 64, k < 2] = (k == 0 ? X[i] : -X[i]) * 0.3
        output Y: f32[i < 64] = sum over k < 2: p[i, k]' \
        'assert not f(rng.normal(size=64).astype("f4")).any()' 'compute_inline p' 'compute_inline p;vectorize Y i'
}

@test "a quotient is rounded once, by any divisor" {
    both_targets
    holds 'input X: f32[6, 256] input D: f32[6] input Z: f64[256]
        output A: f32[i < 6, j < 256] = X[i, j] / D[i] output B: f32[j < 256] = X[0, j] / 61
        output C: f64[j < 256] = Z[j] / 49' \
        'd = np.array([61, 41, 1e-41, 3e38, 0.1, 7], "f4")
x, z = np.outer(d, np.arange(1, 257)).astype("f4"), np.arange(256) * 49.0
x[3] = 3e38
a, b, c = f(x, d, z)
assert (a == x / d[:, None]).all() and (b == np.arange(1, 257)).all() and (c == np.arange(256)).all()' \
        'vectorize A j;vectorize B j;vectorize C j'
}

@test "adding zero turns -0 into 0, and subtracting it does not" {
    holds 'input X: f32[16] output A: f32[i < 16] = X[i] + 0 output B: f32[i < 16] = 0 + X[i] * 1
        output C: f32[i < 16] = X[i] + (i < 4 ? 0 : -X[i]) output D: f32[i < 16] = X[i] - 0' \
        'assert [np.signbit(y).sum() for y in f(np.full(16, -0.0, "f4"))] == [0, 0, 0, 16]' \
        '' 'vectorize A i;vectorize B i;unroll C i'
}

@test "a million equal terms stay within the tolerance under any schedule" {
    holds 'size N <= 1000003 input X: f32[N, 3] in [0, 1] output Y: f32[c < 3] = sum over n < N: X[n, c]' \
        'for n in 1000003, 70001, 1024, 0:
    assert np.allclose(f(np.full((n, 3), 0.1, "f4")), n * 0.1, rtol=1e-4, atol=0), n' \
        '' 'reorder Y n c' 'reorder Y n c;vectorize Y c' 'vectorize Y n' 'split Y n 3 -> a b;reorder Y a c b;unroll Y b' \
        'split Y n 500000 -> a b;reorder Y a c b;parallel Y c' 'split Y n 2 -> a b;rfactor Y a' 'split Y n 2 -> a b;rfactor Y b'
}

@test "so do those of several axes, of f64 and f16, and of an extent from data" {
    holds 'input X: f32[] in [0, 0.01] input Z: f64[] input L: i32[] in [0, 5000]
        output A: f32[] = sum over i < 300, j < 300, k < 300: X[] output B: f64[] = sum over i < 9000000: Z[]
        output C: f16[] = sum over i < 4000000: X[] output D: f32[] = sum over i < L[]: X[]' \
        'a, b, c, d = f(np.array(0.007, "f4"), np.array(0.1), np.array(1000000, "i4"))
assert np.allclose([a, d], [189000, 7000], rtol=1e-4) and abs(b - 900000) < 9e-6 and c == 28000' ''
}

@test "so do those of many short rows, and of a long unrolled loop" {
    holds 'input X: f32[] input L: i32[1000000] in [0, 1] input N: i32[] in [0, 9]
        output A: f32[] = sum over a < 1000000, n < L[a]: X[] output B: f32[] = sum over n < N[]: X[]
        output C: f32[] = sum over n < 9000: X[]' \
        'y = f(np.array(0.1, "f4"), np.ones(1000000, "i4"), np.array(1000000, "i4"))
assert np.allclose(y, [1e5, 1e5, 900], rtol=2e-5)' 'split B n 1000000 -> a b;reorder B b a;unroll C n'
}

@test "blocks leave the loops of a pack as its reader's schedule gives them" {
    echo 'input X: f32[9000, 4] output Y: f32[c < 4] = sum over n < 9000: X[n, c]' >k.kiln
    kiln task k.kiln | with_steps 'split Y n 16 -> a b' 'split Y b 2 -> b0 b1' 'reorder Y b0 b1 a c' \
        'fuse Y b1 a -> f' 'pack X Y -> P' 'parallel P d0.2' | kiln export -o out
}

@test "a GPU adds a long sum in blocks too" {
    echo 'input X: f32[2] in [0.1, 0.1] output Y: f32[c < 2] = sum over n < 300000: X[c]
        output Z: i32[c < 2] = i32(round(Y[c] / 100))' >k.kiln
    kiln task k.kiln --target cuda:sm_90 >task.json
    {
        with_steps <task.json
        with_steps 'split Y n 2 -> a b' 'reorder Y a c b' 'bind Y b threadIdx.x' <task.json
    } | kiln build --emulate | kiln run --emulate --check-only --hard-data --strict
}

@test "on AVX-512, scalar code uses the instructions that vector code does" {
    local function instruction
    for function in erf:vpermps rsqrt:vrsqrt14ps exp:vscalefps log:vgetmantps; do
        echo "input X: f32[64] output Y: f32[i < 64] = ${function%:*}(X[i])" >k.kiln
        instruction=${function#*:}
        kiln task k.kiln --target x86-64-v4 >task.json
        with_steps <task.json | kiln show --asm | grep -q "$instruction"
        with_steps 'split Y i 2 -> a b' 'vectorize Y b' <task.json | kiln show --asm | grep -q "$instruction"
        with_steps 'vectorize Y i' <task.json | kiln show --asm | grep -q "$instruction"
    done
}
