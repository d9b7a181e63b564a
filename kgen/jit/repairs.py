"""Tries the repairs of a text map on the call that it failed in."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from kgen.errors import Error, ShapeError
from kgen.frontend import TextMap, Trace, slips
from kgen.jit.arguments import Arguments, Definition
from kgen.jit.tracing import trace_call
from kgen.proof import Proof


@contextmanager
def suggesting(arguments: Arguments | None) -> Iterator[None]:
    """An error inside names the slip in the map, if mending one gives a call that binds and is proved safe."""
    try:
        yield
    except Error as error:
        if arguments is None or not isinstance(definition := arguments.definition, TextMap):
            raise
        explained = slips.with_repair(error, definition.names, partial(_works, definition, arguments))
        raise explained.with_traceback(error.__traceback__) from None


@contextmanager
def pointing_to_spec(definition: Definition, args: Sequence[Any]) -> Iterator[None]:
    """A shape error inside says so if a tuple, which `show` takes for a shape, was taken for an array."""
    try:
        yield
    except ShapeError as error:
        for place, value in enumerate(args):
            if definition.role(place) == "tensor" and type(value) is tuple and all(type(n) is int for n in value):
                advice = f'The tuple {value} counts as data. For a shape, pass `kgen.Spec({value}, "float32")`.'
                raise ShapeError(error.headline, error.span, advice) from None
        raise


def _works(definition: TextMap, arguments: Arguments, text: str) -> bool:
    trial = copy.copy(arguments)
    try:
        trial.definition = TextMap(text, definition.name, definition.fill, definition.defaults)
        Proof(trace_call(trial, Trace(), trial.snapshot()).graph)
    except Error:
        return False
    return True
