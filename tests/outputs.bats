# Every command that writes a file treats what is already there in the same way.
load helpers

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    echo 'input X: f32[8, 8] output Y: f32[i < 8] = sum over j < 8: X[i, j]' >w.kiln
    kiln task w.kiln | kiln sample -n 6 | kiln postproc | kiln run --dry >db.jsonl
    export DB=$PWD/db.jsonl MODEL=$PWD/model.json
    train "$MODEL"
}

teardown() {
    [ -z "${far:-}" ] || rm -rf "$far"
}

train() {
    kiln train --kind fake --rounds 1 -o "$1" "$DB"
}

page() {
    kiln report --html "$1" </dev/null
}

@test "a new output gets the umask's mode, and an old one keeps its own" {
    umask 027
    train model
    page page
    kiln export -o . "$DB"
    [ "$(stat -c %a model page w.h w.pc w.py libw.a libw.so | xargs)" = "640 640 640 640 640 640 750" ]
    chmod 604 ./*
    train model
    page page
    kiln export -o . "$DB"
    [ "$(stat -c %a ./* | sort -u)" = 604 ]
    [ "$(find . -mindepth 1 | wc -l)" = 7 ]
}

@test "an output keeps its owner and group" {
    touch model
    chown 1234:5678 model || skip "only root can give a file away"
    train model
    [ "$(stat -c %u:%g model)" = 1234:5678 ]
}

@test "links are followed and stay: chains, relative ones and dangling ones" {
    mkdir -p a/b
    ln -s a/b near
    ln -s ../second a/b/first
    ln -s "$PWD/a/real" a/second
    page near/first
    grep -q '</html>' a/real
    chmod 600 a/real
    train near/first
    cmp a/real "$MODEL"
    [ "$(stat -c %A a/b/first a/second a/real | xargs)" = "lrwxrwxrwx lrwxrwxrwx -rw-------" ]
    ln -s loop loop
    run -1 train loop
    [[ $output == *"cannot write loop: Too many levels"* && -L loop ]]
    train "$(printf '%0255d' 0)"
}

@test "export follows links to another file system" {
    far=$(mktemp -d -p /dev/shm) || skip "there is no /dev/shm"
    [ "$(stat -c %d "$far")" != "$(stat -c %d .)" ] || skip "/dev/shm is on the same file system"
    kiln export -o plain "$DB"
    mkdir out
    for file in plain/*; do ln -s "$far/${file#plain/}" out; done
    kiln export -o out "$DB"
    diff -r plain "$far"
    [ -z "$(find out -type f)" ]
}

@test "a FIFO is written to, and stays" {
    mkfifo w.h
    ln -s w.h link
    through() {
        timeout 60 cat w.h >got 3>&- &
        "$@"
        wait $!
        [ -p w.h ]
    }
    through train link
    cmp got "$MODEL"
    through page w.h
    grep -q '</html>' got
    through kiln export -o . "$DB"
    grep -q w_create got
}

@test "a link to an open descriptor writes where the shell has got to" {
    ln -s /proc/self/fd/7 seven
    { echo before >&7 && train seven && echo after >&7; } 7>got
    cmp got <(echo before && cat "$MODEL" && echo after)
}

@test "a write that fails loses nothing and leaves nothing" {
    echo old >page
    limited() (ulimit -f 1 && page page)
    run -1 limited
    [[ $output == *"cannot write page: File too large"* ]]
    echo old | tee libw.so >w.h
    ln -s missing/w.py w.py
    run -1 kiln export -o . "$DB"
    [[ $output == *"cannot write ./w.py"* ]]
    [ "$(cat page libw.so w.h | xargs)" = "old old old" ]
    [ "$(find . -mindepth 1 | wc -l)" = 4 ]
}

@test "a library that a program has open is replaced, not rewritten" {
    echo old >real.so
    ln -s real.so libw.so
    exec 7<libw.so
    kiln export -o . "$DB"
    [ "$(cat <&7)" = old ]
    nm -D real.so | grep -q w_run
}

@test "train does not replace the database on its stdin" {
    cp "$DB" db
    # shellcheck disable=SC2094
    run -2 kiln train --kind fake -o db <db
    cmp db "$DB"
}
