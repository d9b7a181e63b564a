"""Runs an exported op from its manifest."""

from __future__ import annotations

import numbers
import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from kgen import dtypes, export, runtime
from kgen.codegen.c.spelling import ctype
from kgen.errors import DTypeError, NotationError, ShapeError
from kgen.export import HostCall, Module
from kgen.export.calls import usual_vec_size
from kgen.export.manifest import Manifest, TypeVariant, arguments_for
from kgen.jit.quantized import Parameters, Quantized
from kgen.program import MAX_ALIGNMENT, Layout, Program, Spec
from kgen.runtime import foreign
from kgen.targets import CPU, Target

_MOST_SHAPES = 64


class Loaded:
    """An exported op. Inputs go by position or by name; scalars, and sizes that no shape settles, by keyword."""

    def __init__(self, module: Module) -> None:
        #: The manifest, and the OpenCL source.
        self.recipe, self.source = module.manifest, module.source
        self._inputs = [tensor.name for tensor in self.recipe.tensors if tensor.role in ("input", "inout")]
        self._runner = lru_cache(_MOST_SHAPES)(self._make_runner)
        #: For calls that only hand plain arrays to a runner, by `_flat_key`: that runner, and the op's values.
        self._shortcuts: dict[Hashable, tuple[runtime.Runner, Mapping[str, Any]]] = {}

    def __repr__(self) -> str:
        return f"<kgen.load {self.recipe.name}({', '.join(self._inputs)})>"

    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        manifest = self.recipe
        is_out_plain = out is None or type(out) is np.ndarray or runtime.is_device_array(out)
        key = _flat_key(args, kwargs) if is_out_plain else None
        if (shortcut := self._shortcuts.get(key)) is not None:
            return shortcut[0](args, None if out is None else (out,), shortcut[1])[0]
        given = [*args, *(kwargs.pop(name) for name in self._inputs[len(args) :] if name in kwargs)]
        given = list(given[0]) if len(given) == 1 < len(self._inputs) and isinstance(given[0], list | tuple) else given
        if len(given) != len(self._inputs):
            raise NotationError(f"`{manifest.name}` takes the inputs {', '.join(self._inputs)}, but got {len(given)}")
        quantization = self._quantization(given)
        data = [array.data if isinstance(array, Quantized) else array for array in given]
        arrays = [runtime.as_array(array, name) for array, name in zip(data, self._inputs)]
        values = self._values(kwargs)
        if any(tensor.role == "constant" for tensor in manifest.tensors):
            arrays += self._constants(HostCall(manifest, _specs(arrays), values))
        specs = _specs(arrays)
        sizes = tuple((size.name, values[size.name]) for size in manifest.sizes if size.tensor is None)
        integers = tuple((s.name, values[s.name]) for s in manifest.scalars if s.kind == "integer")
        runner, hidden = self._runner(specs, sizes + integers, quantization[1] if quantization else 0)
        outs = [None] * len(manifest.results) if out is None else list(out) if isinstance(out, tuple) else [out]
        if len(outs) != len(manifest.results):
            raise NotationError(f"`{manifest.name}` has {len(manifest.results)} outputs, but out= has {len(outs)}")
        homes = [array.data if isinstance(array, Quantized) else array for array in outs]
        views = {id(value): array for value, array in zip(data, arrays)}
        outs = [foreign.view_for_out(home, views) for home in homes] + [None] * len(hidden)
        for slot, tensor in enumerate(manifest.tensors):
            if tensor.role == "inout":
                runtime.refuse_copy(arrays[slot], tensor.name, slot in manifest.results)
        resident: list[Any] = [array for array in (*arrays, *outs) if runtime.is_device_array(array)]
        if manifest.tuned and any(array.offset % MAX_ALIGNMENT for array in resident):
            raise ShapeError(f"`{manifest.name}` is tuned for offsets that are multiples of {MAX_ALIGNMENT} bytes")
        if (manifest.tuned or manifest.abi == "acl") and not resident:
            results = _through_dense_copies(runner, arrays, outs, values, [*manifest.results, *hidden])
        else:
            results = list(runner(arrays, outs, values))
            if key is not None and len(args) == len(self._inputs) == len(arrays) and _is_plain(manifest):
                if len(self._shortcuts) >= _MOST_SHAPES:
                    self._shortcuts.clear()
                self._shortcuts[key] = runner, values
        results = [result if home is None else home for result, home in zip(results, homes)]
        results = [Quantized(result, *quantization) if quantization else result for result in results]
        return results[0] if len(results) == 1 else tuple(results) or None

    def _constants(self, call: HostCall) -> list[np.ndarray]:
        pairs = ((t, spec) for t, spec in zip(self.recipe.tensors, call.specs) if t.role == "constant")
        return [np.frombuffer(bytes.fromhex(tensor.data), spec.dtype).reshape(spec.shape) for tensor, spec in pairs]

    def _quantization(self, given: Sequence[Any]) -> Parameters | None:
        manifest, kinds = self.recipe, {array.parameters if isinstance(array, Quantized) else None for array in given}
        if len(kinds) > 1:
            raise DTypeError(f"the inputs of `{manifest.name}` must have one scale and one zero point")
        found = next(iter(kinds), None)
        if found and (manifest.tensors[0].quantized_as is None or (manifest.tuned and manifest.pads and found[1])):
            raise DTypeError(f"`{manifest.name}` was exported in a form that cannot take these Quantized arrays")
        return found

    def _values(self, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        manifest = self.recipe
        kinds = {size.name: "integer" for size in manifest.sizes if size.tensor is None}
        kinds |= {scalar.name: scalar.kind for scalar in manifest.scalars}
        values = {scalar.name: scalar.default for scalar in manifest.scalars} | dict(kwargs)
        for name in sorted(kwargs.keys() - kinds.keys()):
            raise NotationError(f"unknown keyword `{name}`", advice=f"The keywords are {', '.join(kinds) or 'none'}.")
        for name, kind in kinds.items():
            if not isinstance(values.get(name), numbers.Integral if kind == "integer" else numbers.Real):
                raise NotationError(
                    f"`{manifest.name}` needs {'an integer' if kind == 'integer' else 'a number'} `{name}`"
                )
        return {name: (int if kind == "integer" else float)(values[name]) for name, kind in kinds.items()}  # type: ignore[arg-type]

    def _make_runner(
        self, inputs: tuple[Spec, ...], integers: tuple[tuple[str, int], ...], zero_point: int
    ) -> tuple[runtime.Runner, list[int]]:
        """With the runner come the inputs that are updated but not returned, which it counts as further outputs."""
        manifest, source = self.recipe, self.source
        if manifest.abi == "acl":
            manifest, source = _with_native_arguments(
                manifest, source, HostCall(manifest, inputs, dict(integers)).variant
            )
        call = HostCall(manifest, inputs, dict(integers))

        def lower(target: Target, layouts: Sequence[Layout]) -> Program:
            for layout, spec, tensor in zip(layouts, call.specs, manifest.tensors):
                if not _suits(self.recipe, layout, spec):
                    raise ShapeError(f"`{manifest.name}` cannot take the strides of `{tensor.name}`")
            usual = usual_vec_size(target, call.specs)
            vec_size = min(manifest.vec_sizes or [usual], key=lambda size: abs(size - usual))
            return call.program(source, target, layouts, vec_size, zero_point)

        hidden = [
            n for n, tensor in enumerate(manifest.tensors) if tensor.role == "inout" and n not in manifest.results
        ]
        slots, names = [*manifest.results, *hidden], [tensor.name for tensor in manifest.tensors]
        return runtime.Runner(lower, inputs, [call.specs[slot] for slot in slots], slots, names), hidden


def _flat_key(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Hashable | None:
    """None unless the inputs are NumPy or device arrays, and the keywords are Python's numbers."""
    key: list[Any] = []
    for array in args:
        if type(array) is not np.ndarray and not runtime.is_device_array(array):
            return None
        key += (array.shape, array.dtype)
    for name, value in kwargs.items():
        if type(value) not in (int, float) or value != value:  # NaNs differ in bits that `repr` does not show.
            return None
        key += (name, repr(value))
    return tuple(key)


def _is_plain(manifest: Manifest) -> bool:
    """Whether it has one new result, and takes arrays of any layout."""
    is_updating = any(tensor.role == "inout" for tensor in manifest.tensors)
    return len(manifest.results) == 1 and not is_updating and not manifest.tuned and manifest.abi == "native"


def _specs(arrays: Sequence[Any]) -> tuple[Spec, ...]:
    return tuple(Spec(array.shape, array.dtype) for array in arrays)


def _suits(manifest: Manifest, layout: Layout, spec: Spec) -> bool:
    moving = [(s, dense) for s, dense, n in zip(layout.strides, Layout.dense(spec.shape).strides, spec.shape) if n > 1]
    if manifest.tuned:
        return all(stride == dense for stride, dense in moving)
    return manifest.abi != "acl" or all(0 <= stride * spec.dtype.itemsize < 1 << 32 for stride, _ in moving)


def _through_dense_copies(
    runner: runtime.Runner, arrays: Sequence[Any], outs: Sequence[Any], values: Mapping[str, Any], slots: Sequence[int]
) -> list[Any]:
    """For kernels that cannot take every layout of a host array."""
    runner.layouts(arrays, outs, CPU)  # This refuses arrays that cannot be written.
    copies = runner([runtime.to_device(np.array(array, order="C")) for array in arrays], None, values)
    results = []
    for copy, out, slot in zip(map(runtime.to_host, copies), outs, slots):
        home = arrays[slot] if slot < len(arrays) else copy if out is None else out
        runtime.note_written(home)
        np.copyto(home, copy)
        results.append(home)
    return results


def _with_native_arguments(manifest: Manifest, source: str, variant: TypeVariant) -> tuple[Manifest, str]:
    """Adds to an `acl` source a kernel for each of its own, which takes what the runtime passes and calls it."""
    native = arguments_for(
        [len(t.shape) for t in manifest.tensors], "native", len(manifest.sizes), len(manifest.values)
    )
    kinds = {"buffer": "global uchar *", "offset": "ulong ", "stride": "long ", "size": "int "}
    taken = ", ".join(
        f"{kinds.get(a.kind) or ctype(dtypes.BY_NAME[variant.values[a.index]]) + ' '}{a.kind}{a.index}_{a.axis}"
        for a in native
    )
    for kernel in manifest.kernels:
        passed = []
        for a in kernel.arguments:
            name = f"{a.kind.replace('step', 'stride')}{a.index}_{a.axis}"
            size = dtypes.BY_NAME[variant.tensors[a.index]].itemsize if a.kind in ("offset", "stride", "step") else 0
            if a.kind == "buffer":
                name += f" + offset{a.index}_0 * {dtypes.BY_NAME[variant.tensors[a.index]].itemsize}"
            passed.append("0" if a.kind == "offset" else f"{name} * {size}" if size else name)
        source += f"kernel void {kernel.name}_native({taken}) {{ {kernel.name}({', '.join(passed)}); }}\n"
    kernels = [replace(kernel, name=f"{kernel.name}_native", arguments=native) for kernel in manifest.kernels]
    return replace(manifest, kernels=kernels), source


def load(path: str | os.PathLike[str]) -> Loaded:
    """The op that `op.export` or `kgen export` wrote, from the path of its `.json` manifest."""
    if not isinstance(path, str | os.PathLike):
        raise NotationError(f"kgen.load() takes the path of a manifest, not {type(path).__name__}")
    return Loaded(export.read_manifest(Path(path)))
