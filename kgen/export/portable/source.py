"""The text of a size-generic export's source, and of the support file that all of them share."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Mapping
from functools import cache

from kgen import dtypes
from kgen.codegen.numerics.operations import Operations
from kgen.codegen.numerics.primitives import c
from kgen.codegen.render import environment
from kgen.dtypes import FLOAT32, FLOAT64, DType
from kgen.export import formulas
from kgen.export.manifest import Manifest, type_name
from kgen.export.portable.numerics import HALF_ARITHMETIC
from kgen.export.portable.text import KernelNames, Text, Value
from kgen.export.portable.values import Values
from kgen.export.portable.versions import DERIVED_TYPES, Merged, is_any_of
from kgen.export.portable.writer import Writer
from kgen.export.strided_storage import StridedStorage
from kgen.lowering.nodes import Node, Parameter, literal
from kgen.options import VEC_SIZES

#: No export can have this name.
SUPPORT_FILE = "kgen-support.cl"
_LINE_LENGTH, _SHORTEST_PART = 120, 40


@cache
def support_source() -> str:
    every = [dtype for dtype in dtypes.BY_NAME.values() if dtype.kind != "c"]
    bfloat16 = dtypes.resolve("bfloat16")
    own = [(dtypes.BOOL, FLOAT32), (dtypes.BOOL, FLOAT64), (bfloat16, FLOAT32), (FLOAT32, bfloat16)]
    own += itertools.product((dtypes.INT64, dtypes.UINT64), (FLOAT32, FLOAT64))
    text = environment().get_template("portable_support.cl.j2")
    return text.render(
        vec_sizes=VEC_SIZES,
        data_types={type_name(dtype): [column(dtype) for column in DERIVED_TYPES.values()] for dtype in every},
        casts={tuple(map(type_name, pair)): _cast_body(*pair) for pair in own},
        half_arithmetic=HALF_ARITHMETIC,
    )


def _cast_body(source: DType, dtype: DType) -> str:
    """The statements that convert a vector `x`, as every other kernel of kgen's does."""
    code = Text(KernelNames({}, [], {0: Value("x", source, True, is_cheap=True)}, "0"), StridedStorage())
    given: Node = Parameter(source, 0, "x")
    given = c("min({0}, {1})", source, given, literal(1, source)) if source == dtypes.BOOL else given
    values = Values(code, frozenset())
    code.line(f"return {values.value(values.noted(Operations().as_float(given, dtype))).text};")
    return Merged({source: code.take()}).text


def portable_source(
    manifest: Manifest, writer: Writer, kernels: Mapping[DType, str], doubles: Collection[DType]
) -> str:
    """`kernels` has the text for each DATA_TYPE, and `doubles` the types that need cl_khr_fp64."""
    merged, sizes = Merged(kernels), manifest.vec_sizes
    refusals = {}
    refusals[f"!({is_any_of(kernels)})"] = f"DATA_TYPE must be one of: {', '.join(map(type_name, kernels))}"
    if len(sizes) < len(VEC_SIZES):
        refusals[" && ".join(f"VEC_SIZE != {size}" for size in sizes)] = f"VEC_SIZE must be one of: {str(sizes)[1:-1]}"
    if doubles:
        test = "" if len(doubles) == len(kernels) else f" && ({is_any_of(doubles)})"
        refusals[f"!defined(HAS_DOUBLES){test}"] = "this needs cl_khr_fp64, with exact results"
    template = environment().get_template("portable.cl.j2")
    text = template.render(
        manifest=manifest,
        writer=writer,
        merged=merged,
        refusals=refusals,
        support=SUPPORT_FILE,
        shown=formulas.shown,
        uses_halves="_HALVES" in merged.text,
    )
    return "".join(f"{part}\n" for line in text.splitlines() for part in _wrapped(line))


def _wrapped(line: str, indent: str | None = None) -> list[str]:
    """A long line in parts. It breaks inside as few brackets as it can, and after a comma if it can."""
    margin = line[: len(line) - len(line.lstrip(" *"))]
    spaces = [n for n in range(len(margin) + _SHORTEST_PART, min(len(line), _LINE_LENGTH - 2)) if line[n] == " "]
    if len(line) <= _LINE_LENGTH or not spaces or line.startswith("#error"):
        return [line]
    depths = list(itertools.accumulate((char in "([") - (char in ")]") for char in line))
    cut = max(
        spaces,
        key=lambda n: ("*" not in line[n - 1 : n + 2] and line[n - 1] != "=", -depths[n], line[n - 1] in ",|?:", n),
    )
    indent = margin + "    " if indent is None else indent
    head, *rest = line[:cut], *_wrapped(indent + line[cut + 1 :], indent)
    if not line.startswith("#"):
        return [head, *rest]
    *continued, last = head, *rest
    return [*(f"{part} \\" for part in continued), last]
