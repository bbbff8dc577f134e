"""What a Python function refers to: the names in its code, and the variables that it reads."""

import contextlib
from collections.abc import Iterator
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

UNSET = object()


def code_objects(code: CodeType) -> Iterator[CodeType]:
    """That of a function, and those of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def names_in(code: CodeType) -> list[str]:
    """The global and attribute names in a function, and in those inside it."""
    return [name for inner in code_objects(code) for name in inner.co_names]


def cell_contents(cell: CellType) -> Any:
    """The value of a closed-over variable, or `UNSET` if it is not yet assigned."""
    with contextlib.suppress(ValueError):
        return cell.cell_contents
    return UNSET


def closed_over(function: FunctionType) -> dict[str, Any]:
    cells = zip(function.__code__.co_freevars, map(cell_contents, function.__closure__ or ()), strict=True)
    return {name: value for name, value in cells if value is not UNSET}


def variables_of(function: FunctionType) -> dict[str, Any]:
    """The globals that a function names, what it closes over, and its defaults, by name."""
    code, scope = function.__code__, function.__globals__
    defaults = zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False)
    shared = {name: scope[name] for name in names_in(code) if name in scope}
    return shared | closed_over(function) | dict(defaults) | (function.__kwdefaults__ or {})


def referents(item: Any) -> list[Any]:
    """What a function, a partial or a bound method holds or reads. Nothing, for any other object."""
    if isinstance(item, partial):
        return [item.func, *item.args, *item.keywords.values()]
    if isinstance(item, MethodType):
        return [item.__func__, item.__self__]
    return list(variables_of(item).values()) if isinstance(item, FunctionType) else []
