"""Record one evaluation of a model, then run the record on whole batches: in NumPy, or compiled."""

from mcmc_infer.compiler import arithmetic, calls, linear_algebra, rearranging  # noqa: F401  (they register)

__all__: list[str] = []
