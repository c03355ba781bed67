# What `tune`, `batch` and `slurm` share: the tasks, and the command that measures their candidates.
# shellcheck disable=SC2034,SC2154 # variables are shared with the pipeline

source "${BASH_SOURCE[0]%/*}/messages.bash"
source "${BASH_SOURCE[0]%/*}/workspace.bash"

network='' network_flags=()

describe_measuring_options() {
    dry=() run_flags=()
    borrow_options run run_flags --repeats --min-time --flush-cache --cold-constants --cool-down --emulate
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
    kind=$(kind_of_times "${run_flags[@]}")
    # A call that only exports takes cold times if there are no others.
    [[ $kind != warm || ${trials:-} != 0 ]] || kind=measured
    ((${#dry[@]} == 0)) || kind=fake
    check_run_options "${run_flags[@]}"
    [[ ${#host_flags[@]} == 0 || " ${host_flags[*]} " == *' --hosts '* ]] ||
        usage_error "${host_flags[0]} needs --hosts"
}

# Sets `time_limit`, in milliseconds. An empty limit is none.
set_time_limit() {
    time_limit=''
    [[ -n $1 ]] || return 0
    [[ $1 =~ ^([0-9]{0,9})(\.([0-9]*))?$ && $1 == *[1-9]* ]] || return 1
    local fraction=${BASH_REMATCH[3]}000
    time_limit=$((10#0${BASH_REMATCH[1]} * 1000 + 10#${fraction:0:3}))
    time_limit=$((time_limit > 0 ? time_limit : 1))
}

# ARRAY OPTION: if the option's file is a pipe, puts a copy in its place, to be read again and again.
keep_piped_file() {
    local -n words=$1
    local index file
    for index in "${!words[@]}"; do
        file=${words[index + 1]:-}
        [[ ${words[index]} == "$2" && ($file == - || (-r $file && ! -f $file && ! -d $file)) ]] || continue
        cat -- "$file" >"$work/kept$2"
        words[index + 1]=$work/kept$2
    done
}

# Sets `measurer`. A host that fails stays out, also for the pipelines that this one starts.
choose_measurer() {
    measurer=(kiln run "${dry[@]}" "${run_flags[@]}")
    ((${#host_flags[@]} > 0)) || return 0
    keep_piped_file host_flags --hosts
    export KILN_DROPPED_HOSTS=${KILN_DROPPED_HOSTS:-$work/dropped}
    measurer=(kiln remote "${host_flags[@]}" --dropped "$KILN_DROPPED_HOSTS" "${dry[@]}" "${run_flags[@]}")
}

# Sets `machine`, the target of the hosts, if there are any.
ask_hosts_for_target() {
    ((${#host_flags[@]} > 0)) || return 0
    attend "${measurer[@]}" --describe >"$work/target" || exit 1
    machine=$(<"$work/target")
}

# Makes `task_flags` aim at `machine`, if that is set. If they or the further arguments $1 name a
# CPU, it gives only the number of threads.
aim_at_machine() {
    [[ -n ${machine:-} ]] || return 0
    local named=host pattern=".* --target[ =]+['\"]?([^ '\"]+)"
    [[ ! " ${task_flags[*]} $1" =~ $pattern ]] || named=${BASH_REMATCH[1]}
    [[ $named == cuda* || $named == '{'* ]] || task_flags=(--threads "$(jq .threads <<<"$machine")" "${task_flags[@]}")
    [[ $named != host ]] || task_flags+=(--target "$machine")
}

# Passes on task records with their ids brought up to date, as after an edit with jq. Replaying a
# schedule does that, be it an empty one. Arguments go to `kiln sample`.
refresh_tasks() {
    kiln sample --template <(echo '# no steps') -n 1 "$@"
}

# The first record of each task in the file $1, without what a candidate has.
distinct_tasks() {
    jq -acn 'foreach (inputs | del(.schedule, .score, .artifact, .result, .error)) as $record
        ({}; .[$record.task.id] += 1; select(.[$record.task.id] == 1) | $record)' <"$1"
}

# Appends the records of the files $@, or stdin, to the database. `append` says where it put those
# that the database did not take.
append_records() {
    kiln append --rescue "$KILN_RESCUE" --rescue "$PWD" --rescue "${HOME:-/var/tmp}" -- "$db" "$@" && return
    : >"$work/unsaved"
    return 1
}

open_database() {
    refuse_pipes "$db"
    kiln append -- "$db" </dev/null
}

# As the EXIT trap, it makes a lock that was given up on the pipeline's last word.
close_and_explain() {
    local kept="; what was measured is in $db"
    [[ -s $db && $db != "$work"/* && ! -e $work/unsaved ]] || kept=''
    ! gave_up || say "gave up on $(<"$KILN_WAITS/gave-up")$kept"
    close_workspace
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

# Sets `network` if one of the operands is an ONNX file.
find_network() {
    local operand
    for operand in "${operands[@]}"; do
        [[ ${operand,,} != *.onnx ]] || network=$operand
    done
    [[ -z $network || ${#operands[@]} == 1 ]] || usage_error "name one network, and nothing beside it"
    refuse_pipes "$network"
    [[ -n $network || ${#network_flags[@]} == 0 ]] || usage_error "${network_flags[0]} needs an ONNX file"
}

extract_tasks() {
    kiln extract "${task_flags[@]}" "${network_flags[@]}" -- "$network"
}

# Whether all the tasks in the file $1 are of a network that will find their constants cold.
tasks_are_cold() {
    [[ $(jq -s 'length > 0 and all(.task.cold_constants == true)' "$1") == true ]]
}

# Has such tasks timed so, unless an option says how to time them.
heed_cold_tasks() {
    [[ $kind == warm ]] && tasks_are_cold "$1" || return 0
    kind=cold-constants run_flags+=(--cold-constants) measurer+=(--cold-constants)
}

# Compiles `network` into `out`, with the options $@.
compile_network() {
    kiln compile -o "$out" "${task_flags[@]}" "${network_flags[@]}" "$@" -- "$network"
}
