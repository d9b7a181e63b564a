"""Solves the sizes of a text map from the shapes of its declared inputs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kgen import arith, dtypes, limits
from kgen.bind import Positions, Size, is_symbolic
from kgen.bind.size import is_size, may_add_sizes, sized, term_of
from kgen.errors import ShapeError
from kgen.frontend.names import Names
from kgen.frontend.syntax import Node, name_of, subtrees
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
        raise _unsettled(names, shapes, list(unknown))
    return sizes


def _unsettled(names: Names, shapes: Mapping[str, tuple[int, ...]], unknown: Sequence[str]) -> ShapeError:
    return ShapeError(
        f"the shapes {dict(shapes)} do not settle {', '.join(f'`{name}`' for name in unknown)}",
        names.first_use(*unknown),
        _other_meaning(names, unknown) or _ways_to_settle(names, shapes, unknown),
    )


def _other_meaning(names: Names, unknown: Sequence[str]) -> str | None:
    """Advice for names that are sizes only by their capital."""
    if {"True", "False"} & set(unknown):
        return "Write 1 for true and 0 for false."
    for size in unknown:
        if any(size[1:] in line.indices for line in names.lines):
            return f"`{size}` is one name. For a product, write `{size[0]}*{size[1:]}` and pass `{size[0]}=...`."
    placing = {name for line in names.lines for name in _names_in(line.target)}
    if bare := [size for size in unknown if size in placing and _is_whole_subscript(names, size)]:
        indices, keywords = ", ".join(f"`{size.lower()}`" for size in bare), _keywords(unknown)
        return f"A capital makes a name a size. For an index, write {indices}; for one position, pass `{keywords}`."
    return None


def _ways_to_settle(names: Names, shapes: Mapping[str, tuple[int, ...]], unknown: Sequence[str]) -> str:
    extents: dict[str, list[str]] = {}
    passed = []
    for size in unknown:
        # A subscript that equals its axis's length is out of bounds.
        for tensor, axis in () if _is_whole_subscript(names, size) else _axes_beside(names, size, shapes):
            if extents.setdefault(tensor, [""] * len(shapes[tensor]))[axis] == "":
                extents[tensor][axis] = size
                break
        else:
            passed.append(size)
    spare = (name for name in (f"D{n}" for n in itertools.count()) if name not in names.sizes)
    declarations = "; ".join(f"{tensor}: [{_declared(own, spare)}]" for tensor, own in extents.items())
    keywords = _keywords(passed or unknown)
    advice = f"Pass {'them' if len(unknown) > 1 else 'it'} by keyword, as in `{keywords}`."
    if declarations:
        rest = f"and pass `{keywords}`" if passed else f"or else pass `{keywords}`"
        advice = f"To take sizes from the shapes, start the map with `{declarations}`, {rest}."
    if ranges := ", ".join(dict.fromkeys(_missing_ranges(names, unknown))):
        advice += f" Add `for {ranges}` too, since a subscript with `%`, `min`, `max`, `abs` or `clip` gives no range."
    return advice


def _keywords(sizes: Sequence[str]) -> str:
    return ", ".join(f"{size}=..." for size in sizes)


def _is_whole_subscript(names: Names, size: str) -> bool:
    accesses = (access for line in names.lines for access in line.node.find_data("access"))
    parts = (part for access in accesses if name_of(access) in names.inputs for part in subtrees(access))
    return any(part.data == "name" and name_of(part) == size for part in parts)


def _missing_ranges(names: Names, unknown: Sequence[str]) -> Iterator[str]:
    """Ranges for indices that are only read wrapped or clipped to a size, as `x` is in `in[(x + 1) % W]`."""
    for line in names.lines:
        if name_of(line.target) in names.declarations:
            continue
        reads = (access for access in line.node.find_data("access") if access is not line.target)
        parts = [part for read in reads for part in subtrees(read)]
        for name in (name for name in line.indices if name not in map(name_of, line.loops)):
            own = [part for part in parts if name in _names_in(part)]
            sizes = [size for size in unknown if any(size in _names_in(part) for part in own)]
            if len(sizes) == 1 and all(map(_is_folded, own)):
                yield f"{name} < {sizes[0]}"


def _is_folded(subscript: Node) -> bool:
    return any(node.data == "call" or "%" in node.children for node in subscript.iter_subtrees())


def _declared(extents: Sequence[str], spare: Iterator[str]) -> str:
    """A declaration's extents, with `...` for the longer run of unnamed ones at either end."""
    named = [axis for axis, name in enumerate(extents) if name]
    before, after = named[0], len(extents) - 1 - named[-1]
    if before or after:
        extents = ["...", *extents[before:]] if before >= after else [*extents[:-after], "..."]
    return ", ".join(name or next(spare) for name in extents)


def _names_in(node: Node) -> set[str]:
    return set(map(name_of, node.find_data("name")))


def _axes_beside(names: Names, size: str, shapes: Mapping[str, tuple[int, ...]]) -> Iterator[tuple[str, int]]:
    """The axes of undeclared inputs whose length a size may be: those that it, or an index beside it, runs along."""
    for line in names.lines:
        accesses = list(line.node.find_data("access"))
        own, beside = [], {name_of(loop) for loop in line.loops if _is_place(size, loop)}
        for part in (part for access in accesses for part in subtrees(access) if _is_place(size, part)):
            own.append(part)
            beside |= _names_in(part) & set(line.indices)
        found = []
        for access in accesses:
            tensor, parts = name_of(access), subtrees(access)
            if tensor in shapes and tensor not in names.declarations:
                for axis, part in zip(_places(parts), parts):
                    is_own = any(part is other for other in own)
                    if -len(shapes[tensor]) <= axis < len(shapes[tensor]) and (is_own or beside & _names_in(part)):
                        found.append((not is_own, tensor, axis))
        yield from ((tensor, axis) for _, tensor, axis in sorted(found, key=lambda entry: entry[0]))


def _is_place(size: str, node: Node) -> bool:
    """Whether an expression has a size other than as a step, as `W - 1 - x` has and `S*x` has not."""
    if node.data == "name":
        return name_of(node) == size
    is_step = node.data == "binary" and node.children[1] in ("*", "//")
    return not is_step and any(_is_place(size, part) for part in subtrees(node))


def _places(parts: Sequence[Node]) -> list[int]:
    """The axis of each subscript or extent. Those after `...` count from the end."""
    dots = next((axis for axis, node in enumerate(parts) if node.data == "dots"), len(parts))
    return [axis if axis < dots else axis - len(parts) for axis in range(len(parts))]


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
    return [(name, node, shape[place]) for node, place in zip(extents, _places(extents)) if node.data != "dots"]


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
