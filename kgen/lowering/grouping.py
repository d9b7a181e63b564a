"""Groups the statements of a tensor that has more sources than one kernel takes, as a long `concat` does.

Each group is one kernel in read form. It runs over the box that its statements fill, if they lie side by side, and
otherwise over the whole tensor, storing only what they write.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import Positions, guards
from kgen.bind.size import number_of
from kgen.ir import Statement, Tensor
from kgen.lowering.builder import KernelBuilder
from kgen.lowering.forms import Forms, Site, axis_names, live_statements
from kgen.lowering.inlining import Inlining, most_buffers
from kgen.lowering.inverse import Inverse, invert
from kgen.lowering.nests import Store
from kgen.lowering.reach import Reach, reads_of
from kgen.lowering.storage import Array, Storage
from kgen.powers import floor_power


class _Range(NamedTuple):
    start: Term
    stop: Term


_Box = list[_Range]


def write_in_groups(
    builder: KernelBuilder, tensor: Tensor, array: Array, time: tuple[int, ...], inlining: Inlining
) -> bool:
    """Adds a kernel for each group. False, with none added, if there is no read form."""
    statements = live_statements(tensor)
    if tensor.reduction or len(statements) < 2 or any(statement.guard is not None for statement in statements):
        return False
    inverses = {}
    for statement in statements:
        if (inverse := invert(statement, tensor.shape, builder.storage)) is None:
            return False
        inverses[statement] = inverse
    # With a power of two, the groups of equal parts start at aligned addresses.
    for group in _groups(statements, floor_power(most_buffers(inlining.target) - 1), inlining.reach):
        _write(Forms(builder, tensor, group), [inverses[statement] for statement in group], array, time)
    return True


def _groups(statements: Sequence[Statement], most: int, reach: Reach) -> list[list[Statement]]:
    """Runs of statements that read at most so many tensors, once their sources are inlined."""
    groups: list[list[Statement]] = []
    sources: set[Tensor] = set()
    for statement in statements:
        own = {leaf for read in reads_of(statement) for leaf in reach.leaves[read.tensor]}
        if not groups or len(sources | own) > most or len(groups[-1]) == most:
            groups.append([])
            sources = set()
        groups[-1].append(statement)
        sources |= own
    return groups


def _write(forms: Forms, inverses: Sequence[Inverse], array: Array, time: tuple[int, ...]) -> None:
    tensor, storage = forms.tensor, forms.builder.storage
    filled = _filled_box(forms.statements, storage)
    box = filled or [_Range(0, number_of(extent)) for extent in tensor.shape]
    axes = tuple(
        storage.axis(name, arith.plain(along.stop - along.start)) for name, along in zip(axis_names(tensor), box)
    )
    kernel = forms.builder.kernel(time, axes, tensor)
    subscripts = tuple(along.start + axis for along, axis in zip(box, axes))
    guard = arith.TRUE if filled else arith.any_of(*(_writes(inverse, subscripts) for inverse in inverses))
    value = forms.element(Site(kernel, subscripts, guard), inverses)
    kernel.stores.append(Store(array.buffer, array.address(subscripts, kernel.word), value, guard))


def _writes(inverse: Inverse, subscripts: Sequence[Term]) -> Term:
    return arith.substitute(inverse.guard, {a: s for a, s in zip(inverse.axes, subscripts) if isinstance(a, Var)})


def _filled_box(statements: Sequence[Statement], storage: Storage) -> _Box | None:
    """The box of which the statements write every element, if each adjoins those before it."""
    whole = _box_of(statements[0], storage)
    for statement in statements[1:]:
        part = _box_of(statement, storage)
        if whole is None or part is None:
            return None
        whole = _joined(whole, part) or _joined(part, whole)
    return whole


def _box_of(statement: Statement, storage: Storage) -> _Box | None:
    """What a statement writes, if each subscript is a fixed start, or that plus an index of its own."""
    indices = {i: storage.axis(i.name, extent) for i, extent in statement.extents.items()}
    unused = {var: var.length for var in indices.values() if isinstance(var, Var)}
    box = []
    for term in map(Positions(indices, storage.position, str).integer, statement.subscripts):
        index = next((var for var in unused if arith.coefficient(term, var) == 1), None)
        start, extent = (term, 1) if index is None else (term - index, unused.pop(index))
        if not arith.is_uniform(start):
            return None
        box.append(_Range(start, start + extent))
    return box


def _joined(first: _Box, second: _Box) -> _Box | None:
    """Both boxes as one, if they differ on one axis, where the second starts as the first stops."""
    apart = [axis for axis, (a, b) in enumerate(zip(first, second)) if not all(map(_same, a, b))]
    if len(apart) != 1 or not _same(first[apart[0]].stop, second[apart[0]].start):
        return None
    return [_Range(a.start, b.stop) for a, b in zip(first, second)]


def _same(a: Term, b: Term) -> bool:
    return guards.is_known(arith.equal(a, b))
