#!/usr/bin/env bats
# Interleaved channels, transposes, byte tables and streaming stores.
load helpers

TARGETS=(x86-64-v4 x86-64-v3 x86-64-v2)

# candidate TARGET SOURCE STEP...
candidate() {
    printf '%b\n' "$2" >case.kiln
    kiln task --target "$1" --threads 2 case.kiln | jq -c '.schedule.steps = $ARGS.positional' --args "${@:3}"
}

# Checks the candidates on stdin that this machine can run, of which there must be some.
check() {
    local target runnable=()
    for target in "${TARGETS[@]}"; do
        if candidate "$target" 'output O: f32[] = 1' </dev/null | kiln build |
            kiln run --check-only --strict &>/dev/null; then
            runnable+=("$target")
        fi
    done
    ((${#runnable[@]} > 0)) || skip "this machine runs no x86 code"
    jq -c 'select(.task.target.cpu | IN($ARGS.positional[]))' --args "${runnable[@]}" >runnable
    [ -s runnable ]
    kiln build runnable | kiln run --check-only --hard-data >checked
    jq -c 'select(.result.kind != "checked") | [.task.workload.source, .task.target.cpu, .error]' checked
    [ "$(jq -r .result.kind checked | grep -cx checked)" -eq "$(wc -l <runnable)" ]
}

# Fails if the candidate on stdin moves lanes one by one.
moves_whole_vectors() {
    tee candidate | kiln show --asm >assembly
    kiln show --llvm candidate >>assembly
    grep -q 'mov[a-z0-9]*\s.*%[xyz]mm' assembly
    ! grep -E 'gather|scatter|pinsr[bw]|pextr[bw]' assembly
}

# pixels TARGET TYPE ARITHMETIC CHANNELS WIDTH [STEP...]
pixels() {
    candidate "$1" "size N <= 75\ninput I: $2[3, $5, $4]
output O: $2[y < 3, x < $5, c < $4] = $2($3(I[y, x, c]) + $3(I[y, x, (c + 1) % $4]) * $3(c))" \
        'split O x 64 -> xo xi' 'reorder O y xo c xi' 'unroll O c' 'vectorize O xi' 'parallel O y' "${@:6}"
}

# transpose TARGET TYPE ROWS COLUMNS [STEP...]
transpose() {
    candidate "$1" "input A: $2[$4, $3]\noutput O: $2[i < $3, j < $4] = A[j, i]" \
        'split O j 64 -> jo ji' 'split O i 16 -> io ii' 'reorder O io jo ii ji' 'unroll O ii' \
        'vectorize O ji' 'parallel O io' "${@:5}"
}

# table TARGET ENTRIES INDEX WIDTH
table() {
    candidate "$1" "input T: u8[3, $2]\ninput I: u8[3, $4]\noutput O: u8[y < 3, x < $4] = T[y, $3]" \
        'split O x 64 -> xo xi' 'vectorize O xi'
}

@test "interleaved channels equal the reference, with tails and run-time sizes" {
    for target in "${TARGETS[@]}"; do
        for form in 'u8 i32 3 75' 'u8 u8 3 75' 'u8 u8 4 75' 'i8 i16 5 69' 'i16 i16 2 75' 'f32 f32 4 67' \
            'f64 f64 3 67' 'u8 i32 3 N'; do
            # shellcheck disable=SC2086
            pixels "$target" $form
        done
    done >candidates
    check <candidates
}

@test "interleaved channels are shuffled" {
    for target in x86-64-v4 x86-64-v3; do
        for form in 'u8 i32 3' 'u8 u8 4' 'i16 i16 7' 'f32 f32 3'; do
            # shellcheck disable=SC2086
            pixels "$target" $form 128 | moves_whole_vectors
        done
    done
    pixels x86-64-v4 u8 i32 3 N | moves_whole_vectors
}

@test "channels that are summed in place are right" {
    for target in "${TARGETS[@]}"; do
        candidate "$target" 'input I: i32[5, 19, 3]\noutput O: i32[x < 19, c < 3] = sum over k < 5: I[k, x, c]' \
            'split O x 16 -> xo xi' 'reorder O k xo c xi' 'unroll O c' 'vectorize O xi'
    done >candidates
    check <candidates
}

@test "transposes of every size of element are right, and made in registers" {
    for type in u8 i16 f64; do
        transpose x86-64-v4 "$type" 16 64 | moves_whole_vectors
        transpose x86-64-v4 "$type" 16 64
        transpose x86-64-v3 "$type" 17 64
    done >candidates
    check <candidates
}

@test "a table of bytes is looked up by shuffles" {
    for target in "${TARGETS[@]}"; do
        table "$target" 256 'I[y, x]' 128 | moves_whole_vectors
        table "$target" 256 'I[y, x]' 1003
        table "$target" 40 'I[y, x] % 32 + 7' 1003
    done >candidates
    check <candidates
}

@test "a stream step stores past the caches where rows are aligned, and then waits" {
    transpose x86-64-v3 f32 32 64 | kiln show --asm >assembly
    run -1 grep -E 'movnt|sfence' assembly
    transpose x86-64-v3 f32 32 64 'stream O' | kiln show --asm >assembly
    grep movnt assembly
    grep sfence assembly
    for target in "${TARGETS[@]}"; do
        transpose "$target" f32 16 66 'stream O'
        pixels "$target" u8 u8 3 72 'stream O'
    done >candidates
    check <candidates
}

@test "without AVX-512, a known tail of bytes takes no branch for each lane" {
    candidate x86-64-v3 'input I: u8[29]\noutput O: u8[x < 29] = I[x] + I[x]' 'vectorize O x' >short
    kiln show --llvm short >code
    run -1 grep llvm.masked code
    check <short
}
