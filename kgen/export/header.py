"""Writes a manifest as a C header."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from functools import reduce

from kgen.codegen.c.code import Code
from kgen.codegen.c.spelling import identifier
from kgen.codegen.render import environment
from kgen.errors import LimitError
from kgen.export import calls, formulas
from kgen.export.formulas import Formula
from kgen.export.manifest import Manifest
from kgen.targets.quirks import CPU_DRIVERS, CPU_SOURCE_MARK, TOLERANT_DRIVERS

# KGEN_MAX_RANK in the header.
_MOST_AXES = 8
_INFIX = {"add": " + ", "all": " && ", "any": " || "}
_REAL = {"real_add": " + ", "real_sub": " - ", "real_mul": " * ", "real_div": " / "}


class _Spelling:
    def __init__(self, manifest: Manifest) -> None:
        unique = Code(1, {}).unique
        self.fields = {size.name: f"size_{size.name}" for size in manifest.sizes}
        self.fields |= {scalar.name: unique(f"scalar_{identifier(scalar.name)}") for scalar in manifest.scalars}
        self._kinds = {scalar.name: scalar.kind for scalar in manifest.scalars}

    def is_real(self, formula: Formula) -> bool:
        if isinstance(formula, list):
            return bool(formula[0].startswith("real_") or formula[0] == "float32")
        return isinstance(formula, float) or self._kinds.get(formula) == "real"

    def c(self, formula: Formula) -> str:
        """An expression that needs no brackets round it."""
        if isinstance(formula, str):
            return "args->" * (formula in self._kinds) + self.fields[formula]
        if not isinstance(formula, list):
            return f"({formula!r})" if formula < 0 else repr(formula)
        op, args = formula[0], list(map(self.c, formula[1:]))
        if op in _INFIX:
            return f"({_INFIX[op].join(args) or int(op == 'all')})"
        if op in _REAL:
            return f"kgen_rounded_({_REAL[op].join(f'(double){arg}' for arg in args)})"
        if op == "mul":
            return reduce(lambda a, b: f"kgen_mul_(&job, {a}, {b})", args)
        patterns = {
            "choose": "({} ? {} : {})",
            "nonnegative": "({} >= 0)",
            "real_neg": "(-(double){})",
            "float32": "(double)(float){}",
        }
        return patterns.get(op, f"kgen_{op}_({{}}, {{}})").format(*args)


def _mask(numbers: Iterable[int]) -> int:
    return sum(1 << number for number in numbers)


def header(manifest: Manifest) -> str:
    if any(len(tensor.shape) > _MOST_AXES for tensor in manifest.tensors):
        raise LimitError(f"an exported op takes tensors of at most {_MOST_AXES} axes")
    spelling = _Spelling(manifest)
    lists = list(dict.fromkeys(tuple(kernel.arguments) for kernel in manifest.kernels))
    starts = dict(zip(lists, itertools.accumulate(map(len, lists), initial=0)))

    def describe(slot: int) -> str:
        tensor, types = manifest.tensors[slot], {variant.tensors[slot] for variant in manifest.variants}
        shape = ", ".join(map(formulas.shown, tensor.shape))
        return f"{tensor.name}: {min(types) * (len(types) == 1)}[{shape}]{', updated' * (tensor.role == 'inout')}"

    return (
        environment()
        .get_template("header.h.j2")
        .render(
            manifest=manifest,
            inputs=[slot for slot, tensor in enumerate(manifest.tensors) if tensor.role in ("input", "inout")],
            outputs=[slot for slot, tensor in enumerate(manifest.tensors) if tensor.role == "output"],
            argument_lists=lists,
            firsts=[starts[tuple(kernel.arguments)] for kernel in manifest.kernels],
            vec_sizes=_mask(manifest.vec_sizes),
            fields=spelling.fields,
            c=spelling.c,
            is_real=spelling.is_real,
            mask=_mask,
            describe=describe,
            octets=lambda data: ", ".join(map(str, bytes.fromhex(data))),
            largest_product=formulas.LARGEST_PRODUCT,
            cpu_platforms=[driver.value for driver in CPU_DRIVERS],
            tolerant_platforms=[driver.value for driver in TOLERANT_DRIVERS],
            cpu_source_mark=CPU_SOURCE_MARK,
            cpu_item_points=calls.CPU_ITEM_POINTS,
            cpu_items=calls.CPU_ITEMS,
            gpu_group=calls.GPU_GROUP,
            gpu_most_groups=calls.GPU_MOST_GROUPS,
        )
    )
