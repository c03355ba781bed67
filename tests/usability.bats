load helpers

setup_file() {
    "$ROOT/scripts/manual" "$KILN_BUILD/bin/kiln" "$BATS_FILE_TMPDIR/man"
}

commands() {
    local tool
    for tool in "$(kiln --exec-path)"/kiln-*; do echo "${tool##*/kiln-}"; done
}

options_of() {
    kiln "$1" --help | sed -nE 's/^  (-h, )?(-[^ ]+).*/\2/p'
}

page() {
    groff -k -man -Tascii -P-cbou -rLL=300n "$BATS_FILE_TMPDIR/man/$1"
}

# What Tab offers after these words, of which the last is being typed.
offered() {
    # shellcheck disable=SC2016 # the inner shell expands them
    bash -c 'source "$ROOT/completion/kiln.bash"
        COMP_WORDS=(kiln "$@") COMP_CWORD=$#
        _kiln kiln "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        printf "%s\n" "${COMPREPLY[@]}" | LC_ALL=C sort | paste -sd "|"' - "$@"
}

on_a_terminal() {
    TERM=${terminal:-xterm} script -qec "$*" /dev/null </dev/null
}

# A shell command with an option of each kind, which prints what it parsed.
make_shell_command() {
    mkdir -p mine
    cat >mine/kiln-mine <<'END'
#!/usr/bin/env bash
set -euo pipefail
source "$(kiln --exec-path)/options.bash"
jobs=3
describe_command '[FILE...]' 'Prints its options. Nothing else.' 'kiln mine --jobs 2'
option count jobs '--jobs N' 'a count'
option number time '--time S' 'a number'
option text title '--title T' 'a text'
option flag dry --dry 'a flag'
option list hosts '--host H' 'a list'
borrow_options task flags -D --exact
parse_options "$@"
IFS=,
echo "$jobs|$time|$title|$dry|${hosts[*]}|${flags[*]}|${operands[*]}"
END
    chmod +x mine/kiln-mine
    PATH=$PWD/mine:$PATH
}

# PATH as a folder of links to all the usual programs but these.
path_without() {
    local program
    mkdir few
    ln -s /usr/bin/* few/
    for program in ld ar jq parallel; do ln -sf "$(command -v "$program")" few/; done
    (cd few && rm -f "$@")
    echo "$KILN_BUILD/bin:$PWD/few"
}

@test "every command has a summary, and a man page with each of its options and its example" {
    local name option text overview
    overview=$(kiln --help)
    for name in $(commands); do
        grep -qE "^  $name  +[a-z]" <<<"$overview"
        text=$(page "man1/kiln-$name.1")
        [[ $text == *"kiln-$name - "[a-z]*SYNOPSIS*DESCRIPTION*OPTIONS*EXAMPLE* ]]
        [[ $text == *"$(kiln "$name" --help | tail -n 1 | sed 's/^ *//')"* ]]
        for option in $(options_of "$name"); do
            grep -qE -e "^ +(-h, )?$option( |$)" <<<"$text"
        done
    done
}

@test "the formats have man pages, and no page makes groff warn" {
    [[ $(page man5/kiln-workload.5) == *'let acc: f32[i < M, j < N] = sum over k < K:'* ]]
    [[ $(page man5/kiln-template.5) == *'range(LOW, HIGH[, STEP])'* ]]
    [[ $(page man5/kiln-record.5) == *schedule.steps* ]]
    [[ $(page man1/kiln.1) == *'kiln-tune(1)'*'kiln-record(5)'* ]]
    local file
    for file in "$BATS_FILE_TMPDIR"/man/*/*; do
        run -0 groff -k -man -Tutf8 -ww -z "$file"
        [ -z "$output" ]
    done
}

@test "kiln help prints a page of the manual, and suggests one for a mistyped topic" {
    kiln help tutorial | cmp - "$ROOT/docs/tutorial.md"
    kiln help workload | cmp - "$ROOT/docs/language.md"
    run -2 kiln help tutorail
    [[ $output == *"did you mean 'tutorial'?"* ]]
    run -2 kiln help ../../../../README
    [ "$(kiln help help)" = "$(kiln --help)" ]
}

@test "every command suggests the option that was mistyped" {
    local name
    for name in $(commands); do
        run -2 kiln "$name" --verison
        [[ $output == *"unknown option '--verison'; did you mean '--version'?"* ]]
    done
    run -2 kiln tune --trails 5
    [[ $output == *"did you mean '--trials'?"* ]]
}

@test "a mistyped parameter gets a suggestion" {
    echo 'param ROWS = 4  output Y: f32[i < ROWS] = 1' >ones.kiln
    run ! kiln tune ones.kiln -D ROSW=8 --dry --trials 1
    [[ $output == *'did you mean '?ROWS?'?'* ]]
}

@test "a shell command parses its options as the others do" {
    make_shell_command
    [ "$(kiln mine)" = '3||||||' ]
    run -0 kiln mine a --jobs=08 --time .5 --title 'x y' --dr --host 1 --host 2 -DM=3 --exact - -- --b
    [ "$output" = '8|.5|x y|1|1,2|-D,M=3,--exact|a,-,--b' ]
    run -2 kiln mine --jobs -1
    [[ $output == *"--jobs needs a whole number"* ]]
    run -2 kiln mine --time 0
    [[ $output == *"--time needs a number above 0"* ]]
    run -2 kiln mine --title
    [[ $output == *"--title needs a value"* ]]
    run -2 kiln mine --dry=1
    [[ $output == *"--dry takes no value"* ]]
    run -2 kiln mine --ti 1
    [[ $output == *"may be any of --time --title"* ]]
}

@test "a new command is listed, completed and given a man page with no entry of its own" {
    make_shell_command
    [ "$(offered mi)" = mine ]
    [ "$(offered mine --t)" = '--time|--title' ]
    mkdir -p copy/{bin,libexec/kiln}
    cp "$KILN_BUILD/bin/kiln" copy/bin
    cp mine/kiln-mine "$(kiln --exec-path)"/{kiln-task,options.bash} copy/libexec/kiln
    copy/bin/kiln --help | grep -qx '  mine      prints its options'
    "$ROOT/scripts/manual" copy/bin/kiln man
    grep -qxF 'kiln\-mine \- prints its options' man/man1/kiln-mine.1
}

@test "Tab completes commands, topics, options, files, folders and a workload's params" {
    mkdir 'a folder'
    printf 'param ROWS = 4, COLUMNS = ROWS # not X = 1\nsize LENGTH <= 9\n' >'a file.kiln'
    [ "$(offered tun)" = tune ]
    [ "$(offered help tut)" = tutorial ]
    [ "$(offered tune --tri)" = --trials ]
    [ "$(offered tune --thr)" = --threads ]
    [ "$(offered report --ht)" = --html ]
    [ "$(offered rank --strict a)" = 'a file.kiln|a folder' ]
    [ "$(offered export -o a)" = 'a folder' ]
    [ "$(offered tune --db = 'a\ fi')" = 'a file.kiln' ]
    [ "$(offered rank --top '')" = '' ]
    [ "$(offered task 'a\ file.kiln' -D '')" = 'COLUMNS=|LENGTH=|ROWS=' ]
    [ "$(offered nonsense --)" = '' ]
}

@test "progress is rewritten in place only on a terminal, and not with NO_COLOR or a dumb one" {
    local tune="kiln tune '$EXAMPLES/matmul.kiln' -D M=8 -D N=8 -D K=8 --dry --trials 2"
    NO_COLOR='' run -0 on_a_terminal "$tune"
    [[ $output == *$'\033['* ]]
    NO_COLOR=1 run -0 on_a_terminal "$tune"
    [[ $output == *matmul* && $output != *$'\033'* ]]
    NO_COLOR='' terminal=dumb run -0 on_a_terminal "$tune"
    [[ $output == *matmul* && $output != *$'\033'* ]]
    NO_COLOR='' TERM=xterm run -0 bash -c "$tune"
    [[ $output == *matmul* && $output != *$'\033'* ]]
}

@test "doctor reports the target, the tools and the noise, in colour only on a terminal" {
    NO_COLOR='' TERM=xterm run -0 kiln doctor
    [[ $output == *"$(kiln run --describe | jq -r .cpu)"*jq*LLVM*XGBoost*noise*%*'can tune here.' ]]
    [[ $output != *$'\033'* ]]
    NO_COLOR='' run -0 on_a_terminal kiln doctor
    [[ $output == *$'\033[32mok'* ]]
    NO_COLOR=1 run -0 on_a_terminal kiln doctor
    [[ $output == *'can tune here.'* && $output != *$'\033'* ]]
}

@test "doctor names the package of what is missing, and fails only if tuning needs it" {
    local few
    few=$(path_without gnuplot)
    PATH=$few run -0 kiln doctor
    [[ $output == *'absent   gnuplot'*'apt-get install gnuplot-nox'* ]]
    rm few/{jq,ld}
    PATH=$few KILN_STORE=$PWD/empty run -1 kiln doctor
    [[ $output == *'missing  ld'*'install binutils'*'missing  jq'*'install jq'*'failed   build'* ]]
}

@test "doctor finds a store that cannot be written" {
    touch file
    KILN_STORE=$PWD/file/store run -1 kiln doctor
    [[ $output == *'failed   build'*'fix: set KILN_STORE'* ]]
}

@test "an installation under DESTDIR can be moved, and uninstalling leaves only others' files" {
    local prefix='stage dir/opt/my kiln'
    mkdir -p "$prefix/bin" && touch "$prefix/bin/other"
    (cd "$ROOT" && scripts/install "$KILN_BUILD" "$OLDPWD/stage dir" '/opt/my kiln')
    [ -s "$prefix/share/man/man1/kiln-tune.1" ]
    [ -s "$prefix/share/doc/kiln/schemas/record.schema.json" ]
    [ -z "$(find "$prefix" -xtype l -o ! -perm -o=r)" ]
    mv "$prefix" moved
    PATH=/usr/bin:/bin moved/bin/kiln tune moved/share/kiln/examples/matmul.kiln -D M=8 --dry --trials 2
    moved/bin/kiln help recipes | cmp - "$ROOT/docs/recipes.md"
    make -s -C "$ROOT" uninstall DESTDIR="$PWD" PREFIX=/moved
    [ "$(find moved ! -type d -o -name 'kiln*')" = moved/bin/other ]
}
