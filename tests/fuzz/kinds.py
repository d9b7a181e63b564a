"""The kinds of case, and running one by its number."""

import faulthandler
import multiprocessing
import os
import random
import threading
import traceback
from contextlib import contextmanager
from functools import partial

import kgen
from kgen import runtime

from . import (
    chains,
    generic,
    gradients,
    layouts,
    maps,
    programs,
    proofs,
    reductions,
    running,
    series,
    simulator,
    states,
    texts,
    values,
    variants,
)

_PATIENCE_SECONDS = 300


def _differential(generate):
    return lambda rng, session: running.run(rng, generate(rng, session), session)


#: Each kind's check, and its share of a mixed run. Those with no share are asked for by name.
KINDS = {
    "map": (_differential(maps.generate), 4),
    "scan": (_differential(partial(maps.generate, scans=0.7)), 1),
    "chain": (chains.check, 2),
    "program": (_differential(programs.generate), 2),
    "value": (_differential(values.generate), 2),
    "layout": (_differential(layouts.generate), 1),
    "generic": (generic.check, 2),
    "variants": (partial(variants.check, series.generate), 2),
    "order": (partial(variants.check, series.rough), 1),
    "reduction": (reductions.check, 0),
    "gradient": (gradients.check, 0),
    "autograd": (gradients.check_in_pytorch, 0),
    "proof": (proofs.check_prover, 0),
    "inference": (proofs.check_inference, 0),
    "simplifier": (proofs.check_simplifier, 0),
    "state": (states.check, 0),
    "text": (texts.check, 0),
}
_MIX = [name for name, (_, share) in KINDS.items() for _ in range(share)]


def kind_of(seed):
    return _MIX[seed % len(_MIX)]


@contextmanager
def _allowing_for_no_doubles(session):
    try:
        yield
    except kgen.DTypeError as error:
        if "computes in float64" not in error.headline or runtime.target_of(runtime.resolve_device()).float64:
            raise
        session.reached["needs float64, and refused"] += 1


def check(kind, seed, session):
    """Raises if the case finds a fault, with the story of the case as a note."""
    session.story.clear()
    try:
        with simulator.watched(), _allowing_for_no_doubles(session):
            KINDS[kind][0](random.Random(f"{kind} {seed}"), session)
    except Exception as error:
        error.add_note("\n".join(session.story))
        raise
    session.reached[f"cases: {kind}"] += 1


def start_worker():
    """A worker reports its own crash, and does not outlive the run."""
    faulthandler.enable()
    threading.Thread(target=lambda: os._exit(multiprocessing.parent_process().join() or 1), daemon=True).start()


def attempt(kind, seed, settings):
    """For a worker process: what the case reached, and its failure in short and in full."""
    session, failure = running.Session(**settings), None
    faulthandler.dump_traceback_later(_PATIENCE_SECONDS, exit=True)
    try:
        check(kind, seed, session)
    except Exception as error:
        headline = str(error).partition("\n")[0]
        failure = f"{type(error).__name__}: {headline}", "".join(traceback.format_exception(error, limit=-4))
    faulthandler.cancel_dump_traceback_later()
    return session.reached, failure
