"""Checks a call's arrays, and decides how each reaches the kernels. Nothing here starts OpenCL."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np

from kgen.errors import BoundsError, DTypeError, NotationError, RaceError, ShapeError
from kgen.program import MAX_ALIGNMENT, Layout, Spec
from kgen.runtime.arrays import dense_strides, is_device_array, refuse_masked
from kgen.runtime.byte_views import CUDA, View, layout_in, overlap, overlaps_itself, packed, view_of
from kgen.runtime.cuda.views import CudaView
from kgen.runtime.mappings import written_through
from kgen.targets import Target

#: Which host arrays the kernels use where they are.
Wrap: TypeAlias = Literal["all", "inputs", "none"]
# An input this large that is updated in place may take non-temporal stores, which have to be aligned.
_STREAMED_BYTES = 8 << 20


class CallSignature:
    """The slots of an op that the user sees: its inputs, then its fresh outputs."""

    def __init__(
        self, inputs: Sequence[Spec], outputs: Sequence[Spec], output_slots: Sequence[int], names: Sequence[str]
    ) -> None:
        fresh = {slot: spec for slot, spec in zip(output_slots, outputs) if slot >= len(inputs)}
        self.specs = (*inputs, *(fresh[slot] for slot in sorted(fresh)))
        self.input_count = len(inputs)
        self.output_slots = tuple(output_slots)
        self.names = tuple(names)
        #: For each slot: a CPU's plans ignore its alignment, so that calls need not vary with malloc.
        self.is_unaligned = tuple(
            slot < len(inputs) and not (slot in output_slots and spec.nbytes >= _STREAMED_BYTES)
            for slot, spec in enumerate(self.specs)
        )
        #: Each slot in an allocation of kgen's own.
        self.dense = tuple(View(spec.shape, spec.dtype, dense_strides(spec)) for spec in self.specs)
        self.no_outs = [None] * len(fresh)

    def by_slot(self, arrays: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        """The array in each slot, or None where a result is yet to be made."""
        given = [*arrays, *self.no_outs]
        for slot, out in zip(self.output_slots, outs or ()):
            if slot >= self.input_count:
                given[slot] = out
            elif out is not None and out is not given[slot]:
                raise NotationError(f"`{self.names[slot]}` is updated in place, so out= cannot send it elsewhere")
        return given


@dataclass
class CallOperand:
    """One slot of one call."""

    slot: int
    spec: Spec
    is_input: bool
    is_written: bool
    #: It is given as a device array.
    is_resident: bool
    #: See `CallSignature.is_unaligned`.
    is_unaligned: bool
    #: The user's array and where it lies; None for a result yet to be made.
    array: Any
    given: View
    #: What the kernels see.
    view: View
    #: "direct": the array itself. "fresh": a new result. Otherwise a stand-in, copied before or after as needed:
    #: "dense" is row-major, "span" has the array's strides, and "packed" is `views.packed`.
    route: Literal["direct", "fresh", "dense", "span", "packed"]

    def layout(self, target: Target) -> Layout:
        return layout_in(self.view, target, self.is_unaligned)

    def without_array(self) -> CallOperand:
        """The operand with nothing that keeps the user's memory alive."""
        return replace(self, array=None, given=self.given._replace(buffer=None), view=self.view._replace(buffer=None))

    @cached_property
    def given_reach(self) -> tuple[int, int]:
        return self.given.reach

    @cached_property
    def view_reach(self) -> tuple[int, int]:
        return self.view.reach

    def elements(self, array: np.ndarray) -> np.ndarray:
        """A host array for this operand, in the order in which its stand-in holds it."""
        return packed(np.asarray(array))[0] if self.route == "packed" else np.asarray(array)

    def overwrites(self, other: CallOperand) -> bool:
        """Whether a write to this operand's array changes the other's."""
        on_host = not self.is_resident and not other.is_resident
        return overlap(self.given, other.given) or (on_host and written_through(self.array, other.array))


def gather(signature: CallSignature, given: Sequence[Any]) -> list[CallOperand]:
    """One operand for each slot, all direct or fresh so far. Raises if an array cannot take its part."""
    operands = []
    for slot, (spec, array) in enumerate(zip(signature.specs, given)):
        is_input, is_written = slot < signature.input_count, slot in signature.output_slots
        if array is not None and not is_input:
            _check_out(array, spec, signature.names[slot])
        view = signature.dense[slot] if array is None else view_of(array)
        roles = is_input, is_written, is_device_array(array), signature.is_unaligned[slot]
        operands.append(CallOperand(slot, spec, *roles, array, view, view, "fresh" if array is None else "direct"))
        if view.buffer is not None and not 0 <= view.span[0] <= view.span[1] <= view.limit:
            raise BoundsError(f"the strides and offset of `{signature.names[slot]}` reach outside its buffer")
    written = [(o, name) for o, name in zip(operands, signature.names) if o.is_written and o.array is not None]
    for operand, name in written:
        _check_writeable(operand, name)
    for (first, name), (second, other) in itertools.combinations(written, 2):
        if first.overwrites(second) or second.overwrites(first):
            raise RaceError(f"`{name}` and `{other}` are both written, but share memory", advice="Give each its own.")
    return operands


def route(signature: CallSignature, operands: list[CallOperand], wrap: Wrap, max_bytes: int) -> None:
    """Give a stand-in to each array that kernels cannot use where it is."""
    for operand, dense in zip(operands, signature.dense):
        view = operand.given
        if operand.array is None:
            continue
        if view.is_empty:
            operand.view = dense
        elif view.buffer is not None:
            if not view.is_addressable:
                operand.route, operand.view = "dense", dense
        elif (
            wrap == "none"
            or (wrap == "inputs" and operand.is_written)
            or not view.is_addressable
            or view.span[1] - view.span[0] > max_bytes
        ):
            _stand_in(operand, dense)
    written = [operand for operand in operands if operand.is_written and operand.route == "direct"]
    for operand, dense in zip(operands, signature.dense) if written else ():
        if operand.route == "direct" and not operand.is_written and any(w.overwrites(operand) for w in written):
            _stand_in(operand, dense)


def _stand_in(operand: CallOperand, dense: View) -> None:
    view = operand.given
    low, high = view.span
    if view.buffer is None and operand.is_input:
        operand.route, operand.view = "packed", packed(np.asarray(operand.array))[1]
    elif view.space == CUDA or (view.buffer is not None and view.space and high - low <= 2 * operand.spec.nbytes):
        # The driver's copy is fast enough to be worth taking some gaps along.
        start = view.start - low + low % MAX_ALIGNMENT
        operand.route, operand.view = "span", View(view.shape, view.dtype, view.strides, start)
    else:
        operand.route, operand.view = "dense", dense


def _check_out(out: Any, spec: Spec, name: str) -> None:
    if not isinstance(out, np.ndarray) and not is_device_array(out):
        raise DTypeError(f"out= for `{name}` must be a NumPy, pyopencl or CUDA array, not {type(out).__name__}")
    refuse_masked(out, "out=")
    if out.shape != spec.shape:
        raise ShapeError(f"out= has shape {out.shape}, but `{name}` has shape {spec.shape}")
    if out.dtype != spec.dtype and out.dtype != spec.dtype.newbyteorder():
        raise DTypeError(f"out= has type {out.dtype}, but `{name}` has type {spec.dtype.name}")


def _check_writeable(operand: CallOperand, name: str) -> None:
    subject = f"`{name}` is updated in place, but" if operand.is_input else f"out= for `{name}`"
    view = operand.given
    array = operand.array
    if (isinstance(array, np.ndarray) and not array.flags.writeable) or (
        type(array) is CudaView and not array.is_writeable
    ):
        raise ShapeError(f"{subject} is read-only", advice="Pass a writeable array, such as a copy.")
    if overlaps_itself(view.shape, view.dtype, view.strides):
        raise RaceError(
            f"{subject} overlaps itself: with strides {view.strides}, several elements share memory",
            advice="Pass a copy.",
        )
