load helpers

# A small matrix product with these steps.
candidate() {
    kiln task "$EXAMPLES/matmul.kiln" -D M=16 -D N=16 -D K=16 --threads 2 |
        jq -c '.schedule = {steps: $ARGS.positional}' --args "$@"
}

eventually() {
    for _ in {1..200}; do
        "$@" && return
        sleep 0.05
    done
    return 1
}

has_lines() {
    [ "$(wc -l <"$2")" -ge "$1" ]
}

has_ended() {
    ! ps -o stat= -p "$1" | grep -qv Z
}

# Starts a build that reads from descriptor 7, and waits until its compiler has done one candidate.
start_build() {
    candidate >one.jsonl
    mkfifo feed
    : >out.jsonl
    kiln build "$@" <feed >out.jsonl 3>&- &
    build=$!
    exec 7>feed
    cat one.jsonl >&7
    eventually has_lines 1 out.jsonl
    compiler=$(pgrep -P "$build")
}

finish_build() {
    exec 7>&-
    wait "$build"
    outcomes=$(jq -r '.error.kind // "built"' out.jsonl | xargs)
}

@test "build stores a library, says what built it, and keeps fields it does not know" {
    candidate | jq -c '.mine = [1] | .schedule.id = "stale"' | kiln build >built.jsonl
    [ -s "$KILN_STORE/$(jq -r .artifact.id built.jsonl).so" ]
    jq -e '.artifact.built_by | test("^kiln [0-9.]+, LLVM [0-9.]+$")' built.jsonl
    jq -e '.mine == [1] and (.schedule.id | test("^[0-9a-f]{32}$"))' built.jsonl
}

@test "the same candidates give the same bytes, in any order and any store" {
    candidate "vectorize C j" >first.jsonl
    candidate "split C i 8 -> io ii" "parallel C io" >second.jsonl
    kiln build --embed first.jsonl second.jsonl >forwards.jsonl
    KILN_STORE=$PWD/other kiln build --embed second.jsonl first.jsonl | tac | cmp - forwards.jsonl
    [ "$(jq .artifact.id forwards.jsonl | sort -u | wc -l)" -eq 2 ]
}

@test "artifact.id covers the code, not the kernel's name" {
    candidate | jq -c '., .task.name = "other"' | kiln build >built.jsonl
    [ "$(jq -e .artifact.id built.jsonl | uniq | wc -l)" -eq 1 ]
}

@test "--embed carries the stored library" {
    candidate | kiln build --embed >built.jsonl
    jq -r .artifact.code built.jsonl | base64 -d | cmp - "$KILN_STORE/$(jq -r .artifact.id built.jsonl).so"
}

@test "an invalid schedule costs one record, and is exit 1 only with --strict" {
    { candidate "vectorize C nowhere" && candidate; } >in.jsonl
    kiln build in.jsonl >out.jsonl
    jq -se '.[0].error | .stage == "build" and .kind == "invalid-schedule" and (.message | test("nowhere"))' out.jsonl
    jq -se '.[0].artifact == null and .[1].artifact.id != null' out.jsonl
    run -1 kiln build --strict in.jsonl
}

@test "build passes on what postproc rejected, and retries what failed later" {
    candidate | jq -c '.error = {stage: ("postproc", "run"), kind: "unknown", message: "m"}' |
        kiln build >out.jsonl
    [ "$(jq -c '[has("error"), has("artifact")]' out.jsonl | xargs)" = "[true,false] [false,true]" ]
}

@test "a task without a schedule is skipped, with its line" {
    candidate | jq -c 'del(.schedule), .' >in.jsonl
    run -0 --separate-stderr kiln build in.jsonl
    [ "${#lines[@]}" -eq 1 ]
    # shellcheck disable=SC2154 # run sets it
    [[ $stderr == *"in.jsonl:1"*"no schedule"* ]]
}

@test "a compiler that hangs costs one record" {
    start_build --timeout 2
    kill -STOP "$compiler"
    cat one.jsonl one.jsonl >&7
    finish_build
    [ "$outcomes" = "built build-timeout built" ]
}

@test "a compiler that dies costs the record it was working on" {
    start_build
    kill -STOP "$compiler"
    cat one.jsonl one.jsonl >&7
    sleep 1
    kill -KILL "$compiler"
    finish_build
    [ "$outcomes" = "built compile built" ]
    grep -q "the compiler died" out.jsonl
}

@test "a compiler that dies while idle costs nothing" {
    start_build
    kill -KILL "$compiler"
    eventually has_ended "$compiler"
    cat one.jsonl >&7
    finish_build
    [ "$outcomes" = "built built" ]
}

@test "the compiler does not outlive build" {
    start_build
    kill -STOP "$compiler"
    kill -KILL "$build"
    eventually has_ended "$compiler"
}

@test "a missing linker or an unusable store marks no candidate, and is exit 1" {
    candidate >in.jsonl
    run -1 env PATH=/nowhere KILN_STORE="$PWD/fresh" "$(kiln --exec-path)/kiln-build" in.jsonl
    [[ $output == "kiln build: cannot run ld"* ]]
    run -1 env KILN_STORE="$PWD/in.jsonl/store" kiln build in.jsonl
    [[ $output == "kiln build: "*KILN_STORE* ]]
}

@test "--deadline drops the candidates that are left, and is exit 0" {
    candidate >in.jsonl
    run -0 kiln build --strict --deadline "$(($(date +%s) - 1))" in.jsonl
    [ -z "$output" ]
    kiln build --deadline "$(($(date +%s) + 1000))" in.jsonl | jq -e .artifact.id
}
