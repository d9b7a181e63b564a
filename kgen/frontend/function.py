"""The Python form: a function that is traced. Its source text is never read."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from kgen.errors import NotationError
from kgen.frontend import containers
from kgen.frontend.host_arrays import is_host_array
from kgen.frontend.traced import Operand, Tensor, as_tensor, is_batched
from kgen.frontend.vocabulary import constant


class PythonFunction:
    def __init__(self, function: Callable[..., Any], name: str | None = None) -> None:
        self.function = function
        self.name = getattr(function, "__name__", "op") if name is None else name
        self.signature = inspect.signature(function)
        parameters = self.signature.parameters.values()
        self._positional = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self._rest = next((p.name for p in parameters if p.kind == p.VAR_POSITIONAL), "argument")
        self._roles = {p.name: _role(p.annotation) for p in parameters}
        self.is_method = _is_method(function, self._positional)

    def parameter(self, label: int | str) -> str:
        """The name of the argument at a position or under a keyword."""
        if isinstance(label, str):
            return label
        return self._positional[label] if label < len(self._positional) else f"{self._rest}{label}"

    def role(self, label: int | str) -> str:
        """Whether a list of numbers here is an array ("array"), a list of arrays ("arrays") or itself ("value")."""
        is_rest = isinstance(label, int) and label >= len(self._positional)
        return self._roles.get(self._rest if is_rest else self.parameter(label), "value")

    def takes(self, keyword: str) -> bool:
        return keyword in self._roles

    def adopt(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments of a call from inside another op."""
        return adopted(args, kwargs, lambda label: self.role(label) == "array")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise NotationError(f"{self.name}(): {error}", advice=f"It takes {', '.join(self._roles)}.") from None
        return self.function(*args, **kwargs)


def _is_method(function: Callable[..., Any], positional: Sequence[str]) -> bool:
    """Whether a function is written to take an instance. Any other op is left unbound where a class refers to it."""
    if not inspect.isfunction(function) or not positional:
        return False
    *scopes, name = function.__qualname__.split(".")
    return positional[0] in ("self", "cls") or (bool(scopes) and scopes[-1] != "<locals>" and name != "<lambda>")


def _role(annotation: Any) -> str:
    text = str(annotation)
    if "Tensor" not in text:
        return "value"
    return "arrays" if "Tensor]" in text or "Tensor, ...]" in text else "array"


def adopted(
    args: Sequence[Any], kwargs: Mapping[str, Any], wants_array: Callable[[int | str], bool]
) -> tuple[list[Any], dict[str, Any]]:
    """Arguments as an inner op would see them if it ran alone: arrays are tensors, and tensors are complete."""

    def adopt(value: Any, as_array: bool) -> Any:
        is_table = as_array and type(value) in (list, tuple)
        if is_table and not any(isinstance(item, Operand | np.ndarray) for item in value):
            return constant(value)
        if as_array and is_batched(value):
            return _complete(value)
        return containers.replaced(value, lambda member: isinstance(member, Tensor) or is_host_array(member), _complete)

    positional = [adopt(value, wants_array(place)) for place, value in enumerate(args)]
    return positional, {name: adopt(value, wants_array(name)) for name, value in kwargs.items()}


def _complete(value: Tensor | np.ndarray) -> Tensor:
    tensor = as_tensor(value)
    tensor.variable.settle()
    return tensor
