# What `tune`, `batch` and `slurm` share: the tasks, and the command that measures their candidates.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # variables are shared with the pipeline

describe_measuring_options() {
    dry=() run_flags=()
    borrow_options run run_flags --repeats --min-time --flush-cache --cool-down --emulate
    option pass dry --dry 'use fake times, to test a pipeline'
}

describe_host_options() {
    host_flags=()
    option pass host_flags '--hosts FILE' "measure over ssh, on the hosts of GNU parallel's sshlogin FILE"
    option pass host_flags '--runner COMMAND' "'kiln run' on a host (default: kiln-run, on its PATH or in its home)"
    option pass host_flags '--patience S' 'leave a host out once it has been silent for S seconds (default 10)'
}

# Sets `kind`, of the times that the options will give.
check_measuring_options() {
    local complaint
    kind=measured
    [[ " ${run_flags[*]} " != *' --emulate '* ]] || kind=emulated
    ((${#dry[@]} == 0)) || kind=fake
    ((${#run_flags[@]} == 0)) || complaint=$(kiln run "${run_flags[@]}" --deadline 1 2>&1 </dev/null) ||
        usage_error "$(sed 's/^kiln run: //; 1q' <<<"$complaint")"
    [[ ${#host_flags[@]} == 0 || " ${host_flags[*]} " == *' --hosts '* ]] ||
        usage_error "${host_flags[0]} needs --hosts"
}

# Sets `measurer`. A host that fails stays out, also for the pipelines that this one starts.
choose_measurer() {
    local index
    measurer=(kiln run "${dry[@]}" "${run_flags[@]}")
    ((${#host_flags[@]} > 0)) || return 0
    # The hosts are read again and again, which a pipe would not allow.
    for ((index = 0; index < ${#host_flags[@]}; index += 2)); do
        [[ ${host_flags[index]} == --hosts && (-p ${host_flags[index + 1]} || ${host_flags[index + 1]} == -) ]] || continue
        cat -- "${host_flags[index + 1]}" >"$work/hosts"
        host_flags[index + 1]=$work/hosts
    done
    export KILN_DROPPED_HOSTS=${KILN_DROPPED_HOSTS:-$work/dropped}
    measurer=(kiln remote "${host_flags[@]}" --dropped "$KILN_DROPPED_HOSTS" "${dry[@]}" "${run_flags[@]}")
}

# With hosts, the target is theirs, and so are the threads of a CPU that is named.
ask_hosts_for_target() {
    ((${#host_flags[@]} > 0)) || return 0
    local index named=host
    attend "${measurer[@]}" --describe >"$work/target" || exit 1
    for index in "${!task_flags[@]}"; do
        [[ ${task_flags[index]} != --target ]] || named=${task_flags[index + 1]}
    done
    case $named in
    host) task_flags+=(--target "$(<"$work/target")") ;;
    cuda:* | '{'*) ;;
    *) task_flags=(--threads "$(jq .threads "$work/target")" "${task_flags[@]}") ;;
    esac
}

# Passes on task records with their ids brought up to date, as after an edit with jq. Replaying a
# schedule does that, be it an empty one. Options go to `kiln sample`.
refresh_tasks() {
    kiln sample --template <(echo '# no steps') -n 1 "$@"
}

# The first record of each task in the file $1, without what a candidate has.
distinct_tasks() {
    jq -acn 'foreach (inputs | del(.schedule, .score, .artifact, .result, .error)) as $record
        ({}; .[$record.task.id] += 1; select(.[$record.task.id] == 1) | $record)' <"$1"
}

# FOLDER TASKS. What would stop the export is better found before the search.
check_export() {
    local folder=$1 clash
    while [[ ! -e $folder ]]; do
        folder=$(dirname -- "$folder")
    done
    [[ -d $folder && -w $folder ]] || die "cannot export into $1: $folder is not a writable folder"
    clash=$(jq -rs 'map(.task) | group_by(.name)[] | select(unique_by(.workload.id) | length > 1)
        | .[0].name' <"$2")
    [[ -z $clash ]] || die "different workloads are named ${clash%%$'\n'*}: tell them apart with --name"
}
