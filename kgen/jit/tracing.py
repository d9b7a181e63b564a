"""Traces one call of an op into a graph."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kgen import ir
from kgen.errors import DTypeError, Error, NotationError
from kgen.frontend import ACTIVE, NeedsValue, Operand, Tensor, Trace, Value, as_tensor, containers
from kgen.ir import Graph, build
from kgen.jit import quantized
from kgen.jit.arguments import Arguments, Slot
from kgen.jit.quantized import Parameters
from kgen.jit.state import Snapshot


@dataclass(frozen=True)
class Traced:
    """The graph of one call, and what is needed to return its results."""

    graph: Graph
    #: Arrays that the op brought in itself: the graph's last inputs.
    constants: tuple[Any, ...]
    #: Whether the op returns one array (Tensor), a tuple of them, or nothing.
    form: type
    quantization: tuple[Parameters | None, ...] = ()


def trace_call(arguments: Arguments, trace: Trace, snapshot: Snapshot, given: Sequence[Any] = ()) -> Traced:
    """Applies the op's definition to traced stand-ins for the arguments.

    `snapshot` is the state that it starts in, and `given` are the caller's own arguments.
    """
    trace.live_arrays = snapshot.live_arrays
    if "einops" in sys.modules or "einops" in snapshot.libraries:
        importlib.import_module("kgen.frontend.einops_backend")
    if snapshot.inspects_types and arguments.scalars:
        trace.needed.update(arguments.scalars)
        raise NeedsValue

    def stand_in(slot: Slot) -> Operand:
        if slot.number is None:
            return Value(ir.Scalar(*build.number_type(arguments.scalars[slot.name]), slot.name))
        array = arguments.arrays[slot.number]
        try:
            return Tensor(trace.add_input(slot.name, array.shape, array.dtype))
        except DTypeError as error:
            raise DTypeError(f"`{slot.name}`: {error.headline}", advice=error.advice) from None

    name = arguments.definition.name
    token = ACTIVE.set(trace)
    try:
        args, kwargs = arguments.replaced(stand_in)
        copies = list(containers.copies(tuple(given), (*args, *kwargs.values())))
        result = arguments.definition(*args, **kwargs)
        trace.flush()
        for copy in copies:
            _require_plain(copy.assigned())
        many = isinstance(result, tuple | list)
        results = () if result is None else result if many else (result,)
        outputs = tuple(as_tensor(tensor).variable.state() for tensor in results)
    except TypeError as error:
        if not isinstance(error, Error):  # Code written in C, as in `json`, takes no stand-in for a number.
            trace.needed.update(arguments.scalars)
        raise
    finally:
        ACTIVE.reset(token)
        displaced = snapshot.put_back_arrays()
    if displaced:
        advice = "Pass the array as an argument and update it, as in `a[...] = v`, or return the new one."
        raise NotationError(f"the op puts a traced value in place of the array {displaced[0]!r}", advice=advice)
    if result is None and not trace.updates:
        raise NotationError(f"`{name}` returns nothing and updates nothing", advice="Return the tensors it writes.")
    changed = [copy for copy in copies if not trace.needed and copy.write_back()]
    # A function that changes what it reads has to run again, even if the caller undoes the change.
    snapshot.is_volatile = bool(changed) or not snapshot.holds()
    graph = trace.graph(name, outputs)
    parameters: Sequence[Parameters | None] = ()
    if arguments.quantized:
        graph, parameters = quantized.carry(graph, arguments.quantized)
    return Traced(
        graph, tuple(trace.constants), tuple if many else Tensor if results else type(None), tuple(parameters)
    )


def _require_plain(assigned: Mapping[Any, Any]) -> None:
    """Raises unless these new members of an argument can be handed to the caller."""
    for label, member in assigned.items():
        for operand in containers.found(member, lambda value: isinstance(value, Operand)):
            if operand._is_number:
                operand._number()
            advice = "Update an array in place, as in `a[...] = v`, or return the new one."
            raise NotationError(f"the op puts a traced value in an argument, under {label!r}", advice=advice)
