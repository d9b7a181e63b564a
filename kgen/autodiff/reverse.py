"""The reverse sweep over a graph: each read of a tensor becomes an accumulating write to that tensor's adjoint."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from kgen import dtypes
from kgen.autodiff import reductions
from kgen.autodiff.expressions import Adjoint, backpropagate, dependents
from kgen.autodiff.rules import no_gradient
from kgen.autodiff.transposition import Accumulator, adjoint_name
from kgen.errors import DTypeError
from kgen.ir import Apply, Graph, Read, Statement, Tensor, build, walk
from kgen.ir.rewriting import copy_of


def gradients(
    seeds: Sequence[tuple[Tensor, Tensor]], inputs: Sequence[Tensor], surrogates: Mapping[Tensor, Tensor | None]
) -> list[Tensor]:
    """The gradient by each input, in its shape and type, for pairs of a result and the gradient by that result.

    A tensor among the `surrogates` has the gradient of its surrogate, or none.
    """
    for tensor in inputs:
        if tensor.dtype.kind == "c":
            raise DTypeError(f"`{tensor.name}` is complex, and kgen has no gradients by complex values")
    surrogates = dict(surrogates)
    order = _active([result for result, _ in seeds], inputs, surrogates)
    sums = {tensor: Accumulator(tensor) for tensor in (*inputs, *order)}
    for result, seed in seeds:
        if result in sums:
            sums[result].add_whole(seed)
    for tensor in reversed(order):
        if sums[tensor].is_empty:
            continue
        adjoint = sums[tensor].finish()
        if tensor.is_stored:
            adjoint = replace(copy_of(adjoint, adjoint.name), is_stored=True)
        if (surrogate := surrogates.get(tensor)) is not None:
            sums[surrogate].add_whole(adjoint)
        else:
            _pull_back(tensor, adjoint, sums)
    found = []
    given = {seed for _, seed in seeds}  # A renamed seed is another tensor, so a second derivative would miss it.
    for tensor in inputs:
        adjoint, name = sums[tensor].finish(), adjoint_name(tensor)
        is_own = adjoint.dtype == tensor.dtype and adjoint.statements and adjoint.base is None and adjoint not in given
        found.append(replace(adjoint, name=name) if is_own else copy_of(adjoint, name, tensor.dtype))
    return found


def _active(
    results: Iterable[Tensor], inputs: Sequence[Tensor], surrogates: dict[Tensor, Tensor | None]
) -> list[Tensor]:
    """The float tensors on the way from the inputs to the results, each after its sources. It adds to `surrogates`."""

    def sources(tensor: Tensor) -> list[Tensor]:
        if tensor in inputs or not dtypes.is_float(tensor.dtype):
            return []
        if tensor not in surrogates and (restated := reductions.running_extreme(tensor)) is not None:
            surrogates[tensor] = restated
        return list(filter(None, [surrogates[tensor]])) if tensor in surrogates else tensor.sources()

    active = dict.fromkeys(inputs)
    for tensor in Graph("", (), tuple(results)).tensors(sources):
        if tensor not in surrogates and sources(tensor):
            _refuse_bitcasts(tensor, inputs, surrogates)
        varies = any(source in active for source in sources(tensor))
        if varies and (tensor in surrogates or tensor.base in active or _any_value_varies(tensor, active)):
            active[tensor] = None
    return list(active)[len(inputs) :]


def _refuse_bitcasts(tensor: Tensor, inputs: Sequence[Tensor], surrogates: Mapping[Tensor, Tensor | None]) -> None:
    """A float that is made from the bits of an input does vary with it, though an integer stands between them."""

    def sources(own: Tensor) -> list[Tensor]:
        return [] if own in inputs or surrogates.get(own, own) is None else own.sources()

    for node in walk(*(statement.value for statement in tensor.statements)):
        if isinstance(node, Apply) and node.op == "bitcast" and dtypes.is_float(node.dtype):
            read = tuple(access.tensor for access in walk(node) if isinstance(access, Read))
            if not set(inputs).isdisjoint(Graph("", (), read).tensors(sources)):
                raise no_gradient("`bitcast`")


def _any_value_varies(tensor: Tensor, active: Mapping[Tensor, None]) -> bool:
    return any(statement.value in dependents(statement.value, active) for statement in tensor.statements)


def _pull_back(tensor: Tensor, adjoint: Tensor, sums: Mapping[Tensor, Accumulator]) -> None:
    """Hands the adjoint of a tensor on to its sources."""
    statements = [statement for statement in tensor.statements if not statement.is_empty]
    share = reductions.shares(tensor, statements, adjoint)
    if tensor.base is not None and tensor.base in sums:
        if tensor.reduction in (None, "add"):
            sums[tensor.base].add_whole(adjoint if tensor.reduction else _cleared(adjoint, statements))
        else:
            statements.append(reductions.start(tensor))
    for statement, seed in map(share, statements):
        path = () if statement.guard is None else ((statement.guard, True),)
        for access, own in backpropagate(statement.value, Adjoint(seed.expr, path), sums):
            sums[access.tensor].add(access.subscripts, own, statement.extents)


def _cleared(adjoint: Tensor, statements: Sequence[Statement]) -> Tensor:
    """An element that is overwritten owes nothing to what it held."""
    for s in statements:
        clear = replace(s, target=adjoint.name, value=build.const(0), spans=None, span=None)
        adjoint = Tensor(adjoint.name, adjoint.shape, adjoint.dtype, (clear,), adjoint)
    return adjoint
