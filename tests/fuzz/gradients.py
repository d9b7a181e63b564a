"""The backward passes of random maps, against central differences of the map itself."""

import re

import numpy as np

import kgen

from . import maps
from .case import Mismatch, as_tuple, is_float

_STEP = 1e-6


def generate(rng, session):
    """A random map in float64, on values that make no ties. It returns all its results, and updates nothing."""
    source = np.random.default_rng(rng.getrandbits(64))
    while True:
        case = maps.generate(rng, session)
        text = re.sub(r"\b(b?float\d+|complex\d+)\b", "float64", case.op.definition.text)
        floats = [name for name, array in case.inputs.items() if is_float(array.dtype) or array.dtype.kind == "c"]
        others = {name: array for name, array in case.inputs.items() if name not in floats}
        arrays = [source.normal(size=case.inputs[name].shape) for name in floats]
        inner = kgen.op(text, fill=case.op.definition.fill)

        def pure(*values, inner=inner, floats=floats, others=others, scalars=case.scalars):
            given = {name: value.copy() for name, value in zip(floats, values)}
            given |= {name: kgen.constant(array) for name, array in others.items()}
            return tuple(result for result in as_tuple(inner(**given, **scalars)) if result.dtype == "float64")

        op = kgen.op(pure)
        try:
            results = op.reference(*arrays)
            op.bind(*arrays)[0].check({})
        except kgen.Error:
            continue
        is_tame = all((np.abs(result[np.isfinite(result)]) < 1e4).all() for result in results)
        if arrays and results and is_tame and "bitcast" not in text and all(array.size for array in arrays):
            session.story.append(f"{text}\n# { ({name: array.shape for name, array in case.inputs.items()}) }")
            return op, arrays, source


def check_against_differences(op, arrays, source, run=True):
    """Compares one random directional derivative, and returns the gradients that it passed for the results."""
    results = as_tuple(op.reference(*arrays))
    grads = tuple(np.where(np.isfinite(result), source.normal(size=result.shape), 0) for result in results)
    ways = [source.normal(size=array.shape) for array in arrays]

    def moved(step):
        return as_tuple(op.reference(*(np.asarray(array + step * way) for array, way in zip(arrays, ways))))

    with np.errstate(all="ignore"):
        slopes = [np.where(g == 0, 0, g * (a - b)) / (2 * _STEP) for g, a, b in zip(grads, moved(_STEP), moved(-_STEP))]
    found = as_tuple(op.vjp.reference(grads, *arrays))
    got, wanted = sum((g * way).sum() for g, way in zip(found, ways)), sum(slope.sum() for slope in slopes)
    if not abs(got - wanted) <= 1e-5 * (1 + sum(np.abs(slope).sum() for slope in slopes)):
        raise Mismatch(f"`{op.vjp.name}` gives the slope {got}, and differences give {wanted}")
    for computed, reference in zip(as_tuple(op.vjp(grads, *arrays)), found) if run else ():
        np.testing.assert_allclose(computed, reference, rtol=1e-9, atol=1e-9)
    return grads


def check(rng, session):
    op, arrays, source = generate(rng, session)
    op = op.with_options(target=rng.choice(["cpu", "gpu"]))
    grads = check_against_differences(op, arrays, source, not session.lower_only)
    backward = kgen.op(lambda *values: op.vjp(values[: len(grads)], *values[len(grads) :]))
    grads = [np.where(grad == 0, 1.0, grad) for grad in grads]
    if all(np.isfinite(part).all() for part in as_tuple(backward.reference(*grads, *arrays))):
        check_against_differences(backward, [*grads, *arrays], source, run=False)


def check_in_pytorch(rng, session):
    import torch

    from .torch_kit import check_operator

    op, arrays, _ = generate(rng, session)
    if all(np.isfinite(result).all() for result in op.reference(*arrays)):
        check_operator(op, [torch.tensor(array, requires_grad=True) for array in arrays])
