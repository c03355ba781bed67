#!/usr/bin/env bats
# The order of lib's folders, and the names that their headers share.

load helpers

# The Makefile's folders, each of which may include only those after it.
folders() {
    # shellcheck disable=SC2016 # make expands it
    make -s -C "$ROOT" --eval 'folders: ; @echo $(FOLDERS)' folders
}

# misplaced_includes LIB: each include that reaches a folder that uses its own.
misplaced_includes() {
    local folder users=''
    for folder in $(folders); do
        [[ -z $users ]] || grep -rnE "^#include \"(${users#|})/" "$1/$folder" || true
        users+="|$folder"
    done
}

# repeated_types LIB: each type's name that two headers define.
repeated_types() {
    grep -rhoP --include='*.h' '^(\} |typedef .*[ *])\K[A-Z]\w*(?=;)|^typedef \w+ \K[A-Z]\w*(?=\()' "$1" |
        sort | uniq -d
}

@test "a folder includes only the folders below it" {
    [ "$(folders | xargs -n 1 | sort)" = "$(cd "$ROOT/lib" && printf '%s\n' * | sort)" ]
    run -0 misplaced_includes "$ROOT/lib"
    [ -z "$output" ]

    cp -r "$ROOT/lib" .
    echo '#include "record/record.h"' >>lib/lower/lower.c
    run -0 misplaced_includes lib
    [[ $output == lib/lower/lower.c:*record/record.h* ]]
}

@test "a type's name has one meaning in all the headers" {
    run -0 repeated_types "$ROOT/lib"
    [ -z "$output" ]

    cp -r "$ROOT/lib" .
    echo 'typedef int Stage;' >>lib/base/text.h
    run -0 repeated_types lib
    [ "$output" = Stage ]
}
