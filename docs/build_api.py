"""Writes docs/api.md from the docstrings. Run `python docs/build_api.py` with the package installed."""

import dataclasses
import inspect
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import mcmc_infer as mi
from mcmc_infer.exact.comparison import Comparison as CheckedFigure
from mcmc_infer.model.parts import ModelParts
from mcmc_infer.run.quantities import Probability
from mcmc_infer.run.report import Report
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.summary.figure import Figure
from mcmc_infer.summary.render import Table
from mcmc_infer.summary.rows import Row
from mcmc_infer.workflow.alternatives import Alternative
from mcmc_infer.workflow.calibration import Calibration
from mcmc_infer.workflow.comparison import Comparison, LeaveOneOut
from mcmc_infer.workflow.influence import Influence
from mcmc_infer.workflow.marginal_likelihood import Evidence
from mcmc_infer.workflow.power_scaling import PowerScaling
from mcmc_infer.workflow.prediction import Prediction
from mcmc_infer.workflow.prior_sensitivity import Sensitivity

PAGE = Path(__file__).with_name("api.md")
INTRODUCTION = """# API reference

Built from the docstrings by `python docs/build_api.py`. After `import mcmc_infer as mi`, everything here is `mi.NAME`,
except the types under [Other results](#other-results), which calls return."""

TITLES = {
    "model": "Models",
    "distributions": "Distributions",
    "run": "Sampling",
    "samplers": "Samplers",
    "optimize": "MAP",
    "summary": "Summaries",
    "exact": "Exact posteriors",
    "workflow": "After the fit",
    "plot": "Figures",
    "errors": "Errors",
}
RESULTS = [Estimates, Row, Figure, Probability, Table, Report, CheckedFigure, Prediction, Evidence, Comparison]
RESULTS += [LeaveOneOut, Sensitivity, Alternative, PowerScaling, Influence, Calibration]
# Members that serve the package's other layers, and not its users.
PLUMBING = {
    mi.Model: {"log_terms", *vars(ModelParts)},
    mi.Fit: {
        "coords_by_group",
        "flat_parameters",
        "groups",
        "take_blobs",
        "parameter_names",
        "require_model",
    },
    Estimates: {"real_draws", "excludes", "has", "locate", "marginal", "parameter_names", "select", "support"},
}
DISTRIBUTION_METHODS = {"draw", "log_cdf", "log_density", "log_sf"}


def sections() -> dict[str, dict[str, Any]]:
    """Every public object, by the title of its section and then by its name."""
    found: dict[str, dict[str, Any]] = {title: {} for title in TITLES.values()}
    named = {name: getattr(mi, name) for name in mi.__all__ if name != "plot"}
    named |= {f"plot.{name}": getattr(mi.plot, name) for name in mi.plot.__all__}
    # Functions come before the types that they return, and a base class before its families.
    for name in sorted(named, key=lambda name: (inspect.isclass(named[name]), name != "Distribution", name)):
        found[TITLES[named[name].__module__.split(".")[1].replace("explore", "optimize")]][name] = named[name]
    results = {"Check.rows[i]" if one is CheckedFigure else one.__name__: one for one in RESULTS}
    return found | {"Other results": results}


def members(owner: Any) -> dict[str, Any]:
    """The public methods and properties of a class, without those shown under a base class."""
    if not inspect.isclass(owner) or owner.__module__.split(".")[1] == "samplers":
        return {}
    if issubclass(owner, mi.Distribution):
        return {name: getattr(owner, name) for name in sorted(DISTRIBUTION_METHODS) if owner is mi.Distribution}
    own = [base for base in owner.__mro__ if base.__module__.startswith("mcmc_infer") and base not in RESULTS]
    names = {name for base in [owner, *own] for name in vars(base) if not name.startswith("_")}
    found = {name: getattr(owner, name) for name in sorted(names - PLUMBING.get(owner, set()))}
    return {name: one for name, one in found.items() if inspect.isroutine(one) or isinstance(one, property)}


def docstring(one: Any) -> str:
    """A class's own docstring, if somebody wrote it. A method may inherit one."""
    if not inspect.isclass(one):
        return inspect.getdoc(one) or ""
    text = inspect.cleandoc(vars(one).get("__doc__") or "")
    return "" if text.startswith(f"{one.__name__}(") else text


def call(name: str, one: Any) -> str:
    """A name with its arguments. Annotations are left out: they are long, and each Python prints them its own way."""
    if isinstance(one, property | cached_property):
        return name
    shown = []
    for parameter in inspect.signature(one).parameters.values():
        if parameter.name == "positional":  # caught only to be refused with a clear message
            continue
        if parameter.name != "self":
            shown.append(parameter.replace(annotation=parameter.empty))
    return f"{name}{inspect.Signature(shown)}"


def is_built_by_users(one: Any) -> bool:
    return not inspect.isclass(one) or one is mi.Model or one.__module__.split(".")[1] in ("distributions", "samplers")


def entry(name: str, one: Any) -> Iterator[str]:
    heading = call(name, one) if is_built_by_users(one) and one is not mi.Distribution else name
    yield f"### `{heading}`"
    yield docstring(one)
    if not is_built_by_users(one):
        fields = [field.name for field in dataclasses.fields(one)] if dataclasses.is_dataclass(one) else []
        if public := [f"`{field}`" for field in getattr(one, "_fields", fields) if not field.startswith("_")]:
            yield f"Fields: {', '.join(public)}."
        if one is not Estimates and issubclass(one, Estimates):
            yield "It has the methods of [`Estimates`](#estimates) too."
    if found := members(one):
        yield "\n".join(
            f"- `{call(key, member)}`: {' '.join(docstring(member).split())}" for key, member in found.items()
        )


def build() -> str:
    """The text of the page."""
    blocks = [INTRODUCTION]
    for title, named in sections().items():
        blocks.append(f"## {title}")
        for name, one in named.items():
            blocks += entry(name, one)
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build(), encoding="utf-8")
