"""The manifest: all that a host needs to call exported kernels, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from kgen.codegen.c.spelling import ctype
from kgen.dtypes import EXTRA_FLOATS, DType
from kgen.export.formulas import Formula

Abi = Literal["native", "acl"]
#: What 32-bit indices can count to, with room for a step of the grid.
NARROW_LIMIT = 1 << 30
_SPECIAL_NAMES = {"bool": "bool", "float16": "half", **{name: name for name in EXTRA_FLOATS}}


def type_name(dtype: DType) -> str:
    """A type as -DDATA_TYPE spells it."""
    return _SPECIAL_NAMES.get(dtype.name) or ctype(dtype)


@dataclass(frozen=True)
class TensorEntry:
    """One tensor of an exported op."""

    name: str
    #: The host allocates a "temporary", and fills a "constant" with `data`.
    role: Literal["input", "inout", "constant", "output", "temporary"]
    shape: list[Formula]
    #: Little-endian elements, in hexadecimal.
    data: str = ""
    #: The input whose scale and zero point it must have; None if it cannot be quantized.
    quantized_as: int | None = None
    #: The inputs in whose very place this output may lie.
    may_overwrite: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class SizeEntry:
    """One open size. It is read from an axis of an input, or else given by the caller."""

    name: str
    tensor: int | None = None
    axis: int | None = None


@dataclass(frozen=True)
class ScalarEntry:
    """One run-time scalar that the caller gives."""

    name: str
    kind: Literal["integer", "real"]
    default: int | float | None = None


@dataclass(frozen=True)
class Condition:
    """A precondition that the host checks before it launches."""

    holds: Formula
    message: str
    #: The variants that need it, by number; None for all.
    variants: list[int] | None = None


@dataclass(frozen=True)
class TypeVariant:
    """The types of the tensors and of the values, for one DATA_TYPE."""

    data_type: str
    tensors: list[str]
    values: list[str]


@dataclass(frozen=True)
class ArgumentEntry:
    """One argument of a kernel. `index` counts tensors, sizes or values, as `kind` says."""

    kind: Literal["buffer", "offset", "stride", "step", "size", "value"]
    index: int
    axis: int = 0


@dataclass(frozen=True)
class KernelEntry:
    """One kernel, with its arguments and its grid."""

    name: str
    arguments: list[ArgumentEntry]
    #: The points along each dimension of the grid. For a fast kernel, this is the global size.
    extents: list[Formula]
    #: How many of the first dimensions are taken VEC_SIZE points at a time.
    vector_dimensions: int = 0
    #: Only a fast kernel has these.
    local_size: int = 0
    options: str = ""


@dataclass(frozen=True)
class Temporary:
    """A temporary of a fast variant."""

    dtype: str
    count: Formula


@dataclass(frozen=True)
class FastVariant:
    """Kernels for one target, which take dense tensors that meet their guards.

    Its temporaries have the slots after the outputs, and its kernels have native offsets.
    """

    #: The entries of `Manifest.variants` that it serves.
    types: list[int]
    plans: list[str]
    guards: list[Formula]
    #: For each slot: what divides its address, and whether it is read up to the next multiple of 16 bytes.
    alignments: list[int]
    padded: list[bool]
    temporaries: list[Temporary]
    values: list[Formula]
    value_types: list[str]
    kernels: list[KernelEntry]
    #: As in `Manifest`.
    checks: int = 0
    fault: int | None = None


@dataclass(frozen=True)
class DeviceEntry:
    """The target of the fast variants, and what they need of a device."""

    name: str
    kind: Literal["cpu", "gpu"]
    local_bytes: int
    long_atomics: bool


@dataclass(frozen=True)
class Manifest:
    """The interface of an exported op: its tensors, sizes, preconditions and kernels."""

    name: str
    abi: Abi
    statements: list[str]
    #: The inputs, then the outputs that are not updated inputs, then the temporaries.
    tensors: list[TensorEntry]
    results: list[int]
    variants: list[TypeVariant]
    #: The portable kernels. An op for one shape has none if only a fast variant can run it.
    kernels: list[KernelEntry]
    sizes: list[SizeEntry] = field(default_factory=list)
    scalars: list[ScalarEntry] = field(default_factory=list)
    values: list[Formula] = field(default_factory=list)
    conditions: list[Condition] = field(default_factory=list)
    vec_sizes: list[int] = field(default_factory=list)
    #: It writes zeros of its own, so a quantized tensor needs -DZERO_POINT. Fast variants need a zero point of 0.
    pads: bool = False
    #: So many kernels come first to test positions from data. They set the int32 in the slot `fault`, which the host
    #: has zeroed, if the others must not run.
    checks: int = 0
    fault: int | None = None
    #: The portable kernels may be built with -DNARROW_INDICES where all of these, every extent, and every tensor's span
    #: in elements are below `NARROW_LIMIT`. None if they never may.
    reaches: list[Formula] | None = None
    device: DeviceEntry | None = None
    #: The first whose guards hold runs in place of the portable kernels.
    fast: list[FastVariant] = field(default_factory=list)

    def slots(self, *roles: str) -> list[int]:
        return [slot for slot, tensor in enumerate(self.tensors) if tensor.role in roles]

    @property
    def first_temporary(self) -> int:
        return len(self.tensors) - len(self.slots("temporary"))


def arguments_for(ranks: Sequence[int], abi: Abi, sizes: int, values: int) -> list[ArgumentEntry]:
    """The arguments of a size-generic kernel whose tensors have these ranks."""
    arguments = []
    for slot, rank in enumerate(ranks):
        arguments.append(ArgumentEntry("buffer", slot))
        if abi == "acl":
            for axis in reversed(range(rank)):
                arguments += [ArgumentEntry("stride", slot, axis), ArgumentEntry("step", slot, axis)]
        arguments.append(ArgumentEntry("offset", slot))
        if abi == "native":
            arguments += [ArgumentEntry("stride", slot, axis) for axis in range(rank)]
    arguments += [ArgumentEntry("size", number) for number in range(sizes)]
    return arguments + [ArgumentEntry("value", number) for number in range(values)]
