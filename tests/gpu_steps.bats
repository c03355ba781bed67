#!/usr/bin/env bats
# What the steps mean on a GPU, which are refused there, and what the emulator catches.
load helpers

PRODUCT='input A: f32[13, 24]
const B: f32[24, 20]
output C: f32[i < 13, j < 20] = sum over k < 24: A[i, k] * B[k, j]'
SPARSE='input lengths: i32[8] in [0, 9]
input X: f32[9, 6]
output Y: f32[i < 8, j < 6] = sum over r < lengths[i]: X[r, j]'
TILED=('split C i 4 -> ib it' 'split C k 8 -> ko ki' 'reorder C ib it j ko ki'
    'bind C ib blockIdx.x' 'bind C it threadIdx.y' 'bind C j threadIdx.x')
FETCH=('cache_read A C -> S' 'scope S shared' 'compute_at S C ko' 'fuse S @0 @1 -> e'
    'split S e 4 -> et ev' 'bind S et threadIdx.x' 'vectorize S ev')

# candidate WORKLOAD STEP...
candidate() {
    echo "$1" >w.kiln
    kiln task w.kiln --target "${TARGET:-cuda:sm_80}" |
        jq -c '.schedule = {steps: $ARGS.positional}' --args "${@:2}"
}

emulate() {
    kiln build --emulate "$@" | kiln run --emulate
}

# The result must be right, and ptxas must accept the code. Leaves the statements in `shown`.
passes() {
    kiln show --lowered record >shown
    kiln show --asm record >kernel.ptx
    emulate record | jq -c '.error // .result.kind' | tee verdict
    [ "$(cat verdict)" = '"emulated"' ]
    if command -v ptxas >/dev/null; then
        ptxas -O0 -arch sm_80 kernel.ptx -o kernel.cubin
    fi
}

# schedule WORKLOAD STEP...
schedule() {
    candidate "$@" >record
    passes
}

# refused KIND REASON WORKLOAD STEP...
refused() {
    candidate "${@:3}" | kiln build | jq -r '.error | "\(.kind): \(.message)"' | tee message
    [[ $(cat message) == "$1: "*"$2"* ]]
}

# caught FAULT REASON: the candidate in `record` fails for that reason once it has the fault.
caught() {
    "$PROGRAMS/gpu_sabotage" "$1" record
    base64 -w 0 spoilt.so >code
    jq -c --rawfile code code --arg id "$(sha256sum spoilt.so | cut -c -16)" \
        '.artifact = {id: "0", built_by: "", emulation: {$id, $code}}' record |
        kiln run --emulate | jq -r '.error.message // .result.kind' | tee message
    [[ $(cat message) == *"$2"* ]]
}

@test "a stage with no bound loop runs on one thread, and constants are copied in create" {
    schedule "$PRODUCT"
    grep -A 1 '^run:' shown | grep 'launch C on 1 x 1 x 1 blocks of 1 x 1 x 1 threads'
    grep -A 1 '^create:' shown | grep 'launch B'
}

@test "a stage computed in create is a launch of create" {
    schedule "$PRODUCT" "${TILED[@]}" 'pack B C -> P' 'compute_create P' 'bind P @0 threadIdx.x'
    grep -A 1 '^create:' shown | grep 'launch P'
}

@test "a shared stage holds what the whole block reads, between two barriers that no guard encloses" {
    schedule "$PRODUCT" "${TILED[@]}" "${FETCH[@]}"
    grep -F 'launch C on 4 x 1 x 1 blocks of 20 x 4 x 1 threads' shown
    grep -F 'allocate shared S: f32[4, 8]' shown
    [ "$(grep -c '^      barrier$' shown)" -eq 2 ]
    grep -F 'ld.global.nc.v4' kernel.ptx
}

@test "a local stage holds what one thread reads" {
    schedule "$PRODUCT" "${TILED[@]}" 'cache_read A C -> L' 'compute_at L C ko'
    grep -F 'allocate L: f32[1, 8]' shown
    run ! grep barrier shown
    # The loops that index it are unrolled unasked, so that it needs no memory.
    run ! grep -F .local kernel.ptx
}

@test "double_buffer keeps two tiles, padded by storage_align, and waits once a step" {
    schedule "$PRODUCT" "${TILED[@]}" "${FETCH[@]}" 'double_buffer S' 'storage_align S d0 8 1'
    grep -F 'allocate shared S: f32[2, 4, 8]' shown
    [ "$(grep -c '^      barrier$' shown)" -eq 1 ]
    grep -F '9 * threadIdx.y' shown
}

@test "virtual threads have their own local stages, and one shared stage" {
    schedule "$PRODUCT" 'cache_write C -> L' 'split C i 3 2 -> ib iv it' 'bind C ib blockIdx.x' \
        'bind C iv vthread' 'bind C it threadIdx.y' 'bind C j threadIdx.x' 'compute_at L C j' \
        'split L k 5 -> ko ki' 'cache_read A L -> S' 'compute_at S L ko' 'bind S @1 threadIdx.x'
    grep -F 'allocate L: f32[3, 1, 1]' shown
    grep -F 'allocate shared S: f32[6, 5]' shown
}

@test "virtual threads that fetch ahead have one copy each of a local stage" {
    schedule "$PRODUCT" "${TILED[@]}" 'cache_read A C -> S' 'scope S shared' 'compute_at S C ko' \
        'double_buffer S' 'split S @1 4 -> v e' 'reorder S v @0 e' 'bind S v vthread' \
        'cache_write S -> L' 'compute_at L S v'
    [ "$(grep -cF 'allocate L: f32[2, 4, 4]' shown)" -eq 2 ]
}

@test "threads share a reduction of any kind and type, within a warp or across several" {
    local threads type outputs='' steps=() name reducer
    for type in f64 f32 i64 i32 i8; do
        for reducer in sum prod max min; do
            name=${reducer}_$type
            outputs+=$'\n'"output $name: ${type}[i < 3] = $reducer over k < 101: $type(X[i, k])"
            threads=$((${#steps[@]} / 3 % 7))
            threads=$(cut -d ' ' -f $((threads + 1)) <<<'8 32 64 24 7 96 101')
            steps+=("split $name k $threads -> ko kt" "bind $name kt threadIdx.x"
                "bind $name i threadIdx.y")
        done
    done
    schedule "input X: f32[3, 101] in [0.5, 1.5]$outputs" "${steps[@]}"
    grep -F 'shfl.sync.bfly' kernel.ptx
}

@test "a shuffle builds for every generation" {
    run -2 kiln task "$EXAMPLES/matmul.kiln" --target cuda:sm_0
    local generation generations
    mapfile -t generations < <(grep -o 'sm_[1-9][0-9]*' <<<"$output")
    [ "${#generations[@]}" -ge 14 ]
    for generation in "${generations[@]}"; do
        TARGET=cuda:$generation candidate 'input X: f32[32] output Y: f32[] = sum over k < 32: X[k]' \
            'bind Y k threadIdx.x'
    done >records
    kiln build --strict --no-emulation records >built
    kiln show --asm records >all.ptx
    [ "$(grep -c '^\.target sm_' all.ptx)" = "${#generations[@]}" ]
    [ "$(grep -cF shfl.sync.bfly all.ptx)" = $((5 * ${#generations[@]})) ]
    run -1 grep '^\.version [1-5]\.' all.ptx
}

@test "every thread gets the result of an attached reduction" {
    schedule "$(sed 's/^param.*/param M = 5, N = 70/' "$EXAMPLES/softmax.kiln")" \
        'compute_inline e' 'split Y j 64 -> jo jt' 'bind Y i blockIdx.x' 'bind Y jt threadIdx.x' \
        'compute_at total Y i' 'split total j 64' 'bind total j.1 threadIdx.x' \
        'compute_at peak Y i' 'split peak j 16' 'bind peak j.1 threadIdx.x'
    [ "$(grep -c launch shown)" -eq 1 ]
}

@test "sizes are given at run time" {
    schedule 'size M <= 13
size K <= 24
input A: f32[M, K]
input B: f32[K, 20]
output C: f32[i < M, j < 20] = sum over k < K: A[i, k] * B[k, j]' \
        "${TILED[@]}" "${FETCH[@]}" 'double_buffer S'
}

@test "extents and indices may come from data" {
    schedule "$SPARSE" 'bind Y i blockIdx.x' 'split Y r 4 -> ro rt' 'bind Y rt threadIdx.x'
    schedule "$SPARSE" 'bind Y i vthread' 'bind Y j threadIdx.x'
    schedule "$(cat "$FIXTURES/edge-cases/embedding.kiln")" 'bind Y t blockIdx.x' \
        'split Y d 4' 'bind Y d.0 threadIdx.x' 'vectorize Y d.1'
}

@test "every function of the language compiles without libdevice" {
    local type outputs=''
    for type in f32 f64; do
        outputs+="
let x_$type: ${type}[i < 9] = $type(X[i])
output Y_$type: ${type}[i < 9] = $(printf "%s(x_${type}[i]) + " exp log sin cos sqrt rsqrt tanh erf sigmoid) pow(x_${type}[i], 1.7)"
    done
    schedule "input X: f32[9] in [0.5, 3]$outputs"
    run ! grep -E '\.extern \.func|call' kernel.ptx
}

@test "an index from data that is out of range makes the call fail" {
    candidate "$(cat "$FIXTURES/edge-cases/embedding.kiln")" 'bind Y t threadIdx.x' >record
    caught none emulated
    caught stray-index 'returned 2'
}

@test "every edge case is right on one thread" {
    kiln task --target cuda:sm_90 "$FIXTURES"/edge-cases/*.kiln | jq -c '.schedule.steps = []' |
        emulate | jq -r '.error.message // .result.kind' | sort | uniq -c | tee kinds
    [ "$(xargs <kinds)" = "$(find "$FIXTURES"/edge-cases -maxdepth 1 -name '*.kiln' | wc -l) emulated" ]
}

@test "the example's matmul moves 128 bits at a time, and keeps its tile in registers" {
    kiln task "$EXAMPLES/matmul.kiln" -D M=130 -D N=132 -D K=36 --target cuda:sm_80 |
        kiln sample --template "$EXAMPLES/matmul.gpu.template" >record
    passes
    kiln task "$EXAMPLES/matmul.kiln" -D M=4096 -D N=4096 -D K=4096 --target cuda:sm_90 |
        kiln sample --template "$EXAMPLES/matmul.gpu.template" | kiln show --asm >kernel.ptx
    [ "$(grep -c 'fma.rn.f32' kernel.ptx)" -eq 1024 ]
    [ "$(grep -c 'ld.shared.v4' kernel.ptx)" -eq "$(grep -c 'ld.shared' kernel.ptx)" ]
    grep -q 'ld.global.nc.v4' kernel.ptx
    grep -q 'st.global.v4' kernel.ptx
    grep -q '.minnctapersm 2' kernel.ptx
    run ! grep -F .local kernel.ptx
}

@test "a schedule that would race, or that a GPU cannot run, is refused with the reason" {
    local bad=invalid-schedule
    refused $bad 'only the threads of one block' "$PRODUCT" 'bind C k blockIdx.x'
    refused $bad 'a GPU has no parallel loops' "$PRODUCT" 'parallel C i'
    refused $bad 'blocks cannot wait' "$PRODUCT" "${TILED[@]}" "${FETCH[@]::3}" 'bind S @0 blockIdx.y'
    refused $bad 'S is local' "$PRODUCT" "${TILED[@]}" "${FETCH[@]}" 'scope S local'
    refused $bad 'attach it with compute_at' "$PRODUCT" "${FETCH[@]::2}"
    refused $bad 'C is an output' "$PRODUCT" 'scope C shared'
    refused $bad 'not in shared memory' "$PRODUCT" "${FETCH[0]}" 'compute_at S C k' 'double_buffer S'
    refused $bad 'no next step' "$PRODUCT" "${TILED[@]}" "${FETCH[@]}" 'compute_at S C ib' \
        'double_buffer S'
    refused $bad 'not computed a step ahead' "$PRODUCT" "${TILED[@]}" "${FETCH[@]}" \
        'double_buffer S' 'cache_read A S -> R' 'compute_at R C ko'
    refused $bad 'may differ between them' "$SPARSE" 'bind Y i threadIdx.x' 'cache_read X Y -> S' \
        'scope S shared' 'compute_at S Y r'
    refused compile-device 'needs 2000 threads in a block' 'output Y: f32[i < 2000] = f32(i)' \
        'bind Y i threadIdx.x'
}

@test "on a CPU, bound loops stay loops, and scopes change nothing" {
    TARGET=host candidate "$PRODUCT" "${TILED[@]}" "${FETCH[@]}" 'double_buffer S' |
        kiln show --asm >with
    TARGET=host candidate "$PRODUCT" "${TILED[@]::3}" "${FETCH[0]}" "${FETCH[@]:2:3}" "${FETCH[6]}" |
        kiln show --asm >without
    diff with without
}

@test "the emulator catches a missing barrier, before a tile is read or after" {
    candidate "$PRODUCT" "${TILED[@]}" "${FETCH[@]}" >record
    caught none emulated
    caught first-barrier 'with no barrier between'
    caught second-barrier 'with no barrier between'
}

@test "the emulator catches divergence, misalignment, overruns, and unwritten shared memory" {
    candidate "$PRODUCT" "${TILED[@]}" "${FETCH[@]}" >record
    caught divergent-barrier 'do not reach the same barrier'
    caught misaligned 'reads A at an address that is not a multiple of 16'
    caught shared-overrun 'writes byte 128 of S, which has 128'
    caught global-race 'of C, as another thread did'
    caught no-fetch 'C[0, 0] '
    candidate "$PRODUCT" 'bind C k threadIdx.x' >record
    caught divergent-shuffle 'do not reach the same shuffle'
}

@test "an embedded record carries its emulation, and one built without says so" {
    candidate "$PRODUCT" "${TILED[@]}" >record
    kiln build --emulate --embed record | KILN_STORE=$PWD/other kiln run --emulate |
        jq -e '.result.kind == "emulated"'
    kiln build --no-emulation record >built
    run ! kiln run --emulate built
    [[ $output == *'kiln build --emulate'* ]]
    grep '^{' <<<"$output" | jq -e '.result == null and .error == null'
}
