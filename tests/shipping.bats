load helpers
load exporting

export OMP_WAIT_POLICY=passive
WRAP=-Wl,--wrap=malloc,--wrap=aligned_alloc,--wrap=free

layers() {
    kiln task "$FIXTURES/export/layers.kiln" "$@" |
        with_steps "parallel scaled i" "vectorize scaled j" "parallel Y i"
}

# ship_layers FOLDER [FLAG...]: links the program with the library there.
ship_layers() {
    cc -pthread -I"$1" "$FIXTURES/export/ship_layers.c" "$1/liblayers.a" "$WRAP" "${@:2}" -o "$1/ship"
}

# The fleet's members have different numbers of threads, by which the program tells them apart.
setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    layers --threads 5 | kiln export -o one
    ship_layers one -lgomp
    {
        layers --target x86-64-v3 --threads 3
        layers --target x86-64-v2 --threads 2
        layers --target x86-64-v4 --threads 4
    } >fleet.jsonl
    kiln export fleet.jsonl -o fleet
    ship_layers fleet -lgomp
    kiln export fleet.jsonl --no-openmp -o bare
    ship_layers bare
}

best_level() {
    kiln run --describe | jq '.features | if index("avx512vl") then 4 elif index("bmi2") then 3 else 2 end'
}

members() {
    sed -n 's/.*Tuned for \(.*\)\./\1/p' "$1" | xargs
}

@test "run_on is right with tasks in any order or on threads of their own, and allocates nothing" {
    [ "$("$BATS_FILE_TMPDIR/one/ship" pools)" = 5 ]
}

@test "run_on inside the caller's OpenMP region waits for none of the caller's threads" {
    cat >inside.c <<'END'
#include "layers.h"
static int32_t x[64], y[64];
int main(void)
{
    int status = -1;
#pragma omp parallel num_threads(3)
#pragma omp master
    status = layers_run_on(layers_create(x), 0, 0, 1, x, x, y);
    return status;
}
END
    cc -fopenmp -I"$BATS_FILE_TMPDIR/one" inside.c "$BATS_FILE_TMPDIR/one/liblayers.a" -o inside
    timeout 60 ./inside
}

@test "eight threads run cloned plans at once, on one copy of the constants" {
    "$BATS_FILE_TMPDIR/one/ship" clones
    "$BATS_FILE_TMPDIR/bare/ship" clones
}

@test "plans are destroyed in any order, and a clone that lacks memory leaks nothing" {
    "$BATS_FILE_TMPDIR/one/ship" orders
    layers --target x86-64-v2 | kiln export --no-openmp -o plain
    ship_layers plain
    valgrind -q --error-exitcode=9 --leak-check=full plain/ship orders
}

@test "--no-openmp links no libgomp, and leaves the caller's own OpenMP alone" {
    layers --threads 5 | kiln export --no-openmp -o out
    ship_layers out
    [ "$(out/ship pools)" = 5 ]
    for folder in out "$BATS_FILE_TMPDIR/bare"; do
        [ "$(needed_libraries "$folder/liblayers.so")" = libc.so.6 ]
        run -1 grep -E 'GOMP|omp_|lgomp' <(nm "$folder/liblayers.a") "$folder"/layers.{h,pc}
    done
}

@test "a fleet's library exports only the interface, and runs the best kernel for this CPU" {
    cd "$BATS_FILE_TMPDIR"
    for folder in fleet bare; do
        [ "$(members $folder/layers.h)" = "x86-64-v4 x86-64-v3 x86-64-v2" ]
        [ "$(nm -Dj --defined-only $folder/liblayers.so | xargs)" = "$(interface_of layers)" ]
        [ "$(nm -gj --defined-only $folder/liblayers.a | grep _ | xargs)" = "$(interface_of layers)" ]
        readelf -lW $folder/liblayers.so | grep -E 'GNU_STACK.* RW +0x'
        [ "$($folder/ship pools)" = "$(best_level)" ]
    done
}

@test "a fleet's library runs on older CPUs, and says when it has nothing for one" {
    cd "$BATS_FILE_TMPDIR"
    [ "$(qemu-x86_64 -cpu Nehalem fleet/ship pools)" = 2 ]
    [ "$(qemu-x86_64 -cpu Haswell bare/ship pools 2>/dev/null)" = 3 ]
    [ "$(qemu-x86_64 -cpu Haswell,-xsave bare/ship pools 2>/dev/null)" = 2 ]
    qemu-x86_64 -cpu core2duo fleet/ship unsupported
}

@test "every member of a fleet that runs here is checked, not only the best" {
    { matmul --target x86-64 && matmul --target x86-64-v2; } | with_steps >db.jsonl
    sed 's/A\[i, k\] \*/2 * A[i, k] */' "$EXAMPLES/matmul.kiln" >wrong.kiln
    kiln task wrong.kiln -D M=16 -D N=16 -D K=16 --name matmul_x86_64_1 | with_steps | kiln export -o wrong
    fake_linker wrong/libmatmul_x86_64_1.so '*_1.member.so'
    PATH=$PWD/bin:$PATH run -1 kiln export db.jsonl -o out
    [[ $output == *"failed its check for x86-64:"* ]]
    [ -z "$(ls -A out)" ]
}

@test "a fleet has one kernel for each set of instructions, and says what it leaves out" {
    {
        matmul --target znver3 && matmul --target x86-64-v3 --threads 101 && matmul --target alderlake
        matmul --target x86-64-v2 --threads 101 && matmul --target nehalem
    } | with_steps >db.jsonl
    matmul --target x86-64-v4 | with_steps | failed >>db.jsonl
    run -0 kiln export db.jsonl -o out
    [ "$(members out/matmul.h)" = "alderlake znver3 nehalem" ]
    [[ $output == *"leaving out"*"(x86-64-v3, threads 101)"*"(x86-64-v4, "*"every candidate failed"* ]]
}

@test "a fleet takes a measured kernel before an untried one for the same instructions" {
    { matmul --target x86-64-v2 | with_steps && matmul --target westmere | with_steps | timed 1; } |
        kiln export -o out
    [ "$(members out/matmul.h)" = westmere ]
}

@test "an id out of range returns its code, and nothing stray is read" {
    kiln task "$FIXTURES/edge-cases/embedding.kiln" --threads 2 >task.json
    { with_steps <task.json && kiln sample -n 3 task.json | kiln postproc; } >candidates.jsonl
    [ "$(wc -l <candidates.jsonl)" -gt 2 ]
    while read -r candidate; do
        kiln export -o . <<<"$candidate"
        cc -I. "$FIXTURES/export/call_embedding.c" libembedding.a -lgomp -lm -o call \
            -Wl,--wrap=aligned_alloc,--wrap=free
        ./call
    done <candidates.jsonl
}

@test "a call far below the bound is still shared among the threads" {
    kiln task "$EXAMPLES/dense_any_rows.kiln" -D K=16 --threads 2 --target x86-64-v2 >task.json
    {
        for order in "i j" "j i"; do
            with_steps "split Y j 64 -> j j.in" "reorder Y $order" "fuse Y $order -> t" "parallel Y t" <task.json
        done
        kiln sample -n 10 task.json | kiln postproc
    } | jq -cn 'foreach inputs as $record (0; . + 1; . as $n | $record | .task.name = "rows\($n)")' >all.jsonl
    while read -r record; do # one at a time, since they are one task
        kiln export -o . <<<"$record"
    done <all.jsonl
    cc "$FIXTURES/export/share_rows.c" -ldl -o share_rows
    jq -r .task.name all.jsonl | xargs ./share_rows >shares
    cat shares
    [ "$(wc -l <shares)" -ge 10 ]
    [ "$(sort -n shares | tail -1)" -le 60 ]
}

@test "loops that skip what lies beyond several sizes are right in any order of fusing" {
    cat >cube.kiln <<'END'
size A <= 5
size B <= 90
size C <= 100
input X: i32[A, B, C]
output Y: i32[a < A, b < B, c < 2 * C + 1] = c / 2 < C ? X[a, b, c / 2] : i32(a + b)
END
    kiln task cube.kiln --threads 3 --at A=2,5 --at B=9 --at C=4,100 >task.json
    for order in "a b c" "a c b" "b a c" "b c a" "c a b" "c b a"; do
        with_steps "split Y b 4 -> b b.in" "split Y c 8 -> c c.in" "reorder Y $order b.in c.in" \
            "fuse Y $order -> t" "parallel Y t" "vectorize Y c.in" <task.json
    done | kiln build --strict | kiln run --check-only --strict >checked.jsonl
    [ "$(jq -r .result.checked checked.jsonl | xargs)" = "all all all all all all" ]
}

@test "the example server runs requests of many sizes on clones and a pool of its own" {
    kiln task "$EXAMPLES/dense_any_rows.kiln" --threads 4 |
        with_steps "split Y i 4 -> i i.in" "split Y j 32 -> j j.in" "reorder Y j i k i.in j.in" \
            "parallel Y j" "unroll Y i.in" "vectorize Y j.in" "rewrite_layout W create" |
        kiln export --no-openmp -o out
    cc -O2 -Wall -Wextra -Werror -pthread -Iout "$EXAMPLES/serve_dense.c" out/libdense_any_rows.a -lm -o serve
    [ "$(./serve)" = "24 of 24 requests are right" ]
}
