# A Slurm of one node and two CPUs, with its own munge.
load ../helpers
load ../networks
load ../pipelines

daemon() {
    "$@" &>"$BATS_FILE_TMPDIR/$1.log" 3>&- &
    echo $! >>"$BATS_FILE_TMPDIR/daemons"
    disown
}

node_is_idle() {
    [[ $(sinfo -ho %t 2>/dev/null) == idle ]]
}

setup_file() {
    # munge refuses a socket under a folder that others cannot enter. This /run is the tests' own.
    local state=/run/kiln-slurm
    mkdir -m 755 "$state" "$state"/{munge,state,spool}
    export SLURM_CONF=$state/slurm.conf PATH=$PATH:/usr/sbin
    cat >"$SLURM_CONF" <<END
ClusterName=kiln
SlurmctldHost=node(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$state/munge/socket
MailProg=/bin/true
StateSaveLocation=$state/state
SlurmdSpoolDir=$state/spool
SlurmctldPidFile=$state/slurmctld.pid
SlurmdPidFile=$state/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MaxArraySize=2
MessageTimeout=60
NodeName=node NodeAddr=127.0.0.1 CPUs=2
PartitionName=main Nodes=ALL Default=YES State=UP
END
    mungekey -c -k "$state/key"
    daemon munged -F --key-file="$state/key" --socket="$state/munge/socket" \
        --pid-file="$state/munge/pid" --seed-file="$state/munge/seed"
    eventually test -S "$state/munge/socket"
    daemon slurmctld -D -c
    daemon slurmd -D
    eventually node_is_idle
}

teardown_file() {
    xargs kill -KILL <"$BATS_FILE_TMPDIR/daemons"
}

setup() {
    mkdir "$BATS_TEST_TMPDIR/a folder" && cd "$BATS_TEST_TMPDIR/a folder" || return
    write_product
}

teardown() {
    tail -n 20 kiln-slurm/logs/* || true
    scancel --user root
}

# JOB STATE
is_in_state() {
    [[ $(squeue -ho %T --jobs "$1") == "$2" ]]
}

long_is_half_way() {
    has_lines 3 '"name":"long"' kiln-slurm/shards/*.jsonl
}

@test "the array tunes and the merge exports; a job that is requeued half-way resumes from its shard" {
    tiles 16
    printf '%s\n' 'product.kiln --name long' 'product.kiln -D N=24 --name other' >tasks
    local job options=(tasks --template template --search grid --trials 12 -o out --wait)
    start kiln slurm "${options[@]}" --cool-down 0.3 >output
    eventually long_is_half_way
    job=$(head -n 1 output)_0
    scontrol requeue "$job"
    run -1 kiln slurm "${options[@]}"
    [[ $output == *"still using"* ]]
    eventually is_in_state "$job" PENDING
    # Slurm would keep it waiting for two minutes.
    scontrol update JobId="$job" StartTime=now
    finish
    [ "$status" -eq 0 ]
    grep -E 'long .* going on from ([3-9]|1[01]) trials, with --trials [1-9]$' kiln-slurm/logs/tune-*-0.log
    jq -se 'map(select(.result.race | not)) | group_by(.task.name)
        | map(map(.schedule.knobs.t) | sort) == [[range(2; 14)], [range(2; 14)]]' db.jsonl
    jq -se 'all(.task.target.threads == 1)' db.jsonl
    [ "$(grep -cE '^(long|other) .* 12 ' output)" -eq 2 ]
    [ -s out/liblong.so ]
    [ -s out/libother.so ]

    cp db.jsonl before
    kiln slurm "${options[@]}"
    cmp db.jsonl before
}

@test "task records take the node's target, and a task that fails does not cost the others their export" {
    tiles 4
    sed 's/C:/D:/' product.kiln >unsuited.kiln
    # Three tasks, where an array may have two jobs.
    { kiln task product.kiln unsuited.kiln && kiln task product.kiln -D N=8 --name third; } |
        jq -c '.task.target |= {arch, cpu, features: [], threads: 77}' >tasks
    run -1 kiln slurm tasks --template template --search grid --trials 2 --cpus 2 -o out --wait
    grep 'unfinished: unsuited' kiln-slurm/logs/merge-*.log
    [ "$(jq -c .task.target db.jsonl | sort -u)" = "$(kiln run --describe | jq -c '.threads |= ([., 2] | min)')" ]
    [ -s out/libproduct.so ]
    [ -s out/libthird.so ]
}

@test "a network's tasks are tuned by the array, and the merge compiles it" {
    networks write dense model.onnx
    kiln slurm model.onnx --trials 2 -o out --wait
    networks check dense out
    run -1 grep 'no record' kiln-slurm/logs/merge-*.log
}

@test "a bad task or option is refused before anything is submitted" {
    printf '%s\n' product.kiln 'product.kiln -D Q=1' >tasks
    run -1 kiln slurm tasks
    [[ $output == *tasks:2:* ]]
    run -2 kiln slurm tasks --search clever
    run -1 kiln slurm --sbatch=--partition=none <<<product.kiln
    [ ! -e kiln-slurm/jobs ]
}

@test "--cpus holds on a node that the job has to itself" {
    tiles 2
    kiln slurm --template template --trials 1 --cpus 1 --sbatch=--exclusive --wait <<<product.kiln
    jq -se 'map(.task.target.threads) == [1]' db.jsonl
}

@test "a job with a private /tmp takes a lock that the node's other jobs see" {
    tiles 2
    mkdir -p kiln-slurm/shards /run/lock && touch db.jsonl
    echo product.kiln >kiln-slurm/tasks
    # Mounted on itself, /tmp is not the node's mount, and still holds the test's files.
    run -0 env -u KILN_LOCK SLURM_ARRAY_TASK_ID=0 SLURM_ARRAY_TASK_COUNT=1 unshare --mount \
        sh -c 'mount --rbind /tmp /tmp && kiln slurm --job tune --template template --trials 1'
    [[ $output == *"its lock is /run/lock/kiln.lock"* ]]
    [ -e /run/lock/kiln.lock ]
}
