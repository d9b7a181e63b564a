"""Turns a graph with symbolic extents into loop nests.

Every tensor is computed where it is used, unless that would repeat a reduction or it has no read form.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import Size
from kgen.generic.inverse import invert, is_affine
from kgen.generic.space import SHORT_AXIS, Space, Strided, never, refusal
from kgen.ir import Graph, Index, Read, Statement, Tensor, describe, walk
from kgen.lowering.forms import Forms, Site, axis_names, live_statements
from kgen.lowering.inverse import Inverse
from kgen.lowering.kernel import Kernel, Workshop
from kgen.lowering.nodes import Load, Nest, Node, Store
from kgen.lowering.translate import Context, Translator

# Chained windows multiply the places at which a tensor is computed.
_MOST_INLINED = 2000


class _Forms(Forms):
    def __init__(self, workshop: Lowering, tensor: Tensor) -> None:
        super().__init__(workshop, tensor)
        self.space = workshop.space

    def _placed(self, site: Site, inverse: Inverse) -> tuple[Translator, tuple[Var, ...], Term]:
        loops = tuple(map(self.space.twin, inverse.loops))
        pairs = zip((*inverse.axes, *inverse.loops), (*site.subscripts, *loops))
        place = arith.Substitution({var: term for var, term in pairs if isinstance(var, Var)})
        at = self._translator(site, {i: place(term) for i, term in inverse.indices.items()}, loops)
        return at, loops, place(inverse.guard)

    def _roles(self, statement: Statement) -> tuple[list[Index], list[Index], list[Index]]:
        """Only plain writes are scattered."""
        return [i for i, extent in statement.extents.items() if not Size.same(extent, 1)], [], []


class Lowering(Workshop):
    """The arrays of `space` are the inputs, then the fresh outputs, then the temporaries."""

    def __init__(self, graph: Graph) -> None:
        self.space = space = Space()
        super().__init__(space)
        self._homes = {tensor: space.add(tensor.name, tensor.shape, tensor.dtype) for tensor in graph.inputs}
        self._inverses: dict[Tensor, list[Inverse] | None] = {}
        self._inlined: dict[tuple[Tensor, Site], Node] = {}
        #: The reads that the latest kernel makes of each array.
        self._reads: dict[int, list[tuple[tuple[Term, ...], Term]]] = defaultdict(list)
        results = defaultdict(list)
        for tensor, slot in zip(graph.outputs, graph.output_slots):
            if slot >= len(graph.inputs):
                results[tensor].append(space.add(tensor.name, tensor.shape, tensor.dtype))
        self.given = len(space.arrays)
        self._inputs = frozenset(graph.inputs)
        tensors = graph.tensors()
        heavy: set[Tensor] = set()  # Those that hold a reduction which is not in memory.
        for tensor in tensors:
            arrays = results[tensor]
            if tensor.origin in self._inputs:
                self._update(tensor)
            else:
                inverses = self._invert(tensor)
                if any(i.loops for i in inverses or ()) or not heavy.isdisjoint(tensor.sources()):
                    heavy.add(tensor)
                if not arrays and (inverses is None or (tensor in heavy and not _is_used_once(tensor, tensors))):
                    arrays = [space.add(tensor.name, tensor.shape, tensor.dtype)]
                if arrays:
                    heavy.discard(tensor)
                    self._compute(tensor, arrays[0])
                    self._homes[tensor], arrays = arrays[0], arrays[1:]
            for copy in arrays:
                self._fill(tensor, copy, lambda site, t=tensor: self._read(site, t))  # type: ignore[misc]

    @property
    def nests(self) -> list[Nest]:
        return [
            Nest(kernel.axes, tuple(kernel.stores), tuple(dict.fromkeys(map(describe, kernel.statements[::-1]))))
            for kernel in self.kernels
            if all(self.space.extents[axis] != 0 for axis in kernel.axes) and kernel.stores[0].guard != arith.FALSE
        ]

    def context(self, kernel: Kernel, loops: tuple[Var, ...], depth: int) -> Context:
        return Context(self.space, lambda tensor, at, guard: self._read(Site(kernel, at, guard), tensor), kernel.word)

    def _read(self, site: Site, tensor: Tensor) -> Node:
        if (array := self._homes.get(tensor)) is not None:
            self._reads[array.buffer.slot].append((site.subscripts, site.guard))
            return Load(tensor.dtype, array.buffer, array.address(site.subscripts))
        if tensor.origin in self._inputs:
            raise refusal(f"`{tensor.name}` is read after parts of it are updated in place")
        if (tensor, site) not in self._inlined:
            if len(self._inlined) > _MOST_INLINED:
                raise refusal("its fused expression is too large", "Export it as several ops.")
            self._inlined[tensor, site] = _Forms(self, tensor).element(site, self._inverses[tensor] or ())
        return self._inlined[tensor, site]

    def _invert(self, tensor: Tensor) -> list[Inverse] | None:
        inverses = [invert(statement, tensor.shape, self.space) for statement in live_statements(tensor)]
        found = [inverse for inverse in inverses if inverse is not None]
        if len(found) < len(inverses) and tensor.reduction:
            raise refusal(f"the positions at which `{tensor.name}` is reduced cannot be inverted")
        self._inverses[tensor] = found if len(found) == len(inverses) else None
        return self._inverses[tensor]

    def _fill(self, tensor: Tensor, array: Strided, value: Callable[[Site], Node]) -> Kernel:
        """A kernel over all elements of a tensor."""
        subscripts = tuple(map(self.space.axis, axis_names(tensor), tensor.shape))
        kernel = self.kernel((), subscripts, tensor)
        kernel.written = subscripts
        kernel.stores.append(Store(array.buffer, array.address(subscripts), value(Site(kernel, subscripts))))
        return kernel

    def _compute(self, tensor: Tensor, array: Strided) -> None:
        forms, inverses, statements = _Forms(self, tensor), self._inverses[tensor], live_statements(tensor)
        covered = tensor.fill is None and tensor.base is None and not tensor.reduction
        # Statements that take turns, or have symbolic strides, are fastest in write form.
        scattered = inverses is None or (
            not tensor.reduction and (not all(map(is_affine, inverses)) or (covered and _take_turns(inverses)))
        )
        if not scattered:
            self._fill(tensor, array, lambda site: forms.element(site, inverses or ()))
            return
        if not covered:
            self._fill(tensor, array, forms.background)
        for statement in statements:
            forms.scatter(statement, array, ())

    def _update(self, tensor: Tensor) -> None:
        """Takes an input's memory to its next state."""
        if tensor.base is None:
            return
        array, forms = self._homes[tensor.base], _Forms(self, tensor)
        self._reads.clear()
        for statement in live_statements(tensor):
            if statement.reduction:
                self._fill(tensor, array, lambda site: forms.element(site, self._invert(tensor) or ()))
            else:
                forms.scatter(statement, array, ())
            kernel = self.kernels[-1]
            other = arith.Substitution({axis: self.space.twin(axis) for axis in kernel.axes})
            written = list(map(other, kernel.written or ()))
            for subscripts, guard in self._reads[array.buffer.slot]:
                meet = arith.all_of(guard, other(kernel.stores[0].guard), *map(arith.equal, subscripts, written))
                if subscripts != kernel.written and not never(meet, self.space.domain(arith.variables(meet))):
                    raise refusal(f"`{tensor.name}` may be read where the same statement updates it")
        self._homes[tensor] = self._homes.pop(tensor.base)


def _take_turns(inverses: list[Inverse]) -> bool:
    """Whether statements take whole stretches of a long axis in turn, as in a concatenation."""
    return any(
        var.extent > SHORT_AXIS and not any(isinstance(node, arith.Mod) for node in arith.subterms(inverse.guard))
        for inverse in inverses[1:]
        for var in arith.variables(inverse.guard).intersection(inverse.axes)
    )


def _is_used_once(tensor: Tensor, tensors: list[Tensor]) -> bool:
    """Whether one read takes each element, once."""
    uses = [
        (statement, node)
        for user in tensors
        for statement in user.statements
        for node in walk(*statement.expressions)
        if isinstance(node, Read) and node.tensor is tensor
    ]
    return len(uses) == 1 and set(uses[0][0].extents) <= set(uses[0][1].subscripts)
