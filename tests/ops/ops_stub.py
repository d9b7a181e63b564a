"""Writes kgen/ops/__init__.pyi, from which type checkers and editors learn each operator's parameters.

An operator's own annotations describe what it is traced with. A caller passes arrays of any library in place of
tensors, NumPy's scalars in place of Python's, and `out=`, which no generic type can express.
"""

import inspect
import types
import typing
from collections.abc import Sequence
from pathlib import Path

import kgen
from kgen import ops

PATH = Path(ops.__file__).with_suffix(".pyi")
HEAD = """\
# Written by `make stub` from the operators' signatures.
# mypy: disable-error-code="override, overload-cannot-match"
# ruff: noqa
# fmt: off
from collections.abc import Sequence
from typing import Any, SupportsFloat, SupportsIndex, TypeAlias, overload

import numpy as np

from kgen import Op, Tensor, Value

_Array: TypeAlias = Any
_Bool: TypeAlias = int | np.bool_
_Float: TypeAlias = SupportsFloat | Tensor | Value
_Int: TypeAlias = SupportsIndex
"""
PLAIN = {
    kgen.Tensor: "_Array", bool: "_Bool", float: "_Float", int: "_Int", str: "str", type(None): "None",
    typing.Any: "Any",
}  # fmt: skip


def spelled(hint):
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return " | ".join(dict.fromkeys(map(spelled, parts)))
    return f"Sequence[{spelled(parts[0])}]" if origin is Sequence else PLAIN[hint]


def call(function, first):
    """The `__call__` of one form of an operator, whose first parameter may have another name."""
    hints, texts = typing.get_type_hints(function), ["self"]
    for parameter in inspect.signature(function).parameters.values():
        name = first if first and texts == ["self"] else parameter.name
        texts += ["*"] * (parameter.kind is parameter.KEYWORD_ONLY and "*" not in texts)
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        texts.append(f"{name}: {spelled(hints[parameter.name])}{default}")
    return f"def __call__({', '.join([*texts, *['*'] * ('*' not in texts)])}, out: _Array = None) -> Any: ..."


def declared(name):
    function = getattr(ops, name).definition.function
    calls = [call(*form) for form in getattr(function, "forms", [(function, None)])]
    lines = [f"    {line}" for text in calls for line in ["@overload"] * (len(calls) > 1) + [text]]
    return "\n".join([f"class _{name}(Op):", *lines, f"{name}: _{name}\n"])


def stub():
    return "\n".join([HEAD, *map(declared, ops.__all__), f"__all__ = {ops.__all__}\n"])


if __name__ == "__main__":
    PATH.write_text(stub())
