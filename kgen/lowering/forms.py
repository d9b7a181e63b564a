"""The two ways to compute a tensor: each element from its sources, or each statement over its own points."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from kgen import arith
from kgen.arith import TRUE, Term, Var
from kgen.bind import Positions, guards
from kgen.bind.size import number_of
from kgen.dtypes import BOOL, INT32
from kgen.ir import Graph, Index, Read, Statement, Tensor, indices_in, walk
from kgen.ir.scans import Scan
from kgen.lowering.builder import KernelBuilder, PendingKernel
from kgen.lowering.inverse import Inverse
from kgen.lowering.nests import Store
from kgen.lowering.nodes import Load, Node, Prefix, Reduce, branch
from kgen.lowering.storage import Array, is_long
from kgen.lowering.translate import Translator, cast, combine, identity, running_type, zero
from kgen.proof import determined
from kgen.proof.races import is_scatter
from kgen.proof.scope import ProofScope


@dataclass(frozen=True)
class Site:
    """Where a value is wanted."""

    kernel: PendingKernel
    subscripts: tuple[Term, ...]
    guard: Term = TRUE
    loops: tuple[Var, ...] = ()
    #: The value is in range whatever guards it, and several points use it.
    shared: bool = False


def live_statements(tensor: Tensor) -> list[Statement]:
    return [statement for statement in tensor.statements if not statement.is_empty]


def axis_names(tensor: Tensor) -> list[str]:
    """Names for a tensor's axes, after the indices that write them."""
    names = []
    for subscript in tensor.statements[0].subscripts if tensor.statements else ():
        found = indices_in(subscript)
        names.append(subscript.name if isinstance(subscript, Index) else f"o{found[0].name}" if found else "o")
    return names or [f"i{axis}" for axis in range(len(tensor.shape))]


class Forms:
    """The builder of one tensor's read form and write form."""

    def __init__(self, builder: KernelBuilder, tensor: Tensor, group: Sequence[Statement] = ()) -> None:
        """With a `group`, read form is for sites that one of those statements writes."""
        self.builder, self.tensor = builder, tensor
        self.statements = list(group) or live_statements(tensor)
        self.dtype = running_type(tensor)
        self._depth = len(self.statements) + max((s.value.depth for s in self.statements), default=0)

    def _translator(self, site: Site, indices: Mapping[Any, Term], loops: Sequence[Var] = ()) -> Translator:
        depth = site.kernel.reads.get(self.tensor, 0) + self._depth
        return Translator(self.builder.context(site.kernel, (*site.loops, *loops), depth), indices)

    def background(self, site: Site, guard: Term = TRUE) -> Node:
        """What an element holds before the statements, in the type they compute in."""
        tensor, translator = self.tensor, self._translator(site, {})
        if tensor.base is not None:
            return cast(translator.context.read(tensor.base, site.subscripts, guard), self.dtype)
        if tensor.reduction:
            return identity(tensor.reduction, self.dtype)
        return zero(self.dtype) if tensor.fill is None else translator.value(tensor.fill, self.dtype, guard)

    def element(self, site: Site, inverses: Sequence[Inverse]) -> Node:
        """Read form: the value at `site.subscripts`."""
        tensor = self.tensor
        site.kernel.statements += self.statements
        pieces = [(s, *self._placed(site, inverse)) for s, inverse in zip(self.statements, inverses)]
        if tensor.reduction is None:
            return self._first_that_writes(site, pieces, site.guard)
        totals = [self._total(s, translator, loops, where, site) for s, translator, loops, where in pieces]
        if tensor.base is not None or not totals:
            totals.insert(0, self.background(site, site.guard))
        return cast(reduce(partial(combine, tensor.reduction), totals), tensor.dtype)

    def scanned(self, site: Site, scan: Scan) -> Node:
        """The value at `site.subscripts`, in a kernel that can visit them in the order of the scan."""
        statement, op, at = scan.statement, scan.statement.reduction, site.subscripts[scan.axis]
        assert op
        site.kernel.statements.append(statement)
        site.kernel.scanned += [(axis, self.tensor) for axis in site.kernel.axes if axis in arith.variables(at)]
        length, terms = (number_of(statement.extents[i]) for i in (scan.position, scan.term))
        body = self._term(site, scan, TRUE)
        limits = [(length - 1 - at if scan.reverse else at, arith.minimum(terms, length - int(scan.exclusive)))]
        # Under another scan, which has more elements than terms, the kernel's rows are longer than this tensor's.
        others = ((s, number_of(n)) for s, n in zip(site.subscripts, self.tensor.shape) if s != at)
        limits += [(s, n) for s, n in others if guards.decide(arith.at_most(n, arith.ends(s)[1]))]
        found = Prefix(self.dtype, op, body, tuple(limits), scan.exclusive, identity(op, self.dtype), 0)
        return cast(found, self.tensor.dtype)

    def _term(self, site: Site, scan: Scan, where: Term) -> Node:
        """The term of a scan that has the site's subscripts `where` there is one, and elsewhere the identity."""
        own = zip(scan.statement.subscripts, site.subscripts)
        translator = self._translator(site, {scan.term if i is scan.position else i: term for i, term in own})
        return self._total(replace(scan.statement, guard=scan.guard), translator, (), where, site)

    def accumulate(self, scan: Scan, array: Array, time: tuple[int, ...]) -> None:
        """A scan in write form: a kernel whose work-items each take a row, element by element."""
        axes = list(map(self.builder.storage.axis, axis_names(self.tensor), self.tensor.shape))
        step, (before, after) = axes[scan.axis], (axes[: scan.axis], axes[scan.axis + 1 :])
        kernel = self.builder.kernel(time, (*before, *after), self.tensor)
        kernel.serial, kernel.statements = (step,), [scan.statement]

        def at(place: Term) -> tuple[Term, ...]:
            return (*before, step.last - place if scan.reverse else place, *after)

        op, taken = self.tensor.reduction, step - int(scan.exclusive)
        assert op
        counts = arith.within(taken, number_of(scan.statement.extents[scan.term]))
        term = self._term(Site(kernel, at(taken), loops=(step,)), scan, counts)
        last = Load(self.dtype, array.buffer, array.address(at(step - 1)))
        value = combine(op, branch(arith.less(0, step), last, identity(op, self.dtype)), term)
        kernel.stores.append(Store(array.buffer, array.address(at(step)), value))

    def _placed(self, site: Site, inverse: Inverse) -> tuple[Translator, tuple[Var, ...], Term]:
        loops = tuple(map(self.builder.storage.twin, inverse.loops))
        pairs = zip((*inverse.axes, *inverse.loops), (*site.subscripts, *loops))
        place = arith.Substitution({var: term for var, term in pairs if isinstance(var, Var)})
        indices = {i: place(term) for i, term in inverse.indices.items()}
        return self._translator(site, indices, loops), loops, place(inverse.guard)

    def _first_that_writes(
        self, site: Site, pieces: Sequence[tuple[Statement, Translator, tuple[Var, ...], Term]], guard: Term
    ) -> Node:
        if not pieces:
            return self.background(site, guard)
        statement, translator, _, where = pieces[0]
        if len(pieces) == 1 and statement.guard is None and self.tensor.fill is None and self.tensor.base is None:
            where = TRUE  # The statements cover the tensor, so the last has all that is left.
        if statement.guard is not None:
            where = arith.all_of(where, translator.positions.possible(statement.guard, True))
        if where == arith.FALSE:
            return self._first_that_writes(site, pieces[1:], guard)
        inside = arith.all_of(guard, where)
        value = partial(translator.value, statement.value, self.dtype)
        if statement.guard is None or statement.guard.positional:
            written = value(inside)
        else:  # No other statement can write here, as the proof counts the condition as possibly true.
            written = translator.choice(statement.guard, value, partial(self.background, site), inside)
        if where == TRUE:
            return written
        return branch(where, written, self._first_that_writes(site, pieces[1:], guard))

    def _total(self, statement: Statement, at: Translator, loops: tuple[Var, ...], where: Term, site: Site) -> Node:
        """What one statement adds to an element."""
        assert statement.reduction
        nothing = identity(statement.reduction, self.dtype)
        if where == arith.FALSE:
            return nothing
        value, inside = partial(at.value, statement.value, self.dtype), arith.all_of(site.guard, where)
        body = (
            value(inside) if statement.guard is None else at.choice(statement.guard, value, lambda _: nothing, inside)
        )
        if not loops:
            return branch(where, body, nothing)
        varying = [part for part in arith.conjuncts(where) if not arith.variables(part).isdisjoint(loops)]
        invariant = arith.all_of(*(part for part in arith.conjuncts(where) if part not in varying))
        total = Reduce(
            self.dtype, statement.reduction, loops, branch(arith.all_of(*varying), body, nothing), site.shared
        )
        return branch(invariant, total, nothing)

    def repeats_writes(self, statement: Statement) -> bool:
        """Whether write form would have to visit some of the statement's points in order."""
        return bool(self._roles(statement)[1])

    def _roles(self, statement: Statement) -> tuple[list[Index], list[Index], list[Index]]:
        """The indices whose points write apart, those whose points may write together, and those only reduced."""
        indices = [i for i, extent in statement.extents.items() if is_long(extent)]
        if not statement.reduction:
            return indices, [], []
        variables = ProofScope(statement, None).variables
        storage = self.builder.storage
        positions = Positions(variables, storage.position, str)
        terms = [positions.integer(subscript) for subscript in statement.subscripts if subscript.positional]
        own = frozenset(variables.values())
        moving = [arith.join(p for p in arith.split(t)[0].items() if own & arith.variables(p[0])) for t in terms]
        apart, used = determined(moving), indices_in(*statement.subscripts)
        if statement.guard is not None:  # The store is guarded, so it cannot wait for a loop that the guard depends on.
            guard = arith.variables(positions.possible(statement.guard, True))
            used += [i for i in indices if variables[i] in guard]
        parallel = [i for i in indices if variables[i] in apart]
        return parallel, [i for i in indices if i in used and i not in parallel], [i for i in indices if i not in used]

    def _rereads_target(self, statement: Statement) -> bool:
        """Whether a plain scatter takes values from its own target, as one that copies pages of a cache."""
        if not is_scatter(self.tensor):
            return False
        read = tuple(node.tensor for node in walk(statement.value) if isinstance(node, Read))
        return self.tensor.base in Graph(self.tensor.name, (), read).tensors()

    def _saved_values(self, statement: Statement, time: tuple[int, ...]) -> Array:
        """A temporary with the value of each point, from a kernel that runs before any is written."""
        storage = self.builder.storage
        indices = {i: storage.axis(i.name, extent) for i, extent in statement.extents.items()}
        kernel = self.builder.kernel((time[0], -1), tuple(indices.values()), self.tensor)
        kernel.statements.append(statement)
        at = self._translator(Site(kernel, ()), indices)
        guard = TRUE if statement.guard is None else at.positions.possible(statement.guard, True)
        saved = storage.temporary(self.tensor.name, list(statement.extents.values()), self.tensor.dtype)
        value = at.value(statement.value, self.dtype, guard)
        kernel.stores.append(Store(saved.buffer, saved.address(kernel.subscripts, kernel.word), value, guard))
        return saved

    def scatter(self, statement: Statement, array: Array, time: tuple[int, ...], in_place: bool = False) -> None:
        """Write form: a kernel over the points of one statement."""
        storage, dtype = self.builder.storage, array.buffer.dtype
        indices = {i: storage.axis(i.name, extent) for i, extent in statement.extents.items()}
        parallel, serial, loops = (tuple(indices[i] for i in group) for group in self._roles(statement))
        kernel = self.builder.kernel(time, parallel, self.tensor)
        kernel.serial, kernel.statements = serial, [statement]
        site = Site(kernel, (), loops=serial)
        at = self._translator(site, indices, loops)
        guard = TRUE if statement.guard is None else at.positions.possible(statement.guard, True)
        subscripts, lets = at.subscripts(statement.subscripts, self.tensor.shape, guard)
        address = array.address(subscripts, kernel.word)
        old = Load(dtype, array.buffer, address)
        if loops:
            assert statement.reduction
            total = self._total(statement, at, loops, TRUE, Site(kernel, (), guard))
            value = cast(combine(statement.reduction, cast(old, self.dtype), total), dtype)
        else:

            def new(inside: Term) -> Node:
                if in_place and self._rereads_target(statement):
                    saved = self._saved_values(statement, time)
                    return Load(dtype, saved.buffer, saved.address(list(indices.values()), kernel.word))
                result = at.value(statement.value, self.dtype, inside)
                return (
                    cast(combine(op, cast(old, self.dtype), result), dtype) if (op := statement.reduction) else result
                )

            test = statement.guard
            if test is None or test.positional:
                value = new(guard)
            elif lets and not statement.reduction:  # To write the old value back could undo another point's write.
                passes = Var(storage.fresh("passes"), 0, 1)
                lets.insert(0, (passes, cast(at.value(test, BOOL, TRUE), INT32)))
                value, guard = new(guard), arith.all_of(guard, arith.less(0, passes))
            else:
                value = at.choice(test, new, lambda _: old, guard)
        kernel.written = None if serial else subscripts
        kernel.stores.append(Store(array.buffer, address, value, guard, tuple(lets), statement.reduction))
