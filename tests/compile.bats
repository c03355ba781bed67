# From an ONNX file to a library.
load helpers
load networks
load exporting

setup_file() {
    cd "$BATS_FILE_TMPDIR" || return
    for name in image text spelled_text dense; do
        mkdir "$name"
        networks write "$name" "$name/model.onnx"
    done
    kiln compile image/model.onnx --threads 2 --profile profile.jsonl -o image 2>said >table
    export MODELS=$BATS_FILE_TMPDIR
}

@test "a convolutional network is right with no database, and its library needs nothing of kiln's" {
    networks check image "$MODELS/image"
    grep -qE '([0-9]+) of \1 tasks had no record' "$MODELS/said"
    grep -q 'checked against the unfused graph' "$MODELS/said"
    [ "$(nm -D --defined-only "$MODELS/image/libmodel.so" | awk '{ print $3 }' | xargs)" = \
        "$(echo model_{clone,create,destroy,observe,run,run_on,supported})" ]
    [ "$(nm -g --defined-only "$MODELS/image/libmodel.a" | grep -c ' [A-Z] ')" = 7 ]
    [[ $(needed_libraries "$MODELS/image/libmodel.so") =~ ^libc.so.6( libgomp.so.1)?( libm.so.6)?$ ]]
}

@test "one library serves every length, and refuses those out of range" {
    kiln compile "$MODELS/text/model.onnx" -D 'length<=40' -o out
    networks check text out 1 2 7 16 33 40
    grep -q 'length: from 1 to 40' out/model.h
    with_networks <<'END'
import unittest
plan, (feed, _) = plan_in("out"), text()[1](3)
for inputs, kind, words in [
    ({name: value[:, :0].copy() for name, value in feed.items()}, ValueError, "from 1 to 40, not 0"),
    ({name: value.repeat(14, 1) for name, value in feed.items()}, ValueError, "to 40, not 42"),
    ({**feed, "ids": feed["ids"] + 50}, IndexError, "out of range"),
    ({**feed, "mask": feed["ids"]}, TypeError, "mask must have dtype bool"),
    ({"ids": feed["ids"]}, ValueError, "takes the inputs"),
]:
    with unittest.TestCase().assertRaisesRegex(kind, words):
        plan.run(inputs)
assert_right(plan.clone(), *text()[1](5))
END
}

@test "slices, splits and scatters along a run-time size serve the least sizes that they can" {
    with_networks <<'END'
b = Builder(opset=18)
x, k = b.input("x", ["B", "L"]), b.constant
def cut(x, start, end=2**62):
    return b("Slice", x, k([start]), k([end]), k([1]))
b.nodes.append(helper.make_node("Split", [x], ["front", "back"], axis=1, num_outputs=2))
rest = b("Reshape", cut(x, 1), k([-1]))
onnx.save(b.model(
    last=b("Gather", cut(x, -4), k(-1), axis=1),
    steps=b("Sub", cut(x, 2), cut(x, 0, -2)),
    swapped=b("Concat", "back", "front", axis=1),
    put=b("ScatterElements", k([0], np.float32), b("Cast", b("Mul", rest, k(0, np.float32)), to=7), rest),
), "model.onnx")
END
    run -0 kiln compile model.onnx -D 'B<=3' -D 'L<=512' -o out
    [[ $output == *'a call needs L >= 2'* && $output != *'needs B'* ]]
    with_networks <<'END'
for rows, length in (1, 2), (3, 3), (2, 129):
    x = np.random.default_rng(0).random((rows, length), np.float32)
    got = plan_in("out").run({"x": x})
    assert np.array_equal(got["last"], x[:, -1]) and np.array_equal(got["steps"], x[:, 2:] - x[:, :-2])
    assert np.array_equal(got["swapped"], np.roll(x, length // 2, 1)) and got["put"] == x[-1, -1]
END
}

@test "a decoder's step takes a cache that may be empty, and a mask as long as both" {
    with_networks <<'END'
b = Builder(opset=23)
x, past = b.input("x", [1, "new", 16]), b.input("past", [1, 1, "old", 8])
mask, places = b.input("mask", [1, "old + new"], TensorProto.BOOL), b.input("places", [1, "new"], TensorProto.INT64)
angles = np.outer(np.arange(9), [1, 0.5, 0.3, 0.1])
q = b("RotaryEmbedding", x, b.constant(np.cos(angles), np.float32), b.constant(np.sin(angles), np.float32), places, num_heads=2)
k = b("Slice", x, b.constant([0]), b.constant([8]), b.constant([2]))
b.nodes.append(helper.make_node("Attention", [q, k, k, mask, past, past], ["mixed", "keys"], q_num_heads=2, kv_num_heads=1, is_causal=1))
onnx.save(b.model(y="mixed", present="keys"), "model.onnx")
END
    kiln compile model.onnx -D 'new<=4' -D 'old<=5' -o out
    with_networks <<'END'
random = np.random.default_rng(0)
for old, new in (0, 3), (5, 1), (2, 4):
    x, past = random.random((1, new, 16), np.float32), random.random((1, 1, old, 8), np.float32)
    places, mask = np.arange(old, old + new), np.arange(old + new) != 1
    halves = x.reshape(new, 2, 2, 4)
    turned = (halves[:, :, 0] + 1j * halves[:, :, 1]) * np.exp(1j * np.outer(places, [1, 0.5, 0.3, 0.1]))[:, None]
    keys = np.concatenate([past[0, 0], x[0, :, :8]])
    powers = np.exp(np.concatenate([turned.real, turned.imag], 2) @ keys.T / 8**0.5)
    powers *= (mask & (np.arange(old + new) <= places[:, None]))[:, None]
    y = (powers / powers.sum(2, keepdims=True) @ keys).reshape(1, new, 16)
    feed = {"x": x, "past": past, "mask": mask[None], "places": places[None]}
    assert_right(plan_in("out"), feed, {"y": y, "present": keys[None, None]})
END
}

@test "enlarging with aligned corners ends on the last element, whatever the scale" {
    with_networks <<'END'
b = Builder()
y = b("Resize", b.input("x", [5]), "", b.constant([1.5], np.float32), mode="linear", coordinate_transformation_mode="align_corners")
onnx.save(b.model(y=y), "model.onnx")
END
    assemble_plainly out model.onnx
    with_networks <<<'assert_right(plan_in("out"), {"x": np.arange(5, dtype="f4")}, {"y": np.linspace(0, 4, 7)})'
}

@test "an output's memory is used again only when no view of it is left" {
    with_networks <<<'b = Builder(); onnx.save(b.model(y=b("Neg", b.input("x", [100, 100]))), "model.onnx")'
    assemble_plainly out model.onnx
    with_networks <<'END'
plan = plan_in("out")
call = lambda value: plan.run({"x": np.full((100, 100), value, "f4")})["y"]
view = call(1)[3:].T[2]
second = call(2)
address = second.ctypes.data
del second
third, fourth = call(3), call(4)
assert third.ctypes.data == address
assert (view == -1).all() and (third == -3).all() and (fourth == -4).all()
END
}

@test "a call takes the kernels of the nearest --at" {
    local flags=("$MODELS/spelled_text/model.onnx" -D 'length<=40' --at 'length=2,32')
    kiln extract "${flags[@]}" | jq -c '.schedule.steps = []' | kiln assemble "${flags[@]}" --profile times -o out
    networks check spelled_text out 1 8 9 40
    [ "$(jq -sc 'map(.task.at[][]) | unique' times)" = '[1,31]' ]
}

@test "a C program runs clones on its own threads, and no other weights file is taken" {
    networks write dense model.onnx 1
    assemble_plainly other model.onnx
    kiln compile "$MODELS/dense/model.onnx" --no-openmp -o out
    head -c -1 out/model.weights >cut.weights
    cat >main.c <<'END'
#include "model.h"
#include <assert.h>
#include <stdio.h>
#include <string.h>
static void backwards(void *context, int64_t count, model_task task, void *data)
{
    while (count-- > 0)
        task(data, count);
}
static void tell(void *context, int64_t call, const void *result)
{
    static const char *const names[] = {model_CALLS};
    printf("%s %d\n", names[call], result == context);
}
int main(void)
{
    assert(!model_create("other/model.weights") && !model_create("cut.weights") && !model_create("lost"));
    assert(!model_create("out") && !model_create(NULL));
    float x[18], y[12], z[12];
    for (int i = 0; i < 18; i++)
        x[i] = i;
    model_plan *plan = model_create("out/model.weights"), *twin = model_clone(plan);
    model_observe(plan, tell, y);
    assert(model_run(plan, x, y) == model_OK);
    model_destroy(plan);
    assert(model_run_on(twin, backwards, NULL, x, z) == model_OK && !memcmp(y, z, sizeof y));
    model_destroy(twin);
    return fwrite(z, sizeof z, 1, stderr) != 1;
}
END
    cc -Iout main.c out/libmodel.a -lm -o main
    [ "$(./main 2>y)" = 'matmul_relu_1 1' ]
    with_networks <<<'assert np.allclose(np.fromfile("y", np.float32), dense()[1](0)[1]["y"].ravel())'
    cp other/model.weights out
    run -1 networks check dense out
    [[ $output == *'is cut short or of another compilation'* ]]
}

@test "run_on gives what run does, through a network of parallel kernels" {
    cat >main.c <<'END'
#include "model.h"
#include <string.h>
static int steps;
static void backwards(void *context, int64_t count, model_task task, void *data)
{
    for (steps++; count-- > 0;)
        task(data, count);
}
int main(int count, char **words)
{
    static float x[2 * 3 * 12 * 12], scores[2][10], features[2][2 * 4 * 12 * 12];
    for (int i = 0; i < 2 * 3 * 12 * 12; i++)
        x[i] = i % 7;
    model_plan *plan = model_create(words[1]);
    return model_run(plan, x, scores[0], features[0]) ||
           model_run_on(plan, backwards, NULL, x, scores[1], features[1]) || steps < 5 ||
           memcmp(scores[0], scores[1], sizeof *scores) || memcmp(features[0], features[1], sizeof *features);
}
END
    kiln extract "$MODELS/image/model.onnx" --threads 2 |
        jq -c '.schedule.steps = ["parallel \(.task.workload.source | capture("output (?<name>\\w+)").name) i"]' |
        kiln assemble "$MODELS/image/model.onnx" --threads 2 -o out
    cc -Iout main.c out/libmodel.a -lgomp -lm -o main
    ./main out/model.weights
    networks check image out
}

@test "a wrong kernel is named, and nothing is replaced" {
    local name model=$MODELS/image/model.onnx
    assemble_plainly out "$model"
    cp -r out before
    # The linker swaps one task's object for that of a workload that pads with 1, and not with 0.
    kiln extract "$model" | jq -c '.schedule.steps = []' >records
    sed -n 2p records | jq -c '.task.workload.source |= sub(" : 0\n"; " : 1\n")' >wrong
    name=$(jq -r .task.name wrong)
    "$PROGRAMS/bare_object" "model_$name" <wrong >wrong.o
    mkdir bin
    # shellcheck disable=SC2016 # the script expands them
    printf '#!/bin/sh\nfor file; do case $file in */1.task.o) cp "%s" "$file" ;; esac; done\nexec "%s" "$@"\n' \
        "$PWD/wrong.o" "$(command -v ld)" >bin/ld
    chmod +x bin/ld
    PATH=$PWD/bin:$PATH run -1 kiln assemble "$model" -o out records
    [[ $output == *"its check failed, first in call 1, of the task $name "*'/Relu: element '* ]]
    diff -r before out
}

@test "a near-tie that falls the other way fails no check, and data that tell nothing are warned of" {
    with_networks <<'END'
b = Builder()
y = b("Floor", b("Mul", b("MatMul", b.input("x", [64, 300]), b.weight(300, 64)), b.constant(1e4, np.float32)))
onnx.save(b.model(y=b("MatMul", b("Sin", y), b.weight(64, 8))), "ties.onnx")
b = Builder()
onnx.save(b.model(y=b("Sqrt", b("Sub", b.input("x", [9]), b.constant(5, np.float32)))), "roots.onnx")
np.save("x.npy", np.arange(5, 14, dtype=np.float32))
END
    run -0 assemble_plainly out ties.onnx
    [[ $output == *'task by task from where rounding parts the two'* ]]
    run -0 assemble_plainly out roots.onnx
    [[ $output == *'9 of 9 elements of the outputs are NaN'* ]]
    run -0 assemble_plainly out roots.onnx --input x=x.npy
    [[ $output != *NaN* ]]
}

@test "every way of storing a weight gives the same file" {
    with_networks <<'END'
import os
def stored(name, change, **options):
    b = Builder()
    x = b.input("x", [3, 6])
    for dtype in np.float32, np.float16, np.float64, np.int8, np.uint8, np.int16, np.uint32, np.int64:
        x = b("Add", x, b("Cast", b.constant(np.arange(6) * 3 - 4, dtype), to=TensorProto.FLOAT))
    model = b.model(y=x)
    change(model.graph)
    os.mkdir(name)
    onnx.save(model, f"{name}/model.onnx", **options)
def typed(graph):
    for tensor in graph.initializer:
        tensor.CopyFrom(helper.make_tensor(tensor.name, tensor.data_type, [6], numpy_helper.to_array(tensor)))
        assert not tensor.raw_data
def nodes(graph):
    while graph.initializer:
        tensor = graph.initializer.pop()
        graph.node.insert(0, helper.make_node("Constant", [], [tensor.name], value=tensor))
def listed(graph):
    graph.input.extend(helper.make_tensor_value_info(t.name, t.data_type, [6]) for t in graph.initializer)
for change in typed, nodes, listed:
    stored(change.__name__, change)
stored("raw", id)
stored("one", id, save_as_external_data=True, size_threshold=0)
stored("many", id, save_as_external_data=True, size_threshold=0, all_tensors_to_one_file=False)
END
    for way in raw typed nodes listed one many; do
        assemble_plainly "$way" "$way/model.onnx"
        cmp raw/model.weights "$way/model.weights"
    done
    with_networks <<<'row = np.arange(6) * 3 - 4
total = sum(row.astype(t).astype(float) for t in ("f4", "f2", "f8", "i1", "u1", "i2", "u4", "i8"))
assert np.allclose(plan_in("raw").run({"x": np.zeros((3, 6), "f4")})["y"], total, rtol=1e-6)'
}

@test "functions, a known If, f16, and outputs that are inputs or constants, under any names" {
    with_networks <<'END'
b = Builder()
odd = 'x */ "\\\n??/é'
x = b.input(odd, [2, 3], TensorProto.FLOAT16)
leaky = helper.make_node("LeakyRelu", ["a"], ["b"])
leaky.attribute.add(name="alpha", ref_attr_name="slope", type=1)
def branch(kind):
    node = helper.make_node(kind, [x], [kind])
    return helper.make_graph([node], kind, [], [helper.make_empty_tensor_value_info(kind)])
wide = b("Greater", b("Size", x), b.constant(5))
y = b("Leak", b("If", wide, then_branch=branch("Neg"), else_branch=branch("NonZero")), domain="own", slope=0.5)
model = b.model(y=y, again=y, same=x, fixed=b.constant([1, 2]), empty=b("Slice", x, b.constant([2]), b.constant([2])))
model.functions.append(helper.make_function("own", "Leak", ["a"], ["b"], [leaky], [], ["slope"]))
onnx.save(model, "model.onnx")
import subprocess
subprocess.run(["kiln", "compile", "model.onnx", "-o", "out"], check=True)
subprocess.run(["cc", "-Wall", "-Werror", "-std=c99", "-fsyntax-only", "out/model.h"], check=True)
x = np.arange(-2, 4, dtype=np.float16).reshape(2, 3)
got = plan_in("out").run({odd: x})
assert got["y"].tolist() == got["again"].tolist() == [[2, 1, 0], [-0.5, -1, -1.5]] and got["y"].dtype == x.dtype
assert (got["same"] == x).all() and got["fixed"].tolist() == [1, 2] and got["empty"].shape == (0, 3)
END
}

@test "nodes may come in any order, and a branch's names are its own" {
    with_networks <<'END'
b, node = Builder(), helper.make_node
branch = helper.make_graph([node("Neg", ["late"], ["t"])], "branch", [], [helper.make_empty_tensor_value_info("t")])
b.nodes += [node("If", [b.constant(True, bool)], ["a"], then_branch=branch, else_branch=branch), node("Add", ["a", "t"], ["sum"]),
            node("Exp", [b.input("x", [2])], ["t"]), node("Abs", ["x"], ["late"])]
onnx.save(b.model(y="sum"), "model.onnx")
b.nodes[3].input[0] = "sum"
onnx.save(b.model(z="sum"), "cycle.onnx")
END
    assemble_plainly out model.onnx
    with_networks <<<'x = np.array([-1, 2], "f4"); assert_right(plan_in("out"), {"x": x}, {"y": np.exp(x) - abs(x)})'
    run -1 kiln extract cycle.onnx
    [[ $output == *'it is in a cycle of nodes'* ]]
}

@test "random chains of moves and arithmetic give what NumPy does" {
    "$ROOT/tests/onnx/python" -B "$ROOT/tests/onnx/random_graphs.py" 0 12
}

@test "the profile has each task's time in its place, in the table and on the page" {
    [ "$(jq -s 'all(.result.in_network and .result.seconds > 0)' "$MODELS/profile.jsonl")" = true ]
    [ "$(grep -c '(in-network)' "$MODELS/table")" = "$(kiln extract "$MODELS/image/model.onnx" | wc -l)" ]
    kiln report "$MODELS/profile.jsonl" --html page.html
    grep -q 'Where the time goes' page.html
    # They never displace a time of the kernel alone.
    head -n 1 "$MODELS/profile.jsonl" | jq -c '., (.result = {kind: "measured", seconds: 1} | .schedule = {steps: []})' |
        kiln rank --top 1 | jq -e '.result.seconds == 1'
}

@test "tune takes a network, and compile finds its records again" {
    local model=$MODELS/dense/model.onnx
    kiln tune "$model" --trials 3 --db db.jsonl -o out
    networks check dense out
    run -0 kiln compile "$model" --db db.jsonl -o again
    [[ $output != *'no record'* ]]
    cmp out/libmodel.so again/libmodel.so
    run -1 kiln compile "$model" --db lost.jsonl -o again
    run -2 kiln tune "$EXAMPLES/matmul.kiln" --shape x=1
    run -1 kiln assemble "$model" --threads 7 -o out db.jsonl
    [[ $output == *'there is no kernel for the task matmul_relu_1'* ]]
}

@test "a cold network is timed cold, by tune and by batch, and such records are preferred" {
    local flags=("$MODELS/dense/model.onnx" --threads 1 --target "$(kiln run --describe | jq -c '.caches = [64, 64, 64]')")
    kiln extract "${flags[@]}" | kiln tune --trials 1 --db tuned.jsonl
    kiln batch "${flags[@]}" --trials 1 --db db.jsonl -o out
    networks check dense out
    [ "$(jq -s 'all(.result.cold_constants)' tuned.jsonl db.jsonl)" = true ]
    jq -c '.result = {kind: "measured", seconds: 1e-9} | .schedule = {steps: []}' tuned.jsonl >>db.jsonl
    kiln compile "${flags[@]}" --db db.jsonl -o again
    cmp out/libmodel.so again/libmodel.so
}
