# Quantised networks, and ONNX Runtime's operators for language models.
load helpers
load networks

@test "a product of dequantised tensors sums bytes, of either sign and with any zero points" {
    local types
    for types in 'uint8 int8 0' 'int8 uint8 9'; do
        # shellcheck disable=SC2086 # three words
        with_networks $types <<'END'
b, (data, stored, shift) = Builder(), sys.argv[1:]
codes = b.random.integers(0, 256, (6, 4, 3, 3), np.uint8).view(stored)
scales = b.random.uniform(0.01, 0.02, 6).astype("f4")
step, zero = b.constant(1 / 64, "f4"), b.constant(7, data)
x = b("DequantizeLinear", b("QuantizeLinear", b.input("x", [2, 4, 7, 7]), step, zero), step, zero)
w = b("DequantizeLinear", b.constant(codes, stored), b.constant(scales, "f4"), b.constant([int(shift)] * 6, stored), axis=0)
onnx.save(b.model(y=b("Conv", x, w, pads=[1] * 4, strides=[2, 2])), "model.onnx")
x = b.random.standard_normal((2, 4, 7, 7), "f4")
rounded = (np.clip(np.round(x * 64) + 7, np.iinfo(data).min, np.iinfo(data).max) - 7) / 64
np.savez("case", x=x, y=convolution(rounded, (codes - float(shift)) * scales[:, None, None, None], 2))
END
        sources_of model.onnx | grep -E 'i32.* = sum over .*: i32\(\w+\[.*\) \* i32\(W'
        kiln compile model.onnx -o out
        with_networks <<<'case = np.load("case.npz"); assert_right(plan_in("out"), {"x": case["x"]}, {"y": case["y"]})'
    done
}

@test "layers that are quantised as they run share their tasks, whatever their scales" {
    with_networks <<'END'
b = Builder()
y, x = b.input("x", [5, 16]), b.random.standard_normal((5, 16), "f4")
value, outputs, expected = x, {}, {}
for layer in "abc":
    codes, scale = b.random.integers(-128, 128, (16, 16)), np.float32(b.random.uniform(0.01, 0.02))
    b.nodes.append(helper.make_node("DynamicQuantizeLinear", [y], [layer + part for part in "qsz"]))
    whole = b("MatMulInteger", layer + "q", b.constant(codes, "i1"), layer + "z", b.constant(0, "i1"))
    y = b("Mul", b("Cast", whole, to=TensorProto.FLOAT), b("Mul", layer + "s", b.constant(scale, "f4")))
    step = (value.max() - value.min()) / np.float32(255)
    zero = np.round(-value.min() / step)
    value = ((np.clip(np.round(value / step) + zero, 0, 255) - zero) @ codes).astype("f4") * (step * scale)
onnx.save(b.model(y=y), "model.onnx")
np.savez("case", x=x, y=value)
END
    [ "$(kiln extract model.onnx | jq -s 'all(.task.weight == 3)')" = true ]
    kiln compile model.onnx -o out
    with_networks <<<'case = np.load("case.npz"); assert_right(plan_in("out"), {"x": case["x"]}, {"y": case["y"]})'
}

@test "weights in blocks are gathered and multiplied, with the activations in bytes only if the file allows" {
    with_networks <<'END'
b = Builder(opset=21)
def blocks(rows, depth, bits):
    count, shifts = -(-depth // 32), np.arange(0, 8, bits)
    codes, zeros = b.random.integers(0, 2**bits, (rows, count, 32)), b.random.integers(0, 2**bits, (rows, 4))
    scales = b.random.uniform(-0.1, 0.1, (rows, count)).astype("f4")
    pack = lambda x: (x.reshape(rows, -1, len(shifts)) << shifts).sum(2)
    real = ((codes - zeros[:, :count, None]) * scales[:, :, None]).reshape(rows, -1)[:, :depth]
    stored = b.constant(pack(codes), "u1"), b.constant(scales, "f4"), b.constant(pack(zeros)[:, : -(-count * bits // 8)], "u1")
    return stored, real
(table, *others), real = blocks(9, 96, 4)
ms = {"domain": "com.microsoft", "block_size": 32}
rows = b("GatherBlockQuantized", table, b.input("ids", ["n"], TensorProto.INT64), *others, **ms)
ids, x = np.array([8, 0, 3]), b.random.standard_normal((3, 80), "f4")
padded = np.pad(x, [(0, 0), (0, 16)]).reshape(3, 3, 32)
largest = abs(padded).max(2, keepdims=True)
narrowed = (np.round(padded * (127 / largest)) * largest / 127).reshape(3, -1)[:, :80]
outputs, expected = {"rows": rows}, {"rows": real[ids]}
b.input("x", ["n", 80])
for bits, level in (4, 4), (8, 4), (4, 0):
    stored, real = blocks(20, 80, bits)
    outputs[f"y{bits}{level}"] = b("MatMulNBits", "x", *stored, K=80, N=20, bits=bits, accuracy_level=level, **ms)
    expected[f"y{bits}{level}"] = (narrowed if level else x) @ real.T
onnx.save(b.model(**outputs), "model.onnx")
np.savez("feed", ids=ids, x=x)
np.savez("expected", **expected)
END
    [ "$(kiln extract model.onnx -D 'n<=4' | wc -l)" = 4 ]
    kiln compile model.onnx -D 'n<=4' -o out
    with_networks <<<'assert_right(plan_in("out"), dict(np.load("feed.npz")), dict(np.load("expected.npz")))'
}

@test "grouped-query attention writes each sequence's token after its own rows of the cache" {
    with_networks <<'END'
b, ms = Builder(opset=21), {"domain": "com.microsoft"}
x, skip, past = b.input("x", [2, 1, 32]), b.input("skip", [2, 1, 32]), b.input("past", [2, 1, 5, 8])
angles, gain = np.outer(np.arange(9), [1, 0.5, 0.3, 0.1]), b.weight(32)
b.nodes.append(helper.make_node("SkipSimplifiedLayerNormalization", [x, skip, gain], ["normed", "", "", "added"], **ms))
given = [b.input("last", [2], TensorProto.INT32), b.constant(6, "i4"), b.constant(np.cos(angles), "f4"), b.constant(np.sin(angles), "f4")]
b.nodes.append(helper.make_node("GroupQueryAttention", ["normed", "", "", past, past, *given], ["mixed", "k", "v"],
                                num_heads=2, kv_num_heads=1, do_rotary=1, **ms))
onnx.save(b.model(y="mixed", keys="k", sum="added"), "model.onnx")
x, skip, past = (b.random.standard_normal(shape, "f4") for shape in [(2, 1, 32), (2, 1, 32), (2, 1, 5, 8)])
heads = ((x + skip) / np.sqrt(((x + skip) ** 2).mean(2, keepdims=True)) * b.weights[gain]).reshape(2, 4, 8)
last, y, keys = np.array([5, 2], "i4"), np.zeros((2, 1, 16)), np.zeros((2, 1, 6, 8))
for i, n in enumerate(last):
    pairs = (heads[i, :3, :4] + 1j * heads[i, :3, 4:]) * np.exp(1j * angles[n])
    turned = np.concatenate([pairs.real, pairs.imag], 1)
    keys[i, 0, : n + 1] = [*past[i, 0, :n], turned[2]]
    powers = np.exp(turned[:2] @ keys[i, 0, : n + 1].T / 8**0.5)
    y[i] = (powers / powers.sum(1, keepdims=True) @ [*past[i, 0, :n], heads[i, 3]]).ravel()
np.savez("feed", x=x, skip=skip, past=past, last=last)
np.savez("expected", y=y, keys=keys, sum=x + skip)
END
    kiln compile model.onnx -o out
    with_networks <<<'assert_right(plan_in("out"), dict(np.load("feed.npz")), dict(np.load("expected.npz")))'
}

@test "tables of int4 and uint4 are gathered and dequantised, and no other operator takes them" {
    with_networks <<'END'
b, outputs, expected = Builder(opset=21), {}, {}
ids, scales, stored = b.input("ids", [3], TensorProto.INT64), b.weight(5, 3), []
for kind, low in (21, 0), (22, -8):
    codes, zeros = (b.random.integers(low, low + 16, (5, width)) for width in (48, 3))
    for name, values in ("codes", codes), ("zeros", zeros):
        halves = np.append(values, [0] * (values.size % 2)).astype("u1") & 15
        stored.append(TensorProto(name=f"{name}{kind}", data_type=kind, dims=values.shape, raw_data=bytes(halves[::2] | halves[1::2] << 4)))
    for zero in "", f"zeros{kind}":
        real = (codes - (zeros.repeat(16, 1) if zero else 0)) * b.weights[scales].repeat(16, 1)
        outputs[f"rows{kind}{zero}"] = b("GatherBlockQuantized", f"codes{kind}", ids, scales, zero, block_size=16, domain="com.microsoft")
        outputs[f"all{kind}{zero}"] = b("DequantizeLinear", f"codes{kind}", scales, zero, block_size=16)
        expected |= {f"rows{kind}{zero}": real[[4, 0, 2]], f"all{kind}{zero}": real}
np.savez("expected", **expected)
for path, given in ("model.onnx", outputs), ("bad.onnx", {"y": b("QuantizeLinear", scales, scales, "zeros22", block_size=1)}):
    model = b.model(**given)
    model.graph.initializer.extend(stored)
    onnx.save(model, path)
END
    assemble_plainly out model.onnx
    with_networks <<<'assert_right(plan_in("out"), {"ids": np.array([4, 0, 2])}, dict(np.load("expected.npz")))'
    run -1 kiln extract bad.onnx
    [[ $output == *'QuantizeLinear: kiln does not support int4 and uint4 here'* ]]
}

@test "quantised weights that must be stored as floats are told of" {
    with_networks <<'END'
b = Builder()
weights = b("DequantizeLinear", b.constant(np.ones((16, 8)), "i1"), b.constant(0.5, "f4"))
onnx.save(b.model(y=b("MatMul", b.input("x", [3, 16]), weights)), "model.onnx")
END
    run -0 assemble_plainly out model.onnx
    [[ $output == *'1 of its products cannot sum bytes'* ]]
}
