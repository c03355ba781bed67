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
        --argjson bandwidth 500 --argjson task '[{"task": {"flops": 200}}]' --argjson best '[]' "$@"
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

@test "each group of the benchmark has its own cases, and there are no other groups" {
    GROUP=images CASES=harris,norm run -2 "$ROOT/tests/bench/run" .
    [[ $output == "bench: there is no case norm; the cases are harris "* ]]
    GROUP=pictures run -2 "$ROOT/tests/bench/run" .
    [[ $output == "bench: there is no group pictures; "* ]]
    [ ! -e bench ]
}

@test "the images' table shows Halide and OpenCV, and marks a pixel that is off by one" {
    { turn kiln 2e-6 '[0, 255]' && turn Halide 3e-6 '[0, 255]' && turn OpenCV 5e-6 '[1, 255]'; } |
        judge --arg group images >case.json
    [ "$(jq -c '[.fastest, .rivals.Halide.agrees, .rivals.OpenCV.agrees]' case.json)" = '["Halide",true,false]' ]
    [[ $(report show -r case.json | tr -s ' ') == 'small 2.0 3.0 *5.0 1.50 '* ]]
}

@test "the contestants in Python get the images that kiln gets, and sample them alike" {
    local name workload input shape type python=python3
    python3 -c 'import numpy' 2>/dev/null || python=/usr/bin/python3
    while IFS=$'\t' read -r name workload _; do
        # The example's input, copied to the output.
        input=$(grep '^input' "$EXAMPLES/$workload.kiln")
        [[ $input =~ ([a-z0-9]+)\[([^]]*)\] ]]
        type=${BASH_REMATCH[1]}
        IFS=, read -ra shape <<<"${BASH_REMATCH[2]}"
        if ((${#shape[@]} == 2)); then
            input+=" output O: ${type}[a < ${shape[0]}, b < ${shape[1]}] = I[a, b]"
        else
            input+=" output O: ${type}[a < ${shape[0]}, b < ${shape[1]}, c < ${shape[2]}] = I[a, b, c]"
        fi
        echo "param H = 9, W = 37 $input" >"$name.kiln"
        kiln task "$name.kiln" --threads 1 >task.json
        jq -c '.schedule.steps = []' task.json | kiln export -o "$name"
        "$KILN_BUILD/bench/bin/time_export" "$name/lib$name.so" task.json >own
        PYTHONPATH=$ROOT/tests/bench "$python" -B -c 'import contest, images, sys
contest.print_turn("copy", 1, images.operands(sys.argv[1], {"H": 9, "W": 37})[0])' "$workload" >peer
        jq -se '.[0].sample == .[1].sample and (.[0].sample | unique | length) > 100' own peer
    done < <(grep -v '^#' "$ROOT/tests/bench/images.tsv")
}
