"""Choices that a user, a test or the tuner can force on the compiler."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

from kgen.errors import NotationError
from kgen.targets import Target

VEC_SIZES = (1, 2, 3, 4, 8, 16)


@dataclass(frozen=True)
class Options:
    vec_size: int | None = None
    target: Target | None = None
    device: Any = None
    #: Host arrays that hold more than this together are taken in blocks of at most this many bytes.
    block_bytes: int | None = None
    #: Given a key that identifies a kernel and its legal plans, best first, picks the plan to use.
    choose: Callable[[str, Sequence[Any]], Any] | None = None
    #: Temporaries take an offset, as other tensors do, so that one buffer can hold them all.
    shares_scratch: bool = False

    def __post_init__(self) -> None:
        if self.vec_size is not None and not (isinstance(self.vec_size, Integral) and self.vec_size in VEC_SIZES):
            raise NotationError(f"vec_size must be one of {', '.join(map(str, VEC_SIZES))}, not {self.vec_size!r}")
        if self.block_bytes is not None and not (isinstance(self.block_bytes, Integral) and self.block_bytes > 0):
            raise NotationError(f"block_bytes must be a positive integer, not {self.block_bytes!r}")
