"""OpenCL C as text: the statement tree and its printer, names, literals and index arithmetic."""
