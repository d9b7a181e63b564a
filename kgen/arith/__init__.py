"""Index arithmetic: integer expressions in sympy, with Python's meaning for negatives. Only this package imports it.

Terms take `+`, `-` and multiplication by an integer directly; everything else goes through the functions here.
"""

from kgen.arith.conditions import (
    all_of,
    any_of,
    at_most,
    choose,
    conjuncts,
    equal,
    less,
    negate,
    non_negative,
    within,
)
from kgen.arith.linear import (
    bounds,
    cached,
    coefficient,
    denominator,
    divisions,
    divisor,
    is_linear_in,
    join,
    magnitude,
    split,
    subterms,
    variables,
)
from kgen.arith.nodes import (
    FALSE,
    TRUE,
    AllOf,
    AnyOf,
    Choice,
    FloorDiv,
    Max,
    Min,
    Mod,
    Node,
    NonNegative,
    Product,
    Term,
    Var,
    constant,
    counter,
    is_term,
    lift,
)
from kgen.arith.rewrite import Substitution, substitute, transformed
from kgen.arith.rules import (
    clamp,
    digits,
    divide_out,
    factors,
    floor_divide,
    maximum,
    minimum,
    modulo,
    multiply,
    recombine,
)
from kgen.arith.sizes import solve_sizes
from kgen.arith.writing import written
