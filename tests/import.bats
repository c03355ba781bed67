load helpers

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    LOGS=$FIXTURES/tvm
    LAYER=(--workload "$LOGS/layer.kiln")
    MATMUL=(--workload "$EXAMPLES/tvm/matmul.kiln" -D N=16 -D L=8 -D M=32)
}

need_real_logs() {
    [[ -n ${KILN_TVM_LOGS:-} ]] || skip "KILN_TVM_LOGS names no folder of TVM's logs"
}

# A record with the steps $1, and the key $2.
ansor_line() {
    jq -nc --argjson steps "$1" --arg key "${2:-[\"layer\", 24, 32, 16]}" \
        '{i: [[$key, "llvm"], [[], $steps]], r: [[0.5], 0, 1, 1700000000], v: "v0.2"}'
}

# Prints the steps that Ansor's steps $1 give for the workload $2.
steps_of() {
    ansor_line "$1" | kiln import --workload "${2:-$LOGS/layer.kiln}" | jq -r '.schedule.steps[]'
}

# Builds and checks the successful records on stdin, and prints how many pass.
count_passing() {
    jq -c 'select(.result)' | kiln build | kiln run "${1:---check-only}" |
        jq -s 'map(select(.result.checked)) | length'
}

@test "import keeps what each version of Ansor's log says" {
    kiln import "$LOGS/layer.log" >records
    [ "$(jq -c '.task.tvm | length' records | xargs)" = "4 5 6 7 8 8" ]
    [ "$(sed -n 5p records | jq -c '.task.tvm | [.workload_key, .target, .hardware_params.num_cores,
        .target_host, .layout_rewrite_option, .task_input_names]')" = \
        '["[\"layer\", 24, 32, 16]","llvm -keys=cpu",4,"",2,["layer_A"]]' ]
    [ "$(sed -n 5p records | jq -c '[.error.kind, .error.tvm.error_no, .result]')" = '["run-timeout",7,null]' ]
    [ "$(head -n 1 records | jq -c '.result | [.kind, .seconds, .samples, .at]')" = \
        '["imported",0.003,[0.004,0.002],"2020-10-22T21:33:16Z"]' ]
}

@test "a bare search task gives a task, which can be sampled once it has a workload" {
    echo '["[\"layer\", 24, 32, 16]", "llvm -keys=cpu", [6, 64, 64, 0, 0, 0, 0, 0], "", 1]' >bare
    [ "$(kiln import bare | jq -c keys)" = '["task","v"]' ]
    [ "$(kiln import bare "${LAYER[@]}" | kiln sample -n 2 | wc -l)" = 2 ]
}

@test "rank takes the lowest mean of a key and kind of target, and the earliest on a tie" {
    kiln import "$LOGS"/layer{,-cuda}.log | kiln rank --top 1 >best
    [ "$(jq -c '[.result.seconds, .result.tvm.timestamp]' best | xargs)" = \
        "[0.0025,1607112214] [2e-05,1620000000]" ]
    kiln import "$LOGS/layer.log" | kiln report --json >table
    [ "$(jq -c '.tasks[] | [.name, .seconds]' table)" = '["layer",0.0025]' ]
}

@test "both of AutoTVM's forms import, and a large index survives jq" {
    kiln import "$LOGS/autotvm.log" | jq -c . >records
    [ "$(jq -r .task.id records | uniq | wc -l)" = 1 ]
    [ "$(jq -r '.schedule.tvm.config.index' records | xargs)" = "17 9007199254740993 0" ]
    [ "$(jq -r '.result.seconds // .error.kind' records | xargs)" = "0.002 0.0015 runtime" ]
}

@test "a MetaSchedule database imports from its folder, its files or a pipe" {
    kiln import "$LOGS/metaschedule" >records
    [ "$(jq -r '.result.seconds // .error.kind' records | xargs)" = "0.002 unknown invalid-schedule 0.005 null" ]
    [ "$(kiln rank --top 1 records | jq .result.seconds | xargs)" = "0.002 0.005" ]
    kiln import "$LOGS"/metaschedule/* | cmp - records
    cat "$LOGS"/metaschedule/database_{workload,tuning_record}.json | kiln import | cmp - records
}

@test "the workloads of two MetaSchedule databases are not confused by their line numbers" {
    cp -r "$LOGS/metaschedule" other
    tac "$LOGS/metaschedule/database_workload.json" >other/database_workload.json
    kiln import "$LOGS/metaschedule" other | jq -r 'select(.result) | .task.id' | uniq >ids
    [ "$(wc -l <ids)" = 3 ]
    [ "$(head -n 1 ids)" = "$(tail -n 1 ids)" ]
}

@test "a tool that needs the workload says how to give it" {
    kiln import "$LOGS/layer.log" >records
    run -1 kiln build records
    [[ $output == *"lacks the workload"*"--workload or --map"* ]]
}

@test "every kind of Ansor's step replays, and the kernels pass the check" {
    kiln import --strict "$LOGS/layer.log" "${LAYER[@]}" >records
    [ "$(jq -r '.schedule.tvm.steps[][0]' records | sort -u | wc -l)" = 14 ]
    [ "$(jq -r .task.id records | uniq)" = "$(kiln task "$LOGS/layer.kiln" | jq -r .task.id)" ]
    [ "$(count_passing <records)" = 5 ]
}

@test "steps mean what they do in Ansor" {
    [ "$(steps_of '[["SP",2,0,7,[2,1,4],1],["FSP",5,0,0,2],["FSP",5,3,0,1],["FFSP",4,1,[0,0],2,0]]')" = \
        "split product i 2 1 4
split out i 2 4
split out j 8
split biased j outer 16
rewrite_layout B create" ]
    # The reduction's other axes come before the rest of the factored one.
    printf '%s\n' 'input X: f32[6, 8]' 'output Y: f32[] = sum over i < 6, j < 8: X[i, j]' >total.kiln
    [ "$(steps_of '[["SP",1,0,6,[2],1],["RF",1,1,0],["AN",1,1,1]]' total.kiln | tail -n 2)" = \
        "reorder Y.rf j i.0
unroll Y.rf j" ]
    # A stage of rank 0 gets a loop from an empty fuse, and a split loop loses its annotation.
    [ "$(steps_of '[["FU",2,[]],["AN",2,0,3],["CA",1,2,0],["AN",1,0,1],["SP",1,0,0,[4],1]]' \
        "$EXAMPLES/norm.kiln")" = "split squares i 4" ]
}

@test "stages are numbered by a walk from the outputs, not as they are defined" {
    cat >order.kiln <<'END'
input A: f32[4]
input C: f32[4]
let a: f32[i < 4] = A[i] * 2
let c: f32[i < 4] = C[i] * 3
output out: f32[i < 4] = c[i] + a[i]
END
    [ "$(steps_of '[["CI",1],["AN",3,0,1]]' order.kiln)" = $'compute_inline c\nunroll a i' ]
}

@test "a GPU's record passes emulated, and on a CPU its blocks are parallel" {
    kiln import --strict "$LOGS/layer-cuda.log" "${LAYER[@]}" >host
    [ "$(head -n 1 host | jq -r '.schedule.steps[]' | grep -E '^(bind|parallel)')" = "parallel out i.0.j.0" ]
    [ "$(count_passing <host)" = 2 ]
    kiln import --strict "$LOGS/layer-cuda.log" "${LAYER[@]}" --target cuda:sm_80 >gpu
    head -n 1 gpu | jq -r '.schedule.steps[]' | grep -qx 'scope A.shared shared'
    [ "$(count_passing --emulate <gpu)" = 2 ]
}

@test "a GPU's times are not ranked among a CPU's" {
    kiln import "$LOGS"/layer{-cuda,}.log "${LAYER[@]}" --only-translated 2>summary >records
    [ "$(kiln rank --top 1 records | jq .result.seconds)" = 0.0025 ]
    grep -q '2 not translated: it is for a GPU' summary
}

@test "AutoTVM's configs set a template's knobs, also with factors that do not divide" {
    kiln import --strict "$LOGS/autotvm.log" "${MATMUL[@]}" --template "$EXAMPLES/tvm/matmul.template" >records
    [ "$(jq -c '[.schedule.knobs, .schedule.steps[0]]' records | head -n 2)" = \
        '[{"tile_y":[4,4],"tile_x":[4,8]},"split C y 4 -> yo yi"]
[null,"split C y 3 -> yo yi"]' ]
    [ "$(count_passing <records)" = 2 ]
}

@test "orders, annotations and other values reach their knobs" {
    cat >template <<'END'
knob order = order(y, x, k)
knob marks = choice(none none, unroll vec)
knob spread = choice(no, yes)
knob auto_unroll_max_step = choice(0, 64)
reorder C order
if marks[0] == unroll: unroll C k
if marks[1] == vec: vectorize C x
if spread == yes: parallel C y
pragma C auto_unroll_max_step auto_unroll_max_step
END
    grep -m 1 input "$LOGS/autotvm.log" | jq -c '.config.entity = [["order", "re", [0, 2, 1]],
        ["marks", "an", ["unroll", "vec"]], ["spread", "ot", true], ["auto_unroll_max_step", "ot", 64]]' |
        kiln import "${MATMUL[@]}" --template template >record
    [ "$(jq -r '.schedule.steps | join("; ")' record)" = \
        "reorder C y k x; unroll C k; vectorize C x; parallel C y; pragma C auto_unroll_max_step 64" ]
}

@test "what cannot be translated is kept, and counted by cause in one summary" {
    {
        ansor_line '[]'
        ansor_line '[["CI",2]]'
        ansor_line '[["CI",9]]'
        ansor_line '[["PR",2,0,"debug_skip_region"]]'
        ansor_line '[["XY",2]]'
    } >log
    run -0 --separate-stderr kiln import log "${LAYER[@]}"
    [ "$(jq -s 'map(select(.result and .schedule.tvm.untranslated)) | length' <<<"$output")" = 4 ]
    # shellcheck disable=SC2154 # set by run
    [ "${#stderr_lines[@]}" = 4 ]
    [ "${stderr_lines[0]}" = "kiln import: 5 records, 1 translated" ]
    [[ ${stderr_lines[1]} == '  2 not translated: a step CI cannot be applied, such as log:2: '*'is a reduction'* ]]
    run -1 kiln import --strict log "${LAYER[@]}"
    run -1 kiln import "$LOGS/autotvm.log" "${MATMUL[@]}"
    [[ $output == *"3 not translated: an AutoTVM config needs --template"* ]]
}

@test "of several keys, a workload takes the one with its numbers or the one that is named" {
    {
        ansor_line '[]' '["layer", 48, 32, 16]'
        ansor_line '[]' '["0123abcd", [24, 16], [16, 32], [32], [24, 32]]'
    } >log
    translated() { kiln import --only-translated "${LAYER[@]}" "$@" | jq -r '.task.tvm.workload_key[2:7]'; }
    [ "$(translated log)" = 0123a ]
    [ "$(translated -D M=48 <log)" = layer ]
    [ "$(translated log --workload-key layer)" = layer ]
    head -n 1 log | kiln import "${LAYER[@]}" 2>&1 | grep -q 'times may be those of another shape'
}

@test "a map translates many keys at once, with values from the keys" {
    mkdir "it's here"
    cp "$LOGS/layer.kiln" "$EXAMPLES"/tvm/matmul.{kiln,template} "it's here"
    ansor_line '[]' '["layer", 48, 32, 8]' | cat - "$LOGS"/{layer,autotvm}.log >log
    [ "$(kiln import --list-keys log | sed -n 2p)" = '["layer", 24, 32, 16]  # 6 for llvm' ]
    cat >"it's here/map" <<'END'
["layer", 24, 32, 16]  layer.kiln --name first --weight 3  # a comment
layer  "layer.kiln" -D M=$1 -DK=$3
tutorial/matmul  matmul.kiln --template matmul.template N=16 L=8 M=32
END
    kiln import --strict log --map "it's here/map" --target x86-64-v3 --threads 3 >records
    [ "$(jq -c '.task | [.name, .weight, .params[], .target.threads]' records | uniq)" = \
        '["layer",1,48,32,8,3]
["first",3,24,32,16,3]
["matmul",1,16,8,32,3]' ]
    echo 'layer missing.kiln' >map
    run -1 kiln import log --map map
    [[ $output == *"map:1: "*missing.kiln* ]]
}

@test "imported times and failures do not touch those measured here" {
    kiln import "$LOGS/layer.log" "${LAYER[@]}" >imported
    # The first record has the steps of the one that failed in TVM.
    head -n 1 imported | kiln build | kiln run | jq -c '.result.seconds = 9' | cat - imported >db
    [ "$(kiln rank db | jq -c '[.result.kind, .result.seconds]')" = '["measured",9]' ]
    [ "$(kiln rank --all --kind measured db | wc -l)" = 1 ]
}

@test "mutate goes on from a translated schedule" {
    kiln import "$LOGS/layer.log" "${LAYER[@]}" | head -n 1 | kiln mutate -n 4 >children
    [ "$(jq -c 'select(.schedule.tvm or .result | not) | .schedule.id' children | sort -u | wc -l)" = 4 ]
    [ "$(kiln build children | kiln run --check-only | jq -r .result.kind | uniq)" = checked ]
}

@test "tune measures the best imported schedules after its opening, and only once" {
    kiln import "$LOGS/layer.log" "${LAYER[@]}" >db
    kiln tune "$LOGS/layer.kiln" --db db --trials 3 --name renamed
    tried() { jq -c 'select(.result.kind == "measured" and (.result.race | not)) | .schedule.tvm.steps[0]' db; }
    [ "$(tried)" = $'null\n["CHW",2,"local"]\n["CHR",0,"shared",[2]]' ]
    [ "$(kiln rank --top 1 db | jq -r .task.name)" = renamed ]
    kiln tune "$LOGS/layer.kiln" --db db --trials 1
    [ "$(tried | tail -n +4)" = '["CI",4]' ]
}

@test "tune also takes imported schedules from stdin, and those for another thread count" {
    kiln import "$LOGS/layer.log" "${LAYER[@]}" --threads 3 >imported
    kiln tune --db piped --trials 2 --dry <imported
    [ "$(sed -n 2p piped | jq -r '.schedule.tvm.steps[0][0]')" = CHW ]
    kiln tune "$LOGS/layer.kiln" --threads 1 --db imported --trials 2 --dry
    [ "$(grep -v '"race"' imported | tail -n 1 | jq -c '[.task.target.threads, .schedule.tvm.steps[0][0]]')" = '[1,"CHW"]' ]
}

@test "logs give the same records however they were saved" {
    cat "$LOGS"/{layer,autotvm}.log >log
    kiln import log >expected
    {
        printf '\xef\xbb\xbf# caf\xc3\xa9\r\n\r\n'
        sed 's/$/\r\n/' log
    } | head -c -3 | kiln import --strict | cmp - expected
    iconv -f UTF-8 -t UTF-16 log | kiln import --strict | cmp - expected
    sed 's/, "r"/,\t"r"/' log | LC_ALL=de_DE.UTF-8 kiln import --strict | cmp - expected
    grep -v '^#' "$LOGS/layer.log" | jq -s . | kiln import --strict | jq -c . | cmp - <(head -n 6 expected | jq -c .)
    gzip log
    run -1 kiln import log.gz
    [[ $output == *"compressed with gzip"* ]]
}

@test "a line that starts with a space is a comment to Ansor, and a damaged one is named" {
    { echo ' a remark' && sed '2s/^/ /; 3s/.\{40\}$//' "$LOGS/layer.log"; } >log
    run -0 --separate-stderr kiln import log
    [ "${#lines[@]}" = 4 ]
    # shellcheck disable=SC2154 # set by run
    [[ $stderr == "kiln import: log:4: skipped"*"damaged lines: 1;"*"starting with a space: 1" ]]
    run -1 kiln import --strict log
    printf 'llvm\tgASVAAAA\tgASVAAAA\tgASVAAAA\t0.2\n' >pickled
    run -1 kiln import pickled
    [[ $output == *pickle* ]]
}

@test "every line of TVM's own logs imports, and rank picks what TVM would" {
    need_real_logs
    local log
    for log in "$KILN_TVM_LOGS"/*/*.{json,log} "$KILN_TVM_LOGS"/*/*/database_tuning_record.json; do
        [[ -e $log ]] || continue
        kiln import --strict "$log" >records
        [ "$(wc -l <records)" = "$(grep -vc '^#\|^$' "$log")" ]
        grep -v '^#' "$log" | jq -sc -f "$LOGS/best.jq" >expected
        [ -s expected ]
        kiln rank --top 1 records | jq -sc 'map(.result.tvm | [.costs, .timestamp]) | sort[]' | cmp - expected
    done
}

@test "the tutorial's matmul replays into the loops that Ansor prints" {
    need_real_logs
    kiln import "$KILN_TVM_LOGS/public/matmul.json" --map "$EXAMPLES/tvm/common.map" >record
    jq -c '.schedule.steps |= map(select(test("^(pragma|rewrite_layout)") | not))' record | kiln show >loops
    [ "$(sed -En 's/^ *(parallel|for|vector) ([^ ]+) in 0\.\.([0-9]+):$/\1 \2:\3/p' loops | xargs)" = \
        "parallel i.0.j.0:16384 for i.1:2 for k.0:256 for k.1:4 for i.3:4 vector j.3:8 for i.2:4 vector j.2:8" ]
}
