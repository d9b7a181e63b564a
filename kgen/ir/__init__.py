"""The map as written: its nodes, their types and their meaning."""

from kgen.ir.expr import (
    COMPARISONS,
    LOGIC,
    POSITION_OPS,
    Apply,
    Const,
    Expr,
    Graph,
    Index,
    Measure,
    Read,
    Scalar,
    Statement,
    Symbolic,
    Tensor,
    branches,
    index,
    indices_in,
    scalars_in,
    walk,
)
from kgen.ir.printing import describe, locate, whole
