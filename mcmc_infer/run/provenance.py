"""A model and its surroundings as plain text, taken when a run starts, so that a fit without its model can report."""

import ast
import dis
import functools
import hashlib
import linecache
import math
import os
import platform
import sys
from collections.abc import Iterator, Mapping
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from mcmc_infer.distributions.units import split
from mcmc_infer.introspection import closed_over, code_objects
from mcmc_infer.model.model import Model
from mcmc_infer.quiet import ignoring_warnings
from mcmc_infer.version import __version__

SHOWN_IN_FULL = 200  # numbers of a start, or of a prior's argument
MOST_HASHED, HASHED_AT_ONCE = 10**8, 2**18  # numbers
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def describe_model(model: Model) -> dict[str, dict[str, str]]:
    """The "priors", the other "functions", and fingerprints of the "data", each by name."""
    definition = model.definition
    functions: dict[str, Any] = {}
    given = {f"data {name}": value for name, value in model.data.items()}
    given |= {f"input {name}": value for name, value in model.inputs.items()}
    for role in ("likelihood", "log_likelihood", "log_prior", "gradient", "derived"):
        part = definition[role]
        if isinstance(part, list):
            functions["log density" if model.prior_transform is None else role], args, kwargs = part
            given |= {f"args[{key!r}]": value for key, value in [*enumerate(args or ()), *(kwargs or {}).items()]}
        elif isinstance(part, Mapping):
            functions |= {f"{role} {key}": function for key, function in part.items()}
        elif part is not None:
            functions[role] = part
    if model.source and model.prior_transform:
        functions["prior_transform"] = model.source[1]["prior_transform"]
    data = {label: fingerprint(value) for label, value in given.items()}
    priors = {}
    for name, prior in model.priors.items():
        parameter = model.parameters[name]
        priors[name] = model.describe_prior(name) + (
            f": {_quote(prior, True)}" if parameter.function and not hasattr(prior, "asks_for") else ""
        )
        if not parameter.function and (log_pdf := parameter.example.arguments.get("log_pdf")):
            priors[name] = priors[name].replace(repr(log_pdf), _quote(log_pdf, True))
        elif not parameter.function and "..." in priors[name]:
            arrays = {key: x for key, x in parameter.example.arguments.items() if np.size(x) > 1}
            priors[name] += "".join(f"; {key} is {describe_numbers(x)}" for key, x in arrays.items())
    priors |= {name: f"fixed at {describe_numbers(value)}" for name, value in model.fixed.items()}
    data |= {f"labels {dim}": f"{len(axis.texts):,}: {axis.describe()}" for dim, axis in model.coords.axes.items()}
    for function in [*functions.values(), *model.priors.values()]:
        data |= {f"variable {name}": fingerprint(value) for name, value in _variables_read(function)}
    quoted = {role: _quote(function, role in ("log_prior", "prior_transform")) for role, function in functions.items()}
    return {"priors": priors, "functions": quoted, "data": data}


def describe_numbers(value: Any) -> str:
    """Every digit, unless there are too many to read."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {describe_numbers(part)}" for key, part in value.items()) + "}"
    array = _as_array(value)
    return str(array.tolist()) if array is not None and array.size <= SHOWN_IN_FULL else fingerprint(value)


def fingerprint(value: Any) -> str:
    """Shape and SHA-256 of the values as little-endian doubles, so alike for a list, a series or an array of them."""
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, Mapping):
        return "{" + "; ".join(f"{key}: {fingerprint(part)}" for key, part in value.items()) + "}"
    fields: Any = getattr(getattr(value, "dtype", None), "names", None) or getattr(value, "columns", None)
    if fields is not None:
        return fingerprint({field: value[field] for field in fields})
    if (array := _as_array(value)) is None:
        return f"a {type(value).__name__}, not fingerprinted"
    digest = hashlib.sha256()
    for start in range(0, array.size, HASHED_AT_ONCE):
        part = array.flat[start : start + HASHED_AT_ONCE]
        if part.dtype.kind in "fiub":  # every NaN gets the same bytes, and so do 0.0 and -0.0
            digest.update(np.where(np.isnan(part), np.nan, part + 0.0).astype("<f8").data)
        else:
            digest.update(repr(part.tolist()).encode())
    return f"shape {array.shape}, SHA-256 {digest.hexdigest()[:16]}"


def describe_versions(evaluation: str, sampler: str) -> dict[str, str]:
    """The versions and the platform, which decide the rounding of a run."""
    compilers = ["jax"] * ("by JAX" in evaluation) + ["llvmlite"] * ("by LLVM" in evaluation)
    used = ["numpy", "scipy", *compilers, *["emcee"] * (sampler == "emcee")]
    versions = {"mcmc_infer": __version__, "Python": platform.python_version()}
    versions |= {name: sys.modules[name].__version__ for name in used if name in sys.modules}
    threads = "".join(f", {name}={os.environ[name]}" for name in THREAD_VARIABLES if name in os.environ)
    return versions | {"platform": f"{sys.platform} {platform.machine()}, {os.cpu_count()} cores{threads}"}


def _as_array(value: Any) -> Any:
    if not isinstance(value, int | float | list | tuple | range) and not hasattr(value, "__array__"):
        return None
    try:
        # An array on disk or on a cluster is not to be fetched for this.
        if hasattr(value, "shape") and math.prod(value.shape) > MOST_HASHED:
            return None
        array = np.asarray(split(value)[0])
    except Exception:  # ragged rows, or another library's array that will not convert
        return None
    if array.dtype.kind == "O" and not all(isinstance(item, str | int | float | None) for item in array.flat):
        return None
    return np.where(value.mask, np.nan, array) if hasattr(value, "filled") and array.dtype.kind in "fiub" else array


def _variables_read(function: Any) -> Iterator[tuple[str, Any]]:
    """The numbers and arrays that a function closes over or reads from its module."""
    if not isinstance(function, FunctionType):
        return
    steps = (step for code in code_objects(function.__code__) for step in dis.get_instructions(code))
    scope = {step.argval: function.__globals__.get(step.argval) for step in steps if step.opname == "LOAD_GLOBAL"}
    for name, value in (scope | closed_over(function)).items():
        if isinstance(value, int | float | list | tuple) or hasattr(type(value), "__array__"):
            yield name, value


def _quote(function: Any, in_full: bool) -> str:
    """A lambda's text. A longer function is only named and hashed, unless `in_full`: reports get published."""
    name = getattr(function, "__qualname__", type(function).__name__).rpartition("<locals>.")[2]
    code = getattr(function, "__code__", None)
    if code is None or (text := _source(code)) is None:
        return f"{name}, whose source is not available"
    if in_full or code.co_name == "<lambda>":
        return text
    return f"function {name}, source SHA-256 {hashlib.sha256(text.encode()).hexdigest()[:16]}"


def _source(code: CodeType) -> str | None:
    """A function's own source, or None. `inspect.getsource` would give a lambda's whole line."""
    spans = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]
    found = [
        node
        for node in _functions_in("".join(linecache.getlines(code.co_filename)))
        if getattr(node, "name", "<lambda>") == code.co_name
        and min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) == code.co_firstlineno
        and all((node.lineno, node.col_offset) <= span <= (node.end_lineno, node.end_col_offset) for span in spans[-2:])
    ]
    return ast.unparse(found[-1]) if found else None


@functools.lru_cache(maxsize=4)
def _functions_in(source: str) -> list[Any]:
    """The nodes of a file's functions, outermost first."""
    try:
        with ignoring_warnings():  # Python has already warned of the file's bad escapes
            return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Lambda | ast.FunctionDef)]
    except (SyntaxError, ValueError):  # the file has changed since it was run
        return []
