"""`einsum`, and the products that are cases of it. They are plain reductions, with none of a BLAS's blocking."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

import kgen
from kgen import Size, Tensor, dtypes, ops
from kgen.numpy_api.dispatch import array, implements, plain, require_default
from kgen.numpy_api.shapes import atleast_1d, sliding_window_view
from kgen.ops._arguments import one_axis, some_axes

#: A name for each axis of an operand. Those that `...` stands for are numbered from the last, which is -1.
Labels: TypeAlias = Sequence[Hashable]
Factor: TypeAlias = tuple[Tensor, Labels]


def _extents(factors: Sequence[Factor]) -> dict[Hashable, int]:
    """The extent of each label. Between operands, an extent of 1 broadcasts."""
    extents: dict[Hashable, int] = {}
    for tensor, labels in factors:
        own: dict[Hashable, int] = {}
        for label, extent in zip(labels, tensor.shape):
            known = extents.get(label, 1)
            is_broadcast = Size.same(known, 1) or Size.same(extent, 1)
            if own.setdefault(label, extent) != extent or not (is_broadcast or known == extent):
                shapes = " and ".join(str(tensor.shape) for tensor, _ in factors)
                raise kgen.ShapeError(f"shapes {shapes} do not fit this product: extents {known} and {extent} differ")
            extents[label] = extent if Size.same(known, 1) else known
    return extents


def _contracted(factors: Sequence[Factor], kept: Labels, dtype: dtypes.DType) -> Tensor:
    """The product of some operands, summed over the labels that are not kept."""
    extents = _extents(factors)
    indices = dict(zip(extents, kgen.indices(tuple(extents.values()))))
    product: Any = None
    for tensor, labels in factors:
        key = tuple(0 if Size.same(extent, 1) else indices[label] for label, extent in zip(labels, tensor.shape))
        element = kgen.cast(tensor[key], dtype)
        product = element if product is None else product * element
    out, at = kgen.tensor([extents[label] for label in kept], dtype), tuple(indices[label] for label in kept)
    if all(label in kept or Size.same(extent, 1) for label, extent in extents.items()):
        out[at] = product
    else:
        out[at] += product
    return out.copy()


def contract(factors: Sequence[Factor], result: Labels, dtype: Any = None) -> Tensor:
    """A sum of products, taken two operands at a time from the left."""
    _extents(factors)
    dtype = dtypes.promote([tensor.dtype for tensor, _ in factors]) if dtype is None else dtypes.resolve(dtype)
    work, left = dtypes.accumulator(dtype), list(factors)
    while len(left) > 2:
        needed = {*result, *(label for _, labels in left[2:] for label in labels)}
        kept = [label for label in dict.fromkeys([*left[0][1], *left[1][1]]) if label in needed]
        left[:2] = [(_contracted(left[:2], kept, work), kept)]
    return array(_contracted(left, result, work), dtype)


def _batch(count: int) -> list[Hashable]:
    return list(range(-count, 0))


def _terms(operands: Sequence[Any]) -> tuple[Sequence[Any], list[list[Any]], list[Any] | None]:
    """The arrays of a call of `einsum` in either of its forms, the subscripts of each, and those of the result."""
    if not isinstance(operands[0], str):
        pairs = len(operands) // 2 * 2
        return operands[:pairs:2], list(map(list, operands[1::2])), list(operands[-1]) if len(operands) % 2 else None
    inputs, arrow, output = "".join(operands[0].split()).partition("->")
    terms = [[... if c == "…" else c for c in term.replace("...", "…")] for term in (*inputs.split(","), output)]
    if strays := [label for term in terms for label in term if label is not ... and not label.isalpha()]:
        raise kgen.NotationError(f"np.einsum takes letters as subscripts, not {strays[0]!r}")
    return operands[1:], terms[:-1], terms[-1] if arrow else None


def _spelt_out(term: list[Any], rank: int) -> Labels:
    """The subscripts with a label for each axis that `...` stands for."""
    dots = term.count(...)
    if dots > 1 or rank < len(term) - dots or (rank > len(term) and not dots):
        written = "".join("..." if label is ... else str(label) for label in term)
        raise kgen.ShapeError(f"np.einsum has the subscripts {written!r} for {rank} axes")
    return [label for part in term for label in (_batch(rank - len(term) + 1) if part is ... else [part])]


@implements(np.einsum)
def einsum(*operands: Any, out: Any = None, dtype: Any = None, optimize: Any = False) -> Tensor:
    given, terms, result = _terms(operands)
    if len(given) != len(terms):
        raise kgen.NotationError(f"np.einsum has subscripts for {len(terms)} operands, but got {len(given)}")
    tensors = list(map(array, given))
    factors = [(tensor, _spelt_out(term, tensor.ndim)) for tensor, term in zip(tensors, terms)]
    named = [label for term in terms for label in term if label is not ...]
    batch = len({label for _, labels in factors for label in labels} - set(named))
    if result is None:
        result = [..., *sorted(label for label in named if named.count(label) == 1)]
    if len(set(result)) < len(result) or not set(result) <= {..., *named}:
        raise kgen.NotationError("the result of np.einsum must have distinct subscripts, each from an operand")
    kept = _spelt_out(result, len(result) + batch - result.count(...))
    tensor, labels = factors[0]
    if len(factors) > 1 or dtype is not None or set(labels) != set(kept):
        return contract(factors, kept, dtype)
    if len(labels) == len(kept):  # Without a sum, NumPy gives a view.
        return tensor.transpose([labels.index(label) for label in kept])
    diagonal = contract(factors, kept)
    diagonal.is_view = True  # An update of it could not reach the operand, and so is refused.
    return diagonal


def _require_aligned(name: str, a: Tensor, axis: int, b: Tensor, other: int) -> None:
    if not (a.ndim and b.ndim) or a.shape[axis] != b.shape[other]:
        raise kgen.ShapeError(f"{name} cannot multiply shapes {a.shape} and {b.shape}")


@implements(np.linalg.matmul)
def matmul(x1: Any, x2: Any, /) -> Tensor:
    a, b = array(x1), array(x2)
    _require_aligned("matmul", a, -1, b, -2 if b.ndim > 1 else 0)
    rows, columns = ["row"] * (a.ndim > 1), ["column"] * (b.ndim > 1)
    factors = [(a, [*_batch(a.ndim - 2), *rows, "k"]), (b, [*_batch(b.ndim - 2), "k", *columns])]
    dtype = dtypes.promote([a.dtype, b.dtype])
    if dtypes.is_float(dtype) and dtype.itemsize == 1:  # NumPy has no such product, and takes the next that it has.
        dtype = dtypes.accumulator(dtype)
    return contract(factors, [*_batch(max(a.ndim, b.ndim) - 2), *rows, *columns], dtype)


@implements(np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, /, *, axis: int = -1) -> Tensor:
    a, b = (ops.moveaxis(array(x), axis, -1) for x in (x1, x2))
    _require_aligned("np.vecdot", a, -1, b, -1)
    return einsum("...k,...k", a, b)


@implements(np.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Tensor:
    a, b, axes = array(a), array(b), plain(axes)
    first, second = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    first, second = some_axes(first, a.ndim, "axes"), some_axes(second, b.ndim, "axes")
    if [a.shape[axis] for axis in first] != [b.shape[axis] for axis in second]:
        raise kgen.ShapeError(f"shapes {a.shape} and {b.shape} differ on the axes {first} and {second} of a product")
    shared = dict(zip(second, first))
    labels = [shared.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    kept = [label for label in (*range(a.ndim), *labels) if label not in first]
    return contract([(a, range(a.ndim)), (b, labels)], kept)


@implements(np.dot)
def dot(a: Any, b: Any, out: Any = None) -> Tensor:
    a, b = array(a), array(b)
    return tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else a * b


@implements(np.inner)
def inner(a: Any, b: Any, /) -> Tensor:
    a, b = array(a), array(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.vdot)
def vdot(a: Any, b: Any, /) -> Tensor:
    return tensordot(array(a).reshape(-1), array(b).reshape(-1), 1)


@implements(np.outer)
def outer(a: Any, b: Any, out: Any = None) -> Tensor:
    return array(a).reshape(-1, 1) * array(b).reshape(-1)


@implements(np.kron)
def kron(a: Any, b: Any) -> Tensor:
    a, b = array(a), array(b)
    rank = max(a.ndim, b.ndim)
    pairs = list(zip(*((1,) * (rank - x.ndim) + x.shape for x in (a, b))))
    blocks = a.reshape([n for outer, _ in pairs for n in (outer, 1)])
    places = b.reshape([n for _, inner in pairs for n in (1, inner)])
    return ops.reshape(blocks * places, [outer * inner for outer, inner in pairs])


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Tensor:
    require_default("np.convolve", "mode", mode, "full", "same", "valid")
    a, v = atleast_1d(a, v)
    if a.ndim != 1 or v.ndim != 1 or a.size == 0 or v.size == 0:
        raise kgen.ShapeError(f"np.convolve takes two rows with elements, not shapes {a.shape} and {v.shape}")
    signal, taps = (a, v) if a.size >= v.size else (v, a)
    widths = {"full": taps.size - 1, "same": (taps.size // 2, (taps.size - 1) // 2), "valid": 0}[mode]
    return matmul(sliding_window_view(ops.pad(signal, widths), taps.size), taps[::-1])


@implements(np.cross)
def cross(a: Any, b: Any, *, axis: int = -1) -> Tensor:
    a, b = (ops.moveaxis(array(x), axis, -1) for x in (a, b))
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise kgen.ShapeError(f"np.cross takes vectors of 3 elements, not of {a.shape[-1]} and {b.shape[-1]}")
    parts = [a[..., p] * b[..., q] - a[..., q] * b[..., p] for p, q in ((1, 2), (2, 0), (0, 1))]
    return ops.stack(parts, one_axis(axis, max(a.ndim, b.ndim)))
