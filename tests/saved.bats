load helpers

OLD=$FIXTURES/format-1/db.jsonl

# Writes the text file $1 again, as editors and shells save it, into the folder $2.
save_variously() {
    mkdir "$2"
    printf '\xef\xbb\xbf' | cat - "$1" >"$2/byte order mark"
    sed 's/$/\r/' "$1" >"$2/it's CRLF"
    sed 's/$/\r/' "$1" | iconv -f UTF-8 -t UTF-16 >"$2/\"PowerShell\""
    { printf '\xfe\xff' && iconv -f UTF-8 -t UTF-16BE "$1"; } >"$2/\$big endian"
    sed 's/^/\n \t\n/' "$1" >"$2/blank lines é"
    head -c -1 "$1" >"$2/no final newline"
}

# The same for a language with comments, in which a tab is a space.
type_variously() {
    save_variously "$@"
    tr ' ' '\t' <"$1" >"$2/tabs"
    sed 's/$/ # größer 🔥/' "$1" >"$2/comments"
    sed 's/$/ # gr\xf6\xdfer/' "$1" >"$2/comments in Latin-1"
    tr '\n' '\r' <"$1" >"$2/CR"
}

small_matmul() {
    kiln task "$EXAMPLES/matmul.kiln" -D M=16 -D N=64 -D K=8 --threads 1
}

@test "a workload is the same task however it was saved" {
    type_variously "$EXAMPLES/layer_norm.kiln" saved
    expected=$(kiln task "$EXAMPLES/layer_norm.kiln" | jq -c 'del(.task.workload.source)')
    for file in saved/*; do
        echo "$file"
        kiln task "$file" >record
        [ "$(jq -c 'del(.task.workload.source)' record)" = "$expected" ]
        kiln sample -n 1 --strict record >/dev/null
    done
}

@test "a template gives the same schedules however it was saved" {
    small_matmul >task
    type_variously "$EXAMPLES/matmul.template" saved
    schedules() {
        kiln sample --template "$1" -n 20 task | kiln postproc | jq -c '.schedule | [.id, .knobs]'
    }
    schedules "$EXAMPLES/matmul.template" >expected
    [ -s expected ]
    for file in saved/*; do
        echo "$file"
        schedules "$file" | cmp - expected
    done
}

@test "every command reads a database the same however it was saved" {
    grep '"name":"softmax"' "$OLD" >plain
    save_variously plain saved
    jq . plain >saved/pretty
    jq -s . plain | sed 's/$/\r/' | iconv -f UTF-8 -t UTF-16 >"saved/array in UTF-16"
    everything() {
        for command in rank report features 'mutate -n 2' postproc 'rank --model analytic'; do
            # shellcheck disable=SC2086
            kiln $command --strict "$1"
        done
        kiln lookup --strict --list --db "$1" | jq -c 'del(.lookup)'
        kiln rank --unseen "$1" plain
    }
    everything plain >expected
    for file in saved/*; do
        echo "$file"
        everything "$file" | cmp - expected
    done
}

@test "tune goes on from a database saved as UTF-16 or as an array, under an awkward name" {
    mkdir saved
    iconv -f UTF-8 -t UTF-16 "$EXAMPLES/matmul.kiln" >"it's a \"workload\""
    small_matmul | kiln sample -n 3 | kiln postproc | kiln build | kiln run --dry >plain
    iconv -f UTF-8 -t UTF-16 plain >"saved/it's \$wide"
    jq -s . plain >'saved/an "array"'
    for file in saved/*; do
        kiln tune "it's a \"workload\"" -D M=16 -D N=64 -D K=8 --threads 1 --dry --trials 2 \
            --search random --db "$file"
        kiln rank --all --strict "$file" >records
        cmp plain <(head -n "$(wc -l <plain)" records)
        [ "$(jq .schedule.id records | sort -u | wc -l)" = $(($(wc -l <plain) + 2)) ]
    done
    iconv -f UTF-16 -t UTF-8 "saved/it's \$wide" | jq -e .result >/dev/null
}

@test "a locale with a decimal comma changes nothing" {
    localedef -i de_DE -f ISO-8859-1 ./de_DE
    everything() {
        kiln task "$EXAMPLES/layer_norm.kiln" -D M=4 --weight 0.5 --threads 1 |
            kiln tune --dry --trials 3 --time 3600.5 --search random --db "$1"
        jq -c '[.task, .schedule.id, .result.seconds]' "$1" | LC_ALL=C sort
        kiln report "$OLD"
        kiln rank --model "$FIXTURES/format-1/model.json" --top 1 "$OLD"
    }
    LC_ALL=C everything plain >expected
    export LOCPATH=$PWD
    [ "$(env LC_ALL=de_DE printf %.1f 1)" = 1,0 ]
    LC_ALL=de_DE everything german | cmp - expected
}

@test "a file of the wrong kind is called what it is, by every reader" {
    small_matmul >task
    gzip task -c >packed && mv packed gzip
    tar -cf tar task
    cp "$FIXTURES/npy/u8_v1.npy" NumPy
    printf '\x28\xb5\x2f\xfd\x04\x58\x01\x02' >zstd
    printf '\xfd7zXZ\0\0\4' >xz
    printf 'BZh91AY&SY' >bzip2
    printf 'PK\3\4\x14\0\0\0' >zip
    printf 'version https://git-lfs.github.com/spec/v1\noid sha256:00\n' >LFS
    for kind in gzip tar NumPy zstd xz bzip2 zip LFS; do
        cp $kind file
        for command in 'task file' 'sample --template file task' 'rank file' 'append file task' \
            'lookup --db file task' 'rank --compact file' 'rank --model file task' \
            "task $EXAMPLES/matmul.kiln --input A=file"; do
            [[ $kind != NumPy || $command != *--input* ]] || continue
            # shellcheck disable=SC2086
            run -1 kiln $command
            echo "$command: $output"
            [[ $output == *"$kind"* ]]
        done
        run -1 bash -c 'kiln rank --all task >>file'
        cmp file $kind
    done
}

@test "every form in which NumPy saves an array gives the same elements" {
    local python=python3 type
    $python -c 'import numpy' || python=/usr/bin/python3
    $python - <<'END'
import itertools
import numpy

types = dict(f64="f8", f32="f4", f16="f2", bf16="f4", i64="i8", i32="i4", i16="i2", i8="i1",
             u32="u4", u16="u2", u8="u1")
values = numpy.arange(24).reshape(2, 3, 4) * 5 + 1
for (name, code), version, ends, order in itertools.product(types.items(), (1, 2, 3), "<>", "CF"):
    with open(f"{name}-{version}{ends}{order}.npy", "wb") as file:
        array = numpy.array(values, dtype=ends + code, order=order)
        numpy.lib.format.write_array(file, array, (version, 0))
    # bf16 is the upper half of f32, and holds these values exactly.
    (values.astype(code).view("u2")[..., 1::2] if name == "bf16" else values.astype(code)).tofile(name)
END
    for type in f64 f32 f16 bf16 i64 i32 i16 i8 u32 u16 u8; do
        echo "input A: ${type}[2, 3, 4] output B: f32[] = f32(A[0, 0, 0])" >w.kiln
        for file in "$type"-*.npy; do
            KILN_STORE=store-$type kiln task w.kiln --input "A=$file"
        done | jq -r .task.id | uniq -c >ids
        [[ $(<ids) =~ ^\ *12\ [0-9a-f]+$ ]]
        cmp "$type" "$(find "store-$type" -type f -size +0 -path '*input*')"
    done
}
