"""Writes at tuples of positions from data."""

from __future__ import annotations

import kgen
from kgen import Tensor
from kgen.ops._arguments import choice, integer_type, is_float, shape_of
from kgen.ops._maps import combine_into, work_type


@kgen.op
def scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, reduction: str = "none") -> Tensor:
    """ONNX's ScatterND, a copy of `x` with slices replaced: `out: inout; out[at[k, 0], at[k, 1], d] = updates[k, d]`.

    The last axis of `indices` has a position on each leading axis of `x`. One that repeats is a `RaceError`, unless
    `reduction` is "add", "mul", "max", "min" or "mean". A mean counts the element of `x` too, and rounds integers down.

    >>> ops.scatter_nd(np.array([[1, 2], [3, 4]]), np.array([[1]]), np.array([[7, 8]])).tolist()
    [[1, 2], [7, 8]]
    """
    *batch, depth = shape_of(indices, 1, "indices")
    integer_type(indices.dtype, "indices")
    if depth > len(shape_of(x)):
        raise kgen.ShapeError(f"`indices` have {depth} positions each, but `x` of shape {x.shape} has fewer axes")
    if shape_of(updates, name="updates") != (wanted := (*batch, *x.shape[depth:])):
        raise kgen.ShapeError(f"`updates` must have the shape {wanted}, not {updates.shape}")
    reduction = choice(reduction, "reduction", "none", "add", "mul", "max", "min", "mean")
    out, i = x.astype(_summed(x) if reduction == "mean" else x.dtype), kgen.indices(wanted)
    at = (*(indices[*i[: len(batch)], axis] for axis in range(depth)), *i[len(batch) :])
    if reduction == "none":
        out[at] = updates[i].astype(x.dtype)
        return out
    combine_into(out, at, "add" if reduction == "mean" else reduction, updates[i].astype(x.dtype))
    if reduction != "mean":
        return out
    counts = kgen.tensor((*x.shape[:depth], *[1] * (x.ndim - depth)), "int32")
    counts[*at[:depth], *[0] * (x.ndim - depth)] += 1
    terms = (counts + 1).astype(out.dtype)
    return (out / terms if is_float(x.dtype) else out // terms).astype(x.dtype)


def _summed(x: Tensor) -> str:
    return work_type(x.dtype) if is_float(x.dtype) else "uint64" if x.dtype == "uint64" else "int64"
