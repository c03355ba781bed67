"""What the contestants in Python share: the data, timing and report of contest.c."""

import json
import math
import statistics
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Array = Any
Params = dict[str, Any]

# As in stopwatch.c and contest.c.
BATCH_COUNT = 31
BATCH_SECONDS = 0.004
WARM_UP_SECONDS = 0.1
CACHE_LINE = 64
SAMPLE_COUNT = 256
SAMPLE_STRIDE = 1000003


def read_task(folder: Path) -> Any:
    return json.loads((folder / "task.json").read_text())["task"]


def allocate(shape: Sequence[int], dtype: str) -> Array:
    """Aligned to a cache line, and with every bit set, so that an unwritten element shows."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    room = np.full(size + CACHE_LINE, 0xFF, np.uint8)
    return room[-room.ctypes.data % CACHE_LINE :][:size].view(dtype).reshape(shape)


def draw_operand(
    position: int, shape: Sequence[int], dtype: str = "float32", low: float = -1, high: float = 1
) -> Array:
    """The data that contest.c gives this operand: SplitMix64, seeded with its position."""
    steps = np.arange(1, math.prod(shape) + 1, dtype=np.uint64)
    bits = steps * np.uint64(0x9E3779B97F4A7C15) + np.uint64(position)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    unit = (bits >> np.uint64(11)) * 2.0**-53
    operand = allocate(shape, dtype)
    width = high - low + (operand.dtype.kind != "f")
    operand[...] = (low + width * unit).reshape(shape)
    return operand


def time_call(call: Callable[[], object]) -> float:
    """Seconds for one call: the median of short batches, after a warm-up."""

    def time_batch(size: int) -> float:
        start = time.perf_counter()
        for _ in range(size):
            call()
        return time.perf_counter() - start

    call()
    size, spent = 1, 0.0
    while spent < WARM_UP_SECONDS:
        seconds = time_batch(size)
        if seconds < BATCH_SECONDS:
            size *= 2
        spent += seconds
    return statistics.median(time_batch(size) for _ in range(BATCH_COUNT)) / size


def print_turn(method: str, seconds: float, output: Array, **more: object) -> None:
    flat = output.ravel()
    places = (taken * SAMPLE_STRIDE % flat.size for taken in range(SAMPLE_COUNT)[: flat.size])
    sample = [float(flat[at]) if math.isfinite(flat[at]) else None for at in places]
    print(json.dumps({"method": method, "seconds": seconds, "sample": sample, **more}))
