"""The portable kernel kind: one source for any sizes, strides, grid, vector size and device.

It takes nests from the common lowering. A CPU's tiles are chosen at run time, by `portable_tile_chooser.cl.j2`.
"""
