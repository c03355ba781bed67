# What a network's plan keeps between calls, and the examples that generate with it.
load helpers
load networks

STATE=(--state 'past.*=present.*')

setup_file() {
    export DECODER=$BATS_FILE_TMPDIR
    networks write decoder "$DECODER/model.onnx"
    kiln compile "$DECODER/model.onnx" -D batch=1 -D 'length<=4' -D 'past<=12' --at length=1,4 \
        "${STATE[@]}" -o "$DECODER"
}

# Runs Python from stdin with a `plan` from the folder $1, and `step`, which feeds it and checks it.
with_decoder() {
    {
        cat <<'END'
plan, logits_of = plan_in(sys.argv[1]), decoder()[1]
tokens = np.random.default_rng(1).integers(0, 70, (2, 40))
def feed(first, end, rows=1):
    return {"input_ids": tokens[:rows, first:end].copy(), "attention_mask": np.ones((rows, end), "i8")}
def step(first, end, rows=1, plan=plan):
    assert_right(plan, feed(first, end, rows), {"logits": logits_of(tokens[:rows, :end])[:, first:]})
    assert plan.length == end
END
        cat
    } | with_networks "$1"
}

@test "a prompt and single tokens give what the whole sequence does, and a clone starts empty" {
    with_decoder "$DECODER" <<'END'
assert plan.inputs == ["input_ids", "attention_mask"]
for first, end in (0, 4), (4, 5), (5, 7), (7, 8):
    step(first, end)
twin = plan.clone()
step(0, 1, plan=twin)
step(8, 9)
step(1, 3, plan=twin)
END
}

@test "a call that fails, or would pass the bound, leaves the state whole" {
    with_decoder "$DECODER" <<'END'
for first, end in (0, 4), (4, 8), (8, 10):
    step(first, end)
assert "past its bound of 12" in refusal(ValueError, plan.run, feed(10, 13))
assert "attention_mask must have shape (1, 11)" in refusal(ValueError, plan.run, feed(9, 10))
refusal(IndexError, plan.run, feed(10, 11) | {"input_ids": np.array([[70]])})
step(10, 12)
refusal(ValueError, plan.run, feed(12, 13))
END
}

@test "rewind keeps the first rows" {
    with_decoder "$DECODER" <<'END'
step(0, 4)
for rows in -1, 5:
    assert "from 0 to 4" in refusal(ValueError, plan.rewind, rows)
plan.rewind(2)
tokens[:, 2:] = tokens[::-1, 2:]
step(2, 5)
plan.rewind(0)
step(0, 1)
END
}

@test "no kernel writes the rows that the state has, and the kernels of both sizes share the weights" {
    sources_of "$DECODER/model.onnx" -D batch=1 -D 'length<=4' -D 'past<=12' "${STATE[@]}" >sources
    grep '^output.* stride ' sources
    run -1 grep '^output[^=]*past[^=]* stride ' sources
    kiln extract "$DECODER/model.onnx" -D batch=1 -D 'length<=4' -D 'past<=12' "${STATE[@]}" --threads 1 \
        --target "$(kiln run --describe | jq -c '.caches = [64, 64, 64]')" | jq -se 'map(.task.cold_inputs // empty | length) == [2]'
    # The table of embeddings is the last product's weights too.
    with_networks <<'END'
b = Builder()
table = b.weight(4099, 64)
y = b("MatMul", b("MatMul", b("Gather", table, b.input("ids", ["n"], TensorProto.INT64)), b.weight(64, 64)), b("Transpose", table))
onnx.save(b.model(y=y), "model.onnx")
ids = np.array([4098, -1, 0, 33])
np.savez("case", ids=ids, y=b.weights[table][ids] @ b.weights["constant1"] @ b.weights[table].T)
END
    kiln compile model.onnx -D 'n<=32' --at n=1,4,32 -o out
    (($(wc -c <out/model.weights) * 100 < $(wc -c <model.onnx) * 105))
    with_networks <<'END'
case, plan = np.load("case.npz"), plan_in("out")
for n in 1, 2, 4:
    assert_right(plan, {"ids": case["ids"][:n]}, {"y": case["y"][:n]})
assert plan.run({"ids": case["ids"][:0]})["y"].shape == (0, 4099)
refusal(IndexError, plan.run, {"ids": np.array([4099])})
END
}

@test "a batch keeps its size while the state has rows, and the mask's bound holds for the state" {
    with_networks <<<'np.save("ids", np.array([[5, 6, 7]])); np.save("mask", np.ones((1, 3), "i8"))'
    assemble_plainly out "$DECODER/model.onnx" -D 'batch<=2' -D 'length<=4' -D 'past<=12' -D 'total<=6' "${STATE[@]}" \
        --input attention_mask=mask.npy --input input_ids=ids.npy
    with_decoder out <<'END'
step(0, 3, rows=2)
assert "change the state's batch" in refusal(ValueError, plan.run, feed(3, 4, rows=1))
refusal(ValueError, plan.run, feed(3, 7, rows=2))
step(3, 6, rows=2)
plan.rewind(0)
step(0, 2, rows=1)
END
}

@test "a state that is replaced starts from zero, and goes back only to the start" {
    with_networks <<'END'
b = Builder()
x, h, rows = b.input("x", [1, 3]), b.input("h", [1, 3]), b.input("rows", ["n", 3])
picked = b("Gather", x, b.input("pick", [1], TensorProto.INT64), axis=1)
mixed = b("Add", b("Mul", h, b.constant(0.5, "f4")), x)
grown = b("Concat", b("Neg", rows), mixed, axis=0)
onnx.save(b.model(h2=mixed, rows2=grown, y=b("Add", grown, picked)), "model.onnx")
END
    run -0 assemble_plainly out model.onnx -D 'n<=3' --state h=h2 --state rows=rows2
    [[ $output == *"1 of the state's outputs are not just their inputs with rows added"* ]]
    with_networks <<'END'
plan = plan_in("out")
for _ in range(2):
    h, rows = np.zeros((1, 3)), np.zeros((0, 3))
    for x in np.arange(9, dtype="f4").reshape(3, 1, 3):
        refusal(IndexError, plan.run, {"x": x + 50, "pick": np.array([3])})
        h = h / 2 + x
        rows = np.concatenate([-rows, h])
        assert_right(plan, {"x": x, "pick": np.array([1])}, {"y": rows + x[0, 1]})
    assert "only go back to 0" in refusal(ValueError, plan.rewind, 1)
    plan.rewind(0)
END
}

@test "grouped-query attention grows its cache in place, in f16 too, and refuses padding" {
    local kind
    for kind in float32 float16; do
        with_networks $kind <<'END'
b, kind = Builder(opset=21), numpy_helper.from_array(np.zeros(1, sys.argv[1])).data_type
x, mask = b.input("x", [1, "length", 32], kind), b.input("mask", [1, "total"], TensorProto.INT64)
past = [b.input(f"past.{name}", [1, 1, "past", 8], kind) for name in "kv"]
last = b("Cast", b("Sub", b("ReduceSum", mask, b.constant([1])), b.constant(1)), to=TensorProto.INT32)
total = b("Cast", b("Gather", b("Shape", mask), b.constant(1)), to=TensorProto.INT32)
b.nodes.append(helper.make_node("GroupQueryAttention", [x, "", "", *past, last, total], ["mixed", "k", "v"],
                                num_heads=2, kv_num_heads=1, domain="com.microsoft"))
onnx.save(b.model(y="mixed", **{"present.k": "k", "present.v": "v"}), "model.onnx")
END
        run -0 kiln compile model.onnx -D 'length<=3' -D 'past<=8' --shape mask=1,past+length "${STATE[@]}" -o out
        [[ $output == *'takes no padding'* && $output != *warning* ]]
        with_networks $kind <<'END'
plan, x = plan_in("out"), np.random.default_rng(0).random((1, 6, 32)).astype(sys.argv[1])
q, k, v = np.split(x[0].astype("f8").reshape(6, 4, 8).transpose(1, 0, 2), [2, 3])
powers = np.tril(np.exp(q @ k[0].T / 8**0.5))
y = (powers / powers.sum(2, keepdims=True) @ v[0]).transpose(1, 0, 2).reshape(1, 6, 16)
for first, end in (0, 3), (3, 4), (4, 6):
    feed = {"x": x[:, first:end], "mask": np.ones((1, end), "i8")}
    if first > 0:
        assert "padding" in refusal(IndexError, plan.run, feed | {"mask": np.arange(end)[None].clip(0, 1)})
    np.testing.assert_allclose(plan.run(feed)["y"], y[:, first:end], 4 * np.finfo(x.dtype).eps)
END
    done
}

@test "pairs that cannot be kept are refused, with the cause" {
    local flags=("$DECODER/model.onnx" -D batch=1 -D 'length<=4')
    refused() {
        run "-$1" kiln extract "${flags[@]}" "${@:3}"
        [[ $output == *"$2"* ]]
    }
    refused 2 'one * on each side' -D 'past<=8' --state 'past.*=present.0.key'
    refused 1 'has no such input' -D 'past<=8' --state 'cache.*=present.*'
    refused 1 "'past.0.key' has no output 'next.0.key'" -D 'past<=8' --state 'past.*=next.*'
    refused 1 'in another pair already' -D 'past<=8' "${STATE[@]}" --state past.0.key=present.1.key
    refused 1 'must be a run-time size' -D past=8 "${STATE[@]}"
    refused 1 'one call may add 4 rows, and the bound is 3' -D 'past<=3' "${STATE[@]}"
    refused 1 'differ in type or in rank' -D 'past<=8' --shape attention_mask=1,past+length --state past.0.key=logits
    refused 1 "give -D 'past=N' (or" "${STATE[@]}"
}

@test "the examples in C and Python choose the likeliest token each time" {
    cc -Wall -Wextra -Werror -DVOCABULARY=70 -DCHUNK=4 "$EXAMPLES/generate.c" -I"$DECODER" \
        "$DECODER/libmodel.a" -lgomp -lm -o generate
    ./generate "$DECODER/model.weights" 7 <<<'3 1 4 1 5 9' >ids
    run -2 ./generate "$DECODER/model.weights" 8 <<<'3 1 4 1 5 9'
    run -1 ./generate "$DECODER/model.weights" 1 <<<'70'
    with_decoder "$DECODER" <<'END'
import os, unittest.mock
expected = [3, 1, 4, 1, 5, 9]
while len(expected) < 13:
    expected.append(logits_of(np.array([expected]))[0, -1].argmax())
assert np.loadtxt("ids").tolist() == expected[6:] and len(set(expected[6:])) > 2
sys.modules["tokenizers"] = sys.modules["tokenizers.decoders"] = unittest.mock.Mock()
continuation = runpy.run_path(os.environ["EXAMPLES"] + "/generate.py")["continuation"]
assert [*continuation(plan, expected[:6], 4)] == expected[6:]
END
}
