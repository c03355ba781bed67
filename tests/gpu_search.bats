#!/usr/bin/env bats
# The search for a GPU: targets, sketches, postprocessors and the model. No card is needed.
# shellcheck disable=SC2154 # run sets stderr
load helpers

COPY='input X: f32[64, 64] output Y: f32[i < 64, j < 64] = X[i, j] + 1'
PRODUCT='input A: f32[64, 64] input B: f32[64, 64]
output C: f32[i < 64, j < 64] = sum over k < 64: A[i, k] * B[k, j]'
STAGED=('split C i 8 -> ib it' 'split C j 16 -> jb jt' 'split C k 32 -> ko ki'
    'reorder C ib jb it jt' 'bind C ib blockIdx.y' 'bind C jb blockIdx.x' 'bind C it threadIdx.y'
    'bind C jt threadIdx.x' 'cache_read A C -> S' 'compute_at S C ko' 'scope S shared')

# example NAME [SETTING...]
example() {
    local settings=("${@:2}")
    kiln task "$EXAMPLES/$1.kiln" --target cuda:sm_90 "${settings[@]/#/-D}"
}

# candidate WORKLOAD STEP...
candidate() {
    kiln task - --name w --target cuda:sm_90 <<<"$1" |
        jq -c '.schedule = {steps: $ARGS.positional}' --args "${@:2}"
}

# added FLAG...: the steps that postproc adds to `record`. Leaves its output in `finished`.
added() {
    kiln postproc "$@" record >finished
    jq -sr '.[1].schedule.steps - .[0].schedule.steps | join("; ")' record finished
}

# emulated FILE: every candidate in it gives the reference's answer on the host.
emulated() {
    kiln build "$1" | kiln run --emulate --check-only >checked
    jq -c 'select(.error) | [.task.name, .error, .schedule.steps]' checked
    [ -s "$1" ]
    [ "$(jq -c 'select(.result.checked == "all") | 1' checked | wc -l)" = "$(wc -l <"$1")" ]
}

rejection() {
    kiln postproc --only verify-gpu-code --keep-rejected | jq -r '.error.message // "accepted"'
}

sketch_names() {
    kiln sample --sketches | sed -n 's/^# sketch //p' | paste -sd' '
}

# feature STAGE NAME
feature() {
    kiln features | jq --arg stage "$1" --arg name "$2" \
        '.features.stores[] | select(.stage == $stage) | .values[$name]'
}

@test "a GPU's target has its generation's limits, and an id that no host changes" {
    example matmul >task
    jq -e '.task.target | .arch == "cuda" and .cpu == "sm_90" and .keys == ["cuda", "gpu"] and
        .gpu.block_threads == 1024 and .gpu.multiprocessors == 132' task
    taskset -c "$(taskset -cp $$ | grep -oE '[0-9]+$')" \
        kiln task "$EXAMPLES/matmul.kiln" --target cuda:sm_90 | cmp - task
    kiln task "$EXAMPLES/matmul.kiln" --target cuda:sm_75 >older
    jq -se '.[0].task.id != .[1].task.id and .[1].task.target.gpu.resident_threads == 1024' task older
}

@test "an unknown generation or a bad limit is refused by name" {
    run ! kiln task "$EXAMPLES/matmul.kiln" --target cuda:sm_99
    [[ $output == *'unknown GPU generation'*sm_99*sm_90* ]]
    example matmul | jq -c '.task.target.gpu.block_threads = 2048' >task
    run -1 kiln sample task
    [[ $output == *'target.gpu.block_threads must be a whole number from 32 to 1024'* ]]
}

@test "the sketches keep to limits that a record lowers" {
    for name in matmul softmax max_pool norm; do example "$name"; done |
        jq -c '.task.target.gpu += {block_threads: 64, block_shared_bytes: 8192}' |
        kiln sample -n 40 | kiln postproc | kiln features >finished
    jq -se 'group_by(.task.name) | length == 4 and all(length >= 20)' finished
    jq -se 'all(.[].features.stores[].values; .["launch.threads"] < 6.03 and
        .["launch.shared_bytes"] < 13.01)' finished
}

@test "no GPU sketch of an example or edge case has an illegal point" {
    for file in "$EXAMPLES"/*.kiln "$FIXTURES"/edge-cases/*.kiln; do
        [[ $file == */sparse_dense.kiln ]] || kiln task "$file" --target cuda:sm_80
    done >tasks
    kiln sample --strict -n 20 tasks | kiln postproc --keep-rejected >finished
    jq -se 'all(.error.kind // "rejected" | . == "rejected") and
        all(group_by(.task.id)[]; 2 * (map(select(.error)) | length) <= length)' finished
}

@test "sampled candidates of each kind of operator pass on the host, and assemble" {
    run -0 "$ROOT/tests/gpu" 2 1 matmul-prime dense-one-row dense-int8 conv-7 max-pool \
        softmax norm dense-any-rows sparse-dense
    [ "${lines[-1]}" = 1..36 ]
}

@test "wild schedules for a GPU bind threads, share memory and give the right answer" {
    { example matmul M=13 N=35 K=9 && example softmax M=5 N=37; } |
        kiln sample --wild -n 10 --seed 2 >wild
    jq -se 'map(.schedule.steps[]) | any(test("threadIdx")) and any(test("^scope .* shared"))' wild
    emulated wild
}

@test "a large product can be tiled 128 x 128 x 8, with 8 x 8 outputs a thread in vectors of 4" {
    example matmul M=4096 N=4096 K=4096 | kiln sample --sketches >sketches
    grep -E '^knob C/tile = .*[(,] ?2 16 4 2 16 4[,)]' sketches
    grep -E '^knob C/steps = .*[(,] ?1 8[,)]' sketches
    for step in 'bind C virtual.all vthread' follow_fused_split storage_align double_buffer; do
        grep -F "$step" sketches
    done
}

@test "the rules follow access patterns" {
    [[ $(example softmax | sketch_names) == 'gpu-rows '* ]]
    [[ $(example layer_norm | sketch_names) == 'gpu-rows '* ]]
    [[ $(example dense | sketch_names) == 'gpu-reduce '* ]]
    [[ $(example max_pool | sketch_names) == 'gpu-direct '* ]]
    [[ $(example matmul M=32 N=32 K=8192 | sketch_names) == *gpu-split-tile-map* ]]
    [[ $(example matmul M=4096 N=4096 | sketch_names) != *split* ]]
    [ "$(candidate "$COPY" | sketch_names)" = gpu-map ]
}

@test "a softmax, a layer norm and a product with its epilogue are each one launch" {
    for name in softmax layer_norm dense_gelu; do
        example "$name" | kiln sample --index 0 | kiln postproc | kiln show --explain >explained
        [ "$(grep -c '^  launch ' explained)" = 1 ]
    done
}

@test "a transpose goes through shared memory, and is coalesced on both sides" {
    candidate 'input X: f32[3, 70, 45] output Y: f32[b < 3, i < 45, j < 70] = 2 * X[b, j, i]' |
        kiln sample -n 12 | kiln postproc >finished
    jq -c 'select(.schedule.template[0] == "# sketch gpu-turn")' finished | head -n 3 >turned
    emulated turned
    candidate 'input X: f32[4096, 4096] output Y: f32[i < 4096, j < 4096] = X[j, i]' | kiln sample |
        kiln postproc | kiln rank --model analytic --top 1 | kiln show --explain >explained
    [ "$(grep -c '100% coalesced' explained) $(grep -c 'no bank conflicts' explained)" = '2 2' ]
}

@test "a product of a few rows loads each weight once for several of them" {
    for name in dense dense_gelu; do
        example "$name" M=3 N=21 K=72 | kiln sample -n 12 | kiln postproc |
            jq -sc 'map(select(.schedule.knobs["Y/rows"]))[:2][]' >teams
        emulated teams
    done
}

@test "mutate and sample --like turn a GPU sketch's knobs" {
    example matmul M=40 N=40 K=40 | kiln sample --index 0 | kiln postproc >parent
    kiln mutate -n 20 parent | kiln postproc >children
    jq -se 'length >= 10 and (map(.schedule.knobs["C/tile"]) | unique | length) > 1' children
    head -n 3 children >some
    emulated some
    example matmul M=48 N=44 K=40 | kiln sample --like parent >like
    jq -se 'length == 2 and .[0].schedule.template[0] == .[1].schedule.template[0] and
        .[0].schedule.knobs["C/buffers"] == .[1].schedule.knobs["C/buffers"]' parent like
}

@test "rewrite-unbound-block gives blocks and threads to a kernel that lacks them" {
    local only=(--only rewrite-unbound-block)
    candidate "$COPY" 'pragma Y auto_bind 96' >record
    [ "$(added "${only[@]}")" = 'fuse Y i j; split Y i.j 96 -> i.j i.j.thread; bind Y i.j.thread threadIdx.x; bind Y i.j blockIdx.x' ]
    emulated finished
    kiln postproc finished | cmp - finished
    candidate "$PRODUCT" 'bind C k threadIdx.x' >record
    [ "$(added "${only[@]}")" = 'fuse C i j; bind C i.j blockIdx.x' ]
    emulated finished
    candidate "$COPY" 'bind Y i blockIdx.x' >record
    [ "$(added "${only[@]}")" = '' ]
    candidate "$COPY" 'cache_read X Y -> S' 'compute_at S Y j' 'scope S shared' 'double_buffer S' >record
    [[ $(added "${only[@]}") == 'split Y i 256 '* ]]
}

@test "rewrite-cooperative-fetch divides a shared copy among all of a block's threads" {
    candidate "$PRODUCT" "${STAGED[@]}" 'pragma S auto_fetch 2' >record
    run -0 added --only rewrite-cooperative-fetch
    [[ $output == *'split S d1 2 -> '*'vectorize S'*' 16 -> '*threadIdx.x*' 8 -> '*threadIdx.y ]]
    emulated finished
    kiln postproc finished | cmp - finished
}

@test "verify-gpu-code names each broken limit, and the summary counts it" {
    local large='input X: f32[70000, 4096] output Y: f32[i < 70000, j < 4096] = X[i, j]'
    local copy=('bind Y i blockIdx.x' 'cache_read X Y -> S' 'compute_at S Y i')
    [ "$(candidate "$large" 'bind Y j threadIdx.x' | rejection)" = \
        'verify-gpu-code: Y needs 4096 threads in a block, and the limit is 1024' ]
    [[ $(candidate "$large" 'bind Y i blockIdx.y' | rejection) == *'70000 blocks along y'* ]]
    [[ $(candidate "$large" 'split Y j outer 16' 'bind Y j.0 vthread' | rejection) == *'16 virtual threads'* ]]
    [[ $(candidate "$large" 'split Y j 8' 'vectorize Y j.1' | rejection) == *'32 bytes in a vector'* ]]
    [[ $(candidate "$large" "${copy[@]}" | rejection) == *'16384 bytes of local memory'* ]]
    candidate "$large" "${copy[@]}" 'scope S shared' >record
    [ "$(rejection <record)" = accepted ]
    jq -c '.task.target.gpu.block_shared_bytes = 16000' record >over
    run -0 --separate-stderr kiln postproc over record
    [[ $stderr == *'1 of 2 candidates'*'verify-gpu-code: 1 rejected'*'16384 bytes of shared memory'* ]]
}

@test "the postprocessors for CPUs and for GPUs leave each other's candidates alone" {
    candidate "$COPY" 'bind Y i blockIdx.x' 'pragma Y auto_vectorize 4' 'pragma Y auto_parallel 4' >record
    [ "$(added)" = '' ]
    kiln task - --name w <<<"$PRODUCT" |
        jq -c '.schedule = {steps: $ARGS.positional}' --args "${STAGED[@]}" >record
    [ "$(added --only rewrite-cooperative-fetch --only rewrite-unbound-block)" = '' ]
}

@test "the model sees coalescing" {
    candidate "$COPY" 'bind Y i blockIdx.x' 'bind Y j threadIdx.x' >along
    candidate "$COPY" 'reorder Y j i' 'bind Y j blockIdx.x' 'bind Y i threadIdx.x' >across
    [ "$(feature Y global.coalescing <along)" = 1 ]
    [ "$(feature Y global.coalescing <across)" = 0.125 ]
    kiln rank --model analytic across along | jq -se '.[0].score > .[1].score and
        (.[0].schedule.steps | length) == 2'
    [[ $(kiln show --explain across) == *'X, 4 bytes at a time: 12% coalesced'* ]]
}

@test "the model sees bank conflicts, and that padding cures them" {
    local turn='input X: f32[32, 32] output Y: f32[i < 32, j < 32] = X[j, i]'
    local steps=('split Y i 32 -> ib ii' 'bind Y ib blockIdx.x' 'bind Y j threadIdx.x'
        'cache_read X Y -> S' 'compute_at S Y ib' 'bind S d1 threadIdx.x')
    candidate "$turn" "${steps[@]}" >plain
    candidate "$turn" "${steps[@]}" 'storage_align S d0 2 1' >padded
    [ "$(feature Y shared.bank_conflicts <plain)" = 32 ]
    [ "$(feature Y shared.bank_conflicts <padded)" = 1 ]
    kiln rank --model analytic plain padded |
        jq -se '.[0].score > .[1].score and (.[0].schedule.steps[-1] | test("storage_align"))'
    [[ $(kiln show --explain plain) == *'32-way bank conflicts'* ]]
}

@test "the model sees what limits occupancy" {
    candidate "$COPY" 'bind Y i blockIdx.x' 'bind Y j threadIdx.x' >record
    [ "$(feature Y launch.occupancy <record)" = 1 ]
    candidate "$PRODUCT" "${STAGED[@]}" | kiln postproc |
        jq -c '.task.target.gpu.resident_shared_bytes = 4096' >record
    # The least carve-out, 8 KiB, holds four blocks with 1 KiB each and 1 KiB for the driver. They
    # have 128 threads each, of the 2,048 that there is room for.
    [ "$(feature C launch.occupancy <record)" = 0.25 ]
    [[ $(kiln show --explain record) == *'32 blocks of 128 threads'*'occupancy      25%'* ]]
}

@test "a model from before there were GPU features gives the scores that it gave then" {
    kiln rank --model "$FIXTURES"/format-1/{model.json,db.jsonl} >scored
    jq -se --slurpfile old "$FIXTURES/format-1-scores.jsonl" 'length == ($old | length) and
        all([., $old] | transpose[]; .[0].schedule.id == .[1][0] and
            (.[0].score - .[1][1] | fabs) < 1e-6)' scored
}

@test "tune searches for a GPU with fake times, or under emulation" {
    local flags=("$EXAMPLES/matmul.kiln" -D M=24 -D N=24 -D K=16 --target cuda:sm_90)
    kiln tune "${flags[@]}" --dry --trials 24 --db fake.jsonl
    jq -se 'length >= 24 and all(.result.kind == "fake")' fake.jsonl
    kiln train --kind fake -o model.json fake.jsonl
    jq -e '.columns | any(startswith("launch."))' model.json
    kiln tune "${flags[@]}" --emulate --trials 4 --db emulated.jsonl
    jq -se 'length >= 4 and all(.result.kind == "emulated")' emulated.jsonl
}

# Generation, threads, registers, shared bytes, and the blocks that CUDA's cuda_occupancy.h gives.
@test "occupancy is NVIDIA's" {
    printf 'sm_%s\n' \
        '50 32 16 0 32' '50 64 32 3073 19' '52 64 16 49153 0' '53 1024 40 0 0' \
        '53 512 64 0 2' '60 32 168 0 12' '60 288 200 0 0' '60 64 48 0 21' \
        '61 64 48 0 20' '62 544 64 0 0' '70 32 16 3073 29' '72 96 40 0 16' \
        '75 1024 64 65536 1' '80 32 16 7168 20' '80 160 72 0 5' '86 32 16 6500 13' \
        '86 32 16 101376 1' '86 32 16 101377 0' '87 256 32 20000 6' '89 32 16 4096 20' \
        '90 32 16 7168 28' '90 64 48 0 20' '90 96 40 0 16' '90 128 32 32768 6' \
        '90 288 200 0 0' '90 100 33 0 12' '90 1025 16 0 0' >expected
    cut -d ' ' -f 1-4 expected | "$PROGRAMS/occupancy" >counted
    diff counted expected
}
