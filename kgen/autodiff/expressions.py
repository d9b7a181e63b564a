"""Carries an adjoint from the value of one statement back to the reads in it."""

from __future__ import annotations

import operator
from collections.abc import Collection, Iterator, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

from kgen import dtypes
from kgen.autodiff import rules
from kgen.dtypes import DType
from kgen.frontend import Value
from kgen.ir import Apply, Expr, Read, Tensor, branches, build, walk

#: Tests and their truths. Each is evaluated only where those before it hold.
Path: TypeAlias = tuple[tuple[Expr, bool], ...]


class Adjoint(NamedTuple):
    """The gradient of the results by one node. The node is evaluated only on `path`, and elsewhere has none."""

    value: Expr
    path: Path


def condition_of(path: Path) -> Expr | None:
    tests = [test if truth else build.apply("not", test) for test, truth in path]
    return reduce(lambda a, b: build.apply("and", a, b), tests) if tests else None


def masked(adjoint: Adjoint) -> Expr:
    """The adjoint as a value that is safe to evaluate at every point."""
    condition = condition_of(adjoint.path)
    return adjoint.value if condition is None else build.where(condition, adjoint.value, build.const(0))


def total(values: Sequence[Expr]) -> Expr:
    return reduce(operator.add, map(Value, values)).expr


def wide(expr: Expr, dtype: DType) -> Expr:
    """A value of a float type, in the type that its gradients are computed in."""
    return build.cast(build.cast(expr, dtype), dtypes.accumulator(dtype))


def dependents(root: Expr, active: Collection[Tensor]) -> list[Expr]:
    """The nodes whose values vary smoothly with the active tensors, each before its operands."""
    found: dict[Expr, None] = {}
    for node in sorted(walk(root), key=lambda node: node.depth):
        is_smooth = isinstance(node, Apply) and dtypes.is_float(node.dtype) and node.op not in rules.STEPS
        is_active_read = isinstance(node, Read) and node.tensor in active
        if is_active_read or (is_smooth and not found.keys().isdisjoint(node.children)):
            found[node] = None
    return list(reversed(found))


def backpropagate(root: Expr, seed: Adjoint, active: Collection[Tensor]) -> Iterator[tuple[Read, Adjoint]]:
    """Each read of an active tensor, with its adjoint."""
    shares: dict[Expr, list[Adjoint]] = {node: [] for node in dependents(root, active)}
    shares.get(root, []).append(seed)
    for node, received in shares.items():
        if not received:
            continue
        value, path = _joined(received)
        value = build.cast(value, dtypes.accumulator(node.dtype))
        if isinstance(node, Read):
            yield node, Adjoint(value, path)
        elif isinstance(node, Apply) and node.op == "where":
            for arm, test in branches(node):
                if test is not None and arm in shares:
                    shares[arm].append(Adjoint(value, (*path, test)))
        elif isinstance(node, Apply):
            operands, result = [Value(wide(arg, node.operand)) for arg in node.args], Value(wide(node, node.dtype))
            for place, arg in enumerate(node.args):
                if arg in shares:
                    share = rules.pulled_back(node.op, place, Value(value), result, operands)
                    shares[arg].append(Adjoint(share.expr, path))


def _joined(shares: Sequence[Adjoint]) -> Adjoint:
    """The sum of what a node gets from its users, on a path that holds wherever one of theirs does."""
    paths = [share.path for share in shares]
    shared = next((n for n, steps in enumerate(zip(*paths)) if len(set(steps)) > 1), min(map(len, paths)))
    common, rests = paths[0][:shared], [path[shared:] for path in paths]
    value = total([masked(Adjoint(share.value, rest)) for share, rest in zip(shares, rests)])
    if () in rests or any(((test, not truth),) in rests for ((test, truth),) in (r for r in rests if len(r) == 1)):
        return Adjoint(value, common)
    conditions = filter(None, map(condition_of, dict.fromkeys(rests)))
    return Adjoint(value, (*common, (reduce(lambda a, b: build.apply("or", a, b), conditions), True)))
