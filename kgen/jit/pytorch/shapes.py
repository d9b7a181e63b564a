"""The shapes and types of a call's results, for fake and meta tensors, whose extents may be symbolic."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import torch

from kgen import arith
from kgen.arith import Var
from kgen.bind.size import LARGEST, number_of, size_variable, sized
from kgen.exclusive import compiling
from kgen.ir import Graph, Tensor
from kgen.jit.arguments import Arguments
from kgen.jit.pytorch.calls import Call, Operands, example, torch_type
from kgen.jit.symbolic import NeedsSizes, trace_symbolic, with_inputs
from kgen.program import Shaped, Spec

Described = tuple[list[Any], torch.dtype]


def is_symbolic(operands: Operands) -> bool:
    return bool(_symbols(operands))


def _symbols(operands: Operands) -> dict[str, torch.SymInt]:
    numbers = (*(extent for tensor in operands.tensors for extent in tensor.shape), *operands.ints)
    return {str(n): n for n in numbers if isinstance(n, torch.SymInt) and not n.node.expr.is_number}


def results_of(graph: Graph) -> list[Tensor]:
    """What an op returns, and then the inputs that it updates and does not return."""
    updated = (graph.final(tensor) for tensor in graph.inputs if graph.final(tensor) is not tensor)
    return [*graph.outputs, *(tensor for tensor in updated if tensor not in graph.outputs)]


def described(call: Call, operands: Operands) -> list[Described]:
    """Each result. A symbol whose very value the op needs becomes a constant, so PyTorch compiles for that value."""
    if call.like is not None:
        return [(list(operands.tensors[place].shape), operands.tensors[place].dtype) for place in call.like]
    symbols = _symbols(operands)
    while symbols:
        variables = {size_variable(f"s{n}", _least(symbol)): name for n, (name, symbol) in enumerate(symbols.items())}
        needed: Collection[Var] = variables
        try:
            return _symbolic(call, operands, {var: symbols[name] for var, name in variables.items()})
        except NeedsSizes as error:
            needed = (error.sizes & variables.keys()) or needed
        except Exception:  # The op's own code may fail in any way on a stand-in. With numbers, it says why.
            pass
        for var in needed:
            int(symbols.pop(variables[var]))
    bound = call.bind(operands).binding.bound
    hidden = results_of(bound.outline)[len(bound.outputs) :]
    specs = (*bound.outputs, *(bound.inputs[bound.outline.inputs.index(tensor.origin)] for tensor in hidden))
    return [(list(spec.shape), torch_type(spec.dtype)) for spec in specs]


def _least(symbol: torch.SymInt) -> int:
    """The least value of the size for a symbol. A positive one spares the trace its cases for empty tensors."""
    return -LARGEST if example(symbol) < 0 else int(example(symbol) > 0 and symbol.node.hint is not None)


def _symbolic(call: Call, operands: Operands, symbols: dict[Var, torch.SymInt]) -> list[Described]:
    """Traces the op with a size for each symbol. What the trace relies on becomes PyTorch's guards."""
    sizes = {str(symbol): sized(var) for var, symbol in symbols.items()}

    def opened(number: Any) -> Any:
        return sizes[str(number)] if str(number) in sizes else example(number)

    specs = [Spec((), tensor.dtype) for tensor in operands.tensors]
    shapes = {id(spec): tuple(map(opened, tensor.shape)) for spec, tensor in zip(specs, operands.tensors)}
    args, kwargs = call.filled(Operands(specs, list(map(opened, operands.ints)), operands.floats))
    scalars = Arguments(call.op.definition, args, kwargs, ()).scalars
    arguments = Arguments(call.op.definition, args, kwargs, scalars.keys())
    inputs = [Shaped(shapes.get(id(array), array.shape), array.dtype) for array in arguments.arrays]
    with compiling():
        examples = {var: example(symbol) for var, symbol in symbols.items()}
        traced, given = trace_symbolic(with_inputs(arguments, inputs), examples)
    ranges = (arith.NonNegative(var - var.low) for var in symbols)
    for condition in (*ranges, *(part for whole in given.conditions for part in arith.conjuncts(whole))):
        torch._check(arith.evaluate(condition, symbols.__getitem__))
    return [
        ([arith.evaluate(arith.lift(number_of(n)), symbols.__getitem__) for n in t.shape], torch_type(t.dtype))
        for t in results_of(traced.graph)
    ]
