"""Writes the atomic updates of integers."""

from __future__ import annotations

from kgen.arith import Term
from kgen.codegen.c.spelling import literal_text
from kgen.codegen.vector.lanes import Lane
from kgen.codegen.vector.loads_stores import MemoryWriter
from kgen.lowering.nests import Store
from kgen.lowering.nodes import Literal
from kgen.lowering.translate import identity


def write_atomic(memory: MemoryWriter, store: Store, address: Term, lane: Lane) -> None:
    """Joins one lane to its element. The identity is left out: it would only wait its turn, or touch a view's gap."""
    code, buffer = memory.code, store.buffer
    assert store.reduction
    nothing = identity(store.reduction, buffer.dtype)
    if store.value is nothing:
        return
    (value,) = memory.registers.vectors([[lane]], buffer.dtype)
    function = f"{'atom' if buffer.dtype.itemsize == 8 else 'atomic'}_{store.reduction}"
    if function == "atom_add" and buffer.space == "local":
        function = code.macro("ADD_BY_WORDS")
    pointer = memory.pointer(buffer, address)
    call = f"{function}({pointer}, {value});"
    tests = [] if isinstance(store.value, Literal) else [f"{value} != {literal_text(nothing)}"]
    if store.reduction != "add" and buffer.space == "global":
        tests.append(f"{code.macro('MAY_WIN')}({value} {'<' if store.reduction == 'min' else '>'} *({pointer}))")
    code.line(f"if ({' && '.join(tests)}) {call}" if tests else call)
