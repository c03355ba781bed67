load helpers
load exporting

# The two schedules differ some tenfold, far beyond what a loaded machine can hide.
kernel() {
    kiln task "$EXAMPLES/matmul.kiln" -D M=64 -D N=64 -D K=64 --threads 1 "$@"
}

quick() {
    kernel "$@" | with_steps "split C i 4 -> i i.in" "split C j 16 -> j j.in" \
        "reorder C j i k i.in j.in" "unroll C i.in" "vectorize C j.in" | timed 1
}

compare() {
    kiln compare --race-time 0.05 "$@"
}

@test "compare passes the same kernel, rebuilt without the store" {
    quick | jq -c '.artifact = {id: "gone"}' >old.jsonl
    { kernel | with_steps | timed 2 && quick; } >new.jsonl
    KILN_STORE=$PWD/empty run -0 compare old.jsonl new.jsonl --max-slowdown 0%
    [[ ${lines[0]} == name*"old us"*"new us"*verdict ]]
    [[ ${lines[1]} == matmul*"+0.0%  ok, the same code" ]]
}

@test "compare exits 1 on a slowdown, whatever times the databases claim" {
    quick >quick.jsonl
    kernel | with_steps | timed 1e-9 >slow.jsonl
    run -1 compare quick.jsonl slow.jsonl
    [[ ${lines[1]} == *SLOWER && ${lines[2]} == *"1 of 1 tasks"* ]]
    run -0 compare slow.jsonl quick.jsonl
    run -0 compare quick.jsonl slow.jsonl --max-slowdown 1000000%
}

@test "compare exits 1 on a wrong result" {
    quick >old.jsonl
    kernel | with_steps | timed 1 >new.jsonl
    kiln build old.jsonl >/dev/null
    sed 's/A\[i, k\] \*/2 * A[i, k] */' "$EXAMPLES/matmul.kiln" >wrong.kiln
    kiln task wrong.kiln -D M=64 -D N=64 -D K=64 --name kernel | with_steps | kiln export -o wrong
    fake_linker wrong/libkernel.so '*'
    rm -f "$(find "$KILN_STORE" -name "$(kiln build new.jsonl | jq -r .artifact.id).so")"
    cp -r "$KILN_STORE" store
    KILN_STORE=$PWD/store PATH=$PWD/bin:$PATH run -1 compare old.jsonl new.jsonl
    [[ ${lines[1]} == *"FAILED in new: wrong-answer: C["* ]]
}

@test "compare exits 1 if a kernel no longer builds, or every candidate failed" {
    quick >old.jsonl
    run -1 compare old.jsonl <(kernel | with_steps "unroll C nowhere" | timed 1)
    [[ ${lines[1]} == *"FAILED in new: invalid-schedule"* ]]
    run -1 compare old.jsonl <(quick | jq -c 'del(.result)' | failed)
    [[ ${lines[1]} == *"FAILED in new: every candidate failed" ]]
}

@test "compare lists what it cannot pair or run, which --strict refuses" {
    { quick && quick -D M=8 --name gone && quick --target aarch64:neoverse-n1; } >old.jsonl
    { quick && quick -D M=4 --name added && quick --target aarch64:neoverse-n1; } >new.jsonl
    run -0 compare old.jsonl new.jsonl
    [[ ${lines[2]} == gone*"only in old" && ${lines[3]} == *skipped:* && ${lines[4]} == added*"only in new" ]]
    run -1 compare old.jsonl new.jsonl --strict
}

@test "compare never passes without comparing something" {
    quick >old.jsonl
    run -1 compare old.jsonl <(quick -D M=8)
    [[ $output == *"nothing was compared"* ]]
    run -1 compare old.jsonl /dev/null
    run -1 compare old.jsonl missing.jsonl
    [[ $output == *missing.jsonl* ]]
    run -2 compare old.jsonl
    for slowdown in -1% 0.03 nan% 3%% ''; do
        run -2 compare old.jsonl old.jsonl --max-slowdown "$slowdown"
    done
}
