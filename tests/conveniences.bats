#!/usr/bin/env bats
# Defs, tables, derived functions, warnings, and messages that show the spelling that works.
# shellcheck disable=SC2154 # run sets stderr
load helpers
load exporting
load scheduling

export PYTHONDONTWRITEBYTECODE=1

@test "defs, tables and the derived functions give NumPy's values" {
    holds 'def lerp(a, b, t) = a + (b - a) * t table taps: f32[2, 3] = [[1, -2, 0.5], [4, 5, 6]]
        input X: f32[40] in [-3, 3] input N: i32[40]
        output A: f32[i < 40] = lerp(ceil(X[i]), clamp(X[i], -1, 2), taps[i % 2, i % 3])
        output B: i32[i < 40] = lerp(N[i], 7, 2) output C: f32[i < 40] = atan2(X[i], X[39 - i]) / pi' \
        'x = rng.normal(size=40).astype("f4") * 2; x[:4] = 0, -0.0, np.inf, 0; x[-2:] = -1, -0.0
n = np.arange(40, dtype="i4"); a, b, c = f(x, n); t = np.array([[1, -2, 0.5], [4, 5, 6]])[n % 2, n % 3]
assert np.allclose(a, np.ceil(x) + (x.clip(-1, 2) - np.ceil(x)) * t, atol=1e-5, equal_nan=True)
assert (b == 14 - n).all() and np.allclose(c, np.arctan2(x, x[::-1]) / np.pi, 1e-6, 0)' \
        '' 'vectorize A i;vectorize C i'
}

@test "bitcast reads the f16 scale of a GGUF block as it is stored" {
    holds 'input W: u8[50, 18] in [0, 59]
        let scale: f16[n < 50] = bitcast(f16, u16(W[n, 0]) | u16(W[n, 1]) << 8)
        output Y: f32[n < 50, k < 16] = f32(scale[n]) * f32(i32(W[n, k + 2] & 15) - 8)' \
        'w = rng.integers(0, 256, (50, 18), "u1")
want = w[:, :2].copy().view("f2").astype("f4") * ((w[:, 2:] & 15).astype("f4") - 8)
assert np.array_equal(f(w), want, equal_nan=True)' '' 'vectorize scale n;vectorize Y k'
}

@test "a workload's own names come before the language's" {
    holds 'param pi = 3, stride = 2 input table: i32[4] input clamp: i32[4] input def: i32[4]
        let recur: i32[argmax < 4] = table[argmax] * pi + clamp[argmax] * stride
        output ceil: i32[over < 4] = recur[over] - def[over]' \
        'x = np.arange(4, dtype="i4"); assert (f(x, x, x) == 4 * x).all()' ''
}

@test "what is legal but almost never meant gets a warning at its token, which a cast silences" {
    local case suspect meant words column
    local inputs='input X: f32[8] input b: f32[8] input U: u8[8]'
    for case in 'sum over k < 8: X[k] + b[i]|sum over k < 8: X[k] + f32(b[i])|no axis of the sum|46' \
        '1 / 12 * X[i]|f32(1 / 12) * X[i]|divides integers|25' \
        'f32((U[i] + U[0]) >> 1)|f32(u8(U[i] + U[0]) >> 1)|wraps at u8 before the shift|33' \
        'f32(U[i] * U[0])|f32(u8(U[i] * U[0]))|wraps at u8 before the cast|32'; do
        IFS='|' read -r suspect meant words column <<<"$case"
        run -0 --separate-stderr written "$inputs"$'\n'"output Y: f32[i < 8] = $suspect"
        [[ $stderr == *"w.kiln:2:$((column + 1)): warning: "*"$words"* ]]
        run -0 --separate-stderr written "$inputs output Y: f32[i < 8] = $meant"
        [ -z "$stderr" ]
    done
}

@test "no example gets a warning" {
    local file
    for file in "$EXAMPLES"/*.kiln "$EXAMPLES"/stateful/*.kiln; do
        [[ $file == */sparse_dense.kiln ]] || kiln task "$file"
    done >tasks 2>said
    [ ! -s said ]
}

@test "a slip gets a message that names it, or shows the spelling that works" {
    local case
    for case in 'input alpha: f32 output Y: f32[] = alpha|f32[]' \
        'input B: u8[9] output H[B[i]] += 1|sum over i < N: Bin[i] == b' \
        'def f(x) = f(x) output Y: f32[] = f(1)|cannot call itself' \
        'table t: u8[2] = [1, 256] output Y: u8[] = t[0]|u8 cannot hold' \
        'table t: f32[3] = [1, 2] output Y: f32[] = t[0]|needs 3 values' \
        'input X: u8[] output Y: f32[] = bitcast(f32, X[])|keeps the bits' \
        'input X: f32[200] output Y: i8[] = argmax over i < 200: X[i]|i8 cannot hold'; do
        run -1 written "${case%|*}"
        [[ $output == *"${case#*|}"* ]]
    done
}
