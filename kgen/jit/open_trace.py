"""A trace with sizes in place of the extents and integers that have varied, proved safe for a class of calls."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from kgen import arith, dtypes, limits
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.bind.size import LARGEST, Assumptions, number_of, points_in, size_variable, sized
from kgen.dtypes import DType
from kgen.ir import Apply, Graph, Measure, walk
from kgen.ir.build import MULTIPLIED_POWERS
from kgen.jit.arguments import Arguments, Slot
from kgen.jit.state import Snapshot
from kgen.jit.symbolic import trace_symbolic, with_inputs
from kgen.jit.tracing import Traced
from kgen.program import Shaped, Spec
from kgen.proof import Proof
from kgen.variants import Family


def split_key(key: Sequence[Any]) -> tuple[Hashable, tuple[int, ...]]:
    """The key of a call without its extents and the integers among its arguments, and those numbers."""
    numbers: list[int] = []

    def form(part: Any) -> Any:
        if type(part) is not tuple or not part:
            return part
        if type(part[0]) is int and all(type(extent) is int for extent in part):
            numbers.extend(part)
            return Spec, len(part)
        if part[0] is int:
            numbers.append(part[1])
            return int
        return tuple(map(form, part)) if part[0] is tuple or part[0] is list or part[0] is slice else part

    return tuple(map(form, key)), tuple(numbers)


def _with_numbers(arguments: Arguments, change: Callable[[str, int], Any]) -> Arguments:
    """The arguments with those numbers changed, in the same order. Each is given with a name."""
    inputs: list[Shaped] = []

    def changed(name: str, value: Any) -> Any:
        if type(value) is Slot and value.number is not None:
            array = arguments.arrays[value.number]
            shape = (change(f"{value.name}.shape[{axis}]", n) for axis, n in enumerate(array.shape))
            inputs.append(Shaped(tuple(shape), array.dtype))
        elif type(value) is int:
            return change(name, value)
        elif type(value) is slice:
            return slice(*(changed(f"{name}.{part}", getattr(value, part)) for part in ("start", "stop", "step")))
        elif type(value) in (tuple, list):
            return type(value)(changed(f"{name}[{place}]", item) for place, item in enumerate(value))
        elif type(value) is dict and any(type(item) is Slot for item in value.values()):
            return {label: changed(f"{name}[{label!r}]", item) for label, item in value.items()}
        return value

    result = with_inputs(arguments, [])
    name_of = arguments.definition.parameter
    result.args = [changed(name_of(place), value) for place, value in enumerate(arguments.args)]
    result.kwargs = {label: changed(name_of(label), value) for label, value in arguments.kwargs.items()}
    result.arrays = inputs
    return result


class OpenTrace:
    """A trace with open sizes, and the conditions under which it is proved."""

    def __init__(
        self,
        traced: Traced,
        snapshot: Snapshot,
        terms: Sequence[Term],
        given: Assumptions,
        columns: Sequence[tuple[int, ...]],
    ) -> None:
        """`terms` has a size or a constant for each number of a call, and `columns` each one's values so far."""
        self.traced, self.snapshot = traced, snapshot
        self._places = {var: terms.index(var) for var in given.examples}
        sizes, graph = list(self._places), traced.graph
        inside = (arith.NonNegative(end) for var in sizes for end in (var - var.low, var.high - var))
        self._evaluate = arith.compiled([arith.AllOf(*inside, *given.conditions), *terms], sizes)
        self._tensors = (*graph.inputs, *graph.outputs)
        self._extents = arith.compiled([number_of(n) for tensor in self._tensors for n in tensor.shape], sizes)
        seen = zip(*(columns[place] for place in self._places.values()))
        self.family = Family(graph, sizes, seen, conditions=given.conditions)

    def match(self, numbers: tuple[int, ...]) -> tuple[int, ...] | None:
        """The values of the sizes, if the trace holds for a call with these numbers."""
        sizes = tuple(numbers[place] for place in self._places.values())
        return sizes if self._evaluate(*sizes) == (True, *numbers) else None

    def specs(self, sizes: Sequence[int]) -> list[Spec]:
        """Of the graph's inputs, and then of its outputs."""
        extents = iter(self._extents(*sizes))
        return [Spec([next(extents) for _ in tensor.shape], tensor.dtype) for tensor in self._tensors]


def open_trace(
    arguments: Arguments, graph: Graph, numbers: tuple[int, ...], columns: Sequence[tuple[int, ...]]
) -> OpenTrace | None:
    """None if the op cannot be traced or proved that way. `graph` is that of the call, whose `numbers` are given."""
    terms: list[Term] = []
    variables: dict[tuple[int, ...], Var] = {}
    supply = iter(columns)

    def opened(name: str, value: int) -> Any:
        column = next(supply)
        if len(set(column)) > 1 and column not in variables:  # Numbers that have always been equal are one size.
            least = 1 if ".shape[" in name else 0 if min(column) >= 0 else -LARGEST
            variables[column] = size_variable(name, least)
        terms.append(variables.get(column, value))
        return sized(terms[-1])

    symbolic, snapshot = _with_numbers(arguments, opened), arguments.snapshot()
    if len(terms) != len(numbers) or len(symbolic.arrays) != len(arguments.arrays) or not snapshot.holds():
        return None
    examples = {term: number for term, number in zip(terms, numbers) if isinstance(term, Var)}
    try:
        traced, given = trace_symbolic(symbolic, examples)
        with given.active():
            if Proof(traced.graph).deferred or not _sizes_act_as_numbers(traced.graph):
                return None
    except Exception:  # The op's own code may fail in any way on a stand-in. It has just worked on real numbers.
        return None
    trace = OpenTrace(traced, snapshot, terms, given, columns)
    sizes, wanted = trace.match(numbers), [Spec(t.shape, t.dtype) for t in (*graph.inputs, *graph.outputs)]
    return trace if sizes is not None and trace.specs(sizes) == wanted else None


def _sizes_act_as_numbers(graph: Graph) -> bool:
    """Guards what a trace checks or simplifies only for plain numbers, and says whether that could be done."""
    tensors = graph.tensors()
    statements = [statement for tensor in tensors for statement in tensor.statements]
    boxes = itertools.chain((tensor.shape for tensor in tensors), (s.extents.values() for s in statements))
    conditions = [arith.less(points_in(box), limits.POSITION >> 4) for box in boxes]
    for node in walk(*(expr for statement in statements for expr in statement.expressions)):
        if isinstance(node, Apply) and not node.positional:
            conditions += _exact_operands(node)
    for tensor in tensors:
        stored = [tensor.fill, *(statement.value for statement in tensor.statements)]
        if tensor.dtype.kind in "biu":
            conditions += [_fits(value, tensor.dtype) for value in stored if isinstance(value, Measure)]
    return guards.assume(arith.all_of(*conditions))


def _fits(number: Measure, dtype: DType) -> Term:
    low, high = dtypes.limits(dtype)
    return arith.within(number.value.term - low, high - low + 1)


def _exact_operands(node: Apply) -> Iterator[Term]:
    for place, arg in enumerate(node.args):
        if isinstance(arg, Measure):
            if node.op == "pow" and place == 1:  # A low power is a product, whose last bits may differ.
                yield arith.less(max(MULTIPLIED_POWERS) if dtypes.is_float(node.operand) else 2, arg.value.term)
            if dtypes.is_integer(node.operand):
                yield _fits(arg, node.operand)
