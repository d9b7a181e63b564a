"""`op.explore`: sliders for the sizes and the vector width, over the pictures and the source that they give."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import ipywidgets as widgets
from IPython.display import DisplayHandle, display
from markupsafe import Markup

from kgen.display import failures, listing, maps
from kgen.display.settings import Call, Place
from kgen.jit import Op
from kgen.options import VEC_SIZES

_LOOK = {"style": {"description_width": "90px"}, "layout": {"width": "360px", "max_width": "98%"}}
_VIEW = Markup('<div style="line-height:1.4;margin-top:12px">{}</div>')
# Sliders live in the kernel. Where it is gone, JupyterLab puts an error in their place, and this rule puts a hint.
_ORPHANED = ".jp-OutputArea-child:has(+* .kgen-explorer)>.jupyter-widgets.jp-OutputArea-output:not(:has(*))"
_OUTPUT = Markup(
    '<div class="kgen-explorer mathjax_ignore tex2jax_ignore"><style>{0}{{font-size:0}}'
    '{0}::after{{content:"Run the cell for the sliders.";font-size:13px}}</style><p>{1}</p>{2}</div>'
)


class Explorer(widgets.VBox):
    """`sliders` holds the controls by their labels, and `views` the picture, the work-items and the source."""

    def __init__(self, op: Op, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._op, self._call = op, Call(op, args, kwargs)
        self._outputs: list[DisplayHandle] = []
        self.sliders: dict[str, Any] = {}
        for setting in self._call.settings:
            self._add(setting.label, widgets.SelectionSlider, options=setting.values, value=setting.start)
        widths = [("auto", 0), *((str(size), size) for size in VEC_SIZES)]
        self._width = self._add("vector width", widgets.SelectionSlider, options=widths, value=op.options.vec_size or 0)
        kind = "cpu" if op.options.target is None else op.options.target.kind
        self._target = self._add("plan for", widgets.Dropdown, options=["cpu", "gpu"], value=kind)
        self.views = {title: widgets.HTML() for title in ("elements", "work-items", "source")}
        self._controls = widgets.Box(list(self.sliders.values()), layout={"flex_flow": "row wrap"})
        super().__init__([self._controls, *self.views.values()])
        self._update()

    def _add(self, label: str, kind: Any, **settings: Any) -> Any:
        if kind is not widgets.Dropdown:
            settings["continuous_update"] = False
        slider = self.sliders[label] = kind(description=label, **_LOOK, **settings)
        slider.observe(self._update, "value")
        return slider

    def _update(self, _: object = None) -> None:
        chosen = {place: self.sliders[s.label].value for s in self._call.settings for place in s.places}
        self._draw(chosen)
        for setting in self._call.settings:
            slider, offered = self.sliders[setting.label], tuple(self._call.offered(setting, chosen))
            if offered != tuple(slider.options):
                slider.unobserve(self._update, "value")
                slider.options = offered  # This moves the slider to its start.
                slider.value = chosen[setting.places[0]]
                slider.observe(self._update, "value")

    def _draw(self, chosen: Mapping[Place, int]) -> None:
        args, kwargs = self._call.arguments(chosen)
        op = self._op.with_options(vec_size=self._width.value or None, target=self._target.value)
        pages = []
        try:
            pages.append(maps.show(op, args, kwargs, self._call.has_images).html)
            program = op.lower(*args, **kwargs)
            pages += [program.show().html, listing.program_html(program)]
        except Exception as error:  # A widget's callback has nowhere to raise it.
            pages.append(failures.error_html(error))
        for view, page in zip(self.views.values(), [*pages, "", ""]):
            view.value = page and str(_VIEW.format(Markup(page)))
        for output in self._outputs:
            output.update(self._bundle(), raw=True)

    def _bundle(self) -> dict[str, str]:
        values = {label: slider.value for label, slider in self.sliders.items()}
        values["vector width"] = self._width.value or "auto"
        settings = "; ".join(f"{label}: {value}" for label, value in values.items())
        views = Markup("".join(view.value for view in self.views.values()))
        html = _OUTPUT.format(Markup(_ORPHANED), settings, views)
        return {"text/html": str(html), "text/plain": f"<kgen explorer of {self._op.name}, at {settings}>"}

    def _ipython_display_(self) -> None:
        """Only the sliders are a widget. The views are an ordinary output, which a saved notebook keeps."""
        display(self._controls._repr_mimebundle_() | {"text/plain": "Run the cell for the sliders."}, raw=True)
        self._outputs.append(display(self._bundle(), raw=True, display_id=True))
