#!/usr/bin/env bats
# Templates, their spaces, and the records that sample writes from them.
load helpers

TILING='knob ti = factors(C.i, 2)        # every ordered pair whose product is the extent
knob tj = factors(C.j, 2)
knob u = choice(1, 2, 4)
split C i ti -> io ii
split C j tj -> jo ji
split C k u -> ko ki
reorder C io jo ko ki ii ji
unroll C ki
vectorize C ji
parallel C io'

setup() {
    cd "$BATS_TEST_TMPDIR" || return
    product 12 >task
    echo "$TILING" >tiling
}

# product EXTENT [FLAG...]
product() {
    kiln task "$EXAMPLES/matmul.kiln" -D "M=$1" -D "N=$1" -D "K=$1" --threads 2 "${@:2}"
}

# points LINE...: the steps of every point, a point to a line.
points() {
    printf '%s\n' "$@" >t
    kiln sample --template t --all --strict task | jq -r '.schedule.steps | join("; ")' | paste -sd'|'
}

# refused MESSAGE LINE...
refused() {
    printf '%s\n' "${@:2}" >t
    run -1 --separate-stderr kiln sample --template t task
    # shellcheck disable=SC2154 # run sets it
    [[ $output == "" && $stderr == *"$1"* ]]
}

@test "the tiling of a 128^3 product has 192 points, and every one is correct" {
    product 128 >task
    [ "$(kiln sample --template tiling --count task)" = 192 ]
    kiln sample --template tiling --all task | kiln postproc --strict | kiln build |
        kiln run --check-only >checked
    [ "$(jq -r 'select(.result.checked == "all").schedule.id' checked | sort -u | wc -l)" = 192 ]
}

@test "--count, --index and --all agree, and the first knob changes fastest" {
    kiln sample --template tiling --all task >all
    [ "$(wc -l <all)" = 108 ]
    [ "$(kiln sample --template tiling --count task)" = 108 ]
    for index in 0 1 6 107; do
        kiln sample --template tiling --index "$index" --seed "$index" task
    done >some
    sed -n '1p; 2p; 7p; 108p' all | cmp - some
    [ "$(jq -c '[.schedule.knobs | .ti, .tj, .u]' some | paste -sd' ')" = \
        '[[12,1],[12,1],1] [[6,2],[12,1],1] [[12,1],[6,2],1] [[1,12],[1,12],4]' ]
    run -1 kiln sample --template tiling --index 108 task
    [[ $output == *"has 108 points"* ]]
}

@test "asked for more than there are, sample writes each point once" {
    kiln sample --template tiling -n 1000 task | sort >drawn
    kiln sample --template tiling --all task | sort | cmp - drawn
}

@test "every kind of knob gives its values in order" {
    [ "$(points 'knob a = choice(4, 2)' 'split C i a')" = 'split C i 4|split C i 2' ]
    [ "$(points 'knob a = range(2, 3)' 'split C i a')" = 'split C i 2|split C i 3' ]
    [ "$(points 'knob a = range(1, 8, 4)' 'split C i a')" = 'split C i 1|split C i 5' ]
    [ "$(points 'knob a = factors(C.k, 2, 2)' 'split C k a -> x y')" = \
        'split C k 1 -> x y|split C k 2 -> x y' ]
    [ "$(points 'knob a = factors(3, 3)' 'split C k a -> x y z')" = \
        'split C k 1 1 -> x y z|split C k 3 1 -> x y z|split C k 1 3 -> x y z' ]
    [ "$(points 'knob a = order(i j, k)' 'reorder C a')" = 'reorder C i j k|reorder C k i j' ]
}

@test "a knob's parts and products stand in steps, and factors sees loops made without knobs" {
    [ "$(points 'knob a = choice(2 i, 3 j)' 'split C k 2*a[0]' 'unroll C a[1]')" = \
        'split C k 4; unroll C i|split C k 6; unroll C j' ]
    [ "$(points 'split C i 3 -> o n' 'knob a = factors(C.n, 2)' 'split C k a[0]')" = \
        'split C i 3 -> o n; split C k 3|split C i 3 -> o n; split C k 1' ]
    [ "$(points 'knob k = choice(2)' 'split C k k')" = 'split C k 2' ]
}

@test "if chooses steps by knobs, on one line or nested" {
    [ "$(points 'knob a = range(0, 1)' 'knob b = choice(x, y)' 'if a == 1:' '  parallel C i' \
        '  if b != x:' '    unroll C k' 'if a == 0 and b == y: unroll C j')" = \
        '|parallel C i|unroll C j|parallel C i; unroll C k' ]
}

@test "if chooses steps and knobs by the target's keys and features" {
    local template=('if target == cpu: parallel C i' 'if target == mine:' '  knob a = choice(2, 3)'
        '  split C k a' 'if target != avx2: unroll C j')
    product 12 --target x86-64-v3 >task
    [ "$(points "${template[@]}")" = 'parallel C i' ]
    product 12 --target x86-64-v2 --key mine >task
    [ "$(points "${template[@]}")" = \
        'parallel C i; split C k 2; unroll C j|parallel C i; split C k 3; unroll C j' ]
}

@test "an error in a template names the file, the line and the cause" {
    refused 't:2: unknown kind of knob pick' '# first' 'knob a = pick(1)'
    refused 'knob NAME = KIND' 'knob a = choice(1'
    refused 't:1: an argument is missing' 'knob a = choice()'
    refused 't:1: the range is empty' 'knob a = range(3, 1)'
    refused 't:1: unknown loop C.z' 'knob a = factors(C.z, 2)'
    refused 't:1: only an extent from 0' 'knob a = factors(-4, 2)'
    refused 't:2: there is already a knob a' 'knob a = choice(1)' 'knob a = choice(2)'
    refused 't:1: unknown knob b' 'if b == 1: unroll C k'
    refused 't:2: a knob cannot depend' 'knob a = choice(1)' 'if a == 1: knob b = choice(1)'
    refused 't:2: expected an indented line' 'if target == gpu:' 'unroll C k'
    refused 't:1: nothing is under' 'if target == gpu:'
    refused 't:2: there is no' 'if target == gpu: unroll C k' 'else: unroll C j'
    refused 't:2: the value of a has the parts [0] to [0]' 'knob a = choice(1)' 'split C i a[1]'
    refused 't:4: unknown kind' '# sketch one' 'unroll C k' '# sketch two' 'knob a = pick(1)'
}

@test "a refused step is named with its line and the reason" {
    refused 't:3: step 2 `parallel C k' 'unroll C i' '' 'parallel C k'
    [[ $stderr == *"no point is legal"*"reduction loop"* ]]
    refused 'unknown step spilt' 'spilt C i 2'
}

@test "an illegal point is never drawn, and keeps its place in --all as an error" {
    printf '%s\n' 'knob a = choice(i, k, j)' 'parallel C a' >t
    [ "$(kiln sample --template t task | jq -r .schedule.knobs.a | sort | paste -sd' ')" = 'i j' ]
    [ "$(kiln sample --template t --all task | jq -r .error.kind | paste -sd' ')" = \
        'null invalid-schedule null' ]
    run -0 kiln sample --template t --index 1 task
    run -1 kiln sample --template t --strict task
}

@test "a template saved with a BOM and CRLF gives the same records" {
    { printf '\xef\xbb\xbf' && sed 's/$/\r/' tiling; } >saved
    kiln sample --template saved task >records
    kiln sample --template tiling task | cmp - records
}

@test "what show --schedule prints gives the same schedule when fed back" {
    kiln sample -n 5 task | kiln postproc >finished
    [ "$(wc -l <finished)" = 5 ]
    while read -r record; do
        kiln show --schedule <<<"$record" >t
        [ "$(kiln sample --template t task | jq .schedule.id)" = "$(jq .schedule.id <<<"$record")" ]
    done <finished
}

@test "sketches can be printed, edited and fed back" {
    kiln sample --sketches task >t
    [ "$(kiln sample --template t --count task)" = "$(kiln sample --count task)" ]
    [ "$(kiln sample --template t --index 3 task)" = "$(kiln sample --index 3 task)" ]
    sed -i -E 's/^(knob .*unroll) = .*/\1 = choice(3)/' t
    kiln sample --template t -n 6 task | kiln postproc | kiln build | kiln run --check-only >checked
    jq -se 'length == 6 and all(.result.checked == "all")' checked
    jq -se '[.[].schedule.knobs | to_entries[] | select(.key | endswith("unroll")).value] |
        unique == [3]' checked
}

@test "template and knobs are dropped once they no longer give the steps" {
    printf '%s\n' 'knob a = choice(2, 3)' 'split C i a' 'pragma C auto_parallel 2' >t
    kiln sample --template t --index 0 task | kiln postproc >finished
    jq -e '.schedule.appended == ["parallel C i.0"]' finished
    for tool in postproc build; do
        jq -Sc . finished | kiln "$tool" | jq -e '.schedule | .template and .knobs.a == 2'
        for edit in '.steps[0] = "split C i 4"' '.steps += ["unroll C k"]' '.knobs.a = 3' \
            '.steps[-1] = "parallel C j"' '.template[1] = "split C j a"' '.template[1] = "\n"'; do
            jq -c ".schedule$edit" finished | kiln "$tool" |
                jq -e '.schedule | keys == ["id", "steps"]'
        done
    done
}

@test "the same seed gives the same bytes, and another gives other candidates" {
    kiln sample -n 20 --seed 5 task >first
    kiln sample -n 20 --seed 5 task | cmp - first
    [ "$(jq .schedule.id first | sort -u | wc -l)" = 20 ]
    [ "$(kiln sample -n 20 --seed 6 task)" != "$(cat first)" ]
}

@test "sample takes each task of a database once, and keeps only fields that it does not know" {
    jq -c '.note = "mine"' task | kiln sample -n 3 | kiln build | kiln run --dry >db
    kiln sample -n 2 db | jq -se 'length == 2 and all(keys == ["note", "schedule", "task", "v"])'
}

@test "--like carries a schedule to the nearest point at another shape, of that operator only" {
    kiln sample --template tiling --all task |
        jq -c 'select(.schedule.knobs == {ti: [3, 4], tj: [2, 6], u: 2})' >db
    product 16 | kiln sample --template tiling --like db |
        jq -se 'map(.schedule.knobs) == [{ti: [4, 4], tj: [2, 8], u: 2}]'
    kiln sample -n 4 task >db
    kiln sample --like db task | cmp - db
    run -0 kiln sample --like db <(kiln task "$EXAMPLES/softmax.kiln")
    [ "$output" = "" ]
}

@test "modes of sample that exclude one another are a usage error" {
    run -2 kiln sample --all --count task
    run -2 kiln sample --wild --template tiling task
    run -2 kiln sample --layout sometimes task
}

@test "the example template is legal throughout, and tune searches it" {
    product 24 --target x86-64-v2 | kiln sample --template "$EXAMPLES/matmul.template" --all --strict >all
    kiln tune "$EXAMPLES/matmul.kiln" -D M=24 -D N=24 -D K=24 --trials 4 --dry --db db \
        --template "$EXAMPLES/matmul.template"
    jq -se --rawfile text "$EXAMPLES/matmul.template" 'map(select(.schedule.template)) |
        length >= 4 and all(.schedule.template | join("\n") + "\n" == $text)' db
}

@test "a knob may be named like a keyword, pragma, stage or loop" {
    [ "$(points 'knob resident_blocks = choice(1, 2)' 'pragma C resident_blocks resident_blocks')" = \
        'pragma C resident_blocks 1|pragma C resident_blocks 2' ]
    [ "$(points 'knob j = range(4, 4)' 'knob ji = choice(2)' 'knob k = choice(yes)' 'split C j j ji -> jo jm ji' \
        'reorder C k ji' 'if k == yes: unroll C k' 'pragma C ji auto_unroll_max_step ji')" = \
        'split C j 4 2 -> jo jm ji; reorder C k ji; unroll C k; pragma C ji auto_unroll_max_step 2' ]
    [ "$(points 'knob '{C,as,f64,create}' = choice(on)' 'pack A C as f64' 'rewrite_layout B create')" = \
        'pack A C as f64; rewrite_layout B create' ]
    [ "$(points 'knob '{outer,even}' = choice(3)' 'split C i outer outer -> a b' 'split C j even even -> c d')" = \
        'split C i outer 3 -> a b; split C j even 3 -> c d' ]
    [ "$(points 'knob outer = choice(0)' 'split C i 2' 'cache_read A C -> S' 'follow_fused_split S @0 outer outer C i')" = \
        'split C i 2; cache_read A C -> S; follow_fused_split S @0 outer 0 C i' ]
    [ "$(points 'knob i = choice(1)' 'split C i 4 -> io ii' 'reorder C ii io' 'knob t = factors(C.io, 2)' 'split C io t -> a b')" = \
        'split C i 4 -> io ii; reorder C ii io; split C io 1 -> a b|split C i 4 -> io ii; reorder C ii io; split C io 3 -> a b' ]
    product 12 --target cuda:sm_80 --threads 1 >task
    [ "$(points 'knob vthread = choice(2)' 'knob shared = choice(j)' 'split C i vthread -> a b' 'bind C b vthread' \
        'cache_read A C -> S' 'compute_at S C shared' 'scope S shared')" = \
        'split C i 2 -> a b; bind C b vthread; cache_read A C -> S; compute_at S C j; scope S shared' ]
}

@test "such a knob still stands wherever its values fit" {
    [ "$(points 'knob i = choice(j, i)' 'parallel C i')" = 'parallel C j|parallel C i' ]
    [ "$(points 'knob create = choice(run, none)' 'rewrite_layout B create')" = 'rewrite_layout B run|rewrite_layout B none' ]
    [ "$(points 'knob outer = choice(3)' 'split C i outer 2 -> a b c' 'split C j outer 2')" = 'split C i 3 2 -> a b c; split C j 3 2' ]
    [ "$(points 'knob k = choice(auto_parallel 4)' 'pragma C k')" = 'pragma C auto_parallel 4' ]
}
