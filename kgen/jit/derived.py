"""Definitions that are made from another: its backward pass, and its form for a batch of calls."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from inspect import Parameter, Signature
from typing import Any, NamedTuple

from kgen import dtypes, ir
from kgen.autodiff import gradients
from kgen.bind import Variable
from kgen.bind.open_ranges import involves_sizes
from kgen.errors import DTypeError, NotationError, ShapeError
from kgen.frontend import Operand, PythonFunction, Tensor, TextMap, as_tensor, containers, views
from kgen.frontend.function import adopted
from kgen.frontend.trace import current
from kgen.frontend.traced import as_expr, define
from kgen.frontend.vocabulary import constant
from kgen.ir.batching import Batching
from kgen.ir.rewriting import copy_of
from kgen.proof import Proof


class _Applied(NamedTuple):
    """A definition, traced on stand-ins of its own, so that it updates none of the caller's tensors."""

    inputs: list[ir.Tensor]
    #: What it returns, and then the last state of each input that it updates and does not return.
    results: list[ir.Tensor]


class Derived(PythonFunction):
    """A definition that takes the arguments of its `primal`, and reads the same Python state."""

    def __init__(self, primal: TextMap | PythonFunction, name: str) -> None:
        self.primal, self.name = primal, name
        if isinstance(primal, TextMap):
            tensors = (Parameter(n, Parameter.POSITIONAL_ONLY, annotation="Tensor") for n in primal.names.inputs)
            self.function, self.signature, self.is_method = primal, Signature(list(tensors)), False
        else:
            self.function, self.signature, self.is_method = primal.function, primal.signature, primal.is_method

    def parameter(self, label: int | str) -> str:
        return self.primal.parameter(label)

    def role(self, label: int | str) -> str:
        return self.primal.role(label)

    def takes(self, keyword: str) -> bool:
        return self.primal.takes(keyword)

    def adopt(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        return adopted(args, kwargs, lambda label: self.role(label) in ("array", "tensor"))

    def _apply(
        self, args: Sequence[Any], kwargs: Mapping[str, Any], stand_in: Callable[[int, ir.Tensor], ir.Tensor]
    ) -> _Applied:
        """`stand_in` is given each tensor among the arguments, with its number."""
        inputs: list[ir.Tensor] = []
        handles: list[Tensor] = []

        def own(tensor: Tensor) -> Tensor:
            inputs.append(stand_in(len(inputs), tensor.variable.state()))
            handles.append(Tensor(Variable(tensor.variable.name, base=inputs[-1])))
            return handles[-1]

        args, kwargs = containers.replaced((list(args), dict(kwargs)), _is_tensor, own)
        result = self.primal(*args, **kwargs)
        current().flush()
        returned = () if result is None else result if isinstance(result, tuple | list) else (result,)
        results = [as_tensor(tensor).variable.state() for tensor in returned]
        states = (handle.variable.state() for handle in handles)
        return _Applied(inputs, results + [state for state in states if state not in inputs and state not in results])


class Vjp(Derived):
    """The backward pass: from the gradients by an op's results, and its arguments, to the gradients by its inputs."""

    def __init__(self, primal: TextMap | PythonFunction, wanted: Sequence[int] | None = None) -> None:
        """`wanted` numbers the arrays, as a call passes them, whose gradients it returns. By default, all of floats."""
        super().__init__(primal, f"{primal.name}_vjp")
        self.wanted = wanted
        #: The place and the name of the argument that it adds. A method's instance stays first.
        self.place, self.keyword = int(self.is_method), "grad"
        while primal.takes(self.keyword):
            self.keyword = f"grad_{self.keyword}"
        parameters = list(self.signature.parameters.values())
        by_position = any(parameter.kind == Parameter.POSITIONAL_ONLY for parameter in parameters[self.place :])
        kind = Parameter.POSITIONAL_ONLY if by_position else Parameter.POSITIONAL_OR_KEYWORD
        parameters.insert(self.place, Parameter(self.keyword, kind))
        self.signature = Signature(parameters)

    def parameter(self, label: int | str) -> str:
        return self.keyword if label in (self.place, self.keyword) else self.primal.parameter(self._own(label))

    def role(self, label: int | str) -> str:
        return "value" if label in (self.place, self.keyword) else self.primal.role(self._own(label))

    def takes(self, keyword: str) -> bool:
        return keyword == self.keyword or self.primal.takes(keyword)

    def _own(self, label: int | str) -> int | str:
        return label - 1 if isinstance(label, int) and label > self.place else label

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if self.keyword in kwargs:
            grad = kwargs.pop(self.keyword)
        elif len(args) > self.place:
            grad, args = args[self.place], (*args[: self.place], *args[self.place + 1 :])
        else:
            raise NotationError(f"{self.name}() takes `{self.keyword}`, and then the arguments of {self.primal.name}()")
        if self.wanted is None:
            ranks = {name: rank for rank, name in enumerate(self.signature.parameters)}
            kwargs = dict(sorted(kwargs.items(), key=lambda item: ranks.get(self.parameter(item[0]), len(ranks))))
        trace = current()
        outer = trace.surrogates
        surrogates = trace.surrogates = {} if outer is None else outer
        try:
            inputs, results = self._apply(args, kwargs, lambda _, tensor: copy_of(tensor, tensor.name))
        finally:
            trace.surrogates = outer
        wanted = [t for t in inputs if _is_inexact(t)] if self.wanted is None else [inputs[n] for n in self.wanted]
        self._require_floats("takes", inputs)
        self._require_floats("returns", results)
        _prove(results)
        found = [_handle(tensor) for tensor in gradients(self._seeds(grad, results), wanted, surrogates)]
        return found[0] if len(found) == 1 and self.wanted is None else tuple(found)

    def _require_floats(self, verb: str, tensors: Sequence[ir.Tensor]) -> None:
        if not any(map(_is_inexact, tensors)):
            types = " and ".join(dict.fromkeys(tensor.dtype.name for tensor in tensors))
            raise DTypeError(f"`{self.primal.name}` has no gradient: it {verb} {types or 'no arrays'}, and no floats")

    def _seeds(self, grad: Any, results: Sequence[ir.Tensor]) -> list[tuple[ir.Tensor, ir.Tensor]]:
        """Each float result that has a gradient, and that gradient."""
        is_several = isinstance(grad, tuple) or (isinstance(grad, list) and containers.holds(grad, _is_tensor))
        grads, floats = grad if is_several else [grad], list(filter(_is_inexact, results))
        if len(grads) not in (len(results), len(floats)):
            raise NotationError(
                f"`{self.primal.name}` has {len(results)} results, but `{self.keyword}` has {len(grads)}",
                advice="Pass a tuple with a gradient, or None, for each. An input that is updated counts as a result.",
            )
        pairs = zip(results if len(grads) == len(results) else floats, grads)
        return [
            (result, self._seed(given, result)) for result, given in pairs if given is not None and result in floats
        ]

    def _seed(self, given: Any, result: ir.Tensor) -> ir.Tensor:
        if isinstance(given, Operand | int | float) and not isinstance(given, Tensor):
            number = ir.build.cast(as_expr(given), dtypes.accumulator(result.dtype))
            return define(views.axes_of(result.shape), number, self.keyword).variable.state()
        seed = (given if isinstance(given, Tensor) else constant(given)).variable.state()
        if seed.shape != result.shape:
            raise ShapeError(
                f"`{self.keyword}` has shape {seed.shape}, but the result of `{self.primal.name}` has {result.shape}",
                advice=f"{self.name}() takes `{self.keyword}` first, and then the arguments of {self.primal.name}().",
            )
        return seed


class Batched(Derived):
    """An op over a further leading axis of some arrays. It returns a tuple, updated inputs included."""

    def __init__(self, primal: TextMap | PythonFunction, batched: Collection[int]) -> None:
        """`batched` numbers those arrays, as a call passes them."""
        super().__init__(primal, primal.name)
        self.batched = batched

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        wholes: dict[ir.Tensor, ir.Tensor] = {}

        def sample(number: int, tensor: ir.Tensor) -> ir.Tensor:
            if number not in self.batched:
                return tensor
            one = ir.Tensor(tensor.name, tensor.shape[1:], tensor.dtype)
            wholes[one] = tensor
            return one

        results = self._apply(args, kwargs, sample).results
        batching = Batching(wholes, next(iter(wholes.values())).shape[0])
        return tuple(map(_handle, batching.of(results, current().surrogates or {})))


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Tensor)


def _is_inexact(tensor: ir.Tensor) -> bool:
    return dtypes.is_float(tensor.dtype) or tensor.dtype.kind == "c"


def _handle(tensor: ir.Tensor) -> Tensor:
    return Tensor(Variable(tensor.name, base=tensor))


def _prove(results: Sequence[ir.Tensor]) -> None:
    """A map that is refused has no backward pass either, though that may use none of its faulty statements."""
    graph = ir.Graph("", (), tuple(results))
    if not any(involves_sizes(s.extents, *s.expressions) for tensor in graph.tensors() for s in tensor.statements):
        Proof(graph)
