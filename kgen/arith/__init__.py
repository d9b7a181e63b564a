"""Index arithmetic: integer expressions in sympy, with Python's meaning for negatives. Only this package imports it.

Terms take `+`, `-` and multiplication by an integer directly; everything else goes through the functions here.
"""

from kgen.arith import evaluation, ranges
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
from kgen.arith.evaluation import compiled, evaluate, hint
from kgen.arith.linear import (
    bounds,
    cached,
    coefficient,
    denominator,
    divisions,
    divisor,
    has_sizes,
    is_linear_in,
    is_uniform,
    join,
    magnitude,
    split,
    subterms,
    variables,
)
from kgen.arith.printing import written
from kgen.arith.ranges import counter, ends, ranging, reaches
from kgen.arith.rewrite import Substitution, substitute, transformed
from kgen.arith.rules import (
    ceil_div,
    clamp,
    digits,
    divide_out,
    dot,
    exp2,
    factors,
    floor_divide,
    grouped,
    is_multiple,
    log2,
    maximum,
    minimum,
    modulo,
    multiply,
    product,
    recombine,
    stride,
    strides,
)
from kgen.arith.sizes import solve_sizes
from kgen.arith.terms import (
    FALSE,
    TRUE,
    AllOf,
    AnyOf,
    Choice,
    Exp2,
    FloorDiv,
    Log2,
    Max,
    Min,
    Mod,
    NonNegative,
    Product,
    SizeVar,
    Term,
    TermNode,
    Var,
    constant,
    is_term,
    lift,
    plain,
)
