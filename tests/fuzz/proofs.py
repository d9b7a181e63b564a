"""The prover, range and shape inference, and the simplifier, against plain Python loops over every point."""

import itertools

import numpy as np

import kgen
from kgen import arith

from . import subscripts
from .case import Mismatch

_FUNCTIONS = {"clip": lambda x, low, high: min(max(x, low), high)}


def _points(extents, scalars):
    return [dict(zip(extents, point)) | scalars for point in itertools.product(*map(range, extents.values()))]


def _at(text, points):
    code = compile(text, "<map>", "eval")
    return [eval(code, _FUNCTIONS, point) for point in points]


def _statement(rng, target_shape, source_shape, scalars):
    """A statement's text, the places that it writes, and whether a read misses."""
    extents = {name: rng.randint(1, 6) for name in "ijk"[: rng.randint(1, 3)]}
    points, names = _points(extents, scalars), [*extents, *extents, *scalars]

    def access(shape):
        """Subscripts that mostly start at 0 and just fit, or just do not."""
        places = []
        for extent in shape:
            place = subscripts.expression(rng, names, rng.randint(0, 3))
            place = f"{place} + {rng.choice([0] * 9 + [-1, 1]) - min(_at(place, points))}"
            places.append(f"({place}) % {extent + (rng.random() < 0.1)}" if rng.random() < 0.5 else place)
        return ", ".join(places) + ","

    written, read = access(target_shape), access(source_shape)
    if len(target_shape) == len(extents) and rng.random() < 0.5:
        written = ", ".join(f"{name} + {rng.randint(0, 6)}" for name in extents) + ","
    guard, test = (subscripts.condition(rng, extents) if rng.random() < 0.5 else "0 < 1" for _ in range(2))
    live = [point for point, holds in zip(points, _at(guard, points)) if holds]
    reading = [point for point, holds in zip(live, _at(test, live)) if holds]
    ranges = ", ".join(f"{name} < {extent}" for name, extent in extents.items())
    text = f"out[{written}] = (src[{read}] if {test} else 0) for {ranges} if {guard}"
    return text, _at(written, live), _misses(_at(read, reading), source_shape)


def _misses(places, shape):
    return any(not 0 <= position < extent for place in places for position, extent in zip(place, shape))


def check_prover(rng, session):
    """A quasi-affine map is refused exactly if it is unsafe, for a reason that it has, at a place that is real."""
    target_shape, source_shape = ([rng.randint(3, 30) for _ in range(rng.randint(1, rank))] for rank in (3, 2))
    scalars = {"p": rng.randint(-3, 3)} if rng.random() < 0.2 else {}
    lines, writes, strays = zip(
        *(_statement(rng, target_shape, source_shape, scalars) for _ in range(rng.choice([1, 1, 2])))
    )
    writes = [place for places in writes for place in places]
    faults = [kgen.BoundsError] * (any(strays) or _misses(writes, target_shape))
    faults += [kgen.RaceError] * (len(set(writes)) < len(writes))
    scalars = scalars if "p" in "".join(lines).replace("clip", "") else {}
    text = "\n".join([f"out: {target_shape}", *["p: int32"] * len(scalars), *lines])
    session.story += [text, f"src: {source_shape}; {scalars}"]
    bound, _ = kgen.op(text).bind(kgen.Spec(source_shape, "int32"), **scalars)
    try:
        bound.check(scalars)
    except (kgen.BoundsError, kgen.RaceError) as error:
        example = error.example
        if type(error) not in faults or example is None:
            raise Mismatch("a map was refused for a fault that it does not have") from error
        is_race = isinstance(error, kgen.RaceError)
        if not (writes.count(example.position) > 1 if is_race else _misses([example.position], example.shape)):
            raise Mismatch(f"the counterexample {example} is none") from error
        session.reached[f"proof: {type(error).__name__}"] += 1
    else:
        if faults:
            raise Mismatch(f"an unsafe map was accepted: {faults}")
        session.reached["proof: safe"] += 1


def _counting(rng, depth):
    """A subscript in `i` of the kind that gives an index its range."""
    if not depth:
        return "i"
    a, k = _counting(rng, depth - 1), rng.randint(1, 4)
    forms = [f"({k}*{a})", f"({a} + {k})", f"({a} // {k})", f"({4 * k} - {a})", f"({a} + k)", f"({k}*{a} + k)"]
    return rng.choice(forms + [f"({a} + i)", f"({a} - i // {k + 1})"] * (rng.random() < 0.3))


def _falls_from_zero(read, taps, count):
    """Whether a subscript is like `-i`, which is refused: it starts at 0, and ends the range by going below that."""
    return _at(read, [{"i": 0, "k": 0}])[0] == 0 and min(_at(read, _points({"k": taps}, {"i": count}))) < 0


def check_inference(rng, session):
    """An index counts as far as its reads stay inside; an extent is the last place written, or stride x count."""
    length, taps = rng.randint(1, 30), rng.randint(1, 3)
    reads = [_counting(rng, rng.randint(1, 3)) for _ in range(rng.randint(1, 2))]
    stride = rng.choice([0, 1, 2, 3])
    written = f"{stride}*i + k" if stride else f"abs({subscripts.expression(rng, ['i', 'k'], 2)})"
    text = f"count[] += 1 + 0*({' + '.join(f'src[{read}]' for read in reads)}) for k < {taps}\n"
    session.story += [text, f"src: {length}"]
    count = 0
    while not _misses([(n,) for r in reads for n in _at(r, _points({"k": taps}, {"i": count}))], [length]):
        if (count := count + 1) > 3000:
            return  # The reads do not bound it.
    try:
        found = int(kgen.op(text).reference(np.zeros(length, int))) // taps
    except kgen.BoundsError as error:
        is_flip = "counts down" in str(error) and any(_falls_from_zero(read, taps, count) for read in reads)
        found = count if is_flip else 0
    if found != count:
        raise Mismatch(f"the index got {found} values, not {count}")

    count = rng.randint(1, 12)
    session.story.append(text := f"out[{written}] += 1 for i < {count}, k < {taps}")
    least = max(_at(written, _points({"i": count, "k": taps}, {}))) + 1
    (extent,) = kgen.op(text).bind()[0].outputs[0].shape
    if extent < least or (stride and extent != max(least, stride * count)):
        raise Mismatch(f"the extent is {extent}, and the last place written {least - 1}")


def _term(rng, variables, depth):
    """A term, and a function that evaluates it as written."""
    if not depth:
        var = rng.choice(variables)
        return var, lambda point: point[var]
    (a, f), (b, g) = _term(rng, variables, depth - 1), _term(rng, variables, rng.randrange(depth))
    k, c = rng.choice([2, 2, 3, 4, 6, 8, 12, -1, -2, -4]), rng.randint(-9, 9)
    forms = [
        lambda: (k * a + b + c, lambda p: k * f(p) + g(p) + c),
        lambda: (arith.floor_divide(a, k), lambda p: f(p) // k),
        lambda: (arith.modulo(a, k), lambda p: f(p) % k),
    ] * 3 + [
        lambda: (arith.recombine(c * k * arith.floor_divide(a, k) + c * arith.modulo(a, k)), lambda p: c * f(p)),
        lambda: (arith.minimum(a, b + c), lambda p: min(f(p), g(p) + c)),
        lambda: (arith.maximum(a, k * b), lambda p: max(f(p), k * g(p))),
        lambda: (arith.multiply(a, b), lambda p: f(p) * g(p)),
        lambda: (arith.floor_divide(a, b), lambda p: f(p) // g(p) if g(p) else 0),
        lambda: (arith.modulo(a, b), lambda p: f(p) % g(p) if g(p) else 0),
        lambda: (arith.choose(arith.less(k * a, c), a, b), lambda p: f(p) if k * f(p) < c else g(p)),
        lambda: (arith.choose(arith.negate(arith.equal(a, b)), c, b), lambda p: c if f(p) != g(p) else g(p)),
    ]
    return rng.choice(forms)()


def check_simplifier(rng, session):
    """A simplified term has the values that it had as written, inside its interval, and multiples of its divisor."""
    lows = [rng.choice([0, 0, 0, -3, 2]) for _ in range(3)]
    variables = [arith.Var(name, low, low + rng.choice([1, 2, 3, 5, 11, 40])) for name, low in zip("xyz", lows)]
    term, function = _term(rng, variables, rng.randint(2, 5))
    session.story.append(f"{term} over {[(var, var.low, var.high) for var in variables]}")
    (low, high), divisor = arith.bounds(term), arith.divisor(term)
    for _ in range(12):
        point = {var: rng.choice([var.low, var.high, rng.randint(var.low, var.high)]) for var in variables}
        first = arith.substitute(term, {variables[0]: point[variables[0]]})
        value, wanted = arith.constant(arith.substitute(first, point)), function(point)
        if value != wanted or not low <= wanted <= high or (wanted % divisor if divisor else wanted):
            raise Mismatch(f"at {point}: {value} in [{low}, {high}] with divisor {divisor}, expected {wanted}")
