"""Splits a proved op into blocks, to stream it through a device or to spread it over a Dask cluster.

`footprint` says what a block needs, `local` makes the block a small op, and `stages` and `sizing` choose the blocks.
`streaming` and `lazy` run them; only `lazy` imports Dask, so nothing here imports it.
"""

from kgen.out_of_core.file_arrays import mapped, temporary_array
from kgen.out_of_core.strays import find_stray
from kgen.out_of_core.streaming import block_bytes, may_stream, plan_stream, reporting
