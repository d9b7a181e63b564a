"""Typesets a map. Whatever the user wrote reaches LaTeX through `_name` or `_text`, never as commands."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator

from kgen import ir
from kgen.errors import Error
from kgen.exclusive import compiling
from kgen.frontend import PythonFunction, TextMap
from kgen.frontend.names import CONSTANTS, MapLine, TensorDeclaration
from kgen.frontend.syntax import Node, Source, name_of, subtrees
from kgen.jit import Op
from kgen.program import Spec

_MOST_LINES = 24
_SIGNS = {
    "*": r"\cdot", "%": r"\bmod", "&": r"\mathbin{\&}", "|": r"\mathbin{|}", "^": r"\oplus", "~": r"{\sim}",
    "<<": r"\mathbin{{\lt}{\lt}}", ">>": r"\mathbin{{\gt}{\gt}}",
    "<=": r"\le", ">=": r"\ge", "==": "=", "!=": r"\ne", "≤": r"\le", "≥": r"\ge", "≠": r"\ne",
}  # fmt: skip
_BITWISE = ("&", "|", "^", "<<", ">>")
_LOGIC = ("comparison", "both", "either")
_FENCES = {
    "abs": (r"\left|", r"\right|"),
    "floor": (r"\left\lfloor ", r"\right\rfloor"),
    "ceil": (r"\left\lceil ", r"\right\rceil"),
    "sqrt": (r"\sqrt{", "}"),
}
_ASSIGNMENTS = {
    None: "=",
    "add": r"\mathrel{{+}{=}}",
    "mul": r"\mathrel{{\times}{=}}",
    "max": r"\mathrel{\text{max}{=}}",
    "min": r"\mathrel{\text{min}{=}}",
}
# MathJax, KaTeX and TeX disagree on escapes inside \text, so these signs are set outside it.
_SPECIAL = {"\\": r"\backslash", "^": r"\wedge", "~": r"\sim", "<": r"\lt", ">": r"\gt", "`": "'"} | {
    sign: "\\" + sign for sign in "{}$&#%_"
}


def typeset(op: Op) -> str | None:
    with compiling():
        definition = op.definition
        if isinstance(definition, TextMap):
            rows, title = list(_text_rows(definition)), ""
        else:
            rows, title = _function_rows(op, definition)
    if len(rows) > _MOST_LINES:
        rows[_MOST_LINES:] = [r"&\vdots"]
    body = r"\begin{aligned}" + r" \\ ".join(rows) + r"\end{aligned}"
    if title:
        body = rf"\begin{{array}}{{l}}{_note(title)} \\ {body}\end{{array}}"
    return rf"$\displaystyle{body}$" if rows else None


def _text(text: str) -> str:
    plain = "".join(character if character.isprintable() else " " for character in text)
    parts = re.split(f"([{re.escape(''.join(_SPECIAL))}])", plain)
    return "".join(f"{{{_SPECIAL[part]}}}" if part in _SPECIAL else rf"\text{{{part}}}" for part in parts if part)


def _name(name: str, font: str = "mathit") -> str:
    """Names hold only letters, digits and underscores."""
    return rf"\{font}{{{name.replace('_', _SPECIAL['_'])}}}"


def _note(text: str) -> str:
    return rf"{{\color{{gray}}{{{_text(text)}}}}}"


def _text_rows(definition: TextMap) -> Iterator[str]:
    """Declarations, statements and comments, in the order of the text."""
    names = definition.names
    parts = [(d.node, _declaration(name, d)) for name, d in names.declarations.items()]
    parts += [(line.node, _statement(line)) for line in names.lines]
    rows: dict[int, list[str]] = {}
    for node, row in sorted(parts, key=lambda part: part[0].meta.start_pos):
        rows.setdefault(names.source.text.count("\n", 0, node.meta.start_pos), []).append(row)
    for number, line in enumerate(definition.text.splitlines()):
        found, comment = rows.get(number, []), line.partition("#")[2].strip()
        if comment and found:
            found[-1] += rf"\qquad {_note(comment)}"
        yield from found or [f"&{_note(comment)}"] * bool(comment)


def _function_rows(op: Op, definition: PythonFunction) -> tuple[list[str], str]:
    """A function has no text. Its docstring may quote its map; if not, it is traced for example shapes."""
    docstring = inspect.getdoc(definition.function) if type(definition) is PythonFunction else None
    quoted = re.findall(r"`([^`\n]*\] (?:\+|\*|max|min)?= [^`\n]*)`", docstring or "")
    maps = [found for found in map(_parsed, quoted) if found]
    if maps:
        return [row for found in maps for row in _text_rows(found)], _signature(op, definition)
    if (graph := _example(op, definition)) is None:
        return [], ""
    statements = [statement for tensor in graph.tensors() for statement in tensor.statements]
    shapes = ", ".join(f"{tensor.name} {tensor.shape}" for tensor in graph.inputs) or "no inputs"
    return [_traced(ir.describe(s)) for s in statements[: _MOST_LINES + 1]], f"{op.name}, traced for {shapes}"


def _signature(op: Op, definition: PythonFunction) -> str:
    bare = [parameter.replace(annotation=parameter.empty) for parameter in definition.signature.parameters.values()]
    return f"{op.name}{inspect.Signature(bare)}"


def _parsed(text: str) -> TextMap | None:
    try:
        return TextMap(text)
    except Error:
        return None


def _traced(text: str) -> str:
    """A traced statement may use names in ways that the text form forbids, so only its syntax counts."""
    try:
        source = Source(text)
        (node,) = source.lines
        return _statement(MapLine.of(source, node))
    except (Error, ValueError):
        return f"&{_text(text)}"


def _example(op: Op, definition: PythonFunction) -> ir.Graph | None:
    if (graph := op.latest_graph()) is not None:
        return graph
    parameters = definition.signature.parameters.values()
    required = [
        p for p in parameters if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    for shape in ((6, 8), (3, 6, 8), (2, 4, 6, 8), (8,)):
        try:
            # A copy, so that the guess is not taken for a call.
            return op.with_options().bind(*[Spec(shape, "float32")] * len(required))[0].graph
        except Exception:  # The function is the user's, and the arguments are a guess.
            continue
    return None


def _declaration(name: str, declaration: TensorDeclaration) -> str:
    words = ["inout"] * declaration.inout + ([] if declaration.dtype is None else [declaration.dtype.name])
    extents = "" if declaration.extents is None else _listed(declaration.extents, "[", "]")
    return rf"{_name(name, 'mathrm')} &: {_text(' '.join(words))}{extents}"


def _statement(line: MapLine) -> str:
    row = f"{_math(line.target)} &{_ASSIGNMENTS[line.reduction]} {_operand(line.value)}"
    if line.loops or line.scans:
        clauses = ((name_of(loop), str(loop.children[1]), subtrees(loop)[0]) for loop in (*line.loops, *line.scans))
        ranges = (f"{_name(name)} {_SIGNS.get(sign) or _SPECIAL[sign]} {_math(end)}" for name, sign, end in clauses)
        row += r"\quad\text{for } " + r",\ ".join(ranges)
    return row if line.guard is None else rf"{row}\quad\text{{if }} {_math(line.guard)}"


def _listed(nodes: list[Node], left: str, right: str) -> str:
    inner = r",\,".join(map(_bare, nodes))
    tall = r"\frac" in inner or r"\begin" in inner
    return rf"\!\left{left}{inner}\right{right}" if tall else f"{left}{inner}{right}"


def _bare(node: Node) -> str:
    """Without the brackets that a fraction or a fence makes needless."""
    return _math(subtrees(node)[0] if node.data == "group" else node)


def _math(node: Node) -> str:
    kind, args = node.data, subtrees(node)
    tokens = [str(child) for child in node.children if isinstance(child, str)]
    signs = [_SIGNS.get(token, token) for token in tokens]
    match kind, tokens[:1]:
        case "name", _:
            return r"\pi" if name_of(node) in CONSTANTS else _name(name_of(node))
        case "number", [token]:
            return r"\infty" if token == "inf" else token if token.isdigit() else _text(token)
        case "dots", _:
            return r"\ldots"
        case "access", _:
            return _name(name_of(node), "mathrm") + _listed(args, "[", "]")
        case "call", [name] if name in _FENCES and len(args) == 1:
            return _bare(args[0]).join(_FENCES[name])
        case "call", _:
            return _name(name_of(node), "mathrm") + _listed(args, "(", ")")
        case "group", _:
            return rf"\left({_math(args[0])}\right)"
        case "binary", ["/"]:
            return rf"\frac{{{_bare(args[0])}}}{{{_bare(args[1])}}}"
        case "binary", ["//"]:
            return rf"\left\lfloor\frac{{{_bare(args[0])}}}{{{_bare(args[1])}}}\right\rfloor"
        case "binary", ["**"]:
            return f"{{{_math(args[0])}}}^{{{_bare(args[1])}}}"
        case "unary", _:
            return f"{{{signs[0]}{_math(args[0])}}}"
        case "negated", _:
            return rf"\text{{not }} {_math(args[0])}"
        case "choice", _:
            return _cases(node)
    joins = {"scaled": [""], "either": [r"\text{ or }"], "both": [r"\text{ and }"]}.get(str(kind), signs)
    first, *rest = (_operand(arg, node) for arg in args)
    return " ".join([first, *(f"{sign} {operand}" for sign, operand in zip(joins, rest))])


def _sign(node: Node) -> str:
    """The operator that joins a node's operands, or else the node's kind."""
    return str(node.children[1] if node.data == "binary" else node.data)


def _operand(node: Node, parent: Node | None = None) -> str:
    """An operand or a value, in brackets where a reader of mathematics would not group it as Python does."""
    inner, outer = _sign(node), "=" if parent is None else _sign(parent)
    if outer == "=":  # An equals sign beside the assignment's would read as a chain.
        is_unclear = inner == "comparison"
    elif inner == "%":  # "mod" reads as taking all that is before and after it.
        is_unclear = outer not in _LOGIC
    elif outer in _BITWISE:
        is_unclear = node.data == "binary" and inner not in (outer, "/", "//", "**")
    else:
        is_unclear = (inner, outer) == ("both", "either") or (inner in _BITWISE and outer == "comparison")
    return rf"\left({_math(node)}\right)" if is_unclear else _math(node)


def _cases(node: Node) -> str:
    rows = []
    while node.data == "choice":
        value, test, node = subtrees(node)
        rows.append(rf"\displaystyle {_bare(value)} & \text{{if }} {_bare(test)}")
    return (
        r"\begin{cases}" + r" \\ ".join([*rows, rf"\displaystyle {_bare(node)} & \text{{otherwise}}"]) + r"\end{cases}"
    )
