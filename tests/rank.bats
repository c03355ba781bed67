load helpers

# timed SCHEDULE SECONDS [MORE_OF_RESULT]; `task`, `kind` and `artifact` may be set.
timed() {
    printf '{"v":1,"task":{"id":"%s"},"schedule":{"id":"%s"},"artifact":{"id":"%s"},' \
        "${task:-t}" "$1" "${artifact:-code-$1}"
    printf '"result":{"kind":"%s","seconds":%s%s}}\n' "${kind:-measured}" "$2" "${3:+,$3}"
}

# raced SCHEDULE SECONDS [RACE]
raced() {
    timed "$1" "$2" "\"race\":\"${3:-r}\""
}

failed() {
    timed "$1" 0 | jq -c 'del(.result) | .error = {stage: "run", kind: "wrong-answer", message: ""}'
}

candidate() {
    printf '{"v":1,"task":{"id":"%s"},"schedule":{"id":"%s"}%s}\n' \
        "${task:-t}" "$1" "${artifact:+,\"artifact\":{\"id\":\"$artifact\"\}}"
}

# ranks_as "ID ID..." [ARGUMENT...]
ranks_as() {
    kiln rank "${@:2}" >ranked
    diff <(echo "$1") <(jq -rs 'map(.schedule.id) | join(" ")' ranked)
}

@test "rank puts each task's best first, and ties keep their order" {
    { timed a 3 && task=u timed x 9 && timed b 1e-3 && timed c 3 && task=u timed y 8; } >db
    ranks_as "b a c y x" db
    ranks_as "b a y x" db --top 2
    ranks_as "" --top 0 db
    ranks_as "y x" --task u db
}

@test "failed and untimed records are never ranked" {
    { failed a && candidate b && timed c 5 && timed d 1 | jq -c '.error = {kind: "runtime"}'; } >db
    kind=checked timed e 1 | jq -c 'del(.result.seconds)' >>db
    ranks_as "c" db 2>err
    [ ! -s err ]
    run -1 kiln rank --strict db
}

@test "a result without a time is damage, not the fastest" {
    { timed a null && timed b '"1"' && timed c -1 && timed d 5 && echo '{}'; } >db
    ranks_as "d" db 2>err
    [ "$(wc -l <err)" -eq 4 ]
}

@test "a failure withdraws earlier times of its schedule and its code, but not a later one" {
    { timed a 1 && artifact=code-a timed twin 2 && timed b 3 && failed a; } >db
    ranks_as "b" db
    timed a 4 >>db
    ranks_as "b a" db
}

@test "kinds never compete" {
    { kind=fake timed a 1 && kind=imported timed b 2 && timed c 3 && task=u kind=fake timed x 1; } >db
    ranks_as "c x" db
    ranks_as "a x" --kind fake db
    kind=fake raced c 0.1 >>db
    [ "$(kiln rank --top 1 --task t db | jq .result.seconds)" = 3 ]
}

@test "nor do warm and cold times, though all are measured" {
    { timed a 1 '"cold":true' && timed b 3 '"cold_constants":true' && timed c 2 '"cold_constants":true'; } >db
    ranks_as "c b" db
    ranks_as "c b" --kind measured db
    timed d 4 >>db
    kiln rank --compact --top 1 db
    ranks_as "d" db
    ranks_as "d" --kind warm db
    ranks_as "c" --kind cold-constants db
    ranks_as "a" --kind cold db
    kiln report --json db | jq -e '.tasks[0] | .kind == "measured" and .trials == 1'
}

@test "each schedule and each artifact has one line, its fastest" {
    { timed a 3 && timed a 2 && artifact=code-a timed twin 2.5 && timed b 4; } >db
    ranks_as "a b" db db
    [ "$(head -n 1 ranked | jq .result.seconds)" = 2 ]
}

@test "a race supersedes earlier times, also those of an earlier race" {
    { timed a 1 && timed b 2 && raced a 3 && raced b 2.1; } >db
    ranks_as "b a" db
    { raced a 3.5 second && raced b 4 second; } >>db
    ranks_as "a b" db
}

@test "the winner of the latest race does not lose to a lucky time from before it" {
    { timed a 1.0 && timed b 1.1 && timed lucky 1.2 && raced a 1.4 && raced b 1.3; } >db
    ranks_as "b lucky a" db
    jq -c '.result.at = "2030-01-01T00:00:0\(input_line_number)Z"' db | kiln rank --top 2 |
        ranks_as "b lucky"
    timed later 1.25 >>db
    ranks_as "later b lucky a" db
}

@test "a race of slow kernels hides neither a far faster one nor another race's winner" {
    { timed fast 1 && raced won 2 first && raced lost 2.2 first && raced a 3 && raced b 4; } >db
    ranks_as "fast won a lost b" db
}

@test "earlier is judged by the clock, in whatever order databases were merged" {
    { timed a 1 '"at":"2030-01-01T12:00:00.100Z"' && timed b 2 '"at":"2030-01-01T13:00:00+01:00"'; } >old
    timed a 4 '"race":"r","at":"2030-01-01T12:00:00.200Z"' >new
    timed b 3 '"race":"r","at":"2030-01-01T12:00:00.200Z"' >>new
    ranks_as "b a" old new
    ranks_as "b a" new old
}

@test "--unseen passes on, in order and once, what the database has not seen for that task" {
    { timed a 1 && failed b && task=u timed c 1; } >db
    {
        candidate z && candidate a && candidate b && candidate c && candidate z
        artifact=code-a candidate twin && artifact=new candidate d && artifact=new candidate e
        failed f
    } >candidates
    ranks_as "z c d" --unseen db candidates
    ranks_as "z c" --unseen db --top 2 candidates
    ranks_as "z a b c twin d" --unseen no-such-file candidates
    ranks_as "z c d f" --all --unseen db candidates
}

@test "with --kind, a fake time does not make a schedule seen" {
    kind=fake timed a 1 >db
    candidate a | ranks_as "" --unseen db
    candidate a | ranks_as "a" --unseen db --kind measured
}

@test "rank is not misled by the order of keys, escapes or lookalikes inside other fields" {
    timed a 2 | jq -c '.note = {result: {seconds: 0}, text: "\"seconds\":0,\"error\":{"}' >db
    timed b 3 | jq -cS '.task.workload = {id: "other"}' >>db
    timed c 1 | sed 's/"result"/"\\u0072esult"/' >>db
    ranks_as "c a b" db
}

@test "a database too large for memory gives the same records from a file and from a pipe" {
    timed a 1 | jq -c 'range(3000) as $n | .schedule.id = "\($n)" | .artifact.id = "\($n)"
        | .result.seconds = 5000 - $n | .padding = "x" * 6000' >db
    failed 2999 >>db
    ranks_as "2998 2997" --top 2 db
    cmp ranked <(sed -n 2998,2999p db | tac)
    kiln rank --top 2 < <(cat db) | cmp - ranked
}

@test "a race's date may have a space for its T" {
    { raced a 3 | jq -c '.result.at = "2025-01-02 00:00:00+00:00"' &&
        timed a 1 '"at":"2025-01-01T00:00:00Z"'; } >db
    [ "$(kiln rank db | jq .result.seconds)" = 3 ]
}

@test "rank selects by task, workload, target and threads" {
    task_for() {
        kiln task "$EXAMPLES/$1.kiln" "${@:3}" |
            jq -c --arg id "$2" '.schedule.id = $id | .result = {kind: "measured", seconds: 1}'
    }
    {
        task_for matmul a --target x86-64-v2 --threads 1
        task_for matmul b --target x86-64-v3 --threads 1 -D M=8 --name small
        task_for softmax c --target x86-64-v3 --threads 7
        task_for softmax d --threads 7
    } >db
    ranks_as "b" --task small db
    ranks_as "a c d" --task matmul --task softmax db
    ranks_as "a b" --workload "$EXAMPLES/matmul.kiln" db
    ranks_as "c d" --workload softmax db
    ranks_as "a" --workload "$(jq -rs '.[0].task.workload.id[:8]' db)" db
    ranks_as "a b" --workload "$(jq -rs '.[0].task.workload.family' db)" db
    ranks_as "d" --target host --threads 7 <(sed 3d db)
    sed -i 4d db
    ranks_as "b c" --target x86-64-v3 db
    ranks_as "a b c" --target x86_64 db
    ranks_as "b" --target x86-64-v3 --threads 1 db
    run -0 kiln rank --target znver9 db
    [ "$output" = "kiln rank: no record is of that task, workload and target" ]
    run -1 kiln rank --workload missing.kiln db
}

@test "--workload takes a file that makes a task only with --input" {
    printf '%s\n' 'input at: i32[4]' 'input A: f32[4]' 'output B: f32[i < 4] = A[at[i]]' >w.kiln
    printf '\x93NUMPY\x01\x00\x40\x00%-64s' "{'descr': '<i4', 'fortran_order': False, 'shape': (4,)}" >at.npy
    head -c 16 /dev/zero >>at.npy
    kiln task w.kiln --input at=at.npy >db
    kiln rank --all --workload w.kiln db | cmp - db
}
