"""Decides whether a tensor is computed where it is used, or kept in memory."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from kgen import arith, limits
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.bind.size import number_of, points_in
from kgen.ir import Apply, Read, Tensor, indices_in, numerics, walk
from kgen.lowering.builder import PendingKernel, Reference
from kgen.lowering.inverse import Inverse
from kgen.lowering.nests import is_scalar, nonlinear_nodes, points, volume
from kgen.lowering.padding import UNROLLED
from kgen.lowering.reach import Reach, reads_of
from kgen.lowering.storage import is_long
from kgen.targets import Target

# A round trip through memory costs about as much as this many vector operations for each element.
_SPARE_OPERATIONS = 128
# Beyond this, index arithmetic costs more than it saves, in the kernel and in lowering.
_MOST_TERMS = 160
# Each copy of a stencil at a border has code for every partition of a loop. This many allow a 3x3 window over one.
_MOST_BORDERED_COPIES = 9
# A row that is reduced and read again has to stay in a second-level cache in between. A GPU's holds a thousand at once.
_LONGEST_ROW = {"cpu": 1 << 17, "gpu": 1 << 15}
# A CPU's block keeps a line of each of this many rows in cache, and so may go down them twice.
_LONGEST_COLUMN = 128
# A row of a CPU's kernel may lie in pieces, such as a channel's planes, if each has this many points.
_LEAST_PIECE = 2048
# With no more rows than this for each core, their reductions would be split, and in another order if they were fused.
_FEW_ROWS_PER_CORE = 4
# Below this many points a launch costs more than the work, however few work-items share it.
_SMALL_WORK = 1 << 16
# A routine's results are worth a kernel of their own if so many rows share them, at so many points in all.
_LEAST_ROWS, _TABLE_WORK = 4, 1 << 20
# A pointer and an offset.
_BYTES_PER_BUFFER = 16


def most_buffers(target: Target) -> int:
    """How many tensors one kernel may read, leaving room for its outputs and scalars."""
    return min(target.max_argument_bytes, 4096) // _BYTES_PER_BUFFER - 8


class Group(NamedTuple):
    """One axis of a tensor, as `number` groups of `size` neighbours which use the same result of a reduction."""

    place: int
    number: Term
    size: Term


class Inlining:
    """The cost model for fusion: which tensors are computed where they are used."""

    def __init__(self, order: Sequence[Tensor], target: Target) -> None:
        self.target = target
        self.reach = Reach(order, most_buffers(target) // 2)
        #: The tensors whose kernels could take in a reduction if they had an axis for its groups, as in a group norm.
        self.groups: dict[Tensor, Group] = {}
        self._own = {tensor: _operations(tensor) for tensor in order}
        #: What inlining each tensor would bring along: the tensors with arithmetic behind it, back to a reduction.
        self._behind: dict[Tensor, frozenset[Tensor]] = {}
        for tensor in order:
            behind = frozenset().union(*(self._behind[s] for s in tensor.sources() if not s.reduction))
            grow = self._own[tensor] and len(behind) <= _SPARE_OPERATIONS
            self._behind[tensor] = behind | {tensor} if grow else behind

    def objection(self, tensor: Tensor, inverses: Sequence[Inverse], references: Sequence[Reference]) -> str | None:
        """Why the tensor should be kept in memory, if it should."""
        if too_large := self.size_objection(tensor, references):
            return too_large
        length = sum(volume(inverse.loops) for inverse in inverses if inverse.loops)
        if length != 0 and any(reference.kernel.scanned for reference in references):
            return "a scan's kernel has no loops for a reduction"
        if length != 0:
            return self._reduction_objection(tensor, length, references)
        size = points_in(tensor.shape)
        evaluations = sum(arith.maximum(_evaluations(reference), size) for reference in references)
        # If something has to be kept, it is better the source of a pad than the pad, which others may read too.
        repeated = (tensor,) if _only_enlarges(tensor) else self._behind[tensor]
        spent = (evaluations - size) * sum(map(self._own.__getitem__, repeated))
        if guards.prefer(arith.less(_SPARE_OPERATIONS * size, spent)):
            return f"each element would be computed {arith.hint(evaluations) / arith.hint(size):.0f} times"
        if self._is_table(tensor, references):
            return "it is dear to compute, and is broadcast over many rows"
        is_stencil = tensor in self.reach.stencils and self._own[tensor] and not _only_enlarges(tensor)
        if is_stencil and _bordered_copies(references) > _MOST_BORDERED_COPIES:
            return "a stencil of stencils would multiply the code for their borders"
        return None

    def _is_table(self, tensor: Tensor, references: Sequence[Reference]) -> bool:
        """Whether it is a routine's result that a kernel would compute again for each row, as of RoPE's angles."""
        if not _has_routine(tensor):
            return False
        # What does not move along the last axis is computed once for many vectors as it is.
        along = (r for r in references if not r.loops and not _variables(r).isdisjoint(r.kernel.axes[-1:]))
        evaluations = sum(volume(kernel.axes) for kernel in dict.fromkeys(r.kernel for r in along))
        least = arith.maximum(_LEAST_ROWS * points_in(tensor.shape), _TABLE_WORK)
        return guards.prefer(arith.at_most(least, evaluations))

    def size_objection(self, tensor: Tensor, references: Sequence[Reference]) -> str | None:
        """Why a kernel has no room for the tensor's code, if one has none."""
        for kernel in dict.fromkeys(reference.kernel for reference in references):
            if len({*kernel.reads, *tensor.sources()} - {tensor}) > most_buffers(self.target):
                return "one kernel cannot take so many tensors"
            if kernel.reads[tensor] > limits.NESTING:
                return "the fused expression would nest too deeply"
        if any(sum(1 for s in r.subscripts for _ in arith.subterms(s)) > _MOST_TERMS for r in references):
            return "the fused index arithmetic would be too long"
        return None

    def _reduction_objection(self, tensor: Tensor, length: Term, references: Sequence[Reference]) -> str | None:
        again = "its reduction would be repeated"
        first = references[0]
        if any((r.kernel, r.subscripts) != (first.kernel, first.subscripts) for r in references):
            return again
        kernel, used = first.kernel, _variables(first)
        if (group := _group_of(first)) and self._suits_cores(tensor, length):
            self.groups.setdefault(kernel.tensor, group)
        if guards.prefer(arith.less(2 * points_in(tensor.shape), _reached(first))):
            return again
        if len(references) == 1 and used == {*kernel.axes, *first.loops}:
            return None
        if kernel.row not in (None, used) or kernel.serial:
            return again
        if not is_row(kernel, first) and not (_is_row_in_pieces(first) and self._suits_cores(tensor, length)):
            return again
        rows, rest = volume(used), [axis for axis in kernel.axes if axis not in used]
        length = arith.maximum(length, volume(rest))
        is_large = arith.less(_SMALL_WORK, arith.multiply(rows, length))
        longest = _LONGEST_ROW[self.target.kind] if _reduces_along_rows(tensor) else 0
        if self.target.kind == "cpu" and not rest:
            longest = max(longest, _LONGEST_COLUMN)
        if guards.prefer(arith.all_of(is_large, arith.less(longest, length))):
            return "its reduction does not run along rows that stay in cache"
        if guards.prefer(arith.all_of(is_large, arith.less(rows, self.target.compute_units))):
            return "there are too few rows to fill the device"
        kernel.row = used
        return None

    def _suits_cores(self, tensor: Tensor, length: Term) -> bool:
        """Whether a CPU has many such rows for each core, which its cache holds.

        Such a reduction has the same order whether or not it is fused, so hints may decide the length.
        """
        if self.target.kind != "cpu" or not _LEAST_PIECE <= arith.hint(length) <= _LONGEST_ROW["cpu"]:
            return False
        are_many = arith.less(_FEW_ROWS_PER_CORE * self.target.compute_units, points_in(tensor.shape))
        return _reduces_along_rows(tensor) and guards.assume(are_many)


def _group_of(reference: Reference) -> Group | None:
    """The group, if a reference in a kernel over a whole tensor takes the quotient of an axis by a divisor of it."""
    kernel = reference.kernel
    quotients = [subscript for subscript in reference.subscripts if isinstance(subscript, arith.FloorDiv)]
    if len(quotients) != 1 or kernel.shape is None or reference.loops:
        return None
    axis, size = quotients[0].args[0], arith.plain(quotients[0].args[1])
    if axis not in kernel.axes or axis.is_open or not isinstance(size, int) or axis.extent % size:
        return None
    return Group(kernel.subscripts.index(axis), axis.extent // size, size)


def _is_row_in_pieces(reference: Reference) -> bool:
    """Whether the points that share a reference lie in long runs, with other rows' between them."""
    used, axes = _variables(reference), reference.kernel.axes
    piece = itertools.takewhile(lambda axis: axis not in used, reversed(axes))
    return _is_inside(reference) and used <= set(axes) and points(piece) >= _LEAST_PIECE


def _variables(reference: Reference) -> frozenset[Var]:
    return frozenset(var for var in reference.free if not is_scalar(var))


def _bordered_copies(references: Sequence[Reference]) -> int:
    """The most places in one kernel, among those with a clamp, a wrap or a test, at which a tensor is needed."""

    def is_bordered(reference: Reference) -> bool:
        return reference.guard != arith.TRUE or any(map(nonlinear_nodes, reference.subscripts))

    places = {(r.kernel, r.subscripts, r.guard) for r in references if is_bordered(r)}
    return max(Counter(kernel for kernel, _, _ in places).values(), default=0)


def _reached(reference: Reference) -> Term:
    """At how many points a reference is evaluated, at least."""
    return volume(_variables(reference) & {*reference.kernel.axes, *reference.loops})


def _evaluations(reference: Reference) -> Term:
    """How often a reduction evaluates a reference. Only in a short one do neighbouring points share it."""
    kernel = reference.kernel
    # What depends on the row alone, as a mean does inside a variance, is invariant in the row's loops.
    row = frozenset(kernel.axes) if kernel.row is None else kernel.row
    if not reference.loops or (row == _variables(reference) and is_row(kernel, reference)):
        return 0
    every = volume({*(kernel.axes if kernel.row is None else kernel.row), *reference.loops})
    return arith.choose(arith.at_most(volume(reference.loops), UNROLLED), _reached(reference), every)


def is_row(kernel: PendingKernel, reference: Reference) -> bool:
    """Whether a reference depends on the axes of the kernel's rows alone, which by default are its leading ones."""
    used = _variables(reference)
    return _is_inside(reference) and used in (kernel.row, frozenset(kernel.axes[: len(used)]))


def _is_inside(reference: Reference) -> bool:
    """Whether a reference is in range whatever guards it."""
    lengths = map(number_of, reference.tensor.shape)
    return all(arith.within(s, n) == arith.TRUE for s, n in zip(reference.subscripts, lengths))


def _reduces_along_rows(tensor: Tensor) -> bool:
    """Whether every statement reduces over an index that runs along the last axis of something it reads."""
    for statement in tensor.statements:
        kept = indices_in(*statement.subscripts)
        reads = reads_of(statement)
        last = [[s for s, n in zip(read.subscripts, read.tensor.shape) if is_long(n)][-1:] for read in reads]
        if all(i in kept for subscripts in last for i in indices_in(*subscripts)):
            return False
    return True


def _only_enlarges(tensor: Tensor) -> bool:
    """Whether a tensor is one other, moved about, with nothing left out."""
    nodes = list(walk(*(expr for statement in tensor.statements for expr in statement.expressions)))
    reads = [node for node in nodes if isinstance(node, Read)]
    computes = any(isinstance(node, Apply) and not (node.positional or node.op == "where") for node in nodes)
    if len(reads) != 1 or computes:
        return False
    return guards.prefer(arith.at_most(points_in(reads[0].tensor.shape), points_in(tensor.shape)))


def _has_routine(tensor: Tensor) -> bool:
    nodes = walk(*(statement.value for statement in tensor.statements))
    return any(isinstance(node, Apply) and node.op in numerics.ROUTINES and not node.uniform for node in nodes)


def _operations(tensor: Tensor) -> int:
    """The arithmetic and the choices in one element."""
    nodes = walk(*(statement.value for statement in tensor.statements))
    count = sum(isinstance(node, Apply) and not node.positional and not node.uniform for node in nodes)
    return count + max(len(tensor.statements) - 1, 0) + (tensor.fill is not None or tensor.base is not None)
