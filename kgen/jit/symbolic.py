"""Traces an op with symbolic extents."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence

from kgen import arith, solver
from kgen.arith import Term, Var
from kgen.bind.size import USUAL, Assumptions, is_size, plain_name, sized, term_of
from kgen.errors import BoundsError, Error, ShapeError
from kgen.frontend import NeedsValue, Trace
from kgen.jit.arguments import Arguments
from kgen.jit.tracing import Traced, trace_call
from kgen.program import Shaped

_MOST_REPAIRS = 16


class NeedsSizes(ShapeError):
    """The op asks for the values of some sizes."""

    sizes: frozenset[Var]


class NeedsScalarValues(ShapeError):
    """The op asks for the values of some run-time scalars."""

    names: frozenset[str]


def with_inputs(arguments: Arguments, inputs: Sequence[Shaped]) -> Arguments:
    changed = copy.copy(arguments)
    changed.arrays = list(inputs)
    return changed


def without_data(arguments: Arguments) -> Arguments:
    """Arguments that can be kept and traced later, and keep no array alive."""
    kept = with_inputs(arguments, [Shaped(array.shape, array.dtype) for array in arguments.arrays])
    kept.foreign = {}
    return kept


def trace_symbolic(arguments: Arguments, examples: Mapping[Var, int]) -> tuple[Traced, Assumptions]:
    """The trace for the class of calls that take the same path through the op as one with the example sizes."""
    given = Assumptions(examples)
    given.may_specialise = True
    return _trace(arguments, given), given


def trace_for_export(arguments: Arguments) -> tuple[Traced, Assumptions]:
    """An export has no call to take its examples from, so they are changed until the op accepts them."""
    first_error: Error | None = None
    examples: dict[Var, int] = {}
    repairs = _MOST_REPAIRS
    while True:
        given = Assumptions(examples, may_add_sizes=True)
        try:
            traced = _trace(arguments, given)
        except (NeedsSizes, NeedsScalarValues):
            raise
        except (ShapeError, BoundsError) as error:
            first_error = first_error or error
            if not repairs or (better := _repaired(given, arguments)) is None:
                raise first_error from None
            examples, repairs = {**examples, **better}, repairs - 1
            continue
        if not (forced := _forced(given, arguments)):
            return traced, given
        change = arith.Substitution(forced)
        shapes = [tuple(sized(change(term_of(extent))) for extent in array.shape) for array in arguments.arrays]
        arguments = with_inputs(arguments, [Shaped(s, array.dtype) for s, array in zip(shapes, arguments.arrays)])


def _trace(arguments: Arguments, given: Assumptions) -> Traced:
    trace, snapshot = Trace(), arguments.snapshot()
    if snapshot.inspects_types and (_input_sizes(arguments) or given.examples):
        advice = "Test with isinstance(), or give a number for each extent."
        raise ShapeError("the op calls type(), which would tell an open size from an int", advice=advice)
    try:
        with given.active():
            traced = trace_call(arguments, trace, snapshot)
    except (Exception, NeedsValue) as error:  # What the op or a library made of the refusal does not matter.
        is_in_message = isinstance(error, Error) or not given.printed
        if is_in_message and not (given.needed or trace.needed):
            raise
    given.needed |= given.printed
    if trace.needed and trace.needed <= arguments.scalars.keys():
        scalars = NeedsScalarValues(f"the op needs the value of {', '.join(sorted(trace.needed))}")
        scalars.names = frozenset(trace.needed)
        raise scalars
    if given.needed or trace.needed:
        names = ", ".join(sorted([*map(plain_name, given.needed), *trace.needed]))
        sizes = NeedsSizes(f"the op needs the value of {names}", advice="Give a number for that in the input's shape.")
        sizes.sizes = frozenset(given.needed)
        raise sizes
    return traced


def _input_sizes(arguments: Arguments) -> list[Var]:
    terms = (term_of(extent) for array in arguments.arrays for extent in array.shape)
    return list(dict.fromkeys(term for term in terms if isinstance(term, Var)))


def _repaired(given: Assumptions, arguments: Arguments) -> dict[Var, int] | None:
    """A new example for one size, with which the last comparison before an error would have gone the other way."""
    if not given.conditions:
        return None
    *earlier, last = given.conditions
    wanted, own = arith.all_of(*earlier, arith.negate(last)), _input_sizes(arguments)
    free = sorted((var for var in arith.variables(last) if is_size(var) and var not in own), key=str)
    for var in [var for var in reversed(own) if var in arith.variables(last)] + free:
        others = {other: given.example(other) for other in arith.variables(wanted) if other != var}
        left = arith.substitute(wanted, others)
        for least in (USUAL, 2, 1):
            point = solver.witness(arith.all_of(left, arith.at_most(least, var)))
            if point is not None and solver.holds_at(left, point):
                return {var: point[var]}
    return None


def _forced(given: Assumptions, arguments: Arguments) -> dict[Var, Term]:
    """Sizes that have to equal a number or an earlier size. With that put in, the op's shapes agree by their form."""
    own = _input_sizes(arguments)
    forced: dict[Var, Term] = {}
    for condition in given.conditions:
        tests = arith.conjuncts(condition)
        if len(tests) != 2 or not all(isinstance(test, arith.NonNegative) for test in tests):
            continue
        zero = tests[0].args[0]
        parts, offset = arith.split(zero)
        if zero + tests[1].args[0] == 0 and all(atom in own for atom in parts):
            last = max(parts, key=own.index)
            if list(parts.values()) in ([1], [-1]) or (sorted(parts.values()) == [-1, 1] and not offset):
                forced.setdefault(last, last - parts[last] * zero)
    return forced
