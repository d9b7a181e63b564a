"""Runners for the graphs that kgen makes out of parts of an op. Equal graphs share what was built for them."""

from __future__ import annotations

import pickle
import threading
from collections.abc import Sequence
from dataclasses import replace

from cachetools import LRUCache

from kgen import runtime
from kgen.compiler import compile_graph
from kgen.exclusive import compiling
from kgen.ir import Graph, Tensor
from kgen.options import Options
from kgen.program import Layout, Program, Spec
from kgen.targets import Target
from kgen.tuning import store

_runners: LRUCache[tuple[bytes, Options, bool], runtime.Runner] = LRUCache(256)
_lock = threading.Lock()


def spec_of(tensor: Tensor) -> Spec:
    return Spec(tensor.shape, tensor.dtype)


def runner_for(graph: Graph, options: Options, checked: bool = True) -> runtime.Runner:
    """The graph is not proved. Unless it is `checked`, a position from data that misses is clamped."""

    def lower(target: Target, layouts: Sequence[Layout]) -> Program:
        with compiling():
            chosen = replace(options, choose=options.choose or store.chooser(target.name))
            program = compile_graph(graph, layouts, target, chosen)
        return program if checked else replace(program, checks=())

    with compiling():
        key = pickle.dumps(graph), options, checked  # Nodes compare by identity, and their pickles by structure.
    with _lock:
        if key not in _runners:
            inputs, outputs = ([spec_of(tensor) for tensor in group] for group in (graph.inputs, graph.outputs))
            names = [tensor.name for tensor in (*graph.inputs, *graph.outputs)]
            slots = graph.output_slots
            _runners[key] = runtime.Runner(lower, inputs, outputs, slots, names, options.device, options.target)
        return _runners[key]
