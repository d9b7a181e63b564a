"""Cuts a clamped, mirrored or wrapped subscript into affine pieces.

Such a subscript, as `clip(x + dx - 1, 0, W - 1)`, is a function of one plain *core*, here `x + dx - 1`. A write
through it cannot be inverted. But a write to the core can, and so can the write that folds each piece into place.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from kgen import arith
from kgen.bind import Size
from kgen.bind.range_inference import is_plain
from kgen.bind.size import may_add_sizes, number_of, sized
from kgen.frontend import Value
from kgen.ir import Apply, Expr, Index, Statement, indices_in, scalars_in, walk
from kgen.proof.scope import ProofScope

_MOST_PIECES, _MOST_PERIODS, _SHORT_BORDER = 8, 3, 4
# A core may skip positions, which then hold zeros, but only so many for each that it takes or the tensor has.
_MOST_SPREAD = 4


@dataclass(frozen=True)
class Piece:
    """For a core from `first` to `last`, both included, the subscript is `slope * core + offset`."""

    first: Any
    last: Any
    slope: int
    offset: Any

    @property
    def count(self) -> Any:
        """A short border that is summed has a plain length whatever the sizes, so that the sum is unrolled."""
        count = self.last - self.first + 1
        short = (n for n in range(1, _SHORT_BORDER + 1) if self.slope == 0 and not may_add_sizes() and count == n)
        return next(short, count)

    def at(self, core: Any) -> Any:
        return self.slope * core + self.offset

    def where_at_least(self, bound: Any) -> tuple[Piece | None, Piece | None]:
        """The part where the subscript is at least `bound`, and the rest."""
        if self.slope == 0:
            return (self, None) if self.offset >= bound else (None, self)
        rises = self.slope > 0
        cut = -((self.offset - bound) // self.slope) if rises else (self.offset - bound) // -self.slope + 1
        if cut <= self.first:
            return (self, None) if rises else (None, self)
        if cut > self.last:
            return (None, self) if rises else (self, None)
        low, high = replace(self, last=cut - 1), replace(self, first=cut)
        return (high, low) if rises else (low, high)


class Fold(NamedTuple):
    """The pieces of a subscript, whose core has `length` values from `first` on."""

    #: The core, counted from its first value.
    position: Expr
    first: Any
    length: Any
    pieces: list[Piece]


class _NoPieces(Exception):
    """The subscript is no function of one core, or has too many pieces."""


def fold_of(statement: Statement, axis: int, extent: int) -> Fold | None:
    """None for a subscript that lowering inverts as it is, or has to scatter."""
    subscript = statement.subscripts[axis]
    if not subscript.positional or subscript.uniform or scalars_in(subscript) or is_plain(subscript):
        return None
    others = indices_in(*statement.subscripts[:axis], *statement.subscripts[axis + 1 :])
    is_digit = not set(others).isdisjoint(indices_in(subscript))  # As in `[i // 4, i % 4]`.
    for takes_remainders in (True,) if is_digit else (False, True):
        core = next(node for node in walk(subscript) if not node.uniform and _is_core(node, takes_remainders))
        try:
            return None if core is subscript else _Cutter(statement, core, takes_remainders).fold(subscript, extent)
        except _NoPieces:
            continue
    return None


def _is_core(expr: Expr, takes_remainders: bool) -> bool:
    """Whether lowering can invert an expression. It can a remainder too, with a loop over the periods."""
    if expr.uniform or isinstance(expr, Index):
        return True
    ops = ("add", "sub", "mul", "neg", "floordiv", *["mod"] * takes_remainders)
    return isinstance(expr, Apply) and expr.op in ops and all(_is_core(arg, takes_remainders) for arg in expr.args)


class _Cutter:
    def __init__(self, statement: Statement, core: Expr, takes_remainders: bool) -> None:
        self.scope, self.core, self.takes_remainders = ProofScope(statement, None), core, takes_remainders
        self.term = self.scope.positions.integer(core)

    def fold(self, subscript: Expr, extent: int) -> Fold:
        first, last = map(sized, map(arith.lift, arith.ends(self.term)))
        points = sized(arith.lift(arith.product(self.scope.variables[i].length for i in indices_in(self.core))))
        if last - first > _MOST_SPREAD * (points + extent):
            raise _NoPieces
        # A guard on the read keeps it inside the tensor, so the parts of pieces that leave it hold only zeros.
        above = (piece.where_at_least(0)[0] for piece in self._pieces(subscript, first, last))
        inside = (piece.where_at_least(extent)[1] for piece in above if piece is not None)
        pieces = sorted(filter(None, inside), key=lambda piece: piece.first)
        if not 0 < len(pieces) <= _MOST_PIECES:
            raise _NoPieces
        bare = (i for i, var in self.scope.variables.items() if var == self.term - number_of(first))
        position = self.core if Size.same(first, 0) else (Value(self.core) - first).expr
        return Fold(next(bare, position), first, last - first + 1, pieces)

    def _pieces(self, expr: Expr, first: Any, last: Any) -> list[Piece]:
        if _is_core(expr, self.takes_remainders):
            term = self.scope.positions.integer(expr)
            for slope in (0, 1, -1):
                if arith.is_uniform(offset := term - slope * self.term):
                    return [Piece(first, last, slope, sized(offset))]
            raise _NoPieces
        assert isinstance(expr, Apply)
        found: list[Piece] = []
        for a in self._pieces(expr.args[0], first, last):
            if expr.op in ("neg", "abs"):
                negated = Piece(a.first, a.last, -a.slope, -a.offset)
                found += [negated] if expr.op == "neg" else _combined("max", a, negated)
            elif len(expr.args) == 2:
                for b in self._pieces(expr.args[1], a.first, a.last):
                    found += _combined(expr.op, replace(a, first=b.first, last=b.last), b)
            if len(expr.args) > 2 or len(found) > 2 * _MOST_PIECES:
                raise _NoPieces
        return found


def _combined(op: str, a: Piece, b: Piece) -> Iterator[Piece]:
    """An operation on two pieces over the same stretch of the core."""
    if op in ("add", "sub"):
        sign = 1 if op == "add" else -1
        yield replace(a, slope=a.slope + sign * b.slope, offset=a.offset + sign * b.offset)
    elif op in ("min", "max"):
        a, b = (a, b) if a.slope >= b.slope else (b, a)  # A tie goes to the rising one, which keeps the interior whole.
        (lead,) = _combined("sub", a, b) if op == "max" else _combined("sub", b, a)
        for part, winner in zip(lead.where_at_least(0), (a, b)):
            if part is not None:
                yield replace(winner, first=part.first, last=part.last)
    elif op == "mod" and b.slope == 0 and b.offset > 0:
        yield from _periods(a, b.offset)
    else:
        raise _NoPieces


def _periods(piece: Piece, period: Any) -> Iterator[Piece]:
    """The remainder of a piece that stays within a few periods of 0."""
    rest, below = piece.where_at_least(-_MOST_PERIODS * period)
    found = []
    for number in range(-_MOST_PERIODS, _MOST_PERIODS):
        if rest is not None:
            rest, part = rest.where_at_least((number + 1) * period)
            found += [] if part is None else [replace(part, offset=part.offset - number * period)]
    if below is not None or rest is not None or len(found) > _MOST_PERIODS:
        raise _NoPieces
    yield from found
