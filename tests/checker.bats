#!/usr/bin/env bats
# The check must be able to fail. Wrong kernels here are built from other workloads.
load helpers
load exporting

# verdict RIGHT WRONG [RUN-FLAG...]: how the kernel of the workload WRONG does as one for RIGHT.
verdict() {
    local artifact
    echo "$1" >right.kiln
    echo "$2" >wrong.kiln
    artifact=$(kiln task wrong.kiln --threads 1 | with_steps | kiln build | jq -c .artifact)
    kiln task right.kiln --threads 1 | with_steps | jq -c --argjson a "$artifact" '.artifact = $a' |
        kiln run --check-only "${@:3}" 2>messages | tee record | jq -r '.error.kind // .result.checked'
}

# discerns STAGES RIGHT WRONG...: of these ends to the last stage, only the first passes, in silence.
discerns() {
    local wrong
    [ "$(verdict "$1 $2" "$1 $2" --hard-data)" = all ] || { cat record messages && false; }
    [ ! -s messages ]
    for wrong in "${@:3}"; do
        [ "$(verdict "$1 $2" "$1 $wrong")" = wrong-answer ] || { echo "passed: $wrong" && false; }
    done
}

@test "every planted fault of every example and edge case is refused" {
    "$ROOT/tests/planted"
}

@test "a chain of min-plus or max-plus products has one right answer, also from inexact addends" {
    local reducer
    for reducer in min max; do
        discerns "input X: f32[20, 20] let E: f32[i < 20, j < 20] = i == j ? inf : exp(X[i, j])
            let F: f32[i < 20, j < 20] = $reducer over k < 20: X[i, k] + X[k, j]
            let G: f32[i < 20, j < 20] = $([ "$reducer" = min ] || echo -)E[i, j]
            output Y: f32[i < 20, j < 20] = $reducer over" \
            'k < 20: F[i, k] + G[k, j]' 'k < 19: F[i, k] + G[k, j]' 'k < 20: F[i, k] + G[j, k]'
    done
    local least='let M: f32[i < 20, j < 20] = min over k < 20: X[i, k] + X[k, j]'
    discerns "input X: f32[20, 20] $least output Y: i32[i < 20, j < 20] =" \
        'min over k < 20: X[i, k] + X[k, j] == M[i, j] ? i32(k) : 99' 99
    discerns "input X: f32[20, 20] $least output Y: f64[i < 20, j < 20] =" 'f64(M[i, j])' 'f64(M[j, i])'
    discerns 'input X: f32[20, 20] let E: f32[i < 20, j < 20] = i == 3 ? -inf : X[i, j]
        output Y: f32[i < 20, j < 20] = min over' 'k < 20: E[i, k] + X[k, j]' 'k < 20: X[i, k] + X[k, j]'
}

@test "--check-time compares a sample, which still shows a wrong edge, and export says so" {
    local start='input X: f32[300, 300] output Y: f32[i < 300, j < 300] ='
    [ "$(verdict "$start exp(X[i, j])" "$start exp(X[i, j])" --check-time 1e-4)" = sample ]
    [ "$(verdict "$start exp(X[i, j])" "$start exp(X[i, min(j, 298)])" --check-time 1e-4)" = wrong-answer ]
    kiln task right.kiln | with_steps >one
    kiln export -o out --check-time 1e-4 one 2>&1 | grep shortened
    run -0 kiln export -o out --check-time 1000 one
    [[ $output != *shortened* ]]
}

@test "an argmax over a computed stage has one right answer" {
    local score
    for score in 'X[i, j, 0] * 0.7' 'X[i, j, 0] / (abs(X[i, 0, 1]) + 0.5)' 'exp(X[i, j, 0])' \
        'X[i, j, 0] * X[i, j, 1] + X[i, j, 2]' 'sum over k < 40: X[i, j, k] * X[0, j, 39 - k]'; do
        discerns "input X: f32[64, 10, 40] let s: f32[i < 64, j < 10] = $score
            let peak: f32[i < 64] = max over j < 10: s[i, j] output Y: i32[i < 64] =" \
            'min over j < 10: s[i, j] == peak[i] ? i32(j) : 10' 10 9 \
            'min over j < 10: s[i, j] == peak[i] ? min(i32(j) + 1, 9) : 10'
    done
}

@test "a maximum is known through the same arithmetic on both sides, and through a softmax" {
    local logits='input X: f32[32, 50] const W: f32[50, 12]
        let s: f32[i < 32, j < 12] = sum over k < 50: X[i, k] * W[k, j]'
    discerns "$logits let top: f32[i < 32] = max over j < 12: abs(s[i, j]) * 0.3 output Y: u8[i < 32, j < 12] =" \
        'abs(s[i, j]) * 0.3 >= top[i]' 0
    discerns "$logits let top: f32[i < 32] = max over j < 12: s[i, j] * 0.7 + W[0, j] output Y: u8[i < 32, j < 12] =" \
        's[i, j] * 0.7 + W[0, j] == top[i]' 0
    discerns "$logits let total: f32[i < 32] = sum over j < 12: exp(s[i, j])
        let p: f32[i < 32, j < 12] = exp(s[i, j]) / total[i] let low: f32[i < 32] = min over j < 12: p[i, j]
        output Y: i32[i < 32] =" 'max over j < 12: p[i, j] - low[i] == 0 ? i32(j) : -1' -1
}

@test "an argmax with a near-tie may give either class, but none between them and not none at all" {
    # Classes 2 and 7 of the first row tie, and a sum's rounding may favour either.
    local stages='input X: f32[200, 10, 8] in [0, 1]
        let s: f32[i < 200, j < 10] = sum over k < 8: i == 0 && j % 5 == 2 ? X[0, 0, k] + 2 : X[i, j, k]
        let peak: f32[i < 200] = max over j < 10: s[i, j] output Y: i32[i < 200] = min over j < 10:'
    local right='s[i, j] == peak[i] ? i32(j) : 10' class
    for class in 2:all 7:all 1:wrong-answer 4:wrong-answer 10:wrong-answer; do
        [ "$(verdict "$stages $right" "$stages i == 0 ? ${class%:*} : $right")" = "${class#*:}" ]
    done
}

@test "a near-tie in a comparison or a floor lets through its two sides, through later stages" {
    local stages='input X: f32[300] in [0.1, 0.9] let one: f32[i < 300] = exp(i == 5 ? 0 : X[i] - 0.5)'
    local first="$stages output Y: f32[i < 300] =" value
    for value in 3:all 100:all 50:wrong-answer; do
        [ "$(verdict "$first one[i] >= 1 ? 100 : 3" "$first i == 5 ? ${value%:*} : one[i] >= 1 ? 100 : 3")" = "${value#*:}" ]
    done
    jq -e '.error.message | test("Y\\[5\\] is 50, but one side of a near-tie")' record
    local second="$stages let bin: i32[i < 300] = i32(floor(one[i])) output Y: i32[i < 300] ="
    for value in 0:all 1000:all 1:wrong-answer 999:wrong-answer; do
        [ "$(verdict "$second bin[i] * 1000" "$second i == 5 ? ${value%:*} : bin[i] * 1000")" = "${value#*:}" ]
    done
}

@test "the sides of a near-tie in a clamp keep to the clamp" {
    local stages='input P: f32[48, 8] let n: f32[i < 48] = sum over c < 8: P[i, c] * P[i, c]
        let g: f32[i < 48, j < 48] = sum over c < 8: P[i, c] * P[j, c] output Y: f32[i < 48, j < 48] ='
    local distance='sqrt(max(n[i] + n[j] - 2 * g[i, j], 0))'
    discerns "$stages" "$distance" "i + j == 0 ? 0.1 : $distance"
}

@test "a lone maximum shows a dropped end, and cannot be guessed" {
    local reducer
    for reducer in max min; do
        discerns 'input X: f32[1000] in [0, 1] output Y: f32[] =' "$reducer over i < 1000: X[i]" \
            "$reducer over i < 999: X[i]" 'X[999]' 0 1
    done
}

@test "a histogram is checked in each of its spellings" {
    local start='input K: u8[40, 300] input W: f32[40, 300] output Y:'
    discerns "$start i32[b < 200] = sum over y < 40, x < 300:" 'K[y, x] == b' 'K[y, x] == b && x > 0' 'K[y, x] == b + 1'
    discerns "$start i32[b < 300] = sum over y < 40, x < 300:" 'K[y, x] == u8(b)' 'i32(K[y, x]) == b'
    discerns "$start i32[b < 16, y < 40] = sum over x < 300:" 'i32(b == i32(K[y, x]) / 8 - 3) * i32(x)' 'i32(b == i32(K[y, x]) / 8) * i32(x)'
    discerns "$start f32[y < 40, b < 16] = sum over x < 300:" 'x > y && K[y, x] % 16 == b ? W[y, x] : 0' 'K[y, x] % 16 == b ? W[y, x] : 0'
    discerns "$start f32[b < 16] = sum over x < 300:" 'K[0, x] % 16 == b ? W[0, x] : 1' 'K[0, x] % 16 == b ? W[0, x] : 0'
}

@test "a near-tie in a histogram's key may go to either bin, and to no other" {
    local start='input X: f32[500] in [0.1, 0.4] output Y: i32[b < 8] = sum over i < 500:' bin
    local key='i32(floor(4 * exp(i == 5 ? 0 : X[i])))'
    for bin in 3:all 4:all 2:wrong-answer; do
        [ "$(verdict "$start $key == b" "$start (i == 5 ? ${bin%:*} : $key) == b")" = "${bin#*:}" ]
    done
}

@test "a large chain of stencils is sampled in patches, which show a fault at a tile's edge" {
    local stages='input s0: u16[1012, 1512]' stage
    for stage in 1 2 3; do
        stages+=" let s$stage: u16[y < $((1012 - 4 * stage)), x < $((1512 - 4 * stage))] =
            sum over r < 5, s < 5: u16(r + s + 1) * s$((stage - 1))[y + r, x + s]"
    done
    echo "$stages output Y: u16[y < 1000, x < 1500] = s3[y, x]" >right.kiln
    kiln task right.kiln --threads 1 | with_steps | kiln build | tee right | kiln run | jq -e '.result.checked == "sample"'
    sed 's/s3\[y, x\]/s3[y, x == 767 ? 766 : x]/' right.kiln >wrong.kiln
    kiln task wrong.kiln --threads 1 | with_steps | kiln build | jq -c --slurpfile right right '.task = $right[0].task' |
        kiln run | jq -e '.error.message | test("^Y.[0-9]+, 767. is")'
}

@test "of two equal products, a kernel may fuse one" {
    local start='input A: f32[256, 2] input B: f32[256, 2] output Y: f32[i < 256] = A[i, 0] * B[i, 0]'
    [ "$(verdict "$start - A[i, 1] * B[i, 1]" "$start + -A[i, 1] * B[i, 1]" --hard-data)" = all ]
}

@test "an output that a declared range saturates gets a warning" {
    local workload='input X: f32[64] in [50, 60] output Y: f32[i < 64] = sigmoid(X[i])'
    [ "$(verdict "$workload" "$workload")" = all ]
    grep -F "all of 'Y' is one value, so a wrong kernel could pass; give 'X' another range" messages
}

@test "data that gives NaN or one constant is drawn again" {
    discerns 'input X: f32[16, 64] const V: f32[64] const W: f32[64, 32]
        let a: f32[i < 16, j < 32] = sum over k < 64: X[i, k] * rsqrt(V[k] + 1e-5) * W[k, j]
        output Y: f32[i < 16, j < 32] =' 'max(a[i, j], 0)' 10 0 'abs(a[i, j])'
    discerns 'input X: f32[99] output Y: f32[i < 99] =' 'log(X[i] - 1)' 'log(-1 - abs(X[i]))'
    discerns 'input X: f32[99] output Y: u8[i < 99] =' 'X[i] > 300' 0
    discerns 'input A: i32[20] input B: i32[20] output Y: u8[i < 20] =' 'A[i] == B[i]' 0
}

@test "outputs that stay unconstrained are not called checked, and the warning names the tensor" {
    local workload='input X: f32[40] const V: f32[40] output Y: f32[i < 40] = X[i] * sqrt(V[i] - 1e6)'
    [ "$(verdict "$workload" "$workload")" = partial ]
    grep -F "warning: right: on the test data, 40 of 40 elements of 'Y'" messages
    grep -F "give 'V' a range" messages
    run -0 --separate-stderr kiln export -o out record
    # shellcheck disable=SC2154 # run sets it
    [[ $stderr == *"warning: "*"give 'V' a range"* ]]
    workload=${workload/V: f32\[40\]/V: f32[40] in [1e6, 2e6]}
    [ "$(verdict "$workload" "$workload")" = all ]
}

@test "hard data shows faults that only ties, zeros, masks or wide magnitudes bring out" {
    local start='input X: f32[64, 16] output Y: f32[i < 64, j < 16] =' pair
    for pair in 'X[i, j] > X[i, 15 - j] ? 1 : 2|X[i, j] >= X[i, 15 - j] ? 1 : 2' \
        'X[i, j] < 0 ? 1 : 2|X[i, j] <= 0 ? 1 : 2' 'X[i, j] / 3|X[i, j] == -1e10 ? 0 : X[i, j] / 3' \
        'X[i, j]|X[i, j] + 1 - 1' 'X[i, j]|min(X[i, j], 1000)' '1 / X[i, j]|1 / (X[i, j] + 0)'; do
        [ "$(verdict "$start ${pair%|*}" "$start ${pair%|*}" --hard-data)" = all ]
        [ "$(verdict "$start ${pair%|*}" "$start ${pair#*|}")" = all ]
        [ "$(verdict "$start ${pair%|*}" "$start ${pair#*|}" --hard-data)" = wrong-answer ]
    done
    jq -e '.error.message | test("on hard data")' record
}

@test "hard data keeps to declared ranges" {
    local start='input X: f32[64, 16] in [2, 3] input K: i32[64] in [5, 9] output Y: f32[i < 64, j < 16] ='
    [ "$(verdict "$start X[i, j] * f32(K[i])" "$start min(max(X[i, j], 2), 3) * f32(min(max(K[i], 5), 9))" --hard-data)" = all ]
}

# export_swapped RIGHT WRONG: exports kernel k of the first, with the second's library in its place.
export_swapped() {
    echo "$2" >wrong.kiln
    kiln task wrong.kiln | with_steps | kiln export -o wrong
    fake_linker "$PWD/wrong/libk.so" '*/libk.so'
    echo "$1" >right.kiln
    kiln task right.kiln | with_steps >record
    PATH=$PWD/bin:$PATH run -1 kiln export -o out record
    [ ! -e out/libk.so ]
}

@test "export refuses a kernel that is wrong on hard data alone" {
    local start='kernel k input X: f32[64, 16] output Y: f32[i < 64, j < 16] ='
    export_swapped "$start X[i, j]" "$start max(X[i, j], -1000)"
    [[ $output == *"on hard data is -1000"* ]]
}

@test "export compares every element of an image that a search only samples" {
    local start='kernel k input I: f32[1540, 2564]
        let a: f32[y < 1538, x < 2562] = sum over r < 3, s < 3: I[y + r, x + s] * I[y + r, x + s]
        output Y: f32[y < 1536, x < 2560] = max over r < 3, s < 3: a[y + r, x + s]'
    export_swapped "$start" "$start + (y == 1152 && x == 2559 ? 1 : 0)"
    [[ $output == *"Y[1152, 2559] is"* ]]
}

@test "Winograd is judged by its own error bound, and no other schedule is" {
    kiln task "$EXAMPLES/conv2d.kiln" -D H=20 -D W=20 -D CI=4 -D CO=8 --threads 1 >task.json
    local tile
    for tile in 2 4; do
        with_steps "winograd conv $tile" <task.json | kiln build | tee built | kiln export -o out
        jq -c '.schedule.steps = []' built | kiln run --check-only --hard-data |
            jq -e '.error.message | test("on hard data")'
    done
    # That bound still sees a fault that hard data alone brings out.
    sed 's/max(conv\[n, h, w, o\]/max(min(conv[n, h, w, o], 1000)/' "$EXAMPLES/conv2d.kiln" >wrong.kiln
    kiln task wrong.kiln -D H=20 -D W=20 -D CI=4 -D CO=8 --threads 1 | with_steps 'winograd conv 4' | kiln build |
        jq -c --slurpfile task task.json '.task = $task[0].task' | kiln run --check-only --hard-data |
        jq -e '.error.message | test("on hard data")'
}

@test "without the memory for Winograd's error bound, a kernel is not passed unchecked" {
    # The bound takes three floats for each of the 22 x 22 x 4 elements of `padded`.
    echo 'void *__libc_calloc(unsigned long, unsigned long);
        void *calloc(unsigned long count, unsigned long size) {
            return count == 3 * 22 * 22 * 4 ? 0 : __libc_calloc(count, size); }' |
        cc -shared -fPIC -x c - -o short.so
    kiln task "$EXAMPLES/conv2d.kiln" -D H=20 -D W=20 -D CI=4 -D CO=6 --threads 1 |
        with_steps 'winograd conv 2' | kiln build >built
    LD_PRELOAD=$PWD/short.so run -1 kiln run --check-only --hard-data built
    [[ $output == *"not enough memory for the reference values of 'padded'"* ]]
}
