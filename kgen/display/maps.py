"""`op.show`: picks the view for a call."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from kgen import ir, out_of_core, runtime
from kgen.display import elements, photos
from kgen.display.canvas import shortened
from kgen.display.follow import CellValues, steering
from kgen.display.operands import with_specs
from kgen.display.picture import Picture
from kgen.display.sheet import Sheet
from kgen.errors import RaceError
from kgen.exclusive import compiling
from kgen.frontend import TextMap
from kgen.jit import Op
from kgen.jit.bound import Bound
from kgen.program import Spec

# What the reference computes in a moment.
_AFFORDABLE = 3_000_000
_MOST_LINES = 4


def show(op: Op, args: Sequence[Any], kwargs: Mapping[str, Any], as_images: bool | None = None) -> Picture:
    """`as_images` picks the view. By default, the arrays do."""
    args, kwargs = with_specs(op, args, kwargs, "show")
    bound, arguments = op.bind(*args, **kwargs)
    graph, scalars = bound.graph, arguments.scalars
    bound.check(scalars)
    given = {
        tensor: runtime.to_host(array) if runtime.is_device_array(array) else array
        for tensor, array in zip(graph.inputs, bound.all_arrays(arguments.arrays))
        if not isinstance(array, Spec)
    }
    has_data, is_affordable = len(given) == len(graph.inputs), _points(graph) <= _AFFORDABLE
    updated = [graph.final(tensor) for tensor in graph.inputs if graph.final(tensor) is not tensor]
    results = _named([*graph.outputs, *updated], isinstance(op.definition, TextMap))
    inputs = {tensor: tensor.name for tensor in graph.inputs}
    sheet = Sheet()
    _title(sheet, op)
    with compiling():
        if has_data and (has_images(graph, given.values()) if as_images is None else as_images):
            arrays = list(given.values())
            values = (_evaluate if is_affordable else _run)(bound, arrays, scalars)
            photos.draw(sheet, [(t.name, a) for t, a in given.items()], [(n, values[t]) for t, n in results.items()])
        else:
            contents = None
            if is_affordable:  # Zeros in place of shapes still tell what the gaps and the padding hold.
                arrays = [given[t] if t in given else np.zeros(t.shape, t.dtype) for t in graph.inputs]
                contents = _evaluate(bound, arrays, scalars) if steering(graph) <= given.keys() or has_data else None
            known = contents if has_data and contents else given
            elements.draw(sheet, graph, results, CellValues(known, scalars), contents, has_data)
    sides = (", ".join(f"{name} {tensor.shape}" for tensor, name in side.items()) for side in (inputs, results))
    return sheet.picture(shortened(f"{op.name}, from {' to '.join(side or 'nothing' for side in sides)}", 300))


def has_images(graph: ir.Graph, arrays: Collection[np.ndarray]) -> bool:
    """Whether a call with these arrays is best shown before and after."""
    return any(photos.is_photo(array, grey=_points(graph) <= _AFFORDABLE) for array in arrays)


def _named(results: Sequence[ir.Tensor], has_names: bool) -> dict[ir.Tensor, str]:
    """A function's results have no names of the user's, unless they are inputs that it updates."""
    fresh = [] if has_names else [tensor for tensor in dict.fromkeys(results) if tensor.origin.statements]
    made_up = {tensor: f"out{number}" if len(fresh) > 1 else "out" for number, tensor in enumerate(fresh)}
    return {tensor: made_up.get(tensor, tensor.name) for tensor in results}


def _title(sheet: Sheet, op: Op) -> None:
    lines = [op.name]
    if isinstance(op.definition, TextMap):
        names = op.definition.names
        spans = (names.source.span(line.node) for line in names.lines)
        lines = [" ".join(span.text[span.start : span.end].split()) for span in spans]
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = [f"and {len(lines) - _MOST_LINES + 1} more statements"]
    for line in lines:
        sheet.text(shortened(line, 220), "code")


def _points(graph: ir.Graph) -> int:
    tensors = graph.tensors()
    return sum(max([math.prod(t.shape), *(math.prod(s.extents.values()) for s in t.statements)]) for t in tensors)


def _evaluate(bound: Bound, arrays: Sequence[np.ndarray], scalars: Mapping[str, Any]) -> dict[ir.Tensor, Any]:
    """Every tensor, from the reference. Positions that repeat raise the error that a call would."""
    try:
        return bound.evaluate(arrays, scalars)
    except RaceError:
        raise out_of_core.find_stray(bound.graph, arrays, scalars, bound.options) from None


def _run(bound: Bound, arrays: Sequence[np.ndarray], scalars: Mapping[str, Any]) -> dict[ir.Tensor, Any]:
    """The results from the device. The user's arrays stay as they are."""
    graph = bound.graph
    arrays = [array if graph.final(tensor) is tensor else array.copy() for tensor, array in zip(graph.inputs, arrays)]
    result = bound.run(arrays[: len(arrays) - len(bound.constants)], scalars, None)
    results = result if isinstance(result, tuple) else (result,)
    plain = (item if isinstance(item, np.ndarray | None) else item.data for item in results)
    return dict(zip(map(graph.final, graph.inputs), arrays)) | dict(zip(graph.outputs, plain))
