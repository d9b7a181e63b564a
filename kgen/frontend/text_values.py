"""Turns the parsed expressions of a text map into typed ones."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from functools import reduce
from types import EllipsisType

from kgen import dtypes, limits
from kgen.bind import Variable
from kgen.errors import DTypeError, Span
from kgen.frontend.syntax import Node, Source, name_of, subtrees
from kgen.ir import POSITION_OPS, Const, Expr, build, composites, typed_nodes
from kgen.ir.printing import INFIX

_BINARY = {sign: op for op, (sign, _) in INFIX.items()} | {"≤": "le", "≥": "ge", "≠": "ne"}
_UNARY = {"-": "neg", "~": "invert"}


class Values:
    """`names` holds the sizes, scalars and indices in scope."""

    def __init__(self, source: Source, names: Mapping[str, Expr], tensors: Mapping[str, Variable]) -> None:
        self.source, self.names, self.tensors = source, names, tensors
        self._in_subscript = False
        #: The statement's target has a type, so it is too early to tell whether a constant fits.
        self.may_widen = False

    def key(self, access: Node) -> tuple[list[Expr | EllipsisType], list[Span]]:
        parts, inner = subtrees(access), copy.copy(self)
        inner._in_subscript = True
        return [... if part.data == "dots" else inner.of(part) for part in parts], list(map(self.source.span, parts))

    def order(self, clause: Node) -> Expr:
        """The condition of a clause such as `for k <= i`."""
        return build.apply(_BINARY[str(clause.children[1])], self.names[name_of(clause)], self.of(subtrees(clause)[0]))

    def of(self, node: Node) -> Expr:
        try:
            expr = self._build(node)
            if not self.may_widen:
                typed_nodes.check_constants(expr)
            return expr
        except DTypeError as error:
            raise DTypeError(error.headline, error.span or self.source.span(node), error.advice) from None

    def _build(self, node: Node) -> Expr:
        kind, signs = node.data, [child for child in node.children if isinstance(child, str)]
        if kind == "name":
            return self.names[name_of(node)]
        if kind == "number":
            return build.const(_number(signs[0]))
        if kind == "access":
            return self.tensors[name_of(node)].read(*self.key(node), self.source.span(node))
        if kind == "call":
            return self._call(name_of(node), subtrees(node))
        args = [self.of(child) for child in subtrees(node)]
        if kind == "group" or (kind == "unary" and signs[0] == "+"):
            return args[0]
        if kind == "choice":
            return build.where(args[1], args[0], args[2])
        if kind == "comparison":
            tests = (build.apply(_BINARY[sign], a, b) for sign, a, b in zip(signs, args, args[1:]))
            return reduce(lambda a, b: build.apply("and", a, b), tests)
        if self._in_subscript and kind == "binary" and signs[0] == "-" and subtrees(node)[0].children == ["0"]:
            return build.apply("neg", args[1])  # A size that comes out as 0 is a place to count down from; this is not.
        if self._in_subscript and (kind == "scaled" or (kind == "binary" and _BINARY[signs[0]] in POSITION_OPS)):
            args = [_with_room(args[0], args[1]), _with_room(args[1], args[0])]
        if kind in ("binary", "unary"):
            return build.apply((_BINARY if kind == "binary" else _UNARY)[signs[0]], *args)
        return build.apply({"scaled": "mul", "either": "or", "both": "and", "negated": "not"}[kind], *args)

    def _call(self, name: str, arguments: list[Node]) -> Expr:
        if name in ("saturate", "bitcast"):
            convert = build.saturate if name == "saturate" else build.bitcast
            return convert(self.of(arguments[0]), dtypes.BY_NAME[name_of(arguments[1])])
        args = [self.of(argument) for argument in arguments]
        if name in dtypes.BY_NAME:
            return build.cast(args[0], dtypes.BY_NAME[name])
        if name == "clip":
            return build.clip(*args)
        if name in ("min", "max"):
            return reduce(lambda a, b: build.apply(name, a, b), args)
        return composites.call(name, *args)


def _with_room(arg: Expr, other: Expr) -> Expr:
    """Subscript arithmetic never overflows, so a constant need not fit the data beside it, as in `256*high[i]`."""
    if isinstance(arg, Const) and arg.weak and arg.dtype == dtypes.INT64 and dtypes.is_integer(other.dtype):
        low, high = dtypes.limits(other.dtype)
        if not other.weak and other.dtype.itemsize < 8 and not low <= arg.value <= high:
            return build.const(build.convert_number(arg.value, dtypes.INT64)[()])
    return arg


def _number(text: str) -> int | float:
    limits.check("digits in a number", len(text), 1000)
    if text[:2].lower() in ("0x", "0b"):
        return int(text, 0)
    return int(text) if text.replace("_", "").isdigit() else float(text)
