"""PyTorch's own checks of an operator, for a call of an op."""

import torch

from kgen.frontend import containers
from kgen.jit.pytorch.calls import taken_apart


def check_operator(op, args, kwargs=None, opcheck=True):
    """`gradcheck`, `gradgradcheck` and `opcheck`, by the tensors among the arguments that require gradients."""
    given = (list(args), kwargs or {})

    def is_variable(value):
        return isinstance(value, torch.Tensor) and value.requires_grad

    def function(*values):
        supply = iter(values)
        args, kwargs = containers.replaced(given, is_variable, lambda _: next(supply).clone())
        return op(*args, **kwargs)

    variables = tuple(containers.found(given, is_variable))
    if any(result.requires_grad for result in containers.found(function(*variables), torch.is_tensor)):
        torch.autograd.gradcheck(function, variables, fast_mode=True)
        torch.autograd.gradgradcheck(function, variables, fast_mode=True)
    if opcheck:
        call, operands = taken_apart(op, *given)
        torch.library.opcheck(torch.ops.kgen.call.default, (call.handle, *operands))
