"""Writes the kernels of one size-generic program for one choice of types: their signatures and their loops."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kgen import arith, dtypes
from kgen.arith import Term, Var
from kgen.bind.size import size_variable
from kgen.codegen.c.code import Code
from kgen.codegen.c.spelling import identifier
from kgen.export.manifest import Manifest
from kgen.export.portable.blocks import unrolled, write_block, write_transposed
from kgen.export.portable.numerics import PortableOperations, with_casts_outside
from kgen.export.portable.schedule import Schedule
from kgen.export.portable.text import KernelNames, Text, Value, type_of
from kgen.export.portable.values import Lanes, Values, count_lanes
from kgen.export.slots import ScalarSlots
from kgen.export.strided_storage import StridedStorage
from kgen.lowering.nests import Nest, Store, Substitute

_ACL_AXES = "xyzw"
# No macro of OpenCL C or of the support file has such a name.
_SAFE_SIZE = re.compile(r"(?!IS|AS)[A-Z][A-Z0-9]?|[a-z][a-z0-9]*_[0-9]")


class Writer:
    """The writer of one program's portable kernels."""

    def __init__(
        self, manifest: Manifest, storage: StridedStorage, schedules: Sequence[Schedule], slots: ScalarSlots
    ) -> None:
        self.manifest, self.storage, self.schedules = manifest, storage, schedules
        nests = [schedule.nest for schedule in schedules]
        held = {load.buffer.slot: load.buffer.dtype for nest in nests for load in nest.loads}
        held |= {store.buffer.slot: store.buffer.dtype for nest in nests for store in nest.stores}
        #: The type in which the kernels see each tensor. One that they never touch needs no extension.
        self.types = [held.get(a.buffer.slot, dtypes.unsigned(a.buffer.dtype.itemsize)) for a in storage.arrays]
        self.has_doubles = dtypes.FLOAT64 in (*slots.types, *(node.dtype for nest in nests for node in nest.nodes))
        unique = Code(1, {}).unique
        self.tensors = [unique(identifier(tensor.name)) for tensor in manifest.tensors]
        self.values = [unique(f"{identifier(slot.name)}_value") for slot in slots.all]
        self._value_types = slots.types
        #: All the index arithmetic that has been written, but for the products with strides.
        self.terms: dict[Term, None] = {}
        scalars = {n: Value(self.values[at], slots.types[at], is_cheap=True) for n, at in slots.places.items()}
        variables = {
            stride: f"{name}_pitch_{axis}"
            for name, array in zip(self.tensors, storage.arrays)
            for stride, axis in zip(array.strides, self._axes(len(array.strides)))
        }
        for size in manifest.sizes:
            variables[size_variable(size.name)] = size.name + "_extent" * (not _SAFE_SIZE.fullmatch(size.name))
        variables |= {var: f"(index_t){scalars[given.number].text}" for var, given in storage.positions.items()}
        self.names = KernelNames(variables, self.tensors, scalars, "ZERO_POINT" if manifest.pads else "0")

    def _axes(self, rank: int) -> list[str]:
        """For each axis in NumPy's order, what its stride and step are called after."""
        if self.manifest.abi == "native":
            return list(map(str, range(rank)))
        return [_ACL_AXES[n] if n < len(_ACL_AXES) else str(n) for n in reversed(range(rank))]

    def kernels(self) -> str:
        return "\n\n".join(self._kernel(entry.name, plan) for entry, plan in zip(self.manifest.kernels, self.schedules))

    def _kernel(self, name: str, schedule: Schedule) -> str:
        code = Text(self.names, self.storage)
        _loops(code, replace(schedule, nest=with_casts_outside(schedule.nest).mapped(PortableOperations().value)))
        self.terms |= code.terms
        used = frozenset().union(*map(arith.variables, (*code.terms, *schedule.nest.terms)))
        lines = [*self._prologue(schedule.nest, used), "", *code.take().split("\n")]
        parameters = ",\n    ".join(self._parameters())
        return (
            f"KERNEL void {name}(\n    {parameters})\n{{\n" + "".join(f"    {x}".rstrip() + "\n" for x in lines) + "}"
        )

    def _parameters(self) -> list[str]:
        """The signature, in lines."""
        lines = []
        for name, tensor, dtype in zip(self.tensors, self.manifest.tensors, self.types):
            axes = self._axes(len(tensor.shape))
            if self.manifest.abi == "acl":
                lines.append(f"global uchar *{name}_ptr")
                lines += [f"uint {name}_stride_{axis}, uint {name}_step_{axis}" for axis in reversed(axes)]
                lines.append(f"uint {name}_offset_first_element_in_bytes")
            else:
                pointer = f"global {'const ' * (tensor.role in ('input', 'constant'))}{type_of(dtype)} *{name}_ptr"
                lines.append(f"{pointer}, ulong {name}_offset")
                lines.append(", ".join(f"long {name}_stride_{axis}" for axis in axes))
        lines.append(", ".join(f"int {size.name}_size" for size in self.manifest.sizes))
        lines += [f"{type_of(dtype)} {name}" for name, dtype in zip(self.values, self._value_types)]
        return list(filter(None, lines))

    def _prologue(self, nest: Nest, used: frozenset[Var]) -> list[str]:
        """From the arguments to the pointers, the strides in elements and the sizes that a nest uses."""
        written, lines = {store.buffer.slot for store in nest.stores}, []
        is_acl, names = self.manifest.abi == "acl", self.names.variables
        for slot in sorted(written.union(load.buffer.slot for load in nest.loads)):
            name, kind, strides = self.tensors[slot], type_of(self.types[slot]), self.storage.arrays[slot].strides
            pointer, start = f"global {'const ' * (slot not in written)}{kind} *", f"{name}_ptr + {name}_offset"
            start = f"({pointer})({start}_first_element_in_bytes)" if is_acl else start
            lines.append(f"{pointer}const {name}_data = {start};")
            unit = f" / sizeof({kind})" if is_acl else ""
            given = {
                names[s]: f"{name}_stride_{a}{unit}" for s, a in zip(strides, self._axes(len(strides))) if s in used
            }
            lines += _constants(given, 1 if is_acl else 4)
        sizes = {size_variable(size.name): f"{size.name}_size" for size in self.manifest.sizes}
        return lines + _constants({names[var]: text for var, text in sizes.items() if var in used}, 5)


def _constants(values: Mapping[str, str], per_line: int) -> list[str]:
    pairs = [f"{name} = {text}" for name, text in values.items()]
    return [f"const index_t {', '.join(pairs[n : n + per_line])};" for n in range(0, len(pairs), per_line)]


def _loops(code: Text, schedule: Schedule) -> None:
    nest, x, y = schedule.nest, schedule.x, schedule.y
    values = Values(code, frozenset(store.buffer.slot for store in nest.stores))
    if (spare := range(len(schedule.grid), len(schedule.extents))) and not schedule.may_repeat:
        code.line(f"if ({' || '.join(f'get_global_id({dimension})' for dimension in spare)}) return;")
    starts = {axis: code.index_name(axis.name, "start") for axis in schedule.grid if axis in (x, y)}
    heads = [_grid_loop(code, schedule, axis, starts.get(axis)) for axis in schedule.outer]
    with code.loops(heads):
        lanes = {axis: _vector(code, schedule, axis, start) for axis, start in starts.items()}
        values.lanes = None if x is None else lanes.get(x)
        stores = unrolled(nest.stores, schedule.whole)
        if y is not None:
            write_transposed(values, stores, lanes[y])
            return
        stores = _start_row(values, nest, stores, schedule.row)
        with code.plain_loops([*schedule.row, *nest.serial], x):
            values.lanes = count_lanes(code, x) if x is not None and x in schedule.row else values.lanes
            write_block(values, stores)


def _grid_loop(code: Text, schedule: Schedule, axis: Var, start: str | None) -> str:
    """The head of the loop over an axis. `start` names the start of a vector, if vectors run along it."""
    if axis not in schedule.grid:
        return code.loop_head(axis)
    dimension, length = schedule.grid.index(axis), code.length(axis)
    if start is not None:
        return f"FOR_GRID({start}, {dimension}, {length}, VEC_SIZE)"
    code.spell(axis, name := code.index_name(axis.name))
    return f"FOR_GRID({name}, {dimension}, {length}, 1)"


def _vector(code: Text, schedule: Schedule, axis: Var, start: str) -> Lanes:
    length, count = code.index(axis.length), code.index_name(axis.name, "lanes")
    last = f"LAST_X({length})" if axis == schedule.x else f"MAX({length} - VEC_SIZE, 0)"
    code.spell(axis, name := code.index_name(axis.name))
    if schedule.may_repeat:
        code.declare("index_t", name, f"MIN({start}, {last})")
        code.declare("int", count, f"MIN({length}, VEC_SIZE)")
    else:
        code.declare("index_t", name, start)
        code.declare("int", count, f"{name} < {last} ? VEC_SIZE : {length} - {name}")
    return Lanes(axis, count)


def _start_row(values: Values, nest: Nest, stores: list[Store], row: Sequence[Var]) -> list[Store]:
    """Computes a row's reductions, and stores what the row has one of. The other stores are returned."""
    for node in nest.reductions:
        if node.shared and node.free.isdisjoint(row):
            values.remember(node, values.code.named_value(values.value(values.noted(node))))
    once = [store for store in stores[1:] if row and arith.variables(store.address).isdisjoint(row)]
    write_block(values, Substitute(dict.fromkeys(row, 0)).stores(tuple(once)))
    return [store for store in stores if store not in once]
