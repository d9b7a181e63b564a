"""The public names that need the compiler. The package loads them when the first is used."""

from kgen.bind import Size
from kgen.frontend import Tensor, Value
from kgen.frontend.vocabulary import (
    abs,
    bitcast,
    cast,
    ceil,
    clip,
    constant,
    cos,
    erf,
    exp,
    floor,
    indices,
    isinf,
    isnan,
    log,
    maximum,
    minimum,
    rint,
    round_away,
    saturate,
    sin,
    sqrt,
    tanh,
    tensor,
    trunc,
    when,
    where,
)
from kgen.jit import Op, Quantized, load, op

max, min = maximum, minimum
