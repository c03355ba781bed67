"""Compiles four networks, untuned and tuned, and races them against ONNX Runtime and OpenVINO.

Needs kiln on PATH, and a quiet machine. What is in the folder already is not made again.
"""

import argparse
import math
import multiprocessing
import os
import re
import runpy
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", OPENBLAS_NUM_THREADS="1")
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

NAMES = ["resnet18", "mobilenetv2", "minilm", "vit"]
PEERS = ["ONNX Runtime", "OpenVINO"]
TEXT_SIZES = {"batch_size": 1, "sequence_length": 128}

Feed = dict[str, Any]


class Turn(NamedTuple):
    seconds: float
    load: float
    mebibytes: float
    output: Any


def make_model(name: str, path: Path) -> None:
    """The weights of the three for images are random, which makes no difference to their speed."""
    if name == "minilm":
        from huggingface_hub import hf_hub_download

        shutil.copyfile(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), path)
        return
    import timm
    import torch
    import transformers

    torch.manual_seed(0)
    if name == "vit":
        module = transformers.ViTForImageClassification(transformers.ViTConfig(num_labels=1000))
    else:
        module = timm.create_model({"mobilenetv2": "mobilenetv2_100"}.get(name, name))
    example = (torch.zeros(1, 3, 224, 224),)
    torch.onnx.export(module.eval(), example, str(path), input_names=["pixel_values"])


def make_feed(name: str) -> Feed:
    import numpy as np

    random = np.random.default_rng(0)
    if name != "minilm":
        return {"pixel_values": random.standard_normal((1, 3, 224, 224), np.float32)}
    ids = random.integers(1000, 20000, tuple(TEXT_SIZES.values()))
    return {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}


def loader(engine: str, model: Path, feed: Feed, threads: int) -> Callable[[], Callable[[], Any]]:
    """Imports the engine. Calling the result loads the model, and calling that one runs it."""
    if engine == "ONNX Runtime":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        for dimension, extent in TEXT_SIZES.items():
            options.add_free_dimension_override_by_name(dimension, extent)

        def load() -> Callable[[], Any]:
            session = onnxruntime.InferenceSession(model, options)
            return lambda: session.run(None, feed)[0]
    elif engine == "OpenVINO":
        import openvino

        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}

        def load() -> Callable[[], Any]:
            core = openvino.Core()
            graph = core.read_model(model)
            graph.reshape({name: list(array.shape) for name, array in feed.items()})
            request = core.compile_model(graph, "CPU", settings).create_infer_request()
            return lambda: request.infer(feed, share_inputs=True, share_outputs=True)[0]
    else:

        def load() -> Callable[[], Any]:
            plan = runpy.run_path(engine)["Plan"]()
            return lambda: next(iter(plan.run(feed).values()))

    return load


def take_turn(engine: str, name: str, model: Path, threads: int) -> Turn:
    load = loader(engine, model, make_feed(name), threads)
    marks = [time.perf_counter()]
    run = load()
    marks.append(time.perf_counter())
    while marks[-1] < marks[1] + 0.7 or len(marks) < 7:
        run()
        marks.append(time.perf_counter())
    calls = [end - start for start, end in pairwise(marks[3:])]
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return Turn(median(calls), marks[1] - marks[0], int(peak) / 1024, run().copy())


def in_own_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that no idle pool of threads spins beside another engine's turn."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def build(name: str, model: Path, folder: Path, command: list[str]) -> str:
    sizes = [f"-D{dimension}={extent}" for dimension, extent in TEXT_SIZES.items()]
    if not (folder / "model.py").exists():
        flags = sizes if name == "minilm" else []
        subprocess.run(["kiln", *command, model, *flags, "-o", folder], check=True)
    return str(folder / "model.py")


def race(name: str, args: argparse.Namespace) -> list[float]:
    """Prints the network's row. Returns the untuned and the tuned ratio."""
    model = (args.models or args.folder) / name / "model.onnx"
    if not model.exists():
        model.parent.mkdir(parents=True, exist_ok=True)
        in_own_process(make_model, name, model)
    folder, threads = args.folder / name, f"--threads={args.threads}"
    folder.mkdir(parents=True, exist_ok=True)
    tune = ["tune", threads, f"--time={args.time}", f"--db={folder}/db.jsonl"]
    engines = [
        *PEERS,
        build(name, model, folder / "untuned", ["compile", threads]),
        build(name, model, folder / "tuned", tune),
    ]
    turns: dict[str, list[Turn]] = {engine: [] for engine in engines}
    for number in range(args.rounds):
        for engine in engines[:: -1 if number % 2 else 1]:
            turns[engine].append(in_own_process(take_turn, engine, name, model, args.threads))
    best = [min(turns[engine], key=lambda turn: turn.seconds) for engine in engines]
    error = max(abs(turn.output - best[0].output).max() for turn in best[2:])
    error /= abs(best[0].output).max()
    if not error < 1e-4:
        sys.exit(f"{name}: kiln's output is off by {error:.1e} of ONNX Runtime's largest value")
    ratios = [min(best[0].seconds, best[1].seconds) / turn.seconds for turn in best[2:]]
    loaded = [best[0], best[1], best[3]]
    cells = [
        name,
        *(
            f"{turn.seconds * 1e3:.{2 - max(0, int(math.log10(turn.seconds) + 3))}f}"
            for turn in best
        ),
        *(f"{ratio:.2f}" for ratio in ratios),
        " / ".join(f"{turn.load * 1e3:.0f}" for turn in loaded),
        " / ".join(f"{turn.mebibytes:.0f}" for turn in loaded),
    ]
    print("| " + " | ".join(cells) + " |", flush=True)
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=" ".join(NAMES))
    parser.add_argument("--folder", type=Path, default=Path("build/bench-networks"))
    parser.add_argument("--models", type=Path, help="a folder with NAME/model.onnx for each")
    parser.add_argument("--time", default="120", help="seconds of tuning for each")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(
        f"| Network | {' | '.join(PEERS)} | untuned | tuned | Ratio, untuned | Ratio, tuned", end=""
    )
    print(" | Load, in ms | Peak, in MiB |\n|---" + "|--:" * 8 + "|")
    ratios = [race(name, args) for name in args.names]
    untuned, tuned = (geometric_mean(column) for column in zip(*ratios, strict=True))
    print(f"\nThe geometric means are {untuned:.2f} untuned, and {tuned:.2f} tuned.")


if __name__ == "__main__":
    main()
