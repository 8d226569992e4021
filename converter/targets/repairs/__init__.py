"""Ways to get an op's results from other kernels, for any runtime."""
