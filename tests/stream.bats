load helpers

# Three records with awkward strings, in plain.jsonl.
setup() {
    cd "$BATS_TEST_TMPDIR" || return
    for id in a b c; do
        printf '{"v":1,"task":{"id":"t","note":"%s","inputs":[{"k":[]}]},' '} \" {\\ \u00e9 \ud83d\udd25'
        printf '"schedule":{"id":"%s"},"mine":0.1}\n' "$id"
    done >plain.jsonl
}

# `append` parses whole records and `rank` skims them. Both must see the same.
reads_as_plain() {
    rm -f copy.jsonl
    kiln append copy.jsonl "$@" 2>append.err
    cmp copy.jsonl <(kiln rank --all plain.jsonl)
    kiln rank --all "$@" 2>rank.err | cmp - copy.jsonl
}

@test "a record passes through as one ASCII line, with unknown fields and its numbers intact" {
    echo '{"task":{"id":"é"},"x":[0.1,0.30000000000000004,-1e-7,9007199254740993,"0.10000000000000001"]}' >in
    run -0 kiln rank --all in
    [ "$output" = '{"task":{"id":"\u00E9"},"x":[0.1,0.30000000000000004,-1e-07,9007199254740993,"0.10000000000000001"]}' ]
    diff <(kiln rank --all plain.jsonl | jq -c .) <(jq -c . plain.jsonl)
}

@test "a number has one spelling, whether its record is parsed or only passed on" {
    local number
    for number in 0 -0 7 1.0 1.50 0.0 -0.0 100.25 0.0001 0.00001 0.00012 1e-4 1e-04 1e-5 1e-05 1.5E-07 \
        15e-08 0.5e-09 1.50e-10 1e-100 1e14 1e15 1E+22 123456789012345.6 0.1234567890123456 \
        0.10000000000000001 4.9e-324 9223372036854775807 92233720368547758070 '"\/\u0041\\u 1.50"'; do
        echo "{\"task\": {\"id\": \"t\"}, \"x\": [$number, $number]}"
    done >plain.jsonl
    reads_as_plain --strict plain.jsonl
    diff <(jq -c '.x[0] + 0' <(head -n -1 copy.jsonl)) <(jq -c '.x[0] + 0' <(head -n -1 plain.jsonl))
    [ "$(sed -n '4,5p;10p;13p' copy.jsonl | cut -d, -f3 | paste -sd' ')" = '1.0]} 1.5]} 1e-05]} 0.0001]}' ]
}

@test "records are read however they were saved" {
    sed 's/$/\r/' plain.jsonl >crlf
    printf '\xef\xbb\xbf' | cat - plain.jsonl >bom
    sed 's/^/\xef\xbb\xbf/' plain.jsonl >boms-after-cat
    sed 's/^/\n \t\n\t/' plain.jsonl >blank-lines
    head -c -1 plain.jsonl >no-final-newline
    tr -d '\n' <plain.jsonl >one-line
    jq . plain.jsonl >pretty
    jq --tab . plain.jsonl >tabbed
    jq -s . plain.jsonl >array
    jq -cs . plain.jsonl >compact-array
    sed 's/$/\r/' pretty | iconv -f UTF-8 -t UTF-16 >utf16
    iconv -f UTF-8 -t UTF-16BE plain.jsonl >utf16-big
    for file in crlf bom boms-after-cat blank-lines no-final-newline one-line pretty tabbed array \
        compact-array utf16 utf16-big; do
        echo "$file"
        reads_as_plain --strict "$file"
    done
}

@test "long UTF-16 lines keep the characters that straddle two reads" {
    jq -nc '{task: {id: "t", note: ("🔥x" * 60000)}}' >plain.jsonl
    iconv -f UTF-8 -t UTF-16 plain.jsonl >utf16
    reads_as_plain --strict utf16
}

@test "a line torn anywhere never costs the next record, glued to it or not" {
    local first cut
    first=$(head -n 1 plain.jsonl)
    for ((cut = 1; cut < ${#first}; cut++)); do
        printf '%s\n%s\n%s%s\n' "${first:0:cut}" "$first" "${first:0:cut}" "$first"
    done >torn
    yes "$first" | head -n $((2 * (cut - 1))) >plain.jsonl
    reads_as_plain torn
    grep -q "skipped $((2 * (cut - 1))) damaged lines" rank.err
}

@test "a damaged line that opens many objects is skipped without a long wait" {
    { yes '{"a":' | head -n 300000 | tr -d '\n' && echo 'x}' && cat plain.jsonl; } >deep
    timeout 30 kiln rank --all deep | cmp - <(kiln rank --all plain.jsonl)
}

@test "a torn pretty-printed record does not cost the next" {
    jq . plain.jsonl | head -n 5 >torn
    jq . plain.jsonl >>torn
    reads_as_plain torn
}

@test "a damaged line is skipped with its file and line, and --strict makes that exit 1" {
    sed -e '1a not json' -e '2a {"task": nope}' -e '3a 42' plain.jsonl >"my db"
    reads_as_plain "my db"
    [ "$(cut -d: -f2,3 rank.err | tr -d '\n')" = " my db:2 my db:4 my db:6" ]
    run -1 --separate-stderr kiln rank --all --strict "my db"
    [ "${#lines[@]}" -eq 3 ]
}

@test "a record from a newer kiln is skipped with a warning" {
    sed '1{p;s/"v":1/"v":2/}' plain.jsonl >newer
    reads_as_plain newer
    grep -q 'newer:2: .*version 2, from a newer kiln' rank.err
}

@test "empty input is no error, but unreadable input is, with its cause" {
    run -0 kiln rank /dev/null
    [ -z "$output" ]
    run -1 kiln rank <<<"garbage"
    [[ $output == *"no readable record in <stdin>"* ]]
    run -1 kiln rank missing.jsonl
    [[ $output == *"missing.jsonl: No such file"* ]]
    run -1 kiln rank .
    [[ $output == *"Is a directory"* ]]
    gzip plain.jsonl
    run -1 kiln rank plain.jsonl.gz
    [[ $output == *"compressed with gzip"* ]]
}

@test "a record comes out before the input ends" {
    mkfifo in out
    kiln rank --all <in >out 3>&- &
    exec 7>in 8<out
    head -n 1 plain.jsonl | jq . >&7
    read -r -t 60 line <&8
    exec 7>&-
    wait $!
    [ "$(jq -r .schedule.id <<<"$line")" = a ]
}

@test "a full disk is exit 1, and a closed pipe is quiet" {
    run -1 bash -c 'kiln rank --all plain.jsonl >/dev/full'
    [[ $output == *"No space left"* ]]
    run -1 kiln append /dev/full plain.jsonl
    [[ $output == *"No space left"* ]]
    yes "$(cat plain.jsonl)" | head -n 5000 >many
    for handling in --default-signal=PIPE --ignore-signal=PIPE; do
        env "$handling" kiln rank --all many 2>err | head -n 1
        [ ! -s err ]
    done
}

@test "append and >> start on a new line after a torn one" {
    printf '{"v":1,"ta' | tee one >two
    kiln append one plain.jsonl
    kiln rank --all plain.jsonl >>two
    diff <(tail -n +2 one) <(kiln rank --all plain.jsonl)
    cmp one two
}

@test "append keeps a UTF-16 database in UTF-16" {
    head -n 1 plain.jsonl | tr -d '\n' | iconv -f UTF-8 -t UTF-16 >db
    tail -n 2 plain.jsonl | kiln append db
    reads_as_plain --strict db
}

@test "several writers append long records without damage" {
    jq -nc 'range(200) | {task: {id: "t", note: ("x" * 10000)}}' >long
    local writers=()
    for _ in 1 2 3 4; do
        kiln append db long 3>&- &
        writers+=($!)
    done
    wait "${writers[@]}"
    cmp db <(cat long long long long)
}

@test "append refuses to read the database itself, or to spoil another kind of file" {
    run -1 kiln append plain.jsonl plain.jsonl
    [ "$(wc -l <plain.jsonl)" -eq 3 ]
    gzip -k plain.jsonl
    run -1 kiln append plain.jsonl.gz plain.jsonl
    gzip -t plain.jsonl.gz
}

@test "skimming a record agrees with parsing it, however it is damaged" {
    run -0 "$PROGRAMS/skim_against_parse"
    read -r accepted refused <<<"$output"
    [ "$accepted" -gt 8000 ]
    [ "$refused" -gt 8000 ]
}
