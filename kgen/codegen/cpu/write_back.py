"""Write-back: copies out the rows of a CPU's last tile, in small shares, while the next tile is computed."""

from __future__ import annotations

from kgen import arith
from kgen.arith import Term
from kgen.codegen.local_tile import LocalTile
from kgen.schedule import LINE, StagedPlan

# Lines in one share: enough to pay for finding its address, and too few to fill the core's queues.
_SHARE = 8


class WriteBack:
    """The writer of the code that copies a finished tile to the output, in `count` shares."""

    def __init__(self, tile: LocalTile[StagedPlan]) -> None:
        self.tile, self.is_aligned = tile, tile.is_aligned(LINE) and not tile.plan.carry
        local_layout, plan = tile.local_layout, tile.plan
        # A row has this many whole lines at most; its partial lines go with its first and last shares.
        lines = (local_layout.run * tile.size + (LINE - 1 if plan.carry else 0)) // LINE
        self.shares = max(round(lines / _SHARE), 1)
        self.share_bytes = arith.ceil_div(lines, self.shares) * LINE
        self.count = local_layout.rows * self.shares
        #: Stores wait in one queue with those that fill the next tile, so the fewer the better.
        self.store_bytes = LINE if tile.loops.vectorizer.registers.register_bytes >= LINE else LINE // 2
        rows = [(axis, size) for axis, size in zip(tile.axes, plan.tile[: local_layout.first]) if size > 1]
        self.sizes = [size for _, size in rows]
        self.steps = [arith.stride(tile.store.address, axis) for axis, _ in rows]
        length, size = tile.axes[local_layout.first].length, plan.tile[local_layout.first]
        #: On the axis along which rows continue: where the last two tiles start.
        self.last, self.last_but_one = length - size, arith.floor_divide(length - size - 1, size) * size
        #: The bytes of a row that those two have in common.
        self.common = arith.modulo(-length, size) * (local_layout.run // size) * tile.size
        #: With less than a line in common, the last tile still needs a carry, from that much earlier in the row.
        self.overlaps_slightly = arith.within(self.common - 1, LINE - 1)
        self.may_overlap_slightly = self.overlaps_slightly != arith.FALSE

    def ends(self, number: Term) -> str:
        """The flags, in C, that say what the tile of a number does at the ends of its rows."""
        tile, plan = self.tile, self.tile.plan
        if not plan.halo and not plan.carry:
            return "OPENS | CLOSES"
        origin = tile.code.index(tile.origins[tile.local_layout.first])
        opens, closes = f"{origin} == 0", f"{origin} == {tile.code.index(self.last)}"
        if not plan.carry:
            return f"({opens} ? OPENS : 0) | ({closes} ? CLOSES : 0)"
        done, distance = tile.code.index(arith.modulo(number, plan.repeat)), plan.carry.exact_distance
        head = f"{opens} || {done} < {tile.code.index(distance)} ? OPENS : CONTINUES"
        if (overlaps_much := arith.at_most(LINE, self.common)) != arith.FALSE:
            head = f"{self._provided(closes, overlaps_much)} ? 0 : {head}"
        flags = [head, f"{closes} || {done} >= {tile.code.index(plan.repeat - distance)} ? CLOSES : 0"]
        if self.may_overlap_slightly:
            is_before_last = f"{origin} == {tile.code.index(self.last_but_one)}"
            flags.append(f"{self._provided(is_before_last, self.overlaps_slightly)} ? OVERLAPS : 0")
        return " | ".join(f"({flag})" for flag in flags)

    def _provided(self, test: str, condition: Term) -> str:
        return test if condition == arith.TRUE else f"{test} && {self.tile.code.condition(condition, nested=True)}"

    def write(self, share: Term, number: Term | None) -> None:
        """Writes one of the `count` shares. `number` is that of the tile being computed, if there is one."""
        code, plan = self.tile.code, self.tile.plan
        if number is None or self.is_aligned or not (plan.halo or plan.carry):
            self._write(share, number, "ends", "pending_ends")
            return
        # Most tiles lie in the middle of their rows. With constant flags, those skip every test.
        usual = "CONTINUES" if plan.carry else "0"
        with code.scope(f"if (ends == {usual} && pending_ends == {usual})"):
            self._write(share, number, usual, usual)
        with code.otherwise():
            self._write(share, number, "ends", "pending_ends")

    def _write(self, share: Term, number: Term | None, ends: str, pending_ends: str) -> None:
        code, local_layout = self.tile.code, self.tile.local_layout
        row, share = arith.digits(share, [local_layout.rows, self.shares])
        to, part = code.index(arith.dot(arith.digits(row, self.sizes), self.steps)), code.index(share)
        start = code.index(row * (local_layout.elements // local_layout.rows))
        source = f"(local const uchar *)(pending + {start})"
        if not self.is_aligned and number is not None:
            code.line(f"prefetch_ends((size_t)(tile_at + ({to})), {part}, {ends});")
            if carry := self.tile.plan.carry:
                with code.when(arith.at_most(share, 0)):
                    slots = (
                        arith.modulo(n, carry.exact_distance) * local_layout.rows + row for n in (number - 1, number)
                    )
                    old, new = map(code.index, slots)
                    common = f", {code.index(self.common)}" if self.may_overlap_slightly else ""
                    code.line(f"hand_on(carried + {old}, {source}, {pending_ends}{common});")
                    code.line(f"take_over(carried + {new}, (local uint16 *)(tile + {start}), {ends});")
        flags = "" if self.is_aligned else f", {pending_ends}"
        code.line(f"write_share((global uchar *)(pending_at + ({to})), {source}, {part}{flags});")
