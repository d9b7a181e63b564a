"""Software prefetching on a CPU: what is asked for while a tile or a stream is computed, and at what distance.

A tile has to be small, to stay in the nearest cache, but memory is slow to deliver short runs. So the input is
prefetched for several tiles at once, in bands of runs about 1 KiB long.
"""

from __future__ import annotations

from dataclasses import replace

from kgen import arith
from kgen.lowering.accesses import Access, slope
from kgen.schedule.access_analysis import LINE, AccessAnalysis, Counts
from kgen.schedule.cpu.caches import has_set_conflicts
from kgen.schedule.cpu.cores import core_of
from kgen.schedule.plans import PrefetchSchedule, StagedPlan

# A run under the first length is lengthened to the second, or to its end if that is near. More gains nothing.
_SHORT_BYTES, _RUN_BYTES = 384, 1024
# What waits for its turn stays in a second-level cache.
_UNIT_BYTES = 160 << 10
#: With more runs than this, lengthening them past two lines gains only where they compete for a set of the cache.
MOST_RUNS = 192
# Long runs arrive a tenth sooner side by side, a line of each in turn. Fewer do if they share a set.
_BAND, _CONFLICT_BAND = 8, 4
# A core reads about this much while it waits for one line, so a stream asks so far ahead. Small tiles ask at most so
# many units ahead.
_LEAD_BYTES, _MOST_UNITS = 8 << 10, 8
# However many streams share that lead, each needs this much.
_LEAST_LEAD_BYTES = 4 * LINE
# In lines. One repeat of each prefetch gains a tenth; a second pays only where wide elements leave the core idle.
_DELAYS = 16, 48
# What lies past the end of a stream may be prefetched for nothing, so it has to be this many times as long as its lead.
_AHEADS = 8
# An input with less of the traffic than one part in this many arrives in time by itself.
_LIGHT = 16


def prefetch_distances(analysis: AccessAnalysis, tile: Counts, streams: int) -> tuple[tuple[int, int], ...]:
    """The inputs that a stream prefetches, each with its prefetch distance in bytes.

    A work-item takes a `tile`, and reads so many `streams` of each input side by side.
    """
    serial = analysis.nest.serial
    totals = {store.buffer.slot for store in analysis.nest.stores if serial}  # These stay in cache.
    inputs = (replace(load, axes=(*load.axes, *serial)) for load in analysis.loads if load.buffer.slot not in totals)
    heavy = [load for load in inputs if load.bytes * _LIGHT >= analysis.traffic and load.is_predictable]
    ahead = max(_LEAD_BYTES // (streams * max(len({load.buffer.slot for load in heavy}), 1)), _LEAST_LEAD_BYTES)
    box = {**analysis.reduced, **{axis: axis.hint for axis in serial}, **tile}
    fit = (load for load in heavy if not load.runs_backwards and load.run(box)[0] * load.size >= _AHEADS * ahead)
    return tuple({load.buffer.slot: ahead // LINE * LINE for load in fit}.items())


def prefetch_schedules(analysis: AccessAnalysis, plan: StagedPlan) -> tuple[PrefetchSchedule, ...]:
    """What a staged plan prefetches of the dominant input, and of each secondary one."""
    return tuple(
        _prefetch_schedule(analysis, plan, by_lines(source))
        for source in (analysis.dominant_input, *analysis.secondary_inputs)
    )


def by_lines(source: Access) -> Access:
    """The access as a prefetch sees it: a gap that is shorter than a line does not end a run."""
    return replace(source, gap=LINE // source.size - 1)


def _prefetch_schedule(analysis: AccessAnalysis, plan: StagedPlan, source: Access) -> PrefetchSchedule:
    strip_axis = plan.strip_axis
    unit = {axis: axis.hint for axis in source.steps} | plan.box
    along, units, advance = None, 1, 0.0
    for place, tiles in reversed(plan.levels):
        axis = analysis.axes[place]
        (run, runs), advance = source.run(unit), slope(source.address, axis) * unit[axis]
        if not 0 < advance <= run:
            break
        longer, fewer = source.run({**unit, axis: axis.hint})
        gains = fewer < runs or (runs > 1 and longer * source.size <= 2 * _RUN_BYTES)
        if place == strip_axis or not gains or longer * fewer * source.size > _UNIT_BYTES:
            along, units = place, tiles
            break
        unit[axis] = axis.hint
    (run, runs), conflicts = source.run(unit), has_set_conflicts(source, unit)
    count = 1
    if along is not None and run * source.size < _SHORT_BYTES:
        wanted = _RUN_BYTES if conflicts or runs <= MOST_RUNS else 2 * LINE
        count = max(min(round(wanted / (advance * source.size)), units, runs // 3), 1)
        count = arith.ceil_div(runs, arith.ceil_div(runs, count))  # So that each unit prefetches about as many.
    lead = core_of(analysis.target).lead_bytes
    distance = max(min(lead // (run * runs * source.size), _MOST_UNITS), 1) if count == 1 else 1
    band, delays = _CONFLICT_BAND if conflicts else _BAND, _DELAYS[: 1 + (source.size >= 4)]
    return PrefetchSchedule(analysis.sizes(unit), along, count, band, distance, delays)
