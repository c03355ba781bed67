# From an ONNX file to tasks.
load helpers
load networks

setup_file() {
    for name in image text spelled_text dense; do
        networks write "$name" "$BATS_FILE_TMPDIR/$name.onnx"
    done
    export MODELS=$BATS_FILE_TMPDIR
}

@test "equal layers are one task, whose weight is their number" {
    kiln extract "$MODELS/text.onnx" -D length=12 --weight 2 >tasks
    [ "$(jq -sc 'map(.task.weight) | sort' tasks)" = '[2,2,2,4,4,16]' ]
    [ "$(jq -s 'map(.task.name) | unique | length' tasks)" = 6 ]
}

@test "every task is an ordinary workload, with the id that kiln task gives it" {
    local task
    { kiln extract "$MODELS/image.onnx" && kiln extract "$MODELS/text.onnx" -D 'length<=40'; } >tasks
    while read -r task; do
        [ "$(jq -r .task.workload.source <<<"$task" | kiln task - 2>warned | jq .task.id)" = "$(jq .task.id <<<"$task")" ]
        [ ! -s warned ]
    done <tasks
}

@test "a task's id depends on no weight and no layer's name" {
    with_networks <<'END'
model = image(seed=5)[0]
for node in model.graph.node:
    node.name = "other" + node.name
onnx.save(model, "tuned.onnx")
END
    run -1 cmp -s tuned.onnx "$MODELS/image.onnx"
    [ "$(kiln extract tuned.onnx)" = "$(kiln extract "$MODELS/image.onnx")" ]
}

@test "attention and a layer norm are one task each, however they are spelt" {
    for model in text spelled_text; do
        kiln extract "$MODELS/$model.onnx" -D length=12 |
            jq -r '.task.workload.source | [scan("(sum|max) over")[0]] | join(",")' | sort >"$model"
        [ "$(xargs <"$model")" = 'sum sum,max,sum,sum sum,sum' ]
    done
}

@test "channels go last, a batch norm goes into the weights, and a concatenation is written in place" {
    sources_of "$MODELS/image.onnx" >sources
    grep -qF 'output relu1: f32[i < 2, j < 12, k < 12, l < 8] = max(biased1[i, j, k, l], 0)' sources
    [ "$(sed -n '1,/^$/p' sources | grep -cE '^(let|output)')" = 4 ]
    grep -qF 'f32[i < 2, j < 12, k < 12, l < 8] stride [2304, 192, 16, 1]' sources
    run -1 grep -E 'concat|reshape|%' sources
}

@test "the graph is printed after any pass" {
    run -0 kiln extract "$MODELS/text.onnx" -D 'length<=40' --after import --after cut_into_tasks
    [[ $output == '# after import'*'let reshape'*'# /layer'*'# after cut_into_tasks'*'in the task of'* ]]
    [[ ${output#*# after cut_into_tasks} != *'let transpose'* ]]
    run -1 kiln extract "$MODELS/dense.onnx" --after fusion
    [[ $output == *"no pass 'fusion'; there are: import fold_scalars"* ]]
    # shellcheck disable=SC2016 # the backquotes are Markdown's
    [ "${output#*are: }" = "$(sed -n '/^## The passes/,/^## /s/^| `\([a-z_]*\)` .*/\1/p' "$ROOT/docs/graph.md" | xargs)" ]
}

@test "open dimensions are listed together, with the flags that settle them" {
    with_networks <<'END'
b = Builder()
y = b("Add", b.input("a", ["batch", "past + 1"]), b.input("b", [None, 3]))
onnx.save(b.model(y=y), "open.onnx")
END
    run -1 kiln extract open.onnx
    [[ $output == *"give -D 'batch=N' -D 'past + 1=N' --shape 'b=A,B,...'"* ]]
    run -0 sources_of open.onnx -D 'past + 1=3' -D 'batch<=9' --shape b=batch,3
    [[ $output == 'size batch <= 9'*'f32[i < batch * 3]'* ]]
    run -0 sources_of open.onnx --shape a=2,3 --shape b=1,3
    run -1 kiln extract open.onnx --shape a=2,3 --shape b=2,4
    [[ $output == *"the input 'b': its dimension 1 is 3, not 4" ]]
    run -1 kiln extract open.onnx -D bach=2
    [[ $output == *'-D bach: no input has a dimension of that name; they have batch, past + 1' ]]
    run -2 kiln extract open.onnx -D batch=-1
}

@test "all that is unsupported is listed at once, and what no output needs is passed over" {
    with_networks <<'END'
b = Builder()
x = b.input("x", [1, 2, 4, 4])
y = b("Add", b("NonZero", b("NonZero", x)), b("Fused", x, domain="com.example"))
z = b("Relu", b("Reshape", x, b.input("shape", [2], TensorProto.INT64)))
onnx.save(b.model(y=y, z=z, w=b("LeakyRelu", x, beta=1.0), v=b("MatMul", x, b.weight(3, 3))), "bad.onnx")
b = Builder()
b("NonZero", b.input("x", [2]))
onnx.save(b.model(y=b("Neg", "x")), "idle.onnx")
END
    run -1 --separate-stderr kiln extract bad.onnx
    [ -z "$output" ]
    # shellcheck disable=SC2154 # run sets it
    [[ $stderr == *'NonZero: kiln does not have this operator (2 nodes, such as /layer0/NonZero)'* ]]
    [[ $stderr == *'com.example.Fused: '*"give --const 'shape=FILE.npy'"*'its attribute beta'* ]]
    [[ $stderr == *'MatMul: the shapes [1, 2, 4, 4] and [3, 3] do not fit'*'6 in all'* ]]
    kiln extract idle.onnx
}

@test "kiln task points to extract" {
    run -1 kiln task "$MODELS/dense.onnx"
    [[ $output == *"is a network, not a workload: 'kiln extract'"* ]]
}

@test "a file that is cut anywhere, or is something else, gets a clear error" {
    local length
    for ((length = 0; length < $(wc -c <"$MODELS/dense.onnx"); length += 7)); do
        head -c "$length" "$MODELS/dense.onnx" >cut.onnx
        run -1 kiln extract cut.onnx
        [[ $output == 'kiln extract: cut.onnx is not a'*'ONNX model'* ]]
    done
    printf 'version https://git-lfs.github.com/spec/v1\n' >pointer.onnx
    run -1 kiln extract pointer.onnx
    [[ $output == *'is a Git LFS pointer'* ]]
}

@test "graphs that nest without end, and functions that call themselves, are refused" {
    with_networks <<'END'
def field(number, body):
    length, digits = len(body), b""
    while length > 127:
        length, digits = length >> 7, digits + bytes([length & 127 | 128])
    return bytes([number << 3 | 2]) + digits + bytes([length]) + body
graph = b""
for _ in range(20000):
    graph = field(1, field(5, field(6, graph)))
open("deep.onnx", "wb").write(field(7, graph))
b = Builder()
model = b.model(y=b("Twice", b.input("x", [2]), domain="own"))
calls = [helper.make_node("Twice", [a], [b], domain="own") for a, b in ("xm", "xy")]
model.functions.append(helper.make_function("own", "Twice", ["x"], ["y"], calls, []))
onnx.save(model, "endless.onnx")
END
    run -1 kiln extract deep.onnx
    [[ $output == *'is not an ONNX model'* ]]
    run -1 kiln extract endless.onnx
    [[ $output == *'it calls too many functions'* ]]
}

@test "external data are read only from within the model's folder" {
    mkdir inner
    with_networks <<'END'
import os
onnx.save(dense()[0], "inner/model.onnx", save_as_external_data=True, location="data", size_threshold=0)
os.link("inner/data", "secret")
os.symlink("../secret", "inner/link")
for name, location in dict(up="../secret", whole=os.path.abspath("secret"), link="link", lost="lost").items():
    model = onnx.load("inner/model.onnx", load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    open(f"inner/{name}.onnx", "wb").write(model.SerializeToString())
END
    kiln extract inner/model.onnx
    for name in up whole link; do
        run -1 kiln extract "inner/$name.onnx"
        [[ $output == *"lie outside the model's folder"* ]]
    done
    run -1 kiln extract inner/lost.onnx
    [[ $output == *'cannot read its external data inner/lost: No such file'* ]]
    truncate -s -1 inner/data
    run -1 kiln extract inner/model.onnx
    [[ $output == *'are cut short'* ]]
}

@test "a long chain of small operators is cut into tasks that keep to a workload's limits" {
    with_networks <<'END'
b = Builder()
x = b.input("x", [4, 8])
for _ in range(400):
    x = b("Tanh", b("Mul", x, b.weight(8)))
onnx.save(b.model(y=b("Concat", *[x] * 200, axis=1)), "long.onnx")
END
    kiln extract long.onnx >tasks
    (($(jq -s 'map(.task.workload.source | [scan("\n")] | length) | max' tasks) < 128))
}

@test "weights that outgrow the caches mark their tasks as cold" {
    local small
    small=$(kiln run --describe | jq -c '.caches = [64, 64, 64]')
    [ "$(kiln extract "$MODELS/dense.onnx" | jq .task.cold_constants)" = null ]
    [ "$(kiln extract "$MODELS/dense.onnx" --target "$small" --threads 1 | jq .task.cold_constants)" = true ]
}

@test "--at gives a task for each value, but none twice" {
    kiln extract "$MODELS/text.onnx" -D 'length<=40' >whole
    kiln extract "$MODELS/text.onnx" -D 'length<=40' --at length=32,2,2 >both
    (($(wc -l <both) == 2 * $(wc -l <whole)))
    run -1 kiln extract "$MODELS/text.onnx" -D 'length<=40' --at length=0
    [[ $output == *'cannot tune at length = 0: it runs from 1 to 40' ]]
}

@test "the docs list the operators that there are" {
    # shellcheck disable=SC2016 # the backquotes are Markdown's
    [ "$(sed -n '/^| Kind/,/^$/p' "$ROOT/docs/operators.md" | grep -oP '`\K[A-Z]\w+(?=`)' | sort)" = \
        "$({ echo If && grep -oP '^    \{"\K\w+' "$ROOT/lib/onnx/table.c"; } | sort)" ]
}
