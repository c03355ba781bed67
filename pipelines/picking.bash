# Drawing, ordering and picking a round's candidates, which end up in $work/proposed.
# awk and grep find a record's fields in the text that kiln's tools write, as jq is slow to start.
# A param, knob or input may have any field's name, so they heed how deep a name lies.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # variables are shared with tuning.bash and the pipeline

largest_draw=2048
longest_memory=600 # records that a model is trained on
grid_position=()

# The size of the database is mixed in, so that a second call does not repeat the first's draws.
next_seed() {
    draws=$((draws + 1))
    draw_seed=$(cksum <<<"$seed $known $draws")
    draw_seed=${draw_seed%% *}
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
    kiln postproc --keep-rejected "${layout[@]}" 2>"$work/summary" | tee "$work/judged" || status=$?
    if ((status > 1)) || [[ $status == 1 && ! -s $work/judged ]]; then
        cat "$work/summary" >&2
        die "kiln postproc failed"
    fi
    note "${titles[turn]}, round $((${rounds[turn]:-0} + 1)): ${1//"$work/"/}"$'\n'"$(<"$work/summary")"
    [[ -s $here/best ]] || having error <"$work/judged" >>"$here/rejected"
}

# Sets `model`, and writes the task's `ranked` records and its scores for the best, `familiar`.
choose_model() {
    train_model
    kiln rank "$here/history" >"$work/ranked"
    head -n 100 "$work/ranked" | kiln rank --model "$model" >"$work/familiar" 2>"$work/complaint"
    note_file "$work/complaint"
}

# Related tasks help until the task has enough records of its own.
train_model() {
    local lessons=("$here/history")
    model=analytic
    (($(wc -l <"$here/history") > 128)) || lessons+=("$here/related")
    [[ -s $here/best || -s ${lessons[1]:-} ]] || return 0
    if kiln train -o "$here/model" --holdout 0 --kind "$kind" --max-records "$longest_memory" \
        "${lessons[@]}" 2>"$work/complaint"; then
        model=$here/model
    elif [[ -z ${warned_of_training:-} ]]; then
        warned_of_training=1
        say "the analytic model stands in, since training failed: $(<"$work/complaint")"
    fi
    note_file "$work/complaint"
}

# Passes on the records that have a field whose name matches $1.
having() {
    local string='"(?:[^"\\]++|\\.)*+"'
    LC_ALL=C grep -a --line-buffered -P '^\s*\{(?:(?!"(?:'"$1"')"\s*:)([^][{}"]++|'"$string"'|[[{](?1)*+[]}]))*+"' ||
        (($? == 1))
}

# The record's own score is the one that only the record's own brace closes.
# shellcheck disable=SC2016 # this is awk
record_functions='
    function sketch() { return match($0, /"template":\["# sketch [^"]*/) ? substr($0, RSTART, RLENGTH) : "" }
    function score(    parts, part, rest, depth) {
        for (part = split($0, parts, /"score":/); part > 1; part--) {
            rest = parts[part]
            gsub(/"([^"\\]|\\.)*("|\\$)/, "", rest)
            depth += gsub(/[}]/, "", rest) - gsub(/[{]/, "", rest)
            if (depth == 1 && parts[part - 1] !~ /\\$/) return parts[part] + 0
        }
        return 0
    }'

# Runs the awk program $1, which puts a number before each record, and sorts by that.
sort_records() {
    LC_ALL=C awk "$record_functions $1" "${@:2}" | LC_ALL=C sort -s -g -k 1,1 | cut -d ' ' -f 2-
}

# Merges the scored records of the file $2 into the file $1. Schedules that score exactly alike are
# often the same code, so each repeat of a score, be it of a measured schedule, is marked down.
merge_by_score() {
    # shellcheck disable=SC2016
    sort_records '{ own = score(); key = sprintf("%.12g", own); repeats = met[key]++ }
        fresh { printf "%.12g %s\n", -own * 0.8 ^ repeats, $0 }' \
        "$work/familiar" fresh=1 "$1" "$2" >"$work/merged"
    mv "$work/merged" "$1"
}

# The first $1 records of the file $2, and then the first of the next three sketches.
leaders() {
    awk -v count="$1" "$record_functions"'
        { first = !met[sketch()]++ } NR <= count || (first && others++ < 3)' "$2"
}

# Reorders the file $1, which is best first, so that each sketch's share of all the task's trials
# tends to the square of its score.
across_sketches() {
    # shellcheck disable=SC2016
    sort_records '!scored { trials[sketch()]++; next }
        FNR == 1 { top = score() }
        { own = score(); merit = top > 0 && own > top / 20 ? own / top : 1 / 20
          print ++trials[sketch()] / merit ^ 2, $0 }' "$here/history" scored=1 "$1"
}

# Proposes the first $1 untried candidates of the file $2, as far as the batch has room.
pick() {
    local room=$((batch - $(lines proposed)))
    ((room > 0 && $1 > 0)) || return 0
    kiln rank "${unseen[@]}" --top $(($1 < room ? $1 : room)) "$2" >"$work/picked"
    tee -a "$here/tried" <"$work/picked" >>"$work/proposed"
}

# Fills the batch with random samples, drawing more and more until the space seems used up.
pick_samples() {
    local draw most
    draw=$((2 * batch)) most=$((largest_draw + 2 * $(wc -l <"$here/history")))
    while (($(lines proposed) < batch)); do
        next_seed
        sample -n "$draw" --seed "$draw_seed" | finish_candidates "sample -n $draw" >"$work/drawn"
        pick "$batch" "$work/drawn"
        if ((draw >= most || $(lines drawn) < draw)) || out_of_time; then
            break
        fi
        draw=$(clamp $((4 * draw)) 1 "$most")
    done
}

# Fills the batch with the next untried points of the space. They are listed in ever longer
# stretches, since each listing starts from the first point.
pick_in_order() {
    local first last
    touch "$here/stretch"
    while pick "$batch" "$here/stretch" && (($(lines proposed) < batch)) && ! out_of_time; do
        first=$((${grid_position[turn]:-0} + 1)) last=$((2 * first + 128))
        # sample ends on the closed pipe.
        { sample --all || true; } | sed -n "$first,${last}p; ${last}q" >"$work/drawn"
        [[ -s $work/drawn ]] || break
        finish_candidates "sample --all, from point $((first - 1))" <"$work/drawn" >"$here/stretch"
        grid_position[turn]=$last
        [[ -s $here/best ]] || (($(wc -l <"$here/rejected") < 8 * largest_draw)) || break
    done
}
