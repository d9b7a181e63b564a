"""Writes the values of a nest once, for every vector size.

Arithmetic is always on whole vectors. Only an access to memory ever goes lane by lane: at a border, with unusual
strides, or at positions that do not advance evenly.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from kgen import arith, dtypes
from kgen.arith import FALSE, TRUE, Term, Var
from kgen.dtypes import DType
from kgen.export.portable.interior import interior
from kgen.export.portable.moves import is_move
from kgen.export.portable.schedule import is_short, step_along, vector_axis
from kgen.export.portable.text import Text, Value, broadcast, lane_of, type_of
from kgen.export.portable.totals import Total, by_halves
from kgen.lowering.nests import Substitute
from kgen.lowering.nodes import (
    Branch,
    Let,
    Literal,
    Load,
    Node,
    Operation,
    Parameter,
    Position,
    Reduce,
    branch,
    literal,
    walk,
)
from kgen.lowering.translate import identity, zero

# The loads that have a way of their own, by their step in a dense tensor.
_LOADS = {-1: "LOAD_BACKWARDS", 2: "LOAD_EVERY_OTHER"}


@dataclass(frozen=True)
class Lanes:
    """A vector's points: from the value of `axis` on, as many as the C variable `count` says."""

    axis: Var
    count: str


class Values:
    """The writer of a kernel's values. A `guard` says in which lanes a value may touch memory."""

    def __init__(self, code: Text, written: frozenset[int]) -> None:
        self.code, self._written = code, written
        self.lanes: Lanes | None = None
        #: The integers from data that differ from lane to lane.
        self._gathered: dict[Var, Value] = {}
        self._users: dict[Node, set[object]] = defaultdict(set)
        self._touches_memory: dict[Node, bool] = {}

    def noted(self, root: Node, user: object = None) -> Node:
        """A node that is about to be written. What has several users gets a name."""
        self._users[root].add(user)
        for node in walk(root):
            self._touches_memory[node] = isinstance(node, Load) or any(map(self._touches_memory.get, node.children))
            # A choice among loads is written in several forms, none of which shares a load with another.
            for place, child in enumerate(() if is_move(node) else node.children):
                self._users[child].add((node, place))
        return root

    def remember(self, node: Node, value: Value) -> None:
        self.code.known[node, TRUE] = value

    def varies(self, variables: frozenset[Var]) -> bool:
        """Whether what depends on some variables may differ from lane to lane."""
        return self.lanes is not None and (self.lanes.axis in variables or not variables.isdisjoint(self._gathered))

    def step(self, address: Term) -> Term | None:
        """From each lane's address to the next one's. None if that varies."""
        assert self.lanes is not None
        return step_along(address, self.lanes.axis) if arith.variables(address).isdisjoint(self._gathered) else None

    @contextmanager
    def along(self, lanes: Lanes | None) -> Iterator[None]:
        outer, self.lanes = self.lanes, lanes
        yield
        self.lanes = outer

    @contextmanager
    def each_lane(self, variables: frozenset[Var]) -> Iterator[Substitute]:
        """A loop over `lane`. It gives what takes those of some variables that vary to that lane."""
        assert self.lanes is not None
        code, axis = self.code, self.lanes.axis
        with code.scope(f"FOR_EACH_LANE(lane, {self.lanes.count})"):
            own = {axis: code.alias(axis, f"({code.index(axis)} + lane)")}
            for var, vector in self._gathered.items():
                if var in variables:
                    own[var] = self._as_index(var, lane_of(vector))
            yield Substitute(own)

    def bound(self, var: Var, node: Node, guard: Term) -> Var:
        """A variable with the range of `var`, for an integer from data."""
        key = var.low, var.high, node, guard
        if key not in self.code.known:
            value = self.value(node, guard)
            if value.is_vector:
                self.code.known[key] = own = self.code.storage.twin(var)
                self._gathered[own] = self.code.named_value(value, "positions")
            else:
                self.code.known[key] = self._as_index(var, value.text)
        found: Var = self.code.known[key]
        return found

    def _as_index(self, var: Var, text: str) -> Var:
        self.code.declare("index_t", name := self.code.temporary("at"), text)
        return self.code.alias(var, name)

    def value(self, node: Node, guard: Term = TRUE) -> Value:
        guard = guard if self._touches_memory.get(node, True) else TRUE
        known = self.code.known
        if (found := known.get((node, TRUE)) or known.get((node, guard))) is None:
            found = self._computed(node, guard)
            is_shared = len(self._users[node]) > 1
            found = known[node, guard] = self.code.named_value(found, self._prefix(node)) if is_shared else found
        return found

    def _prefix(self, node: Node) -> str:
        loads = (inner for inner in walk(node) if isinstance(inner, Load)) if is_move(node) else iter(())
        return next((f"{self.code.names.tensors[load.buffer.slot]}_v" for load in loads), "v")

    def _computed(self, node: Node, guard: Term) -> Value:
        code = self.code
        if isinstance(node, Literal):
            return code.constant(node)
        if isinstance(node, Parameter):
            given = code.names.scalars[node.number]
            return given if given.dtype == node.dtype else _reinterpreted(given, node.dtype)
        if isinstance(node, Operation):
            return code.applied(node.op, node.dtype, [self._operand(arg, guard) for arg in node.args])
        if isinstance(node, Reduce):
            return self._reduced(node, guard)
        if isinstance(node, Let):
            inside = Substitute({node.var: self.bound(node.var, node.value, guard)})
            return self.value(self.noted(inside.node(node.body)), guard)
        if isinstance(node, Branch) and not self.varies(arith.variables(node.condition)):
            then, otherwise = (partial(self.value, arm, guard) for arm in node.children)
            return code.chosen(node.condition, then, otherwise, self._prefix(node))
        if (
            isinstance(node, Branch)
            and is_move(node)
            and not node.otherwise.children
            and (shared := self._shared_part(node.condition)) != TRUE
        ):
            rest = arith.all_of(
                *(part for part in arith.conjuncts(node.condition) if part not in arith.conjuncts(shared))
            )
            return self.value(self.noted(branch(shared, branch(rest, *node.children), node.otherwise)), guard)
        if guard == TRUE and not self.varies(node.free):
            return self._scalar(node)
        if guard == TRUE and isinstance(node, Load) and (step := self.step(node.address)) is not None:
            usual = None if node.buffer.slot in self._written else arith.constant(code.storage.typical(step))
            return self.loaded(node, _LOADS.get(usual or 1, "LOAD"))
        if is_move(node):
            return self._fetched(branch(guard, node, zero(node.dtype)))
        assert isinstance(node, Branch)
        return self._blended(node, guard)

    def _shared_part(self, condition: Term) -> Term:
        return arith.all_of(*(part for part in arith.conjuncts(condition) if not self.varies(arith.variables(part))))

    def _operand(self, node: Node, guard: Term) -> Value:
        value = self.value(node, guard)
        if isinstance(node, Operation | Parameter):
            return self.code.shortened(value)
        return self.code.named_value(value, self._prefix(node))

    def _scalar(self, node: Node) -> Value:
        if isinstance(node, Load):
            return Value(self.code.element(node.buffer, node.address), node.dtype)
        assert isinstance(node, Position)
        return Value(f"({type_of(node.dtype)})({self.code.index(node.term)} + UNSEEN_ZERO)", node.dtype)

    def loaded(self, node: Load, macro: str) -> Value:
        """A load whose lanes are evenly spaced."""
        assert self.lanes is not None
        start, step = (
            self.code.element(node.buffer, node.address),
            self.code.offset(node.buffer, self.step(node.address)),
        )
        return Value(f"{macro}({type_of(node.dtype)}, &{start}, {step}, {self.lanes.count})", node.dtype, True)

    def _fetched(self, node: Node) -> Value:
        """Loads and constants, chosen by position: in whole vectors inside a row, and lane by lane at its ends."""
        assert self.lanes is not None
        code, axis, count = self.code, self.lanes.axis, self.lanes.count
        inside, test = interior(node, axis, code.alias(axis, f"({code.index(axis)} + {count} - 1)"))
        if test == FALSE or not arith.variables(test).isdisjoint(self._gathered) or not self._is_straight(inside):
            return self._lane_by_lane(node)
        arms = partial(self.value, self.noted(inside)), partial(self._lane_by_lane, node)
        return arms[0]() if test == TRUE else code.chosen(test, *arms, self._prefix(node))

    def _is_straight(self, node: Node) -> bool:
        return all(
            self.step(term) is not None if isinstance(inner, Load) else not self.varies(arith.variables(term))
            for inner in walk(node)
            for term in inner.terms
        )

    def _lane_by_lane(self, node: Node) -> Value:
        lanes = self.code.mutable("lanes", broadcast(self.code.constant(Literal(node.dtype, 0))))
        with self.each_lane(node.free) as in_lane:
            self.code.line(f"{lane_of(lanes)} = {self.value(self.noted(in_lane.node(node))).text};")
        return lanes

    def _blended(self, node: Branch, guard: Term) -> Value:
        """Both arms are computed, each touching memory only in its own lanes."""
        signed = dtypes.signed(node.dtype.itemsize)
        mask = self._operand(self.noted(branch(node.condition, literal(-1, signed), zero(signed))), TRUE)
        tests = node.condition, arith.negate(node.condition)
        arms = [self._operand(arm, arith.all_of(guard, test)) for arm, test in zip(node.children, tests)]
        return self.code.applied("<CHOOSE>({0}, {1}, {2})", node.dtype, [mask, *arms])

    def _reduced(self, node: Reduce, guard: Term) -> Value:
        code, is_vector = self.code, guard != TRUE or self.varies(node.free)
        if is_short(node) and node.op in ("add", "mul") and dtypes.is_float(node.dtype):
            return self._reduced_pairwise(node, guard, is_vector)
        along = None if is_vector else vector_axis(node, code.storage)
        total = Total(code, node.op, node.dtype, is_vector or along is not None)
        with code.plain_loops(sorted(node.axes, key=lambda axis: axis == along), along):
            total.add(self.value(node.body, guard) if along is None else self._vector_of_terms(node, along))
        return total.result() if along is None else total.across_lanes()

    def _vector_of_terms(self, node: Reduce, along: Var) -> Value:
        """A vector's worth of a reduction. Lanes past the end of the axis hold the identity."""
        code = self.code
        lanes = count_lanes(code, along)
        with self.along(lanes):
            terms = code.named_value(broadcast(self.value(node.body)), "terms")
        nothing = code.constant(identity(node.op, node.dtype))
        mask = f"FIRST_LANES({type_of(node.dtype)}, {lanes.count})"
        return Value(f"CHOOSE({mask}, {terms.text}, {broadcast(nothing).text})", node.dtype, True)

    def _reduced_pairwise(self, node: Reduce, guard: Term, is_vector: bool) -> Value:
        """A short reduction of floats, in the order that a kernel for one shape has, and so with its bits.

        As there, a sum is never -0.
        """
        code, dtype, extents = self.code, node.dtype, [axis.extent for axis in node.axes]
        terms, count = code.temporary("terms"), int(arith.product(extents))
        code.line(f"{type_of(dtype, is_vector)} {terms}[{count}];")
        with code.plain_loops(node.axes, prefix="UNROLLED "):
            place = arith.dot(node.axes, [arith.product(extents[n + 1 :]) for n in range(len(extents))])
            term = broadcast(self.value(node.body, guard), is_vector)
            code.line(f"{terms}[{code.index(place)}] = {term.text};")
        held = [Value(f"{terms}[{n}]", dtype, is_vector, is_cheap=True) for n in range(count)]
        rows = [by_halves(code, node.op, held[n : n + extents[-1]]) for n in range(0, count, extents[-1])]
        total = by_halves(code, node.op, rows)
        return by_halves(code, "add", [total, code.constant(Literal(dtype, 0))]) if node.op == "add" else total


def count_lanes(code: Text, axis: Var) -> Lanes:
    """The lanes of a vector that starts at the value of an axis, and stops at its end."""
    count = code.index_name(axis.name, "lanes")
    code.declare("int", count, f"MIN({code.index(axis.length)} - {code.index(axis)}, VEC_SIZE)")
    return Lanes(axis, count)


def _reinterpreted(value: Value, dtype: DType) -> Value:
    return Value(f"AS_SCALAR({type_of(dtype)}, {value.text})", dtype, is_cheap=True)
