# A search's first trials: for each task the choice that is made with no measuring. All the tasks' are
# drawn and built together, since a round of its own would cost each more than its candidates do.
# shellcheck disable=SC2034,SC2154 # variables are shared with search.bash and the pipeline

# Writes each task's `favourites`, and all of them to `proposed`. If a task gets none, its rounds say why.
choose_favourites() {
    local script=${BASH_SOURCE[0]%/*}/analytic.bash
    local command=("$BASH" "$script" "$batch" "$draw_ms" "${layout[1]:-create}" "${template[@]}")
    if ((task_count == 1)); then
        run_child "${command[@]}" <"$here/task" >"$here/favourites" 2>/dev/null || true
    else
        # shellcheck disable=SC2016 # the job's shell expands these
        PARALLEL_SHELL=$BASH WORK=$work COMMAND=${command[*]@Q} attend \
            parallel --plain --will-cite --jobs "$jobs" \
            'eval "$COMMAND" <"$WORK"/{}/task >"$WORK"/{}/favourites 2>/dev/null || true' ::: "${!ids[@]}"
    fi
    cat "$work"/[0-9]*/favourites >"$work/proposed"
}

# Begins the first round of task $1, with its candidates already in `built`. Fails if none is new.
begin_opening() {
    here=$work/$1
    kiln rank --all --task "${ids[$1]}" "$work/opening" >"$work/built"
    head -n 1 "$work/built" >"$here/untuned"
    [[ $(kiln rank --all --unseen "$here/history" --unseen "$here/older" "$work/built") ]] &&
        plan begin --task "$1" && plan pick "$here/favourites"
}
