"""The numbers in a call that `op.explore` lets a user change, and the values at which each of them works."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kgen import runtime
from kgen.display import maps, photos
from kgen.display.follow import steering
from kgen.display.operands import each_input, with_specs
from kgen.errors import NotationError
from kgen.frontend import TextMap
from kgen.jit import Op, Quantized
from kgen.jit.quantized import described
from kgen.program import Spec

# Every length up to the first is offered, and beyond it about so many.
_DENSE, _SPARSE = 24, 8
#: An input's name and an axis, or else None and the position or keyword of an integer.
Place = tuple[str | None, int | str]


@dataclass(frozen=True)
class Setting:
    """One number, which may stand in several places because they have to agree."""

    label: str
    places: tuple[Place, ...]
    start: int
    values: Sequence[int]
    #: The user chose the values.
    is_given: bool = False


class Call:
    """A call whose `settings` can be changed."""

    def __init__(self, op: Op, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._op = op.with_options()  # A copy, so that the trials are not taken for calls.
        given: dict[Any, Any] = {**dict(enumerate(args)), **_defaults(op, args, kwargs), **kwargs}
        numbers = [_number(op, label, value) for label, value in given.items() if type(value) in (int, range)]
        self._count, self._given = len(args), given | {s.places[0][1]: s.start for s in numbers}
        with_specs(op, *self._split(self._given), "explore")
        inputs: dict[str, Any] = {}
        each_input(op, args, kwargs, lambda name, value: inputs.setdefault(name, _data(value, name)))
        self.has_images = self._needs_data = False
        with suppress(Exception):  # The explorer shows the error.
            graph = self._bound({})[0].graph
            self._needs_data = bool(steering(graph))
            arrays = [array for array in inputs.values() if not isinstance(array, Spec)]
            self.has_images = len(arrays) == len(inputs) and maps.has_images(graph, arrays)
        axes = [axis for name, array in inputs.items() for axis in self._axes(name, array)]
        self._starts = {setting.places[0]: setting.start for setting in (*axes, *numbers)}
        self._tried: dict[Hashable, bool] = {}
        self.settings = [s for s in self._joined([*axes, *numbers]) if s.is_given or len(self.offered(s, {})) > 1]

    def offered(self, setting: Setting, chosen: Mapping[Place, int]) -> Sequence[int]:
        """The values at which a setting works while the others are as `chosen`. All of them, if the call fails."""
        if setting.is_given or not self._works(chosen):
            return setting.values
        return [n for n in setting.values if self._works({**chosen, **dict.fromkeys(setting.places, n)})]

    def arguments(self, chosen: Mapping[Place, int], with_data: bool = True) -> tuple[list[Any], dict[str, Any]]:
        """The call with other numbers in some places. An array stays an array."""

        def resized(name: str, given: Any) -> Any:
            data = _data(given, name)
            shape = tuple(chosen.get((name, axis), extent) for axis, extent in enumerate(data.shape))
            if shape == data.shape:
                return given
            data = self._resized(data, shape) if with_data and not isinstance(data, Spec) else Spec(shape, data.dtype)
            return replace(given, data=data) if isinstance(given, Quantized) else data

        numbers = {label: value for (name, label), value in chosen.items() if name is None}
        return each_input(self._op, *self._split(self._given | numbers), resized)

    def _split(self, given: Mapping[int | str, Any]) -> tuple[list[Any], dict[str, Any]]:
        keywords = {label: value for label, value in given.items() if isinstance(label, str)}
        return [given[place] for place in range(self._count)], keywords

    def _is_image(self, array: Any) -> bool:
        return self.has_images and photos.is_photo(array, grey=True)

    def _resized(self, array: Any, shape: Sequence[int]) -> np.ndarray:
        """An image is stretched. Any other array is cut short or repeated, so its first elements stay."""
        stretches, array = self._is_image(array), runtime.to_host(array) if runtime.is_device_array(array) else array
        for axis, (old, new) in enumerate(zip(array.shape, shape)):
            if new != old:
                array = array.take(np.arange(new) * old // new if stretches else np.arange(new) % old, axis)
        return array

    def _axes(self, name: str, array: Any) -> Iterator[Setting]:
        channel = photos.channel_axis(array.shape) if self._is_image(array) else None
        for axis, extent in enumerate(array.shape):
            if axis - len(array.shape) != channel and (extent or isinstance(array, Spec)):
                least = photos.SMALLEST if self._is_image(array) and extent >= photos.SMALLEST else min(extent, 1)
                yield Setting(f"{name} axis {axis}", ((name, axis),), extent, _lengths(least, extent))

    def _bound(self, chosen: Mapping[Place, int]) -> Any:
        args, kwargs = self.arguments(chosen, with_data=False)
        return self._op.bind(*args, **kwargs)

    def _works(self, chosen: Mapping[Place, int]) -> bool:
        key = frozenset({**self._starts, **chosen}.items())
        if key not in self._tried:
            self._tried[key] = self._try(chosen)
        return self._tried[key]

    def _try(self, chosen: Mapping[Place, int]) -> bool:
        try:
            bound, arguments = self._bound(chosen)
            bound.check(arguments.scalars)
            if self._needs_data and not self.has_images:
                maps.show(self._op, *self.arguments(chosen), as_images=False)
        except Exception:  # The function is the user's, and the arguments are a guess.
            return False
        return True

    def _joined(self, settings: Sequence[Setting]) -> Iterator[Setting]:
        """Numbers that start equal share a slider if they work only together. The fewest that do are joined."""
        left = list(settings)
        while left:
            first = left.pop(0)
            equal = [other for other in left if other.start == first.start and not (other.is_given or first.is_given)]
            groups = [*(g for n in range(min(len(equal), 3)) for g in itertools.combinations(equal, n)), tuple(equal)]
            trials = ((group, value) for value in (2 * first.start or 1, first.start - 1) for group in groups if equal)
            together = next((g for g, value in trials if self._works({s.places[0]: value for s in (first, *g)})), ())
            left = [other for other in left if other not in together]
            yield replace(first, places=(*first.places, *(place for other in together for place in other.places)))


def _data(given: Any, name: str) -> Any:
    return described(given.data if isinstance(given, Quantized) else given, name)


def _defaults(op: Op, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """The integers that an op has for the arguments that a call leaves out."""
    definition = op.definition
    if isinstance(definition, TextMap):
        defaults = definition.defaults
    else:
        parameters = definition.signature.parameters.values()
        defaults = {p.name: p.default for p in parameters if p.kind is not inspect.Parameter.POSITIONAL_ONLY}
    passed = set(map(definition.parameter, (*range(len(args)), *kwargs)))
    return {name: value for name, value in defaults.items() if type(value) in (int, range) and name not in passed}


def _number(op: Op, label: int | str, value: int | range) -> Setting:
    name = op.definition.parameter(label)
    if isinstance(value, int):
        # A positive number may be a divisor, so its slider starts at 1.
        values = _lengths(1, value, 8) if value > 0 else sorted({-n for n in _lengths(0, -value, 4)} | {*range(9)})
        return Setting(name, ((None, label),), value, values)
    if not value:
        low, high = sorted((value.start, value.stop))
        advice = f"Did you mean `range({low}, {max(high, low + 1)})`? A range stops before its second number."
        raise NotationError(f"`{name}={value}` has no values for a slider", advice=advice)
    return Setting(name, ((None, label),), value[0], value, is_given=True)


def _lengths(least: int, start: int, dense: int = _DENSE) -> list[int]:
    """Values from `least` to twice the start: all the small ones, those near the start, and some between."""
    near = range(max(start - 3, least), start + 4)
    between = (start * step // (_SPARSE // 2) for step in range(1, _SPARSE + 1))
    return sorted({least, *range(least, dense + 1), *near, *(n for n in between if n >= least)})
