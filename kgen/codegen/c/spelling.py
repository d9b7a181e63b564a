"""Spelling in OpenCL C: types, literals, identifiers and comments. Users' text never becomes code."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from kgen import dtypes
from kgen.dtypes import DType
from kgen.lowering.nodes import Literal

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}
_LONGEST_NAME = 40
#: The widths of OpenCL's vectors, but for 3, whose size is not three elements.
WIDTHS = (1, 2, 4, 8, 16)


class Expression(NamedTuple):
    """An integer expression in C, and what decides where it needs parentheses."""

    text: str
    #: It is a lone name, or a number with no sign.
    is_word: bool = False
    #: It has a sum or a sign, if only inside brackets.
    has_sum: bool = False

    def parenthesized(self) -> Expression:
        return Expression(f"({self.text})", has_sum=self.has_sum)


def ctype(dtype: DType) -> str:
    """The C type of an element. Narrow floats are held as their bits, and so need no extension; a bool is 0 or 1."""
    if dtype in (dtypes.FLOAT32, dtypes.FLOAT64):
        return "float" if dtype == dtypes.FLOAT32 else "double"
    return ("" if dtype.kind == "i" else "u") + _INTEGERS[dtype.itemsize]


def literal_text(node: Literal) -> str:
    """A literal that any operator may take."""
    name = ctype(node.dtype)
    if name in ("float", "double"):
        value = node.value
        if np.isfinite(value):
            text = f"{value!s}f" if name == "float" else str(value)
        elif np.isinf(value) and name == "float":
            text = "INFINITY" if value > 0 else "-INFINITY"
        else:
            return f"as_{name}({node.bits:#x}{'u' if name == 'float' else 'ul'})"
        return f"({text})" if np.signbit(value) else text
    is_signed = node.dtype.kind == "i"
    number = int(node.value) if is_signed else node.bits
    suffix = {"uint": "u", "long": "l", "ulong": "ul"}.get(name, "")
    text = f"{number:#x}{suffix}" if dtypes.is_float(node.dtype) else f"{number}{suffix}"
    if node.dtype.itemsize < 4:
        return f"({name}){text}"
    if is_signed and number == dtypes.limits(node.dtype)[0]:
        return f"{name.upper()}_MIN"
    return f"({text})" if number < 0 else text


def identifier(name: str) -> str:
    """A user's name with only what C allows. The caller adds a suffix that keeps it clear of C's own words."""
    plain = "".join(c if c.isascii() else f"u{ord(c):04x}" for c in name.partition("#")[0][:_LONGEST_NAME])
    plain = re.sub(r"[^A-Za-z0-9]+", "_", plain).strip("_")
    return plain if plain[:1].isalpha() else f"t{plain}"


def comment(text: str) -> str:
    """Text that cannot end a comment, start one, or continue a line."""
    ascii_only = " ".join(text.split()).encode("ascii", "backslashreplace").decode()
    visible = re.sub(r"[^ -~]|\\", "_", ascii_only)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", visible)


def string_literal(text: str) -> str:
    """A C string of the text's UTF-8 bytes, with nothing in it that C would read as an escape or a trigraph."""
    octets = text.encode(errors="backslashreplace")
    return '"' + "".join(chr(n) if 32 <= n < 127 and chr(n) not in '"\\?' else f"\\{n:03o}" for n in octets) + '"'
