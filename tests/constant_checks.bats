#!/usr/bin/env bats
# Index checks that `create` makes once.
load helpers

# candidate SOURCE STEP...
candidate() {
    printf '%b\n' "$1" >case.kiln
    kiln task --threads 2 case.kiln | jq -c '.schedule.steps = $ARGS.positional' --args "${@:2}"
}

checks_in_run() {
    kiln show --lowered >lowered
    sed -n '/^run:/,$p' lowered | grep -c 'checked(' || true
}

@test "a check moves to create only if no input or size bears on it" {
    data='size N <= 9\nconst C: i32[9] in [0, 3]\ninput X: f32[4]\n'
    [ "$(candidate "$data output Y: f32[i < 9] = X[C[i]]" | checks_in_run)" -eq 0 ]
    [ "$(candidate "$data output Y: f32[i < 9] = C[i] < 4 ? X[C[i]] : 0" | checks_in_run)" -eq 0 ]
    [ "$(candidate "$data output Y: f32[i < 9] = X[0] < 4 ? X[C[i]] : 0" | checks_in_run)" -gt 0 ]
    [ "$(candidate "$data output Y: f32[i < N] = X[C[i]]" | checks_in_run)" -gt 0 ]
}

@test "create leaves out the loops that its checks do not need" {
    candidate 'const C: i32[9] in [0, 3]\ninput X: f32[4, 50]\noutput Y: f32[i < 9, j < 50] = X[C[i], j]' \
        'split Y j 16 -> jo ji' 'vectorize Y ji' | kiln show --lowered >lowered
    [ "$(sed '/^run:/,$d' lowered | grep -c ' in 0\.\.')" -eq 1 ]
}

@test "a bad constant index fails each run, but not create, and only if it is used" {
    cat >main.c <<'END'
#include "rows.h"
static int fails(int32_t end, int32_t second, int32_t third)
{
    int32_t starts[] = {0, 1, end}, columns[] = {0, second, third, -7};
    rows_plan *plan = rows_create(starts, columns);
    float x[] = {1, 2}, y[2];
    if (!plan)
        return -1;
    int status = rows_run(plan, x, y);
    if (rows_run(plan, x, y) != status)
        return -1;
    return status == rows_OK && y[0] == 1 && y[1] == 2 ? 0 : status == rows_BAD_INDEX ? 1 : -1;
}
int main(void)
{
    return fails(3, 1, -1) != 0 || fails(2, 1, 1 << 30) != 0 || fails(3, 1, 2) != 1 ||
           fails(3, 1 << 30, 0) != 1 || fails(5, 1, 1) != 1;
}
END
    for step in 'parallel Y i' 'vectorize Y e'; do
        candidate 'kernel rows const starts: i32[3] in [0, 4] const columns: i32[4] in [-1, 1]
            input X: f32[2]
            output Y: f32[i < 2] = sum over e < starts[i + 1] - starts[i]:
                columns[starts[i] + e] < 0 ? 0 : X[columns[starts[i] + e]]' "$step" >rows
        kiln export -o . rows
        cc -I. main.c librows.a -lgomp -lm -o main
        ./main
    done
}
