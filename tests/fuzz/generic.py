"""Size-generic exports: made for one case, then run at other sizes too."""

import random
import re
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np

import kgen
from kgen import runtime
from kgen.export import HostCall
from kgen.runtime.properties import is_known_cpu, is_simulator
from kgen.targets import named

from . import chains, layouts, maps, programs, running, values
from .case import Mismatch, as_tuple

#: The share of exports that get fast variants.
_WITH_TARGET = 0.15
_GENERATORS = [partial(maps.generate, loose=0.9)] * 4 + [chains.generate] * 4
_GENERATORS += [layouts.generate] * 3 + [programs.generate, values.generate]


@contextmanager
def varied(rng, session):
    """Generic kernels take a CPU's or a GPU's grid, or an arbitrary one, and either width of index."""
    device, program = runtime.default_queue().device, HostCall.program
    kind, is_narrow = rng.choice(["cpu", "gpu"]), rng.random() < 0.6
    forced = named(kind) if is_known_cpu(device) or is_simulator(device) else None
    grid = tuple(rng.choice([1, 2, 3, 8]) for _ in range(3)) if rng.random() < 0.3 else None

    def launched(launch):
        macros = {name: value for name, value in launch.macros.items() if is_narrow or name != "NARROW_INDICES"}
        session.reached["generic: 32-bit indices"] += "NARROW_INDICES" in macros
        launch = replace(launch, macros=macros)
        return (
            launch
            if grid is None or 0 in launch.global_size
            else replace(launch, global_size=grid, local_size=(1, 1, 1))
        )

    def changed(call, source, target, *rest, **options):
        found = program(call, source, forced or target, *rest, **options)
        checks, launches = (tuple(map(launched, part)) for part in (found.checks, found.launches))
        return replace(found, checks=checks, launches=launches)

    session.story.append(f"as for a {kind}; 32-bit indices: {is_narrow}; grid: {grid}")
    with mock.patch.object(HostCall, "program", changed):
        yield


def _exported(rng, case, session):
    """The loaded kernels, as a function of the case's arguments."""
    patterns = {
        name: ",".join("?" if rng.random() < 0.85 else str(n) for n in array.shape) + f":{array.dtype.name}"
        for name, array in case.inputs.items()
    }
    vec_size, abi = rng.choice([1, 2, 3, 4, 4, 8, 16]), rng.choice(["native", "native", "acl"])
    own = random.Random(str(patterns) + case.description)  # The case's other choices stay as they are.
    target = own.choice(["cpu", "gpu", "mali"]) if own.random() < _WITH_TARGET else None
    options = {"vec_size": None if target else vec_size, "target": target}
    session.story.append(f"exported for {patterns} with {options}, abi={abi}")
    with tempfile.TemporaryDirectory() as folder:
        files = case.op.with_options(**options).export(folder, abi=abi, **patterns, **case.scalars)
        loaded = kgen.load(next(file for file in files if file.suffix == ".json"))
    dropped = case.inputs.keys() - {tensor.name for tensor in loaded.recipe.tensors}
    return lambda **arguments: loaded(**{name: value for name, value in arguments.items() if name not in dropped})


def _resized(rng, case):
    """The case with the same values in other shapes. Extents that were equal stay so."""
    extents = sorted({n for array in case.inputs.values() for n in array.shape})
    other = {n: rng.choice([n, n, n + 1, n + 2, max(n - 1, 0), n // 2, 2 * n, 1, 2, 3, min(n, 17)]) for n in extents}
    inputs = {name: np.resize(array, [other[n] for n in array.shape]) for name, array in case.inputs.items()}
    return replace(case, inputs=inputs, expected=None)


def _run(rng, case, op, session):
    """What the reference refuses has to be refused. What it takes may be, if a kernel's conditions fail."""
    running.introduce(case, session)
    try:
        wanted = as_tuple(case.op.reference(**case.inputs, **case.scalars))
    except kgen.Error:
        wanted = None
    try:
        if wanted is None:
            op(**{name: array.copy() for name, array in case.inputs.items()}, **case.scalars)
            raise Mismatch("generic kernels ran what the reference refuses")
        running.run_once(rng, case, op, wanted, session)
    except kgen.DeviceError:
        raise
    except kgen.Error:
        session.reached["generic: calls refused"] += 1
    else:
        session.reached["generic: calls run"] += 1


def check(rng, session):
    generate = rng.choice(_GENERATORS)
    most = 100_000 if generate is layouts.generate else 20_000
    small = replace(session, most_points=min(session.most_points, most), lower_only=False)
    case = generate(rng, small)
    try:
        op = _exported(rng, case, small)
    except kgen.Error:
        session.reached["generic: not exportable"] += 1
        return
    # A sum of means was chosen for being exact, which it is not at other sizes.
    sizes = 0 if re.search(r"ops\.(mean|avg_pool).*ops\.(sum|mean|avg_pool|fold)", case.description, re.S) else 4
    with varied(rng, session):
        for each in [case, *(_resized(rng, case) for _ in range(sizes))]:
            _run(rng, each, op, small)
