"""What Halide and OpenCV share as contestants: each case's operands, and the command line.

usage: time_halide.py [FOLDER], or time_opencv.py [FOLDER]

Prints a JSON line for each method of computing the case whose task.json is in FOLDER. Without a
folder, prints the library's version.
"""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from contest import Array, Params, allocate, draw_operand, print_turn, read_task, time_call

# Names, each with a call that writes the output. Making one is not timed.
Methods = Iterator[tuple[str, Callable[[], object]]]
Peer = Callable[[Params, Array, Array], Methods]

GREY_WEIGHTS = 0.299, 0.587, 0.114


def operands(workload: str, params: Params) -> tuple[Array, Array]:
    """The input and the output, with the shapes, types and ranges that examples/ gives them."""
    height, width = params["H"], params["W"]
    plane = height, width
    dtype, source, low, high, result = {
        "harris": ("float32", (3, height + 4, width + 4), 0, 1, plane),
        "unsharp": ("float32", (3, *plane), 0.1, 1, (3, *plane)),
        "maxfilter": ("uint8", plane, 0, 255, plane),
        "histeq": ("uint8", plane, 32, 223, plane),
        "ycrcb": ("uint8", (*plane, 3), 0, 255, (*plane, 3)),
    }[workload]
    return draw_operand(0, source, dtype, low, high), allocate(result, dtype)


def unsharp_taps(params: Params) -> list[float]:
    deviation = params["S"]
    scale = deviation * math.sqrt(math.tau)
    return [math.exp(-0.5 * (offset / deviation) ** 2) / scale for offset in range(-3, 4)]


def compete(version: str, prepare: Callable[[int], object], peers: Mapping[str, Peer]) -> None:
    """`prepare` gives the library its number of threads."""
    match sys.argv[1:]:
        case []:
            print(version)
        case [folder]:
            task = read_task(Path(folder))
            prepare(task["target"]["threads"])
            image, output = operands(task["name"], task["params"])
            for method, call in peers[task["name"]](task["params"], image, output):
                # So that one method cannot pass off another's answer.
                output.view("uint8").fill(0xFF)
                print_turn(method, time_call(call), output)
        case _:
            sys.exit(__doc__)
