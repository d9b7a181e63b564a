"""Random value expressions, each with its result in plain NumPy. Nothing here uses kgen's own rules."""

import math
import operator
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

import kgen

from . import data
from .case import Case, is_float

_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "//": np.floor_divide, "%": np.mod}
_BITWISE = {"&": np.bitwise_and, "|": np.bitwise_or, "^": np.bitwise_xor, "<<": np.left_shift, ">>": np.right_shift}
_COMPARE = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal}
_COMPARE["!="] = np.not_equal
_UNARY = {"-": np.negative, "~": np.invert, "not ": np.logical_not, "abs": np.abs, "isnan": np.isnan, "isinf": np.isinf}
_UNARY |= {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rint": np.rint, "sqrt": np.sqrt}
#: OpenCL's stated error in ulps, with one more for the rounding of the oracle.
_INEXACT = {"exp": (np.exp, 4), "log": (np.log, 4), "tanh": (np.tanh, 6), "sin": (np.sin, 5), "cos": (np.cos, 5)}
_INEXACT["erf"] = np.vectorize(math.erf, otypes=[float]), 17
_NUMBERS = [0, 1, 1, 2, 2, 3, 4, 7, 8, 16, 31, 32, 64, 100, 127, 128, 255, 256, 65535, -1, -1, -2, -7, -128, 1 << 31]
_NUMBERS += [(1 << 24) + 1, (1 << 32) - 1, -(1 << 31), (1 << 63) - 1, -(1 << 63), (1 << 64) - 1, 1e-45, 1e300]
_NUMBERS += [0.0, -0.0, 0.5, 1.0, -1.0, 2.0, 0.1, 127.5, 1e-5, 3e38, math.inf, -math.inf, math.nan]
_BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


@dataclass
class Term:
    text: str
    #: An array, or a Python number.
    value: Any
    #: No arithmetic has touched it, so even its NaNs have known bits.
    raw: bool = False


def convert(value, dtype):
    """`astype`, except that floats truncate and saturate to integers, and NaN gives 0."""
    if not is_float(value.dtype) or dtype.kind not in "iu":
        return (value.astype(np.float32) if _BFLOAT16 in (dtype, value.dtype) else value).astype(dtype)
    info = np.iinfo(dtype)
    whole = [0 if x != x else int(min(max(x, info.min), info.max)) for x in value.astype(float).ravel().tolist()]
    return np.array(whole, dtype).reshape(value.shape)


def _numpy(function, values):
    """NumPy's result, in float32 where NumPy would bring in float64 unasked."""
    types = {value.dtype for value in values if isinstance(value, np.ndarray)}
    if _BFLOAT16 in types:
        if len(types) > 1:
            raise TypeError("NumPy has no rule")
        result = function(*(np.asarray(value).astype(np.float32).astype(_BFLOAT16).astype("f4") for value in values))
        return result.astype(_BFLOAT16) if result.dtype == np.float32 else result
    result = function(*values)
    if np.float64 in (result.dtype, np.result_type(*values)) and np.dtype(float) not in types:
        result = function(*(np.asarray(value).astype(np.float32) for value in values))
    return result


def _wider(dtype, target):
    """The type that a declared target makes an operation on `dtype` run in; None if it makes no difference."""
    if target is None or dtype.kind == "b" or target.itemsize <= dtype.itemsize or is_float(dtype) != is_float(target):
        return None
    return np.dtype(f"i{min(2 * target.itemsize, 8)}") if (dtype.kind, target.kind) == ("i", "u") else target


def _compare(function, a, b):
    """Python compares its integers and floats exactly. Two floats compare as in NumPy."""
    floats = [isinstance(x, float) or is_float(np.asarray(x).dtype) for x in (a.value, b.value)]
    if all(floats):
        return _numpy(function, [a.value, b.value])
    numbers = (np.asarray(x, float if real else None).astype(object) for x, real in zip((a.value, b.value), floats))
    return function(*numbers).astype(bool)


def _overflows_float16(term):
    is_float_scalar = isinstance(term.value, float) and term.text.startswith("s")
    return isinstance(term.value, int | float) and not is_float_scalar and 65520 <= abs(term.value) < math.inf


class Values:
    """Builds expressions over some leaves. Run-time scalars that it invents go into `scalars`.

    `target` is the declared type of the statement's target. `count` is the range of `i`, if that may be an operand.
    """

    def __init__(self, rng, leaves, scalars, target=None, count=None):
        self.rng, self.leaves, self.scalars, self.target, self.count = rng, leaves, scalars, target, count

    def _apply(self, function, *terms):
        values = [term.value for term in terms]
        dtype = _numpy(function, [1 if isinstance(value, int) else value for value in values]).dtype
        if wide := _wider(dtype, self.target):
            return _numpy(function, [convert(x, wide) if isinstance(x, np.ndarray) else x for x in values])
        if dtype == np.float16 and function in _ARITHMETIC.values() and any(map(_overflows_float16, terms)):
            return function(*(np.asarray(value).astype(np.float32) for value in values)).astype(dtype)
        return _numpy(function, values)

    def _inside_cast(self, depth):
        return Values(self.rng, self.leaves, self.scalars, None, self.count).term(depth)

    def term(self, depth):
        if depth <= 0:
            return self.rng.choice(self.leaves)
        forms = [self._arithmetic] * 4 + [self._bitwise, self._unary, self._cast, self._comparison] * 2
        forms += [self._clip, self._extreme, self._choice, self._logic, self._saturate, self._rare]
        while True:
            try:
                with np.errstate(all="ignore"):
                    return self.rng.choice(forms)(depth - 1)
            except (TypeError, OverflowError):  # NumPy refuses it.
                depth -= depth > 1

    def _number(self):
        value = self.rng.choice(_NUMBERS)
        if self.rng.random() < 0.15:  # A NumPy scalar has a type of its own.
            name, typed = f"s{len(self.scalars)}", data.array(self.rng, (1,), self.rng.choice(data.REALS))
            self.scalars[name] = typed[0]
            return Term(name, typed)
        # A run-time Python integer is compared as an int64.
        return Term(f"({value})", value) if value == (1 << 64) - 1 else self._passed(value)

    def _passed(self, value):
        """A Python number, as a literal or as a run-time scalar."""
        if self.rng.random() < 0.6:
            return Term(f"({value})", value)
        name = f"s{len(self.scalars)}"
        self.scalars[name] = value
        return Term(name, value)

    def _index(self, partner):
        """Index arithmetic, as from `arange`. Beside a uint64 it is one too."""
        step = self.rng.choice([1, 1, -3, 1000, 1 << 22, 1 << 40])
        start = self.rng.choice([0, 0, -5, (1 << 24) - 9, (1 << 31) - 300, 9 - (1 << 31)])
        text, values = f"({step}*i + {start})", step * np.arange(self.count) + start
        return Term(f"abs{text}", np.abs(values).astype(np.uint64)) if partner == np.uint64 else Term(text, values)

    def _pair(self, depth):
        first, draw = self.term(depth), self.rng.random()
        if draw < 0.15 and self.count:
            second = self._index(first.value.dtype)
            if first.value.dtype == _BFLOAT16:  # NumPy has no rule.
                first = Term(first.text, first.value.astype(np.float32))
        else:
            second = self._number() if draw < 0.5 else self.term(self.rng.randint(0, depth))
        return [first, second][:: self.rng.choice([1, 1, -1])]

    def _infix(self, table, depth):
        sign, (a, b) = self.rng.choice(list(table)), self._pair(depth)
        return Term(f"({a.text} {sign} {b.text})", self._apply(table[sign], a, b))

    def _arithmetic(self, depth):
        return self._infix(_ARITHMETIC, depth)

    def _bitwise(self, depth):
        return self._infix(_BITWISE, depth)

    def _comparison(self, depth):
        sign, (a, b) = self.rng.choice(list(_COMPARE)), self._pair(depth)
        if self.rng.random() < 0.3 and isinstance(a.value, np.ndarray):  # Rounding makes ties and near misses.
            a, dtype = self._inside_cast(depth), self.rng.choice(data.REALS)
            a = Term(f"{a.value.dtype.name}({a.text})", a.value)
            b = Term(f"{dtype.name}({a.text})", convert(a.value, dtype))
        return Term(f"({a.text} {sign} {b.text})", _compare(_COMPARE[sign], a, b))

    def _clip(self, depth):
        """Integers between Python's, which may lie beyond their type."""
        a = self.term(depth)
        if a.value.dtype.kind not in "iu":
            raise TypeError("clip of floats is min and max")
        low = self._passed(self.rng.choice([-(1 << 70), -(1 << 31) - 1, -200, -1, 0, 3]))
        high = self._passed(self.rng.choice([100, 128, 300, 70000, 1 << 32, 1 << 70]))
        value = convert(a.value, _wider(a.value.dtype, self.target) or a.value.dtype)
        return Term(f"clip({a.text}, {low.text}, {high.text})", np.clip(value, low.value, high.value))

    def _logic(self, depth):
        sign, a, b = self.rng.choice(["and", "or"]), self.term(depth), self.term(self.rng.randint(0, depth))
        return Term(f"({a.text} {sign} {b.text})", getattr(np, f"logical_{sign}")(a.value != 0, b.value != 0))

    def _unary(self, depth):
        name, a = self.rng.choice(list(_UNARY)), self.term(depth)
        return Term(f"({name}({a.text}))", self._apply(_UNARY[name], a))

    def _extreme(self, depth):
        name, (a, b) = self.rng.choice(["min", "max"]), self._pair(depth)
        result = Term(f"{name}({a.text}, {b.text})", self._apply(getattr(np, f"{name}imum"), a, b))
        if not is_float(result.value.dtype):
            return result
        # NumPy does not say which of 0.0 and -0.0 is the lesser.
        return Term(f"({result.text} + 0)", self._apply(np.add, result, Term("0", 0)))

    def _choice(self, depth):
        test, (a, b) = self.term(depth), self._pair(depth)
        self._apply(np.add, a, b)  # np.where lets a Python integer wrap, which arithmetic refuses.
        value = self._apply(lambda x, y: np.where(test.value != 0, x, y), a, b)
        return Term(f"({a.text} if {test.text} else {b.text})", value)

    def _cast(self, depth):
        dtype, a = self.rng.choice(data.REALS), self._inside_cast(depth)
        return Term(f"{dtype.name}({a.text})", convert(a.value, dtype))

    def _saturate(self, depth):
        dtype, a = self.rng.choice(data.INTEGERS), self._inside_cast(depth)
        info, value = np.iinfo(dtype), a.value
        if not is_float(value.dtype):
            value = np.clip(value.astype(object), info.min, info.max).astype(dtype)
        return Term(f"saturate({a.text}, {dtype.name})", convert(value, dtype))

    def _rare(self, depth):
        form = self.rng.choice(["bitcast", "round_away", "power"])
        a = self._inside_cast(depth) if form == "bitcast" else self.term(depth)
        floating = is_float(a.value.dtype)
        if form == "bitcast":
            if floating and not a.raw:
                raise TypeError("the bits of a computed NaN are not known")
            dtype = self.rng.choice([t for t in data.REALS[1:] if t.itemsize == a.value.itemsize])
            return Term(f"bitcast({a.text}, {dtype.name})", a.value.view(dtype))
        if form == "round_away" and floating:
            x = a.value.astype(float)
            rounded = np.where(np.abs(np.modf(x)[0]) == 0.5, x + np.copysign(0.5, x), np.rint(x))
            return Term(f"round_away({a.text})", convert(rounded, _wider(a.value.dtype, self.target) or a.value.dtype))
        exponent = 2 if floating else self.rng.choice([0, 1, 2, 3, 5])
        return Term(
            f"({a.text} ** {exponent})", self._apply(operator.pow if floating else np.power, a, Term("", exponent))
        )


def used(names, text):
    """The entries of a dictionary whose names a text has."""
    words = set("".join(c if c.isalnum() or c == "_" else " " for c in text).split())
    return {name: value for name, value in names.items() if name in words}


def generate(rng, session):
    """Several elementwise expressions in one kernel."""
    count, first = rng.choice([37, 131, 259]), rng.choice(data.REALS)
    inputs = {
        name: data.array(rng, (count,), first if rng.random() < 0.6 else rng.choice(data.REALS)) for name in "abc"
    }
    scalars = {}
    leaves = [Term(f"{name}[i]", array, raw=True) for name, array in inputs.items()]
    dtype, step = rng.choice(data.REALS), rng.choice([1, -3, 1000, 1 << 24, 1 << 40])
    with np.errstate(all="ignore"):
        position = Term(f"{dtype.name}({step}*(i - 5))", convert(step * (np.arange(count) - 5), dtype))
    target = rng.choice(data.REALS[1:]) if rng.random() < 0.35 else None
    values = Values(rng, [*leaves, *leaves, position], scalars, target, count)
    terms, ulps = [values.term(rng.choice([1, 1, 2, 2, 3])) for _ in range(rng.randint(1, 5))], 0
    if target is None and rng.random() < 0.15 and is_float(terms[0].value.dtype):
        name, argument = rng.choice(list(_INEXACT)), terms[0]
        function, ulps = _INEXACT[name]
        with np.errstate(all="ignore"):
            result = convert(function(argument.value.astype(float)), argument.value.dtype)
        terms = [Term(f"{name}({argument.text})", result)]
    text = "\n".join(f"r{n}[i] = {term.text} for i < {count}" for n, term in enumerate(terms))
    expected = tuple(term.value for term in terms)
    if target is not None:
        text = "".join(f"r{n}: {target.name}\n" for n in range(len(terms))) + text
        with np.errstate(all="ignore"):
            expected = tuple(convert(value, target) for value in expected)
    return Case(text, kgen.op(text), used(inputs, text), used(scalars, text), expected=expected, ulps=ulps)
