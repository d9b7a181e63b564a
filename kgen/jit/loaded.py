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
from kgen.errors import BoundsError, DTypeError, NotationError, ShapeError
from kgen.export import HostCall, Module
from kgen.export.calls import suits
from kgen.export.fast import without_fast_variants
from kgen.export.manifest import Manifest, TypeVariant, arguments_for
from kgen.jit.quantized import Parameters, Quantized
from kgen.program import Layout, Program, Spec
from kgen.runtime import foreign
from kgen.targets import CPU, Target

_MOST_SHAPES = 64


class Loaded:
    """An exported op. Inputs go by position or by name; scalars, and sizes that no shape settles, by keyword."""

    def __init__(self, module: Module) -> None:
        #: The manifest, and the OpenCL source with the support file before it.
        self.recipe, self.source = module.manifest, module.support + module.source
        self._portable = without_fast_variants(self.source)
        self._inputs = [tensor.name for tensor in self.recipe.tensors if tensor.role in ("input", "inout")]
        #: The inputs that are updated but not returned, which a runner counts as further outputs.
        self._hidden = [slot for slot in self.recipe.slots("inout") if slot not in self.recipe.results]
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
            return self._run(shortcut[0], args, None if out is None else (out,), shortcut[1])[0]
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
        outs = [None] * len(manifest.results) if out is None else list(out) if isinstance(out, tuple) else [out]
        if len(outs) != len(manifest.results):
            raise NotationError(f"`{manifest.name}` has {len(manifest.results)} outputs, but out= has {len(outs)}")
        homes = [array.data if isinstance(array, Quantized) else array for array in outs]
        views = {id(value): array for value, array in zip(data, arrays)}
        outs = [foreign.view_for_out(home, views) for home in homes] + [None] * len(self._hidden)
        for slot, tensor in enumerate(manifest.tensors):
            if tensor.role == "inout":
                runtime.refuse_copy(arrays[slot], tensor.name, slot in manifest.results)
        resident: list[Any] = [array for array in (*arrays, *outs) if runtime.is_device_array(array)]
        device = runtime.target_for(resident, None)
        runner = self._runner(specs, sizes + integers, quantization[1] if quantization else 0, device)
        if (not manifest.kernels or manifest.abi == "acl") and not resident:
            results = self._through_dense_copies(runner, arrays, outs, values)
        else:
            results = self._run(runner, arrays, outs, values)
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
        if found and (
            manifest.tensors[0].quantized_as is None or (not manifest.kernels and manifest.pads and found[1])
        ):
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
        self, inputs: tuple[Spec, ...], integers: tuple[tuple[str, int], ...], zero_point: int, device: Target
    ) -> runtime.Runner:
        manifest, source = self.recipe, self._portable
        if manifest.abi == "acl":
            manifest, source = _with_native_arguments(
                manifest, source, HostCall(manifest, inputs, dict(integers)).variant
            )
        call = HostCall(manifest, inputs, dict(integers))
        may_be_fast = bool(manifest.fast) and (manifest.device is None or suits(manifest.device, device))

        def lower(target: Target, layouts: Sequence[Layout]) -> Program:
            if may_be_fast and (fast := call.fast_variant(layouts, target.max_group_size, zero_point)):
                return call.fast_program(self.source, fast)
            if not manifest.kernels:
                needs = "dense tensors at multiples of 64 bytes, on a device like its target"
                raise ShapeError(f"`{manifest.name}` was exported for {needs}")
            for layout, spec, tensor in zip(layouts, call.specs, manifest.tensors):
                if manifest.abi == "acl" and not _fits_acl(layout, spec):
                    raise ShapeError(f"`{manifest.name}` cannot take the strides of `{tensor.name}`")
            return call.program(source, device, layouts, call.vec_size(device), zero_point)

        # A GPU's kernels count on aligned inputs, which the runtime gives only to a GPU.
        is_for_gpu = may_be_fast and (manifest.device is None or manifest.device.kind == "gpu")
        target = replace(device, kind="gpu") if is_for_gpu else None
        slots, names = [*manifest.results, *self._hidden], [tensor.name for tensor in manifest.tensors]
        return runtime.Runner(lower, inputs, [call.specs[slot] for slot in slots], slots, names, target=target)

    def _run(
        self, runner: runtime.Runner, arrays: Sequence[Any], outs: Sequence[Any] | None, values: Mapping[str, Any]
    ) -> Sequence[Any]:
        try:
            return runner(arrays, outs, values)
        except runtime.PositionFault:
            headline = f"`{self.recipe.name}` wrote nothing: a position is outside its tensor, or is written twice"
            raise BoundsError(headline, advice="The op that was exported tells which, if you call it.") from None

    def _through_dense_copies(
        self, runner: runtime.Runner, arrays: Sequence[Any], outs: Sequence[Any], values: Mapping[str, Any]
    ) -> Sequence[Any]:
        """For kernels that cannot take every layout of a host array."""
        runner.layouts(arrays, outs, CPU)  # This refuses arrays that cannot be written.
        copies = self._run(runner, [runtime.to_device(np.array(array, order="C")) for array in arrays], None, values)
        results = []
        for copy, out, slot in zip(map(runtime.to_host, copies), outs, [*self.recipe.results, *self._hidden]):
            home = arrays[slot] if slot < len(arrays) else copy if out is None else out
            runtime.note_written(home)
            np.copyto(home, copy)
            results.append(home)
        return results


def _flat_key(args: Sequence[Any], kwargs: Mapping[str, Any]) -> Hashable | None:
    """None unless the inputs are NumPy or device arrays, and the keywords are Python's numbers."""
    key: list[Any] = []
    for array in args:
        if type(array) is not np.ndarray and not runtime.is_device_array(array):
            return None
        key += (array.shape, array.dtype, getattr(array, "queue", None))
    for name, value in kwargs.items():
        if type(value) not in (int, float) or value != value:  # NaNs differ in bits that `repr` does not show.
            return None
        key += (name, repr(value))
    return tuple(key)


def _is_plain(manifest: Manifest) -> bool:
    """Whether it has one new result, and takes arrays of any layout."""
    is_updating = any(tensor.role == "inout" for tensor in manifest.tensors)
    return len(manifest.results) == 1 and not is_updating and bool(manifest.kernels) and manifest.abi == "native"


def _specs(arrays: Sequence[Any]) -> tuple[Spec, ...]:
    return tuple(Spec(array.shape, array.dtype) for array in arrays)


def _fits_acl(layout: Layout, spec: Spec) -> bool:
    steps = (stride * spec.dtype.itemsize for stride, extent in zip(layout.strides, spec.shape) if extent > 1)
    return all(0 <= step < 1 << 32 for step in steps)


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
