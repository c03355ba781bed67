# What `run` and `build` make of the machine's limits and cores.
# shellcheck disable=SC2030,SC2031 # each test has its own variables
load helpers

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    cc -shared -fPIC "$FIXTURES/system.c" -o system.so
    echo 'input X: f32[8, 512] const W: f32[1024, 512]
        output Y: f32[i < 8, j < 1024] = sum over k < 512: X[i, k] * W[j, k]' >w.kiln
    kiln task w.kiln --threads 2 | jq -c '.schedule.steps = ["parallel Y i"]' | kiln build >built
    export BUILT=$PWD/built
    unset OMP_PLACES OMP_PROC_BIND GOMP_CPU_AFFINITY OMP_STACKSIZE OMP_THREAD_LIMIT
}

# product THREADS CC-FLAG...: the record of a hand-written kernel.
product() {
    local threads=$1 id
    shift
    id=$(echo "$*" | md5sum | cut -c 1-32)
    cc -O1 -w -D_GNU_SOURCE -include sys/resource.h -shared -fPIC "${@//$'\n'/ }" \
        "$FIXTURES/run/product.c" -o "$KILN_STORE/$id.so" -lm
    kiln task "$FIXTURES/run/product.kiln" --threads "$threads" |
        jq -c --arg id "$id" '. + {schedule: {id: $id, steps: []}, artifact: {id: $id}}'
}

# has PATH LINE...: gives the other machine that file.
has() {
    mkdir -p "system$(dirname "$1")"
    printf '%s\n' "${@:2}" >"system$1"
}

# Runs a command on the other machine.
there() {
    LD_PRELOAD=$BATS_FILE_TMPDIR/system.so SYSTEM=$PWD/system "$@"
}

# unmarked MESSAGE COMMAND...: it says so, passes on a record with no verdict, and exits 1.
unmarked() {
    local status=0
    "${@:2}" >out 2>err || status=$?
    cat out err
    [ "$status" = 1 ]
    grep -q "$1" err
    jq -se '.[0] | .task and .error == null and .result == null' out
}

marked() {
    "${@:2}" | jq -e --arg text "$1" '.error.message | contains($text)'
}

limited() (ulimit "$1" "$2" && "${@:3}")

@test "under ulimit a kernel passes or is left unmarked, however it is run" {
    local flags limit megabytes
    for flags in --check-only --repeats=1 "--race --repeats=1"; do
        for limit in -v -d; do
            : >said
            for megabytes in $(seq 9 4 90); do
                # shellcheck disable=SC2086
                limited "$limit" $((megabytes * 1024)) kiln run $flags "$BUILT" >out 2>>said && break
                [ "$?" = 1 ]
                run ! grep -q '"error"\|"result"' out
            done
            grep -q '"result"' out
            grep -q 'a candidate of w: out of memory' said
        done
    done
}

@test "a plan that memory cannot hold marks nothing, and withdraws no time" {
    product 1 '-DCREATE=if (!malloc(400 << 20)) return NULL' >in
    kiln run in >db
    unmarked "out of memory, of which this process may use 0.307 GB (ulimit -v)" limited -v 300000 kiln run in
    kiln append db out
    kiln rank db | jq -e .result.seconds
    product 1 | cat in - >both
    unmarked "out of memory" limited -d 300000 kiln run both
    jq -se '.[1].result.seconds' out
}

@test "a stack that cannot grow marks nothing" {
    product 1 '-DBEFORE=setrlimit(RLIMIT_AS, &(struct rlimit){1, 1}); sink = *(volatile char *)alloca(4 << 20)' >in
    unmarked "out of memory" kiln run in
}

@test "a limit on threads marks nothing" {
    # Root is exempt from the limit.
    product 2 -fopenmp '-DCREATE=setrlimit(RLIMIT_NPROC, &(struct rlimit){1, 1}); setuid(65534)' \
        '-DBEFORE=_Pragma("omp parallel") sink = 0' >in
    unmarked "will not start 2 threads" kiln run in
}

@test "a faulty kernel is marked under a limit that leaves memory to spare" {
    marked "returned NULL" limited -v 300000 kiln run <(product 1 '-DCREATE=return NULL')
    marked "Aborted" limited -v 300000 kiln run <(product 1 '-DAFTER=abort()')
    marked "ended the process" limited -v 300000 kiln run <(product 1 '-DAFTER=exit(1)')
    marked "Segmentation" limited -v 300000 kiln run <(product 1 '-DAFTER=*(volatile int *)8 = 1')
}

@test "an emulated kernel is left unmarked when its threads have no room" {
    echo 'input X: f32[2, 256] output Y: f32[i < 2] = sum over j < 256: X[i, j]' >w.kiln
    kiln task w.kiln --target cuda:sm_90 | jq -c '.schedule.steps =
        ["bind Y i blockIdx.x", "bind Y j threadIdx.x"]' | kiln build --emulate --strict >in
    kiln run --emulate --strict in
    unmarked "a candidate of w: out of memory" limited -v 20000 kiln run --emulate in
}

@test "a kernel that the OOM killer ends is not marked" {
    has /proc/self/cgroup 0::/a 4:memory:/b
    has /proc/vmstat "oom_kill 0"
    local count
    for count in /proc/vmstat /sys/fs/cgroup/a/memory.events /sys/fs/cgroup/memory/b/memory.oom_control; do
        has $count "oom_kill 0"
        product 1 "-DBEFORE=FILE *f = fopen(\"system$count\", \"r+\"); int n; fscanf(f, \"oom_kill %d\", &n);
            rewind(f); fprintf(f, \"oom_kill %d\", n + 1); fclose(f); raise(SIGKILL)" >in
        unmarked "out of memory" there kiln run in
    done
    marked Killed there kiln run <(product 1 '-DBEFORE=raise(SIGKILL)')
}

@test "a kernel that stalls in a full control group is not marked" {
    product 1 '-DAFTER=for (;;) pause()' >in
    has /proc/self/cgroup 0::/job
    has /sys/fs/cgroup/job/memory.high 1000000000
    has /sys/fs/cgroup/job/memory.stat "anon 999000000"
    unmarked "out of memory" there kiln run --timeout 0.05 in
    has /sys/fs/cgroup/job/memory.stat "file 999000000" "active_anon 999000000"
    marked "took more than" there kiln run --timeout 0.05 in
}

@test "tensors must fit in what is left of the process's control groups and their ancestors" {
    has /proc/self/cgroup 0::/job/step
    has /sys/fs/cgroup/job/step/memory.max max
    has /sys/fs/cgroup/job/memory.max 100000000
    there kiln run --check-only "$BUILT"
    has /sys/fs/cgroup/job/memory.stat "anon 90000000" "shmem 7000000"
    unmarked "0.003 GB is available" there kiln run "$BUILT"
    # Version 1, in a container that sees only its own part of the tree.
    has /proc/self/cgroup 5:cpu:/ 4:memory:/docker/id/job/step 0::/
    has /sys/fs/cgroup/memory/job/step/memory.limit_in_bytes 9223372036854771712
    has /sys/fs/cgroup/memory/job/memory.limit_in_bytes 5000000
    has /sys/fs/cgroup/memory/job/memory.stat "rss 0" "total_rss 1000000"
    unmarked "0.004 GB is available" there kiln run "$BUILT"
}

@test "task judges by the machine, and not by ulimit" {
    limited -v 300000 kiln task "$EXAMPLES/matmul.kiln" -D M=8192 -D N=8192 -D K=8192
}

@test "a small stack marks nothing" {
    product 1 '-DBEFORE=sink = *(volatile char *)alloca(2 << 20)' >in
    unmarked "ulimit -s" limited -s 1024 kiln run in
    marked Segmentation limited -s 1024 kiln run <(product 1 '-DAFTER=*(volatile int *)8 = 1')
}

# disturbed COMMAND...: builds three candidates, and runs the command as $compiler starts the second.
disturbed() {
    mkfifo feed
    : >results
    there exec kiln build <feed >results 3>&- &
    local build=$! status=0
    {
        cat "$BUILT"
        while [ ! -s results ] && kill -0 "$build"; do sleep 0.02; done
        compiler=$(pgrep -P "$build")
        "$@"
        cat "$BUILT"
    } >feed
    wait "$build" || status=$?
    tail -n +2 results
    return "$status"
}

@test "a compiler that runs out of memory marks nothing, and the next candidate is built" {
    starve() {
        prlimit --pid "$compiler" --as=1
        jq -c '.schedule.steps = ["split Y k 256 -> ko ki", "unroll Y ki"]' "$BUILT"
    }
    unmarked "the compiler ran out of memory" disturbed starve
    jq -se 'map(has("artifact")) == [false, true]' out
}

@test "a compiler that the OOM killer ends marks nothing" {
    has /proc/vmstat "oom_kill 0"
    kill_at_work() {
        kill -STOP "$compiler"
        cat "$BUILT"
        # By then build has sent the candidate, and waits for the answer.
        until grep -qs poll "/proc/$build/wchan" || ((++tries > 50)); do sleep 0.02; done
        has /proc/vmstat "oom_kill 1"
        kill -KILL "$compiler"
    }
    unmarked "the compiler ran out of memory" disturbed kill_at_work
    jq -se 'map(has("artifact")) == [false, true]' out
}

@test "a linker that is killed or has no memory marks nothing" {
    mkdir bin
    printf '#!/bin/sh\nkill -KILL $$\n' | install /dev/stdin bin/ld
    export PATH=$PWD/bin:$PATH KILN_STORE=$PWD/store
    unmarked "ld was killed, as when the system runs out of memory" kiln build "$BUILT"
    printf '#!/bin/sh\necho memory exhausted >&2; exit 1\n' >bin/ld
    unmarked "ld failed: memory exhausted" kiln build "$BUILT"
}

# places THREADS FLAG...: what libgomp is told on the other machine.
places() {
    product "$1" '-DCREATE=dprintf(2, "%s %s\n", getenv("OMP_PROC_BIND") ?: "-", getenv("OMP_PLACES") ?: "-")' >in
    there kiln run --strict "${@:2}" in 2>&1 >out | sort -u
}

@test "timing threads get a core each before any core gets two, within the affinity mask" {
    for cpu in 0 1 2 3 4 5; do
        has /sys/devices/system/cpu/cpu$cpu/topology/thread_siblings_list $((cpu & 6))-$((cpu | 1))
    done
    [ "$(CPUS=0x3f places 3)" = "true {0},{2},{4}" ]
    [ "$(CPUS=0x3f places 5)" = "true {0},{2},{4},{1},{3}" ]
    [ "$(CPUS=0x2e places 3)" = "true {1},{2},{5}" ]
    [ "$(CPUS=0x03 places 3)" = "- -" ]
    [ "$(CPUS=0x3f places 3 --check-only)" = "- -" ]
    for cpu in 0 1 2 3; do
        has /sys/devices/system/cpu/cpu$cpu/topology/thread_siblings_list $((cpu & 1)),$((cpu | 2))
    done
    [ "$(CPUS=0x0d places 2)" = "true {0},{3}" ]
}

@test "the user's own binding of threads stands" {
    export CPUS=0x3
    [ "$(OMP_PROC_BIND=false places 2)" = "false -" ]
    [ "$(OMP_PLACES=sockets places 2)" = "true sockets" ]
    [ "$(GOMP_CPU_AFFINITY=1,0 places 2)" = "true -" ]
}

@test "libgomp binds each timing thread to a CPU of its own" {
    (($(nproc) > 1)) || skip "there is only one CPU"
    product 2 -fopenmp -include sched.h '-DCREATE=_Pragma("omp parallel") { cpu_set_t own;
        sched_getaffinity(0, sizeof own, &own); dprintf(2, "%d %d\n", CPU_COUNT(&own), sched_getcpu()); }' >in
    [ "$(kiln run --strict in 2>&1 >out | sort -u | cut -d ' ' -f 1 | xargs)" = "1 1" ]
}
