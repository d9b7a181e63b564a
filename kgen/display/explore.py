"""`op.explore`: sliders for the sizes and the vector width, over the pictures and the source that they give."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import ipywidgets as widgets

from kgen.display import failures, listing
from kgen.display.operands import each_input
from kgen.errors import Error
from kgen.jit import Op, Quantized
from kgen.options import VEC_SIZES
from kgen.program import Spec

_LOOK = {"style": {"description_width": "110px"}, "layout": {"width": "400px"}}


class Explorer(widgets.VBox):
    """`sliders` holds the controls by their labels, and `views` the picture, the work-items and the source."""

    def __init__(self, op: Op, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._op, self._args, self._kwargs = op, args, dict(kwargs)
        self.sliders: dict[str, Any] = {}
        #: For each input, the slider of each axis.
        self._axes: dict[str, list[Any]] = {}
        each_input(op, args, kwargs, self._add_axes)
        self._sizes = {name: value for name, value in kwargs.items() if type(value) in (int, range)}
        for name, value in self._sizes.items():
            if isinstance(value, range):
                self._add(name, widgets.SelectionSlider, options=value)
            else:
                self._add(name, widgets.IntSlider, value=value, min=min(value, 0), max=max(2 * value, 8))
        widths = [("auto", 0), *((str(size), size) for size in VEC_SIZES)]
        self._width = self._add("vector width", widgets.SelectionSlider, options=widths, value=op.options.vec_size or 0)
        kind = "cpu" if op.options.target is None else op.options.target.kind
        self._target = self._add("plan for", widgets.Dropdown, options=["cpu", "gpu"], value=kind)
        self.views = {title: widgets.HTML() for title in ("elements", "work-items", "source")}
        controls = widgets.Box(list(self.sliders.values()), layout={"flex_flow": "row wrap"})
        super().__init__([controls, *self.views.values()])
        self._update()

    def _add(self, label: str, kind: Any, **settings: Any) -> Any:
        if kind is not widgets.Dropdown:
            settings["continuous_update"] = False
        slider = self.sliders[label] = kind(description=label, **_LOOK, **settings)
        slider.observe(self._update, "value")
        return slider

    def _add_axes(self, name: str, given: Any) -> None:
        """An axis as long as one of an earlier input shares its slider, as the two must usually agree."""
        earlier = list(dict.fromkeys(slider for sliders in self._axes.values() for slider in sliders))
        own: list[Any] = []
        for axis, extent in enumerate(_plain(given).shape):
            slider = next((s for s in earlier if s.value == extent and s not in own), None)
            limits = {"value": extent, "min": min(extent, 1), "max": max(2 * extent, 40)}
            own.append(slider or self._add(f"{name} axis {axis}", widgets.IntSlider, **limits))
        self._axes[name] = own

    def _resized(self, name: str, given: Any) -> Any:
        """An array keeps its values for as long as it keeps its shape."""
        shape = tuple(slider.value for slider in self._axes[name])
        return given if shape == _plain(given).shape else Spec(shape, _plain(given).dtype)

    def _update(self, _: object = None) -> None:
        keywords = self._kwargs | {name: self.sliders[name].value for name in self._sizes}
        args, kwargs = each_input(self._op, self._args, keywords, self._resized)
        op = self._op.with_options(vec_size=self._width.value or None, target=self._target.value)
        pages = []
        try:
            pages.append(op.show(*args, **kwargs).html)
            program = op.lower(*args, **kwargs)
            pages += [program.show().html, listing.program_html(program)]
        except Error as error:
            pages.append(failures.error_html(error))
        for view, page in zip(self.views.values(), [*pages, "", ""]):
            view.value = page and f'<div style="line-height:1.4;margin-top:12px">{page}</div>'

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, Any]:
        """Where no kernel runs, as on GitHub, the first picture stands in."""
        fallback = {"text/html": self.views["elements"].value, "text/plain": f"<kgen explorer of {self._op.name}>"}
        return {**super()._repr_mimebundle_(**kwargs), **fallback}


def _plain(given: Any) -> Any:
    return given.data if isinstance(given, Quantized) else given
