"""Small networks for the tests, each with its answers by NumPy.

networks.py write NAME FILE [SEED]     saves one; the seed changes its weights
networks.py check NAME FOLDER [N...]   runs what kiln compiled, at each length N
"""

import math
import runpy
import sys

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Builder:
    def __init__(self, seed=0, opset=17):
        self.random = np.random.default_rng(seed)
        self.opset, self.nodes, self.inputs, self.weights = opset, [], [], {}

    def input(self, name, shape, kind=TensorProto.FLOAT):
        self.inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, value, dtype=np.int64):
        name = f"constant{len(self.weights)}"
        self.weights[name] = np.array(value, dtype)
        return name

    def weight(self, *shape, low=-0.5):
        return self.constant(self.random.uniform(low, low + 1, shape), np.float32)

    def __call__(self, kind, *inputs, **attributes):
        name = f"/layer{len(self.nodes)}/{kind}"
        self.nodes.append(
            helper.make_node(kind, inputs, [f"{name}_out"], name, **attributes)
        )
        return f"{name}_out"

    def model(self, **outputs):
        for name, value in outputs.items():
            self.nodes.append(helper.make_node("Identity", [value], [name]))
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        stored = [
            numpy_helper.from_array(value, name) for name, value in self.weights.items()
        ]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, stored)
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", self.opset)]
        )


def windows(x, side, stride, pad, fill=0):
    x = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(x, (side, side), (2, 3))[
        :, :, ::stride, ::stride
    ]


def convolution(x, w, stride=1, groups=1):
    patches = windows(x, w.shape[2], stride, w.shape[2] // 2)
    parts = zip(np.split(patches, groups, 1), np.split(w, groups))
    return np.concatenate([np.einsum("nchwrs,ocrs->nohw", *part) for part in parts], 1)


def image(seed=0):
    """A batch norm, a residual, a depthwise filter, an upsampled branch that is joined on, and a head."""
    b = Builder(seed)
    f = [
        b.weight(8, 3, 3, 3),
        b.weight(8, 8, 3, 3),
        b.weight(8, 1, 3, 3),
        b.weight(4, 16, 1, 1),
    ]
    bias, head = b.weight(8), b.weight(5, 4 * 6 * 6)
    norm = [b.weight(8), b.weight(8), b.weight(8), b.weight(8, low=0.5)]
    pads = {"pads": [1] * 4}
    x = b("Conv", b.input("pixels", [2, 3, 12, 12]), f[0], bias, **pads)
    x = b("Relu", b("BatchNormalization", x, *norm))
    x = b("Relu", b("Add", b("Conv", x, f[1], **pads), x))
    low = b("Conv", x, f[2], group=8, strides=[2, 2], **pads)
    high = b("Resize", low, "", b.constant([1, 1, 2, 2], np.float32))
    features = b("Conv", b("Concat", x, high, axis=1), f[3])
    pooled = b("MaxPool", features, kernel_shape=[3, 3], strides=[2, 2], **pads)
    scores = b("Gemm", b("Flatten", pooled), head, transB=1)

    def answer(_):
        w = {name: value.astype(float) for name, value in b.weights.items()}
        feed = {
            "pixels": np.random.default_rng(1).standard_normal(
                (2, 3, 12, 12), np.float32
            )
        }
        gain, shift, mean, variance = (w[name][:, None, None] for name in norm)
        x = convolution(feed["pixels"], w[f[0]]) + w[bias][:, None, None]
        x = np.maximum((x - mean) / np.sqrt(variance + 1e-5) * gain + shift, 0)
        x = np.maximum(convolution(x, w[f[1]]) + x, 0)
        high = convolution(x, w[f[2]], 2, 8).repeat(2, 2).repeat(2, 3)
        features = convolution(np.concatenate([x, high], 1), w[f[3]])
        pooled = windows(features, 3, 2, 1, -np.inf).max((4, 5))
        return feed, {"scores": pooled.reshape(2, -1) @ w[head].T, "features": features}

    return b.model(scores=scores, features=features), answer


def text(seed=0, spelled=False, layers=2):
    """An encoder of a run-time length. `spelled` writes its norms and softmax as older exporters do."""
    b = Builder(seed)
    ids = b.input("ids", [2, "length"], TensorProto.INT64)
    mask = b.input("mask", [2, "length"], TensorProto.BOOL)
    words, places = b.weight(50, 16), b.weight(40, 16)
    stack = [
        [b.weight(16, 16) for _ in range(4)] + [b.weight(16), b.weight(16)]
        for _ in range(layers)
    ]
    length = b("Gather", b("Shape", ids), b.constant([1]))
    heads = b("Concat", b("Shape", ids), b.constant([2, -1]), axis=0)
    x = b("Add", b("Gather", words, ids), b("Slice", places, b.constant([0]), length))
    lowest = b.constant(np.finfo(np.float32).min, np.float32)
    bias = b(
        "Where",
        b("Unsqueeze", mask, b.constant([1, 2])),
        b.constant(0, np.float32),
        lowest,
    )
    for *projections, out, gain, shift in stack:
        q, k, v = (b("Reshape", b("MatMul", x, w), heads) for w in projections)
        dots = b(
            "MatMul",
            b("Transpose", q, perm=[0, 2, 1, 3]),
            b("Transpose", k, perm=[0, 2, 3, 1]),
        )
        dots = b("Add", b("Mul", dots, b.constant(0.25, np.float32)), bias)
        if spelled:
            powers = b("Exp", b("Sub", dots, b("ReduceMax", dots, axes=[-1])))
            shares = b("Div", powers, b("ReduceSum", powers, b.constant([-1])))
        else:
            shares = b("Softmax", dots)
            shares = b("Where", b("IsNaN", shares), b.constant(0, np.float32), shares)
        mixed = b(
            "Transpose",
            b("MatMul", shares, b("Transpose", v, perm=[0, 2, 1, 3])),
            perm=[0, 2, 1, 3],
        )
        rows = b("Gemm", b("Reshape", mixed, b.constant([-1, 16])), out)
        x = b("Add", b("Reshape", rows, b("Shape", x)), x)
        if spelled:
            centred = b("Sub", x, b("ReduceMean", x, axes=[-1]))
            variance = b(
                "ReduceMean", b("Pow", centred, b.constant(2, np.float32)), axes=[-1]
            )
            deviation = b("Sqrt", b("Add", variance, b.constant(1e-5, np.float32)))
            x = b("Add", b("Mul", b("Div", centred, deviation), gain), shift)
        else:
            x = b("LayerNormalization", x, gain, shift)

    def answer(length):
        w = {name: value.astype(float) for name, value in b.weights.items()}
        feed = {"ids": np.random.default_rng(1).integers(0, 50, (2, length))}
        feed["mask"] = np.arange(length) < [[length], [math.ceil(length / 2)]]
        x = w[words][feed["ids"]] + w[places][:length]
        for *projections, out, gain, shift in stack:
            q, k, v = ((x @ w[name]).reshape(2, length, 2, 8) for name in projections)
            powers = (
                np.exp(np.einsum("bihd,bjhd->bhij", q, k) / 4)
                * feed["mask"][:, None, None]
            )
            mixed = np.einsum(
                "bhij,bjhd->bihd", powers / powers.sum(-1, keepdims=True), v
            )
            x = mixed.reshape(x.shape) @ w[out] + x
            x = (x - x.mean(-1)[..., None]) / np.sqrt(x.var(-1)[..., None] + 1e-5) * w[
                gain
            ] + w[shift]
        return feed, {"states": x, "first": x[:, 0]}

    return b.model(states=x, first=b("Gather", x, b.constant(0), axis=1)), answer


def spelled_text(seed=0):
    return text(seed, spelled=True)


def dense(seed=0):
    b = Builder(seed)
    weights, bias = b.weight(6, 4), b.weight(4)
    y = b("Relu", b("Gemm", b.input("x", [3, 6]), weights, bias))
    x = np.arange(18, dtype=np.float32).reshape(3, 6)
    return b.model(y=y), lambda _: (
        {"x": x},
        {"y": np.maximum(x @ b.weights[weights] + b.weights[bias], 0)},
    )


def decoder(seed=0):
    """Two layers of causal attention with a cache. Its answer is the logits of whole sequences."""
    b = Builder(seed, opset=23)
    ids = b.input("input_ids", ["batch", "length"], TensorProto.INT64)
    mask = b.input("attention_mask", ["batch", "total"], TensorProto.INT64)
    mask = b("Unsqueeze", b("Cast", mask, to=TensorProto.BOOL), b.constant([1, 2]))
    table, last = b.weight(70, 32), b.weight(32, 70)
    layers = [[b.weight(32, width) for width in (32, 16, 16)] for _ in range(2)]
    x, caches = b("Gather", table, ids), {}
    for i, weights in enumerate(layers):
        names = [f"{i}.key", f"{i}.value"]
        past = [b.input(f"past.{name}", ["batch", 2, "past", 8]) for name in names]
        given = [*(b("MatMul", x, w) for w in weights), mask, *past]
        heads = {"q_num_heads": 4, "kv_num_heads": 2, "is_causal": 1}
        b.nodes.append(helper.make_node("Attention", given, [f"y{i}", *names], **heads))
        caches |= {f"present.{name}": name for name in names}
        x = b("Add", x, f"y{i}")
    model = b.model(logits=b("MatMul", x, last), **caches)
    for output in model.graph.output[1:]:
        shape = ["batch", 2, "total", 8]
        output.type.CopyFrom(helper.make_tensor_type_proto(TensorProto.FLOAT, shape))

    def logits_of(tokens):
        x = b.weights[table][tokens].astype(np.float64)
        for weights in layers:
            q, k, v = (
                (x @ b.weights[w]).reshape(*tokens.shape, -1, 8).transpose(0, 2, 1, 3)
                for w in weights
            )
            powers = np.tril(np.exp(q @ k.repeat(2, 1).swapaxes(2, 3) / math.sqrt(8)))
            mixed = powers / powers.sum(3, keepdims=True) @ v.repeat(2, 1)
            x += mixed.transpose(0, 2, 1, 3).reshape(x.shape)
        return x @ b.weights[last]

    return model, logits_of


def refusal(kind, function, *arguments):
    """The message of the error that the call must raise."""
    try:
        function(*arguments)
    except kind as error:
        return str(error)
    raise AssertionError("it was not refused")


def assert_right(plan, feed, expected):
    got = plan.run(feed)
    assert list(got) == list(expected), list(got)
    for name, value in expected.items():
        assert got[name].shape == value.shape, (name, got[name].shape)
        assert np.abs(got[name] - value).max() <= 1e-4 * np.abs(value).max(), name


def plan_in(folder):
    return runpy.run_path(f"{folder}/model.py")["Plan"]()


if __name__ == "__main__":
    action, name, path, *numbers = sys.argv[1:]
    if action == "write":
        onnx.save(globals()[name](*map(int, numbers))[0], path)
    for length in (numbers or [0]) if action == "check" else []:
        assert_right(plan_in(path), *globals()[name]()[1](int(length)))
