"""Decides what each name in a text map is: an input, an output, a size, an index or a run-time scalar."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from kgen import dtypes, limits
from kgen.dtypes import DType
from kgen.errors import NotationError, Span
from kgen.frontend.syntax import Node, Source, name_of, normalised, subtrees

_RANGES = "A range reads `for i < N`. A scan reads `for k <= i`, or has <, >= or >, for an index `i` of the target."
_REDUCTIONS = {"=": None, "+=": "add", "*=": "mul", "max=": "max", "min=": "min"}
_ONE_ARGUMENT = """
    abs sign floor ceil trunc rint round_away sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p erf erfc
    sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh
    isnan isinf isfinite signbit bitwise_count leading_zeros
"""
_TWO_ARGUMENTS = "arctan2 hypot copysign fmod fmin fmax logaddexp saturate bitcast"
#: The number of arguments of each function; None for two or more.
FUNCTIONS: dict[str, int | None] = {
    "min": None,
    "max": None,
    "clip": 3,
    **dict.fromkeys(_ONE_ARGUMENT.split(), 1),
    **dict.fromkeys(_TWO_ARGUMENTS.split(), 2),
    **dict.fromkeys(dtypes.BY_NAME, 1),
}
#: How a map says what NumPy, PyTorch or Python has a function for.
_IDIOMS = {
    "sum": "A sum is a statement with `+=`, over the indices that its target lacks: `out[y] += in[y, x]`.",
    "prod": "A product is a statement with `*=`, over the indices that its target lacks: `out[y] *= in[y, x]`.",
    "mean": "A mean is a sum over a length: `in: [H, W]; out[y] += in[y, x] / W`.",
    "cumsum": "A running sum is a scan: `out[y, x] += in[y, k] for k <= x`.",
    "cumprod": "A running product is a scan: `out[y, x] *= in[y, k] for k <= x`.",
    "cummax": "A running maximum is a scan: `out[y, x] max= in[y, k] for k <= x`.",
    "cummin": "A running minimum is a scan: `out[y, x] min= in[y, k] for k <= x`.",
    "len": "Lengths are sizes, which a declaration names: `in: [H, W]; out[y, x] = in[y, x] / W`.",
    "where": "A choice reads `a if condition else b`.",
    "round": "Write `rint` for ties to even, or `round_away` for ties away from zero.",
    "relu": "Write `max(x, 0)`.",
    "sigmoid": "Write `1 / (1 + exp(-x))`.",
    "maximum": "Write `max`.",
    "minimum": "Write `min`.",
    "clamp": "Write `clip`.",
    **dict.fromkeys(("pow", "power", "square"), "A power reads `x ** 2`."),
    **dict.fromkeys(("float", "double", "half"), "A cast names its width: `float16`, `float32` or `float64`."),
    "int": "A cast names its width, as `int32` does.",
    "float8": "A cast names its format: `float8_e4m3fn` or `float8_e5m2`.",
}
#: The names that stand for a number, unless a map declares them or a call gives another.
CONSTANTS = {"pi": math.pi, "\N{GREEK SMALL LETTER PI}": math.pi}


@dataclass(frozen=True)
class TensorDeclaration:
    node: Node
    inout: bool
    dtype: DType | None
    extents: list[Node] | None


@dataclass(frozen=True)
class MapLine:
    """A statement, taken apart."""

    node: Node
    target: Node
    reduction: str | None
    value: Node
    loops: list[Node]
    #: The clauses such as `k <= i`, which make it a scan.
    scans: list[Node]
    guard: Node | None
    indices: list[str]

    @staticmethod
    def of(source: Source, node: Node) -> MapLine:
        """By its syntax alone, which leaves `indices` to be filled in."""
        children: list[Any] = node.children
        target, assignment, value, loop_list, guard = children
        sign = "".join(assignment.children)
        if sign not in _REDUCTIONS:
            raise NotationError(
                f"`{sign}` is not an assignment", source.span(assignment), "Use one of = += *= max= min=."
            )
        loops = subtrees(loop_list) if loop_list else []
        if guard is None and not loops:
            value, guard = _split_guard(value)
        placing = {name_of(name) for name in target.find_data("name") if not name_of(name)[0].isupper()}
        scans = [loop for loop in loops if _ends_at_index(loop, placing)]
        loops = [loop for loop in loops if not _ends_at_index(loop, placing)]
        return MapLine(node, target, _REDUCTIONS[sign], value, loops, scans, guard, [])


class Names:
    """Everything about a map that can be known, or refused, without shapes."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.declarations: dict[str, TensorDeclaration] = {}
        self.inputs: list[str] = []
        self.written: list[str] = []
        self.sizes: list[str] = []
        self.scalars: list[str] = []
        self.constants: list[str] = []
        self.tensors = {name_of(access) for line in source.lines for access in line.find_data("access")}
        limits.check("tensors in a map", len(self.tensors), limits.TENSORS)
        for node in source.lines:
            if node.data == "declaration":
                self._declare(node)
        self.lines = [self._statement(node) for node in source.lines if node.data == "statement"]
        if not self.lines:
            raise NotationError("the map has no statement", advice="Write one such as `out[x, y] = in[y, x]`.")
        self.outputs = [name for name in self.written if not name.startswith("_")]
        if not self.outputs and not set(self.written) & set(self.inputs):
            raise self._error("the map writes only temporaries, whose names begin with `_`", self.lines[-1].target)
        for name, declaration in self.declarations.items():
            if name not in (self.tensors if declaration.extents is not None else (*self.tensors, *self.scalars)):
                raise self._error(f"`{name}` is declared, but no statement uses it", declaration.node)
            if declaration.inout and name not in self.written:
                raise self._error(f"`{name}` is declared inout, but no statement writes it", declaration.node)

    def _error(self, headline: str, node: Any, advice: str = "") -> NotationError:
        return NotationError(headline, self.source.span(node), advice)

    def first_use(self, *names: str) -> Span:
        """The place where the text first has one of these tensors, sizes or scalars."""
        nodes = (node for line in self.source.lines for node in line.iter_subtrees_topdown())
        found = next(node for node in nodes if node.data in ("name", "access") and name_of(node) in names)
        return self.source.span(found.children[0])

    def dtype(self, token: Any) -> DType:
        if str(token) not in dtypes.BY_NAME:
            raise self._error(f"`{token}` is not a type", token, f"The types are {', '.join(dtypes.BY_NAME)}.")
        return dtypes.BY_NAME[str(token)]

    def _declare(self, node: Node) -> None:
        name, (inout, dtype, extents) = name_of(node), node.children[1:]
        if name in self.declarations:
            raise self._error(f"`{name}` is declared twice", node)
        if inout is None and dtype is None and extents is None:
            raise self._error(f"the declaration of `{name}` is empty", node, "Give a type, extents or `inout`.")
        axes = None if extents is None else subtrees(subtrees(node)[0])
        if axes and sum(axis.data == "dots" for axis in axes) > 1:
            raise self._error(f"`{name}` has more than one `...`", node)
        self.declarations[name] = TensorDeclaration(node, inout is not None, self.dtype(dtype) if dtype else None, axes)
        for axis in axes or ():
            self._sizes_only(axis, "An extent")

    def _sizes_only(self, expr: Node, what: str, indices: Collection[str] = ()) -> None:
        for node, _ in self._walk(expr):
            if node.data in ("name", "access"):
                name = name_of(node)
                if name in self.tensors or not name[0].isupper():
                    advice = f"{what} is made of integers and sizes, whose names start with a capital."
                    if name in indices:
                        advice = f"A scan ends at a bare index, as in `for k <= {name}`. For any other end, use `if`."
                    raise self._error(f"`{name}` is not a size", node, advice)
                _note(self.sizes, name)

    def _walk(self, node: Node, in_subscript: bool = False) -> Iterator[tuple[Node, bool]]:
        """The nodes of an expression in reading order, each with whether it is inside a subscript."""
        stack = [(node, in_subscript)]
        while stack:
            node, in_subscript = stack.pop()
            yield node, in_subscript
            children = subtrees(node)
            if node.data == "call":
                children = self._arguments(node)
            elif node.data == "choice" and len(children) < 3:
                raise self._error(
                    "this `if` has no `else`", node, "An `if` that guards the write comes last, after any `for`."
                )
            stack += [(child, in_subscript or node.data == "access") for child in reversed(children)]

    def _arguments(self, call: Node) -> list[Node]:
        """The arguments of a call that are values."""
        name, arguments = name_of(call), subtrees(call)
        if name not in FUNCTIONS:
            advice = f"Subscripts go in square brackets. The functions are {', '.join(FUNCTIONS)}."
            if (long_name := f"arc{name[1:]}") in FUNCTIONS and name[0] == "a":
                advice = f"Functions have NumPy's names: write `{long_name}`."
            raise self._error(f"`{name}` is not a function", call.children[0], _IDIOMS.get(name, advice))
        wanted = FUNCTIONS[name]
        if len(arguments) < 2 if wanted is None else len(arguments) != wanted:
            advice = "" if wanted else f"To reduce an axis, write a statement such as `out[y] {name}= in[y, x]`."
            raise self._error(f"{name}() takes {wanted or 'two or more'} argument{'s' * (wanted != 1)}", call, advice)
        if name in ("saturate", "bitcast"):
            if arguments[1].data != "name":
                raise self._error(f"the second argument of {name}() is a type, such as int8", arguments[1])
            self.dtype(arguments[1].children[0])
            return arguments[:1]
        return arguments

    def _statement(self, node: Node) -> MapLine:
        line = MapLine.of(self.source, node)
        target, value, guard = line.target, line.value, line.guard
        indices = self._loop_indices(line)
        nodes = [item for part in (target, value, guard) if part is not None for item in self._walk(part)]
        self._tensor_roles(target, [item for item, _ in nodes[1:] if item.data == "access"])
        names = [(item, inside) for item, inside in nodes if item.data == "name"]
        for item, inside in sorted(names, key=lambda entry: not entry[1]):
            name = name_of(item)
            if name in self.tensors:
                raise self._error(f"tensor `{name}` needs subscripts", item, f"A rank-0 tensor is `{name}[]`.")
            if name in self.declarations:
                _note(self.scalars, name)
            elif name[0].isupper():
                _note(self.sizes, name)
            elif inside:
                _note(indices, name)
            elif name not in indices:
                _note(self.constants if name in CONSTANTS else self.scalars, name)
        return replace(line, indices=indices)

    def _loop_indices(self, line: MapLine) -> list[str]:
        indices: list[str] = []
        for loop in (*line.loops, *line.scans):
            name, is_scan = name_of(loop), any(loop is scan for scan in line.scans)
            if name in indices and not is_scan:
                raise self._error(f"`{name}` is given two ranges", loop)
            if name in self.tensors or name in self.declarations or name[0].isupper():
                advice = "An index has a name of its own, which does not start with a capital."
                raise self._error(f"`{name}` cannot be an index", loop.children[0], advice)
            if is_scan:
                self._check_scan(line, loop)
            elif loop.children[1] != "<":
                raise self._error(f"`{name}` has no range here", loop, _RANGES)
            else:
                self._sizes_only(subtrees(loop)[0], "A range", [*map(name_of, line.target.find_data("name"))])
            _note(indices, name)
        return indices

    def _check_scan(self, line: MapLine, clause: Node) -> None:
        if clause.children[1] in ("==", "!=", "≠"):
            raise self._error(f"`{name_of(clause)}` has no range here", clause, _RANGES)
        if line.reduction is None:
            advice = "Use one of += *= max= min=. To write a triangle, use a guard such as `if j <= i`."
            raise self._error("a scan needs a reduction", clause, advice)
        if name_of(subtrees(clause)[0]) in self.declarations:
            advice = "A scan runs up to an index. To stop at a run-time position, use a guard such as `if k <= end`."
            raise self._error(f"`{name_of(subtrees(clause)[0])}` is not an index", clause, advice)

    def _tensor_roles(self, target: Node, reads: list[Node]) -> None:
        name = name_of(target)
        inout = name in self.declarations and self.declarations[name].inout
        advice = f"To update an input in place, declare `{name}: inout`."
        if inout:
            _note(self.inputs, name)
        elif name in self.inputs:
            raise self._error(f"input `{name}` is written", target, advice)
        for read in reads:
            if name_of(read) == name and not inout:
                if read.children == target.children:
                    advice += f" To add up values, write `+=` and leave `{name}` out of the value."
                else:
                    advice = (
                        "No element can use another that its statement writes. A running total is a scan: "
                        f"`out[i] += a[k] for k <= i`. To read what an input held before, declare `{name}: inout`."
                    )
                raise self._error(f"`{name}` is read by a statement that writes it", read, advice)
            if name_of(read) not in self.written:
                _note(self.inputs, name_of(read))
        _note(self.written, name)

    def check_positions(self, count: int, keywords: Iterable[str]) -> None:
        """Refuses `count` inputs by position, if the declarations would name them otherwise than the statements do."""
        named = set(map(normalised, keywords))
        inputs = [name for name in self.inputs if name not in named]
        mentioned = [name for name in inputs if name in self.declarations]
        declared = [name for name in self.declarations if name in inputs]
        for used, listed in zip(mentioned, declared):
            if used != listed and used in inputs[:count]:
                raise self._error(
                    f"the inputs have no clear order: `{listed}` is declared before `{used}`, but used after it",
                    self.declarations[listed].node,
                    f"Pass them by name, as in `{used}=...`, or declare them in the order {', '.join(mentioned)}.",
                )

    def keyword(self, name: str) -> str | None:
        """What a keyword argument sets: "tensor", "size" or "scalar"."""
        roles = {"tensor": self.inputs, "size": self.sizes, "scalar": [*self.scalars, *self.constants]}
        return next((role for role, names in roles.items() if normalised(name) in names), None)


def _ends_at_index(loop: Node, placing: set[str]) -> bool:
    (end,) = subtrees(loop)
    return end.data == "name" and name_of(end) in placing


def _split_guard(value: Any) -> tuple[Node, Node | None]:
    """Takes a last `if` with no `else` off a value."""
    last, parent = value, None
    while last.data == "choice" and last.children[2] is not None:
        last, parent = last.children[2], last
    if last.data != "choice":
        return value, None
    if parent is None:
        return last.children[0], last.children[1]
    parent.children[2] = last.children[0]
    return value, last.children[1]


def _note(names: list[str], name: str) -> None:
    if name not in names:
        names.append(name)
