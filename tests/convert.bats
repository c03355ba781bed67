load helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    LOGS=$FIXTURES/tvm
    LAYER=(--workload "$LOGS/layer.kiln")
}

# A candidate of layer.kiln with these steps.
candidate() {
    kiln task "$LOGS/layer.kiln" | jq -c '.schedule = {steps: $ARGS.positional}' --args "$@"
}

# The lines of the log $1, with the fields that an older task lacks at their defaults.
as_newest() {
    grep -v '^#' "$1" | jq -c '
        def fill: (if .[1] | startswith("cuda") then [-1, 16, 64, 49152, 2147483647, 1024, 8, 32]
                   else [1, 64, 64, 0, 0, 0, 0, 0] end) as $hardware
            | . + [null, null, $hardware, "", 2, []][length:];
        if type == "array" then fill else .i[0] |= fill | .v = "v0.6" end'
}

@test "importing a log and converting it back keeps every field, translated or not" {
    kiln import "$LOGS/layer.log" | kiln convert --to ansor >back
    jq -c . back | cmp - <(as_newest "$LOGS/layer.log")
    tail -n 2 back | cmp - <(tail -n 2 "$LOGS/layer.log")
    kiln import "$LOGS/layer.log" "${LAYER[@]}" | jq -S -c . | kiln convert --to ansor | cmp - back
}

@test "whole numbers that were saved as floats come back whole" {
    echo '{"i": [["f", "llvm", [2.0, 64, 64, 0, 0, 0, 0, 0], "", 1.0, []], [[], [["SP", 1.0, 0, 1e6, [4.0], true]]]], "r": [[1], 0.0, 1, 5.0], "v": "v0.6"}' |
        kiln import | kiln convert --to ansor >back
    [ "$(cat back)" = '{"i": [["f", "llvm", [2, 64, 64, 0, 0, 0, 0, 0], "", 1, []], [[], [["SP", 1, 0, 1000000, [4], 1]]]], "r": [[1], 0, 1, 5], "v": "v0.6"}' ]
}

@test "TVM's own logs also come back with every field" {
    [[ -n ${KILN_TVM_LOGS:-} ]] || skip "KILN_TVM_LOGS names no folder of TVM's logs"
    local log
    for log in "$KILN_TVM_LOGS"/*/*.json; do
        kiln import "$log" | kiln convert --strict --to ansor | jq -c . | cmp - <(as_newest "$log")
    done
}

@test "a schedule of kiln's is written in Ansor's numbers" {
    candidate 'compute_inline biased' 'split out i 6 -> io ii' 'parallel out io' 'cache_write product' \
        'compute_at product out io' 'compute_at product.local out io' 'reorder product.local k j' \
        'vectorize product.local j' 'rewrite_layout B run' |
        jq -c '.result = {kind: "measured", seconds: 0.25, at: "2024-01-02T03:04:05Z"}' >record
    kiln convert --to ansor record >log
    [ "$(jq -c '.i[0] | [.[0], (.[1] | split(" ")[0]), .[3:]]' log)" = '["[\"layer\", 24, 32, 16]","llvm",["",1,[]]]' ]
    [ "$(jq -c '.i[1][1]' log)" = \
        '[["CHW",2,"local"],["RE",2,[0,2,1]],["SP",6,0,24,[6],1],["CI",5],["CA",3,6,0],["CA",2,6,0],["AN",2,2,2],["AN",6,0,3]]' ]
    [ "$(jq -c '[.r, .v]' log)" = '[[[0.25],0,0,1704164645],"v0.6"]' ]
    [ "$(kiln convert --to ansor --workload-key '["f", 1]' record | jq -r '.i[0][0]')" = '["f", 1]' ]
}

@test "a converted schedule imports back to the same code" {
    {
        candidate 'split product i even 7' 'split product j outer 2' 'unroll product i.1' 'compute_at product out i' \
            'compute_inline biased' 'fuse out i j' 'pragma product auto_unroll_max_step 8'
        candidate 'split product k 3' 'rfactor product k.1 0' 'storage_align product.partial i 8 1'
        candidate 'cache_read A product' 'compute_at A.copy product i' 'split out j 2 4' \
            'follow_split biased j out j' 'rewrite_layout B create'
        candidate 'split product j 8' 'reorder product j.0 i' 'fuse product j.0 i' 'cache_write product'
    } | kiln build >built
    kiln convert --strict --to ansor built | kiln import --strict "${LAYER[@]}" |
        jq -c 'del(.error)' | kiln build >again
    [ "$(jq -r '.artifact.id // empty' built | wc -l)" = 4 ]
    jq -r .artifact.id again | cmp - <(jq -r .artifact.id built)
}

@test "whatever schedule converts, it imports back and passes the check" {
    kiln task "$LOGS/layer.kiln" | kiln sample --wild -n 100 | kiln convert --to ansor >log 2>refusals
    [ "$(grep skipped: refusals | grep -vc 'step [0-9]* `')" = 0 ]
    [ "$(wc -l <log)" -ge 15 ]
    kiln import --strict log "${LAYER[@]}" | tail -n 15 | kiln build | kiln run --check-only >checked
    [ "$(jq -r .result.kind checked | uniq -c | xargs)" = "15 checked" ]
}

@test "an edited or measured record is written as it now is" {
    kiln import "$LOGS/layer.log" "${LAYER[@]}" --threads 3 | head -n 1 >record
    [ "$(jq -c '.schedule.steps = ["parallel out i"]' record | kiln convert --to ansor | jq -c '.i[1][1]')" = '[["AN",5,0,3]]' ]
    jq -c '.result = {kind: "measured", seconds: 7}' record | kiln convert --to ansor >log
    [ "$(jq -c '[.r[0], .i[0][2][0]]' log)" = '[[7],3]' ]
}

@test "a step that Ansor cannot express is named, and the rest are converted" {
    {
        candidate 'parallel out i' 'pack A product'
        candidate 'split out i even 5'
        candidate 'vectorize product k'
        candidate 'cache_read A product as f64'
        candidate 'split product k 2' 'split product k.0 2' 'rfactor product k.1'
        candidate 'parallel out i'
    } >records
    run -0 --separate-stderr kiln convert --to ansor records
    [ "${#lines[@]}" = 1 ]
    # shellcheck disable=SC2154,SC2016 # set by run; the backquotes are text
    [ "$(grep -o 'step . `[^`]*`' <<<"$stderr")" = 'step 2 `pack A product`
step 1 `split out i even 5`
step 1 `vectorize product k`
step 1 `cache_read A product as f64`
step 3 `rfactor product k.1`' ]
    run -1 kiln convert --strict --to ansor records
    run -1 kiln convert --to ansor <(head -n 1 records)
    run -2 kiln convert --to autotvm records
}

@test "a time that is not real is never written as one" {
    candidate | jq -c '.result = {kind: "fake", seconds: 1}' | kiln convert --to ansor >log
    [ "$(jq -c '.r[:2]' log)" = '[[10000000000],8]' ]
}
