#!/usr/bin/env bats
# Guards kernels' speed without timing them, by what their innermost loops hold.

load helpers

WINNERS=$FIXTURES/winners.jsonl

# Names the cases on stdin whose counts have left the stored ones' bounds. A tenth is allowed for
# another version of LLVM. Far fewer instructions mean that a loop is no longer unrolled.
out_of_bounds() {
    jq -r --slurpfile stored "$WINNERS" '. as $now | $stored[] | select(.case == $now.case) |
        select($now.spills > 1.1 * .spills + 1 or $now.instructions > 1.1 * .instructions or
               $now.instructions < 0.7 * .instructions) |
        "\(.case): \($now.spills) spills and reloads in \($now.instructions) instructions; " +
        "it had \(.spills) in \(.instructions)"'
}

@test "the stored winner of each benchmark case keeps its inner loops short, and its tiles in registers" {
    "$ROOT/tests/winners" <"$WINNERS" >counts
    [ "$(jq -r .case counts)" = "$(grep -v '^#' "$ROOT/tests/bench/cases.tsv" | cut -f 1)" ]
    run -0 out_of_bounds <counts
    [ -z "$output" ]
}

@test "a winner that has lost its vectors, or whose tile has outgrown the registers, is noticed" {
    jq -c 'select(.case == "matmul-512")' "$WINNERS" >winner
    jq -c '.steps |= map(select(startswith("vectorize C") | not))' winner | "$ROOT/tests/winners" >scalar
    [[ $(out_of_bounds <scalar) == 'matmul-512: '* ]]
    jq -c '.target = "x86-64-v3"' winner | "$ROOT/tests/winners" >narrow
    [[ $(out_of_bounds <narrow) == 'matmul-512: '[1-9]* ]]
}
