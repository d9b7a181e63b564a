"""Seeded random index expressions, simplified by kgen, against plain Python integers at every point."""

import itertools
import math
import operator
import random

import pytest

from kgen import arith, solver


def floor_divide(a, b):
    return a // b if b else 0


def modulo(a, b):
    return a % b if b else 0


# What builds the term, and what it means.
OPERATIONS = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (arith.multiply, operator.mul),
    "//": (arith.floor_divide, floor_divide),
    "%": (arith.modulo, modulo),
    "min": (arith.minimum, min),
    "max": (arith.maximum, max),
    "<": (arith.less, operator.lt),
    "<=": (arith.at_most, operator.le),
    "==": (arith.equal, operator.eq),
    "within": (arith.within, lambda a, n: 0 <= a < n),
    "and": (arith.all_of, operator.and_),
    "or": (arith.any_of, operator.or_),
    "not": (arith.negate, operator.not_),
    "if": (arith.choose, lambda c, a, b: a if c else b),
}
NODES = {
    arith.FloorDiv: floor_divide,
    arith.Mod: modulo,
    arith.Min: min,
    arith.Max: max,
    arith.Product: lambda *factors: math.prod(factors),
    arith.Choice: lambda c, a, b: a if c else b,
    arith.NonNegative: lambda a: a >= 0,
    arith.AllOf: lambda *parts: all(parts),
    arith.AnyOf: lambda *parts: any(parts),
}


def value(term, point):
    """Evaluates a term's nodes directly, with none of kgen's rules."""
    if isinstance(term, arith.Var):
        return point[term]
    if term.is_Integer:
        return int(term)
    args = [value(arg, point) for arg in term.args]
    return sum(args) if term.is_Add else math.prod(args) if term.is_Mul else NODES[type(term)](*args)


def built(tree):
    return OPERATIONS[tree[0]][0](*map(built, tree[1:])) if isinstance(tree, tuple) else arith.lift(tree)


def meant(tree, point):
    if isinstance(tree, tuple):
        return OPERATIONS[tree[0]][1](*(meant(part, point) for part in tree[1:]))
    return tree if isinstance(tree, int) else point[tree]


class Draw:
    """Random trees over two variables. Unless `affine`, indices multiply and divide each other too."""

    def __init__(self, seed, affine=False, names="xy"):
        self.rng, self.affine = random.Random(seed), affine
        lows = [self.rng.choice([0, 0, 0, -4, 3]) for _ in names]
        self.variables = [arith.Var(n, low, low + self.rng.choice([0, 1, 3, 5, 11])) for n, low in zip(names, lows)]
        ranges = (range(var.low, var.high + 1) for var in self.variables)
        self.points = [dict(zip(self.variables, values)) for values in itertools.product(*ranges)]

    def number(self):
        return self.rng.choice([-6, -2, -1, 0, 1, 2, 2, 3, 3, 4, 4, 6, 8, 9, 12, 24])

    def integer(self, depth):
        if depth == 0:
            return self.rng.choice([*self.variables, *self.variables, self.number()])
        kind = self.rng.choice(["+", "+", "+", "-", "*", "*", "//", "//", "//", "%", "%", "%", "min", "max", "if"])
        if kind == "if":
            return kind, self.condition(depth - 1), self.integer(depth - 1), self.integer(0)
        by_number = kind in ("*", "//", "%") and (self.affine or self.rng.random() < 0.85)
        return kind, self.integer(depth - 1), self.number() if by_number else self.integer(self.rng.randrange(depth))

    def condition(self, depth):
        kind = self.rng.choice(["<", "<=", "==", "within", *["and", "or", "not"] * (depth > 0)])
        if kind in ("and", "or", "not"):
            return kind, *(self.condition(depth - 1) for _ in range(1 if kind == "not" else 2))
        return kind, self.integer(depth), self.integer(0)


def test_simplifying_keeps_every_value_inside_the_bounds():
    for seed in range(600):
        draw = Draw(seed)
        tree = draw.integer(1 + seed % 5)
        term = arith.recombine(built(tree))
        values = [meant(tree, point) for point in draw.points]
        assert [value(term, point) for point in draw.points] == values, tree
        low, high = arith.bounds(term)
        assert low <= min(values) and max(values) <= high, tree
        assert max(map(abs, values)) <= arith.magnitude(term), tree
        assert math.gcd(arith.divisor(term), *values) == arith.divisor(term), tree


def test_conditions_and_their_negations_hold_where_python_says():
    for seed in range(300):
        draw = Draw(seed)
        tree = draw.condition(seed % 4)
        condition = built(tree)
        truths = [meant(tree, point) for point in draw.points]
        assert [value(condition, point) for point in draw.points] == truths, tree
        assert [not value(arith.negate(condition), point) for point in draw.points] == truths, tree


def test_substitution_is_composition():
    for seed in range(200):
        outer, inner = Draw(seed), Draw(-seed - 1, names="uv")
        tree = outer.integer(3) if seed % 3 else outer.condition(2)
        # A term may rely on its variables' ranges, so what replaces one stays inside it.
        parts = {var: ("+", ("%", inner.integer(2), var.extent), var.low) for var in outer.variables}
        term = arith.substitute(built(tree), {var: built(part) for var, part in parts.items()})
        for point in inner.points:
            assert value(term, point) == meant(tree, {var: meant(part, point) for var, part in parts.items()}), tree


def test_the_solver_is_exact_on_quasi_affine_terms():
    for seed in range(80):
        draw = Draw(seed, affine=True)
        test, goal = draw.condition(2), draw.integer(2)
        holding = [point for point in draw.points if meant(test, point)]
        found = solver.witness(built(test))
        assert (found is not None) == bool(holding), test
        assert found is None or draw.points[0] | found in holding, test
        assert solver.greatest(built(goal), built(test)) == max((meant(goal, p) for p in holding), default=None), goal


def test_the_solver_never_misses_a_solution_of_other_terms():
    for seed in range(80):
        draw = Draw(seed)
        test = ("==", ("*", *draw.variables), draw.integer(2))
        if any(meant(test, point) for point in draw.points):
            assert solver.witness(built(test)) is not None, test


Y, X = arith.counter("y", 5), arith.counter("x", 6)
FLAT = arith.counter("flat", 120)


@pytest.mark.parametrize(
    ("tree", "simple"),
    [
        (("//", 6 * Y + X, 6), Y),
        (("%", 6 * Y + X, 6), X),
        (("%", 2 * X + 1, 2), 1),
        (("//", ("//", FLAT, 2), 3), ("//", FLAT, 6)),
        (("%", ("%", FLAT, 12), 4), ("%", FLAT, 4)),
        (("+", ("*", ("//", FLAT, 7), 7), ("%", FLAT, 7)), FLAT),
        (("min", ("max", X, 0), 5), X),
        (("if", ("within", X, 6), Y, 9), Y),
    ],
)
def test_addresses_lose_their_divisions_and_tests(tree, simple):
    assert arith.recombine(built(tree)) == built(simple)


def test_sizes_are_solved_only_when_forced():
    h, w = (arith.Var(name, 0, 1 << 40) for name in "HW")
    assert arith.solve_sizes([3 * h + 1 - 13]) == {h: 4}
    assert arith.solve_sizes([h + w - 9, h - w - 1]) == {h: 5, w: 4}
    assert arith.solve_sizes([arith.multiply(h, h) - 49]) == {h: 7}
    assert arith.solve_sizes([arith.multiply(h, w) - 12]) == {}
