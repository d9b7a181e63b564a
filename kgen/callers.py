"""Tells a stand-in for a number whether it is kgen that asks, or the code that is being traced."""

from __future__ import annotations

import sys
from types import FrameType


def is_asked_by_user() -> bool:
    """Whether the special method that calls this was invoked by code outside kgen."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None and frame.f_globals.get("__name__") == "abc":  # isinstance() with an abstract class
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] != "kgen"
