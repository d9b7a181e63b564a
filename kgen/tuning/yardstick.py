"""Plain copies that move a given number of bytes: the speed that an operator is measured against."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Any

import numpy as np

from kgen import runtime
from kgen.program import Argument, Launch, Program, Spec

# Bytes of a vector, vectors for each work-item, work-items in a group, and the further macros of `copy.cl`.
_VARIANTS: dict[str, list[tuple[int, int, int, dict[str, int]]]] = {
    "cpu": [(32, 2048, 1, {"STREAMING": 1}), (32, 2048, 1, {}), (64, 8192, 1, {"STREAMING": 1, "AHEAD": 16 << 10})],
    "gpu": [(16, 1, 256, {}), (16, 4, 256, {})],
}


class Copies:
    """`works` each read half of `moved` bytes and write the other half, on `queue`."""

    def __init__(self, moved: int, queue: Any) -> None:
        target = runtime.target_of(queue.device)
        size = max(moved // 2, 1)
        noise = np.random.default_rng(0).integers(0, 256, min(size, 1 << 22), np.uint8)
        data = np.resize(noise, size)
        source, copy = runtime.to_device(data, queue), runtime.to_device(data, queue)
        self.works: dict[str, Callable[[], object]] = {"driver copy": partial(runtime.driver_copy, source, copy)}
        #: What part of the bytes each moves: a kernel leaves out the remainder of its last group.
        self._shares = {"driver copy": 1.0}
        text = files("kgen").joinpath("templates/copy.cl").read_text(encoding="utf-8")
        spec = Spec(size, np.uint8)
        for number, (vector, count, group, hints) in enumerate(_VARIANTS[target.kind]):
            group = min(group, target.max_group_size)
            if groups := size // (vector * count * group):
                macros: dict[str, int | str] = {"VECTOR": f"uint{vector // 4}", "COUNT": count, "GROUP": group}
                macros |= hints
                arguments = (Argument("buffer", 0), Argument("buffer", 1))
                launch = Launch("copy", text, macros, (groups * group,), (group,), arguments)
                program = Program("copy", (spec,), (spec,), (1,), (), (launch,))
                name = f"copy kernel {number}"
                self.works[name] = partial(runtime.program_runner(program), [source], [copy], {})
                self._shares[name] = groups * group * count * vector / size

    def fastest(self, times: dict[Any, float]) -> float:
        """The seconds of the best copy, given times for `works`."""
        return min(times[name] / share for name, share in self._shares.items())
