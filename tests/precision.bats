# Networks with weights in f16, and --precision.
load helpers
load networks

@test "bf16 rounds the factors of products with weights, sums in f32, and says what that cost" {
    with_networks <<'END'
b = Builder()
filters, weights = b.weight(16, 8, 3, 3), b.weight(400, 200)
maps = b("Relu", b("Conv", b.input("x", [2, 8, 5, 5]), filters, pads=[1] * 4))
onnx.save(b.model(maps=maps, y=b("MatMul", b("Flatten", maps), weights)), "model.onnx")
np.savez("weights", filters=b.weights[filters], weights=b.weights[weights])
np.save("x", b.random.standard_normal((2, 8, 5, 5), "f4"))
END
    run -1 grep bf16 <(sources_of model.onnx)
    kiln compile model.onnx --precision bf16 --input x=x.npy -o out 2>said
    (($(wc -c <out/model.weights) * 100 < $(wc -c <model.onnx) * 60))
    with_networks <<'END'
import re
def rounded(x):
    bits = x.astype("f4").view("u4")
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).astype("u4").view("f4").astype("f8")
x, (filters, weights), plan = np.load("x.npy"), np.load("weights.npz").values(), plan_in("out")
got = plan.run({"x": x})
assert_right(plan, {"x": x}, {"maps": convolution(rounded(x), rounded(filters)).clip(0),
                              "y": rounded(got["maps"]).reshape(2, -1) @ rounded(weights)})
maps = convolution(x, filters).clip(0)
error = max(abs(got[name] - exact).max() / abs(exact).max() for name, exact in [("maps", maps), ("y", maps.reshape(2, -1) @ weights)])
printed = re.search(r"in bf16, on the data of --input, an output is off by (\S+) ", open("said").read())
assert 1e-4 < error and abs(float(printed[1]) / error - 1) < 0.06
END
    run -2 kiln extract model.onnx --precision f16
    [[ $output == *"--precision needs f32 or bf16, not 'f16'"* ]]
}

@test "weights in f16 stay so, whether the network computes in f16 or widens them" {
    with_networks <<'END'
b = Builder()
first, second = (b.constant(b.random.uniform(-0.1, 0.1, (256, 256)), "f2") for _ in "ab")
x = b("Cast", b("MatMul", b.input("x", [24, 256], TensorProto.FLOAT16), first), to=TensorProto.FLOAT)
b.nodes.reverse()  # converters leave them out of order
onnx.save(b.model(x2=x, y=b("MatMul", x, b("Transpose", b("Cast", second, to=TensorProto.FLOAT)))), "model.onnx")
np.savez("weights", **b.weights)
END
    kiln compile model.onnx -o out
    (($(wc -c <out/model.weights) * 100 < $(wc -c <model.onnx) * 105))
    with_networks <<'END'
x, (first, second) = np.random.default_rng(0).random((24, 256)).astype("f2"), np.load("weights.npz").values()
got = plan_in("out").run({"x": x})
np.testing.assert_allclose(got["x2"], x.astype("f8") @ first, 2**-10, 1e-6)
np.testing.assert_allclose(got["y"], got["x2"].astype("f8") @ second.T, 0, 1e-5)
END
}
