"""One benchmark case: its inputs, and the same work written for kgen and for each peer."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

import kgen

_NOISE = 4_194_301  # A prime, so that the repeats of the random data line up with no shape.


@dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    dtype: str = "float32"
    #: Values run from `low` to below `high`.
    low: float = -100
    high: float = 100
    #: Whether the leading axis grows with the case.
    scales: bool = True
    #: It has each position of its one axis once, in random order.
    is_permutation: bool = False

    def spec(self, factor: int) -> kgen.Spec:
        return kgen.Spec((self.shape[0] * (factor if self.scales else 1), *self.shape[1:]), self.dtype)

    def array(self, factor: int) -> np.ndarray:
        if self.is_permutation:
            return np.random.default_rng(1).permutation(self.spec(factor).shape[0]).astype(self.dtype)
        return np.resize(_noise(self.dtype, self.low, self.high), self.spec(factor).shape)


@cache
def _noise(dtype: str, low: float, high: float) -> np.ndarray:
    unsigned = dtype.startswith("u")
    return np.random.default_rng(1).uniform(0 if unsigned else low, 256 if unsigned else high, _NOISE).astype(dtype)


@dataclass(frozen=True)
class Case:
    name: str
    inputs: tuple[Input, ...]
    op: kgen.Op
    #: Takes NumPy or CuPy, then the inputs. Without it, PyTorch is the only peer.
    array_peer: Callable[..., Any] | None
    #: Takes the `torch` module, then the inputs.
    torch_peer: Callable[..., Any]
    #: Relative to the largest value. Only sums, whose order differs, need one.
    tolerance: float = 0
    #: PyTorch adds floats through atomics on a GPU, so its deterministic mode is a peer too.
    scatters_floats: bool = False

    def lower(self, factor: int, target: Any = "cpu") -> kgen.Program:
        return self.op.lower(*(given.spec(factor) for given in self.inputs), target=target)

    def factor(self, least_bytes: int) -> int:
        """How many times the leading axis must grow to move so many bytes. An odd axis stays odd."""
        factor = math.ceil(least_bytes / self.lower(1).count_bytes())
        factor += self.lower(factor).count_bytes() < least_bytes
        return factor | self.inputs[0].shape[0] % 2


def fixed(op: kgen.Op, *args: Any, **kwargs: Any) -> kgen.Op:
    """An op with its parameters filled in."""
    return kgen.op(lambda *tensors: op(*tensors, *args, **kwargs), name=op.name)


def permutation(name: str, shape: tuple[int, ...], dtype: str, axes: tuple[int, ...]) -> Case:
    return Case(
        name,
        (Input(shape, dtype),),
        fixed(kgen.ops.transpose, axes),
        lambda xp, x: xp.ascontiguousarray(x.transpose(axes)),
        lambda torch, x: x.permute(axes).contiguous(),
    )
