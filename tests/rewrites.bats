#!/usr/bin/env bats
# Sliding windows, borders, shared loops, and the steps that rewrite a formula.
load helpers
load scheduling

CHAIN='input X: f32[44, 40]
let A: f32[y < 44, x < 40] = X[y, x] * X[y, x]
let B: f32[y < 42, x < 40] = sum over r < 3: A[y + r, x]
output Y: f32[y < 40, x < 40] = B[y, x] - B[y + 2, x]'
HISTOGRAM='input Bin: i32[500] in [-2, 20]
input W: f32[500]
output H: f32[b < 19] = sum over i < 500: Bin[i] == b ? W[i] : 0'

# attention SCORE END: SCORE is made of d[i, j], and the sums stop before END.
attention() {
    echo "input d: f32[40, 40] in [-30, 30] input V: f32[40, 9]
let s: f32[i < 40, j < 40] = $1
let m: f32[i < 40] = max over j < $2: s[i, j]
let e: f32[i < 40, j < 40] = exp((s[i, j] - m[i]) * rsqrt(f32(9)))
let z: f32[i < 40] = sum over j < $2: e[i, j]
output Y: f32[i < 40, c < 9] = sum over j < $2: e[i, j] / z[i] * V[j, c]"
}

# bordered INDEX: a 3 x 3 window in which I stands for a coordinate and N for its extent.
bordered() {
    local y=${1//I/(y + r - 1)} x=${1//I/(x + s - 1)}
    echo "input X: f32[30, 100] let T: f32[y < 30, x < 100] = X[y, x] * 3
output Y: f32[y < 30, x < 100] = sum over r < 3, s < 3: T[${y//N/30}, ${x//N/100}]"
}

@test "a sliding stage computes only its new rows, keeps a ring of them, and starts early" {
    schedule "$CHAIN" "split Y y 2 -> yo yi" "compute_at B Y yo" "compute_at A Y yo" "slide B" "slide A"
    shows "allocate A: f32[4, "
    shows "allocate B: f32[4, "
    shows "for yo in 0..22"
    [ "$(grep -c 'for y in 0..2:' shown)" = 2 ]
}

@test "windows slide within chunks that threads share, and over sizes given at run time" {
    schedule "$CHAIN" "split Y y outer 3 -> c y" "split Y y 4 -> yo yi" "parallel Y c" \
        "compute_at B Y yo" "compute_at A Y yo" "slide B" "slide A"
    schedule 'size H <= 30 input X: f32[H, 9] let T: f32[y < H, x < 9] = X[y, x] + 1
        output Y: f32[y < H, x < 9] = T[max(y - 2, 0), x] * T[min(y + 1, H - 1), x]' \
        "compute_at T Y y" "slide T"
    shows "allocate T: f32[4, "
}

@test "a window cannot slide where steps do not follow one another" {
    refused "attached to no loop" "$CHAIN" "slide A"
    refused "must run one after another" "$CHAIN" "parallel Y y" "compute_at B Y y" "slide B"
    refused "within the reduction" "$CHAIN" "compute_at A B r" "slide A"
    TARGET=cuda:sm_90 refused "for CPUs only" "$CHAIN" "compute_at B Y y" "slide B"
}

@test "clamped and reflected borders slide and need no gather, however they are spelled" {
    local index
    for index in 'min(max(I, 0), N - 1)' 'N - 1 - abs(N - 1 - abs(I))' \
        'I < 0 ? -I : I >= N ? 2 * N - 2 - I : I' 'I < 0 ? 0 : I > N - 1 ? N - 1 : I'; do
        schedule "$(bordered "$index")" "unroll_reduction Y" "split Y x 16 -> xo xi" \
            "vectorize Y xi" "compute_at T Y y" "slide T"
        shows "allocate T: f32[3, "
        kiln show --llvm record >llvm
        run -1 grep gather llvm
    done
}

@test "a wrapped border has an interior of plain loads" {
    schedule "$(bordered '(I + N) % N')" "unroll_reduction Y" "split Y x 4 -> xo xi" "vectorize Y xi"
    kiln show --after cut_borders record | grep -A 2 'if (xo >= 1 && xo <= 23)' | tee interior
    grep 'Y\[' interior
    run -1 grep '% 100' interior
    kiln show --llvm record >llvm
    run -1 grep gather llvm
}

@test "edges share one copy of a window that is unrolled hundreds of times" {
    schedule 'input X: f32[20, 100] output Y: f32[x < 100] = sum over p < 20, q < 40:
        X[p, min(max(x + q - 20, 0), 99)]' "split Y x 8 -> xo xi" "reorder Y xo p q xi" \
        "unroll Y p q" "vectorize Y xi"
    [[ $(kiln show --after cut_borders record | grep -c 'X\[') == 1600 ]]
}

@test "a condition on axes shrinks the region of what is read under it, from either side" {
    local product='input A: f32[24, 8] let P: f32[i < 24, j < 24] = sum over k < 8: A[i, k] * A[j, k]'
    schedule "$product output Y: f32[i < 24, j < 24] = j <= i ? P[i, j] : 0" "compute_at P Y i"
    kiln show --lowered record | grep -F 'for j in 0..i + 1'
    schedule "$product output Y: f32[i < 24, j < 24] = j < i ? 0 : P[i, j]" "compute_at P Y i"
    kiln show --lowered record | grep -F 'for j in i..24'
}

@test "one output's loops store another, also one with fewer dimensions" {
    local norm='input X: f32[9, 37]
        output Mean: f32[i < 9] = sum over j < 37: X[i, j] / 37
        output D: f32[i < 9, j < 37] = X[i, j] - Mean[i]
        output Y: f32[i < 9, j < 37] = D[i, j] * D[i, j]'
    refused "cache_write it first" "$norm" "compute_with Mean Y"
    refused "cyclic" "$norm" "compute_with Y D"
    refused "D is an output" "$norm" "compute_with D Y" "compute_root D"
    schedule "$norm" "cache_write Mean" "compute_with Mean Y" "compute_with D Y" "vectorize Y j" \
        "parallel Y i" "compute_at Mean.local Y i"
    [ "$(grep -c '^  [a-z]' shown)" = 1 ]
    refused "may be empty" 'size N <= 4 input X: f32[3] output A: f32[i < 3] = X[i]
        output B: f32[i < 3, j < N] = X[i]' "compute_with A B"
}

@test "a short reduction is written out, and can then be inlined" {
    schedule "$CHAIN" "unroll_reduction B" "compute_inline B"
    run -1 grep 'for r' shown
    refused "from 1 to 256 terms" "$HISTOGRAM" "unroll_reduction H"
}

@test "a scatter passes over its terms once, and ignores bins out of range" {
    schedule "$HISTOGRAM" "scatter H b"
    outline "allocate H.bins: f64[$(sed -nE 's/.*H.bins: f64\[(.*)\]/\1/p' shown | head -n 1)]" \
        "for b in 0..19" "for i in 0..500" "for b in 0..19"
    schedule "${HISTOGRAM/== b ? W\[i\] : 0/!= b ? 0 : W[i]}" "scatter H b"
    schedule "$HISTOGRAM" "split H i outer 2 -> p i" "rfactor H p 0" "scatter H.partial b" \
        "parallel H.partial.bins p"
    schedule 'input X: f32[300] in [-1, 9] input I: u8[300] in [0, 4]
        output H: i32[a < 5, b < 8] = sum over i < 300: floor(X[i]) == b && I[i] == a' "scatter H a b"
    schedule 'input S: i32[50] in [0, 9] input X: f32[50, 21]
        output M: f32[s < 9, d < 21] = max over i < 50: S[i] == s ? X[i, d] : -inf' \
        "scatter M s" "vectorize M.bins d"
}

@test "a scatter is refused where terms have no one bin, or would race" {
    refused "do not each give one b" "${HISTOGRAM/==/<=}" "scatter H b"
    refused "do not each give one b" "${HISTOGRAM/: 0/: 1}" "scatter H b"
    refused "would race" "$HISTOGRAM" "scatter H b" "vectorize H.bins i"
    refused "already rewritten" "$HISTOGRAM" "scatter H b" "rfactor H.bins i"
}

@test "trim skips what a mask of -inf makes zero, but not where a whole row is masked" {
    local score
    for score in 'j <= i ? d[i, j] : -inf' 'd[i, j] + (j > i ? -inf : 0)'; do
        schedule "$(attention "$score" 40)" "trim z" "trim Y"
        [ "$(kiln show --lowered record | grep -A 1 'for j in 0..i + 1' | grep -c '[zY].tile')" = 2 ]
    done
    refused "no condition" "$(attention 'j < i ? d[i, j] : -inf' 40)" "trim z"
    refused "no condition" "$(attention 'j <= i ? d[i, j] : -100' 40)" "trim z"
    local term weights='input d: f32[9, 9] let e: f32[i < 9, j < 9] = j < i ? exp(d[i, j]) : 0
        let z: f32[i < 9] = sum over j < 9: e[i, j] let r: f32[i < 9] = 1 / z[i]
        let m: f32[i < 9] = max over j < 9: j < i ? d[i, j] : -inf'
    for term in 'e[i, j] / z[i] * d[i, j]' 'e[i, j] * r[i]' 'e[i, j] * rsqrt(z[i])' \
        'e[i, j] * (d[i, j] / z[i])' 'e[i, j] * log(z[i])' 'exp(-m[i] + (j < i ? d[i, j] : -inf))' \
        '(j <= i ? d[i, j] : 0) * r[8 - j]'; do
        refused "no condition" "$weights output U: f32[i < 9] = r[i] + m[i]
            output Y: f32[i < 9] = sum over j < 9: $term" "trim Y"
    done
}

@test "an online softmax is right with masks, ranges, and blocks or rows that are all -inf" {
    local score
    for score in 'd[i, j]' 'j <= i ? d[i, j] : -inf' 'j < 16 || d[i, j] < 0 ? -inf : d[i, j]'; do
        schedule "$(attention "$score" 40)" "online_softmax m 16"
    done
    schedule "$(attention 'd[i, j]' 'i + 1')" "online_softmax m 7"
    candidate "$(attention 'j < i ? d[i, j] : -inf' 40)" "online_softmax m 8" | kiln build |
        kiln run --check-only --hard-data | jq -e .result.checked
    refused "is not followed by a sum" "$(attention 'd[i, j]' 40 | sed 's/(s\[i, j\] - /(1 - /')" \
        "online_softmax m 8"
}

@test "--exact forbids the rewrites that assume finite data" {
    attention 'j <= i ? d[i, j] : -inf' 40 >w.kiln
    for step in "trim z" "online_softmax m 8"; do
        kiln task --exact w.kiln | jq -c --arg step "$step" '.schedule.steps = [$step]' |
            kiln build | jq -r .error.message | grep -e --exact
    done
}

@test "an output shares the outer loops of a reduction that reads the same rows" {
    local both='input A: f32[21, 18] input p: f32[18] input r: f32[21]
        output s: f32[j < 18] = sum over i < 21: r[i] * A[i, j]
        output q: f32[i < 21] = sum over j < 18: A[i, j] * p[j]'
    schedule "$both" "split s i 4 -> io ii" "reorder s io j" "split q i 4 -> io ii" "compute_with q s io"
    [ "$(grep -c 'for io in' shown)" = 1 ]
    refused "needs a spatial loop as long as j" "$both" "compute_with q s j"
    refused "may skip steps" "${both/r\[i\] \* /i < 9 ? 0 : }" "reorder s i j" "compute_with q s i"
    refused "must have no reader" "$both output t: f32[] = q[0]" "reorder s i j" "compute_with q s i"
}

@test "the places of even tiles are no borders, so a producer holds just one tile" {
    local copy='input X: f32[28, 28] let T: f32[p < 784] = X[p / 28, p % 28] * 2
        output Y: f32[y < 28, x < 28] = T[28 * y + x]'
    schedule "$copy" "split Y x even 6 -> xo xi" "compute_at T Y xo"
    shows "for p in 0..6:"
    schedule "$copy" "fuse Y y x -> p" "split Y p even 27 -> po pi" "compute_at T Y po"
    shows "for p in 0..27:"
}
