"""Writes the kernels of one size-generic program for one choice of types."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from kgen import arith, dtypes
from kgen.arith import Term, Var
from kgen.bind.size import size_variable
from kgen.codegen.c.code import Code
from kgen.codegen.c.spelling import identifier
from kgen.codegen.numerics.operations import Operations
from kgen.codegen.render import environment
from kgen.dtypes import DType
from kgen.export.manifest import Abi
from kgen.export.portable import moves
from kgen.export.portable.row_interior import RowInterior, interior
from kgen.export.portable.schedule import UNROLLED, Schedule
from kgen.export.portable.sections import joined
from kgen.export.portable.staged_block import staging
from kgen.export.portable.staged_code import StagedCode
from kgen.export.portable.vector_code import KernelNames, Text, single_point, vector_block
from kgen.export.slots import ScalarSlots
from kgen.export.strided_storage import StridedStorage, longest
from kgen.lowering.nodes import Nest, Substitute, points
from kgen.options import VEC_SIZES

_ACL_AXES = "xyzw"
# A CPU that sums down columns takes so many of its widest vectors at once, to read several lines of each row.
_WIDE = 8
# In characters. Longer blocks take their lanes one by one anyway, and some compilers need minutes for them.
_LONGEST_BLOCK, _LONGEST_WIDE = 100_000, 12_000
# A CPU prefetches this many bytes ahead along a row, or this many rows ahead down a column.
_BYTES_AHEAD, _ROWS_AHEAD = 2048, 4


@dataclass(frozen=True)
class TensorNames:
    """The names in C of one tensor and of its axes."""

    name: str
    #: For each axis in NumPy's order, what its stride and step are called after.
    axes: list[str]


class Writer:
    """The writer of one program's portable kernels. `constants` is set for a program that only moves elements."""

    def __init__(
        self,
        storage: StridedStorage,
        sizes: Sequence[str],
        abi: Abi,
        constants: Sequence[int] | None,
        slots: ScalarSlots,
    ) -> None:
        self.storage, self.abi, self.is_move = storage, abi, constants is not None
        unique = Code(1, {}).unique
        self.tensors = []
        #: Whether any kernel transposes blocks, and the most axes of one that a CPU stages.
        self.transposes, self.staged_axes = False, 0
        variables: dict[Var, str] = {}
        for array in storage.arrays:
            rank = len(array.shape)
            axes = [_ACL_AXES[n] if n < len(_ACL_AXES) else str(n) for n in reversed(range(rank))]
            name = unique(identifier(array.buffer.name))
            self.tensors.append(TensorNames(name, axes if abi == "acl" else [str(n) for n in range(rank)]))
            unit = "pitch" if abi == "acl" else "stride"
            variables |= {s: f"{name}_{unit}_{axis}" for s, axis in zip(array.strides, self.tensors[-1].axes)}
        self.sizes = [f"{name}_size" for name in sizes]
        variables |= {size_variable(name): text for name, text in zip(sizes, self.sizes)}
        self.values = [unique(f"{identifier(slot.name)}_value") for slot in slots.all]
        own = {number: self.values[place] for number, place in slots.places.items()}
        variables |= {var: own[parameter.number] for var, parameter in storage.positions.items()}
        scalars = {n: f"BITS({name})" if self.is_move else name for n, name in own.items()}
        scalars |= {
            ~n: f"(ELEMENT){f'CONSTANT_{n}' if bits else 'ZERO_POINT'}" for n, bits in enumerate(constants or ())
        }
        pointers = {slot: f"{tensor.name}_data" for slot, tensor in enumerate(self.tensors)}
        self.names = KernelNames(variables, pointers, scalars, moves.MACROS if self.is_move else {})

    def extents(self, schedule: Schedule) -> list[Term]:
        depth = arith.lift(1)
        for axis in schedule.outer:
            depth = arith.multiply(depth, axis.length)
        return [*(arith.lift(1) if a is None else a.length for a in (schedule.x, schedule.y)), depth]

    def _named(self, nest: Nest) -> tuple[dict[Var, str], KernelNames]:
        code = Text(self.names)
        own = {axis: code.index_name(axis.name) for axis in nest.axes}
        return own, replace(self.names, variables=self.names.variables | own)

    def _zeros(self, schedule: Schedule) -> list[str]:
        """What makes the straight form of a nest right."""
        return [arith.written(arith.equal(zero, 0), self.names.variables.__getitem__) for zero in schedule.forms.zeros]

    def staged(self, schedule: Schedule, element: DType) -> str:
        """A CPU's own way through the kernel, if it has one. `element` is the type that a plain move has."""
        nest = schedule.forms.straight
        nest = moves.as_elements(nest, [], dtypes.unsigned(element.itemsize)) if self.is_move else nest
        if (plan := staging(nest, self.storage)) is None:
            return ""
        self.staged_axes = max(self.staged_axes, len(nest.axes))
        parts = StagedCode(plan, replace(self._named(nest)[1], types={})).parts()
        parts["conditions"] += self._zeros(schedule)
        out, source = (self.tensors[buffer.slot].name for buffer in (nest.stores[0].buffer, plan.source.buffer))
        text = environment().get_template("portable_staged.cl.j2").render(out=out, source=source, **parts)
        return f"{self._prologue(nest)}\n{text}" if len(text) <= _LONGEST_BLOCK else ""

    def body(self, schedule: Schedule, vec_sizes: Sequence[int]) -> tuple[str, str]:
        """A kernel's first lines, and its loops."""
        nest = schedule.nest
        own, names = self._named(nest)
        code = Text(names)
        for name, extent in zip(("width", "height", "depth"), self.extents(schedule)):
            code.line(f"const index_t {name} = {code.index(extent, bare=True)};")
        parts: dict[str, Any] = {"extents": code.take(), "places": _places(code, schedule, own)}
        inside = _interior(schedule)
        low, high = (code.index(end, bare=True) for end in (inside.low, inside.high))
        parts |= {
            "limits": code.take(),
            "low": low,
            "high": "width" if inside.high == self.extents(schedule)[0] else high,
        }
        operations = Operations().value
        fast, out = inside.nest.mapped(operations), self.tensors[nest.stores[0].buffer.slot].name
        self.transposes |= schedule.transposes
        blocks = {f"VEC_SIZE == {n}": vector_block(schedule, fast, names, n) for n in vec_sizes if n > 1}
        is_wide = schedule.walks_columns and not schedule.whole and not nest.in_place and max(VEC_SIZES) in vec_sizes
        is_wide = is_wide and schedule.x is not None and longest(schedule.x) > _WIDE * max(VEC_SIZES)
        wide = vector_block(schedule, fast, names, max(VEC_SIZES), _WIDE) if is_wide else ""
        wide = wide if len(wide) <= _LONGEST_WIDE else ""
        blocks = blocks if all(len(text) <= _LONGEST_BLOCK for text in blocks.values()) else {}
        point = single_point(schedule, nest.mapped(operations), names)
        template = environment().get_template(
            f"portable_{'transposes' if schedule.transposes else 'columns' if schedule.sweeps else 'rows'}.cl.j2"
        )
        text = template.render(
            x=own.get(schedule.x),  # type: ignore[arg-type]
            y=own.get(schedule.y),  # type: ignore[arg-type]
            transposes=schedule.transposes,
            step=_step(schedule),
            in_place=nest.in_place,
            strides=[f"{names.variables[stride]} == {value}" for stride, value in schedule.strides.items()]
            + self._zeros(schedule),
            out=out,
            whole=points((*schedule.whole, *schedule.inner)),
            inner=[(own[axis], axis.extent) for axis in schedule.inner],
            block=joined(blocks) if blocks else "",
            wide=wide if blocks else "",
            vectors=_WIDE,
            ahead=_ahead(schedule, fast, names),
            point=point,
            **parts,
        )
        return self._prologue(nest), text

    def _prologue(self, nest: Nest) -> str:
        """From the arguments to the pointers, strides and sizes that a nest uses."""
        written, lines = nest.stores[0].buffer.slot, []
        for slot in sorted({written, *(load.buffer.slot for load in nest.loads)}):
            tensor = self.tensors[slot]
            name, kind = tensor.name, f"{tensor.name}_type"
            start = f"{name}_ptr + {name}_offset"
            start = f"(global {kind} *)({start}_first_element_in_bytes)" if self.abi == "acl" else start
            qualifier = "" if slot == written else "const "
            lines.append(f"global {qualifier}{kind} *const {name}_data = {start};")
            for axis in tensor.axes if self.abi == "acl" else ():
                lines.append(f"const index_t {name}_pitch_{axis} = {name}_stride_{axis} / sizeof({kind});")
        lines += [f"const index_t {size} = {size}_argument;" for size in self.sizes]
        return "\n".join(lines)


def _interior(schedule: Schedule) -> RowInterior:
    nest, x = schedule.forms.straight, schedule.x
    nest = Nest(nest.axes, Substitute(dict(schedule.strides)).stores(nest.stores), nest.statements)
    if x is None or schedule.reduced is not None:
        return RowInterior(nest, arith.lift(0), x.length if x is not None else arith.lift(1))
    others = (*schedule.whole, *[schedule.y] * schedule.transposes, *(a for node in nest.reductions for a in node.axes))
    return interior(nest, x, [axis for axis in others if axis is not None])


def _ahead(schedule: Schedule, nest: Nest, names: KernelNames) -> str:
    """In bytes, from where the heaviest load is to where it will be."""
    load = max(nest.loads, key=lambda load: len(load.free), default=None)
    if load is None or schedule.x is None:
        return str(_BYTES_AHEAD)
    if schedule.walks_columns:
        down = [axis for node in nest.reductions for axis in node.axes if longest(axis) > UNROLLED]
        steps = arith.grouped(load.address, down)[0]
        step = next((steps[axis] for axis in reversed(down) if axis in steps), None)
        if step is not None and all(isinstance(atom, Var) for atom in arith.split(step)[0]):
            rows = arith.written(_ROWS_AHEAD * step, names.variables.__getitem__).replace("*", " * ")
            return f"({rows}) * (index_t)sizeof *{names.pointers[load.buffer.slot]}"
    return str(-_BYTES_AHEAD if arith.coefficient(load.address, schedule.x) < 0 else _BYTES_AHEAD)


def _step(schedule: Schedule) -> str:
    """The columns in a block."""
    if schedule.x is None or schedule.reduced is not None:
        return "1"
    return (
        "VEC_SIZE"
        if schedule.transposes or longest(schedule.x) >= max(VEC_SIZES)
        else f"MIN(VEC_SIZE, {schedule.x.extent})"
    )


def _places(code: Text, schedule: Schedule, names: dict[Var, str]) -> str:
    """The position on each outer axis of the plane with a given number."""
    number = "plane"
    for axis in reversed(schedule.outer):
        if axis == schedule.outer[0]:
            code.line(f"const index_t {names[axis]} = {number};")
        else:
            extent = code.index(axis.length)
            extent = f"({extent})" if " " in extent else extent
            code.line(f"const index_t {names[axis]} = {number} % {extent};")
            number += f" / {extent}"
    return code.take()
