"""TVM's MetaSchedule as a contestant.

usage: metaschedule.py version | tune FOLDER SECONDS | time FOLDER

FOLDER holds a case's task.json. `tune` leaves a library and its inputs in FOLDER/tvm, and `time`
prints the same JSON line as the other contestants.
"""

import contextlib
import importlib
import json
import math
import shutil
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tvm
import tvm_ffi
from tvm import te
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule as ms

from contest import BATCH_COUNT, BATCH_SECONDS, WARM_UP_SECONDS, draw_operand, print_turn, read_task

Params = dict[str, int]
Tensors = list[te.Tensor]


def matmul(params: Params) -> Tensors:
    rows, columns, depth = params["M"], params["N"], params["K"]
    left = te.placeholder((rows, depth), name="left")
    right = te.placeholder((depth, columns), name="right")
    k = te.reduce_axis((0, depth), "k")
    product = te.compute(
        (rows, columns), lambda i, j: te.sum(left[i, k] * right[k, j], axis=k), name="product"
    )
    return [left, right, product]


def conv2d(params: Params) -> Tensors:
    if params["G"] != 1 or params["D"] != 1:
        raise ValueError("groups and dilation are not written for TVM")
    batch, height, width, inputs, outputs = (params[name] for name in ("N", "H", "W", "CI", "CO"))
    side, stride, margin = params["R"], params["S"], params["P"]
    image = te.placeholder((batch, height, width, inputs), name="image")
    weights = te.placeholder((side, side, inputs, outputs), name="weights")
    bias = te.placeholder((outputs,), name="bias")
    padded = te.compute(
        (batch, height + 2 * margin, width + 2 * margin, inputs),
        lambda n, h, w, c: te.if_then_else(
            te.all(h >= margin, h < height + margin, w >= margin, w < width + margin),
            image[n, h - margin, w - margin, c],
            0.0,
        ),
        name="padded",
    )
    r, s = te.reduce_axis((0, side), "r"), te.reduce_axis((0, side), "s")
    c = te.reduce_axis((0, inputs), "c")
    rows, columns = ((extent + 2 * margin - side) // stride + 1 for extent in (height, width))
    sums = te.compute(
        (batch, rows, columns, outputs),
        lambda n, h, w, o: te.sum(
            padded[n, h * stride + r, w * stride + s, c] * weights[r, s, c, o], axis=[r, s, c]
        ),
        name="sums",
        # The weights are constant, so the search may choose their layout.
        attrs={"layout_free_placeholders": [weights]},
    )
    result = te.compute(
        sums.shape, lambda n, h, w, o: te.max(sums[n, h, w, o] + bias[o], 0.0), name="result"
    )
    return [image, weights, bias, result]


def softmax(params: Params) -> Tensors:
    rows, columns = params["M"], params["N"]
    scores = te.placeholder((rows, columns), name="scores")
    k, m = te.reduce_axis((0, columns), "k"), te.reduce_axis((0, columns), "m")
    peak = te.compute((rows,), lambda i: te.max(scores[i, k], axis=k), name="peak")
    powers = te.compute(scores.shape, lambda i, j: te.exp(scores[i, j] - peak[i]), name="powers")
    total = te.compute((rows,), lambda i: te.sum(powers[i, m], axis=m), name="total")
    return [scores, te.compute(scores.shape, lambda i, j: powers[i, j] / total[i], name="result")]


def norm(params: Params) -> Tensors:
    matrix = te.placeholder((params["M"], params["N"]), name="matrix")
    i, j = te.reduce_axis((0, params["M"]), "i"), te.reduce_axis((0, params["N"]), "j")
    squares = te.compute(
        (1,), lambda _: te.sum(matrix[i, j] * matrix[i, j], axis=[i, j]), name="squares"
    )
    return [matrix, te.compute((1,), lambda at: te.sqrt(squares[at]), name="result")]


WORKLOADS: dict[str, Callable[[Params], Tensors]] = {
    "matmul": matmul,
    "conv2d": conv2d,
    "softmax": softmax,
    "norm": norm,
}


class BudgetSpentError(Exception):
    """Ends a search, which TVM itself can bound only by a number of trials."""


# Otherwise it would come back through TVM's C++ as a RuntimeError.
tvm_ffi.register_error(BudgetSpentError)


def stop_at(deadline: float) -> Any:
    @derived_object
    class Deadline(ms.measure_callback.PyMeasureCallback):  # type: ignore[misc]
        def apply(self, *_: object) -> None:
            if time.monotonic() >= deadline:
                raise BudgetSpentError

    return Deadline()


def reorder_weights(schedule: Any, weights: Any) -> Any:
    """Puts the weights in the layout that the search chose, if it chose one."""
    for step in schedule.trace.insts:
        if step.kind.name == "TransformLayout":
            weights = step.inputs[1].map_tensor(tvm.runtime.tensor(weights)).numpy()
    return weights


def build(module: Any, target: Any, _constants: object = None) -> Any:
    """TVM's own builder, less an import that would cost every batch tens of seconds."""
    hoist = tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)
    return tvm.build(hoist(module), target=target)


def search(function: Any, target: Any, work: Path, seconds: float) -> Any:
    """The database of a search that ends with the first batch to finish after `seconds`."""
    database = ms.database.JSONDatabase(work_dir=str(work))
    callbacks = [*ms.MeasureCallback.create("default"), stop_at(time.monotonic() + seconds)]
    with contextlib.suppress(BudgetSpentError):
        ms.tune_tir(
            function,
            target,
            str(work),
            max_trials_global=1_000_000,
            num_trials_per_iter=min(64, max(4, int(seconds / 10))),
            builder=ms.builder.LocalBuilder(f_build=build),
            database=database,
            measure_callbacks=callbacks,
            seed=1,
        )
    return database


def tune(folder: Path, seconds: float) -> None:
    task = read_task(folder)
    work = folder / "tvm"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir()
    tensors = WORKLOADS[task["name"]](task["params"])
    function = te.create_prim_func(tensors)
    cpu = tvm.target.codegen.llvm_get_system_cpu()
    target = tvm.target.Target(
        {"kind": "llvm", "mcpu": cpu, "num-cores": task["target"]["threads"]}
    )

    # The search needs these, and loading them is not tuning.
    importlib.import_module("tvm.s_tir.tensor_intrin")
    start = time.monotonic()
    database = search(function, target, work, seconds)
    effort = {"trials": len(database), "tuning_seconds": round(time.monotonic() - start)}
    schedule = ms.tir_integration.compile_tir(database, function, target)
    if schedule is None:
        sys.exit("MetaSchedule found no schedule that runs")

    build(schedule.mod, target).export_library(str(work / "kernel.so"))
    shapes = ([int(extent) for extent in tensor.shape] for tensor in tensors)
    operands = [draw_operand(position, shape) for position, shape in enumerate(shapes)]
    operands[1] = reorder_weights(schedule, operands[1])
    np.savez(work / "operands.npz", *operands)
    (work / "effort.json").write_text(json.dumps(effort))


def time_kernel(folder: Path) -> None:
    work = folder / "tvm"
    if not (work / "effort.json").exists():
        sys.exit(f"bench: TVM has not tuned {folder.name} yet, so TIME must be above 0")
    kernel = tvm.runtime.load_module(str(work / "kernel.so"))
    operands = [tvm.runtime.tensor(array) for array in np.load(work / "operands.npz").values()]
    warm_up = kernel.time_evaluator("main", tvm.cpu(), min_repeat_ms=round(1000 * WARM_UP_SECONDS))
    size = math.ceil(BATCH_SECONDS / warm_up(*operands).mean)
    batches = kernel.time_evaluator("main", tvm.cpu(), number=size, repeat=BATCH_COUNT)
    seconds = statistics.median(batches(*operands).results)
    effort = json.loads((work / "effort.json").read_text())
    print_turn("MetaSchedule", seconds, operands[-1].numpy(), **effort)


def main() -> None:
    match sys.argv[1:]:
        case ["version"]:
            print(tvm.__version__)
        case ["tune", folder, seconds]:
            tune(Path(folder), float(seconds))
        case ["time", folder]:
            time_kernel(Path(folder))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
