# The end of a tuning: what each task found, or why it found nothing, and the export.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # variables are shared with tuning.bash and the pipeline

# Counts the failures by cause, with one message of each.
explain_failure() {
    cat "$here/rejected" "$here/history" | jq -rn '[inputs | .error // empty]
        | group_by([.kind, (select(.kind == "rejected") | .message | split(":")[0])])
        | sort_by(-length)[] | "  \(length) \(.[0].kind) at \(.[0].stage), such as: \(.[0].message)"' >&2
}

print_table() {
    local task files=() flags=(--max-errors 0)
    for task in "${!ids[@]}"; do
        files+=("$work/$task"/{rejected,history,task})
        [[ ! -e $work/$task/done ]] || flags+=(--done "${ids[task]}")
    done
    kiln report "${flags[@]}" "${files[@]}" >&2 || true
}

# Reports each task's best and exports it. Fails if a task has no kernel.
conclude() {
    local task title
    : >"$work/winners"
    for ((task = 0; task < task_count; task++)); do
        turn=$task here=$work/$task title=${titles[task]}
        update_best
        cat "$here/best" >>"$work/winners"
        if [[ -s $here/best ]]; then
            ((task_count > 1)) || say "$title: the best kernel takes ${speeds[task]}"
            continue
        elif [[ -s $here/rejected || -s $here/history ]]; then
            say "$title: no kernel, since every candidate failed:"
            explain_failure
        else
            say "$title: no kernel, since no candidate was tried"
        fi
        status=$((status > 0 ? status : 1))
    done
    ((task_count == 1)) || print_table
    if [[ -n $out && -s $work/winners ]]; then
        kiln export -o "$out" "$work/winners"
    fi
    log_times
    return "$status"
}
