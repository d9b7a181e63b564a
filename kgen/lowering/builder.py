"""A kernel while fusion is building it: its values still hold `Reference`s to tensors not yet decided on."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from kgen.arith import Term, Var
from kgen.ir import Statement, Tensor
from kgen.lowering.nests import Store
from kgen.lowering.nodes import Node
from kgen.lowering.storage import Storage, word_type, words
from kgen.lowering.translate import Context


@dataclass(eq=False)
class PendingKernel:
    """A kernel that fusion is still building."""

    #: Kernels run in the order of their times.
    time: tuple[int, ...]
    #: What it writes.
    tensor: Tensor
    #: Its axes, with 0 for each that has one point.
    subscripts: tuple[Term, ...]
    word: Term
    stores: list[Store] = field(default_factory=list)
    statements: list[Statement] = field(default_factory=list)
    serial: tuple[Var, ...] = ()
    #: The shape of its first output, if further outputs may join it.
    shape: tuple[int, ...] | None = None
    #: For an update in place, the subscripts that it writes.
    written: tuple[Term, ...] | None = None
    #: The axes that its shared reductions depend on.
    row: frozenset[Var] | None = None
    #: It has a reduction's loops somewhere.
    has_loops: bool = False
    #: The axis and the tensor of each of its scans, outer ones first.
    scanned: list[tuple[Var, Tensor]] = field(default_factory=list)
    #: The tensors that it refers to so far, each with the nesting of the deepest reference.
    reads: dict[Tensor, int] = field(default_factory=dict)

    @property
    def axes(self) -> tuple[Var, ...]:
        return tuple(term for term in (*self.subscripts, self.word) if isinstance(term, Var))


@dataclass(frozen=True, eq=False, repr=False)
class Reference(Node):
    """An element of a tensor, needed by `kernel` where `guard` holds, inside reductions over `loops`."""

    tensor: Tensor
    subscripts: tuple[Term, ...]
    guard: Term
    kernel: PendingKernel
    loops: tuple[Var, ...]

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.subscripts


class KernelBuilder:
    """The kernels of one program, and every reference that they make."""

    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.kernels: list[PendingKernel] = []
        self.references: dict[Tensor, dict[Reference, None]] = defaultdict(dict)
        #: The quotient and remainder of each axis that is split. `arith` cannot tell them where groups may be empty.
        self.digits: dict[Term, Term] = {}

    def kernel(self, time: tuple[int, ...], subscripts: tuple[Term, ...], tensor: Tensor) -> PendingKernel:
        word = self.storage.axis("word", words(tensor.dtype))
        kernel = PendingKernel((*time, len(self.kernels)), tensor, subscripts, word)
        self.kernels.append(kernel)
        return kernel

    def context(self, kernel: PendingKernel, loops: tuple[Var, ...], depth: int) -> Context:
        kernel.has_loops |= bool(loops)

        def read(tensor: Tensor, subscripts: tuple[Term, ...], guard: Term) -> Node:
            subscripts = tuple(self.digits.get(term, term) for term in subscripts)
            reference = Reference(word_type(tensor.dtype), tensor, subscripts, guard, kernel, loops)
            self.references[tensor][reference] = None
            kernel.reads[tensor] = max(kernel.reads.get(tensor, 0), depth)
            return reference

        return Context(self.storage, read, kernel.word)
