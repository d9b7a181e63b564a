"""Binding: from statements and input shapes to ranges, output shapes and types."""

from kgen.bind.positions import Datum, Positions, scalar_variable
from kgen.bind.size import Size, as_extent, is_symbolic
from kgen.bind.variable import BATCH, Declared, Key, Variable, covers
