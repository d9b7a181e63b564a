"""Arrays with quantization attached, and how operators that move or pool elements carry it along."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kgen import dtypes, runtime
from kgen.derivatives import refuse_derivatives
from kgen.errors import DTypeError, ShapeError
from kgen.ir import Apply, Const, Expr, Graph, Read, Tensor, build, walk
from kgen.program import Spec


def described(value: Any, name: str) -> Any:
    """`value` as a NumPy or pyopencl array, or as a `Spec` if it has no data yet."""
    if type(value) is np.ndarray or not runtime.is_dask(value):
        return value if isinstance(value, Spec) else runtime.as_array(value, name)
    if any(map(math.isnan, value.shape)):
        raise ShapeError(f"`{name}` has chunks of unknown size", advice=f"Call {name}.compute_chunk_sizes() first.")
    return Spec(value.shape, value.dtype)


@dataclass(frozen=True, eq=False)
class Quantized:
    """Integers that stand for the real numbers `(data - zero_point) * scale`."""

    data: Any
    scale: float
    zero_point: int = 0

    def __post_init__(self) -> None:
        data = described(self.data, "data")
        data = data.copy() if isinstance(self.data, list | tuple) else data  # Its own, so updates are seen.
        dtype = dtypes.resolve(data.dtype)
        data = self.data if runtime.is_foreign(self.data) else data
        if not dtypes.is_integer(dtype):
            raise DTypeError(f"quantized data must be integers, not {dtype.name}")
        refuse_derivatives(self.scale, "scale")
        try:
            scale, zero_point = float(self.scale), operator.index(self.zero_point)
        except (TypeError, ValueError):
            raise DTypeError("scale must be one number, and zero_point one integer") from None
        if not (math.isfinite(scale) and scale > 0):
            raise DTypeError(f"scale must be positive and finite, not {scale}")
        low, high = dtypes.limits(dtype)
        if not low <= zero_point <= high:
            raise DTypeError(f"zero_point {zero_point} does not fit {dtype.name}")
        for name, value in (("data", data), ("scale", scale), ("zero_point", zero_point)):
            object.__setattr__(self, name, value)

    @classmethod
    def fixed(cls, data: Any, frac_bits: int) -> Quantized:
        """Fixed point with `frac_bits` bits after the point: QS8 in int8, QS16 in int16."""
        dtype = cls(data, 1).dtype
        if dtype.kind != "i" or not isinstance(frac_bits, int | np.integer) or not 0 <= frac_bits < 8 * dtype.itemsize:
            raise DTypeError(f"fixed point needs signed data with room for frac_bits, not {dtype.name} and {frac_bits}")
        return cls(data, 2.0 ** -int(frac_bits))

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def dtype(self) -> dtypes.DType:
        return dtypes.resolve(described(self.data, "data").dtype)

    @property
    def parameters(self) -> Parameters:
        return self.scale, self.zero_point


Parameters = tuple[float, int]
#: The types in which codes are averaged.
_EXACT = ("float32", "float64")


def carry(graph: Graph, given: Mapping[int, Parameters]) -> tuple[Graph, list[Parameters | None]]:
    """The graph with the constants it pads with and its averages quantized, and the parameters of each output."""
    carrier = _Carrier(graph, {graph.inputs[slot]: parameters for slot, parameters in given.items()})
    for tensor in graph.tensors():
        carrier.add(tensor)
    if any(tensor in carrier.unfinished for tensor in (*graph.outputs, *graph.updates)):
        raise carrier.not_a_move()
    outputs, updates = (tuple(carrier.new[t] for t in group) for group in (graph.outputs, graph.updates))
    return replace(graph, outputs=outputs, updates=updates), [carrier.parameters.get(t) for t in graph.outputs]


class _Carrier:
    """A pass that follows Quantized values through moves, maxima, minima and averages.

    The codes have the order of their values, so a maximum needs no change. An average is three tensors: the values as
    floats, their sums, and the quotients. It is taken of the distances from the zero point, and rounded to a code.
    """

    def __init__(self, graph: Graph, parameters: dict[Tensor, Parameters]) -> None:
        self.name = graph.name
        self.parameters = parameters
        self.new: dict[Tensor, Tensor] = {}
        #: The floats and the sums of an average, each with the type of its codes.
        self.unfinished: dict[Tensor, dtypes.DType] = {}

    def add(self, tensor: Tensor) -> None:
        sources = [source for source in tensor.sources() if source in self.parameters]
        if not sources:
            self.new[tensor] = tensor
            return
        kinds = {(*self.parameters[source], self._stored_type(source).name) for source in sources}
        if len(kinds) > 1:
            found = " and ".join(f"{dtype} with scale {s} and zero point {z}" for s, z, dtype in sorted(kinds))
            raise DTypeError(f"`{self.name}` would mix {found}", advice="Requantize the inputs to one form first.")
        parameters = self.parameters[tensor] = self.parameters[sources[0]]
        dtype = self._stored_type(sources[0])
        for statement in tensor.statements:
            self._require_plain(*(expr for expr in statement.expressions if expr is not statement.value))
        if any(source in self.unfinished or source.dtype != tensor.dtype for source in sources):
            self.new[tensor] = self._averaging(tensor, dtype)
            return
        if tensor.reduction not in (None, "max", "min") or (tensor.base and tensor.base not in sources):
            raise self.not_a_move()
        statements = tuple(replace(s, value=self._moved(s.value, parameters, dtype)) for s in tensor.statements)
        fill = tensor.fill and self._moved(tensor.fill, parameters, dtype)
        base = tensor.base and self.new[tensor.base]
        self.new[tensor] = replace(tensor, dtype=dtype, statements=statements, fill=fill, base=base)

    def _stored_type(self, tensor: Tensor) -> dtypes.DType:
        return self.unfinished.get(tensor, self.new.get(tensor, tensor).dtype)

    def _averaging(self, tensor: Tensor, dtype: dtypes.DType) -> Tensor:
        """The tensor as the next step of an average, if it is one."""
        (statement, *more), (_, zero_point) = tensor.statements, self.parameters[tensor]
        value = statement.value
        operation, (read, *rest) = (value.op, value.args) if isinstance(value, Apply) else (None, [value])
        if more or tensor.base or tensor.fill or tensor.dtype.name not in _EXACT or not isinstance(read, Read):
            raise self.not_a_move()
        self._require_plain(*read.subscripts, *rest)
        is_sum = read.tensor in self.unfinished and read.tensor.reduction is not None
        zero, source = build.const(tensor.dtype.type(zero_point)), self._read(read)
        if (operation, tensor.reduction) == ("div", None) and is_sum:
            code = build.apply("add", build.apply("rint", build.apply("div", source, *rest)), zero)
            return replace(tensor, dtype=dtype, statements=(replace(statement, value=build.saturate(code, dtype)),))
        if (operation, tensor.reduction) == ("cast", None) and read.tensor not in self.unfinished:
            value = build.apply("sub", build.cast(source, tensor.dtype), zero)
        elif (operation, tensor.reduction) == (None, "add") and read.tensor in self.unfinished:
            value = source
        else:
            raise self.not_a_move()
        self.unfinished[tensor] = dtype
        return replace(tensor, statements=(replace(statement, value=value),))

    def _read(self, read: Read) -> Read:
        return replace(read, tensor=self.new[read.tensor], dtype=self.new[read.tensor].dtype)

    def _moved(self, value: Expr, parameters: Parameters, dtype: dtypes.DType) -> Expr:
        if isinstance(value, Const):
            low, high = dtypes.limits(dtype)
            return build.const(dtype.type(np.clip(np.rint(value.value / parameters[0]) + parameters[1], low, high)))
        if isinstance(value, Apply) and value.op == "where":
            self._require_plain(value.args[0])
            return build.where(value.args[0], *(self._moved(arm, parameters, dtype) for arm in value.args[1:]))
        if not isinstance(value, Read):
            raise self.not_a_move()
        if value.tensor not in self.parameters:
            raise DTypeError(f"`{self.name}` would mix Quantized values with the plain `{value.tensor.name}`")
        self._require_plain(*value.subscripts)
        return self._read(value)

    def _require_plain(self, *exprs: Expr) -> None:
        if any(isinstance(node, Read) and node.tensor in self.parameters for node in walk(*exprs)):
            raise self.not_a_move()

    def not_a_move(self) -> DTypeError:
        advice = (
            "A Quantized `q` can only be moved, or pooled without indices. For its codes, pass `q.data`.\n"
            "For its real values, pass `ops.dequantize(q.data, q.scale, q.zero_point)`."
        )
        return DTypeError(f"`{self.name}` computes with the values of a Quantized array", advice=advice)
