"""What only a GPU's kernels have: a work-group that shares a tile in local memory."""
