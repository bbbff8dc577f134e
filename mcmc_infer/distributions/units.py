"""The quantities of astropy and pint, recognised without importing either.

A unit is the library's own object, or None for a plain number.
"""

import functools
import math
from typing import Any

import numpy as np

from mcmc_infer.errors import ModelError

ANGLES, COUNTS = ("rad",), ("count", "photon", "electron")  # astropy does not take these for pure numbers
UNITLESS = frozenset({float, int, bool, str, np.float64, np.int64, type(None)})


class UnitError(ModelError):
    """Units that do not convert, or a unit where only a plain number has a meaning."""


def split(value: Any) -> tuple[Any, Any]:
    """The numbers and their unit. A sequence of quantities takes the unit of its first."""
    kind = type(value)
    if kind in UNITLESS or (kind is np.ndarray and value.dtype.kind != "O"):
        return value, None
    if hasattr(kind, "magnitude") and hasattr(kind, "units"):
        return value.magnitude, value.units
    if hasattr(kind, "unit") and hasattr(value.unit, "is_equivalent"):  # a Quantity, or a Table's column
        return value.value, value.unit
    if hasattr(kind, "iloc") and hasattr(getattr(value, "dtype", None), "units"):  # pint-pandas
        return split(value.array.quantity)
    if hasattr(kind, "baseclass"):  # np.ma around a Quantity
        numbers, unit = split(value.data)
        numbers = numbers if unit is None else np.ma.array(numbers, mask=value.mask)
    elif hasattr(kind, "dims") and hasattr(kind, "data"):  # xarray
        numbers, unit = split(value.data)
    elif kind in (list, tuple) or ((kind is np.ndarray or hasattr(kind, "iloc")) and _holds_objects(value)):
        numbers, unit = _split_items(value if kind in (list, tuple) else np.atleast_1d(value).tolist())
    else:
        return value, None
    return (value, None) if unit is None else (numbers, unit)


def attach(numbers: Any, unit: Any) -> Any:
    """The quantity that `split` would take apart into these."""
    if unit is None:
        return numbers
    if not hasattr(unit, "is_equivalent"):
        return unit._REGISTRY.Quantity(numbers, unit)  # multiplying is refused for °C
    if hasattr(type(numbers), "baseclass"):
        return np.ma.array(numbers.data << unit, mask=numbers.mask)
    return numbers << unit if isinstance(numbers, np.ndarray) else numbers * unit


def plain(value: Any, label: str) -> Any:
    """`value` itself, or the numbers of a quantity whose units cancel. Any other quantity is refused."""
    numbers, unit = split(value)
    if unit is None:
        return value
    if not cancels(unit):
        raise UnitError(
            f"{label} has the unit {describe(unit)}, where only a plain number has a meaning. Choose a unit and take "
            "the number in it, with astropy's .to_value(unit) or pint's .m_as(unit)."
        )
    return convert(numbers, unit, None, label)


def cancels(unit: Any) -> bool:
    """Whether a unit is only what arithmetic left of a pure number, as km / m is and percent is not."""
    return pure_factor(unit) is not None and (not _name(unit) or "/" in _name(unit))


def pure_factor(unit: Any, also: tuple[str, ...] = ()) -> float | None:
    """The pure number that one `unit` is, where the units named in `also` count as 1. None if it has a dimension."""
    maps = (_affine_map(unit, target, None) for target in ("", *also))
    return next((affine[0] for affine in maps if affine and not affine[1]), None)


def convert(numbers: Any, unit: Any, target: Any, label: str, power: int | None = None, shifts: bool = True) -> Any:
    """`numbers` in `target`. With a `power` they are not positions but widths to that power: 2 for a variance.

    `shifts` allows a conversion that moves zero, as from °C to K.
    """
    affine = _affine_map(unit, "" if target is None else target, power)
    if affine is None or (not shifts and (_affine_map(unit, target, None) or (1, 0))[1]):
        raised = "" if power in (None, 1) or target is None else f" to the power {power}"
        wanted = "a plain number" if target is None else describe(target) + raised
        raise UnitError(
            f"{label} has the unit {describe(unit)}, which is no multiple of {wanted}. Convert it first, with .to(...)."
        )
    if affine == (1, 0):
        return numbers
    return (np.array(numbers, dtype=float) if isinstance(numbers, list) else numbers) * affine[0] + affine[1]


def fits_any_unit(numbers: Any) -> bool:
    """Whether plain numbers are all 0, infinite or missing."""
    known = isinstance(numbers, float | int | np.ndarray | np.generic)
    return known and not np.any(np.isfinite(numbers) & (numbers != 0))


def describe(unit: Any) -> str:
    """A unit's name, for a message."""
    return repr(_name(unit) or "dimensionless")


def _name(unit: Any) -> str:
    return str(unit) if hasattr(unit, "is_equivalent") else f"{unit:D}".replace("dimensionless", "")


def _holds_objects(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "name", None) == "object"


def _split_items(items: Any) -> tuple[Any, Any]:
    parts = [] if UNITLESS.issuperset(map(type, items)) else [split(item) for item in items]
    target = next((unit for _, unit in parts if unit is not None), None)
    if target is None:
        return items, None
    if any(unit is None and not (numbers is None or fits_any_unit(numbers)) for numbers, unit in parts):
        return [plain(item, "An item of a list that also holds plain numbers") for item in items], target / target
    label = "An item of a list"
    return [numbers if unit is None else convert(numbers, unit, target, label) for numbers, unit in parts], target


# Typed, since pint refuses to compare the units of two registries.
@functools.lru_cache(maxsize=256, typed=True)
def _affine_map(unit: Any, target: Any, power: int | None) -> tuple[float, float] | None:
    """The slope and intercept of a conversion, or None where there is none or it is curved, as from mag to Jy."""
    if type(unit) is type(target) and unit == target and power in (None, 1):
        return 1.0, 0.0
    try:
        if power is not None and not isinstance(target, str):
            unit, target = _of_differences(unit), _of_differences(target) ** power
        with np.errstate(all="ignore"):
            zero, one, two = split(attach(np.arange(3.0), unit).to(target))[0].tolist()
    except (TypeError, ValueError, AttributeError):  # the bases of both libraries' errors
        return None
    return (one - zero, zero) if math.isfinite(zero) and math.isclose(two - one, one - zero) else None


def _of_differences(unit: Any) -> Any:
    """That of a width: mag for AB magnitudes, and delta_degC for °C."""
    unit = getattr(unit, "function_unit", unit)
    return split(attach(1.0, unit) - attach(0.0, unit))[1]
