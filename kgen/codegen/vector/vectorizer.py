"""The vectorizer: writes the code of one register tile, or block.

A value is expanded to its lanes, over just the lane axes that it depends on. Lanes whose addresses differ by a constant
share wide loads and stores, and a condition that is constant at a lane only selects which lane is meant. This one
mechanism gives streams, broadcasts, reversals, interleaves and transposes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from kgen import arith
from kgen.arith import FALSE, TRUE, Term, Var
from kgen.codegen.c.spelling import Expression, literal_text
from kgen.codegen.numerics.primitives import binary_template
from kgen.codegen.vector.atomics import write_atomic
from kgen.codegen.vector.lane_indices import LaneIndices, is_vectorizable
from kgen.codegen.vector.lanes import UNUSED, Lane, fitted, lanes_of
from kgen.codegen.vector.loads_stores import MemoryWriter, ReadableRange
from kgen.codegen.vector.masks import mask
from kgen.codegen.vector.window_gather import Tap, gathered, window_lanes
from kgen.dtypes import FLOAT32, INT32, DType
from kgen.lowering import nodes
from kgen.lowering.nests import Store, Substitute
from kgen.lowering.nodes import Branch, Let, Literal, Load, Node, Operation, Parameter, Position, Reduce
from kgen.targets.quirks import Quirk

if TYPE_CHECKING:
    from kgen.codegen.vector.reducer import Reducer

Point = tuple[int, ...]
_SHORT = 48
# A term that takes index arithmetic of its own in so many lanes is computed in vectors.
_IRREGULAR = 8
#: Of the lane axes that are a reduction's unrolled taps. They lie outside all others.
TAP_RANK = -2


@dataclass(frozen=True)
class Lanes:
    """A value at each point of some lane axes. A point that is never needed may be missing."""

    axes: tuple[Var, ...]
    at: Mapping[Point, Lane]

    def broadcast(self, axes: Sequence[Var], points: Iterable[Point], missing: Lane) -> list[Lane]:
        """The value at points of `axes`, which include its own."""
        places = [axes.index(axis) for axis in self.axes]
        return [self.at.get(tuple([point[place] for place in places]), missing) for point in points]


class Vectorizer:
    """The vectorizer: it writes values and stores for all the lanes of a block."""

    def __init__(self, memory: MemoryWriter, scalars: Mapping[int, str], reduce: Reducer) -> None:
        self.memory, self.registers, self.code = memory, memory.registers, memory.code
        self._scalars, self.reduce = scalars, reduce
        self._rank: dict[Var, tuple[int, int]] = {}
        #: Integers from data: the lane axes that each depends on, and its term at each point.
        self._bound: dict[Var, tuple[tuple[Var, ...], dict[Point, Term]]] = {}
        #: The lanes of those that are 32 bits wide, and the variables that each depends on.
        self._tables: dict[Var, tuple[Lanes, frozenset[Var]]] = {}
        #: Loads that may take in so many elements after the last that is wanted.
        self.slack: dict[Node, int] = {}
        self._unsafe: dict[Node, bool] = {}
        self._numbers = itertools.count()

    def lane_axis(self, count: int, rank: int) -> Term:
        """A new lane axis. The lanes of a vector run along the axes of highest rank."""
        if count == 1:
            return arith.lift(0)
        axis = arith.counter(f"lane#{next(self._numbers)}", count)
        self._rank[axis] = rank, len(self._rank)
        return axis

    def axes_of(self, *free: Iterable[Var]) -> tuple[Var, ...]:
        found = {a for group in free for var in group for a in (self._bound[var][0] if var in self._bound else (var,))}
        return tuple(sorted(found & self._rank.keys(), key=self._rank.__getitem__))

    @staticmethod
    def points(axes: Sequence[Var]) -> list[Point]:
        return list(itertools.product(*(range(axis.extent) for axis in axes)))

    def term_at(self, term: Term, axes: Sequence[Var], points: Sequence[Point]) -> list[Term]:
        """A term at each point, computed once for each point of its own lane axes."""
        if isinstance(term, arith.AllOf | arith.AnyOf) and term.args:
            joined = arith.all_of if isinstance(term, arith.AllOf) else arith.any_of
            rows = list(zip(*(self.term_at(part, axes, points) for part in term.args)))
            values = {row: joined(*row) for row in dict.fromkeys(rows)}
            return [values[row] for row in rows]
        variables = arith.variables(term)
        own = self.axes_of(variables)
        places = [axes.index(axis) for axis in own]
        keys = [tuple([point[place] for place in places]) for point in points]
        known = self.code.known.setdefault(("at", term), {})
        for key in keys:
            if key not in known:
                at: dict[Var, Term] = dict(zip(own, key))
                for var in variables & self._bound.keys():
                    data_axes, terms = self._bound[var]
                    at[var] = terms.get(tuple(at[axis] for axis in data_axes), var.first)
                known[key] = arith.substitute(term, at)
        return [known[key] for key in keys]

    def addresses(self, term: Term, axes: Sequence[Var], points: Sequence[Point]) -> list[tuple[Term, int]]:
        """A term at each point, as a base with no constant part, and an offset."""
        parts, offset = arith.split(term)
        steps = [parts.get(axis, 0) for axis in axes]
        offsets = [offset + sum([step * lane for step, lane in zip(steps, point)]) for point in points]
        varying = {atom: n for atom, n in parts.items() if atom not in self._rank and self._varies(atom)}
        uniform = [(atom, n) for atom, n in parts.items() if atom not in self._rank and atom not in varying]
        rows = list(zip(*(self.term_at(atom, axes, points) for atom in varying))) or [()] * len(points)
        bases = {}
        for row in dict.fromkeys(rows):
            whole = arith.recombine(arith.join([*uniform, *zip(row, varying.values())]))
            shift = arith.split(whole)[1]
            bases[row] = whole - shift, shift
        return [(bases[row][0], bases[row][1] + own) for row, own in zip(rows, offsets)]

    def _varies(self, term: Term) -> bool:
        return any(var in self._rank or var in self._bound for var in arith.variables(term))

    def live(self, guard: Term, axes: Sequence[Var]) -> tuple[list[Point], list[Term]]:
        """The points at which a guard may hold, and what is left of it at each."""
        points = self.points(axes)
        kept = [(point, test) for point, test in zip(points, self.term_at(guard, axes, points)) if test != FALSE]
        return [point for point, _ in kept], [test for _, test in kept]

    def _needs_guard(self, node: Node) -> bool:
        if node not in self._unsafe:
            unsafe = any(map(self._needs_guard, node.children))
            if isinstance(node, Load):
                unsafe = not node.buffer.holds(node.address) or node.buffer.slot in self.memory.style.written
            self._unsafe[node] = unsafe
        return self._unsafe[node]

    def needed_guard(self, node: Node, guard: Term) -> Term:
        """The guard, unless the node is safe to compute anywhere."""
        return TRUE if (node, TRUE) in self.code.known or not self._needs_guard(node) else guard

    def value(self, node: Node, guard: Term) -> Lanes:
        """The node wherever the guard holds."""
        known, guard = self.code.known, self.needed_guard(node, guard)
        if (node, guard) not in known:
            known[node, guard] = self._value(node, guard)
        return known[node, guard]

    def at(self, node: Node, guard: Term, axes: Sequence[Var], points: Sequence[Point]) -> list[Lane]:
        if not points:
            return []
        return self.value(node, guard).broadcast(axes, points, Lane(literal_text(Literal(node.dtype, 0))))

    def _value(self, node: Node, guard: Term) -> Lanes:
        if isinstance(node, Literal | Parameter):
            return Lanes(
                (), {(): Lane(literal_text(node) if isinstance(node, Literal) else self._scalars[node.number])}
            )
        if isinstance(node, Reduce):
            return self.reduce(self, node, guard)
        if isinstance(node, Let):
            return self.value(Substitute(self.bind([(node.var, node.value)], guard)).node(node.body), guard)
        axes = self.axes_of(node.free, arith.variables(guard))
        points, tests = self.live(guard, axes)
        if not points:
            lanes = []
        elif isinstance(node, Load):
            lanes = self._load(node, axes, points, tests)
        elif isinstance(node, Position):
            lanes = self._position(node, axes, points)
        elif isinstance(node, Branch):
            lanes = self._branch(node, guard, axes, points)
        else:
            assert isinstance(node, Operation)
            lanes = self._operation(node, guard, axes, points)
        return Lanes(axes, dict(zip(points, lanes)))

    def _vectors(self, axes: Sequence[Var], points: Sequence[Point], *kinds: DType) -> list[Sequence[Point]]:
        """The points that share each vector. Closing a few gaps would cost a SIMD unit more than it saves."""
        if self.registers.is_simd:
            row, live = math.prod(axis.extent for axis in axes if self._rank[axis][0] > TAP_RANK), set(points)
            if axes and axes[-1].extent * FLOAT32.itemsize == self.registers.register_bytes:
                row = axes[-1].extent  # It fills a register of floats, and can be turned into one as it is.
            every = self.registers.chunks(self.points(axes), kinds, row)
            spaced = [chunk for chunk in every if not live.isdisjoint(chunk)]
            if 2 * sum(map(len, spaced)) <= 3 * len(points):
                return spaced
        return self.registers.chunks(points, kinds)

    def _operation(self, node: Operation, guard: Term, axes: Sequence[Var], points: Sequence[Point]) -> list[Lane]:
        vectors = self._vectors(axes, points, node.dtype, *(arg.dtype for arg in node.args))
        places = [point for vector in vectors for point in vector]
        found = [dict(zip(points, self.at(arg, guard, axes, points))) for arg in node.args]
        args = [([lanes.get(point, UNUSED) for point in places], arg.dtype) for lanes, arg in zip(found, node.args)]
        result = dict(zip(places, self.registers.apply(node.op, node.dtype, args, list(map(len, vectors)))))
        return [result[point] for point in points]

    def bind(self, lets: Sequence[tuple[Var, Node]], guard: Term) -> dict[Var, Term]:
        """Computes integers from data, and gives a term for each, to be put in place of its variable."""
        renamed: dict[Var, Term] = {}
        for var, value in lets:
            lanes = self.value(value, guard)
            terms = {}
            for lane in dict.fromkeys(lanes.at.values()):
                (text,) = self.registers.vectors([[lane]], value.dtype)
                terms[lane] = self.code.define(self.code.temporary("at"), text, var.first, var.last)
            if terms and not lanes.axes:
                renamed[var] = terms[lanes.at[()]]
                continue
            renamed[var] = fresh = arith.ranging(f"data#{next(self._numbers)}", var.first, var.last)
            self._bound[fresh] = lanes.axes, {point: terms[lane] for point, lane in lanes.at.items()}
            if value.dtype == INT32:
                self._tables[fresh] = lanes, value.free
        return renamed

    def looked_up(self, table: str, first: Term, lane: Var, low: Term, high: Term) -> Term:
        """A variable for the entry of a table at `first + lane`. Read where it is used, it needs no register."""

        def entry(place: Term) -> Expression:
            index = self.code.expression(place)
            return Expression(f"{table}[{index.text}]", has_sum=index.has_sum)

        if lane not in self._rank:
            return self.code.variable(entry(first + lane), low, high)
        return self.listed([entry(first + n) for n in range(lane.extent)], lane, low, high)

    def listed(self, entries: Sequence[Expression], lane: Var, low: Term, high: Term) -> Term:
        """A variable that is one of the C expressions at each lane. Accesses at two of them are never merged."""
        terms = {entry: self.code.variable(entry, low, high) for entry in dict.fromkeys(entries)}
        self.memory.looked_up.update(terms.values())
        var = arith.ranging(f"data#{next(self._numbers)}", low, high)
        self._bound[var] = (lane,), {(place,): terms[entry] for place, entry in enumerate(entries)}
        return var

    def _load(self, node: Load, axes: Sequence[Var], points: Sequence[Point], tests: Sequence[Term]) -> list[Lane]:
        if set(tests) == {TRUE} and (permuted := self._from_windows(node, axes, points)):
            return permuted
        places = self.addresses(node.address, axes, points)
        taps = self._taps(node.address, axes)
        keys = [(base, test, *(point[n] for n in taps)) for (base, _), test, point in zip(places, tests, points)]
        groups: dict[tuple[Term, ...], set[int]] = {}
        for key, (_, offset) in zip(keys, places):
            groups.setdefault(key, set()).add(offset)
        # The taps of one row may all read as far as any of them does.
        reach: dict[tuple[Term, ...], set[int]] = {}
        for key, offsets in groups.items():
            reach.setdefault(key[:2], set()).update(offsets)
        slack = self.slack.get(node, 0)
        windows = {
            key: ReadableRange(node.buffer, key[0], key[1], min(at), max(at) + slack) for key, at in reach.items()
        }
        loaded = {key: self.memory.load(windows[key[:2]], sorted(offsets)) for key, offsets in groups.items()}
        return [loaded[key][offset] for key, (_, offset) in zip(keys, places)]

    def _irregular(self, term: Term) -> Term:
        """The part of a term that a division or a table makes differ among many lanes, if vectors can compute it."""

        def is_irregular(node: Term) -> bool:
            if node not in self._tables and not isinstance(node, arith.FloorDiv | arith.Mod):
                return False
            points = self.points(axes := self.axes_of(arith.variables(node)))
            return len(points) >= _IRREGULAR and len({at for at, _ in self.addresses(node, axes, points)}) >= _IRREGULAR

        parts = arith.split(term)[0].items() if self.registers.is_simd else ()
        found = arith.join(part for part in parts if any(map(is_irregular, arith.subterms(part[0]))))
        has_lanes = found != 0 and arith.variables(found) & self._bound.keys() <= self._tables.keys()
        return found if has_lanes and is_vectorizable(found, self._varies) else arith.lift(0)

    def _in_vectors(self, term: Term) -> Lanes:
        """A term as 32-bit lanes."""
        points = self.points(axes := self.axes_of(arith.variables(term)))
        leaves = {axis: [Lane(str(point[place])) for point in points] for place, axis in enumerate(axes)}
        for var in arith.variables(term) & self._tables.keys():
            leaves[var] = self._tables[var][0].broadcast(axes, points, Lane("0"))
        return Lanes(axes, dict(zip(points, LaneIndices(self.registers, leaves, len(points)).lanes(term))))

    def _from_windows(self, node: Load, axes: Sequence[Var], points: Sequence[Point]) -> list[Lane]:
        """A load by `window_gather`, or nothing. A position from data qualifies if it is the only one, and shared."""
        width = window_lanes(self.memory, node.buffer)
        if not width or (moving := self._irregular(node.address)) == 0:
            return []
        rest = arith.variables(node.address - moving) - self._rank.keys()
        tables = [self._tables[var][1] for var in arith.variables(moving) & self._tables.keys()]
        if len(tables) > 1 or any(all(map(arith.is_uniform, rest - its_own)) for its_own in tables):
            return []
        places = self.addresses(node.address - moving, axes, points)
        rows = [list(row) for _, row in itertools.groupby(range(len(points)), lambda n: places[n][0])]
        if min(map(len, rows)) < _IRREGULAR:
            return []
        positions, lanes = self._in_vectors(moving).broadcast(axes, points, UNUSED), []
        for vector in (row[start : start + width] for row in rows for start in range(0, len(row), width)):
            taps = [Tap(positions[n], places[n][1]) for n in vector]
            lanes += gathered(self.memory, node.buffer, places[vector[0]][0], moving, taps)
        return lanes

    def _taps(self, address: Term, axes: Sequence[Var]) -> list[int]:
        """The places of axes that slide a window along a vector. A CPU loads it again faster than it shifts it."""
        along = [n for n, axis in enumerate(axes) if abs(arith.coefficient(address, axis)) == 1]
        along.sort(key=lambda n: axes[n].extent)
        return along[:-1] if along and axes[along[-1]].extent >= 4 and not self.memory.style.aligned else []

    def _position(self, node: Position, axes: Sequence[Var], points: Sequence[Point]) -> list[Lane]:
        if node.dtype == INT32 and (moving := self._irregular(node.term)) != 0:
            rest = self.at(nodes.position(node.term - moving, INT32), TRUE, axes, points)
            addends = self._in_vectors(moving).broadcast(axes, points, UNUSED), rest
            return self.registers.apply("{0} + {1}", INT32, [(lanes, INT32) for lanes in addends])
        places = self.addresses(node.term, axes, points)
        offsets = [Lane(literal_text(nodes.literal(offset, node.dtype))) for _, offset in places]
        if all(base == 0 for base, _ in places):
            return offsets
        unseen = f" + {self.code.macro('UNSEEN_ZERO')}" if Quirk.SWAPPED_DIFFERENCE in self.code.quirks else ""
        texts = [self.code.index(base) + unseen for base, _ in places]
        bases = [Lane(self.registers.declare(node.dtype, 1, text)) for text in texts]
        if not any(offset for _, offset in places):
            return bases
        return self.registers.apply(
            binary_template("add", node.dtype), node.dtype, [(bases, node.dtype), (offsets, node.dtype)]
        )

    def _branch(self, node: Branch, guard: Term, axes: Sequence[Var], points: Sequence[Point]) -> list[Lane]:
        # On a GPU, a guarded load can be issued early, where one behind a branch has to wait its turn.
        predicated = self.memory.style.aligned and isinstance(node.otherwise, Literal)
        if not self._varies(node.condition) and not (predicated and _is_short(node.then)):
            return self._uniform_branch(node, guard, axes, points)
        is_guarded = isinstance(node.then, Load) and self._needs_guard(node.then)
        if is_guarded and node.otherwise is Literal(node.dtype, 0) and (node.then, TRUE) not in self.code.known:
            # Such a load is 0 already where its guard fails.
            return self.at(node.then, arith.all_of(guard, node.condition), axes, points)
        tests = self.term_at(node.condition, axes, points)
        arms = []
        for arm, condition, dead in (
            (node.then, node.condition, FALSE),
            (node.otherwise, arith.negate(node.condition), TRUE),
        ):
            wanted = [point for point, test in zip(points, tests) if test != dead]
            arms.append(dict(zip(wanted, self.at(arm, arith.all_of(guard, condition), axes, wanted))))
        chosen = {point: arms[test == FALSE][point] for point, test in zip(points, tests) if test in (TRUE, FALSE)}
        undecided = {point: test for point, test in zip(points, tests) if point not in chosen}
        for vector in self._vectors(axes, list(undecided), node.dtype):
            width = fitted(len(vector))
            a, b = self.registers.vectors([[arm.get(point, UNUSED) for point in vector] for arm in arms], node.dtype)
            choice = mask(self.registers, [undecided.get(point) for point in vector], node.dtype)
            name = self.registers.declare(node.dtype, width, f"{choice} ? {a} : {b}")
            chosen.update((point, lane) for point, lane in zip(vector, lanes_of(name, width)) if point in undecided)
        return [chosen[point] for point in points]

    def _uniform_branch(self, node: Branch, guard: Term, axes: Sequence[Var], points: Sequence[Point]) -> list[Lane]:
        """Writes a branch whose lanes all go the same way as a real `if`. A chain stays flat while its tests allow."""
        results = self.variables(node.dtype, len(points))
        with self.code.scope(f"if ({self.code.condition(node.condition)})"):
            self.assign(results, self.at(node.then, guard, axes, points), node.dtype)
        rest = node.otherwise
        while isinstance(rest, Branch) and _is_linear(rest.condition) and not self._varies(rest.condition):
            with self.code.otherwise(self.code.condition(rest.condition)):
                self.assign(results, self.at(rest.then, guard, axes, points), node.dtype)
            rest = rest.otherwise
        with self.code.otherwise():
            self.assign(results, self.at(rest, guard, axes, points), node.dtype)
        return results

    def variables(self, dtype: DType, count: int, start: str | None = None, prefix: str = "v") -> list[Lane]:
        """Lanes that can be assigned to."""
        lanes = []
        for used in map(len, self.registers.chunks(range(count), [dtype])):
            name, kind = self.code.temporary(prefix), self.code.type(dtype, fitted(used))
            self.code.line(f"{kind} {name}{'' if start is None else f' = ({kind})({start})'};")
            lanes += lanes_of(name, fitted(used), used)
        return lanes

    def assign(self, variables: Sequence[Lane], values: Sequence[Lane], dtype: DType) -> None:
        texts = self.registers.vectors(self.registers.chunks(values, [dtype]), dtype)
        for chunk, text in zip(self.registers.chunks(variables, [dtype]), texts):
            self.code.line(f"{chunk[0].text} = {text};")

    def store(self, store: Store, promised: int = 1) -> None:
        """Writes a store. `promised` is an alignment, in elements, that the first lane's address is known to have."""
        with ExitStack() as stack:
            store = self._tested(stack, store)
            while store.lets:  # Each may settle a part of the guard, and so spare loading the next.
                store = self._tested(stack, self._with_first_datum(store))
            guard = store.guard
            axes = self.axes_of(*map(arith.variables, (store.address, guard, *store.point)), store.value.free)
            points, tests = self.live(guard, axes)
            lanes = self.at(store.value, guard, axes, points)
            groups: dict[Term, dict[Term, dict[int, Lane]]] = {}
            for (base, offset), test, lane in zip(self.addresses(store.address, axes, points), tests, lanes):
                if store.is_atomic:
                    with self.code.when(test):
                        write_atomic(self.memory, store, base + offset, lane)
                else:
                    groups.setdefault(test, {}).setdefault(base, {})[offset] = lane
            for test, rows in groups.items():
                with self.code.when(test):
                    self.memory.store(store.buffer, rows, promised if guard == TRUE else 1)

    def hoisted(self, stack: ExitStack, store: Store, later: Collection[Var]) -> Store:
        """What is left of a store after its first datum, if that is safe to load before the `later` variables exist."""
        if not store.lets or not store.lets[0][1].free.isdisjoint(later) or self._needs_guard(store.lets[0][1]):
            return store
        return self._tested(stack, self._with_first_datum(store), later)

    def _tested(self, stack: ExitStack, store: Store, later: Collection[Var] = ()) -> Store:
        """Enters an `if` for the parts of the guard that are known and the same at every lane, and leaves the rest."""
        parts = arith.conjuncts(store.guard)
        rest = [part for part in parts if self._varies(part) or _awaits(part, store, later)]
        stack.enter_context(self.code.when(arith.all_of(*(part for part in parts if part not in rest))))
        return replace(store, guard=arith.all_of(*rest))

    def _with_first_datum(self, store: Store) -> Store:
        guard = arith.all_of(*(part for part in arith.conjuncts(store.guard) if not _awaits(part, store)))
        bound = Substitute(self.bind(store.lets[:1], guard))
        return replace(store, lets=store.lets[1:]).rebuilt(bound.node, bound.term)


def _awaits(condition: Term, store: Store, later: Collection[Var] = ()) -> bool:
    return not arith.variables(condition).isdisjoint([*later, *(var for var, _ in store.lets)])


def _is_short(node: Node) -> bool:
    """Whether computing a value where it is not needed costs less than branching round it."""
    return not any(isinstance(inner, Reduce) or count > _SHORT for count, inner in enumerate(nodes.walk(node)))


def _is_linear(condition: Term) -> bool:
    """Whether a condition prints with no temporaries before it."""
    leaves = (node for node in arith.subterms(condition) if isinstance(node, arith.NonNegative))
    return all(isinstance(atom, Var) for leaf in leaves for atom in arith.split(leaf.args[0])[0])
