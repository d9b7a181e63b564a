"""Seeded data, and the two ways in which an operator is compared with NumPy."""

from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import pytest

from kgen import ops

MOVED = ("float32", "uint8", "float16", "int64", "bool", "bfloat16", "complex64")
FLOATS = ("float32", "float16", "float64", "bfloat16")
NUMBERS = (*FLOATS[:2], "uint8", "int32", *FLOATS[2:])
#: Odd, unit and empty images, as NCHW.
IMAGES = ((2, 3, 7, 19), (1, 1, 1, 1), (0, 3, 2, 2), (2, 3, 0, 5))


def is_float(dtype):
    return np.dtype(dtype).kind == "f" or np.dtype(dtype) == ml_dtypes.bfloat16


def data(shape, dtype="float32", seed=0):
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(rng.integers(max(limits.min, -9999), min(limits.max, 9999), shape, dtype, endpoint=True))
    values = 3 * rng.standard_normal(shape)
    return np.asarray(values > 0 if dtype.kind == "b" else values * (1 + 2j) if dtype.kind == "c" else values, dtype)


def rounded(values, like):
    """Exact results in the type that an operator gives for `like`: its own if a float, else float32."""
    return np.asarray(values).astype(like.dtype if is_float(like.dtype) else "float32")


def averaged(values, like):
    """As `rounded`, but integers that float32 cannot hold give float64."""
    return np.asarray(values, "float64") if like.dtype.kind in "iu" and like.itemsize >= 4 else rounded(values, like)


def nhwc(x):
    return np.moveaxis(x, -3, -1)


def nchw(x):
    return np.moveaxis(x, -1, -3)


def same(got, want, ulps=0):
    """Equal shapes and types, and values within `ulps` of float32 or float64 work, rounded once to 16 bits."""
    if isinstance(want, list | tuple):
        for got_part, want_part in zip(got, want, strict=True):
            same(got_part, want_part, ulps)
        return
    want = np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if is_float(want.dtype):
        tolerance = (min(ulps, 1) if want.itemsize == 2 else ulps) * float(ml_dtypes.finfo(want.dtype).eps)
        np.testing.assert_allclose(got.astype("float64"), want.astype("float64"), rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(got, want)


def proved_reference(op, *args, **params):
    """The reference's result, for a map that also passes the proofs."""
    bound, arguments = op.bind(*args, **params)
    bound.check(arguments.scalars)
    return op.reference(*args, **params)


@dataclass
class Case:
    """`want(x, **params)` is the operator in NumPy. `images` says which of x and the result change with `layout`."""

    name: str
    want: Callable
    variants: list[dict]
    shapes: tuple = IMAGES
    dtypes: tuple = MOVED
    images: str = ""
    ulps: int = 0
    #: Makes the positional arguments from x.
    arguments: Callable = lambda x: (x,)

    def check(self, run, shape, dtype, params, layout):
        x = data(shape, dtype)
        with np.errstate(all="ignore"):
            want = self.want(*self.arguments(x), **params)
        if layout == "NHWC":
            x = np.ascontiguousarray(nhwc(x)) if "in" in self.images else x
            want = nhwc(want) if "out" in self.images else want
            params = {**params, "layout": layout}
        same(run(getattr(ops, self.name), *self.arguments(x), **params), want, self.ulps)

    @property
    def layouts(self):
        return ("NCHW", "NHWC") if self.images else ("NCHW",)

    def sweep(self):
        """Every variant and layout: each type on the first shape, and each other shape in one type."""
        pairs = [(self.shapes[0], dtype) for dtype in self.dtypes] + [(s, self.dtypes[0]) for s in self.shapes[1:]]
        for params in self.variants:
            for layout in self.layouts:
                for shape, dtype in pairs:
                    try:
                        self.check(proved_reference, shape, dtype, params, layout)
                    except Exception as error:
                        error.add_note(f"{self.name} of {dtype}{list(shape)}, {layout}, {params}")
                        raise

    def on_device(self):
        """The first variant and, where there are more or another layout, the last in another type."""
        runs = [(self.variants[0], self.dtypes[0], "NCHW")]
        if len(self.variants) > 1 or self.images:
            runs.append((self.variants[-1], self.dtypes[1 % len(self.dtypes)], self.layouts[-1]))
        for params, dtype, layout in runs:
            self.check(lambda op, *args, **kwargs: op(*args, **kwargs), self.shapes[0], dtype, params, layout)


def each(cases):
    """Runs a test for each case, once through the reference and once on the device."""
    pairs = [(case, way) for case in cases for way in ("sweep", "on_device")]
    return pytest.mark.parametrize("run", [pytest.param(getattr(c, way), id=f"{c.name}-{way}") for c, way in pairs])


def over(name, *values):
    return [{name: value} for value in values]
