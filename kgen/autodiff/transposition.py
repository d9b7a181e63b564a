"""Turns reads into accumulating writes, in forms that lowering can invert into parallel gathers."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kgen import dtypes
from kgen.autodiff.digits import Digits, digits_in
from kgen.autodiff.expressions import Adjoint, condition_of, masked, total
from kgen.autodiff.folds import Fold, fold_of
from kgen.autodiff.ratios import by_position
from kgen.bind import Size
from kgen.bind.size import may_add_sizes
from kgen.frontend import Value
from kgen.frontend.views import axes_of, reshaped
from kgen.ir import Expr, Index, Read, Statement, Tensor, build, index
from kgen.ir.rewriting import read, substituted

# The pieces of so many axes are combined in one tensor, which has a statement for each combination.
_AXES_AT_ONCE = 2


def adjoint_name(tensor: Tensor) -> str:
    return f"grad_{tensor.name.lstrip('_')}"


class Accumulator:
    """The adjoint of one tensor, while its uses add to it."""

    def __init__(self, tensor: Tensor) -> None:
        self.name, self.shape, self.dtype = adjoint_name(tensor), tensor.shape, dtypes.accumulator(tensor.dtype)
        self.axes = axes_of(tensor.shape)
        #: A value at `axes` for each use. They are added in this order, whatever form the sizes give each of them.
        self.terms: list[Expr] = []
        #: The writes at positions from data, which share one tensor.
        self.scatters: list[Statement] = []

    @property
    def is_empty(self) -> bool:
        return not (self.terms or self.scatters)

    def add_whole(self, tensor: Tensor) -> None:
        self.terms.append(read(tensor, self.axes))

    def add(self, subscripts: tuple[Expr, ...], adjoint: Adjoint, extents: Mapping[Index, int]) -> None:
        """Adds the adjoint of a read at these subscripts, at each point of `extents`."""
        if any(Size.same(extent, 0) for extent in self.shape):
            return
        if self._is_one_to_one(subscripts, extents):
            self.terms += substituted([masked(adjoint)], dict(zip(subscripts, self.axes)))
            return
        statement = Statement(self.name, subscripts, adjoint.value, condition_of(adjoint.path), "add", extents)
        if (digits := digits_in(statement, self.shape)) is not None:
            self._add_flat(digits, subscripts, adjoint, extents)
            return
        folds = {axis: fold for axis, n in enumerate(self.shape) if (fold := fold_of(statement, axis, n)) is not None}
        straight = tuple(folds[axis].position if axis in folds else s for axis, s in enumerate(subscripts))
        statements = [by_position(replace(statement, subscripts=straight), self._unfolded_shape(folds))]
        while folds:
            unfolded = Tensor(f"{self.name}_unfolded", self._unfolded_shape(folds), self.dtype, tuple(statements))
            statements = self._folded(unfolded, dict(folds.popitem() for _ in range(min(len(folds), _AXES_AT_ONCE))))
        if all(subscript.positional for subscript in subscripts):
            self.add_whole(Tensor(self.name, self.shape, self.dtype, tuple(statements)))
        else:
            self.scatters += statements

    def _add_flat(
        self, digits: Digits, subscripts: Sequence[Expr], adjoint: Adjoint, extents: Mapping[Index, int]
    ) -> None:
        """Adds to a tensor in which the axes of the digits are one, and reshapes that."""
        first, end, position = digits
        shape = (*self.shape[:first], math.prod(self.shape[first:end]), *self.shape[end:])
        flat = Accumulator(Tensor("flat", shape, self.dtype))
        flat.add((*subscripts[:first], position, *subscripts[end:]), adjoint, extents)
        (place,) = reshaped(shape[first : first + 1], self.axes[first:end], self.shape[first:end])
        self.terms.append(read(flat.finish(), (*self.axes[:first], place, *self.axes[end:])))

    def _is_one_to_one(self, subscripts: Sequence[Expr], extents: Mapping[Index, int]) -> bool:
        is_equal = Size.same if may_add_sizes() else operator.eq  # A guard would narrow what an export takes.
        return len(set(subscripts)) == len(subscripts) == len(extents) and all(
            isinstance(s, Index) and is_equal(extents[s], n) for s, n in zip(subscripts, self.shape)
        )

    def _unfolded_shape(self, folds: Mapping[int, Fold]) -> tuple[int, ...]:
        return tuple(folds[axis].length if axis in folds else n for axis, n in enumerate(self.shape))

    def _folded(self, unfolded: Tensor, folds: Mapping[int, Fold]) -> list[Statement]:
        """A statement for the interior, and one for each edge and corner that is folded onto it."""
        statements = []
        for pieces in itertools.product(*(fold.pieces for fold in folds.values())):
            axes = axes_of(unfolded.shape)
            source: list[Expr] = list(axes)
            target = list(source)
            for axis, piece in zip(folds, pieces):
                axes[axis] = index(axes[axis].name, piece.count)
                source[axis] = _affine(axes[axis], 1, piece.first - folds[axis].first)
                target[axis] = _affine(axes[axis], piece.slope, piece.at(piece.first))
            extents = {i: i.extent for i in axes if i.extent is not None}
            statements.append(Statement(self.name, tuple(target), read(unfolded, source), None, "add", extents))
        return statements

    def finish(self) -> Tensor:
        terms = list(self.terms)
        if self.scatters:
            terms.append(read(Tensor(self.name, self.shape, self.dtype, tuple(self.scatters)), self.axes))
        value = total([build.cast(term, self.dtype) for term in terms]) if terms else build.const(0)
        if isinstance(value, Read) and value.subscripts == tuple(self.axes) and _same(value.tensor.shape, self.shape):
            return value.tensor
        statement = Statement(self.name, tuple(self.axes), value, None, None, dict(zip(self.axes, self.shape)))
        return Tensor(self.name, self.shape, self.dtype, (statement,))


def _same(a: Sequence[int], b: Sequence[int]) -> bool:
    return all(map(Size.same, a, b))


def _affine(i: Index, slope: int, offset: int) -> Expr:
    if slope == 0:
        return build.const(offset)
    scaled = Value(i) if slope == 1 else slope * Value(i)
    return (scaled if Size.same(offset, 0) else scaled + offset).expr
