"""The loops over blocks and tiles that all kernel kinds share. The templates lay out the parts of a `Body`."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from kgen import arith
from kgen.arith import Term
from kgen.bind import guards
from kgen.codegen.cpu.gather_prefetch import prefetch_gathered_rows
from kgen.codegen.vector.vectorizer import Vectorizer
from kgen.codegen.vector.versioning import Cursor, write_blocks
from kgen.lowering.nests import Nest, Store, Substitute
from kgen.schedule import Plan

_Kind = TypeVar("_Kind", bound=Plan, covariant=True)


@dataclass(frozen=True)
class Body:
    """A kernel's number of work-groups, and the `parts` that fill the template of its kind."""

    groups: Term
    parts: dict[str, Any] = field(default_factory=dict)


class Loops(Generic[_Kind]):
    """What the kernel kinds share: turning numbers of blocks into positions."""

    def __init__(self, vectorizer: Vectorizer, nest: Nest, plan: _Kind) -> None:
        self.vectorizer, self.code, self.nest, self.plan = vectorizer, vectorizer.code, nest, plan
        self.axes = nest.axes

    def blocks(self, place: int) -> Term:
        """How many blocks cover an axis."""
        lanes = self.plan.lanes[place]
        peeled = self.plan.tail == "peel" and place == self.plan.vector_axis
        return arith.ceil_div(self.axes[place].length + (lanes - 1 if peeled else 0), lanes)

    def stepped(self, place: int, number: Term) -> str:
        """The start of a block that never steps back, in C."""
        lanes, text = self.plan.lanes[place], self.code.operand(number)
        factor = "VEC_SIZE" if place == self.plan.vector_axis and lanes == self.plan.vec_size else lanes
        self.code.allow_for(number * lanes + lanes)
        return f"{text} * {factor}"

    def cursor(self, place: int, number: Term) -> Cursor:
        """The cursor of an axis with lanes, at the block of that number."""
        plan, axis, lanes = self.plan, self.axes[place], self.plan.lanes[place]
        is_vector_axis = place == plan.vector_axis
        if lanes == axis.length:
            return Cursor(axis, place, lanes)
        step_back = not is_vector_axis or plan.tail != "partial"
        text, name = self.stepped(place, number), self.code.index_name(axis.name)
        if axis.is_open:
            is_exact = arith.is_multiple(axis.length, lanes)
            step_back = step_back and not is_exact and guards.assume(arith.at_most(lanes, axis.length))
            text = self.code.macro("MIN", text, self.code.index(axis.length - lanes)) if step_back else text
        elif step_back and (is_vector_axis or axis.extent % lanes):
            text = self.code.macro("MIN", text, "LAST_ACCESSED_X" if is_vector_axis else axis.extent - lanes)
        self.code.declare("index_t", name, text)
        unrolled = is_vector_axis and plan.unrolled
        return Cursor(axis, place, lanes, name, step_back=step_back, is_vector_axis=is_vector_axis, unrolled=unrolled)

    def at(self, stores: tuple[Store, ...], numbers: Mapping[int, Term]) -> None:
        """Writes the block that has the given number on each axis."""
        prefetch_gathered_rows(
            self.vectorizer, self.nest, self.plan, [numbers.get(n, 0) * k for n, k in enumerate(self.plan.lanes)]
        )
        single = {
            self.axes[n]: self.code.named(self.axes[n].name, t) for n, t in numbers.items() if self.plan.lanes[n] == 1
        }
        stores = Substitute(single).stores(stores)
        if self.plan.tail == "peel":
            self._peeled(stores, numbers[len(self.axes) - 1])
        else:
            write_blocks(
                self.vectorizer, stores, [self.cursor(n, t) for n, t in numbers.items() if self.plan.lanes[n] > 1]
            )

    def _peeled(self, stores: tuple[Store, ...], number: Term) -> None:
        code, place = self.code, len(self.axes) - 1
        axis, lanes, store = self.axes[place], self.plan.lanes[place], stores[0]
        pointer = self.vectorizer.memory.style.pointers[store.buffer.slot]
        row = f"{pointer} + ({code.index(arith.substitute(store.address, {axis: 0}))})"
        text, name = self.stepped(place, number), code.index_name(axis.name)
        code.declare("index_t", name, f"{text} - {code.macro('MISALIGNMENT', row, lanes)}")
        cursor = Cursor(axis, place, lanes, name, on_grid=False, peeled=True, is_vector_axis=True)
        write_blocks(self.vectorizer, stores, [cursor], promised=lanes)

    @property
    def item_text(self) -> str:
        """The work-item's number in C."""
        group, size = self.code.macro("ID", "group"), self.plan.group
        return group if size == 1 else f"{group} * {size} + {self.code.macro('ID', 'local')}"

    def item(self, count: Term) -> Term:
        """The work-item's number, in a launch of which only `count` have work."""
        if count == 1 and self.plan.group == 1:
            return arith.lift(0)
        name = self.code.unique("item")
        self.code.allow_for(count + self.plan.group)
        self.code.declare("index_t", name, self.item_text)
        if not arith.is_multiple(count, self.plan.group):
            self.code.line(f"if ({name} >= {self.code.index(count)}) return;")
        return self.code.variable(name, 0, count - 1) if count != 1 else arith.lift(0)

    def repeated(self, stack: ExitStack, name: str, count: Term, repeat: int) -> Term:
        """The number of each of the `repeat` tiles or rows that this work-item takes."""
        first = self.item(arith.ceil_div(count, repeat)) * repeat
        stop = first + 1 if repeat == 1 else arith.minimum(first + repeat, count)
        return stack.enter_context(self.code.loop(self.code.unique(name), first, stop))

    def each(self, stack: ExitStack, place: int, start: Term, stop: Term) -> Term:
        axis = self.axes[place]
        name = self.code.index_name(axis.name, "block" if self.plan.lanes[place] > 1 else "")
        return stack.enter_context(self.code.loop(name, start, stop))

    def serially(self, stack: ExitStack, numbers: Mapping[int, Term]) -> tuple[Store, ...]:
        """The stores inside the loops of the serial axes. Data that an outer loop settles may skip the inner ones."""
        stores, serial = self.nest.stores, self.nest.serial
        known = {self.axes[place]: number for place, number in numbers.items() if self.plan.lanes[place] == 1}
        for axis in serial:
            known[axis] = stack.enter_context(self.code.loop(self.code.index_name(axis.name), 0, axis.length))
            stores = Substitute(known).stores(stores)
            if len(stores) == 1:
                stores = (self.vectorizer.hoisted(stack, stores[0], (*self.axes, *serial)),)
        return stores
