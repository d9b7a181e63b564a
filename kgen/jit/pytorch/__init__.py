"""Ops as PyTorch operators. This package imports PyTorch, so it is loaded only by a call that needs it."""

from kgen.jit.pytorch.dispatch import dispatch, inspected
