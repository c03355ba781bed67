#!/usr/bin/env bats
# No schedule changes a result. `make fuzz` tries far more of them.
load helpers

@test "random schedules of random workloads all equal the reference" {
    FUZZ_FAILURES=$PWD/failures run "$ROOT/tests/fuzz" 300 1
    echo "$output"
    cat failures/*.kiln || true
    [ "$status" -eq 0 ]
    [[ $output == *" 300 checked" ]]
}

@test "every schedule that once went wrong now equals the reference" {
    "$ROOT/tests/fuzz" --replay "$FIXTURES"/shrunk/*.kiln
}

@test "wild schedules use every kind of step" {
    for target in x86-64-v3 cuda:sm_90; do
        "$PROGRAMS/random_workload" 0 300 "$target"
        kiln task --target "$target" w*.kiln 2>warnings
    done | kiln sample --wild -n 4 | jq -r '.schedule.steps[] | split(" ")[0]' | sort -u >drawn
    kiln task w0.kiln | jq -c '.schedule.steps = ["help"]' | kiln build |
        jq -r '.error.message | split("there are: ")[1] | split(" ")[]' | sort >known
    diff known drawn
}

@test "the fuzzer fails on a wrong answer, and saves it with only the steps that matter" {
    # A kiln whose kernels all go wrong once a loop is fused.
    mkdir -p faulty/bin
    ln -s "$PROGRAMS" faulty/tests
    cat >faulty/bin/kiln <<END
#!/usr/bin/env bash
[[ \$1 != build ]] || exec cat
[[ \$1 == run ]] || exec "$KILN_BUILD/bin/kiln" "\$@"
jq -c 'if .error then . elif any(.schedule.steps[]; startswith("fuse "))
    then .error = {kind: "wrong-answer", message: "planted"} else .result.kind = "checked" end'
END
    chmod +x faulty/bin/kiln
    KILN_BUILD=$PWD/faulty FUZZ_FAILURES=$PWD/failures run -1 "$ROOT/tests/fuzz" 18
    [[ $output == *" wrong-answer"* ]]
    for file in failures/*.kiln; do
        [ "$(grep '^# step: ' "$file" | cut -d ' ' -f 3)" = fuse ]
        KILN_BUILD=$PWD/faulty run -1 "$ROOT/tests/fuzz" --replay "$file"
    done
}
