"""Kernels that are loaded into CUDA, and their arguments."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence

from kgen.program import Launch
from kgen.runtime.cuda.driver import Driver

_CELL_BYTES = 8
#: An offset is zero, as a buffer's address is that of its element [0, ..., 0].
_FORMATS = {"buffer": "Q", "offset": f"{_CELL_BYTES}x", "scalar": f"{_CELL_BYTES}s"}
#: See `ptx.gated`.
_GATE_CELLS = 3


def geometry_of(launch: Launch) -> tuple[int, ...]:
    """The blocks and then the threads along x, y and z."""
    unused = (1,) * (3 - len(launch.local_size))
    blocks = (items // group for items, group in zip(launch.global_size, launch.local_size))
    return *blocks, *unused, *launch.local_size, *unused


class _Cells:
    """Room for a kernel's arguments, and the address of each, which is how CUDA takes them."""

    def __init__(self, count: int) -> None:
        self.values = (ctypes.c_uint64 * count)()
        first = ctypes.addressof(self.values)
        self._addresses = (ctypes.c_void_p * count)(*range(first, first + count * _CELL_BYTES, _CELL_BYTES))
        self.address = ctypes.addressof(self._addresses)


class CudaKernel:
    """Launches of one source share one, whatever their grids and the values of their arguments. Threads may too."""

    def __init__(self, driver: Driver, ptx: str, launch: Launch, is_gated: bool) -> None:
        self._launch = driver.launch
        self._function, self.max_group_size = driver.load(ptx, launch.name)
        self.arguments = launch.arguments
        formats = ["Q"] * (_GATE_CELLS if is_gated else 0) + [_FORMATS[a.kind] for a in launch.arguments]
        self._pack, self._count = struct.Struct("=" + "".join(formats)).pack_into, len(formats)
        self._sources = [(a.kind == "buffer", a.number) for a in launch.arguments if a.kind != "offset"]
        self._spare: list[_Cells] = []

    def enqueue(
        self,
        stream: int,
        geometry: Sequence[int],
        addresses: Sequence[int],
        scalars: Sequence[bytes],
        gate: Sequence[int] = (),
    ) -> None:
        """`addresses` are by slot. A gated kernel takes the arguments of its `gate` too."""
        try:
            cells = self._spare.pop()
        except IndexError:
            cells = _Cells(self._count)
        values = [addresses[number] if is_buffer else scalars[number] for is_buffer, number in self._sources]
        self._pack(cells.values, 0, *gate, *values)
        self._launch(self._function, geometry, stream, cells.address)
        self._spare.append(cells)
