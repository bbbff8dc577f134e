"""Prior, likelihood and posterior on one axis."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mcmc_infer.aliases import aliases
from mcmc_infer.arrays import Array
from mcmc_infer.exact.posterior import ExactPosterior
from mcmc_infer.exact.solve import exact_posterior
from mcmc_infer.plot.arguments import Names, choose, require, warning
from mcmc_infer.plot.canvas import BLUE, GREEN, ORANGE, Panels, label_axis
from mcmc_infer.plot.densities import draw_density, draw_interval, format_axes, on_scale_of, within
from mcmc_infer.plot.factors import Factors, PriorAndLikelihood, cheap_exact, whole_view
from mcmc_infer.plot.smoothing import Scalar
from mcmc_infer.run.fit import Fit
from mcmc_infer.summary.estimates import Estimates
from mcmc_infer.summary.marginal import check_prob

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HEADROOM = 2.5  # a prior or an exact curve that diverges at a bound is cut off at so many times the posterior's peak


@aliases(var_names="names")
def posterior(
    fit: Estimates,
    names: Names = None,
    *,
    prob: float = 0.9,
    exact: bool | None = None,
    labels: Any = None,
    ax: Any = None,
) -> "Figure":
    """Each scalar's prior, likelihood and posterior, its HPD region shaded and its equal-tail interval beneath.

    `names` lists quantities or their elements. `exact` forces the exact curve on or off; by default it is drawn where
    it is cheap. `labels` go over the fit's own. `ax` is one matplotlib axes for each panel. A fit without its
    model shows the posterior alone.
    """
    require(fit, Estimates, "a fit")
    prob, (shown, remark) = check_prob(prob), choose([fit], names, labels)
    scalars = [Scalar(fit.marginal(name)) for name in shown]
    find_factors, truth = None, None
    if isinstance(fit, Fit):
        find_factors = PriorAndLikelihood(fit)
        if exact:
            truth = exact_posterior(find_factors.model or fit.require_model("exact=True"))
        elif exact is None:
            truth = cheap_exact(fit)
    panels = Panels(ax, len(shown))
    for axes, name, scalar in zip(panels.axes, shown, scalars, strict=True):
        scalar = on_scale_of(axes, scalar)
        x, height = curve = scalar.density()
        panels.keys["posterior"], panels.keys[f"{100 * prob:g}% HPD"] = draw_density(axes, scalar, curve, prob)
        top = peak = float(height.max())
        factors = find_factors(name, scalar, curve) if find_factors else Factors(x)
        view = whole_view(scalar, factors)
        for key, values, style in _curves(name, scalar, factors, truth, view, peak):
            marks = {"marker": "o", "markersize": 3, "linewidth": 0.6} if scalar.bars else {"linewidth": 1.3}
            (panels.keys[key],) = axes.plot(scalar.back(factors.x), values, label=key, **style, **marks)
            top = max(top, min(np.nan_to_num(values[within(factors.x, view)]).max(), HEADROOM * peak))
        panels.keys[f"median, {100 * prob:g}% equal-tail"] = draw_interval(axes, scalar, prob, -0.045 * top, BLUE)
        format_axes(axes, scalar, view, (-0.09 * top, 1.06 * top))
        label_axis(axes.xaxis, shown[name])
    panels.finish(warning(fit), remark)
    panels.fix_margins()
    return panels.figure


def _curves(
    name: str, scalar: Scalar, factors: Factors, truth: ExactPosterior | None, view: tuple[float, float], peak: float
) -> list[tuple[str, Array, dict[str, Any]]]:
    x = factors.x
    curves: list[tuple[str, Array, dict[str, Any]]] = []
    for key, values, absolute, colour, line in (
        ("prior", factors.prior, factors.proper, GREEN, "--"),
        ("likelihood", factors.likelihood, False, ORANGE, "-."),
    ):
        style: dict[str, Any] = {"color": colour, "linestyle": line}
        if values is None or not (highest := np.nan_to_num(values[within(x, view)]).max(initial=0)):
            continue
        if absolute:
            curves.append((key, values, style))
        elif key == "prior":
            typical = np.nanmedian(values[within(x, scalar.view)]) or highest
            curves.append(("prior (scaled)", values / typical * peak / 4, style | {"linestyle": (0, (2, 2))}))
        else:
            curves.append(("likelihood (scaled)", values / highest * peak, style))
    if truth is not None and name in truth.element_names:
        points, jacobian = scalar.to_parameter(x)
        values = truth.pdf(name, points)
        values = np.where(np.isfinite(values), values, np.nan) * jacobian
        curves.append(("exact", values, {"color": "black", "linestyle": ":"}))
    return curves
