# Reading the database, once: each task's own records, and those of the tasks most like it.
# shellcheck disable=SC2034,SC2154 # variables are shared with search.bash and the pipeline

most_relatives=3
seeded_rounds=4
most_imported=8

# For each task, a line with the ids of the nearest other tasks of its family that have a time.
find_relatives() {
    jq -r --slurpfile table "$work/table" --argjson most "$most_relatives" '
        def size: if type == "number" then fabs + 1 | log else 0 end;
        .task as $task | $table[0].tasks
        | map(select(.family == $task.workload.family and .id != $task.id and .seconds))
        | map(select(.id | test("\\A[0-9a-f]+\\z")))
        | sort_by(([.params as $theirs | $task.params // {} | to_entries[]
                    | (.value | size) - ($theirs[.key]? // 0 | size) | fabs] | add // 0)
                  + (if .target == $task.target then 0 else 1 end))
        | .[:$most] | map(.id) | join(" ")' "$work/tasks"
}

# Writes `related` and `imported`, and sets `relatives`. A record of another kind, such as a fake time,
# is not a trial.
read_database() {
    local others=() importer
    relatives=()
    touch "$work/related"
    open_database
    kiln rank --top "$most_imported" --kind imported "${families[@]/#/--workload=}" \
        -- "$work/given" "$db" >"$work/imported" 2>/dev/null &
    importer=$!
    : >"$work/table"
    # A file with nothing readable is a database only if it holds the start of a record.
    [[ ! -s $db ]] || kiln report --json --kind "$kind" "${families[@]/#/--family=}" -- "$db" >"$work/table" ||
        [[ $(head -c 1 -- "$db") == '{' ]] || die "$db is not a database, so it is left alone"
    wait "$importer" || true
    [[ $search != learned || ! -s $work/table ]] || mapfile -t relatives < <(find_relatives)
    read -ra others <<<"${relatives[*]}"
    # report has warned of the damaged lines.
    ((${#others[@]} == 0)) ||
        kiln rank --top 1000 --kind "$kind" "${others[@]/#/--task=}" -- "$db" >"$work/related" 2>/dev/null || true
}

# Gives the task in $here its `examples`, the best of each relative, and `related`, which has the
# best and a spread of the slower ones to train on.
adopt_relatives() {
    local id count=6
    touch "$here"/{examples,related}
    for id in ${relatives[turn]:-}; do
        kiln rank --all --task "$id" "$work/related" >"$work/relative"
        kiln pool --leaders "$count" "$work/relative" >>"$here/examples"
        sed -n "1,24{p;d}; 0~$(($(lines relative) / 64 + 1))p" "$work/relative" >>"$here/related"
        count=2
    done
}

# Proposes up to $1 of the schedules that suit related tasks, those of this call included.
pick_transferred() {
    ((round <= seeded_rounds)) || return 0
    local task files=("$here/examples")
    for task in "${!ids[@]}"; do
        [[ $task == "$turn" || ${families[task]} != "${families[turn]}" ]] || files+=("$work/$task/best")
    done
    cat "${files[@]}" >"$work/examples"
    [[ -s $work/examples ]] || return 0
    sample --like "$work/examples" | finish_candidates "sample --like" >"$work/drawn"
    plan pick --top "$1" "$work/drawn"
}

# Proposes the workload's schedules that were fastest in TVM's logs, until each has a time from this
# machine. Those imported for another CPU or thread count come after the task's own.
pick_imported() {
    [[ -s $work/imported ]] && ((round <= seeded_rounds)) || return 0
    jq -sc --slurpfile own "$here/task" --arg layout "${layout[1]:-}" --argjson most "$most_imported" '
        def work: [.workload.id, .target.arch == "cuda"];
        $own[0].task as $task | map(select(.task | work == ($task | work)))
        | sort_by(.task.id != $task.id)[:$most][] | .task = $task
        | .schedule.steps[] |= if $layout == "" then . else
            sub("^(?<start>rewrite_layout [^ ]+) .*"; "\(.start) \($layout)") end' \
        "$work/imported" | finish_candidates "imported" >"$work/drawn"
    plan pick "$work/drawn"
}
