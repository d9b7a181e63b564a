"""The text form: a parsed map, applied to traced tensors like any Python-form op."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from kgen import dtypes
from kgen.bind import Variable, as_extent
from kgen.errors import DTypeError, NotationError, ShapeError
from kgen.frontend import slips, text_sizes
from kgen.frontend.function import adopted
from kgen.frontend.names import CONSTANTS, MapLine
from kgen.frontend.syntax import name_of, normalised, subtrees
from kgen.frontend.text_values import Values
from kgen.frontend.traced import Tensor, as_expr, as_tensor
from kgen.ir import Const, Expr, Measure, Scalar, build, index
from kgen.ir.scans import conjunction


class TextMap:
    def __init__(self, text: str, name: str | None = None, fill: Any = 0, sizes: Mapping[str, Any] | None = None):
        self.text = text
        self.names = slips.parsed(text)
        self.name = "map" if name is None else name
        if not isinstance(fill, numbers.Number) and not hasattr(fill, "itemsize"):
            raise DTypeError(f"fill must be a number, not {fill!r}")
        self.fill = fill
        self.defaults = self._by_name((), sizes or {})
        if tensors := [name for name in self.defaults if name in self.names.inputs]:
            raise NotationError(f"`{tensors[0]}` is an input: pass it when you call the op")

    def parameter(self, label: int | str) -> str:
        """The name of the argument at a position or under a keyword."""
        inputs = self.names.inputs
        return normalised(label) if isinstance(label, str) else inputs[label] if label < len(inputs) else str(label)

    def role(self, label: int | str) -> str:
        return "tensor" if isinstance(label, int) else self.names.keyword(label) or "size"

    def takes(self, keyword: str) -> bool:
        return self.names.keyword(keyword) is not None

    def adopt(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments of a call from inside another op."""
        return adopted(args, kwargs, lambda label: self.role(label) == "tensor")

    def _by_name(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        names = self.names
        if len(args) > len(names.inputs):
            keywords = ", ".join(f"{name}=..." for name in (*names.scalars, *names.sizes))
            advice = f"Only tensors go by position. Pass a number by keyword: `{keywords}`." if keywords else ""
            raise NotationError(f"{self._takes()}, but got {len(args)} inputs", advice=advice)
        names.check_positions(len(args), kwargs)
        values = dict(zip(names.inputs, args))
        for keyword, value in kwargs.items():
            if names.keyword(keyword) is None:
                advice = f"{self._takes()}."
                if keyword == "fill":
                    advice = "The fill belongs to the op: write `kgen.op(text, fill=...)`."
                if any(keyword in line.indices for line in names.lines):
                    advice = f"It is an index. To pass it as a position, declare `{keyword}: int32`."
                if meant := slips.nearest(keyword, (*names.inputs, *names.sizes, *names.scalars)):
                    advice = f"The map calls it `{meant}`. {self._takes()}."
                raise NotationError(f"unknown keyword `{keyword}`", advice=advice)
            if normalised(keyword) in values:
                raise NotationError(f"`{keyword}` is given twice")
            values[normalised(keyword)] = value
        return values

    def _takes(self) -> str:
        kinds = {"input": self.names.inputs, "size": self.names.sizes, "scalar": self.names.scalars}
        listed = [f"the {kind}{'s' * (len(own) > 1)} `{'`, `'.join(own)}`" for kind, own in kinds.items() if own]
        return f"`{self.name}` takes {'; '.join(listed) or 'no arguments'}"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Tensor | tuple[Tensor, ...]:
        names = self.names
        given = {name: CONSTANTS[name] for name in names.constants} | self.defaults | self._by_name(args, kwargs)
        for name in (*names.inputs, *names.scalars):
            if name not in given:
                kind = "input" if name in names.inputs else "scalar"
                advice = f"{self._takes()}." + f" Pass it by keyword, as in `{name}=...`." * (kind == "scalar")
                raise NotationError(f"{kind} `{name}` is missing", names.first_use(name), advice)
        handles = {name: self._input(name, given[name]) for name in names.inputs}
        tensors = {name: handle.variable for name, handle in handles.items()}
        shapes = {name: handle.shape for name, handle in handles.items()}
        sizes = text_sizes.solve(
            names, shapes, {name: _size(name, given[name]) for name in names.sizes if name in given}
        )
        scope: dict[str, Expr] = {name: build.const(value) for name, value in sizes.items()}
        scope |= {name: self._scalar(name, given[name]) for name in (*names.scalars, *names.constants)}
        values = Values(names.source, scope, tensors)
        for name in names.written:
            if name in handles:
                handles[name].require_writeable()
            else:
                tensors[name] = self._output(name, values)
        for line in names.lines:
            self._write(line, values)
        results = tuple(handles[name] if name in handles else Tensor(tensors[name]) for name in names.outputs)
        return results[0] if len(results) == 1 else results

    def _input(self, name: str, value: Any) -> Tensor:
        tensor, declaration = as_tensor(value), self.names.declarations.get(name)
        if declaration and declaration.dtype is not None and declaration.dtype != tensor.dtype:
            headline = f"`{name}` is {tensor.dtype.name}, but is declared {declaration.dtype.name}"
            raise DTypeError(
                headline, self.names.source.span(declaration.node), "Convert it, or change the declaration."
            )
        return tensor

    def _scalar(self, name: str, value: Any) -> Expr:
        expr, declaration = as_expr(value, f"scalar `{name}`"), self.names.declarations.get(name)
        if declaration is None or (dtype := declaration.dtype) is None:
            return expr
        if dtype.kind in "biu" and expr.dtype.kind not in "biu":
            raise DTypeError(
                f"`{name}` is declared {dtype.name}, but got a float", self.names.source.span(declaration.node)
            )
        if isinstance(expr, Scalar) and not isinstance(expr, Measure):
            return Scalar(dtype, False, expr.name)
        if isinstance(expr, Const):
            return build.const(build.convert_number(expr.value, dtype)[()])
        return expr if expr.positional and dtypes.is_integer(dtype) else build.cast(expr, dtype)

    def _output(self, name: str, values: Values) -> Variable:
        variable = Variable(name, fill=as_expr(self.fill, "fill"))
        if declaration := self.names.declarations.get(name):
            variable.dtype = declaration.dtype
            if declaration.extents is not None:
                extents = (... if n.data == "dots" else text_sizes.extent_of(values, n) for n in declaration.extents)
                variable.shape = tuple(extents)
        return variable

    def _write(self, line: MapLine, outer: Values) -> None:
        ranges = {name_of(loop): text_sizes.extent_of(outer, subtrees(loop)[0]) for loop in line.loops}
        indices = {name: index(name, ranges.get(name)) for name in line.indices}
        values = Values(outer.source, {**outer.names, **indices}, outer.tensors)
        key, spans = values.key(line.target)
        target = outer.tensors[name_of(line.target)]
        values.may_widen = target.given_dtype is not None
        declaration = self.names.declarations.get(name_of(line.target))
        target.write(
            key,
            values.of(line.value),
            guard=conjunction(*map(values.order, line.scans), None if line.guard is None else values.of(line.guard)),
            reduction=line.reduction,
            loops=[indices[name] for name in ranges],
            declared=declaration is not None and declaration.extents is not None,
            spans=spans,
            span=outer.source.span(line.node),
        )


def _size(name: str, value: Any) -> int:
    try:
        return as_extent(value)
    except TypeError:
        raise ShapeError(f"size `{name}` must be an integer, not {value!r}") from None
