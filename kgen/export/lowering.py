"""Runs the common proofs and lowering for a size-generic export.

Its temporaries and scalars are arguments, which a C program passes by hand. So they follow from the graph alone, and no
cost model has a say. A tensor is computed where it is used, unless that would repeat a reduction or it has no read
form. A row's statistic, as in softmax, is not repeated: one work-item computes it, and then the row.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from kgen import arith, dtypes, targets
from kgen.arith import Var
from kgen.bind import guards
from kgen.bind.size import number_of
from kgen.export.checks import raising, unproved_positions
from kgen.export.formulas import integer_variable
from kgen.export.statistics import RowInlining, behind, statistics_in
from kgen.export.strided_storage import MOST_CASES, SHORT_AXIS, StridedStorage, longest
from kgen.ir import Expr, Graph, Read, Scalar, Statement, Tensor, branches
from kgen.ir.scans import Scan
from kgen.lowering import Array, normalise
from kgen.lowering.builder import Reference
from kgen.lowering.forms import Forms, Site, live_statements
from kgen.lowering.fusion import Fusion, homes_of
from kgen.lowering.inlining import Group
from kgen.lowering.inverse import Inverse, invert
from kgen.lowering.nests import Nest, nonlinear_nodes
from kgen.lowering.nodes import Parameter
from kgen.lowering.reach import reads_of
from kgen.lowering.translate import running_type
from kgen.proof.scope import ProofScope


class Lowered(NamedTuple):
    """The nests of an export in running order, and their scalar arguments in order."""

    nests: list[Nest]
    parameters: list[tuple[Expr, Parameter]]
    #: So many nests come first to test positions from data, and set the int32 in the slot `fault` if one is bad.
    checks: int
    fault: int | None


def lower(graph: Graph, scalars: Sequence[Scalar], storage: StridedStorage) -> Lowered:
    integers = {scalar.name: integer_variable(scalar) for scalar in scalars if scalar.positional}
    tests = unproved_positions(graph, integers)
    homes = homes_of(graph, storage)
    nests, checks, fault = _fused(graph, homes, integers, storage), [], None
    if tests:
        flag = storage.temporary("fault", (), dtypes.INT32).buffer
        inputs = {tensor: homes[tensor][:1] for tensor in graph.inputs}
        inputs |= {test: [Array(replace(flag, dtype=test.dtype), (0,) * len(test.shape), 1)] for test in tests}
        found = _fused(Graph(graph.name, graph.inputs, tuple(tests)), inputs, integers, storage)
        checks, fault = [raising(nest, flag, storage) for nest in found], flag.slot
    checks, nests = ([n for n in (normalise(nest, storage) for nest in part) if n.stores] for part in (checks, nests))
    ranks, positions = _reading_order(graph, homes), storage.positions.values()
    parameters = sorted(storage.parameters, key=lambda pair: ranks.get((pair[0], pair[1] not in positions), len(ranks)))
    return Lowered([*checks, *nests], parameters, len(checks), fault)


def _fused(
    graph: Graph, homes: dict[Tensor, list[Array]], integers: Mapping[str, Var], storage: StridedStorage
) -> list[Nest]:
    """The temporaries join `homes`. If a statistic is one of groups, fusion starts again with an axis for those."""
    arrays, fusion = len(storage.arrays), _ExportFusion(graph, dict(homes), integers, storage, {})
    nests = fusion.run()[0]
    if groups := fusion.inlining.groups:
        del storage.arrays[arrays:]
        fusion = _ExportFusion(graph, dict(homes), integers, storage, groups)
        nests = fusion.run()[0]
    homes |= {tensor: list(own) for tensor, own in fusion.homes.items()}
    return nests


class _ExportFusion(Fusion):
    def __init__(
        self,
        graph: Graph,
        homes: dict[Tensor, list[Array]],
        integers: Mapping[str, Var],
        storage: StridedStorage,
        groups: Mapping[Tensor, Group],
    ) -> None:
        super().__init__(graph, homes, storage, targets.CPU, groups)
        self._statistics = statistics_in(self.order)
        self._statistics |= {t for t in self.order if _is_finished_in_place(t, self.order)}
        self.inlining = RowInlining(self.order, self._statistics)
        self._integers = integers
        self._read_forms: dict[Tensor, list[Inverse] | None] = {}
        heavy: set[Tensor] = set()  # Those that hold a reduction which is not in memory.
        for tensor in self.order:
            if tensor.origin in graph.inputs:
                continue
            inverses = self._read_forms[tensor] = self._read_form(tensor)
            reduces = any(inverse.loops for inverse in inverses or ()) and tensor not in self._statistics
            is_heavy = reduces or not heavy.isdisjoint(tensor.sources())
            if tensor not in homes and (inverses is None or (is_heavy and not _is_used_once(tensor, self.order))):
                homes[tensor] = [storage.temporary(tensor.name, tensor.shape, tensor.dtype)]
            if is_heavy and tensor not in homes:
                heavy.add(tensor)

    def _read_form(self, tensor: Tensor) -> list[Inverse] | None:
        """Plain writes at quotients and remainders stay in write form, in which their reads are contiguous."""
        if self._scan(tensor):
            return None
        inverses = []
        for statement in live_statements(tensor):
            scope = ProofScope(statement, self._integers)
            places = (scope.positions.integer(subscript) for subscript in statement.subscripts if subscript.positional)
            if not statement.reduction and any(map(nonlinear_nodes, places)):
                return None
            with guards.unless(scope.is_empty):
                inverse = invert(statement, tensor.shape, self.storage, may_waste=True)
            if inverse is None:
                return None
            inverses.append(inverse)
        return inverses

    def _inverses(self, tensor: Tensor) -> list[Inverse] | None:
        """Statements that take turns, or have run-time steps, are fastest in write form."""
        inverses = self._read_forms[tensor] if tensor in self._read_forms else self._read_form(tensor)
        if inverses is None or tensor.reduction or tensor not in self.homes:
            return inverses
        is_covered = tensor.fill is None and tensor.base is None
        return None if any(map(_divides_by_sizes, inverses)) or (is_covered and _take_turns(inverses)) else inverses

    def _scanned(self, tensor: Tensor, scan: Scan, references: Sequence[Reference]) -> None:
        """A portable kernel keeps nothing between points, so each goes on from the element that the last stored."""
        arrays, time = list(self.homes[tensor]), self.times[tensor]
        if running_type(tensor) != tensor.dtype:
            arrays.insert(0, self.storage.temporary(tensor.name, tensor.shape, running_type(tensor)))
        Forms(self.builder, tensor).accumulate(scan, arrays[0], time)
        for copy in arrays[1:]:
            self._copy(tensor, arrays[0], copy, time)
        self._read_from(self.homes[tensor][0], references)

    def _is_shared(self, reference: Reference) -> bool:
        return reference.tensor in self._statistics

    def _host(self, tensor: Tensor, references: Sequence[Reference]) -> Site | None:
        """An output joins the kernel of another that has its shape, or of which it is a statistic."""
        site = super()._host(tensor, references) if tensor in self.graph.outputs else None
        if site is None or site.kernel.written is not None:
            return None
        is_whole = set(site.kernel.axes) <= set(site.subscripts)
        is_statistic = not self._statistics.isdisjoint(behind(tensor))
        return site if (is_whole and not tensor.reduction) or (references and is_statistic) else None

    def _scattered(self, tensor: Tensor, array: Array, in_place: bool) -> None:
        """A reduction over no points must not store, since no proof covers its positions."""
        known = len(self.builder.kernels)
        super()._scattered(tensor, array, in_place)
        for kernel in self.builder.kernels[known:]:
            if kernel.stores and kernel.stores[0].reduction:
                has_points = arith.negate(ProofScope(kernel.statements[0], self._integers).is_empty)
                kernel.stores[:] = [replace(s, guard=arith.all_of(s.guard, has_points)) for s in kernel.stores]

    def _updates_in_write_form(self, forms: Forms, statement: Statement) -> bool:
        """A reduction over no points would still store, at positions that no proof covers."""
        return not statement.reduction

    def _write_in_groups(self, tensor: Tensor, array: Array, time: tuple[int, ...]) -> bool:
        """In write form, each statement has a kernel of its own."""
        return False


def _divides_by_sizes(inverse: Inverse) -> bool:
    """If not, neighbouring elements are known to have neighbouring sources."""
    nodes = (node for term in inverse.indices.values() for node in arith.subterms(term))
    divisions = (node for node in nodes if isinstance(node, arith.FloorDiv | arith.Mod) and not arith.denominator(node))
    return any(arith.variables(node).intersection(inverse.axes) for node in divisions)


def _take_turns(inverses: Sequence[Inverse]) -> bool:
    """Whether statements take whole runs of a long axis in turn, as in a concatenation."""
    most = max(SHORT_AXIS, min(2 * len(inverses), MOST_CASES))
    return any(
        longest(var) > most and not any(isinstance(node, arith.Mod) for node in arith.subterms(inverse.guard))
        for inverse in inverses[1:]
        for var in arith.variables(inverse.guard).intersection(inverse.axes)
    )


def _is_finished_in_place(tensor: Tensor, tensors: Sequence[Tensor]) -> bool:
    """Whether a reduction is used several times, all by tensors of its own shape."""
    users = [user for user in tensors if tensor in user.sources()]
    shapes = {tuple(map(number_of, each.shape)) for each in (tensor, *users)}
    return bool(tensor.reduction and users) and len(shapes) == 1 and not _is_used_once(tensor, tensors)


def _is_used_once(tensor: Tensor, tensors: Sequence[Tensor]) -> bool:
    """Whether one read takes each element, once."""
    statements = (statement for user in tensors for statement in user.statements)
    uses = [(statement, read) for statement in statements for read in reads_of(statement) if read.tensor is tensor]
    return len(uses) == 1 and set(uses[0][0].extents) <= set(uses[0][1].subscripts)


def _reading_order(graph: Graph, stored: Collection[Tensor]) -> dict[tuple[Expr, bool], int]:
    """Numbers the expressions as the kernels come to them, with each fused tensor's at the place of its first read.

    Each comes with whether it is a value there, and not a position.
    """
    ranks: dict[tuple[Expr, bool], int] = {}

    def visit(expr: Expr | None, is_value: bool = True) -> None:
        if expr is None or (key := (expr, is_value or not expr.positional)) in ranks:
            return
        ranks[key] = len(ranks)
        if not key[1]:
            for child in expr.children:
                visit(child, is_value=False)
            return
        tests = [under[0] for _, under in branches(expr) if under and not under[0].positional]
        for child in sorted(expr.children, key=tests.__contains__):  # A test of data comes after its arms.
            visit(child, not isinstance(expr, Read) and (child.dtype != dtypes.BOOL or child.uniform))
        if isinstance(expr, Read) and expr.tensor not in stored:
            enter(expr.tensor)

    def enter(tensor: Tensor) -> None:
        for statement in tensor.statements:
            visit(statement.guard, is_value=False)
            visit(statement.value)
        visit(tensor.fill)
        if tensor.base is not None and tensor.base not in stored:
            enter(tensor.base)

    for tensor in graph.tensors():
        for subscript in (subscript for statement in tensor.statements for subscript in statement.subscripts):
            visit(subscript, is_value=False)
        if tensor in stored:
            enter(tensor)
    return ranks
