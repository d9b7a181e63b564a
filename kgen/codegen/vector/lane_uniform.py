"""Lane-uniform versions of a block, for where every test, clamp and wrap goes the same way in all lanes.

`partitioning` finds such places while a kernel is written, but only if one axis decides them. At the edge of a
triangle, or in a row that is rotated by its own number, the kernel has to ask.
"""

from __future__ import annotations

from collections.abc import Collection

from kgen import arith
from kgen.arith import FALSE, TRUE, Term, Var
from kgen.lowering.nests import Nest, Store

# It pays if the lanes agree in all but one of so many blocks.
_RARELY = 4


def uniform_versions(
    stores: tuple[Store, ...], lanes: Collection[Var], taps: Collection[Var]
) -> dict[Term, tuple[Store, ...]]:
    """Conditions that are the same for all lanes, each with stores that do the same work where it holds.

    What moves with the lanes may also move with the `taps` of a reduction.
    """
    nest = Nest((), stores)
    may_flip = any(_is_two_sided(node, lanes) for term in nest.terms for node in arith.subterms(term))
    versions = dict(_version(nest, lanes, taps, flipped) for flipped in ((False, True) if may_flip else (False,)))
    return {condition: plain for condition, plain in versions.items() if condition not in (TRUE, FALSE)}


def _is_two_sided(node: Term, lanes: Collection[Var]) -> bool:
    """Whether it is a minimum or maximum whose arms both move with the lanes, as in `abs(i - j)`."""
    is_extreme = isinstance(node, arith.Min | arith.Max)
    return is_extreme and not any(arith.variables(arm).isdisjoint(lanes) for arm in node.args)


def _version(
    nest: Nest, lanes: Collection[Var], taps: Collection[Var], flipped: bool
) -> tuple[Term, tuple[Store, ...]]:
    """One condition, and the stores for where it holds.

    `flipped` says which arm is the greater, where there are two sides.
    """
    stores, conditions = nest.stores, []
    bound = {var for node in nest.nodes for var in node.binds} | {var for store in stores for var, _ in store.lets}

    def apart(term: Term) -> tuple[Term, Term, int] | None:
        """Its value at the lane where it is least, what each lane adds to that, and the most that one adds."""
        if arith.variables(term).isdisjoint(lanes):
            return None
        added = arith.join(part for part in arith.split(term)[0].items() if part[0] in lanes or part[0] in taps)
        low, high = arith.bounds(added)
        least = term - added + low
        others, (first, last) = arith.variables(least), arith.bounds(least)
        is_plain = low < high and others.isdisjoint(lanes) and others.isdisjoint(bound)
        return (least, added - low, high - low) if is_plain and last - first >= _RARELY * (high - low) else None

    def settled(node: Term) -> Term:
        by = node.args[1] if isinstance(node, arith.FloorDiv | arith.Mod) else None
        is_division = by is not None and arith.is_uniform(by)
        if is_division and (found := apart(node.args[0])) and _RARELY * found[2] <= arith.hint(by):
            least, added, most = found
            conditions.append(arith.less(arith.modulo(least, by) + most, by))
            return arith.modulo(least, by) + added if isinstance(node, arith.Mod) else arith.floor_divide(least, by)
        if isinstance(node, arith.NonNegative) and (found := apart(node.args[0])):
            least, _, most = found
            conditions.append(arith.any_of(arith.non_negative(least), arith.less(least + most, 0)))
            return arith.non_negative(least)
        if isinstance(node, arith.Min | arith.Max):
            for moving, limit in (node.args, node.args[::-1]):
                margin = moving - limit if isinstance(node, arith.Max) else limit - moving
                if arith.variables(limit).isdisjoint(lanes) and (found := apart(margin)):
                    conditions.append(arith.non_negative(found[0]))
                    return moving
        if _is_two_sided(node, lanes):
            greater, less = sorted(node.args, key=str, reverse=flipped)
            if found := apart(greater - less):
                conditions.append(arith.non_negative(found[0]))
                return greater if isinstance(node, arith.Max) else less
        return node

    plain = nest.with_terms(settled)
    return arith.all_of(*conditions), plain.stores
