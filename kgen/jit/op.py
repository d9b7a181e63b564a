"""`Op`, which users call, and `op`, which makes one."""

from __future__ import annotations

import copy
import functools
import numbers
import os
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, overload

from kgen import limits, runtime, targets, viewing
from kgen.derivatives import NeedsDispatch
from kgen.errors import NotationError
from kgen.exclusive import compiling
from kgen.export import export_name
from kgen.frontend import ACTIVE, PythonFunction, Tensor, TextMap, Trace, containers
from kgen.ir import Graph
from kgen.jit import interop, measuring, pickling
from kgen.jit.arguments import Arguments, Definition, Slot
from kgen.jit.bindings import Binding, Bindings
from kgen.jit.bound import Bound
from kgen.jit.derived import Vjp
from kgen.jit.exporting import export_files, module_for
from kgen.jit.method import OpMethod
from kgen.jit.quantized import Quantized
from kgen.jit.repairs import pointing_to_spec
from kgen.jit.replays import replay_key
from kgen.jit.shortcuts import flat_key
from kgen.options import Options
from kgen.program import Program, Spec
from kgen.tuning import Benchmark, Tuning

_NOTHING: Mapping[Any, Any] = {}


class Op:
    """An operator: call it on arrays, or inside another op to fuse it in."""

    def __init__(self, definition: Definition) -> None:
        self.definition = definition
        self.options = Options()
        self._out_is_argument = definition.takes("out")
        self._bindings = Bindings()

    @property
    def name(self) -> str:
        return self.definition.name

    def __repr__(self) -> str:
        definition = self.definition
        return f"kgen.op({definition.text!r})" if isinstance(definition, TextMap) else f"<kgen.Op {self.name}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return pickling.reduced(self)

    def __copy__(self) -> Op:
        """A copy leaves the built kernels behind."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _bindings=Bindings())
        return twin

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """An op that is written as a method takes the instance as its first argument."""
        is_method = isinstance(self.definition, PythonFunction) and self.definition.is_method
        return OpMethod(self, instance) if is_method and instance is not None else self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Runs the op. NumPy arrays give NumPy arrays, and device arrays give device arrays without waiting."""
        if "torch" in sys.modules and interop.is_in_dynamo():
            from kgen.jit.pytorch.dynamo import traced_call

            return traced_call(self, args, kwargs)
        if (trace := ACTIVE.get()) is not None:
            return self._inline(trace, args, kwargs)
        out = None if self._out_is_argument or not kwargs else kwargs.pop("out", None)
        if replays := self._bindings.replays:
            given = (*args, *kwargs.values(), out)
            replay = replays.get(replay_key(given, kwargs))
            if replay is not None and (result := replay(given)) is not NotImplemented:
                return result
        try:
            values = [*args, *kwargs.values()]
            key = flat_key(self.definition, tuple(kwargs), values)
            shortcut = self._bindings.shortcuts.get(key)
            if shortcut is not None and (shortcut.snapshot is None or shortcut.snapshot.holds()):
                bound, _, places, named, tensors = shortcut
                arrays = values if places is None else [values[place] for place in places]
                scalars = {name: values[place] for name, place in named} if named else _NOTHING
                given = (*args, *kwargs.values()) if tensors else ()
                foreign = {number: given[place] for number, place in tensors} if tensors else _NOTHING
            else:
                shortcut = None
                bound, arguments = self._bindings.bind(self.definition, self.options, args, kwargs, key)
                _require_data(arguments, takes_lazy=True)
                arrays, scalars, foreign = arguments.arrays, arguments.scalars, arguments.foreign
            if foreign or (out is not None and interop.is_among(out)):
                result = interop.run(bound, arrays, scalars, foreign, out)
                if shortcut is not None and arrays and type(arrays[0]) is runtime.CudaView:
                    self._bindings.keep_replay(shortcut, (*args, *kwargs.values(), out), kwargs, arrays)
            else:
                result = bound.run(arrays, scalars, out)
        except NeedsDispatch:
            pass
        else:
            if isinstance(result, Quantized):
                return next((q for q in (out, *args) if isinstance(q, Quantized) and q.data is result.data), result)
            return result
        return interop.pytorch().dispatch(self, args, kwargs, out)

    def _inline(self, trace: Trace, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if trace.guards or ("out" in kwargs and not self._out_is_argument):
            raise NotationError(f"inside an op, `{self.name}` cannot be called with out= or under kgen.when()")
        args, kwargs = self.definition.adopt(args, kwargs)
        limits.check(f"levels of ops that call ops, at `{self.name}`", trace.depth + 1, limits.NESTING)
        given = {id(t): t.variable.state() for t in containers.found([args, kwargs], _is_tensor)}
        trace.depth += 1
        try:
            result = self.definition(*args, **kwargs)
        finally:
            trace.depth -= 1

        def returned(tensor: Tensor) -> Tensor:
            """As from a call on arrays, a result is a tensor of its own unless it is an updated argument."""
            tensor.variable.settle()
            is_unchanged = given.get(id(tensor)) is tensor.variable.state()
            result = tensor.copy() if is_unchanged or (tensor.is_view and id(tensor) not in given) else tensor
            result._is_scalar = False
            return result

        return containers.replaced(result, _is_tensor, returned)

    @property
    def vjp(self) -> Op:
        """The backward pass, as an op: `op.vjp(grad, *args)` gives the gradient by each float array among `args`."""
        if "torch" in sys.modules and interop.is_in_dynamo():
            from kgen.jit.pytorch.dynamo import Backward

            return Backward(self)  # type: ignore[return-value]
        return self.derived(Vjp)

    def derived(self, kind: Callable[..., Definition], *details: Hashable) -> Op:
        """The op with these options whose definition is `kind(definition, *details)`. It is made once."""
        made, key = self._bindings.derived, (kind, *details)
        if key not in made:
            other = Op(kind(self.definition, *details))
            other.options = self.options
            made.setdefault(key, other)
        return made[key]

    def bind(self, /, *args: Any, **kwargs: Any) -> tuple[Bound, Arguments]:
        """The op bound to these shapes, types and parameters, and the arguments sorted by role."""
        try:
            return self._bindings.bind(self.definition, self.options, args, kwargs)
        except NeedsDispatch:
            return self._bindings.bind(self.definition, self.options, *interop.pytorch().inspected((args, kwargs)))

    def binding(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Binding, Arguments]:
        """As `bind`, with the Python state under which the bound op holds."""
        return self._bindings.binding(self.definition, self.options, args, kwargs)

    @property
    def operator_calls(self) -> dict[Hashable, Any]:
        """A cache for `kgen.jit.pytorch`, which is emptied with the op's own."""
        return self._bindings.operator_calls

    @property
    def replays(self) -> dict[Hashable, Callable[[Sequence[Any]], Any]]:
        """The ways of warm calls on tensors, by `replay_key`."""
        return self._bindings.replays

    def reference(self, /, *args: Any, **kwargs: Any) -> Any:
        """The op's result from a NumPy interpreter of the map as written. No input is changed."""
        bound, arguments = self.bind(*args, **kwargs)
        _require_data(arguments)
        values = bound.evaluate(bound.all_arrays(arguments.arrays), arguments.scalars)
        return bound.packed([values[tensor].copy() for tensor in bound.graph.outputs])

    def lower(self, /, *args: Any, target: str | targets.Target | None = None, **kwargs: Any) -> Program:
        """The kernels for these arrays or `Spec`s. Nothing is built, and with a `target` no device is needed."""
        out = None if self._out_is_argument else kwargs.pop("out", None)
        if self.definition.takes("target") and not isinstance(target, str | targets.Target | None):
            kwargs["target"], target = target, None
        with pointing_to_spec(self.definition, args):
            bound, arguments = self.bind(*args, **kwargs)
        bound.check(arguments.scalars)
        chosen = self.options.target if target is None else targets.named(target)
        if chosen is None:
            chosen = runtime.target_for(arguments.arrays, self.options.device)
        return bound.lower(arguments, chosen, out)

    def benchmark(self, /, *args: Any, **kwargs: Any) -> Benchmark:
        """Times the op on the device, beside a plain copy that moves as many bytes."""
        bound, arguments = self.bind(*args, **kwargs)
        _require_data(arguments)
        bound.specialise()
        return measuring.benchmark(bound, arguments)

    def tune(self, /, *args: Any, budget: float = 30.0, progress: bool = True, **kwargs: Any) -> Tuning:
        """Checks and times the legal plans for about `budget` seconds, and remembers the winners for this device."""
        if not isinstance(budget, numbers.Real) or not budget > 0:
            raise NotationError(f"budget must be a positive number of seconds, not {budget!r}")
        bound, arguments = self.bind(*args, **kwargs)
        _require_data(arguments)
        bound.specialise()
        result = measuring.tune(bound, arguments, budget, progress)
        self._bindings.forget(arguments)
        self.bind(*args, **kwargs)[0].specialise()
        return result

    def show(self, /, *args: Any, **kwargs: Any) -> Any:
        """A picture of where the elements go. Inputs are shapes, `Spec`s or arrays; images show before and after."""
        return viewing.view("maps", "op.show()").show(self, args, kwargs)

    def explore(self, /, *args: Any, **kwargs: Any) -> Any:
        """A Jupyter widget with sliders for the sizes and the vector width, which redraw the pictures and source."""
        return viewing.view("explore", "op.explore()").Explorer(self, args, kwargs)

    def latest_graph(self) -> Graph | None:
        """The map as it was last traced, if it has been."""
        binding = self._bindings.newest()
        return None if binding is None else binding.bound.graph

    def _repr_latex_(self) -> str | None:
        return viewing.rich("latex", "typeset", self)

    def export(
        self,
        folder: str | os.PathLike[str],
        /,
        *args: Any,
        name: str | None = None,
        abi: str = "native",
        target: str | os.PathLike[str] | targets.Target | None = None,
        typical_sizes: Mapping[str, int] | Sequence[Mapping[str, int]] = (),
        embed_source: bool = False,
        check: bool = False,
        **kwargs: Any,
    ) -> list[Path]:
        """Writes NAME.cl, NAME.h and NAME.json, beside the files that all exports share, and returns those three paths.

        Inputs are patterns such as "NxHxWx3:uint8", `Spec`s or arrays, and may be left out. A `target` adds fast
        variants for that device. With `check`, it writes nothing and returns the files that are out of date.
        """
        if not isinstance(folder, str | os.PathLike):
            raise NotationError(f"export() takes the path of a folder first, not {type(folder).__name__}")
        options = self.options if target is None else replace(self.options, target=targets.named(target))
        typical = [typical_sizes] if isinstance(typical_sizes, Mapping) else typical_sizes
        module = module_for(self.definition, options, args, kwargs, export_name(name, self.name), abi, typical)
        return export_files(module, Path(folder), embed_source, check)

    def with_options(self, **options: Any) -> Op:
        """The same op with a choice forced: `vec_size`, `target` (a profile), `device` or `block_bytes`."""
        for name in options.keys() - vars(self.options).keys():
            advice = "The options are vec_size, target, device and block_bytes."
            raise NotationError(f"unknown option `{name}`", advice=advice)
        if options.get("target") is not None:
            options["target"] = targets.named(options["target"])
        changed = copy.copy(self)
        changed.options = replace(self.options, **options)
        return changed


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Tensor)


def _require_data(arguments: Arguments, takes_lazy: bool = False) -> None:
    def check(slot: Slot) -> None:
        if slot.number is None or not isinstance(arguments.arrays[slot.number], Spec):
            return
        if slot.number not in arguments.foreign:
            raise NotationError(f"`{slot.name}` is a Spec, which has no data", advice="Pass an array, or use lower().")
        if not takes_lazy:
            raise NotationError(
                f"`{slot.name}` is a Dask array, which only a call takes", advice="Pass its .compute()."
            )

    if Spec in map(type, arguments.arrays):
        arguments.replaced(check)


@overload
def op(definition: str | Callable[..., Any], /, *, name: str | None = None, fill: Any = 0, **sizes: Any) -> Op: ...
@overload
def op(*, name: str | None = None) -> Callable[[Callable[..., Any]], Op]: ...
def op(definition: Any = None, /, *, name: str | None = None, fill: Any = 0, **sizes: Any) -> Any:
    """Makes an operator from the text of an index map, or, as a decorator, from a Python function.

    >>> kgen.op("out[2x] = in[x]", fill=-1)(np.array([7, 8]))
    array([ 7, -1,  8, -1])
    """
    if name is not None and not isinstance(name, str):
        raise NotationError(f"name must be a string, not {name!r}")
    if isinstance(definition, str):
        with compiling():
            return Op(TextMap(definition, name, fill, sizes))
    if sizes or fill != 0:
        raise NotationError("fill and sizes belong to the text form", advice="In Python, use kgen.tensor(fill=...).")
    if definition is None:
        return functools.partial(op, name=name)
    if not callable(definition):
        raise NotationError(f"kgen.op() takes the text of a map or a function, not {type(definition).__name__}")
    return functools.update_wrapper(Op(PythonFunction(definition, name)), definition, updated=())
