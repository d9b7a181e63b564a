"""The map as written: typed expressions, statements and tensors. Both notations build exactly these."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kgen import dtypes
from kgen.dtypes import DType
from kgen.errors import Span
from kgen.trees import distinct

#: Operations that are exact, whatever their operands' types, in a subscript or an index comparison.
POSITION_OPS = frozenset({"add", "sub", "mul", "floordiv", "mod", "neg", "abs", "min", "max", "where", "wrap"})
COMPARISONS = frozenset({"lt", "le", "gt", "ge", "eq", "ne"})
LOGIC = frozenset({"and", "or", "not"})


@dataclass(frozen=True, eq=False)
class Expr:
    """A value. A weak one is made of Python numbers, sizes and indices alone, so no operand limits its precision."""

    dtype: DType
    weak: bool
    #: The operation and operands that the map has here, from which the node can be built again in a wider type.
    #: None if its type is final, as that of a cast is.
    written: tuple[str, tuple[Expr, ...]] | None = field(default=None, repr=False, kw_only=True)

    @property
    def children(self) -> tuple[Expr, ...]:
        return ()

    @property
    def depth(self) -> int:
        return 0

    @property
    def positional(self) -> bool:
        """It is an integer or a condition computed from indices and integer scalars alone, so proofs can see it."""
        return False

    @property
    def uniform(self) -> bool:
        """It involves no index and no tensor, so the host can compute it."""
        return False

    @property
    def adapts(self) -> bool:
        """It takes the type of what it meets: it is weak, and not computed from the value of an index."""
        return self.weak


@dataclass(frozen=True, eq=False)
class _Number(Expr):
    @property
    def positional(self) -> bool:
        return self.dtype.kind in "biu"

    @property
    def uniform(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class Const(_Number):
    value: Any


@dataclass(frozen=True, eq=False)
class Scalar(_Number):
    """A run-time value."""

    name: str


class Symbolic:
    """An integer that is known only when the kernel is called. It acts as an `int` wherever an extent stands."""

    __slots__ = ()


@dataclass(frozen=True, eq=False)
class Measure(Scalar):
    """A `Symbolic` integer in an expression."""

    value: Any


@dataclass(frozen=True, eq=False)
class Index(Expr):
    name: str
    extent: int | None = None

    @property
    def positional(self) -> bool:
        return True

    @property
    def adapts(self) -> bool:
        return False


def index(name: str, extent: int | None = None) -> Index:
    return Index(dtypes.INT64, True, name, extent)


@dataclass(frozen=True, eq=False)
class Read(Expr):
    tensor: Tensor
    subscripts: tuple[Expr, ...]
    #: The place of each subscript, in the text form.
    spans: tuple[Span, ...] | None = None
    #: How many axes `...` stood for.
    batch: int | None = None
    #: Used bare as a subscript, this read counts from the end when it is negative.
    wraps: bool = False

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.subscripts

    @cached_property
    def depth(self) -> int:
        return 1 + max((subscript.depth for subscript in self.subscripts), default=0)


@dataclass(frozen=True, eq=False)
class Apply(Expr):
    """An operation on `args`, each first converted to `operand` (a condition, to bool)."""

    op: str
    args: tuple[Expr, ...]
    operand: DType
    #: The kernel computes it, even if the host could.
    on_device: bool = False
    _facts: tuple[int, bool, bool, bool] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        integral = self.op in POSITION_OPS and dtypes.is_integer(self.dtype)
        exact = integral or self.op in COMPARISONS or self.op in LOGIC
        positional = exact and all(arg.positional for arg in self.args)
        uniform = not self.on_device and all(arg.uniform for arg in self.args)
        adapts = self.weak and all(arg.adapts for arg in (self.args[1:] if self.op == "where" else self.args))
        facts = 1 + max(arg.depth for arg in self.args), positional, uniform, adapts
        object.__setattr__(self, "_facts", facts)

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.args

    @property
    def depth(self) -> int:
        return self._facts[0]

    @property
    def positional(self) -> bool:
        return self._facts[1]

    @property
    def uniform(self) -> bool:
        return self._facts[2]

    @property
    def adapts(self) -> bool:
        return self._facts[3]


@dataclass(frozen=True, eq=False)
class Statement:
    """`target[subscripts] = value` for every point of `extents` where `guard` holds."""

    target: str
    subscripts: tuple[Expr, ...]
    value: Expr
    guard: Expr | None
    #: "add", "mul", "max", "min", or None for a plain write.
    reduction: str | None
    extents: Mapping[Index, int]
    spans: tuple[Span, ...] | None = None
    #: The whole statement, in the text form.
    span: Span | None = None

    @property
    def expressions(self) -> tuple[Expr, ...]:
        return (*self.subscripts, self.value, *(() if self.guard is None else (self.guard,)))

    @property
    def is_empty(self) -> bool:
        return any(not isinstance(extent, Symbolic) and extent == 0 for extent in self.extents.values())


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """One state of a tensor: an input if it has no statements. A write makes a new state."""

    name: str
    shape: tuple[int, ...]
    dtype: DType
    statements: tuple[Statement, ...] = ()
    #: The state that the statement updates. With none, unwritten elements hold `fill` or the reduction's identity.
    base: Tensor | None = None
    fill: Expr | None = None
    #: The op asks that it be kept in memory, and not fused into what reads it.
    is_stored: bool = False

    @property
    def reduction(self) -> str | None:
        return self.statements[0].reduction if self.statements else None

    @property
    def origin(self) -> Tensor:
        """The first state of this tensor."""
        tensor = self
        while tensor.base is not None:
            tensor = tensor.base
        return tensor

    def sources(self) -> list[Tensor]:
        """The tensors that this one is computed from directly."""
        found = walk(*(expr for statement in self.statements for expr in statement.expressions))
        read = [node.tensor for node in found if isinstance(node, Read)]
        return list(dict.fromkeys(read if self.base is None else [self.base, *read]))


@dataclass(frozen=True, eq=False)
class Graph:
    """An op bound to shapes and types."""

    name: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    #: Every state of an input that a statement made, in program order.
    updates: tuple[Tensor, ...] = ()

    def tensors(self, sources: Callable[[Tensor], list[Tensor]] = Tensor.sources) -> list[Tensor]:
        """All tensors that the results depend on, each after its sources."""
        order: dict[Tensor, None] = {}
        stack = [(tensor, False) for tensor in reversed((*self.inputs, *self.updates, *self.outputs))]
        while stack:
            tensor, ready = stack.pop()
            if ready:
                order[tensor] = None
            elif tensor not in order:
                stack += [(tensor, True), *((source, False) for source in reversed(sources(tensor)))]
        return list(order)

    def final(self, tensor: Tensor) -> Tensor:
        """The last state of an input."""
        return next((update for update in reversed(self.updates) if update.origin is tensor), tensor)

    @property
    def output_slots(self) -> tuple[int, ...]:
        """Each output's buffer: that of the input it updates, or a new one after the inputs."""
        updated = {self.final(tensor): slot for slot, tensor in enumerate(self.inputs)}
        fresh = iter(range(len(self.inputs), len(self.inputs) + len(self.outputs)))
        return tuple(updated[t] if t.statements and t in updated else next(fresh) for t in self.outputs)


def walk(*roots: Expr) -> Iterator[Expr]:
    """Every distinct node under the roots, from left to right, parents first."""
    return distinct(roots, lambda node: node.children)


def indices_in(*roots: Expr) -> list[Index]:
    return [node for node in walk(*roots) if isinstance(node, Index)]


def scalars_in(*roots: Expr) -> list[Scalar]:
    """The run-time scalars, apart from sizes."""
    return [node for node in walk(*roots) if isinstance(node, Scalar) and not isinstance(node, Measure)]


def branches(expr: Expr) -> list[tuple[Expr, tuple[Expr, bool] | None]]:
    """Each child, with the condition (and its truth) under which alone it is evaluated."""
    if isinstance(expr, Apply) and expr.op == "where":
        condition, a, b = expr.args
        return [(condition, None), (a, (condition, True)), (b, (condition, False))]
    if isinstance(expr, Apply) and expr.op in ("and", "or"):
        return [(expr.args[0], None), (expr.args[1], (expr.args[0], expr.op == "and"))]
    return [(child, None) for child in expr.children]
