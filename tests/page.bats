load helpers

# Records such as this machine would measure. tests/docs.bats makes a page of real ones.
setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    kiln task "$EXAMPLES/matmul.kiln" -D M=32 -D N=32 -D K=32 --threads 1 | kiln sample -n 4 |
        kiln postproc | kiln run --dry | jq -c '.result.kind = "measured"' >measured.jsonl
    export MEASURED=$PWD/measured.jsonl
}

# The page of the measured records, after the jq filter $1.
page_of() {
    jq -c "$1" "$MEASURED" | kiln report --html page.html
}

# The page's text, once it has proved to nest well, to repeat no id and to refer to nothing outside.
text() {
    python3 - <<'END'
from html.parser import HTMLParser

class Page(HTMLParser):
    open, ids = [], set()

    def handle_starttag(self, tag, attributes):
        assert tag not in ("script", "img", "link", "iframe"), tag
        for name, value in attributes:
            assert name != "src" and (not name.endswith("href") or value[0] == "#"), value
            if name == "id":
                assert value not in self.ids, value
                self.ids.add(value)
        if tag != "meta":
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag, tag

    def handle_data(self, data):
        if data.strip() and "style" not in self.open:
            print(data.strip())

page = Page()
page.feed(open("page.html", encoding="utf-8").read())
assert not page.open, page.open
END
}

@test "the page has the table, a roofline with measured ceilings, both plots and the winner's loops" {
    kiln report "$MEASURED" --html page.html
    run -0 text
    [ "$(grep -c '<svg' page.html)" = 3 ]
    [[ $output == *"$(kiln report "$MEASURED" | awk 'NR == 2 { print $5 }')"* ]]
    [[ $output == *'memory, '[1-9]*' GB/s'* ]]
    # 2 * 32^3 operations on three matrices of 4 KiB.
    [[ $output == *$'matmul\n5.33\n'* ]]
    [[ $output == *'Best so far against time'*'Predicted against measured'*'analytic model'* ]]
    [[ $output == *"$(kiln rank --top 1 "$MEASURED" | kiln show)"* ]]
}

@test "scores are set against speeds, with their rank correlation" {
    page_of '.result.host = "far" | .result.seconds = input_line_number | .score = -input_line_number'
    [[ $(text) == *'score when proposed'*'rank correlation 1.00'* ]]
    page_of '.result.host = "far" | .result.seconds = input_line_number | .score = input_line_number'
    [[ $(text) == *'rank correlation -1.00'* ]]
}

@test "a parameter that is stored as a string is shown by its value" {
    page_of '.result.host = "far" | .task.params = {M: 32, low: "-inf", seed: "9007199254740993"}'
    [[ $(text) == *'M=32, low=-inf, seed=9007199254740993; target'* ]]
}

@test "another machine's kernels get no ceilings" {
    page_of '.result.host = "far"'
    run -0 text
    [[ $output == *'on far'*'No ceilings are drawn: these times are from another machine'* ]]
    [[ $output != *GB/s* && $output != *'f32 peak'* ]]
}

@test "times that kiln did not measure are marked, and are on no roofline" {
    local kind
    for kind in imported emulated fake; do
        page_of ".result.kind = \"$kind\" | .result.seconds = 65536 / 77.77e9"
        run -0 text
        [[ $output == *"matmul ($kind)"*'Not on a roofline: 1 task.'*"Predicted against $kind"* ]]
        [[ $kind == imported || $output != *77.77* ]]
        [[ $kind != imported || $output == *77.77* ]]
    done
}

@test "an emulated time is no speed in the table or its JSON either" {
    jq -c '.result.kind = "emulated"' "$MEASURED" >emulated.jsonl
    [ "$(kiln report emulated.jsonl | awk 'NR == 2 { print $2, $6 }')" = '(emulated) -' ]
    [ "$(kiln report --json emulated.jsonl | jq '.tasks[0].gflops')" = null ]
}

@test "a GPU's winner is shown as its launches, and gets no ceilings" {
    kiln task "$EXAMPLES/matmul.kiln" --target cuda:sm_90 | kiln sample -n 4 | kiln postproc |
        kiln run --dry | jq -c '.result.kind = "measured"' >gpu.jsonl
    kiln report gpu.jsonl --html page.html
    run -0 text
    [[ $output == *'No ceilings'*GPU*'analytic model'*"$(kiln rank --top 1 gpu.jsonl | kiln show)"* ]]
}

@test "a time that a later failure withdrew is not plotted" {
    page_of '.result.host = "far" | ., (select(input_line_number == 1) | del(.result)
        | .error = {stage: "run", kind: "wrong-answer", message: "off"})'
    [[ $(text) == *"$(($(wc -l <"$MEASURED") - 1)) trials. The dashed line"* ]]
}

@test "a task whose candidates all failed is shown with the causes" {
    page_of 'del(.result) | .error = {stage: "run", kind: "wrong-answer", message: "C[0] is 1"}'
    run -0 text
    [[ $output == *failed*$'wrong-answer\nmatmul\n'"$(wc -l <"$MEASURED")"$'\nC[0] is 1'*'no kernel'* ]]
}

@test "names and messages are shown as text, and never reach gnuplot" {
    export ODD=$'<b>"it\'s" & `touch ran` é\nEND'
    page_of '.result.host = env.ODD | ., (.task.id = "2" | .task.name = env.ODD | .schedule.steps = [env.ODD]
        | ., (del(.result, .schedule, .artifact) | .error = {kind: env.ODD, message: env.ODD}))'
    run -0 text
    [[ $output == *"2. $ODD"*'loops cannot be shown'* ]]
    run ! grep -q '<b>' page.html
    [ ! -e ran ]
}

@test "no string of a record, wherever it stands, is run by gnuplot or becomes markup" {
    export HOSTILE=$'x\'`touch ran`"`touch ran`" @x ^{y} </svg><b>\nEND\nsystem "touch ran"\n\\'
    # A task for each string of a record, with that one replaced, and a failure for its own.
    head -n 1 "$MEASURED" | jq -c '.result.host = "far" | .score = 1 | del(.schedule.template)
        | (., (del(.result) | .error = {stage: "run", kind: "runtime", message: "m"}))
        | (paths(strings) | select(.[-1] | . == 0 or type == "string")) as $path
        | select(.result or $path[0] == "error")
        | .task.id = ($path | join(".")) | setpath($path; env.HOSTILE)' >odd.jsonl
    kiln report odd.jsonl --html page.html
    run -0 text
    [[ $output == *"Predicted against $HOSTILE"*'(x__touch_ran___touch_ran)'* ]]
    [[ $output == *'a kind that this kiln does not know'* ]]
    run ! grep -q '<b>' page.html
    [ ! -e ran ]
}

@test "no records, no dates, no work and times of zero still give a page" {
    local filter
    for filter in empty 'del(.result, .schedule, .artifact)' 'del(.result.at, .result.host)' \
        '.task.flops = 0' '.result.seconds = 0' '.result.seconds = 1e-300' '.score = 1e300' \
        '.score = 0' '.task |= {id}' 'select(input_line_number == 1)'; do
        rm -f page.html
        page_of ".result.host = \"far\" | $filter"
        [[ $(text) == *'Tuning table'*Roofline*'Failures by cause'* ]]
    done
}

@test "many records give a small page, which says what it leaves out" {
    jq -nc 'range(20000) as $n | {v: 1, task: {id: "\(if $n < 110 then $n else 109 end)", flops: 1e6},
        schedule: {id: "\($n)"}, score: ($n % 97),
        result: {kind: "fake", seconds: (1 + $n % 89)}} | select($n > 104) // del(.result)' |
        kiln report --html page.html
    [[ $(text) == *'110 tasks'*'These are the 100 tasks'*'One in '*' of 19891 trials'* ]]
    (($(wc -c <page.html) < 500000))
}

@test "without gnuplot the error names its package, and the table still works" {
    run -1 env PATH=/nonexistent "$KILN_BUILD/bin/kiln" report "$MEASURED" --html page.html
    [[ $output == *"--html needs gnuplot"*"package gnuplot-nox"* ]]
    [ ! -e page.html ]
    env PATH=/nonexistent "$KILN_BUILD/bin/kiln" report "$MEASURED"
}

@test "the page never replaces a database, and goes through a link or to stdout" {
    cp "$MEASURED" db
    run -1 kiln report --html db </dev/null
    cmp db "$MEASURED"
    ln -s page.html link
    kiln report --html link </dev/null
    [ -L link ]
    kiln report --html - </dev/null | cmp - page.html
    run -1 kiln report --html missing/page.html </dev/null
    [[ $output == *'cannot write missing/page.html'* ]]
    run -2 kiln report --html page.html --json
}
