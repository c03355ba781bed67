#!/usr/bin/env bats
# Mutators, crossover and neighbours.
# shellcheck disable=SC2094 # it takes the subcommand `task` for the file
load helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    echo 'input A: f32[16, 16] input B: f32[16, 16]
        let T: f32[i < 16, k < 16] = A[i, k] + 1
        output C: f32[i < 16, j < 16] = sum over k < 16: T[i, k] * B[k, j]' >w.kiln
    kiln task w.kiln --threads 2 >task
    cat >template <<'END'
knob tile = factors(C.i, 3)
knob inner = order(k, ii, j)
knob threads = choice(io, im)
knob steps = choice(0, 16, 64)
knob packed = choice(no, yes)
knob place = choice(io, im)
split C i tile -> io im ii
reorder C inner
parallel C threads
pragma C auto_unroll_max_step steps
if packed == yes: pack B C
compute_at T C place
END
    point 0 >parent
}

point() {
    kiln sample --template template --index "$1" task
}

# The knobs in which any of the records on stdin differs from `parent`.
changed() {
    jq -sr --slurpfile parent parent '[.[].schedule.knobs | to_entries[] |
        select(.value != $parent[0].schedule.knobs[.key]).key] | unique | join(" ")'
}

@test "each mutator turns the knobs of its own kind of step, and no others" {
    [ "$(kiln mutate --only tile-size parent | changed)" = tile ]
    [ "$(kiln mutate --only parallel parent | changed)" = threads ]
    [ "$(kiln mutate --only unroll parent | changed)" = steps ]
    [ "$(kiln mutate --only compute-location parent | changed)" = place ]
    [ "$(kiln mutate --only pack parent | changed)" = packed ]
    [ "$(kiln mutate --only loop-order parent | changed)" = inner ]
    [ "$(kiln mutate --only any-knob parent | changed)" = 'inner packed place steps threads tile' ]
}

@test "--list names the mutators, and --only takes no other" {
    [ "$(kiln mutate --list | cut -d' ' -f1 | paste -sd' ')" = \
        'tile-size parallel unroll compute-location pack loop-order any-knob crossover' ]
    run -2 kiln mutate --only shuffle parent
    run -2 kiln mutate --only unroll --neighbours parent
}

@test "crossover takes all of one stage's knobs from the other parent" {
    point $(($(kiln sample --template template --count task) - 1)) >mate
    kiln mutate --only crossover parent mate >children
    jq -se 'map(.schedule.knobs) | any(.place == "im" and .steps == 0) and
        any(.place == "io" and .steps == 64) and
        all([.tile, .threads, .steps] | . == [[16, 1, 1], "io", 0] or . == [[1, 1, 16], "im", 64])' \
        children
}

@test "crossover mixes the knobs of a template that has one stage" {
    printf '%s\n' 'knob a = range(1, 8)' 'knob b = range(1, 8)' 'split C i a' 'split C j b' >template
    { point 0 && point 63; } | kiln mutate --only crossover |
        jq -se 'map(.schedule.knobs | [.a, .b]) | sort == [[1, 8], [8, 1]]'
}

@test "--neighbours moves one knob at a time, the nearest values first" {
    printf '%s\n' 'knob a = range(1, 4)' 'knob b = range(1, 3)' 'split C i a' 'split C j b' >template
    point 5 >parent
    kiln mutate --neighbours parent |
        jq -se 'map(.schedule.knobs | [.a, .b]) == [[3, 2], [2, 3], [1, 2], [2, 1], [4, 2]]'
    [ "$(kiln mutate --neighbours -n 2 parent | wc -l)" = 2 ]
}

@test "children are distinct, new, correct, and carry nothing of a parent's measurement" {
    jq -c '.note = "mine"' parent | kiln postproc | kiln build | kiln run --dry >measured
    kiln mutate -n 10 measured >children
    [ "$(jq .schedule.id parent children | sort -u | wc -l)" = 11 ]
    jq -se 'all(keys == ["note", "schedule", "task", "v"])' children
    kiln postproc children | kiln build | kiln run --check-only |
        jq -se 'length == 10 and all(.result.checked == "all")'
}

@test "a child whose steps are illegal is not written" {
    printf '%s\n' 'knob a = choice(i, k, j)' 'parallel C a' >template
    point 0 | kiln mutate | jq -se 'map(.schedule.knobs.a) == ["j"]'
}

@test "each task gets N children, and a seed always gives the same bytes" {
    kiln task "$EXAMPLES/softmax.kiln" | cat task - | kiln sample -n 4 >parents
    kiln mutate -n 9 --seed 3 parents >children
    jq -se 'group_by(.task.id) | map(length) == [9, 9]' children
    kiln mutate -n 9 --seed 3 parents | cmp - children
    [ "$(kiln mutate -n 9 --seed 4 parents)" != "$(cat children)" ]
}

@test "mutate says so when no record has knobs to turn" {
    jq -c '.schedule.steps += ["unroll C j"]' parent >edited
    run -0 kiln mutate edited
    [ "$output" = "kiln mutate: no record has a template and knobs that give its steps" ]
}
