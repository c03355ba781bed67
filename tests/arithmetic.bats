load helpers

# Checks one group of operations on a target, at each of the given vector lengths, all of which
# must give the same digests.
check() {
    local group=$1 target=$2 lanes first
    for lanes in "${@:3}"; do
        run "$PROGRAMS/arithmetic" "$group" "$target" "$lanes"
        if [ "$status" -eq 77 ]; then
            skip "this CPU cannot run $target"
        fi
        echo "$group, $target, $lanes lanes: $output"
        [ "$status" -eq 0 ]
        [ "$output" = "${first=$output}" ]
    done
}

@test "casts round once and saturate, and operations wrap and round down, on the host" {
    check casts host 1 16
    check operations host 1 16
}

@test "casts and operations are exact on x86-64-v2, with no help from a compiler's library" {
    check casts x86-64-v2 1 4
    check operations x86-64-v2 4
}

@test "casts and operations are exact on x86-64-v3" {
    check casts x86-64-v3 8
    check operations x86-64-v3 8
}

@test "functions are within 4 ulp on the host, with the same bits at any vector length" {
    check functions host 1 4 32
}

@test "functions are within 4 ulp on x86-64-v2, which has no fused multiply-add" {
    check functions x86-64-v2 4
}

@test "functions are within 4 ulp on x86-64-v3, with the same bits at any vector length" {
    check functions x86-64-v3 1 8
}

@test "a GPU's own functions are within 4 ulp, in f64 too" {
    check functions cuda 1
}
