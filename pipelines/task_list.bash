# The file of tasks that `batch` and `slurm` take, and the options that they share.
# It holds task records, or on each line the arguments of `kiln task`; or it is an ONNX network.
# shellcheck disable=SC2034,SC2154 # variables are shared with the pipeline

source "${BASH_SOURCE[0]%/*}/options.bash"
source "${BASH_SOURCE[0]%/*}/lists.bash"
source "${BASH_SOURCE[0]%/*}/tasks.bash"

describe_batch_options() {
    time='' trials='' db=db.jsonl out='' search_flags=() task_flags=() host_flags=()
    option number time '--time S' 'seconds for each task, over all calls (60, unless --trials is given)'
    option count trials '--trials N' 'candidates for each task, over all calls'
    option text db '--db F' 'the database (db.jsonl)'
    option text out '-o DIR' "export each task's best kernel, or the network, into DIR"
    borrow_options tune search_flags --seed --search --template --layout --early-stopping \
        --max-errors --jobs
    borrow_options task task_flags --target --threads --key --exact
    borrow_options extract network_flags -D --shape --const --state --precision --input --at --name
    describe_measuring_options
}

check_batch_options() {
    local complaint
    [[ -n $time$trials ]] || time=60
    ((${#operands[@]} <= 1)) || usage_error "name one file of tasks"
    [[ ${#operands[@]} == 1 || ! -t 0 ]] || usage_error "name a file of tasks, or give it on stdin"
    task_file=${operands[0]:--}
    [[ $task_file != *.kiln ]] ||
        usage_error "$task_file is a workload; list it in a file of tasks, or use 'kiln tune'"
    check_measuring_options
    # With no tasks, `tune` checks its options and then asks for some.
    complaint=$(kiln tune "${search_flags[@]}" ${time:+--time "$time"} 2>&1 </dev/null) ||
        [[ $complaint == *'name a workload'* ]] || adopt_usage_error "$complaint"
}

# Writes $task_file to the file $1 as "LINE ENTRY" lines. An entry is a task record, or arguments.
read_task_list() {
    if [[ -n $network ]]; then
        extract_tasks >"$1.records" || exit
        awk '{ print NR, $0 }' "$1.records" >"$1"
    elif copy_text "$task_file" "$1.text" && [[ $(LC_ALL=C awk 'NF { print $1; exit }' <"$1.text") == ['[{']* ]]; then
        ((${#task_flags[@]} == 0)) || usage_error "${task_flags[0]} cannot change task records"
        refresh_tasks --strict <"$1.text" >"$1.records" || die "$task_file has a damaged record"
        distinct_tasks "$1.records" | awk '{ print NR, $0 }' >"$1"
    else
        list_entries "$1.text" >"$1"
    fi
    rm -f "$1".{text,records}
    [[ -s $1 ]] || die "$task_file lists no task"
}

# Prints the task records of the entry $1. Arguments may be quoted, but nothing is expanded.
resolve_entry() {
    if [[ $1 == '{'* ]]; then
        printf '%s\n' "$1"
    else
        local task_flags=("${task_flags[@]}")
        aim_at_machine "$1"
        xargs kiln task "${task_flags[@]}" <<<"$1"
    fi
}

# Prints the task records of the list $1, or says which lines are bad and fails.
resolve_list() {
    local line entry status=0
    while read -r line entry; do
        resolve_entry "$entry" || { say "$task_file:$line: this task cannot be made" && status=1; }
    done <"$1"
    return "$status"
}
