"""The text of a size-generic export's source, and of the support file that all of them share."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Mapping
from functools import cache

from kgen import dtypes
from kgen.codegen.render import environment
from kgen.dtypes import DType
from kgen.export import formulas
from kgen.export.manifest import Manifest, type_name
from kgen.export.portable.versions import DERIVED_TYPES, Merged, is_any_of
from kgen.export.portable.writer import Writer
from kgen.options import VEC_SIZES

SUPPORT_FILE = "kgen_support.cl"
_LINE_LENGTH = 120


@cache
def support_source() -> str:
    real = [dtype for dtype in dtypes.BY_NAME.values() if dtype.kind != "c"]
    data_types = {type_name(dtype): [column(dtype) for column in DERIVED_TYPES.values()] for dtype in real}
    return environment().get_template("portable_support.cl.j2").render(vec_sizes=VEC_SIZES, data_types=data_types)


def portable_source(manifest: Manifest, writer: Writer, kernels: Mapping[DType, str], doubles: Collection[DType]) -> str:
    """`kernels` has the text for each DATA_TYPE, and `doubles` the types that need cl_khr_fp64."""
    merged, sizes = Merged(kernels), manifest.vec_sizes
    refusals = {f"!({is_any_of(kernels)})": "DATA_TYPE must be one of those in the table above"}
    if len(sizes) < len(VEC_SIZES):
        refusals[" && ".join(f"VEC_SIZE != {size}" for size in sizes)] = f"VEC_SIZE must be one of: {str(sizes)[1:-1]}"
    if doubles:
        test = "" if len(doubles) == len(kernels) else f" && ({is_any_of(doubles)})"
        refusals[f"!defined(HAS_DOUBLES){test}"] = "this needs cl_khr_fp64, with exact results"
    template = environment().get_template("portable.cl.j2")
    text = template.render(
        manifest=manifest, writer=writer, merged=merged, refusals=refusals, support=SUPPORT_FILE, shown=formulas.shown
    )
    return "".join(f"{_wrapped(line)}\n" for line in text.splitlines())


def _wrapped(line: str) -> str:
    if len(line) <= _LINE_LENGTH:
        return line
    indent = line[: len(line) - len(line.lstrip(" *"))] + "    "
    parts = textwrap.wrap(line, _LINE_LENGTH - 2, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return (" \\\n" if line.startswith("#") else "\n").join(parts)
