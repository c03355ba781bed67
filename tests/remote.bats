# `kiln remote`, with scripts in place of ssh. tests/cluster/ has real workers.
# shellcheck disable=SC2094,SC2154 # output is watched as it is written; `start` sets `started`
load helpers
load pipelines

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    write_product
    tiles 6
    kiln task product.kiln --threads 1 | kiln sample --template template --all | kiln build >built
    export BUILT=$PWD/built
}

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    mkdir tmp
    export TMPDIR=$PWD/tmp
    # Like ssh, it runs its last argument. Each host has a store of its own, and may have a script.
    cat >connect <<'END'
#!/bin/bash
echo "${*:1:$#-2}" >>logins
host=${*: -3:1}
export KILN_STORE=$PWD/store-$host
echo "Welcome to $host"
[[ ! -e $host.sh ]] || source "./$host.sh"
exec sh -c "${*: -1}"
END
    chmod +x connect
    export PARALLEL_SSH=./connect
}

teardown() {
    marked | xargs -r kill -KILL || true
}

remote() {
    kiln remote --patience 100 "$@"
}

@test "the file of hosts is read as GNU parallel reads it, however it was saved" {
    printf '\xef\xbb\xbf%s\r\n' '# boards' '' '4/me@one' '@fast/2/two:2222, three  # spare' \
        "./connect -i 'my/key' four" 'me@one' | iconv -f UTF-8 -t UTF-16LE >hosts
    [ "$(remote --hosts hosts --describe)" = "$(kiln run --describe)" ]
    [ "$(sort logins)" = "$(printf '%s\n' me@one '-p 2222 two' three '-i my/key four' | sort)" ]
    run -1 remote --hosts /dev/null "$BUILT"
    [[ $output == *"names no host"* ]]
    run -2 remote "$BUILT"
    run -2 remote -S one --repeats 1000 "$BUILT"
}

@test "the target of unlike hosts is what they have in common" {
    echo "kiln run --describe | jq -c '.features = [] | .threads = 1 | .vector_bytes = 16'; exit" >old.sh
    remote -S new,old --describe >target
    kiln task "$BATS_FILE_TMPDIR/product.kiln" --target "$(<target)" |
        jq -e '.task.target | .threads == 1 and .vector_bytes == 16 and (.features | index("avx") | not)'
}

@test "remote passes on what run would, and keeps unknown fields" {
    {
        head -n 1 "$BUILT" | jq -c '.mine = "kept"'
        head -n 1 "$BUILT" | jq -c 'del(.artifact) | .error = {stage: "build", kind: "compile", message: "no"}'
        echo '{"torn'
        head -n 1 "$BUILT" | jq -c '.artifact.id = "abc"'
    } >input
    run -1 --separate-stderr remote -S one input
    [[ $stderr == *input:3:* && $stderr == *"abc is missing"* && $stderr != *"left out"* ]]
    jq -se 'map([.result.login, .mine, .error.kind]) | sort ==
        [[null, null, null], [null, null, "compile"], ["one", "kept", null]]' <<<"$output"
    nothing_is_left
}

@test "each record is written as soon as it is measured, before the input ends" {
    { head -n 1 "$BUILT" && eventually test -s measured && tail -n 1 "$BUILT"; } | remote -S one >measured
    [ "$(jq -s 'map(select(.result)) | length' measured)" -eq 2 ]
}

@test "a host that dies in the middle of a line tears no record, and is not asked again" {
    printf '%s\n' "echo; read -r _; printf '{\"v\":1,\"ta'; echo 'power cut' >&2; exit 255" >frail.sh
    remote -S frail,sound --dropped dropped "$BUILT" >measured 2>log
    remote -S frail,sound --dropped dropped --race --race-time 0.01 "$BUILT" >>measured 2>>log
    jq -se 'length == 12 and all(.result.login == "sound")' measured
    [ "$(<log)" = "kiln remote: frail is left out: power cut" ]
}

@test "a host that shows signs of life and never answers is overtaken" {
    echo 'while echo; do sleep 0.1; done; exit' >stuck.sh
    head -n 2 "$BUILT" | kiln remote -S stuck,sound --patience 3 >measured 2>log
    jq -se 'length == 2 and all(.result.login == "sound")' measured
    grep 'stuck is left out' log
}

@test "what a host cannot run goes to another, and marks no candidate if none can" {
    echo 'export KILN_STORE=/dev/null/store' >full.sh
    run -0 --separate-stderr remote -S full,sound "$BUILT"
    jq -se 'length == 6 and all(.result.login == "sound")' <<<"$output"
    [[ $stderr == "kiln remote: full is left out of task "*KILN_STORE* && $stderr != *$'\n'* ]]
    local foreign=aarch64:neoverse-n1
    [[ $(uname -m) != aarch64 ]] || foreign=x86-64-v3
    kiln task "$BATS_FILE_TMPDIR/product.kiln" --target "$foreign" >task
    head -n 2 "$BUILT" | jq -c --slurpfile other task '.task = $other[0].task' >foreign
    run -1 --separate-stderr remote -S one foreign
    [[ $stderr == *"cannot run code for"* ]]
    jq -se 'length == 2 and all(.result == null and .error == null and .artifact.code == null)' <<<"$output"
}

@test "times are on the baseline's scale and by this machine's clock, whatever the host's speed" {
    head -n 1 "$BUILT" | kiln run | jq -c '.result.seconds = 1000' >baseline
    remote -S one,two --baseline baseline "$BUILT" >measured
    jq -se 'length == 6 and all(.result.seconds > 0.1)' measured
    # shellcheck disable=SC2016
    echo 'sh -c "${*: -1}" | sed -u "s/\"at\":\"..../\"at\":\"1970/"; exit' >timeless.sh
    head -n 1 "$BUILT" | remote -S timeless | jq -e --slurp --slurpfile earlier baseline \
        '.[0].result.at > $earlier[0].result.at'
}

@test "a race that falls to a far slower host stays on the scale of the earlier times" {
    echo 'exit 255' >gone.sh
    jq -c '.result = {kind: "measured", seconds: 1e-12}' "$BUILT" >finalists
    remote -S gone,slow --race --race-time 0.01 finalists | jq -se 'length == 6 and all(.result.seconds < 1e-8)'
    remote -S first --race --race-time 0.01 finalists | jq -se 'length == 6 and all(.result.seconds > 1e-8)'
}

@test "the deadline ends a candidate that is in progress, and is no failure" {
    start kiln remote -S one --patience 100 --cool-down 1000 --deadline $((EPOCHSECONDS + 2)) "$BUILT" >measured
    finish
    [ "$status" -eq 0 ]
    [ ! -s measured ]
    [ ! -s log ]
    nothing_is_left
}

@test "a local tune that is killed outright leaves no process and no folder behind" {
    write_product
    local whom
    for whom in '' -; do
        start kiln tune product.kiln --search random --time 600 --cool-down 1000
        eventually pgrep --session "$started" -x kiln-run
        kill -KILL -- "$whom$started"
        finish
        eventually nothing_is_left
    done
}
