from __future__ import annotations

import ctypes
import math
import mmap
import operator
import os
import sys
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

_Self = TypeVar("_Self", bound="_Plan[Any]")  # typing.Self needs Python 3.11
_Result = TypeVar("_Result")
_Allocate = Callable[[], NDArray[Any]]
_BAD_SIZE, _BAD_INDEX = 1, 2
_SMALLEST_REUSED = 1 << 15  # bytes
_MOST_CALLS = 256  # that a plan remembers having checked
# In NumPy's C interface an array's address follows the object's header. Reading it
# there is several times quicker than `array.ctypes.data`.
_ADDRESS_AT = object.__basicsize__
_word_at = ctypes.c_size_t.from_address
_pointer = ctypes.c_void_p.from_param


class _Torch(Protocol):  # noqa: PYI046 (the generated signatures use it)
    """A PyTorch tensor."""

    def data_ptr(self) -> int: ...


class _Extent(NamedTuple):
    value: Callable[[Sequence[int]], int]
    sizes: tuple[int, ...] = ()  # those that it uses
    linear: tuple[int, ...] = ()  # those of them that it can be solved for


class _Tensor(NamedTuple):
    name: str
    declared: str
    dtype: type[np.generic]
    extents: list[_Extent]
    strides: Sequence[_Extent] = ()  # in elements; none if it is dense
    over: str = ""  # the input that an output may be

    def shape(self, sizes: Sequence[int]) -> tuple[int, ...]:
        return tuple(extent.value(sizes) for extent in self.extents)

    def steps(self, sizes: Sequence[int]) -> tuple[int, ...]:
        return tuple(stride.value(sizes) for stride in self.strides)

    def allocate(self, sizes: Sequence[int]) -> _Allocate:
        shape, steps, dtype = self.shape(sizes), self.steps(sizes), np.dtype(self.dtype)
        if not steps or 0 in shape:
            return lambda: np.empty(shape, dtype)
        span = 1 + sum(step * (length - 1) for step, length in zip(steps, shape))
        strides = [step * dtype.itemsize for step in steps]
        return lambda: np.ndarray(shape, dtype, np.zeros(span, dtype), 0, strides)


class _Library:
    """Loaded when first needed, and then kept, whatever becomes of the file."""

    def __init__(self, name: str, workload_id: str) -> None:
        self._path = Path(__file__).resolve().with_name(name)
        self._stamp = f"kiln workload {workload_id}".encode()
        self._loaded: ctypes.CDLL | None = None

    def load(self) -> ctypes.CDLL:
        while self._loaded is None:
            code = self._path.read_bytes()
            if self._stamp not in code:
                raise RuntimeError(
                    f"{self._path} is for another workload than this module; "
                    "reload the module, or export both again"
                )
            # dlopen answers a path that it has seen with the old code, so each content
            # gets a spelling of its own.
            detour = "".join(
                "/." if hash(code) >> bit & 1 else "/" for bit in range(64)
            )
            library = ctypes.CDLL(f"{self._path.parent}{detour}/{self._path.name}")
            if self._path.read_bytes() == code:  # else it was exported again meanwhile
                self._loaded = library
        return self._loaded


class _Kernel(NamedTuple):
    name: str
    library: _Library
    sizes: list[tuple[str, int]]  # with their bounds
    only_strides: list[int]  # the sizes that nothing else uses
    constants: list[_Tensor]
    inputs: list[_Tensor]
    outputs: list[_Tensor]

    def function(self, suffix: str, result: Any, parameters: Sequence[Any]) -> Any:
        library = self.library.load()
        return ctypes.CFUNCTYPE(result, *parameters)((f"{self.name}_{suffix}", library))

    def supported(self) -> bool:
        return bool(self.function("supported", ctypes.c_int, [])())

    def create(self, *pointers: int | bytes) -> int | None:
        if not self.supported():
            raise RuntimeError(
                f"this CPU lacks the instructions that {self.name} needs"
            )
        types = [ctypes.c_void_p] * len(pointers)
        plan: int | None = self.function("create", ctypes.c_void_p, types)(*pointers)
        return plan


def _wrap(value: int, lowest: int = -(2**63), highest: int = 2**63 - 1) -> int:
    return (value - lowest) % (highest - lowest + 1) + lowest


def _divide(left: int, right: int) -> int:
    return left // right if right else 0


def _modulo(left: int, right: int) -> int:
    return left % right if right else 0


def _as_array(tensor: _Tensor, given: Any) -> NDArray[Any]:
    """Never a copy."""
    if isinstance(given, np.ndarray):
        return given
    torch = sys.modules.get("torch")
    if not torch or not isinstance(given, torch.Tensor):
        raise TypeError(
            f"{tensor.name} must be a NumPy array, not {type(given).__name__}; "
            "a PyTorch tensor will do too"
        )
    if not given.is_cpu:
        raise TypeError(f"{tensor.name} must be on the CPU, not on {given.device}")
    plain = given.detach()
    if plain.dtype == torch.bfloat16 and tensor.declared.startswith("bf16"):
        return cast("NDArray[Any]", plain.view(torch.int16).numpy().view(np.uint16))
    return cast("NDArray[Any]", plain.numpy())


def _describe(given: Any) -> object:
    """All that a call's checks depend on, quickly."""
    if isinstance(given, np.ndarray):
        address = _word_at(id(given) + _ADDRESS_AT).value
        return address, given.shape, given.strides, given.dtype
    if hasattr(given, "data_ptr"):
        return (
            given.data_ptr(),
            given.shape,
            given.stride(),
            given.dtype,
            given.is_neg(),
        )
    return None if given is None else object()


def _steps(array: NDArray[Any]) -> list[int | None]:
    """Its strides in elements, where they matter."""
    return [
        stride // array.itemsize if length > 1 and array.size else None
        for stride, length in zip(array.strides, array.shape)
    ]


def _check_layout(tensor: _Tensor, array: NDArray[Any]) -> None:
    name = tensor.name
    if array.dtype != tensor.dtype:
        raise TypeError(
            f"{name} must have dtype {np.dtype(tensor.dtype)}, not {array.dtype}"
        )
    if array.ndim != len(tensor.extents):
        raise ValueError(
            f"{name} must be {tensor.declared}, but has shape {array.shape}"
        )
    if not tensor.strides and not array.flags.c_contiguous:
        raise ValueError(
            f"{name} must be C-contiguous; np.ascontiguousarray makes such a copy"
        )
    if not array.flags.aligned:
        raise ValueError(
            f"{name} must be aligned for its dtype; .copy() makes such a copy"
        )


def _check_shape(
    tensor: _Tensor, array: NDArray[Any], sizes: Sequence[int], why: str
) -> None:
    if array.shape != tensor.shape(sizes):
        raise ValueError(
            f"{tensor.name} must have shape {tensor.shape(sizes)}, not {array.shape}: "
            f"it is {tensor.declared}{why}"
        )
    steps = tensor.steps(sizes)
    if any(have not in (None, step) for have, step in zip(_steps(array), steps)):
        have = tuple(stride // array.itemsize for stride in array.strides)
        raise ValueError(
            f"{tensor.name} must have strides of {steps} elements, not {have}: "
            f"it is {tensor.declared}{why}"
        )


def _solve(extent: _Extent, length: int, known: dict[int, int], count: int) -> None:
    """Adds to `known` the one size that `extent` lacks, if `length` settles it."""
    unknown = [size for size in extent.sizes if size not in known]
    if len(unknown) != 1 or unknown[0] not in extent.linear:
        return
    at_0, at_1 = (
        extent.value([known.get(i, trial) for i in range(count)]) for trial in (0, 1)
    )
    if at_0 != at_1:
        known[unknown[0]] = (length - at_0) // (at_1 - at_0)


def _find_sizes(
    kernel: _Kernel,
    given: Sequence[int | None],
    arrays: list[tuple[_Tensor, NDArray[Any]]],
    least: Sequence[int],
) -> list[int]:
    known = {
        i: operator.index(size) for i, size in enumerate(given) if size is not None
    }
    for _ in given:
        for tensor, array in arrays:
            facts = [
                *zip(tensor.extents, array.shape),
                *zip(tensor.strides, _steps(array)),
            ]
            for extent, length in facts:
                if length is not None and len(known) < len(given):
                    _solve(extent, length, known, len(given))
    for i, (name, bound) in enumerate(kernel.sizes):
        if i in kernel.only_strides:  # of a single row, or of a new array
            known.setdefault(i, bound)
        if i not in known:
            raise TypeError(
                f"the arrays' shapes do not settle the size {name}; pass {name}="
            )
        lowest = least[i] if least else 0
        if not lowest <= known[i] <= bound:
            origin = "" if given[i] is not None else ", as the arrays' shapes make it"
            raise ValueError(
                f"{name} must be from {lowest} to {bound}, not {known[i]}{origin}"
            )
    return [known[i] for i in range(len(given))]


def _check_output(
    tensor: _Tensor, array: NDArray[Any], others: list[tuple[_Tensor, NDArray[Any]]]
) -> None:
    if not array.flags.writeable:
        raise ValueError(f"{tensor.name} must be writeable")
    for other, elements in others:
        if other.name == tensor.over and array.ctypes.data == elements.ctypes.data:
            continue
        if other is not tensor and np.shares_memory(array, elements):
            exception = (
                ", unless they are one array" if other.name == tensor.over else ""
            )
            raise ValueError(f"{tensor.name} must not overlap {other.name}{exception}")


class _Call(NamedTuple):
    """What a call passes, once it is checked."""

    arguments: list[Any]  # all but the plan
    new: list[tuple[int, _Allocate]]  # outputs, counted from the end


def _check_call(
    plan: _Plan[Any],
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    given_sizes: Sequence[int | None],
) -> _Call:
    kernel = plan._kernel
    read = [(t, _as_array(t, given)) for t, given in zip(kernel.inputs, inputs)]
    kept = [
        (t, _as_array(t, given))
        for t, given in zip(kernel.outputs, outputs)
        if given is not None
    ]
    arrays = [*read, *kept]
    for tensor, array in arrays:
        _check_layout(tensor, array)
    sizes = _find_sizes(kernel, given_sizes, arrays, plan._least)
    why = "".join(
        f", with {name} = {size}" for (name, _), size in zip(kernel.sizes, sizes)
    )
    for tensor, array in arrays:
        _check_shape(tensor, array, sizes, why)
    for tensor, array in kept:
        _check_output(tensor, array, arrays)
    addresses = {tensor.name: array.ctypes.data for tensor, array in arrays}
    tensors = [*kernel.inputs, *kernel.outputs]
    passed = [size for i, size in enumerate(sizes) if i != plan._length_size]
    return _Call(
        [
            *map(ctypes.c_int64.from_param, passed),
            *(_pointer(addresses.get(t.name)) for t in tensors),
        ],
        [
            (i - len(outputs), plan._allocator(tensor, sizes))
            for i, tensor in enumerate(kernel.outputs)
            if outputs[i] is None
        ],
    )


class _Plan(Generic[_Result]):
    _kernel: _Kernel
    _least: Sequence[int] = ()  # of each size, in a network
    _length_size: int | None = None  # the one that counts the rows of its state
    _bad_size = "the strides make elements of an output coincide"
    _bad_index = "an index read from the data is out of range"

    def _create(self, given: Sequence[Any]) -> None:
        kernel = self._kernel
        constants = [_as_array(*pair) for pair in zip(kernel.constants, given)]
        for tensor, array in zip(kernel.constants, constants):
            _check_layout(tensor, array)
            _check_shape(tensor, array, [], "")
        self._adopt(kernel.create(*(array.ctypes.data for array in constants)))

    def _adopt(self, plan: int | None) -> None:
        kernel = self._kernel
        if not plan:
            raise MemoryError(f"there is no memory for a plan of {kernel.name}")
        self._plan = _pointer(plan)
        self._calls: dict[object, _Call] = {}
        # Its arguments come converted, which is quicker than declaring their types.
        self._function = kernel.function("run", ctypes.c_int, [])
        self._locks: dict[int, threading.RLock] = {}
        self._destroy = weakref.finalize(
            self, kernel.function("destroy", None, [ctypes.c_void_p]), plan
        )
        self._destroy.atexit = False  # a daemon thread may still be running it

    @property
    def _lock(self) -> threading.RLock:
        """One for each process: a fork copies a held lock, but not its holder."""
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(
            process, threading.RLock()
        )

    def _open_plan(self) -> object:
        if not self._destroy.alive:
            raise ValueError("the plan is closed")
        return self._plan

    def _allocator(self, output: _Tensor, sizes: Sequence[int]) -> _Allocate:
        return output.allocate(sizes)

    def _run(
        self, inputs: list[Any], outputs: list[Any], sizes: Sequence[int | None]
    ) -> _Result:
        kernel = self._kernel
        facts = [*map(_describe, inputs), *map(_describe, outputs)]
        for size in sizes:
            facts.append(size if size is None else operator.index(size))
        for output in outputs:
            facts.append(isinstance(output, np.ndarray) and output.flags.writeable)
        key = tuple(facts)
        call = self._calls.get(key)
        if call is None:
            if len(self._calls) >= _MOST_CALLS:
                self._calls.clear()
            call = self._calls[key] = _check_call(self, inputs, outputs, sizes)
        arguments = call.arguments.copy()
        for place, allocate in call.new:
            outputs[place] = array = allocate()
            arguments[place] = _pointer(_word_at(id(array) + _ADDRESS_AT).value)
        with self._lock:
            status = self._function(self._open_plan(), *arguments)
        if status == 0:
            return cast("_Result", outputs[0] if len(outputs) == 1 else tuple(outputs))
        if status == _BAD_SIZE:
            raise ValueError(f"{kernel.name}: {self._bad_size}")
        if status == _BAD_INDEX:
            raise IndexError(f"{kernel.name}: {self._bad_index}")
        raise RuntimeError(f"{kernel.name}_run returned {status}")

    def clone(self: _Self) -> _Self:  # noqa: PYI019
        """A plan that shares the constants, and may run at the same time as this one."""
        clone = self._kernel.function("clone", ctypes.c_void_p, [ctypes.c_void_p])
        twin = object.__new__(type(self))
        with self._lock:
            twin._adopt(clone(self._open_plan()))
        return twin

    def close(self) -> None:
        """Frees the plan now, and not when it is collected."""
        with self._lock:
            self._destroy()

    def __reduce__(self) -> str:
        raise TypeError("a plan cannot be copied or pickled; use clone()")

    def __enter__(self: _Self) -> _Self:  # noqa: PYI019
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _NetworkPlan(_Plan[Any]):
    def __init__(self, weights: str | os.PathLike[str] | None = None) -> None:
        """Maps the weights, by default from the file beside this module."""
        name = self._kernel.name
        path = Path(weights or Path(__file__).resolve().with_name(f"{name}.weights"))
        plan = self._kernel.create(os.fsencode(path))
        if not plan:
            path.open("rb").close()  # for the error that says why it cannot be read
            raise RuntimeError(
                f"{path} is cut short or of another compilation than lib{name}.so, "
                "or there is no memory for a plan"
            )
        self._adopt(plan)

    def _adopt(self, plan: int | None) -> None:
        super()._adopt(plan)
        self._blocks: dict[str, list[tuple[mmap.mmap, weakref.ref[Any]]]] = {}

    def _allocator(self, output: _Tensor, sizes: Sequence[int]) -> _Allocate:
        """New pages can cost more than a call, so it uses those of an array that is gone."""
        shape, dtype = output.shape(sizes), np.dtype(output.dtype)
        size = math.prod(shape) * dtype.itemsize
        blocks = self._blocks.setdefault(output.name, [])

        def allocate() -> NDArray[Any]:
            for i, (memory, user) in enumerate(blocks):
                if user() is None and size <= len(memory) <= 2 * size:
                    del blocks[i]
                    break
            else:
                memory = mmap.mmap(-1, size * 9 // 8, mmap.MAP_PRIVATE)
                del blocks[:-1]  # a decoder's last output is still in use, as an input
            array: NDArray[Any] = np.ndarray(shape, dtype, memory)
            blocks.append((memory, weakref.ref(array)))  # its views keep it alive
            return array

        return allocate if size >= _SMALLEST_REUSED else output.allocate(sizes)

    @property
    def inputs(self) -> list[str]:
        """The names that `run` takes."""
        return [tensor.name for tensor in self._kernel.inputs]

    def run(self, inputs: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        """Returns each output, by its name, in a new array."""
        kernel = self._kernel
        names = self.inputs
        if not isinstance(inputs, Mapping):
            raise TypeError(f"{kernel.name} takes a dict of the inputs {names}")
        if inputs.keys() != set(names):
            raise ValueError(f"{kernel.name} takes the inputs {names}, not {[*inputs]}")
        outputs: list[Any] = [None] * len(kernel.outputs)
        with self._lock:
            self._run([inputs[name] for name in names], outputs, self._known_sizes())
        return {tensor.name: array for tensor, array in zip(kernel.outputs, outputs)}

    __call__ = run

    def _known_sizes(self) -> Sequence[int | None]:
        return [None] * len(self._kernel.sizes)


class _StatefulPlan(_NetworkPlan):
    most_rows = 0

    def _adopt(self, plan: int | None) -> None:
        super()._adopt(plan)
        self._length = self._kernel.function("length", ctypes.c_int64, [])
        self._rewind = self._kernel.function("rewind", ctypes.c_int, [])

    def _known_sizes(self) -> Sequence[int | None]:
        places = range(len(self._kernel.sizes))
        return [self.length if i == self._length_size else None for i in places]

    @property
    def length(self) -> int:
        """How many rows the state has."""
        with self._lock:
            return int(self._length(self._open_plan()))

    def rewind(self, rows: int) -> None:
        """Keeps the state's first rows. With 0 the plan starts again."""
        with self._lock:
            if not 0 <= operator.index(rows) <= self.length:
                raise ValueError(f"rows must be from 0 to {self.length}, not {rows}")
            if self._rewind(self._open_plan(), ctypes.c_int64(rows)) != 0:
                raise ValueError(
                    "a part of the state has no rows, so it can only go back to 0"
                )
