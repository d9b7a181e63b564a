"""The index maps behind slicing, reshaping and broadcasting a traced tensor."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

from kgen.bind import Size, as_extent, is_symbolic
from kgen.errors import BoundsError, ShapeError
from kgen.ir import Expr, Index, build, index


def axes_of(shape: Sequence[int]) -> list[Index]:
    return [index(f"i{axis}", extent) for axis, extent in enumerate(shape)]


def _affine(term: Expr, scale: int, shift: Expr | int) -> Expr:
    term = term if Size.same(scale, 1) else build.apply("mul", build.const(scale), term)
    if isinstance(shift, int):
        return term if Size.same(shift, 0) else build.apply("add", term, build.const(shift))
    return build.apply("add", term, shift)


def _taken(part: slice, extent: int) -> tuple[int, int, int]:
    """The start, the step and the length of a slice."""
    if not is_symbolic(extent, part.start, part.stop):
        taken = range(extent)[part]
        return taken.start, taken.step, len(taken)
    step = range(0)[:: part.step].step
    least, most = (0, extent) if step > 0 else (-1, extent - 1)

    def end(given: Any, default: int) -> int:
        if given is None:
            return default
        return Size.largest(given + extent, least) if as_extent(given) < 0 else Size.least(given, most)

    start, stop = end(part.start, least if step > 0 else most), end(part.stop, most if step > 0 else least)
    return start, step, Size.largest(-((start - stop) // step), 0)


def sliced(shape: tuple[int, ...], key: tuple[Any, ...]) -> tuple[list[Index], list[Expr]]:
    """NumPy's basic indexing: the axes of the result, and the subscripts that each of its elements has in `shape`."""
    used = sum(part is not None and part is not ... for part in key)
    dots = [place for place, part in enumerate(key) if part is ...] or [len(key)]
    if used > len(shape) or len(dots) > 1:
        raise ShapeError(f"a tensor of shape {shape} cannot be sliced with {key}")
    axes: list[Index] = []
    subscripts: list[Expr] = []
    for part in (*key[: dots[0]], *[slice(None)] * (len(shape) - used), *key[dots[0] + 1 :]):
        if part is None:
            axes.append(index(f"i{len(axes)}", 1))
            continue
        if type(part) is bool:
            raise ShapeError(
                f"{part} cannot index a tensor", advice="Write 0 or 1 for a position, None for a new axis."
            )
        extent = shape[len(subscripts)]
        if isinstance(part, slice):
            if any(hasattr(type(end), "variable") for end in (part.start, part.stop, part.step)):
                advice = "Pass the bound as an int, or take a fixed count, as in x[start + np.arange(4)]."
                raise ShapeError("a slice cannot start, end or step by a tensor's value", advice=advice)
            try:
                start, step, count = _taken(part, extent)
            except (TypeError, ValueError) as error:
                raise ShapeError(f"bad slice {part}: {error}") from None
            axes.append(index(f"i{len(axes)}", count))
            subscripts.append(_affine(axes[-1], step, start))
        elif -extent <= (position := as_extent(part)) < extent:
            subscripts.append(build.const(position + extent if position < 0 else position))
        else:
            raise BoundsError(f"position {position} is outside axis {len(subscripts)} of shape {shape}")
    return axes, subscripts


def resolved_shape(old: tuple[int, ...], new: Sequence[int]) -> tuple[int, ...]:
    """A shape for `reshape`, with its -1 worked out."""
    known = math.prod(extent for extent in new if extent != -1)
    missing = math.prod(old) // known if list(new).count(-1) == 1 and known else -1
    shape = tuple(missing if extent == -1 else extent for extent in new)
    if any(extent < 0 for extent in shape) or math.prod(shape) != math.prod(old):
        raise ShapeError(f"a tensor of shape {old} cannot be reshaped to shape {tuple(new)}")
    return shape


def reshaped(old: tuple[int, ...], axes: Sequence[Index], new: tuple[int, ...]) -> list[Expr]:
    """The subscripts in `old` of an element of `new`. Each shortest run of axes with equal products maps alone."""
    subscripts: list[Expr] = [build.const(0)] * len(old)
    if any(Size.same(extent, 0) for extent in (*old, *new)):
        return subscripts
    sources, targets = ([axis for axis, n in enumerate(shape) if not Size.same(n, 1)] for shape in (old, new))
    while sources and targets:
        used, made = _first_run([old[axis] for axis in sources], [new[axis] for axis in targets])
        flat: Expr = axes[targets[0]]
        for axis in targets[1:made]:
            flat = _affine(flat, new[axis], axes[axis])
        for place, axis in enumerate(sources[:used]):
            count = math.prod(old[later] for later in sources[place + 1 : used])
            digit = flat if Size.same(count, 1) else build.apply("floordiv", flat, build.const(count))
            subscripts[axis] = build.apply("mod", digit, build.const(old[axis])) if place else digit
        sources, targets = sources[used:], targets[made:]
    return subscripts


def _first_run(old: Sequence[int], new: Sequence[int]) -> tuple[int, int]:
    """How many leading axes of each shape hold the same elements. Symbolic extents may show that at either end."""
    for used, made in itertools.product(range(1, len(old)), range(1, len(new))):
        if any(Size.same(*map(math.prod, pair)) for pair in ((old[:used], new[:made]), (old[used:], new[made:]))):
            return used, made
    return len(old), len(new)


def broadcast_shape(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes))
    return tuple(next((extent for extent in column if not Size.same(extent, 1)), 1) for column in columns)


def broadcast(shape: tuple[int, ...], axes: Sequence[Index]) -> list[Expr]:
    """The subscripts with which a tensor of `shape` is read at `axes`."""
    own = axes[max(len(axes) - len(shape), 0) :]
    if len(own) < len(shape) or any(not Size.same(n, 1) and n != axis.extent for n, axis in zip(shape, own)):
        raise ShapeError(f"shape {shape} does not broadcast to {tuple(axis.extent for axis in axes)}")
    return [
        build.const(0) if Size.same(n, 1) and not Size.same(axis.extent, 1) else axis for n, axis in zip(shape, own)
    ]


def assigned(shape: tuple[int, ...], axes: Sequence[Index]) -> list[Expr]:
    """As `broadcast`, for the value of an assignment, which may have further leading axes of one element."""
    extra = max(len(shape) - len(axes), 0)
    if not all(Size.same(extent, 1) for extent in shape[:extra]):
        extra = 0
    return [*[build.const(0)] * extra, *broadcast(shape[extra:], axes)]
