"""Plenoprop's kernels: maths written once in `maths`, compiled by a CPU driver and by a CUDA driver."""
