"""random_graphs.py FIRST END: compiles a random graph for each seed, and compares it with NumPy.

The graphs are mostly moves, which is where indices, layouts and the memory plan can go wrong. Odd
seeds have a run-time size, and if that may be 1, kernels for 1, which `assemble` checks.
"""

import subprocess
import sys
import tempfile

import numpy as np
import onnx
from networks import Builder, assert_right, plan_in

LENGTHS = (6, 10)


class Graph:
    """A value is a name, and its array at each of the lengths."""

    def __init__(self, seed):
        self.b, self.random = Builder(seed), np.random.default_rng(seed)
        self.lengths = LENGTHS if seed % 2 else LENGTHS[:1]
        shape = [int(n) for n in self.random.choice([1, 2, 3, 4, 6], 3)]
        axis = self.pick(4)
        arrays = [
            self.random.standard_normal([*shape[:axis], n, *shape[axis:]])
            for n in self.lengths
        ]
        self.feeds = [{"x": array.astype(np.float32)} for array in arrays]
        self.values = [(self.b.input("x", [*shape[:axis], "n", *shape[axis:]]), arrays)]

    def pick(self, count):
        return int(self.random.integers(count))

    def step(self):
        name, arrays = self.values[-1 - self.pick(min(len(self.values), 3))]
        if arrays[-1].size > 20000:
            return
        moves = [getattr(self, word) for word in dir(self) if word.startswith("do_")]
        made = moves[self.pick(len(moves))](name, arrays, self.pick(arrays[0].ndim))
        if made:
            self.values.append(
                (made[0], [made[1](i, array) for i, array in enumerate(arrays)])
            )

    def extents(self, name, first, end):
        return self.b("Shape", name, start=first, end=end)

    def alike(self, arrays, axis):
        def others(value):
            return [
                (a.ndim, a.shape[:axis], a.shape[axis + 1 :] if axis >= 0 else a.shape)
                for a in value
            ]

        found = [value for value in self.values if others(value[1]) == others(arrays)]
        return found[self.pick(len(found))]

    def do_transpose(self, name, arrays, _):
        order = self.random.permutation(arrays[0].ndim).tolist()
        return self.b("Transpose", name, perm=order), lambda _, x: x.transpose(order)

    def do_merge(self, name, arrays, axis):
        if axis + 1 == arrays[0].ndim or arrays[0].ndim < 3:
            return None
        parts = (
            self.extents(name, 0, axis),
            self.b.constant([-1]),
            self.extents(name, axis + 2, 9),
        )
        merged = self.b("Reshape", name, self.b("Concat", *parts, axis=0))
        return merged, lambda _, x: x.reshape(*x.shape[:axis], -1, *x.shape[axis + 2 :])

    def do_split(self, name, arrays, axis):
        factor = 2 + self.pick(2)
        if arrays[0].ndim > 4 or {x.shape[axis] for x in arrays} != {
            arrays[0].shape[axis] // factor * factor
        }:
            return None
        middle = [[factor, -1], [-1, factor]][self.pick(2)]
        parts = (
            self.extents(name, 0, axis),
            self.b.constant(middle),
            self.extents(name, axis + 1, 9),
        )
        split = self.b("Reshape", name, self.b("Concat", *parts, axis=0))
        return split, lambda _, x: x.reshape(
            *x.shape[:axis], *middle, *x.shape[axis + 1 :]
        )

    def do_slice(self, name, arrays, axis):
        cut = [
            (1, 2**62, 1),
            (0, -1, 1),
            (0, 2**62, 2),
            (-1, -(2**62), -1),
            (-1, 2**62, 1),
        ][self.pick(5)]
        if arrays[0].shape[axis] < 2:
            return None
        numbers = [self.b.constant([n]) for n in (cut[0], cut[1], axis, cut[2])]
        return self.b("Slice", name, *numbers), lambda _, x: x[
            (slice(None),) * axis + (slice(*cut),)
        ]

    def do_concat(self, name, arrays, axis):
        other, more = self.alike(arrays, axis)
        return self.b("Concat", name, other, axis=axis), lambda i, x: np.concatenate(
            [x, more[i]], axis
        )

    def do_pad(self, name, arrays, axis):
        mode = ["constant", "edge", "reflect"][self.pick(3)]
        pads = np.zeros((2, arrays[0].ndim), int)
        pads[:, axis] = self.pick(3), self.pick(3)
        return self.b(
            "Pad", name, self.b.constant(pads.ravel()), mode=mode
        ), lambda _, x: np.pad(x, pads.T, mode)

    def do_add(self, name, arrays, _):
        other, more = self.alike(arrays, -1)
        return self.b("Tanh", self.b("Add", name, other)), lambda i, x: np.tanh(
            x + more[i]
        )

    def do_centre(self, name, _, axis):
        centred = self.b(
            "Sub",
            name,
            self.b(
                "Mul",
                self.b("ReduceMean", name, axes=[axis]),
                self.b.constant(0.5, np.float32),
            ),
        )
        return centred, lambda _, x: x - x.mean(axis, keepdims=True) / 2

    def do_product(self, name, arrays, _):
        if arrays[0].shape[-1] != arrays[-1].shape[-1]:
            return None
        weights = self.b.weight(arrays[0].shape[-1], 2 + self.pick(7))
        return self.b("MatMul", name, weights), lambda _, x: x @ self.b.weights[weights]


def try_seed(seed, folder):
    graph = Graph(seed)
    for _ in range(14):
        graph.step()
    outputs = {
        "last": graph.values[-1],
        "other": graph.values[graph.pick(len(graph.values))],
    }
    onnx.save(
        graph.b.model(**{key: value[0] for key, value in outputs.items()}),
        f"{folder}/model.onnx",
    )
    size = f"-Dn<={LENGTHS[1]}" if seed % 2 else f"-Dn={LENGTHS[0]}"
    script = """set -o pipefail; cd "$1"; flags=(model.onnx "$2")
        ! kiln extract "${flags[@]}" --at n=1 >tasks 2>&1 || flags+=(--at n=1,6)
        kiln extract "${flags[@]}" | kiln sample -n 4 --seed "$3" | kiln postproc 2>/dev/null |
            kiln assemble "${flags[@]}" -o ."""
    done = subprocess.run(
        ["bash", "-c", script, "-", folder, size, str(seed)],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    for i, feed in enumerate(graph.feeds):
        assert_right(
            plan_in(folder), feed, {key: value[1][i] for key, value in outputs.items()}
        )


if __name__ == "__main__":
    failed = False
    for seed in range(*map(int, sys.argv[1:])):
        with tempfile.TemporaryDirectory() as folder:
            try:
                try_seed(seed, folder)
            except AssertionError as error:
                print(f"seed {seed}: {error}", flush=True)
                failed = True
    sys.exit(failed)
