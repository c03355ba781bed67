"""node_tests.py [PATTERN]: compiles and runs ONNX's own tests of single operators.

Prints a line for each. A test of an operator that kiln lacks is skipped, and so is one that kiln
refuses for a reason in LEFT_OUT. $ONNX_NODE_TESTS names another folder of them.
"""

import os
import re
import runpy
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

FOLDER = Path(
    os.environ.get("ONNX_NODE_TESTS", "/usr/share/libonnx-testdata/data/node")
)

# By the start of a test's name: the variants that docs/operators.md lists as left out.
LEFT_OUT = {
    "": "does not have this operator|the type (string|uint64|that ONNX)|it is no tensor",
    "test_batchnorm": "does not train",
    "test_training_dropout": "does not train",
    "test_maxpool_with_argmax": "its output 2",
    "test_mod": "for floats",
    "test_resize": "tf_crop_and_resize|antialias|keep_aspect_ratio_policy",
    "test_scatter": "reduction =",
}


def load(path):
    tensor = onnx.load_tensor(str(path))
    if tensor.data_type != onnx.TensorProto.BFLOAT16:
        return numpy_helper.to_array(tensor)
    bits = (
        np.frombuffer(tensor.raw_data, np.uint16)
        if tensor.raw_data
        else tensor.int32_data
    )
    return np.array(bits, np.uint16).reshape(tensor.dims)


def extract(model, data, names, work):
    """Fixes each input that kiln asks to have fixed. Returns the flags, and how it ended."""
    flags = []
    while True:
        done = subprocess.run(
            ["kiln", "extract", model, *flags],
            capture_output=True,
            text=True,
            check=False,
        )
        wanted = re.search(r"--const '(.*)=FILE.npy'", done.stderr)
        if not wanted:
            return flags, done
        file = work / f"{len(flags)}.npy"
        np.save(file, load(data / f"input_{names.index(wanted[1])}.pb"))
        flags += ["--const", f"{wanted[1]}={file}"]


def try_test(folder, work):
    """Returns the reason to skip it, or None."""
    model, data = folder / "model.onnx", folder / "test_data_set_0"
    if "FLOAT_to_BFLOAT16" in folder.name and onnx.__version__.startswith("1.12"):
        return "its data were truncated, and the standard rounds"
    graph = onnx.load(str(model)).graph
    names = [value.name for value in graph.input]
    flags, done = extract(model, data, names, work)
    if done.returncode:
        for start, reason in LEFT_OUT.items():
            found = re.search(
                f"(?m)^(  |kiln extract: .*onnx: )(.*({reason})[^(\n]*)", done.stderr
            )
            if found and folder.name.startswith(start):
                return found[2]
        raise AssertionError(done.stderr)
    fixed = [flag.partition("=")[0] for flag in flags]
    feed = {
        n: load(data / f"input_{i}.pb") for i, n in enumerate(names) if n not in fixed
    }
    if "castlike" in folder.name:  # its data lack the shape that its model declares
        feed["like"] = np.resize(
            feed["like"],
            [d.dim_value for d in graph.input[1].type.tensor_type.shape.dim],
        )
    for i, (name, array) in enumerate(feed.items()):
        np.save(work / f"input{i}.npy", array)
        flags += ["--input", f"{name}={work}/input{i}.npy"]
    done = subprocess.run(
        ["kiln", "compile", model, *flags, "--jobs", "1", "-o", work],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    outputs = runpy.run_path(str(work / "model.py"))["Plan"]().run(feed)
    for i, value in enumerate(graph.output):
        got, expected = outputs[value.name], load(data / f"output_{i}.pb")
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), got
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(
                got, expected, rtol=1e-3, atol=1e-7
            )  # ONNX's own
        else:
            np.testing.assert_array_equal(got, expected)
    return None


def report(folder):
    with tempfile.TemporaryDirectory() as work:
        try:
            skip = try_test(folder, Path(work))
        except (AssertionError, ValueError) as error:
            return f"not ok - {folder.name}\n# " + repr(error)[:1500].replace(
                "\\n", "\n# "
            )
    return f"ok - {folder.name}" + (f" # skip {skip.strip()}" if skip else "")


def main():
    folders = [
        f for f in sorted(FOLDER.iterdir()) if re.search("".join(sys.argv[1:]), f.name)
    ]
    failed = not folders
    with ProcessPoolExecutor() as pool:
        for line in pool.map(report, folders):
            print(line, flush=True)
            failed |= line.startswith("not ok")
    return failed


if __name__ == "__main__":
    sys.exit(main())
