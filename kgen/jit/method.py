"""An op that is a method, bound to its instance."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any


def _forwarded(name: str) -> Callable[..., Any]:
    def method(self: OpMethod, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(self.__func__, name)(self.__self__, *args, **kwargs)

    method.__name__, method.__doc__ = name, f"`Op.{name}`, with the instance as its first argument."
    return method


class OpMethod:
    """What `instance.op` gives. All instances share the op's traces and kernels.

    It has no slots, since `torch.compile` 2.11 would bind an op in a slot a second time.
    """

    def __init__(self, op: Any, instance: Any) -> None:
        self.__func__, self.__self__ = op, instance

    __call__, bind, reference, lower = map(_forwarded, ("__call__", "bind", "reference", "lower"))
    benchmark, tune, show, explore = map(_forwarded, ("benchmark", "tune", "show", "explore"))

    @property
    def name(self) -> str:
        return str(self.__func__.name)

    @property
    def vjp(self) -> OpMethod:
        return OpMethod(self.__func__.vjp, self.__self__)

    def export(self, folder: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> list[Path]:
        return list(self.__func__.export(folder, self.__self__, *args, **kwargs))

    def with_options(self, **options: Any) -> OpMethod:
        return OpMethod(self.__func__.with_options(**options), self.__self__)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OpMethod) and self.__func__ is other.__func__ and self.__self__ is other.__self__

    def __hash__(self) -> int:
        """`torch.compile` 2.11 asks for it before `__init__` has run."""
        return hash((id(getattr(self, "__func__", None)), id(getattr(self, "__self__", None))))

    def __repr__(self) -> str:
        return f"<kgen.Op {self.name} of {self.__self__!r}>"
