"""Runs the common proofs and lowering for a size-generic export.

Its temporaries and scalars are arguments, which a C program passes by hand. So they follow from the graph alone, and no
cost model has a say. A tensor is computed where it is used, unless that would repeat a reduction or it has no read
form.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from kgen import arith, dtypes, limits, targets
from kgen.arith import Var
from kgen.bind import guards
from kgen.errors import LimitError
from kgen.export.formulas import integer_variable
from kgen.export.strided_storage import SHORT_AXIS, StridedStorage, longest, refusal
from kgen.ir import Expr, Graph, Read, Scalar, Statement, Tensor, branches, walk
from kgen.lowering import Array, normalise
from kgen.lowering.builder import Reference
from kgen.lowering.forms import Forms, live_statements
from kgen.lowering.fusion import Fusion, homes_of
from kgen.lowering.inlining import Inlining
from kgen.lowering.inverse import Inverse, invert
from kgen.lowering.nodes import Nest, Parameter, nonlinear_nodes
from kgen.proof import NeedsCheck, prove_ahead, repeat_checks
from kgen.proof.scope import ProofScope

# Chained windows multiply the places at which a tensor is computed.
_MOST_INLINED = 2000


def lower(
    graph: Graph, scalars: Sequence[Scalar], storage: StridedStorage
) -> tuple[list[Nest], list[tuple[Expr, Parameter]]]:
    """The nests in running order, and their scalar arguments in order."""
    integers = {scalar.name: integer_variable(scalar) for scalar in scalars if scalar.positional}
    refuse_unchecked_scatters(graph)
    try:
        prove_ahead(graph, integers)
    except NeedsCheck as error:
        advice = "Take them from a type of at most 32 bits, and hold them in range with clip()."
        raise refusal(str(error), advice) from None
    fusion = _ExportFusion(graph, integers, storage)
    nests = [normalise(nest, storage) for nest in fusion.run()[0]]
    ranks, positions = _reading_order(graph, fusion.homes), storage.positions.values()
    parameters = sorted(storage.parameters, key=lambda pair: ranks.get((pair[0], pair[1] not in positions), len(ranks)))
    return [nest for nest in nests if nest.stores], parameters


def refuse_unchecked_scatters(graph: Graph) -> None:
    for check in repeat_checks(graph):
        raise LimitError(
            f"an exported op cannot check that the positions written in `{check.target.name}` are distinct",
            advice="Call it from Python, or export one write for any sizes, at a position declared as `slot: int32`.",
        )


class _ExportInlining(Inlining):
    def objection(self, tensor: Tensor, inverses: Sequence[Inverse], references: Sequence[Reference]) -> str | None:
        is_deep = any(reference.kernel.reads[tensor] > limits.NESTING for reference in references)
        return "the fused expression would be too large" if is_deep or len(references) > _MOST_INLINED else None


class _ExportFusion(Fusion):
    def __init__(self, graph: Graph, integers: Mapping[str, Var], storage: StridedStorage) -> None:
        homes = homes_of(graph, storage)
        super().__init__(graph, homes, storage, targets.CPU)
        self.inlining = _ExportInlining(self.order, self.target)
        self._integers = integers
        self._read_forms: dict[Tensor, list[Inverse] | None] = {}
        heavy: set[Tensor] = set()  # Those that hold a reduction which is not in memory.
        for tensor in self.order:
            if tensor.origin in graph.inputs:
                continue
            inverses = self._read_forms[tensor] = self._read_form(tensor)
            is_heavy = any(inverse.loops for inverse in inverses or ()) or not heavy.isdisjoint(tensor.sources())
            if tensor not in homes and (inverses is None or (is_heavy and not _is_used_once(tensor, self.order))):
                homes[tensor] = [storage.temporary(tensor.name, tensor.shape, tensor.dtype)]
            if is_heavy and tensor not in homes:
                heavy.add(tensor)

    def _read_form(self, tensor: Tensor) -> list[Inverse] | None:
        """Plain writes at quotients and remainders stay in write form, in which their reads are contiguous."""
        inverses = []
        for statement in live_statements(tensor):
            scope = ProofScope(statement, self._integers)
            places = (scope.positions.integer(subscript) for subscript in statement.subscripts if subscript.positional)
            if not statement.reduction and any(map(nonlinear_nodes, places)):
                return None
            with guards.unless(scope.is_empty):
                inverse = invert(statement, tensor.shape, self.storage, may_waste=True)
            if inverse is None and statement.reduction:
                raise refusal(f"the positions at which `{tensor.name}` is reduced cannot be inverted")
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

    def _scan(self, tensor: Tensor) -> None:
        """A portable kernel computes a scan as the reduction that it is."""

    def _host(self, tensor: Tensor, references: Sequence[Reference]) -> None:
        """A portable kernel has one output."""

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
    return any(
        longest(var) > SHORT_AXIS and not any(isinstance(node, arith.Mod) for node in arith.subterms(inverse.guard))
        for inverse in inverses[1:]
        for var in arith.variables(inverse.guard).intersection(inverse.axes)
    )


def _is_used_once(tensor: Tensor, tensors: Sequence[Tensor]) -> bool:
    """Whether one read takes each element, once."""
    uses = [
        (statement, node)
        for user in tensors
        for statement in user.statements
        for node in walk(*statement.expressions)
        if isinstance(node, Read) and node.tensor is tensor
    ]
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
