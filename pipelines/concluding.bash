# The end of a tuning: what each task found, or why it found nothing, and the export.
# shellcheck disable=SC2034,SC2154 # variables are shared with search.bash and the pipeline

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

warn_of_winograd() {
    [[ $(jq 'any(.schedule.steps[]? | strings; test("^\\s*winograd"))' "$here/best") == true ]] || return 0
    say "${titles[turn]}: the winner uses Winograd's method, which assumes finite data, and whose error" \
        "follows the largest value in a tile and not in the window; --exact forbids it"
}

# Fails if a task has no kernel.
report_and_export() {
    local task title
    : >"$work/winners"
    for ((task = 0; task < task_count; task++)); do
        turn=$task title=${titles[task]}
        plan review --task "$task"
        cat "$here/best" >>"$work/winners"
        if [[ -s $here/best ]]; then
            ((task_count > 1)) || say "$title: the best kernel takes $speed"
            [[ -n $network && -n $out ]] || warn_of_winograd
            continue
        elif [[ -e $work/skipped && -s $here/tried && ! -s $here/history ]]; then
            say "$title: no kernel, since no candidate could be measured in the memory at hand"
        elif [[ -s $here/rejected || -s $here/history ]]; then
            say "$title: no kernel, since every candidate failed:"
            explain_failure
        else
            say "$title: no kernel, since no candidate was tried"
        fi
        status=$((status > 0 ? status : 1))
    done
    ((task_count == 1)) || print_table
    plan finish
    [[ -z $telling_time ]] || ((signalled > 0)) ||
        say "the time was too short for a search that means much; that needs about --time $((telling_time + (${time_limit:-0} - ${search_limit:-0}) / 1000))"
    if [[ -n $out && (-n $network || -s $work/winners) ]]; then
        say "checking and exporting"
        if [[ -n $network ]]; then
            compile_network --prefer "$work/winners" --jobs "$jobs"
        else
            kiln export -o "$out" --jobs "$jobs" ${check_time:+--check-time "$check_time"} "$work/winners"
        fi
        : >"$work/exported"
    fi
    return "$status"
}

# With -o alone the database is in the workspace, and a failed export must not cost the search.
keep_database() {
    [[ $db == "$work"/* && -s $work/winners && ! -e $work/exported ]] || return 0
    db=$(mktemp -p "$KILN_RESCUE" kiln-unsaved-XXXXXX.jsonl)
    append_records "$work/db.jsonl"
    say "the export failed, so the records are kept in $db"
}

# Reports each task's best and exports it, which only a second signal cuts short.
conclude() {
    start_shielded report_and_export
    # The pause lets a signal that came to both the process and its group count once.
    ((signalled > 0)) || wait $! || sleep 0.2 || true
    await $! || status=$((status > 0 ? status : signalled > 0 ? signalled : 1))
    trap '' HUP INT TERM
    keep_database
    log_times
    close_log
    return "$status"
}
