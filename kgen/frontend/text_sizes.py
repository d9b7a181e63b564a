"""Solves the sizes of a text map from the shapes of its declared inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from kgen import arith, dtypes, limits
from kgen.bind import Positions, Size, is_symbolic
from kgen.bind.size import is_size, may_add_sizes, sized, term_of
from kgen.errors import ShapeError
from kgen.frontend.names import Names
from kgen.frontend.syntax import Node
from kgen.frontend.text_values import Values
from kgen.ir import Const, Expr, Measure, build, index, indices_in


def solve(names: Names, shapes: Mapping[str, tuple[int, ...]], given: Mapping[str, int]) -> dict[str, int]:
    """Every size. Each declared extent of an input is checked against its shape."""
    axes = [axis for name, shape in shapes.items() for axis in _declared_axes(names, name, shape)]
    sizes = dict(given)
    while True:
        unknown = {name: index(name) for name in names.sizes if name not in sizes}
        values = Values(names.source, unknown | {name: build.const(n) for name, n in sizes.items()}, {})
        variables = {i: arith.Var(name, 0, limits.POSITION) for name, i in unknown.items()}
        positions = Positions(variables, lambda _: 0, str)
        equations = []
        for name, node, length in axes:
            extent = _integer(values, node)
            if indices_in(extent):
                equations += [positions.integer(extent) - term_of(length)] if extent.positional else []
            elif isinstance(extent, Const | Measure) and extent.value != length:
                known = ", ".join(f"{size} = {value}" for size, value in sizes.items())
                raise ShapeError(
                    f"`{name}` has shape {shapes[name]}, which does not fit its declaration",
                    names.source.span(node),
                    f"{f'With {known} this' if known else 'This'} is {extent.value}, but the axis has {length}.",
                )
        if any(is_size(var) for equation in equations for var in arith.variables(equation)):
            found = _solve_one(equations, list(variables.values()))
        else:
            found = arith.solve_sizes(equations) if equations else {}
        if not found and unknown and may_add_sizes():
            found = {var: Size(var.name) for var in list(variables.values())[-1:]}
        if not found:
            break
        sizes |= {var.name: value for var, value in found.items()}
    if unknown:
        first = next(iter(unknown))
        raise ShapeError(
            f"the shapes {dict(shapes)} do not settle {', '.join(f'`{name}`' for name in unknown)}",
            advice=f"Pass sizes by keyword, as in `{first}=...`, or declare an input with them, as in `in: [{first}]`.",
        )
    return sizes


def _solve_one(zeros: Sequence[arith.Term], unknowns: Sequence[arith.Var]) -> dict[arith.Var, Any]:
    """For symbolic shapes: the first unknown that an equation holds alone, and linearly."""
    for term in zeros:
        groups, rest = arith.grouped(term, unknowns)
        for atom, scale in groups.items():
            if len(groups) == 1 and atom in unknowns:
                value = sized(-rest) // sized(scale)
                return {atom: value if value >= 0 else 0}
    return {}


def _declared_axes(names: Names, name: str, shape: tuple[int, ...]) -> list[tuple[str, Node, int]]:
    declaration = names.declarations.get(name)
    if declaration is None or declaration.extents is None:
        return []
    extents = declaration.extents
    dots = next((axis for axis, node in enumerate(extents) if node.data == "dots"), None)
    if len(shape) != len(extents) if dots is None else len(shape) < len(extents) - 1:
        headline = f"`{name}` has shape {shape}, but is declared with {len(extents) - (dots is not None)} axes"
        raise ShapeError(headline, names.source.span(declaration.node))
    places = (axis if dots is None or axis < dots else axis - len(extents) for axis in range(len(extents)))
    return [(name, node, shape[place]) for node, place in zip(extents, places) if node.data != "dots"]


def _integer(values: Values, node: Node) -> Expr:
    expr = values.of(node)
    if not dtypes.is_integer(expr.dtype):
        raise ShapeError("an extent must be an integer", values.source.span(node), "Divide with `//`.")
    return expr


def extent_of(values: Values, node: Node) -> int:
    """An extent or a range, once the sizes are known."""
    expr = _integer(values, node)
    assert isinstance(expr, Const | Measure)
    if expr.value < 0:
        raise ShapeError(f"an extent comes out as {expr.value}", values.source.span(node), "It cannot be negative.")
    return expr.value if is_symbolic(expr.value) else int(expr.value)
