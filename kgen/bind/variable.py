"""A named tensor while an op is being built: it takes reads and writes, and yields immutable states."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import EllipsisType
from typing import TypeAlias

from kgen import dtypes, limits
from kgen.bind.extents import written_extent
from kgen.bind.range_inference import infer_ranges
from kgen.bind.size import Size, is_symbolic
from kgen.dtypes import DType
from kgen.errors import DTypeError, NotationError, ShapeError, Span
from kgen.ir import Const, Expr, Index, Read, Statement, Tensor, build, index, retyping, typed_nodes, walk, whole
from kgen.ir.scans import scans_in, with_scans_apart

Key: TypeAlias = "Sequence[Expr | EllipsisType]"
Declared: TypeAlias = "tuple[int | EllipsisType | None, ...]"

# What `...` stands for. An index is local to its statement, so one set serves all.
BATCH = tuple(index(f"b{n}") for n in range(limits.RANK))


@dataclass
class Variable:
    name: str
    #: Declared extents: None leaves one to inference, and `...` any number.
    shape: Declared | None = None
    dtype: DType | None = None
    fill: Expr = field(default_factory=lambda: build.const(0))
    #: Set once the tensor exists in its own right; writes then update it instead of defining it.
    base: Tensor | None = None
    statements: tuple[Statement, ...] = ()
    #: Shared by the inputs of an op: the states that writes to them made, in order.
    updates: list[Tensor] | None = None
    _state: Tensor | None = None

    @property
    def given_dtype(self) -> DType | None:
        """The element type, unless the statements are to decide it."""
        return self.dtype if self.base is None else self.base.dtype

    def state(self, span: Span | None = None) -> Tensor:
        """The tensor as the statements so far leave it."""
        if self.base is not None:
            return self.base
        if self._state is None:
            self._state = self._define(span)
        return self._state

    def settle(self) -> None:
        """Ends the definition, as returning the tensor from an op does."""
        self.base = self.state()

    def read(self, key: Key, spans: Sequence[Span] | None = None, span: Span | None = None) -> Read:
        tensor = self.state(span)
        batch = len(tensor.shape) - len(key) + 1 if any(part is ... for part in key) else None
        subscripts, places = self._expand(key, spans, batch, tensor.shape, span)
        read = Read(tensor.dtype, False, tensor, subscripts, places, batch, wraps=self.base is not None)
        limits.check("levels of nesting in an expression", read.depth, limits.NESTING)
        return read

    def _expand(
        self, key: Key, spans: Sequence[Span] | None, batch: int | None, shape: Sequence[int | None], span: Span | None
    ) -> tuple[tuple[Expr, ...], tuple[Span, ...] | None]:
        """Replaces `...` by batch indices, and checks the subscripts against the shape."""
        dots = sum(part is ... for part in key)
        if dots > 1:
            raise NotationError(f"`{self.name}` has more than one `...`", span)
        if len(key) - dots + dots * max(batch or 0, 0) != len(shape):
            raise ShapeError(
                f"`{self.name}` has {len(shape)} {'axis' if len(shape) == 1 else 'axes'}, {_show(shape)}, "
                + f"but {len(key) - dots} subscript{'s' * (len(key) - dots != 1)}"
                + (f" and {batch} batch axes" if dots and batch and batch > 0 else ""),
                span,
                "Give one subscript for each axis; `...` stands for any number of batch axes.",
            )
        groups = [BATCH[: batch or 0] if part is ... else (part,) for part in key]
        places = tuple(place for place, group in zip(spans, groups) for _ in group) if spans else None
        subscripts = [retyping.for_subscript(subscript) for group in groups for subscript in group]
        for axis, (subscript, extent) in enumerate(zip(subscripts, shape)):
            if not dtypes.is_integer(subscript.dtype):
                advice = "Divide with `//`, or cast with int32()."
                if isinstance(subscript, Read) and not subscript.tensor.statements:
                    advice = f"Pass an array of integers for `{subscript.tensor.name}`, or cast with int32()."
                raise DTypeError(
                    f"a subscript of `{self.name}` is {subscript.dtype.name}, not an integer",
                    places[axis] if places else span,
                    advice,
                )
            if isinstance(subscript, Read) and subscript.wraps and extent is not None:
                subscripts[axis] = build.wrap(subscript, extent)
        return tuple(subscripts), places

    def write(
        self,
        key: Key,
        value: Expr,
        *,
        guard: Expr | None = None,
        reduction: str | None = None,
        loops: Sequence[Index] = (),
        declared: bool = False,
        spans: Sequence[Span] | None = None,
        span: Span | None = None,
    ) -> None:
        """Adds a statement. `declared` says that the user declared the shape of a tensor that already exists."""
        guard = None if guard is None else build.truth(guard)
        if (dtype := self.given_dtype) is not None:
            value, guard = retyping.for_target(value, dtype), guard and retyping.for_target(guard, dtype)
        roots = [value, *(part for part in (*key, guard) if isinstance(part, Expr))]
        reads = [node for node in walk(*roots) if isinstance(node, Read)]
        if self.base is None:
            self._check_definition(reads, reduction, span)
        batch = _batch_rank(reads, span)
        shape = self._target_shape(key, batch)
        batch = len(shape) - len(key) + 1 if batch is None else batch
        subscripts, places = self._expand(key, spans, batch, shape, span)
        statement = Statement(self.name, subscripts, value, guard, reduction, dict.fromkeys(loops, 0), places, span)
        with _blaming(statement):
            typed_nodes.check_constants(*walk(*statement.expressions))
        statement = replace(statement, extents=infer_ranges(statement, shape, declared or self.base is None))
        visited = statement.extents.keys() - {scan.term for scan in scans_in(statement)}
        _check_count("points in a statement", math.prod(statement.extents[i] for i in visited), limits.POSITION)
        if self.base is None:
            self.statements, self._state = (*self.statements, statement), None
            return
        base = self.base
        self.base = with_scans_apart(Tensor(self.name, base.shape, base.dtype, (_stored(statement, base.dtype),), base))
        if self.updates is not None:
            self.updates.append(self.base)

    def _check_definition(self, reads: Sequence[Read], reduction: str | None, span: Span | None) -> None:
        if any(read.tensor is self._state for read in reads):
            advice = f"Use a reduction such as `+=`, write to another tensor, or declare `{self.name}: inout`."
            raise NotationError(f"`{self.name}` is read by a statement that writes it", span, advice)
        if self.statements and self.statements[0].reduction != reduction:
            advice = "Every statement on one target must use the same one of = += *= max= min=."
            raise NotationError(f"`{self.name}` is written in two different ways", span, advice)

    def _target_shape(self, key: Key, batch: int | None) -> tuple[int | None, ...]:
        if self.base is not None:
            return self.base.shape
        dots = any(part is ... for part in key)
        rank = len(self.statements[0].subscripts) if self.statements else len(key) + ((batch or 0) - 1 if dots else 0)
        limits.check("axes", rank, limits.RANK)
        return self._declared(rank)

    def _declared(self, rank: int) -> tuple[int | None, ...]:
        declared = (...,) if self.shape is None else self.shape
        return tuple(n for part in declared for n in ([None] * (rank - len(declared) + 1) if part is ... else [part]))

    def _define(self, span: Span | None) -> Tensor:
        statements = self.statements
        if not statements:
            if self.shape is None or not all(isinstance(extent, int) for extent in self.shape):
                raise NotationError(f"`{self.name}` is used before anything is written to it", span)
            everywhere = tuple(index(f"i{axis}", n) for axis, n in enumerate(self._declared(0)))
            extents = {i: i.extent for i in everywhere if i.extent is not None}
            statements = (Statement(self.name, everywhere, self.fill, None, None, extents),)
        declared = self._declared(len(statements[0].subscripts))
        shape = tuple(written_extent(statements, axis) if n is None else n for axis, n in enumerate(declared))
        _check_count("elements in a tensor", math.prod(shape), limits.POSITION // 16)
        dtype = self.dtype
        if dtype is None:
            dtype = build.common_type(*(statement.value for statement in statements))
            dtype = dtypes.summed(dtype) if statements[0].reduction in ("add", "mul") else dtype
        fill = None if statements[0].reduction or covers(statements, shape) else _stored_fill(self, dtype)
        stored = tuple(_stored(statement, dtype) for statement in statements)
        return with_scans_apart(Tensor(self.name, shape, dtype, stored, fill=fill))


def covers(statements: Sequence[Statement], shape: Sequence[int]) -> bool:
    """Whether plain writes, which the proofs keep distinct and in bounds, are as many as the elements."""
    counts = (math.prod(s.extents.values()) for s in statements if s.guard is None and s.reduction is None)
    return Size.same(Size.least(sum(counts) - math.prod(shape), 0), 0)


def _check_count(what: str, count: int, limit: int) -> None:
    if not is_symbolic(count):
        limits.check(what, count, limit)


@contextmanager
def _blaming(statement: Statement) -> Iterator[None]:
    """Gives a type error the statement as its place."""
    try:
        yield
    except DTypeError as error:
        raise DTypeError(error.headline, whole(statement), error.advice) from None


def _stored(statement: Statement, dtype: DType) -> Statement:
    """The statement, with its value fit to be stored in or reduced into a tensor of `dtype`."""
    with _blaming(statement):
        if statement.reduction and dtype.kind == "c":
            raise DTypeError("complex values can only be moved, not reduced")
        typed_nodes.require_fit(statement.value, dtype)
        value = typed_nodes.prepared(statement.value, dtype)
    return statement if value is statement.value else replace(statement, value=value)


def _stored_fill(variable: Variable, dtype: DType) -> Expr:
    fill = variable.fill
    if isinstance(fill, Const) and dtype.kind in "biu":
        low, high = dtypes.limits(dtype)
        if fill.dtype.kind == "c" or not (low <= fill.value <= high and fill.value == int(fill.value)):
            raise DTypeError(f"fill {fill.value} does not fit `{variable.name}`, which is {dtype.name}")
    return typed_nodes.prepared(fill, dtype)


def _batch_rank(reads: Sequence[Read], span: Span | None) -> int | None:
    batched = {read.batch: read for read in reads if read.batch is not None}
    if len(batched) > 1:
        found = " and ".join(f"{n} in `{read.tensor.name}` {read.tensor.shape}" for n, read in batched.items())
        raise ShapeError(f"`...` stands for different numbers of axes: {found}", span)
    return next(iter(batched), None)


def _show(shape: Sequence[int | None]) -> str:
    return f"({', '.join('?' if extent is None else str(extent) for extent in shape)}{',' * (len(shape) == 1)})"
