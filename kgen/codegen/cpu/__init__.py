"""What only a CPU's kernels have: the software pipeline of a staged kernel, and prefetches."""
