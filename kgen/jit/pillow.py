"""Refuses a Pillow image that an image operator of `kgen.ops` would misread."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from kgen.errors import DTypeError, ShapeError
from kgen.frontend import PythonFunction, TextMap


def check_image(definition: TextMap | PythonFunction, image: Any, arguments: Iterable[Any]) -> None:
    """An image knows what an array does not: that its channels are last, or that its values are not colours."""
    module = getattr(definition.function, "__module__", "") if isinstance(definition, PythonFunction) else ""
    if not str(module).startswith("kgen.ops.") or not definition.takes("layout"):
        return
    if image.mode in ("P", "PA"):
        advice = "For its colours, pass image.convert('RGB') and layout='HWC'. For those numbers, np.asarray(image)."
        raise DTypeError(f"an image of mode {image.mode!r} holds positions in a palette", advice=advice)
    if len(image.getbands()) > 1 and not any(isinstance(given, str) and given.endswith("HWC") for given in arguments):
        headline = f"a Pillow image has its channels last, but `{definition.name}` looks for them first"
        raise ShapeError(headline, advice="Pass layout='HWC'.")
