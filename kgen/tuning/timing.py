"""Times work fairly: warm, interleaved, in batches that hide the cost of waiting, and as medians."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Hashable, Mapping
from typing import TypeVar

Key = TypeVar("Key", bound=Hashable)
Work = Callable[[], object]
# A batch this long makes the one wait at its end, some tens of microseconds, under a hundredth of it.
_BATCH_SECONDS = 4e-3
_MOST_IN_BATCH = 64
# Work that follows another library's pays for it, as when a GPU switches contexts.
# Anything shorter than this gets an untimed call first.
_DISTURBED_SECONDS = 20e-3


def _timed(work: Work, wait: Work, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        work()
    wait()
    return (time.perf_counter() - start) / count


def medians(
    works: Mapping[Key, Work], wait: Work | Mapping[Key, Work], rounds: int, settle: float = 0
) -> dict[Key, float]:
    """Seconds for one call of each. `wait`, which may differ among them, returns once what was started has finished.

    In each round, a work first runs untimed for about `settle` seconds.
    """
    waits = wait if isinstance(wait, Mapping) else dict.fromkeys(works, wait)
    once = {}
    for key, work in works.items():
        _timed(work, waits[key], 1)
        once[key] = _timed(work, waits[key], 1)
    counts = {key: min(max(round(_BATCH_SECONDS / seconds), 1), _MOST_IN_BATCH) for key, seconds in once.items()}
    times: dict[Key, list[float]] = {key: [] for key in works}
    for _ in range(rounds):
        for key, work in works.items():
            for _ in range(max(round(settle / once[key]), once[key] < _DISTURBED_SECONDS)):
                _timed(work, waits[key], 1)
            times[key].append(_timed(work, waits[key], counts[key]))
    return {key: statistics.median(samples) for key, samples in times.items()}
