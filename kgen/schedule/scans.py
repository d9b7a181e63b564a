"""The plan of a nest with scans, which reads its input once and writes its output once.

The lanes and the threads along a scanned axis fix the order of its terms, so they never follow from hints alone. A
block that takes all of a short axis has the order of one that hangs over its end.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kgen import arith
from kgen.arith import Var
from kgen.bind import guards
from kgen.lowering.nests import points, volume
from kgen.lowering.scans import CARRY_BYTES, MOST_CHANNELS, runs_along_rows
from kgen.powers import floor_power
from kgen.schedule.access_analysis import LINE, MOST_LANES, AccessAnalysis, Counts
from kgen.schedule.cpu.prefetch import prefetch_distances
from kgen.schedule.cpu.streams import item_points, outgrows_cache
from kgen.schedule.plans import ScanPlan

# A CPU's work-item takes no less and no more of each row than this, as it goes down columns.
_NARROWEST_STRIP_BYTES, _WIDEST_STRIP_BYTES = 1 << 10, 16 << 10
_GROUP, _LOCAL_BYTES_PER_THREAD = 256, 64
#: Threads join their totals in rounds, so many at a time.
RADIX = 4
# What a GPU's thread takes of a row in each step; and down columns, how many rows it takes.
_ROW_BYTES, _MOST_ROW_LANES, _ROWS_PER_THREAD = 32, 8, 4
# Neighbouring threads take at least this many vectors of a row, which then fill whole sectors.
_LEAST_NEIGHBOURS = 4
# The threads that keep a compute unit's loads in flight.
_THREADS_PER_UNIT = 1024


def scan_plans(analysis: AccessAnalysis) -> Iterator[ScanPlan]:
    """The legal plans, best first. They all give the same bits."""
    if analysis.target.kind == "gpu":
        yield _for_gpu(analysis)
        return
    plan = _for_cpu(analysis)
    yield plan
    if plan.nontemporal:
        yield replace(plan, nontemporal=False)


def _lanes(axis: Var, most: int) -> int:
    return most if axis.is_open else min(axis.extent, most)


def _row_block(analysis: AccessAnalysis, axis: Var, most: int) -> dict[Var, int]:
    """Lanes along a scanned row, with all of each point's channels."""
    inner = analysis.axes[analysis.axes.index(axis) + 1 :]
    has_channels = not any(other.is_open for other in inner) and points(inner) <= MOST_CHANNELS
    return {axis: _lanes(axis, most)} | {other: other.extent for other in inner if has_channels}


def _planned(analysis: AccessAnalysis, block: Counts, tile: Counts, **choices: Any) -> ScanPlan:
    scans = analysis.nest.scans
    tile = {**tile, **{scan.axis: min(scan.part or scan.axis.hint, scan.axis.hint) for scan in scans}}
    tail = analysis.tail(block, keep_grid=True)
    return replace(analysis.plan(ScanPlan, block, tile, tail=tail, **choices), gather=None)


def _for_cpu(analysis: AccessAnalysis) -> ScanPlan:
    first, last, axes = analysis.nest.scans[0], analysis.nest.scans[-1], analysis.axes
    room = min(CARRY_BYTES, analysis.target.local_bytes) // first.dtype.itemsize
    swept: Var | None = None
    strip = 0
    if first is not last:
        swept, block = last.axis, _row_block(analysis, last.axis, MOST_LANES)
        if not guards.assume(arith.at_most(swept.length * (math.prod(block.values()) // block[swept]), room)):
            block = {swept: block[swept]}
        strip = room // (math.prod(block.values()) // block[swept]) if swept.is_open else swept.extent
        reason = "each row is added to a row of running totals, which is then scanned in registers"
    elif runs_along_rows(analysis.nest, first.axis):
        block, place = _row_block(analysis, first.axis, MOST_LANES), axes.index(first.axis)
        if place and (count := math.prod(block.values())) <= MOST_LANES // 2:
            block[axes[place - 1]] = _lanes(axes[place - 1], MOST_LANES // math.gcd(count, MOST_LANES))
        reason = "each block of a row is scanned in registers, and carries its total to the next"
    else:
        swept = axes[-1]
        block = {swept: _lanes(swept, MOST_LANES)}
        strip = min(_strip(analysis, swept), room)
        reason = "the scan runs down columns, so each row is added to a row of running totals in cache"
    tile = {} if swept is None else {swept: min(strip, swept.hint)}
    plan = _planned(analysis, block, tile, swept=swept, strip=strip, reason=reason)
    plan = replace(plan, repeat=max(item_points(analysis) // math.prod(plan.tile), 1))
    if not outgrows_cache(analysis):
        return plan
    ahead = prefetch_distances(analysis, plan.box | {axis: axis.hint for axis in axes if swept is None}, 1)
    return replace(plan, ahead=ahead, nontemporal=_stores_whole_vectors(analysis, block))


def _strip(analysis: AccessAnalysis, row: Var) -> int:
    """How many columns a work-item takes: as many as leave each core the same share, in whole lines."""
    scan = analysis.nest.scans[0]
    size, rows = scan.dtype.itemsize, points(axis for axis in analysis.axes if axis not in (row, scan.axis))
    rows *= arith.ceil_div(scan.axis.hint, scan.part) if scan.part else 1
    units = arith.ceil_div(analysis.target.compute_units, rows)
    strips = units * arith.ceil_div(row.hint * size, units * _WIDEST_STRIP_BYTES)
    return LINE * arith.ceil_div(max(arith.ceil_div(row.hint, strips), _NARROWEST_STRIP_BYTES // size), LINE)


def _aligned_bytes(analysis: AccessAnalysis, block: Counts) -> int:
    """What divides the lowest address that a block writes."""
    out = analysis.out
    backwards = sum(min(arith.coefficient(out.address, axis), 0) * (lanes - 1) for axis, lanes in block.items())
    return math.gcd(analysis.alignment(out, block, False), arith.split(out.address)[1] + backwards) * out.size


def _stores_whole_vectors(analysis: AccessAnalysis, block: Counts) -> bool:
    """Whether each block writes one aligned run of the output, and the next goes on from it."""
    out = analysis.out
    run, runs = out.run(block)
    aligned = _aligned_bytes(analysis, block)
    is_long = out.run({axis: axis.hint for axis in analysis.axes})[0] * out.size >= 16 * LINE
    return runs == 1 and is_long and aligned >= 16 and run * out.size % 16 == 0 and len(analysis.nest.stores) == 1


def _for_gpu(analysis: AccessAnalysis) -> ScanPlan:
    (scan,), target = analysis.nest.scans, analysis.target
    axis, size = scan.axis, scan.dtype.itemsize
    group = floor_power(min(_GROUP, target.max_group_size, target.local_bytes // _LOCAL_BYTES_PER_THREAD))
    length = scan.part or axis.length
    along_rows = runs_along_rows(analysis.nest, axis)
    lanes = min(_ROW_BYTES // size, _MOST_ROW_LANES) if along_rows else _ROWS_PER_THREAD
    if along_rows:
        block, most = _row_block(analysis, axis, lanes), group
        reason = "each thread scans its part of a row in registers, and the row's threads then scan their totals"
    else:
        width = min(target.vector_bytes // size, _MOST_ROW_LANES)
        block = {axis: _lanes(axis, lanes), analysis.axes[-1]: _lanes(analysis.axes[-1], width)}
        columns = volume(other for other in analysis.axes if other != axis)
        columns = arith.multiply(columns, arith.ceil_div(axis.length, scan.part) if scan.part else 1)
        most, wanted = 1, target.compute_units * _THREADS_PER_UNIT * width
        while most * RADIX * _LEAST_NEIGHBOURS <= group and guards.prefer(arith.less(columns * most, wanted)):
            most *= RADIX
        reason = "neighbouring threads take neighbouring columns, and several share each if there are few"
    threads = 1
    while threads * RADIX <= most and guards.prefer(arith.at_most(threads * RADIX * lanes, length)):
        threads *= RADIX
    spacing = 1 if along_rows or threads == 1 else group // threads
    # Rows that start anywhere take one access for each element, and only neighbours' can be coalesced.
    is_misaligned = _aligned_bytes(analysis, block) < min(target.vector_bytes, lanes * analysis.out.size)
    striped = along_rows and threads > 1 and len(block) == 1 and is_misaligned and target.fast_local
    return _planned(analysis, block, {}, group=group, threads=threads, spacing=spacing, striped=striped, reason=reason)
