load helpers

# field FILTER ARGUMENT...
field() {
    kiln task "${@:2}" | jq -rc ".task | $1"
}

# fails STATUS CAUSE ARGUMENT...
fails() {
    run "-$1" --separate-stderr kiln task "${@:3}"
    [ -z "$output" ]
    # shellcheck disable=SC2154 # run sets stderr
    grep -F -- "$2" <<<"$stderr"
}

# npy FILE TYPE FORTRAN_ORDER SHAPE HEX_BYTES [VERSION]
npy() {
    local length='\x76\x00' bytes='' at
    [ "${6:-1}" = 1 ] || length='\x76\x00\x00\x00'
    for ((at = 0; at < ${#5}; at += 2)); do bytes+="\\x${5:at:2}"; done
    printf '\x93NUMPY%b\x00%b%-117s\n%b' "\\x0${6:-1}" "$length" \
        "{'descr': '$2', 'fortran_order': $3, 'shape': ($4), }" "$bytes" >"$1"
}

gather() {
    echo 'input ids: i16[2, 3] input X: f32[9] output Y: f32[i < 2, j < 3] = X[ids[i, j]]' >w.kiln
    npy ids.npy '<i2' False '2, 3' 010002000300040005000600
}

replay() {
    "$PROGRAMS/task_replay"
}

@test "a task holds the source, every param and the work of one call" {
    kiln task "$EXAMPLES/max_pool.kiln" -D H=8 --name pool --weight 2.5 >task.json
    jq -e '.v == 1 and (.task | .name == "pool" and .weight == 2.5 and .params.H == 8 and
        .params.OH == 4 and .params.OW == 56)' task.json
    jq -j .task.workload.source task.json | diff - "$EXAMPLES/max_pool.kiln"
    [ "$(field .flops "$EXAMPLES/matmul.kiln" -D M=3 -D N=5 -D K=7)" = 210 ]
    [ "$(field .flops "$FIXTURES/edge-cases/triangular.kiln")" = $((24 * (45 * 46 + 45 * 22))) ]
}

@test "ids never change between releases" {
    run -0 field '[.id, .workload.id, .workload.family] | join(" ")' "$EXAMPLES/decode.kiln" \
        --target x86-64-v3 --threads 2 --at L=7,64 --exact
    [ "$output" = 'd160b39441d077b583abd4abc059babf ed2a035a605ca45b091e778cb7864503 0107720ff3c465ea726fa394679b1b23' ]
    kiln task "$FIXTURES"/edge-cases/{bits,embedding,requantise}.kiln --target znver4 --threads 1 >tasks
    [ "$(jq -r '.task.id[:12]' tasks | xargs)" = '2618cd05468b e60b75d52e7a 14674168f9f7' ]
}

@test "a workload's id ignores comments, spacing and its name, and its family ignores values" {
    echo 'kernel a param N = 8, S = 0.5 input X: f32[N] output Y: f32[i < N] = X[i] * S' >a.kiln
    printf '# b\nparam S=5e-1\nparam N=2*4\ninput X:f32[N]\noutput Y:f32[i<N]=(X[i])*S' >b.kiln
    sed 's/\bi\b/j/g' a.kiln >axis.kiln
    [ "$(field .id a.kiln)" = "$(field .id b.kiln)" ]
    [ "$(field .id a.kiln)" = "$(field .id a.kiln -D N=8 --name other --weight 3 --key k)" ]
    [ "$(field .workload.id a.kiln)" != "$(field .workload.id a.kiln -D N=9)" ]
    [ "$(field .workload.family a.kiln)" = "$(field .workload.family a.kiln -D N=9 -D S=2.0)" ]
    [ "$(field .workload.family a.kiln)" != "$(field .workload.family axis.kiln)" ]
}

@test "a task's id covers the CPU, threads, --at and --exact" {
    for flag in --weight=1 --target=haswell --threads=3 --at=L=5 --exact -DL=100; do
        field .id "$EXAMPLES/decode.kiln" --target x86-64-v3 --threads 1 $flag
    done >ids
    [ "$(sort -u ids | wc -l)" = 6 ]
}

@test "a task survives jq, whatever its params hold" {
    echo 'param ONE = 1.0, BIG = 9007199254740993, HUGE = 1.2345678901234567e19, LOW = -inf,
        ZERO = -0.0, TENTH = 0.1, N = 3 size L <= 9 output Y: f32[i < L] = ONE / 2' >w.kiln
    kiln task w.kiln --at L=5,2 --exact -D N=-9223372036854775808 >task.json
    (cat task.json && jq -c . task.json && jq -S -c . task.json) | replay >replayed
    [ "$(jq -c .same replayed | xargs)" = 'false true true' ]
    diff <(jq .task task.json) <(tail -n 1 replayed | jq .task)
}

@test "a task edited with jq gets a new id, or a reason why it cannot be used" {
    kiln task "$EXAMPLES/matmul.kiln" --target x86-64-v3 >task.json
    [ "$(jq '.task.params.M = 3' task.json | replay | jq -r .task.id)" = \
        "$(field .id "$EXAMPLES/matmul.kiln" --target x86-64-v3 -D M=3)" ]
    jq '.task.target.vector_bytes = 16' task.json | replay | jq -e '.task.target.vector_bytes == 16'
    for edit in 'target.vector_bytes = 64' 'target.vector_bytes = 24' 'target.threads = 0' \
        'target.features = ["neon"]' 'target.caches = "big"' 'target.registers = 1.5' \
        'target.keys = [1]' 'params.M = []' 'name = "a b"' 'weight = 0' 'at = {"M": [1]}'; do
        run -1 replay < <(jq ".task.$edit" task.json)
        [[ $output == *"${edit%% *}"* ]]
    done
}

@test "without a kernel line the name is the file's, made a C identifier" {
    echo 'output Y: f32[] = 1' | tee my-op.v2.kiln >3x3.kiln
    [ "$(field .name my-op.v2.kiln 3x3.kiln | xargs)" = 'my_op_v2 kernel_3x3' ]
    [ "$(kiln task 3x3.kiln | replay | jq -r .task.name)" = kernel_3x3 ]
    [ "$(field .name - <3x3.kiln)" = kernel ]
}

@test "several workloads give a record each, and a flag goes to those that have its name" {
    run -0 field '[.params.M, .at.L]' "$EXAMPLES"/{matmul,decode}.kiln -D M=3 --at L=9
    [ "${lines[*]}" = '[3,null] [null,[9]]' ]
    fails 1 'no such param' "$EXAMPLES"/{matmul,decode}.kiln -D Z=3
    fails 1 'no output' "$EXAMPLES/matmul.kiln" "$FIXTURES/edge-cases/refused/no_output.kiln"
}

@test "--at takes values up to the size's bound, in any order" {
    [ "$(field .at "$EXAMPLES/decode.kiln")" = '{"L":[2048]}' ]
    [ "$(field .at "$EXAMPLES/decode.kiln" --at L=64,0 --at L=7,64)" = '{"L":[0,7,64]}' ]
    fails 1 'from 0 to 2048' "$EXAMPLES/decode.kiln" --at L=2049
    fails 1 'of that name' "$EXAMPLES/decode.kiln" --at H=2
    fails 1 'the limit is 64' "$EXAMPLES/decode.kiln" --at "L=$(seq -s, 65)"
}

@test "a malformed flag is exit 2" {
    local file=$EXAMPLES/matmul.kiln
    fails 2 'name a workload'
    fails 2 'NAME=VALUE' "$file" -D M
    fails 2 'integer or a float' "$file" -D M=12x
    fails 2 'integer or a float' "$file" -D M=99999999999999999999
    fails 2 'integer or a float' "$file" -D M=nan
    fails 2 'whole numbers' "$file" --at L=1,,2
    fails 2 'from 1 to' "$file" --threads 0
    fails 2 'C identifier' "$file" --name my-kernel
    fails 2 'one kernel' "$file" "$file" --name both
    fails 2 'did you mean' "$file" --target haswel
    fails 2 'architecture' "$file" --target vax:780
}

@test "a named CPU gives its features, vectors and registers" {
    local filter='.target | [.cpu, .vector_bytes, .registers, .keys[], .features[]] | join(" ")'
    [ "$(field "$filter" "$EXAMPLES/norm.kiln" --target x86-64)" = 'x86-64 16 16 cpu' ]
    [ "$(field "$filter" "$EXAMPLES/norm.kiln" --target znver3 --key big --key big)" = \
        'znver3 32 16 cpu big avx avx2 bmi2 f16c fma sse4.2' ]
    [[ $(field "$filter" "$EXAMPLES/norm.kiln" --target x86-64-v4) == *' 64 32 '*avx512vl* ]]
}

@test "the host's features are those that Linux reports, and its threads follow the affinity mask" {
    grep -m 1 '^flags' /proc/cpuinfo | tr ' ' '\n' | sed 's/sse4_2/sse4.2/; s/_//' | sort >present
    field '.target.features[]' "$EXAMPLES/norm.kiln" --target sapphirerapids | sort >known
    diff <(comm -12 present known) <(field '.target.features[]' "$EXAMPLES/norm.kiln" | sort)
    local cpu
    cpu=$(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)
    taskset -c "$cpu" kiln task "$EXAMPLES/norm.kiln" | jq -e '.task.target.threads == 1'
}

@test "tensors larger than memory are refused for the host, but not for another machine" {
    fails 1 "larger than this machine's memory" "$EXAMPLES/norm.kiln" -D M=8000000 -D N=8000000
    kiln task "$EXAMPLES/norm.kiln" -D M=8000000 -D N=8000000 --target x86-64-v3
}

@test "index data needs a range or --input" {
    fails 1 '--input columns=FILE.npy --input starts=FILE.npy' "$EXAMPLES/sparse_dense.kiln"
    kiln task "$FIXTURES/edge-cases/embedding.kiln"
    echo 'input n: i32[] let m: i32[] = n[] + 1 output Y: f32[] = sum over k < m[]: 1' >w.kiln
    fails 1 '--input n=' w.kiln
    echo 'input n: i32[] input X: f32[8] output Y: f32[] = sum over k < min(n[], 8): X[k]' >w.kiln
    kiln task w.kiln
}

@test "a named input is the same in any version, byte order and layout" {
    gather
    npy big.npy '>i2' False '2, 3' 000100020003000400050006 2
    npy fortran.npy '<i2' True '2, 3' 010004000200050003000600 3
    npy other.npy '<i2' False '2, 3' 010002000300040005000700
    for name in ids big fortran other; do kiln task w.kiln --input ids=$name.npy; done | replay >tasks
    [ "$(jq -r .ids tasks | uniq | xargs)" = '010002000300040005000600 010002000300040005000700' ]
    [ "$(jq -r .task.id tasks | uniq | wc -l)" = 2 ]
    [ "$(field .inputs.ids.path w.kiln --input ids=ids.npy)" = "$(realpath ids.npy)" ]
}

@test "a bf16 input comes as f32 values or as their bits" {
    echo 'input B: bf16[2] output Y: f32[i < 2] = f32(B[i])' >w.kiln
    npy values.npy '<f4' False '2,' 0000803f008081bf
    npy bits.npy '<u2' False '2,' 803f82bf
    for name in values bits; do
        [ "$(kiln task w.kiln --input B=$name.npy | replay | jq -r .B)" = 803f82bf ]
    done
}

@test "a named input is checked against its tensor" {
    gather
    npy shape.npy '<i2' False '3, 2' 010002000300040005000600
    npy type.npy '<i8' False '2, 3' ''
    npy short.npy '<i2' False '2, 3' 0100
    head -c 40 ids.npy >header.npy
    fails 1 'wrong shape: it is [3, 2]' w.kiln --input ids=shape.npy
    fails 1 'holds int64' w.kiln --input ids=type.npy
    fails 1 'cut short' w.kiln --input ids=short.npy
    fails 1 'damaged .npy header' w.kiln --input ids=header.npy
    fails 1 'not a .npy file' w.kiln --input ids=w.kiln
    fails 1 'No such file' w.kiln --input ids=missing.npy
    fails 1 'no input or constant' w.kiln --input Y=ids.npy
    fails 1 'given twice' w.kiln --input ids=ids.npy --input ids=ids.npy
}

@test "a named input is found in the store or at its path, and never with other content" {
    gather
    export KILN_STORE=$PWD/store
    kiln task w.kiln --input ids=ids.npy >task.json
    echo 'damaged entry' | tee store/*.input
    [ "$(replay <task.json | jq -r .ids)" = 010002000300040005000600 ]
    npy ids.npy '<i2' False '2, 3' 000000000000000000000000
    [ "$(replay <task.json | jq -r .ids)" = 010002000300040005000600 ]
    rm -r store
    run -1 replay <task.json
    [[ $output == *'ids.npy has changed'* ]]
}

@test "several sizes are tuned at every combination of their values" {
    echo 'size A <= 16, B <= 9 input X: f32[A, B] output Y: f32[i < A, j < B] = -X[i, j]' >w.kiln
    kiln task w.kiln --at A=16,1 --at B=1,9 | replay >task.json
    jq -e '.task | .at == {A: [1, 16], B: [1, 9]} and .flops == 12' task.json
}
