"""Operators whose positions come from data. A negative position counts from the end."""

from __future__ import annotations

import functools
import inspect
import math
import numbers
from typing import Any

import kgen
from kgen import Tensor
from kgen.ops import reductions
from kgen.ops._arguments import (
    element,
    element_type,
    flag,
    float_type,
    integer,
    integer_type,
    number,
    one_axis,
    shape_of,
)
from kgen.ops._maps import blank, put, widened
from kgen.ops._signatures import first_also, with_dim_first
from kgen.ops.axes import reshape


def _positions(indices: Any) -> Tensor:
    if isinstance(indices, int | kgen.Value):
        out = kgen.tensor(())
        out[...] = indices
        indices = out.astype(out.dtype)
    shape_of(indices, name="indices")
    integer_type(indices.dtype, "indices")
    return indices


def _require_within(indices: Tensor, other: Tensor, name: str, free_axis: int | None) -> None:
    pairs = enumerate(zip(indices.shape, shape_of(other, name=name)))
    if indices.ndim != other.ndim or any(own > extent for axis, (own, extent) in pairs if axis != free_axis):
        raise kgen.ShapeError(f"`indices` of shape {indices.shape} do not fit `{name}` of shape {other.shape}")


@kgen.op
def take(x: Tensor, indices: Tensor | int, axis: int | None = None) -> Tensor:
    """Picks slices along an axis, or elements of the flattened tensor: `out[i, k, j] = in[i, indices[k], j]`.

    >>> ops.take(np.array([[1, 2], [3, 4]]), [3, 0]).tolist()
    [4, 1]
    """
    if axis is None:
        return take(reshape(x, -1), indices, 0)
    axis, picks = one_axis(axis, len(shape_of(x))), _positions(indices)
    out, i = blank((*x.shape[:axis], *picks.shape, *x.shape[axis + 1 :]))
    end = axis + picks.ndim
    out[i] = x[*i[:axis], picks[i[axis:end]] if picks.ndim else picks, *i[end:]]
    return out


def _with_an_axis(x: Tensor, name: str) -> Tensor:
    """As in PyTorch, a tensor with no axes counts as a row of one element."""
    return x if shape_of(x, name=name) else reshape(x, 1)


def _gather_on_dim(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False) -> Tensor:
    flag(sparse_grad, "sparse_grad")
    x, picks = _with_an_axis(input, "input"), _with_an_axis(index, "index")
    axis = one_axis(dim, x.ndim, "dim")
    if picks.ndim != x.ndim and picks.size == 0:
        return kgen.tensor(index.shape, x.dtype)
    _require_within(_positions(picks), x, "input", axis)
    out, i = blank(picks.shape)
    out[i] = x[put(i, {axis: picks[i]})]
    return out if index.ndim else out.reshape(())


@kgen.op
@with_dim_first(_gather_on_dim)
def gather(x: Tensor, indices: Tensor | int, axis: int = 0) -> Tensor:
    """ONNX's Gather, which is `take` on axis 0 by default: `out[k, j] = in[indices[k], j]`.

    `gather(input, dim, index)` is PyTorch's, which picks single elements: `out[k, j] = in[index[k, j], j]`.

    >>> ops.gather(np.array([[1, 2], [3, 4]]), [-1, 0]).tolist()
    [[3, 4], [1, 2]]
    >>> ops.gather(np.array([[1, 2], [3, 4]]), 0, np.array([[1, 0]])).tolist()
    [[3, 2]]
    """
    return take(x, indices, axis)


@kgen.op
def take_along_axis(x: Tensor, indices: Tensor, axis: int | None = -1) -> Tensor:
    """NumPy's `take_along_axis` and ONNX's GatherElements: `out[i, k] = in[i, indices[i, k]]`.

    On the other axes an extent of 1 broadcasts, as in NumPy.

    >>> ops.take_along_axis(np.array([[1, 2], [3, 4]]), [[1], [0]]).tolist()
    [[2], [3]]
    """
    if axis is None:
        return take_along_axis(reshape(x, -1), indices, 0)
    axis, picks = one_axis(axis, len(shape_of(x))), _positions(indices)
    pairs = list(enumerate(zip(picks.shape, x.shape)))
    if picks.ndim != x.ndim or any(own > extent and 1 not in (own, extent) for a, (own, extent) in pairs if a != axis):
        raise kgen.ShapeError(f"`indices` of shape {picks.shape} do not fit `x` of shape {x.shape}")
    out, i = blank([extent if own == 1 and a != axis else own for a, (own, extent) in pairs])
    position = picks[put(i, {a: 0 for a, (own, _) in pairs if own == 1})]
    out[i] = x[put(i, {a: 0 for a, (_, extent) in pairs if extent == 1} | {axis: position})]
    return out


def _row_norms(table: Tensor, order: float) -> Tensor:
    sizes = abs(widened(table))
    if math.isinf(order):
        return (reductions.max if order > 0 else reductions.min)(sizes, 1)
    if order == 0:
        return reductions.sum(sizes != 0, 1, sizes.dtype)
    return reductions.sum(sizes**order, 1) ** (1 / order)


def _renormalize(weight: Tensor, picks: Tensor, max_norm: float, order: float) -> None:
    """Scales down, in place, each picked row whose norm is above `max_norm`."""
    if weight.ndim != 2:
        raise kgen.ShapeError(f"with `max_norm`, `weight` must have 2 axes, but its shape is {weight.shape}")
    dtype, flat = float_type(weight.dtype, "weight"), reshape(picks, -1)
    picked, k = kgen.tensor(weight.shape[:1], "bool"), kgen.indices(k=flat.shape[0])
    picked.max[flat[k]] = True
    norms = _row_norms(weight, order)
    limit, (row, column) = kgen.cast(max_norm, norms.dtype), kgen.indices(weight.shape)
    scaled = (weight[row, column] * (limit / (norms[row] + 1e-7))).astype(dtype)
    with kgen.when(picked[row] & (norms[row] > limit)):
        weight[row, column] = scaled


def _trained(found: Tensor, indices: Any, rows: int, padding_idx: int | None, by_frequency: bool) -> Tensor:
    """The rows that were found, each times the share of its gradient that reaches the table."""
    picks = _positions(indices)
    picks = picks.reshape(*picks.shape, *[1] * (found.ndim - picks.ndim)).astype("int64") % rows
    if by_frequency:
        counts, i = kgen.tensor((rows,), "int32"), kgen.indices(picks.shape)
        counts[picks[i]] += 1
        found = found / take(counts, picks, 0)
    return found if padding_idx is None else kgen.where(picks == padding_idx % rows, 0, found)


@kgen.op
@first_also("input")
def embedding(
    indices: Tensor | int,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The row of a table for each index: `out[..., d] = weight[indices[...], d]`.

    As in PyTorch, `max_norm` first scales those rows of `weight` down to that norm, in place. `padding_idx` and
    `scale_grad_by_freq` concern only the gradient, which is dense whatever `sparse` says.

    >>> ops.embedding([2, 0], np.arange(6).reshape(3, 2)).tolist()
    [[4, 5], [0, 1]]
    """
    rows = shape_of(weight, 2, "weight")[0]
    flag(scale_grad_by_freq, "scale_grad_by_freq")
    flag(sparse, "sparse")
    if padding_idx is not None and not -rows <= integer(padding_idx, "padding_idx") < rows:
        raise kgen.ShapeError(f"`padding_idx` {padding_idx} is out of range for {rows} rows")
    if max_norm is not None:
        _renormalize(weight, _positions(indices), number(max_norm, "max_norm"), float(number(norm_type, "norm_type")))
    found = take(weight, indices, 0)
    if padding_idx is None and not scale_grad_by_freq:
        return found
    return kgen.with_gradient(found, lambda: _trained(found, indices, rows, padding_idx, scale_grad_by_freq))


class _CountsClasses(kgen.Op):
    """An op whose `num_classes`, if -1, is found from the data before it is traced, since it sets a shape."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = self._counted(args, kwargs)
        return super().__call__(*args, **kwargs)

    def bind(self, /, *args: Any, **kwargs: Any) -> Any:
        args, kwargs = self._counted(args, kwargs)
        return super().bind(*args, **kwargs)

    @staticmethod
    def _counted(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        labels = args[0] if args else kwargs.get("indices", kwargs.get("tensor"))
        classes = args[1] if len(args) > 1 else kwargs.get("num_classes", -1)
        has_data = not isinstance(labels, kgen.Spec | Tensor | None)
        if has_data and isinstance(classes, numbers.Integral) and classes == -1:
            greatest = _greatest_label(labels)
            count = int(greatest.get() if hasattr(greatest, "get") else greatest) + 1
            if len(args) > 1:
                args = (labels, count, *args[2:])
            else:
                kwargs["num_classes"] = count
        return args, kwargs


@kgen.op
def _greatest_label(indices: Tensor | int) -> Tensor:
    labels = _positions(indices)
    if labels.size == 0:
        raise kgen.ShapeError("`num_classes` cannot be found from empty `indices`", advice="Pass a number for it.")
    return reductions.max(labels)


def _counting_classes(op: kgen.Op) -> Any:
    return functools.update_wrapper(_CountsClasses(op.definition), inspect.unwrap(op), updated=())


@_counting_classes
@kgen.op
@first_also("tensor")
def one_hot(
    indices: Tensor | int,
    num_classes: int = -1,
    axis: int = -1,
    dtype: Any = "int64",
    on_value: float = 1,
    off_value: float = 0,
) -> Tensor:
    """`out[..., k] = 1 if indices[...] == k else 0 for k < K`. An index that is out of range marks no class.

    With `num_classes` -1, the greatest index is the last class. Inside an op it needs a number, as it sets a shape.

    >>> ops.one_hot([0, -1, 5], 3).tolist()
    [[1, 0, 0], [0, 0, 1], [0, 0, 0]]
    """
    if integer(num_classes, "num_classes") == -1:
        raise kgen.ShapeError("`num_classes` sets a shape, so it needs a number where the data cannot be read")
    picks, classes, dtype = _positions(indices), integer(num_classes, "num_classes", 0), element_type(dtype)
    axis = one_axis(axis, picks.ndim + 1)
    out, i = blank((*picks.shape[:axis], classes, *picks.shape[axis:]))
    label = picks[*i[:axis], *i[axis + 1 :]]
    marked = (label == i[axis]) | (label == i[axis] - classes)
    out[i] = kgen.where(marked, element(on_value, dtype, "on_value"), element(off_value, dtype, "off_value"))
    return out


def _scatter_add_on_dim(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    x, picks = _with_an_axis(input, "input"), _with_an_axis(index, "index")
    axis, updates = one_axis(dim, x.ndim, "dim"), _with_an_axis(src, "src")
    if picks.ndim != x.ndim and picks.size == 0:
        return input.astype(input.dtype)
    out = scatter_add(x, picks, updates, axis)
    return out if input.ndim else out.reshape(())


@kgen.op
@with_dim_first(_scatter_add_on_dim)
def scatter_add(x: Tensor, indices: Tensor, updates: Tensor, axis: int = 0) -> Tensor:
    """A copy of `x` with updates added, duplicates too: `out: inout; out[indices[k, j], j] += updates[k, j]`.

    It also takes PyTorch's order, `scatter_add(input, dim, index, src)`.

    >>> ops.scatter_add(np.array([10, 20, 30]), [0, 2, 0], [1, 2, 3]).tolist()
    [14, 20, 32]
    """
    axis, picks = one_axis(axis, len(shape_of(x))), _positions(indices)
    _require_within(picks, x, "x", axis)
    _require_within(picks, updates, "updates", None)
    out, i = x.astype(x.dtype), kgen.indices(picks.shape)
    out[put(i, {axis: picks[i]})] += updates[i].astype(x.dtype)
    return out
