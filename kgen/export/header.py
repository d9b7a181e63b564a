"""Writes a manifest as a C header, and the host code that all headers share."""

from __future__ import annotations

import re
import textwrap
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from kgen.codegen.c.spelling import string_literal
from kgen.codegen.render import environment
from kgen.errors import LimitError
from kgen.export import calls, formulas
from kgen.export.c_formulas import CFormulas
from kgen.export.formulas import Formula
from kgen.export.manifest import NARROW_LIMIT, FastVariant, KernelEntry, Manifest, SizeEntry
from kgen.export.portable.source import support_source
from kgen.targets.quirks import CPU_DRIVERS, Quirk

#: No export can have this name.
SHARED_HEADER = "kgen-host.h"
# KGEN_MAX_RANK in the header.
_MOST_AXES = 8
_WIDTH, _LITERAL_WIDTH = 116, 86


@dataclass(frozen=True)
class _Program:
    """One way to run the op, numbered as the header's tables are."""

    label: str
    about: str
    types: Sequence[int]
    kernels: list[tuple[int, KernelEntry]]
    #: Each with its type for each DATA_TYPE.
    values: list[tuple[Formula, list[str]]]
    #: Of its temporaries.
    slots: range
    checks: int
    fault: int
    guards: Sequence[Formula] = ()
    temporaries: list[tuple[int, str, Formula]] = field(default_factory=list)
    layouts: list[str] = field(default_factory=list)
    #: What has to be small for 32-bit indices.
    reaches: Sequence[Formula] = ()

    @property
    def formulas(self) -> list[Formula]:
        extents = (extent for _, kernel in self.kernels for extent in kernel.extents)
        counts = (count for _, _, count in self.temporaries)
        return [*self.guards, *self.reaches, *extents, *counts, *(value for value, _ in self.values)]


def _portable_program(manifest: Manifest) -> _Program:
    return _Program(
        "portable",
        "The grids and the values of the portable kernels.",
        range(len(manifest.variants)),
        list(enumerate(manifest.kernels)),
        [(value, [variant.values[n] for variant in manifest.variants]) for n, value in enumerate(manifest.values)],
        range(manifest.first_temporary, len(manifest.tensors)),
        manifest.checks,
        manifest.fault or 0,
        reaches=[NARROW_LIMIT] if manifest.reaches is None else manifest.reaches,
    )


def _fast_program(manifest: Manifest, fast: FastVariant, number: int, first_launch: int) -> _Program:
    """Its temporaries move behind those of the portable kernels."""
    count = len(manifest.tensors)

    def moved(slot: int) -> int:
        return slot if slot < manifest.first_temporary else slot - manifest.first_temporary + count

    kernels = [
        replace(
            kernel, arguments=[a if a.kind == "value" else replace(a, index=moved(a.index)) for a in kernel.arguments]
        )
        for kernel in fast.kernels
    ]
    types = ", ".join(manifest.variants[n].data_type for n in fast.types)
    return _Program(
        f"fast{number}",
        f"The guards, grids and values of a fast variant for {types}: {'; '.join(fast.plans)}",
        fast.types,
        list(enumerate(kernels, first_launch)),
        [(value, [dtype]) for value, dtype in zip(fast.values, fast.value_types)],
        range(count, count + len(fast.temporaries)),
        fast.checks,
        moved(fast.fault or 0),
        fast.guards,
        [(slot, temporary.dtype, temporary.count) for slot, temporary in enumerate(fast.temporaries, count)],
        [f"{{{alignment}, {int(padded)}}}" for alignment, padded in zip(fast.alignments, fast.padded)],
    )


def _programs(manifest: Manifest) -> list[_Program]:
    """In the order in which they are tried. The portable kernels have the first numbers."""
    programs, first = [], len(manifest.kernels)
    for number, fast in enumerate(manifest.fast):
        programs.append(_fast_program(manifest, fast, number, first))
        first += len(fast.kernels)
    return programs + [_portable_program(manifest)] * bool(manifest.kernels)


def _mask(numbers: Iterable[int]) -> str:
    return f"{sum(1 << number for number in numbers):#x}"


def _wrapped(statement: str) -> str:
    """A statement of a function's body, on lines that can be read. `~` is a space at which no line breaks."""
    lines = textwrap.wrap(statement, _WIDTH, subsequent_indent=" " * 8, break_long_words=False, break_on_hyphens=False)
    return "\n".join(lines).replace("~", " ")


def _literals(text: str) -> list[str]:
    return list(map(string_literal, textwrap.wrap(text, _LITERAL_WIDTH, drop_whitespace=False)))


def _each(spell: Callable[[Any], str], items: Iterable[Any]) -> str:
    return ", ".join(map(spell, items))


def _lines(source: str) -> list[str]:
    """A C string for each line, as compilers limit the length of one."""
    return [string_literal(line).replace("\\042", '\\"')[:-1] + '\\n"' for line in source.splitlines()]


def _type_constant(dtype: str) -> str:
    return f"KGEN_{dtype.upper()}"


def _shared_text(version: str) -> str:
    return (
        environment()
        .get_template("host.h")
        .render(
            version=version,
            support=_lines(support_source()),
            narrow_limit=NARROW_LIMIT,
            wide_platform=Quirk.CUT_ADDRESSES.driver.value,
            largest_product=formulas.LARGEST_PRODUCT,
            cpu_platforms=[driver.value for driver in CPU_DRIVERS],
            cpu_item_points=calls.CPU_ITEM_POINTS,
            cpu_items=calls.CPU_ITEMS,
            gpu_group=calls.GPU_GROUP,
            gpu_most_groups=calls.GPU_MOST_GROUPS,
        )
    )


@cache
def _version() -> str:
    """A checksum of the shared header, so that an op's header does not compile with another release's."""
    return f"{zlib.crc32(_shared_text('').encode()):#010x}"


def shared_header() -> str:
    return _shared_text(_version())


def header(manifest: Manifest) -> str:
    if any(len(tensor.shape) > _MOST_AXES for tensor in manifest.tensors):
        raise LimitError(f"an exported op takes tensors of at most {_MOST_AXES} axes")
    spelling, programs, device = CFormulas(manifest), _programs(manifest), manifest.device
    numbered = dict(pair for program in programs for pair in program.kernels)
    launches = [numbered[number] for number in sorted(numbered)]
    shapes = [extent for tensor in manifest.tensors for extent in tensor.shape]

    def describe(slot: int) -> str:
        tensor, types = manifest.tensors[slot], {variant.tensors[slot] for variant in manifest.variants}
        shape = ", ".join(map(formulas.shown, tensor.shape))
        return f"{tensor.name}: {min(types) * (len(types) == 1)}[{shape}]{', updated' * (tensor.role == 'inout')}"

    def named_sizes(users: Sequence[Formula]) -> str:
        used = [(n, size.name) for n, size in enumerate(manifest.sizes) if size.name in formulas.names(*users)]
        pairs = ", ".join(f"{spelling.fields[name]}~=~call->sizes[{n}]" for n, name in used)
        return _wrapped(f"const int64_t {pairs};") if used else ""

    def size_source(size: SizeEntry) -> str:
        if size.tensor is None:
            return f"args->{spelling.fields[size.name]}"
        return f"args->inputs[{size.tensor}].shape[{size.axis}]"

    def signature(text: str) -> str:
        """It breaks only between parameters."""
        return _wrapped(re.sub(r"(?<!,) ", "~", text).replace("NAME", manifest.name))

    slot_types = list(zip(*(variant.tensors for variant in manifest.variants)))
    fast_arguments = dict.fromkeys(tuple(kernel.arguments) for kernel in launches if kernel.options)
    return (
        environment()
        .get_template("header.h.j2")
        .render(
            manifest=manifest,
            shared=SHARED_HEADER,
            version=_version(),
            inputs=manifest.slots("input", "inout"),
            outputs=manifest.slots("output"),
            programs=programs,
            launches=launches,
            argument_lists=list(map(list, fast_arguments)),
            device_needs=[int(device.kind == "cpu"), device.local_bytes, int(device.long_atomics)]
            if device
            else [0] * 3,
            entry_formulas=[*shapes, *(condition.holds for condition in manifest.conditions)],
            named_sizes=named_sizes,
            signature=signature,
            shape=lambda tensor: f"{{{_each(spelling.bare, tensor.shape) or 0}}}",
            size_source=size_source,
            slot_types=slot_types,
            type_lists=list(dict.fromkeys(slot_types)),
            argument=lambda entry: f"{{KGEN_{entry.kind.upper()}_,~{entry.index}}}",
            uses_scalars=lambda users: any(scalar.name in formulas.names(*users) for scalar in manifest.scalars),
            c=spelling,
            fields=spelling.fields,
            describe=describe,
            constant=_type_constant,
            mask=_mask,
            wrap=_wrapped,
            literals=_literals,
            each=_each,
            octets=lambda data: _each(str, bytes.fromhex(data)),
        )
    )


def embedded_source(name: str, source: str) -> str:
    return environment().get_template("header_source.h.j2").render(name=name, lines=_lines(source))
