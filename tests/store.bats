load helpers

entry() {
    "$PROGRAMS/store_entry" "$@"
}

@test "the store is KILN_STORE, else in the XDG cache, else in the home folder" {
    [[ $(KILN_STORE="$PWD/a b/c" entry x 1) == "$PWD/a b/c/"*.bin ]]
    [[ $(KILN_STORE='' XDG_CACHE_HOME=$PWD/cache entry x 1) == "$PWD/cache/kiln/"*.bin ]]
    [[ $(KILN_STORE='' XDG_CACHE_HOME='' HOME=$PWD entry x 1) == "$PWD/.cache/kiln/"*.bin ]]
}

@test "a full store loses the entries longest unused, and no file of the user's" {
    export KILN_STORE=$PWD/store KILN_STORE_MB=1
    touch -d '4 days ago' "$(entry used 300000)"
    touch -d '3 days ago' "$(entry old 300000)"
    touch -d '2 days ago' "$(entry older-than-new 300000)"
    truncate -s 5M store/notes.txt
    touch -d '9 days ago' store/notes.txt store/kiln-unfinished-1
    entry used
    entry new 300000
    entry used
    entry new
    run -1 entry old
    [ -e store/notes.txt ]
    [ ! -e store/kiln-unfinished-1 ]
    [ "$(cat store/*.bin | wc -c)" -le 1048576 ]
}

@test "a store that cannot be made is an error that says how to choose another" {
    touch file
    KILN_STORE=$PWD/file/store run -1 entry x 1
    [[ $output == *KILN_STORE* ]]
}
