"""What the compiler hands to the runtime: kernels, and the buffers and numbers to run them on."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from kgen import dtypes, viewing
from kgen.dtypes import DType
from kgen.errors import ShapeError

#: The largest alignment, in bytes, that a plan can use: one cache line.
MAX_ALIGNMENT = 64
#: A padded allocation can be read up to the next multiple of this many bytes.
PADDING = 16


@dataclass(frozen=True, init=False)
class Spec:
    """The shape and element type of a tensor, with no data."""

    shape: tuple[int, ...]
    dtype: DType

    def __init__(self, shape: int | Sequence[int], dtype: Any) -> None:
        try:
            extents = tuple(map(operator.index, shape if isinstance(shape, Sequence) else (shape,)))
        except TypeError:
            raise ShapeError(f"a shape is a tuple of integers, not {shape!r}") from None
        if min(extents, default=0) < 0:
            raise ShapeError(f"shape {extents} has a negative extent")
        object.__setattr__(self, "shape", extents)
        object.__setattr__(self, "dtype", dtypes.resolve(dtype))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __repr__(self) -> str:
        return f"Spec({self.shape}, {self.dtype.name!r})"


class Shaped(NamedTuple):
    """Like a `Spec`, but its extents may be `Size`s."""

    shape: tuple[Any, ...]
    dtype: DType


@dataclass(frozen=True)
class Layout:
    """Where a tensor's elements lie, relative to element [0, ..., 0]."""

    #: In elements. They may be negative, and zero in a tensor that is only read.
    strides: tuple[int, ...]
    #: A power of two, from the element size to MAX_ALIGNMENT, that divides the address of element [0, ..., 0].
    alignment: int = MAX_ALIGNMENT
    #: Every aligned group of PADDING bytes that holds an element lies wholly inside the buffer.
    padded: bool = True

    @staticmethod
    def dense(shape: Sequence[int]) -> Layout:
        """Row-major order in an allocation of kgen's own."""
        return Layout(tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))


@dataclass(frozen=True)
class Argument:
    """One kernel argument.

    A "buffer" is the memory object of a slot, and an "offset" the position in it of element [0, ..., 0], in
    elements, as a ulong. For a "scalar", `number` selects from `Program.scalar_values`, and for a "size",
    from `Launch.sizes`.
    """

    kind: Literal["buffer", "offset", "scalar", "size"]
    number: int


@dataclass(frozen=True)
class Launch:
    """One run of the kernel `name` in `source`, built with `macros` as -D options."""

    name: str
    source: str
    macros: dict[str, int | str]
    global_size: tuple[int, ...]
    local_size: tuple[int, ...]
    arguments: tuple[Argument, ...]
    #: The `kgen.schedule.Plan` that the source was rendered from.
    plan: Any = None
    #: In bytes, the widest "load" and "store" of global memory.
    widest: dict[str, int] = field(default_factory=dict)
    #: Which plan this is, why it was chosen and what limits it.
    explanation: str = ""
    #: The `kgen.lowering.nests.Nest` that the kernel computes.
    nest: Any = field(default=None, compare=False, repr=False)
    #: Of a kernel with open sizes: the terms that the host computes for it, with their types. `global_size` is one too.
    sizes: tuple[tuple[Any, DType], ...] = ()

    @property
    def options(self) -> tuple[str, ...]:
        return tuple(f"-D{name}={value}" for name, value in self.macros.items())


@dataclass(frozen=True)
class Program:
    """An op lowered for given inputs and a given target.

    Buffers are numbered in slots: the inputs, then the outputs that are not updated inputs, then the temporaries.
    A slot with no elements is never a kernel argument.
    """

    name: str
    inputs: tuple[Spec, ...]
    outputs: tuple[Spec, ...]
    #: The slot of each output. One below `len(inputs)` is an input that is updated in place.
    output_slots: tuple[int, ...]
    temporaries: tuple[Spec, ...]
    #: To be run in order.
    launches: tuple[Launch, ...]
    #: Kernels that test positions taken from data. They run first and write only temporaries. The int32 temporary in
    #: `fault_slot` is zeroed before them; if it is not zero after them, the user's arrays must not be written.
    checks: tuple[Launch, ...] = ()
    fault_slot: int | None = None
    scalar_types: tuple[DType, ...] = ()
    #: From the op's run-time values, by name, to one number for each of `scalar_types`.
    scalar_values: Callable[[Mapping[str, Any]], Sequence[Any]] = field(default=lambda _: (), compare=False)
    #: For each of `scalar_types`, the expression that gives it and the type whose bits it holds.
    scalar_sources: tuple[tuple[Any, DType], ...] = field(default=(), compare=False)
    #: The bytes that the map must move: the input it needs, once, plus the output, once.
    count_bytes: Callable[[], int] = field(default=lambda: 0, compare=False)
    notes: tuple[str, ...] = ()
    #: Of the slots before the temporaries, which are dense.
    layouts: tuple[Layout, ...] = ()

    @property
    def source(self) -> str:
        """All the OpenCL C of the program, with each kernel once."""
        return "\n".join(dict.fromkeys(launch.source for launch in (*self.checks, *self.launches)))

    def explain(self) -> str:
        """Which plans were chosen, why, and what limits them."""

        def listed(specs: Sequence[Spec]) -> str:
            return ", ".join(f"{spec.dtype.name}{list(spec.shape)}" for spec in specs)

        lines = [f"{self.name}: {listed(self.inputs)} -> {listed(self.outputs)}", *self.notes]
        for label, launches in (("check", self.checks), ("launch", self.launches)):
            for number, launch in enumerate(launches, 1):
                lines.append(f"{label} {number} of {len(launches)}: {launch.name}")
                details = [
                    *launch.explanation.splitlines(),
                    f"grid: {math.prod(launch.global_size)} work-items in groups of {math.prod(launch.local_size)}",
                    f"macros: {' '.join(launch.options)}",
                ]
                lines += [f"  {line}" for line in details]
        return "\n".join(lines)

    def show(self) -> Any:
        """A picture of which work-item computes what: its vectors, its tiles and the step back at the end of a row."""
        return viewing.view("work", "program.show()").show(self)

    def _repr_html_(self) -> str | None:
        return viewing.rich("listing", "program_html", self)

    def __repr__(self) -> str:
        return f"<kgen.Program {self.explain()}>"
