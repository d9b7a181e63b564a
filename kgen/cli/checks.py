"""The checks of `kgen devices --check`: maps that reach every kind of kernel, compared with the reference."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

import kgen
from kgen import dtypes, runtime
from kgen.schedule import Plan


@dataclass(frozen=True)
class Check:
    """A map of the input `a`."""

    name: str
    text: str
    shape: tuple[int, ...]
    dtype: str
    way: Literal["host", "device view", "export"] = "host"
    #: Relative. Most results are exact, since the inputs are small integers.
    tolerance: float = 0


_TRANSPOSE = "out[x, y] = a[y, x]"
_BORDER = "a: [H, W]; out[y, x] = a[y - 1, x - 1] if 0 < y <= H and 0 < x <= W else 0 for y < H + 2, x < W + 2"
CHECKS = (
    Check("elementwise", "out[y, x] = a[y, x + 1] * 3 + 1", (37, 1028), "float32"),
    Check("transpose of bytes", _TRANSPOSE, (301, 277), "uint8"),
    Check("transpose of floats", _TRANSPOSE, (256, 320), "float32"),
    Check("pixels to planes", "out[c, y, x] = a[y, x, c]", (45, 203, 3), "uint8"),
    Check("border", _BORDER, (29, 203), "int16"),
    Check("window", "out[y, x] max= a[2y + i, 2x + j] for i < 3, j < 3", (41, 203), "int8"),
    Check("rows reduced", "_top[y] max= a[y, x]; out[y, x] = a[y, x] - _top[y]", (19, 1031), "float32"),
    Check("columns reduced", "out[x] += a[y, x]", (700, 131), "int32"),
    Check("long sum", "out[] += a[i]", (100_003,), "float32"),
    Check("scan", "out[y, x] += a[y, k] for k <= x", (19, 1031), "float32"),
    Check("gather", "out[y, x] = a[a[y, 0], x]", (128, 67), "int32"),
    Check("scatter", "out: [7]; out[a[y, x] % 7] += 1", (50, 203), "int32"),
    Check("update in place", "a: inout; a[y, x] = a[y, x] + 1", (7, 203), "uint8"),
    Check("device array view", _TRANSPOSE, (131, 150), "uint16", "device view"),
    Check("size-generic kernel", _TRANSPOSE, (301, 277), "float32", "export"),
    Check("8-bit division", "out[i] = (a[i] - 50) // (a[i + 1] % 5 - 2)", (1031,), "int8"),
    Check("64-bit integers", "out[i] = (a[i] - 50) * 1000000000007 // (a[i + 1] + 1)", (1031,), "int64"),
    Check("float16", "out[i] = a[i] * a[i + 1] + 0.1", (1031,), "float16"),
    Check("bfloat16", "out[i] = a[i] * a[i + 1] + 0.1", (1031,), "bfloat16"),
    Check("float64", "out[i] = a[i] * 0.1 + a[i + 1]", (1031,), "float64"),
    Check("rounding", "out[i] = saturate(rint((a[i] - 50) * 3.5), int8)", (1031,), "float32"),
    Check("functions", "out[i] = exp(a[i] / 16) + log(a[i] + 1) + sin(a[i])", (1031,), "float32", tolerance=1e-5),
)


def use_device(wanted: str | None) -> str:
    """Makes it the process's device, and describes it."""
    runtime.set_device(wanted)
    device = runtime.resolve_device()
    target = runtime.target_of(device)
    return f"{target.name}, driver {device.driver_version}, with a {target.kind.upper()}'s kernels"


def run_check(check: Check) -> tuple[str, str]:
    """The verdict ("ok", "skipped" or "failed"), and the kinds of kernel that ran or else the reason."""
    if check.dtype == "float64" and not runtime.target_of(runtime.resolve_device()).float64:
        return "skipped", "the device has no float64"
    op = kgen.op(check.text)
    array = np.random.default_rng(0).integers(0, 100, check.shape).astype(dtypes.resolve(check.dtype))
    wanted = op.reference(array[1:, ::-1] if check.way == "device view" else array)
    kinds = []
    for kind, run in _variants(op, check):
        given = kgen.to_device(array)[1:, ::-1] if check.way == "device view" else array.copy()
        got = runtime.to_host(run(given))
        right = np.isclose(got, wanted, rtol=check.tolerance, atol=0) if check.tolerance else got == wanted
        if not right.all():
            return "failed", f"{kind}: {np.count_nonzero(~right)} of {right.size} values are wrong"
        kinds.append(kind)
    return "ok", ", ".join(kinds)


def _variants(op: kgen.Op, check: Check) -> Iterator[tuple[str, Callable[..., Any]]]:
    """The op under its best plan of each kind, since larger shapes and tuning choose other kinds than this shape."""
    if check.way == "export":
        with tempfile.TemporaryDirectory() as folder:
            loaded = kgen.load(op.export(folder, f"HxW:{check.dtype}")[2])
        yield "generic", loaded
        return
    kinds: list[str] = []

    def note(_: str, plans: Sequence[Plan]) -> Plan:
        kinds.extend(map(_kind, plans))
        return plans[0]

    op.with_options(choose=note).lower(kgen.Spec(check.shape, check.dtype))
    for kind in dict.fromkeys(kinds):
        yield kind, op.with_options(choose=_preferring(kind))


def _kind(plan: Plan) -> str:
    return "+".join([plan.kind, *(name for name in ("streaming", "prefetch") if name in plan.choices)])


def _preferring(kind: str) -> Callable[[str, Sequence[Plan]], Plan]:
    return lambda _, plans: next((plan for plan in plans if _kind(plan) == kind), plans[0])
