load helpers

# The times here are made up, so that what a model should learn is known.
setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    task matmul -D M=240 -D N=256 -D K=256 >matmul.jsonl
    for rows in 1 2 3 4 5 6; do
        for columns in 8 16; do
            for steps in 1 2 4 8 16 32 64 128; do
                tiled "$rows" "$columns" "split C k $steps -> ko ki"
            done
        done
    done >candidates.jsonl
    # Two rows are fastest, which the analytic model would never guess.
    kiln rank --model analytic candidates.jsonl | jq -c "$ROWS"'
        del(.score) | .result = {kind: "measured", seconds: (1 + (rows - 2 | fabs))}' >db.jsonl
    kiln train -o model.json --holdout 0 db.jsonl
}

ROWS='def rows: .schedule.steps[0] | split(" ")[3] | tonumber;'

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    cp "$BATS_FILE_TMPDIR"/{matmul.jsonl,candidates.jsonl,db.jsonl,model.json} .
}

task() {
    kiln task "$EXAMPLES/$1.kiln" --target x86-64-v3 --threads 2 "${@:2}"
}

# Gives the task on stdin these steps.
with() {
    jq -c '.schedule = {steps: $ARGS.positional}' --args "$@"
}

# tiled ROWS COLUMNS [STEP...]
tiled() {
    with "split C i $1 -> io ii" "split C j $2 -> jo ji" "reorder C io jo k ii ji" \
        "unroll C ii" "vectorize C ji" "${@:3}" <matmul.jsonl
}

# Tests the costliest store of the candidate on stdin.
chief() {
    kiln features | jq -se "def near(\$x): (. - \$x | fabs) < 0.001;
        .[0].features.stores | map(.values) | max_by(.\"estimate.share\") | $1"
}

# Whether the model $1, or the analytic one, scores the first candidate on stdin above the second.
prefers_first() {
    jq -c '.place = input_line_number' | kiln rank --model "${1:-analytic}" |
        jq -se 'map(.place) == [1, 2] and .[0].score > 1.1 * .[1].score'
}

@test "features gives each store of run a vector with the same names, and keeps the record" {
    tiled 6 16 | jq -c '.mine = 1' | kiln features >out.jsonl
    jq -e '.mine == 1 and .features.version >= 1' out.jsonl
    jq -e '.features.stores | map(.buffer) == ["C.tile", "C.tile", "C"]' out.jsonl
    jq -e '.features.stores | map(.values | keys) | unique | length == 1' out.jsonl
    jq -e '["arithmetic", "vectorize", "unroll", "parallel", "binding", "buffer0", "intensity",
            "allocation", "outer", "registers", "l1", "l2", "l3"] -
        (.features.stores[0].values | keys | map(split(".")[0])) == []' out.jsonl
    kiln features out.jsonl | cmp - out.jsonl
}

@test "features counts multiply-adds, the register tile and its loads" {
    tiled 6 16 | chief '(."arithmetic.float_multiply_add" | near(240 * 256 * 256 | log2)) and
        ."tile.rows" == 6 and ."tile.vectors" == 2 and ."registers.needed" == 15 and
        ."registers.spilled" == 0 and (."tile.loads_per_multiply_add" | near(8 / 12))'
    tiled 8 16 | chief '."registers.spilled" == 3'
}

@test "features shows what tails and uneven threads waste" {
    task matmul -D M=13 -D N=20 >matmul.jsonl
    tiled 5 8 "parallel C io" | chief '(."tile.rows_wasted" | near(2 / 15)) and
        (."tile.lanes_wasted" | near(4 / 24)) and (."threads.balance" | near(3 / 4))'
}

@test "features shows strided lanes and strides of 4 KiB" {
    with "vectorize C i" <matmul.jsonl | chief '."tile.strided_accesses" > 0'
    tiled 6 16 | chief '."tile.strided_accesses" == 0 and ."buffer2.stride_4k" == 0'
    task matmul -D N=1024 >matmul.jsonl
    tiled 6 16 | chief '."buffer2.stride_4k" == 1'
}

@test "features leaves out what create does" {
    task conv2d | with "cache_read F conv -> packed" >root.jsonl
    kiln features root.jsonl | jq -e 'any(.features.stores[]; .stage == "packed")'
    jq -c '.schedule.steps += ["compute_create packed"]' root.jsonl | kiln features |
        jq -e '.features.stores | length > 0 and all(.stage != "packed")'
}

@test "a size counts at the values tuned for, and an extent from data at a modest guess" {
    for rows in 4 8; do
        task dense_any_rows --at M=$rows | with | kiln features |
            jq '[.features.stores[].values."arithmetic.float_multiply_add"] | max'
    done | jq -se '.[1] - .[0] - 1 | fabs < 0.001'
    echo 'input ends: i32[4] in [0, 9]
        output Y: f32[i < 4] = sum over k < ends[i]: f32(k)' >ragged.kiln
    kiln task ragged.kiln | with | chief '."outer.innermost_extent" | near(33 | log2)'
}

@test "every example and edge case gets features and a positive analytic score" {
    for workload in "$EXAMPLES"/*.kiln "$FIXTURES"/edge-cases/*.kiln; do
        kiln task "$workload"
    done | with >plain.jsonl
    kiln features --strict plain.jsonl | kiln rank --model analytic --strict |
        jq -se --argjson count "$(wc -l <plain.jsonl)" 'length == $count and all(.score > 0)'
    [ "$(kiln rank --model model.json --strict plain.jsonl | wc -l)" = "$(wc -l <plain.jsonl)" ]
}

@test "the analytic model prefers vectors, a tile that fits, threads and contiguous lanes" {
    { tiled 1 8 && with <matmul.jsonl; } | prefers_first
    { tiled 6 16 && tiled 1 8; } | prefers_first
    { tiled 6 16 && tiled 12 32; } | prefers_first
    { tiled 6 16 "parallel C io" && tiled 6 16; } | prefers_first
    for loop in j i; do
        with "split C $loop 8 -> outer lane" "vectorize C lane" <matmul.jsonl
    done | prefers_first
}

@test "the analytic model prefers blocking for the caches, and one thread for a tiny task" {
    task matmul -D M=2000 -D N=2000 -D K=4000 >matmul.jsonl
    { tiled 6 16 "split C k 200 -> ko ki" "split C jo 10 -> j0 j1" "reorder C ko j0 io j1 ki" &&
        tiled 6 16; } | prefers_first
    task matmul -D M=12 -D N=16 -D K=8 >matmul.jsonl
    { tiled 6 16 && tiled 6 16 "parallel C io"; } | prefers_first
}

@test "a triangle and a band count only their own steps, and a triangle's threads are uneven" {
    cat >triangle.kiln <<'END'
input A: f32[800, 800]
output Y: f32[i < 800] = sum over j < i + 1: A[i, j] * A[j, j]
END
    kiln task triangle.kiln --threads 2 | with "parallel Y i" |
        chief '(pow(2; ."arithmetic.float_multiply_add") / (800 * 801 / 2) - 1 | fabs) < 0.05 and
            (."threads.balance" - 2 / 3 | fabs) < 0.03'
    # This one is widest in the middle.
    sed -i 's/j < i + 1/j < min(i + 1, 800 - i)/' triangle.kiln
    kiln task triangle.kiln --threads 8 | with "parallel Y i" |
        chief '(pow(2; ."arithmetic.float_multiply_add") / (400 * 401) - 1 | fabs) < 0.1 and
            (."threads.balance" - 4 / 7 | fabs) < 0.08'
    # In blocks of steps, each step sums only what its own block has solved.
    cat >solve.kiln <<'END'
input L: f32[2000, 2000]
output x: f32[i < 2000] = sum over j < i + 1: j < i ? L[i, j] * x[j] : 1
END
    kiln task solve.kiln --target x86-64-v3 --threads 2 | kiln sample --all | kiln features | jq -se '
        map(select(.schedule.knobs."x/steps") | [.schedule.knobs."x/steps",
            ([.features.stores[] | select(.stage == "x.near").values | pow(2; ."buffer1.lines")] | max)]) |
        length > 0 and all(.[1] < 2 * 2000 * (.[0] / 16 + 2))'
}

@test "the built-in model knows a good tile on targets that it was not trained on" {
    for target in x86-64-v3 x86-64-v4 aarch64:neoverse-n1; do
        kiln task "$EXAMPLES/matmul.kiln" --target $target --threads 8 -D M=480 -D N=320 -D K=64 >matmul.jsonl
        lanes=$(jq '.task.target.vector_bytes / 4' matmul.jsonl)
        { tiled 6 $((2 * lanes)) && tiled 1 "$lanes"; } | prefers_first builtin
        { tiled 6 $((2 * lanes)) && tiled 16 $((4 * lanes)); } | prefers_first builtin
        { tiled 6 $((2 * lanes)) "parallel C io" && tiled 6 $((2 * lanes)); } | prefers_first builtin
        kiln lookup --fallback analytic matmul.jsonl |
            chief '."registers.pressure" > 0.55 and ."registers.spilled" <= 1 and ."threads.balance" > 0.9'
    done
}

@test "the built-in model uses only relative features, and orders a GPU's candidates as the analytic one" {
    jq -e '.columns as $names | [.trees[] | .. | arrays | $names[.[0]] | split(".")[0]] | unique ==
        ["block", "bound", "loop", "mix", "program", "read", "written"]' "$(kiln --exec-path)/builtin.model"
    kiln task "$EXAMPLES/matmul.kiln" --target cuda:sm_90 | kiln sample -n 30 | kiln postproc >gpu.jsonl
    kiln rank --model builtin gpu.jsonl | jq -c '.learned = .score' | kiln rank --model analytic |
        jq -se 'map(.learned / .score) | length > 20 and max / min < 1.000001'
}

@test "the training workloads are valid, and a seed always gives the same one" {
    for seed in {0..63}; do
        python3 "$ROOT/training/workloads.py" "$seed" >"$seed.kiln"
    done
    kiln task ./[0-9]*.kiln 2>warnings | jq -se 'map(.task.workload.id) | unique | length == 64'
    [ ! -s warnings ]
    python3 "$ROOT/training/workloads.py" 63 | cmp - 63.kiln
}

@test "rank --model orders each task by score, with --top and --unseen" {
    task softmax | with | cat candidates.jsonl - candidates.jsonl >two.jsonl
    kiln rank --model analytic two.jsonl >all.jsonl
    jq -se 'length == 97 and .[96].task.name == "softmax" and
        (.[:96] | map(-.score) | . == sort)' all.jsonl
    head -n 2 all.jsonl >seen.jsonl
    kiln rank --model analytic --top 3 --unseen seen.jsonl two.jsonl |
        cmp - <(sed -n '3,5p;97p' all.jsonl)
}

@test "the seed decides random scores and ties, and the input's order does not" {
    for name in a b c d e f g h; do
        tiled 6 16 "split C k 4 -> ko $name"
    done >>candidates.jsonl
    for model in random analytic builtin model.json; do
        kiln rank --model $model --seed 1 candidates.jsonl >first.jsonl
        tac candidates.jsonl | kiln rank --model $model --seed 1 | cmp - first.jsonl
        run -1 cmp -s first.jsonl <(kiln rank --model $model --seed 2 candidates.jsonl)
    done
}

@test "rank --stages gives shares that add up to the score" {
    task softmax | with >softmax.jsonl
    for model in random analytic model.json; do
        kiln rank --model $model --stages softmax.jsonl >staged.jsonl
        jq -e '(.stage_scores | length > 1) and
            ((.stage_scores | add) - .score | fabs < 1e-9)' staged.jsonl
    done
    kiln rank --model analytic staged.jsonl | jq -e 'has("stage_scores") | not'
    run -2 kiln rank --stages staged.jsonl
}

@test "failed and invalid candidates are never ranked, and features marks the invalid" {
    {
        tiled 6 16 | jq -c '.error = {stage: "run", kind: "runtime", message: ""}'
        tiled 6 16 "unroll C nowhere"
        tiled 1 8
    } >mixed.jsonl
    run -0 --separate-stderr kiln rank --model analytic mixed.jsonl
    [ "${#lines[@]}" = 1 ]
    # shellcheck disable=SC2154
    [[ $stderr == *mixed.jsonl:2*nowhere* ]]
    run -1 kiln rank --model analytic --strict <(sed 1d mixed.jsonl)
    kiln features mixed.jsonl | jq -se 'map(.error.kind) == ["runtime", "invalid-schedule", null]'
}

@test "a trained model finds what the times say, on candidates that it has not seen" {
    tiled 2 24 >new.jsonl
    tiled 4 24 >>new.jsonl
    kiln rank --model analytic --top 1 new.jsonl | jq -e "$ROWS rows == 4"
    kiln rank --model model.json --top 1 new.jsonl | jq -e "$ROWS rows == 2"
}

@test "train reports on held-out records, and gives the same model every time" {
    run -0 --separate-stderr kiln train -o again.json --peak 4 db.jsonl
    [ -z "$output" ]
    [[ $stderr =~ "77 records; on 19 held-out records of 1 task: pack-sum RMSE 0.0"[0-9]+", average peak score@4 1.0000" ]]
    kiln train -o again.json --holdout 0 <db.jsonl
    cmp model.json again.json
}

@test "train --from adds to a model, which the file then holds whole" {
    trees() { jq '.trees | length' "$1"; }
    [ "$(trees model.json)" = $(($(trees "$(kiln --exec-path)/builtin.model") + 30)) ]
    kiln train -o plain.json --from analytic --rounds 2 db.jsonl
    kiln train -o plain.json --from plain.json --rounds 20 db.jsonl
    [ "$(trees plain.json)" = 22 ]
    kiln rank --model plain.json --top 1 db.jsonl | jq -e "$ROWS rows == 2"
    run -1 kiln train -o new.json --from "$FIXTURES/released/model.json" db.jsonl
    [[ $output == *"has format 1"* ]]
    run -1 kiln train -o new.json --from missing.json db.jsonl
    [[ $output == *missing.json* && ! -e new.json ]]
}

@test "train normalises each task by its own best" {
    task matmul -D M=120 -D N=64 -D K=256 >other.jsonl
    jq -c --slurpfile other other.jsonl '.task = $other[0].task | .result.seconds /= 1000' \
        db.jsonl >small.jsonl
    run -0 kiln train -o both.json --holdout 0 db.jsonl small.jsonl
    [[ $output == *"192 records"*"2 tasks"* ]]
    kiln rank --model both.json --top 1 db.jsonl small.jsonl |
        jq -se "$ROWS"' length == 2 and all(rows == 2 and (.score - 1 | fabs) < 0.2)'
}

@test "train takes records of one task id for one task, whatever their weights" {
    jq -c '.task.weight = input_line_number % 2 + 1' db.jsonl >mixed.jsonl
    kiln train -o mixed.json --holdout 0 mixed.jsonl
    cmp mixed.json model.json
}

@test "a later race or failure supersedes a time, and a failure counts as no throughput" {
    jq -c "$ROWS"' select(rows == 2) | .result += {seconds: 9, race: "ab"}' db.jsonl >race.jsonl
    kiln train -o raced.json --holdout 0 db.jsonl race.jsonl
    kiln rank --model raced.json --top 1 db.jsonl | jq -e "$ROWS rows | . == 1 or . == 3"
    jq -c 'del(.result) | .error = {stage: "run", kind: "runtime", message: ""}' race.jsonl |
        cat db.jsonl - | kiln train -o failed.json --holdout 0
    kiln rank --model failed.json db.jsonl | jq -se "$ROWS"' .[-16:] | all(rows == 2 and .score < 0.1)'
}

@test "train --max-records keeps the newest, wherever they stand" {
    jq -c "$ROWS"' .result.at = "202\(9 - rows)-01-01T00:00:00Z"' db.jsonl >dated.jsonl
    kiln train -o newest.json --holdout 0 --max-records 32 dated.jsonl
    jq -c "$ROWS select(rows <= 2)" dated.jsonl | kiln train -o expected.json --holdout 0
    cmp newest.json expected.json
}

@test "train learns from one record, but not from none or from fake times" {
    head -n 1 db.jsonl | kiln train -o one.json
    [ "$(kiln rank --model one.json candidates.jsonl | wc -l)" = 96 ]
    jq -c '.result.kind = "fake"' db.jsonl >fake.jsonl
    run -1 kiln train -o none.json fake.jsonl candidates.jsonl
    [[ $output == *"no record has a measured time"* ]]
    [ ! -e none.json ]
    kiln train -o fake.json --kind fake fake.jsonl
}

@test "train refuses bad options, and to write over its database" {
    run -2 kiln train db.jsonl
    run -2 kiln train -o new.json --holdout 1 db.jsonl
    run -2 kiln train -o ./db.jsonl db.jsonl
    cmp db.jsonl "$BATS_FILE_TMPDIR/db.jsonl"
}

@test "a model of another feature version, a damaged one and any other file are refused" {
    jq '.feature_version = 999' model.json >later.json
    run -1 kiln rank --model later.json candidates.jsonl
    [[ $output == *"later.json has feature version 999"*"train it again" ]]
    for damage in '.trees = []' '.trees[0] = [0, 1, 2]' '.trees[0] = [9999, 1, 2, 3]' '.trees[5] = "leaf"' \
        '.scale = -1' 'del(.scale)' '.scales[] = 0'; do
        jq "$damage" model.json >damaged.json
        run -1 kiln rank --model damaged.json candidates.jsonl
        [[ $output == *"damaged.json is damaged"* ]]
    done
    jq '.trees[0] = 1e300' model.json >huge.json
    kiln rank --model huge.json candidates.jsonl | jq -se 'length == 96 and all(.score > 0)'
    jq '.trees |= .[:100]' "$FIXTURES/released/model.json" >damaged.json
    run -1 kiln rank --model damaged.json candidates.jsonl
    [[ $output == *"damaged.json is damaged"* ]]
    jq '.columns[.trees[0][0]] = "later.feature"' model.json >later.json
    run -1 kiln rank --model later.json candidates.jsonl
    [[ $output == *"later.json uses a feature that this kiln lacks"* ]]
    run -1 kiln rank --model db.jsonl candidates.jsonl
    [[ $output == *"db.jsonl is not a kiln cost model"* ]]
    run -1 kiln rank --model missing.json candidates.jsonl
    [[ $output == *missing.json* ]]
}

@test "train loads XGBoost, and rank does not" {
    LD_DEBUG=files kiln train -o again.json db.jsonl 2>&1 | grep -q libxgboost
    run -1 grep -q libxgboost <(LD_DEBUG=files kiln rank --model model.json db.jsonl 2>&1)
}

@test "a stored model of format 2 gives the scores that it gave" {
    kiln rank --model "$FIXTURES/model-2/model.json" "$FIXTURES/format-1/db.jsonl" |
        jq -se --slurpfile old "$FIXTURES/model-2/scores.jsonl" 'length == ($old | length) and
            all([., $old] | transpose[]; .[0].schedule.id == .[1][0] and (.[0].score - .[1][1] | fabs) < 1e-6)'
}

@test "a model scores the same when base_score is a list, as XGBoost 3 writes it" {
    local old=$FIXTURES/format-1
    jq -c '.trees |= sub("base_score\":\"0E0"; "base_score\":\"[0E0]") |
        .checksum = "2ef346a83e7c7eabbd4b1d36775c8153"' "$old/model.json" >listed.json
    kiln rank --model "$old/model.json" "$old/db.jsonl" >plain.scores
    kiln rank --model listed.json "$old/db.jsonl" | diff - plain.scores
}
