"""NumPy's functions on traced tensors. Each has NumPy's signature, and is written with `kgen.ops` or as a map.

A tensor loads this package when NumPy first hands it a call.
"""

from kgen.numpy_api import creation, elementwise, joining, products, reductions, shapes
from kgen.numpy_api.dispatch import call_function
from kgen.numpy_api.indexing import read_items, write_items
from kgen.numpy_api.ufuncs import call_ufunc
