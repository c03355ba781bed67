load helpers

# record TASK SCHEDULE SECONDS [MORE OF THE RESULT]
record() {
    printf '{"v":1,"task":{"id":"%s"},"schedule":{"id":"%s"},"result":{"kind":"measured","seconds":%s%s}}\n' \
        "$1" "$2" "$3" "${4:+,$4}"
}

failed() {
    printf '{"v":1,"task":{"id":"%s"},"schedule":{"id":"%s"},"error":{"kind":"wrong-answer"}}\n' "$1" "$2"
}

# many PREFIX COUNT: each record is the only one of its task, so none may ever be removed.
many() {
    jq -nc --arg prefix "$1" "range($2)"' | {task: {id: "\($prefix)\(.)", note: ("x" * 5000)},
        schedule: {id: "s"}, result: {kind: "measured", seconds: 1}}'
}

schedules() {
    jq -r .schedule.id "$@" | paste -sd' '
}

@test "compaction keeps each task's best, in their order, and says what it removed" {
    { record t a 3 && record u b 1 && record t c 1 && record t d 2 && record t e 0.5 && failed t e; } >db
    cp db two
    run -0 kiln rank --compact db
    [ "$output" = "kiln rank: db: kept 2 best, 0 untimed or unselected, 0 unreadable; removed 3 slower or superseded, 1 failed" ]
    [ "$(schedules db)" = "b c" ]
    kiln rank --compact --top 2 two
    [ "$(schedules two)" = "b c d" ]
    : >empty
    kiln rank --compact empty
    [ "$(ls -A)" = $'db\nempty\ntwo' ]
}

@test "compaction keeps, byte for byte, all that it cannot judge" {
    {
        record t best 1
        record t imported 5 | sed s/measured/imported/
        record t fake 5 | sed s/measured/fake/
        record t future 5 | sed s/measured/simulated/
        record t later 6 | sed s/measured/estimated/
        record t newer 9 | sed 's/"v":1/"v":2/'
        echo '{"task": {"id": "t"}, "schedule": {"id": "untimed"}, "note": "é"}'
        printf '{"no":"task"}\n# a note\n{"v":1,"ta\xff\n'
        record unselected a 1 && record unselected b 2 && failed unselected c
    } >kept
    { record t slow 2 && cat kept && record t fake2 6 | sed s/measured/fake/; } >db
    kiln rank --compact --task t db
    cmp db kept
    record t slow 2 | tee -a kept >>db
    run -1 kiln rank --compact --strict db
    cmp db kept
    { printf '{"v":1,"ta' && record t best 1; } >glued
    kiln rank --compact glued
    cmp glued <(echo '{"v":1,"ta' && record t best 1)
}

@test "compaction never changes the best K, whatever the races and failures" {
    awk 'BEGIN {
        srand(1)
        for (i = 0; i < 6000; i++) {
            printf "{\"task\":{\"id\":\"t%03d\"},\"schedule\":{\"id\":\"s%d\"},", i / 15, rand() * 8
            race = rand() < 0.5 ? sprintf(",\"race\":\"r%d\"", i / 5) : ""
            if (rand() < 0.05) print "\"error\":{\"kind\":\"runtime\"}}"
            else printf "\"result\":{\"kind\":\"measured\",\"seconds\":%f%s}}\n", 1 + 2 * rand(), race
        }
    }' >whole
    for top in 1 2 3 5; do
        cp whole db
        kiln rank --compact --top $top db
        cmp <(kiln rank --top $top whole) <(kiln rank --top $top db)
        # The winners of a task's three races may have to stay too.
        [ "$(wc -l <db)" -le $((400 * (top == 1 ? 1 : top + 3))) ]
    done
}

@test "compaction keeps links, modes and UTF-16, and puts an array on lines" {
    { record t a 2 && record t é 1; } >plain
    mkdir "far away"
    jq -s . plain >"far away/db"
    chmod 640 "far away/db"
    ln -s "far away/db" link
    kiln rank --compact link
    [ -L link ]
    [ "$(stat -c %a "far away/db")" = 640 ]
    cmp link <(kiln rank --top 1 plain)
    iconv -f UTF-8 -t UTF-16 plain >wide
    kiln rank --compact wide
    iconv -f UTF-16 -t UTF-8 wide | cmp - link
    echo "déjà" | cat plain - | iconv -f UTF-8 -t UTF-16 | tee before >wide
    run -1 kiln rank --compact wide
    cmp wide before
}

@test "compaction refuses what is no database, and options that make no sense" {
    cp "$EXAMPLES/matmul.kiln" workload
    run -1 kiln rank --compact workload
    cmp workload "$EXAMPLES/matmul.kiln"
    run -1 kiln rank --compact missing
    run -1 kiln rank --compact /dev/null
    run -2 kiln rank --compact
    run -2 kiln rank --compact --top 0 workload
    run -2 kiln rank --compact --model analytic workload
    [ "$(ls -A)" = workload ]
}

@test "a full disk leaves the database as it was" {
    many t 20 | tee before >db
    run -1 bash -c 'ulimit -f 50; kiln rank --compact db'
    [[ $output == *"left as it was: File too large"* ]]
    cmp db before
    [ "$(ls -A)" = $'before\ndb' ]
}

@test "kill -9 leaves the database whole, and the next compaction tidies up" {
    { record t a 2 && record t b 1 && yes damaged | head -n 50; } | tee before >db
    # The warnings block on a full pipe, which holds the compaction half way.
    mkfifo warnings
    exec 7<>warnings
    dd if=/dev/zero of=warnings oflag=nonblock bs=512 2>/dev/null || true
    kiln rank --compact db 2>warnings 3>&- &
    until [ -e .db.new ]; do sleep 0.01; done
    kill -9 $!
    wait $! || true
    cmp db before
    kiln rank --compact db
    cmp db <(tail -n +2 before)
    [ ! -e .db.new ]
}

# nfs TRAITS COMMAND...: runs it as if on a file system with those traits of fixtures/nfs.c.
nfs() {
    NFS=$1 LD_PRELOAD=$PWD/nfs.so ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 "${@:2}"
}

build_nfs() {
    cc -shared -fPIC "$FIXTURES/nfs.c" -o nfs.so
}

@test "compaction works on NFS, however it is mounted, and says what it cannot see" {
    build_nfs
    for traits in "write-locks no-leases named" write-locks no-leases "read-only-refused named"; do
        { record t a 2 && record t b 1; } >db
        run -0 nfs "$traits" kiln rank --compact db
        [[ $output == *"cannot see here"* ]]
        [ "$(schedules db)" = b ]
    done
    record t a 2 >>db
    run -1 nfs "no-locks no-leases named" kiln rank --compact db
    [[ $output == *"left as it was: its file system has no locks"* ]]
    [ "$(schedules db)" = "b a" ]
}

@test "on NFS, append loses nothing to compactions" {
    build_nfs
    local traits="write-locks no-leases named two-steps"
    : >db
    many first 25 >a
    while read -r line; do echo "$line" && sleep 0.03; done <a | nfs "$traits" kiln append db 3>&- &
    nfs "$traits" kiln rank --compact db
    while kill -0 $! 2>/dev/null; do nfs "$traits" kiln rank --compact db; done
    wait $!
    cmp db a
}

@test "on NFS, append finds the file that another machine's compaction left" {
    build_nfs
    record t old 1 >db.remembered
    record t a 1 >db
    record t b 1 | nfs "write-locks stale" kiln append db
    [ "$(schedules db)" = "a b" ]
}

@test "writers lose nothing to compactions, whether they lock or not" {
    local writers=() compactions=0
    : >db
    many first 40 >a && many second 40 >b && many third 40 >c
    slowly() { while read -r line; do echo "$line" && sleep 0.01; done <"$1"; }
    slowly a | kiln append db 3>&- &
    writers+=($!)
    slowly b | kiln append db 3>&- &
    writers+=($!)
    slowly c | while read -r line; do kiln rank --all <<<"$line" >>db && sleep 0.01; done 3>&- &
    writers+=($!)
    while kill -0 "${writers[@]}" 2>/dev/null || ((compactions == 0)); do
        if kiln rank --compact db; then compactions=$((compactions + 1)); fi
    done
    wait "${writers[@]}"
    cmp <(sort db) <(sort a b c)
}

@test "a database that >> holds open is left alone" {
    { record t a 2 && record t b 1; } >db
    exec 7>>db
    run kiln rank --compact db 7>&-
    [[ $output != *"cannot see here"* ]] || skip "this file system has no leases"
    [ "$status" = 1 ]
    [[ $output == *"another process has it open for writing"* ]]
    record t c 0.5 >&7
    [ "$(schedules db)" = "a b c" ]
}

@test "a reader is not disturbed by a compaction" {
    many t 400 >db
    record t399 better 0.5 >>db
    mkfifo gate
    kiln rank db gate >ranked 3>&- &
    exec 7>gate
    kiln rank --compact db 7>&-
    exec 7>&-
    wait $!
    [ "$(wc -l <ranked)" = 401 ]
}

@test "append saves elsewhere the records that a full disk would not take" {
    many t 8 >all
    run -1 bash -c 'ulimit -f 25; cat all | TMPDIR=. kiln append db'
    [[ $output == *"cannot append to db: File too large; the "*" records that it did not take are in ./kiln-unsaved-"* ]]
    kiln append db kiln-unsaved-*
    # What the writer had yet to send is not append's to save.
    kiln rank db >out
    local saved
    saved=$(wc -l <out)
    [ "$saved" -gt 5 ]
    head -n "$saved" all | cmp - out
    # shellcheck disable=SC2016
    run -1 bash -c 'yes "$(head -n 1 all)" | TMPDIR=. kiln append /dev/full'
    [[ $output == *"No space left"* ]]
}

@test "append keeps the records that it saved elsewhere, even if closing their file fails" {
    cc -shared -fPIC -x c -o failing.so - <<'END'
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
int close(int descriptor)
{
    char link[64], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    int fails = readlink(link, path, sizeof path - 1) > 0 && strstr(path, "kiln-unsaved-");
    int result = (int)syscall(SYS_close, descriptor);
    return fails ? (errno = EIO, -1) : result;
}
END
    many t 2 >all
    LD_PRELOAD=$PWD/failing.so ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 \
        run -1 kiln append --rescue . missing/db all
    [[ $output == *"are in ./kiln-unsaved-"*", which may not have been written in full"* ]]
    [ "$(cat kiln-unsaved-* | wc -l)" -eq 2 ]
}

@test "writers that are killed cost no record of the others" {
    many lost 50 >doomed
    many safe 10 >kept
    for round in 1 2 3 4 5 6; do
        yes "$(head -n 20 doomed)" | kiln append db 3>&- &
        sed "s/safe/safe$round-/" kept | kiln append db
        kill -9 $!
        wait $! || true
        head -c $((round * 700)) doomed >>db
    done
    [ "$(kiln rank --task safe db 2>/dev/null | wc -l)" = 60 ]
}
