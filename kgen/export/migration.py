"""Reads manifests of earlier formats as today's."""

from __future__ import annotations

import math
from typing import Any

from kgen.program import MAX_ALIGNMENT


def from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """A manifest that is `tuned` has one fast variant, for an unknown device, and no portable kernel."""
    if not fields["tuned"]:
        return fields | {"device": None, "fast": []}
    (types,) = fields["variants"]
    given = [tensor for tensor in fields["tensors"] if tensor["role"] != "temporary"]
    temporaries = list(zip(fields["tensors"], types["tensors"]))[len(given) :]
    fast = {
        "types": [0],
        "plans": [],
        "guards": [],
        "alignments": [MAX_ALIGNMENT] * len(given),
        "padded": [False] * len(given),
        "temporaries": [{"dtype": dtype, "count": math.prod(tensor["shape"])} for tensor, dtype in temporaries],
        "values": fields["values"],
        "value_types": types["values"],
        "kernels": fields["kernels"],
    }
    variant = types | {"tensors": types["tensors"][: len(given)], "values": []}
    return fields | {
        "tensors": given,
        "variants": [variant],
        "kernels": [],
        "values": [],
        "device": None,
        "fast": [fast],
    }
