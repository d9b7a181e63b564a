"""Turns a graph into loop nests, fusing each tensor into its users unless that would multiply work or code.

Tensors are visited from the outputs back, so by the time one is decided on, every place that needs it is known.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from kgen import arith
from kgen.bind import guards
from kgen.bind.size import number_of
from kgen.errors import LimitError
from kgen.ir import Graph, Statement, Tensor, describe
from kgen.ir.scans import Scan, scan_of
from kgen.lowering.builder import KernelBuilder, Reference
from kgen.lowering.forms import Forms, Site, axis_names, live_statements
from kgen.lowering.grouping import write_in_groups
from kgen.lowering.hazards import are_few_elements, is_overwritten, saved_read
from kgen.lowering.inlining import Group, Inlining, is_row, most_buffers
from kgen.lowering.inverse import Inverse, invert
from kgen.lowering.nests import Nest, Rewrite, Store, volume
from kgen.lowering.nodes import Load, Node
from kgen.lowering.scans import may_join
from kgen.lowering.storage import Array, Storage, is_long, words
from kgen.lowering.translate import cast, running_type
from kgen.targets import Target


def fuse(
    graph: Graph, homes: Mapping[Tensor, Sequence[Array]], storage: Storage, target: Target
) -> tuple[list[Nest], list[str]]:
    """The nests in running order, and a note on each temporary. `homes` has the memory of inputs and outputs.

    An input's own memory comes first in its list, and so does that of a state in `graph.updates`.
    """
    first, temporaries = Fusion(graph, homes, storage, target), len(storage.temporaries)
    fused = first.run()
    if not first.inlining.groups:
        return fused
    del storage.temporaries[temporaries:]
    return Fusion(graph, homes, storage, target, first.inlining.groups).run()


def homes_of(graph: Graph, storage: Storage) -> dict[Tensor, list[Array]]:
    """The memory of a graph's inputs, of their later states, and of its outputs."""
    inputs = {t: storage.array(slot, t.name, t.shape, t.dtype) for slot, t in enumerate(graph.inputs)}
    homes = {tensor: [inputs[tensor.origin]] for tensor in (*graph.inputs, *graph.updates)}
    for tensor, slot in zip(graph.outputs, graph.output_slots):
        if slot >= len(graph.inputs):
            homes.setdefault(tensor, []).append(storage.array(slot, tensor.name, tensor.shape, tensor.dtype))
    return homes


class Fusion:
    """The pass that turns one graph into nests."""

    def __init__(
        self,
        graph: Graph,
        homes: Mapping[Tensor, Sequence[Array]],
        storage: Storage,
        target: Target,
        groups: Mapping[Tensor, Group] | None = None,
    ) -> None:
        """The kernel of a tensor in `groups` has one axis split in two."""
        self.groups = groups or {}
        self.graph, self.homes, self.storage, self.target = graph, homes, storage, target
        self.order = graph.tensors()
        self.builder = KernelBuilder(storage)
        self.inlining = Inlining(self.order, target)
        self.resolved: dict[Node, Node] = {}
        self.notes: list[str] = []
        # A tensor is computed straight after the last update in place that it depends on.
        self.steps = {update: step for step, update in enumerate(graph.updates, 1)}
        self.successor = {update.base: update for update in graph.updates}
        self.times: dict[Tensor, tuple[int, ...]] = {}
        for rank, tensor in enumerate(self.order, 1):
            after = max((self.times[source][0] for source in tensor.sources()), default=0)
            self.times[tensor] = (self.steps[tensor], 0) if tensor in self.steps else (after, rank)

    def run(self) -> tuple[list[Nest], list[str]]:
        try:
            return self._nests()
        finally:
            # The table of interned nodes leads to each kernel, whose stores would keep its entries alive for ever.
            for kernel in self.builder.kernels:
                kernel.stores.clear()

    def _nests(self) -> tuple[list[Nest], list[str]]:
        for tensor in reversed(self.order):
            if 0 in map(number_of, tensor.shape):
                continue
            if tensor in self.steps or not tensor.statements:
                self._resident(tensor)
            elif self.builder.references[tensor] or tensor in self.homes:
                self._computed(tensor)
        resolve = Rewrite(lambda node: resolve(self.resolved[node]) if isinstance(node, Reference) else node)
        ranks = {s: rank for rank, s in enumerate(s for tensor in self.order for s in tensor.statements)}
        nests = []
        for kernel in sorted(self.builder.kernels, key=lambda kernel: kernel.time):
            if len(kernel.reads) > most_buffers(self.target):
                advice = "Split the statement, or write it with whole-tensor operations, which kgen can split."
                raise LimitError(
                    f"one statement reads {len(kernel.reads)} tensors, too many for a kernel", advice=advice
                )
            text = tuple(dict.fromkeys(map(describe, sorted(kernel.statements, key=ranks.__getitem__))))
            stores = tuple(store.rebuilt(resolve) for store in kernel.stores if store.guard != arith.FALSE)
            nests += [Nest(kernel.axes, stores, text, kernel.serial)] * bool(stores)
        return nests, self.notes[::-1]

    def _site(self, tensor: Tensor, time: tuple[int, ...]) -> Site:
        """A new kernel over all elements of a tensor."""
        subscripts = tuple(map(self.storage.axis, axis_names(tensor), tensor.shape))
        return Site(self.builder.kernel(time, subscripts, tensor), subscripts)

    def _grouped_site(self, tensor: Tensor, group: Group) -> Site:
        """A new kernel over all elements of a tensor, with an axis for the groups and one for their members."""
        names, shape, place = axis_names(tensor), list(tensor.shape), group.place
        names.insert(place, "group")
        shape[place : place + 1] = group.number, group.size
        axes = tuple(map(self.storage.axis, names, shape))
        number, member = axes[place : place + 2]
        joined = arith.multiply(group.size, number) + member
        self.builder.digits[arith.floor_divide(joined, group.size)] = number
        self.builder.digits[arith.modulo(joined, group.size)] = member
        subscripts = (*axes[:place], joined, *axes[place + 2 :])
        return Site(self.builder.kernel(self.times[tensor], axes, tensor), subscripts)

    def _copy(self, tensor: Tensor, source: Array, to: Array, time: tuple[int, ...]) -> None:
        site = self._site(tensor, time)
        value = cast(_load(source, site), to.buffer.dtype)
        site.kernel.stores.append(Store(to.buffer, to.address(site.subscripts, site.kernel.word), value))

    def _read_from(self, array: Array, references: Iterable[Reference]) -> None:
        self.resolved |= {reference: _load(array, reference) for reference in references}

    def _inverses(self, tensor: Tensor) -> list[Inverse] | None:
        loaded = {leaf for source in tensor.sources() for leaf in self.inlining.reach.leaves[source]}
        if max(len(tensor.sources()), len(loaded)) > most_buffers(self.target) and len(tensor.statements) > 1:
            return None
        inverses = [invert(statement, tensor.shape, self.storage) for statement in live_statements(tensor)]
        found = [inverse for inverse in inverses if inverse is not None]
        return found if len(found) == len(inverses) else None

    def _resident(self, tensor: Tensor) -> None:
        """An input, or a state of one: it lives in the caller's memory until the next update."""
        array, *copies = self.homes[tensor]
        time = self.times[tensor]
        for copy in copies:
            self._copy(tensor, array, copy, (time[0], len(self.order) + 1))
        references = self.builder.references[tensor]
        self._read_from(array, references)
        if (successor := self.successor.get(tensor)) is not None:
            overwritten = [reference for reference in references if is_overwritten(reference, self.times[successor])]
            if overwritten:
                self._save(tensor, array, overwritten, (self.steps[successor], -1))
        for statement in live_statements(tensor):
            forms = Forms(self.builder, tensor)
            if self._updates_in_write_form(forms, statement):
                forms.scatter(statement, array, time, in_place=True)
            elif (inverses := self._inverses(tensor)) is not None:
                site = self._site(tensor, time)
                site.kernel.written = site.subscripts
                self._store(site, forms.element(site, inverses), [array])
            else:
                self._scattered(tensor, array, in_place=True)

    def _updates_in_write_form(self, forms: Forms, statement: Statement) -> bool:
        return not forms.repeats_writes(statement)

    def _save(self, tensor: Tensor, array: Array, references: Sequence[Reference], time: tuple[int, ...]) -> None:
        """Copies what the references read, before an update overwrites it."""
        if are_few_elements(references):
            self.notes.append(f"Part of `{tensor.name}` is kept in a pooled temporary: it is read after an update.")
            self.resolved |= {reference: saved_read(reference, array, self.builder, time) for reference in references}
        else:
            kept = self._temporary(tensor, "it is read after parts of it are updated in place")
            self._copy(tensor, array, kept, time)
            self._read_from(kept, references)

    def _temporary(self, tensor: Tensor, reason: str) -> Array:
        self.notes.append(f"`{tensor.name}` {tensor.shape} is kept in a pooled temporary: {reason}.")
        return self.storage.temporary(tensor.name, tensor.shape, tensor.dtype)

    def _computed(self, tensor: Tensor) -> None:
        references = list(self.builder.references[tensor])
        if (scan := self._scan(tensor)) is not None:
            self._scanned(tensor, scan, references)
            return
        inverses, arrays = self._inverses(tensor), list(self.homes.get(tensor, ()))
        forms = Forms(self.builder, tensor)
        if inverses is None:
            arrays = arrays or [self._temporary(tensor, "its positions cannot be inverted into a gather")]
            self._scattered(tensor, arrays[0], in_place=False)
            for copy in arrays[1:]:
                self._copy(tensor, arrays[0], copy, self.times[tensor])
        else:
            host = self._host(tensor, references) if arrays else None
            if not arrays or host:
                objection = "the op asks for that" if tensor.is_stored else None
                if references and not objection:
                    objection = self.inlining.objection(tensor, inverses, references)
                if objection is None:
                    self._inline(forms, inverses, references, host, arrays)
                    return
                arrays = arrays or [self._temporary(tensor, objection)]
            if tensor in self.groups:
                site = self._grouped_site(tensor, self.groups[tensor])
            else:
                site = self._site(tensor, self.times[tensor])
                site.kernel.shape = tensor.shape if tensor in self.homes and not tensor.reduction else None
            self._store(site, forms.element(site, inverses), arrays)
        self._read_from(arrays[0], references)

    def _scan(self, tensor: Tensor) -> Scan | None:
        scan = scan_of(tensor)
        return scan if scan and is_long(tensor.shape[scan.axis]) else None

    def _scanned(self, tensor: Tensor, scan: Scan, references: Sequence[Reference]) -> None:
        forms, arrays = Forms(self.builder, tensor), self.homes.get(tensor, ())
        if not arrays and may_join(tensor, scan, references, self.inlining):
            kernel = references[0].kernel
            self.resolved |= dict.fromkeys(references, forms.scanned(Site(kernel, references[0].subscripts), scan))
            kernel.reads.pop(tensor, None)
            return
        arrays = arrays or [self._temporary(tensor, "it is not read in the order of its scan")]
        site = self._site(tensor, self.times[tensor])
        self._store(site, forms.scanned(site, scan), arrays)
        self._read_from(arrays[0], references)

    def _inline(
        self,
        forms: Forms,
        inverses: Sequence[Inverse],
        references: Sequence[Reference],
        host: Site | None,
        arrays: Sequence[Array],
    ) -> None:
        shared: dict[object, Node] = {}
        is_reduction = any(inverse.loops for inverse in inverses)
        for reference in references:
            site = Site(reference.kernel, reference.subscripts, reference.guard, reference.loops)
            if is_reduction and self._is_shared(reference):
                site = Site(reference.kernel, reference.subscripts, shared=True)
            if site not in shared:
                shared[site] = forms.element(site, inverses)
            self.resolved[reference] = shared[site]
        if host is not None:
            known = shared.get(host) or shared.get(replace(host, shared=True))
            self._store(host, known or forms.element(host, inverses), arrays)
        for reference in references:
            reference.kernel.reads.pop(forms.tensor, None)

    def _is_shared(self, reference: Reference) -> bool:
        return is_row(reference.kernel, reference)

    def _host(self, tensor: Tensor, references: Sequence[Reference]) -> Site | None:
        """A place in another output's kernel that visits each element of this output, and has all its uses."""
        kernels = list(dict.fromkeys(reference.kernel for reference in references))
        if len(kernels) > 1 or words(tensor.dtype) > 1:
            return None
        extents = [number_of(extent) for extent in tensor.shape if is_long(extent)]
        for kernel in kernels or self.builder.kernels:
            fits = len({*kernel.reads, *tensor.sources()}) + len(kernel.stores) < most_buffers(self.target)
            if kernel.shape is None or kernel.time[0] != self.times[tensor][0] or kernel.word != 0 or not fits:
                continue
            same = (arith.equal(axis.length, extent) for axis, extent in zip(kernel.axes, extents))
            if len(kernel.axes) >= len(extents) and guards.is_known(arith.all_of(*same)):
                axes = iter(kernel.axes)
                subscripts = tuple(next(axes) if is_long(extent) else arith.lift(0) for extent in tensor.shape)
                whole = len(extents) == len(kernel.axes) and not tensor.reduction
                # A row's reductions may read it too: they compute it again, from a row that is still at hand.
                uses = [r for r in references if not (whole and r.loops and kernel.row is not None)]
                if all(use.subscripts == subscripts for use in uses) and (uses or (whole and not references)):
                    return Site(kernel, subscripts)
        return None

    def _store(self, site: Site, value: Node, arrays: Sequence[Array]) -> None:
        kernel = site.kernel
        moving = frozenset().union(*map(arith.variables, (*site.subscripts, kernel.word)))
        rest = [axis for axis in kernel.axes if axis not in moving]
        # What depends on the leading axes alone is stored by the first point of each row.
        first = arith.at_most(arith.dot(rest, [volume(rest[place + 1 :]) for place in range(len(rest))]), 0)
        kernel.stores += [Store(a.buffer, a.address(site.subscripts, kernel.word), value, first) for a in arrays]

    def _write_in_groups(self, tensor: Tensor, array: Array, time: tuple[int, ...]) -> bool:
        return write_in_groups(self.builder, tensor, array, time, self.inlining)

    def _scattered(self, tensor: Tensor, array: Array, in_place: bool) -> None:
        """Write form: the background first, then one kernel for each statement or group of them."""
        forms, time = Forms(self.builder, tensor), self.times[tensor]
        running = array
        if running_type(tensor) != tensor.dtype:
            running = self.storage.temporary(tensor.name, tensor.shape, running_type(tensor))
        covered = tensor.fill is None and tensor.base is None and not tensor.reduction
        if not covered and not (in_place and running is array):
            site = self._site(tensor, time)
            site.kernel.written = site.subscripts
            self._store(site, forms.background(site), [running])
        if in_place or not self._write_in_groups(tensor, running, time):
            for statement in live_statements(tensor):
                forms.scatter(statement, running, time)
        if running is not array:
            self._copy(tensor, running, array, time)


def _load(array: Array, place: Site | Reference) -> Node:
    return Load(array.buffer.dtype, array.buffer, array.address(place.subscripts, place.kernel.word))
