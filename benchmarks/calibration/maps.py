"""Seeded random maps, drawn apart from the benchmark's cases."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import kgen
from kgen import ops
from kgen.schedule import AccessAnalysis
from kgen.targets import Target

_DTYPES = ("uint8", "float16", "float32", "float64")
_SHORT = (2, 3, 3, 4, 5, 7, 8, 12)
#: No input or output is more than this many times as large as the bytes that a map should move.
MOST_GROWTH = 2

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "transpose": ops.transpose,
    "slice": lambda x, slices, axes: ops.transpose(x[tuple(slice(*ends) for ends in slices)], axes),
    "pad": ops.pad,
    "broadcast_to": ops.broadcast_to,
    "upsample": ops.upsample,
    "max_pool": lambda x, size, stride, padding, layout: ops.max_pool(x, size, stride, padding, layout=layout),
    "unfold": lambda x, size, stride, padding, layout: ops.unfold(x, size, 1, padding, stride, layout),
}


class Map(NamedTuple):
    """A function of one input, in a form that JSON keeps."""

    function: str
    shape: list[int]
    dtype: str
    arguments: list[Any]

    @property
    def op(self) -> kgen.Op:
        return kgen.op(lambda x: _FUNCTIONS[self.function](x, *self.arguments), name=self.function)

    @property
    def spec(self) -> kgen.Spec:
        return kgen.Spec(tuple(self.shape), self.dtype)

    def lower(self, target: Target) -> tuple[kgen.Program, AccessAnalysis]:
        """Its program, and what the planner knows of the first kernel."""
        program = self.op.lower(self.spec, target=target)
        return program, AccessAnalysis(program.launches[0].nest, target, None)


def _shape(rng: random.Random, elements: float, given: list[int | None]) -> list[int]:
    """Fills in the extents that are None, for about so many elements. Each is odd, round, a power of two or any."""
    shape = [extent or 1 for extent in given]
    shares = {axis: rng.uniform(1, 3) for axis, extent in enumerate(given) if extent is None}
    for axis in sorted(shares, key=shares.__getitem__):
        extent = max(round((elements / math.prod(shape)) ** (shares[axis] / sum(shares.values()))), 4)
        unit = 16 if extent > 32 else 4
        whole = extent - extent % unit
        shape[axis] = rng.choice((extent | 1, extent, whole, whole, 1 << round(math.log2(extent))))
        del shares[axis]
    return shape


def _some_short(rng: random.Random, rank: int) -> list[int | None]:
    long = rng.sample(range(rank), 2)
    return [rng.choice(_SHORT) if axis not in long and rng.random() < 0.5 else None for axis in range(rank)]


def _shuffled(rng: random.Random, rank: int) -> list[int]:
    axes = list(range(rank))
    while axes == sorted(axes):
        rng.shuffle(axes)
    return axes


#: A function, the input's shape and the other arguments. Each is drawn for about so many elements, read and written.
_Drawn = tuple[str, list[int], list[Any]]


def _permutation(rng: random.Random, elements: float) -> _Drawn:
    rank = rng.randint(2, 6)
    return "transpose", _shape(rng, elements / 2, _some_short(rng, rank)), [_shuffled(rng, rank)]


def _interleave(rng: random.Random, elements: float) -> _Drawn:
    short = rng.choice(_SHORT)
    given = rng.choice(([None, short, None], [None, None, short]))
    return "transpose", _shape(rng, elements / 2, given), [[0, 2, 1]]


def _strided_copy(rng: random.Random, elements: float) -> _Drawn:
    rank = rng.randint(2, 4)
    shape = _shape(rng, elements / 1.5, _some_short(rng, rank))
    slices: list[list[int | None]] = [[None] for _ in shape]
    for axis in rng.sample(range(rank), rng.randint(1, 2)):
        start = min(rng.randint(0, 3), shape[axis] // 4)
        slices[axis] = rng.choice(([start, -1], [start, None, 2], [start, None, 3], [None, None, -1]))
    return "slice", shape, [slices, _shuffled(rng, rank) if rng.random() < 0.3 else list(range(rank))]


def _pad(rng: random.Random, elements: float) -> _Drawn:
    rank = rng.randint(2, 4)
    padded = rng.sample(range(rank), rng.randint(1, 2))
    widths = [[rng.randint(0, 3), rng.randint(1, 3)] if axis in padded else [0, 0] for axis in range(rank)]
    mode = rng.choice(("constant", "constant", "edge", "reflect"))
    return "pad", _shape(rng, elements / 2, _some_short(rng, rank)), [widths, mode]


def _image(rng: random.Random, elements: float) -> tuple[list[int], str]:
    if rng.random() < 0.5:
        return _shape(rng, elements, [1, None, None, None]), "NCHW"
    return _shape(rng, elements, [None, None, None, rng.choice((3, 4, 16, 24, 64))]), "NHWC"


def _broadcast(rng: random.Random, elements: float) -> _Drawn:
    if rng.random() < 0.3:
        factor = rng.randint(2, 3)
        shape, layout = _image(rng, elements / (1 + factor**2))
        return "upsample", shape, [factor, layout]
    rank = rng.randint(2, 4)
    wanted, repeated = _shape(rng, elements, _some_short(rng, rank)), rng.randrange(rank)
    return "broadcast_to", [1 if axis == repeated else extent for axis, extent in enumerate(wanted)], [wanted]


def _window(rng: random.Random, elements: float) -> _Drawn:
    function, size, stride = rng.choice(("max_pool", "unfold")), rng.randint(2, 3), rng.randint(1, 2)
    shape, layout = _image(rng, elements / (1 + (size**2 if function == "unfold" else 1) / stride**2))
    return function, shape, [size, stride, rng.randint(0, 1), layout]


_KINDS = (_permutation, _strided_copy, _permutation, _pad, _interleave, _permutation, _broadcast, _window, _permutation)


def draw(seed: int, number: int, moved: int) -> Map:
    """A map that moves about so many bytes. Kinds and element sizes come in turn."""
    rng, dtype = random.Random(f"calibration {seed} {number}"), _DTYPES[number % len(_DTYPES)]
    while True:
        function, shape, arguments = _KINDS[number % len(_KINDS)](rng, moved / np.dtype(dtype).itemsize)
        drawn = Map(function, shape, dtype, arguments)
        bound = drawn.op.bind(drawn.spec)[0]
        if 0.7 * moved <= sum(spec.nbytes for spec in (*bound.inputs, *bound.outputs)) <= MOST_GROWTH * moved:
            return drawn
