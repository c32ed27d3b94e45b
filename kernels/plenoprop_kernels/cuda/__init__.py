"""CUDA, through numba-cuda-mlir."""
