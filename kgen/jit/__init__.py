"""From a user's call to a traced, proved and compiled program, with the caches on the way."""

from kgen.jit.loaded import load
from kgen.jit.op import Op, op
from kgen.jit.quantized import Quantized
