# shellcheck disable=SC2094,SC2154 # `start` sets `started`
load helpers
load pipelines

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir tmp
    export TMPDIR=$PWD/tmp
    write_product
    tiles 12
    printf '%s\r\n' '# layers' 'product.kiln --name wide' '' "'product.kiln' -D N=24 --name narrow # last" >tasks
}

teardown() {
    marked | xargs -r kill -KILL || true
}

batch() {
    kiln batch --template template --search grid "$@"
}

@test "batch gives a database, a table and libraries, and a second call does only what is missing" {
    batch tasks --trials 2 -o out >table
    [ "$(grep -cE '^(wide|narrow) .* 2 ' table)" -eq 2 ]
    cp db.jsonl before
    rm out/libnarrow.a
    run -0 batch tasks --trials 2 -o out
    [[ $output == *"export: narrow"* && $output != *"export: wide"* ]]
    cmp db.jsonl before
    [ -s out/libnarrow.a ]
    echo 'product.kiln -D N=16 --name late' >>tasks
    batch tasks --trials 3
    [ "$(trials | sort -u | wc -l)" -eq 9 ]
    [ "$(trials | wc -l)" -eq 9 ]
    nothing_is_left
}

@test "a search that ran out of candidates is not begun again, unless its database has gone" {
    tiles 2
    kiln task product.kiln | jq '.task.params.N = 20' >edited
    batch edited --dry --time 500
    run -0 batch edited --dry --time 500
    [[ $output != *"kiln tune"* ]]
    rm db.jsonl
    batch edited --dry --time 500
    [ "$(trials | wc -l)" -eq 2 ]
}

@test "a batch that was killed goes on with only the time that was left" {
    echo product.kiln >tasks
    start kiln batch --template template --search grid --time 500 --cool-down 1 tasks
    eventually has_lines 3 result db.jsonl
    kill -KILL -- "-$started"
    finish
    eventually nothing_is_left
    run -0 batch --time 500 <<<product.kiln
    # Three trials took 3 s or more, of which the last record's whole seconds show 2.
    [[ $output =~ going\ on\ from\ [0-9]+\ trials,\ with\ --time\ ([0-9]+) ]]
    [ "${BASH_REMATCH[1]}" -le 498 ]
    [ "$(trials | sort -u | wc -l)" -eq 12 ]
    [ "$(trials | wc -l)" -eq 12 ]
}

@test "a search that was stopped after its last trial still has its race" {
    kiln task product.kiln >task
    kiln sample --template template -n 2 task | kiln run --dry >db.jsonl
    printf '%s fake 0 0 1 - 2\ntorn' "$(jq -r .task.id task)" >db.jsonl.spent
    batch task --dry --trials 2
    jq -se 'map(.result.race != null) == [false, false, true, true]' db.jsonl
}

@test "a ledger that the release wrote is read whole" {
    cp "$FIXTURES"/released/{tasks.jsonl,db.jsonl,db.jsonl.spent} .
    # shellcheck disable=SC2016
    wrap tune '[[ $* == *--db* ]] || exec "$REAL" "$@"'
    run -0 batch tasks.jsonl --dry --time 500.001 --trials 9
    [[ $output != *'exhausted (1 of 3)'* ]]
    [[ $output == *'counted (2 of 3): going on from 1 trials, with --trials 8 --time 497.763'* ]]
    [[ $output == *'killed (3 of 3): going on from 2 trials, with --trials 7 --time 497.286'* ]]
    head -n 5 db.jsonl.spent | cmp - "$FIXTURES/released/db.jsonl.spent"
    [ "$(tail -n 1 db.jsonl.spent | cut -d ' ' -f 2,3,5-)" = 'fake 2 finished 500002 9' ]
}

@test "batch replaces what kiln 0.1.0 exported" {
    local stamp
    batch --dry --trials 1 -o out <<<product.kiln
    stamp=$({ echo "kiln 0.1.0 $(kiln rank --top 1 db.jsonl | jq -c .)" && cat out/product.h out/libproduct.{a,so}; } | cksum)
    echo "product $stamp" >out/.kiln-batch
    run -0 batch --dry --trials 1 -o out <<<product.kiln
    [[ $output == *"export: product"* ]]
}

@test "batch names a bad line before it tunes anything" {
    echo 'product.kiln -D Q=1' >>tasks
    run -1 batch tasks --dry
    [[ $output == *tasks:5:* ]]
    [ ! -e db.jsonl ]
    run -2 batch product.kiln
    run -2 batch tasks --layout sometimes
    run -1 batch missing
    run -1 batch /dev/null
    run -1 batch -o out <<<$'product.kiln\nproduct.kiln -D N=8'
    [[ $output == *--name* ]]
}

@test "a ledger keeps cold searches apart from warm ones, but gives a cold one a released line" {
    kiln ledger --db d --kind warm --time 9 --spent 1000 --write finished aa
    grep '^aa measured ' d.spent
    kiln ledger --db d --kind cold --time 9 aa | grep -x spent=1000
    kiln ledger --db d --kind cold --time 9 --spent 2000 --write finished aa
    kiln ledger --db d --kind warm --time 9 --spent 3000 --write finished aa
    kiln ledger --db d --kind cold --time 9 aa | grep -x spent=2000
    kiln ledger --db d --kind warm --time 9 aa | grep -x spent=3000
}
