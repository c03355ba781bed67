#!/usr/bin/env bats
# The passes of lowering: their names, and the verifier that runs between them.
load helpers

# rows TARGET: sums of rows, two at a time.
rows() {
    printf '%s\n' 'input X: f32[6, 8]' 'output Y: f32[i < 6] = sum over k < 8: X[i, k]' >rows.kiln
    kiln task --target "$1" rows.kiln | jq -c '.schedule.steps = ["split Y i 2 -> io ii", "unroll Y ii"]'
}

passes_of() {
    rows "$1" | kiln show --after help 2>&1 | sed 's/.*passes are: //'
}

@test "show --after prints the program as each pass leaves it" {
    rows x86-64-v3 >record
    run -0 kiln show --after build_loop_nests record
    [[ $output == *"unrolled ii in 0..2:"*"X[2 * io + ii, k]"* ]]
    [ "$output" = "$(kiln show record)" ]
    run -0 kiln show --after flatten_storage record
    [[ $output == *"unrolled ii in 0..2:"*"X[16 * io + 8 * ii + k]"* ]]
    run -0 kiln show --after unroll_loops record
    [[ $output == *"X[16 * io + k + 8]"* && $output != *unrolled* && $output != *phase* ]]
    run -0 kiln show --after unroll_loops --after form_phases record
    [[ $output == "# after unroll_loops"*"# after form_phases"*"phase Y on 1:"* ]]
}

@test "every pass that is listed can be shown, and the last gives --lowered" {
    for target in x86-64-v3 cuda:sm_90; do
        rows "$target" >record
        for pass in $(passes_of "$target"); do
            kiln show --after "$pass" record >shown
        done
        kiln show --lowered record | diff - shown
    done
}

@test "the docs name every pass" {
    for pass in $(passes_of x86-64-v3) $(passes_of cuda:sm_90); do
        grep -q "^| \`$pass\` |" "$ROOT/docs/schedules.md"
    done
}

@test "an unknown pass, or another target's, is refused with the list of passes" {
    run -1 kiln show --after unrol <(rows x86-64-v3)
    [[ $output == *"there is no pass unrol; a CPU's passes are: shape_buffers "*" unroll_loops "* ]]
    run -1 kiln show --after form_phases <(rows cuda:sm_90)
    [[ $output == *"does not run the pass form_phases; a GPU's passes are: "*" lift_barriers "* ]]
}

@test "the verifier names each kind of fault" {
    "$PROGRAMS/malformed" none
    while read -r fault message; do
        run -1 "$PROGRAMS/malformed" "$fault"
        [ "$output" = "$message" ]
    done <<'END'
unbound the variable i is not bound
rebound the loop over i binds its variable a second time
operands types disagree: (2 < 2)
stored a value of another type is stored: X[0, i]
condition a condition is not a bool: 2
unallocated the buffer is not allocated: T[i]
rank the number of indices is wrong: X[0]
not-flat the number of indices is wrong: X[0, i]
dot the loop over i is of a kind that should be gone
virtual the loop over i is of a kind that should be gone
unrolled the loop over i is of a kind that should be gone
divergent some threads would miss a barrier: t <= 1
vector the loop over i does more than move a vector
lanes the lanes of i share T
no-phase a store lies outside every phase: X[0, i]
two-phases the phase of X lies inside another
registers a place in registers varies: T[i]
END
}

@test "in tests, lowering stops at the pass that leaves a malformed program" {
    ulimit -c 0
    for target in x86-64-v3 cuda:sm_90; do
        rows "$target" >record
        run -134 "$PROGRAMS/malformed" <record
        [[ $output == *"malformed program after build_loop_nests: the variable stray is not bound"* ]]
        KILN_VERIFY='' "$PROGRAMS/malformed" <record
    done
}

@test "without i8mm, each row's excess is summed in the loop and subtracted after it" {
    kiln task "$EXAMPLES/dense_int8.kiln" -D M=3 -D N=8 -D K=64 --target aarch64:neoverse-n1 |
        jq -c '.schedule.steps = ["split Y k 4 -> k g", "reorder Y k i j g", "unroll Y i",
            "vectorize Y j", "tensorize Y g"]' >record
    kiln show --after subtract_dot_excess record >shown
    [ "$(grep -c 'allocate Y.excess' shown)" -eq 3 ]
    [ "$(grep -c '= dot(' shown)" -eq 9 ]
    [ "$(tac shown | sed '/= dot(/q' | grep -c -- '- Y.excess')" -eq 6 ]
    kiln show --asm record >assembly
    [ "$(grep -c udot assembly)" -eq 9 ]
}

@test "rows that are copied in turn into one buffer each have an excess of their own" {
    for loop in k i; do
        kiln task "$EXAMPLES/dense_int8.kiln" -D M=3 -D N=8 -D K=64 --target aarch64:neoverse-n1 |
            jq -c --arg loop "$loop" '.schedule.steps = ["split Y k 4 -> k g", "reorder Y k i j g",
                "unroll Y i", "vectorize Y j", "tensorize Y g", "cache_read X Y",
                "compute_at X.copy Y \($loop)", "unroll X.copy @0 @1"]' >record
        [ "$(kiln show --lowered record | grep -c 'allocate Y.excess')" -eq 3 ]
    done
}
