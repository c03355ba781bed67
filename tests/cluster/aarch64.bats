#!/usr/bin/env bats
# Kernels for aarch64, under qemu-user. Needs `make runner CROSS_COMPILE=aarch64-linux-gnu-`.
# shellcheck disable=SC2154 # `run --separate-stderr` sets stderr
load ../helpers

SYSROOT=/usr/aarch64-linux-gnu
RUNNER=$KILN_BUILD/libexec/kiln/aarch64/kiln-run
export OMP_WAIT_POLICY=passive

# on CPU COMMAND...
on() {
    qemu-aarch64 -cpu "$1" -L $SYSROOT -E LD_LIBRARY_PATH=$SYSROOT/lib "${@:2}"
}

# all_correct CPU FILE: every candidate is right on that CPU, which has no newer instructions.
all_correct() {
    kiln build "$2" | on "$1" "$RUNNER" --check-only >checked
    jq -c 'select(.error) | [.task.name, .error, .schedule.steps]' checked
    [ -s "$2" ]
    [ "$(jq -c 'select(.result.checked == "all") | 1' checked | wc -l)" = "$(wc -l <"$2")" ]
}

# npy FILE NUMBER...: a vector of int32, each below 256.
npy() {
    printf '\x93NUMPY\x01\x00\x76\x00%-117s\n%b' \
        "{'descr': '<i4', 'fortran_order': False, 'shape': ($(($# - 1)),), }" \
        "$(printf '\\x%02x\\x00\\x00\\x00' "${@:2}")" >"$1"
}

# small_suite FLAG...: the benchmark's cases, with each large number cut down, and the other examples.
small_suite() {
    local workload settings setting value flags
    npy starts.npy 0 3 3 4 9 10 12
    npy columns.npy 0 4 8 2 0 1 3 5 8 7 2 6
    while IFS=$'\t' read -r _ workload settings _; do
        flags=()
        for setting in $settings; do
            value=${setting#*=}
            flags+=(-D "${setting%=*}=$((value > 16 ? 8 + 4 * (value % 5) + value % 4 : value))")
        done
        kiln task "$EXAMPLES/$workload.kiln" "${flags[@]}" "$@" || return
    done < <(grep -hv '^#' "$ROOT"/tests/bench/{cases,images}.tsv)
    kiln task "$EXAMPLES/blackscholes.kiln" -D N=37 "$@"
    kiln task "$EXAMPLES/causal_attention.kiln" -D B=2 -D L=19 -D D=16 "$@"
    kiln task "$EXAMPLES/decode.kiln" -D H=2 -D D=8 "$@"
    kiln task "$EXAMPLES/dense_any_rows.kiln" -D N=19 -D K=9 "$@"
    kiln task "$EXAMPLES/dense_q4.kiln" -D N=19 -D K=64 "$@"
    kiln task "$EXAMPLES/dense_q4_blocks.kiln" -D N=19 -D K=64 "$@"
    kiln task "$EXAMPLES/sparse_dense.kiln" -D M=6 -D K=9 -D N=35 -D NNZ=12 \
        --input starts=starts.npy --input columns=columns.npy "$@"
}

# candidates N: N of each task on stdin.
candidates() {
    kiln sample -n $((2 * $1 + 2)) --seed 1 | kiln postproc 2>/dev/null |
        jq -sc --argjson count "$1" 'group_by(.task.id)[][:$count][]'
}

small_matmul() {
    kiln task "$EXAMPLES/matmul.kiln" -D M=13 -D N=35 -D K=9 --threads 2 "$@" | candidates 1
}

# The instructions of the innermost loop that has the most of PATTERN, in the record on stdin.
hottest_loop() {
    kiln show --asm | awk -v pattern="$1" '
        /^(\.LBB|\/\/ %bb)/ { if (count > most) { most = count; best = text }; count = inner = 0; text = "" }
        /Inner Loop Header/ { inner = 1 }
        inner && /^\t[a-z]/ { text = text $0 "\n"; count += $1 ~ pattern }
        END { printf "%s", best }'
}

# tile ROWS COLUMNS UNROLL [STEP...]: a matmul with this register tile.
tile() {
    kiln task "$EXAMPLES/matmul.kiln" -D M=120 -D N=96 -D K=64 --target neoverse-n1 --threads 1 |
        jq -c '.schedule.steps = $ARGS.positional' --args "split C i $1 -> i i.in" \
            "split C j $2 -> j j.in" "split C k $3 -> k k.in" 'reorder C j i k k.in i.in j.in' \
            'unroll C k.in i.in' 'vectorize C j.in' "${@:4}"
}

@test "the suite at small shapes is right on cores with and without dot products" {
    local pair
    for pair in cortex-a53:cortex-a53 neoverse-n1:neoverse-n1 neoverse-v2:max; do
        small_suite --target "aarch64:${pair%:*}" --threads 2 >tasks
        candidates 1 <tasks >drawn
        [ "$(jq .task.id drawn | sort -u)" = "$(jq .task.id tasks | sort -u)" ]
        all_correct "${pair#*:}" drawn
    done
    [ "$(jq .task.name tasks | sort -u | wc -l)" = "$(find "$EXAMPLES" -maxdepth 1 -name '*.kiln' | wc -l)" ]
}

@test "random schedules of random workloads all equal the reference" {
    FUZZ_TARGETS=neoverse-v2 FUZZ_FAILURES=$PWD/failures run "$ROOT/tests/fuzz" 60 1
    echo "$output"
    cat failures/*.kiln || true
    [ "$status" -eq 0 ]
    [[ $output == *"for neoverse-v2,"*" 60 checked" ]]
}

@test "every schedule that once went wrong now equals the reference" {
    FUZZ_TARGETS=cortex-a53 "$ROOT/tests/fuzz" --replay "$FIXTURES"/shrunk/*.kiln
}

@test "casts and operations are exact, and functions are within 4 ulp" {
    aarch64-linux-gnu-gcc -O1 "$FIXTURES/aarch64/call_cases.c" -o call_cases
    export EMULATED_CALLER="qemu-aarch64 -cpu cortex-a53 -L $SYSROOT -E LD_LIBRARY_PATH=$SYSROOT/lib ./call_cases"
    for group in casts operations functions; do
        "$PROGRAMS/arithmetic" $group aarch64:generic 4
    done
    "$PROGRAMS/arithmetic" casts aarch64:generic 1
}

@test "every register tile drawn for a matmul multiplies by lane, and none spills" {
    kiln task "$EXAMPLES/matmul.kiln" -D M=360 -D N=480 -D K=256 --target neoverse-n1 --threads 1 |
        candidates 16 | jq -c 'select(.schedule.knobs["C/tile"])' >tiles
    [ "$(wc -l <tiles)" -ge 10 ]
    while read -r record; do
        hottest_loop fmla <<<"$record" >loop
        [ "$(grep -cE 'fmla\sv[0-9]+\.4s, v[0-9]+\.4s, v[0-9]+\.s\[[0-3]\]' loop)" -ge 12 ]
        run -1 grep -E 'Spill|Reload|\sst[urp]+\s' loop
    done <tiles
}

@test "one load serves four broadcasts, along the reduction or along packed rows" {
    tile 5 16 4 >along_steps
    tile 8 12 1 'pack A C -> A.packed' >along_rows
    for file in along_steps along_rows; do
        hottest_loop fmla <$file >loop
        cat loop
        [ "$(grep -c 'fmla.*\.s\[3\]' loop)" = $(($(grep -c fmla loop) / 4)) ]
        run -1 grep -E 'Spill|Reload|ld1r|dup|\sld[urp]+\s[sd]' loop
        all_correct neoverse-n1 $file
    done
}

@test "show --explain counts the spills of a tile that is too large" {
    tile 8 12 1 | kiln show --explain | grep ': 0 vector spills and 0 reloads among the [1-9]'
    tile 10 16 1 | kiln show --explain | grep ': [1-9][0-9]* vector spills and [1-9]'
}

@test "each core gets its best dot product, which is exact with either operand broadcast" {
    local left right sum target cpu instruction
    while read -r left right sum target cpu instruction; do
        printf '%s\n' "input X: ${left}[13, 38]" "const W: ${right}[35, 38]" \
            "output Y: ${sum}[i < 13, j < 35] = sum over k < 38: $sum(X[i, k]) * $sum(W[j, k])" >dot.kiln
        kiln task dot.kiln --target "$target" --threads 1 | candidates 12 |
            jq -sc 'map(select(any(.schedule.steps[]; startswith("tensorize"))))[:2][]' >drawn
        head -n 1 drawn | hottest_loop "$instruction" | grep -E "^\s($instruction)\s"
        all_correct "$cpu" drawn
    done <<END
i8 i8 i32 neoverse-n1 neoverse-n1 sdot
u8 u8 i32 neoverse-n1 neoverse-n1 udot
u8 i8 i32 neoverse-n1 neoverse-n1 udot
i8 u8 i32 neoverse-n1 neoverse-n1 sdot
u8 i8 i32 neoverse-v2 max usdot|sudot
i8 u8 i32 neoverse-v2 max usdot|sudot
u8 i8 i32 cortex-a72 cortex-a72 smlal
i16 i16 i32 cortex-a72 cortex-a72 smlal
bf16 bf16 f32 neoverse-v2 max bfmlalb
END
}

@test "u8 x i8 is exact where the rows of a tile are copied in turn into one buffer" {
    kiln task "$EXAMPLES/dense_int8.kiln" -D M=3 -D N=8 -D K=64 --target neoverse-n1 |
        jq -c '.schedule.steps = ["split Y k 4 -> k g", "reorder Y k i j g", "unroll Y i", "vectorize Y j",
            "tensorize Y g", "cache_read X Y", "compute_at X.copy Y i", "unroll X.copy @1"]' >copied
    all_correct neoverse-n1 copied
}

@test "run describes an Arm machine, and task accepts the description" {
    local pair
    for pair in 'cortex-a53 neon' 'cortex-a72 neon' 'cortex-a76 dotprod neon' 'neoverse-n1 dotprod neon'; do
        [ "$(on "${pair%% *}" "$RUNNER" --describe | jq -r '[.cpu, .features[]] | join(" ")')" = "$pair" ]
    done
    on max "$RUNNER" --describe >target
    jq -e '.arch == "aarch64" and .features == ["bf16", "dotprod", "i8mm", "neon"]' target
    kiln task "$EXAMPLES/norm.kiln" --target "$(cat target)" | jq -e '.task.target.registers == 32'
}

@test "every CPU has the features that LLVM gives it, and can be built for" {
    run -2 kiln task "$EXAMPLES/norm.kiln" --target aarch64:xxxxxxxxxxxx
    local names=${lines[0]#*known: } cpu
    [[ $names == generic,*neoverse-v2* ]]
    echo 'output Y: f32[] = 1' >one.kiln
    for cpu in ${names//,/}; do
        kiln task one.kiln --target "$cpu" | tee -a tasks | jq -r '.task.target.features[]' >claimed
        printf '%s\n' 'sdot v0.4s, v0.16b, v0.16b // dotprod' 'usdot v0.4s, v0.16b, v0.16b // i8mm' \
            'bfmlalb v0.4s, v0.8h, v0.8h // bf16' 'fmla v0.4s, v0.4s, v0.4s // neon' >probe.s
        "$("$("$ROOT/scripts/find-llvm")" --bindir)/llvm-mc" -triple=aarch64 -mcpu="$cpu" probe.s \
            >/dev/null 2>refused || true
        echo "$cpu"
        diff claimed <(grep -vxFf refused probe.s | sed 's|.*// ||' | sort)
    done
    jq -c '.schedule.steps = []' tasks | kiln build --strict >/dev/null 2>said
    run -1 grep 'not a recognized' said
}

@test "times under qemu are marked as emulated, whoever starts it, and are not given as speed" {
    small_matmul --target neoverse-n1 | kiln build >built
    on max "$RUNNER" --repeats 1 built | jq -e '.result.kind == "emulated"'
    kiln run --emulate --race built | jq -e '.result.kind == "emulated" and .result.race'
    kiln run --emulate built | tee db | jq -e '.result | .kind == "emulated" and .seconds > 0'
    kiln report db | grep emulated
}

@test "run says what it lacks, and does not blame the candidate" {
    small_matmul --target neoverse-v2 | kiln build >built
    run -1 --separate-stderr kiln run built
    [[ $stderr == *"cannot run code for aarch64"* && $output != *'"error"'* ]]
    QEMU_CPU=neoverse-n1 run -1 --separate-stderr kiln run --emulate built
    [[ $stderr == *"lacks bf16, i8mm" && $output != *'"error"'* ]]
    KILN_RUNNER=$PWD/none run -1 --separate-stderr kiln run --emulate built
    [[ $stderr == *"KILN_RUNNER=$PWD/none: No such file"* && $output != *'"error"'* ]]
    KILN_RUNNER=$PWD/built run -1 --separate-stderr kiln run --emulate built
    [[ $output != *'"result"'* ]]
    PATH=/none run -1 "$KILN_BUILD/bin/kiln" run --emulate built
    [[ $output == *"needs qemu-aarch64, from the package qemu-user"* ]]
}

@test "a wrong kernel is caught under qemu" {
    small_matmul --target neoverse-n1 >right
    jq -c '.task.workload.source |= sub(" \\* "; " + ")' right | kiln build >other
    jq -c --slurpfile other other '.artifact = $other[0].artifact' right | kiln run --emulate |
        jq -e '.error.kind == "wrong-answer"'
}

@test "an exported library is checked, links into a C program, and refuses an older CPU" {
    kiln task "$EXAMPLES/dense.kiln" --target neoverse-n1 --threads 2 | candidates 1 >chosen
    run -0 kiln export -o out chosen
    [[ $output != *"not checked"* ]]
    grep -i 'aarch64.*dotprod' out/dense.h
    aarch64-linux-gnu-gcc -O1 -Iout "$EXAMPLES/call_dense.c" out/libdense.a -lgomp -lm -o static
    aarch64-linux-gnu-gcc -O1 -Iout "$EXAMPLES/call_dense.c" -Lout -ldense -lm -Wl,-rpath,"$PWD/out" -o shared
    on neoverse-n1 ./static
    on neoverse-n1 ./shared
    run -1 on cortex-a72 ./static
    [[ $output == *"for another CPU"* ]]
    KILN_RUNNER=$PWD/none run -0 kiln export -o unchecked chosen
    [[ $output == *"not checked"* ]]
}
