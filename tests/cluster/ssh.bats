# Each worker is an sshd in namespaces of its own, whose PATH has only sh and `make runner`'s program.
# shellcheck disable=SC2030,SC2031,SC2154 # `setup` sets `port`, and `start` sets `started`
load ../helpers
load ../pipelines

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    mkdir bin
    cp "$KILN_BUILD/libexec/kiln/$(uname -m)/kiln-run" bin
    ln -s /bin/sh bin
    ssh-keygen -q -t ed25519 -N '' -f host_key
    ssh-keygen -q -t ed25519 -N '' -f user_key
    echo "* $(<host_key.pub)" >known_hosts
    cat >ssh_config <<END
IdentityFile $PWD/user_key
IdentitiesOnly yes
IdentityAgent none
UserKnownHostsFile $PWD/known_hosts
GlobalKnownHostsFile /dev/null
UpdateHostKeys no
KexAlgorithms curve25519-sha256
END
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir tmp
    export TMPDIR=$PWD/tmp PARALLEL_SSH="ssh -F $BATS_FILE_TMPDIR/ssh_config"
    declare -gA machines=()
    port=$((2000 + 10 * BATS_TEST_NUMBER))
    write_product
}

teardown() {
    kill -KILL "${machines[@]}" 2>/dev/null || true
    marked | xargs -r kill -KILL || true
}

# worker NAME [COMMAND...]: starts one, under the command if there is one, and adds it to `hosts`.
worker() {
    mkdir "$1"
    port=$((port + 1))
    cat >"$1/sshd_config" <<END
ListenAddress 127.0.0.1:$port
HostKey $BATS_FILE_TMPDIR/host_key
AuthorizedKeysFile $BATS_FILE_TMPDIR/user_key.pub
StrictModes no
UsePAM no
PermitUserRC no
PidFile none
SetEnv PATH=$BATS_FILE_TMPDIR/bin HOME=$PWD/$1 KILN_LOCK=$PWD/$1/lock MARK=$PWD/$1
END
    # shellcheck disable=SC2016
    "${@:2}" unshare --uts --pid --fork --kill-child \
        sh -c 'hostname "$0"; /usr/sbin/sshd -D -e -f "$0/sshd_config"; exit' "$1" &>"$1/log" 3>&- &
    machines[$1]=$!
    disown
    eventually grep -q listening "$1/log"
    echo "4/$PARALLEL_SSH -p $port 127.0.0.1" >>hosts
}

# A port that takes connections and says nothing.
silent_host() {
    port=$((port + 1))
    python3 -c 'import signal, socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("listening", flush=True)
signal.pause()' "$port" >silent 3>&- &
    machines[silent]=$!
    disown
    eventually grep -q listening silent
    echo "127.0.0.1:$port" >>hosts
}

candidates() {
    tiles "$1"
    kiln task product.kiln --threads 1 | kiln sample --template template --all | kiln build >built
}

is_idle() {
    [[ -z $(marked "$PWD/$1") ]]
}

is_busy() {
    ! is_idle "$1"
}

@test "two workers, one killed half-way: the tuning finishes, and no candidate is lost or recorded twice" {
    worker first
    worker second
    tiles 20
    start kiln tune product.kiln --hosts hosts --template template --search grid --trials 20 \
        --cool-down 0.1 --patience 100 --db db.jsonl -o out
    eventually has_lines 4 '"host":"first"' db.jsonl
    eventually is_busy first
    kill -KILL "${machines[first]}"
    finish
    [ "$status" -eq 0 ]
    jq -se 'map(select(.result.race | not).schedule.knobs.t) | sort == [range(2; 22)]' db.jsonl
    jq -se 'all(.result.checked == "all" and (.artifact | has("code") | not))' db.jsonl
    jq -se 'map(select(.result.race).result) | length > 1 and (map([.host, .race]) | unique | length) == 1
        and .[0].host == "second"' db.jsonl
    [ "$(grep -c 'left out' log)" -eq 1 ]
    [ -s out/libproduct.so ]
    nothing_is_left
    eventually is_idle second
}

@test "a worker that freezes with a candidate in hand loses it to the other, and none is blamed" {
    worker steady
    worker frozen
    candidates 16
    start kiln remote --hosts hosts --cool-down 0.3 --patience 10 built >measured
    eventually has_lines 1 '"host":"frozen"' measured
    marked "$PWD/frozen" | xargs kill -STOP || true
    finish
    [ "$status" -eq 0 ]
    [ "$(jq -r 'select(.result).schedule.id' measured | sort)" = "$(jq -r .schedule.id built | sort)" ]
    [ "$(grep -c . log)" -eq 1 ]
    grep "$port.*silent for 10 s" log
    nothing_is_left
}

@test "closed and silent ports are reported once, and the target is asked of the host that answers" {
    echo "127.0.0.1:$((++port))  # nothing listens" >hosts
    silent_host
    worker small taskset -c "$(taskset -cp $$ | grep -oP ': \K[0-9]+')"
    run -0 kiln tune product.kiln --hosts hosts --search random --trials 6 --patience 10
    [ "$(grep -c 'left out: .*Connection refused' <<<"$output")" -eq 1 ]
    [ "$(grep -c 'left out: it has been silent' <<<"$output")" -eq 1 ]
    [ "$(grep -c 'left out' <<<"$output")" -eq 2 ]
    jq -se 'all(.task.target.threads == 1 and .result.host == "small")' db.jsonl
    [ "$(trials | wc -l)" -eq 6 ]
}

@test "when the last worker dies, what was measured is kept and exported, and no candidate is blamed" {
    worker only
    start kiln tune product.kiln --hosts hosts --search random --time 600 --patience 100 --db db.jsonl -o out
    eventually has_lines 2 result db.jsonl
    kill -KILL "${machines[only]}"
    finish
    [ "$status" -eq 1 ]
    grep 'no host is left' log
    jq -se 'all(.result or .error.stage == "build")' db.jsonl
    [ -s out/libproduct.so ]
}

@test "named inputs travel with the candidates, through kiln remote and through plain ssh" {
    worker first
    worker second
    printf '%s\n' 'input at: i32[4]' 'input X: f32[9]' 'output Y: f32[i < 4] = X[at[i]]' >gather.kiln
    npy at.npy 8 0 3 3
    kiln task gather.kiln --input at=at.npy | kiln sample -n 3 | kiln postproc >drawn
    rm at.npy
    kiln build drawn | kiln remote -S "127.0.0.1:$port" --patience 100 --strict >measured
    jq -se 'length > 0 and all(.result.host == "second" and (.artifact | has("inputs") | not))' measured
    kiln build --embed drawn | tail -n 1 | $PARALLEL_SSH -p $((port - 1)) 127.0.0.1 kiln-run |
        jq -e '.result.host == "first"'
}

@test "after Ctrl-C, SIGTERM or SIGKILL, no process is left here or there, even in a long candidate" {
    worker first
    worker second
    local signal whom
    while read -r signal whom; do
        start kiln tune product.kiln --hosts hosts --search random --time 600 --cool-down 1000 \
            --patience 100 </dev/null
        eventually pgrep -f 'kiln-run --serve --cool-down 1000'
        eventually is_busy first
        kill -s "$signal" -- "$whom$started"
        finish
        [ "$status" -eq $((128 + $(kill -l "$signal"))) ]
        eventually nothing_is_left
        eventually is_idle first
        eventually is_idle second
        run -1 grep 'left out' log
        [ ! -s db.jsonl ]
    done <<<$'INT -\nTERM\nKILL\nKILL -'
}
