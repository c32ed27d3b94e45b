"""Threaded SIMD code, through Numba."""
