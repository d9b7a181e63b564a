"""Calls an op whose input shapes and types are known, and keeps what was built for it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl
from cachetools import FIFOCache, LRUCache
from pyopencl.array import Array
from pyopencl.tools import PooledBuffer

from kgen.program import MAX_ALIGNMENT, Layout, Program, Spec
from kgen.runtime import hostmemory
from kgen.runtime.building import counters
from kgen.runtime.byte_views import locate
from kgen.runtime.call import Call
from kgen.runtime.call_operands import CallOperand, CallSignature, Wrap, gather, route
from kgen.runtime.cuda.call import CudaCall, gpu_for
from kgen.runtime.cuda.gpu import Gpu
from kgen.runtime.cuda.views import CudaView
from kgen.runtime.executable import Executable, Lower, prepare
from kgen.runtime.forking import enter_opencl, process
from kgen.runtime.hostmemory import WRITEABLE, address_of
from kgen.runtime.kernels import kernel_for
from kgen.runtime.queues import DeviceLike, Session, device_errors, state_for, state_of
from kgen.targets import Target

_MAX_EXECUTABLES = 32
_MAX_CALLS = 64
_SIZE = cl.mem_info.SIZE


class Runner:
    """One op at given input shapes and types. Making one does not start OpenCL, and threads may share it.

    `lower` takes a target and a layout for each input and each fresh output, which `names` name. `target` replaces the
    device's own: with a GPU target on a CPU device, host arrays are transferred just as they are to a discrete GPU.
    """

    def __init__(
        self,
        lower: Lower,
        inputs: Sequence[Spec],
        outputs: Sequence[Spec],
        output_slots: Sequence[int],
        names: Sequence[str],
        device: DeviceLike = None,
        target: Target | None = None,
    ) -> None:
        self._lower = lower
        self._signature = CallSignature(inputs, outputs, output_slots, names)
        self._device = device
        self._target = target
        self._lock = threading.RLock()
        self._executables: LRUCache[tuple[Session | Gpu, tuple[Layout, ...]], Executable] = LRUCache(_MAX_EXECUTABLES)
        #: Reading this kind of cache changes nothing, and so needs no lock.
        self._calls: FIFOCache[tuple[Any, ...], Call | CudaCall] = FIFOCache(_MAX_CALLS)

    def __call__(
        self, arrays: Sequence[Any], outs: Sequence[Any] | None, scalars: Mapping[str, Any]
    ) -> tuple[Any, ...]:
        """One result for each output. `outs` is None, or has None or an array for each."""
        if process.forked or process.exiting_thread:
            enter_opencl()
        signature = self._signature
        given = [*arrays, *signature.no_outs] if outs is None else signature.by_slot(arrays, outs)
        key, places = self._describe(given)
        try:
            call = self._calls[key]
        except KeyError:
            call = None
        if call is None or (call.may_alias and call.has_aliases(given, places)):
            call = self._work_out(given, key, places)
        else:
            counters.memory_hits += 1
        call.run(given, places, scalars)
        results: tuple[Any, ...] = ()
        for slot in signature.output_slots:
            results += (given[slot],)
        return results

    def known_call(self, arrays: Sequence[Any], outs: Sequence[Any] | None) -> Call | CudaCall | None:
        """What has been worked out for arrays like these, if they share no memory."""
        with self._lock:
            return self._calls.get(self._describe(self._signature.by_slot(arrays, outs))[0])

    def _describe(self, given: Sequence[Any]) -> tuple[tuple[Any, ...], list[Any]]:
        """A key, and each array's buffer or address.

        The key is all that a `Call` depends on, but for which arrays share memory. It is empty where that is not known.
        """
        key: tuple[Any, ...] = ()
        places: list[Any] = []
        is_known, is_resident = True, False
        for array in given:
            if array is None:
                place = None
                key += (None,)
            elif type(array) is CudaView:
                place, is_resident = array.address, True
                key += (array.library, array.ordinal, array.shape, array.dtype, array.steps)
                key += (place % MAX_ALIGNMENT, array.is_writeable)
            elif isinstance(array, Array):
                place, is_resident = array.base_data, True
                size = place.get_info(_SIZE) if type(place) is PooledBuffer else _whole_size(place)
                is_known = is_known and size > 0 and array.queue is not None
                key += (array.queue, array.shape, array.dtype, array.strides, array.offset, size)
            elif isinstance(array, np.ndarray):
                place = address_of(array)
                alignment = array.itemsize if self._signature.is_unaligned[len(places)] else MAX_ALIGNMENT
                key += (
                    type(array),
                    array.shape,
                    array.dtype,
                    array.strides,
                    place % alignment,
                    array.flags.num & WRITEABLE,
                )
            else:
                place, is_known = None, False
            places.append(place)
        if not is_known:
            return (), places
        return key if is_resident else (*key, state_for(self._device)), places

    def _work_out(self, given: Sequence[Any], key: tuple[Any, ...], places: Sequence[Any]) -> Call | CudaCall:
        operands = gather(self._signature, given)
        call: Call | CudaCall
        if CudaView in map(type, given):
            gpu, wrap = gpu_for(operands, self._signature.names, self._device), "none"
            route(self._signature, operands, "none", sys.maxsize)
            call = CudaCall(gpu, self._executable(gpu, operands), operands)
        else:
            state = state_of(given, self._device)
            session = state.session
            target = self._target or session.target
            wrap = _wrapping(operands, target, session.shares_host_memory and target.kind == session.target.kind)
            route(self._signature, operands, wrap, session.memory.max_bytes - 2 * hostmemory.PAGE)
            with device_errors(state):
                call = Call(state, self._executable(session, operands), operands, wraps=wrap != "none")
        # A GPU that reads host memory in place is planned for the alignment of its inputs.
        if key and wrap != "inputs" and not call.has_aliases(given, places):
            with self._lock:
                self._calls[key] = call
        return call

    def layouts(self, arrays: Sequence[Any], outs: Sequence[Any] | None, target: Target) -> tuple[Layout, ...]:
        """The layouts that a call would lower with. A `Spec` in `arrays` stands for a dense array of kgen's own.

        It does not start OpenCL, and takes a GPU to have memory of its own.
        """
        return _layouts(self._signature, arrays, outs, target)

    def _executable(self, place: Session | Gpu, operands: Sequence[CallOperand]) -> Executable:
        target = self._target or place.target
        layouts = tuple(operand.layout(target) for operand in operands)
        with self._lock:
            executable = self._executables.get((place, layouts))
            if executable is None:
                load = place.kernel_for if isinstance(place, Gpu) else partial(kernel_for, place)
                executable = self._executables[place, layouts] = prepare(load, self._lower, target, layouts)
            else:
                counters.memory_hits += 1
            return executable


def _wrapping(operands: list[CallOperand], target: Target, shares_memory: bool) -> Wrap:
    """Which host arrays the kernels use where they are."""
    if not shares_memory or any(operand.is_resident for operand in operands):
        return "none"
    # A GPU's driver may write back all of a wrapped range, and with it bytes around the user's array.
    return "all" if target.kind == "cpu" else "inputs"


def _whole_size(buffer: Any) -> int:
    """The size of a buffer that is a device allocation by itself, else 0. The answer is kept on the buffer."""
    size = getattr(buffer, "_kgen_size", None)
    if size is None:
        if type(buffer) is not cl.Buffer:
            return 0
        size = buffer._kgen_size = buffer.size if locate(buffer) == (buffer.int_ptr, 0) else 0
    return size


def _layouts(
    signature: CallSignature, arrays: Sequence[Any], outs: Sequence[Any] | None, target: Target
) -> tuple[Layout, ...]:
    operands = gather(signature, signature.by_slot([None if isinstance(a, Spec) else a for a in arrays], outs))
    route(signature, operands, _wrapping(operands, target, target.kind == "cpu"), sys.maxsize)
    return tuple(operand.layout(target) for operand in operands)


def layout_of(array: Any, target: Target) -> Layout:
    """The layout of an array or `Spec` as an input that is only read. See `Runner.layouts`."""
    spec = array if isinstance(array, Spec) else Spec(array.shape, array.dtype)
    return _layouts(CallSignature((spec,), (), (), ("array",)), [array], None, target)[0]


def program_runner(program: Program, device: DeviceLike = None, target: Target | None = None) -> Runner:
    """A runner that always runs `program`. Its arrays must have the layouts that the program was lowered for."""
    count = max([len(program.inputs), *(slot + 1 for slot in program.output_slots)])
    names = [f"array {slot}" for slot in range(count)]
    return Runner(lambda *_: program, program.inputs, program.outputs, program.output_slots, names, device, target)


def run_program(
    program: Program, arrays: Sequence[Any], outs: Sequence[Any] | None = None, scalars: Mapping[str, Any] | None = None
) -> tuple[Any, ...]:
    """Run `program` once. To time it, keep a `program_runner`."""
    return program_runner(program)(arrays, outs, scalars or {})
