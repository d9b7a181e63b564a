"""Writes the blocks of a size-generic kernel with the ordinary block emitter, at one vector size at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

from kgen import arith, dtypes
from kgen.arith import TRUE, Term, Var
from kgen.codegen.c.code import Code
from kgen.codegen.c.spelling import literal_text
from kgen.codegen.numerics.primitives import binary_template
from kgen.codegen.vector.covers import loose_cover
from kgen.codegen.vector.lanes import Lane, fitted, lanes_of
from kgen.codegen.vector.loads_stores import AccessStyle, MemoryWriter, ReadableRange
from kgen.codegen.vector.reducer import Reducer
from kgen.codegen.vector.registers import Registers
from kgen.codegen.vector.vectorizer import Lanes, Vectorizer
from kgen.dtypes import DType
from kgen.export.portable.schedule import Schedule, is_unrolled
from kgen.export.strided_storage import longest
from kgen.lowering.nodes import Buffer, Literal, Nest, Node, Operation, Parameter, Position, Reduce, Substitute
from kgen.lowering.translate import identity
from kgen.schedule import SQUARE_BYTES

_WIDEST = 16
#: A transposed block reads no more rows than this. With 16, the shuffles spill out of the registers.
TRANSPOSED_COLUMNS = 8


@dataclass
class KernelNames:
    """How a kernel spells its variables, pointers and scalar arguments, and the helper functions that it calls."""

    variables: dict[Var, str]
    pointers: dict[int, str]
    scalars: dict[int, str]
    #: The types that are spelled as macros.
    types: Mapping[DType, str]
    helpers: dict[tuple[object, ...], None] = field(default_factory=dict)


class Text(Code):
    """The `Code` of a portable kernel, in which the template has named the axes and types."""

    def __init__(self, names: KernelNames, vec_size: int = 1) -> None:
        super().__init__(vec_size, names.types)
        self.helpers = names.helpers
        for var, name in names.variables.items():
            self.adopt(var, name)
            self.unique(name)

    def type(self, dtype: DType, width: int, of_tensor: bool = False) -> str:
        return super().type(dtype, width, of_tensor=True)

    def function(self, name: str, width: int) -> str:
        """By its macro where it can be, so that vector sizes share their text."""
        return f"VEC({name})" if width == self.macro_width > 1 else super().function(name, width)

    def _atom(self, atom: Term) -> str:
        """Nothing bounds a dividend well enough to be raised above 0."""
        if arith.denominator(atom) and arith.bounds(atom.args[0])[0] < 0:
            name = "floor_div" if isinstance(atom, arith.FloorDiv) else "floor_mod"
            self.helpers["floor_division",] = None
            return f"{name}({self.index(atom.args[0])}, {self.index(atom.args[1])})"
        return super()._atom(atom)


class _Memory(MemoryWriter):
    """Every wide access goes through LOAD or STORE, which ask for no alignment."""

    def __init__(self, code: Code, nest: Nest, names: KernelNames) -> None:
        written = frozenset(store.buffer.slot for store in nest.stores)
        super().__init__(Registers(code, SQUARE_BYTES), AccessStyle(names.pointers, written, 128, _WIDEST, False))

    def _lanes(self, width: int) -> str:
        return "LANES" if width == self.code.vec_size else str(width)

    def load(self, window: ReadableRange, offsets: list[int]) -> dict[int, Lane]:
        buffer, base, guard = window.buffer, window.base, window.guard
        found: dict[int, Lane] = {}
        kind, exact = self.code.type(buffer.dtype, 1), buffer.slot in self.style.written
        for start, width, *_ in self._exact_cover(offsets, _WIDEST, None) if exact else loose_cover(offsets, _WIDEST):
            if width == 1:
                text = self._element(buffer, base + start)
            else:
                text = f"LOAD({kind}, {self._lanes(width)}, {self.pointer(buffer, base + start)})"
            if guard != TRUE:
                text = f"{self.code.condition(guard, nested=True)} ? {text} : ({self.code.vector(kind, width)})(0)"
            name = self.registers.declare(buffer.dtype, width, text)
            found = dict(enumerate(lanes_of(name, width), start)) | found
        return found

    def _wide_store(self, buffer: Buffer, pointer: str, lanes: Sequence[Lane], text: str, way: str) -> str:
        return f"STORE({self.code.type(buffer.dtype, 1)}, {self._lanes(len(lanes))}, {pointer}, {text});"


class _Reducer:
    """Loops to symbolic extents. `along` is an axis to take in vectors."""

    def __init__(self, along: Var | None) -> None:
        self.along = along

    def __call__(self, block: Vectorizer, node: Reduce, guard: Term) -> Lanes:
        if is_unrolled(node):
            return Reducer({axis: axis.extent for axis in node.axes}, node.axes)(block, node, guard)
        code, axes = block.code, block.axes_of(node.free, arith.variables(guard))
        live = block.live(guard, axes)[0]
        if not live:
            return Lanes(axes, {})
        along = self.along if self.along in node.axes and not axes else None
        width = code.vec_size if along else 1
        wide, total = _Total(block, node, width * bool(along)), _Total(block, node, len(live))
        with ExitStack() as stack:
            values = {
                axis: stack.enter_context(code.loop(code.index_name(axis.name), 0, axis.length))
                for axis in node.axes
                if axis != along
            }
            if along is not None:
                extent = along.length
                vectors = arith.floor_divide(extent, width)
                with code.loop(code.index_name(along.name, "block"), 0, vectors) as number:
                    lane = block.lane_axis(width, -1)
                    body = Substitute(values | {along: width * number + lane}).node(node.body)
                    wide.add(block.at(body, guard, (lane,), block.points((lane,))))
                values[along] = stack.enter_context(code.loop(code.index_name(along.name), width * vectors, extent))
            total.add(block.at(Substitute(values).node(node.body), guard, axes, live))
        lanes = total.result()
        if along is not None:
            rest = wide.result()
            while len(rest) > 1:
                rest = total.join(rest[: len(rest) // 2], rest[len(rest) // 2 :])
            lanes = total.join(lanes, rest)
        return Lanes(axes, dict(zip(live, lanes)))


class _Total:
    """The running value of a reduction. A sum of floats also keeps its rounding errors, to add them at the end."""

    def __init__(self, block: Vectorizer, node: Reduce, count: int) -> None:
        self.block, self.dtype, self.op = block, node.dtype, node.op
        self.lanes = block.variables(node.dtype, count, literal_text(identity(node.op, node.dtype)), "total")
        compensated = node.op == "add" and dtypes.is_float(node.dtype)
        self.errors = block.variables(node.dtype, count, "0", "error") if compensated else []

    def _apply(self, template: str, *args: Sequence[Lane]) -> list[Lane]:
        return self.block.registers.apply(template, self.dtype, [(lanes, self.dtype) for lanes in args])

    def join(self, a: Sequence[Lane], b: Sequence[Lane]) -> list[Lane]:
        return self._apply(binary_template(self.op, self.dtype), a, b)

    def add(self, values: Sequence[Lane]) -> None:
        with self.block.code.scope():  # What is computed from the running value must not be used again.
            new = self.join(self.lanes, values)
            if self.errors:
                share = self._apply("{0} - {1}", new, self.lanes)
                lost = self._apply("({0} - ({1} - {2})) + ({3} - {2})", self.lanes, new, share, values)
                self.block.assign(self.errors, self.join(self.errors, lost), self.dtype)
            self.block.assign(self.lanes, new, self.dtype)

    def result(self) -> list[Lane]:
        return self._apply("isfinite({1}) ? {0} + {1} : {0}", self.lanes, self.errors) if self.errors else self.lanes


def vector_block(schedule: Schedule, nest: Nest, names: KernelNames, vec_size: int, vectors: int = 1) -> str:
    """So many vectors from the current value of each axis. `nest` is the interior, with operations in C."""
    code = Text(names, fitted(vec_size))
    memory = _Memory(code, nest, names)
    block = Vectorizer(memory, names.scalars, _Reducer(schedule.reduced))
    values: dict[Var, Term] = {}
    for rank, axis in enumerate(schedule.whole):
        values[axis] = block.lane_axis(axis.extent, rank)
    if schedule.transposes and schedule.y is not None:
        values[schedule.y] = schedule.y + block.lane_axis(vec_size, -1)
    if schedule.x is not None and schedule.reduced is None:
        columns = min(vec_size * vectors, TRANSPOSED_COLUMNS if schedule.transposes else longest(schedule.x))
        values[schedule.x] = schedule.x + block.lane_axis(columns, len(schedule.whole))
    stores = Substitute(values).stores(nest.stores)
    with ExitStack() as stack:
        if schedule.sweeps and schedule.y is not None:
            _hoist(block, Nest((), stores), {schedule.y, *(axis for node in nest.nodes for axis in node.binds)})
            y = names.variables[schedule.y]
            stack.enter_context(code.scope(f"for (index_t {y} = top; {y} < bottom; ++{y})"))
        for store in stores:
            block.store(store)
    return code.take()


def _hoist(block: Vectorizer, nest: Nest, moving: set[Var]) -> None:
    """Computes the lanes' divisions, clamps and values that depend on no data, and on none of the `moving` axes."""
    plain: set[Node] = set()
    for node in nest.nodes:
        if isinstance(node, Literal | Parameter | Position | Operation) and plain.issuperset(node.children):
            plain.add(node)
            if node.free.isdisjoint(moving):
                block.value(node, TRUE)
    for atom in dict.fromkeys(atom for load in nest.loads for atom in arith.split(load.address)[0]):
        axes = block.axes_of(arith.variables(atom))
        if axes and arith.variables(atom).isdisjoint(moving):
            for term in block.term_at(atom, axes, block.points(axes)):
                block.code.index(term)


def single_point(schedule: Schedule, nest: Nest, names: KernelNames) -> str:
    """One point of the long axes, at any strides."""
    code = Text(names)
    block = Vectorizer(_Memory(code, nest, names), names.scalars, _Reducer(None))
    with ExitStack() as stack:
        for axis in schedule.whole:
            stack.enter_context(code.loop(names.variables[axis], 0, axis.extent))
        for store in nest.stores:
            block.store(store)
    return code.take()
