"""Follows a manifest for given shapes, as an exported header does in C."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from kgen import dtypes
from kgen.bind.size import LARGEST
from kgen.dtypes import DType
from kgen.errors import DTypeError, LimitError, ShapeError
from kgen.export.formulas import Formula, evaluate, names
from kgen.export.manifest import NARROW_LIMIT, ArgumentEntry, DeviceEntry, FastVariant, KernelEntry, Manifest
from kgen.ir.build import convert_number
from kgen.powers import ceil_power, floor_power
from kgen.program import Argument, Launch, Layout, Program, Spec
from kgen.targets import Target
from kgen.targets.quirks import Driver

#: On a CPU: the fewest and the most points for a work-item, and the work-items to aim for.
CPU_ITEM_POINTS, CPU_ITEMS = (1 << 15, 1 << 19), 64
#: On a GPU: the work-items in a group, and the most groups along one dimension.
GPU_GROUP, GPU_MOST_GROUPS = 64, 65535


class HostCall:
    """One call of an exported op, as the host works it out.

    Raises unless the manifest admits the inputs. `given` has the scalars, and the sizes that no shape settles.
    """

    def __init__(self, manifest: Manifest, inputs: Sequence[Spec], given: Mapping[str, Any]) -> None:
        self.manifest, self.inputs, self.values = manifest, tuple(inputs), dict(given)
        types = [spec.dtype.name for spec in inputs]
        number = next((n for n, v in enumerate(manifest.variants) if v.tensors[: len(types)] == types), None)
        if number is None:
            known = "; ".join(", ".join(variant.tensors[: len(types)]) for variant in manifest.variants)
            raise DTypeError(f"`{manifest.name}` does not take {', '.join(types)}", advice=f"It takes {known}.")
        self._number_of_types, self.variant = number, manifest.variants[number]
        for spec, tensor in zip(inputs, manifest.tensors):
            if len(spec.shape) != len(tensor.shape):
                raise ShapeError(f"`{tensor.name}` must have {len(tensor.shape)} axes, but its shape is {spec.shape}")
        for size in manifest.sizes:
            if size.tensor is not None and size.axis is not None:
                self.values[size.name] = inputs[size.tensor].shape[size.axis]
            if not 0 <= self.values[size.name] <= LARGEST:
                raise LimitError(f"`{size.name}` is {self.values[size.name]}; it must be from 0 to {LARGEST}")
        shapes = [tuple(evaluate(extent, self.values) for extent in tensor.shape) for tensor in manifest.tensors]
        for spec, shape, tensor in zip(inputs, shapes, manifest.tensors):
            if spec.shape != shape:
                raise ShapeError(f"`{tensor.name}` must have shape {shape}, not {spec.shape}")
        for condition in manifest.conditions:
            if number in (condition.variants or [number]) and not evaluate(condition.holds, self.values):
                known = ", ".join(f"{name} = {value}" for name, value in self.values.items())
                raise ShapeError(f"`{manifest.name}` {condition.message}", advice=f"Here {known}.")
        if any(extent > LARGEST for shape in shapes for extent in shape):
            raise LimitError(f"`{manifest.name}` takes no extent above {LARGEST}")
        self.specs = [Spec(shape, dtype) for shape, dtype in zip(shapes, self.variant.tensors)]

    def fast_variant(self, layouts: Sequence[Layout], most_items: int, zero_point: int = 0) -> FastVariant | None:
        """The first that takes this call, with work-groups of at most `most_items`."""
        if (zero_point and self.manifest.pads) or not all(map(is_dense, layouts, self.specs)):
            return None
        for fast in self.manifest.fast:
            needs = zip(layouts, fast.alignments, fast.padded)
            fits = all(layout.alignment >= alignment and layout.padded >= padded for layout, alignment, padded in needs)
            fits &= all(kernel.local_size <= most_items for kernel in fast.kernels)
            with suppress(LimitError):  # A guard that overflows does not hold.
                if self._number_of_types in fast.types and fits and all(map(self._value, fast.guards)):
                    return fast
        return None

    def fast_program(self, source: str, fast: FastVariant) -> Program:
        temporaries = [Spec(self._value(temporary.count), temporary.dtype) for temporary in fast.temporaries]
        values = [(value, dtypes.BY_NAME[name]) for value, name in zip(fast.values, fast.value_types)]
        launches = [
            Launch(
                kernel.name,
                source,
                {name: value for name, _, value in (option[2:].partition("=") for option in kernel.options.split())},
                (self._value(kernel.extents[0]),),
                (kernel.local_size,),
                tuple(Argument("scalar" if a.kind == "value" else a.kind, a.index) for a in kernel.arguments),  # type: ignore[arg-type]
                explanation="fast variant",
            )
            for kernel in fast.kernels
        ]
        return self._program(launches, temporaries, values, fast.checks, fast.fault)

    def vec_size(self, target: Target) -> int:
        """The widest vector on a CPU, and on a GPU 16 bytes of the widest type.

        A plain move spends most of its instructions on finding its place, so it takes up to 64 bytes if its rows have
        them. NVIDIA's accesses coalesce only at 16.
        """
        widest, manifest = max(spec.dtype.itemsize for spec in self.specs), self.manifest
        size = 16 if target.kind == "cpu" else 16 // widest
        if manifest.long_vectors and target.driver is not Driver.NVIDIA:
            size = max(size, floor_power(max(min(16, 64 // widest, self._value(manifest.kernels[0].extents[0])), 1)))
        return min(manifest.vec_sizes, key=lambda other: abs(other - size))

    def program(
        self, source: str, target: Target, layouts: Sequence[Layout], vec_size: int, zero_point: int = 0
    ) -> Program:
        """The portable kernels. `source` must take the native arguments, which are those that the runtime can pass."""
        manifest, temporaries = self.manifest, self.specs[len(layouts) :]
        strides = [layout.strides for layout in (*layouts, *(Layout.dense(spec.shape) for spec in temporaries))]
        entries = (entry for kernel in manifest.kernels for entry in kernel.arguments)
        numbers = list(dict.fromkeys(entry for entry in entries if entry.kind in ("stride", "size", "value")))
        macros: dict[str, int | str] = {"DATA_TYPE": self.variant.data_type, "VEC_SIZE": vec_size}
        macros |= {"ZERO_POINT": zero_point} if zero_point and manifest.pads else {}
        macros |= {"CPU": 1} if target.kind == "cpu" else {}
        macros |= {"NARROW_INDICES": 1} if self._is_narrow(strides) else {}
        launches = []
        for kernel in manifest.kernels:
            arguments = tuple(
                Argument("scalar", numbers.index(e)) if e in numbers else Argument(e.kind, e.index)  # type: ignore[arg-type]
                for e in kernel.arguments
            )
            extents = list(map(self._value, kernel.extents))
            sizes = grid(kernel, extents, vec_size, target) if min(extents) > 0 else ((0,), (1,))
            launches.append(Launch(kernel.name, source, macros, *sizes, arguments, explanation="portable"))
        values = [self._argument(entry, strides) for entry in numbers]
        return self._program(launches, temporaries, values, manifest.checks, manifest.fault)

    def _is_narrow(self, strides: Sequence[Sequence[int]]) -> bool:
        """Whether 32-bit indices serve."""
        if self.manifest.reaches is None:
            return False
        spans = (sum(abs(s) * max(n - 1, 0) for s, n in zip(own, spec.shape)) for own, spec in zip(strides, self.specs))
        extents = (extent for spec in self.specs for extent in spec.shape)
        with suppress(LimitError):
            return max((*spans, *extents, *map(self._value, self.manifest.reaches))) < NARROW_LIMIT
        return False

    def _value(self, formula: Formula) -> Any:
        return evaluate(formula, self.values)

    def _argument(self, entry: ArgumentEntry, strides: Sequence[Sequence[int]]) -> tuple[Formula, DType]:
        if entry.kind == "value":
            return self.manifest.values[entry.index], dtypes.BY_NAME[self.variant.values[entry.index]]
        if entry.kind == "size":
            return self.manifest.sizes[entry.index].name, dtypes.INT32
        return int(strides[entry.index][entry.axis]), dtypes.INT64

    def _program(
        self,
        launches: Sequence[Launch],
        temporaries: Sequence[Spec],
        values: Sequence[tuple[Formula, DType]],
        checks: int,
        fault: int | None,
    ) -> Program:
        manifest = self.manifest

        def bits(formula: Formula, dtype: DType, known: Mapping[str, Any]) -> Any:
            return convert_number(evaluate(formula, known), dtype).view(dtypes.unsigned(dtype.itemsize))

        changing = {scalar.name for scalar in manifest.scalars}
        steady = [None if names(formula) & changing else bits(formula, dtype, self.values) for formula, dtype in values]

        def numbers(scalars: Mapping[str, Any]) -> list[Any]:
            known = {**self.values, **scalars}
            return [bits(*value, known) if number is None else number for value, number in zip(values, steady)]

        return Program(
            name=manifest.name,
            inputs=self.inputs,
            outputs=tuple(self.specs[slot] for slot in manifest.results),
            output_slots=tuple(manifest.results),
            temporaries=tuple(temporaries),
            launches=tuple(launches[checks:]),
            checks=tuple(launches[:checks]),
            fault_slot=fault,
            scalar_types=tuple(dtypes.unsigned(dtype.itemsize) for _, dtype in values),
            scalar_values=numbers,
        )


def is_dense(layout: Layout, spec: Spec) -> bool:
    steps = zip(layout.strides, Layout.dense(spec.shape).strides, spec.shape)
    return 0 in spec.shape or all(stride == dense for stride, dense, extent in steps if extent > 1)


def suits(needs: DeviceEntry, device: Target) -> bool:
    """Whether a device has what the fast variants were planned for. A GPU's kernels run on a CPU too."""
    is_of_kind = needs.kind in ("gpu", device.kind)
    return is_of_kind and device.local_bytes >= needs.local_bytes and device.long_atomics >= needs.long_atomics


def grid(
    kernel: KernelEntry, extents: Sequence[int], vec_size: int, target: Target
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """A global and a local size. Any would give the right result."""
    counts = [max(-(-n // (vec_size if d < kernel.vector_dimensions else 1)), 1) for d, n in enumerate(extents)]
    if target.kind == "gpu":
        group = min(GPU_GROUP, floor_power(target.max_group_size))
        across = min(ceil_power(counts[0]), group, 8 if kernel.vector_dimensions == 2 else group)
        local = (across, min(ceil_power(counts[1]), group // across), 1)
        return tuple(min(-(-count // n), GPU_MOST_GROUPS) * n for count, n in zip(counts, local)), local
    points = math.prod(extents) * (1 if kernel.vector_dimensions else CPU_ITEM_POINTS[0])
    items = min(points // CPU_ITEM_POINTS[0], max(points // CPU_ITEM_POINTS[1], CPU_ITEMS)) + 1
    sizes = [1, 1, 1]
    for dimension in (2, 1, 0):
        sizes[dimension] = min(counts[dimension], items)
        items = -(-items // sizes[dimension])
    return tuple(sizes), (1, 1, 1)
