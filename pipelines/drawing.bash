# The stages that draw a round's candidates and train its model, with their messages sent to the log.
# shellcheck disable=SC2034,SC2154 # variables are shared with search.bash and the pipeline

largest_draw=2048
longest_memory=600 # records that a model is trained on
enough_records=128 # records of its own, after which a task does without its relatives
grid_position=()

# The size of the database is mixed in, so that a second call does not repeat the first's draws.
next_seed() {
    draws=$((draws + 1))
    draw_seed=$(cksum <<<"$seed $known $draws")
    draw_seed=${draw_seed%% *}
}

has_time_to_search() {
    [[ -z $search_until ]] || (($(now) < ${search_until/./}))
}

# `kiln sample` for the task in $here. A template that does not suit it fails this task alone.
sample() {
    local status=0
    kiln sample "${template[@]}" "${layout[@]}" "$@" "$here/task" 2>"$work/complaint" || status=$?
    note_file "$work/complaint"
    ((status <= 1)) || return "$status"
    if [[ $status == 1 && -s $work/complaint && ! -s $here/rejected ]]; then
        jq -c --rawfile message "$work/complaint" '.error = {stage: "sample",
            kind: "invalid-schedule", message: ($message | rtrimstr("\n"))}' "$here/task" >>"$here/rejected"
    fi
}

# `kiln postproc` as a filter. Its summary is logged under the heading $1, and its reasons are kept
# for the day that nothing gets through.
finish_candidates() {
    local status=0
    kiln postproc --keep-rejected "${layout[@]}" ${search_until:+--deadline "$search_until"} 2>"$work/summary" |
        tee "$work/judged" || status=$?
    # What came too late is read all the same, or its writer would die of SIGPIPE.
    [[ -z $search_until ]] || cat >/dev/null
    if ((status > 1)) || [[ $status == 1 && ! -s $work/judged ]]; then
        cat "$work/summary" >&2
        die "kiln postproc failed"
    fi
    note "${titles[turn]}, round $round: ${1//"$work/"/}"$'\n'"$(<"$work/summary")"
    [[ -s $here/best ]] || kiln pool --having error "$work/judged" >>"$here/rejected"
}

# Sets `model`, and writes the task's `ranked` records and its scores for the best, `familiar`.
choose_model() {
    train_model
    kiln rank --top "$longest_memory" "$here/history" >"$work/ranked"
    head -n 100 "$work/ranked" | kiln rank --model "$model" >"$work/familiar" 2>"$work/complaint"
    note_file "$work/complaint"
}

# Related tasks help until the task has enough records of its own.
train_model() {
    local sources=("$here/history")
    model=builtin
    (($(wc -l <"$here/history") > enough_records)) || sources+=("$here/related")
    [[ -s $here/best || -s ${sources[1]:-} ]] || return 0
    if kiln train -o "$here/model" --holdout 0 --kind "$kind" --max-records "$longest_memory" \
        "${sources[@]}" 2>"$work/complaint"; then
        model=$here/model
    elif [[ -z ${warned_of_training:-} ]]; then
        warned_of_training=1
        say "the built-in model stands in, since training failed: $(<"$work/complaint")"
    fi
    note_file "$work/complaint"
}

# Fills the batch with random samples, drawing more and more until the space seems used up.
pick_samples() {
    ((proposed < batch)) || return 0
    local draw most
    draw=$((2 * batch)) most=$((largest_draw + 2 * $(wc -l <"$here/history")))
    while ((proposed < batch)); do
        next_seed
        sample -n "$draw" --seed "$draw_seed" | finish_candidates "sample -n $draw" >"$work/drawn"
        plan pick "$work/drawn"
        ((!late && draw < most && $(lines drawn) >= draw)) || break
        draw=$((4 * draw < most ? 4 * draw : most))
    done
}

# Fills the batch with the next untried points of the space. They are listed in ever longer
# stretches, since each listing starts from the first point.
pick_in_order() {
    local first last
    touch "$here/stretch"
    while plan pick "$here/stretch" && ((proposed < batch && !late)); do
        first=$((${grid_position[turn]:-0} + 1)) last=$((2 * first + 128))
        # sample ends on the closed pipe.
        { sample --all || true; } | sed -n "$first,${last}p; ${last}q" >"$work/drawn"
        [[ -s $work/drawn ]] || break
        search_until='' finish_candidates "sample --all, from point $((first - 1))" <"$work/drawn" >"$here/stretch"
        grid_position[turn]=$last
        [[ -s $here/best ]] || (($(wc -l <"$here/rejected") < 8 * largest_draw)) || break
    done
}
