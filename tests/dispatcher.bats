load helpers

@test "kiln lists its commands, and each has help with an example and the one version" {
    run -0 kiln --help
    local help=$output tool name
    for tool in "$(kiln --exec-path)"/kiln-*; do
        name=${tool##*/kiln-}
        [[ $help == *"  $name "* ]]
        run -0 kiln help "$name"
        [[ $output == "usage: kiln $name "*example:* ]]
        [ "$(kiln "$name" --version)" = "$(kiln --version)" ]
    done
    [[ $(kiln --version) =~ ^kiln\ [0-9]+\.[0-9]+\.[0-9]+$ ]]
}

@test "kiln alone is a usage error" {
    run -2 kiln
    [[ $output == usage:* ]]
}

@test "a mistyped command or option gets a suggestion and exit 2" {
    run -2 kiln rnak
    [[ $output == *"did you mean 'rank'?"* ]]
    run -2 kiln rank --tpo=3
    [[ $output == *"unknown option '--tpo'; did you mean '--top'?"* ]]
    run -2 kiln rank -top 3
    [[ $output == *"did you mean '--top'?"* ]]
    run -2 kiln zzzzzz
    [[ $output != *"did you mean"* ]]
}

@test "a missing or bad value of an option is named" {
    run -2 kiln rank --top
    [[ $output == *"--top needs a value"* ]]
    for value in -1 1.5 '' 99999999999999999999; do
        run -2 kiln rank --top "$value"
        [[ $output == *"--top needs a whole number"* ]]
    done
    run -2 kiln rank --strict=yes
    [[ $output == *"--strict takes no value"* ]]
}

@test "a moved kiln finds its commands, also through a symbolic link" {
    mkdir -p "new place"/{bin,libexec/kiln}
    cp "$KILN_BUILD/bin/kiln" "new place/bin"
    cp "$(kiln --exec-path)/kiln-rank" "new place/libexec/kiln"
    ln -s "new place/bin/kiln" link
    [ "$(./link --exec-path)" = "$(pwd -P)/new place/libexec/kiln" ]
    ./link rank --version
}

@test "a user's kiln-NAME on PATH is a command, with its arguments, its status and this kiln" {
    mkdir mine
    printf '%s\n' '#!/bin/sh' 'printf "%s|" "$@"; command -v kiln; exit 7' >mine/kiln-hello
    chmod +x mine/kiln-hello
    PATH=$PWD/mine:/usr/bin:/bin run -7 "$KILN_BUILD/bin/kiln" hello 'a b' --c
    [ "$output" = "a b|--c|$(realpath "$KILN_BUILD/bin/kiln")" ]
}

@test "only the commands that compile link LLVM" {
    for name in task sample mutate postproc run rank append; do
        run -0 ldd "$(kiln --exec-path)/kiln-$name"
        [[ $output != *LLVM* ]]
    done
}
