"""Array kernels: each hot one has a numba and a CUDA twin. Nothing here knows about tables or searches."""
