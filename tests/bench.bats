load helpers

report() {
    jq -L "$ROOT/tests/bench" "include \"report\"; $1" "${@:2}"
}

# turn CONTESTANT SECONDS [SAMPLE]
turn() {
    echo "{\"contestant\": \"$1\", \"seconds\": $2, \"bytes\": 100, \"sample\": ${3:-[1, -2]}}"
}

judge() {
    report judge_case -sc --arg case small --argjson useful 0.5 --argjson peak 100 \
        --argjson bandwidth 500 --argjson task '[{"task": {"flops": 200}}]' --argjson best '[]'
}

@test "the benchmark sets kiln's best turn against the fastest library's, and TVM is no library" {
    { turn kiln 4 && turn kiln 2 && turn MKL 5 && turn oneDNN 9 && turn oneDNN 3 && turn TVM 1; } |
        judge >case.json
    [ "$(jq -c '[.fastest, .ratio, .of_peak, .of_bandwidth]' case.json)" = '["oneDNN",1.5,0.5,0.1]' ]
    [[ $(report show -r case.json) == small*" 1.50 "*"50% FMA peak" ]]
}

@test "the benchmark marks a library whose answer is not kiln's" {
    { turn kiln 1 && turn MKL 2 '[1, 2]' && turn OpenBLAS 2 '[1, null]' && turn oneDNN 2; } |
        judge >case.json
    [ "$(jq -c '.rivals | [.MKL, .OpenBLAS, .oneDNN] | map(.agrees)' case.json)" = '[false,false,true]' ]
    [[ $(report show -r case.json) == *"answer differs"* ]]
}

@test "the benchmark's mean leaves out cases that no library has, and names those that failed" {
    {
        { turn kiln 1 && turn MKL 8; } | judge
        { turn kiln 2 && turn MKL 1; } | judge
        turn kiln 1 | judge
        echo '{"kind": "case", "case": "broken", "error": "no kernel"}'
    } >results.jsonl
    run -0 report 'summarise | show' -sr results.jsonl
    [ "${lines[0]}" = "Geometric mean 2.00 over 2 cases; lowest 0.50, on small." ]
    [ "${lines[1]}" = "Failed: broken." ]
}

@test "the benchmark refuses an unknown case before it tunes any" {
    CASES=norm,nrom run -2 "$ROOT/tests/bench/run" .
    [[ $output == "bench: there is no case nrom; the cases are matmul-128 "* ]]
    [ ! -e bench ]
}
