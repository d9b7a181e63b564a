"""Gathers by permuting registers, for positions that come from a division or from a table, as a resize's do.

Such positions mostly ascend in short steps. Those of a vector then lie in one window, which is quick to load and
permute, where single loads take three for each lane. The kernel tests each vector, and else loads its lanes one by one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kgen import arith, dtypes
from kgen.arith import Term
from kgen.codegen.c.spelling import ctype, identifier
from kgen.codegen.vector.lanes import Lane, lanes_of
from kgen.codegen.vector.loads_stores import MemoryWriter
from kgen.dtypes import INT32
from kgen.lowering.nodes import Buffer

# Narrower registers have no instruction that permutes words by positions in another.
_LEAST_LANES = 8


class Tap(NamedTuple):
    """A lane whose address is its `position`, plus an `offset` and a part that all lanes share."""

    position: Lane
    offset: int


def window_lanes(memory: MemoryWriter, buffer: Buffer) -> int:
    """How many lanes are gathered from a window, which is two registers long. 0 if none can be."""
    lanes = memory.registers.register_bytes // INT32.itemsize
    is_input = buffer.space == "global" and buffer.slot not in memory.style.written
    is_usable = is_input and buffer.dtype.itemsize <= INT32.itemsize and _LEAST_LANES <= lanes <= memory.code.vec_size
    return lanes if is_usable else 0


def gathered(memory: MemoryWriter, buffer: Buffer, shared: Term, moving: Term, taps: Sequence[Tap]) -> list[Lane]:
    """The elements at some taps, whose positions are the values of `moving`."""
    code, registers, width = memory.code, memory.registers, window_lanes(memory, buffer)
    whole, least = [*taps, *[taps[-1]] * (width - len(taps))], min(tap.offset for tap in taps)
    first = registers.declare(INT32, 1, registers.vectors([[taps[0].position]], INT32)[0], prefix="at")
    operands = [tap.position for tap in whole], [Lane(first)] * width, [Lane(str(tap.offset - least)) for tap in whole]
    distances = registers.apply("{0} - {1} + {2}", INT32, [(lanes, INT32) for lanes in operands])

    bits, (low, high) = dtypes.unsigned(buffer.dtype.itemsize), buffer.span
    start = shared + code.variable(first, *arith.ends(moving)) + least
    last = start + 2 * registers.register_bytes // bits.itemsize - 1
    is_readable = code.condition(arith.all_of(arith.at_most(low, start), arith.at_most(last, high)))
    pointer = f"(global const {ctype(bits)} *)({memory.pointer(buffer, start)})"
    code.helpers["gather", ctype(bits), bits.itemsize, width] = None
    call = f"gather_{ctype(bits)}({pointer}, {registers.vectors([distances], INT32)[0]}, {is_readable})"
    text = f"{code.macro('AS_TYPE', code.type(buffer.dtype, width, True))}({call})"
    return lanes_of(
        registers.declare(buffer.dtype, width, text, True, f"{identifier(buffer.name)}_v"), width, len(taps)
    )
