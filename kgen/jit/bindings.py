"""An op's cache: the traces that it has made, and the kernels bound to each."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from cachetools import FIFOCache, LRUCache

from kgen.exclusive import compiling
from kgen.frontend import NeedsValue, Trace
from kgen.jit.arguments import Arguments, Definition
from kgen.jit.bound import Bound, may_share
from kgen.jit.repairs import suggesting
from kgen.jit.replays import replay_key, replay_of
from kgen.jit.sharing import Sharing
from kgen.jit.shortcuts import Shortcut, shortcut_for
from kgen.jit.state import Snapshot
from kgen.jit.symbolic import without_data
from kgen.jit.tracing import Traced, trace_call
from kgen.options import Options
from kgen.variants import fingerprint

# Each binding holds its built kernels, so an op that keeps meeting new shapes forgets the oldest.
_MOST_BINDINGS = 256
_MOST_COPIED_BYTES = 256 << 20


class Binding(NamedTuple):
    """A bound op, and the Python state under which its trace holds."""

    bound: Bound
    #: None if the trace depends on nothing but the key of the call.
    snapshot: Snapshot | None

    def holds(self) -> bool:
        return self.snapshot is None or self.snapshot.holds()


def look_up(cache: FIFOCache[Hashable, Any], key: Hashable) -> Any:
    """The entry, or None. A cache's own `get` hashes the key twice, and fails if another thread evicts it between."""
    try:
        return cache[key]
    except KeyError:
        return None


def remember(cache: dict[Hashable, Any], key: Hashable, entry: Any) -> None:
    """For a cache that warm calls read. It is a plain dict, whose changes are atomic, and is emptied when full."""
    if len(cache) >= _MOST_BINDINGS:
        cache.clear()
    cache[key] = entry


class Bindings:
    """The cache of one op's bindings."""

    def __init__(self) -> None:
        #: By `Arguments.key`. A FIFO cache is not changed by a look-up, so only writers take the lock.
        self.by_call: FIFOCache[Hashable, Binding] = FIFOCache(_MOST_BINDINGS)
        #: By `flat_key`.
        self.shortcuts: dict[Hashable, Shortcut] = {}
        #: By `replay_key`.
        self.replays: dict[Hashable, Callable[[Sequence[Any]], Any]] = {}
        #: And what the PyTorch operator knows of its calls, by its own keys.
        self.operator_calls: dict[Hashable, Any] = {}
        #: By fingerprint, so that a change of Python state which leaves the map as it was compiles nothing.
        self._by_graph: LRUCache[Hashable, Bound] = LRUCache(_MOST_BINDINGS)
        #: For calls with a given key, the run-time scalars whose values the trace turned out to need.
        self._fixed: FIFOCache[Hashable, frozenset[str]] = FIFOCache(_MOST_BINDINGS)
        self._sharing = Sharing()
        #: The ops that are made from this one, such as its backward pass.
        self.derived: dict[Hashable, Any] = {}
        self._copied_bytes = 0

    def bind(
        self,
        definition: Definition,
        options: Options,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        flat_key: Hashable | None = None,
    ) -> tuple[Bound, Arguments]:
        """The bound op for a call, traced unless an earlier trace still holds.

        A call that has a `flat_key` leaves a shortcut for the next.
        """
        binding, arguments = self.binding(definition, options, args, kwargs)
        if flat_key is not None and (shortcut := shortcut_for(*binding, arguments, (*args, *kwargs.values()))):
            remember(self.shortcuts, flat_key, shortcut)
        return binding.bound, arguments

    def keep_replay(
        self, shortcut: Shortcut, values: Sequence[Any], labels: Mapping[str, Any], views: Sequence[Any]
    ) -> None:
        """After a call on CUDA arrays that has taken a shortcut. The last of its `values` is `out`."""
        key = replay_key(values, labels) if shortcut.bound.is_settled and "torch" in sys.modules else None
        if key is not None and (replay := replay_of(shortcut, views, values[-1])):
            remember(self.replays, key, replay)

    def binding(
        self, definition: Definition, options: Options, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Binding, Arguments]:
        arguments = Arguments(definition, args, kwargs, ())
        general = tuple(arguments.key)
        while True:
            # A fill value has to be known to be quantized.
            fixed = frozenset(arguments.scalars) if arguments.quantized else look_up(self._fixed, general)
            if fixed:
                arguments = Arguments(definition, args, kwargs, fixed)
            key = tuple(arguments.key) if fixed else general
            binding = look_up(self.by_call, key)
            if binding is not None and binding.holds():
                return binding, arguments
            with compiling():
                if may_share(options) and (found := self._sharing.trace_for(arguments)):
                    bound, snapshot = Bound.of_open_trace(*found, arguments, options, self._sharing), found[0].snapshot
                    return self._keep(key, bound, snapshot), arguments
                trace, snapshot = Trace(), arguments.snapshot()
                try:
                    with suggesting(arguments):
                        traced = trace_call(arguments, trace, snapshot, (*args, *kwargs.values()))
                except (Exception, NeedsValue):  # Libraries turn NeedsValue into errors of their own.
                    if not trace.needed:
                        raise
                if not trace.needed:
                    self._make_room(trace.copied_bytes)
                    bound = self._bound(traced, arguments, options, snapshot)
                    return self._keep(key, bound, snapshot), arguments
                self._fixed[general] = frozenset(trace.needed).union(fixed or ())

    def _keep(self, key: Hashable, bound: Bound, snapshot: Snapshot) -> Binding:
        self.by_call.pop(key, None)  # The newest binding comes last.
        self.by_call[key] = binding = Binding(bound, None if snapshot.is_empty else snapshot)
        return binding

    def _bound(self, traced: Traced, arguments: Arguments, options: Options, snapshot: Snapshot) -> Bound:
        share = (self._sharing, without_data(arguments)) if may_share(options) else None
        if snapshot.is_empty:
            return Bound(traced, options, share)
        key = fingerprint(traced.graph), traced.form, traced.quantization, len(traced.constants)
        bound = self._by_graph.get(key)
        if bound is None or bound.may_trace_again:  # With its own arguments and today's state, that is another map.
            bound = Bound(traced, options, share)
        if bound.constants is not traced.constants:
            bound = copy.copy(bound)
            bound.constants = traced.constants
        self._by_graph[key] = bound
        return bound

    def _make_room(self, copied_bytes: int) -> None:
        """Forgets all traces once the copies of arrays that they may hold add up to too much."""
        self._copied_bytes += copied_bytes
        if self._copied_bytes > _MOST_COPIED_BYTES:
            self.by_call.clear()
            self._forget_other_ways()
            self._copied_bytes = copied_bytes

    def _forget_other_ways(self) -> None:
        for cache in (self.shortcuts, self.replays, self.operator_calls, self._by_graph):
            cache.clear()

    def newest(self) -> Binding | None:
        with compiling():
            return next(reversed(list(self.by_call.values())), None)

    def forget(self, arguments: Arguments) -> None:
        """Makes the next such call plan its kernels again."""
        with compiling():
            self.by_call.pop(tuple(arguments.key), None)
            self._forget_other_ways()
