"""Ties a call that PyTorch records to the Python state under which its op was traced."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
import torch

from kgen.derivatives import is_torch
from kgen.errors import NotationError
from kgen.jit.bindings import Binding
from kgen.jit.state.bytecode import Step


class State:
    """What a call has read beside its arguments, with the contents of the arrays that its kernels read in place."""

    def __init__(self, name: str, binding: Binding) -> None:
        self.name, self.snapshot = name, binding.snapshot
        live = () if self.snapshot is None else self.snapshot.live_arrays
        self.contents = [(array, array.tobytes()) for array in live if not _is_read_only_file(array)]

    def has_same_arrays(self) -> bool:
        return all(array.tobytes() == recorded for array, recorded in self.contents)

    def holds(self) -> bool:
        return self.snapshot is None or (self.snapshot.holds() and self.has_same_arrays())

    def require(self) -> None:
        if not self.holds():
            raise self.changed()

    def changed(self) -> NotationError:
        return NotationError(
            f"the Python state that `{self.name}` reads has changed since its forward pass",
            advice="Pass what changes, such as a setting or random numbers, as an argument.",
        )


def _is_read_only_file(array: np.ndarray) -> bool:
    return isinstance(array, np.memmap) and array.mode == "r"


def guard_graph(state: State) -> None:
    """Has `torch.compile` compile again when the state changes, or break its graph where a guard would not do."""
    from torch._dynamo.exc import Unsupported
    from torch._dynamo.guards import install_guard
    from torch._dynamo.source import GlobalStateSource

    if (snapshot := state.snapshot) is None:
        return
    reason, places = None, [guard.place for guard in snapshot.guards]
    if any(is_torch(owner) for owner, _ in places):
        reason = "a tensor that is not among its arguments"
    elif snapshot.is_volatile:
        reason = "Python state that cannot be compared, such as random numbers or a large array"
    elif any(_is_assigned(owner, key) for owner, key in places):
        reason = "Python state that the compiled function has changed"
    if reason is not None:
        raise Unsupported(f"The kgen op `{state.name}` reads {reason}. Pass it to the op as an argument.")

    def add(builder: Any, _: Any) -> None:
        description = f"the Python state that `{state.name}` reads is unchanged"
        builder.add_python_lambda_leaf_guard_to_root(["holds()"], [description], {"holds": state.holds})

    install_guard(GlobalStateSource().make_guard(add))


def open_graph() -> Any:
    """The graph that Dynamo is adding to on this thread. None once that has gone to a backend, which calls it again."""
    interpreter = getattr(torch._dynamo.symbolic_convert.tls, "current_tx", None)
    return None if interpreter is None or interpreter.output.should_exit else interpreter.output


def _is_assigned(owner: Any, key: Hashable) -> bool:
    """Dynamo carries out a function's assignments only after its graph has run, which is too late for an op."""
    effects = open_graph().side_effects
    if isinstance(key, Step) and not key.is_attribute and type(owner) is dict and "__builtins__" in owner:
        return any(key.key in names for names in effects.store_attr_mutations.values())
    if (variable := effects.id_to_variable.get(id(owner))) is None:
        return False
    if isinstance(key, Step) and key.is_attribute:
        return bool(effects.has_pending_mutation_of_attr(variable, key.key))
    return bool(effects.is_modified(variable))
