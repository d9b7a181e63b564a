"""Scans along each axis, an integral image, and a scatter of rows beside the same gather."""

from __future__ import annotations

import kgen
from benchmarks.case import Case, Input, fixed
from kgen import ops

# The peers add one term after another in float32, so theirs is the larger error.
TOLERANCE = 1e-3


def cumsum(name: str, shape: tuple[int, ...], axis: int, dtype: str = "float32") -> Case:
    return Case(
        name,
        (Input(shape, dtype),),
        fixed(ops.cumsum, axis, dtype),
        lambda xp, x: xp.cumsum(x, axis, dtype),
        lambda torch, x: torch.cumsum(x, axis, dtype=x.dtype),
        TOLERANCE if dtype == "float32" else 0,
    )


def store_rows(module, cache, slots, rows):
    cache[slots] = rows
    return cache


def moved_rows(width: int, dtype: str) -> tuple[Case, Case]:
    rows, slots = Input((4096, width), dtype), Input((4096,), "int64", is_permutation=True)
    gather = kgen.op("out[t, d] = cache[slots[t], d]", name="gather_rows")
    scatter = kgen.op("cache: inout; cache[slots[t], d] = rows[t, d]", name="scatter_rows")

    def take(module, cache, slots):
        return cache[slots]

    return (
        Case(f"gather of rows of {width} {dtype}", (rows, slots), gather, take, take),
        Case(f"scatter of rows of {width} {dtype}", (rows, slots, rows), scatter, store_rows, store_rows),
    )


CASES = (
    cumsum("cumsum, first axis", (1024, 16384), 0),
    cumsum("cumsum, middle axis", (16, 512, 512), 1),
    cumsum("cumsum, last axis", (256, 4096), 1),
    cumsum("cumsum, short rows", (4096, 64), 1),
    cumsum("cumsum, odd rows", (255, 1001), 1, "int32"),
    cumsum("cumsum, one vector", (1 << 20,), 0, "int32"),
    Case(
        "cummax, last axis",
        (Input((256, 4096)),),
        fixed(ops.cummax, 1),
        None,
        lambda torch, x: torch.cummax(x, 1).values,
    ),
    Case(
        "integral images",
        (Input((1, 1080, 1920), "uint8"),),
        kgen.op("out: int32; out[n, y, x] += image[n, j, k] for j <= y, k <= x", name="integral"),
        lambda xp, x: x.cumsum(1, "int32").cumsum(2, "int32"),
        lambda torch, x: x.cumsum(1, dtype=torch.int32).cumsum(2, dtype=torch.int32),
    ),
    *moved_rows(1024, "float16"),
    *moved_rows(128, "float32"),
)
