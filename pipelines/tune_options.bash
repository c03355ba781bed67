# The options of a tuning pipeline.
# shellcheck disable=SC2034,SC2154 # variables are shared with search.bash and the pipeline

describe_tune_options() {
    describe_command '[WORKLOAD.kiln... | MODEL.onnx]' "Search for each task's fastest kernel, and export it. Without a
workload or a network, tasks are read from stdin. Every trial is appended to the database, from which a later call goes on.
Ctrl-C ends the search, and the best so far is still exported." \
        "kiln $name matmul.kiln -D M=1024 --time 60 --db db.jsonl -o out/"
    option text time '--time S' 'seconds for the whole call (60, unless --trials is given)'
    option count trials '--trials N' 'candidates to try, in all'
    option text seed '--seed S' 'seed of the search (0)'
    option text db '--db F' 'the database (db.jsonl, unless -o is given: then none is kept)'
    option text out '-o DIR' "export each task's best kernel, or the network, into DIR"
    option text search '--search NAME' 'learned (the default), random, or grid: every point in order'
    option pass template '--template F' "search this template, and not kiln's own sketches"
    option pass layout '--layout MODE' 'when constants are laid out: none, run or create (the default)'
    option count early_stopping '--early-stopping N' 'end a task after N trials without a gain'
    option count max_errors '--max-errors N' 'give a task up after N errors in a row (150)'
    option text log '--log F' "append each generation's summary, and how the time was spent, to F"
    option count jobs '--jobs N' 'compile N candidates at a time (one for each core)'
    borrow_options task task_flags -D --target --threads --key --input --at --name --weight --exact
    borrow_options extract network_flags --shape --const --state --precision
    describe_host_options
    describe_measuring_options
}

parse_arguments() {
    local time=''
    trials='' seed=0 db='' out='' template=() task_flags=()
    search=learned layout=() early_stopping=0 max_errors=150 log=/dev/null jobs=0
    describe_tune_options
    parse_options "$@"
    workloads=("${operands[@]}")
    find_network
    # Of an option given twice, the last counts.
    template=("${template[@]: -2}") layout=("${layout[@]: -2}")
    ((jobs > 0)) || jobs=$(env -u OMP_NUM_THREADS -u OMP_THREAD_LIMIT nproc)
    [[ $seed =~ ^[0-9]+$ ]] || usage_error "--seed needs a whole number, 0 or more, not '$seed'"
    ((${#trials} <= 15)) || usage_error "--trials needs a number of at most 15 digits"
    declare -F "propose_$search" >/dev/null ||
        usage_error "--search is one of $(compgen -A function propose_ | cut -d _ -f 2- | xargs), not '$search'"
    [[ ${layout[1]:-run} =~ ^(none|run|create)$ ]] || usage_error "--layout is none, run or create"
    check_measuring_options
    [[ -n $time$trials ]] || time=60
    [[ -n $db$out ]] || db=db.jsonl
    set_time_limit "$time" || usage_error "--time needs a number of seconds above 0, not '$time'"
    if ((${#workloads[@]} == 0)); then
        [[ ! -t 0 ]] || usage_error "name a workload, or give tasks on stdin"
        ((${#task_flags[@]} == 0)) || usage_error "${task_flags[0]} needs a workload to apply to"
    fi
}
