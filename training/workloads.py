"""Prints the workload that a seed stands for: `python3 workloads.py 17`.

The built-in cost model is trained on these. Each family draws its structure as well as its shape,
so that the model meets access patterns, and never a benchmark's operator at a benchmark's size.
"""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from random import Random

Extents = dict[str, int]  # by axis, outermost first
Lines = list[str]

BYTES = {"f64": 8, "f32": 4, "i32": 4, "u16": 2, "i16": 2, "u8": 1}
CHEAP = ["{0} * {0} + 0.5", "max({0}, 0)", "min(max({0}, 0), 6)", "abs({0}) * 0.75", "{0} * 3"]
COSTLY = ["tanh({0})", "{0} * sigmoid({0})", "exp(-abs({0}))", "sqrt(abs({0}) + 1)", "sin({0})"]
COSTLY += ["{0} * (1 + erf({0} * 0.7))", "log(abs({0}) + 2)", "1 / (abs({0}) + 1)"]


class Draw(Random):
    def chance(self, share: float) -> bool:
        return self.random() < share

    def scale(self, low: float, high: float) -> float:
        return math.exp(self.uniform(math.log(low), math.log(high)))

    def near(self, size: float) -> int:
        """An extent of about that size: people's are powers of two, round, or anything."""
        kind = self.random()
        if kind < 0.3:
            return 1 << max(round(math.log2(max(size, 1))), 0)
        unit = 1 if kind > 0.8 or size < 12 else 8 if size < 100 else self.choice([16, 32, 100])
        return max(round(size / unit), 1) * unit

    def extent(self, low: float, high: float) -> int:
        return self.near(self.scale(low, high))

    def real(self) -> str:
        return "f64" if self.chance(0.25) else "f32"

    def elements(self, kind: str) -> float:
        """Of a tensor that is streamed: from one that fits L2 to one beyond L3."""
        return self.scale(*self.choice([(2e5, 6e6), (4e6, 6e7)])) / BYTES[kind]

    def plane(self, elements: float) -> Extents:
        columns = self.near(math.sqrt(elements) * self.scale(0.6, 2))
        return {"y": self.near(elements / columns) + 1, "x": columns}

    def function(self, operand: str, costly: float = 0.4) -> str:
        return f"({self.choice(COSTLY if self.chance(costly) else CHEAP).format(operand)})"

    def shuffled(self, axes: Iterable[str]) -> list[str]:
        listed = list(axes)
        return self.sample(listed, len(listed))


def given(role: str, name: str, kind: str, extents: Iterable[int], limits: str = "") -> str:
    return f"{role} {name}: {kind}{list(extents)}{limits and ' in ' + limits}"


def ranges(extents: Extents) -> str:
    return ", ".join(f"{axis} < {extent}" for axis, extent in extents.items())


def stage(name: str, kind: str, extents: Extents, body: str) -> str:
    role = "output" if name.startswith("Out") else "let"
    return f"{role} {name}: {kind}[{ranges(extents)}] = {body}"


def read(name: str, indices: Iterable[str]) -> str:
    return f"{name}[{', '.join(indices)}]"


def finish(draw: Draw, name: str, kind: str, extents: Extents, channel: str) -> Lines:
    """The output, from the sum `name` with or without a bias, a residual and an activation."""
    lines, value = [], read(name, extents)
    if kind in ("f32", "f64"):
        if draw.chance(0.6):
            lines.append(given("const", "bias", kind, [extents[channel]]))
            value = f"({value} + bias[{channel}])"
        if draw.chance(0.25):
            lines.append(given("input", "Other", kind, extents.values()))
            value = f"({value} + {read('Other', extents)})"
        value = draw.function(value, 0.25) if draw.chance(0.6) else value
    return [*lines, stage("Out", kind, extents, value)]


def contraction(draw: Draw) -> Lines:
    stored = draw.choices(["f32", "f64", "u8", "bf16", "f16"], [12, 4, 2, 1, 1])[0]
    kind = {"u8": "i32", "f64": "f64"}.get(stored, "f32")
    sizes = {"b": draw.extent(2, 24) if draw.chance(0.25) else 1}
    sizes["i"] = draw.extent(1, 6) if draw.chance(0.25) else draw.extent(12, 1500)
    sizes["j"] = draw.extent(8 if draw.chance(0.2) else 64, 2500)
    work = draw.scale(4e6, 1.2e9) / min(12, max(12 / sizes["i"], 1))
    sizes["k"] = draw.near(min(max(work / math.prod(sizes.values()), 12), 3000))
    triangle = sizes["i"] > 60 and sizes["b"] == 1 and draw.chance(0.3)
    if triangle:
        sizes["j"] = sizes["i"]
    batch = ["b"] if sizes["b"] > 1 else []
    left = batch + (["k", "i"] if draw.chance(0.15) else ["i", "k"])
    right = batch + draw.shuffled("jk")
    role = "const" if draw.chance(0.5) else "input"
    lines = [
        given("input", "A", stored, (sizes[axis] for axis in left)),
        given(role, "B", stored.replace("u8", "i8"), (sizes[axis] for axis in right)),
    ]
    a, b = f"{kind}({read('A', left)})", f"{kind}({read('B', right)})"
    space = {axis: sizes[axis] for axis in [*batch, "i", "j"]}
    reducer, term = "sum", f"{a} * {b}"
    if stored == kind and draw.chance(0.12):
        reducer, term = draw.choice([("min", f"{a} + {b}"), ("sum", f"abs({a} - {b})")])
    if triangle and draw.chance(0.4):
        depth = f"min(i + 1, {sizes['k']})"
        return [*lines, stage("Out", kind, space, f"{reducer} over k < {depth}: {term}")]
    lines.append(stage("acc", kind, space, f"{reducer} over k < {sizes['k']}: {term}"))
    if triangle:
        side = draw.choice(["j <= i", "j > i"])
        return [*lines, stage("Out", kind, space, f"{side} ? acc[i, j] : 0")]
    return lines + finish(draw, "acc", kind, space, "j")


def convolution(draw: Draw) -> Lines:
    form = draw.choices(["dense", "depthwise", "pool", "grouped", "spread"], [11, 4, 2, 2, 1])[0]
    window = draw.choice([1, 1, 3, 3, 3, 3, 5, 7] if form == "dense" else [2, 3, 3, 3, 4, 5])
    stride = 2 if draw.chance(0.6 if form == "pool" else 0.25) and form != "spread" else 1
    sides = "hw" if draw.chance(0.88) else "w"
    side = round(draw.scale(6, 130 if len(sides) == 2 else 3000))
    places = side ** len(sides)
    outputs = draw.near(min(max(draw.scale(3e4, 8e5) / places, 8), 1000) / 4) * 4
    groups = draw.choice([2, 4]) if form == "grouped" else 1
    depth = draw.scale(1e7, 2e8) / (places * outputs * window ** len(sides))
    depth = draw.near(min(max(depth, 3), 1000))
    mixes = form in ("dense", "grouped", "spread")
    last = draw.chance(0.8)

    def ordered(spatial: Sequence[str], channel: str) -> list[str]:
        return [*spatial, channel] if last else [channel, *spatial]

    def space(length: int, channels: int) -> Extents:
        return {axis: channels if axis == "c" else length for axis in ordered(sides, "c")}

    channels = depth * groups if mixes else outputs
    padded, pad = (side - 1) * stride + window, window // 2 if draw.chance(0.85) else 0
    gap = 2 if form == "spread" else 1
    length = (padded - 2 * pad - 1) // gap + 1
    inside = [f"{a} >= {pad} && {a} <= {pad + (length - 1) * gap}" for a in sides]
    inside += [f"({a} - {pad}) % {gap} == 0" for a in sides if gap > 1]
    source = read("X", ordered([f"({a} - {pad}) / {gap}" for a in sides], "c"))
    border = "-inf" if form == "pool" else "0"
    body = f"{' && '.join(inside)} ? {source} : {border}" if pad or gap > 1 else source
    lines = [given("input", "X", "f32", space(length, channels).values())]
    lines.append(stage("padded", "f32", space(padded, channels), body))
    taps = {f"r{axis}": window for axis in sides} | ({"k": depth} if mixes else {})
    channel = "c" if not mixes else "k" if groups == 1 else f"c / {outputs // groups} * {depth} + k"
    term = read("padded", ordered([f"{a} * {stride} + r{a}" for a in sides], channel))
    result = space(side, outputs)
    if form == "pool":
        return [*lines, stage("Out", "f32", result, f"max over {ranges(taps)}: {term}")]
    weights = taps | {"c": outputs} if last else {"c": outputs} | dict(reversed(taps.items()))
    lines.append(given("const", "F", "f32", weights.values()))
    body = f"sum over {ranges(taps)}: {term} * {read('F', weights)}"
    return [*lines, stage("acc", "f32", result, body), *finish(draw, "acc", "f32", result, "c")]


def stencils(draw: Draw) -> Lines:
    """A pipeline of filters and pointwise mixes, over a plane with one rule for its edges."""
    kind = draw.choices(["f32", "f64", "u16", "u8", "i32"], [10, 3, 2, 2, 1])[0]
    plane = draw.plane(min(draw.elements(kind), 4e6))
    edges = draw.choice(["clamp", "shrink", "shrink", "hold"])
    count = draw.choice([1, 2, 2, 3, 3, 4, 5, 6, 7])
    reaches = [draw.choice([0, 1, 1, 1, 2, 3] if count > 2 else [1, 2, 5]) for _ in range(count)]
    margin = 2 * sum(reaches) if edges == "shrink" else 0
    colours = 3 if kind == "f32" and draw.chance(0.35) else 1
    space = {axis: extent + margin for axis, extent in plane.items()}
    lines = [given("input", "In", kind, [colours, *space.values()])]
    grey = " + ".join(f"{colour + 2} * In[{colour}, y, x]" for colour in range(colours))
    lines.append(stage("s0", kind, space, grey if colours > 1 else "In[0, y, x]"))

    def tap(name: str, dy: str, dx: str, reach: int) -> str:
        moved = {"y": f"y + {dy}", "x": f"x + {dx}"}
        if edges == "shrink":
            return read(name, moved.values())
        if edges == "hold":
            return read(name, (f"{index} - {reach}" for index in moved.values()))
        return read(name, (f"min(max({moved[a]} - {reach}, 0), {plane[a] - 1})" for a in plane))

    for number, reach in enumerate(reaches):
        source, width, form = f"s{number}", 2 * reach + 1, draw.random()
        name = f"s{number + 1}" if number + 1 < count else "Out"
        space = {axis: n - 2 * reach * (edges == "shrink") for axis, n in space.items()}
        if reach == 0:
            body = f"{source}[y, x] * s{draw.randrange(number + 1)}[y, x] + {source}[y, x]"
            body = draw.function(f"({body})") if kind[0] == "f" else body
        elif form < 0.5 and edges != "hold":
            taps = draw.choice([["r"], ["s"], ["r", "s"]] if reach < 3 else [["r"], ["s"]])
            down, across = (a if a in taps else str(reach) for a in "rs")
            term = tap(source, down, across, reach)
            weighted = f"sum over {{0}}: {kind}({taps[0]} + 1) * {term}"
            forms = [f"max over {{0}}: {term}", f"sum over {{0}}: {term} * {term}"]
            body = draw.choice([*forms, weighted, weighted]).format(
                ranges(dict.fromkeys(taps, width))
            )
        else:
            spots = draw.sample(range(width * width), draw.randint(3, 8))
            reads = [tap(source, str(spot // width), str(spot % width), reach) for spot in spots]
            body = f"({' + '.join(reads)}) * {'0.25' if kind[0] == 'f' else 3}"
            if edges == "hold":
                inside = " && ".join(f"{a} >= {reach} && {a} < {plane[a] - reach}" for a in plane)
                body = f"{inside} ? {body} : {source}[y, x]"
        lines.append(stage(name, kind, space, body))
    return lines


def resampling(draw: Draw) -> Lines:
    """Filters along one axis at a time of an image or a volume, which may halve or double it."""
    stored = draw.choices(["f32", "f64", "u8"], [6, 2, 2])[0]
    kind = "i32" if stored == "u8" else stored
    form = draw.choice(["plane", "planar", "interleaved", "volume"])
    depth = {"plane": 1, "volume": draw.extent(20, 100)}.get(form, draw.choice([3, 3, 4]))
    plane = draw.plane(min(draw.elements(stored), 6e6) / depth)
    space = plane | {"c": depth} if form == "interleaved" else {"c": depth} | plane
    lines, source = [given("input", "In", stored, space.values())], "In"
    axes = draw.shuffled("cyx" if form == "volume" else "yx")
    moved = draw.choice(["{0}", "{0}", "2 * {0}", "{0} / 2"])
    edge = draw.choice(["min(max({0}, 0), {1} - 1)", "({0} + {1}) % {1}", "min(abs({0}), {1} - 1)"])
    for axis in axes:
        reach, length, reads = draw.randint(1, 2), space[axis], []
        for step in range(-reach, reach + 1):
            index = edge.format(f"{moved.format(axis)} + {step}", length)
            reads.append(f"{kind}({read(source, (index if a == axis else a for a in space))})")
        space = space | {axis: {"2 * {0}": length // 2, "{0} / 2": length * 2}.get(moved, length)}
        source, result = ("Out", stored) if axis == axes[-1] else (f"along_{axis}", kind)
        lines.append(stage(source, result, space, f"{result}(({' + '.join(reads)}) / 4)"))
    return lines


def packed_weights(draw: Draw) -> Lines:
    """A product with weights of 4 or 8 bits, which have a scale for each group."""
    rows, columns = draw.choice([1, 1, 1, 4, 20, 70]), draw.extent(200, 3000)
    group = draw.choice([32, 64, 128])
    depth = group * round(draw.scale(250, 3000) / group)
    if draw.chance(0.6):
        weights = given("const", "W", "u8", [columns, depth // 2])
        code = "i32((W[j, k / 2] >> k % 2 * 4) & 15) - 8"
    else:
        weights, code = given("const", "W", "i8", [columns, depth]), "W[j, k]"
    term = f"X[i, k] * f32({code}) * scale[j, k / {group}]"
    return [
        given("input", "X", "f32", [rows, depth]),
        weights,
        given("const", "scale", "f32", [columns, depth // group], "[0.01, 0.02]"),
        stage("Out", "f32", {"i": rows, "j": columns}, f"sum over k < {depth}: {term}"),
    ]


def pointwise(draw: Draw) -> Lines:
    if draw.chance(0.35):
        kind, into, out_of = (
            draw.choice(["u8", "u8", "u16"]),
            draw.randint(1, 4),
            draw.randint(1, 4),
        )
        plane = draw.plane(min(draw.elements(kind) / into, 4e6))
        parts = [f"{draw.randint(9, 999)} * i32(In[y, x, {c}])" for c in range(into)]
        body = f"{kind}(min((mix[y, x] * (c + 1) + i32(In[y, x, 0])) >> 10, 255))"
        return [
            given("input", "In", kind, [*plane.values(), into]),
            stage("mix", "i32", plane, " + ".join(parts)),
            stage("Out", kind, plane | {"c": out_of}, body),
        ]
    kind, costly = draw.real(), draw.choice([0, 0.3, 0.8])
    elements = draw.elements(kind) / (2 + 8 * costly)
    space = draw.plane(elements) if draw.chance(0.6) else {"x": draw.near(elements)}
    shapes = [space] + [draw.choice([space, {"x": space["x"]}]) for _ in range(draw.randint(0, 2))]
    lines = [given("input", f"In{i}", kind, shape.values()) for i, shape in enumerate(shapes)]
    values = [read(f"In{i}", shape) for i, shape in enumerate(shapes)]
    count = draw.randint(len(shapes), 5)
    for number in range(count):
        name = f"Out{number}" if number + 1 == count or draw.chance(0.15) else f"t{number}"
        mixed = f"({values[-1]} {draw.choice('+*')} {values[number]})"
        lines.append(stage(name, kind, space, draw.function(mixed, costly)))
        values.append(read(name, space))
    return lines


def permutation(draw: Draw) -> Lines:
    kind = draw.choices(["f32", "f64", "u8", "u16"], [6, 2, 1, 1])[0]
    small = {"c": draw.extent(3, 64)} if draw.chance(0.4) else {}
    space = small | draw.plane(min(draw.elements(kind), 1.2e7) / small.get("c", 1))
    order = draw.shuffled(space)
    order = order if order != list(space) else order[::-1]
    lines, body = [given("input", "In", kind, (space[axis] for axis in order))], read("In", order)
    if draw.chance(0.3):
        lines.append(given("input", "Other", kind, space.values()))
        body += f" + {read('Other', space)}"
    return [*lines, stage("Out", kind, space, body)]


def reductions(draw: Draw) -> Lines:
    """Reductions of a matrix along either axis, each of which may feed the next pass over it."""
    kind, count = draw.real(), draw.choice([1, 1, 2, 2, 3])
    columns = draw.extent(24, 6000)
    space = {"y": draw.near(max(draw.elements(kind) / columns, 2)), "x": columns}
    lines, value = [given("input", "In", kind, space.values())], "In[y, x]"
    spreads, along = draw.chance(0.55), draw.choices("xy", [4, 1])[0]
    for number in range(count):
        last = number + 1 == count and not spreads
        name = "Out" if last else f"r{number}"
        kept = {} if last and draw.chance(0.15) else {a: n for a, n in space.items() if a != along}
        over = ranges({axis: extent for axis, extent in space.items() if axis not in kept})
        if draw.chance(0.3):
            lines.append(given("input", f"v{number}", kind, [space[along]]))
            body = f"sum over {over}: {value} * v{number}[{along}]"
        else:
            terms = ["sum over {0}: {1}", "sum over {0}: {1} * {1}", "max over {0}: {1}"]
            body = draw.choice(terms).format(over, value)
        lines.append(stage(name, kind, kept, body))
        if last:
            return lines
        mixes = ["{0} - {1} / 4096", "{0} * rsqrt(abs({1}) + 1)", "exp({0} / 4 - min(abs({1}), 1))"]
        mix = draw.choice(mixes if spreads else ["{0} * {1}"])
        mix = mix.format(value if spreads else "In[y, x]", read(name, kept))
        lines.append(stage(f"m{number}", kind, space, mix))
        value = f"m{number}[y, x]"
        along = along if spreads else draw.choice("xy")
    return lines + finish(draw, f"m{count - 1}", kind, space, "x")


def pairs(draw: Draw) -> Lines:
    """Something of every pair of two sets of points, reduced over the second set."""
    kind, width = draw.real(), draw.choice([1, 2, 3, 4, 8, 12, 24, 50])
    others = draw.extent(10, 3000)
    points = draw.near(max(draw.scale(1e6, 3e7) / (others * (width + 3)), 16))
    sizes = {"i": points, "j": others, "d": width}
    left, right = (["d", a] if draw.chance(0.35) else [a, "d"] for a in "ij")
    a, b = read("P", left), read("Q", right)
    term = draw.choice([f"({a} - {b}) * ({a} - {b})", f"{a} * {b}", f"abs({a} - {b})"])
    lines = [
        given("input", "P", kind, (sizes[axis] for axis in left)),
        given(draw.choice(["input", "const"]), "Q", kind, (sizes[axis] for axis in right)),
        stage("far", kind, {"i": points, "j": others}, f"sum over d < {width}: {term}"),
    ]
    if draw.chance(0.45):
        reducer = draw.choice(["argmin", "argmax", "min"])
        result = kind if reducer == "min" else "i32"
        return [
            *lines,
            stage("Out", result, {"i": points}, f"{reducer} over j < {others}: far[i, j]"),
        ]
    for number in range(draw.randint(1, 2)):
        body = f"sum over j < {others}: {draw.function('far[i, j]', 0.85)}"
        each = {"i": points} | ({"d": width} if width < 5 and draw.chance(0.5) else {})
        lines.append(stage(f"Out{number}", kind, each, f"{body} * {b}" if "d" in each else body))
    return lines


def chained_products(draw: Draw) -> Lines:
    """Two products, with a function or a normalisation of rows between them."""
    rows, inner, depth = draw.extent(16, 300), draw.extent(40, 600), draw.extent(24, 160)
    batch = draw.near(min(max(draw.scale(4e6, 1e8) / (rows * inner * depth), 1), 24))
    role = draw.choice(["input", "input", "const"])
    scores, result = ({"b": batch, "i": rows, a: n} for a, n in (("j", inner), ("d", depth)))
    lines = [given("input", "A", "f32", result.values(), "[-0.5, 0.5]")]
    lines += [given(role, name, "f32", [batch, inner, depth], "[-0.5, 0.5]") for name in "BC"]
    lines.append(stage("s", "f32", scores, f"sum over d < {depth}: A[b, i, d] * B[b, j, d]"))
    second, each_row = f"sum over j < {inner}: e[b, i, j] * C[b, j, d]", {"b": batch, "i": rows}
    if role == "const" or draw.chance(0.2):
        middle = stage("e", "f32", scores, draw.function("s[b, i, j]"))
        return [*lines, middle, stage("Out", "f32", result, second)]
    masked = "j <= i ? s[b, i, j] : -inf" if draw.chance(0.3) else "s[b, i, j] * 0.3"
    return [
        *lines,
        stage("m", "f32", scores, masked),
        stage("top", "f32", each_row, f"max over j < {inner}: m[b, i, j]"),
        stage("e", "f32", scores, "exp(m[b, i, j] - top[b, i])"),
        stage("norm", "f32", each_row, f"sum over j < {inner}: e[b, i, j]"),
        stage("acc", "f32", result, second),
        stage("Out", "f32", result, "acc[b, i, d] / norm[b, i]"),
    ]


def indirect(draw: Draw) -> Lines:
    """Reads and extents that data decides, and histograms."""
    kind, form = draw.real(), draw.random()
    if form < 0.3:
        keys, bins = draw.choice([("u8", 256), ("u16", 1000), ("u8", 40)])
        plane = draw.plane(draw.scale(1e5, 3e6))
        lines = [given("input", "In", keys, plane.values(), f"[0, {bins - 1}]")]
        body = f"sum over {ranges(plane)}: i32(In[y, x]) == b"
        if draw.chance(0.5):
            return [*lines, stage("Out", "i32", {"b": bins}, body)]
        lines.append(stage("count", "i32", {"b": bins}, body))
        lines.append(stage("table", keys, {"b": bins}, f"{keys}(count[b] >> 3)"))
        return [*lines, stage("Out", keys, plane, "table[In[y, x]]")]
    longest, targets = draw.extent(6, 90), draw.extent(500, 2e5 if form < 0.7 else 5000)
    width = {} if form < 0.7 else {"j": draw.extent(8, 200)}
    rows = draw.near(draw.scale(2e5, 3e6) / longest / math.sqrt(width.get("j", 1)))
    role = draw.choice(["input", "const"])
    lines = [
        given(role, "weight", kind, [rows * longest]),
        given(role, "place", "i32", [rows * longest], f"[0, {targets - 1}]"),
        given("input", "X", kind, [targets, *width.values()]),
    ]
    length, entry = str(longest), f"i * {longest} + e"
    if draw.chance(0.7):
        lines.append(given(role, "length", "i32", [rows], f"[1, {longest}]"))
        length = "length[i]"
    term = f"weight[{entry}] * {read('X', [f'place[{entry}]', *width])}"
    return [*lines, stage("Out", kind, {"i": rows} | width, f"sum over e < {length}: {term}")]


def recurrence(draw: Draw) -> Lines:
    kind, form = draw.real(), draw.random()
    if form < 0.45:
        elements = min(draw.elements(kind), 4e6)
        space = draw.plane(elements) if draw.chance(0.8) else {"x": draw.near(elements)}
        lines, source = [given("input", "In", kind, space.values(), "[0, 1]")], "In"
        for name in draw.choice([["Out"], ["first", "Out"]]):
            axis, sign = draw.choice(list(space)), draw.choice("--+")
            before = read(name, (f"{a} {sign} 1" if a == axis else a for a in space))
            own = read(source, space)
            steps = ["{0} + {1}", "0.8 * {0} + 0.2 * {1}", "max({0}, {1})"]
            start = 0 if sign == "-" else space[axis] - 1
            body = f"{axis} == {start} ? {own} : {draw.choice(steps).format(before, own)}"
            lines.append(stage(name, kind, space, body))
            source = name
        return lines
    if form < 0.8:
        plane, steps_taken = draw.plane(draw.scale(3e4, 2e6)), round(draw.scale(4, 30))
        border = " || ".join(f"{a} == 0 || {a} == {plane[a] - 1}" for a in plane)
        spots = draw.sample(range(9), draw.randint(3, 7))
        reads = [f"U[t - 1, y + {spot // 3 - 1}, x + {spot % 3 - 1}]" for spot in spots]
        body = f"t == 0 || {border} ? In[y, x] : ({' + '.join(reads)}) * {1 / len(spots):.3f}"
        if draw.chance(0.3):
            pivot = f"U[t - 1, y, (t - 1) % {plane['x']}] + U[t - 1, (t - 1) % {plane['y']}, x]"
            body = f"t == 0 ? In[y, x] : max(U[t - 1, y, x], 0.4 * ({pivot}))"
        return [
            given("input", "In", kind, plane.values(), "[0, 1]"),
            stage("U", kind, {"t": steps_taken + 1} | plane, body),
            stage("Out", kind, plane, f"U[{steps_taken}, y, x]"),
        ]
    size = draw.extent(100, 1800)
    lines = [given("input", "W", kind, [size, size], f"[{-1 / size:.5f}, {1 / size:.5f}]")]
    if form < 0.9:
        sides = {"c": draw.extent(2, 30)} if size < 800 and draw.chance(0.5) else {}
        space = {"i": size} | sides
        term = f"j < i ? W[i, j] * {read('Out', ['j', *sides])} : {read('In', space)}"
        lines.append(given("input", "In", kind, space.values()))
        return [*lines, stage("Out", kind, space, f"sum over j < i + 1: {term}")]
    space = {"t": draw.near(3e6 / size**2 + 4), "b": draw.extent(1, 12), "j": size}
    body = f"sum over k < {size}: t == 0 ? 0 : Out[t - 1, b, k] * {read('W', draw.shuffled('jk'))}"
    mixed = stage("Out", kind, space, "tanh(acc[t, b, j] + In[t, b, j])")
    lines.append(given("input", "In", kind, space.values()))
    return [*lines, "recur {", stage("acc", kind, space, body), mixed, "}"]


FAMILIES: list[tuple[Callable[[Draw], Lines], int]] = [
    (contraction, 5),
    (convolution, 5),
    (stencils, 4),
    (reductions, 4),
    (recurrence, 4),
    (resampling, 2),
    (pairs, 2),
    (permutation, 2),
    (pointwise, 1),
    (chained_products, 1),
    (indirect, 1),
    (packed_weights, 1),
]


def workload(seed: int) -> str:
    """Consecutive seeds take the families in turn, each as often as its weight."""
    turns = [family for turn in range(5) for family, weight in FAMILIES if turn < weight]
    family = turns[seed % len(turns)]
    return "\n".join([f"kernel {family.__name__}_{seed}", *family(Draw(seed))])


if __name__ == "__main__":
    print(workload(int(sys.argv[1])))
