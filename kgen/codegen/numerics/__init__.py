"""NumPy's semantics for each operation, as OpenCL C expressions."""
