"""Terms with sizes and open variables, against the same arithmetic on Python's integers."""

import itertools
import operator
import random

from kgen import arith

_OPERATIONS = [
    (operator.add, operator.add),
    (operator.sub, operator.sub),
    (arith.multiply, operator.mul),
    (arith.floor_divide, lambda a, b: a // b if b else 0),
    (arith.modulo, lambda a, b: a % b if b else 0),
    (arith.minimum, min),
    (arith.maximum, max),
    (lambda a, b: arith.choose(arith.less(a, b), a + 1, b - a), lambda a, b: a + 1 if a < b else b - a),
]


class _Terms:
    """Draws terms, each with a function that gives its value at a point."""

    def __init__(self, rng):
        self.rng = rng
        h, w = (arith.SizeVar(name, rng.choice([1, 1, 2]), rng.choice([7, 1 << 31]), hint=5) for name in "HW")
        p = arith.SizeVar("P", rng.choice([0, -9]), 9, hint=3)
        self.sizes = [h, w, p]
        self.lengths = [h, w, h, w, w + 1, 2 * w, arith.multiply(h, w), arith.ceil_div(w, 2), arith.lift(4)]
        self.counters = [arith.counter(name, rng.choice(self.lengths)) for name in "xy"]

    def points(self):
        for _ in range(6):
            sizes = {var: self.rng.randint(var.low, min(var.high, 9)) for var in self.sizes}
            lasts = [arith.evaluate(var.last, sizes.get) for var in self.counters]
            for values in itertools.product(*({0, self.rng.randint(0, last), last} for last in lasts)):
                yield sizes | dict(zip(self.counters, values))

    def _leaf(self):
        rng, (x, y) = self.rng, self.counters
        flat = arith.dot((y, x), (x.length, 1))
        term = rng.choice([x, y, x, y, flat, flat, *self.sizes, x.length, rng.choice(self.lengths), rng.randint(-3, 4)])
        return arith.lift(term), lambda point: arith.evaluate(term, point.get)

    def draw(self, depth):
        if not depth:
            return self._leaf()
        (a, first), (b, second) = self.draw(depth - 1), self.draw(self.rng.randrange(depth))
        if self.rng.random() < 0.15:  # A reshape and its reverse.
            by, step = self.rng.choice(self.lengths), self.rng.choice([1, 3, *self.sizes[:2]])
            term = arith.dot((arith.floor_divide(a, by), arith.modulo(a, by)), (arith.product((by, step)), step))
            return arith.recombine(term), lambda point: first(point) * arith.evaluate(step, point.get)
        build, compute = self.rng.choice(_OPERATIONS)
        return arith.lift(build(a, b)), lambda point: compute(first(point), second(point))


def _computed_by_kernel(term):
    """The integers on the way to a term. The host works out whatever has sizes alone."""
    if not isinstance(term, arith.NonNegative | arith.AllOf | arith.AnyOf) and not term.is_Integer:
        yield term
    if not arith.is_uniform(term):
        for arg in term.args:
            yield from _computed_by_kernel(arg)


def check(seed):
    terms = _Terms(random.Random(seed))
    term, value_at = terms.draw(1 + seed % 3)
    (low, high), (least, most) = arith.ends(term), arith.bounds(term)
    assert arith.is_uniform(low) and arith.is_uniform(high)
    compiled = arith.compiled([term], [*terms.sizes, *terms.counters])
    for point in terms.points():
        value, where = value_at(point), (term, point)
        assert compiled(*point.values()) == (value,), where
        assert arith.evaluate(low, point.get) <= value <= arith.evaluate(high, point.get), where
        assert least <= value <= most, where
        assert value % arith.divisor(term) == 0 if arith.divisor(term) else value == 0, where
        reach = max(arith.evaluate(each, point.get) for each in arith.reaches(term))
        assert all(abs(arith.evaluate(part, point.get)) <= reach for part in _computed_by_kernel(term)), where


def test_rules_and_intervals_hold_at_every_size():
    for seed in range(250):
        check(seed)
