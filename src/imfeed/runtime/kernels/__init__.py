"""Numba sources of the compiled kernels. Only `compiler` imports them.

A kernel is the function that bears its module's name. It takes and returns 64-bit integers, and reaches memory through
addresses. It allocates nothing and raises nothing, so its machine code needs nothing from Numba at run time.
"""
