"""Writes what a work-item does at one place of the grid: the loads that it shuffles, the values, and the stores."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from kgen import arith
from kgen.arith import TRUE, Term, Var
from kgen.export.portable.schedule import certain_loads, step_along, transposed_loads
from kgen.export.portable.text import Value, broadcast, lane_of, type_of
from kgen.export.portable.values import Lanes, Values
from kgen.export.strided_storage import SHORT_AXIS
from kgen.lowering.nests import Store, Substitute
from kgen.lowering.nodes import Load

Access = TypeVar("Access", Load, Store)


@dataclass(frozen=True)
class _Interleaved(Generic[Access]):
    """Accesses that take turns along one run of a dense tensor, as the channels of pixels do."""

    members: list[Access]
    #: The C condition that they do so in the tensor at hand.
    test: str


def unrolled(stores: Sequence[Store], axes: Sequence[Var]) -> list[Store]:
    """The stores at every point of some short axes."""
    points = itertools.product(*(range(axis.extent) for axis in axes))
    return [store for point in points for store in Substitute(dict(zip(axes, point))).stores(tuple(stores))]


def write_transposed(values: Values, stores: Sequence[Store], rows: Lanes) -> None:
    """A square of vectors: one for each of the `rows`."""
    assert values.lanes is not None
    code, x, count = values.code, values.lanes.axis, values.lanes.count
    held = {}
    for load in transposed_loads(stores, x, rows.axis, code.storage):
        held[load] = name = code.temporary(f"{code.names.tensors[load.buffer.slot]}_rows")
        across, down = (code.offset(load.buffer, step_along(load.address, axis)) for axis in (x, rows.axis))
        start = f"&{code.element(load.buffer, load.address)}"
        code.line(f"{type_of(load.dtype, True)} {name}[VEC_SIZE];")
        code.line(f"LOAD_TRANSPOSED({type_of(load.dtype)}, {name}, {start}, {across}, {count}, {down}, {rows.count});")
    with code.scope(f"UNROLLED FOR_LANES({(row := code.unique('row'))}, {rows.count})"):
        in_row = Substitute({rows.axis: code.alias(rows.axis, f"({code.index(rows.axis)} + {row})")})
        for load, name in held.items():
            values.remember(in_row.node(load), Value(f"{name}[{row}]", load.dtype, True, is_cheap=True))
        write_block(values, in_row.stores(tuple(stores)))


def write_block(values: Values, stores: Sequence[Store]) -> None:
    """Stores under one guard are all computed before any is made, so an output may take the place of an input."""
    code = values.code
    for store in stores:
        for place, root in enumerate(store.roots):
            values.noted(root, (store.address, place))
    for group in _interleaved(values, certain_loads(stores)):
        _load_interleaved(values, group)
    for guard, members in itertools.groupby(stores, lambda store: _split_guard(values, store)[0]):
        with code.when(guard):
            computed = dict(_computed(values, store) for store in members)
            for run in _interleaved(values, [store for store in computed if store.guard == TRUE]):
                _store_interleaved(values, run, [computed.pop(store) for store in run.members])
            for store, value in computed.items():
                _store(values, store, value)


def _split_guard(values: Values, store: Store) -> tuple[Term, Term]:
    """The part of a store's guard that can be tested for all lanes at once, before any data is read; and the rest."""
    data, parts = {var for var, _ in store.lets}, arith.conjuncts(store.guard)
    early = [part for part in parts if not values.varies(found := arith.variables(part)) and found.isdisjoint(data)]
    return arith.all_of(*early), arith.all_of(*(part for part in parts if part not in early))


def _computed(values: Values, store: Store) -> tuple[Store, Value]:
    """A store's value, and the store with its positions from data bound and only the rest of its guard."""
    data = {var for var, _ in store.lets}
    store = replace(store, guard=_split_guard(values, store)[1])
    guard = arith.all_of(*(part for part in arith.conjuncts(store.guard) if arith.variables(part).isdisjoint(data)))
    for place in range(len(store.lets)):
        var, node = store.lets[place]
        bound = Substitute({var: values.bound(var, values.noted(node), guard)})
        store = store.rebuilt(bound.node, bound.term)
    value = values.value(values.noted(store.value) if data else store.value, guard)
    is_vector = values.varies(arith.variables(store.address) | arith.variables(store.guard))
    return store, values.code.named_value(
        broadcast(value, is_vector), f"{values.code.names.tensors[store.buffer.slot]}_v"
    )


def _store(values: Values, store: Store, value: Value) -> None:
    code, buffer, lanes = values.code, store.buffer, values.lanes
    if lanes is None or not value.is_vector:
        with code.when(store.guard):
            code.line(f"{code.element(buffer, store.address)} = {value.text};")
    elif not values.varies(arith.variables(store.guard)) and (step := values.step(store.address)) is not None:
        with code.when(store.guard):
            place = f"&{code.element(buffer, store.address)}, {code.offset(buffer, step)}"
            code.line(f"STORE({type_of(value.dtype)}, {place}, {lanes.count}, {value.text});")
    else:
        held = code.named_value(value, "lanes", again=not value.text.isidentifier())
        variables = arith.variables(store.address) | arith.variables(store.guard)
        with values.each_lane(variables) as in_lane, code.when(in_lane.term(store.guard)):
            code.line(f"{code.element(buffer, in_lane.term(store.address))} = {lane_of(held)};")


def _interleaved(values: Values, accesses: Sequence[Access]) -> Iterator[_Interleaved[Access]]:
    if values.lanes is None:
        return
    code = values.code
    dense = {stride: n for stride, n in code.storage.dense_strides.items() if arith.constant(n) is not None}
    as_dense = arith.Substitution(dense)
    left: dict[tuple[int, Term], Access] = {
        (access.buffer.slot, as_dense(access.address)): access for access in accesses
    }
    for slot, start in sorted(left, key=lambda place: arith.split(place[1])[1]):
        step = values.step(left[slot, start].address) if (slot, start) in left else None
        count = 0 if step is None else arith.constant(as_dense(step)) or 0
        places = [(slot, start + n) for n in range(count if 1 < count <= SHORT_AXIS else 0)]
        if places and all(place in left for place in places):
            members: list[Access] = [left.pop(place) for place in places]
            used = frozenset().union(*map(arith.variables, (step, *(m.address - members[0].address for m in members))))
            tests: list[str] = [f"{code.index(stride)} == {n}" for stride, n in dense.items() if stride in used]
            yield _Interleaved(members, " && ".join([f"{values.lanes.count} == VEC_SIZE", *tests]))


def _load_interleaved(values: Values, group: _Interleaved[Load]) -> None:
    code, first, count = values.code, group.members[0], len(group.members)
    name = code.temporary(f"{code.names.tensors[first.buffer.slot]}_parts")
    start = f"&{code.element(first.buffer, first.address)}"
    code.line(f"{type_of(first.dtype, True)} {name}[{count}];")
    with code.scope(f"if ({group.test})"):
        code.line(f"LOAD_INTERLEAVED({type_of(first.dtype)}, {name}, {count}, {start});")
    with code.otherwise():
        for place, load in enumerate(group.members):
            code.line(f"{name}[{place}] = {values.loaded(load, 'LOAD').text};")
    for place, load in enumerate(group.members):
        values.remember(load, Value(f"{name}[{place}]", load.dtype, True, is_cheap=True))


def _store_interleaved(values: Values, group: _Interleaved[Store], parts: Sequence[Value]) -> None:
    code, first, dtype = values.code, group.members[0], parts[0].dtype
    start = f"&{code.element(first.buffer, first.address)}"
    with code.scope(f"if ({group.test})"):
        code.declare(type_of(dtype, True), "parts[]", f"{{{', '.join(part.text for part in parts)}}}")
        code.line(f"STORE_INTERLEAVED({type_of(dtype)}, {start}, {len(parts)}, parts);")
    with code.otherwise():
        for store, part in zip(group.members, parts):
            _store(values, store, part)
