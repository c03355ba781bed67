"""Halide as a contestant, with schedules written by hand. images.py has the usage.

Halide lists a tensor's dimensions from the innermost out, which is the reverse of kiln's order.
"""

import os
from collections.abc import Callable, Sequence
from functools import partial, reduce
from importlib import metadata
from typing import Any

import halide as hl

from contest import Array, Params
from images import GREY_WEIGHTS, Methods, Peer, compete, unsharp_taps

# Given the parameters, the input and the rows of a strip, returns the scheduled output.
Pipeline = Callable[[Params, Any, int], Any]

STRIP_HEIGHTS = 32, 128
TARGET = hl.get_host_target().with_feature(hl.TargetFeature.NoAsserts)
BYTE_LANES = TARGET.natural_vector_size(hl.UInt(8))
FLOAT_LANES = TARGET.natural_vector_size(hl.Float(32))

x, y, channel, level, strip = map(hl.Var, ["x", "y", "channel", "level", "strip"])


def stage(value: Any, axes: Sequence[Any] = (x, y)) -> Any:
    function = hl.Func()
    function[axes] = value
    return function


def in_strips(output: Any, rows: int, lanes: int, windows: Sequence[Any] = ()) -> Any:
    """Threads take strips of rows, down which each of `windows` slides."""
    guard = hl.TailStrategy.GuardWithIf
    output.split(y, strip, y, rows, guard).parallel(strip).vectorize(x, lanes, guard)
    for window in windows:
        window.store_at(output, strip).compute_at(output, y).vectorize(x, lanes, guard)
    return output


def to_grey(planes: Any) -> Any:
    return stage(sum(hl.f32(weight) * planes[x, y, at] for at, weight in enumerate(GREY_WEIGHTS)))


def harris(_: Params, image: Any, rows: int) -> Any:
    grey = to_grey(image)
    taps = list(enumerate([1, 2, 1]))
    scale = hl.f32(1 / 12)
    dx = stage(scale * sum(weight * (grey[x + 2, y + t] - grey[x, y + t]) for t, weight in taps))
    dy = stage(scale * sum(weight * (grey[x + t, y + 2] - grey[x + t, y]) for t, weight in taps))
    square = [(x + across, y + down) for down in range(3) for across in range(3)]
    pairs = (dx, dx), (dy, dy), (dx, dy)
    xx, yy, xy = (sum(left[at] * right[at] for at in square) for left, right in pairs)
    response = stage(xx * yy - xy * xy - hl.f32(0.04) * (xx + yy) * (xx + yy))
    in_strips(response, rows, FLOAT_LANES, [grey, dx, dy])
    dy.compute_with(dx, x)
    return response


def unsharp(params: Params, image: Any, rows: int) -> Any:
    taps = list(enumerate(map(hl.f32, unsharp_taps(params)), -3))
    grey = to_grey(hl.BoundaryConditions.repeat_edge(image))
    down = stage(sum(weight * grey[x, y + t] for t, weight in taps))
    blurred = sum(weight * down[x + t, y] for t, weight in taps)
    ratio = stage((2 * grey[x, y] - blurred) / grey[x, y])
    sharpened = stage(ratio[x, y] * image[x, y, channel], (x, y, channel)).reorder(x, channel, y)
    return in_strips(sharpened, rows, FLOAT_LANES, [grey, down, ratio])


def maxfilter(params: Params, image: Any, rows: int) -> Any:
    offsets = range(-params["R"], params["R"] + 1)
    down = stage(reduce(hl.max, (image[x, hl.clamp(y + t, 0, params["H"] - 1)] for t in offsets)))
    padded = stage(down[hl.clamp(hl.likely(x), 0, params["W"] - 1), y])
    brightest = stage(reduce(hl.max, (padded[x + t, y] for t in offsets)))
    in_strips(brightest, rows, BYTE_LANES)
    for row in down, padded:
        row.compute_at(brightest, y).vectorize(x, BYTE_LANES, hl.TailStrategy.GuardWithIf)
    return brightest


def histeq(params: Params, image: Any, rows: int) -> Any:
    height, width = params["H"], params["W"]
    pixel = hl.RDom([(0, width), (0, rows)])
    pixel.where(strip * rows + pixel.y < height)
    row = hl.min(strip * rows + pixel.y, height - 1)
    counts = stage(0, (level, strip))
    counts[hl.i32(image[pixel.x, row]), strip] += 1
    each_strip, each_level = hl.RDom([(0, -(-height // rows))]), hl.RDom([(0, 256)])
    histogram = stage(hl.sum(counts[level, each_strip.x]), [level])
    below = stage(0, [level])
    below[each_level.x] = below[each_level.x - 1] + histogram[each_level.x]
    running = below[each_level.x]
    darkest = stage(hl.minimum(hl.select(running > 0, running, height * width)), ())
    scale = 255 / hl.f32(height * width - darkest[()])
    table = stage(hl.u8_sat(hl.round((below[level] - darkest[()]) * scale)), [level])
    equalised = stage(table[hl.i32(image[x, y])])
    for small in counts, histogram, below, darkest, table:
        small.compute_root()
    counts.update().parallel(strip).unroll(pixel.x, 8)
    return in_strips(equalised, rows, BYTE_LANES)


def ycrcb(_: Params, image: Any, rows: int) -> Any:
    red, green, blue = (hl.i32(image[at, x, y]) for at in range(3))
    half = 1 << 13
    luma = (4899 * red + 9617 * green + 1868 * blue + half) >> 14
    cr = (((red - luma) * 11682 + half) >> 14) + 128
    cb = (((blue - luma) * 9241 + half) >> 14) + 128
    converted = stage(hl.u8_sat(hl.mux(channel, [luma, cr, cb])), (channel, x, y))
    return in_strips(converted.unroll(channel), rows, BYTE_LANES)


def fix_layout(parameter: Any, buffer: Any) -> None:
    """Tells Halide the extents and strides, which kiln knows too."""
    for at in range(buffer.dimensions()):
        dimension = buffer.dim(at)
        parameter.dim(at).set_bounds(0, dimension.extent()).set_stride(dimension.stride())


def methods(pipeline: Pipeline, params: Params, image: Array, output: Array) -> Methods:
    source, result = hl.Buffer(image), hl.Buffer(output)
    for rows in STRIP_HEIGHTS:
        parameter = hl.ImageParam(source.type(), source.dimensions())
        function = pipeline(params, parameter, rows)
        fix_layout(parameter, source)
        fix_layout(function.output_buffer(), result)
        compiled = function.compile_to_callable([parameter], TARGET)
        yield f"strips of {rows} rows", partial(compiled, source, result)


def set_threads(count: int) -> None:
    os.environ["HL_NUM_THREADS"] = str(count)


if __name__ == "__main__":
    pipelines = harris, unsharp, maxfilter, histeq, ycrcb
    peers: dict[str, Peer] = {each.__name__: partial(methods, each) for each in pipelines}
    compete(metadata.version("halide"), set_threads, peers)
