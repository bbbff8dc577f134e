"""Which exceptions of a user's function are failed evaluations."""

import numpy as np

NOT_A_NUMBER = ("math domain error", "array must not contain infs", "cannot convert float NaN")  # as ValueErrors begin


def is_failure(error: Exception) -> bool:
    """Whether an exception is how Python or LAPACK says NaN, and not a fault in the user's code."""
    if isinstance(error, ArithmeticError | np.linalg.LinAlgError):
        return True
    if isinstance(error, TypeError):  # a negative float to a fractional power, passed on to `math` or `float`
        return str(error).endswith(("not complex", "not 'complex'"))
    return type(error) is ValueError and str(error).startswith(NOT_A_NUMBER)
