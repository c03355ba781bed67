# Exported libraries in programs that fork, and that unload them.
load helpers
load exporting

export OMP_WAIT_POLICY=passive OMP_NUM_THREADS=3

# adder NAME ADDEND [TASK-FLAG...]: two phases, so that the threads also meet at a barrier.
adder() {
    echo "input X: i32[96] let S: i32[i < 96] = X[i] + $2 output Y: i32[i < 96] = S[95 - i]" >"$1.kiln"
    kiln task "$1.kiln" --threads 3 "${@:3}" | with_steps "parallel S i" "parallel Y i"
}

# host PROGRAM [FLAG...]
host() {
    cc -rdynamic "$FIXTURES/export/fork_and_unload.c" "${@:2}" -o "$1"
}

# `two` is a fleet.
setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    { adder one 1 && adder two 2 --target x86-64 && adder two 2 --target x86-64-v2; } >db.jsonl
    kiln export db.jsonl -o .
    host static -fopenmp -u one_run -u two_run libone.a libtwo.a
    host loading -fopenmp
    host plain
}

setup() {
    cd "$BATS_FILE_TMPDIR" || return
}

@test "a kernel runs on all threads in children and grandchildren, whatever ran before the fork" {
    for program in static loading; do
        ./$program one fork one two fork two one
        ./$program two fork one
        ./$program own fork one two fork one
        ./$program thread own fork two
    done
    ./plain one fork two one
    ./plain fork one fork two
}

@test "a fork leaves the parent its workers and their threadprivate data" {
    ./static own one fork one own
}

@test "calls keep their workers in a child of a program without threads, and on a child's new threads" {
    ./static fork one pooled
    ./loading fork one pooled
    ./static one fork thread one pooled
    ./loading own one pooled
}

@test "a library unloads, leaves no fork handler behind, and may be replaced" {
    ./plain one close fork one close two close
    ./loading one close fork one
    cd "$BATS_TEST_TMPDIR"
    adder one 5 | kiln export -o new
    # The archive, as part of a plug-in.
    cc -shared -u one_run "$BATS_FILE_TMPDIR/libone.a" -lgomp -o libone.so
    "$BATS_FILE_TMPDIR/plain" one close fork
    cp "$BATS_FILE_TMPDIR/libone.so" .
    "$BATS_FILE_TMPDIR/plain" one close replace one
}

@test "--no-openmp runs after a fork, and may be replaced" {
    cd "$BATS_TEST_TMPDIR"
    kiln export "$BATS_FILE_TMPDIR/db.jsonl" --no-openmp -o .
    ALONE=1 "$BATS_FILE_TMPDIR/loading" own one fork one two
    adder one 5 | kiln export --no-openmp -o new
    ALONE=1 "$BATS_FILE_TMPDIR/loading" one close replace one
}

@test "the libraries ask for nothing that glibc 2.17 lacks" {
    kiln export db.jsonl --no-openmp -o "$BATS_TEST_TMPDIR"
    for library in {.,"$BATS_TEST_TMPDIR"}/lib{one,two}; do
        nm -Du "$library.so" | awk '/GLIBC_/ { print $2 }' >versioned
        [ "$({ cut -d@ -f2 versioned && echo GLIBC_2.17; } | sort -V | tail -1)" = GLIBC_2.17 ]
        # So whatever the archive requires of glibc is among those old symbols.
        nm -u "$library.a" | awk '$1 == "U" && $2 !~ /^(GOMP|omp|_GLOBAL)_/ { print $2 }' >required
        grep -x malloc required
        run -1 grep -vxFf <(cut -d@ -f1 versioned) required
    done
}

@test "a fork is safe where glibc has none of the newer symbols" {
    cd "$BATS_TEST_TMPDIR"
    nm -u "$BATS_FILE_TMPDIR/libone.a" | awk '$1 == "w" { print $2, "absent_" $2 }' >renamed
    grep __libc_single_threaded renamed
    objcopy --redefine-syms renamed "$BATS_FILE_TMPDIR/libone.a" libone.a
    host old -fopenmp -u one_run libone.a
    ./old one pooled fork one fork one
    ./old own fork one
    ./old one fork thread one pooled
}

@test "the guard is set up from .init_array, since lld does not run .ctors" {
    for archive in libone.a libtwo.a; do
        readelf -SW $archive | grep -w INIT_ARRAY
        readelf -SW $archive | grep -w FINI_ARRAY
    done
}
