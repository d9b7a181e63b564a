"""Follows a manifest for given shapes, as an exported header does in C."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from kgen import dtypes
from kgen.bind.size import LARGEST
from kgen.errors import DTypeError, LimitError, ShapeError
from kgen.export.formulas import evaluate
from kgen.export.manifest import ArgumentEntry, KernelEntry, Manifest
from kgen.ir.build import convert_number
from kgen.powers import ceil_power, floor_power
from kgen.program import Argument, Launch, Layout, Program, Spec
from kgen.targets import Target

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
        self.variant = manifest.variants[number]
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

    def program(
        self, source: str, target: Target, layouts: Sequence[Layout], vec_size: int, zero_point: int = 0
    ) -> Program:
        """`source` must take the native arguments, which are those that the runtime can pass."""
        manifest, specs = self.manifest, self.specs
        strides = [layout.strides for layout in (*layouts, *(Layout.dense(s.shape) for s in specs[len(layouts) :]))]
        entries = [e for e in dict.fromkeys(e for k in manifest.kernels for e in k.arguments) if e.kind in _NUMBERS]
        types = [_NUMBERS[e.kind] or dtypes.BY_NAME[self.variant.values[e.index]] for e in entries]
        bits = tuple(dtypes.unsigned(dtype.itemsize) for dtype in types)
        steady = [
            None if e.kind == "value" else convert_number(self._number(e, strides), dtype).view(kind)
            for e, dtype, kind in zip(entries, types, bits)
        ]

        def numbers(scalars: Mapping[str, Any]) -> list[Any]:
            values = {**self.values, **scalars}
            return [
                convert_number(evaluate(manifest.values[e.index], values), dtype).view(kind) if known is None else known
                for e, known, dtype, kind in zip(entries, steady, types, bits)
            ]

        launches = []
        for kernel in manifest.kernels:
            arguments = tuple(
                Argument("scalar", entries.index(e)) if e in entries else Argument(e.kind, e.index)  # type: ignore[arg-type]
                for e in kernel.arguments
            )
            extents = [evaluate(extent, self.values) for extent in kernel.extents]
            macros: dict[str, int | str]
            if manifest.tuned:
                macros = {k: v for k, _, v in (option[2:].partition("=") for option in kernel.options.split())}
                sizes = (extents[0],), (kernel.local_size,)
            else:
                macros = {"DATA_TYPE": self.variant.data_type, "VEC_SIZE": vec_size}
                macros |= {"ZERO_POINT": zero_point} if zero_point and manifest.pads else {}
                macros |= {"CPU": 1} if target.kind == "cpu" else {}
                sizes = grid(kernel, extents, vec_size, target)  # type: ignore[assignment]
            launches += [Launch(kernel.name, source, macros, *sizes, arguments, explanation="size-generic")] * all(
                extent > 0 for extent in extents
            )
        written = [slot for slot, tensor in enumerate(manifest.tensors) if tensor.role in ("inout", "output")]
        return Program(
            name=manifest.name,
            inputs=self.inputs,
            outputs=tuple(specs[slot] for slot in manifest.results),
            output_slots=tuple(manifest.results),
            temporaries=tuple(specs[len(layouts) :]),
            launches=tuple(launches),
            written_slots=frozenset(written),
            scalar_types=bits,
            scalar_values=numbers,
        )

    def _number(self, entry: ArgumentEntry, strides: Sequence[Sequence[int]]) -> int:
        if entry.kind == "size":
            return int(self.values[self.manifest.sizes[entry.index].name])
        return int(strides[entry.index][entry.axis])


_NUMBERS = {"stride": dtypes.INT64, "size": dtypes.INT32, "value": None}


def usual_vec_size(target: Target, specs: Sequence[Spec]) -> int:
    """The widest vector on a CPU, and on a GPU one access of 16 bytes of the widest type."""
    return 16 if target.kind == "cpu" else 16 // max(spec.dtype.itemsize for spec in specs)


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
