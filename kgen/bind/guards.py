"""How the compiler asks about sizes that are known only at run time.

A kernel is right for the class of sizes that meet its *guards*. Each function here answers at once for constants. For
a term in sizes, it answers for the call that is being compiled, and records the guard that the answer needs.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from kgen import arith
from kgen.arith import FALSE, TRUE, Term
from kgen.bind.size import Size, active_assumptions, assumptions, is_size, sized


def decide(condition: Term) -> bool:
    """Whether a condition holds. Either answer becomes a guard."""
    return bool(condition == TRUE) if condition in (TRUE, FALSE) else assumptions().decide(condition)


def assume(condition: Term) -> bool:
    """Whether a faster way may count on a condition. Only a yes becomes a guard: the other way must be always right."""
    if condition in (TRUE, FALSE):
        return bool(condition == TRUE)
    given = assumptions()
    return given.may_specialise and given.holds(condition) and given.decide(condition)


def establish(condition: Term, reason: str) -> bool:
    """Whether a proof may count on a condition. A yes becomes a guard even in an export, which has no other way."""
    if condition in (TRUE, FALSE) or keeps_order(condition):
        return decide(condition)
    if holds := assumptions().holds(condition):
        assumptions().require(condition, reason)
    return holds


@contextmanager
def unless(is_empty: Term) -> Iterator[None]:
    """An export also takes empty tensors, so its guards for a statement are waived where that has no points."""
    if is_empty == FALSE or (given := assumptions()).may_specialise:
        yield
        return
    outer, given.exemption = given.exemption, arith.any_of(given.exemption, is_empty)
    try:
        yield
    finally:
        given.exemption = outer


def insist(condition: Term, *terms: Term) -> None:
    """Makes a condition on some terms a guard. If it fails for this call, or for all, their sizes are pinned."""
    if not decide(condition):
        pin(condition, *terms)


def pin(*terms: Term) -> NoReturn:
    """Gives up, so that the compiler starts again with the sizes in some terms as constants."""
    found = frozenset().union(*map(arith.variables, terms))
    ends = frozenset().union(*(arith.variables(var.length) for var in found))
    size: Size = sized(arith.join((var, 1) for var in found | ends if is_size(var)))
    size.refuse()


def fits(term: Term, limit: int) -> bool:
    """Whether everything that is computed on the way to a term may be taken to lie below a limit."""
    if arith.magnitude(term) < limit or not arith.has_sizes(term):
        return arith.magnitude(term) < limit
    return assume(arith.all_of(*(arith.less(reach, limit) for reach in arith.reaches(term))))


# The bits of a float reduction follow from its order, which has to be the one that the call's own kernel would have.
# So in a graph that has one, even a choice of speed is guarded. Elsewhere such a choice follows the hints.


def keeps_order(term: Term) -> bool:
    """Whether choices that depend on a term have to be guarded."""
    return arith.has_sizes(term) and assumptions().keeps_order


@contextmanager
def ignoring_order() -> Iterator[None]:
    """For choices that no reduction's order depends on. They follow the hints."""
    if (given := active_assumptions()) is None:
        yield
        return
    outer, given.keeps_order = given.keeps_order, False
    try:
        yield
    finally:
        given.keeps_order = outer


def measure(term: Term) -> Any:
    """A term in sizes as a number to choose by: its hint, or else a `Size`, whose comparisons become guards."""
    return sized(term) if keeps_order(term) else arith.hint(term)


def prefer(condition: Term) -> bool:
    """Makes a choice of speed."""
    return decide(condition) if keeps_order(condition) else bool(arith.hint(condition))


def is_known(condition: Term) -> bool:
    """Whether to count on a condition that may hold by mere chance. Unless the order needs it, that takes no guard."""
    return decide(condition) if keeps_order(condition) else bool(condition == TRUE)


def rely_on(condition: Term) -> bool:
    """As `assume`, for a choice that the order depends on."""
    return decide(condition) if keeps_order(condition) else assume(condition)
