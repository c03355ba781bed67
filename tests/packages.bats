load helpers

# A system that has no jq, and an apt-get that only notes what it is asked and then provides one.
setup() {
    cd "$BATS_TEST_TMPDIR" || return
    unset LLVM_CONFIG CC
    mkdir system
    for program in bash dirname env parallel perl; do
        ln -s "$(command -v "$program")" system
    done
    printf '#!/bin/sh\nexec "$@"\n' >system/sudo
    # shellcheck disable=SC2016
    printf '#!/bin/sh\necho "$*" >>asked\n[ "$1" = update ] || %s -s %s system\n' \
        "$(command -v ln)" "$(command -v jq)" >system/apt-get
    chmod +x system/sudo system/apt-get
}

packages() {
    PATH=$PWD/system "$ROOT/scripts/packages" "$@"
}

@test "plain make names what is missing, and installs nothing" {
    run -1 packages require tune
    [[ $output == *"apt-get install jq" ]]
    run -1 packages require build
    [[ $output == *"apt-get install make gcc "*libjansson-dev*llvm-19-dev ]]
    [ ! -e asked ]
}

@test "make demo installs only what is missing, says which, and then leaves apt alone" {
    run -0 packages install tune
    [ "$output" = "kiln: installing jq" ]
    [[ $(tail -n 1 asked) == "install "*"--no-install-recommends jq" ]]
    rm asked
    packages install tune
    [ ! -e asked ]
}

@test "an LLVM that is too old is refused by name" {
    printf '#!/bin/sh\necho 14.0.6\n' >system/llvm-config-14
    chmod +x system/llvm-config-14
    LLVM_CONFIG=llvm-config-14 run -1 packages require build
    [[ $output == *"llvm-config-14 is not the llvm-config of an LLVM 19 or later"* ]]
}
