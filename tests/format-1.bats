# The files in fixtures/format-1 and fixtures/released were written by earlier versions of kiln.
# They must never be regenerated.
load helpers

OLD=$FIXTURES/format-1/db.jsonl

ids() {
    jq -r '[.task.id, .task.workload.id, .task.workload.family, .schedule.id] | join(" ")' "$@"
}

@test "a database of format 1 ranks as it did" {
    kiln rank "$OLD" | jq -r '"\(.task.name) \(.schedule.id) \(.result.seconds)"' |
        diff - "$FIXTURES/format-1/ranking.txt"
}

@test "its records keep their ids, templates and knobs when they are replayed" {
    jq -c 'select(.result)' "$OLD" >timed
    jq -c '.task.id = "" | .task.workload += {id: "", family: ""} | .schedule.id = ""' timed |
        kiln postproc --strict >replayed
    diff <(ids timed) <(ids replayed)
    diff <(jq -c .schedule timed) <(jq -c .schedule replayed)
}

@test "its kernels build and pass the check, and its failures stay failures" {
    kiln build "$OLD" >built
    diff <(ids "$OLD") <(ids built)
    diff <(jq .error.kind "$OLD") <(jq .error.kind built)
    [[ $(uname -m) == x86_64 ]] || skip "they are for x86-64"
    kiln run --check-only built >checked
    diff <(jq '.result != null' "$OLD") <(jq '.result.checked == "all"' checked)
}

@test "it answers for tasks made today, and exports" {
    kiln task "$EXAMPLES/dense_any_rows.kiln" -D M=16 -D N=16 -D K=24 --at M=7,1 \
        --target x86-64-v2 --threads 1 --name rows | kiln lookup --db "$OLD" >answer
    [ "$(jq .lookup.line answer)" = 24 ]
    kiln export -o out answer "$OLD"
    for name in rows matmul softmax conv2d dense_int8 dense_any_rows; do
        nm -D "out/lib$name.so" | grep -q " T ${name}_run"
    done
}

@test "a model of format 1 still scores, and puts a slow kernel last" {
    kiln rank --model "$FIXTURES/format-1/model.json" --task matmul "$OLD" >scored
    jq -se 'length > 4 and .[0].score > .[-1].score and .[-1].result.seconds > 3e-5' scored
}

@test "a model that the release trained gives the scores that the release gave" {
    kiln rank --model "$FIXTURES/released/model.json" "$OLD" >scored
    jq -se --slurpfile old "$FIXTURES/released/scores.jsonl" 'length == ($old | length) and
        all([., $old] | transpose[]; .[0].schedule.id == .[1][0] and
            (.[0].score - .[1][1] | fabs) < 1e-6)' scored
}

@test "every record that the release's batch wrote is read, and builds" {
    local db=$FIXTURES/released/db.jsonl
    kiln rank --all --strict "$db" >listed
    diff <(ids "$db" | sort) <(ids listed | sort)
    kiln build --strict "$db" >built
    diff <(ids "$db") <(ids built)
    jq -se 'all(.artifact.id and .error == null)' built
}
