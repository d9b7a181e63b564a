"""What a CPU prefetches while it computes a tile, or a stream.

A tile has to be small, to stay in the nearest cache, but memory is slow to deliver short stretches. So the input is
fetched for several tiles at once.
"""

from __future__ import annotations

from dataclasses import replace

from kgen import arith
from kgen.lowering.accesses import Access, slope
from kgen.plan.cpu_cores import core_of
from kgen.plan.plan import Lookahead, StagedPlan
from kgen.plan.survey import LINE, Counts, Survey
from kgen.plan.tiles import is_crowded

# A stretch under the first length is lengthened to the second, or to its end if that is near. More gains nothing.
_SHORT_BYTES, _STRETCH_BYTES = 384, 1024
# What waits for its turn stays in a second-level cache.
_UNIT_BYTES = 160 << 10
#: With more stretches than this, lengthening them past two lines gains only where they compete for a set of the cache.
MOST_STRETCHES = 192
# Long stretches arrive a tenth sooner side by side, a line of each in turn. Fewer do if they share a set.
_BAND, _CROWDED_BAND = 8, 4
# A core reads about this much while it waits for one line, so a stream asks so far ahead. Small tiles ask at most so
# many units ahead.
_LEAD_BYTES, _MOST_UNITS = 8 << 10, 8
# However many streams share that lead, each needs this much.
_LEAST_LEAD_BYTES = 4 * LINE
# In lines. One repeat of each prefetch gains a tenth; a second pays only where wide elements leave the core idle.
_DELAYS = 16, 48
# What lies past the end of a stream may be fetched for nothing, so it has to be this many times as long as its lead.
_AHEADS = 8
# An input with less of the traffic than one part in this many arrives in time by itself.
_LIGHT = 16


def stream_ahead(survey: Survey, tile: Counts, streams: int) -> tuple[tuple[int, int], ...]:
    """The inputs that a stream prefetches, and how many bytes ahead.

    A work-item takes a `tile`, and reads so many `streams` of each input side by side.
    """
    serial = survey.nest.serial
    totals = {store.buffer.slot for store in survey.nest.stores if serial}  # These stay in cache.
    inputs = (replace(load, axes=(*load.axes, *serial)) for load in survey.loads if load.buffer.slot not in totals)
    heavy = [load for load in inputs if load.bytes * _LIGHT >= survey.traffic and load.is_predictable]
    ahead = max(_LEAD_BYTES // (streams * max(len({load.buffer.slot for load in heavy}), 1)), _LEAST_LEAD_BYTES)
    box = {**survey.reduced, **{axis: axis.hint for axis in serial}, **tile}
    fit = (load for load in heavy if not load.runs_backwards and load.run(box)[0] * load.size >= _AHEADS * ahead)
    return tuple({load.buffer.slot: ahead // LINE * LINE for load in fit}.items())


def lookaheads(survey: Survey, plan: StagedPlan) -> tuple[Lookahead, ...]:
    """What a staged plan prefetches of the leading input, and of each of its rivals."""
    return tuple(_lookahead(survey, plan, source) for source in (survey.source, *survey.rivals))


def _lookahead(survey: Survey, plan: StagedPlan, source: Access) -> Lookahead:
    strip_axis = plan.strip_axis
    unit = {axis: axis.hint for axis in source.steps} | plan.box
    along, units, advance = None, 1, 0.0
    for place, tiles in reversed(plan.levels):
        axis = survey.axes[place]
        (run, stretches), advance = source.run(unit), slope(source.address, axis) * unit[axis]
        if not 0 < advance <= run:
            break
        longer, fewer = source.run({**unit, axis: axis.hint})
        gains = fewer < stretches or (stretches > 1 and longer * source.size <= 2 * _STRETCH_BYTES)
        if place == strip_axis or not gains or longer * fewer * source.size > _UNIT_BYTES:
            along, units = place, tiles
            break
        unit[axis] = axis.hint
    (run, stretches), crowded = source.run(unit), is_crowded(source, unit)
    count = 1
    if along is not None and run * source.size < _SHORT_BYTES:
        wanted = _STRETCH_BYTES if crowded or stretches <= MOST_STRETCHES else 2 * LINE
        count = max(min(round(wanted / (advance * source.size)), units, stretches // 3), 1)
        count = arith.ceil_div(stretches, arith.ceil_div(stretches, count))  # So that each unit fetches about as many.
    lead = core_of(survey.target).lead_bytes
    distance = max(min(lead // (run * stretches * source.size), _MOST_UNITS), 1) if count == 1 else 1
    band, delays = _CROWDED_BAND if crowded else _BAND, _DELAYS[: 1 + (source.size >= 4)]
    return Lookahead(survey.sizes(unit), along, units, count, band, distance, delays)
