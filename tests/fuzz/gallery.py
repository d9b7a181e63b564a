"""Runs one plan of every form, on maps chosen to reach them all. Meant to be run under Oclgrind.

With the name of a fault as its argument, it first plants that fault in the generated kernels.
"""

import itertools
import random
import sys
import tempfile
from dataclasses import replace

import numpy as np

import kgen
from kgen import compiler
from kgen.targets import Target

from . import data, generic, running, simulator
from .case import Case, as_tuple

_TARGETS = [
    Target("gallery", "cpu", 2, 1, 32 << 10, 32),
    Target("gallery", "gpu", 1, 64, 32 << 10, 16, long_atomics=True),
]
_MAPS = [
    ("out[x, y] = a[y, x]", (32, 48), "float32"),
    ("out[x, y] = a[y, x]", (131, 21), "uint8"),
    ("out[l, k, j, i] = a[i, j, k, l]", (3, 107, 5, 3), "float64"),
    ("out[k, i, l, j] = a[i, j, k, l]", (20, 7, 9, 5), "float32"),
    ("out[i, l, k, j] = a[i, j, k, l]", (45, 4, 7, 12), "uint8"),
    ("out[y, x] = a[y, x + 1]", (2, 1028), "float32"),
    ("out[y, x] = a[y, x + 1] + 1", (2, 9001), "float64"),
    ("out[y, x] = a[y, 3x // 7] for x < 19", (3, 9), "float32"),
    ("out[y, x] = a[a[y, 0] % 5, x]", (5, 37), "int32"),
    ("a: [C, W]; out[x, c, k] = a[c, x + k - 1] if 1 <= x + k <= W else 0 for x < W, k < 3", (6, 50), "float64"),
    ("out[i] = a[i] + 1", (512,), "float32"),
    ("out[y, 2x] = a[y, max(x - 1, 0)] for x < 38", (3, 37), "int16"),
    ("out[i] = uint8(7) for i < 64; b[] = a[]", (), "uint8"),
    ("out[y, x] = a[y, x // 2] for x < 75", (2, 40), "float32"),
    ("_s[y] max= a[y, x]; out[y, x] = a[y, x // 2] - _s[y] for x < 75", (2, 67), "float32"),
    ("a: inout; a[y, x] = a[y, x] + 1", (3, 37), "uint8"),
    ("_s[y] += a[y, x]; out[y, x] = a[y, x] - _s[y]", (3, 320), "float32"),
    ("_s[y] max= a[y, x]; out[y, x] = a[y, x] - _s[y]", (3, 323), "float32"),
    ("out: [7]; out[a[y, x] % 7] += 1", (3, 20), "int32"),
    ("out: [7]; out[int32(a[y, x]) % 7] += a[y, x]", (3, 70), "float32"),
    ("out[y, x] += a[y, k] for k <= x", (3, 301), "float32"),
    ("out[y, x] max= a[k, x] for k > y", (40, 16), "int16"),
    ("out[y, x] += a[j, k] for j <= y, k <= x", (19, 21), "int32"),
    ("out: [7, 9]; out[(i + 0 * a[i, 0]) % 7, x] = a[i, x]", (5, 9), "int32"),
    ("out[] += a[i]", (8200,), "int32"),
    ("out[x] += a[y, x]", (130, 64), "int32"),
]
_EXPORTED = [
    ("out[x, y] = a[y, x]", "HxW", (5, 7)),
    ("out[2y, 2x] = a[y, x]", "HxW", (2, 7)),
    ("a: [H, W, 3]; out[c, y, x] = a[y, W - 1 - x, c] + a[y, x, c]", "HxWx3", (2, 6, 3)),
    ("a: [H, W]; out[y, x] = a[y, 2x - 1] if 0 < x <= W // 2 else 7 for x < W", "HxW", (2, 14)),
    ("_top[y] max= a[y, x]; out[y, x] = a[y, x] - _top[y]", "HxW", (2, 7)),
]
#: Each changes a launch. The results may well stay right, so it takes a memory checker to notice.
FAULTS = {
    "stray write": lambda launch: launch.source.rpartition("}")[0] + "out_ptr[1 << 20] = 0; }",
    "lost barrier": lambda launch: launch.source.replace("barrier(CLK_LOCAL_MEM_FENCE);", ""),
}


def _forms(target, plan):
    return {f"{target.kind} {plan.kind}: {feature}" for feature in (plan.tail, *running.features(plan))}


def _run_new_forms(case, target, session):
    """Runs the map's best plan, and then every plan that has a form which no other has shown."""
    wanted, unseen = as_tuple(case.op.reference(**case.inputs)), []

    def choose(key, plans):
        fresh = [plan for plan in plans if not _forms(target, plan) <= session.reached.keys()]
        plan = (fresh or plans)[0]
        session.reached.update(_forms(target, plan))
        unseen.extend(fresh[1:])
        return plan

    for number in itertools.count():
        unseen.clear()
        with running.lowered_thresholds(session, "_s[" not in case.description):  # A row is not to be split.
            op = case.op.with_options(target=target, choose=choose)
            running.run_once(random.Random(number), case, op, wanted, session, plain=True)
        if not unseen:
            return


def _run_exports(rng, session):
    """A size-generic kernel with each way of reaching memory."""
    for text, pattern, shape in _EXPORTED:
        case = Case(text, kgen.op(text), {"a": data.array(rng, shape, np.dtype("i4"), "tame")})
        with tempfile.TemporaryDirectory() as folder:
            loaded = kgen.load(case.op.with_options(vec_size=4).export(folder, f"{pattern}:int32")[2])
        with simulator.watched(), generic.varied(rng, session):
            running.run_once(rng, case, loaded, as_tuple(case.op.reference(**case.inputs)), session, plain=True)
        session.reached["generic: calls run"] += 1


def main(fault=None):
    if fault:
        render = compiler.render
        compiler.render = lambda *args: replace(launch := render(*args), source=FAULTS[fault](launch))
    session, rng = running.Session(), random.Random(0)
    for text, shape, dtype in _MAPS:
        inputs = {"a": data.array(rng, shape, np.dtype(dtype), "tame")}
        case = Case(text, kgen.op(text), inputs, updated=frozenset("a" * ("inout" in text)), match="numbers")
        for target in _TARGETS:
            with simulator.watched():
                _run_new_forms(case, target, session)
    if not fault:
        _run_exports(rng, session)
    print(*sorted(+session.reached), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
