"""The scalar arguments of a kernel that serves several element types, each of which may need other values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kgen.dtypes import FLOAT32, DType
from kgen.export import formulas
from kgen.ir import Expr
from kgen.lowering.nodes import Parameter


@dataclass(frozen=True)
class ScalarSlot:
    """One scalar argument, and the formula for its value."""

    name: str
    formula: formulas.Formula


class ScalarSlots:
    """The `shared` arguments, followed by any others that the program for one type needs."""

    def __init__(self, parameters: Sequence[tuple[Expr, Parameter]], shared: Sequence[ScalarSlot]) -> None:
        self.all = list(shared)
        #: The slot of each of the program's parameters, by its number.
        self.places: dict[int, int] = {}
        types = {}
        for expr, parameter in parameters:
            formula = formulas.of_scalars(expr, parameter.dtype)
            free = (n for n, slot in enumerate(self.all) if slot.formula == formula and n not in types)
            if (place := next(free, len(self.all))) == len(self.all):
                self.all.append(ScalarSlot(parameter.name, formula))
            self.places[parameter.number] = place
            types[place] = parameter.dtype
        #: An argument that this program leaves unread is a float32, to which every value converts.
        self.types: list[DType] = [types.get(place, FLOAT32) for place in range(len(self.all))]
