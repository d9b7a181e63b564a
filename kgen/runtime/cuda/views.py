"""What kgen knows of a CUDA array, and what it needs from the library that owns one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from kgen.dtypes import DType
from kgen.program import Spec


class CudaView:
    """A CUDA array, as it is at one call. `steps` are its strides in elements."""

    __slots__ = ("address", "dtype", "is_writeable", "library", "ordinal", "owner", "shape", "steps")

    def __init__(
        self,
        library: Library,
        owner: Any,
        ordinal: int,
        address: int,
        shape: tuple[int, ...],
        steps: tuple[int, ...],
        dtype: DType,
        is_writeable: bool,
    ) -> None:
        self.library, self.owner, self.ordinal, self.address = library, owner, ordinal, address
        self.shape, self.steps, self.dtype, self.is_writeable = shape, steps, dtype, is_writeable

    @property
    def strides(self) -> tuple[int, ...]:
        return tuple(step * self.dtype.itemsize for step in self.steps)


class Library(ABC):
    """The library whose stream a call runs on, and whose allocator gives its results and temporaries."""

    #: It has no current stream, and so cannot be told of work that is under way.
    is_synchronous = False

    def lead(self) -> Library:
        """The library for a call whose first CUDA array is of this one."""
        return self

    @abstractmethod
    def stream(self, ordinal: int) -> int:
        """The current stream on a device."""

    @abstractmethod
    def maker(self, spec: Spec, like: CudaView) -> Callable[[], tuple[Any, int]]:
        """A function that gives a new dense array on the device of `like`, and its address. It does not keep `like`."""

    def note_written(self, array: Any) -> None:  # noqa: B027
        """Called with one of its arrays, or the view of one, before a kernel writes to it."""

    def note_captured(self, temporary: Any) -> None:  # noqa: B027
        """Called for an array that a graph will use after the call has let go of it."""
