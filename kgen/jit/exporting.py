"""From the arguments of `op.export` to files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kgen import dtypes, export, runtime
from kgen.bind import Size
from kgen.dtypes import DType
from kgen.errors import DTypeError, Error, NotationError
from kgen.exclusive import compiling
from kgen.export import Module, SymbolicTrace, build_module
from kgen.export.manifest import Abi
from kgen.frontend import TextMap, containers
from kgen.jit.arguments import Arguments, Definition, Slot
from kgen.jit.patterns import Pattern, as_patterns, guesses
from kgen.jit.symbolic import NeedsScalarValues, NeedsSizes, Shaped, trace_for_export, with_inputs
from kgen.options import VEC_SIZES, Options
from kgen.program import Spec

# The values of DATA_TYPE. The first that an op takes sets its interface. A pattern has to name an 8-bit float.
_TYPES = ("float32", *(t for t in dtypes.BY_NAME if not t.startswith(("float32", "float8", "bool", "complex"))), "bool")


class _Request:
    """The arguments of an export, with a `Pattern` for every input."""

    def __init__(self, definition: Definition, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.definition = definition
        self._patterns: dict[int, Pattern] = {}
        self._specs: list[Spec] = []
        self.args, self.kwargs = list(map(self._stand_in, args)), {k: self._stand_in(v) for k, v in kwargs.items()}
        #: The scalars whose values the op needs, and stand-ins for those that were not given.
        self.fixed: frozenset[str] = frozenset()
        self._open: dict[str, Any] = {}
        if isinstance(definition, TextMap):
            for name in definition.names.scalars:
                if name not in map(definition.parameter, kwargs) and name not in definition.defaults:
                    dtype = self._declared(name)
                    self._open[name] = 0 if dtype is not None and dtype.kind in "biu" else 0.0

    def _stand_in(self, value: Any) -> Any:
        return containers.replaced(value, lambda member: isinstance(member, Pattern), self._spec_for)

    def _spec_for(self, pattern: Pattern) -> Spec:
        self._specs.append(Spec((), dtypes.FLOAT32))
        self._patterns[id(self._specs[-1])] = pattern
        return self._specs[-1]

    def _declared(self, name: str) -> DType | None:
        declarations = self.definition.names.declarations if isinstance(self.definition, TextMap) else {}
        return declarations[name].dtype if name in declarations else None

    def traces(self, every_type: bool) -> list[SymbolicTrace]:
        """One for each DATA_TYPE that the op takes."""
        found: list[SymbolicTrace] = []
        errors = []
        for dtype in map(dtypes.resolve, _TYPES):
            try:
                trace, is_open = self._trace(dtype, may_fix_scalars=not found)
            except Error as error:
                if not found and not isinstance(error, DTypeError):
                    raise
                errors.append(error)
                continue
            found.append(trace)
            if not (is_open and every_type):
                break
        if not found:
            raise errors[0]
        return found

    def _trace(self, dtype: DType, may_fix_scalars: bool) -> tuple[SymbolicTrace, bool]:
        fixed = self.fixed = frozenset() if may_fix_scalars else self.fixed
        while True:
            arguments = Arguments(self.definition, self.args, self._open | self.kwargs, fixed)
            slots: list[Slot] = []
            arguments.replaced(slots.append)
            inputs: list[Shaped] = []
            is_open = False
            for slot in sorted((slot for slot in slots if slot.number is not None), key=lambda slot: slot.number or 0):
                array = arguments.arrays[len(inputs)]
                pattern = self._patterns.get(id(array)) or Pattern(array.shape, dtypes.resolve(array.dtype))
                own = pattern.dtype if pattern.dtype is not None else self._declared(slot.name)
                inputs.append(Shaped(pattern.shape(slot.name), dtype if own is None else own))
                is_open |= own is None
            try:
                traced, given = trace_for_export(with_inputs(arguments, inputs))
                break
            except NeedsScalarValues as error:
                if not may_fix_scalars or error.names <= fixed:
                    raise
                fixed = self.fixed = fixed | error.names
        defaults = {name: value for name, value in arguments.scalars.items() if name not in self._open}
        constants = [runtime.to_host(c) if runtime.is_device_array(c) else np.asarray(c) for c in traced.constants]
        data_type = dtype if is_open or not inputs else inputs[0].dtype
        return SymbolicTrace(traced.graph, given, data_type, defaults, constants), is_open


def _traces(definition: Definition, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[SymbolicTrace]:
    """Where inputs are left out, it takes the first ranks that the op accepts, if it can with no axis forced to 1."""
    errors: list[Error] = []
    accepted = []
    for guess in guesses(definition, len(args), kwargs):
        request = _Request(definition, args, {**guess, **kwargs})
        if not guess:
            return request.traces(every_type=True)
        try:
            (trace,) = request.traces(every_type=False)
        except NeedsSizes:
            raise
        except Error as error:
            errors.append(error)
            continue
        accepted.append(request)
        if not any(Size.same(extent, 1) for tensor in trace.graph.inputs for extent in tensor.shape):
            return request.traces(every_type=True)
    if not accepted:
        raise errors[0]
    return accepted[0].traces(every_type=True)


def module_for(
    definition: Definition,
    options: Options,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    name: str,
    abi: str,
    typical: Sequence[Mapping[str, int]] = (),
) -> Module:
    """A target in `options` adds fast variants, and a vector size leaves the source only that one."""
    if abi not in ("native", "acl"):
        raise NotationError(f"abi must be 'native' or 'acl', not {abi!r}")
    if not isinstance(typical, list | tuple) or not all(isinstance(sizes, Mapping) for sizes in typical):
        raise NotationError(f"typical_sizes must be a dict such as {{'H': 1080}}, or a list of them, not {typical!r}")
    if typical and options.target is None:
        raise NotationError("typical sizes are for the fast variants of a target", advice="Give a target too.")
    args = [as_patterns(value, is_input=True) for value in args]
    kwargs = {k: as_patterns(v, definition.role(k) in ("tensor", "array", "arrays")) for k, v in kwargs.items()}
    with compiling():
        traces = _traces(definition, args, kwargs)
        vec_sizes = VEC_SIZES if options.vec_size is None else [options.vec_size]
        form: Abi = "acl" if abi == "acl" else "native"
        if options.target is None:
            return build_module(traces, name, form, vec_sizes)
        return export.build_for_target(traces, name, form, vec_sizes, options, typical)


def export_files(module: Module, folder: Path, embeds_source: bool, check: bool) -> list[Path]:
    """The op's source, header and manifest or, with `check`, all files that are out of date."""
    files = export.files_of(module, folder, embeds_source), export.shared_files(folder, module.manifest.abi)
    if check:
        return export.stale(*files)
    export.write(*files)
    return list(files[0])[:3]
