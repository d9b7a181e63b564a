"""Gathers what a host has to check before it launches a size-generic kernel."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from kgen import arith, dtypes, limits, solver
from kgen.arith import Term
from kgen.bind import scalar_variable
from kgen.bind.size import LARGEST, assumptions, is_named_size, plain_name, term_of
from kgen.export import formulas
from kgen.export.formulas import Formula
from kgen.export.manifest import NARROW_LIMIT, Condition
from kgen.export.strided_storage import StridedStorage, refusal
from kgen.ir import Scalar
from kgen.lowering.nests import Nest


def conditions(storage: StridedStorage, nests: Sequence[Nest], scalars: Iterable[Scalar]) -> list[Condition]:
    """Those that follow from others are left out."""
    given = assumptions()
    found = [_in_range(scalar) for scalar in scalars if scalar.positional]
    shapes = {term_of(extent) for array in storage.arrays for extent in array.shape}
    for extent in dict.fromkeys([*storage.lengths, *(axis.length for nest in nests for axis in nest.axes)]):
        if extent not in shapes:
            given.require(arith.at_most(extent, LARGEST))
    for expr, parameter in storage.parameters:
        if dtypes.is_integer(parameter.dtype) and (term := formulas.integer_term(expr)) is not None:
            low, high = (max(min(end, limits.POSITION), -limits.POSITION) for end in dtypes.limits(parameter.dtype))
            fits = [arith.at_most(low, term)] * (low > -limits.POSITION)
            fits += [arith.at_most(term, high)] * (high < limits.POSITION)
            given.require(arith.all_of(*fits), f"it fits {parameter.dtype.name}")
    _refuse_contradictions(given.conditions)
    kept = dict(given.conditions)
    for condition in reversed(given.conditions):
        if solver.is_impossible(
            arith.all_of(arith.negate(condition), *(other for other in kept if other != condition))
        ):
            del kept[condition]
    for condition, reason in kept.items():
        found.append(Condition(formulas.of_term(condition), _message(condition, reason)))
    large = (part for nest in nests for term in nest.terms for part in _large_parts(term, storage.dense_strides))
    reaches = sorted({reach for part in large for reach in arith.reaches(part)}, key=str)
    # Each test holds if the host can work it out: a host refuses to overflow.
    risky = (reach for reach in reaches if arith.magnitude(reach) >= formulas.LARGEST_PRODUCT)
    if tests := [["nonnegative", ["max", formulas.of_term(reach), 0]] for reach in risky]:
        found.append(Condition(["all", *tests], "needs smaller sizes"))
    return found


def _message(condition: Term, reason: str) -> str:
    return f"needs {arith.written(condition, plain_name)}{f', so that {reason}' if reason else ''}"


def _refuse_contradictions(conditions: Mapping[Term, str]) -> None:
    """Raises unless some call with no empty tensor meets all the conditions. It names the fewest that clash."""
    sizes = {var for condition in conditions for var in arith.variables(condition) if is_named_size(var)}
    has_points = [arith.less(0, size) for size in sizes]
    if not solver.is_impossible(arith.all_of(*conditions, *has_points)):
        return
    clashing = list(conditions)
    for condition in conditions:
        others = [other for other in clashing if other != condition]
        clashing = others if solver.is_impossible(arith.all_of(*others, *has_points)) else clashing
    needs = "; and it ".join(_message(condition, conditions[condition]) for condition in clashing)
    raise refusal(f"it could not run on any tensors that have elements, as it {needs}")


def narrow_reaches(terms: Collection[Term], storage: StridedStorage) -> list[Formula] | None:
    """Bounds on index arithmetic, less those that an extent or another bound covers. None if one is too large."""
    parts = (part for term in terms for part in arith.subterms(term) if arith.is_uniform(part))
    inner = [part for part in parts if not isinstance(part, arith.AllOf | arith.AnyOf | arith.NonNegative)]
    found = {reach for term in (*terms, *inner) for reach in arith.reaches(term)}
    kept = [term_of(extent) for array in storage.arrays for extent in array.shape]
    extents = len(kept)
    for reach in sorted(found, key=lambda reach: (-arith.hint(reach), str(reach))):
        if arith.bounds(reach)[0] >= NARROW_LIMIT:
            return None
        is_covered = any(arith.bounds(reach - other)[1] <= 0 for other in kept)
        if arith.bounds(reach)[1] >= NARROW_LIMIT and not is_covered:
            kept.append(reach)
    return list(map(formulas.of_term, kept[extents:]))


def _in_range(scalar: Scalar) -> Condition:
    var = scalar_variable(scalar)
    tests = [["nonnegative", ["add", ["min", scalar.name, var.high], -var.low]]]
    tests.append(["nonnegative", ["add", ["mul", -1, ["max", scalar.name, var.low]], var.high]])
    return Condition(["all", *tests], f"needs {var.low} <= {scalar.name} <= {var.high}")


def _large_parts(term: Term, strides: Collection[Term]) -> Iterator[Term]:
    """The parts whose fit in 64 bits depends on the sizes. Addresses fit, as the buffers do."""
    is_address = not arith.variables(term).isdisjoint(strides)
    if arith.magnitude(term) < limits.POSITION:
        return
    if is_address or isinstance(term, arith.AllOf | arith.AnyOf | arith.NonNegative):
        for arg in term.args:
            yield from _large_parts(arg, strides)
    else:
        yield term
