"""Random functions over Python state that changes between calls. The same function runs as plain NumPy and as an op."""

import numpy as np

import kgen

from .case import Case, compare

_PRELUDE = """
import collections, dataclasses, functools, types
import numpy as np
class Plain:
    def __init__(self, item): self.item = item
    def get(self): return self.item
    @property
    def shown(self): return self.item
class Child(Plain):
    def get(self): return super().get()
class Slotted:
    __slots__ = ("item",)
    def __init__(self, item): self.item = item
class Lookup:
    def __init__(self, item): self.table = {"item": item}
    def __getattr__(self, name): return self.table[name]
    def __getitem__(self, name): return self.table[name]
class Keys(dict):
    def __init__(self, **items): self.update(items); self.__dict__ = self
class Tagged(dict):
    def __init__(self, item=None): self["array"], self.item = np.zeros(1), item
@dataclasses.dataclass
class Record: item: object
Pair = collections.namedtuple("Pair", "item other")
def item_of(owner): return owner.item
def same(value): return value
def enclosing(item): return lambda: item
def cached(item): return functools.cache(lambda: item)
"""
#: Ways to hold a value: how to make the holder, expressions that read the value, and where to assign it, if anywhere.
_HOLDERS = [
    ("[0, {}]", ["{}[1]", "{}[-1]", "list({})[1]", "[v for v in {}][1]"], "{}[1]"),
    ("({}, 0)", ["{}[0]", "next(iter({}))"], None),
    ("dict(k={})", ["{}['k']", "{}.get('k')", "[*{}.values()][0]"], "{}['k']"),
    ("collections.deque([{}])", ["{}[0]"], "{}[0]"),
    ("collections.OrderedDict(k={})", ["{}['k']"], "{}['k']"),
    ("types.SimpleNamespace(item={})", ["{}.item", "vars({})['item']", "item_of({})"], "{}.item"),
    ("Plain({})", ["{}.item", "{}.get()", "{}.shown", "item_of(owner={})", "Plain.get({})"], "{}.item"),
    ("Child({})", ["{}.get()", "getattr({}, 'shown')"], "{}.item"),
    ("Slotted({})", ["{}.item", "same({}).item"], "{}.item"),
    ("Lookup({})", ["{}.item", "{}['item']"], "{}.table['item']"),
    ("Keys(item={})", ["{}.item", "{}['item']"], "{}.item"),
    ("Tagged({})", ["{}.item"], "{}.item"),
    ("Record({})", ["{}.item", "item_of({})"], "{}.item"),
    ("Pair({}, 1)", ["{}.item", "{}[0]"], None),
    ("type('Settings', (), dict(item=[{}]))", ["{}.item[0]", "{}().item[0]"], "{}.item[0]"),
    ("enclosing({})", ["{}()"], "{}.__closure__[0].cell_contents"),
    ("cached({})", ["{}()"], None),
    ("functools.partial(same, value={})", ["{}()"], "{}.keywords['value']"),
]
_NUMBER_USES = ["y + {}", "y * {}", "(y if {} % 2 else -y)", "y + sum(y for _ in range({} % 3))"]
_ARRAY_USES = ["y + {}", "{} * y", "y - {} * 2", "y + {}[::-1]", "add(y, {})", "y + same({})"]


class _Variable:
    """A number or an array, inside up to three holders, under a global name."""

    def __init__(self, rng, name):
        self.name, self.is_array = name, rng.random() < 0.4
        self.holders = [rng.choice(_HOLDERS) for _ in range(rng.randint(0, 3))]
        self.getters = [rng.choice(getters) for _, getters, _ in self.holders]

    def reading(self, start, depth=None):
        for getter in self.getters[:depth]:
            start = getter.format(start)
        return start

    def made(self, rng, depth=0):
        text = f"np.int32({[rng.randint(1, 9) for _ in range(3)]})" if self.is_array else str(rng.randint(1, 9))
        for make, _, _ in reversed(self.holders[depth:]):
            text = make.format(text)
        return text

    def change(self, rng):
        if self.is_array and rng.random() < 0.4:
            return f"{self.reading(self.name)}[{rng.randrange(3)}] += 1"
        places = [(self.name, 0)] + [
            (place.format(self.reading(self.name, depth)), depth + 1)
            for depth, (_, _, place) in enumerate(self.holders)
            if place
        ]
        place, depth = rng.choice(places[-1:] + places)
        return f"{place} = {self.made(rng, depth)}"


def _module(rng, variables):
    """The source of `f` and what it calls, and the variables that it takes as arguments."""
    lines, body, passed = [f"{variable.name} = {variable.made(rng)}" for variable in variables], [], []
    for variable in variables:
        name, way = variable.name, rng.choice(["global", "argument", "helper", "inner op", "nested", "local"])
        use = rng.choice(_ARRAY_USES if variable.is_array else _NUMBER_USES)
        value = use.format(variable.reading(f"{name}_" if way in ("argument", "local") else name))
        if way in ("helper", "inner op"):
            lines.append(f"{'@op' * (way == 'inner op')}\ndef use_{name}(y): return {value}")
            value = f"use_{name}(y)"
        passed += [name] * (way == "argument")
        body += [f"{name}_ = {name}"] * (way == "local")
        body.append(f"y = (lambda y: {value})(y)" if way == "nested" else f"y = {value}")
    lines.append("@op\ndef add(a, b): return a + b")
    lines.append(f"@op\ndef f(y, {', '.join(f'{name}_' for name in passed)}): {'; '.join(body)}; return y")
    return "\n".join(lines), passed


def check(rng, session):
    variables = [_Variable(rng, name) for name in "uvw"[: rng.randint(1, 3)]]
    source, passed = _module(rng, variables)
    session.story.append(source)
    plain, traced = ({"__name__": __name__, "op": op} for op in (lambda function: function, kgen.op))
    for names in (plain, traced):
        exec(_PRELUDE + source, names)
    case, last = Case(source, traced["f"], {}), None
    run = case.op.reference if session.lower_only or rng.random() < 0.7 else case.op
    rows = rng.choice([[1], [1], range(20, 30)])  # Many shapes lead to shared kernels.
    for _ in range(10):
        if rng.random() < 0.6:
            session.story.append(rng.choice(variables).change(rng))
            for names in (plain, traced):
                exec(session.story[-1], names)
        y = np.resize(np.int32([1, 2, 3]), (rng.choice(rows), 3))
        session.story.append(f"f on shape {y.shape}")
        wanted = plain["f"](y, *map(plain.get, passed))
        compare(case, run(y, *map(traced.get, passed)), wanted, "the op against its function")
        session.reached["state: a change altered the result"] += last not in (None, wanted[0].tolist())
        last = wanted[0].tolist()
