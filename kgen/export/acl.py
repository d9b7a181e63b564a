"""Writes a manifest as a subclass of the Arm Compute Library's `ICLKernel`."""

from __future__ import annotations

import itertools

from kgen.codegen.c.code import Code
from kgen.codegen.c.spelling import identifier
from kgen.codegen.render import environment
from kgen.export.c_formulas import CFormulas
from kgen.export.header import SHARED_HEADER
from kgen.export.manifest import Manifest

SHARED_CLASS = "kgen-acl.h"


def shared_class() -> str:
    return environment().get_template("host_acl.h").render(shared=SHARED_HEADER)


def _numbers(manifest: Manifest) -> dict[str, str]:
    """The parameters for the sizes and the scalars, by their fields. C++ gives defaults only to the last ones."""
    spelling = CFormulas(manifest)
    fields = spelling.fields
    found = {fields[size.name]: f"int64_t {fields[size.name]}" for size in manifest.sizes if size.tensor is None}
    optional = list(itertools.takewhile(lambda scalar: scalar.default is not None, reversed(manifest.scalars)))
    for scalar in manifest.scalars:
        default = f" = {spelling.bare(scalar.default)}" if scalar in optional else ""
        found[fields[scalar.name]] = (
            f"{'double' if scalar.kind == 'real' else 'int64_t'} {fields[scalar.name]}{default}"
        )
    return found


def kernel_class(manifest: Manifest) -> str:
    given = [manifest.tensors[slot] for slot in manifest.slots("input", "inout", "output")]
    unique, numbers = Code(1, {}).unique, _numbers(manifest)
    names = [unique(f"tensor_{identifier(tensor.name)}") for tensor in given]
    words = (word[:1].upper() + word[1:] for word in manifest.name.split("_"))
    return (
        environment()
        .get_template("header_acl.h.j2")
        .render(
            manifest=manifest,
            shared=SHARED_CLASS,
            class_name=f"CL{''.join(words)}Kernel",
            inputs=len(manifest.slots("input", "inout")),
            tensor_names=names,
            tensors=[f"{'const ' * (t.role == 'input')}arm_compute::ICLTensor *{n}" for t, n in zip(given, names)],
            infos=[f"const arm_compute::ITensorInfo *{name}" for name in names],
            number_names=list(numbers),
            numbers=list(numbers.values()),
        )
    )
