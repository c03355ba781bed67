load helpers
load exporting

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    kiln task "$FIXTURES/export/layers.kiln" --threads 4 |
        with_steps "parallel scaled i" "parallel Y i" | kiln export -o .
    cc -fopenmp -I. "$FIXTURES/export/call_layers.c" liblayers.a -lm -o call_layers \
        -Wl,--wrap=malloc,--wrap=aligned_alloc,--wrap=free
}

@test "the example program links an exported kernel, statically or not" {
    kiln task "$EXAMPLES/dense.kiln" | with_steps | kiln export -o out/new
    [ "$(find out/new -mindepth 1 -printf '%f\n' | sort | xargs)" = "dense.h dense.pc dense.py libdense.a libdense.so" ]
    cc -Wall -Wextra -Werror -Iout/new "$EXAMPLES/call_dense.c" out/new/libdense.a -lgomp -lm -o static
    cc -Iout/new "$EXAMPLES/call_dense.c" -Lout/new -ldense -lm -o shared
    ./static
    LD_LIBRARY_PATH=out/new ./shared
}

@test "the library exports only its interface, needs only system libraries, and has no executable stack" {
    local library=$BATS_FILE_TMPDIR/liblayers.so
    [ "$(nm -Dj --defined-only "$library" | xargs)" = "$(interface_of layers)" ]
    [ "$(nm -gj --defined-only "${library%.so}.a" | grep _ | xargs)" = "$(interface_of layers)" ]
    [ "$(needed_libraries "$library")" = "libc.so.6 libgomp.so.1" ]
    readelf -lW "$library" | grep -E 'GNU_STACK.* RW +0x'
}

@test "the result is right however many threads OpenMP grants, and run allocates nothing" {
    for threads in 1 2 3 4 9; do
        OMP_WAIT_POLICY=passive OMP_NUM_THREADS=$threads "$BATS_FILE_TMPDIR/call_layers" results
    done
    OMP_NUM_THREADS=4 OMP_THREAD_LIMIT=2 "$BATS_FILE_TMPDIR/call_layers" results
}

@test "separate plans run at once, inside the caller's own parallel region" {
    "$BATS_FILE_TMPDIR/call_layers" nested
}

@test "run returns the header's codes for a size or an index out of range" {
    "$BATS_FILE_TMPDIR/call_layers" status
}

@test "create returns NULL and leaks nothing when memory runs out" {
    "$BATS_FILE_TMPDIR/call_layers" memory
}

@test "the header gives shapes and types, and no tensor's name breaks it in C99 or C++" {
    cat >names.kiln <<'END'
size class <= 9
input int: f16[2 * class + 1, 3]
const plan: u8[]
output NULL: f32[i < class] = f32(int[i, 0]) + f32(plan[])
END
    kiln task names.kiln | with_steps | kiln export -o .
    grep -F 'const uint16_t * /* int: f16[(2 * class) + 1, 3] */' names.h
    grep -F 'int64_t /* class: from 0 to 9 */' names.h
    printf '#include <stddef.h>\n#include "names.h"\n#include "names.h"\n' >use.c
    echo 'int main(void) { names_destroy(NULL); return names_OK; }' >>use.c
    cc -std=c99 -pedantic -Wall -Wextra -Wstrict-prototypes -Werror use.c libnames.a -o from-c
    command -v c++ || skip "there is no C++ compiler"
    c++ -pedantic -Wall -Wextra -Werror -xc++ use.c -xnone libnames.a -o from-c++
}

@test "the header warns of Winograd's method when any member uses it" {
    convolution() {
        kiln task "$EXAMPLES/conv2d.kiln" -D H=4 -D W=4 -D CI=4 -D CO=4 "$@"
    }
    convolution --target x86-64-v2 | with_steps >db.jsonl
    kiln export db.jsonl -o direct
    run -1 grep Winograd direct/conv2d.h
    convolution --target x86-64 | with_steps "winograd conv 2" >>db.jsonl
    kiln export db.jsonl -o mixed
    [[ $(<mixed/conv2d.h) == *Winograd*"finite data"*"in a tile, not in the window"*--exact* ]]
    sed '/^"""$/q' mixed/conv2d.py | grep Winograd
    cc -fsyntax-only -Wall -Werror -xc mixed/conv2d.h
}

@test "a record's text is refused, or stays out of the exported files" {
    local field text=$'*/ "\'\n$(planted) \\'
    matmul --threads 2 | with_steps "split C i 2 -> io ii" "parallel C io" >plain.jsonl
    kiln export plain.jsonl -o plain
    plant() {
        jq -c --arg text "$text" "$1 += \$text" plain.jsonl
    }
    for field in .task.name .task.target.{arch,cpu,'features[0]','keys[0]'} .task.workload.source \
        '.schedule.steps[0]'; do
        run -1 kiln export -o refused <(plant "$field")
        [ -z "$(ls -A refused 2>/dev/null)" ]
    done
    run -1 kiln export -o refused <(plant '.task.target |= (.arch = "cuda" | .features = [] | .cpu = "sm_80") | .task.target.cpu')
    plant '(.task.id, .task.workload["id", "family"], .schedule.id, .artifact["id", "built_by"])' >ignored.jsonl
    text="# ${text/$'\n'/ }" plant '(.task.workload.source, .schedule.steps[1])' >>ignored.jsonl
    while read -r record; do
        kiln export -o out <<<"$record"
        diff -r plain out
    done <ignored.jsonl
}

@test "several kernels link into one program, statically or not" {
    { matmul --name one && matmul --name two -D M=8 && matmul --name three; } |
        with_steps "parallel C i" | kiln export -o .
    printf '#include "%s.h"\n' one two three >use.c
    echo 'int main(void) { return !one_create() || !two_create() || !three_create(); }' >>use.c
    cc use.c libone.a libtwo.a libthree.a -lgomp -o static
    cc use.c -L. -lone -ltwo -lthree -o shared
    ./static
    LD_LIBRARY_PATH=. ./shared
}

@test "a kernel with the name that candidates have gets the whole interface" {
    matmul --name kernel | with_steps | kiln export -o .
    [ "$(nm -Dj --defined-only libkernel.so | xargs)" = "$(interface_of kernel)" ]
}

@test "the loops that export delivers are those that run times" {
    matmul --name mine --threads 2 | with_steps "parallel C i" "vectorize C j" | kiln build >built.jsonl
    kiln export built.jsonl -o .
    instructions() {
        objdump -d --no-addresses --no-show-raw-insn --disassemble="$2.phase1.C" "$1" |
            sed -n "s/$2//; /nop\|xchg/d; s/+0x[0-9a-f]*>//; s/0x[0-9a-f]*(%rip).*//; /^\t/p"
    }
    instructions libmine.so mine >delivered
    instructions "$(find "$KILN_STORE" -name "$(jq -r .artifact.id built.jsonl).so")" kernel >timed
    [ "$(wc -l <timed)" -gt 10 ]
    diff timed delivered
}

@test "export takes the fastest record, never a failed or fake one, and needs no store" {
    {
        matmul --threads 2 | with_steps "parallel C i" | timed 2
        matmul --threads 2 | with_steps | timed 1
        matmul --threads 2 | with_steps "vectorize C j" | timed 0.1 | failed
        matmul --threads 2 | with_steps "parallel C j" | timed 0.1 fake
    } >db.jsonl
    KILN_STORE=$PWD/empty kiln export db.jsonl -o all
    sed -n 2p db.jsonl | kiln export -o best
    sed -n 1p db.jsonl | kiln export -o slower
    diff -r all best
    run -1 cmp all/libmatmul.so slower/libmatmul.so
    [ "$(needed_libraries all/libmatmul.so)" = "libc.so.6" ]
}

@test "with nothing measured, export takes the first candidate that has not failed, and says so" {
    {
        matmul | with_steps "vectorize C j"
        matmul | with_steps | timed 2 fake
        matmul | with_steps "split C i 2 -> io ii" "unroll C ii" | timed 1 fake
        matmul | with_steps "vectorize C j" | failed
    } >db.jsonl
    run -0 kiln export db.jsonl -o all
    [[ $output == *"no candidate was measured"* ]]
    sed -n 2p db.jsonl | kiln export -o first
    diff -r all first
}

@test "nothing to export is exit 1, and writes nothing" {
    run -1 kiln export -o out /dev/null
    run -1 kiln export -o out <(matmul)
    run -1 kiln export -o out <(matmul | with_steps | failed)
    [[ $output == *"every candidate failed"* ]]
    [ ! -e out ]
    run -2 kiln export /dev/null
}

@test "a library that fails its check is not delivered, and the older one stays" {
    matmul | with_steps | timed 1 >db.jsonl
    kiln export db.jsonl -o out
    cp -r out before
    sed 's/A\[i, k\] \*/2 * A[i, k] */' "$EXAMPLES/matmul.kiln" >wrong.kiln
    kiln task wrong.kiln -D M=16 -D N=16 -D K=16 | with_steps | kiln export -o wrong
    fake_linker wrong/libmatmul.so '*.so'
    PATH=$PWD/bin:$PATH run -1 kiln export db.jsonl -o out
    [[ $output == *"failed its check"* ]]
    diff -r before out
}

@test "two different workloads under one name are refused before anything is written" {
    { matmul --name innocent && matmul && matmul -D M=8; } | with_steps >db.jsonl
    run -1 kiln export db.jsonl -o out
    [[ $output == *"two different workloads are named matmul"* ]]
    [ ! -e out ]
}

@test "one workload for several targets is refused, unless one suits this machine best" {
    { matmul --threads 101 && matmul --threads 102; } | with_steps >db.jsonl
    run -1 kiln export db.jsonl -o out
    [[ $output == *"threads 101"*"threads 102"* ]]
    [ ! -e out ]
    matmul | with_steps >>db.jsonl
    kiln export db.jsonl -o out
    grep "at most $(matmul | jq .task.target.threads)," out/matmul.h
}

@test "the CPU's name brings in no instructions beyond the target's features" {
    matmul --target x86-64-v2 | jq -c '.task.target.cpu = "znver4"' | with_steps "vectorize C j" |
        kiln export -o .
    objdump -d libmatmul.so >code.txt
    grep -q mulps code.txt
    run -1 grep -E '[yz]mm|vmulps|vfmadd' code.txt
}

@test "create asks cpuid for no leaf or subleaf past the highest" {
    echo 'input X: f32[1] output Y: f32[i < 1] = X[i]' | kiln task - --name k --target alderlake |
        with_steps | kiln show --asm >kernel.s
    # A CPU that sets every bit of every answer, but for the two highest numbers.
    cat - kernel.s >faked.s <<'END'
.macro xgetbv
    mov $-1, %eax
.endm
.macro cpuid
    mov $-1, %ebx
    lea (%rax, %rcx, 8), %edx
    mov $LEAVES, %ecx
    test %edx, %edx
    cmovne %ebx, %ecx
    mov $SUBLEAVES, %eax
    cmp $7, %edx
    cmovne %ecx, %eax
    mov %ebx, %ecx
.endm
END
    echo 'void *k_create(void); int main(void) { return 3 * !k_create(); }' >use.c
    creates() {
        cc use.c faked.s "-Wa,--defsym,LEAVES=$1,--defsym,SUBLEAVES=$2" -o use && ./use
    }
    creates 7 1
    run -3 creates 7 0
    run -3 creates 6 1
}
