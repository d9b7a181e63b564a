"""Random programs over whole tensors, with updates in place. The same lines run as plain NumPy and as one op."""

import math

import numpy as np

import kgen

from . import data
from .case import Case

# NumPy overlooks some overlaps in an assignment on one axis, such as `y[::2] = y[:4]`, so it is given a copy.
_ON_TRACED = {"xp": kgen.ops, "where": kgen.where, "own": lambda x: x + 0, "read": lambda x: x}
_ON_ARRAYS = {"xp": np, "where": np.where, "own": np.array, "read": np.array}


def _window(rng, shape, within):
    """A slice of the given shape in a tensor of the shape `within`."""
    parts = []
    for count, extent in zip(shape, within):
        step = rng.choice([step for step in (1, 1, 1, 2, 3) if (count - 1) * step < extent])
        first = rng.randint(0, extent - 1 - (count - 1) * step)
        last = first + (count - 1) * step
        parts.append(
            f"{first}:{last + 1}:{step}" if rng.random() < 0.8 else f"{last}:{first - 1 if first else ''}:{-step}"
        )
    return f"[{', '.join(parts)}]"


def _expression(rng, shapes, shape, depth):
    """A value of the given shape, from tensors that are large enough."""
    if not depth:
        name = rng.choice([name for name, own in shapes.items() if all(map(int.__le__, shape, own))])
        return name if shapes[name] == shape and rng.random() < 0.7 else name + _window(rng, shape, shapes[name])
    a, b = (_expression(rng, shapes, shape, levels) for levels in (depth - 1, rng.randrange(depth)))
    axis = rng.choice([len(shape) - 1, rng.randrange(len(shape))])
    axes, cut = rng.choice([axis, axis, None, tuple(range(axis, len(shape)))]), rng.randint(0, shape[axis])
    before = ":, " * axis
    border = [(rng.randint(0, 2), rng.randint(0, 2)) for _ in shape]
    padded = tuple(n + sum(ends) for n, ends in zip(shape, border))
    mode = rng.choice(["constant", "constant", "edge", "wrap"])
    reduced = f"xp.{rng.choice(['max', 'min'])}({b}, {axes}, keepdims=True)"
    summed = f"xp.sum({b}, {axes}, {b}.dtype, keepdims=True)"
    return rng.choice(
        [
            f"({a} {rng.choice('+-*^')} {b})",
            f"({a} - {reduced})",
            f"({a} + {summed})",
            f"xp.broadcast_to({rng.choice([reduced, summed])}, {shape})",
            f"where({a} > {b}, {a}, 1)",
            f"xp.roll({a}, {rng.randint(-3, 3)}, {axis})",
            f"{a}.T.reshape({shape})",
            f"xp.concatenate([{a}[{before}{cut}:], {b}[{before}:{cut}]], {axis})",
            f"xp.pad({a}, {border}, {mode!r}){_window(rng, shape, padded)}",
        ]
    )


def _run(lines, results, names):
    exec("\n".join(lines), names)
    return tuple(names[name] for name in results)


def generate(rng, session):
    points, dtype = data.point_count(rng, session.most_points), rng.choice(data.INTEGERS)
    whole = tuple(n or 1 for n in data.extents(rng, rng.choice([1, 2, 2, 2, 3]), points))
    shapes, lines, updated, results = {"x": whole, "y": whole}, [], [], []
    for number in range(rng.randint(1, 4)):
        shape = rng.choice([whole, tuple(max(n - rng.choice([0, 1, 2, n // 2]), 1) for n in whole)])
        value, name = _expression(rng, shapes, shape, rng.choice([0, 1, 1, 2, 2])), rng.choice(list(shapes))
        if rng.random() < 0.5 and math.prod(shapes[name]) == math.prod(whole):
            window, sign = _window(rng, shape, whole), rng.choice(["=", "=", "+=", "*=", "-="])
            lines.append(f"{name}{window} {sign} read({value})")
            updated += [name] * (name in "xy")
        else:
            name = f"t{number}"
            lines.append(f"{name} = own({value})")
            shapes[name] = shape
        results.append(name)
    results = list(dict.fromkeys([*updated, *(name for name in results if rng.random() < 0.4), results[-1]]))
    inputs = {name: data.array(rng, whole, dtype) for name in "xy"}
    return Case(
        "\n".join([*lines, f"return {', '.join(results)}"]),
        kgen.op(lambda x, y: _run(lines, results, _ON_TRACED | {"x": x, "y": y}), name="program"),
        inputs,
        updated=frozenset(updated),
        expected=_run(lines, results, _ON_ARRAYS | {name: array.copy() for name, array in inputs.items()}),
    )
