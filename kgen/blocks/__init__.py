"""Splits a proved op into blocks, to stream it through a device or to spread it over a Dask cluster.

`footprint` says what a block needs, `local` makes the block a small op, and `stages` and `sizing` choose the blocks.
`streaming` and `lazy` run them; only `lazy` imports Dask, so nothing here imports it.
"""

from kgen.blocks.scratch import mapped, scratch
from kgen.blocks.strays import find_stray
from kgen.blocks.streaming import block_bytes, may_stream, plan_stream, reporting
