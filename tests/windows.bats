#!/usr/bin/env bats
# Tensors with a `stride`, and outputs that lie `over` an input.
load helpers
load exporting
load scheduling

export OMP_WAIT_POLICY=passive PYTHONDONTWRITEBYTECODE=1

@test "reads of an input see its old values when the output takes its place" {
    local value
    for value in 'A[j, i]|a.T' 'A[i, max(j - 1, 0)]|a[:, [0, *range(39)]]' 'A[i, j] * 2|a * 2'; do
        holds "input A: f32[40, 40] output B: f32[i < 40, j < 40] over A = ${value%|*}" \
            "a = rng.normal(size=(40, 40)).astype('f4'); want = (${value#*|}).copy()
assert (f(a) == want).all(); f(a, B=a); assert (a == want).all()" '' 'parallel B i;vectorize B j'
    done
}

@test "in place, the elements that stay the input's own are neither read nor written" {
    # A row takes a page. All but the one that changes are made unreadable.
    local place
    for place in 'size P <= 7|P|P=5' 'input P: i32[] in [0, 7]|P[]|P=np.array(5, "i4")'; do
        IFS='|' read -r declared read given <<<"$place"
        holds "$declared param D = $(($(getconf PAGESIZE) / 4)) input N: f32[D] input K0: f32[8, D]
            output K: f32[t < 8, d < D] over K0 = t == $read ? N[d] : K0[t, d]" \
            "import ctypes, mmap
size = mmap.PAGESIZE; k = np.frombuffer(mmap.mmap(-1, 8 * size), 'f4').reshape(8, -1)
for row in (0, 1, 2, 3, 4, 6, 7):
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(k[row].ctypes.data), size, 0) == 0
f(N=np.ones(size // 4, 'f4'), K0=k, K=k, $given); assert (k[5] == 1).all()" '' 'vectorize K d'
    done
}

@test "strides under which an output's elements coincide are refused, or fail the call" {
    run -1 written 'output Y: f32[i < 4, j < 8] stride [7, 1] = 1'
    [[ $output == *'overlapping strides'* ]]
    run -1 written 'size S <= 9 input X: f32[4] stride [S - 1] output Y: f32[] = X[0]'
    [[ $output == *'must never be negative'* ]]
    holds 'size LD <= 20 output Y: f32[i < 4, j < 8] stride [LD, 1] = 1' \
        'y = np.zeros((4, 11), "f4"); f(Y=y[:, :8]); assert y.sum() == y[:, :8].sum() == 32
try: f(LD=7)
except ValueError as error: assert "coincide" in str(error)
else: assert False' 'vectorize Y j'
}

@test "an output that cannot share an input's memory is refused, with the reason" {
    local case
    for case in 'input A: i32[8]|types differ' 'input A: f32[9]|shapes differ' \
        'input A: f32[8] stride [2]|strides differ' 'const A: f32[8]|only an output can lie over an input' \
        'input A: f32[8] output Z: f32[i < 8] over A = 2|lies there already'; do
        run -1 written "${case%|*} output Y: f32[i < 8] over A = 1"
        [[ $output == *'cannot lie over'*"${case#*|}"* ]]
    done
}

@test "the check refuses a kernel that writes in a gap" {
    candidate 'output Y: f32[i < 4, j < 8] stride [10, 1] = 1' | kiln build >right
    candidate 'output Y: f32[i < 38] = 1' | kiln build >dense
    kiln run --check-only right | jq -e '.result.checked == "all"'
    jq -c --slurpfile dense dense '.artifact = $dense[0].artifact' right | kiln run --check-only |
        jq -e '.error.message | test("wrote in a gap")'
}
