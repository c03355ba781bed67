# For tests of the pipelines that run in the background, are signalled, or must leave nothing behind.
# shellcheck disable=SC2034 # the tests read what is set here

write_product() {
    cat >product.kiln <<'END'
param N = 32
input A: f32[N, N]
input B: f32[N, N]
output C: f32[i < N, j < N] = sum over k < N: A[i, k] * B[k, j]
END
}

# A template of $1 points, each with code of its own.
tiles() {
    printf '%s\n' "knob t = range(2, $(($1 + 1)))" 'split C i t -> io ii' 'reorder C io j k ii' >template
}

# The schedule of each trial in a database; the race repeats some, and is left out.
trials() {
    jq -r 'select(.result.race | not) | .task.id + .schedule.id' "${1:-db.jsonl}"
}

# wrap NAME SCRIPT: `kiln NAME` becomes that script, in which $REAL is the real command.
wrap() {
    mkdir commands
    ln -s "$(kiln --exec-path)"/* commands
    rm "commands/kiln-$1"
    printf '#!/bin/bash\nREAL=%q\n%s\n' "$(kiln --exec-path)/kiln-$1" "$2" >"commands/kiln-$1"
    chmod +x "commands/kiln-$1"
    export KILN_EXEC_PATH=$PWD/commands
}

# Waits for the command to succeed. The limit only keeps a broken test from hanging, and
# PATIENCE sets it.
eventually() {
    local end=$((SECONDS + ${PATIENCE:-120}))
    until "$@"; do
        ((SECONDS < end)) || { echo "never true: $*" && return 1; }
        sleep 0.05
    done
}

# COUNT PATTERN FILE...
has_lines() {
    (($(cat "${@:3}" 2>/dev/null | grep -c -- "$2") >= $1))
}

# Runs a command in a session of its own, with its messages in `log`, and sets `started`.
start() {
    MARK=$BATS_TEST_TMPDIR setsid env --default-signal=INT "$@" 2>log 3>&- &
    started=$!
}

# Sets `status` to that of the command that was started.
finish() {
    status=0
    wait "$started" || status=$?
    cat log
}

# The processes that descend from a command that was started, or from one with MARK=$1.
marked() {
    grep -lzxF "MARK=${1:-$BATS_TEST_TMPDIR}" /proc/[0-9]*/environ 2>/dev/null | cut -d / -f 3
}

nothing_is_left() {
    [[ -z $(marked "$@") && -z $(ls -A "$TMPDIR") ]]
}

# npy FILE NUMBER...: a vector of int32, each below 256.
npy() {
    printf '\x93NUMPY\x01\x00\x76\x00%-117s\n%b' \
        "{'descr': '<i4', 'fortran_order': False, 'shape': ($(($# - 1)),), }" \
        "$(printf '\\x%02x\\x00\\x00\\x00' "${@:2}")" >"$1"
}
