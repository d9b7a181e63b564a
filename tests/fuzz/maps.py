"""Random maps in the text notation, built so that most are safe."""

import math
import re
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

import kgen

from . import data, subscripts
from .case import Case, is_float
from .values import Term, Values, used

_MATCHES = {"move": "bits", "values": "values", "sums": "numbers"}


@dataclass
class _Tensor:
    name: str
    shape: tuple
    dtype: np.dtype
    #: Subscripts with which it was last used, and the ranges under which they fit.
    fitting: list
    extents: dict


class _Map:
    def __init__(self, rng, most_points):
        self.rng = rng
        self.points = data.point_count(rng, most_points)
        self.extents = self._ranges()
        self.disorder = rng.choice([0.0, 0.15, 0.3, 0.6])
        #: A "move" only copies. In "sums", all values are small integers, so every order of addition agrees.
        self.style = rng.choice(["move", "move", "sums", "sums", "sums", "values"])
        self.dtype = rng.choice(data.USUAL + data.COMPLEX * (self.style == "move"))
        self.inputs, self.scalars, self.positions = {}, {}, {}
        self.tensors, self.declarations, self.lines, self.updated = [], [], [], set()
        self.has_float_sum = False
        #: The sign of a zero that comes from a running minimum or maximum is not specified.
        self.has_float_scan = False

    def _ranges(self):
        rank = self.rng.choice([1, 2, 2, 2, 3, 3, 3, 4, 5])
        return dict(zip("ijklm", data.extents(self.rng, rank, self.points)))

    def _span(self, text):
        values = subscripts.evaluate(text, self.extents, self.positions)
        return int(values.min()), int(values.max())

    def _input(self, values):
        name = f"a{len(self.inputs)}"
        self.inputs[name] = values
        return name

    def _fresh(self, places, shape):
        dtype = self.dtype if self.style == "move" or self.rng.random() < 0.7 else self.rng.choice(data.USUAL)
        name = self._input(data.array(self.rng, shape, dtype, "tame" if self.style == "sums" else "wild"))
        self.tensors.append(_Tensor(name, tuple(shape), dtype, places, self.extents))
        return self.tensors[-1]

    def _from_data(self, extent):
        """A subscript read from an integer tensor."""
        rng = self.rng
        names = [name for name in self.extents if rng.random() < 0.5]
        shape, read = [self.extents[name] for name in names], f"[{', '.join(names)}]"
        draw = rng.random()
        if draw < 0.3:
            name = self._input(data.array(rng, shape, rng.choice(data.INTEGERS))) + read
            return rng.choice([f"clip({name}, 0, {min(extent - 1, 127)})", f"{name} % {min(extent, 127)}"])
        if draw < 0.45 and self.extents:
            index = rng.choice(list(self.extents))
            return f"({self._input(data.positions(rng, shape, -100, 100))}{read} + {index}) % {extent}"
        return self._input(data.positions(rng, shape, rng.choice([0, -extent]), extent + (draw > 0.96))) + read

    def _scattered(self, place, extent):
        """A subscript that moves each value of `place` to one from data. Now and then two are the same."""
        rng, (low, high) = self.rng, self._span(place)
        if not 0 <= low <= high < extent:
            return place
        order = np.random.default_rng(rng.getrandbits(64)).permutation(extent)[: high + 1]
        order[-1] = order[0] if rng.random() < 0.1 else order[-1]
        order -= extent * (rng.random() < 0.2)
        return f"{self._input(order.astype(rng.choice(['i4', 'i8'])))}[{place}]"

    def _shifted(self, place):
        rng = self.rng
        if rng.random() < 0.15:
            name = f"p{len(self.positions)}"
            self.positions[name] = rng.randint(0, 5)
            return f"{place} {rng.choice('+-')} {name}"
        return f"{place} + {rng.choice([-2, -1, -1, 1, 1, 3])}"

    def _places(self):
        rng = self.rng
        places = (subscripts.arrangement if rng.random() < 0.7 else subscripts.crowding)(
            rng, self.extents, self.disorder
        )
        for axis in range(len(places)):
            if rng.random() < self.disorder / 3:
                places[axis] = subscripts.expression(rng, list(self.extents), rng.randint(1, 3), rng.random() < 0.1)
        return places

    def _fit(self, place, extent, tests):
        """The subscript, kept inside an axis: by itself, or by a test that is added to `tests`."""
        low, high = self._span(place)
        if low >= 0 and high < extent:
            return place
        draw, last = self.rng.random(), extent - 1
        if draw < 0.4 or not extent:
            tests.append(f"0 <= {place} < {extent}")
            return place
        mirrored = f"{last} - abs({last} - abs({place}) % {max(2 * last, 1)})" if last else "0"
        return self.rng.choice([f"clip({place}, 0, {last})", f"({place}) % {extent}", mirrored])

    def _read(self, tensor=None):
        rng, tests = self.rng, []
        if tensor is None and self.tensors and rng.random() < 0.4:
            tensor = rng.choice(self.tensors)
        if tensor is None:
            places = self._places()
            spans = list(map(self._span, places))
            places = [f"{place} + {-low}" if low < 0 else place for place, (low, _) in zip(places, spans)]
            shape = [high - min(low, 0) + 1 + rng.choice([0, 0, 0, 0, 1, 3]) for low, high in spans]
            while math.prod(shape) > 4 * self.points + 64:
                shape[shape.index(max(shape))] //= 2
            tensor = self._fresh(places, shape)
        elif tensor.extents is self.extents and rng.random() < 0.8:
            places = tensor.fitting
        else:
            places = [*self._places(), *(subscripts.expression(rng, list(self.extents), 1) for _ in tensor.shape)]
        final = []
        for place, extent in zip(places, tensor.shape):
            if extent and rng.random() < self.disorder / 6:
                final.append(self._from_data(extent))
            else:
                final.append(self._fit(self._shifted(place) if rng.random() < 0.2 else place, extent, tests))
        text = f"{tensor.name}[{', '.join(final)}]"
        if tests:
            text = f"({text} if {' and '.join(tests)} else {self._constant(tensor.dtype)})"
        return Term(text, np.ones(1, tensor.dtype))

    def _constant(self, dtype):
        return "(1 < 2)" if dtype.kind == "b" else self.rng.choice("013")

    def _test(self):
        if self.rng.random() < 0.3 and self.dtype.kind != "c":
            test = f"{self._read().text} > 0"
            return test if self.rng.random() < 0.6 else f"({subscripts.condition(self.rng, self.extents)} and {test})"
        return subscripts.condition(self.rng, self.extents)

    def _value(self, sources):
        rng = self.rng
        leaves = [self._read(source) for source in sources]
        leaves += [self._read() for _ in range(rng.choice([0, 0, 1, 2]) + (not leaves))]
        if self.style == "values":
            if rng.random() < 0.4:
                index = subscripts.expression(rng, list(self.extents), 2)
                dtype = rng.choice(["int32", "int64", "int64"])
                leaves.append(Term(f"{dtype}({index})", np.ones(1, dtype)))
            return Values(rng, leaves, self.scalars).term(rng.randint(1, 2))
        result = leaves[0]
        for leaf in leaves[1:]:
            if self.style == "move" or rng.random() < 0.2:
                text = f"({result.text} if {self._test()} else {leaf.text})"
            else:
                text = rng.choice(["({} + {})", "({} + {})", "max({}, {})"]).format(result.text, leaf.text)
            result = Term(text, result.value if is_float(result.value.dtype) else leaf.value)
        return result

    def _reduction(self, dtype):
        if self.style == "move" or self.rng.random() < (0.35 if self.style == "sums" else 0.75):
            return "="
        # Products overflow, and sums of sums outgrow the mantissa, at places that depend on the order.
        if is_float(dtype) and (self.style == "values" or self.has_float_sum):
            return self.rng.choice(["max=", "min="] if self.style == "sums" else ["="])
        self.has_float_sum |= is_float(dtype)
        return self.rng.choice(["+=", "+=", "+=", "max=", "min="] + ["*="] * (not is_float(dtype)))

    def _statement(self, name, places, sign, value, tests=()):
        ranges = ", ".join(f"{index} < {extent}" for index, extent in self.extents.items())
        guard = f" if {' and '.join(tests)}" if tests else ""
        self.lines.append(f"{name}[{', '.join(places)}] {sign} {value} for {ranges}{guard}")

    def define(self, name, sources):
        """A new tensor, from one statement or two."""
        rng = self.rng
        value = self._value(sources)
        dtype = value.value.dtype
        if self.style != "move" and dtype.kind in "iuf" and dtype.itemsize < 8 and rng.random() < 0.2:
            dtype = np.dtype(f"{dtype.kind}{2 * dtype.itemsize}")  # The statement computes in its wider target.
        sign = self._reduction(dtype)
        places = (subscripts.arrangement if sign == "=" else subscripts.crowding)(rng, self.extents, self.disorder)
        shape = [self._span(place)[1] + 1 + rng.choice([0] * 9 + [2]) for place in places]
        written, tests = list(places), [self._test()] if rng.random() < 0.15 else []
        if places and sign != "=" and rng.random() < 0.15:
            axis = rng.randrange(len(places))
            written[axis] = self._from_data(shape[axis])
        elif places and sign == "=" and rng.random() < 0.15:
            axis = rng.randrange(len(places))
            written[axis] = self._scattered(places[axis], shape[axis])
        second = None
        if places and rng.random() < 0.25:
            axis, second = rng.randrange(len(places)), list(places)
            if sign == "=" and rng.random() < 0.4:
                written[axis], second[axis] = f"2*({places[axis]})", f"2*({places[axis]}) + 1"
                shape[axis] *= 2
            else:
                step = shape[axis] if sign == "=" else rng.randint(0, 2)
                second[axis] += f" + {step}"
                shape[axis] += step
        self._statement(name, written, sign, value.text, tests)
        if second:
            other = self._value([]).text
            self._statement(name, second, sign, other if self.style == "move" else f"{dtype.name}({other})")
        self.declarations.append(f"{name}: {dtype.name}{shape}")
        self.tensors.append(_Tensor(name, tuple(shape), dtype, places, self.extents))
        return self.tensors[-1]

    def scan(self, name, sources):
        """A new tensor that scans one index or two, in any direction, and may reduce over another."""
        rng, value = self.rng, self._value(sources)
        dtype, indices = value.value.dtype, rng.sample(list(self.extents), len(self.extents))
        signs = ["max=", "min="] + ["+="] * 3 * (
            not is_float(dtype) or (self.style == "sums" and not self.has_float_sum)
        )
        sign = rng.choice(signs + ["*="] * (not is_float(dtype)))
        self.has_float_sum |= is_float(dtype)
        self.has_float_scan |= is_float(dtype)
        scanned = dict(zip(indices[: rng.choice([1, 1, 2])], "st"))
        kept = [i for i in (indices if rng.random() < 0.3 else self.extents) if i in scanned or rng.random() < 0.9]
        orders = {i: rng.choice(["<=", "<=", "<", ">=", ">"]) for i in scanned}
        longer = {i for i, order in orders.items() if order == "<" and rng.random() < 0.5}
        shape = [self.extents[i] + (i in longer) for i in kept]
        tests = [f"{i} {order} {scanned[i]}" for i, order in orders.items()] + [self._test()] * (rng.random() < 0.15)
        self._statement(name, [scanned.get(i, i) for i in kept], sign, value.text, tests)
        self.declarations.append(f"{name}: {dtype.name}{shape}")
        self.tensors.append(_Tensor(name, tuple(shape), dtype, kept, self.extents))
        return self.tensors[-1]

    def update(self, sources):
        """A statement on an input, in place."""
        rng = self.rng
        known = [tensor for tensor in self.tensors if tensor.name in self.inputs and tensor.extents is self.extents]
        sign = self._reduction(np.dtype(float))
        places = (subscripts.arrangement if sign == "=" else subscripts.crowding)(rng, self.extents, self.disorder)
        if known and rng.random() < 0.5 and (sign != "=" or known[-1].name in self.updated):
            tensor = known[-1]
            places = tensor.fitting
        else:
            tensor = self._fresh(places, [self._span(place)[1] + rng.choice([1, 1, 2]) for place in places])
        value, tests = self._value([*sources, *[tensor] * (rng.random() < 0.6)]), []
        written = []
        for place, extent in zip(places, tensor.shape):
            place = self._shifted(place) if rng.random() < 0.2 else place
            low, high = self._span(place)
            scatters = sign != "=" and extent and rng.random() < 0.15
            tests += [f"0 <= {place} < {extent}"] * (not scatters and (low < 0 or high >= extent))
            place = self._scattered(place, extent) if sign == "=" and rng.random() < 0.15 else place
            written.append(self._from_data(extent) if scatters else place)
        self._statement(
            tensor.name, written, sign, value.text, tests + [self._test() for _ in range(rng.random() < 0.2)]
        )
        self.declarations += [f"{tensor.name}: inout"] * (tensor.name not in self.updated)
        self.updated.add(tensor.name)
        return tensor


def _loosened(rng, case, fill, most_points):
    """The map with ranges and shapes left to inference, if it is then still safe and no larger."""
    for keep in (0, 0.3, 0.6):
        text = re.sub(r" for (\w < \d+(, \w < \d+)*)", partial(_some_ranges, rng, keep), case.op.definition.text)
        text = re.sub(r"(?m)^(\w+: \w+)\[.*", r"\1", text)
        try:
            op = kgen.op(text, fill=fill)
            bound, _ = op.bind(**case.inputs, **case.scalars)
            bound.check(case.scalars)
        except kgen.Error:
            continue
        tensors = bound.graph.tensors()
        boxes = [t.shape for t in tensors] + [s.extents.values() for t in tensors for s in t.statements]
        if max(map(math.prod, boxes)) <= most_points:
            return replace(case, description=f"{text}\n# fill={fill}", op=op)
    return case


def _some_ranges(rng, keep, match):
    kept = [clause for clause in match[1].split(", ") if rng.random() < keep]
    return f" for {', '.join(kept)}" if kept else ""


def generate(rng, session, loose=0.3, scans=0.1):
    """`loose` is how often ranges and shapes are left out, and `scans` how often a tensor is a scan."""
    built = _Map(rng, session.most_points)
    count, last = rng.choice([1, 1, 1, 2, 2, 3, 4]), None
    for number in range(count):
        sources = [last] if last and rng.random() < 0.8 else []
        if rng.random() < 0.15:
            last = built.update(sources)
        else:
            define = built.scan if built.style != "move" and rng.random() < scans else built.define
            last = define(f"{'_t' if number < count - 1 and rng.random() < 0.7 else 'r'}{number}", sources)
        if rng.random() < 0.15:
            built.extents = built._ranges()
    body = "\n".join(built.lines)
    positions = used(built.positions, body)
    text = "\n".join([*built.declarations, *(f"{name}: int32" for name in positions), body])
    fill = rng.choice([0, 0, 1])
    case = Case(
        f"{text}\n# fill={fill}",
        kgen.op(text, fill=fill),
        used(built.inputs, body),
        used(built.scalars, body) | positions,
        frozenset(built.updated),
        match="numbers" if built.has_float_scan else _MATCHES[built.style],
    )
    return _loosened(rng, case, fill, 4 * built.points + 64) if rng.random() < loose else case
