#!/usr/bin/env bats
# Stages that read themselves, and argmax: against NumPy where a value is promised.
load helpers
load exporting
load scheduling
load small

export OMP_WAIT_POLICY=passive PYTHONDONTWRITEBYTECODE=1

PREFIX='input X: i32[5, 70] output S: i32[r < 5, j < 70] = j == 0 ? X[r, 0] : S[r, j - 1] * 3 + X[r, j]'
GRID='input X: i32[9, 21] output D: i32[i < 9, j < 21] = X[i, j] + (i > 0 ? D[i - 1, j] : 0) +
    (j > 0 ? max(D[i, j - 1], 0) : 0) + (i > 0 && j < 20 ? D[i - 1, j + 1] >> 1 : 0)'
HEAT='param T = 10 input A: f64[300] let U: f64[t < T + 1, i < 300] = t == 0 || i == 0 || i == 299 ? A[i]
    : (U[t - 1, i - 1] + U[t - 1, i] + U[t - 1, i + 1]) / 3 output B: f64[i < 300] = U[T, i]'
LAYER='input X: f32[6, 3, 19] input W: f32[19, 19] in [-0.2, 0.2] recur {
    let a: f32[t < 6, b < 3, j < 19] = sum over k < 19: t == 0 ? 0 : H[t - 1, b, k] * W[k, j]
    output H: f32[t < 6, b < 3, j < 19] = tanh(a[t, b, j] + X[t, b, j]) }'

@test "a scan, up or down, in vectors and in blocks, equals the loop" {
    holds "$PREFIX" 'x = rng.integers(-99, 99, (5, 70), "i4"); s = x.copy()
for j in range(1, 70): s[:, j] += s[:, j - 1] * 3
assert (f(x) == s).all()' '' 'vectorize S r' 'scan S' 'scan S 16;parallel S j.block'
    holds 'size N <= 100 input X: f32[N] output S: f32[i < N] = max(X[i], i + 1 < N ? S[i + 1] : -inf)' \
        'for n in (0, 1, 33, 100):
    x = rng.normal(size=n).astype("f4"); assert (f(x) == np.maximum.accumulate(x[::-1])[::-1]).all()' \
        '' 'scan S' 'scan S 7'
}

@test "a prefix that is spelled as a reduction gets a scan from the sketches" {
    local terms
    for terms in 'j < i + 1: X[j]' 'j < 500: j <= i ? X[j] : 0' 'j < i: X[j]'; do
        written "input X: f32[500] output Y: f32[i < 500] = sum over $terms" | sketch '^root-scan' | grep '^scan Y'
        schedule "$(cat w.kiln)" 'scan Y'
    done
}

@test "two ordered axes are right row by row and along diagonals" {
    holds "$GRID" 'x = rng.integers(-99, 99, (9, 21), "i4"); d = np.zeros((10, 23), "i4")
for i, j in np.ndindex(9, 21):
    d[i + 1, j + 1] = x[i, j] + d[i, j + 1] + max(d[i + 1, j], 0) + (d[i, j + 2] >> 1)
assert (f(x) == d[1:, 1:22]).all()' '' 'recur D' 'skew D;vectorize D.skewed i'
}

@test "three ordered axes may be skewed twice" {
    schedule 'input A: i32[9, 7] output U: i32[t < 5, i < 9, j < 7] = t == 0 || i == 0 || j == 0 ? A[i, j]
        : U[t, i - 1, j] + U[t, i, j - 1] + U[t - 1, i, j]' 'skew U' 'skew U.skewed'
}

@test "a scan of floats takes no restart, and its header states what a gain assumes" {
    local restarts='input X: f32[50] output S: f32[j < 50] = j % 10 == 0 ? X[j] : S[j - 1] + X[j]'
    refused 'would carry a NaN across' "$restarts" 'scan S'
    schedule "${restarts//f32/i32}" 'scan S'
    candidate "${restarts/j % 10/j}" 'scan S' | kiln export -o plain
    run ! grep Regroups plain/w.h
    candidate 'input X: f32[50] output S: f32[j < 50] = j == 0 ? X[j] : S[j - 1] / 2 + X[j]' 'scan S' |
        kiln export -o gained
    grep Regroups gained/w.h
}

@test "a triangular solve is right whole and in blocks" {
    holds 'input L: f64[50, 50] in [-0.1, 0.1] input b: f64[50]
        output x: f64[i < 50] = sum over j < i + 1: j < i ? -L[i, j] * x[j] : b[i]' \
        'm, b = rng.normal(size=(50, 50)) / 10, rng.normal(size=50)
assert np.allclose(f(m, b), np.linalg.solve(np.tril(m, -1) + np.eye(50), b), 1e-10, 1e-12)' \
        '' 'recur x' 'recur x blocks 16;parallel x.far i'
}

@test "every length of block that a sketch offers gives the stages that the sketch schedules" {
    echo 'input X: f32[67] recur {
        let A: f32[i < 67] = (i > 0 ? B[i - 1] + C[i - 1] : 0) * X[i]
        let B: f32[i < 67] = sum over r < i: B[r] * X[i] + A[i]
        output C: f32[i < 67] = max over r < i: r < i ? B[r] + X[i] : X[0] }' >w.kiln
    kiln task --threads 1 w.kiln | kiln sample -n 100 --strict >drawn
    grep -q 'blocks 64' drawn
}

@test "a read at a distance that data decides is right up to the ends, and fails beyond them" {
    holds 'input weight: i32[9] in [1, 30] input value: i32[9] in [1, 99]
        let best: i32[i < 10, w < 45] = i == 0 ? 0 : w < weight[i - 1] ? best[i - 1, w]
            : max(best[i - 1, w], best[i - 1, w - weight[i - 1]] + value[i - 1])
        output Y: i32[w < 45] = best[9, w]' \
        'weight, value = rng.integers(1, 30, (2, 9), dtype="i4"); y = np.zeros(45, "i4")
for w, v in zip(weight, value): y[w:] = np.maximum(y[w:], y[:-w] + v)
assert (f(weight, value) == y).all()
weight[3] = -1
try: f(weight, value)
except IndexError: pass
else: assert False' 'split best w 8 -> w lane;vectorize best lane' 'recur best;split best w 16 -> w lane;vectorize best lane'
}

@test "a serial recurrence keeps the element before in a register" {
    candidate 'input X: f32[99] output Y: f32[i < 99] = i < 1 ? X[i] : clamp(X[i] + Y[i - 1], 0, 5)' |
        kiln show --llvm | grep 'phi float'
}

@test "several pivots take one pass over the matrix" {
    holds 'input D: f32[21, 21] in [1, 100] let P: f32[k < 22, i < 21, j < 21] = k == 0 ? D[i, j]
        : min(P[k - 1, i, j], P[k - 1, i, k - 1] + P[k - 1, k - 1, j]) output E: f32[i < 21, j < 21] = P[21, i, j]' \
        'p = rng.uniform(1, 100, (21, 21)).astype("f4"); got = f(p)
for k in range(21): p = np.minimum(p, p[:, [k]] + p[k])
assert (got == p).all()' '' 'recur P unroll 3;compute_inline P.step0;compute_inline P.step1'
    tail -n 1 records | kiln show --lowered | grep -F 'allocate P.all: f32[1, 21, '
}

@test "the stages of a group read one another, also forwards" {
    holds "$LAYER" 'x, w = rng.normal(size=(6, 3, 19)).astype("f4"), rng.normal(size=(19, 19)).astype("f4") / 9
h = np.zeros((3, 19))
for given, got in zip(x, f(x, w)):
    h = np.tanh(h @ w + given); assert np.allclose(got, h, atol=1e-5)' \
        '' 'recur a across b 2;vectorize a j' 'recur a unroll 4'
}

@test "a loop of 1,000 steps takes the scratch of one of 10" {
    local steps
    holds "$HEAT" 'u = rng.normal(size=300); got = f(u)
for t in range(10): u[1:-1] = (u[:-2] + u[1:-1] + u[2:]) / 3
assert (got == u).all()' '' 'recur U' 'recur U unroll 3'
    for steps in 10 1000; do
        written "${HEAT/T = 10/T = $steps}" | with_steps | kiln export -o "$steps"
        grep -h 'define w_SCRATCH_BYTES' "$steps/w.h" >"scratch$steps"
    done
    cmp scratch10 scratch1000
    (($(tr -cd 0-9 <scratch10 | cut -c 3-) <= 8192)) # two rows, in whole pages
    written "${HEAT/T = 10/T = 1000000000}" --target host >/dev/null
}

@test "loops that would break an order are refused" {
    refused 'the steps of loop j must run in order' "$PREFIX" 'parallel S j'
    refused 'the steps of loop j must run in order' "$PREFIX" 'vectorize S j'
    {
        candidate "$PREFIX" 'split S j 8 -> jo ji' 'reorder S ji jo'
        candidate "$GRID" 'reorder D j i'
    } | kiln build | jq -se 'map(.error.message | test("loop ji? would break that order")) == [true, true]'
    refused 'needs those before it' "$HEAT" 'compute_inline U'
    refused 'is not free' "$LAYER" 'recur a across j 4'
    refused 'is not associative' "${PREFIX/\* 3/>> 1}" 'scan S'
    refused 'two axes' "$PREFIX" 'skew S'
}

@test "a read that has no order is refused at its place" {
    local case
    for case in 'Y[i]|the element that it defines' 'Y[7 - i]|a later element' \
        '(i > 0 ? Y[i - 1] : 0) + (i < 7 ? Y[i + 1] : 0)|a later element'; do
        run -1 written "output Y: f32[i < 8] = ${case%|*}"
        [[ $output == *"w.kiln:1:"*": no order: "*"${case#*|}"* ]]
    done
    run -1 written 'recur { let a: f32[t < 8] = Y[t] output Y: f32[t < 8] = a[t] }'
    [[ $output == *'wait for one another'* ]]
}

@test "argmax and argmin give the first of equal values, the first NaN, and -1 for nothing" {
    holds 'size N <= 70 input X: f32[6, N] output A: i32[i < 6] = argmax over j < N: X[i, j]
        output B: i8[i < 6] = argmin over j < N: X[i, j]' \
        'x = rng.integers(-2, 3, (6, 70)).astype("f4")
x[1, [20, 35, 69]] = np.nan; x[2] = -np.inf; x[3] = np.inf; x[4] = 0; x[4, ::2] = -0.0; x[5, 69] = 9
a, b = f(x); assert (a == x.argmax(1)).all() and (b == x.argmin(1)).all()
a, b = f(x[:, :0].copy()); assert (a == -1).all() and (b == -1).all()' \
        '' 'vectorize A i;split B j 16 -> jo ji;vectorize B ji' \
        'split A j 2 8 -> jo ju ji;unroll A ju;vectorize A ji'
    refused 'cannot be combined' 'input X: f32[64] output A: i32[] = argmax over j < 64: X[j]' \
        'split A j 8 -> jo ji' 'rfactor A jo'
}

@test "the example of the largest few agrees with a sort, also among equal values" {
    holds "$(sed 's/N = 50000, K = 64/N = 1001, K = 9/' "$EXAMPLES/stateful/top_k.kiln")" \
        'for x in (rng.normal(size=1001).astype("f4"), rng.integers(0, 200, 1001).astype("f4")):
    values, places = f(x)
    assert (values == -np.sort(-x)[:9]).all() and (x[places] == values).all() and len(set(places)) == 9' ''
}

@test "every sketch of the stateful examples is legal and right" {
    local task
    stateful_tasks "$EXAMPLES" --threads 2 >tasks
    while read -r task; do one_of_each <<<"$task"; done <tasks >candidates
    all_correct candidates
}

@test "a GPU refuses what it cannot compile, with the reason" {
    run -1 written "$PREFIX" --target cuda:sm_90
    [[ $output == *'is a recurrence, and kiln compiles that for CPUs only'* ]]
}
