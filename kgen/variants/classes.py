"""Chooses the class of calls that a new variant is for: which sizes and strides are open, and what is known of them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind.size import LARGEST, LARGEST_STRIDE, number_of, plain_name, points_in, size_variable, sized
from kgen.ir import Graph, Tensor
from kgen.program import Layout
from kgen.targets import Target

# From this many bytes on, a kernel is planned for memory and not for the cache.
_LARGE_BYTES = {"cpu": 16 << 20, "gpu": 4 << 20}
# Either kind also takes calls within this factor of that size, so a loop that straddles it needs only one.
_OVERLAP = 2
# Smaller calls share a kernel that is planned for about this many bytes, and for rows of at least this many elements.
_PLANNED_BYTES, _PLANNED_ROW = 1 << 20, 67
# A new variant is planned on the hints of an earlier one, if each is within this factor of its own.
_NEAR = 8
# A row up to this long, such as the channels of a pixel, is built in if its tensor has the second number of bytes.
_SHORT_ROW, _MANY_BYTES = 16, 256 << 10
# What has divided every value so far is built in, within these limits. A smaller divisor is likely to be chance.
_LEAST_DIVISOR, _MOST_DIVISOR = 4, 64
# In a large call, an axis up to this long is built in until it has had more than the second number of values.
_SHORT_AXIS, _FEW_VALUES = 256, 3
# An axis that has always been this long is taken to stay so. No vector then meets the borders at both its ends.
_LONG_AXIS = 40
# A stride up to this long is a step, as in `a[:, ::2]`, which vectors can follow if it is built in.
_LONGEST_STEP = 4


@dataclass(frozen=True)
class Sample:
    """One call of a family."""

    sizes: tuple[int, ...]
    layouts: Sequence[Layout]

    @property
    def values(self) -> tuple[int, ...]:
        return (*self.sizes, *(stride for layout in self.layouts for stride in layout.strides))


def given_tensors(graph: Graph) -> list[Tensor]:
    """Those that have a layout: the inputs, and the outputs that are not updated inputs."""
    fresh = (tensor for tensor, slot in zip(graph.outputs, graph.output_slots) if slot >= len(graph.inputs))
    return [*graph.inputs, *fresh]


def _bytes(tensor: Tensor) -> Term:
    return points_in(tensor.shape) * tensor.dtype.itemsize


def _divisor(values: Sequence[int]) -> int:
    found = math.gcd(_MOST_DIVISOR, *values)
    return found if found >= _LEAST_DIVISOR and len(set(values)) > 1 else 1


def _least(values: Sequence[int], otherwise: int) -> int:
    return _LONG_AXIS if min(values) >= _LONG_AXIS else otherwise


class CallClass:
    """The class of calls that one variant is for.

    The variant has sizes of its own, such as `m` where the call's `n` is `16*m`.
    """

    def __init__(
        self,
        graph: Graph,
        sizes: Sequence[Var],
        seen: Sequence[Sequence[int]],
        samples: Sequence[Sample],
        target: Target,
        pinned: Mapping[str, str],
        least_extent: int,
        earlier: Sequence[CallClass],
    ) -> None:
        """`seen` has earlier values of the sizes. The last of the `samples` is the call that the class must hold.

        It may take over the hints of one of the `earlier` classes.
        """
        self._samples, self._tensors = samples, given_tensors(graph)
        #: Why each size is pinned, by name.
        self.pinned = dict(pinned)
        #: The sizes and then the strides of a call, and conditions on them.
        self.inputs = [*sizes, *(self._stride_variable(slot, axis) for slot, axis in self._axes())]
        self.conditions: list[Term] = []
        #: Each of the variant's sizes, as a term in the inputs.
        self.definitions: dict[Var, Term] = {}
        self._values = dict(zip(self.inputs, samples[-1].values))
        total = sum(map(_bytes, self._tensors))
        self.is_large = self._is_large(total, _LARGE_BYTES[target.kind])
        self._pin_short_rows()
        histories = dict(zip(sizes, zip(*seen, samples[-1].sizes)))
        extents = {number_of(n) for tensor in graph.tensors() for n in tensor.shape}
        if self.is_large:
            self._pin_short_axes({var: values for var, values in histories.items() if var in extents})
        hints = self._hints(sizes, total)
        self.hints: dict[Var, int] = next((other.hints for other in earlier if self._is_near(other, hints)), hints)
        #: Each of the family's sizes, as a term in those of the variant.
        self.sizes = {
            var: self._opened(var, values, self.hints[var], _least(values, least_extent))
            if var in extents
            else self._opened(var, values[-1:], self.hints[var], var.low)
            for var, values in histories.items()
        }
        self.layouts = [self._layout(slot) for slot in range(len(self._tensors))]

    @property
    def examples(self) -> dict[Var, int]:
        return {var: self._value(term) for var, term in self.definitions.items()}

    def _axes(self) -> list[tuple[int, int]]:
        return [(slot, axis) for slot, tensor in enumerate(self._tensors) for axis in range(len(tensor.shape))]

    def _stride_variable(self, slot: int, axis: int) -> Var:
        name = f"{self._tensors[slot].name}.strides[{axis}]#{slot}"
        return size_variable(name, -LARGEST_STRIDE, LARGEST_STRIDE)

    def _value(self, term: Term) -> int:
        return arith.evaluate(term, self._values.__getitem__)

    def _decide(self, condition: Term) -> bool:
        holds = bool(self._value(condition))
        self.conditions.append(condition if holds else arith.negate(condition))
        return holds

    def _is_large(self, total: Term, threshold: int) -> bool:
        is_large = self._value(total) >= threshold
        self._decide(arith.at_most(threshold // _OVERLAP if is_large else threshold * _OVERLAP, total))
        return is_large

    def _rows(self) -> list[tuple[Tensor, Var]]:
        lasts = ((tensor, number_of(tensor.shape[-1])) for tensor in self._tensors if tensor.shape)
        return [(tensor, length) for tensor, length in lasts if isinstance(length, Var)]

    def _pin_short_rows(self) -> None:
        for tensor, row in self._rows():
            is_costly = arith.all_of(arith.at_most(row, _SHORT_ROW), arith.at_most(_MANY_BYTES, _bytes(tensor)))
            if self._decide(is_costly):
                self.pinned[row.name] = "it is a short last axis, which vectors take whole"

    def _pin_short_axes(self, histories: Mapping[Var, Sequence[int]]) -> None:
        leading = {number_of(tensor.shape[0]) for tensor in self._tensors[:1] if tensor.shape}
        for var, values in histories.items():
            if var not in leading and max(values) <= _SHORT_AXIS and len(set(values)) <= _FEW_VALUES:
                self.pinned.setdefault(var.name, "a tile may take it whole, and it has had few values")

    def _hints(self, sizes: Sequence[Var], total: Term) -> dict[Var, int]:
        hints = {var: self._values[var] for var in sizes}
        if self.is_large:
            return hints
        free = [var for var in sizes if var.name not in self.pinned]
        hints |= {row: max(hints[row], _PLANNED_ROW) for _, row in self._rows() if row in free}
        for _ in range(64):
            larger = hints | {var: hints[var] + arith.ceil_div(hints[var], 4) for var in free}
            before, after = (arith.evaluate(total, values.__getitem__) for values in (hints, larger))
            if before >= _PLANNED_BYTES or after <= before:
                break
            hints = larger
        return hints

    def _is_near(self, other: CallClass, hints: Mapping[Var, int]) -> bool:
        is_alike = other.is_large == self.is_large and other.pinned.keys() == self.pinned.keys()
        return is_alike and all(n <= _NEAR * other.hints[var] <= _NEAR**2 * n for var, n in hints.items())

    def _opened(self, var: Var, values: Sequence[int], hint: int, least: int, sign: int = 1) -> Term:
        value = sign * self._values[var]
        if var.name in self.pinned:
            self.conditions.append(arith.equal(var, sign * value))
            return sign * value
        divisor = _divisor(values) if self.is_large else 1
        least = arith.ceil_div(min(least, value), divisor)
        # An odd hint promises the planner no alignment that the class lacks.
        own = size_variable(plain_name(var), least, max(LARGEST, var.high) // divisor, hint // divisor | 1)
        self.definitions[own] = arith.floor_divide(sign * var, divisor)
        self.conditions += [arith.equal(arith.modulo(var, divisor), 0), arith.at_most(least * divisor, sign * var)]
        return sign * divisor * own

    def _layout(self, slot: int) -> Layout:
        """An axis whose stride follows from the next shorter one's is taken to go on doing so."""
        tensor, actual = self._tensors[slot], self._samples[-1].layouts[slot].strides
        lengths = list(map(number_of, tensor.shape))
        ranks = [0] * (len(lengths) + 1)
        for axis in reversed(range(len(lengths))):  # An axis of one element has no stride of its own.
            ranks[axis] = abs(actual[axis]) if self._value(lengths[axis]) > 1 else ranks[axis + 1]
        to_own, to_inputs = arith.Substitution(self.sizes), arith.Substitution(self.definitions)
        strides: dict[int, Term] = {}
        dense: Term = 1
        for axis in sorted(range(len(lengths)), key=lambda axis: (ranks[axis], -axis)):
            var = self._stride_variable(slot, axis)
            expected = self._value(to_inputs(dense))
            sign = -1 if actual[axis] < 0 else 1
            values = [sample.layouts[slot].strides[axis] for sample in self._samples]
            if self._value(lengths[axis]) == 1:
                stride = dense
            elif abs(actual[axis]) == expected and (expected <= _LONGEST_STEP or not self._has_gaps(slot, axis)):
                stride = sign * dense
            elif abs(actual[axis]) <= _LONGEST_STEP or (len(values) > 1 and len(set(values)) == 1):
                stride = actual[axis]
            else:
                hint = max(abs(actual[axis]), arith.hint(dense) + 1)
                stride = self._opened(var, values, hint, 1, sign)
                to_inputs = arith.Substitution(self.definitions)
            strides[axis] = stride
            self.conditions.append(arith.any_of(arith.equal(lengths[axis], 1), arith.equal(var, to_inputs(stride))))
            if stride != 0:
                dense = arith.product((stride if stride == dense else sign * stride, to_own(lengths[axis])))
        layouts = [sample.layouts[slot] for sample in self._samples]
        alignment, padded = min(layout.alignment for layout in layouts), all(layout.padded for layout in layouts)
        return Layout(tuple(sized(strides[axis]) for axis in range(len(lengths))), alignment, padded)

    def _has_gaps(self, slot: int, axis: int) -> bool:
        """Whether an earlier call with the same sizes had another stride here, so that this one is dense by chance."""
        last = self._samples[-1]
        same = (sample for sample in self._samples if sample.sizes == last.sizes)
        return any(sample.layouts[slot].strides[axis] != last.layouts[slot].strides[axis] for sample in same)
