# Kernels that run on their caller's threads and scratch, as lib/runtime/kernel.h describes.
load helpers
load exporting

export OMP_WAIT_POLICY=passive

# team_task first|second THREADS
team_task() {
    kiln task "$FIXTURES/export/team_$1.kiln" --threads "$2"
}

@test "one kernel feeds another in one parallel region, over one dirty block of scratch" {
    {
        team_task first 3 | with_steps "parallel P i" "parallel H i"
        team_task second 4 | with_steps "parallel total i" "parallel Y i"
        team_task first 1 | with_steps
        team_task second 2 | with_steps "parallel Y j"
    } >pairs.jsonl
    run -0 "$PROGRAMS/shared_team" <pairs.jsonl
    [ "${lines[0]}" = "right: threads 3 and 4, scratch shared" ]
    [ "${lines[1]}" = "right: threads 1 and 2, scratch shared" ]

    # Each object gives one symbol, and takes its threads and memory from no library.
    [ "$(nm --extern-only --defined-only --just-symbols first.o second.o | xargs)" = "first_kernel second_kernel" ]
    run -1 grep -E 'GOMP|omp_|alloc' <(nm --undefined-only first.o second.o)
}

@test "sampled schedules share a team and dirty scratch too" {
    for kernel in first second; do
        team_task $kernel 4 | kiln sample -n 8 --seed 1 >$kernel.jsonl
    done
    run -0 "$PROGRAMS/shared_team" < <(paste -d '\n' first.jsonl second.jsonl)
    [ "$(grep -c '^right: ' <<<"$output")" -eq 8 ]
}

@test "a kernel for a GPU is refused a caller's team" {
    kiln task "$FIXTURES/export/team_first.kiln" --target cuda:sm_90 | kiln sample -n 2 --seed 1 >pair.jsonl
    run -1 "$PROGRAMS/shared_team" <pair.jsonl
    [ "$output" = "pair 1: a kernel for a GPU cannot run on a caller's threads" ]
}
