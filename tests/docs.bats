load helpers
load networks

# Writes a page as a script. `sh` blocks are run, with small budgets. A block that follows a line
# ending in "as `FILE`:" is saved as FILE. A line that ends in "# prints: TEXT" must print that.
# Lines that build or install kiln, or fetch anything, are left out.
as_script() {
    awk '
        /^```/ && !open {
            open = 1
            run = $0 == "```sh"
            if (!run && match(before, /as `[^`]+`:$/))
                print "cat >" (file = substr(before, RSTART + 4, RLENGTH - 6)) " <<\\END_OF_FILE"
            next
        }
        /^```/ {
            if (file) print "END_OF_FILE"
            open = run = file = ""
            next
        }
        file { print }
        run && !/^(make|sudo|git|curl) / {
            gsub(/--time [0-9.]+/, "--trials 6")
            gsub(/--race-time [0-9.]+/, "--race-time 0.1")
            gsub(/-n [0-9][0-9]+/, "-n 8")
            if (match($0, / +# prints: /))
                print "[ \"$(" substr($0, 1, RSTART - 1) ")\" = \"" substr($0, RSTART + RLENGTH) "\" ]"
            else
                print
        }
        /./ { before = $0 }
    ' "$1"
}

follow() {
    ln -s "$EXAMPLES" examples
    as_script "$ROOT/$1" >page.sh
    # The python3 on PATH may be one that does not see Debian's modules.
    python3 -c 'import numpy' 2>/dev/null || PATH=$KILN_BUILD/bin:/usr/bin:$PATH
    bash -eux -o pipefail page.sh </dev/null
}

@test "the commands in the README work" {
    follow README.md
    [ -s out/libdense.a ]
    [ "$(kiln report --json db.jsonl | jq -r '.tasks[0].kind')" = measured ]
}

@test "the tutorial leads from a workload to programs that print the right numbers" {
    follow docs/tutorial.md
    [ "$(./main)" = "128 28 0" ]
    grep -q 'memory, [0-9]* GB/s' report.html
}

@test "the tutorial on networks leads from a model to programs that print the right number" {
    local expected
    expected=$(
        with_networks <<'END'
b = Builder()
ids, mask, types = (b.input(name, ["batch_size", "sequence_length"], TensorProto.INT64)
                    for name in ("input_ids", "attention_mask", "token_type_ids"))
words, kinds, widening = b.weight(8000, 4), b.weight(2, 4), b.weight(4, 384)
x = b("MatMul", b("Add", b("Gather", words, ids), b("Gather", kinds, types)), widening)
x = b("Mul", x, b("Unsqueeze", b("Cast", mask, to=TensorProto.FLOAT), b.constant([2])))
onnx.save(b.model(last_hidden_state=x), "model.onnx")
w = b.weights
print(f"{(w[words][101] + w[kinds][0]) @ w[widening][:, 0]:.4f}")
END
    )
    follow docs/networks.md >printed
    [ "$(grep -cxFe "$expected" printed)" = 2 ]
    grep -q 'Where the time goes' profile.html
    [ -s fixed/model.weights ]
}

@test "the recipes work, one after another" {
    follow docs/recipes.md
    [ -s trials.csv ]
    [ "$(kiln show --schedule before.jsonl)" != "$(kiln show --schedule after.jsonl)" ]
    [ -s out/libmatmul.a ]
}

@test "every make target that the docs name exists" {
    local target count=0
    # shellcheck disable=SC2016 # the backquotes are Markdown's
    while read -r target; do
        grep -qE "^([-a-z0-9]+ )*$target( [-a-z0-9]+)*:" "$ROOT/Makefile" "$ROOT"/mk/*.mk ||
            { echo "no target $target" && false; }
        count=$((count + 1))
    done < <(grep -ohE '(^|`)make [a-z][-a-z0-9]*(`|$| +[#A-Z])' "$ROOT/README.md" "$ROOT"/docs/*.md |
        tr -d '`' | cut -d ' ' -f 2 | sort -u)
    ((count > 3))
}

@test "every link in the docs leads to a file" {
    local page link count=0
    for page in "$ROOT/README.md" "$ROOT"/docs/*.md; do
        while read -r link; do
            [ -e "${page%/*}/$link" ] || { echo "$page: $link" && false; }
            count=$((count + 1))
        done < <(grep -oE '\]\([^ :)#]+[#)]' "$page" | sed -E 's/^..(.*).$/\1/')
    done
    ((count > 10))
}

@test "a search made of the commands alone works" {
    follow docs/own-search.md
    [ -s children.jsonl ]
}

@test "the architecture's example prints the loops that the page shows, by the passes that it lists" {
    follow docs/architecture.md >printed
    # shellcheck disable=SC2016 # the backquotes are Markdown's
    sed -n '/^```text$/,/^```$/p' "$ROOT/docs/architecture.md" | grep -vE '```|^ *\.\.\.$' >shown
    (($(wc -l <shown) > 10))
    run -1 grep -vxFf printed shown
    [ "$(grep -oP '^\| .\K\w+(?=. \| (both|CPU|GPU) )' "$ROOT/docs/architecture.md")" = \
        "$(grep -oP '\{NAMED\(\K\w+' "$ROOT/lib/lower/lower.c")" ]
}

@test "every function that tune takes from its libraries is documented" {
    local name count=0
    while read -r name; do
        grep -qE "^[^#]*(^|[ (|;])$name( |$)" "$ROOT/pipelines/tune" || continue
        ! grep -q "^$name()" "$ROOT/pipelines/tune" || continue
        grep -qE "^\| [^|]*\`${name}[ \`]" "$ROOT/docs/own-search.md"
        count=$((count + 1))
    done < <(bash -c 'source "$ROOT/pipelines/search.bash" && compgen -A function')
    ((count >= 18))
}
