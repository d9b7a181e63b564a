"""The portable kernel kind: one source for any sizes, strides, grid, vector size and device.

It takes nests from the common lowering. The vector size is a macro, so a value is either one for all lanes or a
`VEC(type)`. What differs between vector sizes and devices is in `portable_support.cl.j2`, which all exports share.
"""
