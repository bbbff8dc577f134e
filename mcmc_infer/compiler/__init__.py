"""Trace a NumPy function of one point, then run and differentiate the trace on batches: in NumPy, LLVM or JAX.

`recording` makes a `Program` and `simplify` shrinks it. `replay`, `native` and `jax_compiler` are the back ends.
"""
